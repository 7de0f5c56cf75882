"""The exact test of Hardy-Weinberg equilibrium (Wigginton, Cutler and Abecasis 2005)."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from amdr_dask.array_types import Float64Array

_LOG_TIE_TOLERANCE = 1e-7
_MIN_RELATIVE_TERM = 1e-14


def compute_hardy_weinberg_p_values(genotype_counts: NDArray[np.integer]) -> Float64Array:
    """Return the two-sided exact p-value of each row of `genotype_counts[variant, 3]`.

    It is the total probability, given the allele counts, of the genotype counts that are no more
    probable than the observed ones. A variant that is monomorphic or has no calls has p = 1.
    """
    counts = np.asarray(genotype_counts, np.float64)
    sample_counts, observed = counts.sum(1), counts[:, [0, 2]].min(1)
    minor_counts = 2 * observed + counts[:, 1]
    # The outcome is the minor homozygote count. Its distribution is log-concave.
    log_limits = _compute_log_probabilities(observed, minor_counts, sample_counts)
    log_limits += _LOG_TIE_TOLERANCE
    modes = _find_modes(minor_counts, sample_counts)
    p_values = np.zeros(len(counts))
    for step, outside in (-1, np.full(len(counts), -1.0)), (1, minor_counts // 2 + 1):
        # Bisect for the outcome nearest to the mode that belongs to this tail.
        inside = modes + (step < 0)
        while (is_open := np.abs(outside - inside) > 1).any():
            middle = np.where(is_open, (inside + outside) // 2, outside)
            is_in_tail = (
                _compute_log_probabilities(middle, minor_counts, sample_counts) <= log_limits
            )
            outside = np.where(is_in_tail, middle, outside)
            inside = np.where(is_in_tail, inside, middle)
        p_values += _sum_tail(outside, step, minor_counts, sample_counts)
    return np.minimum(p_values, 1)


def _find_modes(minor_counts: Float64Array, sample_counts: Float64Array) -> Float64Array:
    """Return the smallest minor homozygote count whose successor is not more probable."""
    numerators = minor_counts * (minor_counts + 3) - 4 * sample_counts - 4
    return np.ceil(numerators / (4 * sample_counts + 6)).clip(0)


def _compute_log_probabilities(
    homozygote_counts: Float64Array, minor_counts: Float64Array, sample_counts: Float64Array
) -> Float64Array:
    """Return ln P(minor homozygote count), which is -inf outside the support."""
    heterozygote_counts = minor_counts - 2 * homozygote_counts
    major_homozygote_counts = sample_counts - heterozygote_counts - homozygote_counts
    numerators = sample_counts, minor_counts, 2 * sample_counts - minor_counts
    denominators = (
        homozygote_counts,
        heterozygote_counts,
        major_homozygote_counts,
        2 * sample_counts,
    )
    return (
        heterozygote_counts * np.log(2)
        + special.gammaln(np.add(numerators, 1)).sum(0)
        - special.gammaln(np.add(denominators, 1).clip(0)).sum(0)
    )


def _sum_tail(
    starts: Float64Array, step: int, minor_counts: Float64Array, sample_counts: Float64Array
) -> Float64Array:
    """Return the probability of the outcomes `starts`, `starts + step`, `starts + 2 * step`, …"""
    totals = np.exp(_compute_log_probabilities(starts, minor_counts, sample_counts))
    rows = np.flatnonzero(totals)
    terms, minor = totals[rows], starts[rows]
    heterozygous = minor_counts[rows] - 2 * minor
    major = sample_counts[rows] - heterozygous - minor
    while len(rows):
        if step > 0:
            terms = terms * heterozygous * (heterozygous - 1) / (4 * (minor + 1) * (major + 1))
        else:
            terms = terms * 4 * minor * major / ((heterozygous + 1) * (heterozygous + 2))
        totals[rows] += terms
        is_open = terms > _MIN_RELATIVE_TERM * totals[rows]
        rows, terms = rows[is_open], terms[is_open]
        minor, major = minor[is_open] + step, major[is_open] + step
        heterozygous = heterozygous[is_open] - 2 * step
    return totals
