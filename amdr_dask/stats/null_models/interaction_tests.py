"""The nested-model tests that distinguish interactions from main effects.

`p_interaction` tests the highest-order term. `p_gain` is the maximum over variants of the p-value
for adding that variant to the others.
"""

from functools import cache, reduce

import numpy as np
from scipy.special import chdtrc, chdtri

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.kernels.statistics.nested_models import compute_nested_tests
from amdr_dask.stats.fdr import MIN_P_VALUE
from amdr_dask.stats.tables import ContingencyTables

_PREFILTER_TOLERANCE_FACTOR = 1.001


def compute_interaction_p_values(tables: ContingencyTables) -> tuple[Float64Array, Float64Array]:
    """Return `p_interaction` and `p_gain` for each row of `tables`."""
    critical_values = np.full((2, tables.shape[2]), -np.inf)
    return _convert_to_p_values(_compute_test_statistics(tables, critical_values))


def prefilter_nested_tests(
    tables: ContingencyTables, max_p_gain: float, max_p_interaction: float
) -> Int64Array:
    """Return the rows that may have `p_gain <= max_p_gain` or `p_interaction <= max_p_interaction`.

    Bounds on the statistics reject the majority of rows without a complete model fit.
    """
    if max(max_p_gain, max_p_interaction) >= 1:
        return np.arange(len(tables))
    max_p_values = np.array([max_p_gain, max_p_interaction]) * _PREFILTER_TOLERANCE_FACTOR
    critical_values = chdtri(np.arange(tables.shape[2]), np.minimum(max_p_values, 1)[:, None])
    critical_values[:, 0] = np.inf
    test_results = _compute_test_statistics(tables, critical_values)
    rows = np.flatnonzero(test_results[:, -1, 1] >= 0)
    p_interaction, p_gain = _convert_to_p_values(test_results[rows])
    return rows[(p_gain <= max_p_values[0]) | (p_interaction <= max_p_values[1])]


def _compute_test_statistics(
    tables: ContingencyTables, critical_values: Float64Array
) -> Float64Array:
    """Return `[row, test, (statistic, df)]`: one test per variant, then the interaction test.

    `critical_values` is indexed by `[(gain, interaction), df]`. The last df is negative in a row
    that was rejected early because it can reach neither critical value.
    """
    margin_indices, contrasts = build_model_design(tables.shape[2])
    test_results = np.empty((len(tables), len(margin_indices), 2))
    compute_nested_tests(
        np.ascontiguousarray(tables), margin_indices, contrasts, critical_values, test_results
    )
    return test_results


def _convert_to_p_values(test_results: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return `p_interaction` and `p_gain` from the result of `_compute_test_statistics`."""
    statistics, df = test_results[..., 0], test_results[..., 1]
    p_values = np.maximum(np.where(df > 0, chdtrc(np.maximum(df, 1), statistics), 1.0), MIN_P_VALUE)
    return p_values[:, -1], p_values[:, :-1].max(1)


@cache
def build_model_design(cell_count: int) -> tuple[Int64Array, Float64Array]:
    """Return the margin indices and the highest-order contrasts of a table of `cell_count` cells.

    Row 0 of the margin indices is each cell's index in the full table. Row `1 + v` is its index
    in the marginal table without variant `v`.
    """
    order = round(np.log(cell_count) / np.log(3))
    cells, strides = np.arange(cell_count), 3 ** np.arange(order)[::-1]
    margin_indices = [cells // (3 * stride) * stride + cells % stride for stride in strides]
    single_variant_contrasts = np.array([[1.0, -1, 0], [1, 0, -1]])
    return np.array([cells, *margin_indices]), reduce(np.kron, [single_variant_contrasts] * order)
