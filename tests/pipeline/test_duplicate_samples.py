"""Duplicate samples are dropped, and distinct samples that match by chance are not."""

import numpy as np
import pytest

import amdr_dask
from amdr_dask.errors import InputError
from amdr_dask.pipeline.duplicate_samples import CONFLICT_REASON, DUPLICATE_REASON
from tests.pipeline.filtered_studies import (
    add_errors,
    create_dataset,
    filter_genotypes,
    get_dropped_samples,
    simulate_gametes,
    simulate_genotypes,
    simulate_sibships,
)


@pytest.mark.parametrize(
    ("variant_count", "error_rate", "missing_rate"),
    [(30, 0, 0), (200, 0.02, 0.05), (1100, 0.02, 0.25)],
)
def test_apply_filters__retains_one_of_each_sample_twice(
    tmp_path, variant_count, error_rate, missing_rate
):
    rng = np.random.default_rng(0)
    genotypes = np.tile(simulate_genotypes(rng, variant_count, 400), 2)
    genotypes = add_errors(rng, genotypes, error_rate, missing_rate)
    result = filter_genotypes(create_dataset(genotypes), tmp_path)
    indices, call_counts = result.samples.store_indices, (genotypes >= 0).sum(0)
    assert sorted(indices % 400) == list(range(400))
    assert (call_counts[indices] >= call_counts[(indices + 400) % 800]).all()
    assert set(result.genotype_counts.sum(1)) == {400}


def test_apply_filters__resolves_groups_from_variants_outside_extract(tmp_path):
    rng = np.random.default_rng(1)
    genotypes = simulate_sibships(rng, 20, 25, 400)
    genotypes[:, [2, 4, 7]] = genotypes[:, [0, 0, 6]]
    genotypes = add_errors(rng, genotypes, 0.01, 0)
    genotypes[0, [0, 4]] = -1
    (tmp_path / "extract").write_text("v0\nv1\n")
    result = filter_genotypes(create_dataset(genotypes), tmp_path, extract=tmp_path / "extract")
    expected = dict.fromkeys(["p0", "p4"], DUPLICATE_REASON)
    assert get_dropped_samples(result) == expected | {"p6": CONFLICT_REASON}


def test_apply_filters__finds_duplicate_among_divergent_populations(tmp_path):
    rng = np.random.default_rng(2)
    genotypes = np.hstack([simulate_genotypes(rng, 1000, 150, (0, 1)) for _ in range(2)])
    genotypes[:, 2] = genotypes[:, 0]
    result = filter_genotypes(create_dataset(add_errors(rng, genotypes, 0.02, 0)), tmp_path)
    assert get_dropped_samples(result) in [{"p0": DUPLICATE_REASON}, {"p2": DUPLICATE_REASON}]


def test_apply_filters__retains_one_discordant_twin_regardless_of_phenotype(tmp_path, caplog):
    """The cases come first in the file, and have the higher call rate."""
    genotypes = np.tile(simulate_genotypes(np.random.default_rng(5), 300, 400), 2)
    genotypes[0, 400:] = -1
    result = filter_genotypes(create_dataset(genotypes, np.repeat([1, 0], 400)), tmp_path)
    assert sorted(result.samples.store_indices % 400) == list(range(400))
    assert result.samples.phenotype.case_status.mean() == pytest.approx(0.5, abs=0.06)
    assert "--keep-duplicates" in caplog.text


@pytest.mark.parametrize(("keep_duplicates", "expected_count"), [(False, 1), (True, 5)])
def test_apply_filters__inbred_replicates(tmp_path, keep_duplicates, expected_count):
    strains = 2 * np.random.default_rng(6).integers(2, size=(300, 80), dtype=np.int8)
    dataset = create_dataset(strains.repeat(5, 1))
    result = filter_genotypes(dataset, tmp_path, keep_duplicates=keep_duplicates)
    assert np.bincount(result.samples.store_indices // 5).tolist() == [expected_count] * 80


def test_apply_filters__names_keep_duplicates_if_no_case_remains(tmp_path):
    genotypes = simulate_genotypes(np.random.default_rng(7), 300, 200)
    genotypes[:, 7] = genotypes[:, 6]
    dataset = create_dataset(genotypes, (np.arange(200) == 6).astype(int))
    with pytest.raises(InputError, match=r"All cases or all controls.*--keep-duplicates"):
        filter_genotypes(dataset, tmp_path)


def simulate_resampled_regions(rng, region_count):
    """Return regions in strong LD, each resampled independently from 300 samples."""
    sources = (
        sum(simulate_gametes(rng, 1, 41, 300, 0.05) for _ in "ab") for _ in range(region_count)
    )
    return np.vstack([source[:, rng.integers(300, size=4000)] for source in sources])


DISTINCT_SAMPLES = {
    "few_variants": lambda rng: simulate_genotypes(rng, 20, 3000),
    "rare_variants": lambda rng: simulate_genotypes(rng, 300, 1000, (0.001, 0.01)),
    "two_regions": lambda rng: simulate_resampled_regions(rng, 2),
    "four_regions": lambda rng: simulate_resampled_regions(rng, 4),
    "backcross": lambda rng: simulate_gametes(rng, 5, 100, 1000, 0.01),
    "siblings_in_one_region": lambda rng: simulate_sibships(rng, 300, 2, 1, 300),
    "siblings_at_60_variants": lambda rng: simulate_sibships(rng, 300, 2, 1, 60),
    "few_siblings_at_100_variants": lambda rng: simulate_sibships(rng, 500, 2, 1, 100)[
        :, np.r_[:60, 60:1000:2]
    ],
    "siblings_in_three_regions": lambda rng: simulate_sibships(rng, 100, 4, 3, 100),
    "large_sibships": lambda rng: simulate_sibships(rng, 20, 50, 60),
}


@pytest.mark.parametrize("name", DISTINCT_SAMPLES)
def test_apply_filters__retains_distinct_samples(tmp_path, name):
    genotypes = DISTINCT_SAMPLES[name](np.random.default_rng(3))
    assert get_dropped_samples(filter_genotypes(create_dataset(genotypes), tmp_path)) == {}


def test_scan__each_sample_twice_equals_each_sample_once(client):
    genotypes = simulate_genotypes(np.random.default_rng(4), 60, 200)
    dataset = create_dataset(np.tile(genotypes, 2))
    twice = amdr_dask.scan(dataset, client=client, top=3)
    dropped_indices = twice.dropped_samples["sample_id"].str[1:].astype(int)
    assert sorted(dropped_indices % 200) == list(range(200))
    retained_indices = np.setdiff1d(np.arange(400), dropped_indices)
    once = amdr_dask.scan(dataset.isel(samples=retained_indices), client=client, top=3)
    assert twice.main_effects.equals(once.main_effects)


@pytest.mark.parametrize("flags", [{"pheno_name": "days"}, {"survival_time": "days"}])
def test_apply_filters__duplicates_with_different_measurements(tmp_path, flags):
    genotypes = simulate_genotypes(np.random.default_rng(7), 300, 100)
    genotypes[:, [1, 3]] = genotypes[:, [0, 2]]
    dataset = create_dataset(genotypes, np.ones(100, int))
    dataset["sample_days"] = "samples", np.r_[5, np.arange(5, 104)]
    reasons = get_dropped_samples(filter_genotypes(dataset, tmp_path, **flags))
    assert {int(name[1:]) // 2: reason for name, reason in reasons.items()} == {
        0: DUPLICATE_REASON,
        1: CONFLICT_REASON,
    }
