"""`amdr mdr` and `amdr wrsmdr` equal their reference implementations."""

import numpy as np
import pytest

import amdr_dask
from amdr_dask.stats import relieff
from amdr_dask.stats.resampling import assign_folds, generate_permutations, generate_subsamples
from tests import reference
from tests.random_data import (
    build_dataset,
    extract_combinations,
    generate_case_status,
    generate_genotypes,
)


def generate_study(seed, sample_count, effect_size=1.0, variant_count=5):
    """Return genotypes and case status with the causal pair (v0, v1)."""
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, variant_count, sample_count, 0.04, (0.2, 0.8))
    log_odds = effect_size * (genotypes[:2].sum(0) % 2 - 0.5)
    return genotypes, generate_case_status(rng, 0.4, log_odds)


def generate_phenotypes(case_status, held_out_masks, permutation_count):
    """Return `case_status`, then its permutations among samples with equal held-out masks."""
    group_indices = (1 << np.arange(len(held_out_masks))) @ held_out_masks
    permutations = generate_permutations(case_status, group_indices, 0, permutation_count)
    return [case_status, *permutations.generate_values(0, permutation_count)]


def assert_models_match(models, expected, statistic_column):
    """Compare `models` with `expected`, and return the statistics as [order, phenotype].

    `expected[order][phenotype]` is the reference's best combination, consistency and statistic.
    """
    statistics = np.array([[statistic for *_, statistic in selections] for selections in expected])
    assert extract_combinations(models) == [selections[0][0] for selections in expected]
    assert models["consistency"].tolist() == [selections[0][1] for selections in expected]
    assert models[statistic_column].tolist() == pytest.approx(statistics[:, 0])
    assert models["p"].tolist() == pytest.approx((statistics >= statistics[:, :1] - 1e-12).mean(1))
    return statistics


@pytest.mark.parametrize("seed", range(3))
def test_mdr__matches_reference(client, seed):
    genotypes, case_status = generate_study(seed, 61)
    dataset = build_dataset(genotypes, case_status)
    models = amdr_dask.mdr(dataset, client=client, cv=4, permutations=7).models
    held_out_masks = assign_folds(case_status, 4, 0)
    phenotypes = generate_phenotypes(case_status, held_out_masks, 7)
    expected = [
        [reference.run_mdr(genotypes, phenotype, held_out_masks, order) for phenotype in phenotypes]
        for order in (1, 2, 3)
    ]
    max_accuracies = assert_models_match(models, expected, "testing_accuracy").max(0)
    best_model = models.query("best == 1")
    assert best_model["testing_accuracy"].item() == pytest.approx(max_accuracies[0])
    exceedance_count = (max_accuracies[1:] >= max_accuracies[0] - 1e-12).sum()
    assert best_model["p_overall"].item() == (1 + exceedance_count) / 8


@pytest.mark.parametrize("seed", range(3))
def test_wrsmdr__matches_reference(client, seed):
    genotypes, case_status = generate_study(seed, 230)
    dataset = build_dataset(genotypes, case_status)
    result = amdr_dask.wrsmdr(dataset, client=client, order="2-4", prevalence=0.05, permutations=7)
    subsamples = generate_subsamples(case_status.astype(np.int64), 0.9, 0, 10)
    subsample_masks = subsamples.generate_values(0, 10) == 1
    expected = [
        [
            reference.run_wrsmdr(genotypes, phenotype, subsample_masks, order, 0.05)
            for phenotype in generate_phenotypes(case_status, ~subsample_masks, 7)
        ]
        for order in (2, 3, 4)
    ]
    assert_models_match(result.models, expected, "score")
    assert not result.models["best"].any() and not result.model.terms


def test_wrsmdr__cell_probabilities_follow_bayes_rule(client):
    genotypes, case_status = generate_study(0, 900, effect_size=3)
    dataset = build_dataset(genotypes, case_status)
    result = amdr_dask.wrsmdr(dataset, client=client, order=2, prevalence=0.02, permutations=199)
    assert extract_combinations(result.models.query("best == 1")) == [(0, 1)]
    counts = reference.build_contingency_table(genotypes[:2], case_status)[0]
    control_frequencies, case_frequencies = (counts / counts.sum(0)).T
    assert result.cells["probability"].tolist() == pytest.approx(
        0.02 * case_frequencies / (0.02 * case_frequencies + 0.98 * control_frequencies)
    )
    assert result.cells["weight"].sum() == pytest.approx(1)


def test_mdr__repeats_relieff_in_every_fold_and_permutation(client):
    genotypes, case_status = generate_study(1, 80, variant_count=9)
    dataset = build_dataset(genotypes, case_status)
    models = amdr_dask.mdr(dataset, client=client, order=2, cv=3, permutations=9, relieff=2).models
    held_out_masks, accuracies = assign_folds(case_status, 3, 0), []
    for phenotype in generate_phenotypes(case_status, held_out_masks, 9):
        training_phenotypes = np.where(held_out_masks, np.int8(-1), phenotype)
        selected_pairs = relieff.select_variants(genotypes, training_phenotypes, 2)
        fold_accuracies = [
            reference.compute_balanced_accuracy(genotypes[pair], phenotype, ~held_out, held_out)
            for pair, held_out in zip(selected_pairs, held_out_masks, strict=True)
        ]
        accuracies.append(sum(fold_accuracies) / 3)
    assert models["testing_accuracy"].item() == pytest.approx(float(accuracies[0]))
    assert models["p"].item() == sum(accuracy >= accuracies[0] for accuracy in accuracies) / 10


def test_mdr__stratified_permutations_control_confounding(client):
    rng = np.random.default_rng(0)
    groups = np.arange(600) % 2
    genotypes = rng.binomial(2, 0.2 + 0.5 * groups, (4, 600)).astype(np.int8)
    case_status = generate_case_status(rng, 0.5, 3.0 * groups - 1.5)
    dataset = build_dataset(genotypes, case_status, group=groups)
    unadjusted = amdr_dask.mdr(dataset, client=client, order=2, permutations=99)
    adjusted = amdr_dask.mdr(dataset, client=client, order=2, permutations=99, covar_name="group")
    assert unadjusted.models["p"].item() == 0.01
    assert adjusted.models["p"].item() > 0.05


def test_mdr__ranks_on_full_data_without_cross_validation(client):
    dataset = build_dataset(*generate_study(0, 300, effect_size=3))
    models = amdr_dask.mdr(dataset, client=client, order=2, cv=0, permutations=19).models
    assert extract_combinations(models) == [(0, 1)] and models["p"].item() == 0.05
    assert models["training_accuracy"].equals(models["balanced_accuracy"])
