"""Conversion and validation of the analysis flags."""

from dataclasses import astuple
from pathlib import Path

import pandas as pd
import pytest

from amdr_dask import InputError
from amdr_dask.settings import parse_settings


@pytest.mark.parametrize("order", ["2-4", "4,2,3", " 2, 3-4", [2, 3, 4], range(2, 5)])
def test_parse_settings__order_as_list_or_range(order):
    assert parse_settings("scan", {"order": order}).analysis_options.order == (2, 3, 4)


@pytest.mark.parametrize(
    ("command", "keywords", "expected_order"),
    [
        ("scan", {}, (2,)),
        ("mdr", {}, (1, 2, 3)),
        ("scan", {"combinations": "table.tsv"}, (1, 2, 3, 4, 5)),
        ("scan", {"combinations": "table.tsv", "order": 2}, (2,)),
    ],
)
def test_parse_settings__default_order(command, keywords, expected_order):
    assert parse_settings(command, keywords).analysis_options.order == expected_order


def test_parse_settings__alternative_types():
    keywords = {"keep": "~/ids", "chr": [1, "X"], "case": 2, "work_dir": Path("work")}
    settings = parse_settings("scan", keywords)
    assert settings.input_options.keep == Path.home() / "ids"
    assert (settings.input_options.chr, settings.input_options.case) == (("1", "X"), "2")
    assert settings.execution_options.work_dir == "work"


@pytest.mark.parametrize("as_published", [False, True])
def test_policy__follows_as_published(as_published):
    policy = parse_settings("run", {"as_published": as_published}).analysis_options.policy
    assert set(astuple(policy)) == {not as_published}


@pytest.mark.parametrize(
    ("command", "keywords", "message"),
    [
        ("scan", {"order": "3-2"}, "--order must be an integer between 1 and 5, .*; got 3-2"),
        ("scan", {"order": 2.5}, r"--order must be an integer .*; got 2\.5"),
        ("scan", {"order": ""}, "--order must not be empty"),
        ("scan", {"fdr": "5"}, "--fdr must be a number between 1e-100 and 1; got 5"),
        ("scan", {"fdr": None}, "--fdr must be a number .*; got None"),
        ("scan", {"maf": "nan"}, "--maf must be a number .*; got nan"),
        ("scan", {"statistic": "G"}, "--statistic must be one of chi, or, rr; got G"),
        ("scan", {"cv": 5}, "scan has no option cv"),
        ("scan", {"pvalues": "permutation"}, "requires --permutations"),
        ("scan", {"combinations": "a", "sets": "b"}, "Remove --sets and --anchors"),
        ("scan", {"relieff": 9, "anchors": "a"}, "--relieff selects the variants"),
        ("run", {"cv": 1}, r"--cv must be 0 \(disabled\) or between 2 and 50; got 1"),
        ("run", {"as_published": "no"}, "--as-published must be True or False; got no"),
        ("wrsmdr", {}, "WRSMDR requires the prevalence.*binary phenotype"),
        ("run", {"interaction": "smoking"}, "Use scan"),
        ("scan", {"pheno": pd.DataFrame({"IID": ["a"]})}, r"got an object of type DataFrame\.$"),
        ("mdr", {"relieff": 2}, "--relieff must be at least the maximum --order, 3; got 2"),
        ("mdr", {"turf": True}, "--turf requires --relieff"),
    ],
)
def test_parse_settings__invalid_keywords(command, keywords, message):
    with pytest.raises(InputError, match=message):
        parse_settings(command, keywords)
