"""Driver-side state of one phase: generated tasks, pending tasks and merged results."""

import hashlib
import logging
import pickle
import time
from itertools import islice
from typing import NamedTuple

from amdr_dask.array_types import NamedArrays
from amdr_dask.execution.checkpoint import Checkpoint
from amdr_dask.execution.phase import Phase

logger = logging.getLogger(__name__)

MAX_MERGE_TIME_FRACTION = 0.1
"""Maximum fraction of driver time spent merging, unless `MAX_UNMERGED_BYTES` is exceeded."""
MAX_UNMERGED_BYTES = 128 * 2**20


class _PendingTask(NamedTuple):
    pickled_task: bytes
    weight: float


class TaskTracker:
    """Tracks the tasks of `phase`, resuming from `checkpoint` if its task sequence matches.

    Only pending tasks are stored, so memory use is independent of the number of tasks.
    """

    def __init__(self, phase: Phase, checkpoint: Checkpoint) -> None:
        self._phase = phase
        if not self._restore_state(checkpoint):
            logger.info("%s: the tasks differ from the checkpoint's; restarting.", phase.title)
            self._restore_state(Checkpoint())

    @property
    def is_complete(self) -> bool:
        """Whether every task of the phase has a recorded result."""
        return self._is_generator_exhausted and not self._pending_tasks

    def get_next_tasks(self, max_in_flight: int) -> dict[int, bytes]:
        """Return pickled tasks to submit, by index, keeping at most `max_in_flight` in flight."""
        while len(self._pending_tasks) < max_in_flight and self._generate_task():
            self._unsubmitted_indices[self._generated_count - 1] = None
        in_flight_count = len(self._pending_tasks) - len(self._unsubmitted_indices)
        free_slot_count = max(max_in_flight - in_flight_count, 0)
        tasks = {
            index: self._pending_tasks[index].pickled_task
            for index in islice(self._unsubmitted_indices, free_slot_count)
        }
        for index in tasks:
            del self._unsubmitted_indices[index]
        return tasks

    def requeue_task(self, index: int) -> None:
        """Make `get_next_tasks` return the submitted task `index` again."""
        self._unsubmitted_indices[index] = None

    def record_result(self, index: int, result: NamedArrays) -> None:
        """Mark task `index` as completed, and buffer `result` for the next merge."""
        self.completed_weight += self._pending_tasks.pop(index).weight
        if result:
            self._unmerged_results.append(result)
            self._unmerged_bytes += sum(array.nbytes for array in result.values())

    def estimate_remaining_tasks(self) -> float:
        """Return the number of uncompleted tasks, extrapolating from the mean weight so far.

        The value is exact once all tasks have been generated.
        """
        pending_count = len(self._pending_tasks)
        pending_weight = sum(task.weight for task in self._pending_tasks.values())
        generated_weight = self.completed_weight + pending_weight
        if self._is_generator_exhausted or not generated_weight:
            return pending_count
        ungenerated_ratio = max(self._phase.total_weight / generated_weight - 1, 0)
        return pending_count + ungenerated_ratio * self._generated_count

    def merge_results_if_due(self) -> None:
        """Merge the buffered results if the time budget allows it or the buffer is too large."""
        if time.monotonic() >= self._next_merge_time or self._unmerged_bytes > MAX_UNMERGED_BYTES:
            self._merge_results()

    def create_checkpoint(self) -> Checkpoint:
        """Merge the buffered results, and return the current state."""
        self._merge_results()
        return Checkpoint(
            self._merged_result,
            self._generated_count,
            tuple(self._pending_tasks),
            self._task_digest.hexdigest(),
            self.is_complete,
        )

    def _restore_state(self, checkpoint: Checkpoint) -> bool:
        """Regenerate the tasks that `checkpoint` covers, and return whether its digest matches."""
        self._task_iterator = iter(self._phase.generate_tasks())
        self._task_digest = hashlib.sha256()
        self._generated_count = 0
        self._pending_tasks: dict[int, _PendingTask] = {}
        self._unmerged_results: list[NamedArrays] = []
        self._unmerged_bytes = 0
        self._next_merge_time = 0.0
        self._is_generator_exhausted = False
        self.completed_weight = 0.0
        pending_indices = set(checkpoint.pending_indices)
        while self._generated_count < checkpoint.generated_count and self._generate_task():
            index = self._generated_count - 1
            if index not in pending_indices:
                self.completed_weight += self._pending_tasks.pop(index).weight
        if checkpoint.generated_count and checkpoint.task_digest != self._task_digest.hexdigest():
            return False
        self._unsubmitted_indices = dict.fromkeys(self._pending_tasks)  # an ordered set
        self._set_merged_result(checkpoint.merged_result)
        return True

    def _generate_task(self) -> bool:
        """Add the next task to the pending tasks. Return False if the generator is exhausted."""
        entry = next(self._task_iterator, None)
        if entry is None:
            self._is_generator_exhausted = True
            return False
        task, weight = entry
        pickled_task = pickle.dumps(task, protocol=5)
        self._task_digest.update(pickled_task)
        self._pending_tasks[self._generated_count] = _PendingTask(pickled_task, weight)
        self._generated_count += 1
        return True

    def _set_merged_result(self, merged_result: NamedArrays) -> None:
        self._merged_result = merged_result
        compute_state = self._phase.compute_broadcast_state
        self.broadcast_state = (
            compute_state(merged_result) if merged_result and compute_state else None
        )

    def _merge_results(self) -> None:
        if not self._unmerged_results:
            return
        start_time = time.monotonic()
        parts = self._unmerged_results
        if self._merged_result:
            parts = [self._merged_result, *parts]
        self._set_merged_result(self._phase.merge_results(parts))
        self._unmerged_results, self._unmerged_bytes = [], 0
        merge_seconds = time.monotonic() - start_time
        self._next_merge_time = start_time + merge_seconds / MAX_MERGE_TIME_FRACTION
