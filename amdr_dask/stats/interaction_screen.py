"""The interaction screen of pairs: score tests on residuals that are constant within groups."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from scipy.special import chdtri

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.kernels.bound_types import RESIDUAL_SCALE, VARIANCE_SCALE, BoundType
from amdr_dask.kernels.statistics import interaction_screen as kernels
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.p_values import (
    combine_p_values,
    compute_chi_square_p_values,
    convert_to_chi_square,
)
from amdr_dask.stats.sample_encoding import StratumWeights
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.scorers import Scorer

MIN_INFLATION_PAIR_COUNT = 1000
STATISTIC_SCALE = VARIANCE_SCALE / RESIDUAL_SCALE**2
"""Converts `residual² / variance` from the fixed-point units of the stratum weights."""
SCORE_DECIMALS = 6
"""Scores are rounded, so that tables that differ only in the order of their cells tie."""


class ScreenScorer(Scorer, Protocol):
    """A scorer whose scores are 1-df chi-square equivalents of screening p-values."""

    def compute_screen_scores(
        self, rows: CandidateTable, min_scores: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return the values of `Column.SCREEN_SCORE` and of `Column.MAX_SCREEN_SCORE`.

        A score below `min_scores[training_set]` may be returned as 0.
        """


@dataclass(frozen=True)
class InteractionScorer:
    """Scores a pair by the 1-df chi-square equivalent of its screening p-value.

    No such score exceeds the gain statistic that the backend computes as `score_bound`.
    """

    stratum_weights: StratumWeights
    """By training set."""
    code_to_genotype: GenotypeMatrix
    is_pooled: bool = False
    """Whether the groups are those of continuous residuals, with one variance."""

    @property
    def score_bound(self) -> ScoreBound:
        return ScoreBound(BoundType.INTERACTION_GAIN, (STATISTIC_SCALE,), self.stratum_weights)

    def select_training_set(self, training_set_index: int) -> Self:
        return replace(self, stratum_weights=self.stratum_weights[[training_set_index]])

    def compute_statistics(
        self, rows: CandidateTable, min_scores: Float64Array | None = None
    ) -> Float64Array:
        """Return the output of `compute_screen_statistics` for `rows`."""
        statistics = np.empty((5, len(rows)))
        kernels.compute_screen_statistics(
            np.ascontiguousarray(rows.tables),
            self.code_to_genotype[rows.variant_indices],
            self.stratum_weights,
            self.is_pooled,
            np.ascontiguousarray(rows.training_set_indices),
            np.zeros(len(self.stratum_weights)) if min_scores is None else min_scores,
            statistics,
        )
        return statistics

    def compute_screen_scores(
        self, rows: CandidateTable, min_scores: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        statistics = self.compute_statistics(rows, min_scores)
        scores = compute_interaction_scores(statistics)
        return scores, np.maximum(scores, compute_gain_scores(statistics))

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        return compute_interaction_scores(self.compute_statistics(rows))


def compute_interaction_scores(statistics: Float64Array) -> Float64Array:
    """Return the scores for the combination of the genotypic and the additive test."""
    df = statistics[kernels.GENOTYPIC_DF]
    p_values = combine_p_values(
        compute_chi_square_p_values(statistics[kernels.GENOTYPIC], df),
        compute_chi_square_p_values(statistics[kernels.ADDITIVE], np.minimum(df, 1)),
    )
    return convert_to_chi_square(p_values).round(SCORE_DECIMALS)


def compute_gain_scores(statistics: Float64Array) -> Float64Array:
    """Return the scores for adding the other variant to the better variant of each pair."""
    p_values = compute_chi_square_p_values(statistics[kernels.GAIN], statistics[kernels.GAIN_DF])
    return convert_to_chi_square(p_values).round(SCORE_DECIMALS)


def compute_inflation_ratios(statistics: Float64Array) -> Float64Array:
    """Return each genotypic statistic divided by its null median; NaN if it has no df."""
    medians = np.append(np.nan, chdtri(np.arange(1, 5), 0.5))
    return statistics[kernels.GENOTYPIC] / medians[statistics[kernels.GENOTYPIC_DF].astype(int)]


def estimate_inflation(ratios: Float64Array, min_count: int = MIN_INFLATION_PAIR_COUNT) -> float:
    """Return a lower confidence limit, at least 1, of the median of the inflation `ratios`.

    It is 1 with fewer than `min_count` ratios, most of which could be proxies of a true effect.
    """
    ratios = ratios[~np.isnan(ratios)]
    if len(ratios) < min_count:
        return 1.0
    return max(1.0, round(float(np.quantile(ratios, 0.5 - 1 / np.sqrt(len(ratios)))), 6))
