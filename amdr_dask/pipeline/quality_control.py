"""Sample and variant filters, including those that require genotype counts."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, Int32Array, Int64Array, NamedArrays
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.io.samples.selection import SampleTable, select_samples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants.selection import (
    NON_AUTOSOME_REASON,
    NON_AUTOSOMES,
    classify_chromosomes,
    select_variants,
)
from amdr_dask.pipeline.duplicate_samples import exclude_duplicates
from amdr_dask.pipeline.genotype_counts import count_genotypes, count_group_genotypes
from amdr_dask.pipeline.ld_pruning import prune_variants
from amdr_dask.pipeline.related_samples import exclude_relatives
from amdr_dask.pipeline.sex_chromosomes import (
    add_sex_covariate,
    find_x_coded_as_23,
    find_x_linked_variants,
    infer_sex,
)
from amdr_dask.settings import InputOptions
from amdr_dask.stats.population.hardy_weinberg import compute_hardy_weinberg_p_values

logger = logging.getLogger(__name__)

X_LINKED_REASON = "on X, because one sex is never heterozygous"
NO_CALLS_REASON = "no genotype call for any selected variant"

VariantFilter = Callable[[Int32Array, InputOptions], tuple[BoolArray, str]]
"""Maps genotype counts to an exclusion mask and its reason in dropped_variants.tsv."""


@dataclass(frozen=True)
class FilterResult:
    """The samples and variants that pass all filters."""

    samples: SampleTable
    variant_indices: Int64Array
    """Indices into the store."""
    genotype_counts: Int32Array
    """Counts of 0, 1, 2 and missing genotypes, for `variant_indices` and then for the factors."""
    exclusion_reasons: NDArray[Any]
    """For each variant of the store, the reason for its exclusion, or an empty string."""
    chromosome_classes: NDArray[Any]
    """For each variant of the store."""
    male_probabilities: Float64Array | None = None
    """For each of `samples`, if the variants include X or Y."""

    def find_sample_rows(self, samples: SampleTable) -> Int64Array:
        """Return the row in `self.samples` of each of `samples`, which are a subset of them."""
        return np.searchsorted(self.samples.store_indices, samples.store_indices)

    def find_count_rows(self, variant_indices: Int64Array) -> Int64Array:
        """Return the rows of `genotype_counts` for `variant_indices`, and for the factors."""
        factor_rows = np.arange(len(self.variant_indices), len(self.genotype_counts))
        return np.append(np.searchsorted(self.variant_indices, variant_indices), factor_rows)

    def apply_exclusions(self, store: GenotypeStore, reasons: NDArray[Any]) -> "FilterResult":
        """Return the result for `reasons`, which exclude further variants."""
        variant_indices = _get_retained_variants(store, reasons)
        return replace(
            self,
            variant_indices=variant_indices,
            genotype_counts=self.genotype_counts[self.find_count_rows(variant_indices)],
            exclusion_reasons=reasons,
        )


def _filter_missing_rate(counts: Int32Array, options: InputOptions) -> tuple[BoolArray, str]:
    missing_rate = counts[:, 3] / counts.sum(1)
    return missing_rate > options.geno, f"missing more calls than --geno {options.geno:g}"


def _filter_constant(counts: Int32Array, options: InputOptions) -> tuple[BoolArray, str]:
    return counts[:, :3].max(1) == counts[:, :3].sum(1), "constant"


def _filter_allele_frequency(counts: Int32Array, options: InputOptions) -> tuple[BoolArray, str]:
    minor_allele_count = 2 * counts[:, [0, 2]].min(1) + counts[:, 1]
    frequency = minor_allele_count / np.maximum(2 * counts[:, :3].sum(1), 1)
    return frequency < options.maf, f"rarer than --maf {options.maf:g}"


ANALYSIS_FILTERS: tuple[VariantFilter, ...] = (
    _filter_missing_rate,
    _filter_constant,
    _filter_allele_frequency,
)
IMPORT_FILTERS = (_filter_missing_rate, _filter_allele_frequency)


def apply_filters(
    executor: Executor, store: GenotypeStore, options: InputOptions, for_analysis: bool = True
) -> FilterResult:
    """Apply the filters of `options` to `store`.

    With `for_analysis`, also exclude duplicate samples, samples without a phenotype or any call,
    constant variants, and the X, Y and MT chromosomes unless `--chr` names them.
    """
    samples = select_samples(store, options, require_phenotype=for_analysis)
    column_names = [(samples.phenotype_name, options.survival_time)]
    filtered = apply_genotype_filters(executor, store, options, samples, column_names, for_analysis)
    if not for_analysis:
        return filtered
    filtered = apply_population_filters(executor, store, options, filtered, filtered.samples)
    return replace(filtered, samples=add_required_sex_covariate(filtered, filtered.samples))


def apply_genotype_filters(
    executor: Executor,
    store: GenotypeStore,
    options: InputOptions,
    samples: SampleTable,
    column_names: Sequence[tuple[str | None, str | None]],
    for_analysis: bool = True,
) -> FilterResult:
    """Apply the filters other than --hwe and --prune-r2 to `samples` and the variants of `store`.

    `column_names` are the phenotype column and the time column of each phenotype.
    """
    reasons = select_variants(store, options, autosomes_only=for_analysis).exclusion_reasons
    for phenotype_name, time_name in column_names:
        _exclude_column_variant(store, phenotype_name, "the phenotype", "the status", reasons)
        _exclude_column_variant(store, time_name, "the survival time", "the survival time", reasons)
    classes = classify_chromosomes(store, options)
    if for_analysis:
        unnamed_indices = np.flatnonzero((classes == "unknown") & (reasons == ""))
        x_indices = find_x_linked_variants(executor, store, unnamed_indices, samples)
        classes[x_indices] = "X"
        if not options.chr:
            _exclude_variants(reasons, x_indices, X_LINKED_REASON)

    counted_indices = _get_retained_variants(store, reasons)
    counts, missing_counts = count_genotypes(executor, store, counted_indices, samples, "count")
    if for_analysis:
        chromosomes = store.variants["chrom"].to_numpy()[counted_indices]
        is_x = find_x_coded_as_23(chromosomes, classes[counted_indices], counts[: len(chromosomes)])
        classes[counted_indices[is_x]] = "X"
        if not options.chr:
            _exclude_variants(reasons, counted_indices[is_x], NON_AUTOSOME_REASON)
    exceeds_mind = missing_counts > options.mind * len(counted_indices)
    samples = samples.exclude_samples(
        exceeds_mind, f"missing more calls than --mind {options.mind:g}"
    )
    if for_analysis:
        missing_counts = missing_counts[~exceeds_mind]
        has_no_calls = missing_counts == len(counted_indices)
        samples = _exclude_related_samples(
            executor,
            store,
            options,
            samples.exclude_samples(has_no_calls, NO_CALLS_REASON),
            classes,
            counted_indices,
            missing_counts[~has_no_calls],
        )
    if len(samples.ids) < len(exceeds_mind):
        counts, _ = count_genotypes(executor, store, counted_indices, samples, "recount")

    counted = FilterResult(samples, counted_indices, counts, reasons, classes)
    filtered = apply_count_filters(store, options, counted, for_analysis)
    if for_analysis and np.isin(classes[filtered.variant_indices], ("X", "Y")).any():
        male_probabilities = infer_sex(executor, store, np.flatnonzero(classes == "X"), samples)
        filtered = replace(filtered, male_probabilities=male_probabilities)
    return filtered


def apply_count_filters(
    store: GenotypeStore, options: InputOptions, counted: FilterResult, for_analysis: bool = True
) -> FilterResult:
    """Return `counted` without the variants that its genotype counts exclude."""
    reasons = counted.exclusion_reasons.copy()
    variant_counts = counted.genotype_counts[: len(counted.variant_indices)]
    for variant_filter in ANALYSIS_FILTERS if for_analysis else IMPORT_FILTERS:
        exclusion_mask, reason = variant_filter(variant_counts, options)
        _exclude_variants(reasons, counted.variant_indices[exclusion_mask], reason)
    return counted.apply_exclusions(store, reasons)


def add_required_sex_covariate(filtered: FilterResult, samples: SampleTable) -> SampleTable:
    """Return `samples`, a subset of those of `filtered`, with sex if X or Y is scanned."""
    if filtered.male_probabilities is None:
        return samples
    rows = filtered.find_sample_rows(samples)
    return add_sex_covariate(samples, filtered.male_probabilities[rows])


def _exclude_column_variant(
    store: GenotypeStore, name: str | None, role: str, reason: str, reasons: NDArray[Any]
) -> None:
    """A 0/1/2 genotype table may also contain the column `name` of --pheno, read as a variant."""
    if not name:
        return
    is_column = store.variants["id"].str.lower().eq(name.lower()).to_numpy() & (reasons == "")
    if is_column.any():
        logger.warning(f"{name} is {role}, so it is excluded from the variants")
        reasons[is_column] = reason


def _exclude_variants(reasons: NDArray[Any], variant_indices: Int64Array, reason: str) -> None:
    """Record `reason` for those of `variant_indices` that have none yet."""
    variant_indices = variant_indices[reasons[variant_indices] == ""]
    if len(variant_indices):
        logger.info(f"{len(variant_indices):,} variants excluded: {reason}")
        reasons[variant_indices] = reason


def _get_retained_variants(store: GenotypeStore, reasons: NDArray[Any]) -> Int64Array:
    """Return the indices of the variants without a reason. Raise `InputError` if there is none."""
    variant_indices = np.flatnonzero(reasons == "")
    if not len(variant_indices):
        raise InputError(
            f"No variant of {store.origin} passes the filters: {', or '.join(sorted(set(reasons)))}"
            ". Relax the filters, or check that the file contains genotypes."
        )
    return variant_indices


def _exclude_related_samples(
    executor: Executor,
    store: GenotypeStore,
    options: InputOptions,
    samples: SampleTable,
    chromosome_classes: NDArray[Any],
    selected_indices: Int64Array,
    missing_counts: NDArray[np.integer],
) -> SampleTable:
    """Return `samples` without duplicates, and without the relatives that --king-cutoff drops."""
    unique_samples = samples
    if not options.keep_duplicates:
        # Variants that the analysis omits still identify a sample.
        panel_indices = np.flatnonzero((chromosome_classes != "Y") & (chromosome_classes != "MT"))
        unique_samples = exclude_duplicates(executor, store, panel_indices, samples, missing_counts)
    if options.king_cutoff is None:
        return unique_samples
    return exclude_relatives(
        executor,
        store,
        selected_indices[~np.isin(chromosome_classes[selected_indices], NON_AUTOSOMES)],
        unique_samples,
        missing_counts[np.isin(samples.store_indices, unique_samples.store_indices)],
        options.king_cutoff,
    )


def apply_population_filters(
    executor: Executor,
    store: GenotypeStore,
    options: InputOptions,
    filtered: FilterResult,
    samples: SampleTable,
) -> FilterResult:
    """Return `filtered` without the variants that fail --hwe or --prune-r2 in `samples`."""
    variant_indices, reasons = filtered.variant_indices, filtered.exclusion_reasons.copy()
    classes = filtered.chromosome_classes[variant_indices]
    control_mask = diploid_control_mask = samples.phenotype.case_status == 0
    if filtered.male_probabilities is not None:
        is_female = filtered.male_probabilities[filtered.find_sample_rows(samples)] < 0.5
        diploid_control_mask = control_mask & is_female
    if options.hwe:
        masks = [control_mask, diploid_control_mask]
        counts = count_group_genotypes(
            executor, "count-controls", store, variant_indices, samples.store_indices, masks
        )
        counts = np.where((classes == "X")[:, None], counts[:, 1], counts[:, 0])
        p_values = map_rows(
            executor,
            "hardy-weinberg",
            "Hardy-Weinberg tests",
            _test_hardy_weinberg,
            {"counts": counts},
            seconds_per_row=1e-5,
        )["p"]
        is_excluded = (p_values < options.hwe) & (classes != "Y") & (classes != "MT")
        qualifier = " in controls" if samples.phenotype.is_binary else ""
        reason = f"Hardy-Weinberg p-value{qualifier} below --hwe {options.hwe:g}"
        _exclude_variants(reasons, variant_indices[is_excluded], reason)
    if options.prune_r2 is not None:
        variant_indices = _get_retained_variants(store, reasons)
        retained_mask = prune_variants(
            executor,
            "prune",
            store,
            variant_indices,
            samples.store_indices,
            options.prune_r2,
            samples.phenotype.case_status,
        )
        reason = f"in LD above --prune-r2 {options.prune_r2:g}"
        _exclude_variants(reasons, variant_indices[~retained_mask], reason)
    return filtered.apply_exclusions(store, reasons)


def _test_hardy_weinberg(counts: Int32Array) -> NamedArrays:
    return {"p": compute_hardy_weinberg_p_values(counts)}
