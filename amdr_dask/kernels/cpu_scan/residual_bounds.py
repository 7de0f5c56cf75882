"""Upper bounds on the score statistics of residuals that are constant within sample groups.

`constants[0]` converts a statistic from the fixed-point units of `weights`.
"""

from typing import Any

from amdr_dask.kernels.bound_types import STRATUM_WEIGHT_COUNT
from amdr_dask.kernels.cpu_scan.tiles import load_counts
from amdr_dask.kernels.jit import compile_inline
from amdr_dask.kernels.simd import (
    VECTOR_WIDTH,
    approximate_reciprocal,
    broadcast_pair,
    compute_dot_product,
    compute_maximum,
    compute_minimum,
    compute_sqrt,
    convert_to_bitmask,
    convert_to_float,
    create_zero_vector,
    load_vector,
    pack_pairs,
    select_lanes,
    store_vector,
)

_PAIR_CELL_COUNT = 9
RECIPROCAL_MARGIN = 1.0003
"""Exceeds the relative error of `compute_cell_statistic`, and of a float32 sum of its results."""


@compile_inline
def sum_cell_weights(
    tile: Any, stratum_count: int, cell_count: int, cell: int, weights: Any
) -> Any:
    """Return the sum of the residuals in `cell`, and the sum of their variances, as integers."""
    controls, cases = load_counts(tile, cell)
    counts = pack_pairs(controls, cases)
    residual = compute_dot_product(counts, broadcast_pair(counts, weights, 0))
    variance = compute_dot_product(counts, broadcast_pair(counts, weights, 2))
    for stratum in range(1, stratum_count):
        controls, cases = load_counts(tile, stratum * (cell_count + 1) + cell)
        counts, offset = pack_pairs(controls, cases), stratum * STRATUM_WEIGHT_COUNT
        residual += compute_dot_product(counts, broadcast_pair(counts, weights, offset))
        variance += compute_dot_product(counts, broadcast_pair(counts, weights, offset + 2))
    return residual, variance


@compile_inline
def _sum_float_weights(
    tile: Any, stratum_count: int, cell_count: int, cell: int, weights: Any
) -> Any:
    residual, variance = sum_cell_weights(tile, stratum_count, cell_count, cell, weights)
    return convert_to_float(residual), convert_to_float(variance)


@compile_inline
def approximate_cell_statistic(residual: Any, variance: Any) -> Any:
    """Return an upper bound on `residual² / variance` for integer sums, without a division."""
    value = convert_to_float(residual)
    return value * value * approximate_reciprocal(convert_to_float(variance))


@compile_inline
def compute_cell_statistic(residual: Any, variance: Any) -> Any:
    """Return `residual² / variance`, up to 0.025% low. Newton steps are faster than a division."""
    variance = compute_maximum(variance, 1.0)
    reciprocal = approximate_reciprocal(variance)
    reciprocal *= 2.0 - variance * reciprocal
    return residual * residual * reciprocal * (2.0 - variance * reciprocal)


@compile_inline
def is_below_threshold(bound: Any, threshold: Any) -> bool:
    """Return whether `bound` is below `threshold` in every lane."""
    return convert_to_bitmask(bound < threshold) == -1


@compile_inline
def _compute_margin_statistic(scratch: Any, level_stride: int, member_stride: int) -> Any:
    """Return one variant's own statistic, from the cell sums in `scratch`."""
    statistic = create_zero_vector(scratch)
    for level in range(3):
        residual = variance = create_zero_vector(scratch)
        for member in range(3):
            offset = 2 * (level * level_stride + member * member_stride) * VECTOR_WIDTH
            residual += load_vector(scratch, offset)
            variance += load_vector(scratch, offset + VECTOR_WIDTH)
        statistic += compute_cell_statistic(residual, variance)
    return statistic


@compile_inline
def _store_cell_sums(
    tile: Any, stratum_count: int, cell_count: int, scratch: Any, weights: Any
) -> Any:
    """Fill `scratch[cell, (residual, variance)]`, and return a bound on the joint statistic."""
    joint = create_zero_vector(scratch)
    for cell in range(cell_count):
        residual, variance = sum_cell_weights(tile, stratum_count, cell_count, cell, weights)
        store_vector(scratch, 2 * cell * VECTOR_WIDTH, convert_to_float(residual))
        store_vector(scratch, (2 * cell + 1) * VECTOR_WIDTH, convert_to_float(variance))
        joint += approximate_cell_statistic(residual, variance)
    return joint * RECIPROCAL_MARGIN


@compile_inline
def _compute_joint_statistic(cell_count: int, scratch: Any) -> Any:
    joint = create_zero_vector(scratch)
    for cell in range(cell_count):
        residual = load_vector(scratch, 2 * cell * VECTOR_WIDTH)
        variance = load_vector(scratch, (2 * cell + 1) * VECTOR_WIDTH)
        joint += compute_cell_statistic(residual, variance)
    return joint * RECIPROCAL_MARGIN


@compile_inline
def bound_interaction_gain(
    tile: Any, stratum_count: int, scratch: Any, threshold: Any, constants: Any, weights: Any
) -> Any:
    """Return a pair's joint score statistic minus the larger of its variants' own statistics.

    That gain is an upper bound on the score statistic of any interaction term.
    """
    joint = _store_cell_sums(tile, stratum_count, _PAIR_CELL_COUNT, scratch, weights)
    if is_below_threshold(joint * constants[0], threshold):
        return create_zero_vector(scratch)  # The common case.
    joint = _compute_joint_statistic(_PAIR_CELL_COUNT, scratch)
    marginal = compute_maximum(
        _compute_margin_statistic(scratch, 3, 1), _compute_margin_statistic(scratch, 1, 3)
    )
    return (joint - marginal) * constants[0]


@compile_inline
def _bound_one_df_equivalent(statistic: Any, df: Any) -> Any:
    """Return a bound on the 1-df chi-square that has the p-value of `statistic` with `df`.

    Fisher's normal approximation overestimates the z-score in the upper tail. The constant exceeds
    2·ln 2, the difference between a one-sided and a two-sided test.
    """
    z_score = compute_sqrt(statistic * 2.0) - compute_sqrt(compute_maximum(df * 2.0 - 1.0, 1.0))
    z_score = compute_maximum(z_score, 0.0)
    return compute_minimum(z_score * z_score + 2.0, statistic)


@compile_inline
def bound_joint_score(
    tile: Any,
    stratum_count: int,
    cell_count: int,
    scratch: Any,
    threshold: Any,
    constants: Any,
    weights: Any,
) -> Any:
    """Return a bound on the 1-df equivalent of the score test of all cells."""
    joint = _store_cell_sums(tile, stratum_count, cell_count, scratch, weights)
    df = create_zero_vector(scratch) - 1.0
    for cell in range(cell_count):
        df += compute_minimum(load_vector(scratch, (2 * cell + 1) * VECTOR_WIDTH), 1.0)
    if is_below_threshold(_bound_one_df_equivalent(joint * constants[0], df), threshold):
        return create_zero_vector(scratch)
    joint = _compute_joint_statistic(cell_count, scratch)
    return _bound_one_df_equivalent(joint * constants[0], df)


@compile_inline
def bound_two_group_statistic(
    tile: Any, stratum_count: int, cell_count: int, scratch: Any, constants: Any, weights: Any
) -> Any:
    """Return the score statistic of the cells above the mean residual against the other cells.

    A cell within rounding error of the mean may be in either group.
    """
    total_residual, total_variance = _sum_float_weights(
        tile, stratum_count, cell_count, cell_count, weights
    )
    mean = total_residual / compute_maximum(total_variance, 1.0)
    excess = min_variance = max_variance = create_zero_vector(scratch)
    for cell in range(cell_count):
        residual, variance = _sum_float_weights(tile, stratum_count, cell_count, cell, weights)
        cell_excess = residual - variance * mean
        tolerance = compute_maximum(residual, 0.0 - residual) * 1e-6
        excess += compute_maximum(cell_excess + tolerance, 0.0)
        min_variance = select_lanes(cell_excess > tolerance, min_variance + variance, min_variance)
        max_variance = select_lanes(
            cell_excess + tolerance > 0.0, max_variance + variance, max_variance
        )
    total_variance = total_variance * 0.9999998
    margin_product = compute_minimum(
        min_variance * (total_variance - min_variance),
        max_variance * (total_variance - max_variance),
    )
    return excess * excess / compute_maximum(margin_product, 1e-3) * total_variance * constants[0]
