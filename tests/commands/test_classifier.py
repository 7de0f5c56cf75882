"""`AMDRClassifier` follows the scikit-learn interface, and its scores equal those of `run`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import VarianceThreshold
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import amdr_dask
from amdr_dask import AMDRClassifier


@pytest.fixture(scope="module")
def dataset():
    return amdr_dask.simulate(variants=8, heritability=0.3, missing=0.02).dataset


@pytest.fixture(scope="module")
def features(dataset):
    """Allele counts with NaN for a missing genotype, after a constant first column."""
    counts = dataset["call_genotype"].sum("ploidy").to_pandas().T
    counts = counts.where(counts >= 0).set_axis(dataset["variant_id"].values, axis=1)
    return pd.concat([pd.DataFrame({"constant": 1}, counts.index), counts], axis=1)


@pytest.fixture(scope="module")
def case_status(dataset):
    return dataset["sample_phenotype"].values


def test_classifier__scores_equal_run(dataset, features, case_status):
    result = amdr_dask.run(dataset, cv=0, top=3)
    labels = np.where(case_status, "positive", "negative")
    classifier = pickle.loads(pickle.dumps(AMDRClassifier().fit(features, labels)))
    scores = result.risk_scores["score"].to_numpy()
    assert classifier.risk_score(features).tolist() == scores.tolist()
    assert (scores == result.model.cutoff).any()
    assert ((classifier.predict(features) == "positive") == (scores >= result.model.cutoff)).all()
    model_ids = [variant.id for variant in result.model.variants]
    assert features.columns[classifier.columns_].tolist() == model_ids


def test_classifier__clone_preserves_parameters():
    classifier = clone(AMDRClassifier(3, fdr=0.1).set_params(seed=4))
    assert classifier.get_params() == {
        "order": 3,
        "statistic": "chi",
        "fdr": 0.1,
        "top": 20,
        "relieff": None,
        "turf": False,
        "as_published": False,
        "seed": 4,
        "threads": None,
        "scheduler": None,
    }


def test_classifier__cross_validates_in_pipeline(features, case_status):
    pipeline = make_pipeline(VarianceThreshold(), AMDRClassifier(top=1))
    counts = features.fillna(-1).to_numpy(int)
    assert cross_val_score(pipeline, counts, case_status, cv=2, scoring="roc_auc").min() > 0.7


def test_classifier__empty_model_predicts_only_controls(features, case_status):
    permuted_status = np.random.default_rng(0).permutation(case_status)
    classifier = AMDRClassifier(fdr=1e-6).fit(features, permuted_status)
    assert not classifier.predict(features).any()
    assert roc_auc_score(permuted_status, classifier.decision_function(features)) == 0.5


def test_classifier__rejects_invalid_calls(features, case_status):
    with pytest.raises(NotFittedError):
        AMDRClassifier().predict(features)
    with pytest.raises(ValueError, match=r"0\.5 in row 0 of 'constant'"):
        AMDRClassifier().fit(features / 2, case_status)
    with pytest.raises(ValueError, match="3 class"):
        AMDRClassifier().fit(features, np.arange(len(case_status)) % 3)
