"""With covariates, `amdr mdr` and `amdr wrsmdr` weight each sample by its residual (GMDR)."""

from itertools import combinations

import numpy as np
import pytest

import amdr_dask
from amdr_dask.stats.resampling import assign_folds, generate_subsamples
from tests.random_data import build_dataset, extract_combinations, generate_case_status

PAIRS = list(combinations(range(5), 2))


@pytest.fixture(scope="module")
def study():
    """The dataset, its genotypes and its residuals. (v0, v1) is causal, and v4 is confounded."""
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=900)
    frequencies = np.vstack([np.full((4, 900), 0.5), 0.05 + 0.45 * groups])
    genotypes = rng.binomial(2, frequencies).astype(np.int8)
    log_odds = 2.0 * (groups - 1) + 1.4 * (genotypes[:2].sum(0) % 2 - 0.5)
    case_status = generate_case_status(rng, 0.4, log_odds)
    genotypes[rng.random(genotypes.shape) < 0.03] = -1
    residuals = case_status - (np.bincount(groups, case_status) / np.bincount(groups))[groups]
    dataset = build_dataset(genotypes, case_status, group=np.array(list("abc"))[groups])
    return dataset, genotypes, residuals


def compute_cell_indices(genotypes):
    """Return each sample's cell of a pair; 9 if a genotype is missing."""
    return np.where((genotypes >= 0).all(0), 3 * genotypes[0] + genotypes[1], 9)


def compute_gmdr_accuracy(genotypes, residuals, training_mask, evaluation_mask):
    cells = compute_cell_indices(genotypes)
    is_high_risk = np.bincount(cells, residuals * training_mask, 10)[cells] >= 0
    correct = np.where(cells == 9, 0.5, is_high_risk == (residuals > 0))
    class_masks = evaluation_mask & (residuals > 0), evaluation_mask & (residuals < 0)
    return np.mean([np.average(correct[mask], weights=residuals[mask]) for mask in class_masks])


def compute_weighted_risk_score(genotypes, residuals, sample_mask, prevalence):
    cells, is_case = compute_cell_indices(genotypes), residuals > 0
    weights = np.abs(residuals / (is_case - is_case.mean())) * sample_mask
    controls, cases = (np.bincount(cells, weights * mask, 10)[:9] for mask in (~is_case, is_case))
    case_frequencies, control_frequencies = cases / cases.sum(), controls / controls.sum()
    ratios = prevalence + (1 - prevalence) * control_frequencies / case_frequencies
    return np.average(np.maximum(ratios, 1 / ratios), weights=controls + cases)


def test_mdr__covariate_adjustment_matches_gmdr(client, study):
    dataset, genotypes, residuals = study
    options = {"client": client, "order": 2, "cv": 3, "permutations": 19}
    assert 4 in extract_combinations(amdr_dask.mdr(dataset, **options).models)[0]
    models = amdr_dask.mdr(dataset, covar_name="group", **options).models
    assert extract_combinations(models) == [(0, 1)] and models["p"].item() == 0.05
    accuracies = []
    for held_out in assign_folds(np.int8(residuals > 0), 3, 0):
        accuracies.append(
            max(
                [
                    compute_gmdr_accuracy(genotypes[list(pair)], residuals, ~held_out, mask)
                    for mask in (~held_out, held_out)
                ]
                for pair in PAIRS
            )
        )
    actual = models[["training_accuracy", "testing_accuracy"]].to_numpy()[0]
    assert actual == pytest.approx(np.mean(accuracies, 0), abs=1e-4)


def test_wrsmdr__covariate_adjustment_matches_weighted_reference(client, study):
    dataset, genotypes, residuals = study
    options = {"client": client, "order": 2, "prevalence": 0.05, "permutations": 19}
    assert 4 in extract_combinations(amdr_dask.wrsmdr(dataset, **options).models)[0]
    models = amdr_dask.wrsmdr(dataset, covar_name="group", **options).models
    assert extract_combinations(models) == [(0, 1)] and models["p"].item() == 0.05
    masks = generate_subsamples(np.int64(residuals > 0), 0.9, 0, 10).generate_values(0, 10) == 1
    scores = [compute_weighted_risk_score(genotypes[:2], residuals, mask, 0.05) for mask in masks]
    assert models["score"].item() == pytest.approx(np.mean(scores), 1e-3)
