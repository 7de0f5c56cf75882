"""Strata depend on the covariates, and never on the case status of held-out samples."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.errors import InputError
from amdr_dask.stats.clustering import compute_kmeans_boundaries
from amdr_dask.stats.null_models.strata import assign_strata, fit_logistic_regression


def generate_samples(sample_count=1000, seed=0):
    """Return the generator, a mask of the higher-risk one of two ancestries, and case status."""
    rng = np.random.default_rng(seed)
    ancestry_mask = rng.random(sample_count) < 0.43
    case_status = (rng.random(sample_count) < 0.3 + 0.3 * ancestry_mask).astype(np.int8)
    return rng, ancestry_mask, case_status


def assign_full_data_strata(covariates, case_status):
    return assign_strata(covariates, case_status, np.ones(len(case_status), bool))


def test_assign_strata__one_stratum_without_varying_covariates():
    _, _, case_status = generate_samples()
    constant = pd.DataFrame({"age": np.ones(1000), "site": pd.Categorical(["x"] * 1000)})
    for covariates in (pd.DataFrame(), pd.DataFrame(index=range(1000)), constant):
        assert assign_full_data_strata(covariates, case_status).tolist() == [0] * 1000


def test_assign_strata__cross_classification_ignores_training_mask():
    rng, ancestry_mask, case_status = generate_samples()
    sites = rng.integers(3, size=1000)
    covariates = pd.DataFrame(
        {"ancestry": pd.Categorical(ancestry_mask), "site": pd.Categorical(sites, [0, 7, 1, 2])}
    )
    for training_mask in (np.ones(1000, bool), ancestry_mask):
        strata = assign_strata(covariates, case_status, training_mask)
        assert np.array_equal(strata, 3 * ancestry_mask + sites)


@pytest.mark.parametrize(("sample_count", "stratum_count"), [(200, 5), (1000, 10), (20_000, 20)])
def test_assign_strata__separates_ancestries(sample_count, stratum_count):
    rng, ancestry_mask, case_status = generate_samples(sample_count)
    covariates = pd.DataFrame({"pc": ancestry_mask + rng.normal(0, 0.05, sample_count)})
    strata = assign_full_data_strata(covariates, case_status)
    assert strata.max() + 1 == stratum_count
    assert set(strata[ancestry_mask]).isdisjoint(strata[~ancestry_mask])


@given(st.integers(0, 99), st.sampled_from([6, 30, 70, 500]), st.booleans())
def test_assign_strata__degenerate_covariates_and_held_out_status(seed, sample_count, is_separated):
    rng, ancestry_mask, case_status = generate_samples(sample_count, seed)
    ages = rng.normal(size=sample_count) + 50 * case_status * is_separated
    sites = pd.Categorical(
        np.where(case_status & ancestry_mask, 99, rng.integers(30, size=sample_count))
    )
    covariates = pd.DataFrame(
        {"age": ages, "scaled_age": 365e6 * ages, "site": sites, "duplicate_site": sites}
    )
    training_mask = np.arange(sample_count) % 5 > 0
    strata = assign_strata(covariates, case_status, training_mask)
    assert np.bincount(strata[training_mask]).min() >= min(20, training_mask.sum())
    assert set(strata) == set(strata[training_mask])
    flipped_status = np.where(training_mask, case_status, 1 - case_status)
    assert np.array_equal(assign_strata(covariates, flipped_status, training_mask), strata)


def test_assign_strata__merges_excess_categories_by_risk():
    rng, ancestry_mask, case_status = generate_samples(10_000)
    sites = pd.Categorical(rng.integers(15, size=10_000) + 15 * ancestry_mask)
    strata = assign_full_data_strata(pd.DataFrame({"site": sites}), case_status)
    assert strata.max() < 20
    assert strata[~ancestry_mask].max() < strata[ancestry_mask].min()


def test_assign_strata__rejects_identifier_column():
    _, _, case_status = generate_samples(1001)
    with pytest.raises(InputError, match="id has 1,001 categories"):
        assign_full_data_strata(pd.DataFrame({"id": pd.Categorical(range(1001))}), case_status)


def test_assign_strata__case_only_countries_in_asthma_data(public_data):
    table = pd.read_csv(public_data / "asthma/asthma.csv").dropna(subset=["bmi", "smoke"])
    covariates = table[["country", "gender", "age", "bmi", "smoke"]].astype(
        {"country": "category", "gender": "category"}
    )
    strata = assign_full_data_strata(covariates, table.casecontrol.to_numpy(np.int8))
    assert strata.max() == 14
    assert set(strata[table.country.isin(["Belgium", "Estonia"])]) == {14}


def test_fit_logistic_regression__matches_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    rng, ancestry_mask, case_status = generate_samples()
    design_matrix = np.column_stack([np.ones(1000), ancestry_mask, rng.normal(size=1000)])
    model = LogisticRegression(C=100, fit_intercept=False, tol=1e-10)
    (expected,) = model.fit(design_matrix, case_status).coef_
    assert fit_logistic_regression(design_matrix, case_status) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_compute_kmeans_boundaries__matches_exhaustive_search(seed):
    values = np.sort(np.random.default_rng(seed).exponential(size=100))
    _, expected_offsets = min(
        (sum(len(cluster) * cluster.var() for cluster in np.split(values, offsets)), offsets)
        for offsets in itertools.combinations(range(20, 81), 2)
        if offsets[1] - offsets[0] >= 20
    )
    assert tuple(np.searchsorted(values, compute_kmeans_boundaries(values, 3))) == expected_offsets
