"""Host side of the pair kernel: uploads a study, launches the scan and reads its hits."""

from functools import cache
from typing import Any

import numpy as np
from layout import (
    SHARED_MEMORY_BYTES,
    UNIT,
    KernelShape,
    Study,
    arrange_core_matrices,
    compute_marginals,
    compute_weight_steps,
    pack_planes,
)
from numba import cuda
from pair_kernel import SIGNATURE, build_kernel
from runtime import (
    LaunchShape,
    compile_kernel,
    get_multiprocessor_count,
    launch_kernel,
    load_kernel,
)

GRID_COLUMNS = 12
HIT_CAPACITY = 2**22


@cache
def load_pair_kernel(shape: KernelShape) -> Any:
    return load_kernel(compile_kernel(build_kernel(shape), SIGNATURE, shape.thread_count))


class PairScan:
    """A scan of all pairs of the variants `study.genotypes[variants]`."""

    def __init__(self, study: Study, variants: np.ndarray, shape: KernelShape) -> None:
        grid = (GRID_COLUMNS, get_multiprocessor_count() // GRID_COLUMNS)
        self.kernel = load_pair_kernel(shape)
        self.launch_shape = LaunchShape(
            grid, shape.thread_count, SHARED_MEMORY_BYTES, shape.cluster
        )
        # The grid overhangs the last variant. The kernel reads the padding and reports none of it.
        overhang = max(grid[0] * shape.tile_columns, grid[1] * shape.tile_rows)
        padded = np.resize(variants, -(-len(variants) // 8) * 8 + overhang)
        planes, group_ends = pack_planes(study, shape)
        matrices = arrange_core_matrices(planes[padded], shape)
        self.inputs = (
            cuda.to_device(matrices.ravel()),
            matrices[0].nbytes,
            cuda.to_device(compute_marginals(study)[padded]),
            len(variants),
            group_ends[-1],
            len(group_ends),
            cuda.to_device(group_ends),
            cuda.to_device(compute_weight_steps(study)),
        )
        self.hit_count = cuda.device_array(1, np.int64)
        self.hit_pairs = cuda.device_array(HIT_CAPACITY, np.int64)
        self.hit_bounds = cuda.device_array(HIT_CAPACITY, np.float32)

    def launch(self, threshold: float) -> None:
        self.hit_count.copy_to_device(np.zeros(1, np.int64))
        hits = (self.hit_count, self.hit_pairs, self.hit_bounds, HIT_CAPACITY)
        values = (*self.inputs, threshold * UNIT, *hits)
        launch_kernel(self.kernel, SIGNATURE, self.launch_shape, values)

    def read_hits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, columns and bounds of the last launch's pairs above its threshold."""
        count = self.hit_count.copy_to_host()[0]
        if count > HIT_CAPACITY:
            raise OverflowError(f"hit count {count} exceeds HIT_CAPACITY={HIT_CAPACITY}")
        pairs = self.hit_pairs.copy_to_host()[:count]
        return pairs >> 32, pairs & 0xFFFFFFFF, self.hit_bounds.copy_to_host()[:count]
