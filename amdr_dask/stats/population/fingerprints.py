"""Genotype fingerprints of samples: a bit-packed panel of variants, and the search for matches."""

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int32Array, Int64Array

Fingerprints = NDArray[np.uint64]
"""Bits by `[plane, word, sample]`. The planes are: heterozygous, minor homozygous, and called."""

WORD_SIZE = 64
MAX_DISCORDANCE = 0.04
"""The expected discordance of two copies of a sample that each have 2% genotyping errors."""
_KEY_VARIANT_COUNT = 32
_MAX_SORT_COUNT = 256


def compute_chance_discordance(genotype_counts: Int32Array) -> Float64Array:
    """Return the probability that two random samples are both called and differ, per variant."""
    frequencies = genotype_counts[:, :3] / genotype_counts.sum(1, keepdims=True)
    return frequencies.sum(1) ** 2 - (frequencies**2).sum(1)


def pack_word(genotypes: GenotypeMatrix) -> NDArray[np.uint64]:
    """Return one word of `Fingerprints` by `[plane, sample]`, from at most `WORD_SIZE` variants."""
    words = np.zeros((3, genotypes.shape[1]), np.uint64)
    for bit, row in enumerate(genotypes):
        minor_homozygote = 2 if (row == 2).sum() <= (row == 0).sum() else 0
        planes = np.array([row == 1, row == minor_homozygote, row >= 0], np.uint64)
        words |= planes << np.uint64(bit)
    return words


def mask_heterozygotes(fingerprints: Fingerprints) -> Fingerprints:
    """Return a copy of `fingerprints` in which the heterozygous calls are missing."""
    return fingerprints & ~fingerprints[0]


def count_mismatches(first: Fingerprints, second: Fingerprints) -> tuple[Int32Array, Int32Array]:
    """Return the numbers of differing and of shared calls. The sample axes are broadcast."""
    shape = np.broadcast_shapes(first.shape[2:], second.shape[2:])
    mismatch_counts, shared_counts = np.zeros((2, *shape), np.int32)
    for word in range(first.shape[1]):
        left, right = first[:, word], second[:, word]
        shared_bits = left[2] & right[2]
        differing_bits = (left[0] ^ right[0]) | (left[1] ^ right[1])
        mismatch_counts += np.bitwise_count(differing_bits & shared_bits)
        shared_counts += np.bitwise_count(shared_bits)
    return mismatch_counts, shared_counts


def is_within_error(mismatch_counts: Int32Array, shared_counts: Int32Array) -> BoolArray:
    """Return whether genotyping errors can explain `mismatch_counts` among `shared_counts`."""
    expected_counts = MAX_DISCORDANCE * shared_counts
    return (mismatch_counts <= expected_counts + 4 * np.sqrt(expected_counts)) & (shared_counts > 0)


def compute_sort_count(fingerprints: Fingerprints, variant_count: int) -> int:
    """Return the number of sort orders in which two copies are adjacent at least once.

    They are adjacent if their common key prefix is long enough to be unique. A missing call has
    the key of the major homozygote, so the lowest call rate determines the probability of that.
    """
    min_call_rate = np.bitwise_count(fingerprints[2]).sum(0).min() / variant_count
    agreement = (1 - MAX_DISCORDANCE) * (1 + min_call_rate**2) / 2
    prefix_length = np.log2(fingerprints.shape[2]) + 1
    return int(min(12 / agreement**prefix_length, _MAX_SORT_COUNT))


def find_matching_pairs(fingerprints: Fingerprints, variant_count: int, seed: int) -> Int64Array:
    """Return the ascending pairs within genotyping error that are adjacent in one sort order.

    The sort key is a random sequence of variants (locality-sensitive hashing), so the cost does
    not depend on how many samples are similar.
    """
    keys = np.zeros(fingerprints.shape[2], np.uint64)
    variants = np.random.default_rng(seed).permutation(variant_count)[:_KEY_VARIANT_COUNT]
    for word, bit in zip(*np.divmod(variants, WORD_SIZE), strict=True):
        for plane in fingerprints[:2, word]:
            keys <<= np.uint64(1)
            keys |= plane >> np.uint64(bit) & np.uint64(1)
    order = np.argsort(keys, kind="stable")
    ordered = fingerprints.take(order, 2)
    ranks = np.flatnonzero(is_within_error(*count_mismatches(ordered[..., :-1], ordered[..., 1:])))
    return np.sort(np.column_stack([order[ranks], order[ranks + 1]]))
