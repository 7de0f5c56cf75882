"""Kernels that compute statistics from contingency tables, and the ReliefF kernels."""
