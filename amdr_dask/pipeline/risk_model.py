"""Fits A-MDR's risk score in each training set, and cross-validates the complete procedure."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from amdr_dask.array_types import Float64Array, NamedArrays
from amdr_dask.execution.phase import Executor, Phase
from amdr_dask.pipeline.multiple_testing import Ranking, sort_by_p_value
from amdr_dask.pipeline.ranking import ScanOutcome
from amdr_dask.pipeline.scan_result import build_scan_result
from amdr_dask.pipeline.score_evaluation import add_score_evaluation
from amdr_dask.pipeline.study import StudyData
from amdr_dask.results.model import Model, Term
from amdr_dask.results.result import Result
from amdr_dask.search import candidate_reducer
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.risk_score import TermCandidates, compute_pruned_q_values, fit_risk_score

logger = logging.getLogger(__name__)

CALL_RATE_ALPHA = 0.05
"""The family-wise level of the test for call rates that depend on the phenotype."""


def build_risk_model_result(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    outcomes: list[ScanOutcome],
) -> Result:
    """Return the result of `amdr run`. `outcomes` has the full data first, and then each fold."""
    null_models = [outcome.training_set.null_model for outcome in outcomes]
    task = _RiskScoreTask(
        study.genotypes,
        null_models,
        [_select_term_candidates(study, options, outcome.rankings) for outcome in outcomes],
        options.fdr if options.policy.controls_score_fdr else None,
    )
    indices = range(len(null_models))
    fitted = executor.run_phase(
        Phase("score", "Risk score", task, lambda: ((index, 1) for index in indices), len(indices))
    )
    task_order = np.argsort(fitted["training_set_index"])
    scores, alpha = fitted["scores"][task_order], float(fitted["alpha"][task_order[0]])
    term_variants = [
        tuple(row[:order])
        for row, order in zip(
            fitted["term_variants"].tolist(), fitted["term_orders"].tolist(), strict=True
        )
    ]
    _warn_about_call_rates(study, term_variants, fitted["term_call_rate_p_values"])
    model = _build_model(study, term_variants, fitted, alpha)
    outcome = replace(outcomes[0], rankings=_mark_terms(outcomes[0].rankings, term_variants))
    result = build_scan_result(study, options, executor, outcome)
    training_sets = [each.training_set for each in outcomes]
    return add_score_evaluation(result, study, model, training_sets, scores)


def _select_term_candidates(
    study: StudyData, options: AnalysisOptions, rankings: dict[int, Ranking]
) -> list[TermCandidates]:
    """Return the rows of each order and family that may enter the score, by `p_score`."""
    controls_fdr, candidates = options.policy.controls_score_fdr, []
    for order in rankings if controls_fdr else study.combination_counts:
        rows = sort_by_p_value(rankings[order].rows, Column.P_SCORE)
        is_eligible = (
            rows[Column.Q_SCORE] <= options.fdr
            if controls_fdr
            else rows[Column.P] <= candidate_reducer.PUBLISHED_ALPHA
        )
        rows = rows.select_rows(np.flatnonzero(is_eligible)[: candidate_reducer.MAX_REPORTED_ROWS])
        for family, test_count in enumerate(rankings[order].family_sizes):
            members = rows.select_rows(rows[Column.FAMILY] == family)
            candidates.append(
                TermCandidates(
                    members.variant_indices,
                    members[Column.P_SCORE],
                    (members[Column.Q] <= options.fdr) | (order == 1),
                    test_count,
                )
            )
    return candidates


@dataclass(frozen=True)
class _RiskScoreTask:
    """Fits the score of one training set. Only training set 0 returns its terms."""

    genotypes: PackedGenotypes
    null_models: list[NullModel]
    candidates: list[list[TermCandidates]]
    """By training set, and by order and family."""
    fdr: float | None
    """None admits terms by their unadjusted p-values, without LD pruning."""

    def __call__(self, training_set_index: int) -> NamedArrays:
        candidates = self.candidates[training_set_index]
        null_model = self.null_models[training_set_index]
        variant_indices = np.unique(
            np.concatenate([group.variant_indices.ravel() for group in candidates])
        )
        genotypes = PackedGenotypeReader(self.genotypes).read_genotypes(variant_indices)
        local_candidates = [
            replace(group, variant_indices=np.searchsorted(variant_indices, group.variant_indices))
            for group in candidates
        ]
        entry_thresholds = [group.p_values for group in candidates]
        if self.fdr is not None:
            training_genotypes = genotypes.compress(null_model.training_mask, 1)
            entry_thresholds = compute_pruned_q_values(
                local_candidates, training_genotypes, self.fdr
            )
        terms, alpha, scores = fit_risk_score(
            local_candidates, entry_thresholds, genotypes, null_model
        )
        terms = [] if training_set_index else terms
        max_order = candidates[-1].variant_indices.shape[1]
        orders = np.zeros(len(terms), np.int64)
        term_variants = np.zeros((len(terms), max_order), np.int64)
        high_risk_masks = np.zeros((len(terms), 3**max_order), bool)
        for index, term in enumerate(terms):
            combination = candidates[term.candidates_index].variant_indices[term.row_index]
            orders[index] = len(combination)
            term_variants[index, : len(combination)] = combination
            high_risk_masks[index, : len(term.high_risk_mask)] = term.high_risk_mask
        return {
            "training_set_index": np.array([training_set_index]),
            "scores": scores[None],
            "alpha": np.array([np.nan if alpha is None else alpha]),
            "term_orders": orders,
            "term_variants": term_variants,
            "term_high_risk_masks": high_risk_masks,
            "term_mean_scores": np.array([term.mean_score for term in terms], float),
            "term_call_rate_p_values": np.array([term.p_call_rate for term in terms], float),
        }


def _build_model(
    study: StudyData, term_variants: list[tuple[int, ...]], fitted: NamedArrays, alpha: float
) -> Model:
    variant_indices = sorted({variant for combination in term_variants for variant in combination})
    model_indices = {variant: index for index, variant in enumerate(variant_indices)}
    terms = tuple(
        Term(
            tuple(model_indices[variant] for variant in combination),
            tuple(cell_values[: 3 ** len(combination)]),
            mean_score,
        )
        for combination, cell_values, mean_score in zip(
            term_variants,
            fitted["term_high_risk_masks"].astype(float).tolist(),
            fitted["term_mean_scores"].tolist(),
            strict=True,
        )
    )
    variants = study.describe_variants(variant_indices)
    return Model("amdr", variants, terms, alpha=alpha if terms else None)


def _warn_about_call_rates(
    study: StudyData, term_variants: list[tuple[int, ...]], p_values: Float64Array
) -> None:
    names = [
        " × ".join(study.variants["id"].iloc[list(term_variants[index])])
        for index in np.flatnonzero(p_values * len(p_values) < CALL_RATE_ALPHA)
    ]
    if names:
        logger.info(f"Terms whose call rate depends on the phenotype: {'; '.join(names)}")
        dependence = (
            "differs between cases and controls"
            if study.samples.phenotype.is_binary
            else "depends on the phenotype"
        )
        logger.warning(
            f"The call rate {dependence} for {len(names):,} of the score's terms, first "
            f"{names[0]}. That can be a batch effect; run.log lists the terms."
        )


def _mark_terms(
    rankings: dict[int, Ranking], term_variants: list[tuple[int, ...]]
) -> dict[int, Ranking]:
    """Return `rankings` with the column `IN_SCORE`."""
    terms, marked = set(term_variants), {}
    for order, ranking in rankings.items():
        in_score = [tuple(row) in terms for row in ranking.rows.variant_indices.tolist()]
        rows = ranking.rows.add_columns({Column.IN_SCORE: np.array(in_score)})
        marked[order] = replace(ranking, rows=rows)
    return marked
