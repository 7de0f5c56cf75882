"""SIMD vectors as numba values, so that kernels can evaluate a formula on many lanes at once.

LLVM splits each vector into the registers of the target processor, so the same source supports
AVX-512, AVX2 and Arm. Arithmetic and comparison operators accept vectors and broadcast scalars.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from amdr_dask.kernels.jit import CPU_FEATURES, define_intrinsic

VECTOR_WIDTH = 64
UNPACK_LANE_ORDER = np.arange(VECTOR_WIDTH).reshape(2, 4, 2, 4).swapaxes(1, 2).ravel()
"""The lane order of widened counts: the order that one x86 unpack instruction produces."""
_INT32 = ir.IntType(32)


class VectorType(types.Type):
    """The numba type of `VECTOR_WIDTH` values in registers."""

    def __init__(self, dtype: types.Type, element_type: ir.Type) -> None:
        self.dtype, self.llvm_type = dtype, ir.VectorType(element_type, VECTOR_WIDTH)
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


_FLOAT32_VECTOR = VectorType(types.float32, ir.FloatType())
_MASK_VECTOR = VectorType(types.boolean, ir.IntType(1))
_PAIR_VECTOR_TYPES = {
    types.uint16: VectorType(types.int32, _INT32),
    types.uint32: VectorType(types.int64, ir.IntType(64)),
}
_VECTOR_TYPES = {
    **{vector_type.dtype: vector_type for vector_type in _PAIR_VECTOR_TYPES.values()},
    types.float32: _FLOAT32_VECTOR,
    types.float64: VectorType(types.float64, ir.DoubleType()),
    types.uint16: VectorType(types.uint16, ir.IntType(16)),
    types.uint32: VectorType(types.uint32, _INT32),
}


def _find_vector_type(*operand_types: types.Type) -> VectorType | None:
    return next((operand for operand in operand_types if isinstance(operand, VectorType)), None)


def _broadcast_operands(
    context: Any, builder: Any, operands: Any, operand_types: Any, vector_type: Any
) -> list[Any]:
    """Return `operands`, with each scalar cast and broadcast to `vector_type`."""
    vectors = []
    for operand, operand_type in zip(operands, operand_types, strict=True):
        if not isinstance(operand_type, VectorType):
            scalar = context.cast(builder, operand, operand_type, vector_type.dtype)
            zeros = ir.Constant(vector_type.llvm_type, None)
            first_lane = builder.insert_element(zeros, scalar, _INT32(0))
            lane_indices = ir.Constant(ir.VectorType(_INT32, VECTOR_WIDTH), None)
            operand = builder.shuffle_vector(first_lane, first_lane, lane_indices)
        vectors.append(operand)
    return vectors


def _register_binary_function(
    function: Any, emit_code: Callable[..., Any], result_type: VectorType | None = None
) -> None:
    """Register `function` with numba for two operands, at least one of which is a vector."""

    def infer_type(left: types.Type, right: types.Type) -> VectorType | None:
        vector_type = _find_vector_type(left, right)
        return vector_type and (result_type or vector_type)

    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = _find_vector_type(*signature.args)
        operands = _broadcast_operands(context, builder, args, signature.args, vector_type)
        return emit_code(builder, *operands)

    type_callable(function)(lambda _: infer_type)
    lower_builtin(function, VectorType, VectorType)(lower_call)
    lower_builtin(function, VectorType, types.Number)(lower_call)
    lower_builtin(function, types.Number, VectorType)(lower_call)


def compute_maximum(left: Any, right: Any) -> Any:
    """Return the maximum in each lane, or `right` where either operand is NaN."""
    raise TypeError("compute_maximum can only be called from a compiled kernel")


def compute_minimum(left: Any, right: Any) -> Any:
    """Return the minimum in each lane, or `right` where either operand is NaN."""
    raise TypeError("compute_minimum can only be called from a compiled kernel")


def _create_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    def emit_code(builder: Any, left: Any, right: Any) -> Any:
        if isinstance(left.type.element, ir.IntType):
            return getattr(builder, instruction)(left, right)
        return getattr(builder, f"f{instruction}")(left, right, flags=("contract", "nsz"))

    return emit_code


def _create_comparison_emitter(predicate: str) -> Callable[..., Any]:
    def emit_code(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return (builder.icmp_signed if is_integer else builder.fcmp_ordered)(predicate, left, right)

    return emit_code


def _create_selection_emitter(predicate: str) -> Callable[..., Any]:
    def emit_code(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(predicate, left, right), left, right)

    return emit_code


for _name in "add", "sub", "mul":
    _register_binary_function(getattr(operator, _name), _create_arithmetic_emitter(_name))
    _register_binary_function(getattr(operator, f"i{_name}"), _create_arithmetic_emitter(_name))
_register_binary_function(operator.truediv, lambda builder, left, right: builder.fdiv(left, right))
_register_binary_function(operator.gt, _create_comparison_emitter(">"), _MASK_VECTOR)
_register_binary_function(operator.lt, _create_comparison_emitter("<"), _MASK_VECTOR)
_register_binary_function(compute_maximum, _create_selection_emitter(">"))
_register_binary_function(compute_minimum, _create_selection_emitter("<"))


@define_intrinsic
def get_pointer(_: Any, array: Any) -> Any:
    """Return the data pointer of a C-contiguous `array`: no index wraparound, no struct copy."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), emit_code) if array.layout == "C" else None


@define_intrinsic
def offset_pointer(_: Any, pointer: Any, offset: Any) -> Any:
    """Return `pointer` advanced by `offset` elements."""
    return pointer(pointer, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


def _emit_vector_pointer(builder: Any, pointer: Any, offset: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector_type.llvm_type.as_pointer())


@define_intrinsic
def load_vector(_: Any, pointer: Any, offset: Any) -> Any:
    """Return the vector that starts at `pointer[offset]`."""
    vector_type = _VECTOR_TYPES[pointer.dtype]

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_vector_pointer(builder, args[0], args[1], vector_type), align=1)

    return vector_type(pointer, types.intp), emit_code


@define_intrinsic
def store_vector(_: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to memory, starting at `pointer[offset]`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_vector_pointer(builder, args[0], args[1], vector), align=1)

    if pointer.dtype != vector.dtype:
        return None
    return types.none(pointer, types.intp, vector), emit_code


@define_intrinsic
def create_zero_vector(_: Any, pointer: Any) -> Any:
    """Return a vector of zeros with the element type of `pointer`."""
    vector_type = _VECTOR_TYPES[pointer.dtype]
    return vector_type(pointer), lambda *_: ir.Constant(vector_type.llvm_type, None)


def _emit_shuffle(builder: Any, left: Any, right: Any, lane_indices: Any) -> Any:
    shuffle_mask = ir.VectorType(_INT32, len(lane_indices))(lane_indices.tolist())
    return builder.shuffle_vector(left, right, shuffle_mask)


def _emit_interleave(builder: Any, low: Any, high: Any) -> Any:
    lane_indices = np.column_stack([UNPACK_LANE_ORDER, UNPACK_LANE_ORDER + VECTOR_WIDTH]).ravel()
    pair_type = ir.VectorType(ir.IntType(2 * low.type.element.width), VECTOR_WIDTH)
    return builder.bitcast(_emit_shuffle(builder, low, high, lane_indices), pair_type)


@define_intrinsic
def pack_pairs(_: Any, low: Any, high: Any) -> Any:
    """Interleave two count vectors into double-width lanes, in `UNPACK_LANE_ORDER`.

    Adding two such vectors adds the pairs componentwise.
    """
    pair_type = _PAIR_VECTOR_TYPES[low.dtype]
    return pair_type(low, high), lambda _, builder, __, args: _emit_interleave(builder, *args)


@define_intrinsic
def broadcast_pair(_: Any, pairs: Any, pointer: Any, offset: Any) -> Any:
    """Return the two int16 at `pointer[offset]` in each lane of a vector like `pairs`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element_type = pairs.llvm_type.element
        address = builder.gep(args[1], args[2:])
        narrow_type = ir.VectorType(ir.IntType(16), 2)
        pair = builder.load(builder.bitcast(address, narrow_type.as_pointer()), align=2)
        pair = builder.sext(pair, ir.VectorType(ir.IntType(element_type.width // 2), 2))
        scalar = builder.bitcast(pair, element_type)
        return _broadcast_operands(context, builder, [scalar], [pairs.dtype], pairs)[0]

    return pairs(pairs, pointer, types.intp), emit_code


def _emit_multiply_add(builder: Any, left: Any, right: Any) -> Any:
    """Emit the x86 dot product instruction, which LLVM does not select by itself inside a loop."""
    has_avx512 = "+avx512bw" in CPU_FEATURES
    name, lane_count = ("avx512.pmaddw.d.512", 16) if has_avx512 else ("avx2.pmadd.wd", 8)
    operand_type = ir.VectorType(ir.IntType(16), 2 * lane_count)
    function_type = ir.FunctionType(ir.VectorType(_INT32, lane_count), [operand_type] * 2)
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.x86.{name}")
    products = []
    for lane_indices in np.arange(VECTOR_WIDTH).reshape(-1, lane_count):
        operands = [
            builder.bitcast(_emit_shuffle(builder, vector, vector, lane_indices), operand_type)
            for vector in (left, right)
        ]
        products.append(builder.call(function, operands))
    while len(products) > 1:
        lane_indices = np.arange(2 * products[0].type.count)
        products = [
            _emit_shuffle(builder, products[i], products[i + 1], lane_indices)
            for i in range(0, len(products), 2)
        ]
    return products[0]


@define_intrinsic
def compute_dot_product(_: Any, left: Any, right: Any) -> Any:
    """Return each lane's exact dot product of two pairs, whose components are read as signed."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair_type = left.llvm_type.element
        if pair_type == _INT32 and "+avx2" in CPU_FEATURES:
            return _emit_multiply_add(builder, *args)
        narrow_type = ir.VectorType(ir.IntType(pair_type.width // 2), 2 * VECTOR_WIDTH)
        wide_type = ir.VectorType(pair_type, 2 * VECTOR_WIDTH)
        factors = [builder.sext(builder.bitcast(pairs, narrow_type), wide_type) for pairs in args]
        products, lane_indices = builder.mul(*factors), np.arange(2 * VECTOR_WIDTH)
        terms = [_emit_shuffle(builder, products, products, lane_indices[i::2]) for i in (0, 1)]
        return builder.add(*terms)

    return left(left, right), emit_code


@define_intrinsic
def convert_to_float(_: Any, vector: Any) -> Any:
    """Convert counts or dot products to float32. Counts are permuted to `UNPACK_LANE_ORDER`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (integers,) = args
        if vector.dtype in _PAIR_VECTOR_TYPES:
            integers = _emit_interleave(builder, integers, ir.Constant(integers.type, None))
        return builder.sitofp(integers, _FLOAT32_VECTOR.llvm_type)

    return _FLOAT32_VECTOR(vector), emit_code


@define_intrinsic
def clamp_to_nonnegative(_: Any, vector: Any) -> Any:
    """Set negative float32 lanes to 0, with integer instructions, which use more CPU ports."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = builder.bitcast(args[0], ir.VectorType(_INT32, VECTOR_WIDTH))
        zeros = ir.Constant(integers.type, None)
        clamped = builder.select(builder.icmp_signed(">", integers, zeros), integers, zeros)
        return builder.bitcast(clamped, _FLOAT32_VECTOR.llvm_type)

    return _FLOAT32_VECTOR(_FLOAT32_VECTOR), emit_code


@define_intrinsic
def select_lanes(_: Any, mask: Any, true_value: Any, false_value: Any) -> Any:
    """Return `true_value` in the lanes where `mask` is set, and `false_value` in the others."""
    vector_type = _find_vector_type(true_value, false_value)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _broadcast_operands(context, builder, args[1:], signature.args[1:], vector_type)
        return builder.select(args[0], *operands)

    return vector_type and (vector_type(mask, true_value, false_value), emit_code)


@define_intrinsic
def compute_sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each float32 lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(_FLOAT32_VECTOR.llvm_type, [_FLOAT32_VECTOR.llvm_type])
        name = f"llvm.sqrt.v{VECTOR_WIDTH}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, args)

    return _FLOAT32_VECTOR(_FLOAT32_VECTOR), emit_code


@define_intrinsic
def approximate_sqrt(_: Any, value: Any) -> Any:
    """Return the square root of a float32 vector or scalar, up to 8% low, by halving its bits."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer_type = ir.VectorType(_INT32, VECTOR_WIDTH) if value == _FLOAT32_VECTOR else _INT32
        halved = builder.lshr(builder.bitcast(args[0], integer_type), integer_type(1))
        return builder.bitcast(builder.add(halved, integer_type(0x1FB504F3)), args[0].type)

    return (value(value), emit_code) if value in (_FLOAT32_VECTOR, types.float32) else None


@define_intrinsic
def approximate_reciprocal(_: Any, vector: Any) -> Any:
    """Return the reciprocal of each float32 lane, up to 12.5% high. It is finite for 0."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer_type = ir.VectorType(_INT32, VECTOR_WIDTH)
        negated = builder.sub(integer_type(0x7F000000), builder.bitcast(args[0], integer_type))
        return builder.bitcast(negated, args[0].type)

    return _FLOAT32_VECTOR(_FLOAT32_VECTOR), emit_code


@define_intrinsic
def convert_to_bitmask(_: Any, mask: Any) -> Any:
    """Return `mask` as an int64 with one bit per lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(VECTOR_WIDTH))

    return types.int64(_MASK_VECTOR), emit_code


@define_intrinsic
def disable_inlining(_: Any) -> Any:
    """Mark the calling function `noinline`, so that its loops can use every register."""
    return types.none(), lambda _, builder, *__: builder.function.attributes.add("noinline")
