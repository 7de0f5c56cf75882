"""AUC, ROC curve and cutoff equal their definitions, with tied scores and with strata."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.stats import roc
from tests import reference

SEEDS = st.integers(0, 2**32)


def generate_scores(seed, stratum_count):
    """Return tied scores, case status and strata of 90 samples."""
    rng = np.random.default_rng(seed)
    case_status, strata = np.arange(90) % 2, rng.integers(stratum_count, size=90)
    return rng.integers(4, size=90) + 2.0 * case_status, case_status, strata


@given(SEEDS, st.integers(1, 3))
def test_compute_auc__matches_reference(seed, stratum_count):
    arguments = generate_scores(seed, stratum_count)
    assert roc.compute_auc(*arguments) == pytest.approx(reference.compute_auc(*arguments))


@given(SEEDS, st.integers(1, 3))
def test_compute_roc_curve__integrates_to_auc(seed, stratum_count):
    arguments = generate_scores(seed, stratum_count)
    area = np.trapezoid(roc.compute_roc_curve(*arguments), roc.FALSE_POSITIVE_RATES)
    assert area == pytest.approx(reference.compute_auc(*arguments), abs=0.005)


@given(SEEDS)
def test_find_best_cutoff__maximizes_youden_index(seed):
    scores, case_status, _ = generate_scores(seed, 1)
    _, expected = max(((scores >= cutoff) @ (2 * case_status - 1), cutoff) for cutoff in scores)
    assert roc.find_best_cutoff(scores, case_status) == expected
