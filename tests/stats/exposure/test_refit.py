"""The refit and the screen of --interaction, against statsmodels and lifelines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.special import expit

from amdr_dask.errors import InputError
from amdr_dask.stats.exposure.model import ExposureModel
from amdr_dask.stats.exposure.refit import ExposureRefitModel
from amdr_dask.stats.exposure.sandwich import compute_sandwich_parts
from amdr_dask.stats.exposure.screen import ExposureScreen
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from amdr_dask.stats.regression.fitting import RegressionData
from amdr_dask.stats.regression.nested_tests import compute_test_p_values
from workflows.exposure_scenarios import simulate_ancestry

SAMPLE_COUNT = 600


def simulate_study(phenotype_type, level_count=0, seed=0):
    """Return a phenotype, its columns and a variant with missing calls. `age` is a confounder."""
    rng = np.random.default_rng(seed)
    age, exposure = rng.standard_normal((2, SAMPLE_COUNT))
    exposure = 2 * exposure + age
    if level_count:
        exposure = pd.qcut(exposure, level_count, labels=False)
    genotypes = rng.binomial(2, 0.3, SAMPLE_COUNT).astype(np.int8)
    predictor = 0.3 * age + 0.2 * genotypes * exposure
    if phenotype_type is PhenotypeType.BINARY:
        phenotype = Phenotype(phenotype_type, (rng.random(SAMPLE_COUNT) < expit(predictor)) * 1.0)
    elif phenotype_type is PhenotypeType.QUANTITATIVE:
        phenotype = Phenotype(phenotype_type, rng.normal(predictor, 1.2**exposure))
    else:
        events = (rng.random(SAMPLE_COUNT) < 0.7) * 1.0
        times = rng.exponential(size=SAMPLE_COUNT) ** 1.2**exposure * np.exp(-predictor)
        phenotype = Phenotype(phenotype_type, events, times)
    genotypes[rng.random(SAMPLE_COUNT) < 0.05] = -1
    exposure = pd.Categorical(exposure) if level_count else exposure
    return phenotype, pd.DataFrame({"age": age, "exposure": exposure}), genotypes


def fit_reference(phenotype, matrix):
    """Return the coefficients, and their model-based and robust standard errors."""
    if phenotype.type is PhenotypeType.SURVIVAL:
        table = pd.DataFrame(matrix).rename(columns=str)
        table = table.assign(time=phenotype.times, event=phenotype.values)
        fits = [
            CoxPHFitter().fit(table, "time", "event", robust=is_robust)
            for is_robust in (False, True)
        ]
        return fits[0].params_.to_numpy(), np.array([fit.standard_errors_ for fit in fits])
    matrix = sm.add_constant(matrix)
    if phenotype.is_binary:
        model, robust_type = sm.GLM(phenotype.values, matrix, sm.families.Binomial()), "HC0"
    else:
        model, robust_type = sm.OLS(phenotype.values, matrix), "HC3"
    fits = [model.fit(cov_type=name) for name in ("nonrobust", robust_type)]
    return fits[0].params, np.array([fit.bse for fit in fits])


def refit_variant(phenotype, columns, genotypes):
    model = ExposureModel.fit_phenotype(phenotype, columns, "exposure")
    return model, ExposureRefitModel.from_model(model).refit_variant(genotypes)


@pytest.mark.parametrize("level_count", [0, 2])
@pytest.mark.parametrize("phenotype_type", PhenotypeType)
def test_refit_variant__beta_and_se_match_reference(phenotype_type, level_count):
    phenotype, columns, genotypes = simulate_study(phenotype_type, level_count)
    model, result = refit_variant(phenotype, columns, genotypes)
    age, exposure = columns.to_numpy(float).T
    spline_count = len(model.covariate_terms.nonlinear)
    terms = [*model.design.blocks[3 : 3 + spline_count], age, exposure, age * exposure]
    terms += [] if level_count else [exposure**2]
    terms += [genotypes, genotypes == 1, genotypes * age, genotypes * exposure]
    is_called = genotypes >= 0
    betas, standard_errors = fit_reference(phenotype[is_called], np.column_stack(terms)[is_called])
    expected = betas[-1], standard_errors[:, -1].max()
    assert result.estimates[0] / model.exposure_scale == pytest.approx(expected, rel=2e-3)


def test_refit_variant__level_effects_are_the_slopes_within_levels():
    phenotype, columns, genotypes = simulate_study(PhenotypeType.QUANTITATIVE, 4)
    codes = columns["exposure"].cat.codes.to_numpy()
    genotypes = np.where(codes == 1, 0, genotypes.clip(max=1)).astype(np.int8)
    _, result = refit_variant(phenotype, columns[["exposure"]], genotypes)
    masks = [(codes == level) & (genotypes >= 0) for level in (0, 2, 3)]
    expected = [np.polyfit(genotypes[mask], phenotype.values[mask], 1)[0] for mask in masks]
    assert result.estimates[[1, 3, 4], 0] == pytest.approx(expected)
    assert np.isnan(result.estimates[2]).all()
    assert result.test.df == 2


@pytest.mark.parametrize("phenotype_type", PhenotypeType)
@pytest.mark.parametrize("carrier_count", [0, 1])
def test_refit_variant__fewer_than_two_carriers_have_no_test(phenotype_type, carrier_count):
    phenotype, columns, _ = simulate_study(phenotype_type)
    genotypes = (np.arange(SAMPLE_COUNT) < carrier_count).astype(np.int8)
    _, result = refit_variant(phenotype, columns, genotypes)
    assert compute_test_p_values([result.test], 1.0) == 1
    assert np.isnan(result.estimates).all()


def test_refit_variant__one_outlier_is_not_significant():
    phenotype, columns, genotypes = simulate_study(PhenotypeType.QUANTITATIVE)
    values = np.random.default_rng(1).standard_normal(SAMPLE_COUNT)
    values[0], genotypes[0], columns.loc[0, "exposure"] = 100, 2, 4
    _, result = refit_variant(Phenotype(phenotype.type, values), columns, genotypes)
    assert result.test.likelihood_ratio > 8  # The classical statistic.
    assert result.test.statistic < 2


def test_refit_variant__rank_transform_does_not_create_an_interaction():
    """The normal scores compress the additive effect of the variant where the exposure is high."""
    rng = np.random.default_rng(0)
    genotypes, exposure = rng.binomial(2, 0.4, 2000).astype(np.int8), rng.lognormal(size=2000)
    values = rng.normal(2 * genotypes + 2 * exposure)
    phenotype = Phenotype(PhenotypeType.QUANTITATIVE, values, uses_rank_transform=True)
    columns = pd.DataFrame({"exposure": exposure})
    scores = Phenotype(phenotype.type, phenotype.analyzed_values)
    assert refit_variant(scores, columns, genotypes)[1].test.statistic > 20
    assert refit_variant(phenotype, columns, genotypes)[1].test.statistic < 4


def test_refit_variant__effects_that_depend_on_ancestry_are_not_interactions():
    rng = np.random.default_rng(0)
    study = simulate_ancestry(rng)
    phenotype = study.sample_phenotype(rng, PhenotypeType.QUANTITATIVE)
    max_statistics = []
    for columns in study.columns, study.columns.drop(columns="ancestry"):
        model = ExposureModel.fit_phenotype(phenotype, columns, "exposure")
        results = map(ExposureRefitModel.from_model(model).refit_variant, study.genotypes.T[:40])
        max_statistics.append(max(result.test.statistic for result in results))
    assert max_statistics[0] < 11 < 25 < max_statistics[1]


def test_compute_sandwich_parts__tied_times_match_the_cox_kernel():
    phenotype, columns, _ = simulate_study(PhenotypeType.SURVIVAL)
    phenotype = Phenotype(phenotype.type, phenotype.values, phenotype.times.round(1))
    order = np.argsort(-phenotype.times)
    data = RegressionData.from_samples(columns.to_numpy()[order], phenotype[order])
    fit = data.fit_model(data.covariates @ [0.1, -0.1], max_iterations=1)
    information, scores = compute_sandwich_parts(data, fit)
    statistic = scores.sum(0) @ np.linalg.solve(information, scores.sum(0))
    assert statistic == pytest.approx(fit.compute_score_test(2)[0])


@pytest.mark.parametrize("level_count", [0, 3])
@pytest.mark.parametrize("phenotype_type", PhenotypeType)
def test_screen__approximates_the_refit(phenotype_type, level_count):
    phenotype, columns, causal = simulate_study(phenotype_type, level_count)
    rng = np.random.default_rng(1)
    frequencies = expit(np.linspace(0, 1, 20)[:, None] * columns["age"].to_numpy() - 1)
    genotypes = np.vstack([causal, rng.binomial(2, frequencies)]).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < 0.1] = -1
    if level_count:
        genotypes[-1, columns["exposure"] == 1] = 0
    model = ExposureModel.fit_phenotype(phenotype, columns, "exposure")
    statistics, _, df = ExposureScreen.from_model(model).compute_statistics(genotypes).T
    tests = [ExposureRefitModel.from_model(model).refit_variant(row).test for row in genotypes]
    assert df.tolist() == [test.df for test in tests]
    assert np.sqrt(statistics) == pytest.approx(np.sqrt([t.statistic for t in tests]), abs=0.7)


def test_screen__an_extreme_exposure_does_not_hide_an_interaction():
    phenotype, columns, genotypes = simulate_study(PhenotypeType.QUANTITATIVE)
    columns.loc[0, "exposure"], genotypes[0] = 200, 2
    model, result = refit_variant(phenotype, columns, genotypes)
    statistic = ExposureScreen.from_model(model).compute_statistics(genotypes[None])[0, 0]
    assert statistic > 0.8 * result.test.statistic > 5


def test_fit_phenotype__rejects_an_exposure_that_the_covariates_determine():
    phenotype, columns, _ = simulate_study(PhenotypeType.BINARY)
    columns["dose"] = 3 * columns["exposure"] + 1
    with pytest.raises(InputError, match=r"--interaction exposure .* covariates \(age, dose\)"):
        ExposureModel.fit_phenotype(phenotype, columns, "exposure")


def test_fit_phenotype__rejects_too_many_levels():
    phenotype, columns, _ = simulate_study(PhenotypeType.QUANTITATIVE)
    columns["exposure"] = pd.Categorical(np.arange(SAMPLE_COUNT) % 33)
    with pytest.raises(InputError, match="--interaction exposure has 33 levels"):
        ExposureModel.fit_phenotype(phenotype, columns, "exposure")
