"""The samples and genotypes of a simulated study have the distributions that its options set."""

import itertools

import numpy as np
import pytest

from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation import study as study_module
from amdr_dask.simulation.penetrance import compute_cell_frequencies
from amdr_dask.simulation.study import simulate_study


def simulate_genotypes(**options):
    study = simulate_study(SimulationOptions(**options))
    return study, np.concatenate(list(study.generate_genotype_chunks()))


def get_variant_indices(study, variant_ids):
    return [study.variant_ids.index(variant_id) for variant_id in variant_ids]


def compute_odds_ratio(exposure, case_status):
    case_rate, control_rate = exposure[case_status == 1].mean(), exposure[case_status == 0].mean()
    return case_rate / (1 - case_rate) / (control_rate / (1 - control_rate))


@pytest.mark.parametrize(
    ("scenario", "combine_risks"),
    [
        ("heterogeneous", lambda first, second: 0.7 * first + 0.3 * second),
        ("additive", lambda first, second: 1 - (1 - first) * (1 - second)),
    ],
)
def test_simulate_study__cell_counts_match_penetrance(scenario, combine_risks):
    study, genotypes = simulate_genotypes(
        cases=30_000, controls=20_000, scenario=scenario, mixture=0.7, heritability=0.2
    )
    truth = study.build_truth()
    first_table, second_table = (np.array(model["penetrance"]) for model in truth["models"])
    risks = combine_risks(first_table[:, :, None, None], second_table)
    cell_frequencies = compute_cell_frequencies(0.25, 4)
    causal_indices = get_variant_indices(study, np.ravel(truth["interactions"]))
    cell_indices = np.ravel_multi_index(genotypes[causal_indices], risks.shape)

    assert truth["prevalence"] == pytest.approx(np.sum(cell_frequencies * risks))
    for case_status, class_size, likelihoods in ((1, 30_000, risks), (0, 20_000, 1 - risks)):
        observed = np.bincount(
            cell_indices[study.samples.phenotype.case_status == case_status], minlength=81
        )
        joint_probabilities = (cell_frequencies * likelihoods).ravel()
        expected = class_size * joint_probabilities / joint_probabilities.sum()
        assert observed.sum() == class_size
        assert np.all(np.abs(observed - expected) < 4.5 * np.sqrt(expected + 1))


def test_simulate_study__only_main_effects_have_odds_ratio():
    study, genotypes = simulate_genotypes(
        cases=20_000,
        controls=20_000,
        model="null",
        prevalence=0.01,
        main_effects=3,
        odds_ratio=1.5,
        maf=(0.2, 0.5),
    )
    expected = np.ones(20)
    expected[get_variant_indices(study, study.build_truth()["main_effects"])] = 1.5
    observed = [
        compute_odds_ratio(row / 2, study.samples.phenotype.case_status) for row in genotypes
    ]
    assert observed == pytest.approx(list(expected), rel=0.06)


def test_generate_genotype_chunks__genotype_frequencies_and_missing_fraction():
    study, genotypes = simulate_genotypes(
        cases=5000, controls=5001, variants=300, maf=(0.1, 0.3), missing=0.1
    )
    maf = study.allele_frequencies[0]
    assert np.mean(genotypes == -1) == pytest.approx(0.1, abs=0.001)
    assert 0.1 <= maf.min() < 0.11
    assert 0.29 < maf.max() <= 0.3
    assert np.mean(genotypes == 1, 1) == pytest.approx(0.9 * 2 * maf * (1 - maf), abs=0.025)
    assert np.mean(genotypes == 2, 1) == pytest.approx(0.9 * maf**2, abs=0.015)


def test_generate_genotype_chunks__ld_decays_within_blocks_only(monkeypatch):
    monkeypatch.setattr(study_module, "GENOTYPES_PER_CHUNK", 100_000)
    _, genotypes = simulate_genotypes(
        cases=5000, controls=5000, variants=23, linked=4, linkage=0.8, model=1
    )
    indices = np.arange(23)
    is_same_block = indices // 4 == indices[:, None] // 4
    expected = 0.8 ** np.abs(indices - indices[:, None]) * is_same_block
    assert np.corrcoef(genotypes) == pytest.approx(expected, abs=0.05)


def test_simulate_study__ancestries_differ_in_frequency_and_risk():
    study, genotypes = simulate_genotypes(
        cases=4000, controls=4000, variants=200, model="null", prevalence=0.01, ancestries=(43, 57)
    )
    is_ancestry_b, case_status = study.ancestry == "B", study.samples.phenotype.case_status
    frequencies = study.allele_frequencies
    assert is_ancestry_b[case_status == 0].mean() == pytest.approx(0.57, abs=0.03)
    assert compute_odds_ratio(is_ancestry_b, case_status) == pytest.approx(3, rel=0.15)
    for expected, sample_mask in zip(frequencies, (~is_ancestry_b, is_ancestry_b), strict=True):
        assert genotypes[:, sample_mask].mean(1) / 2 == pytest.approx(expected, abs=0.03)
    means = frequencies.mean(0)
    fst = np.sum(np.diff(frequencies, axis=0) ** 2) / np.sum(2 * means * (1 - means))
    assert fst == pytest.approx(0.1, abs=0.03)


def test_simulate_study__frequency_is_linear_in_admixture_fraction():
    study, genotypes = simulate_genotypes(cases=4000, controls=4000, variants=50, admixture=True)
    slopes = np.polyfit(study.ancestry, genotypes.T / 2, 1)[0]
    expected = study.allele_frequencies[1] - study.allele_frequencies[0]
    assert slopes == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("variant_count", "block_size"), [(104, 1), (200_000, 1), (50_000, 7)])
def test_compute_loci__causal_variants_exceed_minimum_distance(variant_count, block_size):
    options = SimulationOptions(
        variants=variant_count, linked=block_size, main_effects=100, scenario="additive"
    )
    study = simulate_study(options)
    chromosomes, positions = study.compute_loci()
    assert set(chromosomes) == set(range(22))
    assert positions.min() > 0
    assert np.all(np.diff(chromosomes * 2**31 + positions) > 0)
    for i, j in itertools.combinations(study.causal_variant_indices, 2):
        assert chromosomes[i] != chromosomes[j] or abs(positions[i] - positions[j]) > 1_000_000
