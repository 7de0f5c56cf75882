"""Association statistics of one contingency table, `int32[stratum, cell, case_status]`.

A *risk table* is `float64[4, stratum]`: each stratum's 2×2 table of risk group by case status.
"""

import math
from typing import Any

import numpy as np

from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.kernels.jit import compile_inline, compile_kernel, compile_subroutine
from amdr_dask.kernels.simd import approximate_sqrt

HIGH_RISK_CASES, HIGH_RISK_COUNT, CASE_COUNT, SAMPLE_COUNT = range(4)
"""The row indices of a risk table."""
TIE_TOLERANCE = 1e-9
"""A case excess below this is a tie. With one stratum, a nonzero excess is at least 1/n."""

# The constants of `approximate_neg_log_p`.
SATURATION_WEIGHT = 0.4
TILT_FRACTION = 0.75
ENTROPY_SLOPE = 0.8
ENTROPY_CURVATURE = 0.28
ENTROPY_VERTEX = ENTROPY_SLOPE / (2 * ENTROPY_CURVATURE)
SPARSE_CELL_SLOPE = 2.5


@compile_subroutine
def _build_risk_table(table: Any, risk_table: Any, high_risk_mask: Any) -> None:
    """Fill `high_risk_mask` with the cells that have more cases than expected, and `risk_table`."""
    stratum_count, cell_count = table.shape[:2]
    for stratum in range(stratum_count):
        controls = cases = 0
        for cell in range(cell_count):
            controls += table[stratum, cell, 0]
            cases += table[stratum, cell, 1]
        risk_table[CASE_COUNT, stratum] = cases
        risk_table[SAMPLE_COUNT, stratum] = controls + cases
    for cell in range(cell_count):
        excess = 0.0
        for stratum in range(stratum_count):
            cell_cases, sample_count = table[stratum, cell, 1], risk_table[SAMPLE_COUNT, stratum]
            excess += (
                cell_cases * sample_count
                - (cell_cases + table[stratum, cell, 0]) * risk_table[CASE_COUNT, stratum]
            ) / max(sample_count, 1.0)
        high_risk_mask[cell] = excess > TIE_TOLERANCE
    for stratum in range(stratum_count):
        controls = cases = 0
        for cell in range(cell_count):
            controls += high_risk_mask[cell] * table[stratum, cell, 0]
            cases += high_risk_mask[cell] * table[stratum, cell, 1]
        risk_table[HIGH_RISK_CASES, stratum] = cases
        risk_table[HIGH_RISK_COUNT, stratum] = controls + cases


@compile_inline
def get_stratum_counts(risk_table: Any, stratum: int) -> tuple[float, float, float, float]:
    """Return the high-risk cases, high-risk samples, cases and samples of `stratum`."""
    return (
        risk_table[HIGH_RISK_CASES, stratum],
        risk_table[HIGH_RISK_COUNT, stratum],
        risk_table[CASE_COUNT, stratum],
        risk_table[SAMPLE_COUNT, stratum],
    )


@compile_subroutine
def compute_statistic(bound_type: int, risk_table: Any) -> float:
    """Return Pearson's chi-square, the odds ratio or the relative risk of `risk_table`.

    With several strata, return the Cochran-Mantel-Haenszel equivalent.
    """
    stratum_count = risk_table.shape[1]
    excess = variance = discordant_pairs = 0.0
    informative_count = 0
    for stratum in range(stratum_count):
        high_risk_cases, high_risk_count, case_count, sample_count = get_stratum_counts(
            risk_table, stratum
        )
        if 0 < high_risk_count < sample_count and 0 < case_count < sample_count:
            informative_count += 1
            excess += (high_risk_cases * sample_count - high_risk_count * case_count) / sample_count
            variance += (
                high_risk_count
                * (sample_count - high_risk_count)
                * (case_count * (sample_count - case_count))
                / (sample_count * sample_count * (sample_count - (stratum_count > 1)))
            )
            discordant_pairs += (high_risk_count - high_risk_cases) * (case_count - high_risk_cases)
    if excess <= TIE_TOLERANCE:
        return 0.0 if bound_type == BoundType.CHI_SQUARE.value else 1.0
    if bound_type == BoundType.CHI_SQUARE.value:
        return excess * excess / variance
    pseudocount = 0.5 / informative_count if discordant_pairs < 1e-4 else 0.0
    numerator = denominator = 0.0
    for stratum in range(stratum_count):
        high_risk_cases, high_risk_count, case_count, sample_count = get_stratum_counts(
            risk_table, stratum
        )
        if 0 < high_risk_count < sample_count and 0 < case_count < sample_count:
            # a, b: high-risk cases and controls. c, d: low-risk cases and controls.
            a = high_risk_cases + pseudocount
            b = high_risk_count - high_risk_cases + pseudocount
            c = case_count - high_risk_cases + pseudocount
            d = sample_count - high_risk_count - case_count + high_risk_cases + pseudocount
            weight = 1 / (sample_count + 4 * pseudocount)
            numerator += a * (d if bound_type == BoundType.ODDS_RATIO.value else c + d) * weight
            denominator += c * (b if bound_type == BoundType.ODDS_RATIO.value else a + b) * weight
    return numerator / denominator


@compile_subroutine
def compute_deviance_term(observed: float, expected: float) -> float:
    """Return `2 · observed · ln(observed / expected)`, one term of a likelihood-ratio statistic."""
    return 2 * observed * math.log(observed / expected) if observed > 1e-30 else 0.0


@compile_inline
def approximate_neg_log_p(table: Any, risk_table: Any, selection_penalty_weight: float) -> float:
    """Return a closed-form estimate of -ln p for the chi-square, for ranking and screening only.

    With normally distributed cells, √chi2 is approximately Σ √w·|z|, whose tail has the exponent
    max over λ of λ·√chi2 - λ²/2 - Σ ln 2Φ(λ·√w). The sum is the entropy of selecting the high-risk
    cells, and is multiplied by `selection_penalty_weight`. Each of its terms is approximated by a
    parabola that is truncated at ENTROPY_VERTEX and reduced for sparse cells. The maximum is
    bounded from the value and the slope at λ = TILT_FRACTION·√chi2. The likelihood-ratio statistic
    replaces chi2 because it is more accurate in skewed tables, but it may exceed chi2 only as the
    case excess approaches its maximum.
    """
    # Expected counts. a, b: high-risk cases and controls. c, d: low-risk cases and controls.
    excess = variance = total_variance = a = b = c = d = 0.0
    for stratum in range(risk_table.shape[1]):
        high_risk_cases, high_risk_count, case_count, sample_count = get_stratum_counts(
            risk_table, stratum
        )
        if sample_count > 0:
            case_fraction = case_count / sample_count
            low_risk_count, control_fraction = sample_count - high_risk_count, 1 - case_fraction
            excess += high_risk_cases - high_risk_count * case_fraction
            variance += (
                high_risk_count * low_risk_count / sample_count * case_fraction * control_fraction
            )
            total_variance += case_count * control_fraction
            a, b = a + high_risk_count * case_fraction, b + high_risk_count * control_fraction
            c, d = c + low_risk_count * case_fraction, d + low_risk_count * control_fraction
    if excess <= TIE_TOLERANCE or variance == 0:
        return 0.0
    deviance = compute_deviance_term(a + excess, a) + compute_deviance_term(d + excess, d)
    deviance += compute_deviance_term(b - excess, b) + compute_deviance_term(c - excess, c)
    saturation = min(excess / min(b, c), 1.0)
    deviance /= (1 / a + 1 / b + 1 / c + 1 / d) * variance
    max_chi2 = excess * excess / variance * (1 + SATURATION_WEIGHT * saturation * saturation)
    chi2 = max(min(deviance, max_chi2), 1e-12)
    tilt = TILT_FRACTION * math.sqrt(chi2)
    scale = tilt / math.sqrt(total_variance)
    shift_sum = squared_shift_sum = 0.0
    for cell in range(table.shape[1]):
        cell_variance = 0.0
        for stratum in range(risk_table.shape[1]):
            case_fraction = risk_table[CASE_COUNT, stratum] / max(
                risk_table[SAMPLE_COUNT, stratum], 1.0
            )
            cell_size = table[stratum, cell, 0] + table[stratum, cell, 1]
            cell_variance += cell_size * case_fraction * (1 - case_fraction)
        standard_deviation = min(
            approximate_sqrt(np.float32(cell_variance)), SPARSE_CELL_SLOPE * cell_variance
        )
        shift = min(standard_deviation * scale, ENTROPY_VERTEX)
        shift_sum += shift
        squared_shift_sum += shift * shift
    entropy_derivative = (
        selection_penalty_weight
        * (ENTROPY_SLOPE * shift_sum - 2 * ENTROPY_CURVATURE * squared_shift_sum)
        / tilt
    )
    slope = max(math.sqrt(chi2) - tilt - entropy_derivative, 0.0)
    entropy = selection_penalty_weight * (
        ENTROPY_SLOPE * shift_sum - ENTROPY_CURVATURE * squared_shift_sum
    )
    exponent = chi2 * (TILT_FRACTION - TILT_FRACTION * TILT_FRACTION / 2) - entropy
    return max(exponent + slope * slope / (2 - 4 * ENTROPY_CURVATURE), 0.0)


@compile_kernel
def summarize_tables(
    tables: Any,
    selection_penalty_weight: float,
    risk_tables: Any,
    high_risk_masks: Any,
    statistics: Any,
) -> None:
    """Fill `risk_tables[row]`, `high_risk_masks[row]` and `statistics[bound_type, row]`.

    The approximate -ln p is computed only if `statistics` has a fourth row.
    """
    for row in range(len(tables)):
        risk_table = risk_tables[row]
        _build_risk_table(tables[row], risk_table, high_risk_masks[row])
        for bound_type in range(BoundType.APPROXIMATE_NEG_LOG_P.value):
            statistics[bound_type, row] = compute_statistic(np.int64(bound_type), risk_table)
        if len(statistics) > BoundType.APPROXIMATE_NEG_LOG_P.value:
            statistics[-1, row] = approximate_neg_log_p(
                tables[row], risk_table, selection_penalty_weight
            )
