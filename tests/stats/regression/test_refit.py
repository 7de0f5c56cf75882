"""A refit equals statsmodels on the same design, and handles separation and nonconvergence."""

from functools import reduce
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from amdr_dask.stats.phenotype import Phenotype
from amdr_dask.stats.regression.design import fit_covariate_design
from amdr_dask.stats.regression.fitting import RegressionData
from amdr_dask.stats.regression.nested_tests import NestedTest
from amdr_dask.stats.regression.refit import RefitModel
from tests.random_data import generate_case_status, generate_genotypes

SAMPLE_COUNT = 1200


def create_model(case_status, covariates=None, training_mask=None):
    mask = np.ones(len(case_status), bool) if training_mask is None else training_mask
    covariates = pd.DataFrame(covariates, range(len(mask)))[mask]
    design, _ = fit_covariate_design(covariates, Phenotype.from_case_status(case_status[mask]))
    return RefitModel.from_design(design, covariates, mask)


def build_factor_terms(genotypes, max_order):
    """Return the products of the genotype indicators of up to `max_order` rows of `genotypes`."""
    indicators = [np.eye(3)[row][:, 1:] for row in genotypes]

    def multiply_columns(left, right):
        return (left[:, :, None] * right[:, None]).reshape(len(left), -1)

    return [
        reduce(multiply_columns, indicator_subset)
        for size in range(1, max_order + 1)
        for indicator_subset in combinations(indicators, size)
    ]


def compare_models(case_status, reduced_terms, full_terms):
    """Return statsmodels' score and likelihood-ratio statistics and df, and the full fit."""
    reduced, full = (
        GLM(case_status, np.column_stack([np.ones(len(case_status)), *terms]), Binomial()).fit(
            tol=1e-11
        )
        for terms in (reduced_terms, full_terms)
    )
    parameters = np.linalg.lstsq(full.model.exog, reduced.model.exog @ reduced.params)[0]
    gradient, hessian = full.model.score(parameters), full.model.hessian(parameters)
    score = -gradient @ np.linalg.solve(hessian, gradient)
    return (score, reduced.deviance - full.deviance, full.df_model - reduced.df_model), full


def assert_pair_matches_statsmodels(result, genotypes, case_status, terms):
    """`terms` are the null model's columns, for all samples."""
    is_called = (genotypes >= 0).all(0)
    genotypes, case_status = genotypes[:, is_called], case_status[is_called]
    terms = [term[is_called] for term in terms]
    reduced = [*terms, *build_factor_terms(genotypes, 1)]
    expected, _ = compare_models(case_status, reduced, [*terms, *build_factor_terms(genotypes, 2)])
    assert result.genotypic[:3] == pytest.approx(expected, abs=2e-3)
    expected, fit = compare_models(case_status, reduced, [*reduced, genotypes.prod(0)])
    assert result.additive[:3] == pytest.approx(expected, abs=2e-3)
    assert (result.beta, result.standard_error) == pytest.approx(
        (fit.params[-1], fit.bse[-1]), abs=1e-4
    )
    # A logistic model with an intercept has the dispersion 1, apart from sampling error.
    assert result.additive.dispersion == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("missing_rate", [0, 0.1])
@pytest.mark.parametrize("names", [[], ["site"], ["age", "site"], ["exposure", "age"]])
def test_refit_combination__matches_statsmodels(names, missing_rate):
    rng = np.random.default_rng(0)
    genotypes = generate_genotypes(rng, 2, SAMPLE_COUNT, 0, (0.35, 0.5))
    age, exposure = rng.normal([[50], [0]], [[9], [1]], (2, SAMPLE_COUNT))
    site = rng.integers(3, size=SAMPLE_COUNT)
    log_odds = 0.4 * genotypes.prod(0) + 0.05 * (age - 50) + 0.5 * (site + exposure**2) - 1
    case_status = generate_case_status(rng, 0.4, log_odds)
    genotypes[rng.random(genotypes.shape) < missing_rate] = -1
    scores = ndtri((exposure.argsort().argsort() + 0.5) / SAMPLE_COUNT)
    knots = np.quantile(scores, [1 / 3, 2 / 3])[:, None]
    spline = [exposure, scores, scores**2, scores**3, *(scores - knots).clip(0) ** 3]
    terms = {"age": age, "site": np.eye(3)[site][:, 1:], "exposure": np.column_stack(spline)}
    covariates = {"age": age, "site": pd.Categorical(site), "exposure": exposure}
    model = create_model(case_status, {name: covariates[name] for name in names})
    assert_pair_matches_statsmodels(
        model.refit_combination(genotypes), genotypes, case_status, [terms[name] for name in names]
    )


@pytest.mark.parametrize("level_count", [2, 3])
def test_refit_combination__adds_products_with_confounder(level_count):
    """The effect of variant 0 depends on ancestry, with which only variant 1 correlates."""
    rng = np.random.default_rng(1)
    ancestry = rng.integers(level_count, size=3000)
    frequencies = [np.full(3000, 0.4), np.linspace(0.15, 0.85, level_count)[ancestry]]
    genotypes = rng.binomial(2, frequencies).astype(np.int8)
    slopes = np.linspace(-0.8, 0.8, level_count)[ancestry]
    case_status = generate_case_status(rng, 0.5, slopes * (genotypes[0] - 0.8))
    model = create_model(case_status, {"ancestry": pd.Categorical(ancestry)})
    result = model.refit_combination(genotypes)
    # With two levels, a variant's mean by level spans the same columns as the level's indicator.
    means = [(np.bincount(ancestry, row) / np.bincount(ancestry))[ancestry] for row in genotypes]
    terms = [np.eye(level_count)[ancestry][:, 1:], genotypes[0] * means[1], genotypes[1] * means[0]]
    assert_pair_matches_statsmodels(result, genotypes, case_status, terms)
    unadjusted = create_model(case_status).refit_combination(genotypes)
    assert result.additive.statistic < 6 and unadjusted.additive.statistic > 30


def test_refit_combination__triple_matches_statsmodels():
    rng = np.random.default_rng(2)
    genotypes = generate_genotypes(rng, 3, 2000, 0.03, (0.45, 0.55))
    age = rng.normal(size=2000)
    case_status = generate_case_status(rng, 0.4, 0.5 * age + 0.6 * (genotypes.sum(0) % 2))
    result = create_model(case_status, {"age": age}).refit_combination(genotypes)
    is_called = (genotypes >= 0).all(0)
    genotypes, case_status, age = genotypes[:, is_called], case_status[is_called], age[is_called]
    reduced_terms = [
        build_factor_terms(genotypes, 2),
        *(build_factor_terms(np.delete(genotypes, variant, 0), 2) for variant in range(3)),
    ]
    all_terms = [age, *build_factor_terms(genotypes, 3)]
    for test, terms in zip([result.genotypic, *result.gains], reduced_terms, strict=True):
        expected, _ = compare_models(case_status, [age, *terms], all_terms)
        assert test[:3] == pytest.approx(expected, abs=2e-3)
    assert np.isnan(result.beta)


def test_refit_combination__ignores_held_out_samples_and_level_with_one_class():
    rng = np.random.default_rng(3)
    genotypes = generate_genotypes(rng, 2, SAMPLE_COUNT, 0.02, (0.35, 0.5))
    case_status = generate_case_status(rng, 0.4, 0.4 * genotypes.prod(0))
    site = rng.integers(3, size=SAMPLE_COUNT)
    case_status[site == 2] = 1
    training_mask = rng.random(SAMPLE_COUNT) < 0.8
    model = create_model(case_status, {"site": pd.Categorical(site)}, training_mask)
    is_used = training_mask & (site < 2)
    assert_pair_matches_statsmodels(
        model.refit_combination(genotypes),
        genotypes[:, is_used],
        case_status[is_used],
        [site[is_used]],
    )


def test_refit_combination__cell_without_cases_retains_its_statistic():
    rng = np.random.default_rng(4)
    genotypes = generate_genotypes(rng, 2, SAMPLE_COUNT, 0, (0.45, 0.55))
    case_status = generate_case_status(rng, 0.5, -50.0 * (genotypes == 2).all(0))
    result = create_model(case_status).refit_combination(genotypes)
    terms = build_factor_terms(genotypes, 1), build_factor_terms(genotypes, 2)
    expected, _ = compare_models(case_status, *terms)
    assert result.genotypic[:3] == pytest.approx(expected, abs=2e-3)
    assert result.genotypic.statistic > 30 and np.isfinite(result.beta)


def test_refit_combination__diverging_beta_is_nan():
    rng = np.random.default_rng(5)
    genotypes = rng.integers(2, size=(2, 400), dtype=np.int8)
    case_status = generate_case_status(rng, 0.5, -50.0 * genotypes.prod(0))
    result = create_model(case_status).refit_combination(genotypes)
    assert np.isnan(result.beta) and np.isnan(result.standard_error)
    assert result.genotypic.df == 1 and result.additive.statistic > 20


@pytest.mark.parametrize("iteration_limit", [1, 2])
def test_refit_combination__nonconvergence_gives_nan(monkeypatch, iteration_limit):
    rng = np.random.default_rng(6)
    genotypes = generate_genotypes(rng, 2, SAMPLE_COUNT, 0, (0.4, 0.5))
    model = create_model(generate_case_status(rng, 0.3, 1.0 * genotypes.prod(0)))
    monkeypatch.setattr(RegressionData.fit_model, "__defaults__", (None, iteration_limit))
    result = model.refit_combination(genotypes)
    assert np.isnan([result.genotypic.statistic, result.additive.statistic, result.beta]).all()


@pytest.mark.parametrize("covariate_names", [[], ["age"]])
@pytest.mark.parametrize("scenario", ["no jointly called sample", "duplicate variant"])
def test_refit_combination__inestimable_interaction_has_no_df(scenario, covariate_names):
    rng = np.random.default_rng(7)
    genotypes = generate_genotypes(rng, 1, 200, 0, (0.4, 0.5)).repeat(2, 0)
    if scenario == "no jointly called sample":
        genotypes[0, :100] = genotypes[1, 100:] = -1
    covariates = {name: rng.normal(size=200) for name in covariate_names}
    model = create_model(rng.integers(2, size=200, dtype=np.int8), covariates)
    result = model.refit_combination(genotypes)
    assert (result.genotypic.df, result.additive.df) == (0, 0) and np.isnan(result.beta)


@pytest.mark.parametrize(
    ("test", "expected"),
    [(NestedTest(8, 6, 1, 0.5), 6), (NestedTest(4, 6, 1, 2), 2), (NestedTest(1, -1e-9, 1, 1), 0)],
)
def test_nested_test__statistic_is_reduced_one_over_dispersion(test, expected):
    assert test.statistic == expected
