"""The row order of the counting kernel: samples sorted by partition, stratum and case status."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Int8Array, Int64Array
from amdr_dask.kernels.bit_counting import (
    LANE_COUNT,
    LIST_PADDING,
    MAX_LIST_LENGTH,
    ROW_WORD_COUNT,
)
from amdr_dask.kernels.cpu_scan.carrier_lists import count_chunk_bits, list_carriers
from amdr_dask.kernels.genotype_packing import BitMatrix
from amdr_dask.stats.tables import compute_group_indices

SAMPLE_CHUNK_SIZE = 2560
"""The maximum number of rows in a chunk: 320 KiB of a block, which fits in one core's cache."""

_CACHE_LINE_BYTES = 64
_CONSECUTIVE_ROWS = np.arange(MAX_LIST_LENGTH + LIST_PADDING, dtype=np.uint16)
_PERMUTED_ROWS = np.random.default_rng(0).permutation(SAMPLE_CHUNK_SIZE)
"""The order of carrier lists. Ascending order would make the CPU prefetch the rows in between."""


def allocate_aligned(size: int, dtype: Any) -> NDArray[Any]:
    """Return an uninitialized array on a cache line boundary; unaligned vectors need two loads."""
    byte_count = size * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :][:byte_count].view(dtype)


@dataclass(frozen=True)
class CarrierLists:
    """The concatenated lists of the rows that have each code from 1 to 3."""

    rows: NDArray[np.uint16]
    offsets: Int64Array
    """The start of each list in `rows`, by flattened `[variant, chunk, code - 1]`, then the end."""


@dataclass(frozen=True)
class SampleLayout:
    """The training sets whose tables are counted: the full data, or all but one held-out set.

    `KernelConfig` defines partition strata, groups and chunks.
    """

    case_status: Int8Array | None
    """None if the lanes hold phenotype vectors."""
    strata: Int64Array
    """The stratum of each sample, or -1 for an excluded sample."""
    held_out_masks: BoolArray | None = None
    """The samples that each training set excludes, by `[training_set, sample]`."""
    include_full_data: bool = True
    """Whether an additional training set with all samples precedes the others."""

    @cached_property
    def without_phenotype(self) -> "SampleLayout":
        return replace(self, case_status=None)

    @cached_property
    def stratum_count(self) -> int:
        return int(self.strata.max()) + 1

    @cached_property
    def summed_partition_count(self) -> int:
        """The number of leading partitions whose sum is the full data.

        Folds sum to the full data, so each sample is counted once. Subsamples do not, so the full
        data is an additional first partition.
        """
        if self.held_out_masks is not None and (self.held_out_masks.sum(0) == 1).all():
            return len(self.held_out_masks)
        return 1

    @cached_property
    def partition_masks(self) -> BoolArray:
        """The samples of each partition, by `[partition, sample]`."""
        full_data_mask = np.ones((int(self.summed_partition_count == 1), len(self.strata)), bool)
        if self.held_out_masks is None:
            return full_data_mask
        return np.vstack([full_data_mask, self.held_out_masks])

    @cached_property
    def held_out_partitions(self) -> Int64Array:
        """The partition that each training set excludes, or -1."""
        partitions = range(self.summed_partition_count == 1, len(self.partition_masks))
        return np.array([-1] * self.include_full_data + list(partitions))

    @property
    def partition_stratum_count(self) -> int:
        return len(self.partition_masks) * self.stratum_count

    @cached_property
    def _row_samples_and_group_sizes(self) -> tuple[Int64Array, Int64Array]:
        partitions, samples = np.nonzero(self.partition_masks & (self.strata >= 0))
        group_indices = partitions * self.stratum_count + self.strata[samples]
        group_count = self.partition_stratum_count
        if self.case_status is not None:
            group_indices = compute_group_indices(group_indices, self.case_status[samples])
            group_count *= 2
        group_sizes = np.bincount(group_indices, minlength=group_count)
        return samples[np.argsort(group_indices, kind="stable")], group_sizes

    @property
    def group_sizes(self) -> Int64Array:
        """The number of samples in each group."""
        return self._row_samples_and_group_sizes[1]

    @cached_property
    def chunk_groups(self) -> Int64Array:
        """The group index of each chunk. Every group has at least one chunk."""
        chunk_counts = np.maximum(-(-self.group_sizes // SAMPLE_CHUNK_SIZE), 1)
        return np.repeat(np.arange(len(self.group_sizes)), chunk_counts)

    @cached_property
    def chunk_offsets(self) -> Int64Array:
        """The first row of each chunk, followed by the total row count."""
        groups = self.chunk_groups
        chunk_counts = np.bincount(groups)[groups]
        indices_in_group = np.arange(len(groups)) - np.searchsorted(groups, groups)
        later_chunk_counts = chunk_counts - indices_in_group - 1
        later_row_counts = self.group_sizes[groups] * later_chunk_counts // chunk_counts
        return np.append(0, np.cumsum(self.group_sizes)[groups] - later_row_counts)

    def sort_rows(self, block: BitMatrix) -> BitMatrix:
        """Return the rows of `block` in group order, followed by one row of zeros."""
        row_samples = self._row_samples_and_group_sizes[0]
        words = allocate_aligned((len(row_samples) + 1) * ROW_WORD_COUNT, np.uint16)
        matrix = words.reshape(-1, ROW_WORD_COUNT)
        np.take(block, row_samples, axis=0, out=matrix[:-1], mode="clip")
        matrix[-1] = 0
        return matrix

    def count_plane_bits(self, matrix: BitMatrix) -> NDArray[np.uint16]:
        """Return the number of rows with bit A, bit B and both set, by `[chunk, plane, lane]`."""
        counts = np.empty((len(self.chunk_groups), 3, LANE_COUNT), np.uint16)
        count_chunk_bits(matrix, self.chunk_offsets, _CONSECUTIVE_ROWS, counts)
        return counts

    def build_carrier_lists(self, blocks: list[BitMatrix]) -> CarrierLists:
        """Return the lists of every lane of `blocks`, and of one last variant with no carriers."""
        matrices = [self.sort_rows(block) for block in blocks]
        lengths = np.zeros((LANE_COUNT * len(blocks) + 1, len(self.chunk_groups), 3), np.int64)
        for i, matrix in enumerate(matrices):
            bit_counts = self.count_plane_bits(matrix)
            lengths[i * LANE_COUNT : (i + 1) * LANE_COUNT] = bit_counts.transpose(2, 0, 1)
        lengths[..., :2] -= lengths[..., 2:]
        offsets = np.append(0, np.cumsum(lengths))
        rows = np.empty(offsets[-1] + LIST_PADDING, np.uint16)
        starts = offsets[:-1].reshape(lengths.shape)
        row_order = _PERMUTED_ROWS[np.diff(self.chunk_offsets).max() > _PERMUTED_ROWS]
        for i, matrix in enumerate(matrices):
            list_carriers(
                matrix.view(np.int64), self.chunk_offsets, row_order, starts[i * LANE_COUNT :], rows
            )
        return CarrierLists(rows, offsets)
