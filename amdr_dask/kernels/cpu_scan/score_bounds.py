"""Upper bounds on each method's score, in float32, for all lanes of a tile at once.

The bounds only select the tables to evaluate; every reported value is recomputed from the integer
counts.
"""

from typing import Any

import numpy as np

from amdr_dask.kernels.bound_types import MAX_BOUND_CONSTANTS, BoundType
from amdr_dask.kernels.cpu_scan.residual_bounds import (
    bound_interaction_gain,
    bound_joint_score,
    bound_two_group_statistic,
)
from amdr_dask.kernels.cpu_scan.tiles import load_counts, load_float_counts
from amdr_dask.kernels.cpu_scan.weighted_bounds import (
    bound_adjusted_accuracy,
    bound_weighted_risk,
    has_weights,
)
from amdr_dask.kernels.jit import compile_inline, compile_subroutine
from amdr_dask.kernels.simd import (
    VECTOR_WIDTH,
    approximate_sqrt,
    clamp_to_nonnegative,
    compute_dot_product,
    compute_maximum,
    compute_minimum,
    compute_sqrt,
    convert_to_bitmask,
    convert_to_float,
    create_zero_vector,
    disable_inlining,
    load_vector,
    pack_pairs,
    select_lanes,
    store_vector,
)
from amdr_dask.kernels.statistics.association import (
    ENTROPY_CURVATURE,
    ENTROPY_SLOPE,
    ENTROPY_VERTEX,
    SATURATION_WEIGHT,
    SPARSE_CELL_SLOPE,
    TILT_FRACTION,
)

FLOAT32_ERROR_PER_SAMPLE = 3e-7
"""The maximum float32 rounding error in a cell's case excess, per sample."""
_ROUNDING_MARGIN = 1.0005
"""A factor that exceeds the total float32 rounding error of a score."""
_CHI2_COEFFICIENT = TILT_FRACTION - TILT_FRACTION * TILT_FRACTION / 2
_MAX_NEG_LOG_P_PER_CHI2 = _CHI2_COEFFICIENT + (1 - TILT_FRACTION) ** 2 / (2 - 4 * ENTROPY_CURVATURE)


@compile_inline
def _sum_high_risk_cells(tile: Any, cell_count: int, total_controls: Any, total_cases: Any) -> Any:
    """Sum the cells whose odds exceed `total_cases / total_controls`, exactly, in integers.

    Return their sample count, and their case excess multiplied by the sum of the two totals.
    """
    zeros = create_zero_vector(tile[0])
    weights = pack_pairs(zeros - total_cases, zeros + total_controls)
    sums = pack_pairs(zeros, zeros)
    for cell in range(cell_count):
        controls, cases = load_counts(tile, cell)
        counts = pack_pairs(controls, cases)
        sums = select_lanes(compute_dot_product(counts, weights) > 0, sums + counts, sums)
    high_risk_count = convert_to_float(compute_dot_product(sums, pack_pairs(zeros + 1, zeros + 1)))
    return high_risk_count, convert_to_float(compute_dot_product(sums, weights))


@compile_inline
def _compute_excess(tile: Any, cell_count: int, scratch: Any) -> Any:
    """Return the high-risk case excess, its variance, its maximum, and the high-risk sample count.

    Store the case fraction in the first vector of `scratch`. `tile` has one stratum.
    """
    controls, cases = load_counts(tile, cell_count)
    high_risk_count, scaled_excess = _sum_high_risk_cells(tile, cell_count, controls, cases)
    sample_count = convert_to_float(controls + cases)
    reciprocal = 1.0 / compute_maximum(sample_count, 1.0)
    case_fraction = convert_to_float(cases) * reciprocal
    control_fraction = convert_to_float(controls) * reciprocal
    store_vector(scratch, 0, case_fraction)
    low_risk_count = sample_count - high_risk_count
    variance = compute_maximum(
        high_risk_count * low_risk_count * reciprocal * (case_fraction * control_fraction), 1e-20
    )
    excess = scaled_excess * reciprocal
    max_excess = compute_minimum(high_risk_count * control_fraction, low_risk_count * case_fraction)
    return excess, variance, max_excess, high_risk_count


@compile_inline
def _bound_stratified_excess(
    tile: Any, stratum_count: int, cell_count: int, scratch: Any, tie_tolerance: float
) -> Any:
    """Return bounds on the first three results of `_compute_excess`, summed over strata.

    A cell whose excess is within `tie_tolerance` of zero may be high risk or not, so each bound is
    the extreme over both classifications. Store each stratum's case fraction in vector
    `2 * stratum` of `scratch`.
    """
    excess = variance = high_risk_controls = low_risk_cases = zeros = create_zero_vector(scratch)
    for stratum in range(stratum_count):
        sample_count, cases = load_float_counts(tile, stratum * (cell_count + 1) + cell_count)
        reciprocal = 1.0 / compute_maximum(sample_count, 1.0)
        store_vector(scratch, 2 * stratum * VECTOR_WIDTH, cases * reciprocal)
        store_vector(scratch, (2 * stratum + 1) * VECTOR_WIDTH, reciprocal)
    for cell in range(cell_count):
        cell_excess = zeros
        for stratum in range(stratum_count):
            cell_size, cases = load_float_counts(tile, stratum * (cell_count + 1) + cell)
            cell_excess += cases - cell_size * load_vector(scratch, 2 * stratum * VECTOR_WIDTH)
        store_vector(scratch, (2 * stratum_count + cell) * VECTOR_WIDTH, cell_excess)
        excess += clamp_to_nonnegative(cell_excess)
    for stratum in range(stratum_count):
        min_count = max_count = zeros  # Bounds on the high-risk sample count.
        for cell in range(cell_count):
            cell_size, _ = load_float_counts(tile, stratum * (cell_count + 1) + cell)
            cell_excess = load_vector(scratch, (2 * stratum_count + cell) * VECTOR_WIDTH)
            min_count = select_lanes(cell_excess > tie_tolerance, min_count + cell_size, min_count)
            max_count = select_lanes(cell_excess > -tie_tolerance, max_count + cell_size, max_count)
        sample_count, _ = load_float_counts(tile, stratum * (cell_count + 1) + cell_count)
        case_fraction = load_vector(scratch, 2 * stratum * VECTOR_WIDTH)
        margin_product = compute_minimum(
            min_count * (sample_count - min_count), max_count * (sample_count - max_count)
        )
        variance += (
            margin_product
            * (case_fraction - case_fraction * case_fraction)
            * load_vector(scratch, (2 * stratum + 1) * VECTOR_WIDTH)
        )
        high_risk_controls += min_count - min_count * case_fraction
        low_risk_cases += (sample_count - max_count) * case_fraction
    max_excess = compute_minimum(high_risk_controls, low_risk_cases)
    return excess + tie_tolerance, variance, max_excess, zeros


@compile_inline
def _bound_ratio(
    bound_type: int, excess: Any, high_risk_count: Any, sample_count: Any, case_count: Any
) -> Any:
    """Return an upper bound on the odds ratio or the relative risk of one stratum."""
    high_risk_cases = excess + high_risk_count * case_count / sample_count
    high_risk_controls = compute_maximum(high_risk_count - high_risk_cases, 0.5)
    low_risk_cases = compute_maximum(case_count - high_risk_cases, 0.5)
    if bound_type == BoundType.ODDS_RATIO.value:
        return (
            (high_risk_cases + 0.5)
            * (sample_count - case_count - high_risk_count + high_risk_cases + 0.5)
            / (high_risk_controls * low_risk_cases)
        )
    return (
        (high_risk_cases + 0.5)
        * (sample_count - high_risk_count + 1.0)
        / (high_risk_count * low_risk_cases)
    )


@compile_inline
def _bound_neg_log_p(
    tile: Any, stratum_count: int, cell_count: int, scratch: Any, chi2: Any, penalty_weight: float
) -> Any:
    """Evaluate `association.approximate_neg_log_p` in every lane, from a bound on `chi2`."""
    total_variance = create_zero_vector(scratch)
    for stratum in range(stratum_count):
        sample_count, _ = load_float_counts(tile, stratum * (cell_count + 1) + cell_count)
        case_fraction = load_vector(scratch, 2 * stratum * VECTOR_WIDTH)
        sample_variance = case_fraction - case_fraction * case_fraction
        store_vector(scratch, 2 * stratum * VECTOR_WIDTH, sample_variance)
        total_variance += sample_count * sample_variance
    chi = compute_sqrt(chi2)
    scale = chi * TILT_FRACTION / compute_sqrt(total_variance)
    first_stratum_variance = load_vector(scratch, 0)
    shift_sum = squared_shift_sum = create_zero_vector(scratch)
    max_shift = ENTROPY_VERTEX / scale
    for cell in range(cell_count):
        variance = load_float_counts(tile, cell)[0] * first_stratum_variance
        for stratum in range(1, stratum_count):
            cell_size, _ = load_float_counts(tile, stratum * (cell_count + 1) + cell)
            variance += cell_size * load_vector(scratch, 2 * stratum * VECTOR_WIDTH)
        shift = compute_minimum(
            compute_minimum(approximate_sqrt(variance), variance * SPARSE_CELL_SLOPE), max_shift
        )
        shift_sum += shift
        squared_shift_sum += shift * shift
    shift_sum, squared_shift_sum = shift_sum * scale, squared_shift_sum * scale * scale
    entropy = (shift_sum * ENTROPY_SLOPE - squared_shift_sum * ENTROPY_CURVATURE) * penalty_weight
    slope = clamp_to_nonnegative(
        chi * (1 - TILT_FRACTION)
        - (shift_sum * ENTROPY_SLOPE - squared_shift_sum * (2 * ENTROPY_CURVATURE))
        * (penalty_weight / TILT_FRACTION)
        / chi
    )
    exponent = chi2 * _CHI2_COEFFICIENT - entropy
    return compute_maximum(0.0, exponent + slope * slope * (1 / (2 - 4 * ENTROPY_CURVATURE)))


@compile_inline
def _bound_association(
    bound_type: int,
    tile: Any,
    stratum_count: int,
    cell_count: int,
    scratch: Any,
    threshold: Any,
    constants: Any,
) -> Any:
    """Return a bound on the chi-square, odds ratio, relative risk or approximate -ln p."""
    if stratum_count > 1:
        excess, variance, max_excess, high_risk_count = _bound_stratified_excess(
            tile, stratum_count, cell_count, scratch, constants[MAX_BOUND_CONSTANTS]
        )
    else:
        excess, variance, max_excess, high_risk_count = _compute_excess(tile, cell_count, scratch)
    chi2 = excess * excess / variance
    if bound_type == BoundType.CHI_SQUARE.value:
        return chi2
    if bound_type == BoundType.APPROXIMATE_NEG_LOG_P.value:
        saturation = compute_minimum(excess / max_excess, 1.0)
        chi2 = chi2 * (saturation * saturation * SATURATION_WEIGHT + 1.0)
        coarse_bound = chi2 * (_MAX_NEG_LOG_P_PER_CHI2 * _ROUNDING_MARGIN)
        if convert_to_bitmask(coarse_bound < threshold) == -1:  # The common case at order 2.
            return create_zero_vector(scratch)
        return _bound_neg_log_p(tile, stratum_count, cell_count, scratch, chi2, constants[0])
    if stratum_count > 1:
        return chi2 + float("inf")  # The Mantel-Haenszel ratios have no inexpensive bound.
    sample_count, case_count = load_float_counts(tile, cell_count)
    return compute_maximum(
        1.0, _bound_ratio(bound_type, excess, high_risk_count, sample_count, case_count)
    )


@compile_inline
def _bound_balanced_accuracy(
    tile: Any, cell_count: int, total_controls: float, total_cases: float
) -> Any:
    """Return the balanced accuracy of the classification that is optimal for the training set."""
    _, high_risk_excess = _sum_high_risk_cells(tile, cell_count, total_controls, total_cases)
    sample_count, case_count = load_float_counts(tile, cell_count)
    table_excess = case_count * total_controls - (sample_count - case_count) * total_cases
    return (high_risk_excess * 2.0 - table_excess) * (0.25 / (total_controls * total_cases)) + 0.5


@compile_subroutine
def compute_pass_mask(
    bound_type: int,
    tile: Any,
    stratum_count: int,
    cell_count: int,
    scratch: Any,
    thresholds: Any,
    constants: Any,
    weights: Any,
) -> int:
    """Return a bitmask of the lanes whose score bound is not below `thresholds`.

    The bitmask and `thresholds` are in `UNPACK_LANE_ORDER`. `constants` and `weights` are one
    training set's rows of `KernelConfig.bound_constants` and `KernelConfig.stratum_weights`.
    """
    disable_inlining()
    threshold = load_vector(thresholds, 0)
    if bound_type == BoundType.INTERACTION_GAIN.value:
        bound = bound_interaction_gain(tile, stratum_count, scratch, threshold, constants, weights)
    elif bound_type == BoundType.JOINT_SCORE.value:
        bound = bound_joint_score(
            tile, stratum_count, cell_count, scratch, threshold, constants, weights
        )
    elif bound_type == BoundType.TWO_GROUP_STATISTIC.value:
        bound = bound_two_group_statistic(
            tile, stratum_count, cell_count, scratch, constants, weights
        )
    elif bound_type == BoundType.BALANCED_ACCURACY.value and has_weights(stratum_count, weights):
        bound = bound_adjusted_accuracy(
            tile, stratum_count, cell_count, scratch, constants, weights
        )
    elif bound_type == BoundType.BALANCED_ACCURACY.value:
        bound = _bound_balanced_accuracy(tile, cell_count, constants[0], constants[1])
    elif bound_type == BoundType.WEIGHTED_RISK.value:
        bound = bound_weighted_risk(tile, stratum_count, cell_count, scratch, constants, weights)
    elif stratum_count > 1:
        bound = _bound_association(
            bound_type, tile, stratum_count, cell_count, scratch, threshold, constants
        )
    else:  # With a constant stratum count, the compiler removes the loops over strata.
        bound = _bound_association(
            bound_type, tile, np.int64(1), cell_count, scratch, threshold, constants
        )
    return ~convert_to_bitmask(bound * _ROUNDING_MARGIN < threshold)  # A NaN bound passes.
