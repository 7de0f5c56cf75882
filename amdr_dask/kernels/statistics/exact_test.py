"""The permutation p-value of a table's statistic, as a sum over sets of high-risk cells.

Under permutation, the cells' case counts are independent binomials conditioned on their total.
Each cell's distribution is split into a lower and an upper tail. For one set of high-risk cells,
the case counts inside and outside the set are then two convolutions of tails, and the statistic
depends only on the count inside.

With strata, a cell is a sum of binomials, and only the grand total is conditioned on. Each set's
term is then corrected to fixed totals in every stratum: its tail probability by the ratio of two
large-deviation tails, and the probability that each cell is in its assigned tail by the ratio of
two normal approximations.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.kernels.jit import compile_inline, compile_kernel, compile_subroutine
from amdr_dask.kernels.simd import get_pointer
from amdr_dask.kernels.statistics.association import (
    CASE_COUNT,
    HIGH_RISK_CASES,
    HIGH_RISK_COUNT,
    SAMPLE_COUNT,
    TIE_TOLERANCE,
    compute_deviance_term,
    compute_statistic,
    get_stratum_counts,
)
from amdr_dask.kernels.statistics.cell_distributions import (
    LENGTH,
    MIN_COUNT,
    OFFSET,
    convolve_distributions,
    get_end_offset,
    write_point_mass,
)


class _EffectType(IntEnum):
    """The effect that all strata have in common in `_fit_common_effect`."""

    ODDS_RATIO = BoundType.ODDS_RATIO.value
    RELATIVE_RISK = BoundType.RELATIVE_RISK.value
    BINOMIAL_INSIDE = -1
    """An exponential tilt of independent binomials, for the samples inside the high-risk set."""
    BINOMIAL_OUTSIDE = -2
    """The same tilt, for the samples outside the high-risk set."""


@compile_subroutine
def _fit_common_effect(effect_type: int, risk_table: Any, total_cases: float) -> float:
    """Distribute `total_cases` over `risk_table[HIGH_RISK_CASES]` under one common effect.

    Return the likelihood-ratio statistic of that effect.
    """
    # Per stratum, t of the h samples in the risk group are cases, and d of all n samples are cases.
    log_effect = 0.0
    for _ in range(60):
        effect, residual, slope = math.exp(log_effect), total_cases, 1e-12
        for stratum in range(risk_table.shape[1]):
            _, h, d, n = get_stratum_counts(risk_table, stratum)
            h = n - h if effect_type == _EffectType.BINOMIAL_OUTSIDE.value else h
            if effect_type == _EffectType.ODDS_RATIO.value:
                cross_term = 2 * effect * (h * (n - h) + d * (n - d))
                root = math.sqrt((effect * (h - d)) ** 2 + cross_term + (n - h - d) ** 2)
                t = 2 * effect * h * d / (n + (effect - 1) * (h + d) + root)
                slope += effect * (h - t) * (d - t) / root
            elif effect_type == _EffectType.RELATIVE_RISK.value:
                t = min(d * h * effect / (h * effect + n - h), h)
                slope += t * (1 - t / d) * (t < h)
            else:
                risk = d * effect / (d * effect + n - d)
                t = h * risk
                slope += t * (1 - risk)
            risk_table[HIGH_RISK_CASES, stratum] = t
            residual -= t
        if abs(residual) < 1e-8:
            break
        log_effect += max(-1.0, min(residual / slope, 1.0))
    deviance = 0.0
    for stratum in range(risk_table.shape[1]):
        t, h, d, n = get_stratum_counts(risk_table, stratum)
        h = n - h if effect_type == _EffectType.BINOMIAL_OUTSIDE.value else h
        case_fraction = d / n
        case_term = compute_deviance_term(t, h * case_fraction)
        deviance += case_term + compute_deviance_term(h - t, h * (1 - case_fraction))
        if effect_type == _EffectType.ODDS_RATIO.value and h < n:
            deviance += compute_deviance_term(d - t, (n - h) * case_fraction)
            deviance += compute_deviance_term(n - h - d + t, (n - h) * (1 - case_fraction))
    return deviance


@compile_subroutine
def _compute_statistic_for_cases(bound_type: int, risk_table: Any, high_risk_cases: float) -> float:
    """Return the statistic of `risk_table` with `high_risk_cases` summed over all strata."""
    if bound_type == BoundType.CHI_SQUARE.value or risk_table.shape[1] == 1:
        excess = high_risk_cases
        for stratum in range(risk_table.shape[1]):
            risk_table[HIGH_RISK_CASES, stratum] = (
                risk_table[HIGH_RISK_COUNT, stratum]
                * risk_table[CASE_COUNT, stratum]
                / risk_table[SAMPLE_COUNT, stratum]
            )
            excess -= risk_table[HIGH_RISK_CASES, stratum]
        for stratum in range(risk_table.shape[1]):
            if 0 < risk_table[HIGH_RISK_COUNT, stratum] < risk_table[SAMPLE_COUNT, stratum]:
                risk_table[HIGH_RISK_CASES, stratum] += excess
                break
    else:
        _fit_common_effect(bound_type, risk_table, high_risk_cases)
    return compute_statistic(bound_type, risk_table)


@compile_subroutine
def _approximate_selection_probability(
    risk_table: Any,
    cell_sizes: Any,
    high_risk_mask: Any,
    high_risk_cases: float,
    has_fixed_strata: bool,
) -> float:
    """Approximate the probability that the high-risk cells are exactly `high_risk_mask`.

    Condition on `high_risk_cases` in those cells, and on each stratum's case count if
    `has_fixed_strata`, or otherwise only on the total case count.
    """
    # Per stratum, h of the n samples are at high risk and d are cases.
    excess = high_risk_cases
    set_variance = total_variance = variance = 0.0
    for stratum in range(risk_table.shape[1]):
        _, h, d, n = get_stratum_counts(risk_table, stratum)
        weight = d * (n - d) / (n * n)
        excess -= h * d / n
        set_variance += weight * h
        total_variance += weight * n
        variance += weight * h * (n - h) / (n - 1)
    variance = TIE_TOLERANCE + (
        variance if has_fixed_strata else set_variance * (1 - set_variance / total_variance)
    )
    probability = 1.0
    for cell in range(cell_sizes.shape[1]):
        cell_variance = covariance = 0.0
        for stratum in range(risk_table.shape[1]):
            _, h, d, n = get_stratum_counts(risk_table, stratum)
            weight = cell_sizes[stratum, cell] * d * (n - d) / (n * n * (n - 1))
            cell_variance += weight * (n - cell_sizes[stratum, cell] if has_fixed_strata else n - 1)
            covariance += weight * (high_risk_mask[cell] * n - h)
        if not has_fixed_strata:
            cell_variance, covariance = (
                cell_variance * (1 - cell_variance / total_variance),
                cell_variance * (high_risk_mask[cell] - set_variance / total_variance),
            )
        conditional_variance = cell_variance - covariance * covariance / variance
        scale = math.sqrt(2 * max(conditional_variance, TIE_TOLERANCE))
        probability *= math.erfc(-abs(covariance * excess) / (variance * scale)) / 2
    return probability


@compile_inline
def _compute_tail_probability(
    bound_type: int,
    risk_table: Any,
    observed: float,
    values: Any,
    distributions: Any,
    cell_sizes: Any,
    high_risk_mask: Any,
) -> float:
    """Return the joint probability of a statistic of at least `observed` and the observed total.

    `distributions` are those of the case counts outside (0) and inside (1) `high_risk_mask`.
    """
    inside, outside = distributions[1], distributions[0]
    stratum_count, case_count, sample_count, max_cases = risk_table.shape[1], 0, 0.0, 0
    for stratum in range(stratum_count):
        case_count += int(risk_table[CASE_COUNT, stratum])
        sample_count += risk_table[SAMPLE_COUNT, stratum]
        max_cases += int(min(risk_table[HIGH_RISK_COUNT, stratum], risk_table[CASE_COUNT, stratum]))
    low = max(inside[MIN_COUNT], case_count - outside[MIN_COUNT] - outside[LENGTH] + 1)
    stop = high = (
        min(inside[MIN_COUNT] + inside[LENGTH] - 1, case_count - outside[MIN_COUNT], max_cases) + 1
    )
    while low < high:
        middle = (low + high) // 2
        if _compute_statistic_for_cases(bound_type, risk_table, float(middle)) >= observed:
            high = middle
        else:
            low = middle + 1
    probability = 0.0
    for cases in range(low, stop):
        probability += (
            values[inside[OFFSET] + cases - inside[MIN_COUNT]]
            * values[outside[OFFSET] + case_count - cases - outside[MIN_COUNT]]
        )
    if stratum_count > 1 and probability > 0:
        # np.int64, and comparisons for True and False, avoid one compilation per literal value.
        fixed_deviance = _fit_common_effect(
            np.int64(_EffectType.ODDS_RATIO.value), risk_table, low - 0.5
        ) * (1 - (stratum_count - 1) / sample_count)
        binomial_deviance = _fit_common_effect(
            np.int64(_EffectType.BINOMIAL_INSIDE.value), risk_table, low - 0.5
        )
        binomial_deviance += _fit_common_effect(
            np.int64(_EffectType.BINOMIAL_OUTSIDE.value), risk_table, case_count - low + 0.5
        )
        density_ratio = math.exp(min((binomial_deviance - fixed_deviance) / 2, 50.0))
        probability *= density_ratio * math.sqrt((binomial_deviance + 1) / (fixed_deviance + 1))
        probability *= _approximate_selection_probability(
            risk_table, cell_sizes, high_risk_mask, low - 0.5, stratum_count > 1
        )
        probability /= _approximate_selection_probability(
            risk_table, cell_sizes, high_risk_mask, low - 0.5, stratum_count < 1
        )
    return probability


@compile_kernel
def compute_set_probabilities(
    bound_type: int,
    risk_table: Any,
    cell_sizes: Any,
    cell_distributions: Any,
    high_risk_sets: Any,
    probabilities: Any,
) -> None:
    """Set `probabilities[row]` to the term of `high_risk_sets[row]`, overwriting `risk_table`.

    `cell_distributions` is `(min_probability, buffer, free_offset, tail_distributions,
    tail_masses)` from `split_cell_distributions`. Consecutive sets reuse the convolutions of their
    common prefix.
    """
    min_probability, buffer, free_offset, tail_distributions, tail_masses = cell_distributions
    values, cell_count = get_pointer(buffer), cell_sizes.shape[1]
    observed_cases = 0.0
    for stratum in range(risk_table.shape[1]):
        observed_cases += risk_table[HIGH_RISK_CASES, stratum]
    observed = _compute_statistic_for_cases(bound_type, risk_table, observed_cases) * (
        1 - (1e-12 if risk_table.shape[1] == 1 else 1e-7)
    )
    # convolutions[i, tail] is the distribution of the sum of the first i cells in that tail.
    convolutions = np.empty((cell_count + 1, 2, 3), np.int64)
    end_offsets = np.empty(cell_count + 1, np.int64)
    end_offsets[0] = free_offset
    for tail in range(2):
        convolutions[0, tail, 0], convolutions[0, tail, 1], convolutions[0, tail, 2] = (
            write_point_mass(values)
        )
    for row in range(len(high_risk_sets)):
        prefix_length, mass = 0, 1.0
        while (
            row
            and prefix_length < cell_count
            and high_risk_sets[row, prefix_length] == high_risk_sets[row - 1, prefix_length]
        ):
            prefix_length += 1
        for cell in range(prefix_length, cell_count):
            tail = high_risk_sets[row, cell]
            previous, addend = convolutions[cell, tail], tail_distributions[cell, tail]
            current = convolutions[cell + 1, tail]
            convolution = convolve_distributions(
                values,
                (previous[OFFSET], previous[LENGTH], previous[MIN_COUNT]),
                (addend[OFFSET], max(addend[LENGTH], 1), addend[MIN_COUNT]),
                end_offsets[cell],
                min_probability,
            )
            current[OFFSET], current[LENGTH], current[MIN_COUNT] = convolution
            end_offsets[cell + 1] = get_end_offset(convolution)
            for i in range(3):
                convolutions[cell + 1, 1 - tail, i] = convolutions[cell, 1 - tail, i]
        for stratum in range(risk_table.shape[1]):
            risk_table[HIGH_RISK_COUNT, stratum] = 0
            for cell in range(cell_count):
                risk_table[HIGH_RISK_COUNT, stratum] += (
                    high_risk_sets[row, cell] * cell_sizes[stratum, cell]
                )
        for cell in range(cell_count):
            mass *= tail_masses[cell, high_risk_sets[row, cell]]
        probabilities[row] = mass * _compute_tail_probability(
            bound_type,
            risk_table,
            observed,
            values,
            convolutions[cell_count],
            cell_sizes,
            high_risk_sets[row],
        )
