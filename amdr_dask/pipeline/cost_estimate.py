"""CPU time and memory estimates: the notice before a search, and the output of --dry-run."""

import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from amdr_dask.array_types import Int64Array, NamedArrays
from amdr_dask.execution.phase import compute_task_seconds
from amdr_dask.pipeline.study import StudyData
from amdr_dask.pipeline.study_summary import summarize_records
from amdr_dask.results.result import Result
from amdr_dask.search import planning
from amdr_dask.search.combination_search import CombinationSearch

MAX_SAMPLED_TASKS = 2000
WORKER_BASE_BYTES = 400 << 20
"""The resident memory of a worker before its first task."""
MIN_SAMPLED_ROWS = 8

RowFunction = Callable[[Int64Array], NamedArrays]
"""Returns one row for each of the variant indices that it receives."""


class _PhaseCost(NamedTuple):
    task_count: float
    seconds: float
    peak_bytes: int


class PlannedSearch(NamedTuple):
    """A search, and the number of searches of equal cost that the analysis runs."""

    search: CombinationSearch
    repeat_count: int = 1

    def estimate_seconds(self) -> float:
        """Return the modelled CPU time."""
        return self.search.backend.estimate_seconds() * self.repeat_count

    def measure_cost(self) -> _PhaseCost:
        """Time a sample of the tasks, and extrapolate to all of them."""
        task_count, seconds, peak_bytes = _measure_search_cost(self.search)
        return _PhaseCost(task_count * self.repeat_count, seconds * self.repeat_count, peak_bytes)


class PlannedRows(NamedTuple):
    """A `map_rows` phase over `variant_indices`, which must not be empty."""

    create_function: Callable[[], RowFunction]
    variant_indices: Int64Array
    seconds_per_row: float
    min_rows_per_task: int = 1

    def estimate_seconds(self) -> float:
        """Return the modelled CPU time."""
        return len(self.variant_indices) * self.seconds_per_row

    def measure_cost(self) -> _PhaseCost:
        """Time the last rows, and extrapolate to all of them."""
        function, row_count = self.create_function(), len(self.variant_indices)
        sampled = self.variant_indices[-max(self.min_rows_per_task, MIN_SAMPLED_ROWS) :]
        function(sampled[:1])  # Loads the compiled kernels.
        peak_bytes = _trace_peak_bytes(partial(function, sampled))[1]
        start_time = time.thread_time()
        function(sampled)
        seconds = (time.thread_time() - start_time) * row_count / len(sampled)
        target_rows = int(compute_task_seconds(self.estimate_seconds()) / self.seconds_per_row)
        task_count = -(-row_count // max(target_rows, self.min_rows_per_task))
        return _PhaseCost(task_count, seconds, peak_bytes)


Plan = Sequence[PlannedSearch | PlannedRows]
"""The phases that dominate the cost of an analysis."""


def format_cost_notice(study: StudyData, plan: Plan) -> str:
    """Return one line with the combination count and the modelled CPU time."""
    seconds = sum(phase.estimate_seconds() for phase in plan)
    combination_count = sum(study.combination_counts.values())
    unit = "variants against the exposure" if study.samples.exposure_name else "combinations"
    return f"{combination_count:,} {unit}: {_format_duration(seconds)} of CPU time."


def build_dry_run_result(study: StudyData, plan: Plan, cluster_description: str) -> Result:
    """Time a sample of the tasks of `plan`, and extrapolate their total cost."""
    task_count = seconds = 0.0
    thread_bytes = 2 * planning.MAX_CARRIER_BYTES + (1 << 27)  # The peak of a packing task.
    for phase in plan:
        cost = phase.measure_cost()
        task_count += cost.task_count
        seconds += cost.seconds
        thread_bytes = max(thread_bytes, cost.peak_bytes)
    combination_count = sum(study.combination_counts.values())
    lines = [
        f"Combinations:      {combination_count:,}",
        f"Tasks:             about {task_count:,.0f}",
        f"CPU-hours:         {seconds / 3600:.3g} ({_format_duration(seconds)}), "
        "from a timed sample",
        f"Memory per worker: {WORKER_BASE_BYTES >> 20} MiB, "
        f"and {thread_bytes / 2**20:,.0f} MiB a thread",
    ]
    summary = {
        "tasks": round(task_count),
        "cpu_hours": seconds / 3600,
        "thread_bytes": thread_bytes,
        "forecast": "\n".join([*lines, "", cluster_description]),
    }
    result = summarize_records(study)
    return replace(result, summary=result.summary | summary)


def _measure_search_cost(search: CombinationSearch) -> _PhaseCost:
    tasks = list(islice(search.backend.plan_tasks(), MAX_SAMPLED_TASKS))
    if not tasks:
        return _PhaseCost(0.0, 0.0, 0)
    # The first tasks have the rarest variants and are the fastest, so sample along the plan.
    sample_indices = sorted({len(tasks) // 6, len(tasks) // 2, len(tasks) * 5 // 6})
    sampled_tasks = [tasks[index] for index in sample_indices]
    arrays, peak_bytes = _trace_peak_bytes(partial(search.run_task, sampled_tasks[0][0]))
    pruning_thresholds = search.compute_pruning_thresholds(arrays) if arrays else None
    start_time = time.thread_time()
    for task, _ in sampled_tasks:
        search.run_task(task, pruning_thresholds)
    elapsed_seconds = time.thread_time() - start_time
    table_count = search.backend.table_count
    return _PhaseCost(
        table_count / fmean(weight for _, weight in tasks),
        elapsed_seconds * table_count / sum(weight for _, weight in sampled_tasks),
        peak_bytes,
    )


def _trace_peak_bytes(run_task: Callable[[], NamedArrays]) -> tuple[NamedArrays, int]:
    """Return the result of `run_task`, and the peak of its allocations."""
    tracemalloc.start()
    arrays = run_task()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return arrays, peak_bytes


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1):
        if seconds >= 2 * unit_seconds:
            return f"roughly {seconds / unit_seconds:,.0f} {unit}"
    return "under 2 seconds"
