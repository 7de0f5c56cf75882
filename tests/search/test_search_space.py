"""A search space counts each distinct combination once."""

from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.search.search_space import SearchSpace

index_sets = st.sets(st.integers(0, 11), min_size=1).map(lambda items: np.array(sorted(items)))


@given(st.lists(index_sets, min_size=1, max_size=5), st.none() | index_sets, st.integers(1, 5))
def test_count_combinations__overlapping_sets(variant_sets, anchors, order):
    distinct = {row for members in variant_sets for row in combinations(members, order)}
    expected = [row for row in distinct if anchors is None or set(row) & set(anchors)]
    assert SearchSpace(tuple(variant_sets), anchors).count_combinations(order) == len(expected)
