"""Model selection for MDR and WRSMDR.

For each order, select the combination that ranks first in the most training sets, and repeat the
search for each permutation of the phenotype.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from amdr_dask.array_types import BoolArray, GenotypeMatrix, Int8Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.cost_estimate import PlannedSearch
from amdr_dask.pipeline.feature_selection import (
    FilteredSearchTask,
    get_planning_space,
    select_relieff_variants,
)
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.search.reducers import TopScoreReducer
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.resampling import PhenotypeResamples, generate_permutations
from amdr_dask.stats.sample_encoding import StratumWeights
from amdr_dask.stats.scorers import Scorer
from amdr_dask.stats.stratum_weights import compute_stratum_weights

CandidateEvaluator = Callable[
    [GenotypeMatrix, Int64Array, Int8Array, BoolArray], tuple[int, dict[str, float]]
]
"""Selects one of the training sets' best combinations.

The arguments are genotypes, each training set's best combination as rows of them, the phenotype
and the training masks. The result is the index of a training set whose combination is selected,
and its metrics, of which `test_statistic` is compared with the permutations.
"""


def compute_adjustment_weights(study: StudyData) -> StratumWeights | None:
    """Return the residuals that weight a score, or None for a case status without covariates."""
    encoding = study.null_model.get_sample_encoding()
    is_unweighted = study.samples.phenotype.is_binary and encoding.stratum_count == 1
    return None if is_unweighted else compute_stratum_weights(encoding)


@dataclass(frozen=True)
class ModelSelection:
    """The searches and evaluations of one method."""

    study: StudyData
    options: AnalysisOptions
    held_out_masks: BoolArray | None
    """`[training_set, sample]`; None for one training set of all samples."""
    scorer: Scorer
    evaluate_candidates: CandidateEvaluator

    @cached_property
    def _resamples(self) -> PhenotypeResamples:
        """Permutations stay within strata and, for a binary phenotype, within training sets."""
        encoding, masks = self.study.null_model.get_sample_encoding(), self.held_out_masks
        phenotype, strata = encoding.case_status, encoding.strata
        if masks is None:
            masks = np.zeros((1, len(phenotype)), bool)
        group_indices = strata
        if self.study.samples.phenotype.is_binary:
            group_indices = (strata << len(masks)) + (1 << np.arange(len(masks))) @ masks
        permutations = generate_permutations(
            phenotype, group_indices, self.options.seed, self.options.permutations
        )
        return PhenotypeResamples(phenotype, ~masks, permutations)

    def _create_searches(self, order: int, search_space: SearchSpace) -> list[CombinationSearch]:
        """Return the search of the observed phenotype and, if any, that of the permutations."""
        request = SearchRequest(
            self.study.genotypes,
            search_space,
            order,
            self.study.null_model.get_sample_encoding(),
            self.held_out_masks,
            include_full_data=self.held_out_masks is None,
        )
        reducer = TopScoreReducer(self.scorer, request.training_set_count)
        searches, permutations = [CombinationSearch(request, reducer)], self._resamples.permutations
        if permutations.count:
            searches.append(
                CombinationSearch(
                    replace(request, permutations=permutations),
                    replace(reducer, permutation_count=permutations.count),
                )
            )
        return searches

    def plan_searches(self) -> list[PlannedSearch]:
        """Return the searches that dominate the cost of `select_combinations`."""
        search_space = get_planning_space(self.study, self.options)
        return [
            PlannedSearch(search)
            for order in self.study.combination_counts
            for search in self._create_searches(order, search_space)
        ]

    def select_combinations(self, executor: Executor) -> dict[int, NamedArrays]:
        """Return for each order the selected `variant_indices`, `consistency` and metrics.

        Row 0 of each array is for the observed phenotype, and row `i` for permutation `i - 1`.
        """
        study, resamples = self.study, self._resamples
        resample_indices = range(resamples.permutations.count + 1)
        encoding, selected_variants = study.null_model.get_sample_encoding(), None
        if self.options.relieff:
            selected_variants = select_relieff_variants(
                study, self.options, executor, resamples, [encoding], resample_indices, "all"
            )
        selections = {}
        for order in study.combination_counts:
            if selected_variants is None:
                best_combinations = self._search_all_variants(executor, order)
            else:
                task = FilteredSearchTask(
                    study.genotypes, resamples, encoding.strata, order, self.scorer
                )
                top_rows = task.run_phase(executor, resample_indices, selected_variants)
                best_combinations = top_rows["variant_indices"]
            selections[order] = map_rows(
                executor,
                f"evaluate-{order}",
                f"Order {order}: test",
                _EvaluationTask(study.genotypes, resamples, self.evaluate_candidates),
                {
                    "resample_indices": np.array(resample_indices),
                    "best_combinations": best_combinations,
                },
                2e-4 + resamples.training_masks.size * 6e-9,
                max_rows_per_task=256,
            )
        return selections

    def _search_all_variants(self, executor: Executor, order: int) -> Int64Array:
        """Return the best combination by `[resample, training_set, variant]`."""
        searches = self._create_searches(order, self.study.search_space)
        shape = len(self._resamples.training_masks), -1, order
        combinations = []
        for name, search in zip(("search", "permute"), searches, strict=False):
            top_rows = search.run_phase(executor, f"{name}-{order}", f"Order {order}: {name}")
            combinations.append(top_rows.variant_indices.reshape(shape))
        return np.hstack(combinations).transpose(1, 0, 2)


@dataclass(frozen=True)
class _EvaluationTask:
    genotypes: PackedGenotypes
    resamples: PhenotypeResamples
    evaluate_candidates: CandidateEvaluator

    def __call__(self, resample_indices: Int64Array, best_combinations: Int64Array) -> NamedArrays:
        reader = PackedGenotypeReader(self.genotypes)
        genotypes, local_combinations = reader.read_combinations(best_combinations)
        evaluations = []
        for row, resample_index in enumerate(resample_indices.tolist()):
            phenotype, combinations = (
                self.resamples.get_phenotype(resample_index),
                local_combinations[row],
            )
            selected, metrics = self.evaluate_candidates(
                genotypes, combinations, phenotype, self.resamples.training_masks
            )
            evaluations.append(
                {
                    "variant_indices": best_combinations[row, selected],
                    "consistency": (combinations == combinations[selected]).all(1).sum(),
                    **metrics,
                }
            )
        return {name: np.array([row[name] for row in evaluations]) for name in evaluations[0]}


def find_most_consistent(best_combinations: Int64Array) -> list[list[int]]:
    """Return the training sets of each combination with the maximum consistency, in file order."""
    training_sets: dict[tuple[int, ...], list[int]] = {}
    for index, combination in enumerate(best_combinations.tolist()):
        training_sets.setdefault(tuple(combination), []).append(index)
    max_consistency = max(map(len, training_sets.values()))
    return [
        indices for _, indices in sorted(training_sets.items()) if len(indices) == max_consistency
    ]
