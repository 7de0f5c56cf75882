"""Selection of the samples of an analysis, with their phenotype, covariates and factors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Int8Array, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import is_empty_list
from amdr_dask.io.identifiers import build_sample_ids
from amdr_dask.io.samples.columns import (
    MetadataColumn,
    find_covariate_columns,
    find_exposure_column,
    find_factor_columns,
    list_default_covariates,
    read_sex,
)
from amdr_dask.io.samples.covariates import convert_to_covariate, convert_to_factor
from amdr_dask.io.samples.matching import SampleMetadata, read_sample_metadata
from amdr_dask.io.samples.phenotype_checks import (
    check_complete_separation,
    check_exposure,
    describe_insufficient_data,
    format_phenotype_counts,
)
from amdr_dask.io.samples.phenotype_reader import PhenotypeColumns, read_phenotype
from amdr_dask.io.samples.sex import is_sex_column_name
from amdr_dask.io.samples.stored_phenotypes import remove_type_prefixes
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.settings import InputOptions
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SampleTable:
    """The selected samples, in store order."""

    store_indices: Int64Array  # ascending
    ids: np.ndarray
    phenotype: Phenotype  # missing values occur only without require_phenotype
    covariates: pd.DataFrame  # float dtype if continuous, otherwise category
    factors: pd.DataFrame  # category dtype, NaN if missing
    dropped_samples: pd.DataFrame  # columns: sample_id, reason
    phenotype_name: str | None  # the name of the phenotype column
    sex: Int8Array  # 1 male, 2 female, 0 unknown
    sex_covariate_name: str | None  # the column of `covariates` that contains the sex
    exposure_name: str | None = None  # the column of `covariates` that --interaction names
    time_name: str | None = None  # the name of the survival time column

    def exclude_samples(self, sample_mask: BoolArray, reason: str) -> "SampleTable":
        """Return the table without the samples in `sample_mask`, recorded with `reason`."""
        if not sample_mask.any():
            return self
        logger.info(f"{sample_mask.sum():,} samples excluded: {reason}")
        retained_mask = ~sample_mask
        problem = describe_insufficient_data(self.phenotype[retained_mask])
        if problem and not describe_insufficient_data(self.phenotype):
            raise InputError(
                f"{problem.capitalize()}: {reason} (phenotype {self.phenotype_name!r}). Relax the "
                "filter."
            )
        if not retained_mask.any():
            raise InputError(f"All samples are excluded: {reason}. Relax the filter.")
        excluded_samples = pd.DataFrame({"sample_id": self.ids[sample_mask], "reason": reason})
        return replace(
            self,
            store_indices=self.store_indices[retained_mask],
            ids=self.ids[retained_mask],
            phenotype=self.phenotype[retained_mask],
            covariates=self.covariates[retained_mask].reset_index(drop=True),
            factors=self.factors[retained_mask].reset_index(drop=True),
            dropped_samples=pd.concat([self.dropped_samples, excluded_samples], ignore_index=True),
            sex=self.sex[retained_mask],
        )


class _SampleExclusions:
    """The first exclusion reason of each sample, as written to dropped_samples.tsv."""

    def __init__(self, sample_ids: np.ndarray) -> None:
        self.sample_ids = sample_ids
        self.reasons = np.full(len(sample_ids), "", dtype=object)

    @property
    def retained_indices(self) -> Int64Array:
        return np.flatnonzero(self.reasons == "")

    def exclude_samples(
        self, sample_mask: BoolArray, reason: str, log_level: int = logging.INFO
    ) -> None:
        """Record `reason` for the samples in `sample_mask` that are not yet excluded."""
        sample_mask = sample_mask & (self.reasons == "")
        self.reasons[sample_mask] = reason
        if sample_mask.any():
            # Warnings are copied to the report, which must not contain sample IDs.
            logger.log(log_level, f"{sample_mask.sum():,} samples excluded: {reason}")

    def build_table(self) -> pd.DataFrame:
        """Return the columns `sample_id` and `reason` for the excluded samples."""
        excluded_mask = self.reasons != ""
        return pd.DataFrame(
            {"sample_id": self.sample_ids[excluded_mask], "reason": self.reasons[excluded_mask]}
        )


def select_samples(
    store: GenotypeStore,
    input_options: InputOptions,
    *,
    require_phenotype: bool = True,
    other_phenotype_names: Sequence[str] = (),
    preferred_type: PhenotypeType | None = None,
) -> SampleTable:
    """Return the samples of `store` that pass the sample filters of `input_options`.

    If `require_phenotype` is False, only --keep and --remove exclude samples. An unusable
    --factors column raises `FactorColumnError`. `other_phenotype_names` are the columns of the
    other phenotypes of the run, which are not default covariates. Unless a flag selects the
    phenotype, a column of `preferred_type` takes precedence over a column of another type.
    """
    sample_ids = build_sample_ids(store.samples, store.origin)
    exclusions = _SampleExclusions(sample_ids)
    _apply_id_lists(exclusions, store, input_options)

    store_columns, column_types = remove_type_prefixes(store.sample_columns)
    store_metadata = SampleMetadata(
        store.origin,
        store_columns.set_axis(pd.Index(sample_ids, name="sample")),
        np.arange(len(sample_ids)),
        column_types=column_types,
    )
    phenotype_metadata, covariate_metadata = _read_metadata_files(store, input_options)
    metadata_tables = list(filter(None, [covariate_metadata, phenotype_metadata, store_metadata]))

    phenotype_columns = read_phenotype(
        [phenotype_metadata or store_metadata, *metadata_tables],
        input_options,
        store,
        require_phenotype,
        preferred_type,
    )
    factor_columns = find_factor_columns(input_options.factors, metadata_tables, store)
    exposure_column = None
    if input_options.interaction:
        exposure_column = find_exposure_column(
            input_options.interaction,
            metadata_tables,
            store,
            phenotype_columns.columns,
            factor_columns,
        )
    default_columns = []
    if covariate_metadata and not input_options.covar_name:
        default_columns = list_default_covariates(
            covariate_metadata,
            list(filter(None, [*factor_columns, exposure_column])),
            phenotype_columns.columns,
            other_phenotype_names,
        )
    covariate_columns = find_covariate_columns(
        input_options, metadata_tables, store, default_columns, exposure_column
    )
    covariates = [(column, column.read_values()) for column in covariate_columns]

    if require_phenotype:
        _exclude_incomplete_samples(
            exclusions, phenotype_metadata, phenotype_columns.phenotype, covariates
        )
    _check_sample_counts(exclusions, phenotype_columns, store.origin, require_phenotype)

    store_indices = exclusions.retained_indices
    phenotype = phenotype_columns.phenotype[store_indices]
    samples = SampleTable(
        store_indices=store_indices,
        ids=sample_ids[store_indices],
        phenotype=phenotype,
        covariates=_build_covariate_table(
            covariates, store_indices, phenotype if require_phenotype else None
        ),
        factors=_build_factor_table(factor_columns, store_indices, 2 if require_phenotype else 0),
        dropped_samples=exclusions.build_table(),
        phenotype_name=phenotype_columns.column.name if phenotype_columns.column else None,
        sex=read_sex(metadata_tables)[store_indices],
        sex_covariate_name=next(
            (column.name for column in covariate_columns if is_sex_column_name(column.name)), None
        ),
        exposure_name=exposure_column.name if exposure_column else None,
        time_name=phenotype_columns.time_column.name if phenotype_columns.time_column else None,
    )
    if exposure_column:
        check_exposure(
            exposure_column.source_location, samples.covariates[exposure_column.name], phenotype
        )
    for role, table in ("Covariate", samples.covariates), ("Factor", samples.factors):
        for name, values in table.items():
            _log_column_summary(f"{role} {name!r}", values)
            if require_phenotype:
                check_complete_separation(f"{role} {name!r}", values, phenotype)
    return samples


def _apply_id_lists(
    exclusions: _SampleExclusions, store: GenotypeStore, input_options: InputOptions
) -> None:
    if input_options.keep:
        keep_mask = _read_id_list(input_options.keep, "--keep", store)
        exclusions.exclude_samples(~keep_mask, "not in --keep")
    if input_options.remove and not is_empty_list(input_options.remove):
        remove_mask = _read_id_list(input_options.remove, "--remove", store)
        exclusions.exclude_samples(remove_mask, "in --remove")


def _read_id_list(path: Path, flag: str, store: GenotypeStore) -> BoolArray:
    """Return whether `path` lists each sample of `store`. Warn if an ID matches no sample."""
    id_list = read_sample_metadata(path, store, allow_duplicates=True)
    sample_mask = id_list.row_indices >= 0
    if unmatched_count := id_list.unmatched_id_count:
        logger.warning(
            f"{flag}: {unmatched_count:,} of {unmatched_count + sample_mask.sum():,} IDs in "
            f"{Path(path).name} match no sample of {store.origin}. Check that both files use the "
            "same IDs."
        )
    return sample_mask


def _read_metadata_files(
    store: GenotypeStore, input_options: InputOptions
) -> tuple[SampleMetadata | None, SampleMetadata | None]:
    """Return the --pheno and --covar metadata. A file passed to both flags is read once."""
    phenotype_path, covariate_path = input_options.pheno, input_options.covar
    phenotype_metadata = read_sample_metadata(phenotype_path, store) if phenotype_path else None
    if covariate_path == phenotype_path:
        return phenotype_metadata, phenotype_metadata
    covariate_metadata = read_sample_metadata(covariate_path, store) if covariate_path else None
    return phenotype_metadata, covariate_metadata


def _exclude_incomplete_samples(
    exclusions: _SampleExclusions,
    phenotype_metadata: SampleMetadata | None,
    phenotype: Phenotype,
    covariates: list[tuple[MetadataColumn, pd.Series]],
) -> None:
    """Exclude the samples that have a missing phenotype or a missing covariate."""
    if phenotype_metadata:
        exclusions.exclude_samples(
            phenotype_metadata.row_indices < 0, "not in the --pheno file", logging.WARNING
        )
    reason = "status unknown" if phenotype.is_binary else "phenotype unknown"
    exclusions.exclude_samples(phenotype.missing_mask, reason)
    eligible_indices = exclusions.retained_indices
    for column, values in covariates:
        _check_missing_rate(column, values, eligible_indices)
        exclusions.exclude_samples(
            column.metadata.row_indices < 0, "not in the --covar file", logging.WARNING
        )
        exclusions.exclude_samples(values.isna().to_numpy(), f"covariate {column.name} unknown")


def _check_missing_rate(
    column: MetadataColumn, values: pd.Series, store_indices: Int64Array
) -> None:
    """Raise `InputError` if `values` are missing in over half of the rows of `store_indices`."""
    store_indices = store_indices[column.metadata.row_indices[store_indices] >= 0]
    missing_count = values.iloc[store_indices].isna().sum()
    if 2 * missing_count > len(store_indices):
        raise InputError(
            f"{column.source_location} is missing for {missing_count:,} of {len(store_indices):,} "
            "samples, which would be excluded. Fill in the values, list the other covariates in "
            "--covar-name, or select the samples that have a value with --keep."
        )


def _check_sample_counts(
    exclusions: _SampleExclusions,
    phenotype_columns: PhenotypeColumns,
    origin: str,
    require_phenotype: bool,
) -> None:
    """Log the retained counts. Raise `InputError` if the retained samples are insufficient."""
    phenotype = phenotype_columns.phenotype[exclusions.retained_indices]
    problem, counts = describe_insufficient_data(phenotype), format_phenotype_counts(phenotype)
    if problem and (require_phenotype or not len(phenotype)):
        if phenotype.is_binary:
            problem = f"{counts.replace(', ', ' and ')} of {origin} remain, and both are required"
        else:
            problem = f"{phenotype_columns.columns[0].source_location}: {problem}"
        reason_counts = exclusions.build_table()["reason"].value_counts()
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in reason_counts.items())
        raise InputError(
            f"{problem}. Excluded samples: {reasons or 'none'}. Check those files and columns."
        )
    logger.info(f"{len(phenotype):,} of {len(exclusions.sample_ids):,} samples selected: {counts}")


def _build_covariate_table(
    covariates: list[tuple[MetadataColumn, pd.Series]],
    store_indices: Int64Array,
    phenotype: Phenotype | None,
) -> pd.DataFrame:
    selected_values = {
        column.name: values.iloc[store_indices].reset_index(drop=True)
        for column, values in covariates
    }
    columns = {
        column.name: convert_to_covariate(
            selected_values[column.name],
            column.source_location,
            phenotype,
            [values for name, values in selected_values.items() if name != column.name],
            is_categorical=column.is_categorical,
        )
        for column, _ in covariates
    }
    return pd.DataFrame(columns, range(len(store_indices)))


def _build_factor_table(
    factor_columns: list[MetadataColumn], store_indices: Int64Array, min_level_count: int
) -> pd.DataFrame:
    columns = {
        column.name: convert_to_factor(
            column.read_values().iloc[store_indices].reset_index(drop=True),
            column.source_location,
            min_level_count,
        )
        for column in factor_columns
    }
    return pd.DataFrame(columns, range(len(store_indices)))


def _log_column_summary(label: str, values: pd.Series) -> None:
    """Log the range of continuous `values`, or the level counts of categorical `values`."""
    if values.dtype != "category":
        logger.info(f"{label} is continuous, from {values.min():g} to {values.max():g}")
        return
    level_counts = values.value_counts(sort=False)
    levels = ", ".join(f"{level} ({count:,})" for level, count in level_counts.head(20).items())
    logger.info(
        f"{label} has {len(level_counts)} levels: {levels}; {values.isna().sum():,} missing"
    )
