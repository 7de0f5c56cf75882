"""Extension of a tile by one prefix variant, from the column sums over that variant's carriers.

Each parent cell is split by the variant's code. The counts of codes 1 and 2 and of missing
genotypes are read from the sums, and the count of code 0 is the remainder of the parent cell.
"""

from typing import Any

from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.kernels.cpu_scan.buffers import CELL_STRIDE, SLOT_STRIDE
from amdr_dask.kernels.jit import compile_inline, compile_subroutine
from amdr_dask.kernels.simd import (
    VECTOR_WIDTH,
    create_zero_vector,
    disable_inlining,
    load_vector,
    offset_pointer,
    store_vector,
)


@compile_inline
def _load_code_counts(column_sums: Any, list_lengths: Any, slot: int, has_missing: bool) -> Any:
    """Return, for each lane, the number of rows in `slot` with code 0, code 1 and code 2."""
    if list_lengths[slot] == 0:
        zeros = create_zero_vector(column_sums)
        return zeros, zeros, zeros
    plane_a = load_vector(column_sums, slot * SLOT_STRIDE)
    plane_b = load_vector(column_sums, slot * SLOT_STRIDE + LANE_COUNT)
    if has_missing:
        missing = load_vector(column_sums, slot * SLOT_STRIDE + 2 * LANE_COUNT)
        plane_a -= missing
        return list_lengths[slot] - plane_a - plane_b, plane_a, plane_b - missing
    return list_lengths[slot] - plane_a - plane_b, plane_a, plane_b


@compile_subroutine
def split_variant_tile(
    partition_stratum_count: int,
    cell_count: int,
    column_sums: Any,
    list_lengths: Any,
    has_missing: bool,
    parent_tile: Any,
    child_tile: Any,
) -> None:
    """Split `parent_tile` into `child_tile`, when the lanes are variants.

    Each of the `cell_count` prefix cells has three table cells: one for each code of the lane.
    """
    disable_inlining()
    for group in range(2 * partition_stratum_count):
        parent = offset_pointer(
            parent_tile,
            (group >> 1) * (3 * cell_count + 1) * CELL_STRIDE + (group & 1) * VECTOR_WIDTH,
        )
        child = offset_pointer(
            child_tile,
            (group >> 1) * (9 * cell_count + 1) * CELL_STRIDE + (group & 1) * VECTOR_WIDTH,
        )
        total = load_vector(parent, 3 * cell_count * CELL_STRIDE)
        for cell in range(cell_count):
            slot = 3 * group * cell_count + cell
            parent_offset, child_offset = 3 * cell * CELL_STRIDE, 9 * cell * CELL_STRIDE
            remainder_0 = load_vector(parent, parent_offset)
            remainder_1 = load_vector(parent, parent_offset + CELL_STRIDE)
            remainder_2 = load_vector(parent, parent_offset + 2 * CELL_STRIDE)
            for code_index in range(2):
                count_0, count_1, count_2 = _load_code_counts(
                    column_sums, list_lengths, slot + code_index * cell_count, has_missing
                )
                store_vector(child, child_offset + (3 * code_index + 3) * CELL_STRIDE, count_0)
                store_vector(child, child_offset + (3 * code_index + 4) * CELL_STRIDE, count_1)
                store_vector(child, child_offset + (3 * code_index + 5) * CELL_STRIDE, count_2)
                remainder_0 -= count_0
                remainder_1 -= count_1
                remainder_2 -= count_2
            if list_lengths[slot + 2 * cell_count]:
                count_0, count_1, count_2 = _load_code_counts(
                    column_sums, list_lengths, slot + 2 * cell_count, has_missing
                )
                remainder_0 -= count_0
                remainder_1 -= count_1
                remainder_2 -= count_2
                total -= count_0 + count_1 + count_2
            store_vector(child, child_offset, remainder_0)
            store_vector(child, child_offset + CELL_STRIDE, remainder_1)
            store_vector(child, child_offset + 2 * CELL_STRIDE, remainder_2)
        store_vector(child, 9 * cell_count * CELL_STRIDE, total)


@compile_subroutine
def split_phenotype_tile(
    partition_stratum_count: int,
    cell_count: int,
    column_sums: Any,
    list_lengths: Any,
    parent_tile: Any,
    child_tile: Any,
) -> None:
    """Split `parent_tile` into `child_tile`, when the lanes are phenotype vectors."""
    disable_inlining()
    for group in range(partition_stratum_count):
        parent = offset_pointer(parent_tile, group * (cell_count + 1) * CELL_STRIDE)
        child = offset_pointer(child_tile, group * (3 * cell_count + 1) * CELL_STRIDE)
        total_controls = load_vector(parent, cell_count * CELL_STRIDE)
        total_cases = load_vector(parent, cell_count * CELL_STRIDE + VECTOR_WIDTH)
        for cell in range(cell_count):
            remaining_controls = load_vector(parent, cell * CELL_STRIDE)
            remaining_cases = load_vector(parent, cell * CELL_STRIDE + VECTOR_WIDTH)
            for code_index in range(3):
                slot = (3 * group + code_index) * cell_count + cell
                cases = (
                    load_vector(column_sums, slot * SLOT_STRIDE)
                    if list_lengths[slot]
                    else create_zero_vector(column_sums)
                )
                controls = list_lengths[slot] - cases
                remaining_controls -= controls
                remaining_cases -= cases
                if code_index < 2:
                    child_offset = (3 * cell + code_index + 1) * CELL_STRIDE
                    store_vector(child, child_offset, controls)
                    store_vector(child, child_offset + VECTOR_WIDTH, cases)
                else:
                    total_controls -= controls
                    total_cases -= cases
            store_vector(child, 3 * cell * CELL_STRIDE, remaining_controls)
            store_vector(child, 3 * cell * CELL_STRIDE + VECTOR_WIDTH, remaining_cases)
        store_vector(child, 3 * cell_count * CELL_STRIDE, total_controls)
        store_vector(child, 3 * cell_count * CELL_STRIDE + VECTOR_WIDTH, total_cases)
