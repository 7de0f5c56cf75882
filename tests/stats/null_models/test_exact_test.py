"""Exact p-values agree with full enumeration and with Monte Carlo permutation."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from amdr_dask.stats.null_models.exact_test import compute_exact_p_values
from amdr_dask.stats.tables import Statistic, compute_association_statistics, sort_variant_axes
from tests import reference
from tests.random_data import generate_contingency_table

SEEDS = st.integers(0, 2**32)


def compute_p_value(table, statistic=Statistic.CHI_SQUARE):
    return compute_exact_p_values(table[None], statistic)[0]


@pytest.mark.parametrize("statistic", Statistic)
def test_compute_exact_p_values__no_high_risk_cell(statistic):
    assert compute_p_value(np.int32([[[4, 2], [2, 1], [0, 0]]]), statistic) == 1


@given(SEEDS, st.sampled_from([(1, 40), (2, 12), (3, 9)]), st.sampled_from([0.5, 0.25]))
def test_compute_exact_p_values__matches_enumeration(seed, order_and_sample_count, case_fraction):
    table = generate_contingency_table(
        np.random.default_rng(seed), *order_and_sample_count, case_fraction, 2
    )
    actual = [compute_p_value(table, statistic) for statistic in Statistic]
    assert actual == pytest.approx(reference.enumerate_p_values(table), rel=1e-9)


@pytest.mark.parametrize(
    ("order", "sample_count", "case_fraction", "effect_size", "stratum_count", "max_ratio"),
    [
        (2, 1000, 0.5, 0.25, 1, 1.0),
        (2, 1000, 0.1, 0.45, 1, 1.0),
        (3, 600, 0.5, 0.5, 1, 1.4),
        (3, 1000, 0.08, 0.6, 1, 1.4),
        (4, 900, 0.5, 0.5, 1, 1.4),
        (5, 300, 0.5, 0.9, 1, 1.4),
        (1, 600, 0.4, 0.3, 4, 1.4),
        (2, 1200, 0.4, 0.25, 5, 1.4),
        (3, 1200, 0.4, 0.3, 2, 1.6),
    ],
)
def test_compute_exact_p_values__agrees_with_permutations(
    order, sample_count, case_fraction, effect_size, stratum_count, max_ratio
):
    rng, permutation_count = np.random.default_rng(order * sample_count), 40_000
    exceedance_counts = []
    for _ in range(4):
        table = generate_contingency_table(
            rng, order, sample_count, case_fraction, effect_size, stratum_count
        )
        observed = compute_association_statistics(table[None])
        permuted = compute_association_statistics(
            reference.generate_permuted_tables(table, permutation_count, rng)
        )
        for statistic in Statistic if stratum_count == 1 else [Statistic.CHI_SQUARE]:
            threshold = observed.get_values(statistic) * (1 - 1e-12)
            exceedance_count = (permuted.get_values(statistic) >= threshold).sum()
            predicted_count = compute_p_value(table, statistic) * permutation_count
            tolerance = 4 * np.sqrt(exceedance_count + 2)
            assert predicted_count >= (exceedance_count - tolerance) / max_ratio
            assert predicted_count <= (exceedance_count + tolerance) * max_ratio
            exceedance_counts.append(exceedance_count)
    # At least one comparison needs more than 30 exceedances to detect an underestimate.
    assert max(exceedance_counts) > 30


@pytest.mark.parametrize("order", [2, 3])
def test_compute_exact_p_values__agrees_with_permutations_in_two_ancestries(order):
    rng = np.random.default_rng(order)
    strata = np.arange(1000) % 2
    case_status = (rng.random(1000) < np.array([0.2, 0.7])[strata]).astype(np.int8)
    genotypes = rng.binomial(2, np.array([0.1, 0.45])[strata], (order, 1000)).astype(np.int8)
    table = reference.build_contingency_table(genotypes, case_status, strata)
    permuted_tables = reference.generate_permuted_tables(table, 60_000, rng)
    permuted = compute_association_statistics(permuted_tables)
    for statistic in Statistic:
        values = permuted.get_values(statistic)
        row = np.argsort(-values)[300]
        empirical_p_value = (values >= values[row]).mean()
        assert 1 / 1.6 < compute_p_value(permuted_tables[row], statistic) / empirical_p_value < 1.6


@given(SEEDS, st.integers(2, 3))
def test_compute_exact_p_values__random_strata_preserve_small_p_values(seed, order):
    rng = np.random.default_rng(seed)
    table = generate_contingency_table(rng, order, 4000, 0.5, 0.35, 1, (0.3, 0.5))
    stratified_table = np.moveaxis(rng.multinomial(table[0], [0.2] * 5), -1, 0).astype(np.int32)
    assume(
        np.array_equal(
            compute_association_statistics(table[None]).high_risk_mask,
            compute_association_statistics(stratified_table[None]).high_risk_mask,
        )
    )
    expected = -np.log10(compute_p_value(table))
    actual = -np.log10(compute_p_value(stratified_table))
    assert actual == pytest.approx(expected, abs=0.8, rel=0.06)


@given(SEEDS, st.integers(2, 4), st.integers(1, 2))
def test_compute_exact_p_values__invariant_to_variant_and_allele_order(seed, order, stratum_count):
    rng = np.random.default_rng(seed)
    table = generate_contingency_table(rng, order, 400, stratum_count=stratum_count)
    flipped = np.flip(table.reshape(stratum_count, *[3] * order, 2), 1).reshape(table.shape)
    (reordered,), _ = sort_variant_axes(flipped[None], rng.permutation(order)[None])
    assert compute_p_value(reordered) == compute_p_value(table)


def test_compute_exact_p_values__clips_to_minimum():
    assert compute_p_value(np.int32([[[900, 0], [0, 900], [5, 5]]])) == 1e-300
