"""Each score bound is at least the exact score, and is tight enough to reject tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.search.backends.cpu.sample_layout import SampleLayout
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.resampling import assign_folds
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.scorers import BalancedAccuracyScorer, StatisticScorer, WeightedRiskScorer
from amdr_dask.stats.tables import Statistic, compute_association_statistics
from tests.kernels.cpu_scan.kernel_driver import count_tables
from tests.random_data import generate_case_status, generate_genotypes

VARIANT_COUNT = 96
FOLD_COUNT = 3


class NegLogPScorer:
    """Scores a table by its approximate -ln p."""

    def __init__(self, selection_penalty_weight):
        self.selection_penalty_weight = selection_penalty_weight
        self.score_bound = ScoreBound(
            BoundType.APPROXIMATE_NEG_LOG_P, (selection_penalty_weight, 0)
        )

    def score_rows(self, rows):
        statistics = compute_association_statistics(rows.tables, self.selection_penalty_weight)
        return statistics.approximate_neg_log_p


@pytest.mark.parametrize(
    "score_name", ["chi", "or", "rr", "neg_log_p", "unpenalized_neg_log_p", "mdr", "wrsmdr"]
)
@given(
    seed=st.integers(0, 2**32),
    sample_count=st.sampled_from([24, 150, 900, 12000]),
    case_fraction=st.sampled_from([0.5, 0.1, 0.8]),
    prefix_length=st.integers(1, 3),
)
def test_compute_pass_mask__passes_scores_at_threshold_and_rejects_lower_scores(
    score_name, seed, sample_count, case_fraction, prefix_length
):
    rng = np.random.default_rng(seed)
    missing_rate, frequency_range = rng.choice([0, 0.05]), (0.005, rng.choice([0.1, 0.9]))
    genotypes = generate_genotypes(rng, VARIANT_COUNT, sample_count, missing_rate, frequency_range)
    case_status = generate_case_status(rng, case_fraction, rng.choice([0, 3]) * (genotypes[0] == 1))
    case_status[:6] = [0, 1] * 3
    held_out_masks = assign_folds(case_status, FOLD_COUNT, seed)
    training_class_counts = np.array([np.bincount(case_status[~mask]) for mask in held_out_masks])
    scorer = {
        **{statistic.value: StatisticScorer(statistic) for statistic in Statistic},
        "neg_log_p": NegLogPScorer(1.0),
        "unpenalized_neg_log_p": NegLogPScorer(0.0),
        "mdr": BalancedAccuracyScorer(np.bincount(case_status), training_class_counts),
        "wrsmdr": WeightedRiskScorer(rng.choice([0.001, 0.3])),
    }[score_name]
    stratum_count = 1 if score_name in ("mdr", "wrsmdr") else rng.choice([1, 3])
    strata = rng.integers(stratum_count, size=sample_count)
    layout = SampleLayout(case_status, strata, held_out_masks, include_full_data=False)
    prefixes = np.arange(prefix_length)[None]

    def count_passing_tables(thresholds):
        return len(count_tables(genotypes, layout, prefixes, None, scorer.score_bound, thresholds))

    tables = count_tables(genotypes, layout, prefixes)
    _, training_set_indices, lane_indices = np.array(list(tables)).T
    scores = np.empty((FOLD_COUNT, VARIANT_COUNT))
    scores[training_set_indices, lane_indices] = scorer.score_rows(
        CandidateTable(
            lane_indices[:, None], training_set_indices, lane_indices, np.array([*tables.values()])
        )
    )
    assert count_passing_tables(scores - 1e-4) == len(tables) == scores.size
    has_finite_bound = not (score_name in ("or", "rr") and strata.any())
    if sample_count > 500 and has_finite_bound:
        # Balanced accuracy is at most 1, so its threshold needs a smaller margin to test the bound.
        raised_thresholds = scores + 0.1 if score_name == "mdr" else 3 * abs(scores) + 6
        assert count_passing_tables(raised_thresholds) < len(tables) / 2
