"""The search commands, each as a cost plan and a pipeline."""

from collections.abc import Callable
from dataclasses import dataclass

from amdr_dask.execution.phase import Executor
from amdr_dask.pipeline.cost_estimate import Plan
from amdr_dask.pipeline.cross_validation import fit_training_null_models
from amdr_dask.pipeline.exposure_result import build_exposure_result
from amdr_dask.pipeline.exposure_scan import plan_exposure_scan, scan_exposure
from amdr_dask.pipeline.model_selection.mdr import create_mdr_selection, run_mdr_pipeline
from amdr_dask.pipeline.model_selection.wrsmdr import create_wrsmdr_selection, run_wrsmdr_pipeline
from amdr_dask.pipeline.ranking import plan_ranking_searches, scan_training_sets
from amdr_dask.pipeline.risk_model import build_risk_model_result
from amdr_dask.pipeline.scan_result import build_scan_result
from amdr_dask.pipeline.study import StudyData
from amdr_dask.results.result import Result
from amdr_dask.settings import AnalysisOptions


@dataclass(frozen=True)
class Analysis:
    """The two operations that a search command provides."""

    plan_searches: Callable[[StudyData, AnalysisOptions], Plan]
    run_pipeline: Callable[[StudyData, AnalysisOptions, Executor], Result]


def plan_scan(study: StudyData, options: AnalysisOptions) -> Plan:
    """Return the plan of `amdr scan`."""
    if study.samples.exposure_name:
        return plan_exposure_scan(study, options)
    return plan_ranking_searches(study, options, [study.null_model])


def run_scan_pipeline(study: StudyData, options: AnalysisOptions, executor: Executor) -> Result:
    """Return the result of `amdr scan`."""
    if study.samples.exposure_name:
        exposure_outcome = scan_exposure(study, options, executor)
        return build_exposure_result(study, options, executor, exposure_outcome)
    (outcome,) = scan_training_sets(study, options, executor, [study.null_model])
    return build_scan_result(study, options, executor, outcome)


def run_risk_model_pipeline(
    study: StudyData, options: AnalysisOptions, executor: Executor
) -> Result:
    """Return the result of `amdr run`."""
    null_models = fit_training_null_models(study, options)
    outcomes = scan_training_sets(study, options, executor, null_models)
    return build_risk_model_result(study, options, executor, outcomes)


ANALYSES = {
    "scan": Analysis(plan_scan, run_scan_pipeline),
    "run": Analysis(
        lambda study, options: plan_ranking_searches(
            study, options, fit_training_null_models(study, options)
        ),
        run_risk_model_pipeline,
    ),
    "mdr": Analysis(
        lambda study, options: create_mdr_selection(study, options).plan_searches(),
        run_mdr_pipeline,
    ),
    "wrsmdr": Analysis(
        lambda study, options: create_wrsmdr_selection(study, options).plan_searches(),
        run_wrsmdr_pipeline,
    ),
}
