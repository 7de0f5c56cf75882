"""Readers of the text files of a PLINK fileset: .fam, .psam, .bim and .pvar."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import open_text
from amdr_dask.io.identifiers import FAM_FIELDS, VARIANT_FIELDS, check_dimensions

_BIM_FIELDS = ["chrom", "id", "cM", "pos", "allele_1", "allele_0"]


@contextmanager
def _open_plink_text(path: Path) -> Iterator[TextIO]:
    if path.suffix != ".zst":
        with open_text(path) as file:
            yield file
        return
    import zstandard

    with zstandard.open(path, "rt", encoding="utf-8", errors="replace") as file:
        yield file


def read_header_lines(path: Path) -> tuple[list[str], str]:
    """Return the leading lines of `path` that are blank or start with "#", and the next line."""
    header_lines: list[str] = []
    with _open_plink_text(path) as file:
        for line in file:
            if line.strip() and not line.startswith("#"):
                return header_lines, line
            header_lines.append(line)
    return header_lines, ""


def _read_fields(path: Path, field_names: list[str], header_line_count: int) -> pd.DataFrame:
    """Return the first `len(field_names)` fields of each line as strings, ignoring any others."""
    with _open_plink_text(path) as file:
        for _ in range(header_line_count):
            file.readline()
        try:
            fields = pd.read_csv(
                file,
                sep=r"\s+",
                header=None,
                names=field_names,
                usecols=range(len(field_names)),
                dtype=object,
                na_filter=False,
                quoting=csv.QUOTE_NONE,
            )
        except pd.errors.ParserError:
            incomplete_row = 0
        else:
            incomplete_rows = np.flatnonzero(fields[field_names[-1]].to_numpy() == "")
            if not len(incomplete_rows):
                return fields
            incomplete_row = int(incomplete_rows[0])
    raise InputError(
        f"{path}, row {header_line_count + incomplete_row + 1}: fewer than the {len(field_names)} "
        f"fields {' '.join(field_names)}. Delimit them with spaces or tabs, or write the fileset "
        "again with PLINK."
    )


def _remove_quotes(fields: pd.DataFrame) -> pd.DataFrame:
    """Return `fields` without the quotes that R's write.table adds to each string column."""
    quoted_names = [name for name in fields if fields[name].iloc[0].startswith('"')]
    return fields.assign(**{name: fields[name].str.strip('"') for name in quoted_names})


def read_sample_file(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `fid` and `iid` of each sample, and the other .fam or .psam columns.

    If an individual has several samples, each after the first is named IID_SID.
    """
    header_lines, _ = read_header_lines(path)
    field_names = FAM_FIELDS
    for line in header_lines:
        if line.startswith(("#FID", "#IID")):
            field_names = line[1:].split()
    if "IID" not in field_names or len(set(field_names)) < len(field_names):
        raise InputError(
            f"{path}, line {len(header_lines)}: the header must contain IID and no duplicate "
            "column names."
        )
    fields = _read_fields(path, field_names, len(header_lines))
    check_dimensions(path, sample_count=len(fields))
    fields = _remove_quotes(fields)
    samples = pd.DataFrame({"fid": fields.get("FID", ""), "iid": fields["IID"]})
    if "SID" in fields and not samples.assign(sid=fields["SID"]).duplicated().any():
        samples["iid"] = samples["iid"].mask(
            samples.duplicated(), fields["IID"] + "_" + fields["SID"]
        )
    return samples, fields.drop(columns=["FID", "IID", "SID", "PAT", "MAT"], errors="ignore")


def parse_positions(path: Path, position_strings: pd.Series) -> pd.Series:
    """Return `position_strings` as numbers, with 0 for a missing position."""
    position_strings = position_strings.mask(position_strings.isin(["NA", "."]), "0")
    positions = pd.to_numeric(position_strings, errors="coerce")  # R writes 100000 as 1e+05.
    invalid_rows = np.flatnonzero(~(positions.abs() < 2**53) | (positions % 1 != 0))
    if len(invalid_rows):
        row = invalid_rows[0]
        raise InputError(
            f"{path}, row {row + 1}: the position {position_strings[row]!r} is not an integer. "
            "Correct it, or write 0 for a missing position."
        )
    return positions


def read_bim(path: Path) -> pd.DataFrame:
    """Return the `VARIANT_FIELDS` of a .bim, in which the centimorgan field is optional."""
    header_lines, first_line = read_header_lines(path)
    field_names = _BIM_FIELDS
    if len(first_line.split()) == len(_BIM_FIELDS) - 1:
        field_names = [name for name in _BIM_FIELDS if name != "cM"]
    variants = _read_fields(path, field_names, len(header_lines))
    check_dimensions(path, variant_count=len(variants))
    variants = _remove_quotes(variants)
    # In a six-field line with one field deleted, a position can be in place of an allele.
    if "cM" not in variants and variants["allele_1"].str.fullmatch(r"\d{2,}").any():
        raise InputError(
            f"{path}, row {len(header_lines) + 1}: fewer than the 6 fields "
            f"{' '.join(_BIM_FIELDS)}. Write the fileset again with PLINK."
        )
    return variants.assign(pos=parse_positions(path, variants["pos"]))[VARIANT_FIELDS]


def read_pvar_filters(path: Path) -> np.ndarray | None:
    """Return the failed filters of each variant of a .pvar, or None if it has no FILTER column."""
    header_lines, _ = read_header_lines(path)
    field_names = header_lines[-1].split() if header_lines else []
    if field_names[:1] != ["#CHROM"] or "FILTER" not in field_names:
        return None
    field_names = field_names[: field_names.index("FILTER") + 1]
    filters = _read_fields(path, field_names, len(header_lines))["FILTER"]
    return filters.mask(filters.isin(["PASS", "."]), "").to_numpy()
