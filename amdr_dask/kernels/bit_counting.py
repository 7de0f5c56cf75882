"""The counting primitive: column sums over a list of rows of a bit matrix.

A row is one sample: two planes of 512 bits, A then B. A lane is either a variant (A and B are its
two bits, both set for a missing genotype) or a phenotype vector. Carry-save adders sum all 512
lanes with two instructions per row, keeping bit `i` of every count in register `i`. A bit transpose
then converts those registers to 16-bit counts; it reads lane `32·j + w` from bit `j` of word `w`.

The loops are emitted as unrolled LLVM instructions, so that the register assignment is fixed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from amdr_dask.kernels.jit import CPU_FEATURES, compile_subroutine, define_intrinsic

LANE_COUNT = 512
ROW_WORD_COUNT = 64
"""The number of 16-bit words in a row."""
MAX_LIST_LENGTH = 4095
"""The maximum number of rows in a list, so that its counts fit in 12 bits."""
LIST_PADDING = 8
"""The number of entries past the end of a list that may be read; their values are ignored."""

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_PLANE_TYPE = ir.VectorType(_INT64, 8)
_ZERO_PLANE = ir.Constant(_PLANE_TYPE, None)


def _emit_full_adder(builder: Any, total: Any, left: Any, right: Any) -> tuple[Any, Any]:
    """Return the carry bit and the sum bit of `total + left + right` in every lane."""
    if "+avx512f" not in CPU_FEATURES:
        parity = builder.xor(left, right)
        carry = builder.or_(builder.and_(left, right), builder.and_(parity, total))
        return carry, builder.xor(parity, total)
    function_type = ir.FunctionType(_PLANE_TYPE, [_PLANE_TYPE, _PLANE_TYPE, _PLANE_TYPE, _INT32])
    ternary_logic = cgutils.get_or_insert_function(
        builder.module, function_type, "llvm.x86.avx512.pternlog.q.512"
    )
    total = builder.call(ternary_logic, [total, left, right, _INT32(0x96)])
    return builder.call(ternary_logic, [left, right, total, _INT32(0xD4)]), total


def _emit_adder_tree(
    builder: Any, counters: list[list[Any]], load_row: Callable[[int], Any], tree_depth: int
) -> None:
    """Add `2**tree_depth` rows to each plane's counter: a list of stack slots, lowest bit first."""

    def emit_carries(first_row: int, depth: int) -> list[Any]:
        if depth == 0:
            return load_row(first_row)
        left_carries = emit_carries(first_row, depth - 1)
        right_carries = emit_carries(first_row + (1 << depth - 1), depth - 1)
        carries = []
        for counter, left, right in zip(counters, left_carries, right_carries, strict=True):
            carry, total = _emit_full_adder(builder, builder.load(counter[depth - 1]), left, right)
            builder.store(total, counter[depth - 1])
            carries.append(carry)
        return carries

    for counter, carry in zip(counters, emit_carries(0, tree_depth), strict=True):
        for slot in counter[tree_depth:]:
            previous = builder.load(slot)
            builder.store(builder.xor(previous, carry), slot)
            carry = builder.and_(previous, carry)


def _emit_bit_transpose(builder: Any, registers: list[Any]) -> list[Any]:
    """Swap the register index with the bit index within each 16-bit word."""
    transposed = registers + [_ZERO_PLANE] * (16 - len(registers))
    for distance, pattern in (1, 0x5555), (2, 0x3333), (4, 0x0F0F), (8, 0x00FF):
        low_mask = ir.Constant(_PLANE_TYPE, [pattern * 0x0001000100010001] * 8)
        high_mask, shift = builder.not_(low_mask), ir.Constant(_PLANE_TYPE, [distance] * 8)
        for i in (i for i in range(16) if not i & distance):
            left, right = transposed[i], transposed[i + distance]
            transposed[i] = builder.or_(
                builder.and_(left, low_mask), builder.and_(builder.shl(right, shift), high_mask)
            )
            transposed[i + distance] = builder.or_(
                builder.and_(builder.lshr(left, shift), low_mask), builder.and_(right, high_mask)
            )
    return transposed


def _emit_count_stores(
    builder: Any, counters: list[list[Any]], counts: Any, count_type: Any, accumulate: Any
) -> None:
    """Convert `counters` to integers of `count_type`, and store them in or add them to `counts`."""
    word_vector, count_vector = ir.VectorType(ir.IntType(16), 32), ir.VectorType(count_type, 32)
    counts = builder.bitcast(counts, count_vector.as_pointer())
    with builder.if_else(accumulate) as branches:
        for branch, is_accumulating in zip(branches, (True, False), strict=True):
            with branch:
                for plane, counter in enumerate(counters):
                    sums = _emit_bit_transpose(builder, [builder.load(slot) for slot in counter])
                    for j, value in enumerate(sums):
                        value = builder.bitcast(value, word_vector)
                        if count_vector != word_vector:
                            value = builder.zext(value, count_vector)
                        destination = builder.gep(counts, [_INT64(16 * plane + j)])
                        if is_accumulating:
                            value = builder.add(value, builder.load(destination, align=2))
                        builder.store(value, destination, align=2)


def _emit_column_sums(
    builder: Any, args: Any, count_type: Any, plane_count: int, counter_bits: int, tree_depth: int
) -> None:
    """Sum a list of fewer than `2**counter_bits` rows.

    Each iteration adds `2**tree_depth` rows; the remainder loop adds a quarter as many.
    """
    matrix, zero_row, rows, row_count, counts, _, accumulate = args
    matrix = builder.bitcast(matrix, _PLANE_TYPE.as_pointer())
    counters = [
        [cgutils.alloca_once(builder, _PLANE_TYPE) for _ in range(counter_bits)]
        for _ in range(plane_count)
    ]
    for counter in counters:
        for slot in counter:
            builder.store(_ZERO_PLANE, slot)

    def load_row(start: Any, is_remainder: bool, offset: int) -> list[Any]:
        index = builder.add(start, _INT64(offset))
        row = builder.zext(builder.load(builder.gep(rows, [index])), _INT64)
        if is_remainder:
            row = builder.select(builder.icmp_signed("<", index, row_count), row, zero_row)
        row_pointer = builder.gep(matrix, [builder.shl(row, _INT64(1))])
        planes = [builder.load(builder.gep(row_pointer, [_INT64(i)]), align=2) for i in (0, 1)]
        return [*planes, builder.and_(*planes)][:plane_count]

    remainder_start = builder.and_(row_count, _INT64(-1 << tree_depth))
    for start, stop, depth, is_remainder in (
        (_INT64(0), remainder_start, tree_depth, False),
        (remainder_start, row_count, tree_depth - 2, True),
    ):
        with cgutils.for_range_slice(builder, start, stop, _INT64(1 << depth)) as (index, _):
            _emit_adder_tree(builder, counters, partial(load_row, index, is_remainder), depth)
    _emit_count_stores(builder, counters, counts, count_type, accumulate)


@define_intrinsic
def _sum_columns_inline(
    _: Any,
    matrix: Any,
    zero_row: Any,
    rows: Any,
    row_count: Any,
    counts: Any,
    has_missing: Any,
    accumulate: Any,
) -> Any:
    """Emit `sum_columns`, specialized for two or three planes and for short or long lists."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count_type = context.get_value_type(counts.dtype)
        is_short = builder.icmp_signed("<", args[3], _INT64(256))
        with builder.if_else(args[5]) as plane_branches:
            for plane_branch, plane_count in zip(plane_branches, (3, 2), strict=True):
                with plane_branch, builder.if_else(is_short) as length_branches:
                    for branch, adder_shape in zip(length_branches, ((8, 4), (12, 5)), strict=True):
                        with branch:
                            _emit_column_sums(builder, args, count_type, plane_count, *adder_shape)

    flag = types.boolean
    return types.none(matrix, types.intp, rows, types.intp, counts, flag, flag), emit_code


@compile_subroutine
def sum_columns(
    matrix: Any,
    zero_row: int,
    rows: Any,
    row_count: int,
    counts: Any,
    has_missing: bool,
    accumulate: bool,
) -> None:
    """Set `counts[plane, lane]` to the number of `rows[:row_count]` in which that bit is set.

    With `accumulate`, add to `counts` instead. The planes are A, B and, with `has_missing`, A AND
    B. Row `zero_row` of `matrix` must be all zeros. This wrapper compiles the intrinsic once for
    all callers.
    """
    _sum_columns_inline(matrix, zero_row, rows, row_count, counts, has_missing, accumulate)
