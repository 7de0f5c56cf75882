"""Genotype input formats: one `GenotypeSource` implementation per format."""
