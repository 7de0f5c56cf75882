"""QMDR's score (Gui et al. 2013): the difference in mean residual between two groups of cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, Int64Array
from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.interaction_screen import STATISTIC_SCALE
from amdr_dask.stats.sample_encoding import StratumWeights
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.tables import ContingencyTables


@dataclass(frozen=True)
class TwoGroupScorer:
    """Compares the cells above a table's mean residual with the others, by a z-statistic."""

    stratum_weights: StratumWeights

    @property
    def score_bound(self) -> ScoreBound:
        return ScoreBound(BoundType.TWO_GROUP_STATISTIC, (STATISTIC_SCALE,), self.stratum_weights)

    def select_training_set(self, training_set_index: int) -> Self:
        return self

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        """Return the squared z-statistics, which `score_bound` bounds."""
        return self.score_tables(rows.tables, rows.training_set_indices) ** 2

    def _sum_cells(self, tables: ContingencyTables) -> tuple[Int64Array, Int64Array]:
        """Return the sample counts and the residual sums by `[row, cell]`."""
        residuals = self.stratum_weights[: tables.shape[1], :2].astype(np.int64)
        return tables.sum((1, 3), np.int64), np.einsum("rsck,sk->rc", tables, residuals)

    def compute_high_risk_mask(self, tables: ContingencyTables) -> BoolArray:
        """Return the cells whose mean residual exceeds that of their table, by `[row, cell]`."""
        counts, sums = self._sum_cells(tables)
        return sums * counts.sum(1, keepdims=True) > counts * sums.sum(1, keepdims=True)

    def _compute_z_scores(
        self, tables: ContingencyTables, high_risk_mask: BoolArray
    ) -> Float64Array:
        counts, sums = self._sum_cells(tables)
        sample_count, high_risk_count = counts.sum(1), counts.sum(1, where=high_risk_mask)
        excess = sums.sum(1, where=high_risk_mask) * sample_count - high_risk_count * sums.sum(1)
        variance = 1.0 * high_risk_count * (sample_count - high_risk_count) * sample_count
        return excess * np.sqrt(STATISTIC_SCALE / (variance.clip(1) * self.stratum_weights[0, 2]))

    def score_tables(
        self, tables: ContingencyTables, training_set_indices: NDArray[np.integer]
    ) -> Float64Array:
        """Return the z-statistic of each of `tables`."""
        return self._compute_z_scores(tables, self.compute_high_risk_mask(tables))

    def score_held_out_tables(
        self,
        training_tables: ContingencyTables,
        held_out_tables: ContingencyTables,
        training_set_indices: NDArray[np.integer],
    ) -> Float64Array:
        """Return the z-statistic in each fold, scaled so that their mean is that of all folds."""
        high_risk_mask = self.compute_high_risk_mask(training_tables)
        return self._compute_z_scores(held_out_tables, high_risk_mask) * np.sqrt(
            len(high_risk_mask)
        )
