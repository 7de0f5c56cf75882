"""Assignment of samples to covariate strata, within which they are compared and permuted."""

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Float64Array, Int8Array, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.stats.clustering import compute_kmeans_boundaries

MIN_STRATUM_COUNT = 5
MAX_STRATUM_COUNT = 20
TARGET_STRATUM_SIZE = 100
MAX_CATEGORY_COUNT = 1000
MAX_NEWTON_ITERATIONS = 100
RIDGE_PENALTY = 0.01
"""Keeps the coefficients finite under complete separation and with collinear covariates."""


def assign_strata(
    covariates: pd.DataFrame, case_status: Int8Array, training_mask: BoolArray
) -> Int64Array:
    """Return each sample's zero-based stratum index, using `case_status` in `training_mask` only.

    Columns of dtype `category` are categorical and the others are continuous. `covariates` must
    have no missing values.
    """
    covariates = covariates.loc[:, covariates.nunique() > 1]
    if covariates.columns.empty:
        return np.zeros(len(case_status), np.int64)
    if all(dtype == "category" for dtype in covariates.dtypes):
        strata = covariates.groupby(list(covariates), observed=True).ngroup().to_numpy(np.int64)
        if strata.max() < MAX_STRATUM_COUNT:
            return strata

    design_matrix = _build_design_matrix(covariates, training_mask)
    coefficients = fit_logistic_regression(design_matrix[training_mask], case_status[training_mask])
    # Rounding removes the low-order bits, which depend on the BLAS thread count.
    log_odds = (design_matrix @ coefficients).round(6)
    stratum_count = np.clip(
        training_mask.sum() // TARGET_STRATUM_SIZE, MIN_STRATUM_COUNT, MAX_STRATUM_COUNT
    )
    boundaries = compute_kmeans_boundaries(log_odds[training_mask], stratum_count)
    return np.searchsorted(boundaries, log_odds).astype(np.int64)


def _build_design_matrix(covariates: pd.DataFrame, training_mask: BoolArray) -> Float64Array:
    """Return an intercept, an indicator per category, and the standardized continuous columns."""
    columns: list[np.ndarray] = [np.ones(len(covariates))]
    for name, column in covariates.items():
        if column.dtype != "category":
            values = column.to_numpy(float)
            training_values = values[training_mask]
            if np.ptp(training_values):
                columns.append((values - training_values.mean()) / training_values.std())
        elif column.nunique() > MAX_CATEGORY_COUNT:
            raise InputError(
                f"The covariate {name} has {column.nunique():,} categories; the limit is "
                f"{MAX_CATEGORY_COUNT:,}. Merge categories, or remove {name} from --covar-name."
            )
        else:
            codes = column.cat.codes.to_numpy()
            columns.append(codes[:, None] == np.unique(codes[training_mask]))
    return np.column_stack(columns)


def fit_logistic_regression(design_matrix: Float64Array, case_status: Int8Array) -> Float64Array:
    """Return ridge logistic regression coefficients, by Newton's method with step halving."""

    def compute_loss(beta: Float64Array) -> float:
        log_odds = design_matrix @ beta
        negative_log_likelihood = np.sum(np.logaddexp(0, log_odds) - case_status * log_odds)
        return negative_log_likelihood + RIDGE_PENALTY * beta @ beta / 2

    beta = np.zeros(design_matrix.shape[1])
    for _ in range(MAX_NEWTON_ITERATIONS):
        risks = (1 + np.tanh(design_matrix @ beta / 2)) / 2
        gradient = design_matrix.T @ (case_status - risks) - RIDGE_PENALTY * beta
        information = (design_matrix.T * risks * (1 - risks)) @ design_matrix
        step = np.linalg.solve(information + RIDGE_PENALTY * np.eye(len(beta)), gradient)
        if gradient @ step < 1e-16:
            break
        max_loss = compute_loss(beta) + 1e-6
        while compute_loss(beta + step) > max_loss:
            step /= 2
        beta += step
    return beta
