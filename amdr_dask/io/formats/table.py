"""Import of a table with one row per sample, and classification of its columns."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Int32Array, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import (
    FAMILY_ID_COLUMN_NAMES,
    SAMPLE_ID_COLUMN_NAMES,
    TextTable,
    is_row_number_column,
    normalize_column_name,
    read_table,
)
from amdr_dask.io.formats.column_classification import find_sample_variables
from amdr_dask.io.formats.encoding_detection import (
    MIN_VALID_FRACTION,
    EncodingMatch,
    build_genotype_lookup,
    count_genotypes,
    detect_encoding,
)
from amdr_dask.io.formats.genotype_encodings import GenotypeEncoding, is_missing_genotype
from amdr_dask.io.formats.indel_columns import find_deletion_genotypes
from amdr_dask.io.formats.input_files import fingerprint_input_files
from amdr_dask.io.formats.table_cells import EncodedCells, create_invalid_table_error
from amdr_dask.io.formats.transposed_table import (
    check_row_orientation,
    is_traw_header,
    is_variant_id,
    read_traw,
)
from amdr_dask.io.identifiers import FAM_FIELDS, check_dimensions, format_examples
from amdr_dask.io.import_job import GenotypeData, ImportTarget
from amdr_dask.io.samples.phenotypes import PEDIGREE_COLUMN_NAMES, PHENOTYPE_COLUMN_NAMES

_NON_VARIANT_COLUMN_NAMES = {
    *SAMPLE_ID_COLUMN_NAMES,
    *FAMILY_ID_COLUMN_NAMES,
    *PHENOTYPE_COLUMN_NAMES,
    *PEDIGREE_COLUMN_NAMES,
}
_POSITIONAL_ID_PATTERN = (
    r"(?i)^(?:chr)?(\d{1,2}|XY?|Y|MT?)(?::|(?<=chr.)_|(?<=chr..)_)(\d{1,10})(?!\d)"
)
_MIN_WARNING_FRACTION = 0.5  # Of valid genotypes in a non-variant column, to log a warning.


@dataclass(frozen=True)
class _GenotypeTable:
    """The header and the dictionary-encoded cells of the table at `path`."""

    path: Path
    first_line_number: int
    has_header: bool
    column_names: list[str]
    cells: EncodedCells


def _read_genotype_table(path: Path, table: TextTable) -> _GenotypeTable:
    column_names, rows = table.first_row, table.rows
    has_header = len(column_names) <= 3 or not all(
        GenotypeEncoding.COUNTS.parse_genotype(cell) or is_missing_genotype(cell)
        for cell in column_names
    )
    if not has_header:
        rows = chain([(table.first_line_number, table.first_row)], rows)
        column_names = [*(f"X{number}" for number in range(1, len(column_names))), "Class"]
    check_dimensions(path, variant_count=len(column_names))
    cells = EncodedCells.from_rows(path, rows, len(column_names))
    return _GenotypeTable(path, table.first_line_number, has_header, column_names, cells)


def _is_variant_candidate(column_name: str, reserved_names: set[str]) -> bool:
    return (
        column_name.casefold() not in reserved_names
        and normalize_column_name(column_name) not in _NON_VARIANT_COLUMN_NAMES
        and not re.match("Unnamed: |$", column_name)
    )


def _validate_variant_columns(
    table: _GenotypeTable, match: EncodingMatch, column_indices: Int64Array
) -> None:
    """Raise `InputError` if `column_indices` is empty or one of its columns has an invalid cell."""
    if not len(column_indices):
        reason = f"none of the columns {format_examples(table.column_names)} contains genotypes"
        raise create_invalid_table_error(table.path, reason)
    invalid_column_indices = column_indices[match.valid_fractions[column_indices] < 1]
    if not len(invalid_column_indices):
        return
    cells, column_index = table.cells, invalid_column_indices[0]
    codes = np.minimum(cells.codes[:, column_index], len(cells.tokens))
    row = int(np.array([alleles is None for alleles in match.alleles_by_code])[codes].argmax())
    raise InputError(
        f"{table.path}, line {cells.line_numbers[row]}, "
        f"column {table.column_names[column_index]!r}: "
        f"{cells.decode_column(column_index)[row]!r} is not a genotype in the encoding of the "
        f"column ({match.encoding}). Correct it or write NA. If the column is not a variant, pass "
        "it to --pheno-name, --covar-name or --factors, or delete it."
    )


def _decode_sample_columns(table: _GenotypeTable, column_mask: BoolArray) -> pd.DataFrame:
    """Return the columns in `column_mask`, indexed by line number.

    Row-number columns and empty unnamed columns are omitted.
    """
    columns = {}
    for column_index in np.flatnonzero(column_mask):
        name, values = table.column_names[column_index], table.cells.decode_column(column_index)
        if is_row_number_column(name, values) or not (name or values.any()):
            continue
        if name in columns or (column_index and not name):
            raise InputError(
                f"{table.path}, line {table.first_line_number}: column {column_index + 1} must "
                f"have a unique name; got {name!r}. Rename it or delete it."
            )
        columns[name] = values
    return pd.DataFrame(columns, index=table.cells.line_numbers)


def _infer_id_column(columns: pd.DataFrame, reserved_names: set[str]) -> str | None:
    """Return the first column of unique non-numeric values, or else the unnamed column, if any.

    The first named column may also contain integers.
    """
    for index, name in enumerate(sorted(columns.columns, key=lambda name: name == "")):
        numeric_pattern = r"-?\d*[.,]\d+" if index == 0 else r"[-\d.,]+"
        if (
            name.casefold() not in reserved_names
            and normalize_column_name(name) not in _NON_VARIANT_COLUMN_NAMES
            and columns[name].is_unique
            and not columns[name].str.fullmatch(numeric_pattern).any()
        ):
            return name
    return "" if "" in columns else None


def _pop_sample_ids(
    path: Path, columns: pd.DataFrame, reserved_names: set[str]
) -> tuple[pd.DataFrame, str]:
    """Remove the ID columns from `columns`. Return `fid` and `iid`, and a note on their source.

    If there is no ID column, `iid` is the 1-based row number.
    """
    original_names = {
        normalize_column_name(name): name
        for name in reversed(columns.columns)
        if name.casefold() not in reserved_names
    }
    fid_name, iid_name = (
        next((original_names[name] for name in standard_names if name in original_names), None)
        for standard_names in (FAMILY_ID_COLUMN_NAMES, SAMPLE_ID_COLUMN_NAMES)
    )
    fid = "" if fid_name is None else columns.pop(fid_name)
    if iid_name is None:
        iid_name = _infer_id_column(columns, reserved_names)
    if iid_name is None and isinstance(fid, pd.Series) and fid.is_unique:
        iid_name, columns[fid_name], fid = fid_name, fid, ""
    if iid_name is None:
        iid = pd.Series([str(row + 1) for row in range(len(columns))], index=columns.index)
        note = "Samples have no IDs, and are numbered from 1"
    else:
        iid, note = columns.pop(iid_name), f"Sample IDs are in the column {iid_name!r}"
        if (iid == "").any():
            raise InputError(
                f"{path}, line {iid.index[iid == ''][0]}: no ID in column {iid_name!r}. Add one."
            )
    samples = pd.DataFrame({"fid": fid, "iid": iid}, index=columns.index)
    return samples.reset_index(drop=True), note


def _parse_plink_raw_ids(variants: pd.DataFrame) -> None:
    """Split, in place, the .raw column names `rs1_A` or `rs1_A(/G)`; A is the counted allele."""
    fields = variants["id"].str.extract(r"^(.+)_([^_(]+)(?:\(/(.+)\))?$")
    if fields[0].notna().all():
        variants[["id", "allele_1", "allele_0"]] = fields.fillna("")


def _parse_positional_ids(variants: pd.DataFrame) -> None:
    """Set, in place, the chromosome and position of each variant whose ID is like chrX:1200."""
    fields = variants["id"].str.extract(_POSITIONAL_ID_PATTERN).dropna()
    variants.loc[fields.index, "chrom"] = fields[0]
    variants.loc[fields.index, "pos"] = fields[1].astype(np.int64)


def _find_variable_columns(
    table: _GenotypeTable, match: EncodingMatch, token_counts: Int32Array
) -> Int64Array:
    """Return the indices of the columns that are valid genotypes, but are sample variables."""
    column_indices = np.flatnonzero(match.valid_fractions >= MIN_VALID_FRACTION)
    if match.encoding not in (GenotypeEncoding.COUNTS, GenotypeEncoding.CENTERED_COUNTS):
        return column_indices[:0]
    names = [table.column_names[index] for index in column_indices]
    genotype_counts = count_genotypes(match, token_counts[column_indices])
    return column_indices[find_sample_variables(names, genotype_counts)]


def _check_orientation(table: _GenotypeTable, variant_mask: BoolArray) -> None:
    names = table.column_names
    other_columns = {
        names[index]: table.cells.decode_column(index) for index in np.flatnonzero(~variant_mask)
    }
    check_row_orientation(table.path, list(compress(names, variant_mask)), other_columns)


def _build_warnings(
    table: _GenotypeTable,
    match: EncodingMatch,
    candidate_mask: BoolArray,
    variable_indices: Int64Array,
) -> list[str]:
    warnings, valid_fractions = [], match.valid_fractions
    if len(variable_indices):
        warnings.append(
            f"{len(variable_indices):,} columns of {table.path.name} are not read as variants, "
            "because their names and values differ from those of the variants: "
            f"{format_examples((table.column_names[index] for index in variable_indices), 50)}. "
            "If one is a variant, rename it to its rsID."
        )
    if match.encoding is GenotypeEncoding.CENTERED_COUNTS:
        warnings.append(
            f"{table.path.name} has the genotypes -1, 0 and 1, and -1 is read as a homozygote. If "
            "it is a missing value, write NA."
        )
    if not table.has_header:
        warnings.append(
            f"{table.path.name} has no header: as in MDR's file format, the last column is Class"
        )
    ambiguous_indices = [
        index
        for index in np.flatnonzero(candidate_mask & (valid_fractions < MIN_VALID_FRACTION))
        if valid_fractions[index] >= _MIN_WARNING_FRACTION
        or is_variant_id(table.column_names[index])
    ]
    if ambiguous_indices:
        warnings.append(
            f"{len(ambiguous_indices):,} columns of {table.path.name} are not read as variants, "
            f"because over {1 - MIN_VALID_FRACTION:.0%} of their values are not genotypes: "
            f"{format_examples(table.column_names[index] for index in ambiguous_indices)}"
        )
    return warnings


def _read_genotype_data(path: Path, reserved_columns: tuple[str, ...]) -> GenotypeData:
    text_table = read_table(path)
    if is_traw_header(text_table.first_row):
        return read_traw(path, text_table)
    table = _read_genotype_table(path, text_table)
    column_names, cells = table.column_names, table.cells
    reserved_names = {name.casefold() for name in reserved_columns}
    is_plink_raw = [name.lstrip("#") for name in column_names[:6]] == FAM_FIELDS
    ignored_mask = np.array([is_plink_raw and name.endswith("_HET") for name in column_names])
    candidate_mask = np.array(
        [_is_variant_candidate(name, reserved_names) for name in column_names]
    )

    token_counts = cells.count_tokens()
    match = detect_encoding(path, cells.tokens, token_counts, candidate_mask & ~ignored_mask)
    variant_mask = match.valid_fractions >= MIN_VALID_FRACTION
    variable_indices = np.empty(0, np.int64)
    if not is_plink_raw and variant_mask.any():
        _check_orientation(table, variant_mask)
        variable_indices = _find_variable_columns(table, match, token_counts)
        variant_mask[variable_indices] = False
    variant_column_indices = np.flatnonzero(variant_mask)
    _validate_variant_columns(table, match, variant_column_indices)

    sample_columns = _decode_sample_columns(table, ~variant_mask & ~ignored_mask)
    samples, id_note = _pop_sample_ids(path, sample_columns, reserved_names)
    notes = [f"Genotypes are read as {match.encoding}", id_note]
    if len(sample_columns.columns):
        notes.append(
            f"Columns that are not variants: {format_examples(sample_columns.columns, 200)}"
        )

    variant_ids = [column_names[index] for index in variant_column_indices]
    token_counts = token_counts[variant_column_indices]
    deletion_genotypes = {}
    if match.encoding is GenotypeEncoding.LETTERS:
        deletion_genotypes = find_deletion_genotypes(path, variant_ids, cells.tokens, token_counts)
    code_to_genotype, allele_labels = build_genotype_lookup(match, token_counts, deletion_genotypes)
    variants = pd.DataFrame(allele_labels, columns=["allele_0", "allele_1"]).assign(
        id=variant_ids, chrom="", pos=0
    )
    if is_plink_raw:
        _parse_plink_raw_ids(variants)
    _parse_positional_ids(variants)
    genotype_blocks = (
        np.take_along_axis(code_to_genotype[block_slice], codes, axis=1)
        for block_slice, codes in cells.read_code_blocks(variant_column_indices)
    )
    return GenotypeData(
        samples=samples,
        sample_columns=sample_columns.reset_index(drop=True),
        variants=variants,
        genotype_blocks=genotype_blocks,
        notes=notes,
        warnings=_build_warnings(table, match, candidate_mask & ~ignored_mask, variable_indices),
    )


@dataclass(frozen=True)
class TableSource:
    """The `GenotypeSource` for a text table or workbook. `reserved_columns` are not variants."""

    path: Path
    reserved_columns: tuple[str, ...]

    store_url = None

    @property
    def origin(self) -> str:
        return self.path.name

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_input_files(self.origin, [self.path], self.reserved_columns)

    def start_import(self, target: ImportTarget) -> None:
        target.write_store(_read_genotype_data(self.path, self.reserved_columns))
