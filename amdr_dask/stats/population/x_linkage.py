"""Inference from X heterozygosity: of each sample's sex, and of the variants that are on X."""

import numpy as np
from scipy import special

from amdr_dask.array_types import (
    BoolArray,
    Float64Array,
    GenotypeMatrix,
    Int8Array,
    Int32Array,
    Int64Array,
)
from amdr_dask.stats.fdr import compute_q_values

MALE_HETEROZYGOSITY_RATIO = 0.02
"""The heterozygosity of males relative to females, from errors and pseudoautosomal calls."""
MAX_HETEROZYGOSITY_RATIO = 0.1
"""The limit of that ratio for a variant on X. It allows for errors in the recorded sex."""
X_LINKAGE_FDR = 1e-3
LOG_ODDS_SCALE = 2**16
"""Log odds are in fixed point, so that their sum does not depend on the task order."""
_MAX_LOG_ODDS = 30
_MIN_MIXTURE_LOG_LIKELIHOOD_RATIO = 5


def compute_male_log_odds(genotypes: GenotypeMatrix, genotype_counts: Int32Array) -> Int64Array:
    """Return each sample's log likelihood ratio of male to female, times `LOG_ODDS_SCALE`."""
    called_counts = genotype_counts[:, :3]
    p = (called_counts @ [0, 1, 2] + 1) / (2 * called_counts.sum(1) + 2)
    q, error = 1 - p, MALE_HETEROZYGOSITY_RATIO
    ratios = [(1 - error * p) / q, np.full_like(p, error), (1 - error * q) / p, np.ones_like(p)]
    # The last column, which `MISSING_GENOTYPE` indexes, is 0.
    weights = np.rint(np.log(ratios).T * LOG_ODDS_SCALE).astype(np.int64)
    log_odds = np.zeros(genotypes.shape[1], np.int64)
    for row, row_weights in zip(genotypes, weights, strict=True):
        log_odds += row_weights[row]
    return log_odds


def compute_male_probabilities(log_odds: Float64Array, recorded_signs: Int8Array) -> Float64Array:
    """Return each sample's posterior probability of having one X chromosome.

    `recorded_signs` is 1 for one recorded sex, -1 for the other and 0 if unknown. It overrides
    `log_odds`, which only decides which of the two signs denotes males.
    """
    log_odds = log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    orientation = -1 if (log_odds * recorded_signs).sum() < 0 else 1
    log_odds = np.where(recorded_signs, _MAX_LOG_ODDS * (orientation * recorded_signs), log_odds)
    likelihood_ratios = np.exp(log_odds)
    male_fractions = np.linspace(0, 1, 101)
    log_likelihoods = np.array(
        [np.log(1 - fraction + fraction * likelihood_ratios).sum() for fraction in male_fractions]
    )
    # A sample of one sex is assumed unless a mixture fits significantly better.
    log_likelihoods[1:-1] -= _MIN_MIXTURE_LOG_LIKELIHOOD_RATIO
    return special.expit(log_odds + special.logit(male_fractions[log_likelihoods.argmax()]))


def find_x_linkage(counts_by_sex: Int32Array) -> BoolArray:
    """Return the mask of the variants of `[variant, sex, genotype]` that are haploid in one sex."""
    heterozygote_counts, called_counts = counts_by_sex[..., 1], counts_by_sex.sum(2)
    rates = heterozygote_counts / called_counts.clip(1)
    candidates = np.flatnonzero(rates.min(1) < MAX_HETEROZYGOSITY_RATIO * rates.max(1))
    if not len(candidates):
        return np.zeros(len(counts_by_sex), bool)
    from scipy.stats import hypergeom

    haploid_sexes = rates[candidates].argmin(1)
    p_values = hypergeom.cdf(
        heterozygote_counts[candidates, haploid_sexes],
        called_counts[candidates].sum(1),
        heterozygote_counts[candidates].sum(1),
        called_counts[candidates, haploid_sexes],
    )
    q_values = compute_q_values(np.nan_to_num(p_values, nan=1), 2 * len(counts_by_sex))
    return np.isin(np.arange(len(counts_by_sex)), candidates[q_values <= X_LINKAGE_FDR])
