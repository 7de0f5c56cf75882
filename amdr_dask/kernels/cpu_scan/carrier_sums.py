"""Column sums over the carriers of one prefix variant, by their cell in the preceding variants.

`source` is the tuple `(matrix, has_missing, carrier_rows, list_offsets)`, with arrays as pointers.
`depth` is the number of preceding variants, so there are `3**depth` cells.
"""

from typing import Any

import numpy as np

from amdr_dask.kernels.bit_counting import ROW_WORD_COUNT, sum_columns
from amdr_dask.kernels.cpu_scan.buffers import BUCKET_CAPACITY, SLOT_STRIDE
from amdr_dask.kernels.jit import compile_inline, compile_subroutine
from amdr_dask.kernels.simd import (
    VECTOR_WIDTH,
    create_zero_vector,
    disable_inlining,
    get_pointer,
    load_vector,
    offset_pointer,
    store_vector,
)

POWERS_OF_THREE = 3 ** np.arange(6)


@compile_subroutine
def _sort_rows_by_cell(
    rows: Any, row_count: int, sample_cells: Any, cell_count: int, buckets: Any, bucket_ends: Any
) -> None:
    """Copy each of `rows` to `buckets[cell * BUCKET_CAPACITY : bucket_ends[cell]]` of its cell."""
    disable_inlining()
    for cell in range(cell_count + 1):
        bucket_ends[cell] = cell * BUCKET_CAPACITY
    if cell_count > 9:
        for i in range(row_count):
            row = rows[i]
            end = bucket_ends[sample_cells[row]]
            buckets[end], bucket_ends[sample_cells[row]] = row, end + 1
        return
    # With few cells, each iteration would stall on the previous iteration's store to
    # `bucket_ends`, so the counters are bit fields of one register.
    if cell_count == 3:
        packed_ends = BUCKET_CAPACITY * 0x0003_0002_0001_0000
        for i in range(row_count):
            row = rows[i]
            shift = 16 * sample_cells[row]
            buckets[packed_ends >> shift & 0xFFFF] = row
            packed_ends += 1 << shift
        for cell in range(4):
            bucket_ends[cell] = packed_ends >> 16 * cell & 0xFFFF
        return
    field_width = 64 // (cell_count + 1)
    max_count = (1 << field_width) - 1
    for start in range(0, row_count, max_count):
        packed_counts = 0
        for i in range(start, min(start + max_count, row_count)):
            row = rows[i]
            cell = sample_cells[row]
            buckets[bucket_ends[cell] + (packed_counts >> cell * field_width & max_count)] = row
            packed_counts += 1 << cell * field_width
        for cell in range(cell_count + 1):
            bucket_ends[cell] += packed_counts >> cell * field_width & max_count


@compile_inline
def prefetch_chunk(config: Any, buffers: Any, matrix: Any, chunk: int) -> None:
    """Read `chunk` sequentially, which loads it into the cache faster than random access does."""
    checksum = 0
    for cache_line in range(2 * config.chunk_offsets[chunk], 2 * config.chunk_offsets[chunk + 1]):
        checksum |= matrix[cache_line * (ROW_WORD_COUNT // 2)]
    buffers.bucket_ends[0] = checksum  # Prevents the compiler from eliminating the loads.


@compile_inline
def sum_carriers(
    config: Any, buffers: Any, source: Any, chunk: int, variant: int, depth: int, first_slot: int
) -> None:
    """Sum the carriers of `variant` in `chunk` into the slots `[group, code - 1, cell]`.

    If the variant's marginal sums are cached, cell 0, which is the largest, is skipped and later
    computed by `derive_first_cells`. Its slot receives the carriers that are in no cell instead.
    """
    matrix, has_missing, carrier_rows, list_offsets = source
    cell_count, first_row = POWERS_OF_THREE[depth], config.chunk_offsets[chunk]
    continues_group = chunk > 0 and config.chunk_groups[chunk - 1] == config.chunk_groups[chunk]
    sample_cells = offset_pointer(
        get_pointer(buffers.sample_cells), depth * config.chunk_offsets[-1] + first_row
    )
    buckets, bucket_ends = get_pointer(buffers.buckets), get_pointer(buffers.bucket_ends)
    list_lengths = buffers.list_lengths
    for code_index in range(3):
        list_index = (variant * len(config.chunk_groups) + chunk) * 3 + code_index
        rows = offset_pointer(carrier_rows, list_offsets[list_index])
        row_count = list_offsets[list_index + 1] - list_offsets[list_index]
        if depth:
            _sort_rows_by_cell(rows, row_count, sample_cells, cell_count, buckets, bucket_ends)
        for cell in range(cell_count):
            if depth:
                bucket = cell if cell or not buffers.marginal_slots[variant] else cell_count
                rows = offset_pointer(buckets, bucket * BUCKET_CAPACITY)
                row_count = bucket_ends[bucket] - bucket * BUCKET_CAPACITY
            slot = first_slot + (config.chunk_groups[chunk] * 3 + code_index) * cell_count + cell
            previous_length = list_lengths[slot] if continues_group else 0
            list_lengths[slot] = previous_length + row_count
            if row_count:
                sum_columns(
                    offset_pointer(matrix, first_row * ROW_WORD_COUNT),
                    config.chunk_offsets[-1] - first_row,
                    rows,
                    row_count,
                    offset_pointer(get_pointer(buffers.column_sums), slot * SLOT_STRIDE),
                    has_missing,
                    previous_length > 0,
                )


@compile_subroutine
def derive_first_cells(
    column_sums: Any,
    list_lengths: Any,
    first_slot: int,
    marginal_slot: int,
    list_count: int,
    cell_count: int,
    column_count: int,
) -> None:
    """Set cell 0 of each carrier list to the variant's marginal sums minus all counted slots."""
    disable_inlining()
    for i in range(list_count):
        output_slot, source_slot = first_slot + i * cell_count, marginal_slot + i
        length = list_lengths[marginal_slot + i]
        for slot in range(output_slot, output_slot + cell_count if length else output_slot):
            if list_lengths[slot] or (
                slot == output_slot + cell_count - 1 and source_slot != output_slot
            ):
                is_nonempty = list_lengths[slot] > 0
                for column in range(0, column_count, VECTOR_WIDTH):
                    counted = (
                        load_vector(column_sums, slot * SLOT_STRIDE + column)
                        if is_nonempty
                        else create_zero_vector(column_sums)
                    )
                    store_vector(
                        column_sums,
                        output_slot * SLOT_STRIDE + column,
                        load_vector(column_sums, source_slot * SLOT_STRIDE + column) - counted,
                    )
                source_slot, length = output_slot, length - list_lengths[slot]
        list_lengths[output_slot] = length


@compile_inline
def assign_sample_cells(
    config: Any, sample_cells: Any, source: Any, variant: int, depth: int
) -> None:
    """Set each row's cell at `depth + 1`, which is `3**(depth + 1)` if a genotype is missing."""
    carrier_rows, list_offsets = source[2:]
    row_count, missing_cell = config.chunk_offsets[-1], POWERS_OF_THREE[depth + 1]
    parent_cells = offset_pointer(sample_cells, depth * row_count)
    child_cells = offset_pointer(sample_cells, (depth + 1) * row_count)
    for row in range(row_count):
        child_cells[row] = 3 * parent_cells[row]
    for chunk in range(len(config.chunk_groups)):
        for code in range(1, 4):
            list_index = (variant * len(config.chunk_groups) + chunk) * 3 + code - 1
            for i in range(list_offsets[list_index], list_offsets[list_index + 1]):
                row = config.chunk_offsets[chunk] + carrier_rows[i]
                child_cells[row] = (
                    missing_cell if code == 3 else min(child_cells[row] + code, missing_cell)
                )
