"""Comparison of a target cohort's genotype counts with the allele frequencies of a model.

`genotype_counts` are the counts of the genotypes 0, 1, 2 and missing, along the last axis. A
`frequency` is the model's frequency of the counted allele.
"""

import numpy as np
from scipy.special import bdtr, chdtrc

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array

# One variant's frequencies determine its orientation only if the minor allele frequency is below
# MAX_INFORMATIVE_MAF in both cohorts, and the target frequency is at least MIN_FREQUENCY_Z_SCORE
# standard errors from 0.5.
MAX_INFORMATIVE_MAF = 0.4
MIN_FREQUENCY_Z_SCORE = 3.0
COHORT_VARIANCE = 0.004
"""The prior variance of a transformed frequency between cohorts, besides the target's sampling
error. It corresponds to a standard deviation of 0.03 at a frequency of 0.5."""
PRIOR_DEGREES_OF_FREEDOM = 4
MIN_POOLED_SAMPLES = 20
"""Fewer samples may have been selected by genotype, so their frequencies are not evidence."""
MIN_CONSISTENCY_P_VALUE = 0.01
MAX_FST = 0.15
"""The drift between ancestries that `is_swap_certain` allows for."""
MIN_CERTAIN_ODDS = 1e5
MIN_LD_CORRELATION = 0.3
MAX_LD_SAMPLES = 2000
MAX_DEFICIT_P_VALUE = 1e-5
MAX_EXCESS_P_VALUE = 0.02


def count_genotypes(genotypes: GenotypeMatrix) -> Int64Array:
    """Return the `genotype_counts` of each row of `genotypes`."""
    counts = [[np.count_nonzero(row == code) for code in (0, 1, 2, -1)] for row in genotypes]
    return np.array(counts, np.int64).reshape(-1, 4)


def compute_frequencies(genotype_counts: Int64Array) -> Float64Array:
    """Return the frequency of the counted allele among the called genotypes."""
    return genotype_counts[..., :3] @ [0, 0.5, 1] / genotype_counts[..., :3].sum(-1).clip(1)


def _transform_frequencies(frequencies: Float64Array) -> Float64Array:
    """Return the arcsine transform: odd about 0.5, with variance 1 / (2 n) in n samples."""
    return np.arcsin(2 * frequencies - 1)


def infer_swap(frequency: float, genotype_counts: Int64Array) -> bool | None:
    """Return whether one variant counts the model's allele_0, or None if that is indeterminate."""
    target_frequency = float(compute_frequencies(genotype_counts))
    is_informative = all(
        min(value, 1 - value) < MAX_INFORMATIVE_MAF for value in (frequency, target_frequency)
    )
    # The standard error of a frequency of 0.5 in n samples is 1 / sqrt(8 n).
    z_score = abs(target_frequency - 0.5) * np.sqrt(8 * genotype_counts[:3].sum())
    if not is_informative or z_score < MIN_FREQUENCY_Z_SCORE:
        return None
    return (frequency < 0.5) != (target_frequency < 0.5)


def _pool_frequencies(
    frequencies: Float64Array, genotype_counts: Int64Array
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the transformed model and target frequencies, and the variance of their difference."""
    sample_counts = genotype_counts[:, :3].sum(1)
    is_pooled = (sample_counts >= MIN_POOLED_SAMPLES) & np.isfinite(frequencies)
    return (
        _transform_frequencies(frequencies[is_pooled]),
        _transform_frequencies(compute_frequencies(genotype_counts[is_pooled])),
        COHORT_VARIANCE + 1 / (2 * sample_counts[is_pooled]),
    )


def are_frequencies_consistent(frequencies: Float64Array, genotype_counts: Int64Array) -> bool:
    """Return whether the target, as coded, can be a sample of the model's population."""
    expected, observed, variances = _pool_frequencies(frequencies, genotype_counts)
    if not len(expected):
        return True
    p_value = chdtrc(len(expected), ((observed - expected) ** 2 / variances).sum())
    return bool(p_value >= MIN_CONSISTENCY_P_VALUE)


def is_swap_certain(frequencies: Float64Array, genotypes: GenotypeMatrix) -> bool:
    """Return whether all variants count the other allele, even in a cohort at `MAX_FST`.

    Drift adds 2 Fst to the variance of the difference between two transformed frequencies.
    """
    genotype_counts = count_genotypes(genotypes)
    is_pooled = (genotype_counts[:, :3].sum(1) >= MIN_POOLED_SAMPLES) & np.isfinite(frequencies)
    expected, observed, variances = _pool_frequencies(frequencies, genotype_counts)
    log_odds = -2 * expected * observed / (2 * MAX_FST + variances)
    return bool(log_odds @ _compute_ld_weights(genotypes[is_pooled]) >= np.log(MIN_CERTAIN_ODDS))


def _compute_ld_weights(genotypes: GenotypeMatrix) -> Float64Array:
    """Return weights that sum to 1 over variants in complete LD, which drift together."""
    genotypes = genotypes[:, :: -(-genotypes.shape[1] // MAX_LD_SAMPLES)]
    means = 2 * compute_frequencies(count_genotypes(genotypes))
    centered = np.where(genotypes < 0, 0, genotypes - means[:, None])
    centered /= np.linalg.norm(centered, axis=1, keepdims=True).clip(1e-9)
    correlations = np.abs(centered @ centered.T)
    return 1 / correlations.sum(1, where=correlations >= MIN_LD_CORRELATION).clip(1)


def compute_swap_evidence(frequencies: Float64Array, genotype_counts: Int64Array) -> float:
    """Return the scaled log likelihood ratio that all variants count the other allele, or none.

    The differences follow a multivariate t distribution, so that cohorts of different ancestry,
    which fit neither hypothesis, yield a ratio near 0. The ratio is divided by the square root of
    the variant count, so that its standard deviation at frequencies of 0.5 is at most about 1.
    """
    expected, observed, variances = _pool_frequencies(frequencies, genotype_counts)
    same_deviation, swapped_deviation = (
        PRIOR_DEGREES_OF_FREEDOM + ((sign * observed - expected) ** 2 / variances).sum()
        for sign in (1, -1)
    )
    exponent = (PRIOR_DEGREES_OF_FREEDOM + len(expected)) / 2
    return float(
        exponent * np.log(same_deviation / swapped_deviation) / max(len(expected), 2) ** 0.5
    )


def find_frequency_differences(
    frequencies: Float64Array, genotype_counts: Int64Array, min_distance: float
) -> BoolArray:
    """Return which transformed frequencies differ significantly, and by over `min_distance`."""
    observed = _transform_frequencies(compute_frequencies(genotype_counts))
    distances = np.abs(observed - _transform_frequencies(frequencies))
    # 1 / n is the variance in inbred or haploid samples.
    z_scores = distances * np.sqrt(genotype_counts[..., :3].sum(-1))
    return (distances > min_distance) & (z_scores > MIN_FREQUENCY_Z_SCORE)


def has_missing_homozygotes(frequency: float, genotype_counts: Int64Array) -> bool:
    """Return whether the missing calls of one variant are one of its homozygous genotypes.

    That genotype is then rarer than `frequency` implies, heterozygotes are in excess, and
    counting the missing calls as that genotype restores `frequency`. Another ancestry, inbreeding
    or random missingness does not satisfy all three conditions.
    """
    for counts, model_frequency in (
        (genotype_counts, 1 - frequency),
        (genotype_counts[[2, 1, 0, 3]], frequency),
    ):
        # `counts[0]` is the tested genotype, and each frequency is that of its allele.
        homozygote_count, called_count = counts[0], counts[:3].sum()
        called_frequency = (counts[0] + counts[1] / 2) / called_count
        filled_frequency = (counts[0] + counts[3] + counts[1] / 2) / counts.sum()
        is_rare = bdtr(homozygote_count, called_count, model_frequency**2) < MAX_DEFICIT_P_VALUE
        # Inbred samples have no heterozygotes, and then a single genotype remains.
        has_heterozygote_excess = (
            called_frequency == 0
            or bdtr(homozygote_count, called_count, called_frequency**2) < MAX_EXCESS_P_VALUE
        )
        is_restored = (
            abs(filled_frequency - model_frequency) < abs(called_frequency - model_frequency) / 2
        )
        if is_rare and has_heterozygote_excess and is_restored:
            return True
    return False
