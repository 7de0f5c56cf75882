"""Tests of the reading of text files and workbooks."""

import gzip

import openpyxl
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io import delimited_text
from amdr_dask.io.delimited_text import read_rows, read_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "label", ["Zürich", "é", "São Paulo", "Tromsø", "Besançon", "l’Aquila", "œuf", "5€", "°C", "ÉÈ"]
)
def test_read_rows__small_western_european_file(label, encoding, write_file):
    path = write_file("table.csv", f"id;site\r\nP1;{label}\r\n".encode(encoding))
    assert list(read_rows(path)) == [(1, ["id", "site"]), (2, ["P1", label])]


def test_read_rows__compressed_cp1252_after_ascii_rows(write_file):
    text = "P1,Oslo\n" * 5000 + "P2,Malmö\n"
    path = write_file("table.csv.gz", gzip.compress(text.encode("cp1252")))
    assert list(read_rows(path))[-1] == (5001, ["P2", "Malmö"])


def test_read_rows__prefix_ends_within_a_character(write_file, monkeypatch):
    monkeypatch.setattr(delimited_text, "_ENCODING_PREFIX_SIZE", len("P1,Malm") + 1)
    assert list(read_rows(write_file("table.csv", "P1,Malmö\n"))) == [(1, ["P1", "Malmö"])]


def test_read_rows__binary_file(write_file):
    with pytest.raises(InputError, match="not UTF-8, UTF-16 or cp1252"):
        list(read_rows(write_file("table.csv", b"\x81\x8d\x8f")))


def test_read_table__workbook_with_blank_last_column(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["id", "age", "notes"], *([f"P{index}", index] for index in range(20))]:
        workbook.active.append(row)
    workbook.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx")
    assert (table.first_row, next(table.rows)) == (["id", "age", "notes"], (2, ["P0", "0", ""]))
