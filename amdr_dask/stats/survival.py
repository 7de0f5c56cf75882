"""Kaplan-Meier estimates on a grid, so that a curve reveals no sample's own time."""

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array, NamedArrays
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT

GRID_POINT_COUNT = 51


def build_time_grid(times: Float64Array) -> Float64Array:
    """Return evenly spaced times from 0 to the 99th percentile of `times`, at two digits."""
    return np.linspace(0, float(f"{np.quantile(times, 0.99):.2g}"), GRID_POINT_COUNT)


def estimate_survival(
    times: Float64Array, events: Float64Array, grid: Float64Array
) -> tuple[Float64Array, Int64Array]:
    """Return the Kaplan-Meier estimate and the number of samples at risk, at each of `grid`."""
    distinct_times, levels, counts = np.unique(times, return_inverse=True, return_counts=True)
    at_risk_counts = np.append(counts[::-1].cumsum()[::-1], 0)
    hazards = np.bincount(levels, events) / at_risk_counts[:-1]
    survival = np.append(1, np.cumprod(1 - hazards))
    return (
        survival[np.searchsorted(distinct_times, grid, "right")],
        at_risk_counts[np.searchsorted(distinct_times, grid)],
    )


def build_survival_curve(
    times: Float64Array, events: Float64Array, grid: Float64Array
) -> NamedArrays:
    """Return the curve's columns while `at_risk` is at least `MIN_DESCRIBED_SAMPLE_COUNT`."""
    survival, at_risk_counts = estimate_survival(times, events, grid)
    mask = at_risk_counts >= MIN_DESCRIBED_SAMPLE_COUNT
    return {"time": grid[mask], "survival": survival[mask], "at_risk": at_risk_counts[mask]}
