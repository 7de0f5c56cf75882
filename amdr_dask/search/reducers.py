"""The reducer protocol, and the reducers that retain the top-scoring rows or all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.stats.candidate_table import CandidateTable, Column, concatenate_tables
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.scorers import Scorer

SCORE_ROUNDING_ERROR = 1e-6
"""The maximum amount by which rounding raises a score above its bound."""


class Reducer(Protocol):
    """An associative reduction that is independent of task order and of pruning thresholds."""

    @property
    def score_bound(self) -> ScoreBound:
        """The bound with which the backend screens tables."""

    def compute_pruning_thresholds(self, merged: CandidateTable | None) -> Float64Array:
        """Return thresholds that the final result is known to reach, given the rows `merged`.

        None gives the initial thresholds. Higher thresholds prune more tables.
        """

    def compute_screening_thresholds(self, pruning_thresholds: Float64Array) -> Float64Array:
        """Return the minimum value of `score_bound` by `[training_set, permutation]`."""

    def reduce_batch(
        self, batch: CandidateTable, pruning_thresholds: Float64Array
    ) -> CandidateTable:
        """Return the rows of `batch` that can be in the result, without references to `batch`."""

    def merge_results(self, parts: list[CandidateTable]) -> CandidateTable:
        """Merge results of `reduce_batch` or of `merge_results`."""


@dataclass(frozen=True)
class TopScoreReducer:
    """Retains the top-scoring row of each training set and permutation. File order breaks ties."""

    scorer: Scorer
    training_set_count: int = 1
    permutation_count: int = 1

    @property
    def score_bound(self) -> ScoreBound:
        return self.scorer.score_bound

    def compute_pruning_thresholds(self, merged: CandidateTable | None) -> Float64Array:
        top_scores = np.full((self.training_set_count, self.permutation_count), -np.inf)
        if merged is not None:
            top_scores.flat[self._compute_slots(merged)] = merged[Column.SCORE]
        return top_scores

    def compute_screening_thresholds(self, pruning_thresholds: Float64Array) -> Float64Array:
        return pruning_thresholds - SCORE_ROUNDING_ERROR

    def reduce_batch(
        self, batch: CandidateTable, pruning_thresholds: Float64Array
    ) -> CandidateTable:
        scores = self.scorer.score_rows(batch)
        slots, top_scores = self._compute_slots(batch), pruning_thresholds.flatten()
        np.maximum.at(top_scores, slots, scores)
        scored = batch.drop_counts().add_columns({Column.SCORE: scores})
        top_rows = scored.select_rows(scores >= top_scores[slots])
        return replace(top_rows, variant_indices=np.sort(top_rows.variant_indices, axis=1))

    def merge_results(self, parts: list[CandidateTable]) -> CandidateTable:
        rows = concatenate_tables(parts)
        slots = self._compute_slots(rows)
        order = np.lexsort((*rows.variant_indices.T[::-1], -rows[Column.SCORE], slots))
        return rows.select_rows(order[np.unique(slots[order], return_index=True)[1]])

    def _compute_slots(self, rows: CandidateTable) -> Int64Array:
        """Return each row's flat index into `[training_set, permutation]`."""
        training_set_indices = rows.training_set_indices.astype(np.int64)
        return training_set_indices * self.permutation_count + rows.permutation_indices


@dataclass(frozen=True)
class RetainAllReducer:
    """Retains every row, with the columns that `compute_columns` derives from its table."""

    compute_columns: Callable[[CandidateTable], dict[Column, Float64Array]]
    score_bound = ScoreBound()

    def compute_pruning_thresholds(self, merged: CandidateTable | None) -> Float64Array:
        return np.full((1, 1), -np.inf)

    def compute_screening_thresholds(self, pruning_thresholds: Float64Array) -> Float64Array:
        return pruning_thresholds

    def reduce_batch(
        self, batch: CandidateTable, pruning_thresholds: Float64Array
    ) -> CandidateTable:
        rows = batch.drop_counts().add_columns(self.compute_columns(batch))
        return rows.select_rows(np.arange(len(rows)))  # A copy: the backend reuses its buffers.

    def merge_results(self, parts: list[CandidateTable]) -> CandidateTable:
        return concatenate_tables(parts)
