"""Join of the rows of a metadata file to the samples of a genotype store, by sample ID."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import (
    FAMILY_ID_COLUMN_NAMES,
    ID_COLUMN_NAMES,
    SAMPLE_ID_COLUMN_NAMES,
    is_row_number_column,
    normalize_column_name,
    read_table,
)
from amdr_dask.io.identifiers import FAM_FIELDS, build_sample_ids, format_examples
from amdr_dask.io.samples.numbers import detect_decimal_separator
from amdr_dask.io.samples.oxford import has_type_row, remove_type_row
from amdr_dask.io.samples.phenotypes import (
    PEDIGREE_COLUMN_NAMES,
    is_phenotype_column_name,
    normalize_value,
)
from amdr_dask.io.store_reader import GenotypeStore

logger = logging.getLogger(__name__)

_MAX_ID_CANDIDATE_COLUMNS = 50  # columns searched for IDs if no column has a recognized ID name


@dataclass(frozen=True)
class SampleMetadata:
    """The non-ID columns of a metadata file, as strings indexed by line number.

    `row_indices` has the row of `columns` for each sample of the store, or -1 if there is none.
    """

    origin: str
    columns: pd.DataFrame
    row_indices: Int64Array
    unmatched_id_count: int = 0  # IDs of the file that match no sample
    has_iid_column: bool = False  # as in the files that PLINK writes
    column_types: dict[str, str] = field(default_factory=dict)  # of an Oxford .sample file

    @cached_property
    def decimal_separator(self) -> str | None:
        return detect_decimal_separator(self.columns)


@dataclass(frozen=True)
class _JoinKeys:
    """A candidate join key: the file's ID columns, and its values in the file and the store."""

    column_indices: tuple[int, ...]
    file_ids: pd.Series
    store_ids: pd.Series

    @cached_property
    def common_ids(self) -> set[str]:
        return set(self.file_ids.tolist()) & set(self.store_ids.tolist())

    def compute_match_mask(self, sample_ids: pd.Series) -> BoolArray:
        """Return whether each of `sample_ids` is in both the file and the store."""
        # Series.isin takes seconds on Arrow strings at biobank sample counts.
        return np.array([sample_id in self.common_ids for sample_id in sample_ids.tolist()])


def read_sample_metadata(
    path: Path, store: GenotypeStore, *, allow_duplicates: bool = False
) -> SampleMetadata:
    """Read `path` and join its rows to the samples of `store`.

    With `allow_duplicates`, which is intended for ID lists, an ID may occur in multiple rows.
    """
    header, header_line_number, body = _read_header_and_body(path, store)
    column_types: dict[str, str] = {}
    if header and has_type_row(header, body):
        header, body, column_types = remove_type_row(header, body)
    candidate_keys = _list_candidate_keys(header, body, store)
    if not candidate_keys:
        raise InputError(
            f"{path} has no ID column among {format_examples(header or [])}. "
            "Add a column named IID."
        )
    keys = max(candidate_keys, key=lambda keys: len(keys.common_ids))
    _check_numeric_conversion(keys, path, store.origin)
    _check_join_keys(keys, path, store.origin, allow_duplicates=allow_duplicates)

    columns = _select_value_columns(header, body, keys, path)
    if not columns.columns.is_unique:
        duplicate_names = columns.columns[columns.columns.duplicated()]
        raise InputError(
            f"{path}, line {header_line_number}: more than one column is named "
            f"{format_examples(duplicate_names)}. Rename or delete one."
        )
    row_index_by_id = dict(zip(keys.file_ids.tolist(), range(len(body)), strict=True))
    row_indices = np.array([row_index_by_id.get(key, -1) for key in keys.store_ids.tolist()])
    match_count = (row_indices >= 0).sum()
    logger.info(
        f"{path}: {match_count:,} samples match the genotypes, "
        f"{len(row_index_by_id) - match_count:,} have no genotypes, and "
        f"{len(row_indices) - match_count:,} genotyped samples are not in the file"
    )
    return SampleMetadata(
        str(path),
        columns,
        row_indices,
        unmatched_id_count=len(row_index_by_id) - match_count,
        has_iid_column=bool({"IID", "#IID"}.intersection(header or [])),
        column_types=column_types,
    )


def _read_header_and_body(
    path: Path, store: GenotypeStore
) -> tuple[list[str] | None, int, pd.DataFrame]:
    """Return the header (None if absent), the table's first line number, and the data rows."""
    table = read_table(path)
    first_row = table.first_row
    rows = {line_number: [cell.strip() for cell in cells] for line_number, cells in table.rows}
    body = pd.DataFrame(
        list(rows.values()), index=list(rows), columns=range(len(first_row)), dtype=str
    )
    header = first_row if _is_header(first_row, body, store) else None
    if header is None:
        first_data_row = pd.DataFrame([first_row], index=[table.first_line_number], dtype=str)
        body = pd.concat([first_data_row, body])
    if body.empty:
        raise InputError(
            f"{path} has no data rows below {format_examples(first_row)}. "
            "Add one row for each sample."
        )
    if len(body) == 1 and header is None and _has_multiple_sample_ids(first_row, store):
        raise InputError(
            f"{path} has {format_examples(first_row)} on one line. Write one sample per line, or "
            "add a header such as FID IID."
        )
    return header, table.first_line_number, body


def _is_header(first_row: list[str], body: pd.DataFrame, store: GenotypeStore) -> bool:
    store_ids = {*store.samples["iid"].tolist(), *build_sample_ids(store.samples, store.origin)}
    if _has_ids_in_fid(store):
        store_ids = {*store_ids, *store.samples["fid"].tolist()}
    if store_ids & set(first_row[:2]):
        return False
    column_names = set(map(normalize_column_name, first_row[:-1] or first_row))
    if first_row[0] == "" or first_row[0].startswith("#") or column_names & ID_COLUMN_NAMES:
        return True
    # The first sample of a headerless file can be absent from the store.
    last_value = normalize_value(first_row[-1])
    is_data_value = (
        last_value == ""
        or last_value.lstrip("-")[:1].isdecimal()
        or (body.iloc[:, -1] == first_row[-1]).any()
    )
    return not is_data_value and len(first_row) > 1


def _has_multiple_sample_ids(cells: list[str], store: GenotypeStore) -> bool:
    """Return whether `cells` has multiple IIDs of `store` and is not an FID, IID pair."""
    samples = store.samples
    pair_mask = samples["fid"].eq(cells[0]) & samples["iid"].isin(cells[1:2])
    return len(set(cells) & set(samples["iid"].tolist())) > 1 and not pair_mask.any()


def _list_candidate_keys(
    header: list[str] | None, body: pd.DataFrame, store: GenotypeStore
) -> list[_JoinKeys]:
    """Return the possible join keys between `body` and `store`, in order of precedence."""
    if header is None:
        two_column_keys = _build_join_keys(body, 0, 1, store) if body.shape[1] > 1 else []
        return two_column_keys + _build_join_keys(body, None, 0, store)
    names = [normalize_column_name(name) for name in header]
    fid_index = next((names.index(name) for name in FAMILY_ID_COLUMN_NAMES if name in names), None)
    iid_indices = [names.index(name) for name in SAMPLE_ID_COLUMN_NAMES if name in names]
    fid_keys = []
    if "iid" in names:
        iid_indices = iid_indices[:1]
    elif not iid_indices:
        iid_indices = _infer_id_columns(header, body, fid_index)
        if fid_index is not None:  # FID can be the only ID column.
            fid_keys = [
                _JoinKeys((fid_index,), body[fid_index], store.samples[id_field])
                for id_field in ("fid", "iid")
            ]
    return [
        keys
        for iid_index in iid_indices
        for keys in _build_join_keys(body, fid_index, iid_index, store)
    ] + fid_keys


def _infer_id_columns(header: list[str], body: pd.DataFrame, fid_index: int | None) -> list[int]:
    """Return the indices of the columns whose values identify rows, if no name in `header` does."""

    def identifies_rows(index: int) -> bool:
        # A majority suffices, so that a duplicate ID is reported as such.
        if 2 * body[index].nunique() > len(body):
            return True
        return (
            fid_index is not None
            and not body[fid_index].is_unique
            and not body.duplicated([fid_index, index]).any()
        )

    column_indices = [
        index
        for index, name in enumerate(header[:_MAX_ID_CANDIDATE_COLUMNS])
        if name
        and index != fid_index
        and not is_phenotype_column_name(name)
        and normalize_column_name(name) not in PEDIGREE_COLUMN_NAMES
        and not is_row_number_column(name, body[index])
        and identifies_rows(index)
    ]
    has_row_names = header[0] == "" and not is_row_number_column("", body[0])
    unique_first = sorted(column_indices, key=lambda index: not body[index].is_unique)
    return unique_first + ([0] if has_row_names else [])


def _has_ids_in_fid(store: GenotypeStore) -> bool:
    """Return whether FID alone identifies the samples of `store`, and IID does not."""
    return not store.samples["iid"].is_unique and store.samples["fid"].is_unique


def _build_join_keys(
    body: pd.DataFrame, fid_index: int | None, iid_index: int, store: GenotypeStore
) -> list[_JoinKeys]:
    """Return the join keys that use the columns `fid_index` and `iid_index` of `body`."""
    store_fids, store_iids = store.samples["fid"], store.samples["iid"]
    file_iids = body[iid_index]
    if fid_index is None:
        store_keys = [store_iids, store_fids + "_" + store_iids]
        if _has_ids_in_fid(store):
            store_keys.insert(0, store_fids)
        return [_JoinKeys((iid_index,), file_iids, store_ids) for store_ids in store_keys]
    file_fids = body[fid_index]
    column_indices = fid_index, iid_index
    pair_keys = _JoinKeys(
        column_indices, file_fids + " " + file_iids, store_fids + " " + store_iids
    )
    if _has_informative_fids(file_fids, file_iids) and _has_informative_fids(
        store_fids, store_iids
    ):
        return [pair_keys]
    # PLINK exports samples to VCF as FID_IID.
    vcf_export_keys = _JoinKeys(column_indices, file_fids + "_" + file_iids, store_iids)
    return [_JoinKeys(column_indices, file_iids, store_iids), pair_keys, vcf_export_keys]


def _has_informative_fids(fids: pd.Series, iids: pd.Series) -> bool:
    """Return whether `fids` distinguish samples. Many files set each FID to 0 or to the IID."""
    return not (fids.isin(["", "0"]) | (fids == iids)).all() and fids.nunique() > 1


def _check_numeric_conversion(keys: _JoinKeys, path: Path, origin: str) -> None:
    """Raise `InputError` if an unmatched file ID is numerically equal to an unmatched store ID.

    A spreadsheet converts the ID 007 to 7, and pandas converts 7 to 7.0.
    """
    file_ids, store_ids = (
        sample_ids[~keys.compute_match_mask(sample_ids)]
        for sample_ids in (keys.file_ids, keys.store_ids)
    )
    if file_ids.empty or store_ids.empty:
        return
    file_numbers, store_numbers = (
        pd.to_numeric(sample_ids.str.rpartition(" ")[2], errors="coerce")
        for sample_ids in (file_ids, store_ids)
    )
    numeric_mask = store_numbers.notna()
    store_id_by_number = dict(
        zip(store_numbers[numeric_mask], store_ids[numeric_mask], strict=True)
    )
    for (line_number, file_id), number in zip(file_ids.items(), file_numbers, strict=True):
        store_id = store_id_by_number.get(number)
        if store_id is not None and file_id.split()[-1] != store_id.split()[-1]:
            raise InputError(
                f"{path}, line {line_number}: the ID {file_id!r} is {store_id!r} in {origin}. "
                "IDs are strings, and these appear to have been saved as numbers: restore them."
            )


def _check_join_keys(keys: _JoinKeys, path: Path, origin: str, *, allow_duplicates: bool) -> None:
    """Raise `InputError` if `keys` match no sample, or match a sample ambiguously."""
    file_ids, store_ids = keys.file_ids, keys.store_ids
    id_examples = (
        f"It has {format_examples(file_ids, 3)}; {origin} has {format_examples(store_ids, 3)}."
    )
    if not keys.common_ids:
        raise InputError(
            f"{path} has no ID in common with the genotypes. {id_examples} Use the same IDs."
        )
    duplicate_ids = file_ids[file_ids.duplicated(keep=False) & (file_ids.str.strip() != "")]
    if len(duplicate_ids) and not allow_duplicates:
        line_numbers = duplicate_ids.index[duplicate_ids == duplicate_ids.iloc[0]]
        raise InputError(
            f"{path}, lines {line_numbers[0]} and {line_numbers[1]}: the ID "
            f"{duplicate_ids.iloc[0]!r} is duplicated. {id_examples} Keep one row for each sample."
        )
    ambiguous_ids = store_ids[store_ids.duplicated() & keys.compute_match_mask(store_ids)]
    if len(ambiguous_ids):
        raise InputError(
            f"{path}: the ID {ambiguous_ids.iloc[0]!r} matches multiple samples of {origin} with "
            "different family IDs. Provide both FID and IID in the file."
        )


def _select_value_columns(
    header: list[str] | None, body: pd.DataFrame, keys: _JoinKeys, path: Path
) -> pd.DataFrame:
    """Return the non-ID columns of `body`, with names from `header` or generated names."""
    column_count = body.shape[1]
    column_indices = [index for index in range(column_count) if index not in keys.column_indices]
    if header is not None:
        excluded_names = {"", "unnamed0", *ID_COLUMN_NAMES}
        if "SID" in header[1:3]:  # PLINK 2's source ID
            excluded_names.add("sid")
        column_indices = [
            index
            for index in column_indices
            if normalize_column_name(header[index]) not in excluded_names
        ]
        names = [header[index] for index in column_indices]
    elif Path(path).suffix == ".fam" and column_count == len(FAM_FIELDS):
        names = [FAM_FIELDS[index] for index in column_indices]
    else:
        names = [f"COLUMN{number}" for number in range(1, len(column_indices) + 1)]
    return body[column_indices].set_axis(names, axis=1).rename_axis("line")
