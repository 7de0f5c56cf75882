"""The terms of the null model: covariates, their splines, and selected main effects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType, compute_normal_scores
from amdr_dask.stats.regression.fitting import RegressionData, RegressionFit
from amdr_dask.stats.regression.score_test import VariantScoreTest

MAX_SPLINE_P_VALUE = 0.05
"""The nonlinear terms of a continuous covariate enter the model below this p-value."""
MIN_OBSERVATIONS_PER_COLUMN = 10
MAX_SMALL_SAMPLE_SPLINE_P_VALUE = 1e-4
"""The limit that applies to a design with fewer than `MIN_OBSERVATIONS_PER_COLUMN`."""
MAX_MAIN_EFFECT_COUNT = 30
MAX_REFITTED_LEVEL_COUNT = 32
"""A covariate with more levels enters each refit as its fitted effect in the null model."""
MIN_UNEXPLAINED_FRACTION = 1e-6
"""Covariates that leave less of the residual variance than this determine the phenotype."""


@dataclass(frozen=True)
class NullDesign:
    """Named blocks of columns, starting with the intercept, and their fit to `phenotype`."""

    phenotype: Phenotype
    blocks: tuple[Float64Array, ...]
    fit: RegressionFit

    @classmethod
    def fit_blocks(
        cls, phenotype: Phenotype, blocks: list[Float64Array], offset: Float64Array | None = None
    ) -> Self:
        """Fit `blocks`, starting from the predictor `offset`, which must be in their span."""
        data = RegressionData.from_samples(np.hstack(blocks), phenotype)
        fit = data.fit_model(np.zeros(len(phenotype)) if offset is None else offset)
        return cls(phenotype, tuple(blocks), fit)

    @property
    def scale(self) -> float:
        """The residual variance of a linear model, which divides its statistics; otherwise 1."""
        if self.phenotype.type is not PhenotypeType.QUANTITATIVE:
            return 1.0
        return self.fit.deviance / max(len(self.phenotype) - self.fit.rank, 1)

    def create_score_test(self) -> VariantScoreTest:
        """Return the test for adding a variant."""
        fit = self.fit
        return VariantScoreTest(np.hstack(self.blocks), fit.residuals, fit.variances, self.scale)

    def add_block(self, block: Float64Array) -> Self:
        """Return the design with the columns `block`, refitted."""
        return self.fit_blocks(self.phenotype, [*self.blocks, block], self.fit.predictor)

    def compute_block_p_value(self, block: Float64Array) -> float:
        """Return the p-value of the score test for adding `block`."""
        data = RegressionData.from_samples(np.hstack([*self.blocks, block]), self.phenotype)
        fit = data.fit_model(self.fit.predictor, max_iterations=1)
        statistic, df = fit.compute_score_test(block.shape[1])
        return float(chdtrc(df, statistic / self.scale)) if df else 1.0

    def build_refit_matrix(self) -> Float64Array:
        """Return the columns that a refit estimates again, without the intercept."""
        matrix = np.hstack(self.blocks)
        columns, start = [np.empty((len(matrix), 0))], 1
        coefficients, targets = None, self.fit.predictor[:, None]
        if self.phenotype.uses_rank_transform:  # The refit also tests the untransformed values.
            targets = np.column_stack([targets, standardize_values(self.phenotype.values)])
        for block in self.blocks[1:]:
            stop = start + block.shape[1]
            if block.shape[1] < MAX_REFITTED_LEVEL_COUNT:
                columns.append(block)
            else:
                if coefficients is None:
                    coefficients = np.linalg.lstsq(matrix.T @ matrix, matrix.T @ targets)[0]
                columns.append(block @ coefficients[start:stop])
            start = stop
        return np.hstack(columns)


def standardize_values(values: Float64Array) -> Float64Array:
    """Return `values` with mean 0 and variance 1 along axis 0; zeros where they are constant."""
    deviations = values - values.mean(0)
    return deviations / np.where(np.ptp(values, axis=0) > 0, deviations.std(0), np.inf)


def encode_covariate(column: pd.Series) -> Float64Array:
    """Return indicators of all levels but the first, or else the standardized values."""
    if column.dtype != "category":
        return standardize_values(column.to_numpy(float)[:, None])
    codes = column.cat.codes.to_numpy()
    return (codes[:, None] == np.unique(codes)[1:]).astype(float)


def build_spline_basis(values: Float64Array) -> Float64Array:
    """Return a cubic spline basis with knots at the extremes and the tertiles of `values`.

    It is a function of their normal scores, so that outliers cannot make its columns collinear.
    """
    scores = compute_normal_scores(values)
    knots = np.quantile(scores, [1 / 3, 2 / 3])
    tails = np.maximum(knots[0] - scores, 0), np.maximum(scores - knots[1], 0)
    columns = scores, scores**2, scores**3, tails[0] ** 3, tails[1] ** 3
    return standardize_values(np.column_stack(columns))


@dataclass(frozen=True)
class CovariateTerms:
    """The names of the covariates that did not enter the design as one linear block."""

    collinear: list[str]
    nonlinear: list[str]


def fit_covariate_design(
    covariates: pd.DataFrame, phenotype: Phenotype
) -> tuple[NullDesign, CovariateTerms]:
    """Fit the base model: each covariate, with a spline where a linear term fits worse."""
    blocks = {str(name): encode_covariate(column) for name, column in covariates.items()}
    intercept = np.ones((len(phenotype), 1))
    design = NullDesign.fit_blocks(phenotype, [intercept, *blocks.values()])
    stops = np.cumsum([block.shape[1] for block in design.blocks])
    scores = np.split(design.fit.initial_scores, stops[:-1])[1:]
    collinear = [name for name, score in zip(blocks, scores, strict=True) if np.isnan(score).all()]
    if collinear:
        blocks = {name: block for name, block in blocks.items() if name not in collinear}
        design = NullDesign.fit_blocks(phenotype, [intercept, *blocks.values()])
    _check_residual_variance(design, list(blocks))
    splines = {
        name: build_spline_basis(block[:, 0])
        for name, block in blocks.items()
        if covariates[name].dtype != "category"
    }
    nonlinear: list[str] = []
    has_changed = True
    while has_changed:  # One spline reduces the residual variance in the test of another.
        has_changed = False
        for name in list(splines):
            column_count = design.fit.rank + splines[name].shape[1]
            is_small = phenotype.observation_count < MIN_OBSERVATIONS_PER_COLUMN * column_count
            max_p_value = MAX_SMALL_SAMPLE_SPLINE_P_VALUE if is_small else MAX_SPLINE_P_VALUE
            if design.compute_block_p_value(splines[name]) < max_p_value:
                design, has_changed = design.add_block(splines.pop(name)), True
                nonlinear.append(name)
    if phenotype.is_binary and (design.fit.predictor * (2 * phenotype.values - 1) > 0).all():
        raise InputError(
            f"The covariates ({', '.join(blocks)}) separate the cases from the controls "
            "completely, so no genetic effect can be estimated. Remove the covariate that "
            "determines the phenotype, or use fewer covariates."
        )
    return design, CovariateTerms(collinear, nonlinear)


def _check_residual_variance(design: NullDesign, covariate_names: list[str]) -> None:
    """Raise InputError if the covariates determine a measurement, or the order of the events."""
    phenotype = design.phenotype
    if phenotype.is_binary:
        return
    # After a transform or with tied times, `design.fit` does not reveal collinearity.
    values = phenotype.values if phenotype.times is None else phenotype.times
    raw_phenotype = Phenotype(PhenotypeType.QUANTITATIVE, values)
    raw_fit = NullDesign.fit_blocks(raw_phenotype, list(design.blocks)).fit
    for fit, responses in (raw_fit, values), (design.fit, phenotype.analyzed_values):
        if fit.residuals.var() < MIN_UNEXPLAINED_FRACTION * responses.var():
            raise InputError(
                f"The covariates ({', '.join(covariate_names)}) determine the phenotype of the "
                f"{len(phenotype):,} samples, so no genetic effect can be estimated. Remove the "
                "covariate that duplicates the phenotype, or use fewer covariates."
            )
    if not design.fit.residuals.any():
        raise InputError(
            f"The phenotype does not vary among the {len(phenotype):,} samples of a training set. "
            "Use fewer folds, or --cv 0."
        )


def center_genotypes(genotypes: GenotypeMatrix) -> Float64Array:
    """Return each row of `genotypes` minus its mean, with 0 for a missing genotype."""
    is_called = genotypes >= 0
    means = genotypes.sum(1, where=is_called, keepdims=True) / is_called.sum(1)[:, None].clip(1)
    return (genotypes - means) * is_called


def select_main_effects(
    design: NullDesign, genotypes: GenotypeMatrix, max_p_value: float
) -> tuple[NullDesign, list[int]]:
    """Add rows of `genotypes` as additive terms by forward selection, and return those rows."""
    selected: list[int] = []
    while len(genotypes) and len(selected) < MAX_MAIN_EFFECT_COUNT:
        statistics = np.nan_to_num(design.create_score_test().compute_statistics(genotypes)[0])
        best_row = int(statistics.round(6).argmax())
        if statistics[best_row] < chdtri(1, max_p_value):
            break
        selected.append(best_row)
        design = design.add_block(center_genotypes(genotypes[[best_row]]).T)
    return design, selected
