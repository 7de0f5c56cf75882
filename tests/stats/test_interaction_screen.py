"""The conversion of statistics to p-values, and the estimate of their inflation."""

import numpy as np
import pytest
from scipy.stats import chi2

from amdr_dask.stats.interaction_screen import estimate_inflation
from amdr_dask.stats.p_values import combine_p_values, compute_chi_square_p_values


def test_compute_chi_square_p_values__handles_no_df_and_nan():
    p_values = compute_chi_square_p_values(np.array([9.0, 9.0, np.nan]), np.array([4.0, 0.0, 1.0]))
    assert p_values == pytest.approx([chi2.sf(9, 4), 1, np.nan], nan_ok=True)


def test_combine_p_values__is_simes_and_propagates_nan():
    p_values = combine_p_values(np.array([0.01, 0.04, 1e-9]), np.array([0.5, 0.03, np.nan]))
    assert p_values == pytest.approx([0.02, 0.04, np.nan], nan_ok=True)


def test_estimate_inflation__is_lower_confidence_limit_of_at_least_one():
    ratios = chi2.ppf((np.arange(10_000) + 0.5) / 10_000, 4) / chi2.median(4)
    assert estimate_inflation(ratios) == estimate_inflation(ratios / 2) == 1
    assert 1.44 < estimate_inflation(1.5 * ratios) < 1.49
    assert estimate_inflation(np.r_[np.full(999, 3.0), np.full(500, np.nan)]) == 1
