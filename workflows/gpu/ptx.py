"""Inline PTX instructions as numba-cuda intrinsics. `wgmma` and `setmaxnreg` need sm_90a."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import float32, int32, int64, types
from numba.cuda.extending import intrinsic

CONSTRAINTS = {int32: "r", int64: "l", float32: "f"}


def define_intrinsic(result_type: Any, emit: Callable[..., Any]) -> Any:
    """Return a variadic intrinsic that calls `emit(context, builder, values, value_types)`."""

    @intrinsic
    def call_intrinsic(typing_context: Any, *argument_types: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [builder.extract_value(arguments[0], i) for i in range(len(argument_types))]
            return emit(context, builder, values, argument_types)

        return result_type(types.StarArgTuple.from_types(argument_types)), generate

    return call_intrinsic


def emit_assembly(
    builder: Any, text: str, constraints: list[str], output_types: list[Any], operands: list[Any]
) -> list[Any]:
    """Emit volatile inline assembly, and return its outputs."""
    if len(output_types) > 1:
        return_type = ir.LiteralStructType(output_types)
    else:
        return_type = output_types[0] if output_types else ir.VoidType()
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    assembly = ir.InlineAsm(function_type, text, ",".join(constraints), side_effect=True)
    result = builder.call(assembly, operands, attrs=("convergent",))
    if len(output_types) > 1:
        return [builder.extract_value(result, index) for index in range(len(output_types))]
    return [result] if output_types else []


def define_instruction(
    text: str, *operand_types: Any, result: Any = types.void, is_in_place: bool = False
) -> Any:
    """Return an intrinsic for `text`, in which `$n` numbers the outputs and then the operands.

    Arguments are cast to `operand_types`. With `is_in_place`, an extra first argument is a tuple
    of type `result` that holds the initial values of the output registers.
    """
    is_tuple = isinstance(result, types.UniTuple)
    output_types = list(result) if is_tuple else [] if result == types.void else [result]
    constraints = [f"={CONSTRAINTS[output_type]}" for output_type in output_types]
    constraints += [CONSTRAINTS[operand_type] for operand_type in operand_types]
    tied_indices = range(len(output_types) if is_in_place else 0)
    constraints += [*map(str, tied_indices), "~{memory}"]

    def emit(context: Any, builder: Any, values: list[Any], value_types: Any) -> Any:
        start = int(is_in_place)
        casts = zip(values[start:], value_types[start:], operand_types, strict=True)
        operands = [context.cast(builder, *cast) for cast in casts]
        operands += [builder.extract_value(values[0], index) for index in tied_indices]
        llvm_types = [context.get_value_type(output_type) for output_type in output_types]
        outputs = emit_assembly(builder, text, constraints, llvm_types, operands)
        if is_tuple:
            return context.make_tuple(builder, result, outputs)
        return outputs[0] if outputs else context.get_dummy_value()

    return define_intrinsic(result, emit)


def format_registers(start: int, count: int) -> str:
    return "{" + ",".join(f"${index}" for index in range(start, start + count)) + "}"


def define_zero_tuple(tuple_type: Any) -> Any:
    def emit(context: Any, builder: Any, values: list[Any], value_types: Any) -> Any:
        return context.get_constant_null(tuple_type)

    return define_intrinsic(tuple_type, emit)


def define_wgmma(
    column_count: int,
    step_count: int,
    group_strides: tuple[int, int],
    row_offsets: tuple[int, ...] = (0,),
    element_type: str = "b1",
) -> Any:
    """Return `multiply(counts, row_descriptor, column_descriptor) -> counts`.

    It commits one group of asynchronous 64 x `column_count` products: `step_count` steps of 32
    bytes for each byte offset in `row_offsets`. A descriptor argument is
    `DESCRIPTOR_BASE + address // 16`. `group_strides` gives the bytes between groups of 8 rows
    and between groups of 8 columns. Operands are not swizzled.
    """
    width = column_count // 2
    total = width * len(row_offsets)
    row_stride, column_stride = (stride // 16 for stride in group_strides)
    suffix = {"b1": "k256.s32.b1.b1.and.popc", "s8": "k32.s32.s8.s8"}[element_type]
    lines = [".reg .b32 low; .reg .b64 rows, columns; wgmma.fence.sync.aligned;"]
    for step in range(step_count):
        lines.append(f"add.s32 low, ${total + 1}, {16 * step};")
        lines.append(f"mov.b64 columns, {{low, {column_stride}}};")
        for index, offset in enumerate(row_offsets):
            lines += [
                f"add.s32 low, ${total}, {offset // 16 + 16 * step};",
                f"mov.b64 rows, {{low, {row_stride}}};",
                f"wgmma.mma_async.sync.aligned.m64n{column_count}{suffix} "
                f"{format_registers(index * width, width)}, rows, columns, 1;",
            ]
    text = "{" + "\n".join(lines) + " wgmma.commit_group.sync.aligned;}"
    counts_type = types.UniTuple(int32, total)
    return define_instruction(text, int32, int32, result=counts_type, is_in_place=True)


def define_wgmma_completion(counts_type: Any) -> Any:
    """Return `wait(counts) -> counts`; the data dependency keeps reads after the wait."""
    text = "wgmma.wait_group.sync.aligned 0;"
    return define_instruction(text, result=counts_type, is_in_place=True)


def define_weighted_sum(count: int) -> Any:
    """Return `add(sums, counts, weight) -> sums`, with each count read as a subnormal float32."""
    sums_type = types.UniTuple(float32, count)

    def emit(context: Any, builder: Any, values: list[Any], value_types: Any) -> Any:
        sums, counts, weight = values
        outputs = []
        for index in range(count):
            operands = [builder.extract_value(counts, index), weight]
            operands.append(builder.extract_value(sums, index))
            outputs += emit_assembly(
                builder, SUBNORMAL_FMA, ["=f", "r", "f", "f"], [ir.FloatType()], operands
            )
        return context.make_tuple(builder, sums_type, outputs)

    return define_intrinsic(sums_type, emit)


def define_unrolled_map(function: Any, count: int, item_type: Any) -> Any:
    """Return `apply(*arguments)`: the tuple of `function(i, *arguments)` for i below `count`.

    Tuples stay in registers only under constant indices, and numba has no unroll directive.
    """
    result_type = types.UniTuple(item_type, count)

    def emit(context: Any, builder: Any, values: list[Any], value_types: Any) -> Any:
        function_type = context.typing_context.resolve_value_type(function)
        signature = function_type.get_call_type(context.typing_context, (int64, *value_types), {})
        call = context.get_function(function_type, signature)
        items = [call(builder, [context.get_constant(int64, i), *values]) for i in range(count)]
        context.add_linking_libs(getattr(call, "libs", ()))
        return context.make_tuple(builder, result_type, items)

    return define_intrinsic(result_type, emit)


def emit_shared_address(context: Any, builder: Any, values: list[Any], value_types: Any) -> Any:
    array = context.make_array(value_types[0])(context, builder, values[0])
    address = builder.ptrtoint(array.data, ir.IntType(64))
    text = "{.reg .b64 address; cvta.to.shared.u64 address, $1; cvt.u32.u64 $0, address;}"
    return emit_assembly(builder, text, ["=r", "l"], [ir.IntType(32)], [address])[0]


# A `wgmma` descriptor's leading byte offset: the two 128-byte core matrices of a step are adjacent.
DESCRIPTOR_BASE = (128 // 16) << 16
# The bits of an int32 count below 2**23 are the float32 `count * 2**-149`. Without `.ftz`, one
# full-rate instruction converts, scales and adds it.
SUBNORMAL_FMA = "{.reg .f32 count; mov.b32 count, $1; fma.rn.f32 $0, count, $2, $3;}"
BULK_COPY = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"

get_shared_address = define_intrinsic(int32, emit_shared_address)
scale_count = define_instruction(SUBNORMAL_FMA, int32, float32, float32, result=float32)
compute_reciprocal = define_instruction("rcp.approx.ftz.f32 $0, $1;", float32, result=float32)
get_cluster_rank = define_instruction("mov.u32 $0, %cluster_ctarank;", result=int32)
broadcast_first_lane = define_instruction(
    "shfl.sync.idx.b32 $0, $1, 0, 31, -1;", int32, result=int32
)
load_shared_quad = define_instruction(
    "ld.shared.v4.f32 {$0,$1,$2,$3}, [$4];", int32, result=types.UniTuple(float32, 4)
)
load_shared_float = define_instruction("ld.shared.f32 $0, [$1];", int32, result=float32)
increment_counter = define_instruction("atom.global.add.u64 $0, [$1], 1;", int64, result=int64)

wait_for_previous_wgmma = define_instruction("wgmma.wait_group.sync.aligned 1;")

initialize_barrier = define_instruction("mbarrier.init.shared::cta.b64 [$0], $1;", int32, int32)
fence_barrier_initialization = define_instruction("fence.mbarrier_init.release.cluster;")
synchronize_cluster = define_instruction("barrier.cluster.arrive; barrier.cluster.wait;")
expect_bytes = define_instruction(
    "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", int32, int32
)
# Operands: barrier, phase parity.
wait_for_barrier = define_instruction(
    "{.reg .pred p; RETRY: mbarrier.try_wait.parity.shared::cta.b64 p, [$0], $1; @!p bra RETRY;}",
    int32,
    int32,
)
# Operands: barrier, rank of its block in the cluster, predicate.
arrive_at_barrier = define_instruction(
    "{.reg .pred p; .reg .b32 remote; setp.ne.b32 p, $2, 0; "
    "mapa.shared::cluster.u32 remote, $0, $1; @p mbarrier.arrive.shared::cluster.b64 _, [remote];}",
    int32,
    int32,
    int32,
)
# Operands: shared destination, global source, byte count, barrier.
copy_to_block = define_instruction(f"{BULK_COPY} [$0], [$1], $2, [$3];", int32, int64, int32, int32)
# The same, to both blocks of a cluster of two.
copy_to_cluster = define_instruction(
    f"{{.reg .b16 mask; mov.b16 mask, 3; {BULK_COPY}.multicast::cluster [$0], [$1], $2, [$3], "
    "mask;}",
    int32,
    int64,
    int32,
    int32,
)
