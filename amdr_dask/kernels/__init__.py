"""Numba-compiled kernels for genotype packing, table counting and statistics."""
