"""ReliefF equals a reference implementation and scikit-rebate, independently of chunk sizes."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.stats import relieff


def compute_reference_distances(genotypes):
    compared_mask = (genotypes[:, :, None] >= 0) & (genotypes[:, None] >= 0)
    mismatch_counts = np.sum(compared_mask & (genotypes[:, :, None] != genotypes[:, None]), 0)
    distances = np.where(compared_mask.any(0), mismatch_counts / compared_mask.sum(0).clip(1), 2)
    np.fill_diagonal(distances, 0)
    return distances


def compute_reference_weights(genotypes, phenotype):
    distances = compute_reference_distances(genotypes)
    sample_indices = np.flatnonzero(phenotype >= 0)
    totals = np.array([Fraction(0)] * len(genotypes))
    for i in sample_indices:
        ranking = sorted(set(sample_indices) - {i}, key=lambda j: (distances[i, j], j))
        sample_genotypes = genotypes[:, [i]]
        for sign, case_status in ((-1, phenotype[i]), (1, 1 - phenotype[i])):
            neighbors = genotypes[:, [j for j in ranking if phenotype[j] == case_status][:10]]
            compared_mask = (neighbors >= 0) & (sample_genotypes >= 0)
            mismatch_mask = compared_mask & (neighbors != sample_genotypes)
            totals += [
                Fraction(sign * int(mismatch_count), int(max(compared_count, 1)))
                for mismatch_count, compared_count in zip(
                    mismatch_mask.sum(1), compared_mask.sum(1), strict=True
                )
            ]
    return (totals / len(sample_indices)).astype(float)


def generate_inputs(seed, variant_count, sample_count, missing_fraction):
    """Return genotypes and three phenotypes, each with at least one control and one case."""
    rng = np.random.default_rng(seed)
    genotypes = rng.binomial(2, 0.3, (variant_count, sample_count)).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < missing_fraction] = -1
    phenotypes = rng.choice([-1, 0, 1], (3, sample_count), p=[0.2, 0.55, 0.25]).astype(np.int8)
    phenotypes[:, :2] = 0, 1
    return genotypes, phenotypes


def run_relieff(genotypes, phenotypes):
    neighbor_ranking = relieff.rank_neighbors(relieff.compute_distances(genotypes))
    neighbors = relieff.find_nearest_neighbors(neighbor_ranking, phenotypes)
    return relieff.compute_weights(genotypes, neighbors, phenotypes)


def read_gametes_table(public_data, name):
    (path,) = (public_data / "gametes").glob(f"*{name}*")
    table = pd.read_table(path)
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy(np.int8)


def convert_to_genotypes(table):
    return table.fillna(-1).to_numpy(np.int8).T


@pytest.mark.parametrize(("variant_count", "sample_count"), [(7, 1025), (2100, 30)])
def test_compute_distances__matches_reference_across_tiles(variant_count, sample_count):
    genotypes, _ = generate_inputs(0, variant_count, sample_count, 0.3)
    expected = compute_reference_distances(genotypes)
    assert np.array_equal(relieff.compute_distances(genotypes), expected)


@given(
    st.integers(0, 99),
    st.sampled_from([1, 3, 33, 64, 65]),
    st.integers(2, 70),
    st.sampled_from([0, 0.1, 0.7]),
)
def test_compute_weights__matches_reference(seed, variant_count, sample_count, missing_fraction):
    genotypes, phenotypes = generate_inputs(seed, variant_count, sample_count, missing_fraction)
    expected = compute_reference_weights(genotypes, phenotypes[1])
    assert np.array_equal(run_relieff(genotypes, phenotypes[:2])[1], expected)


@pytest.mark.parametrize(
    "name", ["20atts_0.4H", "2_Way_20atts_0.1H", "1000atts", "missing", "Heterogeneity", "3_Way"]
)
def test_compute_weights__matches_scikit_rebate(public_data, monkeypatch, name):
    from skrebate import relieff as skrebate_relieff

    # scikit-rebate's sort resolves ties in a CPU-dependent order; a stable sort uses file order.
    overrides = {"argsort": lambda values: np.argsort(values, kind="stable")}
    monkeypatch.setattr(skrebate_relieff, "np", SimpleNamespace(**vars(np) | overrides))
    table, case_status = read_gametes_table(public_data, name)
    sample_slice = slice(None, None, 32 if name == "1000atts" else 8)
    table, case_status = table[sample_slice], case_status[sample_slice]
    model = skrebate_relieff.ReliefF(n_neighbors=10).fit(table.to_numpy(float), case_status)
    (actual,) = run_relieff(convert_to_genotypes(table), case_status[None])
    np.testing.assert_allclose(actual, model.feature_importances_, atol=1e-12)


def test_relieff__invariant_to_chunk_and_batch_sizes(monkeypatch):
    genotypes, phenotypes = generate_inputs(0, 700, 90, 0.05)
    expected_weights = run_relieff(genotypes, phenotypes)
    expected_indices = relieff.select_variants(genotypes, phenotypes, 50)
    monkeypatch.setattr(relieff, "ELEMENTS_PER_BATCH", 1)
    monkeypatch.setattr(relieff, "VARIANTS_PER_DISTANCE_CHUNK", 233)
    monkeypatch.setattr(relieff, "VARIANTS_PER_WEIGHT_CHUNK", 65)
    assert np.array_equal(run_relieff(genotypes, phenotypes), expected_weights)
    assert np.array_equal(relieff.select_variants(genotypes, phenotypes, 50), expected_indices)


@pytest.mark.parametrize("missing_fraction", [0, 0.6])
@pytest.mark.parametrize(
    ("use_turf", "retained_counts"),
    [(False, [5]), (True, [20, 18, *range(17, 4, -1)])],
    ids=["relieff", "turf"],
)
def test_select_variants__matches_reference(missing_fraction, use_turf, retained_counts):
    genotypes, phenotypes = generate_inputs(1, 22, 60, missing_fraction)
    genotypes[15] = genotypes[4]  # Tied weights.
    selections = relieff.select_variants(genotypes, phenotypes, 5, use_turf)
    for phenotype, actual in zip(phenotypes, selections, strict=True):
        expected = np.arange(22)
        for retained_count in retained_counts:
            weights = compute_reference_weights(genotypes[expected], phenotype)
            ranking = sorted(zip(-weights, expected, strict=True))
            expected = np.sort([variant_index for _, variant_index in ranking[:retained_count]])
        assert actual.tolist() == expected.tolist()


def test_select_variants__selected_count_exceeds_variant_count():
    genotypes, phenotypes = generate_inputs(0, 4, 30, 0)
    assert relieff.select_variants(genotypes, phenotypes, 9, True).tolist() == [[0, 1, 2, 3]] * 3


@pytest.mark.parametrize("use_turf", [False, True])
def test_select_variants__retains_both_heterogeneous_pairs(public_data, use_turf):
    table, case_status = read_gametes_table(public_data, "Heterogeneity")
    genotypes = convert_to_genotypes(table)
    (selected_indices,) = relieff.select_variants(genotypes, case_status[None], 6, use_turf)
    assert set(table.columns[selected_indices]) > {"M0P0", "M0P1", "M1P0", "M1P1"}
