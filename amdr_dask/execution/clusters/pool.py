"""WorkerPool: a Dask client with worker monitoring, a worker timeout and a scaling hook."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.utils import format_time
from distributed import Client
from distributed.comm import CommClosedError
from distributed.utils_comm import retry

from amdr_dask.errors import AmdrError

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.5
FIRST_WARNING_SECONDS = 30.0
DEFAULT_WORKER_TIMEOUT_SECONDS = 3600.0
MAX_REQUEST_RETRIES = 3
"""A connection can fail while the scheduler is running: see CPython issue 148594 for TLS."""
REQUEST_TIMEOUT_SECONDS = 300
SCHEDULER_LOST_MESSAGE = (
    "The connection to the Dask scheduler was lost. Run the same command again to resume."
)


@dataclass(frozen=True)
class RemainingWork:
    """Estimated remaining work of the current phase."""

    task_count: float
    cpu_seconds: float | None
    """None until a task has completed."""


class WorkerPool:
    """Externally managed workers. A subclass manages its own by overriding `scale_workers`."""

    troubleshooting_text = "Check that workers are running and can connect to the scheduler."

    def __init__(
        self, client: Client, worker_timeout: float = DEFAULT_WORKER_TIMEOUT_SECONDS
    ) -> None:
        self.client = client
        self.thread_count = self._count_running_threads()
        """Total number of worker threads at the last poll."""
        self.is_in_process = str(client.scheduler.address).startswith("inproc://")
        self._worker_timeout = worker_timeout
        self._next_poll_time = 0.0
        self.reset_worker_timeout()

    def reset_worker_timeout(self) -> None:
        """Restart the timer that limits the wait for a worker."""
        self._wait_start_time = time.monotonic()
        self._next_warning_seconds = FIRST_WARNING_SECONDS

    def is_poll_due(self) -> bool:
        """Return whether `POLL_INTERVAL_SECONDS` have elapsed since `poll_workers` last ran."""
        return time.monotonic() >= self._next_poll_time

    def poll_workers(self, remaining_work: RemainingWork) -> None:
        """Update `thread_count` and scale the pool. Raise AmdrError after the worker timeout."""
        self._next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
        self.thread_count = self._count_running_threads()
        self.scale_workers(remaining_work)
        if self.thread_count:
            self.reset_worker_timeout()
        wait_seconds = time.monotonic() - self._wait_start_time
        if wait_seconds > self._worker_timeout:
            raise AmdrError(
                f"No worker connected within {format_time(self._worker_timeout)}. "
                f"{self.troubleshooting_text} Then run the same command again. To increase the "
                "timeout, set `patience` in a cluster file."
            )
        if wait_seconds > self._next_warning_seconds:
            self._next_warning_seconds *= 4
            logger.warning(
                "No worker has connected after %.0f s; the timeout is %s. %s",
                wait_seconds,
                format_time(self._worker_timeout),
                self.troubleshooting_text,
            )

    def scale_workers(self, remaining_work: RemainingWork) -> None:
        """Request as many workers as `remaining_work` can use. The base class does nothing."""

    def call_scheduler(self, handler_name: str, **arguments: Any) -> Any:
        """Return the response of an idempotent scheduler handler, reconnecting if necessary.

        Raise AmdrError if the scheduler is unreachable.
        """
        while self.client.status == "connecting":  # The client closes after its connect timeout.
            time.sleep(0.05)
        if self.client.status not in ("running", "connecting"):
            raise AmdrError(SCHEDULER_LOST_MESSAGE)
        try:
            return self.client.sync(
                retry,
                partial(getattr(self.client.scheduler, handler_name), **arguments),
                count=MAX_REQUEST_RETRIES,
                delay_min=0.1,
                delay_max=1,
                retry_on_exceptions=(CommClosedError, ConnectionError),
                callback_timeout=REQUEST_TIMEOUT_SECONDS,
            )
        except OSError as error:
            raise AmdrError(SCHEDULER_LOST_MESSAGE) from error

    def _count_running_threads(self) -> int:
        """Return the number of worker threads, excluding paused workers, which accept no tasks."""
        return sum(self.call_scheduler("ncores_running").values())
