"""Adjusted effects and their intervals equal their formulas."""

import numpy as np
import pytest

from amdr_dask.stats.adjusted_effects import RESAMPLE_COUNT, compute_adjusted_effects


@pytest.mark.parametrize("uses_jackknife_intervals", [True, False])
def test_compute_adjusted_effects__matches_formulas(uses_jackknife_intervals):
    rng, observed = np.random.default_rng(0), 2.9
    permuted = rng.lognormal(0.3, 0.2, RESAMPLE_COUNT)
    subsampled = rng.lognormal(1, 0.1, RESAMPLE_COUNT).round(2)

    def adjust_statistic(statistic):
        probability = np.clip((subsampled <= statistic).mean(), 1 / 1001, 1000 / 1001)
        return statistic / np.quantile(permuted, probability)

    if uses_jackknife_intervals:
        deviations = np.percentile(np.log(subsampled), [2.5, 97.5]) - np.median(np.log(subsampled))
        bounds = adjust_statistic(observed) * np.exp(np.sqrt(0.85 / 0.15) * deviations)
    else:
        bounds = np.percentile([adjust_statistic(value) for value in subsampled], [2.5, 97.5])
    actual = compute_adjusted_effects(
        np.array(observed), permuted, subsampled, uses_jackknife_intervals
    )
    assert actual == pytest.approx([adjust_statistic(observed), *bounds])
