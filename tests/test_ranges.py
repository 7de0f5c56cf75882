"""Chunks cover their input in order."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.ranges import split_by_chunk, split_range


@given(st.integers(0, 50), st.integers(0, 9))
def test_split_range__covers_the_range(count, size):
    chunks = [range(count)[rows] for rows in split_range(count, size)]
    assert [index for chunk in chunks for index in chunk] == list(range(count))
    assert all(0 < len(chunk) <= max(size, 1) for chunk in chunks)


def test_split_by_chunk__splits_at_chunk_boundaries():
    runs = split_by_chunk(np.array([0, 3, 4, 7, 20]), 4)
    assert [run.tolist() for run in runs] == [[0, 3], [4, 7], [20]]
