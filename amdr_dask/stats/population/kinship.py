"""The KING-robust kinship estimator (Manichaikul et al. 2010), and the removal of relatives."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array


def compute_kinship(batches: Iterable[tuple[GenotypeMatrix, GenotypeMatrix]]) -> Float64Array:
    """Return the kinship `[row sample, column sample]`, as PLINK 2's --make-king computes it.

    Each batch holds the same variants, at most 2**21, in the row samples and the column samples.
    The result is NaN or -inf if a sample is heterozygous at no variant that is called in both.
    """
    sums = sum(_count_batch(rows, columns) for rows, columns in batches)
    row_heterozygote_counts, column_heterozygote_counts, squared_distances = np.asarray(sums)
    min_counts = np.minimum(row_heterozygote_counts, column_heterozygote_counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 0.5 - squared_distances / (4 * min_counts)


def _count_batch(rows: GenotypeMatrix, columns: GenotypeMatrix) -> Float64Array:
    """Return both heterozygote counts and the squared distance, over the shared calls."""
    (row_called, row_heterozygous, x), (column_called, column_heterozygous, y) = (
        np.array([matrix >= 0, matrix == 1, (matrix - 1) * (matrix >= 0)], np.float32)
        for matrix in (rows, columns)
    )
    row_counts = row_heterozygous.T @ column_called
    column_counts = row_called.T @ column_heterozygous
    distances = 2 * (row_called.T @ column_called - x.T @ y) - row_counts - column_counts
    return np.array([row_counts, column_counts, distances], np.float64)


def select_unrelated_samples(
    related_pairs: Int64Array, missing_counts: NDArray[np.integer]
) -> BoolArray:
    """Return the mask of a large set of samples that contains none of `related_pairs`.

    The greedy rule is PLINK 2's: drop the relative of a sample that has only one, or else the
    sample with the most relatives. Ties retain the lower of `missing_counts`, then the lower index.
    """
    relatives: dict[int, set[int]] = defaultdict(set)
    for first, second in related_pairs.tolist():
        relatives[first].add(second)
        relatives[second].add(first)

    def get_priority(sample: int) -> tuple[int, int, int, int]:
        degree, missing_count = len(relatives[sample]), int(missing_counts[sample])
        if degree == 1:
            return 0, 0, missing_count, sample
        return 1, -degree, -missing_count, -sample

    retained_mask = np.ones(len(missing_counts), bool)
    queue = sorted(map(get_priority, relatives))
    while queue:
        priority = heapq.heappop(queue)
        sample = abs(priority[-1])
        if not relatives[sample] or priority != get_priority(sample):
            continue  # An obsolete entry.
        dropped = min(relatives[sample]) if len(relatives[sample]) == 1 else sample
        retained_mask[dropped] = False
        for relative in relatives.pop(dropped):
            relatives[relative].remove(dropped)
            heapq.heappush(queue, get_priority(relative))
    return retained_mask
