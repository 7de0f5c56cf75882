"""Resamples are reproducible and preserve the composition of each group."""

import numpy as np
import pytest

from amdr_dask.stats import resampling

CASE_STATUS = np.int8([1] * 43 + [0] * 157)


@pytest.fixture
def values_and_groups():
    rng = np.random.default_rng(0)
    return rng.integers(2, size=200, dtype=np.int8), rng.integers(-1, 3, size=200)


def test_generate_permutations__permutes_within_groups(values_and_groups):
    values, group_indices = values_and_groups
    permutations = resampling.generate_permutations(values, group_indices, 5, 300)
    permuted = permutations.generate_values(0, 300)
    assert len(np.unique(permuted, axis=0)) == 300
    for group_index in range(-1, 3):
        group_mask = group_indices == group_index
        assert (permuted[:, group_mask].sum(1) == values[group_mask].sum()).all()
        assert np.ptp(permuted[:, group_mask].mean(0)) < 0.25


def test_generate_permutations__depends_only_on_seed_and_index(values_and_groups):
    expected = resampling.generate_permutations(*values_and_groups, 5, 300).generate_values(0, 300)
    (actual,) = resampling.generate_permutations(*values_and_groups, 5, 8).generate_values(7, 8)
    assert np.array_equal(actual, expected[7])


def test_resamples__blocks_cover_all_indices(values_and_groups):
    permutations = resampling.generate_permutations(*values_and_groups, 0, 2050)
    block_ranges = [permutations.get_block_range(i) for i in range(permutations.block_count)]
    assert block_ranges == [range(1024), range(1024, 2048), range(2048, 2050)]


def test_phenotype_resamples__index_zero_is_observed(values_and_groups):
    phenotype, group_indices = values_and_groups
    permutations = resampling.generate_permutations(phenotype, group_indices, 0, 2)
    resamples = resampling.PhenotypeResamples(phenotype, np.ones((1, 200), bool), permutations)
    actual = [resamples.get_phenotype(index) for index in range(3)]
    assert np.array_equal(actual, [phenotype, *permutations.generate_values(0, 2)])


def test_assign_folds__stratifies_by_case_status():
    held_out_masks = resampling.assign_folds(CASE_STATUS, 5, 0)
    assert (held_out_masks.sum(0) == 1).all()
    assert set(held_out_masks @ CASE_STATUS) == {8, 9}
    assert set(held_out_masks.sum(1)) == {40}


def test_generate_subsamples__selects_fraction_of_each_group():
    subsamples = resampling.generate_subsamples(CASE_STATUS.astype(np.int64), 0.85, 0, 9)
    indicators = subsamples.generate_values(0, 9).astype(int)
    assert set(indicators @ CASE_STATUS) == {37}
    assert set(indicators @ (1 - CASE_STATUS)) == {133}


def test_compute_tie_threshold__absorbs_only_rounding_error():
    assert 0.3 - 1e-9 < resampling.compute_tie_threshold(0.1 + 0.2) <= 0.3


def test_compute_permutation_p_values__counts_observed_phenotype():
    p_values = resampling.compute_permutation_p_values(np.array([0, 4, 99]), 99)
    assert p_values.tolist() == [0.01, 0.05, 1]
