"""Tables with one row per variant: PLINK's .traw is read, and any other is rejected."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import MISSING_GENOTYPE
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import TextTable, normalize_column_name
from amdr_dask.io.formats.genotype_encodings import is_missing_genotype
from amdr_dask.io.formats.input_files import describe_rounded_dosages
from amdr_dask.io.formats.plink_text import parse_positions
from amdr_dask.io.identifiers import VARIANT_ID_COLUMN_NAMES, check_dimensions, format_examples
from amdr_dask.io.import_job import GenotypeData
from amdr_dask.io.samples.phenotypes import PHENOTYPE_COLUMN_NAMES
from amdr_dask.ranges import split_range

_TRAW_FIELDS = ["chrom", "id", "cM", "pos", "allele_1", "allele_0"]
_TRAW_COLUMN_NAMES = ["chr", "snp", "cm", "pos", "counted", "alt"]
_GENOTYPES_PER_BLOCK = 2**22
_ROUNDED_FLAG = 4  # Added to the code of a genotype that is a rounded dosage.
_GENOTYPES_BY_CODE = np.array([0, 1, 2, MISSING_GENOTYPE, 0, 1, 2], np.int8)
_VARIANT_ID_PATTERN = re.compile(r"rs\d+.*|(chr)?(\d{1,2}|[XY]):\d{3,}.*|(?i:snp)[_.-]?\d+")


class _DosageCodes(dict[str, int]):
    """Maps a cell to its index in `_GENOTYPES_BY_CODE`. Raises `ValueError` if it is invalid."""

    def __missing__(self, cell: str) -> int:
        token = cell.strip()
        if is_missing_genotype(token):
            return self.setdefault(cell, 3)
        is_number = re.fullmatch(r"\d+([.,]\d*)?(e-\d+)?", token, re.I)
        if not is_number or (dosage := float(token.replace(",", "."))) > 2:
            raise ValueError(cell)
        return self.setdefault(cell, round(dosage) + _ROUNDED_FLAG * (not dosage.is_integer()))


def is_traw_header(column_names: list[str]) -> bool:
    return list(map(normalize_column_name, column_names[:6])) == _TRAW_COLUMN_NAMES


def _split_sample_name(name: str) -> tuple[str, str]:
    """Split the .traw column name FID_IID between two equal halves, or at the first underscore."""
    half = name[: len(name) // 2]
    if name == f"{half}_{half}":
        return half, half
    fid, separator, iid = name.partition("_")
    return (fid, iid) if separator else ("", name)


def read_traw(path: Path, table: TextTable) -> GenotypeData:
    """Return the content of a .traw. The counted allele is the COUNTED column."""
    field_count = len(_TRAW_FIELDS)
    sample_names = table.first_row[field_count:]
    check_dimensions(path, sample_count=len(sample_names))
    dosage_codes, variant_rows, rounded_count = _DosageCodes(), [], 0
    with tempfile.TemporaryFile() as file:
        for line_number, cells in table.rows:
            variant_rows.append([cell.strip() for cell in cells[:field_count]])
            check_dimensions(path, variant_count=len(variant_rows))
            try:
                row_codes = bytes(map(dosage_codes.__getitem__, cells[field_count:]))
            except ValueError as error:
                raise InputError(
                    f"{path}, line {line_number}: {error.args[0]!r} is not an allele count from 0 "
                    "to 2. Correct it or write NA."
                ) from None
            rounded_count += len(row_codes.translate(None, bytes(range(_ROUNDED_FLAG))))
            file.write(row_codes)
        check_dimensions(path, variant_count=len(variant_rows))
        file.flush()
        codes = np.memmap(file, np.uint8, "r", shape=(len(variant_rows), len(sample_names)))
    variants = pd.DataFrame(variant_rows, columns=_TRAW_FIELDS)
    variants["pos"] = parse_positions(path, variants["pos"])
    samples = pd.DataFrame(map(_split_sample_name, sample_names), columns=["fid", "iid"])
    block_slices = split_range(len(variants), max(_GENOTYPES_PER_BLOCK // len(samples), 1))
    return GenotypeData(
        samples=samples,
        sample_columns=samples[[]],
        variants=variants,
        genotype_blocks=(_GENOTYPES_BY_CODE[codes[rows]] for rows in block_slices),
        notes=["Genotypes are read as PLINK's .traw, with one row per variant"],
        warnings=describe_rounded_dosages(path.name, rounded_count),
    )


def is_variant_id(name: str) -> bool:
    """Return whether `name` has the form of a variant ID, such as rs12, 1:1200 or SNP3."""
    return _VARIANT_ID_PATTERN.fullmatch(name) is not None


def _has_variant_ids(names: list[str]) -> bool:
    """Return whether most of the first 100 `names` have the form of a variant ID."""
    return 2 * sum(map(is_variant_id, names[:100])) > len(names[:100])


def check_row_orientation(
    path: Path, genotype_column_names: list[str], other_columns: dict[str, np.ndarray]
) -> None:
    """Raise `InputError` if `other_columns` show that the rows of the table are variants."""
    normalized_names = set(map(normalize_column_name, other_columns))
    if _has_variant_ids(genotype_column_names) or normalized_names & PHENOTYPE_COLUMN_NAMES:
        return
    has_position = bool(normalized_names & {"chr", "chrom", "chromosome"}) and bool(
        normalized_names & {"pos", "position", "bp"}
    )
    # In BitEpi's format, the header is the phenotype of each sample.
    has_phenotype_header = len(genotype_column_names) > 3 and set(genotype_column_names) <= {*"012"}
    for name, values in other_columns.items():
        normalized_name = normalize_column_name(name)
        if (
            has_position
            or has_phenotype_header
            or (normalized_name != "id" and normalized_name in VARIANT_ID_COLUMN_NAMES)
            or _has_variant_ids(values[:100].tolist())
        ):
            raise InputError(
                f"{path} is transposed (one row per variant) or has no header: its column "
                f"{name!r} has "
                f"{format_examples(values, 3)}, and its genotype columns are named "
                f"{format_examples(genotype_column_names, 3)}. Write a header of variant IDs and "
                "one row per sample, or use PLINK's .traw format."
            )
