"""Benjamini-Hochberg control of the false discovery rate."""

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array

MIN_P_VALUE = 1e-300
"""Lower bound on every reported p-value, which keeps its logarithm finite."""


def compute_q_values(
    p_values: Float64Array, test_count: float, ranks: Int64Array | None = None
) -> Float64Array:
    """Return the q-values of `p_values`, the smallest p-values of `test_count` tests.

    Omitting the larger p-values can only increase a q-value, so the result is conservative.
    `ranks[i]` is the number of discoveries among the `i + 1` smallest p-values; by default `i + 1`.
    The q-value of NaN is NaN.
    """
    if ranks is None:
        ranks = np.arange(1, len(p_values) + 1)
    sort_order = np.argsort(p_values, kind="stable")
    adjusted_p_values = p_values[sort_order] * float(test_count) / ranks
    q_values = np.empty(len(p_values))
    q_values[sort_order] = np.fmin.accumulate(adjusted_p_values[::-1])[::-1]
    return np.minimum(q_values, 1.0)
