"""Association and trend statistics equal their reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.stats.tables import compute_association_statistics, compute_trend_statistics
from tests import reference
from tests.random_data import generate_contingency_table, generate_genotypes


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([6, 40, 3000]), st.integers(1, 3))
def test_compute_association_statistics__matches_rational_arithmetic(
    seed, order, sample_count, stratum_count
):
    table = generate_contingency_table(
        np.random.default_rng(seed), order, sample_count, stratum_count=stratum_count
    )
    actual = compute_association_statistics(table[None]).values[:, 0]
    assert actual == pytest.approx(reference.compute_statistics(table), rel=1e-12)


def test_compute_association_statistics__no_high_risk_cell():
    statistics = compute_association_statistics(np.int32([[[[4, 2], [2, 1], [0, 0]]]]))
    assert not statistics.high_risk_mask.any()
    assert statistics.values.ravel().tolist() == [0, 1, 1]


def test_compute_trend_statistics__equals_scaled_squared_correlation():
    rng = np.random.default_rng(0)
    genotypes, case_status = generate_genotypes(rng, 1, 300), rng.integers(2, size=300)
    tables = reference.build_contingency_table(genotypes, case_status)[None]
    expected = 299 * np.corrcoef(genotypes[0], case_status)[0, 1] ** 2
    assert compute_trend_statistics(tables, np.int8([[0, 1, 2]])) == pytest.approx(expected)
