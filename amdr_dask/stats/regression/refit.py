"""Refits a combination from its genotypes, under the terms of the null model."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import permutations
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.kernels.statistics.regression import Family
from amdr_dask.stats.phenotype import Phenotype
from amdr_dask.stats.regression import nested_tests
from amdr_dask.stats.regression.design import (
    NullDesign,
    center_genotypes,
    encode_covariate,
    standardize_values,
)
from amdr_dask.stats.regression.fitting import RegressionData, RegressionFit
from amdr_dask.stats.regression.nested_tests import NestedTest, RefitResult
from amdr_dask.stats.tables import compute_cell_indices

MIN_CONFOUNDING_STATISTIC = 10.0
"""A variant correlates with a covariate if n·r² exceeds this, or its equivalent for many levels."""
MAX_STANDARD_ERROR = 100.0
"""A larger standard error means that the coefficient diverges."""
_CONFOUNDING_P_VALUE = chdtrc(1, MIN_CONFOUNDING_STATISTIC)


@dataclass(frozen=True)
class RefitModel:
    """A fitted null model. Samples with equal covariates share one *pattern*."""

    phenotype: Phenotype
    """Of the training samples, to which `sample_patterns` refers too."""
    training_indices: Int64Array
    sample_patterns: Int64Array
    """-1 for a sample whose outcome the null model determines."""
    predictor: Float64Array
    covariates: Float64Array
    """`[pattern, column]`, without the intercept."""
    numeric_confounders: Float64Array
    """`[pattern, covariate]`: the continuous and binary covariates, standardized."""
    categorical_confounders: Int64Array
    """`[pattern, covariate]`: the level codes of the other covariates."""

    @classmethod
    def from_design(
        cls, design: NullDesign, confounders: pd.DataFrame, training_mask: BoolArray
    ) -> Self:
        """Return the model of `design`. It and `confounders` cover the training samples."""
        is_informative = design.fit.informative_mask
        blocks = {name: encode_covariate(column) for name, column in confounders.items()}
        empty = np.empty((len(is_informative), 0))
        numeric = np.hstack([empty, *(block for block in blocks.values() if block.shape[1] == 1)])
        categorical = np.column_stack(
            [empty, *(confounders[name].cat.codes for name in blocks if blocks[name].shape[1] > 1)]
        )
        if is_informative.any():
            numeric[is_informative] = standardize_values(numeric[is_informative])
        columns = design.fit.predictor, design.build_refit_matrix(), numeric, categorical
        # Rounding merges the samples whose values differ only by floating-point error.
        keys = np.column_stack(columns)[is_informative].round(9)
        _, first_rows, patterns = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        predictor, covariates, numeric, categorical = (
            values[is_informative][first_rows] for values in columns
        )
        sample_patterns = np.full(len(is_informative), -1)
        sample_patterns[is_informative] = patterns
        return cls(
            design.phenotype,
            np.flatnonzero(training_mask),
            sample_patterns,
            predictor,
            covariates,
            numeric,
            categorical.astype(np.int64),
        )

    @cached_property
    def _included_samples(self) -> tuple[Int64Array, Int64Array]:
        """The indices and patterns of the samples that have a pattern, by descending time."""
        indices = np.flatnonzero(self.sample_patterns >= 0)
        if self.phenotype.times is not None:
            indices = indices[np.argsort(-self.phenotype.times[indices], kind="stable")]
        return indices, self.sample_patterns[indices]

    @cached_property
    def _sample_data(self) -> RegressionData:
        return RegressionData.from_samples(np.empty((len(self.phenotype), 0)), self.phenotype)

    @cached_property
    def _sample_confounders(self) -> Float64Array:
        return self.numeric_confounders[self._included_samples[1]]

    def refit_combination(self, genotypes: GenotypeMatrix) -> RefitResult:
        """Test the combination of the rows of `genotypes`, on the samples called at all of them."""
        order = len(genotypes)
        data, offset, _ = self.build_data(genotypes)
        lower_terms, additive_terms, all_terms = nested_tests.build_nested_terms(order)
        reduced = data.fit_model(offset, lower_terms)
        full = data.fit_model(reduced.predictor, all_terms)
        compare_fits = partial(_compare_fits, data, full.rank)
        gains = []
        for variant in range(order if order > 2 else 0):
            terms = nested_tests.build_gain_terms(order, variant)
            other_count = 3 ** (order - 1)
            marginal_fit = data.fit_model(offset, terms[:, :other_count].copy())
            score_fit = data.fit_model(marginal_fit.predictor, terms, max_iterations=1)
            gains.append(compare_fits(marginal_fit, score_fit, full, 2 * other_count))
        additive_test, beta, standard_error = nested_tests.ABSENT_TEST, np.nan, np.nan
        if order <= 2:
            additive = data.fit_model(reduced.predictor, additive_terms)
            additive_test = compare_fits(reduced, additive, additive, 1)
            if additive.has_converged and 0 < additive.last_standard_error < MAX_STANDARD_ERROR:
                beta, standard_error = additive.coefficients[-1], additive.last_standard_error
        return RefitResult(
            compare_fits(reduced, full, full, 2**order),
            additive_test,
            gains,
            beta,
            standard_error,
            nested_tests.find_dominant_cell_size(data, reduced),
        )

    def build_data(
        self, genotypes: GenotypeMatrix
    ) -> tuple[RegressionData, Float64Array, Int64Array]:
        """Return the rows of the combination `genotypes`, their null predictor, and the indices in
        `phenotype` of its called samples.
        """
        (samples, patterns), data = self._included_samples, self._sample_data
        genotypes = genotypes.take(self.training_indices[samples], axis=1)
        order, cell_count = len(genotypes), 3 ** len(genotypes)
        cells = compute_cell_indices(genotypes)
        if not (is_called := cells < cell_count).all():
            cells, patterns, samples = cells[is_called], patterns[is_called], samples[is_called]
        responses, weights = data.responses[samples], np.ones(len(cells))
        if self.phenotype.is_binary and len(self.predictor) * cell_count <= len(cells):
            keys = patterns * cell_count + cells  # Merge equal rows.
            counts = np.bincount(keys)
            rows = np.flatnonzero(counts)
            weights, responses = counts[rows] * 1.0, np.bincount(keys, responses)[rows] * 1.0
            patterns, cells = np.divmod(rows, cell_count)
        covariates = self.covariates.take(patterns, axis=0)
        if order > 1 and (products := self._select_confounder_products(genotypes)):
            allele_counts = nested_tests.list_cell_genotypes(order)[:, cells]
            columns = [values[patterns] * allele_counts[variant] for variant, values in products]
            covariates = np.column_stack([covariates, *columns])
        times = data.times[samples] if len(data.times) else data.times
        data = RegressionData(data.family, covariates, cells, responses, weights, times)
        return data, self.predictor[patterns], samples

    def _select_confounder_products(
        self, genotypes: GenotypeMatrix
    ) -> list[tuple[int, Float64Array]]:
        """Return the variant and the values by pattern of each covariate-by-variant product.

        An effect of one variant that depends on a covariate imitates an interaction with any
        variant that correlates with that covariate.
        """
        if not self.numeric_confounders.size + self.categorical_confounders.size:
            return []
        order, centered = len(genotypes), center_genotypes(genotypes)
        variances = (centered**2).mean(1).clip(1e-12)
        statistics = (centered @ self._sample_confounders) ** 2 / variances[:, None]
        is_confounded = statistics.max(0) > MIN_CONFOUNDING_STATISTIC * centered.shape[1]
        products = [
            (variant, values)
            for values in self.numeric_confounders.T[is_confounded]
            for variant in range(order)
        ]
        # Of a categorical covariate, only the part that predicts the other variant can confound.
        for codes in self.categorical_confounders.T:
            sample_codes = codes[self._included_samples[1]]
            sizes = np.bincount(sample_codes)
            means = np.array([np.bincount(sample_codes, row) for row in centered]) / sizes.clip(1)
            critical_value = chdtri(max(np.count_nonzero(sizes) - 1, 1), _CONFOUNDING_P_VALUE)
            if (means**2 @ sizes / variances).max() > critical_value:
                products += [(i, means[j, codes]) for i, j in permutations(range(order), 2)]
        return products


def _compare_fits(
    data: RegressionData,
    rank: int,
    smaller: RegressionFit,
    score_fit: RegressionFit,
    larger: RegressionFit,
    term_count: int,
) -> NestedTest:
    """Compare two fits. `score_fit` has the terms of `larger`, and started from `smaller`.

    `rank` is that of the largest model of `data`.
    """
    score, df = score_fit.compute_score_test(term_count)
    if not (smaller.has_converged and larger.has_converged):
        return NestedTest(np.nan, np.nan, max(df, 1), 1.0)
    # Estimating coefficients shrinks the residuals, which inflates both statistics.
    sample_count = data.weights.sum()
    if data.family is Family.COX:  # In simulations, the effective size is this geometric mean.
        size = np.sqrt(sample_count * data.responses.sum())
        dispersion = max(larger.dispersion, 1.0) * size / max(size - rank, 1)
    else:
        dispersion = (
            larger.dispersion * sample_count / max(sample_count - data.covariates.shape[1], 1)
        )
    return NestedTest(score, smaller.deviance - larger.deviance, df, dispersion)
