"""Tests of the column schema and of TSV serialization."""

import csv

import numpy as np
import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from amdr_dask.results.tables import read_table, write_table


def test_write_table__value_formats(tmp_path):
    table = pd.DataFrame(
        {
            "variant_1": ["rs1", "=1+1", None],
            "pos_1": pd.array([123456789, None, 0], "Int64"),
            "local": [True, False, True],
            "p": [1.23456789e-300, np.nan, -0.0],
            "chi2": [-1.5, 1234567.0, 2.0],
        }
    )
    write_table(table, tmp_path / "table.tsv")
    assert (tmp_path / "table.tsv").read_bytes() == (
        b"variant_1\tpos_1\tlocal\tp\tchi2\n"
        b"rs1\t123456789\t1\t1.23457e-300\t-1.5\n"
        b"'=1+1\tNA\t0\tNA\t1.23457e+06\n"
        b"NA\t0\t1\t0\t2\n"
    )


@given(st.lists(st.text("=+-@'\"\t\r\n NA07é", min_size=1, max_size=4), min_size=1, max_size=30))
@example(["NA", "007", "1e5", "'=a", " =a", "a\r=b"])
def test_write_table__ids_round_trip_without_formulas(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("table") / "table.tsv"
    id_columns = ("sample_id", "variant", "variant_1")
    write_table(pd.DataFrame({"order": 1} | dict.fromkeys(id_columns, ids)), path)
    with path.open(newline="", encoding="utf-8") as file:
        fields = [field for row in csv.reader(file, delimiter="\t") for field in row]
    assert not [field for field in fields if field.lstrip().startswith(("=", "+", "-", "@"))]
    table = read_table(path)
    assert [table[name].tolist() for name in id_columns] == [ids] * len(id_columns)


def test_read_table__declared_column_types(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("order\tvariant_2\tchrom_2\tpos_2\tp\n1\tNA\tNA\tNA\t1\n2\tNA\t01\t5\t0\n")
    table = read_table(path)
    assert table["variant_2"].isna().tolist() == [True, False]
    assert table["chrom_2"].dropna().tolist() == ["01"]
    assert table.dtypes[["order", "pos_2", "p"]].tolist() == ["int64", "Int64", "float64"]


def test_read_table__infers_undeclared_columns(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text("variant_count\tvariant_type\tgenotype_r2\n3\tSNV\t0.5\nNA\tNA\t1\n")
    table = read_table(path)
    assert table.iloc[0].tolist() == [3.0, "SNV", 0.5]
    assert table.iloc[1].isna().tolist() == [True, True, False]


def test_read_table__refit_columns(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text(
        "allele_1\tmaf_1\tbeta\tp\tflags\n1\t0.5\t-1\tNA\tNA\n'-\t0\tNA\t1\thwe,scale\n"
    )
    assert read_table(path).astype(object).fillna(9).to_dict("list") == {
        "allele_1": ["1", "-"],
        "maf_1": [0.5, 0],
        "beta": [-1, 9],
        "p": [9, 1],
        "flags": [9, "hwe,scale"],
    }
