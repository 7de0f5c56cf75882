"""`AMDRRegressor` follows the scikit-learn interface, and its scores equal those of `run`."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import amdr_dask
from amdr_dask import AMDRRegressor
from tests.random_data import build_dataset, generate_genotypes, generate_phenotype


@pytest.fixture(scope="module")
def study():
    """Allele counts by `[sample, variant]`, and measurements with the causal pair (1, 2)."""
    rng = np.random.default_rng(0)
    genotypes = generate_genotypes(rng, 6, 400, 0.02, (0.4, 0.6))
    phenotype = generate_phenotype(rng, "quantitative", 2.0 * (genotypes[1:3].sum(0) % 2))
    return genotypes.T, phenotype.values


def test_regressor__scores_equal_run(study):
    features, values = study
    result = amdr_dask.run(build_dataset(features.T, values), cv=0, top=3, transform="none")
    regressor = clone(AMDRRegressor(top=3).set_params(target_transform="none"))
    regressor = pickle.loads(pickle.dumps(regressor.fit(features, values)))
    scores = result.risk_scores["score"].to_numpy()
    assert regressor.risk_score(features).tolist() == scores.tolist()
    assert (regressor.model_.transform, regressor.columns_.tolist()) == ("none", [1, 2])
    assert regressor.score(features, values) == pytest.approx(result.summary["r2_apparent"])
    assert is_regressor(regressor) and not hasattr(regressor, "transform")


def test_regressor__cross_validates_in_pipeline(study):
    pipeline = make_pipeline(VarianceThreshold(), AMDRRegressor(top=1))
    assert cross_val_score(pipeline, *study, cv=2).min() > 0.3


@pytest.mark.parametrize("levels", [(0, 1), (-9, 1, 999)])
def test_regressor__every_value_is_measurement(study, levels):
    features, values = study
    targets = np.array(levels)[values.argsort().argsort() * len(levels) // len(values)]
    predictions = AMDRRegressor(top=1).fit(features, targets).predict(features)
    assert np.ptp(predictions) > 0 and predictions.mean() == pytest.approx(targets.mean())


def test_regressor__empty_model_predicts_mean(study):
    features, values = study
    predictions = AMDRRegressor(fdr=1e-6).fit(features, values[::-1]).predict(features)
    assert predictions == pytest.approx(np.full(len(values), values.mean()))


def test_regressor__rejects_invalid_calls(study):
    features, values = study
    with pytest.raises(NotFittedError):
        AMDRRegressor().predict(features)
    with pytest.raises(ValueError, match="y has only the value 3"):
        AMDRRegressor().fit(features, np.full(len(values), 3))
    with pytest.raises(ValueError, match="y contains NaN"):
        AMDRRegressor().fit(features, np.append(values[1:], np.nan))
    with pytest.raises(ValueError, match=r"target_transform must be .*; got 'log'"):
        AMDRRegressor(target_transform="log").fit(features, values)
