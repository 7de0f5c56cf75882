"""Groups continuous residuals, so that a backend can screen them from counts alone.

Each stratum combines a group of positive residuals with a group of negative ones that has the
opposite sum. The sign then is used as a case status: a stratum has mean zero, and permuting
the signs within strata removes an effect on the mean, but not one on the variance.
"""

import numpy as np

from amdr_dask.array_types import BoolArray, Float64Array, Int64Array
from amdr_dask.kernels.bound_types import RESIDUAL_SCALE, VARIANCE_SCALE
from amdr_dask.stats.clustering import find_best_partition
from amdr_dask.stats.regression.risk_strata import MAX_RISK_STRATUM_COUNT
from amdr_dask.stats.sample_encoding import SampleEncoding, StratumWeights

MAX_GROUPING_ERROR = 0.025
"""The fraction of the variance within groups below which no further stratum is added."""
_CANDIDATE_BOUNDARY_COUNT = 128
_EXTREME_BOUNDARY_COUNT = 16


def group_residuals(
    residuals: Float64Array, training_mask: BoolArray
) -> tuple[SampleEncoding, float]:
    """Return the groups of the training samples' `residuals`, and the variance fraction lost."""
    residuals = ((residuals - residuals.mean()) / residuals.std()).round(9)
    signs = (residuals > 0).astype(np.int8)
    # File order could correlate with the genotypes, so a fixed random order breaks ties.
    tie_breakers = np.random.default_rng(0).permutation(len(residuals))
    order = np.lexsort((tie_breakers, -np.abs(residuals)))
    indices_by_sign = [order[signs[order] == sign] for sign in (0, 1)]
    strata = np.zeros(len(residuals), np.int64)
    offsets, gains = _list_candidate_strata(
        [np.abs(residuals[indices]) for indices in indices_by_sign]
    )
    for stratum_count in range(1, MAX_RISK_STRATUM_COUNT + 1):
        boundaries = np.unique(find_best_partition(gains, stratum_count))
        for indices, sign_offsets in zip(indices_by_sign, offsets, strict=True):
            strata[indices] = np.searchsorted(
                sign_offsets[boundaries], np.arange(len(indices)), "right"
            )
        strata = np.unique(strata, return_inverse=True)[1]
        groups, group_count = 2 * strata + signs, 2 * strata.max() + 2
        sizes = np.bincount(groups, minlength=group_count)
        means = np.bincount(groups, residuals, group_count) / sizes.clip(1)
        variance = float(sizes @ means**2 / len(residuals))
        if 1 - variance <= MAX_GROUPING_ERROR:
            break
    case_status, all_strata = np.zeros(len(training_mask), np.int8), np.full(len(training_mask), -1)
    case_status[training_mask], all_strata[training_mask] = signs, strata
    weights = _convert_to_weights(means.reshape(-1, 2) / np.sqrt(variance))
    return SampleEncoding(case_status, all_strata, weights), max(1 - variance, 0.0)


def _list_candidate_strata(magnitudes: list[Float64Array]) -> tuple[Int64Array, Float64Array]:
    """Return the boundaries as `[sign, boundary]` offsets into the descending `magnitudes`, and the
    variance that a stratum explains by `[start, stop]` boundary.
    """
    prefix_sums = [np.append(0, values.cumsum()) for values in magnitudes]
    targets = np.concatenate(
        [
            np.linspace(0, prefix_sums[0][-1], _CANDIDATE_BOUNDARY_COUNT),
            *(sums[:_EXTREME_BOUNDARY_COUNT] for sums in prefix_sums),
        ]
    )
    offsets = np.array(
        [np.searchsorted((sums[1:] + sums[:-1]) / 2, targets) for sums in prefix_sums]
    )
    offsets = np.unique(np.column_stack([offsets, list(map(len, magnitudes))]), axis=1)
    gains = np.zeros((offsets.shape[1],) * 2)
    for sums, sign_offsets in zip(prefix_sums, offsets, strict=True):
        sizes = sign_offsets - sign_offsets[:, None]
        gains += (sums[sign_offsets] - sums[sign_offsets, None]) ** 2 / sizes.clip(1)
    return offsets, np.where(np.tri(len(gains), k=-1, dtype=bool), -np.inf, gains)


def _convert_to_weights(standardized_means: Float64Array) -> StratumWeights:
    """Return fixed-point weights, scaled so that no residual exceeds 1 and no variance 1/4."""
    variance = max(int(VARIANCE_SCALE / max(np.abs(standardized_means).max(), 2) ** 2), 1)
    residuals = (standardized_means * np.sqrt(variance / VARIANCE_SCALE)).clip(-1, 1)
    weights = np.hstack([np.rint(residuals * RESIDUAL_SCALE), np.full_like(residuals, variance)])
    return weights.astype(np.int16)
