"""Test of whether a phenotype is a smooth function of a numeric variable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, fdtrc, gammaln, rel_entr, xlogy

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.stats.phenotype import Phenotype, compute_normal_scores

_POLYNOMIAL_DEGREE = 4
_NEWTON_ITERATION_COUNT = 30
_MAX_NEWTON_STEP = 2.0  # in log odds


def compute_responses(phenotype: Phenotype) -> Float64Array:
    """Return the case status, the normal scores, or the martingale (log-rank) residuals."""
    if phenotype.is_binary:
        return phenotype.values
    if phenotype.times is None:
        return compute_normal_scores(phenotype.values)
    _, time_indices, counts = np.unique(phenotype.times, return_inverse=True, return_counts=True)
    hazards = np.bincount(time_indices, phenotype.values) / counts[::-1].cumsum()[::-1]
    return phenotype.values - hazards.cumsum()[time_indices]


def adjust_measurements(
    phenotype: Phenotype, covariates: Sequence[pd.Series], max_level_count: int
) -> Phenotype:
    """Return the residuals of the normal scores of `phenotype` on `covariates`.

    The variance that a strong covariate explains would otherwise mask the differences between
    categories. Only numeric covariates and those with up to `max_level_count` levels are used.
    """
    columns = [np.ones(len(phenotype))]
    for values in covariates:
        if values.nunique() <= max_level_count:
            columns.append(pd.get_dummies(values, drop_first=True).to_numpy(float))
        elif values.dtype.kind == "f":
            columns.append(compute_normal_scores(values.to_numpy()))
    design_matrix, scores = np.column_stack(columns), compute_normal_scores(phenotype.values)
    residuals = scores - design_matrix @ np.linalg.lstsq(design_matrix, scores)[0]
    return replace(phenotype, values=residuals)


def compute_pooled_variance(responses: Float64Array, level_indices: Int64Array) -> float:
    """Return the variance of `responses` within the levels. It is positive."""
    sample_counts = np.bincount(level_indices)
    residuals = responses - (np.bincount(level_indices, responses) / sample_counts)[level_indices]
    return max(float(residuals @ residuals) / (len(responses) - len(sample_counts)), 1e-12)


def compute_lack_of_fit_p_value(values: Float64Array, phenotype: Phenotype) -> float:
    """Return the p-value of one mean response per distinct value against a smooth curve."""
    levels, level_indices, sample_counts = np.unique(
        values, return_inverse=True, return_counts=True
    )
    # A polynomial in the quantile is unaffected by skew; the last column is the linear model.
    quantiles = (np.cumsum(sample_counts) - sample_counts / 2) / len(values)
    design_matrix = np.column_stack(
        [
            np.polynomial.legendre.legvander(2 * quantiles - 1, _POLYNOMIAL_DEGREE),
            (levels - values.mean()) / values.std(),
        ]
    )
    responses = compute_responses(phenotype)
    response_sums = np.bincount(level_indices, responses).astype(float)
    if phenotype.is_binary:
        return _compute_deviance_p_value(design_matrix, response_sums, sample_counts)
    weights = np.sqrt(sample_counts)
    weighted_design, weighted_means = design_matrix * weights[:, None], response_sums / weights
    coefficients, _, rank, _ = np.linalg.lstsq(weighted_design, weighted_means)
    residuals = weighted_means - weighted_design @ coefficients
    degrees_of_freedom = len(levels) - rank
    variance = compute_pooled_variance(responses, level_indices)
    f_statistic = residuals @ residuals / degrees_of_freedom / variance
    return float(fdtrc(degrees_of_freedom, len(values) - len(levels), f_statistic))


def _compute_deviance_p_value(
    design_matrix: Float64Array, case_counts: Float64Array, sample_counts: Int64Array
) -> float:
    """Return the p-value of the deviance of a binomial logistic regression on `design_matrix`.

    The null distribution is a scaled chi-square with the exact mean and variance, because the
    asymptotic one is anti-conservative with few samples per value.
    """
    risks = _fit_risks(design_matrix, case_counts, sample_counts)
    deviance = _compute_deviances(case_counts, sample_counts, risks).sum()
    mean, variance = _compute_deviance_moments(sample_counts, risks)
    scale = variance / (2 * mean)
    degrees_of_freedom = (mean - np.linalg.matrix_rank(design_matrix)) / scale
    return float(chdtrc(degrees_of_freedom, deviance / scale)) if degrees_of_freedom > 0 else 1.0


def _fit_risks(
    design_matrix: Float64Array, case_counts: Float64Array, sample_counts: Int64Array
) -> Float64Array:
    """Return the risk of each level under a binomial logistic regression on `design_matrix`."""
    log_odds = np.zeros(len(sample_counts))
    for _ in range(_NEWTON_ITERATION_COUNT):
        risks = expit(log_odds).clip(1e-9, 1 - 1e-9)
        weights = np.sqrt(sample_counts * risks * (1 - risks))
        residuals = (case_counts - sample_counts * risks) / weights
        step = design_matrix @ np.linalg.lstsq(design_matrix * weights[:, None], residuals)[0]
        step_size = np.sqrt(np.average(step**2, weights=weights**2))
        log_odds += step / max(1, step_size / _MAX_NEWTON_STEP)
    return risks


def _compute_deviances(
    case_counts: np.ndarray, sample_counts: Int64Array, risks: Float64Array
) -> Float64Array:
    return 2 * (
        rel_entr(case_counts, sample_counts * risks)
        + rel_entr(sample_counts - case_counts, sample_counts * (1 - risks))
    )


def _compute_deviance_moments(
    sample_counts: Int64Array, risks: Float64Array
) -> tuple[float, float]:
    """Return the mean and variance of the deviance, by enumerating each level's case counts."""
    level_indices = np.repeat(np.arange(len(risks)), sample_counts + 1)
    case_counts = np.concatenate([np.arange(count + 1) for count in sample_counts])
    sample_counts, risks = sample_counts[level_indices], risks[level_indices]
    control_counts = sample_counts - case_counts
    probabilities = np.exp(
        gammaln(sample_counts + 1)
        - gammaln(case_counts + 1)
        - gammaln(control_counts + 1)
        + xlogy(case_counts, risks)
        + xlogy(control_counts, 1 - risks)
    )
    deviances = _compute_deviances(case_counts, sample_counts, risks)
    means = np.bincount(level_indices, probabilities * deviances)
    return means.sum(), (probabilities * (deviances - means[level_indices]) ** 2).sum()
