"""The terms that enter the null model, and the risk strata that represent it in the screen."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import Phenotype
from amdr_dask.stats.regression.design import fit_covariate_design, select_main_effects
from amdr_dask.stats.regression.risk_strata import assign_risk_strata
from tests.random_data import generate_case_status, generate_genotypes


def test_fit_covariate_design__names_collinear_and_nonlinear_covariates():
    rng = np.random.default_rng(0)
    age, exposure = rng.normal(size=(2, 1500))
    site = rng.integers(3, size=1500)
    case_status = generate_case_status(rng, 0.3, 0.5 * age + 0.6 * exposure**2)
    independent = pd.DataFrame({"age": age, "exposure": exposure, "site": pd.Categorical(site)})
    covariates = independent.assign(
        birth_year=2000 - 10 * age, region=pd.Categorical(site > 0), batch=0.1
    )
    design, terms = fit_covariate_design(covariates, Phenotype.from_case_status(case_status))
    assert (terms.collinear, terms.nonlinear) == (["birth_year", "region", "batch"], ["exposure"])
    expected, _ = fit_covariate_design(independent, Phenotype.from_case_status(case_status))
    assert design.fit.predictor == pytest.approx(expected.fit.predictor)


@pytest.mark.parametrize("seed", range(4))
def test_fit_covariate_design__fits_skewed_covariate(seed):
    """The spline of a log-normal covariate fits about as well as its logarithm, the true term."""
    rng = np.random.default_rng(seed)
    logarithms = rng.normal(size=3000)
    case_status = generate_case_status(rng, 0.4, logarithms)
    skewed, expected = (
        fit_covariate_design(
            pd.DataFrame({"marker": values}), Phenotype.from_case_status(case_status)
        )[0].fit
        for values in (np.exp(2 * logarithms), logarithms)
    )
    assert skewed.has_converged and skewed.deviance < expected.deviance + 30


@pytest.mark.parametrize("encoding", ["categorical", "continuous", "nonlinear"])
def test_fit_covariate_design__rejects_complete_separation(encoding):
    values = np.random.default_rng(1).normal(size=300)
    case_status = np.int8(np.abs(values) > 0.7 if encoding == "nonlinear" else values > 0)
    column = pd.Categorical(case_status) if encoding == "categorical" else values
    with pytest.raises(InputError, match=r"\(marker\) separate the cases"):
        fit_covariate_design(
            pd.DataFrame({"marker": column}), Phenotype.from_case_status(case_status)
        )


def test_build_refit_matrix__covariate_with_many_levels_is_one_column():
    rng = np.random.default_rng(2)
    centres = np.arange(2000) % 40
    case_status = generate_case_status(rng, 0.5, rng.normal(0, 0.5, 40)[centres])
    design, _ = fit_covariate_design(
        pd.DataFrame({"centre": pd.Categorical(centres)}), Phenotype.from_case_status(case_status)
    )
    (column,) = design.build_refit_matrix().T
    assert design.fit.predictor - column == pytest.approx(design.fit.predictor[0])


def test_select_main_effects__selects_causal_variants_but_not_their_proxies():
    rng = np.random.default_rng(3)
    genotypes = generate_genotypes(rng, 30, 2000, 0, (0.3, 0.5))
    genotypes[1] = np.where(rng.random(2000) < 0.7, genotypes[0], genotypes[1])
    genotypes[2] = genotypes[0]
    case_status = generate_case_status(rng, 0.3, 0.9 * genotypes[0] - 0.5 * genotypes[9])
    genotypes[9, :100] = -1
    design, _ = fit_covariate_design(
        pd.DataFrame(index=range(2000)), Phenotype.from_case_status(case_status)
    )
    assert select_main_effects(design, genotypes, 1e-4)[1] == [0, 9]
    assert select_main_effects(design, genotypes[:0], 1e-4)[1] == []


@pytest.mark.parametrize(("deviation", "expected_count"), [(0, 1), (0.2, 1), (0.45, 2), (2, 4)])
def test_assign_risk_strata__count_grows_with_spread_of_risks(deviation, expected_count):
    risks = expit(np.sort(np.random.default_rng(4).normal(-1, deviation, 2000)))
    strata, grouping_error = assign_risk_strata(risks)
    assert np.unique(strata).tolist() == list(range(expected_count))
    assert (np.diff(strata) >= 0).all()
    errors = risks - (np.bincount(strata, risks) / np.bincount(strata))[strata]
    expected_error = (errors**2).mean() / (risks * (1 - risks)).mean()
    assert grouping_error == pytest.approx(expected_error, rel=0.25, abs=1e-9)
