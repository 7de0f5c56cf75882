"""The driver loop: runs phases on a worker pool, with bounded concurrency and checkpoints."""

import logging
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError
from threadpoolctl import threadpool_limits

from amdr_dask.array_types import NamedArrays
from amdr_dask.errors import AmdrError
from amdr_dask.execution import worker
from amdr_dask.execution.checkpoint import Checkpoint, CheckpointStore
from amdr_dask.execution.clusters.factory import open_worker_pool
from amdr_dask.execution.clusters.pool import (
    POLL_INTERVAL_SECONDS,
    SCHEDULER_LOST_MESSAGE,
    RemainingWork,
    WorkerPool,
)
from amdr_dask.execution.dispatcher import TaskDispatcher, TaskOutcome
from amdr_dask.execution.phase import Phase
from amdr_dask.execution.progress import ProgressReporter
from amdr_dask.execution.signals import convert_signals_to_exit, defer_signals
from amdr_dask.execution.task_tracker import TaskTracker
from amdr_dask.settings import ExecutionOptions
from amdr_dask.storage import raise_if_disk_full

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL = "15s"
"""Default of the Dask configuration key `amdr.checkpoint-interval`."""
TASKS_PER_THREAD = 2
"""One running and one queued, so that no worker thread waits for the driver."""
MAX_RESUBMISSIONS = 3
"""Per task, after KilledWorker (several workers have exited running it) or a connection error."""
_CONNECTION_ERRORS = (CancelledError, CommClosedError)
"""A client that reconnects to the scheduler cancels its futures."""


class DaskExecutor:
    """Runs the phases of one analysis sequentially. Create it with `open_dask_executor`."""

    def __init__(self, pool: WorkerPool, checkpoint_url: str, exit_stack: ExitStack) -> None:
        self.phase_seconds: dict[str, float] = {}
        """Wall time of each completed phase, by name."""
        self._pool = pool
        self._checkpoint_url = checkpoint_url
        self._exit_stack = exit_stack
        self._executor_id = f"amdr-{uuid.uuid4().hex}"
        self._phase_id = 0
        self._required_urls: list[str] = []
        self._loaded_module_count = 0
        exit_stack.callback(self._clear_payload)

    @property
    def thread_count(self) -> int:
        """The number of available worker threads, or 1 while there are none."""
        return max(self._pool.thread_count, 1)

    def require_visible_url(self, url: str) -> None:
        """Make each worker verify access to `url` before its first task of each later phase.

        The check is skipped while `url` does not exist for the driver either.
        """
        if not self._pool.is_in_process and str(url) not in self._required_urls:
            self._required_urls.append(str(url))

    def run_phase(self, phase: Phase) -> NamedArrays:
        """Return the merged result of `phase`, running only the tasks that no checkpoint covers."""
        start_time = time.monotonic()
        checkpoint_store = CheckpointStore(self._checkpoint_url, phase.name)
        checkpoint = checkpoint_store.load_checkpoint()
        if checkpoint.is_complete:
            logger.info("%s: loaded from a completed checkpoint.", phase.title)
        else:
            try:
                tracker = TaskTracker(phase, checkpoint)
                checkpoint = self._run_remaining_tasks(phase, tracker, checkpoint_store)
            except OSError as error:
                raise_if_disk_full(error, self._checkpoint_url)
                raise
            logger.info("%s: %.2f s.", phase.title, time.monotonic() - start_time)
        self.phase_seconds[phase.name] = time.monotonic() - start_time
        return checkpoint.merged_result

    def _run_remaining_tasks(
        self, phase: Phase, tracker: TaskTracker, checkpoint_store: CheckpointStore
    ) -> Checkpoint:
        """Run the driver loop until `tracker` is complete, and return the final checkpoint."""
        initial_weight = saved_weight = tracker.completed_weight
        if initial_weight:
            percentage = 100 * initial_weight / phase.total_weight
            logger.info("%s: resuming at %.0f%%.", phase.title, percentage)
        estimator = _RemainingWorkEstimator(tracker, phase.total_weight)
        last_save_time = time.monotonic()
        resubmission_counts: Counter[int] = Counter()
        outcomes: list[TaskOutcome] = []
        is_tracker_consistent = True
        save_interval = parse_timedelta(
            dask.config.get("amdr.checkpoint-interval", CHECKPOINT_INTERVAL)
        )
        self._pool.reset_worker_timeout()
        with (
            closing(self._publish_payload(phase)) as dispatcher,
            closing(ProgressReporter(phase.title, phase.total_weight, initial_weight)) as progress,
        ):
            try:
                while True:
                    with defer_signals():
                        is_tracker_consistent = False
                        task_error = _record_outcomes(tracker, outcomes, resubmission_counts)
                        if not task_error:
                            self._submit_next_tasks(phase, tracker, dispatcher)
                            tracker.merge_results_if_due()
                        is_tracker_consistent = True
                        now = time.monotonic()
                        is_save_due = now - last_save_time >= save_interval
                        if is_save_due and tracker.completed_weight > saved_weight:
                            checkpoint_store.save_checkpoint(tracker.create_checkpoint())
                            last_save_time, saved_weight = now, tracker.completed_weight
                    if task_error:
                        raise _translate_error(task_error, phase)
                    if tracker.is_complete:
                        break
                    if self._pool.is_poll_due():
                        self._pool.poll_workers(estimator.estimate_work(self._pool.thread_count))
                    progress.update_progress(tracker.completed_weight, self._pool.thread_count)
                    outcomes = dispatcher.collect_outcomes(POLL_INTERVAL_SECONDS)
            except BaseException:
                if is_tracker_consistent and tracker.completed_weight > saved_weight:
                    with suppress(Exception):  # A second error would mask the original one.
                        checkpoint_store.save_checkpoint(tracker.create_checkpoint())
                raise
        checkpoint = tracker.create_checkpoint()
        checkpoint_store.save_checkpoint(checkpoint)
        return checkpoint

    def _submit_next_tasks(
        self, phase: Phase, tracker: TaskTracker, dispatcher: TaskDispatcher
    ) -> None:
        tasks = tracker.get_next_tasks(TASKS_PER_THREAD * self.thread_count + 1)
        extra_arguments = (tracker.broadcast_state,) if phase.compute_broadcast_state else ()
        dispatcher.submit_tasks(tasks, extra_arguments)

    def _publish_payload(self, phase: Phase) -> TaskDispatcher:
        """Store the payload of `phase` on the scheduler, where it survives the loss of workers."""
        if self._pool.is_in_process and self._loaded_module_count != len(sys.modules):
            # Limit each task to one thread. An import since the last phase may have loaded
            # another BLAS library.
            self._exit_stack.enter_context(threadpool_limits(1))
            self._loaded_module_count = len(sys.modules)
        self._phase_id += 1
        existing_urls = filter(worker.is_url_visible, self._required_urls)
        payload = worker.serialize_payload(phase, existing_urls)
        self._pool.call_scheduler(
            "set_metadata", keys=[self._executor_id], value={str(self._phase_id): payload}
        )
        return TaskDispatcher(self._pool.client, self._executor_id, self._phase_id, phase.name)

    def _clear_payload(self) -> None:
        worker.evict_payload(self._executor_id)
        if self._phase_id and self._pool.client.status == "running":
            with suppress(OSError):
                self._pool.client.set_metadata(self._executor_id, None)


@contextmanager
def open_dask_executor(
    execution_options: ExecutionOptions, checkpoint_url: str, client: Client | None = None
) -> Iterator[DaskExecutor]:
    """Start or connect to workers, and release them when the context exits, also on a signal."""
    with convert_signals_to_exit(), ExitStack() as exit_stack:
        pool = exit_stack.enter_context(open_worker_pool(execution_options, checkpoint_url, client))
        yield DaskExecutor(pool, checkpoint_url, exit_stack)


class _RemainingWorkEstimator:
    """Extrapolates the remaining CPU time of a phase from its throughput in this process."""

    def __init__(self, tracker: TaskTracker, total_weight: float) -> None:
        self._tracker = tracker
        self._total_weight = total_weight
        self._initial_weight = tracker.completed_weight
        self._used_cpu_seconds = 0.0
        self._last_update_time = time.monotonic()

    def estimate_work(self, thread_count: int) -> RemainingWork:
        """Return the remaining work, assuming `thread_count` busy threads since the last call."""
        now = time.monotonic()
        self._used_cpu_seconds += thread_count * (now - self._last_update_time)
        self._last_update_time = now
        measured_weight = self._tracker.completed_weight - self._initial_weight
        remaining_weight = self._total_weight - self._tracker.completed_weight
        return RemainingWork(
            self._tracker.estimate_remaining_tasks(),
            self._used_cpu_seconds * remaining_weight / measured_weight
            if measured_weight
            else None,
        )


def _record_outcomes(
    tracker: TaskTracker, outcomes: list[TaskOutcome], resubmission_counts: Counter[int]
) -> BaseException | None:
    """Record results, requeue tasks that lost a worker or connection; return the first error."""
    first_error = None
    for index, outcome in outcomes:
        if not isinstance(outcome, BaseException):
            tracker.record_result(index, outcome)
        elif (
            isinstance(outcome, (KilledWorker, *_CONNECTION_ERRORS))
            and resubmission_counts[index] < MAX_RESUBMISSIONS
        ):
            resubmission_counts[index] += 1
            tracker.requeue_task(index)
        else:
            first_error = first_error or outcome
    return first_error


def _translate_error(error: BaseException, phase: Phase) -> BaseException:
    """Return an AmdrError for a known infrastructure failure, and otherwise `error` itself."""
    if isinstance(error, KilledWorker):
        return AmdrError(
            f"{phase.title}: workers repeatedly terminated while running the same task. Increase "
            "their memory or wall time, and run the same command again to resume."
        )
    if isinstance(error, _CONNECTION_ERRORS):
        return AmdrError(SCHEDULER_LOST_MESSAGE)
    if isinstance(error, ModuleNotFoundError) and str(error.name).startswith("amdr_dask"):
        return AmdrError(
            f"A worker cannot import this version of amdr-dask ({error}). "
            "Install it in the workers' environment or image."
        )
    return error
