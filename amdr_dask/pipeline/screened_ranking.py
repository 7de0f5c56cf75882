"""A screen on grouped residuals, and then refits in rounds.

It ranks the pairs of a binary phenotype, and every order of the other types.
"""

from dataclasses import replace
from itertools import count

import numpy as np
from scipy.special import ndtr, ndtri

from amdr_dask.array_types import BoolArray, Float64Array
from amdr_dask.pipeline.candidate_tests import CandidateTester
from amdr_dask.pipeline.interaction_model import create_screen_scorer
from amdr_dask.pipeline.multiple_testing import SCORE_MARGIN, Ranking
from amdr_dask.pipeline.scan_passes import ScanPass, plan_scan_passes
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search import candidate_reducer
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.ranked_lists import compute_top_n_capacity
from amdr_dask.search.screen_reducer import ScreenReducer
from amdr_dask.stats.candidate_table import CandidateTable, Column, concatenate_tables
from amdr_dask.stats.interaction_screen import SCORE_DECIMALS
from amdr_dask.stats.p_values import compute_chi_square_p_values, convert_to_chi_square
from amdr_dask.stats.population.local_pairs import Locality

SCREEN_MARGIN = 100
"""A row is refitted if its screening p-value is within this factor of the final threshold."""
GROUPING_MARGIN = 10
"""The factor that applies instead, after allowing for a large grouping error."""
RESCAN_FACTOR = 100


def create_screen_search(
    study: StudyData,
    scan_pass: ScanPass,
    order: int,
    max_p_values: Float64Array,
    top_row_count: int,
) -> tuple[CombinationSearch, ScreenReducer]:
    """Return the screen of `scan_pass`, which retains `max_p_values` by training set."""
    encodings = [
        replace(scan_pass.encoding, strata=np.where(each.mask, scan_pass.encoding.strata, -1))
        for each in scan_pass.training_sets
    ]
    reducer = ScreenReducer(
        combination_count=study.combination_counts[order],
        top_row_count=0 if scan_pass.training_sets[0].index else top_row_count,
        training_set_count=len(encodings),
        scorer=create_screen_scorer(study.genotypes, encodings, order),
        max_p_values=max_p_values,
    )
    return CombinationSearch(scan_pass.create_request(study, order), reducer), reducer


def compute_max_reportable_p_value(fdr: float, combination_count: float) -> float:
    """Return the Benjamini-Hochberg threshold of the last row that can be reported."""
    return fdr * candidate_reducer.MAX_REPORTED_ROWS / combination_count


def rank_single_variants(tester: CandidateTester, term_statistics: Float64Array) -> Ranking:
    """Return the ranking of order 1, screened by the score statistics `[term, variant]`."""
    p_values = compute_chi_square_p_values(
        np.nansum(term_statistics, 0), np.isfinite(term_statistics).sum(0)
    )
    scores, variant_count = convert_to_chi_square(p_values).round(SCORE_DECIMALS), len(p_values)
    rows = CandidateTable.from_variants(np.arange(variant_count)).add_columns(
        dict.fromkeys((Column.SCREEN_SCORE, Column.MAX_SCREEN_SCORE), scores)
    )
    top_row_count = 0 if tester.training_set.index else compute_top_n_capacity(tester.options.top)
    top_n_mask = np.zeros(variant_count, bool)
    top_n_mask[np.argsort(-scores, kind="stable")[:top_row_count]] = True
    return _refit_in_rounds(tester, rows, top_n_mask, "a")


def rank_combinations(testers: list[CandidateTester]) -> list[Ranking]:
    """Return the ranking of one order for the training set of each of `testers`."""
    scan_passes = plan_scan_passes(
        [tester.training_set for tester in testers],
        [tester.model.screen_encoding for tester in testers],
    )
    rankings = []
    for scan_pass in scan_passes:
        pass_testers = [testers[training_set.index] for training_set in scan_pass.training_sets]
        max_p_values = np.array([_compute_initial_limit(tester) for tester in pass_testers])
        screened = _screen_combinations(pass_testers[0], scan_pass, max_p_values, "scan")
        for tester, max_p_value, (rows, top_n_mask) in zip(
            pass_testers, max_p_values, screened, strict=True
        ):
            rankings.append(_test_screened_rows(tester, rows, top_n_mask, max_p_value))
    return rankings


def _compute_refit_limit(tester: CandidateTester, family: int, signal_count: int) -> float:
    """Return the largest screening p-value of a row that could be the next signal of `family`."""
    threshold = min(tester.options.fdr * (signal_count + 1) / tester.family_sizes[family], 1.0)
    # The screen's z-score is the refit's, attenuated, plus noise of variance `error`.
    error = tester.model.grouping_error
    min_z_score = -ndtri(threshold / 2) * np.sqrt(max(1 - error, 0)) - 3 * np.sqrt(error)
    return max(SCREEN_MARGIN * threshold, GROUPING_MARGIN * 2 * ndtr(-min_z_score))


def _compute_initial_limit(tester: CandidateTester) -> float:
    """Return the screening p-value below which the first scan retains rows."""
    reportable = compute_max_reportable_p_value(tester.options.fdr, tester.family_sizes[0])
    return max(reportable, _compute_refit_limit(tester, Locality.DISTAL, 20))


def _screen_combinations(
    tester: CandidateTester,
    scan_pass: ScanPass,
    max_p_values: Float64Array,
    name: str,
) -> list[tuple[CandidateTable, BoolArray]]:
    """Return each training set's retained rows, and the mask of its top-N rows."""
    first, order = scan_pass.training_sets[0], tester.order
    search, reducer = create_screen_search(
        tester.study, scan_pass, order, max_p_values, tester.options.top
    )
    title = first.format_title(f"Scanning order {order}")
    rows = search.run_phase(tester.executor, f"{name}-{first.name}-{order}", title)
    screened = []
    for index in range(reducer.training_set_count):
        _, top_n = reducer.rank_rows(rows, index)
        members = np.flatnonzero(rows.training_set_indices == index)
        screened.append((rows.select_rows(members), np.isin(members, top_n.row_indices)))
    return screened


def _test_screened_rows(
    tester: CandidateTester, rows: CandidateTable, top_n_mask: BoolArray, max_p_value: float
) -> Ranking:
    """Refit `rows`. If the signals require a threshold above `max_p_value`, scan again."""
    ranking = _refit_in_rounds(tester, rows, top_n_mask, "a")
    signal_count = ranking.signal_counts[Locality.DISTAL]
    if min(_compute_refit_limit(tester, Locality.DISTAL, signal_count), 1) <= max_p_value:
        return ranking
    max_p_value *= RESCAN_FACTOR
    scan_pass = ScanPass([tester.training_set], tester.model.screen_encoding)
    ((rows, top_n_mask),) = _screen_combinations(
        tester, scan_pass, np.array([max_p_value]), "rescan"
    )
    return _refit_in_rounds(tester, rows, top_n_mask, "b")


def _refit_in_rounds(
    tester: CandidateTester,
    rows: CandidateTable,
    top_n_mask: BoolArray,
    name: str,
) -> Ranking:
    """Refit `rows` by increasing screening p-value, until no other row can be significant."""
    is_within_window = tester.model.genome_map.is_within_window(rows.variant_indices)
    is_tested, parts = np.zeros(len(rows), bool), list[CandidateTable]()
    ranking = None
    for round_index in count():
        family_limits = _compute_round_limits(tester, ranking)
        window_limit = family_limits.pop(Locality.WITHIN_WINDOW, 0.0)
        limits = np.where(is_within_window, window_limit, max(family_limits.values()))
        is_required = top_n_mask | (rows[Column.MAX_SCREEN_SCORE] >= convert_to_chi_square(limits))
        if parts and is_tested[is_required].all():
            break
        step = f"{name}{round_index}"
        parts.append(tester.test_rows(rows.select_rows(is_required & ~is_tested), step))
        is_tested |= is_required
        ranking = tester.rank_rows(concatenate_tables(parts), step, is_final=False)
    if ranking and tester.training_set.index:
        return ranking
    return tester.rank_rows(concatenate_tables(parts), name)


def _compute_round_limits(tester: CandidateTester, ranking: Ranking | None) -> dict[int, float]:
    """Return, by `Locality`, the screening p-value below which rows must be refitted."""
    limits, fdr = {}, tester.options.fdr
    for family in range(len(tester.family_sizes)):
        signal_count = score_row_count = 0
        if ranking:
            signal_count, rows = ranking.signal_counts[family], ranking.rows
            score_row_count = (
                (rows[Column.Q_SCORE] <= fdr) & (rows[Column.FAMILY] == family)
            ).sum()
        score_limit = SCORE_MARGIN * fdr * (score_row_count + 1) / tester.family_sizes[family]
        limits[family] = max(_compute_refit_limit(tester, family, signal_count), score_limit)
    return limits
