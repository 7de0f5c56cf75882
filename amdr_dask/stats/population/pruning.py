"""LD pruning in a sliding window of variants."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int8Array
from amdr_dask.ranges import split_range

MIN_CHI_SQUARED = 20
"""r² counts as 0 unless its product with the sample count exceeds this value."""
_VARIANTS_PER_BLOCK = 128
_SAMPLES_PER_BATCH = 8192


def compute_shared_r_squared(
    row_groups: Sequence[GenotypeMatrix], column_groups: Sequence[GenotypeMatrix]
) -> Float64Array:
    """Return the r² `[row variant, column variant]` that all groups of samples share.

    It is the minimum over the groups, and 0 if their correlations differ in sign or if it is not
    significant. An interaction correlates its variants too, but differently in cases and controls.
    """
    groups = list(map(_compute_correlations, row_groups, column_groups))
    correlations = np.array([correlation for correlation, _ in groups])
    sample_counts = sum(counts for _, counts in groups)
    r_squared = np.maximum(correlations.min(0), -correlations.max(0)).clip(0) ** 2
    return np.where(sample_counts * r_squared > MIN_CHI_SQUARED, r_squared, 0)


def _compute_correlations(
    rows: GenotypeMatrix, columns: GenotypeMatrix
) -> tuple[Float64Array, Float64Array]:
    """Return each pair's correlation over the samples called at both, and their number."""
    sums = np.zeros((6, len(rows), len(columns)))
    n, sum_x, sum_y, sum_xx, sum_yy, sum_xy = sums
    # The sums of a batch are integers below 2**24, so float32 is exact in any summation order.
    for samples in split_range(rows.shape[1], _SAMPLES_PER_BATCH):
        x, y = (matrix[:, samples].clip(0).astype(np.float32) for matrix in (rows, columns))
        is_x_called, is_y_called = rows[:, samples] >= 0, columns[:, samples] >= 0
        sum_xy += x @ y.T
        if is_x_called.all() and is_y_called.all():
            n += x.shape[1]
            sum_x += x.sum(1)[:, None]
            sum_y += y.sum(1)
            sum_xx += (x * x).sum(1)[:, None]
            sum_yy += (y * y).sum(1)
        else:
            x_weights, y_weights = is_x_called.astype(np.float32), is_y_called.astype(np.float32)
            n += x_weights @ y_weights.T
            sum_x += x @ y_weights.T
            sum_y += x_weights @ y.T
            sum_xx += (x * x) @ y_weights.T
            sum_yy += x_weights @ (y * y).T
    variance_products = (n * sum_xx - sum_x**2) * (n * sum_yy - sum_y**2)
    return (n * sum_xy - sum_x * sum_y) / np.sqrt(variance_products.clip(1)), n


def find_ld_predecessors(
    genotypes: GenotypeMatrix,
    chromosome_codes: NDArray[np.integer],
    group_labels: Int8Array,
    max_r_squared: float,
    window_size: int,
    start: int = 0,
) -> NDArray[np.uint8]:
    """Return a bit set for each variant from row `start` on, in little-endian order.

    Bit `i` is set if the variant `i + 1` rows earlier is on the same chromosome, and their shared
    r² in the samples' `group_labels` exceeds `max_r_squared`. `i` is less than `window_size`.
    """
    groups = [genotypes.compress(group_labels == label, 1) for label in np.unique(group_labels)]
    bit_sets = []
    for block_start in range(start, len(genotypes), _VARIANTS_PER_BLOCK):
        rows = slice(block_start, block_start + _VARIANTS_PER_BLOCK)
        columns = slice(max(block_start - window_size, 0), rows.stop)
        r_squared = compute_shared_r_squared(
            [group[rows] for group in groups], [group[columns] for group in groups]
        )
        is_in_ld = (r_squared > max_r_squared) & (
            chromosome_codes[rows, None] == chromosome_codes[columns]
        )
        own_columns = np.arange(len(is_in_ld)) + block_start - columns.start
        predecessors = own_columns[:, None] - np.arange(1, window_size + 1)
        bits = np.take_along_axis(is_in_ld, predecessors.clip(0), 1) & (predecessors >= 0)
        bit_sets.append(np.packbits(bits, 1, bitorder="little"))
    return np.vstack(bit_sets)


def select_independent_variants(predecessor_sets: NDArray[np.uint8]) -> BoolArray:
    """Return the mask of the variants that are in LD with no earlier variant of that mask."""
    retained_mask = np.zeros(len(predecessor_sets), bool)
    retained_bits, window_bits = 0, (1 << 8 * predecessor_sets.shape[1]) - 1
    for index, bit_set in enumerate(predecessor_sets):
        is_retained = not int.from_bytes(bit_set.tobytes(), "little") & retained_bits
        retained_mask[index] = is_retained
        retained_bits = (retained_bits << 1 | is_retained) & window_bits
    return retained_mask
