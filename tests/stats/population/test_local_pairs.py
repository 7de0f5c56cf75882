"""The LD window, the families of combinations, and their sizes."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from amdr_dask.stats.population import ld
from amdr_dask.stats.population.local_pairs import GenomeMap, Locality
from tests.random_data import generate_genotypes

MEGABASE = 1_000_000


def create_map(chromosomes, positions, factor_indices=()):
    levels = [("a", "b") * (index in factor_indices) for index in range(len(positions))]
    variants = pd.DataFrame({"chrom": chromosomes, "pos": positions, "levels": levels})
    return GenomeMap.from_variants(variants)


@pytest.mark.parametrize("window", [MEGABASE, 4 * MEGABASE])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_count_distant_combinations__matches_enumeration(order, window):
    rng = np.random.default_rng(order)
    chromosomes, positions = rng.choice(["1", "2", ""], 20), rng.integers(14, size=20) * 500_000
    genome_map = replace(create_map(chromosomes, positions), window=window)
    members = np.sort(rng.choice(20, 16, replace=False))

    def is_local(i, j):
        is_mapped = chromosomes[i] == chromosomes[j] != "" and min(positions[[i, j]]) > 0
        return is_mapped and abs(positions[i] - positions[j]) <= window

    rows = list(combinations(members, order))
    expected = [any(is_local(*pair) for pair in combinations(row, 2)) for row in rows]
    assert genome_map.is_within_window(np.array(rows)).tolist() == expected
    assert 0 < genome_map.count_distant_combinations(members, order) == expected.count(False)
    assert genome_map.count_distant_combinations(members[:0], order) == 0


@pytest.mark.parametrize("background", [0, 0.05])
@pytest.mark.parametrize(("ld_range", "expected"), [(0.3, 1), (2, 2), (7, 8)])
def test_estimate_window__doubles_while_r_squared_exceeds_background(
    background, ld_range, expected
):
    genome_map = create_map(["1"] * 300 + ["2"] * 300, np.tile(1 + np.arange(300) * 100_000, 2))

    def compute_r_squared(pairs):
        distances = np.ptp(genome_map.coordinates[pairs], axis=1)
        return background + 0.05 * (distances <= ld_range * MEGABASE)

    estimated = genome_map.estimate_window(np.arange(0, 600, 3), compute_r_squared)
    assert estimated.window == expected * MEGABASE


def test_estimate_window__is_minimum_without_positions():
    genome_map = create_map([""] * 50, [0] * 50)
    estimated = genome_map.estimate_window(np.arange(50), lambda pairs: np.ones(len(pairs)))
    assert estimated.window == MEGABASE


@pytest.mark.parametrize(
    ("chromosomes", "positions", "factor_indices", "expected"),
    [
        (["1", "1", "1"], [1, 2, 3], (), [Locality.WITHIN_WINDOW] * 2),
        (["1", "1", "1"], [1, 5 * MEGABASE, 9 * MEGABASE], (), [Locality.IN_LD, Locality.DISTAL]),
        (["1", "2", "3"], [1, 1, 1], (), [Locality.DISTAL] * 2),
        (["", "", ""], [0, 0, 0], (), [Locality.IN_LD, Locality.DISTAL]),
        (["1", "", ""], [1, 0, 0], (1,), [Locality.DISTAL] * 2),
    ],
)
def test_classify_combinations__uses_window_then_r_squared(
    chromosomes, positions, factor_indices, expected
):
    """Variants 0 and 1 are in LD, and variant 2 is independent."""
    rng = np.random.default_rng(0)
    genotypes = generate_genotypes(rng, 3, 600, 0.02, (0.3, 0.5))
    genotypes[1, :400] = genotypes[0, :400]
    pairs, case_status = np.array([[0, 1], [0, 2]]), rng.integers(2, size=600, dtype=np.int8)
    genome_map = create_map(chromosomes, positions, factor_indices)
    localities = genome_map.classify_combinations(pairs, genotypes, pairs, case_status)
    assert localities.tolist() == expected


def test_compute_shared_r_squared__requires_same_sign_in_both_classes_and_significance():
    rng = np.random.default_rng(1)
    genotypes, case_status = generate_genotypes(rng, 3, 600, 0, (0.4, 0.5)), np.int8([0, 1] * 300)
    genotypes[1, :400] = genotypes[0, :400]
    genotypes[2] = np.where(case_status, genotypes[0], 2 - genotypes[0])
    expected = min(np.corrcoef(genotypes[:2, status::2])[0, 1] ** 2 for status in (0, 1))
    pairs = np.array([[0, 1], [0, 2]])
    assert ld.compute_shared_r_squared(genotypes, pairs, case_status) == pytest.approx(
        [expected, 0]
    )
    assert not ld.compute_shared_r_squared(genotypes[:, :20], pairs, case_status[:20]).any()
