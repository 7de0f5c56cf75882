"""R² and Harrell's C equal their references, and exclude what the covariates explain."""

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

from amdr_dask.stats.null_models.factory import fit_null_model
from amdr_dask.stats.score_metrics import (
    compute_adjusted_metric,
    compute_c_index,
    compute_signed_r2,
)
from tests.random_data import generate_phenotype


@pytest.mark.parametrize("sign", [1, -1])
def test_compute_signed_r2__has_sign_of_correlation(sign):
    scores, noise = np.random.default_rng(0).normal(size=(2, 50))
    values = 1e6 + sign * scores + noise
    expected = sign * np.corrcoef(scores, values)[0, 1] ** 2
    assert compute_signed_r2(scores, values) == pytest.approx(expected)
    assert compute_signed_r2(np.full(50, 0.1), values) == 0


@pytest.mark.parametrize("time_decimals", [0, 1, 9])
@pytest.mark.parametrize("score_decimals", [-1, 0, 9])
def test_compute_c_index__matches_lifelines(time_decimals, score_decimals):
    rng = np.random.default_rng(1)
    predictor = rng.normal(size=300)
    phenotype = generate_phenotype(rng, "survival", predictor, decimals=time_decimals)
    scores = predictor.round(score_decimals)
    expected = concordance_index(phenotype.times, -scores, phenotype.values)
    assert compute_c_index(scores, phenotype.times, phenotype.values) == pytest.approx(expected)
    base_model = fit_null_model(phenotype, pd.DataFrame(index=range(300)))
    unadjusted = compute_adjusted_metric(base_model, scores, base_model.training_mask)
    assert unadjusted == pytest.approx(expected)


def test_compute_c_index__compares_within_strata():
    rng = np.random.default_rng(3)
    scores, times, events, strata = rng.integers([9, 9, 2, 4], size=(200, 4)).T
    strata -= 2
    is_later = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    is_comparable = is_later & (events[:, None] == 1) & (strata == strata[:, None])
    expected = (np.sign(scores[:, None] - scores)[is_comparable].mean() + 1) / 2
    assert compute_c_index(scores, times, events, strata) == pytest.approx(expected)


@pytest.mark.parametrize("events", [[0, 0, 0], [0, 0, 1]])
def test_compute_c_index__no_comparable_pair(events):
    assert compute_c_index(np.arange(3.0), np.arange(3.0), np.array(events, float)) == 0.5


@pytest.mark.parametrize(
    ("phenotype_type", "decimals", "null_value", "tolerance"),
    [("quantitative", 6, 0, 0.002), ("survival", 6, 0.5, 0.015), ("survival", 0, 0.5, 0.015)],
)
def test_compute_adjusted_metric__excludes_covariate(
    phenotype_type, decimals, null_value, tolerance
):
    rng = np.random.default_rng(2)
    ancestry, genetic_effect, noise = rng.normal(size=(3, 12_000))
    predictor = 1.5 * ancestry + 0.5 * genetic_effect
    phenotype = generate_phenotype(rng, phenotype_type, predictor, decimals=decimals)
    base_model = fit_null_model(phenotype, pd.DataFrame({"ancestry": ancestry}))
    mask = np.arange(12_000) % 4 > 0
    confounded = compute_adjusted_metric(base_model, (ancestry + noise).round(), mask)
    assert confounded == pytest.approx(null_value, abs=tolerance)
    assert compute_adjusted_metric(base_model, genetic_effect, mask) > null_value + 0.1
