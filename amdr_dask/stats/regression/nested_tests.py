"""The terms of a combination's nested models, and the tests that compare those models."""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from amdr_dask.array_types import Float64Array
from amdr_dask.stats.fdr import MIN_P_VALUE
from amdr_dask.stats.p_values import combine_p_values, compute_chi_square_p_values
from amdr_dask.stats.regression.fitting import RegressionData, RegressionFit


class NestedTest(NamedTuple):
    """The comparison of two nested models. The statistics are NaN if a fit did not converge."""

    score: float
    likelihood_ratio: float
    df: int
    dispersion: float
    residual_df: float = np.inf
    """Finite for an F-test."""

    @property
    def statistic(self) -> float:
        """The smaller of the two statistics, divided by the dispersion if that exceeds 1."""
        smaller = np.maximum(np.minimum(self.score, self.likelihood_ratio), 0.0)
        return float(smaller / max(self.dispersion, 1.0))


ABSENT_TEST = NestedTest(np.nan, np.nan, 1, 1.0)


class RefitResult(NamedTuple):
    """The tests of a combination's highest-order terms, given all lower-order terms."""

    genotypic: NestedTest
    additive: NestedTest
    """Up to order 2, the test of the product of the allele counts, whose coefficient is `beta`."""
    gains: list[NestedTest]
    """From order 3, the test for adding each variant to the others."""
    beta: float
    standard_error: float
    dominant_cell_size: float
    """The sample count of the cell that deviates most from the lower-order model."""
    raw_tests: tuple[NestedTest, NestedTest] | None = None
    """For a quantitative phenotype, `genotypic` and `additive` without a transform."""


def compute_test_p_values(tests: list[NestedTest], inflation: float) -> Float64Array:
    """Return the p-values of `tests`, after dividing their statistics by `inflation`."""
    statistics = np.array([test.statistic for test in tests]) / inflation
    df = np.array([test.df for test in tests], float)
    residual_df = np.array([test.residual_df for test in tests], float)
    p_values = compute_chi_square_p_values(statistics, df)
    is_f_test = np.isfinite(residual_df) & (df > 0)
    p_values[is_f_test] = fdtrc(
        df[is_f_test], residual_df[is_f_test], statistics[is_f_test] / df[is_f_test]
    )
    return np.maximum(p_values, MIN_P_VALUE)


def combine_nested_tests(
    tests: list[tuple[NestedTest, NestedTest]], inflation: float
) -> Float64Array:
    """Return Simes' combination of each genotypic and additive test, or the former if alone."""
    genotypic, additive = (
        compute_test_p_values([pair[index] for pair in tests], inflation) for index in (0, 1)
    )
    return np.where(np.isnan(additive), genotypic, combine_p_values(genotypic, additive))


def find_dominant_cell_size(data: RegressionData, reduced: RegressionFit) -> float:
    """Return the size of the cell that contributes most to the Pearson statistic of `reduced`."""
    residuals, variances, sizes = (
        np.bincount(data.cells, values, minlength=1)
        for values in (reduced.residuals, reduced.variances, data.weights)
    )
    return sizes[(residuals**2 / variances.clip(1e-6)).argmax()]


@cache
def list_cell_genotypes(order: int) -> Float64Array:
    """Return the allele counts by `[variant, cell]`."""
    return np.indices((3,) * order, float).reshape(order, -1)


@cache
def _build_factorial_terms(order: int) -> Float64Array:
    """Return `[cell, term]`. Digit `v` of a term is the genotype it requires of `v`, or 0: any."""
    return reduce(np.kron, [np.array([[1.0, 0, 0], [1, 1, 0], [1, 0, 1]])] * order)


@cache
def build_nested_terms(order: int) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the lower-order terms; those and the allele count product; and all terms."""
    terms, digits = _build_factorial_terms(order), list_cell_genotypes(order)
    is_highest_order = digits.all(0)
    lower_terms = np.ascontiguousarray(terms[:, ~is_highest_order])
    return (
        lower_terms,
        np.ascontiguousarray(np.column_stack([lower_terms, digits.prod(0)])),
        np.ascontiguousarray(np.hstack([lower_terms, terms[:, is_highest_order]])),
    )


@cache
def build_gain_terms(order: int, variant: int) -> Float64Array:
    """Return all terms, with those that involve `variant` last."""
    term_order = np.argsort(list_cell_genotypes(order)[variant] > 0, kind="stable")
    return np.ascontiguousarray(_build_factorial_terms(order)[:, term_order])
