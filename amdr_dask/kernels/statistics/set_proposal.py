"""The importance sampling proposal over high-risk sets, for tables with too many to enumerate."""

import math
from typing import Any

from amdr_dask.kernels.jit import compile_inline, compile_kernel
from amdr_dask.kernels.statistics.cell_distributions import LENGTH, MIN_COUNT, OFFSET


@compile_inline
def _compute_log_moment(buffer: Any, distribution: Any, effect: float) -> float:
    """Return ln E[exp(effect · cases)] under `distribution`, by Horner's rule."""
    total, ratio = 0.0, math.exp(-abs(effect))
    for i in range(distribution[LENGTH]):
        index = i if effect > 0 else distribution[LENGTH] - 1 - i
        total = total * ratio + buffer[distribution[OFFSET] + index]
    log_scale = effect * (distribution[MIN_COUNT] + (distribution[LENGTH] - 1 if effect > 0 else 0))
    return math.log(max(total, 1e-320)) + log_scale


@compile_kernel
def fit_proposal_mixture(
    cell_distributions: Any,
    cell_sizes: Any,
    components: Any,
    case_count: float,
    log_odds: Any,
    log_bounds: Any,
) -> None:
    """Fill `log_odds[component, cell]` with each cell's log odds of being high risk.

    Fill `log_bounds[component]` with the log of an upper bound on the component's contribution to
    the p-value. A row of `components` holds a high-risk sample count, the number of high-risk cases
    at which the statistic equals the observed one, and the two effects under which that number is
    the expectation: one inside the high-risk set and one outside it.
    """
    _, buffer, _, tail_distributions, tail_masses = cell_distributions
    for component in range(len(components)):
        target_count, high_risk_cases = components[component, 0], components[component, 1]
        inside_effect, outside_effect = components[component, 2], components[component, 3]
        log_bound = -inside_effect * high_risk_cases - outside_effect * (
            case_count - high_risk_cases
        )
        for cell in range(len(cell_sizes)):
            low_risk_log_weight = math.log(tail_masses[cell, 0] + 1e-300) + _compute_log_moment(
                buffer, tail_distributions[cell, 0], outside_effect
            )
            high_risk_log_weight = math.log(tail_masses[cell, 1] + 1e-300) + _compute_log_moment(
                buffer, tail_distributions[cell, 1], inside_effect
            )
            log_odds[component, cell] = high_risk_log_weight - low_risk_log_weight
            log_bound += low_risk_log_weight
        # Solve for the Lagrange multiplier at which the expected high-risk sample count equals
        # `target_count` (Newton's method, with bisection on [-50, 50] as the fallback).
        lower_bound, upper_bound = -50.0, 50.0
        multiplier = (inside_effect - outside_effect) * case_count / cell_sizes.sum()
        for _ in range(60):
            residual, slope = -target_count, 1e-12
            for cell in range(len(cell_sizes)):
                probability = 1 / (
                    1 + math.exp(multiplier * cell_sizes[cell] - log_odds[component, cell])
                )
                residual += cell_sizes[cell] * probability
                slope += cell_sizes[cell] ** 2 * probability * (1 - probability)
            if residual * residual < 1e-4 * slope:
                break
            lower_bound, upper_bound = (
                (multiplier, upper_bound) if residual > 0 else (lower_bound, multiplier)
            )
            multiplier += residual / slope
            if not lower_bound < multiplier < upper_bound:
                multiplier = (lower_bound + upper_bound) / 2
        for cell in range(len(cell_sizes)):
            tilted_log_odds = log_odds[component, cell] - multiplier * cell_sizes[cell]
            log_bound += max(tilted_log_odds, 0.0) + math.log1p(math.exp(-abs(tilted_log_odds)))
            log_odds[component, cell] = max(-6.0, min(tilted_log_odds, 6.0))
        log_bounds[component] = log_bound + multiplier * target_count
