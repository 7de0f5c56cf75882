"""Tests of `GenotypeSubset` on a store with several chunks."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.io.genotype_subset import GenotypeSubset
from tests.io.studies import create_study, load_store, write_bed


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    "index_range",
    [range(20), range(3, 19), range(19, 20)],
    ids=["variants and factor", "variants", "factor"],
)
def test_genotype_subset__reads_and_counts(index_range, tmp_path):
    study = create_study(variant_count=40, missing_rate=0.2)
    store = load_store(write_bed(study, tmp_path), tmp_path)
    sample_indices, variant_indices = np.arange(1, 61, 3), np.arange(2, 40, 2)
    factor_codes = np.arange(20) % 4 - 1
    factors = pd.DataFrame({"site": pd.Categorical.from_codes(factor_codes, list("abc"))})
    subset = GenotypeSubset.from_factors(store, sample_indices, variant_indices, factors)
    indices = np.array(index_range)
    genotypes = study.genotypes[variant_indices][:, sample_indices]
    expected = np.vstack([genotypes, factor_codes])[indices]

    assert (len(subset), store.chunk_size) == (20, 16)
    assert subset.read_genotypes(indices).tolist() == expected.tolist()
    genotype_counts, sample_missing_counts = subset.count_genotypes(indices)
    assert genotype_counts.tolist() == (expected[..., None] == [0, 1, 2, -1]).sum(axis=1).tolist()
    assert sample_missing_counts.tolist() == (expected[indices < 19] < 0).sum(axis=0).tolist()
