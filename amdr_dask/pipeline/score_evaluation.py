"""The apparent and the cross-validated performance of the risk score of `amdr run`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.score_tables import add_fitted_model
from amdr_dask.pipeline.study import StudyData
from amdr_dask.results.model import Model
from amdr_dask.results.result import Result
from amdr_dask.stats import roc
from amdr_dask.stats.null_models.residual import ResidualNullModel
from amdr_dask.stats.phenotype import METRIC_NAMES
from amdr_dask.stats.score_metrics import compute_adjusted_metric


def add_score_evaluation(
    result: Result,
    study: StudyData,
    model: Model,
    training_sets: list[TrainingSet],
    scores: Float64Array,
) -> Result:
    """Return `result` with `model`, its scores and its metrics.

    `scores[index]` are those of all samples under the terms of `training_sets[index]`, of which
    the first is the full data. Scores have a different scale in each fold, so metrics are averaged
    over folds, not pooled, and score_groups.tsv describes the apparent scores.
    """
    base_model, folds = study.null_model, list(zip(training_sets, scores, strict=True))[1:]
    held_out_scores = np.full(scores.shape[1], np.nan)
    for fold, fold_scores in folds:
        held_out_scores[~fold.mask] = fold_scores[~fold.mask]
    summary: dict[str, Any] = {"terms": len(model.terms), "alpha": model.alpha}
    if isinstance(base_model, ResidualNullModel):
        name = METRIC_NAMES[base_model.phenotype.type]
        metrics = [compute_adjusted_metric(base_model, each, ~fold.mask) for fold, each in folds]
        apparent_metric = compute_adjusted_metric(base_model, scores[0], base_model.training_mask)
        summary = _summarize_folds(name, metrics) | summary | {f"{name}_apparent": apparent_metric}
    else:
        case_status = study.samples.phenotype.case_status
        model = replace(model, cutoff=roc.find_best_cutoff(scores[0], case_status))
        fold_summary, fold_curves = _cross_validate_classification(folds)
        auc, curve = study.stratified_model.evaluate_scores(scores[0], base_model.training_mask)
        summary = fold_summary | summary | {"cutoff": model.cutoff, "auc_apparent": auc}
        curves = {"false_positive_rate": roc.FALSE_POSITIVE_RATES, "apparent": curve, **fold_curves}
        result = replace(result, roc=pd.DataFrame(curves))
    result = replace(result, summary=result.summary | summary)
    return add_fitted_model(result, model, study.samples, scores[0], held_out_scores)


def _summarize_folds(name: str, metrics: list[float]) -> dict[str, Any]:
    if not metrics:
        return {f"{name}_cv": None}
    return {f"{name}_cv": float(np.mean(metrics)), f"{name}_folds": metrics}


def _cross_validate_classification(
    folds: list[tuple[TrainingSet, Float64Array]],
) -> tuple[dict[str, Any], dict[str, Float64Array]]:
    """Return the held-out metrics and the mean ROC curve of `folds`, each with its scores."""
    if not folds:
        return _summarize_folds("auc", []), {}
    case_status = folds[0][0].stratified_model.case_status
    is_correct, aucs, curves = np.zeros(len(case_status)), [], []
    for fold, scores in folds:
        training, held_out = fold.mask, ~fold.mask
        cutoff = roc.find_best_cutoff(scores[training], case_status[training])
        is_correct[held_out] = (scores[held_out] >= cutoff) == case_status[held_out]
        auc, curve = fold.stratified_model.evaluate_scores(scores, held_out)
        aucs.append(auc)
        curves.append(curve)
    summary = _summarize_folds("auc", aucs) | {
        "sensitivity_cv": float(is_correct[case_status == 1].mean()),
        "specificity_cv": float(is_correct[case_status == 0].mean()),
        "accuracy_cv": float(is_correct.mean()),
    }
    return summary, {"cv": np.mean(curves, axis=0)}
