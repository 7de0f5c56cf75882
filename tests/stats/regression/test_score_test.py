"""Score tests of single variants equal the gain in explained variance of least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from amdr_dask.stats.regression.design import fit_covariate_design
from tests.random_data import generate_genotypes, generate_phenotype


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_compute_statistics__matches_least_squares():
    rng = np.random.default_rng(0)
    genotypes = generate_genotypes(rng, 5, 300, 0.1, (0.3, 0.5))
    genotypes[3], genotypes[4] = genotypes[3].clip(max=1), 1
    ancestry = genotypes[0] + rng.normal(size=300)
    phenotype = generate_phenotype(rng, "quantitative", ancestry + (genotypes[1] == 1))
    design, _ = fit_covariate_design(pd.DataFrame({"ancestry": ancestry}), phenotype)
    statistics = design.create_score_test().compute_statistics(genotypes)
    assert np.isnan(statistics).tolist() == [[0, 0, 0, 0, 1], [0, 0, 0, 1, 1]]
    for row, variant_statistics in zip(genotypes[:4], statistics.T[:4], strict=True):
        columns = [np.hstack(design.blocks)]
        for values in row, row == 1:
            columns.append(np.where(row < 0, values[row >= 0].mean(), values))
        fits = [
            sm.OLS(phenotype.analyzed_values, np.column_stack(columns[:i])).fit() for i in (1, 2, 3)
        ]
        expected = -np.diff([fit.ssr for fit in fits]) / fits[0].scale
        assert np.nan_to_num(variant_statistics) == pytest.approx(expected, abs=1e-8)
