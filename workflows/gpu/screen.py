"""The pair kernel's epilogue: the screening bound of each pair, from accumulator registers.

With `n` and `s` a cell's count and residual sum, the bound is `sum(s^2 / n)` over the 9 cells
minus the larger of the two variants' own statistics. All values are in `layout.UNIT`.
"""

from typing import Any

import ptx
from layout import COUNT_SCALE, MARGINAL_BYTES, UNIT, KernelShape
from numba import cuda, float32, int32, int64

device_function = cuda.jit(device=True, forceinline=True, fastmath=True)
# Keeps the reciprocal of an empty cell finite; float32 rounding removes it from other counts.
EMPTY_COUNT = UNIT * 2.0**-26


@device_function
def read_cell(counts: Any, sums: Any, index: int) -> tuple[float, float]:
    return ptx.scale_count(counts[index], COUNT_SCALE, EMPTY_COUNT), sums[index]


@device_function
def compute_term(n: float, s: float) -> float:
    return s * s * ptx.compute_reciprocal(n)


@device_function
def compute_derived_terms(n0: float, s0: float, n1: float, s1: float) -> float:
    """Return two cells' terms with one reciprocal. An empty cell's `s` is a rounding error."""
    n0, n1 = max(n0, float32(UNIT)), max(n1, float32(UNIT))
    return (s0 * s0 * n1 + s1 * s1 * n0) * ptx.compute_reciprocal(n0 * n1)


@device_function
def get_column_offset(pair: int) -> int:
    """Return the column of a thread's pair, relative to that thread's first column."""
    return pair // 2 * 8 + pair % 2


def build_complete_bound() -> Any:
    """Return the bound from 4 counted cells; the other 5 follow from the variants' marginals."""

    @device_function
    def compute_bound(pair: int, counts: Any, sums: Any, row: Any, column_address: int) -> float:
        row_n1, row_n2, row_s1, row_s2, row_n0, row_s0, row_statistic, _ = row
        address = column_address + get_column_offset(pair) * MARGINAL_BYTES
        column_n1, column_n2, column_s1, column_s2 = ptx.load_shared_quad(address)
        column_statistic = ptx.load_shared_float(address + 24)
        index = pair // 2 * 8 + pair % 2
        n11, s11 = read_cell(counts, sums, index)
        n21, s21 = read_cell(counts, sums, index + 2)
        n12, s12 = read_cell(counts, sums, index + 4)
        n22, s22 = read_cell(counts, sums, index + 6)
        n01, s01 = column_n1 - n11 - n21, column_s1 - s11 - s21
        n02, s02 = column_n2 - n12 - n22, column_s2 - s12 - s22
        n10, s10 = row_n1 - n11 - n12, row_s1 - s11 - s12
        n20, s20 = row_n2 - n21 - n22, row_s2 - s21 - s22
        n00, s00 = row_n0 - n01 - n02, row_s0 - s01 - s02
        bound = compute_term(n11, s11) - max(row_statistic, column_statistic)
        bound += compute_term(n21, s21)
        bound += compute_term(n12, s12)
        bound += compute_term(n22, s22)
        bound += compute_derived_terms(n01, s01, n02, s02)
        bound += compute_derived_terms(n10, s10, n20, s20)
        return bound + compute_term(max(n00, float32(UNIT)), s00)

    return compute_bound


def build_missing_bound(shape: KernelShape) -> Any:
    """Return the bound from 9 counted cells, with own statistics from the table's margins."""
    plane_stride = shape.mma_columns // 2

    @device_function
    def read_table_row(counts: Any, sums: Any, index: int) -> Any:
        n0, s0 = read_cell(counts, sums, index)
        n1, s1 = read_cell(counts, sums, index + 4)
        n2, s2 = read_cell(counts, sums, index + 8)
        joint = compute_term(n0, s0) + compute_term(n1, s1) + compute_term(n2, s2)
        return (n0, n1, n2), (s0, s1, s2), joint, compute_term(n0 + n1 + n2, s0 + s1 + s2)

    @device_function
    def compute_bound(pair: int, counts: Any, sums: Any, row: Any, column_address: int) -> float:
        index = pair // 4 * 12 + pair % 4
        n0, s0, joint0, row0 = read_table_row(counts, sums, index)
        n1, s1, joint1, row1 = read_table_row(counts, sums, index + plane_stride)
        n2, s2, joint2, row2 = read_table_row(counts, sums, index + 2 * plane_stride)
        column_statistic = compute_term(n0[0] + n1[0] + n2[0], s0[0] + s1[0] + s2[0])
        column_statistic += compute_term(n0[1] + n1[1] + n2[1], s0[1] + s1[1] + s2[1])
        column_statistic += compute_term(n0[2] + n1[2] + n2[2], s0[2] + s1[2] + s2[2])
        return joint0 + joint1 + joint2 - max(row0 + row1 + row2, column_statistic)

    return compute_bound


def build_screen(shape: KernelShape) -> Any:
    """Return the device function that appends a thread's pairs above the threshold to `hits`."""
    is_complete = shape.plane_count == 2
    compute_bound = build_complete_bound() if is_complete else build_missing_bound(shape)
    pair_count = shape.accumulator_count // shape.plane_count**2
    compute_bounds = ptx.define_unrolled_map(compute_bound, pair_count, float32)

    @device_function
    def screen_pairs(
        counts: Any, sums: Any, addresses: Any, row: int, column: int, limits: Any, hits: Any
    ) -> None:
        row_address, column_address = addresses
        variant_count, threshold = limits
        hit_count, hit_pairs, hit_bounds, hit_capacity = hits
        if is_complete:
            marginals = ptx.load_shared_quad(row_address) + ptx.load_shared_quad(row_address + 16)
            bounds = compute_bounds(counts, sums, marginals, column_address)
        else:
            bounds = compute_bounds(counts, sums, 0, 0)
        if not cuda.any_sync(0xFFFFFFFF, max(bounds) > threshold):
            return
        for pair in range(pair_count):
            if bounds[pair] <= threshold:
                continue
            if is_complete:
                i, j = row, column + get_column_offset(pair)
            else:
                i, j = row + pair // 2 % 2 * 8, column + pair // 4 * 8 + pair % 2
            if int32(i) < int32(j) < variant_count:
                hit = ptx.increment_counter(hit_count)
                if hit < hit_capacity:
                    hit_pairs[hit] = int64(i) << 32 | j
                    hit_bounds[hit] = bounds[pair] * float32(1 / UNIT)
        cuda.syncwarp()

    return screen_pairs
