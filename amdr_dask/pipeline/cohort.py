"""The preparation that several phenotypes share: filters, packing and principal components."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.execution.phase import Executor, ScopedExecutor
from amdr_dask.io.samples.covariates import convert_to_factor
from amdr_dask.io.samples.selection import SampleTable, select_samples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.genotype_counts import count_genotypes
from amdr_dask.pipeline.quality_control import (
    FilterResult,
    add_required_sex_covariate,
    apply_count_filters,
    apply_genotype_filters,
    apply_population_filters,
)
from amdr_dask.pipeline.study import (
    StudyData,
    build_study,
    check_phenotype_options,
    compute_components,
    pack_genotypes,
)
from amdr_dask.search.packed_genotypes import PackedGenotypes
from amdr_dask.settings import InputOptions, Settings
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from amdr_dask.storage import hash_values


def select_phenotype_samples(
    store: GenotypeStore, settings: Settings, options: InputOptions
) -> SampleTable:
    """Read and validate the phenotype of `options`, one of `settings.phenotype_options`."""
    other_names = [
        name
        for other in settings.phenotype_options
        for name in (other.pheno_name, other.survival_time)
        if name and other is not options
    ]
    samples = select_samples(store, options, other_phenotype_names=other_names)
    check_phenotype_options(samples.phenotype, settings.analysis_options)
    return samples


class Cohort:
    """The samples that have any of the phenotypes, and the variants that pass the shared filters.

    A phase that depends on a subset of the samples or variants is named by a digest of that
    subset. Phenotypes with equal subsets therefore share its checkpoint, and it runs once.
    """

    def __init__(
        self,
        store: GenotypeStore,
        settings: Settings,
        sample_tables: Sequence[SampleTable],
        executor: Executor,
        run_url: str,
    ) -> None:
        """Run the shared filters. `sample_tables` correspond to `settings.phenotype_options`."""
        self._store, self._settings = store, settings
        self._executor, self._run_url = executor, run_url
        column_names = [
            (samples.phenotype_name, options.survival_time)
            for samples, options in zip(sample_tables, settings.phenotype_options, strict=True)
        ]
        filtered = apply_genotype_filters(
            executor, store, settings.input_options, _merge_samples(sample_tables), column_names
        )
        self._filtered = filtered
        self._sample_tables = [_restrict_samples(each, filtered.samples) for each in sample_tables]
        self._population_results: dict[str, FilterResult] = {}
        self._population_keys = list(map(self._run_population_filters, self._sample_tables))
        self._components: dict[str, Float64Array] = {}

    def prepare_study(self, phenotype_index: int) -> StudyData:
        """Return the study of one phenotype, whose genotypes are a view of the shared store."""
        options = self._settings.phenotype_options[phenotype_index]
        samples = self._sample_tables[phenotype_index]
        shared = self._population_results[self._population_keys[phenotype_index]]
        rows = shared.find_sample_rows(samples)
        samples = replace(
            add_required_sex_covariate(shared, samples),
            factors=shared.samples.factors.iloc[rows].reset_index(drop=True),
        )
        filtered = replace(shared, samples=samples, male_probabilities=None)
        if len(rows) < len(shared.samples.ids):
            filtered = self._recount_genotypes(filtered)
        return build_study(
            self._store,
            filtered,
            options,
            self._settings.analysis_options,
            lambda: (self._select_genotypes(filtered), self._compute_components(shared)[rows]),
        )

    def _create_executor(self, key: str) -> Executor:
        return ScopedExecutor(self._executor, f"subset-{key}-")

    def _run_population_filters(self, samples: SampleTable) -> str:
        """Apply --hwe and --prune-r2 for the phenotype of `samples`; return the result's key."""
        if not samples.phenotype.is_binary:  # These filters depend on case status only.
            samples = self._filtered.samples
        options = self._settings.input_options
        has_filters = options.hwe or options.prune_r2 is not None
        key = _hash_arrays(samples.store_indices, samples.phenotype.case_status)
        key = key if has_filters else ""
        if key not in self._population_results:
            self._population_results[key] = apply_population_filters(
                self._create_executor(key), self._store, options, self._filtered, samples
            )
        return key

    def _recount_genotypes(self, filtered: FilterResult) -> FilterResult:
        """Return `filtered` with the counts of its own samples, and the filters reapplied."""
        samples, variant_indices = filtered.samples, self._filtered.variant_indices
        executor = self._create_executor(_hash_arrays(samples.store_indices))
        counts, _ = count_genotypes(executor, self._store, variant_indices, samples, "count")
        counts = counts[self._filtered.find_count_rows(filtered.variant_indices)]
        counted = replace(filtered, genotype_counts=counts)
        return apply_count_filters(self._store, self._settings.input_options, counted)

    @cached_property
    def _packed_result(self) -> FilterResult:
        """The variants that pass --hwe and --prune-r2 for at least one phenotype."""
        all_reasons = [each.exclusion_reasons for each in self._population_results.values()]
        is_retained = np.any([reasons == "" for reasons in all_reasons], axis=0)
        reasons = np.where(is_retained, "", all_reasons[0])
        return self._filtered.apply_exclusions(self._store, reasons)

    @cached_property
    def _genotypes(self) -> PackedGenotypes:
        return pack_genotypes(self._executor, self._store, self._packed_result, self._run_url)

    def _select_genotypes(self, filtered: FilterResult) -> PackedGenotypes:
        return self._genotypes.select_subset(
            self._packed_result.find_sample_rows(filtered.samples),
            self._packed_result.find_count_rows(filtered.variant_indices),
        )

    def _compute_components(self, shared: FilterResult) -> Float64Array:
        key = _hash_arrays(shared.variant_indices)
        if key not in self._components:
            self._components[key] = compute_components(
                self._create_executor(key),
                self._store,
                shared,
                self._select_genotypes(shared),
                self._settings.input_options.pcs,
                self._settings.analysis_options,
            )
        return self._components[key]


def _hash_arrays(*arrays: np.ndarray) -> str:
    return hash_values(array.tobytes() for array in arrays)[:16]


def _merge_samples(tables: Sequence[SampleTable]) -> SampleTable:
    """Return the union of `tables`, without covariates or exclusions."""
    all_indices = np.concatenate([table.store_indices for table in tables])
    store_indices, rows = np.unique(all_indices, return_index=True)
    factors = {
        name: _merge_factor([table.factors[name] for table in tables], rows)
        for name in tables[0].factors
    }
    return SampleTable(
        store_indices=store_indices,
        ids=np.concatenate([table.ids for table in tables])[rows],
        phenotype=_encode_phenotypes(tables, store_indices),
        covariates=pd.DataFrame(index=range(len(rows))),
        factors=pd.DataFrame(factors, range(len(rows))),
        dropped_samples=tables[0].dropped_samples.iloc[:0],
        phenotype_name=", ".join(str(table.phenotype_name) for table in tables),
        sex=np.concatenate([table.sex for table in tables])[rows],
        sex_covariate_name=None,
    )


def _merge_factor(columns: list[pd.Series], rows: Int64Array) -> pd.Series:
    """Return the `rows` of the concatenated `columns`, with the levels of all of them."""
    values = pd.concat(columns, ignore_index=True).iloc[rows].reset_index(drop=True)
    factor = convert_to_factor(values, f"--factors {values.name}", 2)
    for column in columns:  # Retain the order of numeric levels, whose labels are text.
        if len(column.cat.categories) == len(factor.cat.categories):
            return factor.cat.reorder_categories(column.cat.categories)
    return factor


def _encode_phenotypes(tables: Sequence[SampleTable], store_indices: Int64Array) -> Phenotype:
    """Return one code for all phenotypes, so that duplicates conflict if any phenotype differs."""
    codes = np.zeros(len(store_indices), np.int64)
    for table in tables:
        for values in table.phenotype.values, table.phenotype.times:
            if values is not None:
                column = np.zeros(len(codes), np.int64)  # 0 is a missing value.
                rows = np.searchsorted(store_indices, table.store_indices)
                column[rows] = pd.factorize(values)[0] + 1
                codes = pd.factorize(codes * (len(codes) + 1) + column)[0]
    return Phenotype(PhenotypeType.QUANTITATIVE, codes.astype(np.float64))


def _restrict_samples(samples: SampleTable, cohort_samples: SampleTable) -> SampleTable:
    """Return `samples` without those that the filters excluded from `cohort_samples`."""
    for reason, ids in cohort_samples.dropped_samples.groupby("reason", sort=False)["sample_id"]:
        samples = samples.exclude_samples(pd.Index(samples.ids).isin(ids), str(reason))
    return samples
