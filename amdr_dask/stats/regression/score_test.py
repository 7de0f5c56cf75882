"""Score tests of single variants against a fitted model, from sums by genotype."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from amdr_dask.array_types import MISSING_GENOTYPE, Float64Array, GenotypeMatrix
from amdr_dask.ranges import split_range

_GENOTYPES_PER_BATCH = 1 << 17
_MIN_INFORMATION = 1e-3
_CODINGS = np.array([[0.0, 1, 2], [0, 1, 0]])
"""The additive and the dominance term."""


@dataclass(frozen=True)
class VariantScoreTest:
    """A fitted model. A missing genotype is replaced by its variant's mean."""

    matrix: Float64Array
    """`[sample, column]`, starting with the intercept."""
    residuals: Float64Array
    variances: Float64Array
    scale: float
    """The dispersion by which statistics are divided."""

    @cached_property
    def _summands(self) -> Float64Array:
        """The columns 1, the residual, and `matrix` times the variance."""
        ones = np.ones(len(self.residuals))
        return np.column_stack([ones, self.residuals, self.matrix * self.variances[:, None]])

    @cached_property
    def _covariance(self) -> Float64Array:
        return np.linalg.pinv(self._summands[:, 2:].T @ self.matrix, rcond=1e-12, hermitian=True)

    def _sum_by_genotype(self, genotypes: GenotypeMatrix) -> Float64Array:
        """Return the sums of `_summands` by `[variant, genotype, column]`."""
        summands = self._summands
        sums = np.zeros((len(genotypes), 4, summands.shape[1]))
        for rows in split_range(len(genotypes), max(_GENOTYPES_PER_BATCH // len(summands), 16)):
            for genotype in 1, 2, MISSING_GENOTYPE:
                if (mask := genotypes[rows] == genotype).any():
                    sums[rows, genotype] = mask.astype(float) @ summands
        sums[:, 0] = summands.sum(0) - sums.sum(1)
        return sums[:, :3]

    def compute_statistics(self, genotypes: GenotypeMatrix) -> Float64Array:
        """Return `[term, variant]`: the 1-df statistic of the additive term, and then that of the
        dominance term given the additive one. A term that is not estimable has NaN.
        """
        sums = self._sum_by_genotype(genotypes)
        counts = sums[..., 0]
        codes = _CODINGS - (counts @ _CODINGS.T / counts.sum(1, keepdims=True).clip(1))[..., None]
        products = codes @ sums
        scores, cross_products = products[..., 1], products[..., 2:]
        information = (codes * sums[:, None, :, 2]) @ codes.swapaxes(1, 2)
        information -= cross_products @ self._covariance @ cross_products.swapaxes(1, 2)
        additive = information[:, 0, 0]
        slope = np.where(additive > _MIN_INFORMATION, information[:, 0, 1], 0) / additive.clip(
            _MIN_INFORMATION
        )
        scores = np.array([scores[:, 0], scores[:, 1] - slope * scores[:, 0]])
        variances = np.array([additive, information[:, 1, 1] - slope * information[:, 0, 1]])
        return scores**2 / np.where(variances > _MIN_INFORMATION, variances * self.scale, np.nan)
