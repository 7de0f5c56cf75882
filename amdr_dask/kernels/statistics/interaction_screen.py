"""The score statistics that screen pairs, from their counts by stratum and case status."""

import math
from typing import Any

import numpy as np

from amdr_dask.kernels.bound_types import RESIDUAL_SCALE, VARIANCE_SCALE
from amdr_dask.kernels.jit import compile_kernel, compile_subroutine
from amdr_dask.kernels.statistics.residual_screen import (
    MIN_CAPPED_STATISTIC,
    compute_pooled_deviance,
    summarize_groups,
)

GENOTYPIC, ADDITIVE, GAIN, GENOTYPIC_DF, GAIN_DF = range(5)
"""The rows of the output of `compute_screen_statistics`."""

_MAX_LOG_ODDS_STEP = 4.0


@compile_subroutine
def _compute_offset_deviance(
    source: Any, first_cell: int, cell_stride: int, cell_count: int
) -> float:
    """Return the deviance that one log odds ratio, or one tilt, explains in a union of cells.

    `source` is `(table, weights, groups)`. `groups` is empty unless the residuals are pooled.
    """
    table, weights, groups = source
    if groups.shape[1]:
        sample_count = residual_sum = 0.0
        for group in range(groups.shape[1]):
            for cell in range(first_cell, first_cell + cell_stride * cell_count, cell_stride):
                sample_count += table[group >> 1, cell, group & 1]
                residual_sum += table[group >> 1, cell, group & 1] * groups[1, group]
        return compute_pooled_deviance(groups, sample_count, residual_sum)
    log_odds_ratio = deviance = 0.0
    for _ in range(20):
        odds_ratio = math.exp(log_odds_ratio)
        gradient = information = deviance = 0.0
        for stratum in range(len(weights)):
            controls = cases = 0
            for cell in range(first_cell, first_cell + cell_stride * cell_count, cell_stride):
                controls += table[stratum, cell, 0]
                cases += table[stratum, cell, 1]
            if weights[stratum, 2] > 0 and controls + cases > 0:
                null_risk = -weights[stratum, 0] / RESIDUAL_SCALE
                normalizer = 1 + null_risk * (odds_ratio - 1)
                risk = null_risk * odds_ratio / normalizer
                gradient += cases - (controls + cases) * risk
                information += (controls + cases) * risk * (1 - risk)
                deviance += 2 * (cases * log_odds_ratio - (controls + cases) * math.log(normalizer))
        if gradient * gradient <= 1e-3 * information:
            return deviance + gradient * gradient / max(information, 1e-300)
        max_step = _MAX_LOG_ODDS_STEP / (1 + abs(log_odds_ratio))
        log_odds_ratio += max(-max_step, min(gradient / information, max_step))
    return deviance


@compile_subroutine
def _compute_deviance_gain(source: Any) -> float:
    """Return the deviance that the cells explain beyond the better of the two variants alone."""
    joint = first = second = 0.0
    for cell in range(9):
        joint += _compute_offset_deviance(source, cell, 1, 1)
    for level in range(3):
        first += _compute_offset_deviance(source, 3 * level, 1, 3)
        second += _compute_offset_deviance(source, level, 3, 3)
    return joint - max(first, second)


@compile_subroutine
def _sweep_terms(residuals: Any, variances: Any, terms: Any, explained: Any) -> float:
    """Orthogonalize `terms[term, cell]` in order, after the first variant's genotype indicators.

    Store each term's score statistic in `explained`, or -1 if the term is not estimable. Return the
    first variant's own statistic.
    """
    own_statistic = 0.0
    for level in range(3):
        cells = range(3 * level, 3 * level + 3)
        residual = variance = 0.0
        for cell in cells:
            residual += residuals[cell]
            variance += variances[cell]
        if variance > 0:
            own_statistic += residual * residual / variance
            for term in range(len(terms)):
                mean = 0.0
                for cell in cells:
                    mean += variances[cell] * terms[term, cell]
                for cell in cells:
                    terms[term, cell] -= mean / variance
    for term in range(len(terms)):
        score = information = 0.0
        for cell in range(9):
            score += residuals[cell] * terms[term, cell]
            information += variances[cell] * terms[term, cell] ** 2
        explained[term] = -1.0
        if information > 1e-9:
            explained[term] = score * score / information
            for other in range(term + 1, len(terms)):
                covariance = 0.0
                for cell in range(9):
                    covariance += variances[cell] * terms[term, cell] * terms[other, cell]
                for cell in range(9):
                    terms[other, cell] -= covariance / information * terms[term, cell]
    return own_statistic


@compile_subroutine
def _bound_one_df_score(statistic: float, df: int) -> float:
    """Return the scalar form of the backend's bound on the 1-df equivalent of `statistic`."""
    z_score = math.sqrt(2 * max(statistic, 0.0)) - math.sqrt(max(2 * df - 1, 1))
    return max(z_score, 0.0) ** 2 + 2


@compile_kernel
def compute_screen_statistics(
    tables: Any,
    genotypes: Any,
    weights: Any,
    is_pooled: bool,
    training_set_indices: Any,
    min_scores: Any,
    output: Any,
) -> None:
    """Fill `output[statistic, row]` for each pair's `tables[row, stratum, cell, case_status]`.

    `genotypes[row, variant, code]` is the allele count of each digit of the cell index, and
    `weights[training_set, stratum]` is as in `KernelConfig.stratum_weights`. With `is_pooled`, the
    groups are those of continuous residuals, as in `residual_screen`.

    A score statistic overstates the evidence from a small cell of an unbalanced study, so each
    statistic is capped by the deviance gain, an upper bound on its likelihood-ratio statistic.
    The statistics are 0 in a row whose scores cannot reach `min_scores[training_set]`.
    """
    residuals, variances = np.empty(9), np.empty(9)
    terms, explained = np.empty((3, 9)), np.empty(3)
    groups = np.empty((2, 2 * tables.shape[1] * is_pooled))
    for row in range(len(tables)):
        table, stratum_weights = tables[row], weights[training_set_indices[row]]
        joint, occupied_count = 0.0, 0
        for cell in range(9):
            residual = variance = 0
            for stratum in range(len(stratum_weights)):
                for status in range(2):
                    count = np.int64(table[stratum, cell, status])
                    residual += count * stratum_weights[stratum, status]
                    variance += count * stratum_weights[stratum, 2 + status]
            residuals[cell], variances[cell] = residual / RESIDUAL_SCALE, variance / VARIANCE_SCALE
            if variance > 0:
                joint += residuals[cell] ** 2 / variances[cell]
                occupied_count += 1
            terms[0, cell], terms[1, cell] = cell % 3 == 1, cell % 3 == 2
            terms[2, cell] = genotypes[row, 0, cell // 3] * genotypes[row, 1, cell % 3]
        first_own = _sweep_terms(residuals, variances, terms, explained)
        second_own, first_levels, second_levels = 0.0, 0, 0
        for level in range(3):
            first_levels += (
                variances[3 * level] + variances[3 * level + 1] + variances[3 * level + 2] > 0
            )
            column_variance = variances[level] + variances[3 + level] + variances[6 + level]
            if column_variance > 0:
                column_residual = residuals[level] + residuals[3 + level] + residuals[6 + level]
                second_own += column_residual**2 / column_variance
                second_levels += 1
        genotypic, genotypic_df = joint - first_own, occupied_count - first_levels
        for term in range(2):
            if explained[term] >= 0:
                genotypic -= explained[term]
                genotypic_df -= 1
        gain = joint - max(first_own, second_own)
        gain_df = occupied_count - max(first_levels, second_levels)
        max_score = max(
            min(explained[2], gain),
            _bound_one_df_score(genotypic, genotypic_df),
            _bound_one_df_score(gain, gain_df),
        )
        cap = gain if max_score + 1e-3 >= min_scores[training_set_indices[row]] else 0.0
        if cap > MIN_CAPPED_STATISTIC:
            if is_pooled:
                summarize_groups(table, stratum_weights, groups)
            deviance_gain = _compute_deviance_gain((table, stratum_weights, groups))
            cap = min(gain, max(deviance_gain, MIN_CAPPED_STATISTIC))
        output[GENOTYPIC, row] = max(0.0, min(genotypic, cap))
        output[ADDITIVE, row] = max(0.0, min(explained[2], cap))
        output[GAIN, row] = max(0.0, cap)
        output[GENOTYPIC_DF, row] = genotypic_df
        output[GAIN_DF, row] = gain_df
