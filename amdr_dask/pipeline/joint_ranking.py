"""The scan of a binary phenotype that screens on `p_joint`: all but the default test of pairs."""

from dataclasses import replace
from functools import partial

import numpy as np

from amdr_dask.array_types import NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.candidate_tests import CandidateTester
from amdr_dask.pipeline.multiple_testing import Ranking, adjust_p_values, combine_tests
from amdr_dask.pipeline.permutation_tests import compute_joint_permutation_p_values
from amdr_dask.pipeline.scan_passes import ScanPass, TrainingSet, plan_scan_passes
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.candidate_reducer import CandidateReducer
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.null_models.stratified import StratifiedNullModel
from amdr_dask.stats.tables import ContingencyTables, Statistic


def count_tests(
    study: StudyData, options: AnalysisOptions, training_set: TrainingSet, order: int
) -> int:
    """Return the number of combinations of `order` for which the FDR is adjusted."""
    if order > 1 and (options.policy.counts_unfiltered_combinations or not options.relieff):
        return study.combination_counts[order]
    return training_set.get_search_space(study, order).count_combinations(order)


def create_joint_search(
    study: StudyData, options: AnalysisOptions, scan_pass: ScanPass, order: int
) -> tuple[CombinationSearch, CandidateReducer]:
    """Return the search of `scan_pass` for combinations of `order`, and its reducer."""
    policy, first = options.policy, scan_pass.training_sets[0]
    if order not in study.combination_counts:
        # Single variants that --order does not request are not terms of the published score.
        policy = replace(policy, controls_score_fdr=True)
    reducer = CandidateReducer(
        combination_count=count_tests(study, options, first, order),
        top_row_count=0 if first.index else options.top,
        training_set_count=len(scan_pass.training_sets),
        null_model=first.stratified_model,
        order=order,
        statistic=Statistic(options.statistic),
        fdr=options.fdr,
        policy=policy,
        uses_permutation_p_values=options.pvalues == "permutation",
    )
    return CombinationSearch(scan_pass.create_request(study, order), reducer), reducer


def rank_by_joint_test(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    training_sets: list[TrainingSet],
    order: int,
    testers: list[CandidateTester] | None,
) -> list[Ranking]:
    """Return each training set's ranking of `order`. Without `testers`, `p` is `p_joint`."""
    if testers:
        training_sets = [_adjust_for_relatedness(tester) for tester in testers]
    rankings = []
    for scan_pass in plan_scan_passes(training_sets):
        search, reducer = create_joint_search(study, options, scan_pass, order)
        first = scan_pass.training_sets[0]
        candidates = search.run_phase(
            executor, f"scan-{first.name}-{order}", first.format_title(f"Scanning order {order}")
        )
        for index, training_set in enumerate(scan_pass.training_sets):
            rows = candidates.select_rows(reducer.select_rows_for_exact_test(candidates, index))
            if testers:
                tester = testers[training_set.index]
                rankings.append(tester.rank_rows(tester.test_rows(rows, "a"), "a"))
                continue
            rows = _add_table_p_values(study, options, executor, training_set, rows)
            test_count = reducer.combination_count
            rankings.append(
                adjust_p_values(
                    combine_tests(rows),
                    options.fdr,
                    test_count,
                    (float(test_count),),
                )
            )
    return rankings


def _adjust_for_relatedness(tester: CandidateTester) -> TrainingSet:
    """Return the training set to screen, with the risk strata if there is a polygenic score.

    Within the covariate strata, most combinations of related samples would be candidates.
    """
    training_set, encoding = tester.training_set, tester.model.screen_encoding
    if not tester.model.has_polygenic_score:
        return training_set
    null_model = StratifiedNullModel(encoding.case_status, encoding.strata, training_set.mask)
    return replace(training_set, null_model=null_model)


def _compute_p_value_arrays(
    null_model: StratifiedNullModel, statistic: Statistic | None, tables: ContingencyTables
) -> NamedArrays:
    p_values = null_model.test_tables(tables, statistic)
    return {column.value: values for column, values in p_values.items()}


def _add_table_p_values(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    training_set: TrainingSet,
    rows: CandidateTable,
) -> CandidateTable:
    """Add `chi2`, `p_joint`, `p_interaction` and `p_gain`, from the tables of `rows`."""
    if not len(rows):
        columns = Column.P_JOINT, Column.P_INTERACTION, Column.P_GAIN, Column.CHI2
        return rows.add_columns(dict.fromkeys(columns, np.empty(0)))
    name, null_model = f"{training_set.name}-{rows.order}", training_set.stratified_model
    statistic = Statistic(options.statistic) if options.pvalues == "exact" else None
    p_values = map_rows(
        executor,
        f"p-{name}",
        training_set.format_title(f"p-values, order {rows.order}"),
        partial(_compute_p_value_arrays, null_model, statistic),
        {"tables": rows.tables},
        rows.tables[0].size * (5e-7 + study.genotypes.sample_count * 4e-9),
    )
    if statistic is None:
        p_values[Column.P_JOINT] = compute_joint_permutation_p_values(
            study, options, executor, null_model, rows, name
        )
    return rows.add_columns({Column(column): values for column, values in p_values.items()})
