"""Resolution of the phenotype, covariate and factor flags to columns of the sample metadata."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int8Array
from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import fold_name, format_examples
from amdr_dask.io.samples.covariates import FactorColumnError, parse_values
from amdr_dask.io.samples.matching import SampleMetadata
from amdr_dask.io.samples.oxford import CATEGORICAL_TYPE, PHENOTYPE_TYPES
from amdr_dask.io.samples.phenotypes import (
    is_binary_column,
    is_phenotype_column_name,
    normalize_value,
)
from amdr_dask.io.samples.sex import UNKNOWN_SEX, encode_sex, is_sex_column_name, mask_unknown_sex
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.settings import InputOptions
from amdr_dask.settings.column_ranges import expand_numbered_range, split_range

logger = logging.getLogger(__name__)

_PLINK_ORIGIN_PATTERN = re.compile(r"\.(bed|fam|pgen|psam|raw)(\.gz)?( and \d+ more)?$")
_GENERATED_NAME_PATTERN = re.compile(r"COLUMN\d+", re.IGNORECASE)


@dataclass(frozen=True)
class MetadataColumn:
    """A reference to the column `name` of `metadata`."""

    metadata: SampleMetadata
    name: str
    is_categorical: bool = False  # declared by --cat-covar-name or by the file

    @property
    def source_location(self) -> str:
        return f"{self.metadata.origin}, column {self.name!r}"

    @property
    def is_plink_file(self) -> bool:
        return bool(_PLINK_ORIGIN_PATTERN.search(self.metadata.origin))

    @property
    def declared_type(self) -> str | None:
        return self.metadata.column_types.get(self.name)

    @cached_property
    def cells(self) -> pd.Series:
        """The text of each row, with PLINK's missing sex and missing category as empty strings."""
        cells = self.metadata.columns[self.name]
        if is_sex_column_name(self.name):
            cells = mask_unknown_sex(cells, self.is_plink_file, self.metadata.has_iid_column)
        if _has_missing_category(cells, self.is_plink_file or self.metadata.has_iid_column):
            cells = cells.mask(cells == "NONE", "")
        return cells

    def read_values(self) -> pd.Series:
        """Return the parsed value for each sample of the store, or NaN if it is missing."""
        values = parse_values(
            self.cells,
            self.source_location,
            self.metadata.decimal_separator,
            is_categorical=self.is_categorical,
        )
        values = values.reset_index(drop=True)
        return values.reindex(self.metadata.row_indices).reset_index(drop=True)


def _has_missing_category(cells: pd.Series, has_plink_format: bool) -> bool:
    """Return whether `cells` contain PLINK 2's missing category, NONE, and not a level NONE.

    It is a level if there is only one other, or if a file that PLINK cannot have written has only
    upper-case words, such as NONE, LIGHT and HEAVY.
    """
    if not (cells == "NONE").any():
        return False
    labels = [label for label in cells.unique() if label != "NONE" and normalize_value(label)]
    has_upper_case_words = all(re.fullmatch(r"[A-Z][A-Z _-]{2,}", label) for label in labels)
    return len(labels) > 1 and (has_plink_format or not has_upper_case_words)


def read_sex(metadata_tables: list[SampleMetadata]) -> Int8Array:
    """Return the sex of each sample of the store, from the most complete sex column.

    Columns are not merged, because two files can use opposite encodings.
    """
    candidates = [np.full(len(metadata_tables[0].row_indices), UNKNOWN_SEX, np.int8)]
    for metadata in reversed(metadata_tables):
        for name in filter(is_sex_column_name, metadata.columns):
            sex = encode_sex(MetadataColumn(metadata, name).cells)
            row_indices = metadata.row_indices
            candidates.append(np.where(row_indices >= 0, sex[row_indices], np.int8(UNKNOWN_SEX)))
    return max(candidates, key=np.count_nonzero)


def find_factor_columns(
    names: tuple[str, ...], metadata_tables: list[SampleMetadata], store: GenotypeStore
) -> list[MetadataColumn]:
    """Return the column for each of `names` (--factors), or raise `FactorColumnError`."""
    return [
        find_column(name, "--factors", metadata_tables, store, FactorColumnError) for name in names
    ]


def find_covariate_columns(
    input_options: InputOptions,
    metadata_tables: list[SampleMetadata],
    store: GenotypeStore,
    default_columns: list[MetadataColumn],
    exposure_column: MetadataColumn | None,
) -> list[MetadataColumn]:
    """Return `default_columns`, the named covariates and `exposure_column`, once each."""
    columns = {column.name: column for column in default_columns}
    for flag, items in (
        ("--covar-name", input_options.covar_name),
        ("--cat-covar-name", input_options.cat_covar_name),
    ):
        for name in expand_ranges(items, metadata_tables):
            column = find_column(name, flag, metadata_tables, store)
            columns[column.name] = replace(column, is_categorical=flag == "--cat-covar-name")
    if exposure_column:
        columns.setdefault(exposure_column.name, exposure_column)
    return [
        replace(column, is_categorical=True) if column.declared_type == CATEGORICAL_TYPE else column
        for column in columns.values()
    ]


def find_exposure_column(
    name: str,
    metadata_tables: list[SampleMetadata],
    store: GenotypeStore,
    phenotype_columns: list[MetadataColumn],
    factor_columns: list[MetadataColumn],
) -> MetadataColumn:
    """Return the column `name` (--interaction), which must have no other role but covariate."""
    is_column = any(match_column_name(name, metadata) for metadata in metadata_tables)
    if not is_column and (store.variants["id"] == name).any():
        raise InputError(
            f"--interaction {name} is a variant of {store.origin}, not an exposure column. To test "
            "it against every other variant, list it in a file and use --anchors instead. If it "
            "is an exposure, provide it in --covar."
        )
    column = find_column(name, "--interaction", metadata_tables, store)
    for role, columns in ("the phenotype", phenotype_columns), ("in --factors", factor_columns):
        if any(other.source_location == column.source_location for other in columns):
            raise InputError(
                f"--interaction {name}: {column.source_location} is also {role}. Specify "
                "different columns."
            )
    return column


def list_default_covariates(
    covariate_metadata: SampleMetadata,
    named_columns: list[MetadataColumn],
    phenotype_columns: list[MetadataColumn],
    other_phenotype_names: Sequence[str],
) -> list[MetadataColumn]:
    """Return each column of the --covar file that is neither a phenotype nor in `named_columns`.

    A phenotype of another file is recognized by its name, unless that name is generated.
    """
    excluded_locations = {column.source_location for column in named_columns}
    is_phenotype_file = any(column.metadata is covariate_metadata for column in phenotype_columns)
    phenotype_names = {
        match_column_name(name, covariate_metadata)
        for name in (*(column.name for column in phenotype_columns), *other_phenotype_names)
        if is_phenotype_file or not _GENERATED_NAME_PATTERN.fullmatch(name)
    }
    columns = [
        MetadataColumn(covariate_metadata, name)
        for name in covariate_metadata.columns
        if name not in phenotype_names
    ]
    for column in columns:
        if column.declared_type in PHENOTYPE_TYPES or (
            is_phenotype_column_name(column.name) and is_binary_column(column.cells)
        ):
            logger.info(
                f"{column.source_location} is a phenotype by its name or declared type, so it is "
                "not used as a covariate"
            )
            excluded_locations.add(column.source_location)
    columns = [column for column in columns if column.source_location not in excluded_locations]
    if not columns and not named_columns:
        raise InputError(
            f"{covariate_metadata.origin} has IDs but no covariates. Add covariate columns, or "
            "omit --covar."
        )
    return columns


def match_column_name(name: str, metadata: SampleMetadata) -> str | None:
    """Return the name of the column of `metadata` that `name` denotes, if any.

    A unique case-insensitive match is accepted, with or without sgkit's prefix "sample_".
    """
    if name in metadata.columns:
        return name
    folded_name, *folded_columns = map(fold_name, (name, *metadata.columns))
    matches = [
        column
        for column, folded_column in zip(metadata.columns, folded_columns, strict=True)
        if folded_column in (folded_name, folded_name.removeprefix("sample_"))
    ]
    return matches[0] if len(matches) == 1 else None


def expand_ranges(items: tuple[str, ...], metadata_tables: list[SampleMetadata]) -> list[str]:
    """Return the column names that `items`, which are names or ranges, denote."""
    return [name for item in items for name in _expand_range(item, metadata_tables)]


def _expand_range(item: str, metadata_tables: list[SampleMetadata]) -> list[str]:
    """Return the names in the range `item`, or `[item]` if it is a column name or not a range.

    "PC1-PC10" is expanded by number, and any other range by column order, as in PLINK 2.
    """
    if any(match_column_name(item, metadata) for metadata in metadata_tables):
        return [item]
    if names := expand_numbered_range(item):
        return names
    for metadata in metadata_tables:
        endpoints = [match_column_name(name, metadata) for name in split_range(item)]
        if endpoints and all(endpoints):
            return metadata.columns.loc[:, slice(*endpoints)].columns.tolist() or [item]
    return [item]


def find_column(
    name: str,
    flag: str,
    metadata_tables: list[SampleMetadata],
    store: GenotypeStore,
    error_type: type[InputError] = InputError,
) -> MetadataColumn:
    """Return the column `name` of the first of `metadata_tables` that has it."""
    for metadata in metadata_tables:
        if column_name := match_column_name(name, metadata):
            return MetadataColumn(metadata, column_name)
    if (store.variants["id"] == name).any():
        raise error_type(
            f"{flag} {name}: {store.origin} was imported with that column as a variant. "
            "Provide the original table, or a file that has the column."
        )
    available_columns = "; ".join(
        f"{metadata.origin} has {format_examples(metadata.columns, 20) or 'no other columns'}"
        for metadata in metadata_tables
    )
    raise error_type(
        f"{flag}: there is no column {name!r}. {available_columns}. Specify one of these columns."
    )
