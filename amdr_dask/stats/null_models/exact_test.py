"""`p_joint`: the permutation p-value of a table's statistic, computed without permutations.

The p-value is a sum over the possible sets of high-risk cells. The sum is enumerated for small
tables and estimated by importance sampling for large ones.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.kernels.statistics.association import CASE_COUNT, SAMPLE_COUNT, TIE_TOLERANCE
from amdr_dask.kernels.statistics.cell_distributions import (
    DISTRIBUTION_PADDING,
    split_cell_distributions,
)
from amdr_dask.kernels.statistics.exact_test import compute_set_probabilities
from amdr_dask.kernels.statistics.set_proposal import fit_proposal_mixture
from amdr_dask.stats.fdr import MIN_P_VALUE
from amdr_dask.stats.tables import ContingencyTables, Statistic, compute_association_statistics

MAX_ENUMERATED_CELL_COUNT = 9
"""With more occupied cells than this, the high-risk sets are sampled instead of enumerated."""
INITIAL_SET_COUNT = 128
MAX_SET_COUNT = 8192
MAX_RELATIVE_STANDARD_ERROR = 0.1
MIXTURE_COMPONENT_COUNT = 25

# The kernels' argument: (min_probability, buffer, free_offset, tail_distributions, tail_masses).
_CellDistributions = tuple[float, Float64Array, int, Int64Array, Float64Array]


class _ProposalMixture(NamedTuple):
    """A distribution over high-risk sets. Cells are independent within each component."""

    log_odds: Float64Array
    """`[component, cell]`: the log odds that the cell is high risk."""
    weights: Float64Array


def compute_exact_p_values(tables: ContingencyTables, statistic: Statistic) -> Float64Array:
    """Return the probability that permutation within strata reaches each row's `statistic`."""
    statistics = compute_association_statistics(tables, selection_penalty_weight=1.0)
    informative_mask, observed = statistics.informative_mask, statistics.get_values(statistic)
    # Sort cells by descending size, so that the order of variants and alleles has no effect.
    cell_sizes = tables.sum(-1, dtype=np.int64) * informative_mask[..., None]
    cell_order = np.lexsort((*-cell_sizes.transpose(1, 0, 2), -cell_sizes.sum(1)))
    cell_sizes = np.take_along_axis(cell_sizes, cell_order[:, None], 2)
    occupied_counts = cell_sizes.any(1).sum(1)
    p_estimates = 10.0 ** -np.minimum(np.ceil(statistics.approximate_neg_log_p / 2.3 + 1.5), 300)
    p_values = np.ones(len(tables))
    for row in np.flatnonzero(statistics.get_values(Statistic.CHI_SQUARE) > 0).tolist():
        risk_table = statistics.risk_tables[row].compress(informative_mask[row], 1)
        sizes = cell_sizes[row, :, : occupied_counts[row]].compress(informative_mask[row], 0)
        p_estimate = p_estimates[row]
        # Truncation is relative to p_estimate, so repeat if the result is far below it.
        while (
            p_value := _compute_tail_probability(
                statistic, risk_table, sizes, observed[row], p_estimate
            )
        ) < p_estimate / 100 and p_estimate > MIN_P_VALUE:
            p_estimate = max(p_value or p_estimate**2 * 1e-10, MIN_P_VALUE)
        p_values[row] = p_value
    return np.clip(p_values, MIN_P_VALUE, 1.0)


def _compute_tail_probability(
    statistic: Statistic,
    risk_table: Float64Array,
    cell_sizes: Int64Array,
    observed: float,
    p_estimate: float,
) -> float:
    """Return the sum over high-risk sets, omitting terms negligible relative to `p_estimate`.

    `cell_sizes` is indexed by `[stratum, cell]`.
    """
    cell_count = cell_sizes.shape[1]
    is_enumerated = cell_count <= MAX_ENUMERATED_CELL_COUNT
    min_probability = max(p_estimate * (1e-11 if is_enumerated else 1e-6), 1e-308)
    distributions = _build_cell_distributions(risk_table, cell_sizes, min_probability)
    case_total_probability = _compute_case_total_probability(
        tuple(risk_table[CASE_COUNT].tolist()), tuple(risk_table[SAMPLE_COUNT].tolist())
    )

    def compute_terms(high_risk_sets: NDArray[np.uint8]) -> Float64Array:
        probabilities = np.empty(len(high_risk_sets))
        compute_set_probabilities(
            statistic.bound_type.value,
            risk_table.copy(),
            cell_sizes,
            distributions,
            high_risk_sets,
            probabilities,
        )
        return probabilities / case_total_probability

    if is_enumerated:
        return compute_terms(_enumerate_high_risk_sets(cell_count)).sum()
    proposal = _build_proposal_mixture(
        statistic, distributions, cell_sizes.sum(0), risk_table, observed
    )
    rng = np.random.default_rng(cell_sizes.ravel().tolist())
    max_set_count = MAX_SET_COUNT if p_estimate > 1e-30 else 2 * INITIAL_SET_COUNT
    terms = np.empty(0)
    while len(terms) < max_set_count:
        high_risk_sets, importance_weights = _sample_high_risk_sets(
            proposal, max(len(terms), INITIAL_SET_COUNT), rng
        )
        terms = np.append(terms, compute_terms(high_risk_sets) * importance_weights)
        mean = terms.mean()
        if mean > 0 and (terms / mean).var() < MAX_RELATIVE_STANDARD_ERROR**2 * len(terms):
            break
    return terms.mean()


def _build_cell_distributions(
    risk_table: Float64Array, cell_sizes: Int64Array, min_probability: float
) -> _CellDistributions:
    """Return each cell's case count distributions below and above its expectation."""
    stratum_count, cell_count = cell_sizes.shape
    sample_count = sum(risk_table[SAMPLE_COUNT].tolist())
    # Hoeffding's inequality bounds the length of a distribution truncated at min_probability.
    max_length = (
        int(2 * math.sqrt(-math.log(min_probability) * sample_count)) + 4 * DISTRIBUTION_PADDING
    )
    buffer = np.empty(int(sample_count) + 2 * (stratum_count + 2) * (cell_count + 1) * max_length)
    tail_distributions = np.empty((cell_count, 2, 3), np.int64)
    tail_masses = np.empty((cell_count, 2))
    free_offset = split_cell_distributions(
        cell_sizes, risk_table, min_probability, buffer, tail_distributions, tail_masses
    )
    return min_probability, buffer, free_offset, tail_distributions, tail_masses


@cache
def _enumerate_high_risk_sets(cell_count: int) -> NDArray[np.uint8]:
    """Return all subsets of `cell_count` cells as indicator rows, in lexicographic order."""
    return np.ascontiguousarray(np.indices((2,) * cell_count, np.uint8).reshape(cell_count, -1).T)


@lru_cache(maxsize=4096)
def _compute_case_total_probability(
    case_counts: tuple[float, ...], sample_counts: tuple[float, ...]
) -> float:
    """Return the probability that one binomial per stratum sums to `sum(case_counts)`.

    The method is Fourier inversion of the characteristic function.
    """
    cases, samples = np.array([case_counts, sample_counts])[..., None]
    point_count = 2 * int(6 * math.sqrt((cases * (1 - cases / samples)).sum())) + 25
    angles = 2j * np.pi * (np.arange(point_count) - point_count // 2) / point_count
    log_characteristic = samples * np.log1p(cases / samples * np.expm1(angles)) - cases * angles
    return float(np.exp(log_characteristic.sum(0)).real.mean())


def _build_proposal_mixture(
    statistic: Statistic,
    distributions: _CellDistributions,
    cell_sizes: Int64Array,
    risk_table: Float64Array,
    observed: float,
) -> _ProposalMixture:
    """Return an importance sampling proposal with one component per high-risk sample count.

    With few cases, the tail probability is concentrated in small sets, which uniform sampling
    almost never generates. Each component exponentially tilts the cells towards the two risks at
    which `statistic` equals `observed`. Components are weighted by their Chernoff bounds, and a
    defensive uniform component has weight 0.2.
    """
    case_counts, sample_counts = risk_table[CASE_COUNT], risk_table[SAMPLE_COUNT]
    case_count, sample_count = case_counts.sum(), sample_counts.sum()
    variance = (case_counts * (1 - case_counts / sample_counts)).sum()
    high_risk_counts = sample_count * expit(
        np.linspace(-1, 1, MIXTURE_COMPONENT_COUNT) * np.log(sample_count)
    )
    high_risk_cases = _solve_high_risk_cases(
        statistic, observed, high_risk_counts, case_count, sample_count, variance
    )
    low_risk_cases, low_risk_counts = case_count - high_risk_cases, sample_count - high_risk_counts
    risks = np.clip(
        [high_risk_cases / high_risk_counts, low_risk_cases / low_risk_counts],
        1e-3 * case_count / sample_count,
        1 - 1e-3 * (sample_count - case_count) / sample_count,
    )
    case_fraction = case_count / sample_count
    variance_ratio = case_count * (1 - case_fraction) / (variance + TIE_TOLERANCE)
    tilts = (logit(risks) - logit(case_fraction)) * variance_ratio
    components = np.column_stack([high_risk_counts, high_risk_cases, *tilts])
    # The last row remains 0: it is the uniform component.
    log_odds = np.zeros((MIXTURE_COMPONENT_COUNT + 1, len(cell_sizes)))
    log_bounds = np.empty(MIXTURE_COMPONENT_COUNT)
    fit_proposal_mixture(distributions, cell_sizes, components, case_count, log_odds, log_bounds)
    relative_bounds = np.exp(log_bounds - log_bounds.max())
    weights = np.append(0.8 * relative_bounds / relative_bounds.sum(), 0.2)
    is_retained = weights > 1e-3
    return _ProposalMixture(
        log_odds[is_retained], weights[is_retained] / weights[is_retained].sum()
    )


def _solve_high_risk_cases(
    statistic: Statistic,
    observed: float,
    high_risk_counts: Float64Array,
    case_count: float,
    sample_count: float,
    variance: float,
) -> Float64Array:
    """Return the high-risk case counts at which `statistic` equals `observed`."""
    h, d, n = high_risk_counts, case_count, sample_count  # The symbols of the formulas below.
    if statistic is Statistic.CHI_SQUARE:
        return h * d / n + np.sqrt(observed * h * (n - h) * variance) / n
    if statistic is Statistic.ODDS_RATIO:
        b = n + (observed - 1) * (h + d)
        return 2 * observed * h * d / (b + np.sqrt(b * b - 4 * (observed - 1) * observed * h * d))
    return d * h * observed / (h * observed + n - h)


def _sample_high_risk_sets(
    proposal: _ProposalMixture, set_count: int, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], Float64Array]:
    """Return `set_count` sets from `proposal`, and the reciprocal of each one's probability."""
    log_odds, weights = proposal
    quantiles = (np.arange(set_count) + rng.random()) / set_count
    component_indices = np.searchsorted(np.cumsum(weights)[:-1], quantiles)
    uniforms = rng.random((set_count, log_odds.shape[1]))
    high_risk_sets = (uniforms < expit(log_odds)[component_indices]).view(np.uint8)
    # Sort by the first 8 cells: the kernel reuses the convolutions of a common prefix.
    high_risk_sets = high_risk_sets[np.lexsort(high_risk_sets.T[7::-1])]
    log_probabilities = high_risk_sets @ log_odds.T + log_expit(-log_odds).sum(1)
    return high_risk_sets, 1 / (np.exp(log_probabilities) * weights).sum(1)
