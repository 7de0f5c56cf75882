"""Tests of report.html and its figures as files. test_html_in_browser.py renders them."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from amdr_dask.report.html import write_report
from amdr_dask.results.directory import load_result, write_result
from tests.results.example_results import (
    IDS_REQUIRING_ESCAPING,
    build_model_selection_result,
    build_refitted_result,
    build_run_result,
    build_scan_result,
)


def render_report(result, output_directory):
    """Return the page with normalized whitespace, and the parsed figures by name."""
    write_report(result, output_directory)
    page = " ".join((output_directory / "report.html").read_text(encoding="utf-8").split())
    figure_paths = output_directory.glob("figures/*.svg")
    return page, {path.stem: ElementTree.parse(path) for path in figure_paths}


def get_labels(svg):
    return {element.text for element in svg.iterfind(".//{*}text")}


def test_write_report__run_has_all_figures(tmp_path):
    page, figures = render_report(build_run_result(2), tmp_path)
    assert set(figures) == {"network", "roc", "scores", "qq", "cells_2_1", "cells_2_2"}
    assert page.count("<svg") == len(figures)
    roc_labels = get_labels(figures["roc"])
    assert {"Cross-validated: AUC 0.71", "Apparent, optimistic: AUC 0.80"} < roc_labels
    assert {"4.20", "2.70"} < get_labels(figures["network"])
    assert "<td>3 samples</td>" in page
    assert "dropped_samples.tsv" in page
    assert "Shading marks the significant rows" in page
    assert "BioData Mining" in page


def test_write_report__no_significant_rows(tmp_path):
    page, figures = render_report(build_run_result(0), tmp_path)
    assert set(figures) == {"qq", "cells_2_1", "cells_2_2", "cells_2_3"}
    assert page.count("not a significant interaction") == 3


def test_write_report__page_size_is_bounded(tmp_path):
    page, _ = render_report(build_scan_result(10_000), tmp_path)
    assert "The 24 strongest of the 10,000 signals" in page
    assert "top 510 of the 10,040 rows" in page
    assert len(page) < 400_000


def test_write_report__omits_sample_ids(tmp_path):
    result = build_run_result()
    result.risk_scores["sample_id"] = "patient-" + result.risk_scores["sample_id"]
    page, _ = render_report(result, tmp_path)
    assert "patient-" not in page


def test_write_report__escapes_ids(tmp_path):
    page, figures = render_report(build_run_result(20, (2, 3), IDS_REQUIRING_ESCAPING), tmp_path)
    assert page.count("<script") == 1
    assert "<img" not in page
    assert "{{ 7*7 }}&amp;" in get_labels(figures["network"])


@pytest.mark.parametrize(
    ("method", "expected_heading"), [("mdr", "Testing accuracy"), ("wrsmdr", "Fold risk")]
)
def test_write_report__model_of_each_order(tmp_path, method, expected_heading):
    page, figures = render_report(build_model_selection_result(method), tmp_path)
    assert set(figures) == {f"cells_{order}_1" for order in range(1, 6)}
    assert page.index("figure-cells_3_1") < page.index("figure-cells_1_1")
    assert expected_heading in page


def test_write_report__methods_section_reflects_settings(tmp_path):
    result = build_run_result()
    default_page, _ = render_report(result, tmp_path)
    overrides = {"as_published": True, "covar_name": ("age", "site"), "pcs": 2, "statistic": "or"}
    summary = result.summary | {"strata": 7, "settings": result.summary["settings"] | overrides}
    modified_page, _ = render_report(replace(result, summary=summary), tmp_path)
    for phrase in ("7 strata by age, site and 2 principal", "by their odds ratio", "as published"):
        assert phrase in modified_page
        assert phrase not in default_page


def test_write_report__record_counts(tmp_path):
    result = build_scan_result()
    result.summary["filtered"][0]["count"] = 250
    page, _ = render_report(result, tmp_path)
    assert "Samples: 1,250 read, 1,000 used, 250 dropped (unknown status: 250)." in page
    assert "Variants: 1,000 read, 1,000 used, 0 dropped." in page
    assert "<b>Warning.</b> 250 of 1,250 samples (20.0%) were dropped." in page


def test_write_report__refitted_result_from_directory(tmp_path):
    result = build_refitted_result(8, (2, 3))
    write_result(result, tmp_path)
    page, figures = render_report(load_result(tmp_path), tmp_path)
    local_ids = result.interactions.loc[0, ["variant_1", "variant_2"]]
    interactions, haplotypes = page.split('id="table-haplotypes"')
    interactions = interactions.partition('id="table-interactions"')[2]
    assert " × ".join(local_ids) in haplotypes
    assert " × ".join(local_ids) not in interactions
    assert get_labels(figures["network"]).isdisjoint(local_ids)
    assert interactions.index("β (SE)") < interactions.index("pOR")
    for phrase in (">G × T<", ">0.39 (0.11)<", ">hwe, sparse<", "within 2 Mb"):
        assert phrase in interactions
    for phrase in ("Simes' combination", "From order 3", "counted signals", "lambda = 1.07"):
        assert phrase in page
        assert phrase not in render_report(build_run_result(8, (2, 3)), tmp_path)[0]


def test_write_report__rows_without_p_value(tmp_path):
    result = build_refitted_result(0, variant_ids=IDS_REQUIRING_ESCAPING)
    result.interactions[["p", "q", "beta", "se"]] = float("nan")
    page, _ = render_report(result, tmp_path)
    assert "q = NA" in page
    assert "<img" not in page


@pytest.mark.parametrize("method", ["mdr", "wrsmdr"])
def test_write_report__cites_gmdr_only_if_residual_weighted(tmp_path, method):
    result = build_model_selection_result(method)
    result.summary["strata"] = 4
    result.summary["settings"]["covar_name"] = ["age"]
    assert "Lou XY" not in render_report(result, tmp_path)[0]
    result.summary["residual_weighted"] = True
    assert "Lou XY" in render_report(result, tmp_path)[0]
