"""Partitioning of index ranges into chunks."""

from collections.abc import Iterator

import numpy as np

from amdr_dask.array_types import Int64Array


def split_range(count: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices that cover `range(count)`, each of at most `max(size, 1)` items."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def split_by_chunk(indices: Int64Array, chunk_size: int) -> list[Int64Array]:
    """Split ascending `indices` into runs that each lie within one chunk of `chunk_size`."""
    return np.split(indices, np.flatnonzero(np.diff(indices // chunk_size)) + 1)


def select_evenly_spaced(indices: Int64Array, max_count: int) -> Int64Array:
    """Return at most `max_count` evenly spaced elements of `indices`, in their order."""
    count = min(len(indices), max_count)
    return indices[np.arange(count) * len(indices) // max(count, 1)]
