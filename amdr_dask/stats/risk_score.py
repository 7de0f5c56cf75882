"""A-MDR's risk score: term selection, and each sample's count of high-risk cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.stats.fdr import compute_q_values
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.null_models.residual import ResidualNullModel
from amdr_dask.stats.phenotype import compute_normal_scores
from amdr_dask.stats.population.ld import clump_combinations, find_variants_in_ld
from amdr_dask.stats.roc import compute_auc
from amdr_dask.stats.score_metrics import compute_signed_r2
from amdr_dask.stats.term_scores import compute_term_scores


@dataclass(frozen=True)
class TermCandidates:
    """The candidate terms of one order, by ascending p-value."""

    variant_indices: Int64Array
    """`[row, order]`: row indices into the genotype matrix."""
    p_values: Float64Array
    interaction_mask: BoolArray
    """Whether each row is significant by `p_interaction`, and not only by `p_gain`."""
    combination_count: float
    """The number of tests in the FDR correction."""


@dataclass(frozen=True)
class FittedTerm:
    """One term of the risk score: row `row_index` of `candidates_by_order[candidates_index]`."""

    candidates_index: int
    row_index: int
    high_risk_mask: BoolArray
    mean_score: float
    """The term's mean in the training set, which is the score of a missing genotype."""
    p_call_rate: float
    """The p-value for a call rate that is independent of the phenotype."""


def compute_pruned_q_values(
    candidates_by_order: list[TermCandidates], training_genotypes: GenotypeMatrix, fdr: float
) -> list[Float64Array]:
    """Return each candidate's q-value after pruning, or infinity if it is ineligible.

    Pruning keeps one combination per LD clump, and removes a combination that is not an
    interaction if all its variants are order-1 candidates. A q-value above `fdr` is ineligible.
    """
    variants_in_ld = find_variants_in_ld(training_genotypes)
    main_effect_variants = [
        candidates.variant_indices[:, 0]
        for candidates in candidates_by_order
        if candidates.variant_indices.shape[1] == 1
    ]
    q_values_by_order = []
    for candidates in candidates_by_order:
        has_only_main_effects = np.isin(candidates.variant_indices, main_effect_variants).all(1)
        rows = np.flatnonzero(~has_only_main_effects | candidates.interaction_mask)
        index_rows = clump_combinations(candidates.variant_indices[rows], variants_in_ld)
        rows = rows[index_rows == np.arange(len(rows))]
        q_values = np.full(len(candidates.p_values), np.inf)
        q_values[rows] = compute_q_values(candidates.p_values[rows], candidates.combination_count)
        q_values_by_order.append(np.where(q_values <= fdr, q_values, np.inf))
    return q_values_by_order


def fit_risk_score(
    candidates_by_order: list[TermCandidates],
    q_values_by_order: list[Float64Array],
    genotypes: GenotypeMatrix,
    null_model: NullModel,
) -> tuple[list[FittedTerm], float | None, Float64Array]:
    """Add terms by ascending q-value, up to the threshold `alpha` that maximizes the training fit.

    Return the terms, `alpha` (None without terms) and the score of every sample. Samples outside
    the training set of `null_model` are scored, but their phenotypes are not used.
    """
    training_mask = null_model.training_mask
    responses, measure_fit = _create_training_objective(null_model)
    # Normal scores keep one outlier with a missing genotype from deciding the call rate's test.
    ranked_responses = compute_normal_scores(responses)
    queue = sorted(
        (float(q_values[row_index]), candidates_index, int(row_index))
        for candidates_index, q_values in enumerate(q_values_by_order)
        for row_index in np.flatnonzero(np.isfinite(q_values))
    )
    terms: list[FittedTerm] = []
    scores = np.zeros(len(training_mask))
    best_fit, best_term_count, alpha, best_scores = -np.inf, 0, None, scores
    for term_count, (q_value, candidates_index, row_index) in enumerate(queue, 1):
        members = genotypes[candidates_by_order[candidates_index].variant_indices[row_index]]
        high_risk_mask = null_model.find_high_risk_cells(members, np.arange(len(members))[None])[0]
        term_scores = compute_term_scores(members, high_risk_mask.astype(float), np.nan)
        is_called = ~np.isnan(term_scores[training_mask])
        mean_score = float(np.nansum(term_scores[training_mask]) / max(is_called.sum(), 1))
        call_rate_r2 = abs(compute_signed_r2(is_called.astype(float), ranked_responses))
        p_call_rate = float(chdtrc(1, len(is_called) * call_rate_r2))
        terms.append(
            FittedTerm(candidates_index, row_index, high_risk_mask, mean_score, p_call_rate)
        )
        scores = scores + np.nan_to_num(term_scores, nan=mean_score)
        # Terms with equal q-values enter together.
        if term_count == len(queue) or queue[term_count][0] > q_value:
            fit = measure_fit(scores[training_mask])
            if fit > best_fit:
                best_fit, best_term_count, alpha, best_scores = fit, term_count, q_value, scores
    return terms[:best_term_count], alpha, best_scores


def _create_training_objective(
    null_model: NullModel,
) -> tuple[Float64Array, Callable[[Float64Array], float]]:
    """Return the training samples' responses, and the function that `alpha` maximizes.

    They are the case status and the AUC within strata, or the residuals and the signed R².
    """
    if isinstance(null_model, ResidualNullModel):
        residuals = null_model.score_test.residuals
        return residuals, lambda scores: compute_signed_r2(scores, residuals)
    encoding, training_mask = null_model.get_sample_encoding(), null_model.training_mask
    case_status, strata = encoding.case_status[training_mask], encoding.strata[training_mask]
    return case_status.astype(float), lambda scores: compute_auc(scores, case_status, strata)
