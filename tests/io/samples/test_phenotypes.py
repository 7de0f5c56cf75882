"""Tests of the encoding of a phenotype column as case status."""

import pandas as pd
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.samples.phenotypes import encode_case_status
from tests.io.samples.fam_stores import create_fam_store, read_phenotype_by_id


def encode_values(values, case=None, control=None):
    """Return the case status of the "|"-separated `values`."""
    return encode_case_status(pd.Series(values.split("|")), case, control, "column").tolist()


@pytest.mark.parametrize(
    "values",
    ["1e+00|0e+00|NA", "1E0|0|NA", "2|1|-9", "2|1|NA", "2|1|", "1|0|-9", "1.0|0.0|nan",
     "2,0|1,0|-9,0", "True|FALSE|NA",
     "YES|no|.", "Case|CONTROL|", "affected|Unaffected|N/A", "1.000e+00|0.000e+00|nan"],
)  # fmt: skip
def test_encode_case_status__conventional_encodings(values):
    assert encode_values(values) == [1, 0, -1]


@pytest.mark.parametrize(
    ("values", "flags", "expected"),
    [
        ("0|2|2", {"case": "2"}, [0, 1, 1]),
        ("Responder|non-responder", {"control": "NON-responder"}, [1, 0]),
        ("0|1|2", {"case": "1", "control": "2"}, [-1, 1, 0]),
        ("0|1|2", {"case": "2", "control": "0"}, [0, -1, 1]),
        ("1.0|0.0", {"case": "0"}, [0, 1]),
    ],
)
def test_encode_case_status__explicit_case_and_control(values, flags, expected):
    assert encode_values(values, **flags) == expected


def test_encode_case_status__logs_class_counts(info_log):
    encode_values("0|2|2", case="2")
    assert info_log.messages == [
        "column: '2' is a case (2 samples), '0' is a control (1), and 0 are missing"
    ]


@pytest.mark.parametrize(
    ("values", "flags", "message"),
    [
        ("0|2", {}, r"'0' \(1\), '2' \(1\).*--case"),
        ("responder|non-responder", {}, r"'non-responder' \(1\), 'responder' \(1\).*--case"),
        ("1|-1", {}, r"'-1' \(1\), '1' \(1\).*--case"),
        ("1.5|2.5|3", {}, "3 values.*must be binary"),
        ("case|control|cotnrol", {"case": "case"}, "cotnrol.*must be binary"),
        ("1|1|-9", {}, "only one value.*must vary"),
        ("-9|NA", {}, "missing for all samples"),
        ("0|1", {"case": "yes"}, "has no 'yes'"),
        ("0|1", {"case": "1", "control": "1.0"}, "both '1'"),
    ],
)
def test_encode_case_status__invalid_encoding(values, flags, message):
    with pytest.raises(InputError, match=message):
        encode_values(values, **flags)


def encode_counts(counts, **flags):
    """Return the case status of a column with `counts` of the values 0, 1 and 2."""
    values = "".join(value * count for value, count in zip("012", counts, strict=True))
    return encode_values("|".join(values), **flags)


def test_encode_case_status__rare_zero_is_missing():
    assert encode_counts((1, 69, 30)) == [-1] + [0] * 69 + [1] * 30


@pytest.mark.parametrize("counts", [(100, 600, 300), (140, 700, 160), (20, 680, 300)])
def test_encode_case_status__severity_grades(counts):
    with pytest.raises(InputError, match=r"'0' \({}\), '1' \({}\) and '2' \({}\)".format(*counts)):
        encode_counts(counts)
    expected = [-1] * counts[0] + [0] * counts[1] + [1] * counts[2]
    assert encode_counts(counts, case="2", control="1") == expected


def test_read_phenotype__zero_is_missing_in_fam(tmp_path):
    records = [f"0 P{index} {value}" for index, value in enumerate("0111111222")]
    phenotype = read_phenotype_by_id(create_fam_store(tmp_path, *records))
    assert list(phenotype.values()) == [0] * 6 + [1] * 3


@pytest.mark.parametrize("counts", [(50, 49, 1), (5, 94, 1), (50, 30, 20), (25, 40, 35)])
@pytest.mark.parametrize("flags", [{}, {"case": "1"}, {"case": "2"}])
def test_encode_case_status__ambiguous_zero(counts, flags):
    message = r"'0' \({}\), '1' \({}\) and '2' \({}\).*--control".format(*counts)
    with pytest.raises(InputError, match=message):
        encode_counts(counts, **flags)
