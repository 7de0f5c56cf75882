"""Benjamini-Hochberg q-values equal their definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.stats.fdr import compute_q_values
from tests import reference


@given(st.lists(st.sampled_from([1e-9, 1e-3, 0.01, 0.04, 0.3, 1.0]), min_size=1, max_size=30))
def test_compute_q_values__matches_reference(p_values):
    p_values = np.array(p_values)
    expected = reference.compute_q_values(p_values)
    assert compute_q_values(p_values, len(p_values)) == pytest.approx(expected)


def test_compute_q_values__counts_omitted_tests():
    assert compute_q_values(np.array([0.004, 0.001, 0.5]), 100) == pytest.approx([0.2, 0.1, 1])
