"""The null model of a quantitative or survival phenotype: its residuals under the covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import xlogy
from threadpoolctl import threadpool_limits

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.null_models.protocol import PValues
from amdr_dask.stats.p_values import compute_chi_square_p_values, round_p_values
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from amdr_dask.stats.regression.design import fit_covariate_design
from amdr_dask.stats.regression.fitting import RegressionData
from amdr_dask.stats.regression.residual_groups import group_residuals
from amdr_dask.stats.regression.score_test import VariantScoreTest
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.tables import ContingencyTables, Statistic, sum_by_cell

_TIE_TOLERANCE = 1e-9
"""In standard deviations of a cell's residual sum."""


@dataclass(frozen=True)
class ResidualNullModel:
    """Implements `NullModel`. Its arrays, other than the mask, cover the training samples only."""

    phenotype: Phenotype
    training_mask: BoolArray
    score_test: VariantScoreTest
    """The residuals of the analyzed phenotype, with their variances and the covariates."""
    predictor: Float64Array
    """The fitted analyzed value, or the log relative hazard."""
    raw_residuals: Float64Array
    """The residuals in the units of the phenotype, without a transform."""

    @classmethod
    def fit_phenotype(
        cls, phenotype: Phenotype, covariates: pd.DataFrame, training_mask: BoolArray
    ) -> Self:
        """Fit the base model to the samples in `training_mask`."""
        phenotype = phenotype[training_mask]
        with threadpool_limits(1):  # Multithreaded BLAS would change the last digits.
            design, _ = fit_covariate_design(covariates[training_mask], phenotype)
            raw_fit = design.fit
            if phenotype.uses_rank_transform:
                raw_phenotype = Phenotype(phenotype.type, phenotype.values)
                raw_data = RegressionData.from_samples(np.hstack(design.blocks), raw_phenotype)
                raw_fit = raw_data.fit_model(np.zeros(len(phenotype)))
        score_test = design.create_score_test()
        return cls(phenotype, training_mask, score_test, design.fit.predictor, raw_fit.residuals)

    @cached_property
    def _encoding(self) -> SampleEncoding:
        return group_residuals(self.score_test.residuals, self.training_mask)[0]

    def get_sample_encoding(self) -> SampleEncoding:
        return self._encoding

    def _sum_cells(self, genotypes: GenotypeMatrix, rows: Int64Array) -> Float64Array:
        """Return `[(residual, variance, raw residual), row, cell]`. The residuals are centered on
        the samples that are called at all variants of a row.
        """
        test = self.score_test
        values = np.array([test.residuals, test.variances, self.raw_residuals])
        sums = sum_by_cell(genotypes.compress(self.training_mask, 1), rows, values)
        means = sums[0].sum(1, keepdims=True) / sums[1].sum(1, keepdims=True).clip(1e-300)
        sums[0] -= sums[1] * means
        if self.phenotype.type is PhenotypeType.SURVIVAL:  # The expected events of those samples.
            sums[1] *= 1 + means
        return sums

    def _classify_cells(self, sums: Float64Array) -> BoolArray:
        return sums[0] > _TIE_TOLERANCE * np.sqrt(sums[1].clip(0) * self.score_test.scale)

    def find_high_risk_cells(self, genotypes: GenotypeMatrix, rows: Int64Array) -> BoolArray:
        return self._classify_cells(self._sum_cells(genotypes, rows))

    def test_combinations(
        self,
        genotypes: GenotypeMatrix,
        rows: Int64Array,
        tables: ContingencyTables,
        statistic: Statistic | None,
    ) -> PValues:
        sums = self._sum_cells(genotypes, rows)
        is_high_risk = self._classify_cells(sums)
        groups = np.stack([(sums * mask).sum(2) for mask in (is_high_risk, ~is_high_risk)], 2)
        is_split = groups[1].min(1) > 1e-9
        means = groups / groups[1].clip(1e-9)
        if self.phenotype.type is PhenotypeType.SURVIVAL:
            is_split &= means[0, :, 1] > 1e-9 - 1  # The low-risk group has an event.
            effects = (1 + means[0, :, 0]) / (1 + means[0, :, 1]).clip(1e-9)
        else:
            effects = means[2, :, 0] - means[2, :, 1]
        joint = self._compute_statistics(sums[:2])
        p_gain = np.full(len(rows), np.nan)
        if rows.shape[1] == 2:
            margins = (sums[:2].reshape(2, -1, 3, 3).sum(axis) for axis in (2, 3))
            gains = (joint - self._compute_statistics(margin) for margin in margins)
            p_gain = np.maximum(*map(_convert_to_p_values, gains))
        return {
            Column.CHI2: self._compute_statistics(groups[:2])[0].round(9),
            Column.EFFECT: np.where(is_split, effects, np.nan),
            Column.P_JOINT: _convert_to_p_values(joint),
            Column.P_GAIN: p_gain,
            Column.P_INTERACTION: np.full(len(rows), np.nan),
        }

    def _compute_statistics(self, sums: Float64Array) -> Float64Array:
        """Return `[(score statistic, deviance, df), row]` for one mean in each cell of `sums`."""
        residuals, variances = sums
        is_occupied, variances = variances > 1e-9, variances.clip(1e-9)
        scores = deviances = residuals**2 / (variances * self.score_test.scale)
        if self.phenotype.type is PhenotypeType.SURVIVAL:
            events = (residuals + variances).clip(0)
            deviances = 2 * (xlogy(events, events / variances) - residuals)
        sums = np.array([scores, deviances, np.ones_like(scores)]).sum(2, where=is_occupied)
        return sums - [[0], [0], [1]]


def _convert_to_p_values(statistics: Float64Array) -> Float64Array:
    return round_p_values(compute_chi_square_p_values(statistics[:2].min(0).clip(0), statistics[2]))
