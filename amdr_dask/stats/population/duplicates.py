"""The test of whether two matching fingerprints are one sample or a chance match.

A sample's distances to a set of reference samples estimate its chance of matching a distinct
sample. Their variance gives the effective number of independent variants (Daugman 1993), which
accounts for LD, for allele frequencies and for the structure of a cross.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from amdr_dask.array_types import (
    BoolArray,
    Float64Array,
    GenotypeMatrix,
    Int32Array,
    Int64Array,
    NamedArrays,
)
from amdr_dask.stats.fdr import compute_q_values
from amdr_dask.stats.population import pruning
from amdr_dask.stats.population.fingerprints import (
    Fingerprints,
    count_mismatches,
    is_within_error,
    mask_heterozygotes,
)

MAX_FALSE_MATCH_RATE = 1e-3
"""The limit on the expected number of chance matches for each accepted pair."""
MAX_PANEL_SIZE = 512
MIN_REFERENCE_COUNT = 8
MAX_R_SQUARED = 0.8
# Distances, relative to a sample's mean distance to the references:
MAX_DUPLICATE_DISTANCE = 0.3
SIBLING_DISTANCE = 0.6
RELATIVE_DISTANCE_BOUNDS = 0.4, 0.7

_MAX_OPPOSITE_HOMOZYGOTE_RATIO = 0.04
_OPPOSITE_RATIO_PER_ERROR = 3
_MIN_BIN_COUNT = 5
"""Each pair counts twice, so one or two contaminated samples remain below this count."""
_MIN_SINGLE_MATCH_FRACTION = 0.25
_MIN_DOUBLED_FRACTION = 0.9
_MIN_PANEL_SIZE = 128
_MIN_COMMON_DISCORDANCE = 0.25
_MIN_LD_R_SQUARED = 0.2
_PRUNING_WINDOW_SIZE = 128


def select_panel(reference_genotypes: GenotypeMatrix, discordances: Float64Array) -> Int64Array:
    """Return the ascending indices of the most informative variants that are not redundant."""
    indices = np.flatnonzero(_prune_panel(reference_genotypes, MAX_R_SQUARED) & (discordances > 0))
    # A rare variant adds as many genotyping errors as a common one, and little information.
    common_count = (discordances[indices] >= _MIN_COMMON_DISCORDANCE).sum()
    panel_size = np.clip(common_count, _MIN_PANEL_SIZE, MAX_PANEL_SIZE)
    return np.sort(indices[np.argsort(-discordances[indices], kind="stable")[:panel_size]])


def detect_ld(reference_genotypes: GenotypeMatrix) -> bool:
    """Return whether over a quarter of the variants are in LD with an earlier one."""
    return bool(_prune_panel(reference_genotypes, _MIN_LD_R_SQUARED).mean() < 0.75)


def _prune_panel(genotypes: GenotypeMatrix, max_r_squared: float) -> BoolArray:
    chromosome_codes, group_labels = (np.zeros(size, np.int8) for size in genotypes.shape)
    predecessors = pruning.find_ld_predecessors(
        genotypes, chromosome_codes, group_labels, max_r_squared, _PRUNING_WINDOW_SIZE
    )
    return pruning.select_independent_variants(predecessors)


def evaluate_pairs(
    fingerprints: Fingerprints, reference_indices: Int64Array, pairs: Int64Array
) -> NamedArrays:
    """Return each pair's distance, and the number of such matches expected of distinct samples."""
    first, second = (fingerprints.take(column, 2) for column in pairs.T)
    mismatch_counts, shared_counts = count_mismatches(first, second)
    first[2] &= second[2]
    reference_mismatches, reference_shared = count_mismatches(
        first[..., None], fingerprints.take(reference_indices, 2)[:, :, None]
    )
    distances = reference_mismatches / reference_shared.clip(1)
    is_reference = (reference_indices != pairs[:, :, None]).all(1) & (reference_shared > 0)
    # Further copies of the sample are no references, unless so many match that it is by chance.
    means = distances.sum(1, where=is_reference) / is_reference.sum(1).clip(1)
    is_copy = is_reference & is_within_error(reference_mismatches, reference_shared)
    is_copy &= distances <= MAX_DUPLICATE_DISTANCE * means[:, None]
    is_isolated = ~(is_reference & ~is_copy & (distances < means[:, None] / 2)).any(1)
    is_isolated &= is_copy.sum(1) <= np.maximum(is_reference.sum(1) // 20, 3)
    is_reference &= ~(is_copy & is_isolated[:, None])

    reference_counts = is_reference.sum(1).clip(2)
    means = (distances.sum(1, where=is_reference) / reference_counts).clip(1e-9, 1 - 1e-9)
    variances = ((distances - means[:, None]) ** 2).sum(1, where=is_reference)
    variances *= (1 + np.sqrt(2 / reference_counts)) / (reference_counts - 1)  # One SE higher.
    effective_counts = np.minimum(means * (1 - means) / variances.clip(1e-9), shared_counts.clip(1))
    pair_distances = mismatch_counts / shared_counts.clip(1)

    def compute_binomial_tail(mean_distances: Float64Array) -> Float64Array:
        counts = pair_distances * effective_counts
        return special.betainc(effective_counts - counts, counts + 1, 1 - mean_distances)

    sample_count = fingerprints.shape[2]
    pair_count = sample_count * (sample_count - 1) / 2
    chance_counts = pair_count * compute_binomial_tail(means)
    chance_counts += sample_count * compute_binomial_tail(SIBLING_DISTANCE * means)
    # Divergent populations inflate the variance. The nearest reference then gives a lower count.
    min_mismatches = reference_mismatches.min(1, where=is_reference, initial=MAX_PANEL_SIZE)
    poisson_counts = pair_count * special.pdtr(mismatch_counts, min_mismatches / 2)
    is_testable = reference_counts >= MIN_REFERENCE_COUNT
    is_testable &= pair_distances <= MAX_DUPLICATE_DISTANCE * means
    chance_counts = np.where(is_testable, np.fmin(chance_counts, poisson_counts), np.inf)
    return {"distances": pair_distances, "chance_counts": chance_counts}


def can_identify_samples(fingerprints: Fingerprints, reference_indices: Int64Array) -> bool:
    """Return whether a typical sample's exact copy would be accepted, if all samples had one."""
    pairs = np.column_stack([reference_indices, reference_indices])
    chance_counts = evaluate_pairs(fingerprints, reference_indices, pairs)["chance_counts"]
    return bool(np.median(chance_counts) <= MAX_FALSE_MATCH_RATE * fingerprints.shape[2] / 2)


def accept_pairs(chance_counts: Float64Array) -> BoolArray:
    """Return the mask of the pairs that pass Benjamini-Hochberg at `MAX_FALSE_MATCH_RATE`."""
    return compute_q_values(chance_counts, 1) <= MAX_FALSE_MATCH_RATE


def count_relatives(
    fingerprints: Fingerprints,
    group_labels: Int64Array,
    error_rate: float,
    sample_indices: Int64Array,
) -> NamedArrays:
    """Return `counts[sample, bin]` of the samples in other groups.

    Bins 0 and 1 end at `RELATIVE_DISTANCE_BOUNDS`. Bin 2 counts the samples that share a haplotype
    throughout, and so have only the opposite homozygotes that `error_rate` explains. Bin 3 counts
    those with slightly more, as the background of bin 2.
    """
    rows, columns = fingerprints.take(sample_indices, 2)[..., None], fingerprints[:, :, None]
    mismatch_counts, shared_counts = count_mismatches(rows, columns)
    opposite_counts, _ = count_mismatches(mask_heterozygotes(rows), mask_heterozygotes(columns))
    is_comparable = group_labels[sample_indices, None] != group_labels
    is_comparable &= 2 * shared_counts > shared_counts.max(1, keepdims=True)

    def count_within(counts: Int32Array, ratio: float, offset: int = 0) -> Int64Array:
        means = counts.sum(1, keepdims=True) / shared_counts.sum(1, keepdims=True).clip(1)
        return (is_comparable & (counts <= ratio * means * shared_counts + offset)).sum(1)

    near, far = (count_within(mismatch_counts, bound) for bound in RELATIVE_DISTANCE_BOUNDS)
    max_ratio = _MAX_OPPOSITE_HOMOZYGOTE_RATIO + _OPPOSITE_RATIO_PER_ERROR * error_rate
    peak = count_within(opposite_counts, max_ratio)
    background = count_within(opposite_counts, 2 * max_ratio, 1)
    return {"counts": np.column_stack([near, far - near, peak, background - peak])}


def estimate_matching_relatives(
    relative_counts: NDArray[np.integer],
    sample_count: int,
    is_short_span: bool,
    subtract_background: bool,
) -> float:
    """Return the number of pairs of relatives expected to match, from `count_relatives`.

    In a few genomic regions, siblings can be identical by descent at any number of variants. More
    siblings then share most of the regions, so extrapolate from the counts in bins 0 and 1. In a
    single region, one pair shares both haplotypes for every two pairs that share one. Without
    `subtract_background`, each apparent haplotype match counts as a pair of relatives.
    """
    near_count, far_count, peak_count, background_count = relative_counts.sum(0).tolist()
    haplotype_match_count = peak_count - subtract_background * background_count / 2
    count = near_count * min(near_count / max(far_count, 1), 1) * (near_count >= _MIN_BIN_COUNT)
    if is_short_span and haplotype_match_count >= _MIN_BIN_COUNT:
        count = max(count, haplotype_match_count / 2)
    return count * sample_count / (2 * len(relative_counts))


def match_doubled_cohort(
    pairs: Int64Array, distances: Float64Array, is_accepted: BoolArray, sample_count: int
) -> Int64Array:
    """Return disjoint `pairs` that cover almost all samples, or no pairs if there are none such.

    If every sample has a copy, a match is the copy even when the sample's genotypes are common.
    Relatives do not imitate this, because they seldom have exactly one match each.
    """
    labels = group_samples(pairs[is_accepted], sample_count)
    if (np.bincount(labels)[labels] == 2).mean() < _MIN_SINGLE_MATCH_FRACTION:
        return pairs[:0]
    order = np.lexsort((~is_accepted, distances))
    is_plausible = is_accepted | (distances <= np.quantile(distances[is_accepted], 0.99))
    paired_samples: set[int] = set()
    rows = []
    for row in order[is_plausible[order]]:
        if paired_samples.isdisjoint(pair := pairs[row].tolist()):
            paired_samples.update(pair)
            rows.append(row)
    return pairs[rows] if len(paired_samples) >= _MIN_DOUBLED_FRACTION * sample_count else pairs[:0]


def group_samples(pairs: Int64Array, sample_count: int) -> Int64Array:
    """Return a label for each sample, which is equal for the samples that `pairs` connect."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (sample_count, sample_count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
