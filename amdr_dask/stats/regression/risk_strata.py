"""Groups samples by their risk under the null model, so that a backend can screen residuals."""

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.stats.clustering import compute_kmeans_boundaries

MAX_RISK_STRATUM_COUNT = 4
"""With case status, that gives 8 residual groups."""
MAX_LOG_ODDS_VARIANCE = 0.1
"""The variance of the null log odds within strata below which no further stratum is added."""


def assign_risk_strata(risks: Float64Array) -> tuple[Int64Array, float]:
    """Cluster `risks` by k-means, into as few strata as represent them accurately.

    Return the strata, and the approximate fraction of residual variance that is due to grouping.
    """
    # On the variance-stabilizing scale, a squared error is a fraction of the residual variance.
    angles = (2 * np.arcsin(np.sqrt(risks))).round(9)
    mean_variance = (risks * (1 - risks)).mean()
    strata = np.zeros(len(risks), np.int64)
    for stratum_count in range(1, MAX_RISK_STRATUM_COUNT + 1):
        if stratum_count > 1:
            strata = np.searchsorted(compute_kmeans_boundaries(angles, stratum_count), angles)
        means = np.bincount(strata, angles) / np.bincount(strata)
        grouping_error = float(((angles - means[strata]) ** 2).mean())
        if grouping_error <= MAX_LOG_ODDS_VARIANCE * mean_variance:
            break
    return strata.astype(np.int64), grouping_error
