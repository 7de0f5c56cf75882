"""The performance of a saved model in the samples that `amdr predict` scores."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array, Int8Array
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.pipeline.score_tables import build_score_groups
from amdr_dask.pipeline.study_summary import summarize_phenotype
from amdr_dask.results.model import Model
from amdr_dask.results.result import Result
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT
from amdr_dask.stats.phenotype import METRIC_NAMES, Phenotype, PhenotypeType
from amdr_dask.stats.roc import FALSE_POSITIVE_RATES, compute_auc, compute_roc_curve
from amdr_dask.stats.score_metrics import (
    METRIC_LABELS,
    compute_c_index,
    compute_signed_r2,
)

logger = logging.getLogger(__name__)

_TYPE_REMEDIES = {
    PhenotypeType.BINARY: "Select a column of cases and controls with --pheno-name",
    PhenotypeType.QUANTITATIVE: "Select the measurement with --pheno-name, and add --pheno-type "
    "quantitative if it has few distinct values",
    PhenotypeType.SURVIVAL: "Select the event with --pheno-name and its time with --survival-time",
}


def add_prediction_metrics(
    result: Result, model: Model, samples: SampleTable, scores: Float64Array
) -> Result:
    """Return `result` with the metrics of the samples that have both a score and a phenotype.

    A phenotype of another type than the model's, or one that does not vary, gives no metric.
    """
    is_evaluated = ~np.isnan(scores) & ~samples.phenotype.missing_mask
    phenotype, scores = samples.phenotype[is_evaluated], scores[is_evaluated]
    if not len(phenotype):
        return result
    if phenotype.type != model.phenotype_type:
        logger.warning(
            f"The model was fitted to a {model.phenotype_type} phenotype, but "
            f"{samples.phenotype_name!r} was read as {phenotype.type}, so the samples are scored "
            f"without {METRIC_LABELS[model.phenotype_type]}. "
            f"{_TYPE_REMEDIES[model.phenotype_type]}."
        )
        return result
    if not phenotype.is_binary:
        phenotype = replace(phenotype, uses_rank_transform=model.transform == "rank")
        return _add_regression_metrics(result, scores, phenotype)
    if not np.ptp(phenotype.values):
        return result
    return _add_classification_metrics(result, scores, phenotype.case_status, model.cutoff)


def _add_regression_metrics(result: Result, scores: Float64Array, phenotype: Phenotype) -> Result:
    """Return `result` with R² or Harrell's C, and the phenotype in each range of the score."""
    values, times = phenotype.values, phenotype.times
    if times is None:
        requirement, is_informative = "two distinct values", np.ptp(values) > 0
    else:
        requirement, is_informative = "an event", values.any()
    if len(phenotype) < MIN_DESCRIBED_SAMPLE_COUNT or not is_informative:
        logger.warning(
            f"The samples are scored without {METRIC_LABELS[phenotype.type]}, which requires at "
            f"least {MIN_DESCRIBED_SAMPLE_COUNT} samples and {requirement}; "
            f"{len(phenotype):,} samples have both a score and a phenotype."
        )
        return result
    metric = (
        compute_signed_r2(scores, phenotype.analyzed_values)
        if times is None
        else compute_c_index(scores, times, values)
    )
    return replace(
        result,
        summary=result.summary
        | summarize_phenotype(phenotype)
        | {METRIC_NAMES[phenotype.type]: metric},
        score_groups=build_score_groups(scores, phenotype),
    )


def _add_classification_metrics(
    result: Result, scores: Float64Array, case_status: Int8Array, cutoff: float
) -> Result:
    """Return `result` with the classification metrics, ROC curve and score counts added."""
    case_scores, control_scores = scores[case_status == 1], scores[case_status == 0]
    metrics = {
        "cases": len(case_scores),
        "controls": len(control_scores),
        "auc": compute_auc(scores, case_status),
        "sensitivity": float((case_scores >= cutoff).mean()),
        "specificity": float((control_scores < cutoff).mean()),
    }
    roc_curve = {
        "false_positive_rate": FALSE_POSITIVE_RATES,
        "true_positive_rate": compute_roc_curve(scores, case_status),
    }
    score_counts = pd.DataFrame({"status": case_status, "score": scores}).value_counts()
    return replace(
        result,
        summary=result.summary | metrics,
        roc=pd.DataFrame(roc_curve),
        score_counts=score_counts.sort_index().reset_index(name="n"),
    )
