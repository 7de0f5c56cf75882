"""Tests of the lack-of-fit test."""

import numpy as np
import pytest

from amdr_dask.stats.lack_of_fit import compute_lack_of_fit_p_value
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType


@pytest.mark.parametrize(("standard_deviation", "intercept"), [(10, 0), (10, -3), (80, 0)])
def test_compute_lack_of_fit_p_value__controls_type_one_error(standard_deviation, intercept):
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(100):
        values = rng.normal(0, standard_deviation, 1000).round()
        case_status = rng.logistic(size=1000) < intercept + values / standard_deviation
        p_values.append(
            compute_lack_of_fit_p_value(values, Phenotype.from_case_status(case_status))
        )
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
    assert min(p_values) > 1e-4


@pytest.mark.parametrize("phenotype_type", [PhenotypeType.QUANTITATIVE, PhenotypeType.SURVIVAL])
def test_compute_lack_of_fit_p_value__type_one_error_of_skewed_phenotypes(phenotype_type):
    rng = np.random.default_rng(1)
    p_values = []
    for _ in range(200):
        values = rng.normal(0, 10, 1000).round()
        times, censoring_times = rng.exponential(np.exp(values / 20)), rng.exponential(1, 1000)
        phenotype = Phenotype(phenotype_type, times)
        if phenotype_type is PhenotypeType.SURVIVAL:
            events = (times < censoring_times).astype(float)
            phenotype = Phenotype(phenotype_type, events, np.minimum(times, censoring_times))
        p_values.append(compute_lack_of_fit_p_value(values, phenotype))
    assert 0.01 <= np.mean(np.array(p_values) < 0.05) <= 0.1
