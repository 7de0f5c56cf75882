"""The two parts of a sandwich variance: the information, and each sample's score."""

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.kernels.statistics.regression import Family
from amdr_dask.stats.regression.fitting import RegressionData, RegressionFit


def compute_sandwich_parts(
    data: RegressionData, fit: RegressionFit
) -> tuple[Float64Array, Float64Array]:
    """Return the information matrix at `fit`, and the scores by `[sample, column]`.

    For a Cox model the scores are those of Lin and Wei, with Efron's approximation for ties, and
    the rows of `data` must be sorted by descending time.
    """
    matrix = data.covariates
    information = (matrix * fit.variances[:, None]).T @ matrix
    scores = matrix * fit.residuals[:, None]
    events = np.flatnonzero(data.responses)
    if data.family is not Family.COX or not len(events):
        return information, scores
    hazards = np.exp(fit.predictor - fit.predictor.max())[:, None]
    weighted = np.hstack([hazards, hazards * matrix])
    # A tie group is the set of events at one time.
    negated_times, starts, tie_groups, sizes = np.unique(
        -data.times[events], return_index=True, return_inverse=True, return_counts=True
    )
    fractions = ((np.arange(len(events)) - starts[tie_groups]) / sizes[tie_groups])[:, None]
    last_at_risk = np.searchsorted(-data.times, negated_times, "right") - 1
    sums = weighted.cumsum(0)[last_at_risk[tie_groups]]
    sums -= fractions * np.add.reduceat(weighted[events], starts)[tie_groups]
    means = sums[:, 1:] / sums[:, :1]
    increments = means / sums[:, :1]
    # Row `i` is the sum over the events from `i` on, which have the same or an earlier time.
    cumulative = np.pad(increments[::-1].cumsum(0)[::-1], ((0, 1), (0, 0)))
    scores += hazards * cumulative[np.searchsorted(-data.times[events], -data.times)]
    scores[events] -= (np.add.reduceat(means, starts) / sizes[:, None])[tie_groups]
    scores[events] -= hazards[events] * np.add.reduceat(fractions * increments, starts)[tie_groups]
    return information - means.T @ means, scores
