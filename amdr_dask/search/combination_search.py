"""Runs a search: a backend counts and screens each task's tables, and a reducer retains rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from amdr_dask.array_types import Float64Array, NamedArrays
from amdr_dask.execution.phase import Executor, Phase
from amdr_dask.search.backends.cpu.backend import CpuBackend
from amdr_dask.search.backends.protocol import Backend, SearchRequest
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.search.planning import SearchTask
from amdr_dask.search.reducers import Reducer
from amdr_dask.stats.candidate_table import CandidateTable


@dataclass(frozen=True)
class CombinationSearch:
    """The search behind every method. Methods differ only in their `reducer`."""

    request: SearchRequest
    reducer: Reducer

    @cached_property
    def backend(self) -> Backend:
        """The backend, which caches its plan and sample layout across tasks."""
        return CpuBackend(self.request)

    def run_phase(self, executor: Executor, name: str, title: str) -> CandidateTable:
        """Run all tasks on `executor` as the phase `name`, and return the merged rows."""
        phase = Phase(
            name,
            title,
            self.run_task,
            self.backend.plan_tasks,
            float(self.backend.table_count),
            self._merge_arrays,
            self.compute_pruning_thresholds,
        )
        arrays = executor.run_phase(phase)
        return CandidateTable.from_arrays(arrays) if arrays else self._reduce_empty_batch()

    def run_inline(self, reader: PackedGenotypeReader) -> CandidateTable:
        """Run all tasks in this thread, for a search that is a small part of another task."""
        tiles = tuple(chain.from_iterable(task for task, _ in self.backend.plan_tasks()))
        merged = self._scan_and_reduce(tiles, reader, None)
        return self._reduce_empty_batch() if merged is None else merged

    def run_task(
        self, task: SearchTask, pruning_thresholds: Float64Array | None = None
    ) -> NamedArrays:
        """Return the serialized rows that the reducer retains from `task`; empty if none."""
        reader = PackedGenotypeReader(self.request.genotypes)
        merged = self._scan_and_reduce(task, reader, pruning_thresholds)
        return merged.to_arrays() if merged else {}

    def compute_pruning_thresholds(self, merged: NamedArrays) -> Float64Array:
        """Return the reducer's pruning thresholds for the serialized rows `merged`."""
        return self.reducer.compute_pruning_thresholds(CandidateTable.from_arrays(merged))

    def _merge_arrays(self, parts: list[NamedArrays]) -> NamedArrays:
        return self.reducer.merge_results(list(map(CandidateTable.from_arrays, parts))).to_arrays()

    def _reduce_empty_batch(self) -> CandidateTable:
        """Return a table with the reducer's columns and no rows."""
        batch = CandidateTable.create_empty(self.request.order, self.request.encoding.stratum_count)
        return self.reducer.reduce_batch(batch, self.reducer.compute_pruning_thresholds(None))

    def _scan_and_reduce(
        self,
        task: SearchTask,
        reader: PackedGenotypeReader,
        pruning_thresholds: Float64Array | None,
    ) -> CandidateTable | None:
        reducer = self.reducer
        if pruning_thresholds is None:
            pruning_thresholds = reducer.compute_pruning_thresholds(None)
        screening_thresholds = reducer.compute_screening_thresholds(pruning_thresholds)
        parts: list[CandidateTable] = []
        merged_count = pending_count = 0
        batches = self.backend.scan_combinations(
            task, reader, reducer.score_bound, lambda: screening_thresholds
        )
        for batch in batches:
            parts.append(reducer.reduce_batch(batch, pruning_thresholds))
            pending_count += len(parts[-1])
            # Merging only after proportional growth keeps the total merge time linear.
            if 4 * pending_count > merged_count:
                parts = [reducer.merge_results(parts)]
                merged_count, pending_count = len(parts[0]), 0
                pruning_thresholds = np.maximum(
                    pruning_thresholds, reducer.compute_pruning_thresholds(parts[0])
                )
                screening_thresholds = reducer.compute_screening_thresholds(pruning_thresholds)
        return reducer.merge_results(parts) if merged_count + pending_count else None
