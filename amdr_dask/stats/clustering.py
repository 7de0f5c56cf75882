"""Optimal clustering in one dimension, by dynamic programming."""

import numpy as np

from amdr_dask.array_types import Float64Array

MIN_CLUSTER_SIZE = 20
CANDIDATE_BOUNDARY_COUNT = 256


def compute_kmeans_boundaries(values: Float64Array, max_cluster_count: int) -> Float64Array:
    """Return the cluster boundaries that minimize the within-cluster squared error of `values`.

    There are at most `max_cluster_count` clusters, each of at least `MIN_CLUSTER_SIZE` values.
    Dynamic programming selects among quantiles and evenly spaced candidate boundaries; the
    latter ensure that every wide gap between values contains a candidate.
    """
    values = np.sort(values)
    quantile_indices = np.linspace(0, len(values) - 1, CANDIDATE_BOUNDARY_COUNT).round().astype(int)
    grid_points = np.linspace(values[0], values[-1], CANDIDATE_BOUNDARY_COUNT)
    candidates = [*values[quantile_indices], *grid_points]
    offsets = np.unique([0, *np.searchsorted(values, candidates, side="right")])
    prefix_sums = np.append(0, np.cumsum(values - values.mean()))[offsets]
    # Minimizing the error maximizes Σ sum² / size. The matrices are indexed by [start, stop].
    sizes = offsets - offsets[:, None]
    sums = prefix_sums - prefix_sums[:, None]
    gains = np.where(sizes >= MIN_CLUSTER_SIZE, sums**2 / sizes.clip(1), -np.inf)
    np.fill_diagonal(gains, 0)  # Empty clusters permit fewer than max_cluster_count clusters.
    split_offsets = np.setdiff1d(
        offsets[find_best_partition(gains, max_cluster_count)], [0, len(values)]
    )
    return (values[split_offsets - 1] + values[split_offsets]) / 2


def find_best_partition(gains: Float64Array, segment_count: int) -> list[int]:
    """Return the descending stops of the `segment_count` consecutive segments, from the first index
    to the last, that maximize the sum of `gains[start, stop]`.
    """
    best_gains, backpointers = gains[0], []
    for _ in range(segment_count - 1):
        total_gains = best_gains[:, None] + gains
        backpointers.append(total_gains.argmax(0))
        best_gains = total_gains.max(0)
    path = [len(gains) - 1]
    for best_starts in reversed(backpointers):
        path.append(best_starts[path[-1]])
    return path
