"""Selection of the phenotype columns, detection of the phenotype type, and parsing."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import normalize_column_name
from amdr_dask.io.samples.columns import (
    MetadataColumn,
    expand_ranges,
    find_column,
    match_column_name,
)
from amdr_dask.io.samples.events import EVENT_COLUMN_NAMES, encode_events
from amdr_dask.io.samples.matching import SampleMetadata
from amdr_dask.io.samples.measurements import (
    has_many_numbers,
    parse_measurements,
    parse_times,
)
from amdr_dask.io.samples.phenotypes import (
    PEDIGREE_COLUMN_NAMES,
    PHENOTYPE_COLUMN_NAMES,
    encode_case_status,
    find_phenotype_column,
    format_selection_remedy,
    is_binary_column,
    normalize_value,
)
from amdr_dask.io.samples.stored_phenotypes import EVENT_TYPE, TIME_TYPE, TRAIT_TYPE
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.settings import InputOptions
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

logger = logging.getLogger(__name__)

_COVARIATE_NAME_PATTERN = re.compile(r"age|year|pc\d+|batch|plate|site|cent(er|re)|cohort|study")


class PhenotypeNameError(InputError):
    """--pheno-name does not name a column of the sample metadata."""


@dataclass(frozen=True)
class PhenotypeColumns:
    """The phenotype of each sample of the store, and the columns that contain it."""

    phenotype: Phenotype
    column: MetadataColumn | None = None  # None if there is no phenotype
    time_column: MetadataColumn | None = None

    @property
    def columns(self) -> list[MetadataColumn]:
        return list(filter(None, [self.column, self.time_column]))


def read_phenotype(
    metadata_tables: Sequence[SampleMetadata],
    input_options: InputOptions,
    store: GenotypeStore,
    require_phenotype: bool,
    preferred_type: PhenotypeType | None,
) -> PhenotypeColumns:
    """Return the phenotype in the first of `metadata_tables`. The times can be in any of them.

    If neither `require_phenotype` nor a flag requests it, an unusable phenotype is all missing.
    """
    is_requested = require_phenotype or any(
        getattr(input_options, flag)
        for flag in ("pheno", "pheno_name", "pheno_type", "survival_time", "case", "control")
    )
    try:
        return _read_phenotype_columns(
            list(metadata_tables), input_options, store, is_requested, preferred_type
        )
    except InputError as error:
        if is_requested:
            raise
        logger.info(f"Continuing without a phenotype. {error}")
        return PhenotypeColumns(
            Phenotype(PhenotypeType.BINARY, np.full(store.sample_count, np.nan))
        )


def _read_phenotype_columns(
    metadata_tables: list[SampleMetadata],
    options: InputOptions,
    store: GenotypeStore,
    is_requested: bool,
    preferred_type: PhenotypeType | None,
) -> PhenotypeColumns:
    _check_flag_conflicts(options)
    time_column = None
    if options.survival_time:
        time_column = find_column(options.survival_time, "--survival-time", metadata_tables, store)
    column, is_identified = _select_column(metadata_tables[0], options, store, preferred_type)
    if column.declared_type == EVENT_TYPE and not (time_column or options.pheno_type):
        time_column = _find_declared_column(column.metadata, TIME_TYPE)

    if time_column:
        phenotype = _read_survival(column, time_column, options)
    elif _is_quantitative(column, options):
        if not is_identified and (_is_covariate_name(column.name) or not is_requested):
            raise InputError(
                f"{column.source_location} could be a quantitative phenotype or a covariate. "
                f"{format_selection_remedy(bool(options.pheno))}"
            )
        phenotype = _read_quantitative(column, options)
    else:
        phenotype = _read_binary(column, options)
    if not is_identified:
        logger.warning(
            f"The phenotype is read from {column.source_location}. "
            "Use --pheno-name to select another column."
        )
    return PhenotypeColumns(phenotype, column, time_column)


def _check_flag_conflicts(options: InputOptions) -> None:
    if options.pheno_type != PhenotypeType.QUANTITATIVE:
        return
    for flag, value in (
        ("--survival-time", options.survival_time),
        ("--case", options.case),
        ("--control", options.control),
    ):
        if value is not None:
            raise InputError(
                f"{flag} {value} does not apply to --pheno-type quantitative. Omit one of them."
            )


def _select_column(
    metadata: SampleMetadata,
    options: InputOptions,
    store: GenotypeStore,
    preferred_type: PhenotypeType | None,
) -> tuple[MetadataColumn, bool]:
    """Return the phenotype column, and whether a flag or its name identifies it as such."""
    if options.pheno_name:
        return _find_named_column(options.pheno_name, metadata, store), True
    if column := _find_declared_column(metadata, TRAIT_TYPE, EVENT_TYPE):
        return column, True
    named_columns = [
        *expand_ranges((*options.covar_name, *options.cat_covar_name), [metadata]),
        *options.factors,
        *filter(None, [options.survival_time, options.interaction]),
    ]
    excluded_names = {match_column_name(name, metadata) or name for name in named_columns}
    conventional_names = PHENOTYPE_COLUMN_NAMES
    if options.survival_time:
        conventional_names |= EVENT_COLUMN_NAMES
    has_preferred_type = None
    if options.pheno_type != PhenotypeType.QUANTITATIVE:
        has_preferred_type = is_binary_column
    has_type_flag = options.pheno_type or options.survival_time or options.case or options.control
    if preferred_type and not has_type_flag:
        is_quantitative = preferred_type == PhenotypeType.QUANTITATIVE
        excluded_names |= _find_other_type_columns(metadata, excluded_names, is_quantitative)
        has_preferred_type = has_many_numbers if is_quantitative else is_binary_column
    name = find_phenotype_column(
        metadata.columns,
        excluded_names,
        metadata.origin,
        conventional_names,
        has_preferred_type=has_preferred_type,
        has_pheno_file=bool(options.pheno),
    )
    is_only_column = len(set(metadata.columns) - {options.survival_time}) == 1
    is_identified = normalize_column_name(name) in conventional_names or bool(
        options.pheno and is_only_column
    )
    return MetadataColumn(metadata, name), is_identified


def _find_named_column(name: str, metadata: SampleMetadata, store: GenotypeStore) -> MetadataColumn:
    try:
        return find_column(name, "--pheno-name", [metadata], store)
    except InputError as error:
        hint = ""
        if "," in name:
            names = [item.strip() for item in name.split(",")]
            hint = f" In Python, a search of several phenotypes takes a list: pheno_name={names}."
        raise PhenotypeNameError(f"{error}{hint}") from error


def _is_covariate_name(name: str) -> bool:
    return bool(_COVARIATE_NAME_PATTERN.fullmatch(normalize_column_name(name)))


def _find_other_type_columns(
    metadata: SampleMetadata, excluded_names: set[str], is_quantitative: bool
) -> set[str]:
    """Return the columns of the other type and the covariates, if a candidate has the given type.

    A column of neither type, such as a case status with an invalid value, remains a candidate.
    """
    binary_names, quantitative_names = (
        {name for name, cells in metadata.columns.items() if has_type(cells)}
        for has_type in (is_binary_column, has_many_numbers)
    )
    preferred_names = quantitative_names if is_quantitative else binary_names
    covariate_names = {name for name in metadata.columns if _is_covariate_name(name)}
    if all(
        normalize_column_name(name) in PEDIGREE_COLUMN_NAMES
        for name in preferred_names - covariate_names - excluded_names
    ):
        return set()
    return covariate_names | (binary_names if is_quantitative else quantitative_names)


def _find_declared_column(metadata: SampleMetadata, *column_types: str) -> MetadataColumn | None:
    names = [name for name, value in metadata.column_types.items() if value in column_types]
    return MetadataColumn(metadata, names[0]) if names else None


def _is_quantitative(column: MetadataColumn, options: InputOptions) -> bool:
    if options.pheno_type:
        return options.pheno_type == PhenotypeType.QUANTITATIVE
    if options.case is not None or options.control is not None:
        return False
    return column.declared_type == TRAIT_TYPE or has_many_numbers(column.cells)


def _read_binary(column: MetadataColumn, options: InputOptions) -> Phenotype:
    case, control = options.case, options.control
    is_none_a_level = "none" in map(normalize_value, filter(None, [case, control]))
    cells = column.metadata.columns[column.name] if is_none_a_level else column.cells
    case_status = encode_case_status(
        cells,
        case,
        control,
        column.source_location,
        is_plink_file=column.is_plink_file,
        has_pheno_file=bool(options.pheno),
    )
    phenotype = Phenotype.from_case_status(case_status)
    return replace(phenotype, values=_align_to_store(phenotype.values, column))


def _read_quantitative(column: MetadataColumn, options: InputOptions) -> Phenotype:
    is_stored = column.declared_type == TRAIT_TYPE
    values = _read_stored_numbers(column) if is_stored else parse_measurements(column)
    return Phenotype(
        PhenotypeType.QUANTITATIVE,
        _align_to_store(values, column),
        uses_rank_transform=options.transform == "rank",
    )


def _read_survival(
    event_column: MetadataColumn, time_column: MetadataColumn, options: InputOptions
) -> Phenotype:
    if event_column.source_location == time_column.source_location:
        raise InputError(
            f"{time_column.source_location} is both --survival-time and the phenotype. Specify "
            "the event indicator with --pheno-name."
        )
    is_stored = time_column.declared_type == TIME_TYPE
    times = _read_stored_numbers(time_column) if is_stored else parse_times(time_column)
    events = _align_to_store(
        encode_events(event_column, options.case, options.control), event_column
    )
    times = _align_to_store(times, time_column)
    missing_mask = np.isnan(events) | np.isnan(times)
    events[missing_mask] = times[missing_mask] = np.nan
    return Phenotype(PhenotypeType.SURVIVAL, events, times)


def _read_stored_numbers(column: MetadataColumn) -> Float64Array:
    """Return the numbers of a column that `amdr import` has validated and written."""
    return np.array([float(cell or "nan") for cell in column.metadata.columns[column.name]])


def _align_to_store(values: Float64Array, column: MetadataColumn) -> Float64Array:
    """Return the entry of `values`, one per row of `column`, for each sample of the store."""
    row_indices = column.metadata.row_indices
    return np.where(row_indices >= 0, values[row_indices], np.nan)
