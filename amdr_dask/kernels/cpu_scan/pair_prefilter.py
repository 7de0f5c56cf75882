"""Rejects tiles of pairs without missing genotypes from their column sums, without their tables.

A cell's residual sum and variance sum are linear in its counts. The strata are therefore summed
first, for the carriers only, and the other cells follow by subtraction: once, and not once for each
stratum. The integer results equal those from the tables.
"""

from typing import Any

import numpy as np

from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.kernels.bound_types import STRATUM_WEIGHT_COUNT
from amdr_dask.kernels.cpu_scan.buffers import CELL_STRIDE, MARGIN_STRIDE, SLOT_STRIDE
from amdr_dask.kernels.cpu_scan.residual_bounds import (
    RECIPROCAL_MARGIN,
    approximate_cell_statistic,
    compute_cell_statistic,
    is_below_threshold,
    sum_cell_weights,
)
from amdr_dask.kernels.jit import compile_inline, compile_subroutine
from amdr_dask.kernels.simd import (
    VECTOR_WIDTH,
    broadcast_pair,
    compute_dot_product,
    compute_maximum,
    convert_to_float,
    create_zero_vector,
    disable_inlining,
    get_pointer,
    load_vector,
    offset_pointer,
    pack_pairs,
    store_vector,
)


@compile_subroutine
def store_lane_margins(config: Any, buffers: Any) -> None:
    """Fill `buffers.lane_margins` and `buffers.lane_statistics` from the empty prefix's tiles."""
    weights, margins = get_pointer(config.stratum_weights), get_pointer(buffers.lane_margins)
    statistics = get_pointer(buffers.lane_statistics)
    for tile in range(LANE_COUNT // VECTOR_WIDTH):
        counts = offset_pointer(
            get_pointer(buffers.prefix_tables), tile * config.stratum_count * 4 * CELL_STRIDE
        )
        statistic = create_zero_vector(statistics)
        for code in range(4):
            residual, variance = sum_cell_weights(
                (counts, counts, False), config.stratum_count, 3, code, weights
            )
            offset = tile * MARGIN_STRIDE + 2 * code * VECTOR_WIDTH
            store_vector(margins, offset, residual)
            store_vector(margins, offset + VECTOR_WIDTH, variance)
            if code < 3:
                statistic += compute_cell_statistic(
                    convert_to_float(residual), convert_to_float(variance)
                )
        store_vector(statistics, tile * VECTOR_WIDTH, statistic)


@compile_inline
def _weight_counts(column_sums: Any, offset: int, weights: Any, stratum: int) -> Any:
    """Return the residual and variance sums of the controls and cases of `stratum`."""
    offset += 6 * stratum * SLOT_STRIDE
    counts = pack_pairs(
        load_vector(column_sums, offset), load_vector(column_sums, offset + 3 * SLOT_STRIDE)
    )
    offset = stratum * STRATUM_WEIGHT_COUNT
    return (
        compute_dot_product(counts, broadcast_pair(counts, weights, offset)),
        compute_dot_product(counts, broadcast_pair(counts, weights, offset + 2)),
    )


@compile_inline
def _sum_plane_weights(source: Any, code_index: int, plane: int) -> Any:
    """Return the residual and variance sums of the prefix's carriers whose bit `plane` is set."""
    stratum_count, column_sums, weights = source
    offset = code_index * SLOT_STRIDE + plane * LANE_COUNT
    residual, variance = _weight_counts(column_sums, offset, weights, 0)
    for stratum in range(1, stratum_count):
        stratum_residual, stratum_variance = _weight_counts(column_sums, offset, weights, stratum)
        residual, variance = residual + stratum_residual, variance + stratum_variance
    return residual, variance


@compile_inline
def _subtract_sums(left: Any, right: Any) -> Any:
    return left[0] - right[0], left[1] - right[1]


@compile_inline
def _sum_carrier_weights(source: Any, code_index: int, totals: Any) -> Any:
    """Return the residual and variance sums of the prefix's carriers, for each lane code."""
    first = _sum_plane_weights(source, code_index, 0)
    second = _sum_plane_weights(source, code_index, 1)
    return _subtract_sums(_subtract_sums(totals, first), second), first, second


@compile_inline
def _subtract_cells(left: Any, right: Any) -> Any:
    return (
        _subtract_sums(left[0], right[0]),
        _subtract_sums(left[1], right[1]),
        _subtract_sums(left[2], right[2]),
    )


@compile_inline
def _sum_cell_statistics(cells: Any) -> Any:
    return (
        approximate_cell_statistic(cells[0][0], cells[0][1])
        + approximate_cell_statistic(cells[1][0], cells[1][1])
        + approximate_cell_statistic(cells[2][0], cells[2][1])
    )


@compile_inline
def _load_margin(margins: Any, code: int) -> Any:
    offset = 2 * code * VECTOR_WIDTH
    return load_vector(margins, offset), load_vector(margins, offset + VECTOR_WIDTH)


@compile_inline
def _bound_joint_statistic(source: Any, totals: Any, margins: Any) -> Any:
    cells = _sum_carrier_weights(source, 0, totals[0])
    joint = _sum_cell_statistics(cells)
    lane_sums = _load_margin(margins, 0), _load_margin(margins, 1), _load_margin(margins, 2)
    remainders = _subtract_cells(lane_sums, cells)
    cells = _sum_carrier_weights(source, 1, totals[1])
    joint += _sum_cell_statistics(cells)
    return joint + _sum_cell_statistics(_subtract_cells(remainders, cells))


@compile_inline
def _sum_list_weights(stratum_count: int, list_lengths: Any, code_index: int, weights: Any) -> Any:
    """Return the residual and variance sums of all carriers of one code of the prefix."""
    residual = variance = 0
    for group in range(2 * stratum_count):
        offset = (group >> 1) * STRATUM_WEIGHT_COUNT + (group & 1)
        length = np.int64(list_lengths[3 * group + code_index])
        residual += length * weights[offset]
        variance += length * weights[offset + 2]
    return residual, variance


@compile_inline
def _compute_scalar_statistic(sums: Any) -> float:
    return float(sums[0]) ** 2 / max(sums[1], 1)


@compile_subroutine
def find_rejected_tiles(
    config: Any, buffers: Any, column_sums: Any, list_lengths: Any, thresholds: Any
) -> int:
    """Return a bitmask of the tiles whose interaction gain is below `thresholds` in every lane."""
    disable_inlining()
    stratum_count, weights = config.stratum_count, get_pointer(config.stratum_weights)
    for slot in range(6 * stratum_count):
        if slot % 3 == 2:
            if list_lengths[slot]:  # The prefix has missing genotypes.
                return 0
        elif list_lengths[slot] == 0:  # The counting does not write the sums of an empty list.
            for offset in range(slot * SLOT_STRIDE, (slot + 1) * SLOT_STRIDE, VECTOR_WIDTH):
                store_vector(column_sums, offset, create_zero_vector(column_sums))
    totals = (
        _sum_list_weights(stratum_count, list_lengths, 0, weights),
        _sum_list_weights(stratum_count, list_lengths, 1, weights),
    )
    margins = get_pointer(buffers.lane_margins)
    all_samples = margins[6 * VECTOR_WIDTH], margins[7 * VECTOR_WIDTH]
    prefix_statistic = (
        _compute_scalar_statistic(totals[0])
        + _compute_scalar_statistic(totals[1])
        + _compute_scalar_statistic(
            _subtract_sums(_subtract_sums(all_samples, totals[0]), totals[1])
        )
    )
    rejected_tiles = 0
    for tile in range(LANE_COUNT // VECTOR_WIDTH):
        lane = tile * VECTOR_WIDTH
        sums = offset_pointer(column_sums, lane)
        tile_margins = offset_pointer(margins, tile * MARGIN_STRIDE)
        if stratum_count > 1:
            joint = _bound_joint_statistic((stratum_count, sums, weights), totals, tile_margins)
        else:  # With a constant stratum count, the compiler removes the loops over strata.
            joint = _bound_joint_statistic((np.int64(1), sums, weights), totals, tile_margins)
        marginal = compute_maximum(
            load_vector(get_pointer(buffers.lane_statistics), lane), prefix_statistic
        )
        gain = (joint * RECIPROCAL_MARGIN - marginal) * config.bound_constants[0, 0]
        rejected_tiles |= is_below_threshold(gain, load_vector(thresholds, lane)) << tile
    return rejected_tiles
