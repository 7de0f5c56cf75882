"""The null distribution of each cell's case count, split at its expectation, and convolution.

A *distribution* is the tuple `(offset, length, min_count)`: `buffer[offset + i]` is the
probability of `min_count + i` cases, for `i` below `length`.
"""

from typing import Any

import numpy as np

from amdr_dask.kernels.jit import compile_inline, compile_kernel, compile_subroutine
from amdr_dask.kernels.simd import (
    VECTOR_WIDTH,
    create_zero_vector,
    get_pointer,
    load_vector,
    offset_pointer,
    store_vector,
)
from amdr_dask.kernels.statistics.association import CASE_COUNT, SAMPLE_COUNT, TIE_TOLERANCE

DISTRIBUTION_PADDING = VECTOR_WIDTH
"""The number of zeros before and after a distribution, which a convolution may read."""
OFFSET, LENGTH, MIN_COUNT = range(3)
"""The field indices of a distribution."""


@compile_subroutine
def convolve_distributions(
    buffer: Any, left: Any, right: Any, output_offset: int, min_probability: float
) -> Any:
    """Write the convolution of `left` and `right` to `buffer[output_offset:]`, and return it.

    `left` must be zero-padded. Leading and trailing values below `min_probability` are removed.
    """
    length = left[LENGTH] + right[LENGTH] - 1
    output = offset_pointer(buffer, output_offset + DISTRIBUTION_PADDING)
    for i in range(0, length, VECTOR_WIDTH):
        total = create_zero_vector(buffer)
        for j in range(max(0, i - left[LENGTH] + 1), min(right[LENGTH], i + VECTOR_WIDTH)):
            total += load_vector(buffer, left[OFFSET] + i - j) * buffer[right[OFFSET] + j]
        store_vector(output, i, total)
    start = 0
    while length > 1 and output[length - 1] < min_probability:
        length -= 1
    while start < length - 1 and output[start] < min_probability:
        start += 1
    store_vector(output, start - DISTRIBUTION_PADDING, create_zero_vector(buffer))
    store_vector(output, length, create_zero_vector(buffer))
    return (
        output_offset + DISTRIBUTION_PADDING + start,
        length - start,
        left[MIN_COUNT] + right[MIN_COUNT] + start,
    )


@compile_inline
def write_point_mass(buffer: Any) -> Any:
    """Write the point mass at zero cases to the start of `buffer`, and return that distribution."""
    for i in range(2 * DISTRIBUTION_PADDING + 1):
        buffer[i] = i == DISTRIBUTION_PADDING
    return np.int64(DISTRIBUTION_PADDING), np.int64(1), np.int64(0)


@compile_inline
def get_end_offset(distribution: Any) -> int:
    """Return the first buffer offset after `distribution` and its padding."""
    return distribution[OFFSET] + distribution[LENGTH] + DISTRIBUTION_PADDING


@compile_kernel
def split_cell_distributions(
    cell_sizes: Any,
    risk_table: Any,
    min_probability: float,
    buffer: Any,
    tail_distributions: Any,
    tail_masses: Any,
) -> Any:
    """Split each cell's distribution into its lower (0) and upper (1) tail.

    Fill `tail_distributions[cell, tail]` with distributions that sum to 1, and `tail_masses` with
    the probability of each tail. Return the first unused offset of `buffer`.
    """
    stratum_count, cell_count = cell_sizes.shape
    values = get_pointer(buffer)
    point_mass = write_point_mass(values)
    free_offset = get_end_offset(point_mass)
    for cell in range(cell_count):
        distribution, expected_cases = point_mass, 0.0
        for stratum in range(stratum_count):
            cell_size = cell_sizes[stratum, cell]
            case_fraction = risk_table[CASE_COUNT, stratum] / risk_table[SAMPLE_COUNT, stratum]
            odds = case_fraction / (1 - case_fraction)
            expected_cases += cell_size * case_fraction
            low = high = min(int((cell_size + 1) * case_fraction), cell_size)
            pmf = offset_pointer(values, free_offset)
            pmf[low] = mass = 1.0
            while high < cell_size and pmf[high] > min_probability:
                pmf[high + 1] = pmf[high] * odds * (cell_size - high) / (high + 1)
                high += 1
                mass += pmf[high]
            while low > 0 and pmf[low] > min_probability:
                pmf[low - 1] = pmf[low] / odds * low / (cell_size - low + 1)
                low -= 1
                mass += pmf[low]
            for i in range(low, high + 1):
                pmf[i] /= mass
            binomial = free_offset + low, high - low + 1, low
            distribution = convolve_distributions(
                values, distribution, binomial, free_offset + high + 1, min_probability
            )
            free_offset = get_end_offset(distribution)
        min_high_risk_cases = int(expected_cases + TIE_TOLERANCE) + 1
        boundary = min(max(min_high_risk_cases - distribution[MIN_COUNT], 0), distribution[LENGTH])
        for tail in range(2):
            start, length = (boundary, distribution[LENGTH] - boundary) if tail else (0, boundary)
            offset, mass = distribution[OFFSET] + start, 0.0
            for i in range(offset, offset + length):
                mass += values[i]
            for i in range(offset, offset + length):
                values[i] /= mass
            tail_masses[cell, tail] = mass
            tail_distributions[cell, tail, OFFSET] = offset
            tail_distributions[cell, tail, LENGTH] = length
            tail_distributions[cell, tail, MIN_COUNT] = distribution[MIN_COUNT] + start
    return free_offset
