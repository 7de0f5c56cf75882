"""Cox's partial likelihood with Efron's approximation for ties, and its derivatives.

`risk_sets` is `(events, times, order)`, where `order` lists the rows by descending time.
"""

import math
from typing import Any

import numpy as np

from amdr_dask.kernels.jit import compile_inline, compile_subroutine
from amdr_dask.kernels.simd import get_pointer, offset_pointer


@compile_inline
def _find_end_of_ties(times: Any, order: Any, start: int) -> int:
    stop = start + 1
    while stop < len(order) and times[order[stop]] == times[order[start]]:
        stop += 1
    return stop


@compile_subroutine
def evaluate_cox_likelihood(
    risk_sets: Any, predictor: Any, hazards: Any, residuals: Any, expected_counts: Any
) -> float:
    """Return -2 times the log partial likelihood at `predictor`.

    Store each row's relative hazard, martingale residual and expected event count.
    """
    events, times, order = risk_sets
    max_predictor = -math.inf
    for row in range(len(order)):
        max_predictor = max(max_predictor, predictor[row])
    log_likelihood, risk_sum, product = 0.0, 0.0, 1.0
    start = np.int64(0)
    while start < len(order):
        stop, event_count, event_sum = _find_end_of_ties(times, order, start), 0, 0.0
        for i in range(start, stop):
            row = order[i]
            hazards[row] = math.exp(predictor[row] - max_predictor)
            risk_sum += hazards[row]
            if events[row]:
                event_count, event_sum = event_count + 1, event_sum + hazards[row]
                log_likelihood += predictor[row] - max_predictor
        increment = event_reduction = 0.0
        for index in range(event_count):
            fraction = index / event_count if index else 0.0
            reciprocal = 1 / (risk_sum - fraction * event_sum)
            increment += reciprocal
            event_reduction += fraction * reciprocal
            product *= reciprocal  # Accumulate a product, to reduce the calls of log.
            if not 1e-100 < product < 1e100:
                log_likelihood, product = log_likelihood + math.log(product), 1.0
        # Until the second loop, the outputs hold the terms of the cumulative baseline hazard.
        for i in range(start, stop):
            expected_counts[order[i]] = increment if i == stop - 1 else 0.0
            residuals[order[i]] = event_reduction * events[order[i]]
        start = stop
    cumulative_hazard = 0.0
    for i in range(len(order) - 1, -1, -1):
        row = order[i]
        cumulative_hazard += expected_counts[row]
        expected_counts[row] = hazards[row] * (cumulative_hazard - residuals[row])
        residuals[row] = events[row] - expected_counts[row]
    return -2 * (log_likelihood + math.log(product))


@compile_inline
def _add_row(design: Any, row: int, weight: float, sums: Any) -> None:
    covariates, cells, cell_terms = design
    covariate_count, term_count = covariates.shape[1], cell_terms.shape[1]
    values = offset_pointer(get_pointer(covariates), row * covariate_count)
    for i in range(covariate_count):
        sums[i] += weight * values[i]
    values = offset_pointer(get_pointer(cell_terms), cells[row] * term_count)
    for term in range(term_count):
        sums[covariate_count + term] += weight * values[term]


@compile_subroutine
def compute_risk_set_means(
    risk_sets: Any, design: Any, hazards: Any, sums: Any, means: Any
) -> None:
    """Fill `means[event, column]` with the hazard-weighted mean of each event's risk set.

    `design` is `(covariates, cells, cell_terms)`, and `sums` is scratch memory of two rows.
    """
    events, times, order = risk_sets
    column_count, risk_sum = means.shape[1], 0.0
    start = event_index = np.int64(0)
    risk_sums, event_sums = get_pointer(sums), offset_pointer(get_pointer(sums), column_count)
    for i in range(column_count):
        risk_sums[i] = event_sums[i] = 0.0
    while start < len(order):
        stop, event_count, event_sum = _find_end_of_ties(times, order, start), 0, 0.0
        has_ties = stop - start > 1
        for i in range(start, stop):
            row = order[i]
            risk_sum += hazards[row]
            _add_row(design, row, hazards[row], risk_sums)
            if events[row]:
                event_count, event_sum = event_count + 1, event_sum + hazards[row]
                if has_ties:
                    _add_row(design, row, hazards[row], event_sums)
        for index in range(event_count):
            fraction = index / event_count
            scale = 1 / (risk_sum - fraction * event_sum)
            output = offset_pointer(get_pointer(means), event_index * column_count)
            for i in range(column_count):
                output[i] = (risk_sums[i] - fraction * event_sums[i]) * scale
            event_index += 1
        for i in range(column_count if has_ties else 0):
            event_sums[i] = 0.0
        start = stop
