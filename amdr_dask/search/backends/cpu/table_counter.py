"""Allocates the buffers of the counting kernel, and runs it on prefixes and a block of lanes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from amdr_dask.array_types import Float64Array, Int32Array
from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.kernels.bound_types import MAX_BOUND_CONSTANTS, STRATUM_WEIGHT_COUNT, BoundType
from amdr_dask.kernels.cpu_scan.buffers import (
    BUCKET_CAPACITY,
    MARGIN_STRIDE,
    SLOT_STRIDE,
    KernelBuffers,
    KernelConfig,
)
from amdr_dask.kernels.cpu_scan.score_bounds import FLOAT32_ERROR_PER_SAMPLE
from amdr_dask.kernels.cpu_scan.table_counting import count_and_screen_tables
from amdr_dask.kernels.genotype_packing import BitMatrix
from amdr_dask.kernels.simd import UNPACK_LANE_ORDER, VECTOR_WIDTH
from amdr_dask.search.backends.cpu.sample_layout import (
    SAMPLE_CHUNK_SIZE,
    CarrierLists,
    SampleLayout,
    allocate_aligned,
)
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.tables import ContingencyTables

FLUSH_BYTES = 1 << 20
"""The size of the output tables at which a batch is yielded, so that thresholds can be raised."""
MARGINAL_CACHE_SLOTS = 4096
"""The slots (12 MiB) for single variants' sums, from which the kernel derives its largest cells."""
MIN_USES_FOR_CACHING = 4
"""The number of prefixes that must end in a variant to amortize counting its marginal sums."""


@dataclass(frozen=True)
class ScreenedTables:
    """Tables that passed screening, with the prefix, training set and lane index of each."""

    prefix_indices: Int32Array
    training_set_indices: Int32Array
    lane_indices: Int32Array
    tables: ContingencyTables


def _build_kernel_config(
    layout: SampleLayout, slots_per_prefix: int, score_bound: ScoreBound
) -> KernelConfig:
    # If a block exceeds the cache, count several prefixes on each chunk before it is evicted.
    exceeds_cache = layout.chunk_offsets[-1] > 2 * SAMPLE_CHUNK_SIZE
    training_set_count = len(layout.held_out_partitions)
    bound_constants = np.zeros((training_set_count, MAX_BOUND_CONSTANTS + 1), np.float32)
    bound_constants[:, : np.shape(score_bound.constants)[-1]] = score_bound.constants
    bound_constants[:, -1] = FLOAT32_ERROR_PER_SAMPLE * len(layout.strata)
    weight_shape = training_set_count, layout.stratum_count, STRATUM_WEIGHT_COUNT
    stratum_weights = score_bound.stratum_weights[..., : layout.stratum_count, :]
    return KernelConfig(
        phenotypes_in_lanes=layout.case_status is None,
        stratum_count=layout.stratum_count,
        partition_stratum_count=layout.partition_stratum_count,
        summed_partition_count=layout.summed_partition_count,
        batch_size=max(1, min(128, 768 // slots_per_prefix)) if exceeds_cache else 1,
        bound_type=int(score_bound.bound_type),
        prefilters_pairs=score_bound.bound_type is BoundType.INTERACTION_GAIN
        and layout.case_status is not None
        and layout.held_out_masks is None,
        chunk_offsets=layout.chunk_offsets,
        chunk_groups=layout.chunk_groups,
        held_out_partitions=layout.held_out_partitions,
        bound_constants=bound_constants,
        stratum_weights=np.full(weight_shape, stratum_weights, np.int16),
    )


def _select_count_dtype(layout: SampleLayout) -> type[np.unsignedinteger]:
    """Return uint16 if every count is below 2**15, because dot products read counts as signed."""
    case_status = layout.case_status
    max_count = len(layout.strata) if case_status is None else np.bincount(case_status).max()
    return np.uint16 if max_count < 1 << 15 else np.uint32


class TableCounter:
    """Counts and screens the tables of prefixes of `prefix_length` variants. Not thread-safe."""

    def __init__(self, layout: SampleLayout, prefix_length: int, score_bound: ScoreBound) -> None:
        self.layout = layout
        training_set_count = len(layout.held_out_partitions)
        slots_per_prefix = len(layout.group_sizes) * 3**prefix_length
        self._config = config = _build_kernel_config(layout, slots_per_prefix, score_bound)
        self._thresholds = np.full((training_set_count, 2 * LANE_COUNT), -np.inf, np.float32)

        lane_cell_count, max_lane_count = (
            (1, 2 * LANE_COUNT) if config.phenotypes_in_lanes else (3, LANE_COUNT)
        )
        counts_per_lane = [
            2 * layout.partition_stratum_count * (lane_cell_count * 3**depth + 1)
            for depth in range(prefix_length + 1)
        ]
        depth_offsets = np.append(0, np.cumsum(counts_per_lane[:-1])) * max_lane_count
        cell_count = lane_cell_count * 3**prefix_length
        table_bytes = 4 * layout.stratum_count * cell_count * 2
        self._flush_threshold = max(FLUSH_BYTES // table_bytes, 2048)
        capacity = self._flush_threshold + config.batch_size * training_set_count * max_lane_count

        # The slots of one batch of prefixes are followed by those of the marginal cache.
        slot_count = config.batch_size * slots_per_prefix
        slots_per_variant = 3 * len(layout.group_sizes)
        uses_cache = prefix_length == 2 and layout.group_sizes.mean() >= 512
        cache_end = slot_count + uses_cache * MARGINAL_CACHE_SLOTS
        self._cache_slots = np.arange(slot_count, cache_end - slots_per_variant, slots_per_variant)
        slot_count += len(self._cache_slots) * slots_per_variant

        count_dtype = _select_count_dtype(layout)
        bucket_count = 3 ** (prefix_length - 1) + 1
        self._buffers = KernelBuffers(
            prefix_tables=allocate_aligned(depth_offsets[-1], count_dtype),
            depth_offsets=depth_offsets,
            leaf_tile=allocate_aligned(2 * counts_per_lane[-1] * VECTOR_WIDTH, count_dtype),
            bound_scratch=allocate_aligned(
                2 * (layout.stratum_count + cell_count) * VECTOR_WIDTH, np.float32
            ),
            lane_margins=allocate_aligned(
                LANE_COUNT // VECTOR_WIDTH * MARGIN_STRIDE,
                np.int32 if count_dtype is np.uint16 else np.int64,
            ),
            lane_statistics=allocate_aligned(LANE_COUNT, np.float32),
            column_sums=allocate_aligned(slot_count * SLOT_STRIDE, count_dtype),
            list_lengths=np.empty(slot_count, count_dtype),
            marginal_slots=np.empty(0, np.int64),
            sample_cells=np.zeros(prefix_length * layout.chunk_offsets[-1], np.uint8),
            buckets=np.empty(bucket_count * BUCKET_CAPACITY, np.uint16),
            bucket_ends=np.empty(bucket_count, np.int64),
            output_indices=np.empty((capacity, 3), np.int32),
            output_tables=np.empty((capacity, layout.stratum_count, cell_count, 2), np.int32),
        )

    def set_thresholds(self, thresholds: Float64Array) -> None:
        """Set the minimum passing score by `[training_set, lane]`, or by `[training_set, 1]`."""
        lane_order = np.arange(2 * LANE_COUNT).reshape(-1, VECTOR_WIDTH)[:, UNPACK_LANE_ORDER]
        self._thresholds[:] = thresholds.take(lane_order.ravel(), axis=1, mode="clip")

    def load_block(self, block: BitMatrix, lane_count: int) -> None:
        """Load a block of variants or phenotype vectors, and build the empty prefix's tables."""
        layout = self.layout
        self._matrix, self.lane_count = layout.sort_rows(block), lane_count
        first_chunks = np.searchsorted(layout.chunk_groups, np.arange(len(layout.group_sizes)))
        bit_counts = np.add.reduceat(
            layout.count_plane_bits(self._matrix), first_chunks, dtype=np.int32
        )
        group_sizes = layout.group_sizes[:, None].astype(np.int32)
        plane_a, plane_b, missing = bit_counts.transpose(1, 0, 2)
        if self._config.phenotypes_in_lanes:
            cases = np.hstack([plane_a, plane_b])
            tables = np.stack([group_sizes - cases, cases] * 2, 1)
            self._has_missing = False
        else:
            cells = (
                group_sizes - plane_a - plane_b + missing,
                plane_a - missing,
                plane_b - missing,
                group_sizes - missing,
            )
            cell_shape = layout.partition_stratum_count, 2, LANE_COUNT
            tables = np.stack([cell.reshape(cell_shape) for cell in cells], 1)
            self._has_missing = bool(missing.any())
        tile_count = tables.shape[-1] // VECTOR_WIDTH
        tiles = tables.reshape(-1, tile_count, VECTOR_WIDTH).transpose(1, 0, 2)
        self._buffers.prefix_tables[: tiles.size].reshape(tiles.shape)[:] = tiles

    def count_tables(
        self,
        carrier_lists: CarrierLists,
        prefixes: Int32Array,
        first_lanes: Int32Array | None = None,
    ) -> Iterator[ScreenedTables]:
        """Screen each prefix with the loaded lanes. Each batch overwrites the previous one."""
        if first_lanes is None:
            first_lanes = np.zeros(len(prefixes), np.int32)
        marginal_slots = np.zeros(prefixes.max(initial=0) + 1, np.int64)
        is_reused = np.bincount(prefixes[:, -1]) >= MIN_USES_FOR_CACHING
        cached_variants = np.flatnonzero(is_reused)[: len(self._cache_slots)]
        marginal_slots[cached_variants] = -self._cache_slots[: len(cached_variants)]
        buffers = self._buffers._replace(marginal_slots=marginal_slots)
        start = 0
        while start < len(prefixes):
            start, table_count = count_and_screen_tables(
                self._config,
                buffers,
                self._matrix,
                self._has_missing,
                carrier_lists.rows,
                carrier_lists.offsets,
                prefixes,
                first_lanes,
                self.lane_count,
                self._thresholds,
                start,
                self._flush_threshold,
            )
            if table_count:
                prefix_indices, training_set_indices, lane_indices = buffers.output_indices.T
                yield ScreenedTables(
                    prefix_indices[:table_count],
                    training_set_indices[:table_count],
                    lane_indices[:table_count],
                    buffers.output_tables[:table_count],
                )
