"""Linear and Cox refits agree with statsmodels and lifelines on the same design."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.stats import f, kurtosis, norm, rankdata

from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from amdr_dask.stats.regression import linear_refit
from amdr_dask.stats.regression.design import fit_covariate_design
from amdr_dask.stats.regression.linear_refit import LinearRefitModel
from amdr_dask.stats.regression.nested_tests import combine_nested_tests, compute_test_p_values
from amdr_dask.stats.regression.refit import RefitModel
from tests.random_data import generate_genotypes, generate_phenotype

SAMPLE_COUNT = 600


def generate_study(phenotype_type, seed, decimals=6):
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, 2, SAMPLE_COUNT, 0.03, (0.3, 0.5))
    age = rng.normal(size=SAMPLE_COUNT)
    predictor = 0.5 * age + 0.3 * genotypes.clip(0).prod(0)
    phenotype = generate_phenotype(rng, phenotype_type, predictor, decimals=decimals)
    return genotypes, phenotype, pd.DataFrame({"age": age})


def refit_pair(model_class, genotypes, phenotype, covariates):
    """Return the refit, the called samples, and their lower-order and product columns."""
    design, _ = fit_covariate_design(covariates, phenotype)
    model = model_class.from_design(design, covariates[[]], np.ones(len(phenotype), bool))
    is_called = genotypes.min(0) >= 0
    first, second = (row[is_called, None] == [1, 2] for row in genotypes)
    lower = np.hstack([np.hstack(design.blocks)[is_called], first, second])
    products = (first[:, :, None] * second[:, None]).reshape(-1, 4)
    return model.refit_combination(genotypes), is_called, lower, products * 1.0


def compute_reference_f_tests(values, cells, lower, products):
    """Return the p-values of the genotypic and the additive test, with the documented weights."""
    frame = pd.DataFrame({"cell": cells, "residual": sm.OLS(values, lower).fit().resid})
    own = frame.groupby("cell")["residual"].agg(["var", "count"])
    own["df"], own["squares"] = own["count"] - 1, own["var"] * (own["count"] - 1)
    pooled, product = own["squares"].sum() / own["df"].sum(), 1.0
    for levels in np.divmod(own.index, 3):
        sums = own.groupby(levels).transform("sum")
        product *= (sums["squares"] / pooled + 10) / (sums["df"] + 10)
    ratios = np.maximum(np.maximum(own["var"] / pooled, product), own["count"] < 20)
    deviations = frame["residual"] - frame.groupby("cell")["residual"].transform("mean")
    margins = np.sqrt(max(kurtosis(deviations), 0) / own["df"])
    ratios = np.maximum(ratios, np.minimum(ratios + margins, 1))
    weights = 1 / ratios[cells].to_numpy()
    residual_df = len(values) - np.linalg.matrix_rank(np.hstack([lower, products]))
    reduced, p_values = sm.WLS(values, lower, weights).fit(), []
    for terms in products, products @ [[1], [2], [2], [4]]:
        gain = reduced.ssr - sm.WLS(values, np.hstack([lower, terms]), weights).fit().ssr
        statistic = gain / terms.shape[1] / (own["squares"].sum() / residual_df)
        p_values.append(f.sf(statistic, terms.shape[1], residual_df))
    return p_values


def transform_to_normal(values):
    return norm.ppf((rankdata(values) - 0.5) / len(values))


def combine_by_simes(p_values):
    return min(2 * min(p_values), max(p_values))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("uses_rank_transform", [False, True])
def test_linear_refit__matches_statsmodels(monkeypatch, seed, uses_rank_transform):
    monkeypatch.setattr(linear_refit, "MIN_NORMAL_CELL_SIZE", 0)
    genotypes, phenotype, covariates = generate_study("quantitative", seed)
    phenotype = replace(phenotype, uses_rank_transform=uses_rank_transform)
    result, is_called, lower, products = refit_pair(
        LinearRefitModel, genotypes, phenotype, covariates
    )
    raw_values, cells = phenotype.values[is_called], ([3, 1] @ genotypes)[is_called]
    responses = [raw_values]
    if uses_rank_transform:
        raw_residuals = sm.OLS(raw_values, lower).fit().resid
        responses = (
            transform_to_normal(phenotype.values)[is_called],
            transform_to_normal(raw_residuals),
        )
    regression = sm.OLS(responses[0], np.column_stack([lower, products @ [1, 2, 2, 4]]))
    fits = regression.fit(), regression.fit(cov_type="HC1")
    assert result.beta == pytest.approx(fits[0].params[-1], rel=1e-7)
    assert result.standard_error == pytest.approx(max(fit.bse[-1] for fit in fits), rel=1e-7)
    expected = max(
        (compute_reference_f_tests(values, cells, lower, products) for values in responses),
        key=combine_by_simes,
    )
    p_values = compute_test_p_values([result.genotypic, result.additive], 1.0)
    assert p_values == pytest.approx(expected, rel=1e-5)
    expected_raw = combine_by_simes(compute_reference_f_tests(raw_values, cells, lower, products))
    assert combine_nested_tests([result.raw_tests], 1.0) == pytest.approx(expected_raw, rel=1e-5)


@pytest.mark.parametrize("cell_size", [1, 3, 8])
def test_linear_refit__raw_test_separates_outlier_from_shifted_cell(cell_size):
    """An outlier falls into the cell with probability `cell_size / SAMPLE_COUNT`."""
    genotypes, phenotype, covariates = generate_study("quantitative", 0)
    genotypes, values = genotypes.clip(0, 1), np.random.default_rng(0).normal(size=SAMPLE_COUNT)
    genotypes[0, :200], genotypes[1, :cell_size], genotypes[1, 200:260] = 2, 2, 2
    p_values = []
    for shifts in [12.0], np.full(cell_size, 2.5):
        shifted = values + np.pad(shifts, (0, SAMPLE_COUNT - len(shifts)))
        raw = replace(phenotype, values=shifted, uses_rank_transform=False)
        result = refit_pair(LinearRefitModel, genotypes, raw, covariates)[0]
        p_values.append(combine_nested_tests([result.raw_tests], 1.0)[0])
    assert p_values[0] > cell_size / SAMPLE_COUNT / 10
    assert cell_size < 8 or p_values[1] < 1e-5


def test_linear_refit__tied_phenotype_keeps_level_of_single_variant_test():
    rng = np.random.default_rng(0)
    values = (rng.random(500) < 0.05) * rng.lognormal(size=500)
    covariates = pd.DataFrame(index=range(500))
    design, _ = fit_covariate_design(
        covariates, Phenotype(PhenotypeType.QUANTITATIVE, values, None, True)
    )
    model = LinearRefitModel.from_design(design, covariates, np.ones(500, bool))
    genotypes = generate_genotypes(rng, 1500, 500, 0, (0.2, 0.5))
    tests = [model.refit_combination(row[None]).genotypic for row in genotypes]
    assert 10 < (compute_test_p_values(tests, 1.0) < 0.05).sum() < 60  # 75 is nominal.


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_linear_refit__tests_do_not_depend_on_units(scale):
    genotypes, phenotype, covariates = generate_study("quantitative", 0)
    results = []
    for values in phenotype.values, (phenotype.values + 1000) * scale:
        raw = replace(phenotype, values=values, uses_rank_transform=False)
        results.append(refit_pair(LinearRefitModel, genotypes, raw, covariates)[0])
    assert results[1].genotypic == pytest.approx(results[0].genotypic, rel=1e-6)
    assert results[1].beta == pytest.approx(results[0].beta * scale, rel=1e-6, abs=0)


@pytest.mark.parametrize("decimals", [6, 1, 0])
def test_cox_refit__matches_lifelines_with_efron_ties(decimals):
    genotypes, phenotype, covariates = generate_study("survival", decimals, decimals)
    result, is_called, lower, products = refit_pair(RefitModel, genotypes, phenotype, covariates)
    outcomes = {"time": phenotype.times[is_called], "event": phenotype.values[is_called]}
    reduced, additive, full = (
        CoxPHFitter().fit(
            pd.DataFrame(np.column_stack([lower[:, 1:], terms]))
            .rename(columns=str)
            .assign(**outcomes),
            "time",
            "event",
            fit_options={"precision": 1e-10, "r_precision": 1e-14},
        )
        for terms in (products[:, :0], products @ [1, 2, 2, 4], products)
    )
    assert result.beta == pytest.approx(additive.params_.iloc[-1], abs=1e-4)
    assert result.standard_error == pytest.approx(additive.standard_errors_.iloc[-1], rel=1e-4)
    for test, fit, df in (result.additive, additive, 1), (result.genotypic, full, 4):
        expected = 2 * (fit.log_likelihood_ - reduced.log_likelihood_)
        assert (test.likelihood_ratio, test.df) == pytest.approx((expected, df), abs=1e-4)


def test_cox_refit__cell_without_events_keeps_its_test():
    genotypes, phenotype, covariates = generate_study("survival", 0)
    genotypes = genotypes.clip(0, 1)
    phenotype = replace(phenotype, values=phenotype.values * (genotypes.sum(0) < 2))
    result = refit_pair(RefitModel, genotypes, phenotype, covariates)[0]
    assert result.genotypic.df == 1 and result.genotypic.statistic > 50
    assert np.isnan(result.beta)


@pytest.mark.parametrize("phenotype_type", ["quantitative", "survival"])
def test_fit_covariate_design__rejects_copy_of_phenotype(phenotype_type):
    _, phenotype, covariates = generate_study(phenotype_type, 0)
    covariates["copy"] = 12 * (phenotype.values if phenotype.times is None else phenotype.times)
    with pytest.raises(InputError, match=r"covariates \(age, copy\) determine the phenotype"):
        fit_covariate_design(covariates, phenotype)
