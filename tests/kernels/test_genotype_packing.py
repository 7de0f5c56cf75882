"""Packing preserves genotypes, and the counting kernels match the reference implementation."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.array_types import MISSING_GENOTYPE
from amdr_dask.kernels.genotype_packing import count_genotypes, pack_block, unpack_lanes
from amdr_dask.stats.tables import build_contingency_tables
from tests import reference
from tests.random_data import generate_genotypes

SEEDS = st.integers(0, 2**32)


@given(SEEDS, st.sampled_from([1, 33, 512]), st.sampled_from([1, 255, 256, 257, 600]))
def test_unpack_lanes__inverts_pack_block(seed, variant_count, sample_count):
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, variant_count, sample_count, missing_rate=0.1)
    code_to_genotype = np.int8([[*rng.permutation(3), MISSING_GENOTYPE] for _ in genotypes])
    variant_indices = rng.permutation(variant_count)
    matrix = pack_block(genotypes, variant_indices, code_to_genotype[variant_indices])
    unpacked = np.full_like(genotypes, 9)
    unpack_lanes(matrix, np.arange(variant_count), variant_indices, code_to_genotype, unpacked)
    np.testing.assert_array_equal(unpacked, genotypes)


def test_count_genotypes__counts_by_variant_and_accumulates_by_sample():
    genotypes = np.int8([[0, 1, 1, 2, 2, 2], [-1, -1, 0, 0, 0, 1], [-1, 2, 2, 2, 2, 2]])
    genotype_counts, sample_missing_counts = np.empty((3, 4), np.int64), np.ones(6, np.int64)
    count_genotypes(genotypes, genotype_counts, sample_missing_counts)
    assert genotype_counts.tolist() == [[1, 2, 3, 0], [3, 1, 0, 2], [0, 0, 5, 1]]
    assert sample_missing_counts.tolist() == [3, 2, 1, 1, 1, 1]


@given(SEEDS, st.integers(1, 5))
def test_count_table_cells__matches_reference(seed, order):
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, 6, 200, missing_rate=0.1)
    case_status = rng.integers(2, size=200, dtype=np.int8)
    strata, combinations = rng.integers(-1, 3, size=200), rng.integers(6, size=(4, order))
    expected = [
        reference.build_contingency_table(genotypes[combination], case_status, strata)
        for combination in combinations
    ]
    actual = build_contingency_tables(genotypes, combinations, case_status, strata)
    np.testing.assert_array_equal(actual, expected)
