"""Tests of the summary and the report of quantitative, survival and `--interaction` results."""

import re
from functools import partial

import numpy as np
import pytest

from amdr_dask.report.index import format_index, write_index
from amdr_dask.results.directory import load_result, write_result
from tests.report.test_html import get_labels, render_report
from tests.report.test_summary import format_unwrapped_summary
from tests.results.example_phenotype_results import (
    build_exposure_result,
    build_phenotype_mdr_result,
    build_phenotype_prediction_result,
    build_phenotype_run_result,
)
from tests.results.example_results import IDS_REQUIRING_ESCAPING

BINARY_TERM_PATTERN = re.compile(r"\b([Cc]ases?|[Cc]ontrols|AUC|pOR|odds|logistic|cutoff)\b")


@pytest.mark.parametrize("phenotype_type", ["quantitative", "survival"])
@pytest.mark.parametrize(
    "build_result",
    [
        partial(build_phenotype_run_result, significant_count=3),
        partial(build_phenotype_run_result, significant_count=0),
        build_phenotype_mdr_result,
        build_phenotype_prediction_result,
        build_exposure_result,
    ],
    ids=["run", "0_significant", "mdr", "predict", "exposure"],
)
def test_write_report__has_no_binary_terms(tmp_path, build_result, phenotype_type):
    write_result(build_result(phenotype_type), tmp_path)
    page, _ = render_report(load_result(tmp_path), tmp_path)
    content = page.partition("<main>")[2].partition("Settings and versions")[0]
    assert "1,000 samples" in content
    assert BINARY_TERM_PATTERN.findall(content) == []
    assert re.findall(r"\b(nan|None)\b", content) == []


def test_write_report__quantitative_run(tmp_path):
    page, figures = render_report(build_phenotype_run_result("quantitative", 2), tmp_path)
    assert set(figures) == {"network", "score_groups", "qq", "cells_2_2"}
    assert {"27.0", "Pair, with mean difference"} < get_labels(figures["network"])
    assert {"Mean of bp", "Risk score", "0", "5–8", "n = 200"} < get_labels(figures["score_groups"])
    for phrase in (
        "standard deviations of rank-normalized bp per copy",
        "held-out samples its R² is 0.123",
        ">Untransformed p<",
        ">Mean difference<",
        "linear model of its normal scores",
        "inverse of its variance",
    ):
        assert phrase in page


def test_write_report__untransformed_phenotype(tmp_path):
    result = build_phenotype_run_result("quantitative", 2)
    result.summary["transform"] = "none"
    result.interactions[["beta", "se"]] /= 1000
    page, _ = render_report(result, tmp_path)
    assert "beta = 0.00050 (se 0.00011; units of bp per copy" in page
    assert "normal scores" not in page
    assert "Untransformed p" not in page


def test_write_report__survival_run(tmp_path):
    page, figures = render_report(build_phenotype_run_result("survival", 2), tmp_path)
    assert set(figures) == {"network", "score_groups", "qq", "cells_2_2", "survival_2_2"}
    assert {"Observed", "Expected"} < get_labels(figures["cells_2_2"])
    assert {"Time (days)", "High-risk cells (n = 200)"} < get_labels(figures["survival_2_2"])
    assert "Score 5–8 (n = 200)" in get_labels(figures["score_groups"])
    for phrase in ("with 400 events", "log hazard ratio per copy", "C-index is 0.64", "Efron"):
        assert phrase in page


@pytest.mark.parametrize(
    ("phenotype_type", "expected_phrases"),
    [
        ("quantitative", ("differ by z = 4.25", ">Testing z<", "(QMDR) [2]", "Gui J")),
        ("survival", (">Testing accuracy<", ">Expected events<", "Cox-MDR [2]", "Lee S")),
    ],
)
def test_write_report__cites_mdr_variant(tmp_path, phenotype_type, expected_phrases):
    result = build_phenotype_mdr_result(phenotype_type)
    result.summary["residual_weighted"] = True
    page, _ = render_report(result, tmp_path)
    assert [phrase for phrase in expected_phrases if phrase not in page] == []
    assert "Lou XY" not in page


@pytest.mark.parametrize(
    ("levels", "expected_phrase", "expected_figures"),
    [
        (("no", "yes"), "for smoking = yes minus that for no", {"qq", "exposure_1"}),
        (("a", "b", "c"), "smoking (levels a, b and c)", {"qq", "exposure_1"}),
        (None, "G at rs1000, per unit of smoking", {"qq"}),
    ],
)
def test_write_report__exposure(tmp_path, levels, expected_phrase, expected_figures):
    page, figures = render_report(build_exposure_result("binary", levels), tmp_path)
    assert set(figures) == expected_figures
    assert expected_phrase in page
    assert "robust variance" in page
    assert "MDR" not in page


def test_write_report__escapes_phenotype_and_exposure_names(tmp_path):
    name = IDS_REQUIRING_ESCAPING[1]
    result = build_exposure_result("quantitative", (name, "b"), exposure=name)
    result.summary["phenotype_name"] = name + "\x1b"
    page, figures = render_report(result, tmp_path)
    assert "<img" not in page
    assert name in get_labels(figures["exposure_1"])
    assert "\x1b" not in format_unwrapped_summary(result)


@pytest.mark.parametrize(
    ("is_significant", "p_value", "raw_p_value", "expected_phrase"),
    [
        (0, 3e-4, 3e-12, "1 row would be significant on the original scale"),
        (1, 3e-12, 3e-4, "1 row would not be significant on the original scale"),
        (0, 4e-7, 1e-7, None),
        (1, 1e-7, 4e-7, None),
        (0, 0.5, 1e-4, None),
        (1, 1e-30, 1e-12, None),
        (0, 0.5, np.nan, None),
    ],
)
def test_format_summary__scale_disagreement(is_significant, p_value, raw_p_value, expected_phrase):
    """The significance threshold is 2e-7."""
    result = build_phenotype_run_result("quantitative", 2)
    result.interactions.loc[2, ["significant", "p", "p_raw"]] = is_significant, p_value, raw_p_value
    text = format_unwrapped_summary(result)
    if expected_phrase is None:
        assert "p_raw" not in text
    else:
        pair = " × ".join(result.interactions.loc[2, ["variant_1", "variant_2"]])
        assert re.search(f"{expected_phrase}[^.]*: {pair} ", text)
        assert "larger p-value of two tests" in text


def test_format_summary__sparse_row_is_no_scale_disagreement():
    result = build_phenotype_run_result("quantitative", 2)
    result.interactions.loc[2, ["p_raw", "flags"]] = 1e-12, "hwe,sparse"
    assert "p_raw" not in format_unwrapped_summary(result)


def test_format_summary__prediction_without_phenotype():
    text = format_unwrapped_summary(build_phenotype_prediction_result("survival"), c_index=None)
    assert "(--pheno, --survival-time) to compute the C-index" in text


@pytest.mark.parametrize("phenotype_type", ["quantitative", "survival"])
def test_write_report__exposure_covariates_and_settings(tmp_path, phenotype_type):
    result = build_exposure_result(phenotype_type)
    result.summary["settings"] |= {"transform": "rank", "statistic": "chi", "pvalues": "exact"}
    page, _ = render_report(result, tmp_path)
    assert "2 covariates (age, site)" in format_unwrapped_summary(result)
    assert "2 covariates (age, site)" in page
    assert "not the tests of their interactions with smoking" in page
    assert re.findall("<code>(order|statistic|pvalues|fdr)</code>", page) == ["fdr"]
    assert ("<code>transform</code>" in page) == (phenotype_type == "quantitative")


def test_write_index__shows_cross_validated_metrics(tmp_path):
    results = {name: build_phenotype_run_result(name, 2) for name in ("quantitative", "survival")}
    for result in results.values():
        result.summary["warnings"] = []
    write_index(results, {name: name for name in results}, tmp_path)
    for text in (tmp_path / "index.html").read_text(), format_index(results, tmp_path):
        assert "R² 0.123" in text and "C-index 0.64" in text
