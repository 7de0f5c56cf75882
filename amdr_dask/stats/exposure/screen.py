"""Score tests of many variants' products with the exposure, against one null fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.ranges import split_range
from amdr_dask.stats.exposure.model import ExposureModel

_GENOTYPES_PER_BATCH = 1 << 17
_RIDGE = 1e-6
"""Added to each information matrix, so that a collinear term contributes nothing."""


@dataclass(frozen=True)
class ExposureScreen:
    """The sample-level terms of the score test. The first axis of each array is the sample.

    A variant is replaced by its residual on the linear terms of the null model. Its products then
    are nearly orthogonal to that model, so that the cost is linear in the model's column count.
    """

    basis: Float64Array
    """Spans the linear terms, and is orthonormal under the null variances."""
    weighted_basis: Float64Array
    score_summands: Float64Array
    """The multipliers times the null residual."""
    variance_summands: Float64Array
    """The upper triangle of the multipliers' products: times the null variance, and then times the
    squared residual."""
    level_indicators: Float64Array | None
    """Of the informative samples, if the exposure has more than two levels."""
    tested_count: int

    @classmethod
    def from_model(cls, model: ExposureModel) -> Self:
        """Return the screen against the null fit of `model`."""
        fit, multipliers = model.design.fit, model.build_multipliers()
        basis = _orthonormalize_columns(model.linear_terms, fit.variances)
        # The null model absorbs the residual of an extreme exposure, and so its information too.
        null_basis = _orthonormalize_columns(np.hstack(model.design.blocks), fit.variances)
        variances = fit.variances * (1 - fit.variances * np.square(null_basis).sum(1)).clip(0)
        first, second = np.triu_indices(multipliers.shape[1])
        products = multipliers[:, first] * multipliers[:, second]
        residuals = fit.residuals / np.sqrt(model.design.scale)
        tested_count, indicators = model.exposure_terms.shape[1], None
        if tested_count > 1:
            indicators = np.eye(tested_count + 1)[model.groups] * fit.informative_mask[:, None]
        return cls(
            basis,
            basis * fit.variances[:, None],
            multipliers * residuals[:, None],
            np.hstack([products * weights[:, None] for weights in (variances, residuals**2)]),
            indicators,
            tested_count,
        )

    def compute_statistics(self, genotypes: GenotypeMatrix) -> Float64Array:
        """Return `[variant, (statistic, model-based statistic, df)]`. The first is the smaller of
        the model-based and the robust statistic.

        The variant's main effect and its products with the confounders are projected out.
        """
        batch_size = max(_GENOTYPES_PER_BATCH // len(self.basis), 16)
        batches = [
            self._sum_batch(genotypes[rows]) for rows in split_range(len(genotypes), batch_size)
        ]
        scores, sums, df = map(np.concatenate, zip(*batches, strict=True))
        term_count, tested_count = scores.shape[1], self.tested_count
        first, second = np.triu_indices(term_count)
        covariances = np.empty((len(scores), 2, term_count, term_count))
        covariances[..., first, second] = sums.reshape(len(scores), 2, -1)
        covariances[..., second, first] = covariances[..., first, second]
        covariances += _RIDGE * np.eye(term_count)
        nuisance_rows = covariances[:, 0, :-tested_count]
        slopes = np.linalg.solve(*np.split(nuisance_rows, [-tested_count], 2))
        identities = np.tile(np.eye(tested_count), (len(scores), 1, 1))
        contrasts = np.concatenate([-slopes, identities], 1)[:, None]
        efficient_scores = contrasts.swapaxes(2, 3) @ scores[:, None, :, None]
        variances = contrasts.swapaxes(2, 3) @ covariances @ contrasts
        statistics = (efficient_scores * np.linalg.solve(variances, efficient_scores)).sum((2, 3))
        return np.column_stack([statistics.min(1), statistics[:, 0], df]).clip(0)

    def _sum_batch(self, genotypes: GenotypeMatrix) -> tuple[Float64Array, ...]:
        """Return each variant's scores, its sums of `variance_summands`, and its df."""
        values, is_missing = genotypes.astype(float), genotypes < 0
        has_missing, df = is_missing.any(), np.ones(len(values))
        if has_missing:
            values[is_missing] = 0
        if (indicators := self.level_indicators) is not None:
            # A level in which the variant is constant has no slope.
            counts = (1.0 - is_missing) @ indicators if has_missing else indicators.sum(0)
            is_variable = counts * (values**2 @ indicators) > (values @ indicators) ** 2
            df = (is_variable.sum(1) - 1.0).clip(0)
        if has_missing:
            means = values.sum(1) / (values.shape[1] - np.count_nonzero(is_missing, 1)).clip(1)
            np.copyto(values, means[:, None], where=is_missing)
        values -= values @ self.weighted_basis @ self.basis.T
        if has_missing:
            values[is_missing] = 0
        scores = values @ self.score_summands
        return scores, np.square(values, out=values) @ self.variance_summands, df


def _orthonormalize_columns(matrix: Float64Array, weights: Float64Array) -> Float64Array:
    """Return a basis of the columns of `matrix` that is orthonormal under the row `weights`."""
    eigenvalues, eigenvectors = np.linalg.eigh((matrix * weights[:, None]).T @ matrix)
    is_estimable = eigenvalues > _RIDGE
    return matrix @ (eigenvectors[:, is_estimable] / np.sqrt(eigenvalues[is_estimable]))
