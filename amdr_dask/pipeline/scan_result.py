"""Assembles A-MDR's tables, network and summary from the rankings of the full data."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray
from amdr_dask.execution.phase import Executor
from amdr_dask.pipeline.annotation import annotate_rows
from amdr_dask.pipeline.cell_tables import ListedCombination, build_cell_tables
from amdr_dask.pipeline.interaction_model import summarize_interaction_model
from amdr_dask.pipeline.ranking import ScanOutcome
from amdr_dask.pipeline.study import StudyData
from amdr_dask.pipeline.study_summary import summarize_study
from amdr_dask.results.network import build_network
from amdr_dask.results.result import Result
from amdr_dask.search import candidate_reducer
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import CandidateTable, Column

CELL_TABLE_ROWS = 12
"""The number of rows of each order whose cells are written to cells.tsv."""


def build_scan_result(
    study: StudyData, options: AnalysisOptions, executor: Executor, outcome: ScanOutcome
) -> Result:
    """Return the result of `amdr scan` for the full data's `outcome`."""
    result = summarize_study(study, outcome.trend_statistics)
    rankings, orders = outcome.rankings, list(study.combination_counts)
    annotate = partial(annotate_rows, study, options, executor, outcome)
    rows = {
        order: _select_reported_rows(ranking.rows, options) for order, ranking in rankings.items()
    }
    interactions = _concatenate_orders([annotate(rows[order], max(orders)) for order in orders])
    main_effects = _concatenate_orders([annotate(rows[1], 1)])
    significant = interactions[interactions["significant"] == 1]
    max_passing_count = max(
        _passes_fdr(ranking.rows, options).sum() for ranking in rankings.values()
    )
    summary = result.summary | {
        "combinations": sum(rankings[order].combination_count for order in orders),
        "significant": len(significant),
        "local": int(interactions["local"][interactions["q"] <= options.fdr].sum()),
        "signals": int(significant["signal"].nunique()),
        "main_effects": int(main_effects["significant"].sum()),
        "truncated": bool(max_passing_count > candidate_reducer.MAX_REPORTED_ROWS),
    }
    if outcome.interaction_model:
        summary |= summarize_interaction_model(study, outcome.interaction_model)
    top_combinations = [each for order in orders for each in _list_top_rows(study, rows[order])]
    return replace(
        result,
        summary=summary,
        interactions=interactions,
        main_effects=main_effects,
        network=build_network(interactions, bool(options.genes)),
        **build_cell_tables(study, top_combinations, max(orders)),
    )


def _passes_fdr(rows: CandidateTable, options: AnalysisOptions) -> BoolArray:
    return np.fmin(rows[Column.Q], rows[Column.Q_SCORE]) <= options.fdr


def _select_reported_rows(rows: CandidateTable, options: AnalysisOptions) -> CandidateTable:
    """Return the rows that pass the FDR or are in the score, and the next best up to --top."""
    passes_fdr = _passes_fdr(rows, options)
    is_reported = passes_fdr & (passes_fdr.cumsum() <= candidate_reducer.MAX_REPORTED_ROWS)
    is_reported |= rows.statistics.get(Column.IN_SCORE, False)
    is_reported |= (~is_reported).cumsum() <= options.top - is_reported.sum()
    return rows.select_rows(is_reported)


def _concatenate_orders(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, and number their signals from 1 by increasing p."""
    table = pd.concat(tables, ignore_index=True)
    sorted_table = table.sort_values("p", kind="stable")
    return table.assign(signal=sorted_table.groupby(["order", "signal"], sort=False).ngroup() + 1)


def _list_top_rows(study: StudyData, rows: CandidateTable) -> list[ListedCombination]:
    combinations = rows.variant_indices[:CELL_TABLE_ROWS]
    genotypes = PackedGenotypeReader(study.genotypes).read_combinations(combinations)
    high_risk_masks = study.null_model.find_high_risk_cells(*genotypes).astype(int)
    return [
        ListedCombination(variant_indices, index + 1, {"high_risk": high_risk_masks[index]})
        for index, variant_indices in enumerate(combinations)
    ]
