"""The polygenic score equals ridge regressions that each omit one sample."""

import numpy as np
import pytest

from amdr_dask.stats.regression import polygenic
from tests.random_data import generate_genotypes


def predict_by_explicit_loop(features, residuals):
    """Return the leave-one-out predictions from `features[feature, sample]`."""
    feature_count, sample_count = features.shape

    def compute_log_likelihood(penalty):
        covariance = np.eye(sample_count) + features.T @ features / penalty
        squares = residuals @ np.linalg.solve(covariance, residuals)
        return -np.linalg.slogdet(covariance)[1] - sample_count * np.log(squares)

    heritabilities = polygenic._HERITABILITIES
    penalty = max(feature_count * (1 - heritabilities) / heritabilities, key=compute_log_likelihood)
    predictions = []
    for sample in range(sample_count):
        others = np.delete(features, sample, 1)
        gram = others @ others.T + penalty * np.eye(feature_count)
        coefficients = np.linalg.solve(gram, others @ np.delete(residuals, sample))
        predictions.append(coefficients @ features[:, sample])
    return np.array(predictions)


def standardize_rows(values):
    centered = np.nan_to_num(values - np.nanmean(values, -1, keepdims=True))
    return centered / centered.std(-1, keepdims=True).clip(1e-9)


@pytest.mark.parametrize("samples_per_batch", [4096, 16])
def test_predict_from_genotypes__matches_explicit_leave_one_out(monkeypatch, samples_per_batch):
    monkeypatch.setattr(polygenic, "_SAMPLES_PER_BATCH", samples_per_batch)
    rng = np.random.default_rng(0)
    genotypes = generate_genotypes(rng, 20, 70, 0.05)
    genotypes[0] = 1
    features = standardize_rows(np.where(genotypes < 0, np.nan, genotypes))
    residuals = rng.normal(0, 0.3, 20) @ features + rng.normal(size=70)
    expected = predict_by_explicit_loop(features, residuals)
    assert polygenic.predict_from_genotypes(genotypes, residuals) == pytest.approx(expected)


def test_combine_predictions__matches_explicit_leave_one_out():
    rng = np.random.default_rng(1)
    predictions = rng.normal(size=(4, 70))
    residuals = 0.4 * predictions[:2].sum(0) + rng.normal(size=70)
    expected = standardize_rows(predict_by_explicit_loop(standardize_rows(predictions), residuals))
    assert polygenic.combine_predictions(predictions, residuals) == pytest.approx(expected)
