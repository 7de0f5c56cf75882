"""The screen of single variants and of orders above 2, for grouped continuous residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.kernels.statistics.residual_screen import compute_joint_screen_statistics
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.interaction_screen import SCORE_DECIMALS, STATISTIC_SCALE
from amdr_dask.stats.null_models.interaction_tests import build_model_design
from amdr_dask.stats.p_values import compute_chi_square_p_values, convert_to_chi_square
from amdr_dask.stats.sample_encoding import StratumWeights
from amdr_dask.stats.score_bound import ScoreBound


@dataclass(frozen=True)
class JointScorer:
    """Scores a table by the 1-df equivalent of the larger p-value of two tests: that of all cells,
    and that of the highest-order terms.
    """

    stratum_weights: StratumWeights

    @property
    def score_bound(self) -> ScoreBound:
        return ScoreBound(BoundType.JOINT_SCORE, (STATISTIC_SCALE,), self.stratum_weights)

    def select_training_set(self, training_set_index: int) -> Self:
        return self

    def compute_statistics(self, rows: CandidateTable) -> Float64Array:
        """Return the output of `compute_joint_screen_statistics` for `rows`."""
        statistics = np.empty((rows.order + 2, 2, len(rows)))
        compute_joint_screen_statistics(
            np.ascontiguousarray(rows.tables),
            self.stratum_weights,
            *build_model_design(3**rows.order),
            statistics,
        )
        return statistics

    def compute_screen_scores(
        self, rows: CandidateTable, min_scores: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        p_joint, *p_gains, p_interaction = compute_chi_square_p_values(
            *self.compute_statistics(rows).swapaxes(0, 1)
        )
        p_values = p_interaction, np.minimum(p_interaction, np.max(p_gains, axis=0))
        scores, max_scores = convert_to_chi_square(np.maximum(p_joint, p_values))
        return scores.round(SCORE_DECIMALS), max_scores.round(SCORE_DECIMALS)

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        return self.compute_screen_scores(rows, np.zeros(1))[0]
