"""Conversion, combination and rounding of p-values."""

import numpy as np
from scipy.special import chdtrc, ndtri

from amdr_dask.array_types import Float64Array
from amdr_dask.stats.fdr import MIN_P_VALUE

P_VALUE_BITS = 30
"""P-values are rounded to this precision, so that rounding errors cannot break ties."""


def compute_chi_square_p_values(statistics: Float64Array, df: Float64Array) -> Float64Array:
    """Return the upper tail probabilities of `statistics`: 1 where `df` is 0, and NaN for NaN."""
    p_values = np.maximum(chdtrc(np.maximum(df, 1), statistics), MIN_P_VALUE)
    return np.where(df > 0, p_values, 1.0)


def combine_p_values(first: Float64Array, second: Float64Array) -> Float64Array:
    """Return Simes' combination of two tests of one hypothesis."""
    return np.minimum(2 * np.minimum(first, second), np.maximum(first, second))


def convert_to_chi_square(p_values: Float64Array | float) -> Float64Array:
    """Return the 1-df chi-square statistics that have `p_values`."""
    return ndtri(np.minimum(p_values, 1.0) / 2) ** 2


def round_p_values(p_values: Float64Array) -> Float64Array:
    """Round the mantissas of `p_values` to `P_VALUE_BITS` bits."""
    mantissas, exponents = np.frexp(p_values)
    return np.ldexp(np.rint(mantissas * 2**P_VALUE_BITS), exponents - P_VALUE_BITS)
