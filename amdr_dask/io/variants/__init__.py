"""Variant filters, variant lists, gene intervals and allele alignment."""
