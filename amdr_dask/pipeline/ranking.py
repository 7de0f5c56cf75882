"""A-MDR's scan: fits the null models, and ranks each order in each training set."""

from dataclasses import dataclass, replace

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor
from amdr_dask.pipeline.candidate_tests import CandidateTester
from amdr_dask.pipeline.cost_estimate import PlannedSearch
from amdr_dask.pipeline.feature_selection import get_planning_space, select_relieff_variants
from amdr_dask.pipeline.interaction_model import (
    InteractionModel,
    fit_interaction_model,
    uses_residual_screen,
)
from amdr_dask.pipeline.joint_ranking import count_tests, create_joint_search, rank_by_joint_test
from amdr_dask.pipeline.multiple_testing import Ranking
from amdr_dask.pipeline.permutation_tests import select_permutation_test
from amdr_dask.pipeline.scan_passes import TrainingSet, plan_scan_passes
from amdr_dask.pipeline.screened_ranking import (
    compute_max_reportable_p_value,
    create_screen_search,
    rank_combinations,
    rank_single_variants,
)
from amdr_dask.pipeline.study import StudyData
from amdr_dask.pipeline.trend_tests import run_trend_tests
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.regression.risk_strata import assign_risk_strata
from amdr_dask.stats.resampling import PhenotypeResamples
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.tables import count_group_sizes


@dataclass(frozen=True)
class ScanOutcome:
    """The results of the scan in one training set."""

    training_set: TrainingSet
    trend_statistics: Float64Array
    interaction_model: InteractionModel | None
    """None with --as-published."""
    rankings: dict[int, Ranking]
    """By order, order 1 included."""


def plan_ranking_searches(
    study: StudyData, options: AnalysisOptions, null_models: list[NullModel]
) -> list[PlannedSearch]:
    """Return the searches that dominate the cost of `scan_training_sets` and its permutations."""
    search_space = get_planning_space(study, options)
    selected_variants = search_space.variant_sets[0] if options.relieff else None
    training_sets = [
        TrainingSet(index, model, selected_variants) for index, model in enumerate(null_models)
    ]
    _check_permutation_count(study, options, training_sets[0])
    screen_encodings = [_approximate_screen_encoding(model) for model in null_models]
    planned = []
    for order, combination_count in study.combination_counts.items():
        if uses_residual_screen(study, options, order):
            scan_passes = plan_scan_passes(training_sets, screen_encodings)
            max_p_value = compute_max_reportable_p_value(options.fdr, combination_count)
            max_p_values = np.full(len(scan_passes[0].training_sets), max_p_value)
            search = create_screen_search(study, scan_passes[0], order, max_p_values, options.top)[
                0
            ]
        else:
            scan_passes = plan_scan_passes(training_sets)
            search = create_joint_search(study, options, scan_passes[0], order)[0]
        planned.append(PlannedSearch(search, len(scan_passes)))
        if options.permutations:
            test = select_permutation_test(study, options, screen_encodings[0], order)
            planned.append(PlannedSearch(test.create_search(order, search_space)))
    return planned


def scan_training_sets(
    study: StudyData, options: AnalysisOptions, executor: Executor, null_models: list[NullModel]
) -> list[ScanOutcome]:
    """Scan the training set of each of `null_models`, the first of which is the full data."""
    training_sets = [TrainingSet(index, model) for index, model in enumerate(null_models)]
    trend_statistics = run_trend_tests(study, executor, training_sets)
    models = []
    if options.policy.requires_interaction_test:
        models = [
            fit_interaction_model(study, executor, training_set, statistics[0])
            for training_set, statistics in zip(training_sets, trend_statistics, strict=True)
        ]
    if options.relieff:
        training_sets = _apply_relieff(study, options, executor, training_sets)
    rankings = {}
    for order in sorted({1, *study.combination_counts}):
        testers = [
            CandidateTester(study, options, executor, training_sets[index], model, order)
            for index, model in enumerate(models)
        ]
        if not uses_residual_screen(study, options, order):
            rankings[order] = rank_by_joint_test(
                study, options, executor, training_sets, order, testers if order > 1 else None
            )
        elif order == 1:
            rankings[order] = list(map(rank_single_variants, testers, trend_statistics))
        else:
            rankings[order] = rank_combinations(testers)
    return [
        ScanOutcome(
            training_set,
            trend_statistics[index, 0],
            models[index] if models else None,
            {order: rankings[order][index] for order in rankings},
        )
        for index, training_set in enumerate(training_sets)
    ]


def _apply_relieff(
    study: StudyData, options: AnalysisOptions, executor: Executor, training_sets: list[TrainingSet]
) -> list[TrainingSet]:
    encodings = [training_set.null_model.get_sample_encoding() for training_set in training_sets]
    resamples = PhenotypeResamples(
        np.array([encoding.case_status for encoding in encodings]),
        np.array([training_set.mask for training_set in training_sets]),
        encodings[0].generate_permutations(seed=0, permutation_count=0),
    )
    (selections,) = select_relieff_variants(
        study, options, executor, resamples, encodings, range(1), "observed"
    )
    return [
        replace(training_set, selected_variants=selected)
        for training_set, selected in zip(training_sets, selections, strict=True)
    ]


def _approximate_screen_encoding(null_model: NullModel) -> SampleEncoding:
    """Return the residual groups for the case fractions of the strata, for a cost estimate."""
    encoding, mask = null_model.get_sample_encoding(), null_model.training_mask
    if encoding.residual_weights is not None:
        return encoding
    sizes = count_group_sizes(encoding.strata, encoding.case_status)
    strata = encoding.strata.copy()
    strata[mask] = assign_risk_strata((sizes[:, 1] / sizes.sum(1).clip(1))[strata[mask]])[0]
    return replace(encoding, strata=strata)


def _check_permutation_count(
    study: StudyData, options: AnalysisOptions, training_set: TrainingSet
) -> None:
    """Reject --pvalues permutation if its smallest p-value cannot pass the FDR threshold."""
    if options.pvalues == "exact" or not options.policy.requires_permutation_resolution:
        return
    orders = 1, *study.combination_counts
    test_count = max(count_tests(study, options, training_set, order) for order in orders)
    if (options.permutations + 1) * options.fdr < test_count:
        min_permutations = int(np.ceil(test_count / options.fdr)) - 1
        raise InputError(
            f"With --pvalues permutation, {options.permutations:,} permutations cannot give a "
            f"significant p-value among {test_count:,} combinations. Use --permutations "
            f"{min_permutations} or more, or --pvalues exact."
        )
