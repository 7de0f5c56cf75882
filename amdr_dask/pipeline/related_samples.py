"""The distributed phase of --king-cutoff, which compares all pairs of samples."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import GenotypeMatrix, Int64Array, NamedArrays
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor, Phase
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.ranges import split_range
from amdr_dask.stats.population import kinship

logger = logging.getLogger(__name__)

SAMPLES_PER_BLOCK = 1024
VARIANTS_PER_BATCH = 2048
MIN_RELIABLE_VARIANT_COUNT = 1000


def exclude_relatives(
    executor: Executor,
    store: GenotypeStore,
    variant_indices: Int64Array,
    samples: SampleTable,
    missing_counts: NDArray[np.integer],
    cutoff: float,
) -> SampleTable:
    """Return a subset of `samples` in which no kinship exceeds `cutoff`."""
    if not len(variant_indices):
        raise InputError(
            f"--king-cutoff requires autosomal variants, and none of {store.origin} is selected. "
            "Add autosomes to --chr, or omit --king-cutoff."
        )
    if len(variant_indices) < MIN_RELIABLE_VARIANT_COUNT:
        logger.warning(
            f"--king-cutoff has only {len(variant_indices):,} variants, so unrelated samples can "
            "exceed it by chance."
        )
    blocks = list(split_range(len(samples.ids), SAMPLES_PER_BLOCK))
    phase = Phase(
        "kinship",
        "Estimating kinship",
        partial(_find_related_pairs, store, variant_indices, samples.store_indices, cutoff),
        lambda: ((task, 1) for task in combinations_with_replacement(blocks, 2)),
        len(blocks) * (len(blocks) + 1) // 2,
    )
    pairs = executor.run_phase(phase)["pairs"]
    retained_mask = kinship.select_unrelated_samples(pairs, missing_counts)
    return samples.exclude_samples(~retained_mask, f"kinship above --king-cutoff {cutoff:g}")


def _find_related_pairs(
    store: GenotypeStore,
    variant_indices: Int64Array,
    sample_indices: Int64Array,
    cutoff: float,
    task: tuple[slice, slice],
) -> NamedArrays:
    rows, columns = task
    task_samples = np.union1d(sample_indices[rows], sample_indices[columns])

    def read_batches() -> Iterator[tuple[GenotypeMatrix, GenotypeMatrix]]:
        for batch in split_range(len(variant_indices), VARIANTS_PER_BATCH):
            genotypes = store.read_genotypes(variant_indices[batch], task_samples)
            yield (
                genotypes[:, : rows.stop - rows.start],
                genotypes[:, columns.start - columns.stop :],
            )

    pairs = np.argwhere(kinship.compute_kinship(read_batches()) > cutoff)
    pairs += [rows.start, columns.start]
    return {"pairs": pairs[pairs[:, 0] < pairs[:, 1]]}
