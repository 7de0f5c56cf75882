"""`amdr run`: the terms of the risk score, and cross-validation without leakage."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask.stats.null_models.strata import assign_strata
from amdr_dask.stats.resampling import assign_folds
from tests import reference
from tests.random_data import (
    build_dataset,
    extract_combinations,
    generate_case_status,
    generate_genotypes,
)


def generate_study(seed, sample_count=800, missing_rate=0.02):
    """Return genotypes and case status with the causal pair (v0, v1) and main effects v2 and v3."""
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, 25, sample_count, 0, (0.4, 0.6))
    log_odds = 1.6 * (genotypes[:2].sum(0) % 2 - 0.5) + 0.9 * (genotypes[2:4] - 1).sum(0)
    case_status = generate_case_status(rng, 0.5, log_odds)
    genotypes[rng.random(genotypes.shape) < missing_rate] = -1
    return genotypes, case_status


def get_term_ids(model):
    return {tuple(model.variants[index].id for index in term.variants) for term in model.terms}


def test_run__score_counts_high_risk_cells_of_causal_terms(client):
    genotypes, case_status = generate_study(0)
    result = amdr_dask.run(build_dataset(genotypes, case_status), client=client, top=20)
    assert get_term_ids(result.model) == {("v0", "v1"), ("v2",), ("v3",)}
    assert extract_combinations(result.interactions.query("in_score == 1")) == [(0, 1)]
    assert sorted(extract_combinations(result.main_effects.query("in_score == 1"))) == [(2,), (3,)]
    expected_scores = np.zeros(len(case_status))
    for term_genotypes in genotypes[[0, 1]], genotypes[[2]], genotypes[[3]]:
        controls, cases = reference.build_contingency_table(term_genotypes, case_status)[0].T
        high_risk_mask = cases * controls.sum() > controls * cases.sum()
        cell_indices = np.ravel_multi_index(term_genotypes.clip(0), [3] * len(term_genotypes))
        term_scores, is_called = high_risk_mask[cell_indices], (term_genotypes >= 0).all(0)
        expected_scores += np.where(is_called, term_scores, term_scores[is_called].mean())
    assert result.risk_scores["score"].to_numpy() == pytest.approx(expected_scores)
    expected_auc = reference.compute_auc(expected_scores, case_status, 0 * case_status)
    assert result.summary["auc_apparent"] == pytest.approx(expected_auc)


@pytest.mark.parametrize(
    "options",
    [{}, {"as_published": True}, {"relieff": 8}, {"covar_name": "site"}, {"covar_name": "age"}],
)
def test_run__fold_scores_match_independent_run_on_training_samples(client, options):
    genotypes, case_status = generate_study(1, sample_count=500)
    rng = np.random.default_rng(1)
    columns = {"site": rng.integers(3, size=500), "age": rng.normal(50, 9, 500) + 4 * case_status}
    covariates = pd.DataFrame(columns, dtype=float).filter(items=[options.get("covar_name")])
    dataset = build_dataset(genotypes, case_status, **columns)
    result = amdr_dask.run(dataset, client=client, cv=3, top=0, **options)
    expected_aucs = []
    for held_out in assign_folds(case_status, 3, 0):
        training_dataset = dataset.isel(samples=~held_out)
        model = amdr_dask.run(training_dataset, client=client, cv=0, top=0, **options).model
        assert model.terms
        variant_indices = [int(variant.id[1:]) for variant in model.variants]
        scores = model.score(genotypes[variant_indices])[held_out]
        assert result.risk_scores["score_cv"].to_numpy()[held_out] == pytest.approx(scores)
        strata = assign_strata(covariates, case_status, ~held_out)[held_out]
        expected_aucs.append(reference.compute_auc(scores, case_status[held_out], strata))
    assert result.summary["auc_folds"] == pytest.approx(expected_aucs)
    assert result.summary["auc_cv"] == pytest.approx(np.mean(expected_aucs))


def test_run__duplicates_of_pair_form_one_signal_and_one_term(client):
    genotypes, case_status = generate_study(2)
    duplicated_genotypes = np.vstack([genotypes, np.tile(genotypes[:2], (9, 1))])
    original = amdr_dask.run(build_dataset(genotypes, case_status), client=client, top=0)
    duplicated = amdr_dask.run(
        build_dataset(duplicated_genotypes, case_status), client=client, top=0
    )
    duplicate_pairs = {
        tuple(sorted(pair)) for pair in product([0, *range(25, 43, 2)], [1, *range(26, 43, 2)])
    }
    first_signal = duplicated.interactions.query("signal == 1")
    assert set(extract_combinations(first_signal)) == duplicate_pairs
    assert first_signal["significant"].all() and first_signal["in_score"].sum() == 1
    # The 100 duplicates share one rank, so they do not raise the threshold for other pairs.
    assert (duplicated.summary["significant"], duplicated.summary["signals"]) == (100, 1)
    assert duplicated.risk_scores["score"].equals(original.risk_scores["score"])


def test_run__auc_excludes_effect_of_covariate(client):
    rng = np.random.default_rng(3)
    groups = (rng.random(1500) < 0.43).astype(int)
    genotypes = rng.binomial(2, rng.uniform(0.1, 0.9, (40, 2))[:, groups]).astype(np.int8)
    case_status = generate_case_status(rng, 0.5, 2.0 * groups - 1)
    dataset = build_dataset(genotypes, case_status, group=groups)
    unadjusted = amdr_dask.run(dataset, client=client, top=0).summary
    adjusted = amdr_dask.run(dataset, client=client, top=0, covar_name="group").summary
    assert unadjusted["auc_cv"] > 0.65 and unadjusted["inflation"] > 10
    assert adjusted["auc_cv"] == pytest.approx(0.5, abs=0.03) and adjusted["inflation"] < 2


def test_run__score_is_zero_without_significant_terms(client):
    genotypes, case_status = generate_study(4)
    result = amdr_dask.run(build_dataset(genotypes[4:], case_status), client=client, top=0)
    assert not result.model.terms and not result.risk_scores["score"].any()
    assert (result.summary["auc_apparent"], result.summary["alpha"]) == (0.5, None)


def test_run__warns_of_differential_missingness(client):
    genotypes, case_status = generate_study(5)
    genotypes[2, np.flatnonzero(case_status)[:120]] = -1
    result = amdr_dask.run(build_dataset(genotypes, case_status), client=client, top=0, cv=0)
    (warning,) = result.summary["warnings"]
    assert "batch effect" in warning and "v2" in warning


def test_run__marks_adjacent_variants_as_local(client):
    dataset = build_dataset(*generate_study(6))
    dataset["variant_position"][1] = 2_900_000
    result = amdr_dask.run(dataset, client=client, cv=0, top=5)
    assert result.interactions["local"].tolist() == [1, 0, 0, 0, 0]
    assert result.summary["local"] == 1
