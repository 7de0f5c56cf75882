"""The screen of any order for residuals with one pooled distribution, from counts by group.

The weights of such a table are each group's residual, and one variance for all groups.
"""

import math
from typing import Any

import numpy as np

from amdr_dask.kernels.bound_types import RESIDUAL_SCALE, VARIANCE_SCALE
from amdr_dask.kernels.jit import compile_kernel, compile_subroutine

MIN_CAPPED_STATISTIC = 6.0
"""A statistic above this value is capped by the deviance gain, but not to below this value."""
_MAX_TILT_STEP = 2.0
_MAX_SQUARED_ERROR = 0.01
_EMPTY_CELL_VARIANCE = 1e7
"""An empty cell has a mean of practically infinite variance. That removes its contrasts."""
_MAX_ESTIMABLE_VARIANCE = 3e3


@compile_subroutine
def summarize_groups(table: Any, weights: Any, groups: Any) -> None:
    """Fill `groups[(fraction, residual), group]`, with the residuals in standard deviations."""
    total, scale = 0, math.sqrt(VARIANCE_SCALE / weights[0, 2]) / RESIDUAL_SCALE
    for group in range(2 * len(table)):
        count = 0
        for cell in range(table.shape[1]):
            count += table[group >> 1, cell, group & 1]
        groups[0, group], total = count, total + count
        groups[1, group] = weights[group >> 1, group & 1] * scale
    for group in range(2 * len(table)):
        groups[0, group] /= max(total, 1)


@compile_subroutine
def compute_pooled_deviance(groups: Any, sample_count: float, residual_sum: float) -> float:
    """Return the deviance that an exponential tilt of `groups` explains in a set of samples.

    It is the likelihood-ratio counterpart of `residual_sum² / sample_count`, which overstates the
    evidence from a few samples in the long tail of a skewed distribution.
    """
    tilt = deviance = 0.0
    min_tilt, max_tilt = -math.inf, math.inf
    for _ in range(30 if sample_count else 0):
        normalizer = first_moment = second_moment = 0.0
        for group in range(groups.shape[1]):
            weight = groups[0, group] * math.exp(min(tilt * groups[1, group], 300.0))
            normalizer += weight
            first_moment += weight * groups[1, group]
            second_moment += weight * groups[1, group] ** 2
        mean = first_moment / normalizer
        gradient = residual_sum - sample_count * mean
        information = max(sample_count * (second_moment / normalizer - mean * mean), 1e-9)
        deviance = max(deviance, 2 * (tilt * residual_sum - sample_count * math.log(normalizer)))
        remainder = gradient * gradient / information
        # The error of this quadratic term is of the order of remainder^1.5 / √sample_count.
        if remainder**3 <= (_MAX_SQUARED_ERROR * sample_count if tilt == 0 else 1e-6):
            return deviance + remainder
        min_tilt, max_tilt = (tilt, max_tilt) if gradient > 0 else (min_tilt, tilt)
        max_step = _MAX_TILT_STEP / (1 + abs(tilt))
        tilt += max(-max_step, min(gradient / information, max_step))
        if not min_tilt < tilt < max_tilt:  # An outlier makes Newton's method overshoot.
            tilt = (min_tilt + max_tilt) / 2
    return deviance


@compile_kernel
def compute_cell_deviances(
    groups: Any, sample_counts: Any, residual_sums: Any, output: Any
) -> None:
    """Fill `output[cell]` with the result of `compute_pooled_deviance`."""
    for cell in range(len(output)):
        output[cell] = compute_pooled_deviance(groups, sample_counts[cell], residual_sums[cell])


@compile_subroutine
def _test_margin(
    cell_sums: Any, margin_indices: Any, margin_sums: Any, groups: Any
) -> tuple[float, float, int]:
    """Return the score statistic, deviance and occupied cell count of a marginal table."""
    for cell in range(len(margin_indices)):
        margin_sums[0, cell] = margin_sums[1, cell] = 0.0
    for cell in range(len(margin_indices)):
        margin_sums[0, margin_indices[cell]] += cell_sums[0, cell]
        margin_sums[1, margin_indices[cell]] += cell_sums[1, cell]
    statistic, deviance, occupied_count = 0.0, 0.0, 0
    for cell in range(len(margin_indices)):
        sample_count = margin_sums[0, cell]
        if sample_count > 0:
            statistic += margin_sums[1, cell] ** 2 / sample_count
            deviance += compute_pooled_deviance(groups, sample_count, margin_sums[1, cell])
            occupied_count += 1
    return statistic, deviance, occupied_count


@compile_subroutine
def _test_contrasts(cell_sums: Any, contrasts: Any, system: Any) -> tuple[float, int]:
    """Return the chi-square and df of the `contrasts` of the cell means. `system` is scratch."""
    size = len(contrasts)
    for i in range(size):
        for j in range(size + 1):
            system[i, j] = 0.0
    for cell in range(cell_sums.shape[1]):
        sample_count = cell_sums[0, cell]
        variance = 1 / sample_count if sample_count else _EMPTY_CELL_VARIANCE
        for i in range(size):
            contrast = contrasts[i, cell]
            if contrast != 0:
                system[i, size] += contrast * cell_sums[1, cell] * variance
                for j in range(i, size):
                    system[i, j] += contrast * contrasts[j, cell] * variance
    statistic, df = 0.0, 0
    for i in range(size):
        if system[i, i] < _MAX_ESTIMABLE_VARIANCE:
            statistic, df = statistic + system[i, size] ** 2 / system[i, i], df + 1
        for other in range(i + 1, size):
            factor = system[i, other] / system[i, i]
            for j in range(other, size + 1):
                system[other, j] -= factor * system[i, j]
    return statistic, df


@compile_kernel
def compute_joint_screen_statistics(
    tables: Any, weights: Any, margin_indices: Any, contrasts: Any, output: Any
) -> None:
    """Fill `output[test, (statistic, df), row]` for `tables[row, stratum, cell, group]`.

    The tests are those of all cells, of adding each variant to the others, and of the highest-order
    terms. `margin_indices` and `contrasts` are as in `compute_nested_tests`.
    """
    _, stratum_count, cell_count, _ = tables.shape
    groups, intercept_indices = np.empty((2, 2 * stratum_count)), np.zeros(cell_count, np.int64)
    cell_sums, margin_sums = np.empty((2, cell_count)), np.empty((2, cell_count))
    system = np.empty((len(contrasts), len(contrasts) + 1))
    for row in range(len(tables)):
        table = tables[row]
        summarize_groups(table, weights, groups)
        cell_sums.fill(0.0)
        for group in range(2 * stratum_count):
            for cell in range(cell_count):
                cell_sums[0, cell] += table[group >> 1, cell, group & 1]
                cell_sums[1, cell] += table[group >> 1, cell, group & 1] * groups[1, group]
        joint, deviance, occupied_count = _test_margin(
            cell_sums, margin_indices[0], margin_sums, groups
        )
        min_gain = math.inf
        for test in range(len(margin_indices)):
            indices = margin_indices[test] if test else intercept_indices
            margin = _test_margin(cell_sums, indices, margin_sums, groups)
            gain = max(min(joint - margin[0], max(deviance - margin[1], MIN_CAPPED_STATISTIC)), 0.0)
            output[test, 0, row], output[test, 1, row] = gain, occupied_count - margin[2]
            min_gain = min(min_gain, gain)
        statistic, df = _test_contrasts(cell_sums, contrasts, system)
        output[-1, 0, row], output[-1, 1, row] = min(statistic, min_gain), df
