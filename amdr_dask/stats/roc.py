"""ROC analysis of a score. With strata, samples are compared only within a stratum."""

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import Float64Array, Int64Array

FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
"""The false positive rates at which ROC curves are evaluated."""


def compute_auc(
    scores: Float64Array,
    case_status: NDArray[np.integer],
    strata: NDArray[np.integer] | None = None,
) -> float:
    """Return the probability that a case has a higher score than a control; a tie counts 0.5."""
    _, control_counts, case_counts = _count_samples_by_score(scores, case_status, strata)
    pair_count = int(control_counts.sum(1) @ case_counts.sum(1))
    if not pair_count:
        return 0.5
    twice_u_statistic = int((control_counts * (2 * case_counts.cumsum(1) - case_counts)).sum())
    return twice_u_statistic / (2 * pair_count)


def compute_roc_curve(
    scores: Float64Array,
    case_status: NDArray[np.integer],
    strata: NDArray[np.integer] | None = None,
) -> Float64Array:
    """Return the true positive rate at each of `FALSE_POSITIVE_RATES`.

    As in `compute_auc`, each stratum is weighted by its number of case-control pairs.
    """
    _, *class_counts = _count_samples_by_score(scores, case_status, strata)
    weighted_sum, total_pair_count = np.zeros(len(FALSE_POSITIVE_RATES)), 0
    for control_counts, case_counts in zip(*class_counts, strict=True):
        if pair_count := control_counts.sum() * case_counts.sum():
            false_positive_rates, true_positive_rates = (
                np.append(0, counts.cumsum()) / counts.sum()
                for counts in (control_counts, case_counts)
            )
            curve = np.interp(FALSE_POSITIVE_RATES, false_positive_rates, true_positive_rates)
            weighted_sum += pair_count * curve
            total_pair_count += pair_count
    return weighted_sum / total_pair_count if total_pair_count else FALSE_POSITIVE_RATES


def find_best_cutoff(scores: Float64Array, case_status: NDArray[np.integer]) -> float:
    """Return the highest cutoff at which `scores >= cutoff` maximizes Youden's index.

    Return infinity if no cutoff has a positive index.
    """
    cutoffs, (control_counts,), (case_counts,) = _count_samples_by_score(scores, case_status, None)
    scaled_youden_index = (
        case_counts.cumsum() * control_counts.sum() - control_counts.cumsum() * case_counts.sum()
    )
    if scaled_youden_index.max() > 0:
        return float(cutoffs[scaled_youden_index.argmax()])
    return float("inf")


def _count_samples_by_score(
    scores: Float64Array, case_status: NDArray[np.integer], strata: NDArray[np.integer] | None
) -> tuple[Float64Array, Int64Array, Int64Array]:
    """Return the distinct scores, descending, and control and case counts by `[stratum, score]`."""
    negated_scores, score_ranks = np.unique(-scores, return_inverse=True)
    rank_count = len(negated_scores)
    if strata is None:
        strata = np.zeros(len(scores), np.int64)
    bin_count = (strata.max(initial=0) + 1) * rank_count
    bin_indices = strata * rank_count + score_ranks
    counts = np.bincount(2 * bin_indices + case_status, minlength=2 * bin_count)
    control_counts, case_counts = counts.reshape(-1, rank_count, 2).transpose(2, 0, 1)
    return -negated_scores, control_counts, case_counts
