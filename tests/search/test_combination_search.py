"""A search counts each combination of its space exactly once, for any task size."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from amdr_dask.execution import phase
from amdr_dask.execution.phase import SerialExecutor
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.search.reducers import TopScoreReducer
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.stats.candidate_table import CandidateTable, Column, concatenate_tables
from amdr_dask.stats.resampling import generate_permutations
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.score_bound import ScoreBound
from amdr_dask.stats.scorers import StatisticScorer
from amdr_dask.stats.tables import (
    Statistic,
    build_contingency_tables,
    compute_association_statistics,
)

ENCODING = SampleEncoding(np.int8(np.arange(30) % 2), np.zeros(30, np.int64))


def compute_chi2(tables):
    return compute_association_statistics(tables).get_values(Statistic.CHI_SQUARE)


def compute_expected_chi2(genotypes, variant_indices, case_status=ENCODING.case_status):
    return compute_chi2(
        build_contingency_tables(genotypes, variant_indices, case_status, ENCODING.strata)
    )


class RetainAllReducer:
    score_bound = ScoreBound()
    merge_results = staticmethod(concatenate_tables)

    def compute_pruning_thresholds(self, merged):
        return np.full((1, 2000), -np.inf)

    def compute_screening_thresholds(self, pruning_thresholds):
        return pruning_thresholds

    def reduce_batch(self, batch, pruning_thresholds):
        rows = batch.drop_counts().add_columns({Column.CHI2: compute_chi2(batch.tables)})
        rows = rows.select_rows(np.arange(len(rows)))
        return replace(rows, variant_indices=np.sort(rows.variant_indices))


@pytest.mark.parametrize("task_seconds", [2e-5, 4.0])
@pytest.mark.parametrize(
    ("order", "set_size", "anchor_count", "permutation_count"),
    [
        (1, 1300, 0, 0),
        (1, 1300, 9, 0),
        (2, 700, 0, 0),
        (2, 1300, 3, 0),
        (3, 50, 0, 0),
        (3, 560, 1, 0),
        (4, 24, 5, 0),
        (4, 20, 0, 0),
        (5, 15, 0, 0),
        (5, 17, 0, 0),
        (1, 20, 0, 1030),
        (2, 14, 3, 1030),
        (5, 9, 0, 40),
    ],
)
def test_run_task__counts_each_combination_once(
    packed, genotypes, monkeypatch, task_seconds, order, set_size, anchor_count, permutation_count
):
    monkeypatch.setattr(
        phase, "compute_task_seconds", lambda _: task_seconds * (1 + set_size // 30)
    )
    rng = np.random.default_rng(set_size)
    members = np.sort(rng.choice(len(genotypes), set_size, replace=False))
    anchors = rng.choice(members, anchor_count, replace=False) if anchor_count else None
    permutations = None
    if permutation_count:
        permutations = generate_permutations(
            ENCODING.case_status, ENCODING.strata, 0, permutation_count
        )
    search_space = SearchSpace((members,), anchors)
    request = SearchRequest(packed, search_space, order, ENCODING, permutations=permutations)
    search = CombinationSearch(request, RetainAllReducer())
    tasks = list(search.backend.plan_tasks())
    parts = [CandidateTable.from_arrays(search.run_task(task)) for task, _ in tasks]
    assert [len(part) for part in parts] == [weight for _, weight in tasks]

    rows = concatenate_tables(parts)
    expected_count = search_space.count_combinations(order) * max(permutation_count, 1)
    assert len(rows) == search.backend.table_count == expected_count
    keys = np.column_stack([rows.variant_indices, rows.permutation_indices])
    assert len(np.unique(keys, axis=0)) == expected_count
    assert (np.diff(rows.variant_indices) > 0).all()
    assert np.isin(rows.variant_indices, members).all()
    assert anchors is None or np.isin(rows.variant_indices, anchors).any(1).all()
    case_status = ENCODING.case_status
    if permutations:
        case_status = permutations.generate_values(0, permutation_count)[rows.permutation_indices]
    expected = compute_expected_chi2(genotypes, rows.variant_indices, case_status)
    np.testing.assert_array_equal(rows[Column.CHI2], expected)


def test_run_inline__listed_combinations(packed, genotypes):
    listed = np.array(list(combinations(range(0, 1300, 19), 2)))
    request = SearchRequest(packed, SearchSpace(listed_combinations={2: listed}), 2, ENCODING)
    rows = CombinationSearch(request, RetainAllReducer()).run_inline(PackedGenotypeReader(packed))
    np.testing.assert_array_equal(rows.variant_indices, listed)
    np.testing.assert_array_equal(rows[Column.CHI2], compute_expected_chi2(genotypes, listed))


@pytest.mark.parametrize("task_seconds", [2e-6, 4.0])
def test_run_phase__top_score_matches_exhaustive_search(
    packed, genotypes, monkeypatch, task_seconds
):
    monkeypatch.setattr(phase, "compute_task_seconds", lambda _: task_seconds)
    request = SearchRequest(packed, SearchSpace.from_variant_count(200), 2, ENCODING)
    search = CombinationSearch(request, TopScoreReducer(StatisticScorer(Statistic.CHI_SQUARE)))
    top_row = search.run_phase(SerialExecutor(), "search", "Searching")
    pairs = np.array(list(combinations(range(200), 2)))
    expected = compute_expected_chi2(genotypes, pairs)
    assert top_row[Column.SCORE].tolist() == [pytest.approx(expected.max(), rel=1e-12)]
    assert top_row.variant_indices.tolist() == [pairs[expected.argmax()].tolist()]
