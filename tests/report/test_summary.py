"""Tests of the terminal summary."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest

from amdr_dask.report.summary import attach_summary_formatter, format_summary
from tests.results.example_results import (
    build_model_selection_result,
    build_refitted_result,
    build_run_result,
    build_scan_result,
)


def format_unwrapped_summary(result, **summary_overrides):
    result = replace(result, summary=result.summary | summary_overrides)
    return " ".join(format_summary(result, Path("out")).split())


def test_format_summary__run_with_cross_validation():
    text = format_unwrapped_summary(build_run_result(8), signals=5)
    assert "499,500 pairs of 1,000 variants in 400 cases and 600 controls" in text
    assert "8 interactions are significant" in text
    assert "5 distinct signals. 1 of the interactions is local" in text
    assert "1 variant has a significant main effect: rs1000 (p = 1.0e-30, q = 1.0e-28)." in text
    assert "held-out samples its AUC is 0.71" in text
    assert "apparent AUC, 0.80, is optimistic" in text
    assert str(Path("out/report.html")) in text


def test_format_summary__strongest_interaction_is_not_local():
    result = build_scan_result(2, variant_ids=["a", "b", "c", "d", "e"])
    result.interactions.loc[0, "local"] = 1
    pair = " × ".join(result.interactions.loc[1, ["variant_1", "variant_2"]])
    assert f"strongest of the others is {pair} " in format_unwrapped_summary(result, local=1)


def test_format_summary__explains_nonsignificant_term():
    result = build_run_result(1)
    assert "is included because" not in format_unwrapped_summary(result)
    result.interactions["in_score"] = (result.interactions.index < 2) * 1
    pair = " × ".join(result.interactions.loc[1, ["variant_1", "variant_2"]])
    assert f"{pair} is included because" in format_unwrapped_summary(result)


def test_format_summary__relieff_search_scope():
    result = build_scan_result()
    result.summary["settings"] |= {"relieff": 10, "factors": ("smoke",)}
    expected = "pairs of the 10 that ReliefF ranks highest of 1,000 variants and 1 factor"
    assert expected in format_unwrapped_summary(result)


def test_format_summary__no_significant_rows():
    text = format_unwrapped_summary(build_run_result(0))
    assert "No interaction is significant" in text
    assert "No term qualified for the risk score" in text
    assert "AUC" not in text


def test_format_summary__auc_without_cross_validation():
    text = format_unwrapped_summary(build_run_result(), auc_cv=None)
    assert "0.80, is optimistic: it is computed on the training samples" in text


@pytest.mark.parametrize(("variant_count", "expects_warning"), [(28_000, True), (20, False)])
def test_format_summary__inflation_warning(variant_count, expects_warning):
    text = format_unwrapped_summary(build_scan_result(), inflation=1.71, variants=variant_count)
    assert ("Warning: Genomic inflation is 1.71" in text) == expects_warning


@pytest.mark.parametrize(
    ("method", "p_value", "expected"),
    [
        ("mdr", 0.02, "It is significant"),
        ("wrsmdr", 0.2, "It is not significant"),
        ("mdr", float("nan"), "use --permutations"),
    ],
)
def test_format_summary__best_model_significance(method, p_value, expected):
    text = format_unwrapped_summary(build_model_selection_result(method, p_value))
    assert "X1 × X6 × X8. It ranked first in 10 of 10" in text
    assert expected in text


@pytest.mark.parametrize(("p_value", "expected"), [(0.1, True), (0.2, False)])
def test_format_summary__smallest_attainable_p_value(p_value, expected):
    result = build_model_selection_result("mdr", p_value)
    result.summary["settings"]["permutations"] = 9
    assert ("More permutations are needed" in format_unwrapped_summary(result)) == expected


def test_format_summary__replaces_control_characters():
    text = format_unwrapped_summary(build_scan_result(variant_ids=["\x1b[2J", "b\x9b"]))
    assert "\ufffd[2J" in text
    assert text.isprintable()


def test_attach_summary_formatter__persists_in_copies():
    result = build_run_result()
    expected = format_summary(result)
    result = attach_summary_formatter(result)
    assert str(result) == expected
    assert str(replace(result, qq=None)) == expected
    assert str(pickle.loads(pickle.dumps(result))) == expected


@pytest.mark.parametrize(("dropped_count", "expects_warning"), [(111, False), (112, True)])
@pytest.mark.parametrize("result", [build_scan_result(), build_model_selection_result("mdr")])
def test_format_summary__record_counts(result, dropped_count, expects_warning):
    filtered = [
        {"what": "people", "reason": "status unknown", "count": 3},
        {"what": "variants", "reason": "constant", "count": 11},
        {"what": "variants", "reason": "in --exclude", "count": dropped_count - 11},
    ]
    text = format_unwrapped_summary(result, filtered=filtered)
    assert "Samples: 1,003 read, 1,000 used, 3 dropped (status unknown: 3)." in text
    assert (
        f"Variants: 1,{dropped_count} read, 1,000 used, {dropped_count} dropped (constant: 11; "
        f"in --exclude: {dropped_count - 11})."
    ) in text
    assert ("Warning: 112 of 1,112 variants (10.1%) were dropped" in text) == expects_warning
    assert text.count("Warning") == expects_warning


def test_format_summary__record_counts_without_exclusions():
    text = format_unwrapped_summary(build_scan_result(), filtered=[])
    assert "Samples: 1,000 read, 1,000 used, 0 dropped. Variants: 1,000 read" in text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "Adjust with --pcs or --covar-name"),
        ({"covar_name": ["age"]}, "Adjust with --pcs or further covariates"),
        ({"pcs": 4}, "1.71 after adjustment for 4 principal components"),
    ],
)
def test_format_summary__inflation_advice_omits_provided_flags(settings, expected):
    result = build_scan_result()
    result.summary["settings"] |= settings
    text = format_unwrapped_summary(result, inflation=1.71)
    assert expected in text
    assert ("Adjust with --pcs" in text) == ("pcs" not in settings)


def test_format_summary__refitted_result():
    result = build_refitted_result()
    (local_pair, _), (pair, ids) = (
        (" × ".join(ids), ids) for ids in result.interactions[["variant_1", "variant_2"]].values[:2]
    )
    text = format_unwrapped_summary(result)
    assert (
        f"6 interactions are significant at a false discovery rate of 5%. The strongest is {pair} "
        "(p = 3.2e-29, q = 3.2e-27; flags: hwe, sparse), with beta = 0.50 (se 0.11; log odds "
        f"ratio per copy of G at {ids[0]} and of T at {ids[1]}), and a predisposing odds ratio"
    ) in text
    assert "2 local combinations pass" in text
    assert f"not an interaction. The strongest is {local_pair} " in text
    assert "1 covariate (sex), 1 spline (age), 7 main effects (rs1000, " in text
    assert "and a polygenic score" in text
    assert "lambda = 1.07" in text


def test_format_summary__only_local_row_passes():
    result = build_refitted_result(1)
    pair = " × ".join(result.interactions.loc[1, ["variant_1", "variant_2"]])
    text = format_unwrapped_summary(result)
    assert "No interaction is significant" in text
    assert f"The top-ranked is {pair} " in text
    assert "1 local combination passes" in text


def test_format_summary__no_row_has_p_value():
    result = build_refitted_result(0)
    result.interactions[["p", "q"]] = float("nan")
    assert "top-ranked" not in format_unwrapped_summary(result)
