"""The refit of a quantitative phenotype, which allows for unequal variances and for its scale."""

from dataclasses import replace

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.kernels.statistics.residual_screen import (
    MIN_CAPPED_STATISTIC,
    compute_cell_deviances,
)
from amdr_dask.stats.regression import nested_tests
from amdr_dask.stats.regression.design import standardize_values
from amdr_dask.stats.regression.fitting import (
    RegressionData,
    RegressionFit,
    compute_residual_normal_scores,
)
from amdr_dask.stats.regression.nested_tests import NestedTest, RefitResult
from amdr_dask.stats.regression.refit import RefitModel

MIN_OWN_VARIANCE_CELL_SIZE = 20
"""A smaller cell has at least the pooled variance."""
MIN_NORMAL_CELL_SIZE = 200
"""The mean of a smaller cell can have a heavier tail than a normal variable."""
PRIOR_DF = 10
"""The weight of the pooled variance in the estimate of a genotype's variance."""
_MIN_RELATIVE_VARIANCE = 1e-3


class LinearRefitModel(RefitModel):
    """Tests by weighted least squares, and estimates `beta` by ordinary least squares."""

    def refit_combination(self, genotypes: GenotypeMatrix) -> RefitResult:
        """With a transform, return the larger p-value of the tests on the normal scores of the
        phenotype and on those of its residuals: either transform alone can create an interaction.
        """
        order = len(genotypes)
        data, _, samples = self.build_data(genotypes)
        reduced = _fit_response(data, data.responses, order)[1]
        result = raw_result = _test_response(data, reduced, order)
        if self.phenotype.uses_rank_transform and len(samples):
            raw_values = self.phenotype.values[samples]
            raw_data, raw_fit = _fit_response(data, raw_values - raw_values.mean(), order)
            raw_result = _test_response(raw_data, raw_fit, order)
            residual_scores = compute_residual_normal_scores(raw_fit.residuals, raw_values)
            residual_fit = _fit_response(data, residual_scores, order)
            result = max(result, _test_response(*residual_fit, order), key=_compute_p_value)
        beta, standard_error = _estimate_product(data, reduced, order)
        return result._replace(
            beta=beta,
            standard_error=standard_error,
            raw_tests=(raw_result.genotypic, raw_result.additive),
        )


def _compute_p_value(result: RefitResult) -> float:
    return nested_tests.combine_nested_tests([(result.genotypic, result.additive)], 1.0)[0]


def _fit_response(
    data: RegressionData, responses: Float64Array, order: int
) -> tuple[RegressionData, RegressionFit]:
    data, lower_terms = (
        replace(data, responses=responses),
        nested_tests.build_nested_terms(order)[0],
    )
    return data, data.fit_model(np.zeros(len(responses)), lower_terms)


def compute_relative_variances(
    cells: Int64Array, residuals: Float64Array, order: int
) -> tuple[Float64Array, float]:
    """Return each cell's variance relative to the pooled one, and the within-cell sum of squares.

    It is the larger of the cell's own variance and the product of its genotypes' variances.
    """
    counts = np.bincount(cells, minlength=3**order)
    means = np.bincount(cells, residuals, 3**order) / counts.clip(1)
    squared_deviations = (residuals - means[cells]) ** 2
    df, within_squares = (counts - 1).clip(0), float(squared_deviations.sum())
    if not within_squares:
        return np.ones(3**order), 0.0
    cell_squares = np.bincount(cells, squared_deviations, 3**order) * (df.sum() / within_squares)
    variances = np.ones(3**order)
    for levels in nested_tests.list_cell_genotypes(order).astype(int):
        level_squares, level_df = np.bincount(levels, cell_squares), np.bincount(levels, df)
        variances *= ((level_squares + PRIOR_DF) / (level_df + PRIOR_DF))[levels]
    variances = np.maximum(variances, cell_squares / df.clip(1))
    # With heavy tails, a cell that lacks the extreme values has both a low mean and a low variance.
    excess_kurtosis = max(len(cells) * np.square(squared_deviations / within_squares).sum() - 3, 0)
    floors = (variances + np.sqrt(excess_kurtosis / df.clip(1))).clip(_MIN_RELATIVE_VARIANCE, 1)
    floors[counts < MIN_OWN_VARIANCE_CELL_SIZE] = 1
    return np.maximum(variances, floors), within_squares


def compute_tail_factors(cells: Int64Array, residuals: Float64Array, order: int) -> Float64Array:
    """Return the factor, at least 1, by which normal theory overstates each cell's deviation.

    The reference is the saddlepoint approximation under the distribution of `residuals`.
    """
    factors = np.ones(3**order)
    if not len(cells):
        return factors
    residuals = standardize_values(residuals)
    counts = np.bincount(cells, minlength=3**order).astype(float)
    sums = np.bincount(cells, residuals, 3**order)
    scores = sums**2 / counts.clip(1)
    is_extreme = (scores > MIN_CAPPED_STATISTIC) & (counts < MIN_NORMAL_CELL_SIZE)
    deviances = np.empty(is_extreme.sum())
    groups = np.array([np.full(len(cells), 1 / len(cells)), residuals])
    compute_cell_deviances(groups, counts[is_extreme], sums[is_extreme], deviances)
    factors[is_extreme] = scores[is_extreme] / deviances.clip(1)
    return factors.clip(1)


def _test_response(data: RegressionData, reduced: RegressionFit, order: int) -> RefitResult:
    """Return the F-tests of the response of `data`. `reduced` is from `_fit_response`."""
    variances, within_squares = compute_relative_variances(data.cells, reduced.residuals, order)
    covariate_effects = data.covariates @ reduced.coefficients[: data.covariates.shape[1]]
    tail_factors = compute_tail_factors(data.cells, data.responses - covariate_effects, order)
    variances = np.where(tail_factors > 1, np.maximum(variances, tail_factors), variances)
    weighted = replace(data, weights=1 / variances[data.cells])
    _, additive_terms, all_terms = nested_tests.build_nested_terms(order)
    saturated = weighted.fit_model(reduced.predictor, all_terms, max_iterations=1)
    residual_df = len(data.cells) - saturated.rank
    # Without residual variance, a phenotype that the lower-order terms determine has no test.
    scale = max(within_squares / max(residual_df, 1), 1e-12 * np.square(data.responses).sum())

    def create_test(score_fit: RegressionFit, term_count: int) -> NestedTest:
        score, df = score_fit.compute_score_test(term_count)
        if residual_df < 1 or not scale:
            return NestedTest(0.0, 0.0, 0, 1.0)
        return NestedTest(score / scale, score / scale, df, 1.0, residual_df)

    def test_terms(terms: Float64Array, term_count: int) -> NestedTest:
        return create_test(weighted.fit_model(reduced.predictor, terms, 1), term_count)

    return RefitResult(
        create_test(saturated, 2**order),
        test_terms(additive_terms, 1) if order <= 2 else nested_tests.ABSENT_TEST,
        [
            test_terms(nested_tests.build_gain_terms(order, variant), 2 * 3 ** (order - 1))
            for variant in range(order if order > 2 else 0)
        ],
        np.nan,
        np.nan,
        nested_tests.find_dominant_cell_size(data, reduced),
    )


def _estimate_product(
    data: RegressionData, reduced: RegressionFit, order: int
) -> tuple[float, float]:
    """Return the coefficient of the allele count product, and the larger of its classical and its
    heteroskedasticity-consistent (HC1) standard error. Both are NaN if it is not estimable.
    """
    residual_df = len(data.cells) - reduced.rank - 1
    if order > 2 or residual_df < 1:
        return np.nan, np.nan
    products = nested_tests.list_cell_genotypes(order).prod(0)[data.cells]
    products = _fit_response(data, products, order)[1].residuals
    if (information := products @ products) < 1e-6:
        return np.nan, np.nan
    beta = float(products @ reduced.residuals / information)
    squares = (reduced.residuals - beta * products) ** 2
    robust_squares = len(squares) * (products**2 @ squares) / information
    return beta, np.sqrt(max(squares.sum(), robust_squares) / (residual_df * information))
