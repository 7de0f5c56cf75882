"""Tests of `Result`."""

import pandas as pd

from amdr_dask.results.result import Result, add_dropped_records


def test_result__str_without_formatter():
    result = Result({"command": "scan"})
    assert str(result) == repr(result)


def test_add_dropped_records__counts_by_reason():
    samples = pd.DataFrame({"sample_id": ["a", "b", "c"], "reason": ["second", "first", "first"]})
    variants = pd.DataFrame({"variant": [], "reason": []})
    result = add_dropped_records(Result({}), samples, variants)
    assert result.summary["filtered"] == [
        {"what": "people", "reason": "second", "count": 1},
        {"what": "people", "reason": "first", "count": 2},
    ]
    assert result.dropped_samples is samples
    assert result.dropped_variants is None
