"""The screen loses no significant pair, and depends on neither other folds nor the execution."""

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask.execution import phase
from amdr_dask.execution.dask_executor import DaskExecutor
from amdr_dask.pipeline import screened_ranking
from amdr_dask.search import candidate_reducer
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.fdr import compute_q_values
from tests import interaction_reference
from tests.commands.scan_recording import record_scans
from tests.random_data import (
    build_dataset,
    extract_combinations,
    generate_case_status,
    generate_genotypes,
)


def generate_study(
    seed,
    variant_count=60,
    sample_count=1000,
    case_fraction=0.5,
    covariate_effect=0.0,
    main_effect=0.0,
    missing_rate=0.0,
    interaction_effect=0.35,
):
    """Return genotypes, case status and covariates, with 12 pairs near the FDR threshold.

    The pairs are (0, 1) to (22, 23), and alternate between additive, recessive and XOR models.
    """
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, variant_count, sample_count, 0, (0.03, 0.5))
    genotypes[:24] = generate_genotypes(rng, 24, sample_count, 0, (0.35, 0.5))
    codings = [lambda rows: rows, lambda rows: rows == 2, lambda rows: rows == 1]
    terms = np.array([codings[index // 2 % 3](genotypes[index]) for index in range(24)], float)
    terms = (terms - terms.mean(1, keepdims=True)) / terms.std(1, keepdims=True)
    log_odds = interaction_effect * (terms[::2] * terms[1::2]).sum(0)
    log_odds += main_effect * terms[[0, 1, 6, 12]].sum(0)
    age, site = rng.normal(size=sample_count), rng.integers(3, size=sample_count)
    log_odds += covariate_effect * (age + 0.3 * age**2 + 0.5 * site - 0.8)
    case_status = generate_case_status(rng, case_fraction, log_odds)
    genotypes[rng.random(genotypes.shape) < missing_rate] = -1
    covariates = {"age": age, "site": np.array(list("abc"))[site]} if covariate_effect else {}
    return genotypes, case_status, covariates


def assert_no_significant_pair_lost(client, genotypes, case_status, covariates):
    """Compare a scan with the refit of every pair, and return the scan's summary."""
    dataset = build_dataset(genotypes, case_status, **covariates)
    result = amdr_dask.scan(dataset, client=client, top=0, covar_name=list(covariates))
    frame = pd.DataFrame(covariates, range(len(case_status)))
    frame = frame.astype({"site": "category"} if covariates else {})
    tests = interaction_reference.refit_all_combinations(
        genotypes, case_status, frame, result.summary, 2
    )
    p_values = interaction_reference.combine_by_simes(tests["p_interaction"], tests["p_additive"])
    expected = p_values[compute_q_values(p_values.to_numpy(), len(p_values)) <= 0.05].to_dict()
    significant = result.interactions.query("significant == 1")
    actual = dict(zip(extract_combinations(significant), significant["p"], strict=True))
    assert len(expected) >= 3
    assert actual == pytest.approx(expected, rel=1e-4, abs=0)
    return result.summary


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"covariate_effect": 2.0, "interaction_effect": 0.55},
        {"main_effect": 0.8, "missing_rate": 0.1, "interaction_effect": 0.55},
        {"case_fraction": 0.02, "sample_count": 4000, "missing_rate": 0.02},
    ],
    ids=["no covariates", "strong covariates", "main effects", "imbalance"],
)
def test_scan__screen_loses_no_significant_pair(client, monkeypatch, parameters):
    # With the default values, the screen would exclude few pairs of so small a study.
    monkeypatch.setattr(candidate_reducer, "MAX_REPORTED_ROWS", 150)
    monkeypatch.setattr(screened_ranking, "SCREEN_MARGIN", screened_ranking.SCREEN_MARGIN / 4)
    summary = assert_no_significant_pair_lost(client, *generate_study(0, **parameters))
    assert bool(summary["null_model"]["main_effects"]) == ("main_effect" in parameters)


def test_scan__rescans_if_signals_require_looser_screen(client, monkeypatch):
    monkeypatch.setattr(screened_ranking, "_compute_initial_limit", lambda tester: 2e-5)
    summary = assert_no_significant_pair_lost(client, *generate_study(0, variant_count=40))
    assert "rescan-all-2" in summary["phase_seconds"]


def generate_related_study(seed):
    """Return a study of 16 sibships with a polygenic trait, a covariate and the pair (v0, v1)."""
    rng = np.random.default_rng(seed)
    parents = rng.random((16, 1, 2, 2, 220)) < rng.uniform(0.3, 0.5, 220)
    inherited = np.where(rng.random((16, 50, 2, 220)) < 0.5, parents[..., 0, :], parents[..., 1, :])
    genotypes = inherited.sum(2, dtype=np.int8).reshape(800, 220).T.copy()
    age, polygenic_effects = rng.normal(size=800), rng.normal(size=220) @ genotypes
    log_odds = 1.5 * (polygenic_effects - polygenic_effects.mean()) / polygenic_effects.std()
    log_odds += rng.normal(0, 1.5, 16).repeat(50) + age + 3 * (genotypes[:2].sum(0) % 2 - 0.5)
    case_status = generate_case_status(rng, 0.5, log_odds)
    genotypes[rng.random(genotypes.shape) < 0.01] = -1
    return genotypes, case_status, {"age": age}


@pytest.mark.parametrize("scenario", ["no terms", "main effects", "covariates", "related samples"])
def test_run__fold_equals_scan_of_its_training_samples(client, monkeypatch, scenario):
    """Without terms in the null model, one pass counts the tables of all folds."""
    parameters = {"variant_count": 30, "missing_rate": 0.02, "interaction_effect": 0.7}
    genotypes, case_status, covariates = {
        "no terms": lambda: generate_study(1, **parameters),
        "main effects": lambda: generate_study(1, main_effect=1.2, **parameters),
        "covariates": lambda: generate_study(1, main_effect=1, covariate_effect=1.5, **parameters),
        "related samples": lambda: generate_related_study(1),
    }[scenario]()
    dataset, scans = build_dataset(genotypes, case_status, **covariates), record_scans(monkeypatch)
    options = {"client": client, "top": 0, "covar_name": list(covariates)}
    summary = amdr_dask.run(dataset, cv=3, **options).summary
    assert ("scan-fold-3-2" in summary["phase_seconds"]) == (scenario != "no terms")
    fold = scans[0][1][-1]
    amdr_dask.scan(dataset.isel(samples=fold.training_set.mask), **options)
    (separate,) = scans[1][1]

    model, expected_model = fold.interaction_model, separate.interaction_model
    assert model.has_polygenic_score == (scenario == "related samples")
    assert model.main_effects.tolist() == expected_model.main_effects.tolist()
    assert model.inflation == pytest.approx(expected_model.inflation)
    assert model.refit_model.predictor == pytest.approx(expected_model.refit_model.predictor)
    for column in Column.Q, Column.Q_SCORE:
        rows, expected = (outcome.rankings[2].rows for outcome in (fold, separate))
        rows, expected = (table.select_rows(table[column] <= 0.05) for table in (rows, expected))
        assert len(expected) and rows.variant_indices.tolist() == expected.variant_indices.tolist()
        assert rows[column] == pytest.approx(expected[column], rel=1e-5, abs=0)


def test_run__score_does_not_depend_on_top(client):
    """A fold has no rows that only fill --top, so the full data's score must not use them."""
    genotypes, case_status, covariates = generate_related_study(2)
    dataset = build_dataset(genotypes, case_status, **covariates)
    without_top, with_top = (
        amdr_dask.run(dataset, client=client, covar_name="age", cv=0, top=top) for top in (0, 20)
    )
    assert with_top.summary["null_model"]["polygenic_score"]
    assert with_top.summary["terms"] == without_top.summary["terms"]
    assert with_top.risk_scores["score"].equals(without_top.risk_scores["score"])


def test_scan__polygenic_model_gives_same_bytes_on_processes_and_after_interruption(
    tmp_path, monkeypatch
):
    genotypes, case_status, covariates = generate_related_study(2)
    dataset = build_dataset(genotypes, case_status, **covariates)

    def run_scan(name, **options):
        result = amdr_dask.scan(dataset, tmp_path / name, covar_name="age", top=20, **options)
        assert result.summary["null_model"]["polygenic_score"]
        assert extract_combinations(result.interactions.query("significant == 1"))[0] == (0, 1)
        return {path.name: path.read_bytes() for path in (tmp_path / name).glob("*.tsv")}

    expected = run_scan("one_thread", threads=1)
    cluster_path = tmp_path / "cluster.yaml"
    cluster_path.write_text("type: local\ncluster: {n_workers: 2, threads_per_worker: 1}")
    monkeypatch.setattr(phase, "compute_task_seconds", lambda total_seconds: total_seconds / 4)
    assert run_scan("two_processes", cluster=cluster_path) == expected

    run_phase, interrupted_phases = DaskExecutor.run_phase, ["polygenic-all", "refit-all-2-a0"]

    def run_phase_and_interrupt(executor, current_phase):
        result = run_phase(executor, current_phase)
        if current_phase.name in interrupted_phases:
            interrupted_phases.remove(current_phase.name)
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(DaskExecutor, "run_phase", run_phase_and_interrupt)
    while interrupted_phases:
        with pytest.raises(KeyboardInterrupt):
            run_scan("resumed", threads=2)
    assert run_scan("resumed", threads=1) == expected
    log_text = (tmp_path / "resumed/run.log").read_text()
    assert "Refitting order 2: loaded from a completed checkpoint" in log_text
