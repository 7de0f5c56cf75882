"""A few seeded replicates of each validation workflow.

A workflow's own bounds widen as the replicate count falls, until almost any result satisfies
them. These tests therefore also assert on the values in each table.
"""

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from workflows import calibration, interaction_validation, reproduce_amdr, reproduce_wrsmdr
from workflows.replicates import ExperimentTable, run_experiments


def test_false_positive_check__only_published_procedure_reports_main_effects(client):
    table = calibration.CHECKS["false-findings"].run_check(client, 2)
    assert not table.failures, str(table)
    # Columns: main effects, studies, and studies with a false positive by default and as published.
    assert [list(row[:4]) for row in table.rows] == [[0, 2, 0, 0], [15, 2, 0, 2]]


def test_null_auc_check__cross_validation_removes_overfitting(client):
    table = calibration.CHECKS["noise-auc"].run_check(client, 3)
    assert not table.failures, str(table)
    apparent_auc, cross_validated_auc = (float(row[1]) for row in table.rows)
    assert apparent_auc > 0.85
    assert 0.4 < cross_validated_auc < 0.55  # Leakage into the test folds would increase it.


def test_uniformity_check__pooled_p_values_are_uniform(client):
    table = calibration.CHECKS["uniformity"].run_check(client, 5)
    assert len(table.rows) == 12 and not table.failures, str(table)
    mean_p_values, rejection_rates = np.transpose([row[3:5] for row in table.rows])
    assert mean_p_values.mean() == pytest.approx(0.5, abs=0.12)
    assert mean_p_values.min() > 0.25
    assert rejection_rates.mean() <= 0.05


def test_mdr__null_permutation_p_values_are_uniform(client):
    replicate_count, permutation_count = 40, 19
    p_values = []
    for seed in range(replicate_count):
        study = amdr_dask.simulate(model="null", cases=60, controls=80, variants=6, seed=seed)
        result = amdr_dask.mdr(
            study.dataset, client=client, order=2, cv=3, permutations=permutation_count, seed=seed
        )
        p_values.append(result.models["p"].item())
    grid = np.arange(1, permutation_count + 2) / (permutation_count + 1)
    empirical_cdf = (np.array(p_values)[:, None] <= grid + 1e-9).mean(0)
    # The Dvoretzky-Kiefer-Wolfowitz bound at the 0.05 level, which is 0.21.
    assert np.abs(empirical_cdf - grid).max() <= np.sqrt(np.log(2 / 0.05) / (2 * replicate_count))


def test_ancestry_check__adjustment_removes_inflation(client):
    table = calibration.check_ancestry_adjustment(client, replicate_count=1, variant_count=150)
    assert len(table.rows) == 6 and not table.failures, str(table)
    for _, adjustment, inflation, false_variant_count, false_pair_count, _, power in table.rows:
        if adjustment == "none":
            assert inflation > 5 and false_variant_count > 50
        else:
            assert inflation == pytest.approx(1, abs=0.25)
            assert (false_variant_count, false_pair_count, power) == (0, 0, 1)


def test_interaction_validation__confounded_scenarios_have_no_false_pair(client):
    names = "small centres", "large families"
    table = interaction_validation.check_false_positive_rate(client, 1, names)
    assert not table.failures, str(table)
    # Columns 1 and 4: studies with a false interaction, and studies with a polygenic score.
    assert [(row[1], row[4]) for row in table.rows[:2]] == [(0, 0), (0, 1)]


@pytest.mark.parametrize("scenario_name", ["B: heterogeneity, 0.5/0.5", "C: additive"])
def test_run_scenario__amdr_detects_both_pairs_and_mdr_one(client, scenario_name):
    table = reproduce_amdr.run_scenario(
        client, scenario_name, replicate_count=1, models=[1], sample_count=800
    )
    _, default_power, published_power, mdr_power, *type_1_error_rates = table.rows[0]
    assert default_power == published_power == "1.00 / 1.00"
    assert mdr_power in ("1.00 / 0.00", "0.00 / 1.00")
    assert type_1_error_rates == [0, 0, 0]
    assert not table.failures


def test_measure_detection_rates__both_methods_detect_two_loci(client):
    table = reproduce_wrsmdr.measure_detection_rates(
        client, 1200, replicate_count=1, orders=[2], permutation_count=100, prevalence=0.1
    )
    assert [row[3].strip("*")[:4] for row in table.rows] == ["1.00", "1.00"]
    assert not table.failures


@pytest.mark.parametrize(
    ("best_flags", "causal_variants", "expected_outcomes"),
    [
        ([1, 0], "ab", [1, 1, 0, 0]),
        ([0, 1], "ab", [0, 1, 0, 0]),
        ([1, 0], "abc", [0, 0, 1, 0]),
        ([0, 0], "ab", [0, 0, 0, 1]),
    ],
)
def test_classify_best_model__outcomes(best_flags, causal_variants, expected_outcomes):
    variant_columns = {"variant_1": "a", "variant_2": "b", "variant_3": [None, "c"]}
    models = pd.DataFrame({"order": [2, 3], **variant_columns, "best": best_flags})
    outcomes = reproduce_wrsmdr.classify_best_model(models, frozenset(causal_variants))
    assert outcomes == expected_outcomes


def test_run_experiments__violated_bound_exits_1(capsys):
    table = ExperimentTable("Title", ["rate"], [[0.5]])
    table.check_bound(False, "at most 0.1")
    with pytest.raises(SystemExit, match=r"^1$"):
        run_experiments(1, [lambda client: table])
    assert "| 0.50 |\n\nFAILED: at most 0.1" in capsys.readouterr().out
