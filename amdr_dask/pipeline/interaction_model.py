"""Fits the full null model of one training set, against which interactions are tested."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri
from threadpoolctl import threadpool_limits

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.search.reducers import RetainAllReducer
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.interaction_screen import (
    InteractionScorer,
    ScreenScorer,
    compute_inflation_ratios,
    estimate_inflation,
)
from amdr_dask.stats.joint_screen import JointScorer
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.population import ld
from amdr_dask.stats.population.local_pairs import GenomeMap
from amdr_dask.stats.regression import polygenic
from amdr_dask.stats.regression.design import (
    CovariateTerms,
    NullDesign,
    fit_covariate_design,
    select_main_effects,
)
from amdr_dask.stats.regression.linear_refit import LinearRefitModel
from amdr_dask.stats.regression.refit import RefitModel
from amdr_dask.stats.regression.residual_groups import group_residuals
from amdr_dask.stats.regression.risk_strata import assign_risk_strata
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.stratum_weights import compute_stratum_weights

logger = logging.getLogger(__name__)

MAX_MAIN_EFFECT_P_VALUE = 1e-4
MAIN_EFFECT_ALPHA = 0.05
"""A main effect must also pass this level, divided by the variant count. A weaker one cannot make
a pair significant, and selecting null variants would absorb part of every true interaction."""
MAX_MAIN_EFFECT_CANDIDATES = 2048
MAX_CANDIDATE_P_VALUE = 1e-3
MAX_SAMPLED_VARIANTS = 448
"""They form 100,000 pairs, from which the inflation is estimated."""
MIN_SAMPLED_FREQUENCY = 0.05
MAX_PRUNED_R_SQUARED = 0.2
MIN_POLYGENIC_INFLATION = 1.05
MIN_POLYGENIC_TREND_INFLATION = 1.2
MIN_POLYGENIC_VARIANTS = 200


@dataclass(frozen=True)
class InteractionModel:
    """The full null model of one training set, in the forms that the screen and the refit use."""

    refit_model: RefitModel
    base_refit_model: RefitModel
    """With the covariates only, for single variants."""
    screen_encoding: SampleEncoding
    grouping_error: float
    """The fraction of the residual variance by which the screen differs from the refit."""
    inflation: float
    """Divides every interaction statistic."""
    genome_map: GenomeMap
    covariate_terms: CovariateTerms
    main_effects: Int64Array
    has_polygenic_score: bool


def uses_residual_screen(study: StudyData, options: AnalysisOptions, order: int) -> bool:
    """Return whether `order` is screened on residual groups, and not on `p_joint` within strata."""
    is_binary = study.samples.phenotype.is_binary
    return options.policy.requires_interaction_test and (order == 2 or not is_binary)


def create_screen_scorer(
    genotypes: PackedGenotypes, encodings: list[SampleEncoding], order: int
) -> ScreenScorer:
    """Return the scorer of `order`. Except for pairs, it requires one continuous residual."""
    if order == 2:
        return _create_pair_scorer(genotypes, encodings)
    (encoding,) = encodings
    assert encoding.residual_weights is not None
    return JointScorer(encoding.residual_weights)


def _create_pair_scorer(
    genotypes: PackedGenotypes, encodings: list[SampleEncoding]
) -> InteractionScorer:
    """Return the scorer of a search with one training set for each of `encodings`."""
    is_pooled = encodings[0].residual_weights is not None
    weights = np.array([compute_stratum_weights(encoding) for encoding in encodings])
    return InteractionScorer(weights, genotypes.code_to_genotype, is_pooled)


def fit_interaction_model(
    study: StudyData, executor: Executor, training_set: TrainingSet, trend_statistics: Float64Array
) -> InteractionModel:
    """Fit the covariates, then the main effects and, if tests are inflated, a polygenic score."""
    fitter = _ModelFitter(study, training_set.mask)
    covariates = study.samples.covariates[training_set.mask]
    with threadpool_limits(1):  # Multithreaded BLAS would change the last digits.
        base_design, terms = fit_covariate_design(covariates, fitter.phenotype)
        associated_variants = fitter.rank_associated_variants(trend_statistics)
        design, selected_rows = select_main_effects(
            base_design,
            fitter.read_genotypes(associated_variants),
            min(MAX_MAIN_EFFECT_P_VALUE, MAIN_EFFECT_ALPHA / len(study.variants)),
        )
        sampled_variants, pruned_variants = fitter.sample_variants()
        genome_map = fitter.genome_map.estimate_window(sampled_variants, fitter.compute_r_squared)
        encoding, grouping_error = fitter.encode_residuals(design)
        inflation = fitter.estimate_inflation(encoding, pruned_variants, genome_map)
        # The main effects absorb much of any population structure, so that the median pair can be
        # calibrated while the tail is not. The single variants still show that structure.
        trend_inflation = estimate_inflation(
            trend_statistics[pruned_variants] / chdtri(1, 0.5), MIN_POLYGENIC_VARIANTS
        )
        has_polygenic_score = len(pruned_variants) >= MIN_POLYGENIC_VARIANTS and (
            inflation > MIN_POLYGENIC_INFLATION or trend_inflation > MIN_POLYGENIC_TREND_INFLATION
        )
        if has_polygenic_score:
            # No variant is selected after this: with the score, it could recover the phenotype.
            score = fitter.predict_polygenic_score(executor, training_set, base_design)
            design = design.add_block(score[:, None])
            encoding, grouping_error = fitter.encode_residuals(design)
            inflation = fitter.estimate_inflation(encoding, pruned_variants, genome_map)
        # A product with a conditioned variant would be the interaction that is being tested.
        confounders = covariates.drop(columns=[*{*terms.collinear, *study.condition_columns}])
        is_linear = fitter.phenotype.type is PhenotypeType.QUANTITATIVE
        model_class = LinearRefitModel if is_linear else RefitModel
        return InteractionModel(
            model_class.from_design(design, confounders, training_set.mask),
            model_class.from_design(base_design, covariates[[]], training_set.mask),
            encoding,
            grouping_error,
            inflation,
            genome_map,
            terms,
            associated_variants[selected_rows],
            has_polygenic_score,
        )


def summarize_interaction_model(study: StudyData, model: InteractionModel) -> dict[str, Any]:
    """Log the full data's `model`, and return its entries of summary.json."""
    terms, variant_ids = model.covariate_terms, study.variants["id"]
    if terms.collinear:
        logger.warning(
            "These covariates are constant or collinear with earlier ones, and are excluded from "
            f"the null model: {', '.join(terms.collinear)}."
        )
    if uninformative_count := (model.refit_model.sample_patterns < 0).sum():
        logger.info(
            f"The null model determines the outcome of {uninformative_count:,} samples, as in a "
            "covariate level with one class. They do not contribute to the interaction tests."
        )
    excluded = {*terms.collinear, *study.condition_columns}
    null_model = {
        "covariates": [name for name in study.samples.covariates if name not in excluded],
        "splines": terms.nonlinear,
        "conditioned_variants": list(study.condition_columns.values()),
        "main_effects": variant_ids.iloc[model.main_effects].tolist(),
        "polygenic_score": model.has_polygenic_score,
        "ld_window": model.genome_map.window,
    }
    logger.info(f"Null model: {null_model}. Inflation of the pair statistics: {model.inflation:g}")
    return {"interaction_inflation": model.inflation, "null_model": null_model}


class _ModelFitter:
    """The steps of `fit_interaction_model` that read the genotypes of one training set."""

    def __init__(self, study: StudyData, training_mask: BoolArray) -> None:
        self._study, self._training_mask = study, training_mask
        self._reader = PackedGenotypeReader(study.genotypes)
        self.phenotype = study.samples.phenotype[training_mask]
        self.case_status = self.phenotype.case_status
        self.genome_map = study.genome_map
        self._genetic_variants = np.flatnonzero(~self.genome_map.is_factor)

    def read_genotypes(self, variant_indices: Int64Array) -> GenotypeMatrix:
        """Return the genotypes of the training samples."""
        return self._reader.read_genotypes(variant_indices).compress(self._training_mask, 1)

    def compute_r_squared(self, pairs: Int64Array) -> Float64Array:
        """Return the r² that cases and controls share, for each of `pairs` of variants."""
        variant_indices, rows = np.unique(pairs, return_inverse=True)
        genotypes = self.read_genotypes(variant_indices)
        return ld.compute_shared_r_squared(genotypes, rows.reshape(-1, 2), self.case_status)

    def rank_associated_variants(self, trend_statistics: Float64Array) -> Int64Array:
        """Return the variants with a small trend p-value, by decreasing statistic."""
        statistics = trend_statistics.round(6)
        candidates = np.flatnonzero(statistics > chdtri(1, MAX_CANDIDATE_P_VALUE))
        order = np.argsort(-statistics[candidates], kind="stable")
        return candidates[order[:MAX_MAIN_EFFECT_CANDIDATES]]

    def sample_variants(self) -> tuple[Int64Array, Int64Array]:
        """Return common variants spread over the genome, and an LD-pruned subset of them."""
        variants = _select_evenly(self._genetic_variants, 4 * MAX_SAMPLED_VARIANTS)
        genotypes = self.read_genotypes(variants)
        is_called = genotypes >= 0
        frequencies = genotypes.sum(1, where=is_called) / (2 * is_called.sum(1).clip(1))
        is_common = np.abs(frequencies - 0.5) <= 0.5 - MIN_SAMPLED_FREQUENCY
        rows = _select_evenly(np.flatnonzero(is_common), MAX_SAMPLED_VARIANTS)
        ld_sets = ld.find_variants_in_ld(genotypes[rows], MAX_PRUNED_R_SQUARED, self.case_status)
        index_rows = ld.clump_combinations(np.arange(len(rows))[:, None], ld_sets)
        return variants[rows], variants[rows[index_rows == np.arange(len(rows))]]

    def encode_residuals(self, design: NullDesign) -> tuple[SampleEncoding, float]:
        """Return the groups of the residuals of `design`, and their grouping error."""
        if not self.phenotype.is_binary:
            return group_residuals(design.fit.residuals, self._training_mask)
        strata = np.full(len(self._training_mask), -1)
        strata[self._training_mask], grouping_error = assign_risk_strata(design.fit.risks)
        return SampleEncoding(self._study.samples.phenotype.case_status, strata), grouping_error

    def estimate_inflation(
        self, encoding: SampleEncoding, pruned_variants: Int64Array, genome_map: GenomeMap
    ) -> float:
        """Return the inflation of the screen's statistics in distant pairs of `pruned_variants`."""
        genotypes = self._study.genotypes
        scorer = _create_pair_scorer(genotypes, [encoding])

        def compute_columns(batch: CandidateTable) -> dict[Column, Float64Array]:
            return {Column.INFLATION: compute_inflation_ratios(scorer.compute_statistics(batch))}

        request = SearchRequest(genotypes, SearchSpace((pruned_variants,)), 2, encoding)
        rows = CombinationSearch(request, RetainAllReducer(compute_columns)).run_inline(
            self._reader
        )
        is_distant = ~genome_map.is_within_window(rows.variant_indices)
        return estimate_inflation(rows[Column.INFLATION][is_distant])

    def predict_polygenic_score(
        self, executor: Executor, training_set: TrainingSet, base_design: NullDesign
    ) -> Float64Array:
        """Return the leave-one-out prediction of the residuals of `base_design`."""
        residuals = base_design.fit.residuals
        variants = _select_evenly(self._genetic_variants, polygenic.MAX_VARIANT_COUNT)
        blocks = np.array_split(variants, -(-len(variants) // polygenic.VARIANTS_PER_BLOCK))
        predictions = map_rows(
            executor,
            f"polygenic-{training_set.name}",
            training_set.format_title("Polygenic score"),
            partial(_predict_blocks, self._study.genotypes, blocks, self._training_mask, residuals),
            {"block_indices": np.arange(len(blocks))},
            0.1 + 3e-5 * len(residuals),
        )["predictions"]
        return polygenic.combine_predictions(predictions, residuals)


def _predict_blocks(
    genotypes: PackedGenotypes,
    blocks: list[Int64Array],
    training_mask: BoolArray,
    residuals: Float64Array,
    block_indices: Int64Array,
) -> NamedArrays:
    reader = PackedGenotypeReader(genotypes)
    predictions = [
        polygenic.predict_from_genotypes(
            reader.read_genotypes(blocks[index]).compress(training_mask, 1), residuals
        )
        for index in block_indices.tolist()
    ]
    return {"predictions": np.array(predictions)}


def _select_evenly(values: Int64Array, max_count: int) -> Int64Array:
    """Return at most `max_count` evenly spaced elements of `values`."""
    count = min(len(values), max_count)
    return values[np.arange(count) * len(values) // max(count, 1)]
