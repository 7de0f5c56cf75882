"""Phases (named sets of tasks whose results merge in any order) and the executor protocol."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from amdr_dask.array_types import NamedArrays
from amdr_dask.ranges import split_range

MAX_TASK_SECONDS = 4.0
"""At this task duration, one driver can schedule tasks for a thousand cores."""
MIN_TASK_SECONDS = 0.25
MIN_TASK_COUNT = 24
"""Target number of tasks per phase, subject to the two bounds on task duration."""

_ROW_INDEX_KEY = "_row_index"


def concatenate_arrays(parts: list[NamedArrays]) -> NamedArrays:
    """Concatenate the arrays of each name in `parts` along the first axis."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Phase:
    """The definition that an executor needs to run, resume and report one step of an analysis."""

    name: str
    """Checkpoint name, unique within a run: lower-case letters, digits and hyphens."""
    title: str
    """Label in the progress bar and the log."""
    run_task: Callable[..., NamedArrays]
    """Called on a worker as `run_task(task)`, or as `run_task(task, broadcast_state)`.

    It is serialized once per phase. It must be idempotent, because a task may run twice.
    """
    generate_tasks: Callable[[], Iterable[tuple[Any, float]]]
    """Yields `(task, weight)` lazily and in a deterministic order. A task must be small."""
    total_weight: float
    """Sum of the task weights."""
    merge_results: Callable[[list[NamedArrays]], NamedArrays] = concatenate_arrays
    """Associative merge of non-empty task results or earlier merges.

    Their order is arbitrary, so rows need a sort key.
    """
    compute_broadcast_state: Callable[[NamedArrays], Any] | None = None
    """Derives, from the current merged result, a small value that lets tasks prune work.

    The value must not affect the final result. Tasks receive None before the first merge.
    """


class Executor(Protocol):
    """Runs the phases of one analysis sequentially."""

    def run_phase(self, phase: Phase) -> NamedArrays:
        """Return the merged result of all tasks of `phase`, or `{}` if every result is empty."""

    def require_visible_url(self, url: str) -> None:
        """Make each worker verify that it can access `url` before it runs a later phase."""


class SerialExecutor:
    """An executor that runs tasks in the calling thread, without Dask or checkpoints."""

    def run_phase(self, phase: Phase) -> NamedArrays:
        """Run the tasks of `phase` in order, merging after each one."""
        merged: NamedArrays = {}
        for task, _ in phase.generate_tasks():
            if phase.compute_broadcast_state:
                broadcast_state = phase.compute_broadcast_state(merged) if merged else None
                result = phase.run_task(task, broadcast_state)
            else:
                result = phase.run_task(task)
            if result:
                merged = phase.merge_results([merged, result] if merged else [result])
        return merged

    def require_visible_url(self, url: str) -> None:
        """Do nothing, because tasks run in the calling process."""


@dataclass(frozen=True)
class ScopedExecutor:
    """Runs phases on `executor` with `prefix` before their names, to separate their checkpoints."""

    executor: Executor
    prefix: str

    def run_phase(self, phase: Phase) -> NamedArrays:
        """Run `phase` under its prefixed name."""
        return self.executor.run_phase(replace(phase, name=self.prefix + phase.name))

    def require_visible_url(self, url: str) -> None:
        """Delegate to `executor`."""
        self.executor.require_visible_url(url)


def compute_task_seconds(total_seconds: float) -> float:
    """Return the target duration of one task in a phase of `total_seconds` of CPU time."""
    return min(max(total_seconds / MIN_TASK_COUNT, MIN_TASK_SECONDS), MAX_TASK_SECONDS)


def create_indexed_phase(
    name: str, title: str, run_task: Callable[[int], Any], task_count: int
) -> Phase:
    """Return a phase that calls `run_task(index)` for its side effects, `task_count` times."""
    return Phase(
        name,
        title,
        partial(_run_and_discard_result, run_task),
        lambda: ((index, 1) for index in range(task_count)),
        task_count,
    )


def _run_and_discard_result(run_task: Callable[[int], Any], index: int) -> NamedArrays:
    run_task(index)
    return {}


def map_rows(
    executor: Executor,
    name: str,
    title: str,
    function: Callable[..., NamedArrays],
    columns: NamedArrays,
    seconds_per_row: float,
    *,
    min_rows_per_task: int = 1,
    max_rows_per_task: int = 1 << 30,
) -> NamedArrays:
    """Apply `function` to slices of `columns` as one phase, and return its output in row order.

    `function(**column_slices)` must return one output row per input row. `columns` must have at
    least one row. `seconds_per_row` is an estimate that only determines the task size.
    """
    row_count = len(next(iter(columns.values())))
    target_rows = int(compute_task_seconds(row_count * seconds_per_row) / seconds_per_row)
    rows_per_task = min(max(target_rows, min_rows_per_task), max_rows_per_task)

    def generate_tasks() -> Iterator[tuple[tuple[slice, NamedArrays], float]]:
        for rows in split_range(row_count, rows_per_task):
            yield (rows, _select_rows(columns, rows)), rows.stop - rows.start

    run_task = partial(_apply_to_rows, function)
    result = executor.run_phase(Phase(name, title, run_task, generate_tasks, row_count))
    row_order = np.argsort(result.pop(_ROW_INDEX_KEY))
    return _select_rows(result, row_order)


def _apply_to_rows(
    function: Callable[..., NamedArrays], task: tuple[slice, NamedArrays]
) -> NamedArrays:
    rows, columns = task
    return {_ROW_INDEX_KEY: np.arange(rows.start, rows.stop), **function(**columns)}


def _select_rows(columns: NamedArrays, index: Any) -> NamedArrays:
    return {name: column[index] for name, column in columns.items()}
