"""The genotypes of the selected samples and variants of a store, followed by the factors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, GenotypeMatrix, Int32Array, Int64Array
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.kernels import genotype_packing
from amdr_dask.ranges import split_by_chunk


@dataclass(frozen=True)
class GenotypeSubset:
    """A view of `store` that is small enough to serialize for workers.

    Index `i` refers to variant `variant_indices[i]` of the store if `i < len(variant_indices)`.
    Larger indices refer to the rows of `factor_codes`.
    """

    store: GenotypeStore
    sample_indices: Int64Array
    variant_indices: Int64Array
    factor_codes: GenotypeMatrix

    @classmethod
    def from_factors(
        cls,
        store: GenotypeStore,
        sample_indices: Int64Array,
        variant_indices: Int64Array,
        factors: pd.DataFrame,
    ) -> Self:
        """Return a subset whose `factor_codes` are the category codes of each of `factors`."""
        codes = np.array([factors[name].cat.codes for name in factors], np.int8)
        return cls(store, sample_indices, variant_indices, codes.reshape(-1, len(sample_indices)))

    def __len__(self) -> int:
        return len(self.variant_indices) + len(self.factor_codes)

    def _split_indices(self, indices: Int64Array) -> tuple[Int64Array, Int64Array]:
        """Return the store variant indices and the factor indices of ascending `indices`."""
        variant_count = len(self.variant_indices)
        boundary = np.searchsorted(indices, variant_count)
        return self.variant_indices[indices[:boundary]], indices[boundary:] - variant_count

    def read_genotypes(self, indices: Int64Array) -> GenotypeMatrix:
        """Return the genotypes or factor codes of ascending `indices`."""
        store_indices, factor_indices = self._split_indices(indices)
        genotypes = self.store.read_genotypes(store_indices, self.sample_indices)
        if not len(factor_indices):
            return genotypes
        return np.vstack([genotypes, self.factor_codes[factor_indices]])

    def count_genotypes(self, indices: Int64Array) -> tuple[Int32Array, Int32Array]:
        """Return the counts of 0, 1, 2 and missing per index, and the missing count per sample.

        `indices` must be ascending. The per-sample count excludes factors.
        """
        store_indices, factor_indices = self._split_indices(indices)
        genotype_counts = np.empty((len(indices), 4), np.int32)
        sample_missing_counts = np.zeros(len(self.sample_indices), np.int32)
        stop = 0
        for chunk_indices in split_by_chunk(store_indices, self.store.chunk_size):
            start, stop = stop, stop + len(chunk_indices)
            genotype_packing.count_genotypes(
                self.store.read_genotypes(chunk_indices, self.sample_indices),
                genotype_counts[start:stop],
                sample_missing_counts,
            )
        genotype_counts[stop:] = count_row_genotypes(self.factor_codes[factor_indices])
        return genotype_counts, sample_missing_counts


def count_row_genotypes(
    genotypes: GenotypeMatrix, sample_mask: BoolArray | None = None
) -> Int32Array:
    """Return each row's counts of 0, 1, 2 and missing, among the samples in `sample_mask`."""
    if sample_mask is not None:
        genotypes = genotypes.compress(sample_mask, 1)
    genotype_counts = np.empty((len(genotypes), 4), np.int32)
    missing_counts = np.zeros(genotypes.shape[1], np.int32)
    genotype_packing.count_genotypes(genotypes, genotype_counts, missing_counts)
    return genotype_counts
