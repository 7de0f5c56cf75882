"""pOR, pRR and pChi: statistics adjusted for the data-driven selection of high-risk cells."""

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.stats.resampling import RELATIVE_TIE_TOLERANCE

RESAMPLE_COUNT = 1000
SUBSAMPLE_FRACTION = 0.85
_INTERVAL_PROBABILITIES = (0.025, 0.975)


def compute_adjusted_effects(
    observed: Float64Array,
    permuted: Float64Array,
    subsampled: Float64Array,
    uses_jackknife_intervals: bool,
) -> Float64Array:
    """Return `[..., 3]`: the estimate `x / F0⁻¹(F(x))` and its lower and upper 95% bounds.

    `x` is `observed`. F0 and F are the empirical distribution functions of `permuted` and
    `subsampled`, both of shape `[..., RESAMPLE_COUNT]`. Without `uses_jackknife_intervals`, the
    bounds are percentiles of the adjusted subsample statistics, as published. Non-finite results
    are NaN.
    """
    permuted, subsampled = np.sort(permuted), np.sort(subsampled)
    observed = observed[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        observed_ranks = (subsampled <= observed * (1 + RELATIVE_TIE_TOLERANCE)).sum(
            -1, keepdims=True
        )
        estimates = _divide_by_null_quantiles(observed, observed_ranks, permuted)
        if uses_jackknife_intervals:
            bounds = _compute_jackknife_bounds(estimates, subsampled)
        else:
            bounds = _compute_percentile_bounds(permuted, subsampled)
    effects = np.concatenate([estimates, bounds], -1)
    return np.where(np.isfinite(effects), effects, np.nan)


def _compute_jackknife_bounds(
    estimates: Float64Array, sorted_subsampled: Float64Array
) -> Float64Array:
    """Return bounds from the dispersion of the log statistic, with delete-d jackknife scaling.

    The scaling is needed because overlapping subsamples vary less than independent samples.
    """
    probabilities = np.array([*_INTERVAL_PROBABILITIES, 0.5])
    log_quantiles = _compute_quantiles(np.log(sorted_subsampled), probabilities)
    scale = np.sqrt(SUBSAMPLE_FRACTION / (1 - SUBSAMPLE_FRACTION))
    return estimates * np.exp(scale * (log_quantiles[..., :2] - log_quantiles[..., 2:]))


def _compute_percentile_bounds(
    sorted_permuted: Float64Array, sorted_subsampled: Float64Array
) -> Float64Array:
    """Return percentiles of the adjusted subsample statistics. Ties take their maximum rank."""
    is_last_of_tie = np.diff(sorted_subsampled, append=np.inf) > 0
    ranks = np.where(is_last_of_tie, np.arange(1, RESAMPLE_COUNT + 1), RESAMPLE_COUNT)
    ranks = np.minimum.accumulate(ranks[..., ::-1], -1)[..., ::-1]
    adjusted = _divide_by_null_quantiles(sorted_subsampled, ranks, sorted_permuted)
    return _compute_quantiles(np.sort(adjusted), np.array(_INTERVAL_PROBABILITIES))


def _divide_by_null_quantiles(
    statistics: Float64Array, ranks: Int64Array, sorted_permuted: Float64Array
) -> Float64Array:
    """Divide `statistics` by the quantiles of `sorted_permuted` at `ranks / RESAMPLE_COUNT`."""
    probabilities = np.clip(
        ranks / RESAMPLE_COUNT, 1 / (RESAMPLE_COUNT + 1), RESAMPLE_COUNT / (RESAMPLE_COUNT + 1)
    )
    return statistics / _compute_quantiles(sorted_permuted, probabilities)


def _compute_quantiles(sorted_values: Float64Array, probabilities: Float64Array) -> Float64Array:
    """Return linearly interpolated quantiles along the last axis of `sorted_values`.

    The last axis of `probabilities` becomes the last axis of the result; the others broadcast.
    """
    result_shape = (*sorted_values.shape[:-1], probabilities.shape[-1])
    positions = np.broadcast_to(probabilities, result_shape) * (RESAMPLE_COUNT - 1)
    lower_indices = positions.astype(np.int64)
    lower, upper = (np.take_along_axis(sorted_values, lower_indices + i, -1) for i in (0, 1))
    return lower + (upper - lower) * (positions - lower_indices)
