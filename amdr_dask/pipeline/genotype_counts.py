"""The phases that count the genotypes of each variant."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Int32Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, concatenate_arrays
from amdr_dask.io.genotype_subset import GenotypeSubset, count_row_genotypes
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.variant_phase import create_variant_phase, map_variants
from amdr_dask.ranges import split_by_chunk


def count_genotypes(
    executor: Executor,
    store: GenotypeStore,
    variant_indices: Int64Array,
    samples: SampleTable,
    phase_name: str,
) -> tuple[Int32Array, NDArray[np.integer]]:
    """Return each variant's genotype counts, and each sample's number of missing genotypes."""
    subset = GenotypeSubset.from_factors(
        store, samples.store_indices, variant_indices, samples.factors
    )
    phase = create_variant_phase(
        phase_name,
        "Counting genotypes",
        partial(_count_variant_range, subset),
        np.arange(len(subset)),
        len(samples.ids),
        _merge_counts,
    )
    merged = executor.run_phase(phase)
    return merged["counts"][np.argsort(merged["variant_indices"])], merged["missing_counts"][0]


def _count_variant_range(subset: GenotypeSubset, variant_indices: Int64Array) -> NamedArrays:
    counts, missing_counts = subset.count_genotypes(variant_indices)
    return {
        "variant_indices": variant_indices,
        "counts": counts,
        "missing_counts": missing_counts[None],
    }


def _merge_counts(parts: list[NamedArrays]) -> NamedArrays:
    merged = concatenate_arrays(parts)
    return merged | {"missing_counts": merged["missing_counts"].sum(0, keepdims=True)}


def count_group_genotypes(
    executor: Executor,
    phase_name: str,
    store: GenotypeStore,
    variant_indices: Int64Array,
    sample_indices: Int64Array,
    group_masks: list[BoolArray],
) -> Int32Array:
    """Return the counts of 0, 1 and 2 by `[variant, group, genotype]`."""
    count_range = partial(_count_group_range, store, sample_indices, group_masks)
    return map_variants(
        executor,
        phase_name,
        "Counting genotypes",
        count_range,
        variant_indices,
        len(sample_indices),
    )["counts"]


def _count_group_range(
    store: GenotypeStore,
    sample_indices: Int64Array,
    group_masks: list[BoolArray],
    variant_indices: Int64Array,
) -> NamedArrays:
    counts = []
    for chunk_indices in split_by_chunk(variant_indices, store.chunk_size):
        genotypes = store.read_genotypes(chunk_indices, sample_indices)
        counts.append(np.stack([count_row_genotypes(genotypes, mask) for mask in group_masks], 1))
    return {"counts": np.concatenate(counts)[..., :3]}
