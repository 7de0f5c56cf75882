"""The screen of continuous residuals equals least squares, and the backend's bounds exceed it."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from amdr_dask.kernels.statistics.residual_screen import MIN_CAPPED_STATISTIC
from amdr_dask.search.backends.cpu.sample_layout import SampleLayout
from amdr_dask.search.reducers import SCORE_ROUNDING_ERROR
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.interaction_screen import STATISTIC_SCALE, InteractionScorer
from amdr_dask.stats.joint_screen import JointScorer
from amdr_dask.stats.p_values import compute_chi_square_p_values, convert_to_chi_square
from amdr_dask.stats.regression.residual_groups import group_residuals
from amdr_dask.stats.tables import build_contingency_tables
from amdr_dask.stats.two_group_scorer import TwoGroupScorer
from tests.kernels.cpu_scan.kernel_driver import count_tables
from tests.random_data import generate_genotypes

LANE_COUNT = 32
CODE_TO_GENOTYPE = np.tile(np.int8([0, 1, 2, -1]), (LANE_COUNT, 1))


def generate_study(seed, sample_count, missing_rate, frequency_range):
    """Return genotypes, the groups of skewed residuals, and each sample's grouped residual."""
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, LANE_COUNT, sample_count, missing_rate, frequency_range)
    effects = (genotypes[0] == 1) + (genotypes[:3] > 0).all(0)
    residuals = rng.exponential(size=sample_count) + effects * 8 / np.sqrt(sample_count)
    encoding, _ = group_residuals(residuals, np.ones(sample_count, bool))
    weights = encoding.residual_weights.astype(float)
    grouped = weights[encoding.strata, encoding.case_status]
    return genotypes, encoding, grouped * np.sqrt(STATISTIC_SCALE / weights[0, 2])


def create_rows(tables, order):
    zeros = np.zeros(len(tables), np.int32)
    return CandidateTable(np.tile(np.arange(order), (len(tables), 1)), zeros, zeros, tables)


def compute_explained_squares(design, residuals):
    coefficients, _, rank, _ = np.linalg.lstsq(design, residuals)
    return np.array([np.square(design @ coefficients).sum(), rank])


def compute_tilt_deviance(cells, residuals):
    """Return twice the large-deviation exponent of each cell's sum, summed over the cells."""

    def compute_loss(tilt, members):
        cumulant = logsumexp(tilt * residuals) - np.log(len(residuals))
        return len(members) * cumulant - tilt * members.sum()

    return sum(
        -2 * minimize_scalar(compute_loss, args=(residuals[cells == cell],), bounds=(-40, 40)).fun
        for cell in np.unique(cells)
    )


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("frequency_range", [(0.3, 0.5), (0.03, 0.3)])
def test_compute_joint_screen_statistics__matches_least_squares(order, frequency_range):
    genotypes, encoding, grouped = generate_study(order, 700, 0.03, frequency_range)
    combination = np.arange(order)[None]
    tables = build_contingency_tables(genotypes, combination, encoding.case_status, encoding.strata)
    rows = create_rows(tables, order)
    statistics = JointScorer(encoding.residual_weights).compute_statistics(rows)[..., 0]

    is_called = genotypes[:order].min(0) >= 0
    genotypes, residuals = genotypes[:order, is_called], grouped[is_called]
    powers = 3 ** np.arange(order)[::-1]
    cells = powers @ genotypes
    margins = [0 * cells, *(cells - powers[i] * genotypes[i] for i in range(order))]
    joint, *own = (
        compute_explained_squares(np.eye(3**order)[x], residuals) for x in [cells, *margins]
    )
    deviance = compute_tilt_deviance(cells, residuals)
    expected = joint - np.array(own)
    caps = [deviance - compute_tilt_deviance(margin, residuals) for margin in margins]
    expected[:, 0] = np.minimum(expected[:, 0], np.maximum(caps, MIN_CAPPED_STATISTIC))
    assert statistics[:-1] == pytest.approx(expected, rel=0.01, abs=0.3)
    lower_terms = np.hstack([np.eye(3**order)[margin] for margin in margins])
    interaction, df = joint - compute_explained_squares(lower_terms, residuals)
    expected_interaction = min(interaction, expected[:, 0].min()), df
    assert statistics[-1] == pytest.approx(expected_interaction, rel=0.01, abs=0.3)
    if order == 2:
        scorer = InteractionScorer(encoding.residual_weights[None], CODE_TO_GENOTYPE, True)
        genotypic, _, _, genotypic_df, _ = scorer.compute_statistics(rows)[:, 0]
        assert (genotypic, genotypic_df) == pytest.approx(expected_interaction, rel=0.01, abs=0.3)


def test_two_group_scorer__matches_correlation_with_high_risk_cells():
    genotypes, encoding, grouped = generate_study(0, 500, 0.05, (0.2, 0.5))
    pair = np.array([[0, 1]])
    tables = build_contingency_tables(genotypes, pair, encoding.case_status, encoding.strata)
    is_called = genotypes[:2].min(0) >= 0
    cells, residuals = ([3, 1] @ genotypes[:2])[is_called], grouped[is_called]
    means = np.bincount(cells, residuals) / np.bincount(cells).clip(1)
    correlation = np.corrcoef(means[cells] > residuals.mean(), residuals)[0, 1]
    expected = correlation * residuals.std() * np.sqrt(len(residuals))
    scorer = TwoGroupScorer(encoding.residual_weights)
    assert scorer.score_tables(tables, np.zeros(1, int)) == pytest.approx([expected], rel=1e-9)


@pytest.mark.parametrize("phenotypes_in_lanes", [False, True])
@pytest.mark.parametrize("scorer_class", [JointScorer, TwoGroupScorer])
@pytest.mark.parametrize(
    ("order", "sample_count", "missing_rate", "frequency_range"),
    [
        (2, 40, 0.3, (0.01, 0.5)),
        (3, 900, 0, (0.005, 0.7)),
        (4, 3000, 0.05, (0.1, 0.5)),
        (2, 70_000, 0.05, (0.001, 0.5)),
    ],
)
def test_compute_pass_mask__passes_scores_and_rejects_lower_scores(
    phenotypes_in_lanes, scorer_class, order, sample_count, missing_rate, frequency_range
):
    genotypes, encoding, _ = generate_study(order, sample_count, missing_rate, frequency_range)
    layout, scorer = (
        SampleLayout(encoding.case_status, encoding.strata),
        scorer_class(encoding.residual_weights),
    )
    prefixes, phenotypes = np.arange(order - 1)[None], None
    if phenotypes_in_lanes:
        permutations = encoding.generate_permutations(0, LANE_COUNT)
        prefixes, phenotypes = np.arange(order)[None], permutations.generate_values(0, LANE_COUNT)

    def count_passing_tables(thresholds):
        bound = scorer.score_bound
        return len(count_tables(genotypes, layout, prefixes, phenotypes, bound, thresholds[None]))

    tables = count_tables(genotypes, layout, prefixes, phenotypes)
    rows = create_rows(np.array([table for _, table in sorted(tables.items())]), order)
    if scorer_class is JointScorer:
        scores = convert_to_chi_square(
            compute_chi_square_p_values(*scorer.compute_statistics(rows)[0])
        )
    else:
        scores = scorer.score_rows(rows)
    assert count_passing_tables(scores - SCORE_ROUNDING_ERROR) == LANE_COUNT
    assert count_passing_tables(2 * scores + 8) < LANE_COUNT / 5


@pytest.mark.parametrize("min_score", [3.0, 6.0, 12.0])
def test_compute_screen_scores__minimum_changes_no_score_that_reaches_it(min_score):
    genotypes, encoding, _ = generate_study(0, 900, 0.02, (0.01, 0.5))
    pairs = np.transpose(np.triu_indices(LANE_COUNT, 1))
    tables = build_contingency_tables(genotypes, pairs, encoding.case_status, encoding.strata)
    scorer = InteractionScorer(encoding.residual_weights[None], CODE_TO_GENOTYPE, True)
    expected, scores = (
        np.array(scorer.compute_screen_scores(create_rows(tables, 2), np.array([minimum])))
        for minimum in (0.0, min_score)
    )
    is_retained = expected[1] >= min_score
    assert (scores[:, is_retained] == expected[:, is_retained]).all()
    assert (scores[1, ~is_retained] == 0).mean() > 0.5
