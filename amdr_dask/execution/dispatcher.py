"""Non-blocking submission of one phase's tasks to a Dask client, and collection of results."""

import asyncio
import operator
import pickle
import pkgutil
import queue
from contextlib import suppress
from typing import Any

from distributed import Client
from distributed.comm import CommClosedError

from amdr_dask.array_types import NamedArrays

WORKER_ENTRY_POINT = "amdr_dask.execution.worker:run_task"
"""Resolved by name on the worker instead of being pickled.

The scheduler therefore does not need amdr-dask, and a worker that lacks it fails inside the task,
so that the driver receives the error.
"""

TaskOutcome = tuple[int, NamedArrays | BaseException]
"""A task index with the task's result or exception."""


class TaskDispatcher:
    """The in-flight tasks of one phase."""

    def __init__(self, client: Client, executor_id: str, phase_id: int, phase_name: str) -> None:
        self._client = client
        self._executor_id = executor_id
        self._phase_id = phase_id
        self._key_prefix = f"{phase_name}-{executor_id.removeprefix('amdr-')}{phase_id:08x}"
        self._event_loop: Any = client.loop
        self._submitted_count = 0
        self._outcomes: queue.SimpleQueue[TaskOutcome] = queue.SimpleQueue()
        self._pending_futures: dict[asyncio.Task[None], Any] = {}

    def submit_tasks(self, tasks: dict[int, bytes], extra_arguments: tuple[Any, ...]) -> None:
        """Submit the pickled `tasks` as one graph. Each also receives `extra_arguments`."""
        if tasks:
            self._event_loop.add_callback(self._submit_graph, tasks, pickle.dumps(extra_arguments))

    def collect_outcomes(self, timeout: float) -> list[TaskOutcome]:
        """Return all available outcomes, waiting up to `timeout` seconds for the first."""
        outcomes = []
        with suppress(queue.Empty):
            outcomes.append(self._outcomes.get(timeout=timeout))
            while True:
                outcomes.append(self._outcomes.get_nowait())
        return outcomes

    def close(self) -> None:
        """Cancel the tasks that are still in flight."""
        self._event_loop.add_callback(self._release_futures)

    # The following methods run on the client's event loop.

    def _submit_graph(self, tasks: dict[int, bytes], pickled_arguments: bytes) -> None:
        graph = {
            (self._key_prefix, submission_index): (
                operator.call,
                (pkgutil.resolve_name, WORKER_ENTRY_POINT),
                self._executor_id,
                self._phase_id,
                pickled_task,
                pickled_arguments,
            )
            for submission_index, pickled_task in enumerate(tasks.values(), self._submitted_count)
        }
        self._submitted_count += len(graph)
        try:
            futures = self._client.get(
                graph, list(graph), sync=False, priority=-self._submitted_count
            )
        except Exception as error:
            # A client that has failed to reconnect raises a plain Exception.
            outcome = error if self._client.status == "running" else CommClosedError(str(error))
            for index in tasks:
                self._outcomes.put((index, outcome))
            return
        for index, future in zip(tasks, futures, strict=True):
            gather_task = asyncio.create_task(self._gather_outcome(index, future))
            self._pending_futures[gather_task] = future
            gather_task.add_done_callback(self._pending_futures.pop)

    async def _gather_outcome(self, index: int, future: Any) -> None:
        # Dask batches concurrent gathers, and recomputes a result whose worker has terminated.
        try:
            self._outcomes.put((index, await self._client.gather(future, asynchronous=True)))
        except Exception as error:
            self._outcomes.put((index, error))
        finally:
            future.release()

    def _release_futures(self) -> None:
        # Releasing a future also ends its gather. Cancelling the asyncio task instead would make
        # Dask's inner task log an error.
        for future in self._pending_futures.values():
            future.release()
