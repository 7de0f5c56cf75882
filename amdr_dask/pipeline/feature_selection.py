"""--relieff: selects variants for each training set and permutation, and searches only those."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from amdr_dask.array_types import GenotypeMatrix, Int8Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.search.reducers import TopScoreReducer
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats import relieff
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.resampling import PhenotypeResamples
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.scorers import Scorer


def get_planning_space(study: StudyData, options: AnalysisOptions) -> SearchSpace:
    """Return a space with the cost of the real search, before ReliefF has selected variants."""
    if options.relieff:
        return SearchSpace.from_variant_count(min(options.relieff, len(study.variants)))
    return study.search_space


class _LazyGenotypeMatrix:
    """A genotype matrix of all variants, which unpacks rows when they are indexed."""

    def __init__(self, genotypes: PackedGenotypes) -> None:
        self._reader = PackedGenotypeReader(genotypes)
        self.shape = genotypes.variant_count, genotypes.sample_count

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Int64Array) -> GenotypeMatrix:
        indices = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return self._reader.read_genotypes(indices)


@dataclass(frozen=True)
class _ReliefFTask:
    genotypes: PackedGenotypes
    resamples: PhenotypeResamples
    selected_count: int
    use_turf: bool

    def estimate_resample_seconds(self) -> float:
        """Return the approximate time for one phenotype vector in all training sets."""
        sample_count = self.genotypes.sample_count
        genotype_count = sample_count * max(self.genotypes.variant_count, 256)
        seconds = genotype_count * (0.3e-9 + self.use_turf * sample_count * 2e-11)
        return seconds * len(self.resamples.training_masks)

    def estimate_setup_seconds(self) -> float:
        """Return the approximate time for the sample distances, which each task computes."""
        return self.genotypes.sample_count**2 * (5e-8 + self.genotypes.variant_count * 1e-12)

    def __call__(self, resample_indices: Int64Array) -> NamedArrays:
        phenotypes = np.array([self.resamples.get_phenotype(i) for i in resample_indices.tolist()])
        phenotypes = phenotypes.reshape(len(resample_indices), -1, self.genotypes.sample_count)
        phenotypes = np.where(self.resamples.training_masks, phenotypes, np.int8(-1))
        matrix: Any = _LazyGenotypeMatrix(self.genotypes)
        selected = relieff.select_variants(
            matrix, phenotypes.reshape(-1, phenotypes.shape[-1]), self.selected_count, self.use_turf
        )
        return {"selected_variants": selected.reshape(*phenotypes.shape[:2], -1)}


def select_relieff_variants(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    resamples: PhenotypeResamples,
    encodings: list[SampleEncoding],
    resample_indices: range,
    name: str,
) -> Int64Array:
    """Return the variant indices that ReliefF selects, by `[resample, training_set, rank]`.

    `encodings` has the groups of each training set, or those that all share.
    """
    central_masks = np.array([encoding.central_mask for encoding in encodings])
    resamples = replace(resamples, training_masks=resamples.training_masks & ~central_masks)
    task = _ReliefFTask(study.genotypes, resamples, options.relieff or 0, options.turf)
    seconds = task.estimate_resample_seconds()
    return map_rows(
        executor,
        f"relieff-{name}",
        "ReliefF",
        task,
        {"resample_indices": np.array(resample_indices)},
        seconds,
        min_rows_per_task=int(4 * task.estimate_setup_seconds() / seconds) + 1,
    )["selected_variants"]


@dataclass(frozen=True)
class FilteredSearchTask:
    """Finds the top combination of the variants selected for each resample and training set."""

    genotypes: PackedGenotypes
    resamples: PhenotypeResamples
    strata: Int64Array
    order: int
    scorer: Scorer

    def run_phase(
        self, executor: Executor, resample_indices: range, selected_variants: Int64Array
    ) -> NamedArrays:
        """Return the top `variant_indices` and their `scores`, by `[resample, training_set]`."""
        search = self._create_search(self.resamples.phenotype, 0, selected_variants[0, 0])
        seconds = (search.backend.estimate_seconds() + 2e-3) * selected_variants.shape[1]
        columns = {
            "resample_indices": np.array(resample_indices),
            "selected_variants": selected_variants,
        }
        name, title = f"filtered-{self.order}", f"Searching order {self.order}"
        return map_rows(executor, name, title, self, columns, seconds)

    def _create_search(
        self, phenotype: Int8Array, training_set_index: int, variant_indices: Int64Array
    ) -> CombinationSearch:
        strata = np.where(self.resamples.training_masks[training_set_index], self.strata, -1)
        request = SearchRequest(
            self.genotypes,
            SearchSpace((variant_indices,)),
            self.order,
            SampleEncoding(phenotype, strata),
        )
        scorer = self.scorer.select_training_set(training_set_index)
        return CombinationSearch(request, TopScoreReducer(scorer))

    def __call__(self, resample_indices: Int64Array, selected_variants: Int64Array) -> NamedArrays:
        reader = PackedGenotypeReader(self.genotypes)
        scores = np.empty(selected_variants.shape[:2])
        variant_indices = np.empty((*scores.shape, self.order), np.int64)
        for row, resample_index in enumerate(resample_indices.tolist()):
            phenotype = self.resamples.get_phenotype(resample_index)
            for index, selected in enumerate(selected_variants[row]):
                top_row = self._create_search(phenotype, index, selected).run_inline(reader)
                variant_indices[row, index] = top_row.variant_indices[0]
                scores[row, index] = top_row[Column.SCORE][0]
        return {"variant_indices": variant_indices, "scores": scores}
