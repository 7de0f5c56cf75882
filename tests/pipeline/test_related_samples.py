"""--king-cutoff, against PLINK 2."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from amdr_dask import InputError
from amdr_dask.pipeline import related_samples
from amdr_dask.stats.population import kinship
from tests.io import studies
from tests.pipeline.filtered_studies import (
    add_errors,
    create_dataset,
    filter_genotypes,
    simulate_genotypes,
    simulate_sibships,
)


def test_apply_filters__king_cutoff_matches_plink2(tmp_path, monkeypatch):
    monkeypatch.setattr(related_samples, "SAMPLES_PER_BLOCK", 25)
    monkeypatch.setattr(related_samples, "VARIANTS_PER_BATCH", 700)
    rng = np.random.default_rng(0)
    genotypes = add_errors(rng, simulate_sibships(rng, 20, 3, 1500), 0, 0.05)[
        :, rng.permutation(60)
    ]
    study = replace(studies.create_study(60, 1500), genotypes=genotypes)
    flags = "--make-king-table", "--king-cutoff", 0.125, "--out", tmp_path / "plink"
    studies.run_tool("plink2", "--vcf", studies.write_vcf(study, tmp_path), *flags)

    table = pd.read_table(tmp_path / "plink.kin0")
    rows, columns = (table[name].str[1:].astype(int) for name in ("#IID1", "IID2"))
    matrix = kinship.compute_kinship((batch, batch) for batch in np.split(genotypes, 3))
    np.testing.assert_allclose(matrix[rows, columns], table["KINSHIP"], atol=1e-6)

    result = filter_genotypes(create_dataset(genotypes), tmp_path, king_cutoff=0.125)
    retained = result.samples.store_indices
    assert len(retained) == len(pd.read_table(tmp_path / "plink.king.cutoff.in.id")) == 20
    assert np.triu(matrix[np.ix_(retained, retained)], 1).max() <= 0.125
    assert set(result.samples.dropped_samples["reason"]) == {"kinship above --king-cutoff 0.125"}


def test_select_unrelated_samples__drops_shared_relative_and_lower_call_rate():
    pairs = np.array([[0, 1], [0, 2], [3, 4], [5, 6], [5, 7], [6, 7]])
    retained_mask = kinship.select_unrelated_samples(pairs, np.array([0, 9, 9, 2, 1, 3, 1, 2, 9]))
    assert np.flatnonzero(retained_mask).tolist() == [1, 2, 4, 6, 8]


def test_apply_filters__king_cutoff_requires_autosomes(tmp_path):
    dataset = create_dataset(simulate_genotypes(np.random.default_rng(0), 5, 40), chromosomes="X")
    with pytest.raises(InputError, match="requires autosomal variants"):
        filter_genotypes(dataset, tmp_path, chr=("X",), king_cutoff=0.1)
