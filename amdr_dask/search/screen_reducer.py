"""The reducer of a screen on grouped residuals: retains rows by their screening p-values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.search import candidate_reducer
from amdr_dask.search.ranked_lists import CANDIDATE_LIST, TOP_N_LIST, RankedList, RankedListReducer
from amdr_dask.search.reducers import SCORE_ROUNDING_ERROR
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.interaction_screen import ScreenScorer
from amdr_dask.stats.p_values import convert_to_chi_square
from amdr_dask.stats.score_bound import ScoreBound


@dataclass(frozen=True)
class ScreenReducer(RankedListReducer):
    """Ranks candidates by `MAX_SCREEN_SCORE`, and the top-N rows by `SCREEN_SCORE`."""

    scorer: ScreenScorer
    max_p_values: Float64Array
    """By training set, the largest screening p-value of a candidate."""

    @property
    def score_bound(self) -> ScoreBound:
        return self.scorer.score_bound

    @cached_property
    def _min_scores(self) -> Float64Array:
        """The fixed minimum score by `[training_set, list]`."""
        min_scores = self.compute_pruning_thresholds(None)
        min_scores[:, CANDIDATE_LIST] = convert_to_chi_square(self.max_p_values)
        min_scores[0, TOP_N_LIST] = convert_to_chi_square(self.max_top_n_p_value)
        return min_scores

    def compute_screening_thresholds(self, pruning_thresholds: Float64Array) -> Float64Array:
        min_scores = np.maximum(self._min_scores, pruning_thresholds)
        return min_scores.min(1, keepdims=True) - SCORE_ROUNDING_ERROR

    def reduce_batch(
        self, batch: CandidateTable, pruning_thresholds: Float64Array
    ) -> CandidateTable:
        min_scores = np.maximum(self._min_scores, pruning_thresholds)
        scores, max_scores = self.scorer.compute_screen_scores(batch, min_scores.min(1))
        min_scores = min_scores[batch.training_set_indices]
        rows = batch.drop_counts().add_columns(
            {Column.SCREEN_SCORE: scores, Column.MAX_SCREEN_SCORE: max_scores}
        )
        rows = rows.select_rows(
            (max_scores >= min_scores[:, CANDIDATE_LIST]) | (scores >= min_scores[:, TOP_N_LIST])
        )
        return replace(rows, variant_indices=np.sort(rows.variant_indices, axis=1))

    def rank_rows(self, rows: CandidateTable, training_set_index: int) -> list[RankedList]:
        in_training_set = rows.training_set_indices == training_set_index
        ranked_lists = []
        for column, min_score, capacity in zip(
            (Column.MAX_SCREEN_SCORE, Column.SCREEN_SCORE),
            self._min_scores[training_set_index],
            (2 * candidate_reducer.MAX_REPORTED_ROWS, self.top_n_capacity),
            strict=True,
        ):
            members = np.flatnonzero(in_training_set & (rows[column] >= min_score))
            members = members[np.argsort(-rows[column][members], kind="stable")[:capacity]]
            ranked_lists.append(RankedList(members, rows[column][members], capacity))
        return ranked_lists
