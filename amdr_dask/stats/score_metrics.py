"""How well a score predicts a quantitative or survival phenotype: R² and Harrell's C."""

import numpy as np

from amdr_dask.array_types import BoolArray, Float64Array, Int64Array
from amdr_dask.stats.null_models.residual import ResidualNullModel
from amdr_dask.stats.phenotype import PhenotypeType

METRIC_LABELS = {
    PhenotypeType.BINARY: "the AUC",
    PhenotypeType.QUANTITATIVE: "R²",
    PhenotypeType.SURVIVAL: "Harrell's C",
}
"""Each type's metric, as messages name it."""
STRATUM_WIDTH = 0.2
"""C compares two samples only if their covariates give log hazards in one range of this width."""


def compute_signed_r2(scores: Float64Array, values: Float64Array) -> float:
    """Return the squared correlation with the correlation's sign; 0 if an argument is constant.

    The sign keeps the mean over folds at 0 for a score that predicts nothing.
    """
    if not (len(scores) and np.ptp(scores) and np.ptp(values)):
        return 0.0
    scores, values = scores - scores.mean(), values - values.mean()
    # Not a dot product: multithreaded BLAS would change the last digits.
    covariance = (scores * values).sum()
    return float(covariance * abs(covariance) / ((scores**2).sum() * (values**2).sum()))


def compute_c_index(
    scores: Float64Array,
    times: Float64Array,
    events: Float64Array,
    strata: Int64Array | None = None,
) -> float:
    """Return Harrell's C: how often the sample with the earlier event has the higher score.

    Within its stratum, an event is compared with each later time and with each censoring at its
    own time. Equal scores count 0.5, and the result is 0.5 if no pair is comparable.
    """
    strata = np.zeros(len(scores), np.int64) if strata is None else strata
    time_ranks = np.unique(times, return_inverse=True)[1]
    sort_keys = 2 * (strata * len(times) + time_ranks) + (events == 0)
    order = np.argsort(sort_keys)
    sort_keys, strata, is_event = sort_keys[order], strata[order], events[order] == 1
    bounds = np.array([np.searchsorted(key, key[is_event], "right") for key in (sort_keys, strata)])
    pair_count = int((bounds[1] - bounds[0]).sum())
    if not pair_count:
        return 0.5
    score_ranks = np.unique(scores, return_inverse=True)[1][order]
    lower_count, equal_count = _count_ranks_in_ranges(score_ranks, bounds, score_ranks[is_event])
    return (2 * lower_count + equal_count) / (2 * pair_count)


def _count_ranks_in_ranges(
    ranks: Int64Array, bounds: Int64Array, queries: Int64Array
) -> tuple[int, int]:
    """Return how many of `ranks[start:stop]` are below and equal to a query, summed over `queries`.

    `bounds` is `[(start, stop), query]`. This descends a wavelet matrix in O(n log n): each pass
    partitions `ranks` by one bit, and narrows each range to its query's leading bits.
    """
    lower_count = 0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_clear, is_query_set = (ranks >> bit) & 1 == 0, (queries >> bit) & 1 == 1
        clear_counts = np.append(0, is_clear.cumsum())
        clear_bounds = clear_counts[bounds]
        lower_count += int((clear_bounds[1] - clear_bounds[0]).sum(where=is_query_set))
        bounds = np.where(is_query_set, clear_counts[-1] + bounds - clear_bounds, clear_bounds)
        ranks = np.concatenate([ranks[is_clear], ranks[~is_clear]])
    return lower_count, int((bounds[1] - bounds[0]).sum())


def compute_adjusted_metric(
    base_model: ResidualNullModel, scores: Float64Array, sample_mask: BoolArray
) -> float:
    """Return R² or C in `sample_mask`, beyond the covariates of the full data's `base_model`."""
    phenotype, scores = base_model.phenotype[sample_mask], scores[sample_mask]
    if phenotype.times is None:
        return compute_signed_r2(scores, base_model.score_test.residuals[sample_mask])
    strata = np.rint(base_model.predictor[sample_mask] / STRATUM_WIDTH).astype(np.int64)
    return compute_c_index(scores, phenotype.times, phenotype.values, strata)
