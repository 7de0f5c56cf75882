"""LD sets match pairwise correlations, and clumping requires a one-to-one match."""

import numpy as np
import pytest

from amdr_dask.stats.population import ld
from tests.random_data import generate_genotypes


@pytest.mark.parametrize("variants_per_block", [2048, 7])
def test_find_variants_in_ld__matches_pairwise_correlation(monkeypatch, variants_per_block):
    monkeypatch.setattr(ld, "_VARIANTS_PER_BLOCK", variants_per_block)
    rng = np.random.default_rng(0)
    genotypes = np.repeat(generate_genotypes(rng, 6, 400, 0.0, (0.2, 0.8)), 8, 0)
    noise_mask = rng.random(genotypes.shape) < rng.uniform(0, 0.3, (48, 1))
    genotypes = np.where(noise_mask, rng.permuted(genotypes, axis=1), genotypes)
    genotypes[rng.random(genotypes.shape) < rng.uniform(0, 0.5, (48, 1))] = -1

    def compute_r_squared(pair):
        return np.corrcoef(pair[:, (pair >= 0).all(0)])[0, 1] ** 2

    expected = [
        {j for j in range(48) if compute_r_squared(genotypes[[i, j]]) > 0.5} for i in range(48)
    ]
    assert 1 < np.mean([len(ld_set) for ld_set in expected]) < 8
    assert ld.find_variants_in_ld(genotypes) == expected


def test_clump_combinations__requires_one_to_one_match():
    variants_in_ld = [{0, 1}, {0, 1}, {2, 3}, {2, 3}, {4}]
    combinations = np.array([[0, 2], [3, 1], [0, 1], [1, 4], [0, 4], [2, 3]])
    assert ld.clump_combinations(combinations, variants_in_ld).tolist() == [0, 0, 2, 3, 3, 5]
