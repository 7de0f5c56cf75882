"""The steps that turn one training set's candidates of one order into a ranking."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from amdr_dask.execution.phase import Executor
from amdr_dask.pipeline.interaction_model import InteractionModel
from amdr_dask.pipeline.multiple_testing import (
    Ranking,
    adjust_p_values,
    combine_tests,
    count_family_sizes,
    find_new_signals,
)
from amdr_dask.pipeline.permutation_tests import compute_joint_permutation_p_values
from amdr_dask.pipeline.refit import refit_rows
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.study import StudyData
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.tables import Statistic


@dataclass(frozen=True)
class CandidateTester:
    """Refits combinations of `order` under `model`, and adjusts their p-values."""

    study: StudyData
    options: AnalysisOptions
    executor: Executor
    training_set: TrainingSet
    model: InteractionModel
    order: int

    @cached_property
    def family_sizes(self) -> tuple[float, ...]:
        """The number of tests in each `Locality`."""
        return count_family_sizes(self.study, self.model.genome_map, self.order)

    def _format_phase_name(self, step: str) -> str:
        return f"{self.training_set.name}-{self.order}-{step}"

    def test_rows(self, rows: CandidateTable, step: str) -> CandidateTable:
        """Return `rows` with all their p-values. `step` distinguishes the calls."""
        study, options, name = self.study, self.options, self._format_phase_name(step)
        statistic = Statistic(options.statistic) if options.pvalues == "exact" else None
        rows = refit_rows(
            study, self.executor, self.training_set, self.model, rows, statistic, name
        )
        if statistic is None:
            p_joint = compute_joint_permutation_p_values(
                study, options, self.executor, self.training_set.null_model, rows, name
            )
            rows = rows.add_columns({Column.P_JOINT: p_joint})
        return rows

    def rank_rows(self, rows: CandidateTable, step: str, is_final: bool = True) -> Ranking:
        """Rank tested `rows`. Only the final ranking of the full data has exact large q-values."""
        is_reported = is_final and not self.training_set.index
        name = self._format_phase_name(step)
        rows, study = combine_tests(rows), self.study
        if self.order == 1:
            return adjust_p_values(rows, self.options.fdr, len(study.variants), self.family_sizes)
        return adjust_p_values(
            rows,
            self.options.fdr,
            study.combination_counts[self.order],
            self.family_sizes,
            partial(find_new_signals, study, self.executor, self.training_set, name),
            max(np.nextafter(self.options.fdr, 2), float(is_reported)),
        )
