"""The nested-model tests equal logistic regression, and the prefilter retains each passing row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.stats.null_models.interaction_tests import (
    compute_interaction_p_values,
    prefilter_nested_tests,
)
from amdr_dask.stats.tables import sort_variant_axes
from tests import reference
from tests.random_data import generate_contingency_table

SEEDS = st.integers(0, 2**32)


def assert_matches_logistic_regression(table):
    actual = np.ravel(compute_interaction_p_values(table[None]))
    expected = reference.compute_interaction_p_values(table)
    assert np.log(actual) == pytest.approx(np.log(expected), abs=5e-3)


@pytest.mark.parametrize("case_fraction", [0.5, 0.1])
@pytest.mark.parametrize("stratum_count", [1, 3])
@pytest.mark.parametrize("sample_count", [60, 400, 5000])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_compute_interaction_p_values__matches_logistic_regression(
    order, sample_count, stratum_count, case_fraction
):
    rng = np.random.default_rng([order, sample_count, stratum_count])
    assert_matches_logistic_regression(
        generate_contingency_table(rng, order, sample_count, case_fraction, 0.4, stratum_count)
    )


@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="The statistic is 0.002 instead of 0 at df=1, so p_interaction is 0.965 instead of 1.",
)
def test_compute_interaction_p_values__sparse_table_with_zero_statistic():
    rng = np.random.default_rng(131073)
    assert_matches_logistic_regression(generate_contingency_table(rng, 4, 60, 0.5, 0.4, 3))


@given(SEEDS, st.integers(2, 4), st.integers(1, 2))
def test_compute_interaction_p_values__invariant_to_variant_and_allele_order(
    seed, order, stratum_count
):
    rng = np.random.default_rng(seed)
    table = generate_contingency_table(rng, order, 400, stratum_count=stratum_count)
    flipped = np.flip(table.reshape(stratum_count, *[3] * order, 2), 1).reshape(table.shape)
    reordered_tables, _ = sort_variant_axes(flipped[None], rng.permutation(order)[None])
    expected = np.ravel(compute_interaction_p_values(table[None]))
    actual = np.ravel(compute_interaction_p_values(reordered_tables))
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("stratum_count", [1, 3])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_prefilter_nested_tests__retains_exactly_the_passing_rows(order, stratum_count):
    rng = np.random.default_rng(order)
    tables = np.array(
        [
            generate_contingency_table(
                rng, order, sample_count, 0.3, rng.uniform(0, 0.8), stratum_count, (0.02, 0.5)
            )
            for sample_count in rng.choice([80, 2000], 300)
        ]
    )
    p_interaction, p_gain = compute_interaction_p_values(tables)
    for max_p_gain, max_p_interaction in (1e-3, 1e-3), (1e-6, 0.2):
        ratios = np.minimum(p_gain / max_p_gain, p_interaction / max_p_interaction)
        passing_rows = set(np.flatnonzero(ratios <= 1))
        assert 0 < len(passing_rows) < len(tables)
        retained_rows = set(prefilter_nested_tests(tables, max_p_gain, max_p_interaction))
        assert passing_rows <= retained_rows <= set(np.flatnonzero(ratios <= 1.002))
