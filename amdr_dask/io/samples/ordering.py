"""Distinction of an ordered measurement from category codes, by the risks of adjacent values."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.stats.lack_of_fit import compute_pooled_variance, compute_responses
from amdr_dask.stats.phenotype import Phenotype

_MIN_AUTOCORRELATION_Z = 2.33  # one-sided p = 0.01
_LACK_OF_FIT_THRESHOLD = 0.005


def is_ordered_measurement(values: Float64Array, phenotype: Phenotype) -> bool:
    """Return whether adjacent `values` have similar risks, except at steps.

    The risks must be autocorrelated, and must fit a function with at most one turning point. That
    function can have any number of steps, which a polynomial does not fit. The risk of a value is
    the mean of `compute_responses` in its samples.
    """
    _, level_indices, sample_counts = np.unique(values, return_inverse=True, return_counts=True)
    responses = compute_responses(phenotype)
    risks = np.bincount(level_indices, responses) / sample_counts
    residuals = (risks - responses.mean()) * np.sqrt(sample_counts)
    autocorrelation = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    # For a random order of n levels, the mean is -1/n and the variance is about 1/n.
    z_score = (autocorrelation + 1 / len(risks)) * np.sqrt(len(risks))
    if z_score < _MIN_AUTOCORRELATION_Z:
        return False
    fitted_risks = _fit_unimodal_risks(risks, sample_counts)
    if phenotype.is_binary:
        variances = fitted_risks * (1 - fitted_risks) / sample_counts
    else:
        variances = compute_pooled_variance(responses, level_indices) / sample_counts
    mask = variances > 0
    chi_square = ((risks - fitted_risks)[mask] ** 2 / variances[mask]).sum()
    degrees_of_freedom = (mask[1:] & (np.diff(fitted_risks) == 0)).sum()
    return bool(chdtrc(max(degrees_of_freedom, 1), chi_square) >= _LACK_OF_FIT_THRESHOLD)


def _fit_unimodal_risks(risks: Float64Array, sample_counts: Int64Array) -> Float64Array:
    """Return the least-squares fit to `risks` that has at most one turning point."""

    def fit_segment(segment: slice, is_increasing: bool) -> Float64Array:
        weights = sample_counts[segment]
        return isotonic_regression(risks[segment], weights=weights, increasing=is_increasing).x

    fits = (
        np.r_[fit_segment(slice(index), has_peak), fit_segment(slice(index, None), not has_peak)]
        for index in range(1, len(risks))
        for has_peak in (True, False)
    )
    return min(fits, key=lambda fit: sample_counts @ (risks - fit) ** 2)
