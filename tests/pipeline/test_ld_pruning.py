"""--prune-r2, and the pruning of the variants of --pcs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from amdr_dask.execution.phase import SerialExecutor
from amdr_dask.pipeline import ld_pruning, variant_phase
from amdr_dask.pipeline.study import prepare_study
from amdr_dask.settings import AnalysisOptions, InputOptions
from tests.io import studies
from tests.pipeline.filtered_studies import (
    add_errors,
    create_dataset,
    filter_genotypes,
    simulate_gametes,
    simulate_genotypes,
)


@pytest.mark.parametrize("missing_rate", [0, 0.05])
def test_apply_filters__prune_r2_matches_reference(tmp_path, monkeypatch, missing_rate):
    monkeypatch.setattr(variant_phase, "MAX_GENOTYPES_PER_TASK", 4 * 300 * 150)
    monkeypatch.setattr(ld_pruning, "WINDOW_SIZE", 6)
    rng = np.random.default_rng(0)
    genotypes = sum(simulate_gametes(rng, 1, 320, 300, 0.03) for _ in "ab")
    genotypes = add_errors(rng, genotypes, 0, missing_rate)
    frame = pd.DataFrame(genotypes.T).where(genotypes.T >= 0)
    r_squared = np.minimum(frame[::2].corr(), frame[1::2].corr()).to_numpy() ** 2
    expected = []
    for index in range(320):
        window = [i for i in expected if index - i <= 6 and i // 203 == index // 203]
        if (r_squared[index, window] <= 0.3).all():
            expected.append(index)

    dataset = create_dataset(genotypes, chromosomes=["1"] * 203 + ["2"] * 117)
    order = rng.permutation(320)
    result = filter_genotypes(dataset.isel(variants=order), tmp_path, prune_r2=0.3)
    assert sorted(order[result.variant_indices]) == expected
    assert set(result.exclusion_reasons) == {"", "in LD above --prune-r2 0.3"}


def test_prune_variants__matches_plink2(tmp_path):
    rng = np.random.default_rng(1)
    genotypes = add_errors(rng, simulate_genotypes(rng, 60, 400).repeat(4, 0), 0.02, 0.03)
    study = replace(studies.create_study(400, 240), genotypes=genotypes)
    vcf_path = studies.write_vcf(study, tmp_path)
    flags = "--indep-pairwise", 200, 1, 0.3, "--out", tmp_path / "plink"
    studies.run_tool("plink2", "--vcf", vcf_path, *flags)
    store = studies.load_store(vcf_path, tmp_path)
    retained_mask = ld_pruning.prune_variants(
        SerialExecutor(), "prune", store, np.arange(240), np.arange(400), 0.3
    )
    # PLINK retains the most frequent variant of each block of 4, instead of the first.
    expected = [int(name[2:]) - 1 for name in (tmp_path / "plink.prune.in").read_text().split()]
    assert (np.flatnonzero(retained_mask) // 4).tolist() == [index // 4 for index in expected]


def test_apply_filters__prune_r2_retains_interacting_and_insignificant_pairs(tmp_path):
    rng = np.random.default_rng(2)
    genotypes = simulate_genotypes(rng, 20, 200, (0.5, 0.5))
    genotypes[1] = np.where(np.arange(200) % 2, genotypes[0], 2 - genotypes[0])
    genotypes[3] = 2 - genotypes[2]
    result = filter_genotypes(create_dataset(genotypes), tmp_path, prune_r2=0.0)
    assert np.flatnonzero(result.exclusion_reasons != "").tolist() == [3]


@pytest.mark.parametrize("as_published", [False, True])
def test_prepare_study__components_ignore_ld_block_unless_as_published(tmp_path, as_published):
    rng = np.random.default_rng(3)
    ancestry = np.arange(300) >= 150
    frequencies = 0.4 + rng.choice([-0.1, 0.1], (200, 1)) * np.where(ancestry, 1, -1)
    block = simulate_genotypes(rng, 1, 300, (0.4, 0.4))
    genotypes = np.vstack([rng.binomial(2, frequencies), block.repeat(60, 0)]).astype(np.int8)
    study = prepare_study(
        studies.load_store(create_dataset(genotypes), tmp_path),
        InputOptions(pcs=1),
        AnalysisOptions(as_published=as_published),
        SerialExecutor(),
        str(tmp_path),
    )
    expected = block[0] if as_published else ancestry
    assert abs(np.corrcoef(study.samples.covariates["genotype PC1"], expected)[0, 1]) > 0.9
