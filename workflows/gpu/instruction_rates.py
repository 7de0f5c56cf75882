"""Measures the tensor core instructions that can count genotype cells, and prints a table.

    python workflows/gpu/instruction_rates.py

Each instruction repeats on random operands that stay on the multiprocessor, so its rate is a
ceiling for any kernel built on it. The last row is cuBLASLt's int8 product, through PyTorch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import ptx
from numba import cuda, int32, int64, types, uint8
from runtime import (
    LaunchShape,
    compile_kernel,
    get_multiprocessor_count,
    launch_kernel,
    load_kernel,
    measure_seconds,
)
from screen import device_function

SIGNATURE = (types.CPointer(int32), types.CPointer(int64), int32)
THREAD_COUNT = 384
REPEAT_COUNT = 50_000
STEP_COUNT = 4
# Operands: 64 rows and then 256 columns of STEP_COUNT * 32 bytes, in `wgmma` core matrices.
GROUP_BYTES = 8 * STEP_COUNT * 32
OPERAND_WORDS = (64 + 256) // 8 * GROUP_BYTES // 4
SECONDS = 2.0
# Element type, K and N. The pair kernel uses N = 128 and N = 48.
WGMMA_SHAPES = (("b1", 256, 256), ("b1", 256, 128), ("b1", 256, 48), ("s8", 32, 256))

fence_shared_writes = ptx.define_instruction("fence.proxy.async.shared::cta;")
multiply_fragments = ptx.define_instruction(
    "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
    "{$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$0,$1,$2,$3};",
    *[int32] * 6,
    result=types.UniTuple(int32, 4),
    is_in_place=True,
)


@device_function
def multiply_tile(index: int, counts: Any, words: Any) -> Any:
    """Issue one of 16 independent `mma.sync`: 4 row fragments by 4 column fragments."""
    i, j = index // 4 * 4, 16 + index % 4 * 2
    return multiply_fragments(
        counts[index], words[i], words[i + 1], words[i + 2], words[i + 3], words[j], words[j + 1]
    )


@device_function
def load_word(index: int, operands: Any) -> int:
    return operands[index * THREAD_COUNT + cuda.threadIdx.x]


def build_mma_loop() -> Callable[..., None]:
    quad_type = types.UniTuple(int32, 4)
    create_counts = ptx.define_zero_tuple(types.UniTuple(quad_type, 16))
    load_words = ptx.define_unrolled_map(load_word, 24, int32)
    multiply_tiles = ptx.define_unrolled_map(multiply_tile, 16, quad_type)

    def repeat_mma(operands: Any, totals: Any, repeat_count: int) -> None:
        counts, words = create_counts(), load_words(operands)
        for _ in range(repeat_count):
            counts = multiply_tiles(counts, words)
        total = 0
        for quad in counts:
            total += sum(quad)
        totals[cuda.grid(1)] = total

    return repeat_mma


def build_wgmma_loop(element_type: str, column_count: int) -> Callable[..., None]:
    counts_type = types.UniTuple(int32, column_count // 2)
    create_counts = ptx.define_zero_tuple(counts_type)
    wait_for_counts = ptx.define_wgmma_completion(counts_type)
    strides = (GROUP_BYTES, GROUP_BYTES)
    multiply_steps = ptx.define_wgmma(column_count, STEP_COUNT, strides, (0,), element_type)

    def repeat_wgmma(operands: Any, totals: Any, repeat_count: int) -> None:
        shared = cuda.shared.array(0, uint8, alignment=128)
        words = cuda.shared.array(0, int32, alignment=128)
        for index in range(cuda.threadIdx.x, OPERAND_WORDS, THREAD_COUNT):
            words[index] = operands[index]
        fence_shared_writes()
        cuda.syncthreads()
        rows = ptx.DESCRIPTOR_BASE + (ptx.get_shared_address(shared) & 0x3FFFF) // 16
        columns = rows + 8 * GROUP_BYTES // 16
        counts = create_counts()
        for _ in range(repeat_count):
            counts = multiply_steps(counts, rows, columns)
            ptx.wait_for_previous_wgmma()
        totals[cuda.grid(1)] = sum(wait_for_counts(counts))

    return repeat_wgmma


def compute_mma_total(operands: np.ndarray) -> int:
    """Return the sum of one block's accumulators after one repeat of the `mma.sync` loop."""
    words = operands.view(np.uint32)[: 24 * THREAD_COUNT]
    # Axes: fragment, sample half, (row half,) warp, row or column, thread in row.
    rows = words[: 16 * THREAD_COUNT].reshape(4, 2, 2, -1, 8, 4).transpose(3, 1, 5, 0, 2, 4)
    columns = words[16 * THREAD_COUNT :].reshape(4, 2, -1, 8, 4).transpose(2, 1, 4, 0, 3)
    products = rows.reshape(-1, 64, 1) & columns.reshape(-1, 1, 32)
    return int(np.bitwise_count(products).sum())


def compute_wgmma_total(operands: np.ndarray, element_type: str, column_count: int) -> int:
    """Return the sum of one block's accumulators after one repeat of the `wgmma` loop."""
    matrix = operands.reshape(-1, 2 * STEP_COUNT, 8, 16).swapaxes(1, 2).reshape(64 + 256, -1)
    matrix = np.unpackbits(matrix, axis=1) if element_type == "b1" else matrix
    matrix = matrix.astype(np.int64)
    return int((matrix[:64] @ matrix[64 : 64 + column_count].T).sum()) * THREAD_COUNT // 128


def measure_loop(function: Callable[..., None], operands: np.ndarray, expected: int) -> float:
    """Return the block repeats a second of a loop kernel, after checking its accumulators."""
    block_count = get_multiprocessor_count()
    kernel = load_kernel(compile_kernel(function, SIGNATURE, THREAD_COUNT))
    shape = LaunchShape((block_count, 1), THREAD_COUNT, 4 * OPERAND_WORDS)
    totals = cuda.device_array(block_count * THREAD_COUNT, np.int64)
    values = (cuda.to_device(operands), totals, REPEAT_COUNT)
    seconds = measure_seconds(lambda: launch_kernel(kernel, SIGNATURE, shape, values), SECONDS)
    np.testing.assert_equal(totals.copy_to_host().sum(), expected * REPEAT_COUNT * block_count)
    return REPEAT_COUNT * block_count / seconds


def measure_library_product(rng: np.random.Generator, size: int = 8192) -> float:
    """Return the products a second of an int8 matrix product of two `size` x `size` matrices."""
    import torch

    matrices = (rng.random((2, size, size), np.float32) < 0.25).astype(np.int8)
    rows, columns = torch.from_numpy(matrices).cuda()
    counts = torch.empty((size, size), dtype=torch.int32, device="cuda")
    seconds = measure_seconds(lambda: torch._int_mm(rows, columns.T, out=counts), SECONDS)
    expected = np.float32(matrices[0, :256]) @ np.float32(matrices[1]).T
    np.testing.assert_array_equal(counts[:256].cpu().numpy(), expected)
    return size**3 / seconds


def print_rate(name: str, product_rate: float) -> None:
    cells = " | ".join(f"{product_rate / divisor:.2e}" for divisor in (1, 4, 9))
    print(f"| {name} | {cells} |", flush=True)


def main() -> None:
    rng = np.random.default_rng()
    # A quarter of the indicators are 1, as in genotype planes: power depends on the operands.
    indicators = (rng.random(32 * OPERAND_WORDS) < 0.25).astype(np.uint8)
    operands = {"b1": np.packbits(indicators), "s8": indicators[: 4 * OPERAND_WORDS]}
    print("| Instruction | Products/s | Pair-samples/s, complete | With missing calls |")
    print("|---|---:|---:|---:|")
    for element_type, depth, column_count in WGMMA_SHAPES:
        expected = compute_wgmma_total(operands[element_type], element_type, column_count)
        function = build_wgmma_loop(element_type, column_count)
        rate = measure_loop(function, operands[element_type], expected)
        product_count = THREAD_COUNT // 128 * STEP_COUNT * 64 * column_count * depth
        print_rate(f"`wgmma` m64n{column_count}k{depth} {element_type}", rate * product_count)
    rate = measure_loop(build_mma_loop(), operands["b1"], compute_mma_total(operands["b1"]))
    print_rate("`mma.sync` m16n8k256 b1", rate * THREAD_COUNT // 32 * 16 * 16 * 8 * 256)
    print_rate("cuBLASLt int8, 8192 x 8192 x 8192", measure_library_product(rng))


if __name__ == "__main__":
    main()
