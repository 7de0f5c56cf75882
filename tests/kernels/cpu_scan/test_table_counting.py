"""The tables of the counting kernel match the reference implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.search.backends.cpu.sample_layout import SAMPLE_CHUNK_SIZE, SampleLayout
from amdr_dask.stats.resampling import assign_folds
from tests import reference
from tests.kernels.cpu_scan.kernel_driver import count_tables
from tests.random_data import generate_genotypes

BOUNDARY_SIZES = [4, 8, 16, 32, 64, 256, 512, 4096, 32768, 65536, 131072]
BOUNDARY_SIZES += [SAMPLE_CHUNK_SIZE, 2 * SAMPLE_CHUNK_SIZE]


def assert_tables_match_reference(rng, genotypes, layout, order, phenotypes=None):
    """Count random prefixes, and compare the last table and 25 random ones with the reference."""
    prefix_length = order - 1 if phenotypes is None else order
    prefix_count = 9 if prefix_length == 2 else 6
    prefixes = rng.integers(min(len(genotypes), 3), size=(prefix_count, prefix_length))
    prefixes = prefixes[np.lexsort(prefixes.T[::-1])]
    tables = count_tables(genotypes, layout, prefixes, phenotypes)
    lane_count = len(genotypes if phenotypes is None else phenotypes)
    assert set(tables) == set(np.ndindex(prefix_count, len(layout.held_out_partitions), lane_count))

    keys = list(tables)
    for key in [keys[-1], *(keys[i] for i in rng.integers(len(keys), size=25))]:
        prefix_index, training_set_index, lane_index = key
        if phenotypes is None:
            combination, case_status = [*prefixes[prefix_index], lane_index], layout.case_status
        else:
            combination, case_status = prefixes[prefix_index], phenotypes[lane_index]
        # Training set 0 is the full data.
        sample_mask = ~layout.held_out_masks[training_set_index - 1] if training_set_index else None
        expected = reference.build_contingency_table(
            genotypes[combination], case_status, layout.strata, sample_mask
        )
        np.testing.assert_array_equal(tables[key], expected)


@pytest.mark.parametrize("phenotypes_in_lanes", [False, True])
@pytest.mark.parametrize("order", [2, 3, 4, 5])
@given(
    seed=st.integers(0, 2**32),
    sample_count=st.integers(8, 700),
    missing_rate=st.sampled_from([0, 0.03, 0.6]),
    stratum_count=st.integers(1, 3),
    resampling=st.sampled_from(["none", "folds", "subsamples"]),
)
def test_count_and_screen_tables__matches_reference(
    order, phenotypes_in_lanes, seed, sample_count, missing_rate, stratum_count, resampling
):
    rng = np.random.default_rng(seed)
    variant_count = rng.choice([1, 31, 33, 70] if order > 3 else [5, 512])
    genotypes = generate_genotypes(rng, variant_count, sample_count, missing_rate, (0, 1))
    case_status = rng.integers(2, size=sample_count, dtype=np.int8)
    held_out_masks = {
        "none": None,
        "folds": assign_folds(case_status, 3, seed),
        "subsamples": rng.random((2, sample_count)) < 0.2,
    }[resampling]
    min_stratum = -1 if stratum_count == 3 else 0  # Stratum -1 excludes a sample.
    strata = rng.integers(min_stratum, stratum_count, size=sample_count)
    layout = SampleLayout(case_status, strata, held_out_masks)
    phenotypes = None
    if phenotypes_in_lanes:
        lane_count = rng.choice([1, 40] if order > 3 else [513, 1024])
        phenotypes = rng.integers(2, size=(lane_count, sample_count), dtype=np.int8)
        order -= seed % 2  # Phenotype lanes also support order 1.
    assert_tables_match_reference(rng, genotypes, layout, order, phenotypes)


@pytest.mark.parametrize(
    "case_count", [size + offset for size in BOUNDARY_SIZES for offset in (-1, 0, 1)]
)
def test_count_and_screen_tables__boundary_list_lengths(case_count):
    """Every case carries variants 0 and 1, so their carrier lists have `case_count` rows."""
    rng = np.random.default_rng(case_count)
    case_status = np.int8([1] * case_count + [0] * 3)
    genotypes = generate_genotypes(rng, 5, len(case_status), missing_rate=0.1 * (case_count % 2))
    genotypes[0], genotypes[1] = 1, 2
    layout = SampleLayout(case_status, np.zeros(len(case_status), np.int64))
    assert_tables_match_reference(rng, genotypes, layout, 2)
    assert_tables_match_reference(rng, genotypes, layout, 3)
    phenotypes = np.array([case_status, 1 - case_status, rng.permutation(case_status)])
    assert_tables_match_reference(rng, genotypes, layout, 2, phenotypes)
