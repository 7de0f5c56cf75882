"""The ranges of score_groups.tsv, and the phenotype in each."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from scipy.stats import sem

from amdr_dask.pipeline.score_tables import build_score_groups
from amdr_dask.stats.survival import build_time_grid
from tests.random_data import generate_phenotype


def generate_samples(score_counts, phenotype_type="quantitative"):
    rng = np.random.default_rng(0)
    scores = rng.permutation(np.repeat(np.arange(len(score_counts), dtype=float), score_counts))
    return scores, generate_phenotype(rng, phenotype_type, scores, decimals=1)


@pytest.mark.parametrize(
    ("score_counts", "expected_sizes"),
    [([1] * 50, [10] * 5), ([85, 10, 5], [85, 10, 5]), ([4, 50, 50, 4], [54, 54]), ([9], [9])],
)
def test_build_score_groups__sizes(score_counts, expected_sizes):
    assert build_score_groups(*generate_samples(score_counts))["n"].tolist() == expected_sizes


@given(st.lists(st.integers(1, 12), min_size=5, max_size=20))
def test_build_score_groups__means_of_disjoint_ranges(score_counts):
    scores, phenotype = generate_samples(score_counts)
    groups = build_score_groups(scores, phenotype)
    assert len(groups) <= 5 and groups["n"].min() >= 5 and groups["n"].sum() == len(scores)
    for group in groups.itertuples():
        values = phenotype.values[(scores >= group.score_min) & (scores <= group.score_max)]
        assert (group.n, group.mean, group.se) == pytest.approx(
            (len(values), values.mean(), sem(values))
        )


def test_build_score_groups__fraction_joins_nearest_count():
    scores, phenotype = generate_samples([30, 6, 6, 30])
    groups = build_score_groups(np.array([0, 0.3, 0.7, 1])[scores.astype(int)], phenotype)
    assert groups[["score_min", "score_max"]].to_numpy().tolist() == [[0, 0.3], [0.7, 1]]


def test_build_score_groups__omits_small_cohort():
    assert build_score_groups(*generate_samples([2, 2])) is None


def test_build_score_groups__survival_matches_lifelines():
    scores, phenotype = generate_samples([40, 30], "survival")
    curves = build_score_groups(scores, phenotype)
    assert curves["group"].unique().tolist() == [1, 2]
    for score, curve in curves.groupby("score_min"):
        group = phenotype[scores == score]
        expected = KaplanMeierFitter().fit(group.times, group.values).predict(curve["time"])
        grid = build_time_grid(phenotype.times)
        assert curve["time"].tolist() == grid[grid <= np.sort(group.times)[-5]].tolist()
        assert curve["survival"].tolist() == pytest.approx(expected.tolist())
