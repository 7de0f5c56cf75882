"""Combines each row's tests into `p`, and controls the FDR in each family of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc

from amdr_dask.array_types import BoolArray, Int8Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.fdr import compute_q_values
from amdr_dask.stats.p_values import combine_p_values
from amdr_dask.stats.population import ld
from amdr_dask.stats.population.local_pairs import GenomeMap

SCORE_MARGIN = 10
"""A pair can enter the score if its screening p-value is within this factor of the threshold."""
SIGNAL_R_SQUARED = 0.1
"""Rows whose variants match one for one above this r² count as one discovery."""


@dataclass(frozen=True)
class Ranking:
    """The tested rows of one order and training set, sorted by p."""

    rows: CandidateTable
    combination_count: int
    family_sizes: tuple[float, ...]
    """The number of tests in each value of `Column.FAMILY`."""
    signal_counts: tuple[int, ...]
    """The number of distinct discoveries in each family."""


def sort_by_p_value(rows: CandidateTable, column: Column) -> CandidateTable:
    """Sort `rows` by the p-value `column`, then by decreasing chi-square, then in file order."""
    keys = (*rows.variant_indices.T[::-1], -rows[Column.CHI2], rows[column])
    return rows.select_rows(np.lexsort(keys))


def combine_tests(rows: CandidateTable) -> CandidateTable:
    """Add `p` and `p_score`, and sort by `p`. Rows that were not refitted use `p_joint`."""
    p_values = p_score = rows[Column.P_JOINT]
    families = rows.statistics.get(Column.FAMILY)
    if families is None or rows.order == 1:
        families = np.zeros(len(rows))
    else:
        p_interaction = rows[Column.P_INTERACTION]
        p_gain = rows[Column.P_GAIN]
        if Column.MAX_SCREEN_SCORE in rows.statistics:
            # A gain must pass the screen too, or the rows that fill --top could change the score.
            p_gain = np.maximum(p_gain, chdtrc(1, rows[Column.MAX_SCREEN_SCORE]) / SCORE_MARGIN)
        if rows.order == 2:
            p_values = combine_p_values(p_interaction, rows[Column.P_ADDITIVE])
        else:  # Sparse tables make the highest-order test liberal on its own.
            p_values = np.maximum(p_values, p_interaction)
        p_score = np.maximum(p_score, np.fmin(p_gain, p_interaction))
    columns = {
        Column.P: p_values,
        Column.P_SCORE: p_score,
        Column.FAMILY: families,
    }
    return sort_by_p_value(rows.add_columns(columns), Column.P)


def adjust_p_values(
    rows: CandidateTable,
    fdr: float,
    combination_count: int,
    family_sizes: tuple[float, ...],
    find_new_signals: Callable[[CandidateTable, int], BoolArray] | None = None,
    max_exact_q: float = 1.0,
) -> Ranking:
    """Add `q` and `q_score` to `rows`, which are sorted by `p`.

    `find_new_signals(rows, family)` marks the first row of each signal. Only those rows increase
    the rank, so that the proxies of one interaction do not loosen the threshold for others. A
    q-value of `max_exact_q` or more may be computed as if each row were a signal.
    """
    q_values, q_scores, signal_counts = np.empty(len(rows)), np.empty(len(rows)), []
    for family, test_count in enumerate(family_sizes):
        members = np.flatnonzero(rows[Column.FAMILY] == family)
        p_values, is_new_signal = rows[Column.P][members], np.ones(len(members), bool)
        leading_rows = members[compute_q_values(p_values, test_count) < max_exact_q]
        if find_new_signals and len(leading_rows) > 1:
            leading = rows.select_rows(leading_rows)
            is_new_signal[: len(leading)] = find_new_signals(leading, family)
        q_values[members] = compute_q_values(p_values, test_count, is_new_signal.cumsum())
        q_scores[members] = compute_q_values(rows[Column.P_SCORE][members], test_count)
        signal_counts.append(int(is_new_signal[q_values[members] <= fdr].sum()))
    rows = rows.add_columns({Column.Q: q_values, Column.Q_SCORE: q_scores})
    return Ranking(rows, combination_count, family_sizes, tuple(signal_counts))


def count_family_sizes(study: StudyData, genome_map: GenomeMap, order: int) -> tuple[float, ...]:
    """Return an upper bound, at least 1, on the number of combinations of each `Locality`."""
    if order == 1:
        return (float(len(study.variants)),)
    search_space, total = study.search_space, study.combination_counts[order]
    if search_space.listed_combinations:
        local_count = float(
            genome_map.is_within_window(search_space.listed_combinations[order]).sum()
        )
        distant_count = total - local_count
    else:
        # Overlapping sets count a combination more than once, which is conservative.
        distant_count = local_count = 0.0
        for members in search_space.variant_sets:
            count = genome_map.count_distant_combinations(members, order)
            if search_space.anchors is not None:
                non_anchors = np.setdiff1d(members, search_space.anchors)
                count -= genome_map.count_distant_combinations(non_anchors, order)
            set_total = SearchSpace((members,), search_space.anchors).count_combinations(order)
            distant_count, local_count = distant_count + count, local_count + set_total - count
    counts = distant_count, local_count, distant_count
    return tuple(max(min(count, float(total)), 1.0) for count in counts)


def find_new_signals(
    study: StudyData,
    executor: Executor,
    training_set: TrainingSet,
    name: str,
    rows: CandidateTable,
    family: int,
) -> BoolArray:
    """Return whether each of `rows` is not a proxy of an earlier signal."""
    return map_rows(
        executor,
        f"signals-{name}-{family}",
        training_set.format_title(f"Counting signals, order {rows.order}"),
        partial(
            _mark_index_rows,
            study.genotypes,
            study.samples.phenotype.case_status,
            training_set.mask,
        ),
        {"variant_indices": rows.variant_indices},
        1e-4,
        min_rows_per_task=len(rows),  # Clumping compares all rows.
    )["is_index_row"]


def _mark_index_rows(
    genotypes: PackedGenotypes, case_status: Int8Array, mask: BoolArray, variant_indices: Int64Array
) -> NamedArrays:
    matrix, rows = PackedGenotypeReader(genotypes).read_combinations(variant_indices)
    ld_sets = ld.find_variants_in_ld(matrix.compress(mask, 1), SIGNAL_R_SQUARED, case_status[mask])
    return {"is_index_row": ld.clump_combinations(rows, ld_sets) == np.arange(len(rows))}
