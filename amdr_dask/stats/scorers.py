"""Scores by which MDR, WRSMDR and A-MDR rank contingency tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array
from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.sample_encoding import StratumWeights
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.tables import ContingencyTables, Statistic, compute_association_statistics

MIN_CELL_WEIGHT = 0.01
"""WRSMDR ignores a cell that contains less than this fraction of the samples."""


class Scorer(Protocol):
    """An exact score of contingency tables, and the bound on it that a backend screens with."""

    @property
    def score_bound(self) -> ScoreBound: ...

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        """Return the score of each of `rows`, whose table is counted in its training set."""

    def select_training_set(self, training_set_index: int) -> "Scorer":
        """Return the scorer for a search whose only training set is `training_set_index`."""


@dataclass(frozen=True)
class StatisticScorer:
    """Scores a table by its chi-square, odds ratio or relative risk."""

    statistic: Statistic

    @property
    def score_bound(self) -> ScoreBound:
        return ScoreBound(self.statistic.bound_type)

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        return compute_association_statistics(rows.tables).get_values(self.statistic)

    def select_training_set(self, training_set_index: int) -> "StatisticScorer":
        return self


@dataclass(frozen=True)
class JointEvidenceScorer:
    """Scores a table by the closed-form estimate of -ln `p_joint` for `statistic`."""

    statistic: Statistic

    @property
    def score_bound(self) -> ScoreBound:
        weight = self.statistic.selection_penalty_weight
        return ScoreBound(BoundType.APPROXIMATE_NEG_LOG_P, (weight,))

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        weight = self.statistic.selection_penalty_weight
        return compute_association_statistics(rows.tables, weight).approximate_neg_log_p

    def select_training_set(self, training_set_index: int) -> "JointEvidenceScorer":
        return self


def pool_strata(tables: NDArray[Any], stratum_weights: StratumWeights | None) -> NDArray[Any]:
    """Return the counts by `[row, cell, case_status]`, each sample weighted by its |residual|.

    The weights balance the strata between cases and controls (GMDR; Lou et al. 2007). Without
    `stratum_weights`, `tables` must have one stratum.
    """
    if stratum_weights is None:
        return tables[:, 0]
    weights = np.abs(stratum_weights[: tables.shape[1], :2]).astype(float)
    return np.einsum("rsck,sk->rck", tables, weights)


def _create_weighted_bound(
    bound_type: BoundType, constants: Any, stratum_weights: StratumWeights | None
) -> ScoreBound:
    bound = ScoreBound(bound_type, constants)
    return bound if stratum_weights is None else replace(bound, stratum_weights=stratum_weights)


@dataclass(frozen=True)
class BalancedAccuracyScorer:
    """MDR's score: balanced accuracy, with the full data's case ratio as the risk threshold.

    The class counts include samples with missing genotypes. Permutation within folds preserves
    them; otherwise they only weight the two classes of the search.
    """

    class_counts: NDArray[Any]
    """`[case_status]`: the controls and cases in the full data, weighted as by `pool_strata`."""
    training_class_counts: NDArray[Any]
    """`[training set, case_status]`."""
    stratum_weights: StratumWeights | None = None

    @cached_property
    def score_bound(self) -> ScoreBound:
        return _create_weighted_bound(
            BoundType.BALANCED_ACCURACY, self.training_class_counts, self.stratum_weights
        )

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        return self.score_tables(rows.tables, rows.training_set_indices)

    def score_tables(
        self, tables: ContingencyTables, training_set_indices: NDArray[np.integer]
    ) -> Float64Array:
        """Return the accuracy of each of `tables` in its training set."""
        return _compute_balanced_accuracy(
            pool_strata(tables, self.stratum_weights),
            self.compute_high_risk_mask(tables),
            self.training_class_counts[training_set_indices],
        )

    def select_training_set(self, training_set_index: int) -> "BalancedAccuracyScorer":
        selected_counts = self.training_class_counts[training_set_index : training_set_index + 1]
        return replace(self, training_class_counts=selected_counts)

    def compute_high_risk_mask(self, tables: ContingencyTables) -> BoolArray:
        """Return the high-risk cells, `[row, cell]`. Tied and empty cells are high risk."""
        control_count, case_count = self.class_counts
        counts = pool_strata(tables, self.stratum_weights)
        return counts[..., 1] * control_count >= counts[..., 0] * case_count

    def score_held_out_tables(
        self,
        training_tables: ContingencyTables,
        held_out_tables: ContingencyTables,
        training_set_indices: NDArray[np.integer],
    ) -> Float64Array:
        """Return the accuracy on `held_out_tables` of the high-risk cells of `training_tables`."""
        return _compute_balanced_accuracy(
            pool_strata(held_out_tables, self.stratum_weights),
            self.compute_high_risk_mask(training_tables),
            self.class_counts - self.training_class_counts[training_set_indices],
        )


@dataclass(frozen=True)
class WeightedRiskScorer:
    """WRSMDR's score: the sum of the cells' fold risks, weighted by cell frequency."""

    prevalence: float
    stratum_weights: StratumWeights | None = None
    class_scales: tuple[float, float] = (1.0, 1.0)
    """Converts the weighted controls and cases of `pool_strata` to the scale of sample counts."""

    @property
    def score_bound(self) -> ScoreBound:
        constants = self.prevalence, *self.class_scales
        return _create_weighted_bound(BoundType.WEIGHTED_RISK, constants, self.stratum_weights)

    def score_rows(self, rows: CandidateTable) -> Float64Array:
        return self.score_tables(rows.tables)

    def score_tables(self, tables: ContingencyTables) -> Float64Array:
        """Return the weighted risk score of each of `tables`."""
        fold_risks, weights = self.compute_cell_risks(tables)
        terms = np.maximum(fold_risks, 1 / fold_risks) * weights * (weights >= MIN_CELL_WEIGHT)
        # Summing in sorted order makes tables that differ only in cell order tie exactly.
        return np.sort(terms).sum(1)

    def select_training_set(self, training_set_index: int) -> "WeightedRiskScorer":
        return self

    def compute_cell_risks(self, tables: ContingencyTables) -> tuple[Float64Array, Float64Array]:
        """Return each cell's fold risk, P(D|G) / K, and weight. An empty cell has fold risk 1."""
        counts = pool_strata(tables, self.stratum_weights) * self.class_scales
        controls, cases = counts[..., 0], counts[..., 1]
        control_totals, case_totals = controls.sum(1, keepdims=True), cases.sum(1, keepdims=True)
        pseudocounts = 0.5 * ((controls == 0) | (cases == 0))
        # P(G|case), P(G|control) and P(G), each multiplied by case_totals * control_totals.
        case_likelihoods = (cases + pseudocounts) * control_totals
        control_likelihoods = (controls + pseudocounts) * case_totals
        marginals = self.prevalence * case_likelihoods + (1 - self.prevalence) * control_likelihoods
        is_defined = (controls + cases > 0) & (control_totals * case_totals > 0)
        fold_risks = np.divide(
            case_likelihoods, marginals, out=np.ones(marginals.shape), where=is_defined
        )
        return fold_risks, (controls + cases) / np.maximum(control_totals + case_totals, 1)


def _compute_balanced_accuracy(
    counts: NDArray[Any], high_risk_mask: BoolArray, class_counts: NDArray[Any]
) -> Float64Array:
    """Return each row's balanced accuracy; a sample with a missing genotype is 0.5 correct."""
    # Per class, the count in high-risk cells minus the count in low-risk cells.
    net_controls, net_cases = (
        ((2 * high_risk_mask - 1) * counts[..., case_status]).sum(1) for case_status in (0, 1)
    )
    numerators = net_cases * class_counts[:, 0] - net_controls * class_counts[:, 1]
    return 0.5 + numerators / (4 * class_counts.prod(1).clip(1))
