"""A-MDR's permutation p-values: for each row, and family-wise over the complete search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.feature_selection import FilteredSearchTask, select_relieff_variants
from amdr_dask.pipeline.interaction_model import create_screen_scorer, uses_residual_screen
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search import resampled_statistics
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.candidate_reducer import LOG_PREFACTOR
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.reducers import TopScoreReducer
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.interaction_screen import InteractionScorer
from amdr_dask.stats.joint_screen import JointScorer
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.p_values import convert_to_chi_square
from amdr_dask.stats.resampling import (
    PhenotypeResamples,
    Resamples,
    compute_permutation_p_values,
    compute_tie_threshold,
)
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.scorers import JointEvidenceScorer, Scorer, StatisticScorer
from amdr_dask.stats.tables import Statistic


@dataclass(frozen=True)
class PermutationTest:
    """Permutes the classes of `encoding` within its strata, and ranks tables with `scorer`."""

    study: StudyData
    options: AnalysisOptions
    encoding: SampleEncoding
    scorer: Scorer

    @cached_property
    def _permutations(self) -> Resamples:
        return self.encoding.generate_permutations(self.options.seed, self.options.permutations)

    @property
    def _uses_screen(self) -> bool:
        return isinstance(self.scorer, InteractionScorer | JointScorer)

    def compute_observed_scores(self, rows: CandidateTable) -> Float64Array:
        """Return the scores of `rows` that their permutations must reach.

        A score is capped by the row's refitted interaction test, so that what the refit explains
        as a main effect or as confounding cannot be significant by permutation.
        """
        if self._uses_screen:
            return np.fmin(rows[Column.SCREEN_SCORE], convert_to_chi_square(rows[Column.P]))
        scores = self.scorer.score_rows(rows)
        if isinstance(self.scorer, JointEvidenceScorer):
            caps = -np.log(rows[Column.P_INTERACTION]) - LOG_PREFACTOR
            return np.fmin(scores, caps.clip(0))
        return scores

    def compute_row_p_values(
        self, executor: Executor, rows: CandidateTable, name: str
    ) -> Float64Array:
        """Test each of `rows` against its own permutations, summing over permutation blocks."""
        if not len(rows):
            return np.empty(0)
        permutations = self._permutations
        block_indices, row_indices = np.indices((permutations.block_count, len(rows))).reshape(
            2, -1
        )
        exceedance_counts = map_rows(
            executor,
            f"permute-{name}",
            "Permutation p-values",
            resampled_statistics.ExceedanceTask(self.study.genotypes, permutations, self.scorer),
            {
                "block_indices": block_indices,
                "variant_indices": rows.variant_indices[row_indices],
                "observed": self.compute_observed_scores(rows)[row_indices],
            },
            resampled_statistics.estimate_row_seconds(self.encoding, rows.order),
            max_rows_per_task=resampled_statistics.MAX_ROWS_PER_TASK,
        )["exceedance_counts"]
        return compute_permutation_p_values(
            np.bincount(row_indices, exceedance_counts), permutations.count
        )

    def create_search(self, order: int, search_space: SearchSpace) -> CombinationSearch:
        """Return the search for the maximum score of each permutation."""
        request = SearchRequest(
            self.study.genotypes,
            search_space,
            order,
            self.encoding,
            permutations=self._permutations,
        )
        return CombinationSearch(request, TopScoreReducer(self.scorer, 1, self._permutations.count))

    def compute_family_wise_p_values(
        self, executor: Executor, rows: CandidateTable
    ) -> Float64Array:
        """Test each of `rows` against the maximum score of its order in each permutation."""
        if not len(rows):
            return np.empty(0)
        thresholds = compute_tie_threshold(self.compute_observed_scores(rows))
        maxima = np.sort(self._find_permutation_maxima(executor, rows.order))
        exceedance_counts = len(maxima) - np.searchsorted(maxima, thresholds)
        return compute_permutation_p_values(exceedance_counts, len(maxima))

    def _find_permutation_maxima(self, executor: Executor, order: int) -> Float64Array:
        study, options = self.study, self.options
        if order == 1 or not options.relieff:
            search = self.create_search(order, study.get_search_space(order))
            maxima = search.run_phase(executor, f"maxima-{order}", f"Permuting order {order}")
            return maxima[Column.SCORE]
        resamples = PhenotypeResamples(
            self.encoding.case_status, study.null_model.training_mask[None], self._permutations
        )
        resample_indices = range(1, options.permutations + 1)
        # Orders that permute within the same strata share one selection, through its checkpoint.
        name = "screen-permutations" if self._uses_screen else "permutations"
        selected_variants = select_relieff_variants(
            study, options, executor, resamples, [self.encoding], resample_indices, name
        )
        task = FilteredSearchTask(
            study.genotypes, resamples, self.encoding.strata, order, self.scorer
        )
        return task.run_phase(executor, resample_indices, selected_variants)["scores"][:, 0]


def select_permutation_test(
    study: StudyData, options: AnalysisOptions, screen_encoding: SampleEncoding | None, order: int
) -> PermutationTest:
    """Return the permutation test of the hypothesis that `p` tests at `order`."""
    encoding, statistic = study.null_model.get_sample_encoding(), Statistic(options.statistic)
    scorer: Scorer = StatisticScorer(statistic)
    if screen_encoding and options.policy.requires_interaction_test and options.pvalues == "exact":
        if uses_residual_screen(study, options, order):
            encoding = screen_encoding if order > 1 else encoding
            scorer = create_screen_scorer(study.genotypes, [encoding], order)
        elif order > 2:
            scorer = JointEvidenceScorer(statistic)
    return PermutationTest(study, options, encoding, scorer)


def compute_joint_permutation_p_values(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    null_model: NullModel,
    rows: CandidateTable,
    name: str,
) -> Float64Array:
    """Return `p_joint` for --pvalues permutation, in the training set of `null_model`."""
    scorer = StatisticScorer(Statistic(options.statistic))
    test = PermutationTest(study, options, null_model.get_sample_encoding(), scorer)
    return test.compute_row_p_values(executor, rows, name)
