"""Refits one variant with the terms of the null model, and tests its product with the exposure."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from amdr_dask.array_types import Float64Array, Int8Array, Int64Array
from amdr_dask.kernels.statistics.regression import Family
from amdr_dask.stats.exposure.model import ExposureModel
from amdr_dask.stats.exposure.sandwich import compute_sandwich_parts
from amdr_dask.stats.regression.fitting import (
    RegressionData,
    RegressionFit,
    compute_residual_normal_scores,
)
from amdr_dask.stats.regression.linear_refit import PRIOR_DF
from amdr_dask.stats.regression.nested_tests import ABSENT_TEST, NestedTest
from amdr_dask.stats.regression.refit import MAX_STANDARD_ERROR

_RIDGE_PER_SAMPLE = 1e-12
"""Added to the information, so that an inestimable contrast gets a very large variance."""
_MIN_RESIDUAL_FRACTION = 1e-8
"""The lower bound on 1 minus a sample's leverage."""
_UNTESTABLE = NestedTest(0.0, 0.0, 0, 1.0)


class ExposureResult(NamedTuple):
    """The test of one variant's product with the exposure."""

    test: NestedTest
    raw_test: NestedTest
    """For a quantitative phenotype, the test without a transform."""
    estimates: Float64Array
    """`[contrast, (beta, se)]`: the first product, and then the allele's effect in each level."""
    effective_sample_count: float
    """Kish's number of the samples that carry the information of the test."""


@dataclass(frozen=True)
class ExposureRefitModel:
    """The null model in the informative samples, which are sorted by descending time."""

    sample_indices: Int64Array
    data: RegressionData
    predictor: Float64Array
    multipliers: Float64Array
    """The result of `ExposureModel.build_multipliers`."""
    tested_count: int
    """The number of exposure terms, which are the last multipliers."""
    contrasts: Float64Array
    """`[multiplier, contrast]`, for `ExposureResult.estimates`."""
    groups: Int64Array
    raw_values: Float64Array | None
    """The measurements, if `data` has their normal scores."""

    @classmethod
    def from_model(cls, model: ExposureModel) -> Self:
        """Return the part of `model` that a worker needs."""
        design = model.design
        samples = np.flatnonzero(design.fit.informative_mask)
        phenotype, multipliers = design.phenotype, model.build_multipliers()
        if phenotype.times is not None:
            samples = samples[np.argsort(-phenotype.times[samples], kind="stable")]
        matrix = np.hstack([design.blocks[0], design.build_refit_matrix()])
        tested_count, identity = model.exposure_terms.shape[1], np.eye(multipliers.shape[1])
        products = identity[:, -tested_count:]
        contrasts = products[:, :1]
        if model.levels:
            contrasts = np.hstack([contrasts, identity[:, :1], identity[:, :1] + products])
        return cls(
            samples,
            _select_rows(RegressionData.from_samples(matrix, phenotype), samples),
            design.fit.predictor[samples],
            multipliers[samples],
            tested_count,
            contrasts,
            model.groups[samples],
            phenotype.values[samples] if phenotype.uses_rank_transform else None,
        )

    def refit_variant(self, genotypes: Int8Array) -> ExposureResult:
        """Test the variant with `genotypes`, on the samples at which it is called."""
        genotypes = genotypes[self.sample_indices]
        rows = np.flatnonzero(genotypes >= 0)
        counts = np.bincount(genotypes[rows], minlength=3)
        if np.count_nonzero(counts) < 2:
            estimates = np.full((self.contrasts.shape[1], 2), np.nan)
            return ExposureResult(_UNTESTABLE, _UNTESTABLE, estimates, 0.0)
        data = _select_rows(self.data, rows)
        additive, dominance = _build_genotype_codes(counts)[:, genotypes[rows], None]
        columns = data.covariates, dominance, additive * self.multipliers[rows]
        data = replace(data, covariates=np.hstack(columns))
        if data.family is Family.LINEAR:
            return self._refit_linear_model(data, rows)
        return self._refit_likelihood_model(data, self.predictor[rows])

    def _refit_likelihood_model(self, data: RegressionData, offset: Float64Array) -> ExposureResult:
        """Return the smallest of the score, robust score and likelihood-ratio statistics.

        The robust variance is that of the reduced fit. The full fit would shrink the residuals of
        the few carriers that a rare variant's test depends on.
        """
        nuisance = np.ascontiguousarray(data.covariates[:, : -self.tested_count])
        reduced = replace(data, covariates=nuisance).fit_model(offset)
        full = data.fit_model(reduced.predictor)
        if not (reduced.has_converged and full.has_converged):
            estimates = np.full((self.contrasts.shape[1], 2), np.nan)
            return ExposureResult(ABSENT_TEST, ABSENT_TEST, estimates, np.inf)
        coefficients = full.coefficients + np.pad(reduced.coefficients, (0, self.tested_count))
        information, scores = compute_sandwich_parts(data, full)
        estimates = self._estimate_contrasts(coefficients, information, scores, 1.0)
        score, df = full.compute_score_test(self.tested_count)
        if not df:
            return ExposureResult(_UNTESTABLE, ABSENT_TEST, estimates, 0.0)
        information, scores = compute_sandwich_parts(data, reduced)
        whitening = _compute_whitening(information, full, len(offset))[:, -df:]
        efficient_scores = scores @ whitening
        totals = efficient_scores.sum(0)
        robust_score = _compute_quadratic_form(totals, efficient_scores.T @ efficient_scores, 1.0)
        # Estimating the other terms shrinks the residuals, which inflates every statistic.
        correction = len(offset) / max(len(offset) - full.rank, 1)
        contributions = (data.covariates @ (whitening @ totals)) ** 2 * reduced.variances
        return ExposureResult(
            NestedTest(min(score, robust_score), reduced.deviance - full.deviance, df, correction),
            ABSENT_TEST,
            estimates,
            _count_effective_samples(contributions),
        )

    def _refit_linear_model(self, data: RegressionData, rows: Int64Array) -> ExposureResult:
        """With a transform, return the weaker of the tests on the normal scores of the phenotype
        and on those of its residuals: either transform alone can create an interaction.
        """
        full = data.fit_model(np.zeros(len(rows)))
        matrix, df = data.covariates, full.compute_score_test(self.tested_count)[1]
        information, residual_df = matrix.T @ matrix, len(rows) - full.rank
        basis = (_compute_whitening(information, full, 0).T @ matrix.T).T  # Column-major.
        residual_fractions = (1 - np.square(basis).sum(1)).clip(_MIN_RESIDUAL_FRACTION)
        scores = matrix * (full.residuals / residual_fractions)[:, None]  # HC3
        scale = full.deviance / residual_df if residual_df > 0 else np.nan
        estimates = self._estimate_contrasts(full.coefficients, information, scores, scale)
        if not df or residual_df < 1:
            return ExposureResult(_UNTESTABLE, _UNTESTABLE, estimates, 0.0)
        tested = basis[:, -df:]
        tested_leverages = np.square(tested).sum(1)
        tester = _LinearTester(
            basis[:, :-df], tested, residual_fractions + tested_leverages, self.groups[rows]
        )
        test = raw_test = tester.test_response(data.responses)
        if self.raw_values is not None:
            raw_values = self.raw_values[rows] - self.raw_values[rows].mean()
            raw_test = tester.test_response(raw_values)
            residuals = tester.compute_residuals(raw_values)
            residual_scores = compute_residual_normal_scores(residuals, raw_values)
            residual_test = tester.test_response(residual_scores)
            test = min(test, residual_test, key=lambda each: each.statistic)
        effective_count = _count_effective_samples((tested @ (data.responses @ tested)) ** 2)
        return ExposureResult(test, raw_test, estimates, effective_count)

    def _estimate_contrasts(
        self,
        coefficients: Float64Array,
        information: Float64Array,
        scores: Float64Array,
        scale: float,
    ) -> Float64Array:
        """Return each contrast with the larger of its model-based and its sandwich standard error.

        Both are NaN if it diverges or is not estimable. `scale` is the residual variance.
        """
        contrasts = np.pad(self.contrasts, ((len(coefficients) - len(self.contrasts), 0), (0, 0)))
        ridge = _RIDGE_PER_SAMPLE * len(scores) * np.eye(len(coefficients))
        solutions = np.linalg.solve(information + ridge, contrasts)
        unit_variances = (contrasts * solutions).sum(0)
        variances = np.maximum(unit_variances * scale, np.square(scores @ solutions).sum(0))
        estimates = np.column_stack([coefficients @ contrasts, np.sqrt(variances)])
        estimates[np.abs(unit_variances) > MAX_STANDARD_ERROR**2] = np.nan
        return estimates


@dataclass(frozen=True)
class _LinearTester:
    """Orthonormal bases of the reduced model and of the products, by `[sample, column]`."""

    nuisance: Float64Array
    tested: Float64Array
    residual_fractions: Float64Array
    """1 minus the leverage in the reduced model."""
    groups: Int64Array

    def compute_residuals(self, responses: Float64Array) -> Float64Array:
        return responses - self.nuisance @ (responses @ self.nuisance)

    def test_response(self, responses: Float64Array) -> NestedTest:
        """Return the weakest F-test under three estimates of each sample's variance: the pooled
        one, that of its exposure group, and its own squared residual in the reduced model.

        The first two are liberal if the variance differs within a group. The third is liberal if a
        few carriers all fall in the short tail of a skewed phenotype.
        """
        residuals, (sample_count, df) = self.compute_residuals(responses), self.tested.shape
        scores, squares = residuals @ self.tested, residuals**2
        if squares.sum() <= 1e-12 * np.square(responses).sum():
            return _UNTESTABLE
        residual_df = sample_count - self.nuisance.shape[1] - df
        pooled_variance = max(squares.sum() - scores @ scores, 1e-12 * squares.sum()) / residual_df
        group_variances = (np.bincount(self.groups, squares) + PRIOR_DF * pooled_variance) / (
            np.bincount(self.groups, self.residual_fractions) + PRIOR_DF
        )
        robust_statistics = []
        for variances in group_variances[self.groups], squares / self.residual_fractions:
            covariance = (self.tested * variances[:, None]).T @ self.tested
            robust_statistics.append(_compute_quadratic_form(scores, covariance, pooled_variance))
        pooled_statistic = scores @ scores / pooled_variance
        return NestedTest(min(robust_statistics), pooled_statistic, df, 1.0, residual_df)


def _select_rows(data: RegressionData, rows: Int64Array) -> RegressionData:
    return RegressionData(
        data.family,
        data.covariates.take(rows, axis=0),
        data.cells[rows],
        data.responses[rows],
        data.weights[rows],
        data.times[rows] if len(data.times) else data.times,
    )


def _build_genotype_codes(counts: Int64Array) -> Float64Array:
    """Return `[(additive, dominance), genotype]`, orthogonal under the genotype `counts`.

    The dominance term therefore leaves the additive coefficient as the mean effect of an allele.
    """
    additive = np.arange(3) - counts @ np.arange(3) / counts.sum()
    if not counts.all():
        return np.array([additive, np.zeros(3)])
    return np.array([additive, np.array([1, -2, 1]) * counts.min() / counts])


def _compute_whitening(
    information: Float64Array, fit: RegressionFit, ridge_sample_count: int
) -> Float64Array:
    """Return `[column, rank]`: the Gram-Schmidt coefficients of the estimable columns of `fit`."""
    is_estimable = ~np.isnan(fit.initial_scores)
    ridge = _RIDGE_PER_SAMPLE * ridge_sample_count * np.eye(fit.rank)
    factor = np.linalg.cholesky(information[np.ix_(is_estimable, is_estimable)] + ridge)
    whitening = np.zeros((len(information), fit.rank))
    whitening[is_estimable] = np.linalg.inv(factor).T
    return whitening


def _compute_quadratic_form(scores: Float64Array, covariance: Float64Array, scale: float) -> float:
    """Return the chi-square statistic. `covariance` is of the order of `scale`, or singular."""
    return float(scores @ np.linalg.solve(covariance + 1e-9 * scale * np.eye(len(scores)), scores))


def _count_effective_samples(contributions: Float64Array) -> float:
    return float(contributions.sum() ** 2 / max(np.square(contributions).sum(), 1e-300))
