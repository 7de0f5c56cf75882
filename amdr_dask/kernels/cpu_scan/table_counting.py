"""The counting kernel: the contingency tables of many combinations, for any order and method.

A *prefix* is a list of variants. With variants in the lanes, each lane completes it to one
combination; with phenotype vectors in the lanes, it is the complete combination. Its table is
extended by one variant at a time: the samples of each cell that have code 1, code 2 or a missing
genotype are counted, and the count of code 0 is the remainder. Only carriers are therefore read,
and prefixes with the same leading variants reuse their tables. Tables whose score bound is not
below the screening threshold are copied to the output buffer.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.kernels.bound_types import MAX_BOUND_CONSTANTS, STRATUM_WEIGHT_COUNT
from amdr_dask.kernels.cpu_scan.buffers import CELL_STRIDE, SLOT_STRIDE
from amdr_dask.kernels.cpu_scan.carrier_sums import (
    POWERS_OF_THREE,
    assign_sample_cells,
    derive_first_cells,
    prefetch_chunk,
    sum_carriers,
)
from amdr_dask.kernels.cpu_scan.cell_splitting import split_phenotype_tile, split_variant_tile
from amdr_dask.kernels.cpu_scan.pair_prefilter import find_rejected_tiles, store_lane_margins
from amdr_dask.kernels.cpu_scan.score_bounds import compute_pass_mask
from amdr_dask.kernels.jit import compile_inline, compile_kernel
from amdr_dask.kernels.simd import (
    UNPACK_LANE_ORDER,
    VECTOR_WIDTH,
    get_pointer,
    load_vector,
    offset_pointer,
    store_vector,
)


@compile_inline
def _screen_tile(
    config: Any,
    buffers: Any,
    thresholds: Any,
    cell_count: int,
    prefix_index: int,
    tile_start: int,
    lane_range: Any,
    output_count: int,
) -> int:
    """Screen `buffers.leaf_tile` in every training set, and return the new `output_count`.

    Append the tables of the lanes in `lane_range` that pass to the output buffers.
    """
    partition_stride = config.stratum_count * (cell_count + 1) * CELL_STRIDE
    full_data = leaf_tile = get_pointer(buffers.leaf_tile)
    if config.summed_partition_count > 1:
        full_data = offset_pointer(leaf_tile, config.summed_partition_count * partition_stride)
        for offset in range(0, partition_stride, VECTOR_WIDTH):
            total = load_vector(leaf_tile, offset)
            for partition in range(1, config.summed_partition_count):
                total += load_vector(leaf_tile, partition * partition_stride + offset)
            store_vector(full_data, offset, total)
    for training_set_index in range(len(config.held_out_partitions)):
        held_out_partition = config.held_out_partitions[training_set_index]
        has_held_out = held_out_partition >= 0
        held_out = offset_pointer(leaf_tile, held_out_partition * partition_stride)
        pass_mask = compute_pass_mask(
            config.bound_type,
            (full_data, held_out, has_held_out),
            config.stratum_count,
            cell_count,
            get_pointer(buffers.bound_scratch),
            offset_pointer(thresholds, training_set_index * 2 * LANE_COUNT + tile_start),
            offset_pointer(
                get_pointer(config.bound_constants), (MAX_BOUND_CONSTANTS + 1) * training_set_index
            ),
            offset_pointer(
                get_pointer(config.stratum_weights),
                STRATUM_WEIGHT_COUNT * config.stratum_count * training_set_index,
            ),
        )
        while pass_mask:
            lane = UNPACK_LANE_ORDER[trailing_zeros(pass_mask)]
            pass_mask &= pass_mask - 1
            if not lane_range[0] <= tile_start + lane < lane_range[1]:
                continue
            indices = offset_pointer(get_pointer(buffers.output_indices), 3 * output_count)
            indices[0], indices[1], indices[2] = prefix_index, training_set_index, tile_start + lane
            table = offset_pointer(
                get_pointer(buffers.output_tables),
                output_count * config.stratum_count * cell_count * 2,
            )
            for stratum in range(config.stratum_count):
                for i in range(2 * cell_count):
                    offset = stratum * (cell_count + 1) * CELL_STRIDE + i * VECTOR_WIDTH + lane
                    table[stratum * 2 * cell_count + i] = (
                        full_data[offset] - held_out[offset] if has_held_out else full_data[offset]
                    )
            output_count += 1
    return output_count


@compile_kernel
def count_and_screen_tables(
    config: Any,
    buffers: Any,
    matrix: Any,
    has_missing: bool,
    carrier_rows: Any,
    list_offsets: Any,
    prefixes: Any,
    first_lanes: Any,
    lane_count: int,
    thresholds: Any,
    start: int,
    flush_threshold: int,
) -> tuple[int, Any]:
    """Screen each prefix `i` from `start` with lanes `first_lanes[i]` to `lane_count`.

    Stop when at least `flush_threshold` tables have passed, and return the index of the next prefix
    and the number of tables in `buffers.output_tables`. `first_lanes[i]` must depend only on the
    first variant of `prefixes[i]`.
    """
    source = get_pointer(matrix), has_missing, get_pointer(carrier_rows), get_pointer(list_offsets)
    last_depth, reusable_depth, output_count = prefixes.shape[1] - 1, np.int64(0), np.int64(0)
    partition_stratum_count = config.partition_stratum_count
    lane_cell_count, group_count = (
        (1, partition_stratum_count)
        if config.phenotypes_in_lanes
        else (3, 2 * partition_stratum_count)
    )
    prefix_tables, leaf_tile = get_pointer(buffers.prefix_tables), get_pointer(buffers.leaf_tile)
    prefilters_pairs = config.prefilters_pairs and not has_missing
    if prefilters_pairs:
        store_lane_margins(config, buffers)
    while start < len(prefixes) and output_count < flush_threshold:
        for depth in range(reusable_depth, last_depth + 1):
            # At the last depth, a batch is the prefixes that differ only in their last variant.
            stop, cell_count = start + 1, POWERS_OF_THREE[depth]
            reusable_depth = last_depth
            while depth == last_depth and stop < len(prefixes):
                reusable_depth = np.int64(0)
                while (
                    reusable_depth < last_depth
                    and prefixes[stop, reusable_depth] == prefixes[start, reusable_depth]
                ):
                    reusable_depth += 1
                if reusable_depth < last_depth or stop - start == config.batch_size:
                    break
                stop += 1

            # Sum the lanes over the carriers of each prefix's variant at this depth.
            slots_per_prefix = 3 * group_count * cell_count
            for chunk in range(len(config.chunk_groups)):
                if stop - start > 8:
                    prefetch_chunk(config, buffers, source[0], chunk)
                for i in range(start, stop):
                    variant, first_slot = prefixes[i, depth], (i - start) * slots_per_prefix
                    sum_carriers(config, buffers, source, chunk, variant, depth, first_slot)
            for i in range(start, stop if depth else start):
                variant = prefixes[i, depth]
                marginal_slot = abs(buffers.marginal_slots[variant])
                for chunk in range(
                    len(config.chunk_groups) if buffers.marginal_slots[variant] < 0 else 0
                ):
                    sum_carriers(config, buffers, source, chunk, variant, 0, marginal_slot)
                if marginal_slot:
                    buffers.marginal_slots[variant] = marginal_slot
                    derive_first_cells(
                        get_pointer(buffers.column_sums),
                        get_pointer(buffers.list_lengths),
                        (i - start) * slots_per_prefix,
                        marginal_slot,
                        3 * group_count,
                        cell_count,
                        (2 + has_missing) * LANE_COUNT,
                    )
            if depth < last_depth:
                assign_sample_cells(
                    config, get_pointer(buffers.sample_cells), source, prefixes[start, depth], depth
                )

            # Extend each tile by that variant, and screen the tiles of complete combinations.
            parent_cell_count = lane_cell_count * cell_count
            child_cell_count = 3 * lane_cell_count * cell_count
            parent_stride = partition_stratum_count * (parent_cell_count + 1) * CELL_STRIDE
            child_stride = partition_stratum_count * (child_cell_count + 1) * CELL_STRIDE
            for i in range(start, stop):
                first_slot = (i - start) * slots_per_prefix
                list_lengths = offset_pointer(get_pointer(buffers.list_lengths), first_slot)
                slot_sums = offset_pointer(
                    get_pointer(buffers.column_sums), first_slot * SLOT_STRIDE
                )
                rejected_tiles = 0
                if prefilters_pairs:
                    rejected_tiles = find_rejected_tiles(
                        config, buffers, slot_sums, list_lengths, get_pointer(thresholds)
                    )
                for tile in range(
                    first_lanes[i] // VECTOR_WIDTH, (lane_count + VECTOR_WIDTH - 1) // VECTOR_WIDTH
                ):
                    if rejected_tiles >> tile & 1:
                        continue
                    tile_start = tile * VECTOR_WIDTH
                    column_sums = offset_pointer(slot_sums, tile_start)
                    parent_tile = offset_pointer(
                        prefix_tables, buffers.depth_offsets[depth] + tile * parent_stride
                    )
                    child_tile = leaf_tile
                    if depth < last_depth:
                        child_tile = offset_pointer(
                            prefix_tables, buffers.depth_offsets[depth + 1] + tile * child_stride
                        )
                    if config.phenotypes_in_lanes:
                        split_phenotype_tile(
                            partition_stratum_count,
                            cell_count,
                            column_sums,
                            list_lengths,
                            parent_tile,
                            child_tile,
                        )
                    else:
                        split_variant_tile(
                            partition_stratum_count,
                            cell_count,
                            column_sums,
                            list_lengths,
                            has_missing,
                            parent_tile,
                            child_tile,
                        )
                    if depth == last_depth:
                        output_count = _screen_tile(
                            config,
                            buffers,
                            get_pointer(thresholds),
                            child_cell_count,
                            i,
                            tile_start,
                            (first_lanes[i], lane_count),
                            output_count,
                        )
        start = stop
    return start, output_count
