"""Upper bounds on the MDR and WRSMDR scores, with each sample weighted by its absolute residual."""

from typing import Any

from amdr_dask.kernels.bound_types import STRATUM_WEIGHT_COUNT
from amdr_dask.kernels.cpu_scan.tiles import load_counts, load_float_counts
from amdr_dask.kernels.jit import compile_inline
from amdr_dask.kernels.simd import (
    compute_maximum,
    compute_minimum,
    convert_to_bitmask,
    convert_to_float,
    create_zero_vector,
    select_lanes,
)


@compile_inline
def has_weights(stratum_count: int, weights: Any) -> bool:
    """Return whether the score is adjusted for covariates. Otherwise `weights` is all zeros."""
    return stratum_count > 1 or weights[1] > 0


@compile_inline
def _load_weighted_counts(
    tile: Any, stratum_count: int, cell_count: int, cell: int, scratch: Any, weights: Any
) -> Any:
    """Return the controls and the cases of `cell`, each weighted by its absolute residual."""
    weighted_controls = weighted_cases = create_zero_vector(scratch)
    for stratum in range(stratum_count):
        controls, cases = load_counts(tile, stratum * (cell_count + 1) + cell)
        weighted_controls -= convert_to_float(controls) * weights[stratum * STRATUM_WEIGHT_COUNT]
        weighted_cases += convert_to_float(cases) * weights[stratum * STRATUM_WEIGHT_COUNT + 1]
    return weighted_controls, weighted_cases


@compile_inline
def bound_adjusted_accuracy(
    tile: Any, stratum_count: int, cell_count: int, scratch: Any, constants: Any, weights: Any
) -> Any:
    """Return the maximum weighted balanced accuracy. `constants` has the weighted class totals."""
    total = create_zero_vector(scratch)
    control_scale, case_scale = 0.25 / constants[0], 0.25 / constants[1]
    for cell in range(cell_count):
        controls, cases = _load_weighted_counts(
            tile, stratum_count, cell_count, cell, scratch, weights
        )
        excess = cases * case_scale - controls * control_scale
        total += compute_maximum(excess, 0.0 - excess)
    return total + 0.5


@compile_inline
def _load_adjusted_counts(
    tile: Any,
    stratum_count: int,
    cell_count: int,
    cell: int,
    scratch: Any,
    constants: Any,
    weights: Any,
) -> Any:
    """Return the controls and the cases of `cell`, weighted if the bound has weights."""
    if not has_weights(stratum_count, weights):
        cell_size, cases = load_float_counts(tile, cell)
        return cell_size - cases, cases
    controls, cases = _load_weighted_counts(tile, stratum_count, cell_count, cell, scratch, weights)
    return controls * constants[1], cases * constants[2]


@compile_inline
def bound_weighted_risk(
    tile: Any, stratum_count: int, cell_count: int, scratch: Any, constants: Any, weights: Any
) -> Any:
    """Return the WRSMDR score, over the cells that contain at least 1% of the samples.

    `constants` has the prevalence, and the scales of the weighted controls and cases.
    """
    prevalence = constants[0]
    control_count, case_count = _load_adjusted_counts(
        tile, stratum_count, cell_count, cell_count, scratch, constants, weights
    )
    sample_count = control_count + case_count
    total, min_cell_size = create_zero_vector(scratch), sample_count * 0.0099999
    control_weight = case_count / control_count * (1 - prevalence)
    for cell in range(cell_count):
        controls, cases = _load_adjusted_counts(
            tile, stratum_count, cell_count, cell, scratch, constants, weights
        )
        cell_size = controls + cases
        is_scored = cell_size > min_cell_size
        if convert_to_bitmask(is_scored):
            pseudocount = select_lanes(controls * cases > 0.0, create_zero_vector(scratch), 0.5)
            cases = cases + pseudocount
            expected = cases * prevalence + (controls + pseudocount) * control_weight
            risk_ratio = compute_maximum(cases, expected) / compute_minimum(cases, expected)
            total = select_lanes(is_scored, total + cell_size * risk_ratio, total)
    return total / sample_count
