"""The base of the reducers that retain each training set's candidates, and the top-N rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.stats.candidate_table import CandidateTable, concatenate_tables

# The columns of the pruning thresholds: one for each list of retained rows.
CANDIDATE_LIST, TOP_N_LIST = range(2)


def compute_top_n_capacity(top_row_count: int) -> int:
    """Return the number of rows whose final p-values determine the best `top_row_count`."""
    return top_row_count and top_row_count + max(top_row_count // 2, 250)


class RankedList(NamedTuple):
    """The rows of one list in one training set, by decreasing ranking score."""

    row_indices: Int64Array
    ranking_scores: Float64Array
    capacity: int


@dataclass(frozen=True)
class RankedListReducer(ABC):
    """Retains the union of two bounded lists for each training set."""

    combination_count: int
    top_row_count: int
    """The number of rows of training set 0 that are reported even if not significant."""
    training_set_count: int

    @abstractmethod
    def rank_rows(self, rows: CandidateTable, training_set_index: int) -> list[RankedList]:
        """Return the candidate list and the top-N list of `training_set_index`."""

    @property
    def top_n_capacity(self) -> int:
        """The capacity of the top-N list."""
        return compute_top_n_capacity(self.top_row_count)

    @property
    def max_top_n_p_value(self) -> float:
        """A screening p-value that far more than `top_n_capacity` null rows reach."""
        return 32 * self.top_n_capacity / self.combination_count

    def compute_pruning_thresholds(self, merged: CandidateTable | None) -> Float64Array:
        """Return the ranking score required to enter each list, by `[training_set, list]`."""
        thresholds = np.full((self.training_set_count, 2), -np.inf)
        thresholds[bool(self.top_n_capacity) :, TOP_N_LIST] = np.inf
        if merged is None:
            return thresholds
        for training_set_index in range(self.training_set_count):
            for list_index, ranked in enumerate(self.rank_rows(merged, training_set_index)):
                if 0 < ranked.capacity == len(ranked.ranking_scores):
                    thresholds[training_set_index, list_index] = ranked.ranking_scores[-1]
        return thresholds

    def merge_results(self, parts: list[CandidateTable]) -> CandidateTable:
        """Return the rows of `parts` that are in a list, by training set and in file order."""
        rows = concatenate_tables(parts)
        keys = np.column_stack([rows.training_set_indices, rows.variant_indices])
        order = np.lexsort(keys.T[::-1])
        # Overlapping variant sets yield duplicate combinations.
        rows = rows.select_rows(order[np.diff(keys[order], axis=0, prepend=-1).any(1)])
        retained = [
            ranked.row_indices
            for training_set_index in range(self.training_set_count)
            for ranked in self.rank_rows(rows, training_set_index)
        ]
        return rows.select_rows(np.unique(np.concatenate(retained)))
