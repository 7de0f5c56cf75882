"""Pair scan on Hopper's one-bit `wgmma`, as a persistent warp-specialised numba-cuda kernel.

One producer thread streams chunks of bit planes into a ring of shared memory stages. Consumer
warpgroups count genotype cells with `wgmma`, weight the counts at each group's end, and screen
the pairs in registers. No contingency table reaches device memory.
"""

from typing import Any

import ptx
from layout import BARRIER_BYTES, MARGINAL_BYTES, STEP_BYTES, KernelShape
from numba import cuda, float32, int32, int64, types, uint8, uint32
from screen import build_screen, device_function

# Byte offsets of the mbarriers in shared memory. A stage's barrier is at `offset + 8 * stage`.
STAGE_FULL, STAGE_EMPTY, MARGINALS_FULL, MARGINALS_EMPTY = 0, 224, 448, 456
MIN_PRODUCER_REGISTERS = 24

SIGNATURE = (
    int64, int64, int64, int32, int32, int32,
    types.CPointer(int32), types.CPointer(float32), float32,
    int64, types.CPointer(int64), types.CPointer(float32), int64,
)  # fmt: skip


def build_schedule(shape: KernelShape) -> tuple[Any, Any]:
    """Return the device functions that give a block's first tile and its next one.

    The grid moves down a band of columns to the diagonal, then starts the next band. All blocks
    have the same trip count, so that they can share the band and each row tile through L2.
    """
    tile_rows, tile_columns = shape.tile_rows, shape.tile_columns

    @device_function
    def get_tile(row_start: int, band_start: int) -> tuple[int, int]:
        row = row_start + cuda.blockIdx.y * tile_rows
        return int32(row), int32(band_start + cuda.blockIdx.x * tile_columns)

    @device_function
    def advance_grid(row_start: int, band_start: int, variant_count: int) -> tuple[int, int]:
        next_row = int32(row_start + cuda.gridDim.y * tile_rows)
        band_end = int32(band_start + cuda.gridDim.x * tile_columns)
        if next_row < min(band_end, variant_count):
            return next_row, band_start
        return int32(0), band_end

    return get_tile, advance_grid


def build_stage_advance(shape: KernelShape) -> Any:
    last_stage = shape.stage_count - 1

    @device_function
    def advance_stage(stage: int, phase: int) -> tuple[int, int]:
        if stage == int32(last_stage):
            return int32(0), int32(phase ^ 1)
        return int32(stage + 1), phase

    return advance_stage


def build_operand_copy(byte_count: int, is_multicast: bool) -> Any:
    """Return the copy of one operand's chunk. With multicast, each block loads half for both."""
    half_count = byte_count // 2

    @device_function
    def copy_operand(destination: int, source: int, barrier: int) -> None:
        if is_multicast:
            offset = ptx.get_cluster_rank() * half_count
            ptx.copy_to_cluster(destination + offset, source + offset, half_count, barrier)
        else:
            ptx.copy_to_block(destination, source, byte_count, barrier)

    return copy_operand


def build_producer(shape: KernelShape) -> Any:
    get_tile, advance_grid = build_schedule(shape)
    advance_stage = build_stage_advance(shape)
    chunk_steps, variant_bytes = shape.chunk_steps, shape.variant_bytes
    stage_bytes, marginal_bytes = shape.stage_bytes, shape.marginal_bytes
    row_bytes, column_bytes = shape.tile_rows * variant_bytes, shape.tile_columns * variant_bytes
    row_marginal_bytes = shape.tile_rows * MARGINAL_BYTES
    ring_offset = BARRIER_BYTES + marginal_bytes
    is_complete = shape.plane_count == 2
    copy_rows = build_operand_copy(row_bytes, shape.cluster[0] == 2)
    copy_columns = build_operand_copy(column_bytes, shape.cluster[1] == 2)

    @device_function
    def load_marginals(shared: int, marginals: int, row: int, column: int, phase: int) -> None:
        barrier, destination = shared + MARGINALS_FULL, shared + BARRIER_BYTES
        ptx.wait_for_barrier(shared + MARGINALS_EMPTY, phase)
        ptx.expect_bytes(barrier, marginal_bytes)
        source = marginals + row * MARGINAL_BYTES
        ptx.copy_to_block(destination, source, row_marginal_bytes, barrier)
        source = marginals + column * MARGINAL_BYTES
        size = marginal_bytes - row_marginal_bytes
        ptx.copy_to_block(destination + row_marginal_bytes, source, size, barrier)

    @device_function
    def produce_tiles(
        shared: int, planes: int, chunk_stride: int, marginals: int, sizes: Any
    ) -> None:
        variant_count, step_count = sizes
        # Waiting for parity 1 on a new barrier returns at once: every buffer starts empty.
        stage, phase, marginal_phase = int32(0), int32(1), int32(1)
        row_start = band_start = int32(0)
        while band_start < variant_count:
            row, column = get_tile(row_start, band_start)
            chunk, step = planes, int32(0)
            while step < step_count:
                barrier = shared + STAGE_FULL + 8 * stage
                destination = shared + ring_offset + stage * stage_bytes
                ptx.wait_for_barrier(shared + STAGE_EMPTY + 8 * stage, phase)
                ptx.expect_bytes(barrier, stage_bytes)
                copy_rows(destination, chunk + row * variant_bytes, barrier)
                copy_columns(destination + row_bytes, chunk + column * variant_bytes, barrier)
                stage, phase = advance_stage(stage, phase)
                chunk, step = chunk + chunk_stride, int32(step + chunk_steps)
            if is_complete:
                load_marginals(shared, marginals, row, column, marginal_phase)
                marginal_phase = int32(marginal_phase ^ 1)
            row_start, band_start = advance_grid(row_start, band_start, variant_count)

    return produce_tiles


def build_counter(shape: KernelShape) -> Any:
    """Return the device function that computes a warpgroup's cell counts and residual sums."""
    advance_stage = build_stage_advance(shape)
    chunk_steps, stage_bytes = shape.chunk_steps, shape.stage_bytes
    cluster_size = shape.cluster[0] * shape.cluster[1]
    step_stride = 8 * STEP_BYTES
    plane_stride = chunk_steps * step_stride
    row_offsets = (0,) if shape.plane_count == 2 else (0, plane_stride, 2 * plane_stride)
    group_strides = (plane_stride * len(row_offsets), plane_stride)
    multiply_step = ptx.define_wgmma(shape.mma_columns, 1, group_strides, row_offsets)
    multiply_chunk = ptx.define_wgmma(shape.mma_columns, chunk_steps, group_strides, row_offsets)
    create_counts = ptx.define_zero_tuple(types.UniTuple(int32, shape.accumulator_count))
    wait_for_counts = ptx.define_wgmma_completion(types.UniTuple(int32, shape.accumulator_count))
    create_sums = ptx.define_zero_tuple(types.UniTuple(float32, shape.accumulator_count))
    add_weighted_counts = ptx.define_weighted_sum(shape.accumulator_count)

    @device_function
    def release_stage(shared: int, stage: int) -> None:
        """Release `stage`, unless it is negative, in every block of the cluster."""
        lane = cuda.laneid
        is_sender = (stage >= int32(0)) & (lane < int32(cluster_size))
        ptx.arrive_at_barrier(shared + STAGE_EMPTY + 8 * stage, lane, is_sender)

    @device_function
    def count_cells(shared: int, operands: Any, ring: Any, groups: Any) -> Any:
        stage, phase = ring
        group_count, step_count, group_ends, weight_steps = groups
        counts, sums = create_counts(), create_sums()
        step = group = int32(0)
        while group < group_count:
            group_end, weight = group_ends[group], weight_steps[group]
            finished_stage = int32(-1)
            while step < group_end:
                chunk_step = int32(uint32(step) % uint32(chunk_steps))
                if chunk_step == 0:
                    ptx.wait_for_barrier(shared + STAGE_FULL + 8 * stage, phase)
                offset = stage * (stage_bytes // 16) + chunk_step * (step_stride // 16)
                rows = int32(operands[0] + offset)
                columns = int32(operands[1] + offset)
                run_length = min(int32(chunk_steps - chunk_step), int32(group_end - step))
                if run_length == chunk_steps:
                    counts = multiply_chunk(counts, rows, columns)
                else:
                    counts, run_length = multiply_step(counts, rows, columns), int32(1)
                ptx.wait_for_previous_wgmma()
                release_stage(shared, finished_stage)
                finished_stage, step = int32(-1), int32(step + run_length)
                if int32(chunk_step + run_length) == int32(chunk_steps) or step == step_count:
                    finished_stage = stage
                    stage, phase = advance_stage(stage, phase)
            counts = wait_for_counts(counts)
            release_stage(shared, finished_stage)
            # Summation by parts: `counts` is cumulative, so it needs no reset between groups.
            sums = add_weighted_counts(sums, counts, weight)
            group = int32(group + 1)
        return counts, sums, (stage, phase)

    return count_cells


def build_consumer(shape: KernelShape) -> Any:
    get_tile, advance_grid = build_schedule(shape)
    count_cells, screen_pairs = build_counter(shape), build_screen(shape)
    warpgroup_rows, warpgroup_columns = shape.warpgroup_rows, shape.warpgroup_columns
    row_warpgroups, tile_rows = shape.row_warpgroups, shape.tile_rows
    variant_bytes, ring_offset = shape.variant_bytes, BARRIER_BYTES + shape.marginal_bytes
    is_complete = shape.plane_count == 2

    @device_function
    def consume_tiles(shared: int, warpgroup: int, groups: Any, limits: Any, hits: Any) -> None:
        first_row = int32(uint32(warpgroup) % uint32(row_warpgroups) * warpgroup_rows)
        first_column = int32(uint32(warpgroup) // uint32(row_warpgroups) * warpgroup_columns)
        # Descriptors hold 18 address bits; the upper bits of `shared` are the block's rank.
        ring_address = (shared & 0x3FFFF) + ring_offset + 16 * ptx.DESCRIPTOR_BASE
        operands = (
            int32(ring_address + first_row * variant_bytes >> 4),
            int32(ring_address + (tile_rows + first_column) * variant_bytes >> 4),
        )
        ring = (int32(0), int32(0))
        row_start = band_start = marginal_phase = int32(0)
        while band_start < limits[0]:
            counts, sums, ring = count_cells(shared, operands, ring, groups)
            thread = cuda.threadIdx.x
            row = first_row + (thread >> 5 & 3) * (warpgroup_rows // 4) + (thread >> 2 & 7)
            column = first_column + (thread & 3) * 2
            addresses = (
                int32(shared + BARRIER_BYTES + row * MARGINAL_BYTES),
                int32(shared + BARRIER_BYTES + (tile_rows + column) * MARGINAL_BYTES),
            )
            tile_row, tile_column = get_tile(row_start, band_start)
            if is_complete:
                ptx.wait_for_barrier(shared + MARGINALS_FULL, marginal_phase)
            screen_pairs(
                counts, sums, addresses, tile_row + row, tile_column + column, limits, hits
            )
            if is_complete:
                cuda.syncwarp()
                rank = ptx.get_cluster_rank()
                ptx.arrive_at_barrier(shared + MARGINALS_EMPTY, rank, cuda.laneid == 0)
                marginal_phase = int32(marginal_phase ^ 1)
            row_start, band_start = advance_grid(row_start, band_start, limits[0])

    return consume_tiles


def build_kernel(shape: KernelShape) -> Any:
    """Return the kernel's Python function, to be compiled with SIGNATURE."""
    produce_tiles, consume_tiles = build_producer(shape), build_consumer(shape)
    consumer_count, stage_count = shape.consumer_count, shape.stage_count
    cluster_size = shape.cluster[0] * shape.cluster[1]
    total_registers = 65_536 // shape.thread_count // 8 * 8 * (consumer_count + 1)
    consumer_registers = (total_registers - MIN_PRODUCER_REGISTERS) // consumer_count // 8 * 8
    producer_registers = total_registers - consumer_registers * consumer_count
    release_registers = ptx.define_instruction(
        f"setmaxnreg.dec.sync.aligned.u32 {producer_registers};"
    )
    acquire_registers = ptx.define_instruction(
        f"setmaxnreg.inc.sync.aligned.u32 {consumer_registers};"
    )

    def scan_pairs(
        planes: int, chunk_stride: int, marginals: int, variant_count: int, step_count: int,
        group_count: int, group_ends: Any, weight_steps: Any, threshold: float,
        hit_count: int, hit_pairs: Any, hit_bounds: Any, hit_capacity: int,
    ) -> None:  # fmt: skip
        shared = ptx.get_shared_address(cuda.shared.array(0, uint8, alignment=128))
        if cuda.threadIdx.x == 0:
            for stage in range(stage_count):
                ptx.initialize_barrier(shared + STAGE_FULL + 8 * stage, 1)
                arrival_count = 4 * consumer_count * cluster_size
                ptx.initialize_barrier(shared + STAGE_EMPTY + 8 * stage, arrival_count)
            ptx.initialize_barrier(shared + MARGINALS_FULL, 1)
            ptx.initialize_barrier(shared + MARGINALS_EMPTY, 4 * consumer_count)
            ptx.fence_barrier_initialization()
        ptx.synchronize_cluster()
        # The broadcast lets ptxas keep the descriptors in uniform registers.
        warpgroup = ptx.broadcast_first_lane(cuda.threadIdx.x >> 7)
        if warpgroup == consumer_count:
            release_registers()
            if cuda.threadIdx.x == 128 * consumer_count:
                produce_tiles(shared, planes, chunk_stride, marginals, (variant_count, step_count))
        else:
            acquire_registers()
            groups = (group_count, step_count, group_ends, weight_steps)
            hits = (hit_count, hit_pairs, hit_bounds, hit_capacity)
            consume_tiles(shared, warpgroup, groups, (variant_count, threshold), hits)
        # A block's shared memory must outlive the other block's arrivals at its barriers.
        ptx.synchronize_cluster()

    return scan_pairs
