"""Regression on dense covariates and on terms that are constant within genotype cells."""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from amdr_dask.kernels.jit import compile_kernel, compile_subroutine
from amdr_dask.kernels.simd import get_pointer, offset_pointer
from amdr_dask.kernels.statistics.cox_likelihood import (
    compute_risk_set_means,
    evaluate_cox_likelihood,
)

DEVIANCE_TOLERANCE = 1e-7
"""A fit has converged when a Newton step would reduce the deviance by less than this value."""
_PIVOT_TOLERANCE = 1e-10
_MAX_PREDICTOR_STEP = 8.0


class Family(IntEnum):
    """The likelihood of a regression. Pass `int(family)` to the kernel."""

    LOGISTIC = 0
    LINEAR = 1
    COX = 2


@compile_subroutine
def _evaluate_logistic_likelihood(
    successes: Any, trials: Any, predictor: Any, residuals: Any, variances: Any
) -> float:
    deviance, product = 0.0, 1.0
    for row in range(len(trials)):
        log_odds = predictor[row]
        odds = math.exp(-abs(log_odds))  # Of the less probable outcome.
        inverse = 1 / (1 + odds)
        risk = inverse if log_odds > 0 else odds * inverse
        residuals[row] = successes[row] - trials[row] * risk
        variances[row] = trials[row] * odds * inverse * inverse
        deviance += trials[row] * max(log_odds, 0.0) - successes[row] * log_odds
        if trials[row] > 1:
            deviance += trials[row] * math.log1p(odds)
            continue
        product *= 1 + odds  # Accumulate a product, to reduce the calls of log.
        if product > 1e200:
            deviance, product = deviance + math.log(product), 1.0
    return 2 * (deviance + math.log(product))


@compile_subroutine
def _evaluate_likelihood(
    family: int, outcomes: Any, weights: Any, predictor: Any, derivatives: Any
) -> float:
    """Return the deviance at `predictor`, and store the residuals, variances and hazards."""
    responses, (residuals, variances, hazards) = outcomes[0], derivatives
    if family == Family.LOGISTIC.value:
        return _evaluate_logistic_likelihood(responses, weights, predictor, residuals, variances)
    if family == Family.COX.value:
        return evaluate_cox_likelihood(outcomes, predictor, hazards, residuals, variances)
    deviance = 0.0
    for row in range(len(responses)):
        difference = responses[row] - predictor[row]
        residuals[row], variances[row] = weights[row] * difference, weights[row]
        deviance += residuals[row] * difference
    return deviance


@compile_subroutine
def _limit_step_size(
    family: int, responses: Any, weights: Any, predictor: Any, direction: Any
) -> float:
    """Keep an observed outcome from becoming so improbable that its information vanishes."""
    max_step_size = math.inf
    for row in range(len(direction)):
        change = direction[row]
        if family == Family.COX.value:
            if change:
                max_step_size = min(max_step_size, _MAX_PREDICTOR_STEP / abs(change))
        elif change > 0 and responses[row] < weights[row]:
            max_change = _MAX_PREDICTOR_STEP + max(-predictor[row], 0.0)
            max_step_size = min(max_step_size, max_change / change)
        elif change < 0 and responses[row] > 0:
            max_change = _MAX_PREDICTOR_STEP + max(predictor[row], 0.0)
            max_step_size = min(max_step_size, max_change / -change)
    return max_step_size


@compile_subroutine
def _factorize_information(information: Any, gradient: Any, scratch: Any) -> None:
    """Replace `information` by its lower Cholesky factor L, and `gradient` by L⁻¹ `gradient`.

    A column that is collinear with earlier ones becomes zero in both. `scratch` has two rows,
    of which the second holds each column's minimum pivot.
    """
    size, column = len(gradient), get_pointer(scratch)
    min_pivots = offset_pointer(column, size)
    for j in range(size):
        pivot = information[j, j]
        scale = 1 / math.sqrt(pivot) if pivot > min_pivots[j] else 0.0
        gradient[j] *= scale
        for i in range(j, size):
            information[i, j] *= scale
            column[i] = information[i, j]
        for i in range(j + 1, size):
            factor = column[i]
            if factor != 0:
                gradient[i] -= factor * gradient[j]
                row = offset_pointer(get_pointer(information), i * size + j + 1)
                multipliers = offset_pointer(get_pointer(scratch), j + 1)
                for k in range(i - j):
                    row[k] -= factor * multipliers[k]


@compile_kernel
def fit_regression(
    family: int,
    design: Any,
    outcomes: Any,
    weights: Any,
    max_iterations: int,
    predictor: Any,
    residuals: Any,
    variances: Any,
    coefficients: Any,
    initial_scores: Any,
) -> tuple[bool, float, float, float]:
    """Fit `covariates[row]` and `cell_terms[cells[row]]` by Newton's method, updating `predictor`.

    `design` is `(covariates, cells, cell_terms)`, and `outcomes` is `(responses, times, order)` as
    in `cox_likelihood`. The initial `predictor` is the offset, and `coefficients` receives the
    increments from it. `initial_scores[column]` receives the sequential score statistic at that
    offset, or NaN for a collinear column. Return whether the deviance converged, the deviance, the
    Pearson dispersion, and the standard error of the last coefficient.
    """
    covariates, cells, cell_terms = design
    responses, is_cox = outcomes[0], family == Family.COX.value
    row_count, covariate_count = covariates.shape
    cell_count, term_count = cell_terms.shape
    column_count = covariate_count + term_count
    event_count = 0
    for row in range(row_count if is_cox else 0):
        event_count += responses[row] > 0
    hazards, risk_set_means = np.empty(row_count), np.empty((event_count, column_count))
    derivatives, trial_predictor = (residuals, variances, hazards), np.empty(row_count)
    direction, scaled = np.empty(row_count), np.empty((row_count, covariate_count))
    information, step = np.zeros((column_count, column_count)), np.zeros(column_count)
    # For each cell: the weighted sums of the covariates, the variance and the residual.
    cell_sums, cell_direction = np.empty((cell_count, covariate_count + 2)), np.empty(cell_count)
    scratch = np.empty((2, column_count))
    gradient = get_pointer(step)
    coefficients.fill(0.0)
    deviance = _evaluate_likelihood(family, outcomes, weights, predictor, derivatives)
    has_converged, previous_decrement = False, math.inf
    for iteration in range(max_iterations):
        cell_sums.fill(0.0)
        information.fill(0.0)
        step.fill(0.0)
        for row in range(row_count):
            cell, root = cells[row], math.sqrt(variances[row])
            variance, residual = variances[row], residuals[row]
            values = offset_pointer(get_pointer(covariates), row * covariate_count)
            scaled_values = offset_pointer(get_pointer(scaled), row * covariate_count)
            sums = offset_pointer(get_pointer(cell_sums), cell * (covariate_count + 2))
            for i in range(covariate_count):
                value = values[i]
                scaled_values[i] = value * root
                sums[i] += value * variance
                gradient[i] += value * residual
            cell_sums[cell, covariate_count] += variances[row]
            cell_sums[cell, covariate_count + 1] += residuals[row]
        if covariate_count:
            covariate_information = np.dot(scaled.T, scaled)
            for i in range(covariate_count):
                for j in range(i + 1):
                    information[i, j] = covariate_information[i, j]
        for cell in range(cell_count):
            for term in range(term_count):
                value, i = cell_terms[cell, term], covariate_count + term
                if value and cell_sums[cell, covariate_count]:
                    step[i] += value * cell_sums[cell, covariate_count + 1]
                    for j in range(covariate_count):
                        information[i, j] += value * cell_sums[cell, j]
                    weight = value * cell_sums[cell, covariate_count]
                    for other in range(term + 1):
                        information[i, covariate_count + other] += weight * cell_terms[cell, other]
        if event_count:
            compute_risk_set_means(outcomes, design, hazards, scratch, risk_set_means)
        for i in range(column_count):
            scratch[1, i] = _PIVOT_TOLERANCE * max(information[i, i], 1.0)
        if event_count:
            mean_products = np.dot(risk_set_means.T, risk_set_means)
            for i in range(column_count):
                for j in range(i + 1):
                    information[i, j] -= mean_products[i, j]
        _factorize_information(information, step, scratch)
        decrement = 0.0
        for i in range(column_count):
            decrement += step[i] ** 2
            if iteration == 0:
                initial_scores[i] = step[i] ** 2 if information[i, i] else math.nan
        is_linear_model = family == Family.LINEAR.value
        has_converged = decrement < DEVIANCE_TOLERANCE and not is_linear_model
        if has_converged or iteration + 1 == max_iterations:
            break

        for i in range(column_count - 1, -1, -1):
            step[i] = step[i] / information[i, i] if information[i, i] else 0.0
            for j in range(i):
                step[j] -= information[i, j] * step[i]
        for cell in range(cell_count):
            cell_direction[cell] = 0.0
            for term in range(term_count):
                cell_direction[cell] += cell_terms[cell, term] * step[covariate_count + term]
        for row in range(row_count):
            change = cell_direction[cells[row]]
            for i in range(covariate_count):
                change += covariates[row, i] * step[i]
            direction[row] = change
        # Under separation the decrement falls only linearly, so try a longer step first.
        step_size = 4.0 if iteration > 1 and 0.2 * previous_decrement < decrement < 1.0 else 1.0
        if not is_linear_model:
            limit = _limit_step_size(family, responses, weights, predictor, direction)
            step_size = min(step_size, limit)
        previous_deviance, previous_decrement = deviance, decrement
        for _ in range(30):
            for row in range(row_count):
                trial_predictor[row] = predictor[row] + step_size * direction[row]
            deviance = _evaluate_likelihood(family, outcomes, weights, trial_predictor, derivatives)
            if is_linear_model or deviance <= previous_deviance + DEVIANCE_TOLERANCE / 10:
                break
            step_size /= 2
        for row in range(row_count):
            predictor[row] += step_size * direction[row]
        for i in range(column_count):
            coefficients[i] += step_size * step[i]
        if is_linear_model:  # One step is exact.
            has_converged = True
            break

    squared_residual_sum = variance_sum = 0.0
    for row in range(row_count):
        squared_residual_sum += residuals[row] ** 2 / weights[row]
        if family == Family.LOGISTIC.value:  # The deviations of a row's samples from its mean.
            squared_residual_sum += responses[row] * (1 - responses[row] / weights[row])
        variance_sum += variances[row]
    dispersion = squared_residual_sum / max(variance_sum, 1e-3)
    return has_converged, deviance, dispersion, 1 / information[column_count - 1, column_count - 1]
