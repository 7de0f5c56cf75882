"""Builds the searchable study from a store: filters, search space, packing and components."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from amdr_dask.array_types import Float64Array, Int32Array, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor, create_indexed_phase
from amdr_dask.io.genotype_subset import GenotypeSubset
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants.conditioning import read_conditioned_genotypes
from amdr_dask.io.variants.genes import read_genes
from amdr_dask.io.variants.lists import read_anchors, read_combinations, read_sets
from amdr_dask.pipeline.principal_components import (
    compute_genotype_components,
    select_component_variants,
)
from amdr_dask.pipeline.quality_control import FilterResult, apply_filters
from amdr_dask.results.model import Variant
from amdr_dask.search.packed_genotypes import PACK_PHASE_NAME, PackedGenotypes
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.settings import MAX_COMBINATIONS, AnalysisOptions, InputOptions
from amdr_dask.stats import relieff
from amdr_dask.stats.null_models.factory import fit_null_model
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.null_models.stratified import StratifiedNullModel
from amdr_dask.stats.phenotype import Phenotype
from amdr_dask.stats.population.local_pairs import GenomeMap
from amdr_dask.stats.tables import count_group_sizes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyData:
    """The filtered data of an analysis. A variant index is a row of `variants`."""

    samples: SampleTable
    variants: pd.DataFrame
    """The fields of `Variant` and, with --genes, `genes`. In file order, with factors last."""
    dropped_variants: pd.DataFrame
    genotypes: PackedGenotypes
    search_space: SearchSpace
    combination_counts: dict[int, int]
    """The number of combinations, for each order that is searched."""
    condition_columns: dict[str, str]
    """The variant ID of each column of `samples.covariates` that --condition added."""

    @cached_property
    def genome_map(self) -> GenomeMap:
        """The locations of the variants."""
        return GenomeMap.from_variants(self.variants)

    @cached_property
    def null_model(self) -> NullModel:
        """The null model fitted to all samples."""
        return fit_null_model(self.samples.phenotype, self.samples.covariates)

    @property
    def stratified_model(self) -> StratifiedNullModel:
        """`null_model`, for the steps that require a binary phenotype."""
        assert isinstance(self.null_model, StratifiedNullModel)
        return self.null_model

    def get_search_space(self, order: int) -> SearchSpace:
        """Return A-MDR's space at `order`. At order 1 it contains every variant."""
        if order == 1:
            return SearchSpace.from_variant_count(len(self.variants))
        return self.search_space

    def describe_variants(self, variant_indices: ArrayLike) -> tuple[Variant, ...]:
        """Return a model's record of each of `variant_indices`."""
        indices = np.asarray(variant_indices, np.int64)
        return tuple(map(Variant, *(values[indices].tolist() for values in self._variant_fields)))

    @cached_property
    def _variant_fields(self) -> list[NDArray[Any]]:
        return [self.variants[field.name].to_numpy() for field in fields(Variant)]


def prepare_study(
    store: GenotypeStore,
    input_options: InputOptions,
    analysis_options: AnalysisOptions,
    executor: Executor,
    run_url: str,
) -> StudyData:
    """Filter `store`, pack its genotypes under `run_url`, and add the principal components."""
    filtered = apply_filters(executor, store, input_options)
    check_phenotype_options(filtered.samples.phenotype, analysis_options)

    def load_genotypes() -> tuple[PackedGenotypes, Float64Array]:
        genotypes = pack_genotypes(executor, store, filtered, run_url)
        return genotypes, compute_components(
            executor, store, filtered, genotypes, input_options.pcs, analysis_options
        )

    return build_study(store, filtered, input_options, analysis_options, load_genotypes)


def build_study(
    store: GenotypeStore,
    filtered: FilterResult,
    input_options: InputOptions,
    analysis_options: AnalysisOptions,
    load_genotypes: Callable[[], tuple[PackedGenotypes, Float64Array]],
) -> StudyData:
    """Return the study of `filtered`.

    `load_genotypes` returns its packed genotypes and principal components. It is called after the
    validation of the search space, because it reads every genotype.
    """
    samples, variant_indices = filtered.samples, filtered.variant_indices
    variants = _build_variant_table(
        store.variants.iloc[variant_indices], samples.factors, filtered.genotype_counts
    )
    if analysis_options.genes:
        variants["genes"] = read_genes(analysis_options.genes, variants)
    logger.info(f"Analyzing {len(samples.ids):,} samples and {len(variants):,} variants")

    condition_columns = {}
    if input_options.condition:
        conditioned = read_conditioned_genotypes(
            input_options.condition, store, samples.store_indices
        )
        condition_columns = {f"genotype of {name}": name for name in conditioned.columns}
        conditioned.columns = pd.Index(condition_columns)
        samples = replace(samples, covariates=samples.covariates.join(conditioned))
    search_space = _build_search_space(analysis_options, variants)
    combination_counts = (
        {2: len(variants)}
        if samples.exposure_name
        else _count_combinations(search_space, analysis_options, len(variants), len(samples.ids))
    )
    genotypes, components = load_genotypes()
    if input_options.pcs:
        columns = {f"genotype PC{i + 1}": column for i, column in enumerate(components.T)}
        samples = replace(samples, covariates=samples.covariates.assign(**columns))
    reasons = filtered.exclusion_reasons
    dropped = pd.DataFrame({"variant": store.variants["id"], "reason": reasons})[reasons != ""]
    study = StudyData(
        samples, variants, dropped, genotypes, search_space, combination_counts, condition_columns
    )
    _check_strata(study)
    return study


def check_phenotype_options(phenotype: Phenotype, options: AnalysisOptions) -> None:
    """Reject the options that are defined for cases and controls only."""
    if phenotype.is_binary:
        return
    for is_requested, reason, remedy in (
        (options.prevalence, "WRSMDR converts case counts to disease risks", "Use `amdr mdr`"),
        (options.as_published, "--as-published compares cases with controls", "Remove that flag"),
        (
            options.statistic != "chi",
            f"--statistic {options.statistic} is a ratio of case counts",
            "Remove that flag",
        ),
        (
            options.pvalues != "exact",
            "--pvalues permutation permutes case status",
            "Use --permutations alone, for p_perm and p_fwer",
        ),
    ):
        if is_requested:
            raise InputError(
                f"{reason}, so it requires a binary phenotype; "
                f"got a {phenotype.type} one. {remedy}."
            )


def pack_genotypes(
    executor: Executor, store: GenotypeStore, filtered: FilterResult, run_url: str
) -> PackedGenotypes:
    """Pack the samples, variants and factors of `filtered` into a store under `run_url`."""
    subset, url = _create_subset(store, filtered), f"{run_url}/packed.zarr"
    genotypes = PackedGenotypes.create_store(url, filtered.genotype_counts)
    executor.require_visible_url(url)
    write_panel = partial(genotypes.write_panel, subset)
    executor.run_phase(
        create_indexed_phase(PACK_PHASE_NAME, "Packing", write_panel, genotypes.panel_count)
    )
    return genotypes


def compute_components(
    executor: Executor,
    store: GenotypeStore,
    filtered: FilterResult,
    genotypes: PackedGenotypes,
    component_count: int,
    options: AnalysisOptions,
) -> Float64Array:
    """Return `[sample, component]` for `filtered`, whose packed genotypes are `genotypes`."""
    if not component_count:
        return np.empty((genotypes.sample_count, 0))
    variant_indices = select_component_variants(
        executor,
        _create_subset(store, filtered),
        _compute_frequencies(filtered.genotype_counts),
        options.policy.prunes_component_variants,
    )
    return compute_genotype_components(
        executor, genotypes, variant_indices, component_count, options.seed
    )


def _create_subset(store: GenotypeStore, filtered: FilterResult) -> GenotypeSubset:
    return GenotypeSubset.from_factors(
        store, filtered.samples.store_indices, filtered.variant_indices, filtered.samples.factors
    )


def _compute_frequencies(genotype_counts: Int32Array) -> Float64Array:
    called_counts = genotype_counts[:, :3]
    return called_counts @ [0, 0.5, 1] / called_counts.sum(1).clip(1)


def _build_variant_table(
    genetic_variants: pd.DataFrame, factors: pd.DataFrame, genotype_counts: Int32Array
) -> pd.DataFrame:
    """Append a row for each of `factors`, and add the `levels` and `frequency` columns."""
    table = genetic_variants.assign(levels=[()] * len(genetic_variants)).reset_index(drop=True)
    for name in factors:
        if (table["id"] == name).any():
            raise InputError(f"--factors {name} has the name of a variant. Rename the column.")
        levels = tuple(map(str, factors[name].cat.categories))
        row = {"id": name, "chrom": "", "pos": 0, "allele_0": "", "allele_1": "", "levels": levels}
        table = pd.concat([table, pd.DataFrame([row])], ignore_index=True)
    return table.assign(frequency=_compute_frequencies(genotype_counts))


def _build_search_space(options: AnalysisOptions, variants: pd.DataFrame) -> SearchSpace:
    if options.combinations:
        return SearchSpace(listed_combinations=read_combinations(options.combinations, variants))
    variant_sets: tuple[Int64Array, ...] = (np.arange(len(variants)),)
    if options.sets:
        genes = variants["genes"].tolist() if options.genes else None
        factor_indices = np.flatnonzero(variants["levels"].map(len))
        named_sets = read_sets(options.sets, variants, genes)
        variant_sets = tuple(np.union1d(members, factor_indices) for members in named_sets.values())
    anchors = read_anchors(options.anchors, variants) if options.anchors else None
    return SearchSpace(variant_sets, anchors)


def _count_combinations(
    search_space: SearchSpace, options: AnalysisOptions, variant_count: int, sample_count: int
) -> dict[int, int]:
    """Return the nonzero combination counts by order. Reject an empty or infeasible search."""
    counts = {
        order: count for order in options.order if (count := search_space.count_combinations(order))
    }
    if not counts:
        raise InputError(
            f"There is no combination of order {','.join(map(str, options.order))} among the "
            f"{variant_count:,} variants that pass the filters. Lower --order, or widen the search."
        )
    total = sum(counts.values())
    if options.relieff:
        if sample_count > relieff.MAX_SAMPLE_COUNT:
            raise InputError(
                "--relieff compares all pairs of samples, and accepts at most "
                f"{relieff.MAX_SAMPLE_COUNT:,} samples; got {sample_count:,}. Narrow the search "
                "with --sets or --anchors instead."
            )
        filtered_space = SearchSpace.from_variant_count(min(options.relieff, variant_count))
        total = sum(map(filtered_space.count_combinations, counts))
    if total > MAX_COMBINATIONS:
        raise InputError(
            f"The search has {total:.1e} combinations; the limit is {MAX_COMBINATIONS:.0e}. Lower "
            "--order, or narrow the search with --extract, --maf, --sets, --anchors or --relieff."
        )
    return counts


def _check_strata(study: StudyData) -> None:
    """Log the strata. Reject covariates under which no stratum has both cases and controls."""
    if study.samples.covariates.columns.empty or not study.samples.phenotype.is_binary:
        return
    encoding = study.null_model.get_sample_encoding()
    group_sizes = count_group_sizes(encoding.strata, encoding.case_status)
    listing = ", ".join(f"{cases}/{controls}" for controls, cases in group_sizes)
    logger.info(f"{len(group_sizes)} covariate strata, with these cases/controls: {listing}")
    uninformative_count = group_sizes[group_sizes.min(1) == 0].sum()
    if uninformative_count == group_sizes.sum():
        raise InputError(
            "The covariates separate the cases from the controls completely, so no stratum "
            "contains both. Remove the covariate that duplicates the phenotype."
        )
    if uninformative_count:
        logger.warning(
            f"{uninformative_count:,} samples are in strata of cases only or controls only, and "
            "do not contribute to any test."
        )
