"""Quantitative and survival traits have the heritability, effects and censoring of the options."""

import json

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation.study import simulate_study


def simulate_trait(trait, **options):
    """Return the samples and the truth of a study."""
    study = simulate_study(SimulationOptions(trait=trait, **options))
    return study.samples, study.build_truth()


def compute_explained_fraction(values, genotypes):
    """Return the fraction of the variance of `values` that is between the cells of `genotypes`."""
    cell_indices = np.ravel_multi_index(genotypes, [3] * len(genotypes))
    cell_means = np.bincount(cell_indices, values) / np.bincount(cell_indices).clip(1)
    return cell_means[cell_indices].var() / values.var()


def build_design(samples, truth):
    """Return the columns: true cell effect, two main-effect genotypes, and ancestry."""
    genotypes = samples.causal_genotypes
    cell_effects = np.array(truth["models"][0]["effects"])[tuple(genotypes[:2])]
    return np.column_stack([cell_effects, *genotypes[2:], samples.ancestry_fractions])


@pytest.mark.parametrize("trait", ["quantitative", "survival"])
@pytest.mark.parametrize(
    ("options", "expected_fractions"),
    [
        ({"order": 3}, [0.3]),
        ({"model": 6, "main_effects": 5, "effect_size": 0.5}, [0.3]),
        ({"admixture": True, "ancestry_effect_size": 3}, [0.3]),
        ({"scenario": "additive", "ancestries": (1, 3), "ancestry_effect_size": -2}, [0.3, 0.3]),
        ({"scenario": "heterogeneous", "mixture": 0.7}, [0.3 * 0.7**2, 0.3 * 0.3**2]),
    ],
)
def test_draw_samples__realized_heritability(trait, options, expected_fractions):
    samples, truth = simulate_trait(trait, samples=50_000, heritability=0.3, censoring=0, **options)
    phenotype = samples.phenotype
    values = np.log(phenotype.times) if trait == "survival" else phenotype.values
    order = truth["settings"]["order"]
    fractions = [
        compute_explained_fraction(values, samples.causal_genotypes[index * order :][:order])
        for index in range(len(truth["interactions"]))
    ]
    assert fractions == pytest.approx(expected_fractions, abs=0.015)
    assert values.var() == pytest.approx(truth["variance"], rel=0.04)


def test_draw_samples__pure_model_has_no_marginal_effects():
    samples, _ = simulate_trait("quantitative", samples=20_000, order=3, heritability=0.5)
    for rows in ([0, 1], [0, 2], [1, 2]):
        genotypes = samples.causal_genotypes[rows]
        assert compute_explained_fraction(samples.phenotype.values, genotypes) < 0.002


def test_draw_samples__linear_coefficients_equal_truth():
    samples, truth = simulate_trait(
        "quantitative", samples=30_000, main_effects=2, effect_size=-0.3, ancestries=(1, 1)
    )
    design = np.column_stack([build_design(samples, truth), np.ones(30_000)])
    coefficients = np.linalg.lstsq(design, samples.phenotype.values, rcond=None)[0]
    assert coefficients[:4] == pytest.approx([1, -0.3, -0.3, 0.5], abs=0.05)
    assert (truth["effect_size"], truth["ancestry_effect_size"]) == (-0.3, 0.5)


def test_draw_samples__log_hazard_ratios_equal_truth_under_censoring():
    samples, truth = simulate_trait(
        "survival",
        samples=8000,
        heritability=0.3,
        main_effects=2,
        effect_size=np.log(1.5),
        maf=(0.3, 0.5),
        ancestries=(1, 1),
        censoring=0.5,
    )
    phenotype = samples.phenotype
    fit = PHReg(phenotype.times, build_design(samples, truth), phenotype.values).fit()
    assert fit.params == pytest.approx([1, np.log(1.5), np.log(1.5), 0.5], abs=0.08)


@pytest.mark.parametrize(("censoring", "event_count"), [(0, 40), (0.25, 30), (0.99, 1)])
def test_draw_samples__censored_fraction_is_exact(censoring, event_count):
    samples, _ = simulate_trait("survival", samples=40, censoring=censoring)
    assert samples.phenotype.values.sum() == event_count


@pytest.mark.parametrize("trait", ["binary", "quantitative", "survival"])
def test_build_truth__settings_reproduce_study(trait):
    samples, truth = simulate_trait(trait, seed=3)
    assert truth.get("trait", "binary") == trait
    options = SimulationOptions.from_keywords(json.loads(json.dumps(truth["settings"])))
    np.testing.assert_array_equal(
        simulate_study(options).samples.phenotype.values, samples.phenotype.values
    )
