"""The interface between a search and the device that counts its tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from amdr_dask.array_types import BoolArray, Float64Array
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.search.planning import SearchTask
from amdr_dask.search.search_space import SearchSpace
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.resampling import Resamples
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.score_bound import ScoreBound


@dataclass(frozen=True)
class SearchRequest:
    """The tables to count: one for each combination, training set and permutation."""

    genotypes: PackedGenotypes
    search_space: SearchSpace
    order: int
    encoding: SampleEncoding
    held_out_masks: BoolArray | None = None
    """`[training_set, sample]`: the samples that each training set excludes."""
    include_full_data: bool = True
    """Whether a training set of all samples precedes those of `held_out_masks`."""
    permutations: Resamples | None = None
    """If set, tables are counted for these phenotypes instead of the observed one."""

    @property
    def training_set_count(self) -> int:
        """The number of training sets, the full data included."""
        held_out_count = 0 if self.held_out_masks is None else len(self.held_out_masks)
        return self.include_full_data + held_out_count


class Backend(Protocol):
    """Counts and screens the tables of one `SearchRequest`. It computes no reported statistic."""

    @property
    def table_count(self) -> int:
        """The number of tables in each training set, which is the sum of the task weights."""

    def estimate_seconds(self) -> float:
        """Return the approximate CPU time of the complete request."""

    def plan_tasks(self) -> Iterator[tuple[SearchTask, float]]:
        """Yield each task with its weight, lazily and in a deterministic order."""

    def scan_combinations(
        self,
        task: SearchTask,
        reader: PackedGenotypeReader,
        score_bound: ScoreBound,
        get_thresholds: Callable[[], Float64Array],
    ) -> Iterator[CandidateTable]:
        """Yield batches with at least those tables of `task` whose bound reaches its threshold.

        `get_thresholds` returns `[training_set, permutation]` values, which may increase after
        each batch. A batch's `tables` is valid only until the next batch is requested.
        """
