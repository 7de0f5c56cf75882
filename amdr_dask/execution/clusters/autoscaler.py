"""Computes the number of jobs or pods from the remaining work of a phase."""

import math
import time
from collections.abc import Callable

from dask.utils import parse_bytes

from amdr_dask.execution.clusters.config import ClusterConfig, parse_duration
from amdr_dask.execution.clusters.pool import RemainingWork

DEFAULT_MAX_SIZE = 10
INITIAL_TASK_SECONDS = 1.0
"""A low estimate of task duration, used until a task has completed."""


class Autoscaler:
    """Implements the arguments of Dask's `adapt()`, in units of one job or pod.

    Dask's adaptive scaling is unsuitable because it counts only the few submitted tasks, and not
    those that are yet to be generated.
    """

    def __init__(
        self,
        config: ClusterConfig,
        cores_per_job: int,
        workers_per_job: int = 1,
        bytes_per_job: int = 0,
    ) -> None:
        adapt_arguments = config.adapt_arguments
        job_size_by_suffix = {"": workers_per_job, "_jobs": 1, "_cores": cores_per_job}
        if bytes_per_job:
            job_size_by_suffix["_memory"] = bytes_per_job
        valid_keys = [
            prefix + suffix for prefix in ("minimum", "maximum") for suffix in job_size_by_suffix
        ]
        valid_keys += ["target_duration", "interval", "wait_count"]
        for key in adapt_arguments.keys() - set(valid_keys):
            raise ValueError(
                f"adapt has no argument {key!r}; valid arguments are {', '.join(valid_keys)}"
            )

        def parse_bounds(prefix: str, round_to_integer: Callable[[float], int]) -> list[int]:
            """Return the bounds whose keys start with `prefix`, converted to job counts."""
            return [
                round_to_integer(parse_bytes(adapt_arguments[prefix + suffix]) / job_size)
                for suffix, job_size in job_size_by_suffix.items()
                if adapt_arguments.get(prefix + suffix) is not None
            ]

        worker_count = 0 if adapt_arguments else config.cluster_arguments.get("n_workers") or 0
        fixed_size = math.ceil(worker_count / workers_per_job)
        self.min_size = max([1, fixed_size, *parse_bounds("minimum", math.ceil)])
        self.max_size = min(
            parse_bounds("maximum", math.floor),
            default=fixed_size or max(self.min_size, DEFAULT_MAX_SIZE),
        )
        if self.max_size < self.min_size:
            raise ValueError(
                f"adapt allows at most {self.max_size} jobs or pods, which is below the minimum "
                f"of {self.min_size}"
            )
        self._cores_per_job = cores_per_job
        self._target_seconds = parse_duration(adapt_arguments, "target_duration", 30)
        interval_seconds = parse_duration(adapt_arguments, "interval", 1)
        self._scale_down_delay = interval_seconds * float(adapt_arguments.get("wait_count", 60))
        self._size = self.min_size
        self._last_update_time = time.monotonic()

    def compute_target_size(self, remaining_work: RemainingWork) -> int:
        """Return the target number of jobs or pods for `remaining_work`.

        Increase it immediately; decrease it only after `interval * wait_count` seconds, because a
        cancelled job must be queued again.
        """
        cpu_seconds = remaining_work.cpu_seconds
        if cpu_seconds is None:
            cpu_seconds = remaining_work.task_count * INITIAL_TASK_SECONDS
        core_count = min(remaining_work.task_count, cpu_seconds / self._target_seconds)
        job_count = math.ceil(core_count / self._cores_per_job)
        required_size = min(max(job_count, self.min_size), self.max_size)
        now = time.monotonic()
        if required_size >= self._size or now - self._last_update_time >= self._scale_down_delay:
            self._size, self._last_update_time = required_size, now
        return self._size
