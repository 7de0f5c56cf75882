"""The ReliefF kernels: distances between samples, nearest neighbors, and variant weights.

`bit_planes` is `uint64[3, word, sample]`, with one bit per variant for genotype 1, for genotype 2,
and for a nonmissing genotype. A negative phenotype excludes the sample.
"""

from typing import Any

import numpy as np

from amdr_dask.kernels.jit import compile_inline, compile_kernel, define_intrinsic

NEIGHBOR_COUNT = 10
WEIGHT_DENOMINATOR = 2520
"""The least common multiple of 1 to 10, so that a mean over neighbors times this is an integer."""
UNDEFINED_DISTANCE = 2.0
"""The distance of two samples with no nonmissing variant in common; it exceeds any fraction."""
_TILE_SIZE = 512


@define_intrinsic
def _count_set_bits(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, args: builder.ctpop(args[0])


@compile_inline
def _compare_samples(
    bit_planes: np.ndarray,
    sample: int,
    start: int,
    mismatch_counts: np.ndarray,
    compared_counts: np.ndarray,
) -> None:
    """Count the mismatched and the nonmissing variants of `sample` and each sample `start + i`."""
    for i in range(len(compared_counts)):
        mismatch_counts[i] = compared_counts[i] = 0
    for word in range(bit_planes.shape[1]):
        other_heterozygous = bit_planes[0, word, start:]
        other_homozygous = bit_planes[1, word, start:]
        other_nonmissing = bit_planes[2, word, start:]
        heterozygous, homozygous, nonmissing = bit_planes[:, word, sample]
        for i in range(len(compared_counts)):
            compared = nonmissing & other_nonmissing[i]
            mismatch_counts[i] += _count_set_bits(
                ((heterozygous ^ other_heterozygous[i]) | (homozygous ^ other_homozygous[i]))
                & compared
            )
            compared_counts[i] += _count_set_bits(compared)


@compile_kernel
def accumulate_distance_counts(bit_planes: np.ndarray, distance_counts: np.ndarray) -> None:
    """Add each sample pair's mismatch count above the diagonal, and its compared count below it."""
    sample_count = len(distance_counts)
    mismatch_counts = np.empty(_TILE_SIZE, np.uint64)
    compared_counts = np.empty(_TILE_SIZE, np.uint64)
    for tile_start in range(0, sample_count, _TILE_SIZE):
        stop = min(tile_start + _TILE_SIZE, sample_count)
        for sample in range(stop):
            start = max(tile_start, sample + 1)
            _compare_samples(
                bit_planes, sample, start, mismatch_counts, compared_counts[: stop - start]
            )
            for other in range(start, stop):
                distance_counts[sample, other] += np.int32(mismatch_counts[other - start])
                distance_counts[other, sample] += np.int32(compared_counts[other - start])


@compile_kernel
def find_neighbors_from_ranking(
    ranking: np.ndarray, phenotypes: np.ndarray, neighbors: np.ndarray
) -> None:
    """Fill `neighbors[resample, sample, case_status]` with the first matches in its `ranking`."""
    for sample in range(len(ranking)):
        for resample in range(len(phenotypes)):
            phenotype = phenotypes[resample]
            if phenotype[sample] < 0:
                continue
            control_count = case_count = 0
            for other in ranking[sample]:
                case_status = phenotype[other]
                rank = case_count if case_status else control_count
                if (case_status >= 0) & (rank < NEIGHBOR_COUNT) & (other != sample):
                    neighbors[resample, sample, case_status, rank] = other
                    case_count += case_status
                    control_count += 1 - case_status
                    if case_count + control_count == 2 * NEIGHBOR_COUNT:
                        break


@compile_kernel
def find_neighbors_from_bit_planes(
    bit_planes: np.ndarray, phenotype: np.ndarray, neighbors: np.ndarray
) -> None:
    """Fill `neighbors[sample, case_status]` for one `phenotype`, without a distance matrix."""
    sample_count = len(phenotype)
    mismatch_counts = np.empty(sample_count, np.uint64)
    compared_counts = np.empty(sample_count, np.uint64)
    distances = np.empty(sample_count, np.float64)
    min_distances = np.empty((2, NEIGHBOR_COUNT), np.float64)
    for sample in range(sample_count):
        if phenotype[sample] < 0:
            continue
        _compare_samples(bit_planes, sample, 0, mismatch_counts, compared_counts)
        for other in range(sample_count):
            distance = (
                mismatch_counts[other] / compared_counts[other]
                if compared_counts[other]
                else UNDEFINED_DISTANCE
            )
            distances[other] = distance if phenotype[other] >= 0 else np.inf
        distances[sample] = np.inf
        min_distances.fill(np.inf)
        for other in range(sample_count):
            case_status, rank = phenotype[other] & 1, NEIGHBOR_COUNT - 1
            if distances[other] < min_distances[case_status, rank]:
                while rank and distances[other] < min_distances[case_status, rank - 1]:
                    min_distances[case_status, rank] = min_distances[case_status, rank - 1]
                    neighbors[sample, case_status, rank] = neighbors[sample, case_status, rank - 1]
                    rank -= 1
                min_distances[case_status, rank] = distances[other]
                neighbors[sample, case_status, rank] = other


@compile_kernel
def accumulate_weights(
    codes: np.ndarray, phenotypes: np.ndarray, neighbors: np.ndarray, weight_sums: np.ndarray
) -> None:
    """Add each sample's ReliefF term, times WEIGHT_DENOMINATOR, to `weight_sums[resample]`.

    The term is the mismatch fraction among the nearest misses minus that among the nearest hits.
    `codes[sample, variant]` is `16**genotype`, or 0 if it is missing, so a sum of codes holds three
    4-bit genotype counts.
    """
    variant_count = codes.shape[1]
    for resample in range(len(phenotypes)):
        weights = weight_sums[resample]
        for sample in range(phenotypes.shape[1]):
            if phenotypes[resample, sample] < 0:
                continue
            for case_status in range(2):
                is_hit = case_status == phenotypes[resample, sample]
                scale = np.float32(WEIGHT_DENOMINATOR * (1 - 2 * is_hit))
                neighbor_indices = neighbors[resample, sample, case_status]
                a, b, c, d, e, f, g, h, i, j = neighbor_indices[:NEIGHBOR_COUNT]
                for v in range(variant_count):
                    packed_counts = np.uint16(
                        (codes[a, v] + codes[b, v] + codes[c, v] + codes[d, v] + codes[e, v])
                        + (codes[f, v] + codes[g, v] + codes[h, v] + codes[i, v] + codes[j, v])
                    )
                    sample_code = codes[sample, v]
                    compared_count = _sum_packed_counts(packed_counts)
                    mismatch_count = (
                        _sum_packed_counts(packed_counts & ~(sample_code * 15))
                        if sample_code
                        else np.int32(0)
                    )
                    # The quotient is a small integer, so float32 represents it exactly.
                    weights[v] += np.int32(
                        scale
                        * np.float32(mismatch_count)
                        / np.float32(max(compared_count, np.int32(1)))
                    )


@compile_inline
def _sum_packed_counts(packed_counts: int) -> np.int32:
    """Return the sum of the three 4-bit fields of `packed_counts`."""
    return np.int32(np.uint16(packed_counts * 0x1110) >> 12)
