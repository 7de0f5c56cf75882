"""MDR: selects the combination of each order by cross-validation.

The score is balanced accuracy, of residuals for survival (Cox-MDR), or else QMDR's statistic.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, GenotypeMatrix, Int8Array, Int64Array
from amdr_dask.execution.phase import Executor
from amdr_dask.pipeline.cross_validation import assign_held_out_masks
from amdr_dask.pipeline.model_selection.selection import (
    ModelSelection,
    compute_adjustment_weights,
    find_most_consistent,
)
from amdr_dask.pipeline.model_selection.selection_result import (
    build_models_table,
    build_selection_result,
    count_full_data_tables,
)
from amdr_dask.pipeline.study import StudyData
from amdr_dask.results.model import Model, Term
from amdr_dask.results.result import Result
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.sample_encoding import StratumWeights
from amdr_dask.stats.scorers import BalancedAccuracyScorer, pool_strata
from amdr_dask.stats.tables import build_contingency_tables, count_group_sizes
from amdr_dask.stats.two_group_scorer import TwoGroupScorer

TIE_DECIMALS = 12
"""Scores that agree to this many decimals are tied."""

_MdrScorer = BalancedAccuracyScorer | TwoGroupScorer


def _create_scorer(study: StudyData, held_out_masks: BoolArray | None) -> _MdrScorer:
    encoding, weights = study.null_model.get_sample_encoding(), compute_adjustment_weights(study)
    if study.samples.phenotype.type is PhenotypeType.QUANTITATIVE:
        assert weights is not None
        return TwoGroupScorer(weights)
    masks = np.ones((1, len(encoding.strata)), bool)
    training_masks = masks if held_out_masks is None else ~held_out_masks
    count_classes = partial(_count_classes, encoding.strata, encoding.case_status, weights)
    return BalancedAccuracyScorer(count_classes(masks)[0], count_classes(training_masks), weights)


def _count_classes(
    strata: Int64Array, case_status: Int8Array, weights: StratumWeights | None, masks: BoolArray
) -> NDArray[Any]:
    """Return the weighted size of each class, by `[mask, case_status]`."""
    sizes = (count_group_sizes(np.where(mask, strata, -1), case_status) for mask in masks)
    return np.array([pool_strata(size[None, :, None], weights)[0, 0] for size in sizes])


def create_mdr_selection(study: StudyData, options: AnalysisOptions) -> ModelSelection:
    """Return the model selection whose training sets are the complements of the folds."""
    held_out_masks = assign_held_out_masks(study, options)
    scorer = _create_scorer(study, held_out_masks)
    evaluator = partial(_evaluate_candidates, scorer, study.null_model.get_sample_encoding().strata)
    return ModelSelection(study, options, held_out_masks, scorer, evaluator)


def _evaluate_candidates(
    scorer: _MdrScorer,
    strata: Int64Array,
    genotypes: GenotypeMatrix,
    best_combinations: Int64Array,
    case_status: Int8Array,
    training_masks: BoolArray,
) -> tuple[int, dict[str, float]]:
    """Select the most consistent combination. The testing score breaks ties."""
    if isinstance(scorer, BalancedAccuracyScorer) and scorer.stratum_weights is not None:
        # A permutation of residuals changes the class totals of each fold.
        counts = _count_classes(strata, case_status, scorer.stratum_weights, training_masks)
        scorer = replace(scorer, training_class_counts=counts)
    # Even strata hold the training samples, and odd strata the held-out samples.
    split_strata = 2 * strata.astype(np.int16) + ~training_masks
    tables = build_contingency_tables(genotypes, best_combinations, case_status, split_strata)
    indices = np.arange(len(best_combinations))
    training = scorer.score_tables(tables[:, ::2], indices)
    if training_masks.all():
        return 0, {"training": training[0], "testing": np.nan, "test_statistic": training[0]}
    testing = scorer.score_held_out_tables(tables[:, ::2], tables[:, 1::2], indices)
    selected_folds = max(
        find_most_consistent(best_combinations),
        key=lambda folds: testing[folds].sum().round(TIE_DECIMALS),
    )
    return selected_folds[0], {
        "training": training.mean(),
        "testing": testing.mean(),
        "test_statistic": testing.mean(),
    }


def run_mdr_pipeline(study: StudyData, options: AnalysisOptions, executor: Executor) -> Result:
    """Return the result of `amdr mdr`."""
    selections = create_mdr_selection(study, options).select_combinations(executor)
    scorer = _create_scorer(study, None)
    metric, column = (
        ("z", "z") if isinstance(scorer, TwoGroupScorer) else ("accuracy", "balanced_accuracy")
    )
    metric_columns = {f"training_{metric}": "training", f"testing_{metric}": "testing"}
    models = build_models_table(study, selections, metric_columns)
    best_order = max(
        selections,
        key=lambda order: (
            selections[order]["test_statistic"][0].round(TIE_DECIMALS),
            selections[order]["consistency"][0],
        ),
    )

    tables = count_full_data_tables(study, selections)
    scores = [scorer.score_tables(table, np.zeros(1, int))[0] for table in tables.values()]
    models.insert(models.columns.get_loc("p"), column, scores)
    high_risk = {
        order: scorer.compute_high_risk_mask(table)[0].astype(int)
        for order, table in tables.items()
    }
    return build_selection_result(
        study,
        executor,
        selections,
        models,
        best_order,
        {order: {"high_risk": values} for order, values in high_risk.items()},
        Model("mdr", (), (), cutoff=1.0),
        lambda order: Term(tuple(range(order)), tuple(map(float, high_risk[order])), missing=0.5),
    )
