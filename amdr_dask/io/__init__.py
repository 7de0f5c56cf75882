"""Readers and writers of genotypes, sample metadata and variant lists."""
