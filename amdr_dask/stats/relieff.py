"""ReliefF and TuRF: variant weights from genotype differences between nearest neighbors.

`phenotypes` is `int8[phenotype, sample]`: 1 for a case, 0 for a control and -1 for an excluded
sample. All ties are resolved in file order.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import (
    MISSING_GENOTYPE,
    Float64Array,
    GenotypeMatrix,
    Int8Array,
    Int32Array,
    Int64Array,
)
from amdr_dask.kernels.statistics import relieff as kernels
from amdr_dask.ranges import split_range

MAX_SAMPLE_COUNT = 20_000
"""Mismatch counts, distances and ranks require 16 bytes per sample pair: 6.4 GB at this limit."""
VARIANTS_PER_DISTANCE_CHUNK = 2048
VARIANTS_PER_WEIGHT_CHUNK = 256
ELEMENTS_PER_BATCH = 2**17


def select_variants(
    genotypes: GenotypeMatrix, phenotypes: Int8Array, selected_count: int, use_turf: bool = False
) -> Int64Array:
    """Return, per phenotype, the ascending indices of the `selected_count` top-weighted variants.

    With `use_turf`, variants are removed iteratively and the weights are recomputed each time.
    """
    variant_count = len(genotypes)
    if selected_count >= variant_count:
        return np.tile(np.arange(variant_count), (len(phenotypes), 1))
    first_count, *later_counts = (
        _generate_turf_schedule(variant_count, selected_count) if use_turf else [selected_count]
    )
    neighbor_ranking = rank_neighbors(compute_distances(genotypes))
    selections = []
    for batch_slice in split_range(len(phenotypes), ELEMENTS_PER_BATCH // phenotypes.shape[1]):
        batch = phenotypes[batch_slice]
        weights = compute_weights(genotypes, find_nearest_neighbors(neighbor_ranking, batch), batch)
        selections += [
            _run_turf_iterations(genotypes, phenotype, indices, later_counts)
            for phenotype, indices in zip(
                batch, _find_top_indices(weights, first_count), strict=True
            )
        ]
    return np.array(selections)


def compute_distances(genotypes: GenotypeMatrix) -> Float64Array:
    """Return, for each sample pair, the mismatch fraction of the variants called in both."""
    # The upper triangle counts mismatches, and the lower triangle counts compared genotypes.
    counts = np.zeros((genotypes.shape[1],) * 2, np.int32)
    for chunk in split_range(len(genotypes), VARIANTS_PER_DISTANCE_CHUNK):
        kernels.accumulate_distance_counts(_pack_bit_planes(genotypes[chunk]), counts)
    distances = np.full(counts.shape, kernels.UNDEFINED_DISTANCE)
    np.divide(counts, counts.T, out=distances, where=counts.T > 0)
    for sample_index, row in enumerate(distances):
        row[:sample_index], row[sample_index] = distances[:sample_index, sample_index], 0
    return distances


def rank_neighbors(distances: Float64Array) -> Int32Array:
    """Return, for each sample, all sample indices by ascending distance, for any phenotype."""
    neighbor_ranking = np.empty(distances.shape, np.int32)
    for rows in split_range(len(distances), ELEMENTS_PER_BATCH // len(distances)):
        neighbor_ranking[rows] = np.argsort(distances[rows], kind="stable")
    return neighbor_ranking


def find_nearest_neighbors(neighbor_ranking: Int32Array, phenotypes: Int8Array) -> Int32Array:
    """Return the nearest controls and cases as `[phenotype, sample, case_status, neighbor]`."""
    neighbors = _allocate_neighbor_lists(phenotypes)
    kernels.find_neighbors_from_ranking(
        neighbor_ranking, np.ascontiguousarray(phenotypes, np.int8), neighbors
    )
    return neighbors


def compute_weights(
    genotypes: GenotypeMatrix, neighbors: Int32Array, phenotypes: Int8Array
) -> Float64Array:
    """Return `[phenotype, variant]`: the mismatch rate of nearest misses minus that of hits."""
    phenotypes = np.ascontiguousarray(phenotypes, np.int8)
    weights = np.empty((len(phenotypes), len(genotypes)))
    for chunk in split_range(len(genotypes), VARIANTS_PER_WEIGHT_CHUNK):
        variant_count = chunk.stop - chunk.start
        # Pad the variants to complete SIMD vectors. The extra last row contains missing genotypes,
        # for absent neighbors.
        codes = np.zeros((genotypes.shape[1] + 1, variant_count + -variant_count % 32), np.uint16)
        codes[:-1, :variant_count] = np.array([1, 16, 256, 0], np.uint16)[genotypes[chunk].T]
        totals = np.zeros((len(phenotypes), codes.shape[1]), np.int32)
        kernels.accumulate_weights(codes, phenotypes, neighbors, totals)
        weights[:, chunk] = totals[:, :variant_count]
    return weights / (kernels.WEIGHT_DENOMINATOR * np.sum(phenotypes >= 0, 1, keepdims=True))


def _find_top_indices(weights: Float64Array, count: int) -> Int64Array:
    """Return the ascending indices of the `count` highest `weights` along the last axis."""
    return np.sort(np.argsort(-weights, kind="stable")[..., :count])


def _generate_turf_schedule(variant_count: int, selected_count: int) -> Iterator[int]:
    """Yield the variant count after each iteration, which removes 10% and at least one."""
    while variant_count > selected_count:
        variant_count = max(selected_count, variant_count - max(1, variant_count // 10))
        yield variant_count


def _run_turf_iterations(
    genotypes: GenotypeMatrix,
    phenotype: Int8Array,
    variant_indices: Int64Array,
    retained_counts: list[int],
) -> Int64Array:
    """Reduce `variant_indices` to each of `retained_counts` in turn, and return the final indices.

    After the first iteration the distances depend on `phenotype`, so they cannot be reused.
    """
    phenotype = np.ascontiguousarray(phenotype, np.int8)
    for retained_count in retained_counts:
        retained_genotypes = genotypes[variant_indices]
        neighbors = _allocate_neighbor_lists(phenotype)
        kernels.find_neighbors_from_bit_planes(
            _pack_bit_planes(retained_genotypes), phenotype, neighbors
        )
        (weights,) = compute_weights(retained_genotypes, neighbors[None], phenotype[None])
        variant_indices = variant_indices[_find_top_indices(weights, retained_count)]
    return variant_indices


def _allocate_neighbor_lists(phenotypes: Int8Array) -> Int32Array:
    """Return neighbor lists filled with the sample count, the index of an absent neighbor."""
    return np.full((*phenotypes.shape, 2, kernels.NEIGHBOR_COUNT), phenotypes.shape[-1], np.int32)


def _pack_bit_planes(genotypes: GenotypeMatrix) -> NDArray[np.uint64]:
    """Return `[plane, word, sample]`, one bit per variant: genotype is 1, is 2, and is called."""
    variant_count, sample_count = genotypes.shape
    rows = np.full((sample_count, variant_count + -variant_count % 64), MISSING_GENOTYPE, np.int8)
    rows[:, :variant_count] = genotypes.T
    words = np.packbits([rows == 1, rows == 2, rows >= 0], axis=-1).view(np.uint64)
    return np.ascontiguousarray(words.transpose(0, 2, 1))
