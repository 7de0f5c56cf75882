"""The bounds that weight strata by their residuals are at least the scores, and reject tables."""

from functools import partial

import numpy as np
import pytest

from amdr_dask.kernels.statistics import interaction_screen as kernels
from amdr_dask.search.backends.cpu.sample_layout import SampleLayout
from amdr_dask.search.reducers import SCORE_ROUNDING_ERROR
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.interaction_screen import InteractionScorer, compute_gain_scores
from amdr_dask.stats.resampling import assign_folds, generate_permutations
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.scorers import BalancedAccuracyScorer, WeightedRiskScorer
from amdr_dask.stats.stratum_weights import compute_stratum_weights
from tests.kernels.cpu_scan.kernel_driver import count_tables
from tests.random_data import generate_case_status, generate_genotypes

LANE_COUNT = 32
FOLD_COUNT = 3


def create_scorer(score_name, case_status, strata, held_out_masks):
    """Return the scorer whose training sets are the complements of `held_out_masks`."""
    weights = compute_stratum_weights(SampleEncoding(case_status, strata))
    if score_name == "interaction":
        encodings = [
            SampleEncoding(case_status, np.where(mask, -1, strata)) for mask in held_out_masks
        ]
        code_to_genotype = np.tile(np.int8([0, 1, 2, -1]), (LANE_COUNT, 1))
        return InteractionScorer(
            np.array(list(map(compute_stratum_weights, encodings))), code_to_genotype
        )
    if score_name == "wrsmdr":
        fractions = np.array([case_status.mean(), 1 - case_status.mean()])
        return WeightedRiskScorer(0.05, weights, tuple(1 / (kernels.RESIDUAL_SCALE * fractions)))
    sample_weights = np.abs(weights[strata, case_status]).astype(float)
    training_counts = [np.bincount(case_status, sample_weights * ~mask) for mask in held_out_masks]
    return BalancedAccuracyScorer(
        np.bincount(case_status, sample_weights), np.array(training_counts), weights
    )


@pytest.mark.parametrize("phenotypes_in_lanes", [False, True])
@pytest.mark.parametrize("score_name", ["interaction", "mdr", "wrsmdr"])
@pytest.mark.parametrize(
    ("sample_count", "case_fraction", "stratum_count", "missing_rate", "main_effect"),
    [
        (60, 0.5, 2, 0.3, 0),
        (900, 0.5, 1, 0, 0),
        (900, 0.8, 4, 0.05, 3),
        (12_000, 0.02, 3, 0.05, 0),
        (64_000, 0.5, 1, 0, 0),  # Near the maximum of 16-bit counts.
        (70_000, 0.5, 2, 0.05, 1),  # With 32,768 or more cases, counts are uint32.
    ],
)
def test_compute_pass_mask__weighted_bound_passes_scores_and_rejects_lower_scores(
    phenotypes_in_lanes,
    score_name,
    sample_count,
    case_fraction,
    stratum_count,
    missing_rate,
    main_effect,
):
    rng = np.random.default_rng(sample_count)
    genotypes = generate_genotypes(rng, LANE_COUNT, sample_count, missing_rate, (0.005, 0.7))
    genotypes[:2] = generate_genotypes(rng, 2, sample_count, missing_rate, (0.2, 0.5))
    strata = rng.integers(stratum_count, size=sample_count)
    log_odds = main_effect * (genotypes[0] == 1) + strata - strata.mean()
    case_status = generate_case_status(rng, case_fraction, log_odds)
    if stratum_count == 4:
        case_status[strata == 0] = 1  # A stratum with one class has zero weights.
    held_out_masks = assign_folds(case_status, FOLD_COUNT, 0)
    layout = SampleLayout(case_status, strata, held_out_masks, include_full_data=False)
    scorer = create_scorer(score_name, case_status, strata, held_out_masks)
    prefixes, phenotypes = np.array([[0]]), None
    if phenotypes_in_lanes:
        group_indices = strata * FOLD_COUNT + held_out_masks.argmax(0)
        permutations = generate_permutations(case_status, group_indices, 0, LANE_COUNT)
        prefixes, phenotypes = np.array([[0, 1]]), permutations.generate_values(0, LANE_COUNT)

    def count_passing_tables(thresholds):
        bound = scorer.score_bound
        return len(count_tables(genotypes, layout, prefixes, phenotypes, bound, thresholds))

    tables = count_tables(genotypes, layout, prefixes, phenotypes)
    _, training_set_indices, lane_indices = np.array(list(tables), np.int32).T
    pairs = np.tile([0, 1], (len(tables), 1))  # All variants have the same genotype codes.
    rows = CandidateTable(pairs, training_set_indices, lane_indices, np.array([*tables.values()]))
    row_scores = scorer.score_rows(rows)
    if score_name == "interaction":
        row_scores = np.maximum(row_scores, compute_gain_scores(scorer.compute_statistics(rows)))
    scores = np.empty((FOLD_COUNT, LANE_COUNT))
    scores[training_set_indices, lane_indices] = row_scores
    assert count_passing_tables(scores - SCORE_ROUNDING_ERROR) == len(tables) == scores.size
    if sample_count > 500:
        margin = {"interaction": scores + 12, "mdr": 0.02, "wrsmdr": 0.02 * scores}[score_name]
        assert count_passing_tables(scores + margin) < len(tables) / 5


@pytest.mark.parametrize(
    ("sample_count", "stratum_count", "prefix_missing_rate"),
    [(60, 3, 0), (900, 1, 0), (900, 4, 0), (900, 2, 0.05), (64_000, 1, 0), (70_000, 2, 0)],
)
def test_find_rejected_tiles__rejects_no_pair_that_reaches_its_threshold(
    sample_count, stratum_count, prefix_missing_rate
):
    rng = np.random.default_rng(sample_count)
    genotypes = generate_genotypes(rng, LANE_COUNT, sample_count, 0, (0.005, 0.7))
    prefix_genotypes = generate_genotypes(rng, 3, sample_count, prefix_missing_rate, (0.005, 0.5))
    strata = rng.integers(stratum_count, size=sample_count)
    log_odds = (genotypes[0] == 1) + (prefix_genotypes[0] == 0) + strata - strata.mean()
    case_status = generate_case_status(rng, 0.5, log_odds - log_odds.mean())
    scorer = create_scorer("interaction", case_status, strata, np.zeros((1, sample_count), bool))
    layout = SampleLayout(case_status, strata)
    for prefix in range(len(prefix_genotypes)):
        count = partial(
            count_tables, genotypes, layout, np.array([[prefix]]), prefix_genotypes=prefix_genotypes
        )
        tables = np.array([table for _, table in sorted(count().items())])
        zeros = np.zeros(LANE_COUNT, np.int32)
        rows = CandidateTable(np.tile([0, 1], (LANE_COUNT, 1)), zeros, zeros, tables)
        gains = scorer.compute_statistics(rows)[kernels.GAIN]
        for lane in range(LANE_COUNT):  # One passing lane suffices to retain a tile.
            thresholds = np.where(np.arange(LANE_COUNT) == lane, gains - 1e-6, 1e9)[None]
            passing = count(score_bound=scorer.score_bound, thresholds=thresholds)
            assert list(passing) == [(0, 0, lane)]
