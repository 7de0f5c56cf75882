"""The groups represent continuous residuals accurately, in strata of mean zero."""

import numpy as np
import pytest

from amdr_dask.stats.interaction_screen import STATISTIC_SCALE
from amdr_dask.stats.regression.residual_groups import group_residuals


@pytest.mark.parametrize(
    ("generate_residuals", "stratum_count", "max_error"),
    [
        (lambda rng, n: rng.normal(size=n), 4, 0.037),  # Lloyd and Max's optimum is 0.0345.
        (lambda rng, n: 1 - rng.exponential(size=n), 4, 0.06),
        (lambda rng, n: rng.standard_t(2, n), 4, 0.2),
        (lambda rng, n: rng.normal(size=n).clip(0), 4, 0.04),
        (lambda rng, n: 1.0 * (rng.random(n) < 0.02), 1, 1e-6),
        (lambda rng, n: np.r_[1e4, rng.normal(size=n - 1)], 2, 1e-3),
    ],
)
def test_group_residuals__represents_residuals(generate_residuals, stratum_count, max_error):
    rng = np.random.default_rng(0)
    training_mask = rng.random(5000) < 0.8
    residuals = generate_residuals(rng, training_mask.sum())
    encoding, error = group_residuals(residuals, training_mask)
    assert ((encoding.strata >= 0) == training_mask).all()
    assert encoding.stratum_count == stratum_count
    strata, signs = encoding.strata[training_mask], encoding.case_status[training_mask]
    assert (signs == (residuals > residuals.mean())).all()
    weights = encoding.residual_weights.astype(float)
    grouped = weights[strata, signs] * np.sqrt(STATISTIC_SCALE / weights[0, 2])
    assert grouped.var() == pytest.approx(1, abs=0.01)
    assert 1 - np.corrcoef(grouped, residuals)[0, 1] ** 2 == pytest.approx(error, abs=1e-3)
    assert error < max_error
    stratum_means = np.bincount(strata, grouped) / np.bincount(strata)
    assert stratum_means[strata].var() < 0.03
