"""Kaplan-Meier estimates agree with lifelines."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter

from amdr_dask.stats.survival import build_time_grid, estimate_survival
from tests.random_data import generate_phenotype


@pytest.mark.parametrize("decimals", [6, 1])
def test_estimate_survival__matches_lifelines(decimals):
    phenotype = generate_phenotype(
        np.random.default_rng(0), "survival", np.zeros(200), decimals=decimals
    )
    grid = np.union1d(build_time_grid(phenotype.times), phenotype.times[:5])
    survival, at_risk_counts = estimate_survival(phenotype.times, phenotype.values, grid)
    expected = KaplanMeierFitter().fit(phenotype.times, phenotype.values).predict(grid)
    assert survival == pytest.approx(expected.to_numpy())
    assert at_risk_counts.tolist() == [(phenotype.times >= time).sum() for time in grid]
