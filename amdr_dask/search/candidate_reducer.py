"""A-MDR's reducer: retains the combinations that can be significant, and the top-N others.

At most `MAX_REPORTED_ROWS` rows are reported, so no p-value above
`MAX_REPORTED_ROWS * fdr / combination_count` can be significant. A row is a candidate if neither
the bound on its `p_joint` nor its interaction tests exceed that limit. The limit is known before
the scan, so no combination is scanned twice.
"""

import math
from dataclasses import dataclass

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.search.ranked_lists import CANDIDATE_LIST, TOP_N_LIST, RankedList, RankedListReducer
from amdr_dask.settings import AnalysisPolicy
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.fdr import compute_q_values
from amdr_dask.stats.null_models.interaction_tests import (
    compute_interaction_p_values,
    prefilter_nested_tests,
)
from amdr_dask.stats.null_models.stratified import StratifiedNullModel
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.tables import ContingencyTables, Statistic, sort_variant_axes

MAX_REPORTED_ROWS = 100_000
LOG_PREFACTOR = 1.5
"""The typical excess of -ln `p_joint` over `approximate_neg_log_p`, in the tail."""
MIN_DENSE_EXPECTED_COUNT = 10
DENSE_MARGIN = 2.0
"""The margin above `LOG_PREFACTOR` for a single variant whose 2x2 table has expected counts of
at least `MIN_DENSE_EXPECTED_COUNT`."""
MARGINS = (5.0, 5.5, 7.0, 7.5, 11.0)
"""By order, the maximum assumed excess of -ln `p_joint` over `approximate_neg_log_p`."""
BALANCED_MARGINS = (5.0, 5.0, 5.0, 5.0, 8.0)
"""The margins for scanning a balanced study, whose null distributions are not skewed."""
RATIO_MARGIN = 10.0
"""The margin for the odds ratio and the relative risk, at every order."""
PUBLISHED_ALPHA = 0.05


@dataclass(frozen=True)
class CandidateReducer(RankedListReducer):
    """Ranks rows by the estimate of -ln `p_joint`, capped by -ln p of their interaction tests.

    `MAX_NEG_LOG_P` and `INTERACTION_NEG_LOG_P` are infinite if no interaction test applies.
    """

    null_model: StratifiedNullModel
    order: int
    statistic: Statistic
    fdr: float
    policy: AnalysisPolicy
    uses_permutation_p_values: bool
    """Whether `p_joint` comes from permutations, for which no margin holds."""

    @property
    def score_bound(self) -> ScoreBound:
        return self.null_model.get_score_bound(self.statistic)

    @property
    def tests_interaction(self) -> bool:
        """Whether a significant row must pass an interaction test."""
        return self.order > 1 and self.policy.requires_interaction_test

    @property
    def _margin(self) -> float:
        """The maximum assumed excess of -ln `p_joint` over `approximate_neg_log_p`."""
        if self.uses_permutation_p_values:
            return math.inf
        return MARGINS[self.order - 1] if self.statistic is Statistic.CHI_SQUARE else RATIO_MARGIN

    @property
    def _scan_margin(self) -> float:
        is_exact_chi_square = (
            self.statistic is Statistic.CHI_SQUARE and not self.uses_permutation_p_values
        )
        if self.null_model.is_balanced and is_exact_chi_square:
            return BALANCED_MARGINS[self.order - 1]
        return self._margin

    @property
    def _max_p_value(self) -> float:
        """The largest p-value that can be significant or enter the score."""
        reported_fraction = MAX_REPORTED_ROWS / self.combination_count
        max_p_value = self.fdr * min(1.0, reported_fraction)
        if self.policy.controls_score_fdr:
            return max_p_value
        return max(max_p_value, min(PUBLISHED_ALPHA, reported_fraction))

    def compute_screening_thresholds(self, pruning_thresholds: Float64Array) -> Float64Array:
        return self._compute_min_estimates(pruning_thresholds).min(1, keepdims=True) - 0.01

    def _compute_min_estimates(self, pruning_thresholds: Float64Array) -> Float64Array:
        """Return the minimum `approximate_neg_log_p` by `[training_set, list]`."""
        minimums = [-math.log(self._max_p_value) - self._scan_margin] * 2
        if self.top_n_capacity:
            fraction = self.max_top_n_p_value
            top_n_minimum = -math.log(fraction) - LOG_PREFACTOR if fraction < 1 else -math.inf
            minimums[TOP_N_LIST] = min(minimums[TOP_N_LIST], top_n_minimum)
        return np.maximum(minimums, pruning_thresholds - LOG_PREFACTOR - 1e-9)

    def _estimate_neg_log_p(self, tables: ContingencyTables) -> Float64Array:
        weight = self.statistic.selection_penalty_weight
        return self.null_model.compute_statistics(tables, weight).approximate_neg_log_p

    def reduce_batch(
        self, batch: CandidateTable, pruning_thresholds: Float64Array
    ) -> CandidateTable:
        min_estimates = self._compute_min_estimates(pruning_thresholds).min(1)
        estimates = self._estimate_neg_log_p(batch.tables)
        rows = np.flatnonzero(estimates >= min_estimates[batch.training_set_indices] - 1e-6)
        if self.tests_interaction:
            rows = self._prefilter_rows(batch, rows, pruning_thresholds)
        # With the variants in file order, even the rounding is independent of the packed order.
        tables, variant_indices = sort_variant_axes(batch.tables[rows], batch.variant_indices[rows])
        neg_log_p = np.full((2, len(rows)), np.inf)
        if self.tests_interaction:
            p_interaction, p_gain = compute_interaction_p_values(tables)
            neg_log_p = -np.log([np.minimum(p_gain, p_interaction), p_interaction])
        return CandidateTable(
            variant_indices,
            batch.training_set_indices[rows],
            batch.permutation_indices[rows],
            tables,
            {
                Column.APPROXIMATE_NEG_LOG_P: self._estimate_neg_log_p(tables),
                Column.MAX_NEG_LOG_P: neg_log_p[0],
                Column.INTERACTION_NEG_LOG_P: neg_log_p[1],
            },
        )

    def _prefilter_rows(
        self, batch: CandidateTable, rows: Int64Array, pruning_thresholds: Float64Array
    ) -> Int64Array:
        """Return those of `rows` whose interaction tests can reach `pruning_thresholds`."""
        max_p_gain = np.minimum(self._max_p_value, np.exp(-pruning_thresholds[:, CANDIDATE_LIST]))
        max_p_interaction = np.maximum(
            max_p_gain, np.exp(-pruning_thresholds[:, TOP_N_LIST].clip(0))
        )
        retained = []
        for index in range(self.training_set_count):
            members = rows[batch.training_set_indices[rows] == index]
            passing = prefilter_nested_tests(
                batch.tables[members], max_p_gain[index], max_p_interaction[index]
            )
            retained.append(members[passing])
        return np.concatenate(retained)

    def rank_rows(self, rows: CandidateTable, training_set_index: int) -> list[RankedList]:
        initial_thresholds = self.compute_pruning_thresholds(None)
        min_estimates = self._compute_min_estimates(initial_thresholds)[training_set_index]
        estimates = rows[Column.APPROXIMATE_NEG_LOG_P]
        in_training_set = rows.training_set_indices == training_set_index

        def rank_members(column: Column, is_eligible: np.ndarray, capacity: int) -> RankedList:
            members = np.flatnonzero(is_eligible & in_training_set)
            scores = np.minimum(rows[column][members], estimates[members] + LOG_PREFACTOR)
            order = np.lexsort((-estimates[members], -scores))[:capacity]
            return RankedList(members[order], scores[order], capacity)

        is_candidate = (rows[Column.MAX_NEG_LOG_P] >= -math.log(self._max_p_value)) & (
            estimates >= min_estimates[CANDIDATE_LIST]
        )
        return [
            rank_members(Column.MAX_NEG_LOG_P, is_candidate, 2 * MAX_REPORTED_ROWS),
            rank_members(
                Column.INTERACTION_NEG_LOG_P,
                estimates >= min_estimates[TOP_N_LIST],
                0 if training_set_index else self.top_n_capacity,
            ),
        ]

    def select_rows_for_exact_test(
        self, rows: CandidateTable, training_set_index: int
    ) -> Int64Array:
        """Return the indices of the rows of `training_set_index` that need an exact p-value.

        These are the top-N rows, and the candidates whose lower bound on p passes
        Benjamini-Hochberg at `self.fdr`. Without FDR control of the score, all candidates do.
        """
        candidates, top_n = (
            ranked.row_indices for ranked in self.rank_rows(rows, training_set_index)
        )
        estimates = rows[Column.APPROXIMATE_NEG_LOG_P][candidates]
        # The scan's threshold is far below the final one. This one is not, so widen the margin.
        margins = np.full(len(candidates), 1.3 * self._margin)
        if self.order == 1 and not self.uses_permutation_p_values:
            # No interaction test filters single variants, so the wide margin would select them all.
            is_dense = self._compute_min_expected_counts(rows.tables[candidates]) >= (
                MIN_DENSE_EXPECTED_COUNT
            )
            dense_margins = np.minimum(estimates / 2, LOG_PREFACTOR) + DENSE_MARGIN
            margins = np.where(is_dense, dense_margins, margins)
        max_neg_log_p = np.minimum(rows[Column.MAX_NEG_LOG_P][candidates], estimates + margins)
        min_q_values = compute_q_values(np.exp(-max_neg_log_p), self.combination_count)
        is_required = (min_q_values <= self.fdr) | (not self.policy.controls_score_fdr)
        return np.union1d(candidates[is_required], top_n)

    def _compute_min_expected_counts(self, tables: ContingencyTables) -> Float64Array:
        """Return the smallest expected count of each 2x2 risk table, summed over strata."""
        risk_tables = self.null_model.compute_statistics(tables).risk_tables
        _, high_risk_count, case_count, sample_count = risk_tables.transpose(1, 0, 2)
        min_risk_group = np.minimum(high_risk_count, sample_count - high_risk_count)
        min_class = np.minimum(case_count, sample_count - case_count)
        return (min_risk_group * min_class / sample_count.clip(1)).sum(1)
