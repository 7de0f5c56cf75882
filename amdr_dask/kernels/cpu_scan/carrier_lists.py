"""Kernels that count and list the *carriers* of each lane: the rows with a nonzero code."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from amdr_dask.kernels.bit_counting import LANE_COUNT, ROW_WORD_COUNT, sum_columns
from amdr_dask.kernels.jit import compile_kernel
from amdr_dask.kernels.simd import get_pointer, offset_pointer


@compile_kernel
def count_chunk_bits(matrix: Any, chunk_offsets: Any, consecutive_rows: Any, counts: Any) -> None:
    """Set `counts[chunk, plane, lane]` to the number of rows of the chunk in which that bit is set.

    Chunk `i` is rows `chunk_offsets[i]` to `chunk_offsets[i + 1]`. `consecutive_rows[i]` is `i`.
    """
    for chunk in range(len(chunk_offsets) - 1):
        start = chunk_offsets[chunk]
        # The flags are comparisons because the literals True and False would compile separately.
        sum_columns(
            offset_pointer(get_pointer(matrix), start * ROW_WORD_COUNT),
            chunk_offsets[-1] - start,
            get_pointer(consecutive_rows),
            chunk_offsets[chunk + 1] - start,
            offset_pointer(get_pointer(counts), chunk * 3 * LANE_COUNT),
            counts.shape[1] == 3,
            chunk < 0,
        )


@compile_kernel
def list_carriers(
    matrix: Any, chunk_offsets: Any, row_order: Any, list_offsets: Any, carrier_rows: Any
) -> None:
    """Write the rows with code 1, 2 or 3 to `carrier_rows[list_offsets[lane, chunk, code - 1]:]`.

    Row indices are relative to their chunk, in `row_order`. `matrix` is viewed as 64-bit words.
    """
    cursors = np.empty((LANE_COUNT, 4), np.int64)
    cursor_pointer, output = get_pointer(cursors), get_pointer(carrier_rows)
    for chunk in range(len(chunk_offsets) - 1):
        for bit in range(LANE_COUNT):
            for code in range(1, 4):
                cursors[bit, code] = list_offsets[32 * (bit % 16) + bit // 16, chunk, code - 1]
        for row in row_order:
            words = offset_pointer(get_pointer(matrix), (chunk_offsets[chunk] + row) * 16)
            for word in range(8 if row < chunk_offsets[chunk + 1] - chunk_offsets[chunk] else 0):
                plane_a, plane_b = words[word], words[word + 8]
                remaining_bits = plane_a | plane_b
                while remaining_bits:
                    bit = trailing_zeros(remaining_bits)
                    remaining_bits &= remaining_bits - 1
                    index = 4 * (64 * word + bit) + (plane_a >> bit & 1) + 2 * (plane_b >> bit & 1)
                    output[cursor_pointer[index]] = row
                    cursor_pointer[index] += 1
