"""Fits of logistic, linear and Cox regressions, for the null model and for a combination."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from amdr_dask.array_types import BoolArray, Float64Array, Int64Array
from amdr_dask.kernels.statistics.regression import Family, fit_regression
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType, compute_normal_scores

MAX_ITERATIONS = 100
_MIN_INFORMATIVE_VARIANCE = 1e-6
_FAMILIES = {
    PhenotypeType.BINARY: Family.LOGISTIC,
    PhenotypeType.QUANTITATIVE: Family.LINEAR,
    PhenotypeType.SURVIVAL: Family.COX,
}


@dataclass(frozen=True)
class RegressionFit:
    """A fitted model. Its columns are the covariates, followed by the cell terms."""

    has_converged: bool
    deviance: float
    dispersion: float
    """The sum of the squared residuals, divided by the sum of `variances`."""
    last_standard_error: float
    """For a dispersion of 1."""
    predictor: Float64Array
    residuals: Float64Array
    """Observed minus expected: for survival, the martingale residuals."""
    variances: Float64Array
    """The variance of each residual, for a dispersion of 1."""
    coefficients: Float64Array
    """Increments from the offset."""
    initial_scores: Float64Array
    """Each column's score statistic at the offset, given the earlier columns; NaN if collinear."""

    @property
    def risks(self) -> Float64Array:
        """The fitted probabilities of a logistic model."""
        return expit(self.predictor)

    @property
    def informative_mask(self) -> BoolArray:
        """The rows whose outcome the model does not determine."""
        return np.maximum(self.variances, self.residuals**2) > _MIN_INFORMATIVE_VARIANCE

    @property
    def rank(self) -> int:
        """The number of columns that are not collinear."""
        return int(np.count_nonzero(~np.isnan(self.initial_scores)))

    def compute_score_test(self, column_count: int) -> tuple[float, int]:
        """Return the score statistic and the degrees of freedom of the last `column_count`."""
        scores = self.initial_scores[-column_count:]
        scores = scores[~np.isnan(scores)]
        return float(scores.sum()), len(scores)


@dataclass(frozen=True)
class RegressionData:
    """Rows of samples that have the same covariates and the same genotype cell."""

    family: Family
    covariates: Float64Array
    cells: Int64Array
    responses: Float64Array
    """The number of cases, the measurement, or the event indicator."""
    weights: Float64Array
    """The number of samples in a logistic model, and the precision in a linear one."""
    times: Float64Array
    """Empty except in a Cox model."""

    @classmethod
    def from_samples(cls, covariates: Float64Array, phenotype: Phenotype) -> Self:
        """Return one row for each sample, all in cell 0."""
        return cls(
            _FAMILIES[phenotype.type],
            np.ascontiguousarray(covariates),
            np.zeros(len(phenotype), np.int64),
            np.array(phenotype.analyzed_values),
            np.ones(len(phenotype)),
            np.empty(0) if phenotype.times is None else np.array(phenotype.times),
        )

    @cached_property
    def _descending_time_order(self) -> Int64Array:
        return np.argsort(-self.times, kind="stable")

    def fit_model(
        self,
        offset: Float64Array,
        cell_terms: Float64Array | None = None,
        max_iterations: int = MAX_ITERATIONS,
    ) -> RegressionFit:
        """Fit the covariates and `cell_terms[cell, term]`, starting from the predictor `offset`.

        With `max_iterations` 1 the fit stays at `offset`, which suffices for a score test.
        """
        cell_terms = np.empty((1, 0)) if cell_terms is None else cell_terms
        column_count = self.covariates.shape[1] + cell_terms.shape[1]
        outputs = offset.copy(), *np.empty((2, len(offset))), *np.empty((2, column_count))
        summary = fit_regression(
            int(self.family),
            (self.covariates, self.cells, cell_terms),
            (self.responses, self.times, self._descending_time_order),
            self.weights,
            max_iterations,
            *outputs,
        )
        return RegressionFit(*summary, *outputs)


def zero_negligible_coefficients(
    betas: Float64Array, standard_errors: Float64Array
) -> Float64Array:
    """Return `betas`, with 0 for each that is only the floating-point error of a zero."""
    return np.where(np.abs(betas) < 1e-8 * standard_errors, 0.0, betas)


def compute_residual_normal_scores(
    residuals: Float64Array, responses: Float64Array
) -> Float64Array:
    """Return the normal scores of the `residuals` of a linear model of `responses`."""
    # Rounding keeps the residuals of a perfect fit from being ranked by their errors.
    return compute_normal_scores((residuals / (responses.std() or 1.0)).round(9))
