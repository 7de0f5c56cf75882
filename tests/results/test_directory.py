"""Tests of writing and loading a results directory."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from amdr_dask.errors import InputError
from amdr_dask.report.html import write_report
from amdr_dask.results.directory import load_result, write_result
from tests.results.example_results import (
    IDS_REQUIRING_ESCAPING,
    build_model_selection_result,
    build_run_result,
    build_scan_result,
)


def test_load_result__round_trip(tmp_path):
    expected = build_run_result(8, (2, 3), IDS_REQUIRING_ESCAPING)
    write_result(expected, tmp_path)
    actual = load_result(tmp_path)
    for name in ("interactions", "main_effects", "cells", "risk_scores", "roc", "qq"):
        pd.testing.assert_frame_equal(
            getattr(actual, name), getattr(expected, name), check_dtype=False, rtol=1e-5, atol=0
        )
    assert actual.model == expected.model
    assert actual.summary == json.loads(json.dumps(expected.summary))
    assert dict(actual.network.edges) == dict(expected.network.edges)
    assert actual.models is None


def test_write_result__summary_is_strict_json(tmp_path):
    result = build_scan_result()
    non_json_values = {
        "inflation": np.nan,
        "cases": np.int64(4),
        "auc_folds": np.ones(2),
        "path": Path("a"),
    }
    write_result(replace(result, summary=result.summary | non_json_values), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert [summary[key] for key in non_json_values] == [None, 4, [1, 1], "a"]
    assert summary["format_version"] == 1


def test_load_result__ignores_unlisted_file(tmp_path):
    write_result(build_model_selection_result("mdr"), tmp_path)
    (tmp_path / "interactions.tsv").write_text("unrelated")
    assert load_result(tmp_path).interactions is None


def test_write_result__failure_leaves_directory_incomplete(tmp_path):
    (tmp_path / "model.json").mkdir()
    with pytest.raises(IsADirectoryError):
        write_result(build_run_result(), tmp_path)
    assert not list(tmp_path.glob(".*"))
    with pytest.raises(InputError, match="no completed analysis"):
        load_result(tmp_path)


def test_load_result__missing_table(tmp_path):
    write_result(build_scan_result(), tmp_path)
    (tmp_path / "cells.tsv").unlink()
    with pytest.raises(InputError, match=r"cells\.tsv cannot be read"):
        load_result(tmp_path)


@pytest.mark.parametrize("column", ["expected", "n"])
def test_load_result__text_in_numeric_column(tmp_path, column):
    write_result(build_scan_result(), tmp_path)
    (tmp_path / "qq.tsv").write_text(f"{column}\nabc\n")
    with pytest.raises(InputError, match=r"qq\.tsv cannot be read.*abc"):
        load_result(tmp_path)


def test_load_result__newer_format_version(tmp_path):
    (tmp_path / "summary.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match=r"format version 2, newer than 1\. Upgrade"):
        load_result(tmp_path)


def test_load_result__format_version_1(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("results_v1.zip"), tmp_path)
    result = load_result(tmp_path)
    assert result.summary["significant"] == result.network.number_of_edges() == 1
    assert (len(result.interactions), len(result.risk_scores)) == (3, 80)
    assert len(result.model.terms) == result.interactions["in_score"].sum() == 1
    write_report(result, tmp_path)
    assert result.interactions["variant_1"][0] in (tmp_path / "report.html").read_text()
