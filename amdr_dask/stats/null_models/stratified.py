"""The null model of a binary phenotype: case status is exchangeable within covariate strata."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int8Array, Int64Array
from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.stats import roc
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.null_models.exact_test import compute_exact_p_values
from amdr_dask.stats.null_models.interaction_tests import compute_interaction_p_values
from amdr_dask.stats.null_models.protocol import PValues
from amdr_dask.stats.p_values import round_p_values
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.tables import (
    ContingencyTables,
    Statistic,
    TableStatistics,
    build_contingency_tables,
    compute_association_statistics,
    count_group_sizes,
)

MIN_BALANCED_CLASS_SIZE = 250
MIN_BALANCED_CLASS_FRACTION = 0.3


@dataclass(frozen=True)
class StratifiedNullModel:
    """Implements `NullModel`. `strata` covers all samples, but is fitted on `training_mask`."""

    case_status: Int8Array
    strata: Int64Array
    training_mask: BoolArray

    @cached_property
    def is_balanced(self) -> bool:
        """Whether the null distribution of a cell's count is close to symmetric."""
        sizes = count_group_sizes(self.get_sample_encoding().strata, self.case_status)
        return bool(
            sizes.sum(0).min() >= MIN_BALANCED_CLASS_SIZE
            and (sizes.min(1) >= MIN_BALANCED_CLASS_FRACTION * sizes.sum(1)).all()
        )

    def get_sample_encoding(self) -> SampleEncoding:
        return SampleEncoding(self.case_status, np.where(self.training_mask, self.strata, -1))

    def get_score_bound(self, statistic: Statistic) -> ScoreBound:
        """Return the bound with which a backend screens for a small `p_joint` of `statistic`."""
        return ScoreBound(
            BoundType.APPROXIMATE_NEG_LOG_P, (statistic.selection_penalty_weight, 0.0)
        )

    def compute_statistics(
        self, tables: ContingencyTables, selection_penalty_weight: float | None = None
    ) -> TableStatistics:
        """Return the high-risk cells and the statistics of `tables`."""
        return compute_association_statistics(tables, selection_penalty_weight)

    def compute_p_values(self, tables: ContingencyTables, statistic: Statistic | None) -> PValues:
        """Return `p_interaction`, `p_gain` and, unless `statistic` is None, its `p_joint`."""
        p_values = {}
        if statistic is not None:
            p_values[Column.P_JOINT] = compute_exact_p_values(tables, statistic)
        is_single_variant = tables.shape[2] == 3
        p_values[Column.P_INTERACTION], p_values[Column.P_GAIN] = (
            np.full((2, len(tables)), np.nan)
            if is_single_variant
            else compute_interaction_p_values(tables)
        )
        return {column: round_p_values(values) for column, values in p_values.items()}

    def find_high_risk_cells(self, genotypes: GenotypeMatrix, rows: Int64Array) -> BoolArray:
        strata = self.get_sample_encoding().strata
        tables = build_contingency_tables(genotypes, rows, self.case_status, strata)
        return self.compute_statistics(tables).high_risk_mask

    def test_combinations(
        self,
        genotypes: GenotypeMatrix,
        rows: Int64Array,
        tables: ContingencyTables,
        statistic: Statistic | None,
    ) -> PValues:
        return self.test_tables(tables, statistic)

    def test_tables(self, tables: ContingencyTables, statistic: Statistic | None) -> PValues:
        """Return `chi2` and the result of `compute_p_values`."""
        chi2 = self.compute_statistics(tables).get_values(Statistic.CHI_SQUARE)
        return self.compute_p_values(tables, statistic) | {Column.CHI2: chi2}

    def evaluate_scores(
        self, scores: Float64Array, sample_mask: BoolArray
    ) -> tuple[float, Float64Array]:
        """Return the AUC and ROC curve of `scores` in `sample_mask`, given the covariates."""
        arguments = scores[sample_mask], self.case_status[sample_mask], self.strata[sample_mask]
        return roc.compute_auc(*arguments), roc.compute_roc_curve(*arguments)
