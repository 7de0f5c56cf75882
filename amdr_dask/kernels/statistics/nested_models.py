"""Tests of nested logistic models on one table: for each variant, and for the highest-order term.

A model assigns the odds `stratum_odds[stratum] · cell_odds[cell]`. Models with one parameter for
each category of a margin are fitted by iterative proportional scaling. The model with all terms
except the highest-order one is initialized in the same way, and then fitted by Newton's method on
its few constraints (`contrasts · ln cell_odds = 0`) instead of its many parameters.
"""

import math
from typing import Any

import numpy as np

from amdr_dask.kernels.jit import compile_inline, compile_kernel, compile_subroutine
from amdr_dask.kernels.statistics.association import compute_deviance_term

PSEUDOCOUNT = 1e-12
"""Added to the scaled counts, so that the odds stay finite where a margin has no cases."""
RIDGE_PENALTY = 1e-8
CONVERGENCE_TOLERANCE = 1e-10
MAX_ITERATIONS = 2000
SCALING_PASSES_PER_ITERATION = 3


@compile_subroutine
def _scale_odds(
    table: Any, cell_categories: Any, by_stratum: bool, cell_odds: Any, stratum_odds: Any, sums: Any
) -> None:
    """Scale the odds of each stratum, or of each category of cells, towards its observed counts."""
    stratum_count, cell_count = table.shape[:2]
    for category in range(stratum_count if by_stratum else cell_categories[cell_count - 1] + 1):
        sums[category, 0] = sums[category, 1] = sums[category, 2] = sums[category, 3] = PSEUDOCOUNT
    for stratum in range(stratum_count):
        for cell in range(cell_count):
            category = stratum if by_stratum else cell_categories[cell]
            odds = stratum_odds[stratum] * cell_odds[cell]
            fitted_controls = (table[stratum, cell, 0] + table[stratum, cell, 1]) / (1 + odds)
            sums[category, 0] += table[stratum, cell, 0]
            sums[category, 1] += table[stratum, cell, 1]
            sums[category, 2] += fitted_controls
            sums[category, 3] += fitted_controls * odds
    scaled_odds = stratum_odds if by_stratum else cell_odds
    for i in range(len(scaled_odds)):
        category = i if by_stratum else cell_categories[i]
        scaled_odds[i] *= (
            sums[category, 1] * sums[category, 2] / (sums[category, 0] * sums[category, 3])
        )


@compile_subroutine
def _compute_deviance(table: Any, cell_odds: Any, stratum_odds: Any) -> float:
    deviance = 0.0
    for stratum in range(len(stratum_odds)):
        for cell in range(len(cell_odds)):
            odds = stratum_odds[stratum] * cell_odds[cell]
            fitted_controls = (table[stratum, cell, 0] + table[stratum, cell, 1]) / (1 + odds)
            deviance += compute_deviance_term(float(table[stratum, cell, 0]), fitted_controls)
            deviance += compute_deviance_term(
                float(table[stratum, cell, 1]), fitted_controls * odds
            )
    return deviance


@compile_inline
def _find_estimable_contrasts(nonempty_mask: Any, complete_contrasts: Any, contrasts: Any) -> int:
    """Fill `contrasts` with the highest-order contrasts that are zero in every empty cell.

    Return their number, which is the degrees of freedom of the interaction test.
    """
    contrast_count, cell_count = complete_contrasts.shape
    for i in range(contrast_count):
        for cell in range(cell_count):
            contrasts[i, cell] = complete_contrasts[i, cell]
    for empty_cell in range(cell_count):
        pivot, max_magnitude = -1, 1e-7
        for i in range(0 if nonempty_mask[empty_cell] else contrast_count):
            if abs(contrasts[i, empty_cell]) > max_magnitude:
                pivot, max_magnitude = i, abs(contrasts[i, empty_cell])
        if pivot >= 0:
            contrast_count -= 1
            for cell in range(cell_count):
                pivot_value = contrasts[pivot, cell]
                contrasts[pivot, cell] = contrasts[contrast_count, cell]
                contrasts[contrast_count, cell] = pivot_value
            for i in range(contrast_count):
                factor = contrasts[i, empty_cell] / contrasts[contrast_count, empty_cell]
                for cell in range(cell_count if factor else 0):
                    contrasts[i, cell] -= factor * contrasts[contrast_count, cell]
                contrasts[i, empty_cell] = 0
    return contrast_count


@compile_subroutine
def _compute_newton_step(
    table: Any, contrasts: Any, cell_odds: Any, stratum_odds: Any, sums: Any, system: Any
) -> None:
    """Set `sums[:, 0]` to the Newton step in `ln cell_odds` that keeps `contrasts` at zero."""
    contrast_count, cell_count = contrasts.shape
    for i in range(contrast_count):
        for j in range(contrast_count + 1):
            system[i, j] = 0
    for cell in range(cell_count):
        residual, weight = 0.0, RIDGE_PENALTY
        for stratum in range(len(stratum_odds)):
            odds = stratum_odds[stratum] * cell_odds[cell]
            fitted_controls = (table[stratum, cell, 0] + table[stratum, cell, 1]) / (1 + odds)
            residual += table[stratum, cell, 1] - fitted_controls * odds
            weight += fitted_controls * odds / (1 + odds)
        sums[cell, 0], sums[cell, 1] = residual / weight, 1 / weight
        for i in range(contrast_count):
            if contrasts[i, cell]:
                factor = contrasts[i, cell] / weight
                system[i, contrast_count] += factor * residual
                for j in range(i, contrast_count):
                    system[i, j] += factor * contrasts[j, cell]
    # The system is symmetric positive definite, so the elimination needs no pivoting.
    for i in range(contrast_count):
        for k in range(i + 1, contrast_count):
            factor = system[i, k] / system[i, i]
            for j in range(k, contrast_count + 1):
                system[k, j] -= factor * system[i, j]
    for i in range(contrast_count - 1, -1, -1):
        for j in range(i + 1, contrast_count):
            system[i, contrast_count] -= system[i, j] * system[j, contrast_count]
        system[i, contrast_count] /= system[i, i]
        for cell in range(cell_count):
            sums[cell, 0] -= sums[cell, 1] * contrasts[i, cell] * system[i, contrast_count]


@compile_subroutine
def _fit_model(
    table: Any, margins: Any, contrasts: Any, model: Any, buffers: Any, stop_deviance: float
) -> float:
    """Fit `model` and return its deviance, or the first intermediate one below `stop_deviance`."""
    (cell_odds, stratum_odds), (sums, system) = model, buffers
    for cell in range(len(cell_odds)):
        cell_odds[cell] = 1
    for stratum in range(len(stratum_odds)):
        stratum_odds[stratum] = 1
    deviance = np.inf
    for iteration in range(MAX_ITERATIONS):
        uses_scaling = iteration == 0 or len(margins) == 1
        # Scale strata and cells alternately. One pass costs far less than a deviance evaluation.
        # `by_stratum` is a comparison because the literals True and False would compile twice.
        pass_count = SCALING_PASSES_PER_ITERATION if uses_scaling and len(stratum_odds) > 1 else 1
        for _ in range(pass_count):
            if len(stratum_odds) > 1:
                _scale_odds(table, margins[0], len(stratum_odds) > 1, cell_odds, stratum_odds, sums)
            for i in range(len(margins) if uses_scaling else 0):
                _scale_odds(table, margins[i], i < 0, cell_odds, stratum_odds, sums)
        if uses_scaling:
            new_deviance = _compute_deviance(table, cell_odds, stratum_odds)
        else:
            _compute_newton_step(table, contrasts, cell_odds, stratum_odds, sums, system)
            max_step = 5.0
            for cell in range(len(cell_odds)):
                sums[cell, 1] = cell_odds[cell]
                max_step = max(max_step, abs(sums[cell, 0]))
            step_size, new_deviance = 5 / max_step, np.inf
            while step_size > 1e-12 and not new_deviance <= deviance + CONVERGENCE_TOLERANCE:
                for cell in range(len(cell_odds)):
                    cell_odds[cell] = sums[cell, 1] * math.exp(step_size * sums[cell, 0])
                step_size /= 2
                new_deviance = _compute_deviance(table, cell_odds, stratum_odds)
        if (
            new_deviance < stop_deviance
            or deviance - new_deviance < CONVERGENCE_TOLERANCE
            or len(stratum_odds) == len(margins) == 1
        ):
            return new_deviance
        deviance = new_deviance
    return deviance


@compile_subroutine
def _compute_pearson_statistic(table: Any, full_model: Any, reduced_model: Any) -> float:
    """Return Pearson's statistic between the fitted counts of `full_model` and `reduced_model`."""
    statistic = 0.0
    for stratum in range(table.shape[0]):
        for cell in range(table.shape[1]):
            cell_size = table[stratum, cell, 0] + table[stratum, cell, 1]
            if cell_size:
                full_probability = 1 / (1 + full_model[1][stratum] * full_model[0][cell])
                reduced_probability = 1 / (1 + reduced_model[1][stratum] * reduced_model[0][cell])
                # Where both probabilities tend to 0 or 1, they differ only by convergence error.
                variance = reduced_probability * (1 - reduced_probability) + CONVERGENCE_TOLERANCE
                statistic += cell_size * (full_probability - reduced_probability) ** 2 / variance
    return statistic


@compile_kernel
def compute_nested_tests(
    tables: Any, margins: Any, complete_contrasts: Any, critical_values: Any, test_results: Any
) -> None:
    """Set `test_results[row, test]` to (statistic, df): for each variant, then the interaction.

    `margins[0]` holds the cell indices, and `margins[1 + i]` each cell's category without variant
    `i`. A row passes if every variant's statistic is at least `critical_values[0, df]`, or if the
    interaction's is at least `critical_values[1, df]`. The tests of a row that cannot pass are
    terminated early, and its last df is negative.
    """
    stratum_count, cell_count = tables.shape[1:3]
    order = len(margins) - 1
    table = np.empty((stratum_count, cell_count, 2), np.int32)
    nonempty_mask = np.empty(cell_count, np.bool_)
    full_model = np.ones(cell_count), np.ones(stratum_count)
    reduced_model = np.ones(cell_count), np.ones(stratum_count)
    contrast_buffer = np.empty(complete_contrasts.shape)
    category_mask = np.empty(cell_count, np.bool_)
    buffers = (
        np.empty((max(stratum_count, cell_count), 4)),
        np.empty((len(complete_contrasts), len(complete_contrasts) + 1)),
    )
    for row in range(len(tables)):
        nonempty_mask.fill(False)
        for stratum in range(stratum_count):
            controls = cases = 0
            for cell in range(cell_count):
                controls += tables[row, stratum, cell, 0]
                cases += tables[row, stratum, cell, 1]
            is_informative = controls > 0 and cases > 0
            for cell in range(cell_count):
                table[stratum, cell, 0] = tables[row, stratum, cell, 0] * is_informative
                table[stratum, cell, 1] = tables[row, stratum, cell, 1] * is_informative
                nonempty_mask[cell] |= table[stratum, cell, 0] + table[stratum, cell, 1] > 0
        interaction_df = _find_estimable_contrasts(
            nonempty_mask, complete_contrasts, contrast_buffer
        )
        contrasts = contrast_buffer[:interaction_df]
        # With one stratum the full model has zero deviance, so its fit is deferred until a Pearson
        # statistic needs it.
        full_deviance = (
            _fit_model(table, margins[:1], contrasts, full_model, buffers, -np.inf)
            if stratum_count > 1
            else 0.0
        )
        critical_deviance = full_deviance + critical_values[1, interaction_df]
        passes_variant_tests, is_full_model_fitted = True, stratum_count > 1
        test_results[row, order, 1] = -1
        for test in range(order + 1):
            df, model_margins = interaction_df, margins[1:]
            if test < order:
                df, model_margins = 0, margins[1 + test : 2 + test]
                category_mask.fill(False)
                for cell in range(cell_count):
                    df += nonempty_mask[cell] and category_mask[model_margins[0, cell]]
                    category_mask[model_margins[0, cell]] |= nonempty_mask[cell]
                # Above order 2, this test has too many degrees of freedom to give a useful bound.
                if not passes_variant_tests and order > 2:
                    test_results[row, test, 0], test_results[row, test, 1] = np.inf, 1
                    continue
            stop_deviance = -np.inf if passes_variant_tests else critical_deviance
            if passes_variant_tests and test < order:
                stop_deviance = min(critical_deviance, full_deviance + critical_values[0, df])
            # Removing a variant also removes the highest-order term, so the deviance without the
            # variant is an upper bound on the deviance without the interaction.
            deviance = (
                _fit_model(table, model_margins, contrasts, reduced_model, buffers, stop_deviance)
                if df
                else full_deviance
            )
            if deviance < stop_deviance:
                break
            if not is_full_model_fitted:
                _fit_model(table, margins[:1], contrasts, full_model, buffers, -np.inf)
                is_full_model_fitted = True
            statistic = 0.0
            if df:
                pearson = _compute_pearson_statistic(table, full_model, reduced_model)
                statistic = max(min(deviance - full_deviance, pearson), 0.0)
            test_results[row, test, 0], test_results[row, test, 1] = statistic, df
            passes_variant_tests = passes_variant_tests and statistic >= critical_values[0, df]
