"""Builds the tables and the model of MDR and WRSMDR from the selected combinations."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array, NamedArrays
from amdr_dask.execution.phase import Executor
from amdr_dask.pipeline import variant_columns
from amdr_dask.pipeline.cell_tables import ListedCombination, build_cell_tables
from amdr_dask.pipeline.model_selection.selection import compute_adjustment_weights
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.score_tables import add_fitted_model
from amdr_dask.pipeline.study import StudyData
from amdr_dask.pipeline.study_summary import summarize_study
from amdr_dask.pipeline.trend_tests import run_trend_tests
from amdr_dask.results.model import Model, Term
from amdr_dask.results.result import Result
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.stats.resampling import compute_permutation_p_values, compute_tie_threshold
from amdr_dask.stats.tables import ContingencyTables, build_contingency_tables


def build_models_table(
    study: StudyData, selections: dict[int, NamedArrays], metric_columns: dict[str, str]
) -> pd.DataFrame:
    """Return one row for each order. `metric_columns` maps column names to metric names."""
    max_order, rows = max(selections), []
    for order, selection in selections.items():
        variant_indices, statistics = selection["variant_indices"][:1], selection["test_statistic"]
        row = {
            "order": order,
            **variant_columns.build_variant_columns(study, variant_indices, max_order),
            "consistency": selection["consistency"][0],
            **{column: selection[metric][0] for column, metric in metric_columns.items()},
            "p": _compute_p_value(statistics[0], statistics[1:]),
            "best": 0,
            "p_overall": np.nan,
            **variant_columns.build_position_columns(study, variant_indices, max_order),
        }
        rows.append(pd.DataFrame(row))
    return pd.concat(rows, ignore_index=True)


def count_full_data_tables(
    study: StudyData, selections: dict[int, NamedArrays]
) -> dict[int, ContingencyTables]:
    """Return the table of each order's selected combination, as a batch of one."""
    reader, encoding = PackedGenotypeReader(study.genotypes), study.null_model.get_sample_encoding()
    return {
        order: build_contingency_tables(
            *reader.read_combinations(selection["variant_indices"][:1]),
            encoding.case_status,
            encoding.strata,
        )
        for order, selection in selections.items()
    }


def build_selection_result(
    study: StudyData,
    executor: Executor,
    selections: dict[int, NamedArrays],
    models: pd.DataFrame,
    best_order: int | None,
    cell_columns: dict[int, dict[str, Any]],
    empty_model: Model,
    build_term: Callable[[int], Term],
) -> Result:
    """Return the result whose model is `empty_model` with the term `build_term(best_order)`.

    `cell_columns` has the method's columns of cells.tsv, by order.
    """
    model, variant_indices = empty_model, np.empty(0, np.int64)
    if best_order is not None:
        best = selections[best_order]
        maxima = np.max([selection["test_statistic"][1:] for selection in selections.values()], 0)
        p_overall = _compute_p_value(best["test_statistic"][0], maxima)
        models.loc[models["order"] == best_order, ["best", "p_overall"]] = 1, p_overall
        variant_indices = best["variant_indices"][0]
        variants = study.describe_variants(variant_indices)
        model = replace(empty_model, variants=variants, terms=(build_term(best_order),))
    combinations = [
        ListedCombination(selection["variant_indices"][0], 1, cell_columns[order])
        for order, selection in selections.items()
    ]
    scores = model.score(PackedGenotypeReader(study.genotypes).read_genotypes(variant_indices))
    trend_statistics = run_trend_tests(study, executor, [TrainingSet(0, study.null_model)])[0, 0]
    result = summarize_study(study, trend_statistics)
    result = replace(
        result,
        summary=result.summary
        | {"residual_weighted": compute_adjustment_weights(study) is not None},
        models=models,
        **build_cell_tables(study, combinations, max(selections)),
    )
    return add_fitted_model(result, model, study.samples, scores)


def _compute_p_value(observed: float, permuted: Float64Array) -> float:
    """Return the permutation p-value of `observed`, or NaN if `permuted` is empty."""
    if not len(permuted):
        return np.nan
    exceedance_count = (permuted >= compute_tie_threshold(observed)).sum()
    return float(compute_permutation_p_values(exceedance_count, len(permuted)))
