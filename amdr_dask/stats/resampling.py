"""Reproducible permutations, subsamples and cross-validation folds, and permutation p-values."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, Int8Array, Int64Array
from amdr_dask.kernels.bit_counting import LANE_COUNT

RESAMPLE_BLOCK_SIZE = 2 * LANE_COUNT
"""The number of resamples in one bit-packed block."""
RELATIVE_TIE_TOLERANCE = 1e-12
"""Two statistics are tied if their relative difference is at most this value."""

_ScalarOrArray = TypeVar("_ScalarOrArray", float, Float64Array)


class _RandomStream(IntEnum):
    """The second word of a seed, which makes the three types of resample independent."""

    PERMUTATIONS = 0
    FOLDS = 1
    SUBSAMPLES = 2


@dataclass(frozen=True, eq=False)
class Resamples:
    """A reproducible sequence of `count` permutations of `values` within `group_indices`.

    Permutation `i` depends only on `seed` and `i`, so equality and the hash ignore `count`.
    """

    values: Int8Array
    group_indices: Int64Array
    seed: tuple[int, int]
    count: int

    @property
    def block_count(self) -> int:
        return -(-self.count // RESAMPLE_BLOCK_SIZE)

    def get_block_range(self, block_index: int) -> range:
        """Return the resample indices of block `block_index`."""
        start = block_index * RESAMPLE_BLOCK_SIZE
        return range(start, min(start + RESAMPLE_BLOCK_SIZE, self.count))

    def generate_values(self, start: int, stop: int) -> Int8Array:
        """Return resamples `start` to `stop - 1` as `int8[resample, sample]`."""
        group_ranks, sorted_values = self._group_ranks_and_sorted_values
        has_multiple_groups = group_ranks.any()
        resamples = np.empty((stop - start, len(sorted_values)), np.int8)
        for resample_index, resample in enumerate(resamples, start):
            rng = np.random.default_rng([*self.seed, resample_index])
            sample_order = rng.permutation(len(sorted_values))
            if has_multiple_groups:
                sample_order = sample_order[np.argsort(group_ranks[sample_order], kind="stable")]
            resample[sample_order] = sorted_values
        return resamples

    @cached_property
    def _group_ranks_and_sorted_values(self) -> tuple[NDArray[np.unsignedinteger], Int8Array]:
        group_ranks = np.unique(self.group_indices, return_inverse=True)[1]
        # NumPy uses radix sort for integer types of at most 16 bits.
        narrow_ranks = group_ranks.astype(np.min_scalar_type(group_ranks.max()))
        return narrow_ranks, self.values[np.lexsort((self.values, group_ranks))]

    @cached_property
    def _hash_key(self) -> tuple[bytes, bytes, tuple[int, int]]:
        return self.values.tobytes(), self.group_indices.tobytes(), self.seed

    def __hash__(self) -> int:
        return hash(self._hash_key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resamples) and self._hash_key == other._hash_key


@dataclass(frozen=True)
class PhenotypeResamples:
    """The observed phenotype and its permutations, each analyzed in every training set."""

    phenotype: Int8Array
    """`[sample]` or, without permutations, `[training set, sample]`."""
    training_masks: BoolArray
    """`[training set, sample]`."""
    permutations: Resamples

    def get_phenotype(self, resample_index: int) -> Int8Array:
        """Return the observed phenotype for index 0, and permutation `i - 1` for index `i`."""
        if resample_index == 0:
            return self.phenotype
        return self.permutations.generate_values(resample_index - 1, resample_index)[0]


def generate_permutations(
    values: Int8Array, group_indices: Int64Array, seed: int, count: int
) -> Resamples:
    """Return `count` permutations of `values` within `group_indices`."""
    return Resamples(values, group_indices, (seed, _RandomStream.PERMUTATIONS.value), count)


def generate_subsamples(
    group_indices: Int64Array, fraction: float, seed: int, count: int
) -> Resamples:
    """Return `count` indicator vectors that each select `fraction` of every group's samples."""
    sort_order = np.argsort(group_indices, kind="stable")
    sorted_groups = group_indices[sort_order]
    ranks_in_group = np.arange(len(group_indices)) - np.searchsorted(sorted_groups, sorted_groups)
    subsample_sizes = np.rint(fraction * np.bincount(group_indices))
    indicators = np.empty(len(group_indices), np.int8)
    indicators[sort_order] = ranks_in_group < subsample_sizes[sorted_groups]
    return Resamples(indicators, group_indices, (seed, _RandomStream.SUBSAMPLES.value), count)


def assign_folds(case_status: Int8Array, fold_count: int, seed: int) -> BoolArray:
    """Return the held-out masks, `[fold, sample]`, of folds stratified by `case_status`."""
    fold_indices = np.empty(len(case_status), np.int8)
    fold_indices[np.argsort(case_status, kind="stable")] = np.arange(len(case_status)) % fold_count
    assignments = Resamples(
        fold_indices, case_status.astype(np.int64), (seed, _RandomStream.FOLDS.value), 1
    )
    return assignments.generate_values(0, 1)[0] == np.arange(fold_count)[:, None]


def compute_tie_threshold(observed: _ScalarOrArray) -> _ScalarOrArray:
    """Return the minimum permuted statistic that counts as an exceedance of `observed`."""
    return observed * (1 - RELATIVE_TIE_TOLERANCE)


def compute_permutation_p_values(exceedance_counts: Any, permutation_count: int) -> Any:
    """Return the p-values for `exceedance_counts`, a scalar or an array.

    The observed phenotype counts as one more permutation, so no p-value is 0.
    """
    return (1 + exceedance_counts) / (1 + permutation_count)
