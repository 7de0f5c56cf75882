"""Tile shapes of the pair kernel, and the device memory layout of its inputs."""

from dataclasses import dataclass

import numpy as np

MISSING = -1
STEP_SAMPLES = 256
STEP_BYTES = STEP_SAMPLES // 8
MARGINAL_BYTES = 32
SHARED_MEMORY_BYTES = 227 * 1024
BARRIER_BYTES = 512
# Counts, residual sums and statistics are multiples of UNIT in the kernel, because it reads
# integer counts as subnormal floats (`count * 2**-149`) and 2**149 overflows float32.
UNIT = 2.0**-32
COUNT_SCALE = UNIT * 2.0**149
MAX_SAMPLE_COUNT = 2**23


@dataclass(frozen=True)
class KernelShape:
    plane_count: int  # 2 without missing calls, 3 with them
    mma_columns: int  # N of one `wgmma`: column variants times planes
    row_warpgroups: int
    column_warpgroups: int
    chunk_steps: int  # steps of 256 samples in one shared memory stage
    cluster: tuple[int, int]  # (2, 1): two blocks share their rows; (1, 2): their columns

    @property
    def consumer_count(self) -> int:
        return self.row_warpgroups * self.column_warpgroups

    @property
    def thread_count(self) -> int:
        return 128 * (self.consumer_count + 1)

    @property
    def warpgroup_rows(self) -> int:
        """Two planes share one 64-row `wgmma`; three planes take one each."""
        return 32 if self.plane_count == 2 else 64

    @property
    def warpgroup_columns(self) -> int:
        return self.mma_columns // self.plane_count

    @property
    def tile_rows(self) -> int:
        return self.warpgroup_rows * self.row_warpgroups

    @property
    def tile_columns(self) -> int:
        return self.warpgroup_columns * self.column_warpgroups

    @property
    def accumulator_count(self) -> int:
        return self.warpgroup_rows * self.plane_count * self.mma_columns // 128

    @property
    def variant_bytes(self) -> int:
        """Bytes of one variant in one chunk."""
        return self.plane_count * self.chunk_steps * STEP_BYTES

    @property
    def stage_bytes(self) -> int:
        return (self.tile_rows + self.tile_columns) * self.variant_bytes

    @property
    def marginal_bytes(self) -> int:
        return (self.tile_rows + self.tile_columns) * MARGINAL_BYTES

    @property
    def stage_count(self) -> int:
        return (SHARED_MEMORY_BYTES - BARRIER_BYTES - self.marginal_bytes) // self.stage_bytes


COMPLETE_SHAPE = KernelShape(
    2, mma_columns=128, row_warpgroups=3, column_warpgroups=1, chunk_steps=4, cluster=(2, 1)
)
MISSING_SHAPE = KernelShape(
    3, mma_columns=48, row_warpgroups=1, column_warpgroups=2, chunk_steps=4, cluster=(2, 1)
)


@dataclass(frozen=True)
class Study:
    genotypes: np.ndarray  # int8[variant, sample]: 0, 1, 2 or MISSING
    groups: np.ndarray  # each sample's group index
    residuals: np.ndarray  # each group's residual, with mean 0 and variance 1 over the samples


def pack_planes(study: Study, shape: KernelShape) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8[variant, plane, byte] sorted by group, and each group's end step.

    Zero bits pad each group to whole steps, and the last one to a whole chunk.
    """
    if len(study.groups) >= MAX_SAMPLE_COUNT:
        raise ValueError(f"sample count {len(study.groups)} must be below {MAX_SAMPLE_COUNT}")
    if shape.plane_count == 2 and (study.genotypes == MISSING).any():
        raise ValueError("genotypes with missing calls need plane_count=3, got 2")
    sizes = np.bincount(study.groups, minlength=len(study.residuals))
    step_counts = -(-sizes // STEP_SAMPLES)
    group_ends = np.cumsum(step_counts)
    byte_count = -(-group_ends[-1] // shape.chunk_steps) * shape.chunk_steps * STEP_BYTES
    planes = np.zeros((len(study.genotypes), shape.plane_count, byte_count), np.uint8)
    for group, start in enumerate((group_ends - step_counts) * STEP_BYTES):
        members = study.genotypes.compress(study.groups == group, axis=1)
        for plane, genotype in enumerate((1, 2, 0)[: shape.plane_count]):
            bits = np.packbits(members == genotype, axis=1)
            planes[:, plane, start : start + bits.shape[1]] = bits
    return planes, group_ends.astype(np.int32)


def arrange_core_matrices(planes: np.ndarray, shape: KernelShape) -> np.ndarray:
    """Return `planes` as [chunk, variant // 8, plane, half step, variant % 8, 16 bytes].

    The last two axes are one `wgmma` core matrix. Any range of variants in a chunk is contiguous,
    so one bulk copy loads it, as the row operand or as the column operand.
    """
    matrices = planes.view("V16").reshape(
        len(planes) // 8, 8, shape.plane_count, -1, 2 * shape.chunk_steps
    )
    return np.ascontiguousarray(matrices.transpose(3, 0, 2, 4, 1)).view(np.uint8)


def compute_marginals(study: Study) -> np.ndarray:
    """Return float32[variant, 8] in UNIT: n1, n2, s1, s2, n0, s0, sum(s^2 / n) and padding."""
    residuals = study.residuals[study.groups]
    indicators = [study.genotypes == genotype for genotype in range(3)]
    n = np.array([indicator.sum(1) for indicator in indicators])
    s = np.array([indicator @ residuals for indicator in indicators])
    statistic = (s**2 / np.maximum(n, 1)).sum(0)
    columns = [n[1], n[2], s[1], s[2], n[0], s[0], statistic, np.zeros_like(statistic)]
    return (np.stack(columns, axis=1) * UNIT).astype(np.float32)


def compute_weight_steps(study: Study) -> np.ndarray:
    """Return the weights of the cumulative counts at each group's end (summation by parts)."""
    differences = study.residuals - np.append(study.residuals[1:], 0)
    return (differences * COUNT_SCALE).astype(np.float32)
