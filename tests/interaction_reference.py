"""Reference implementations of the interaction screen, and the refit of every combination."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, log_expit, logit

from amdr_dask.stats.phenotype import Phenotype
from amdr_dask.stats.regression.design import center_genotypes, fit_covariate_design
from amdr_dask.stats.regression.refit import RefitModel


def combine_by_simes(first, second):
    return np.minimum(2 * np.minimum(first, second), np.maximum(first, second))


def compute_screen_statistics(table, risks):
    """Return the uncapped genotypic, additive and gain statistics, and the two df.

    They are differences of weighted least squares fits to the cells of `table`, in whose strata
    the null model has `risks`.
    """
    sizes = table.sum(2)
    residuals, variances = table[..., 1].sum(0) - risks @ sizes, (risks * (1 - risks)) @ sizes
    first, second = np.divmod(np.arange(9), 3)
    scales = np.sqrt(variances)
    response = residuals / np.where(scales > 0, scales, np.inf)

    def fit_terms(*terms):
        design = np.column_stack(terms) * scales[:, None]
        coefficients, _, rank, _ = np.linalg.lstsq(design, response, rcond=1e-9)
        return np.array([((design @ coefficients) ** 2).sum(), rank])

    margins = np.eye(3)[first], np.eye(3)[second]
    joint, main = fit_terms(np.eye(9)), fit_terms(*margins)
    genotypic, genotypic_df = joint - main
    gain, gain_df = joint - np.maximum(*map(fit_terms, margins))
    return genotypic, (fit_terms(*margins, first * second) - main)[0], gain, genotypic_df, gain_df


def compute_deviance_gain(table, risks):
    """Return the deviance that the cells explain beyond the better variant, given `risks`."""

    def compute_deviance(counts):
        def compute_loss(shift):
            log_odds = logit(risks) + shift
            return -2 * (counts[:, 1] @ log_expit(log_odds) + counts[:, 0] @ log_expit(-log_odds))

        return compute_loss(0) - minimize_scalar(compute_loss, bounds=(-30, 30)).fun

    grid = table.reshape(-1, 3, 3, 2)
    joint, first, second = (
        sum(map(compute_deviance, groups.swapaxes(0, 1)))
        for groups in (table, grid.sum(2), grid.sum(1))
    )
    return joint - max(first, second)


def refit_all_combinations(genotypes, case_status, covariates, summary, order):
    """Return the refitted tests of every combination, under the null model that `summary` states.

    The null model must have no polygenic score.
    """
    design, _ = fit_covariate_design(covariates, Phenotype.from_case_status(case_status))
    for variant_id in summary["null_model"]["main_effects"]:
        design = design.add_block(center_genotypes(genotypes[[int(variant_id[1:])]]).T)
    model = RefitModel.from_design(design, covariates, np.ones(len(case_status), bool))

    def compute_p_value(test):
        return chdtrc(test.df, test.statistic / summary["interaction_inflation"]) if test.df else 1

    all_combinations, rows = list(combinations(range(len(genotypes)), order)), []
    for combination in all_combinations:
        result = model.refit_combination(genotypes[list(combination)])
        p_gain = max(map(compute_p_value, result.gains), default=np.nan)
        rows.append((compute_p_value(result.genotypic), compute_p_value(result.additive), p_gain))
    index = pd.Index(all_combinations, tupleize_cols=False)
    return pd.DataFrame(rows, index, ["p_interaction", "p_additive", "p_gain"])
