"""WRSMDR: selects the combination of each order by its weighted risk score in subsamples."""

import math
from functools import partial

import numpy as np

from amdr_dask.array_types import BoolArray, GenotypeMatrix, Int8Array, Int64Array
from amdr_dask.execution.phase import Executor
from amdr_dask.kernels.bound_types import RESIDUAL_SCALE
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
from amdr_dask.stats.resampling import generate_subsamples
from amdr_dask.stats.scorers import WeightedRiskScorer
from amdr_dask.stats.tables import build_contingency_tables

# The values of Li et al. (2014).
SUBSAMPLE_COUNT = 10
SUBSAMPLE_FRACTION = 0.9
SIGNIFICANCE_LEVEL = 0.01


def _create_scorer(study: StudyData, options: AnalysisOptions) -> WeightedRiskScorer:
    assert options.prevalence
    weights = compute_adjustment_weights(study)
    if weights is None:
        return WeightedRiskScorer(options.prevalence)
    # With these scales, a sample in a stratum with the study's case fraction has weight 1.
    case_fraction = float(study.samples.phenotype.case_status.mean())
    scales = 1 / (RESIDUAL_SCALE * case_fraction), 1 / (RESIDUAL_SCALE * (1 - case_fraction))
    return WeightedRiskScorer(options.prevalence, weights, scales)


def create_wrsmdr_selection(study: StudyData, options: AnalysisOptions) -> ModelSelection:
    """Return the model selection whose training sets are stratified subsamples."""
    subsamples = generate_subsamples(
        study.samples.phenotype.case_status.astype(np.int64),
        SUBSAMPLE_FRACTION,
        options.seed,
        SUBSAMPLE_COUNT,
    )
    held_out_masks = subsamples.generate_values(0, SUBSAMPLE_COUNT) == 0
    scorer = _create_scorer(study, options)
    evaluator = partial(_evaluate_candidates, scorer, study.null_model.get_sample_encoding().strata)
    return ModelSelection(study, options, held_out_masks, scorer, evaluator)


def _evaluate_candidates(
    scorer: WeightedRiskScorer,
    strata: Int64Array,
    genotypes: GenotypeMatrix,
    best_combinations: Int64Array,
    phenotype: Int8Array,
    training_masks: BoolArray,
) -> tuple[int, dict[str, float]]:
    """Select the most consistent combination. The mean score over subsamples breaks ties."""
    training_strata = np.where(training_masks, strata.astype(np.int8), np.int8(-1))
    mean_scores = {}
    for index, *_ in find_most_consistent(best_combinations):
        repeated = best_combinations[np.full(len(training_masks), index)]
        tables = build_contingency_tables(genotypes, repeated, phenotype, training_strata)
        mean_scores[index] = scorer.score_tables(tables).mean()
    selected = max(mean_scores, key=mean_scores.__getitem__)
    return selected, {"test_statistic": mean_scores[selected]}


def run_wrsmdr_pipeline(study: StudyData, options: AnalysisOptions, executor: Executor) -> Result:
    """Return the result of `amdr wrsmdr`."""
    selections = create_wrsmdr_selection(study, options).select_combinations(executor)
    models = build_models_table(study, selections, {"score": "test_statistic"})
    # Without permutations p is NaN, and every order is eligible.
    eligible = models[~(models["p"] >= SIGNIFICANCE_LEVEL)]
    ranked = eligible.sort_values(["consistency", "score"], ascending=False, kind="stable")
    best_order = int(ranked["order"].iloc[0]) if len(ranked) else None

    scorer, cell_columns = _create_scorer(study, options), {}
    prevalence = scorer.prevalence
    for order, tables in count_full_data_tables(study, selections).items():
        (fold_risks,), (weights,) = scorer.compute_cell_risks(tables)
        cell_columns[order] = {
            "high_risk": (fold_risks > 1).astype(int),
            "probability": fold_risks * prevalence,
            "fold_risk": fold_risks,
            "weight": weights,
        }
    return build_selection_result(
        study,
        executor,
        selections,
        models,
        best_order,
        cell_columns,
        Model("wrsmdr", (), (), math.nextafter(prevalence, 1), prevalence=prevalence),
        lambda order: Term(
            tuple(range(order)), tuple(cell_columns[order]["probability"].tolist()), prevalence
        ),
    )
