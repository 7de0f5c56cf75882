"""JobPool: submits, monitors, replaces and cancels the worker jobs of a batch system."""

import asyncio
import logging
import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution.clusters.autoscaler import Autoscaler
from amdr_dask.execution.clusters.config import ClusterConfig
from amdr_dask.execution.clusters.pool import RemainingWork, WorkerPool
from amdr_dask.logs import redact_credentials
from amdr_dask.ranges import split_range

logger = logging.getLogger(__name__)

COMMAND_TIMEOUT_SECONDS = 120
WORKER_RESTART_TIMEOUT_SECONDS = 20.0
"""Maximum time that a job may have no worker, while Dask's Nanny restarts it."""
SUBMISSION_RETRY_SECONDS = 60.0
MAX_FAILED_STARTS = 3
MAX_SUBMISSIONS_PER_POLL = 5
CANCELLATION_BATCH_SIZE = 20

# Each output line of these commands starts with the ID of a queued or running job.
_QUEUE_QUERY_COMMANDS = {
    "slurm": ["squeue", "--noheader", "--all", "--format=%i", "--user={uid}"],
    "pbs": ["qstat"],
    "sge": ["qstat"],
    "lsf": ["bjobs"],
}


@dataclass
class _Job:
    handle: Any
    """The dask-jobqueue job object."""
    last_connected_time: float | None = None
    """Time of the last poll at which the job had a worker; None until one connects."""

    @property
    def slurm_cluster_name(self) -> str | None:
        """The cluster of the job, if sbatch named one. Job IDs are unique only within a cluster."""
        return getattr(self.handle, "slurm_cluster_name", None)


class JobPool(WorkerPool):
    """Tracks jobs itself, because dask-jobqueue neither replaces nor reports terminated jobs."""

    def __init__(
        self, client: Client, config: ClusterConfig, autoscaler: Autoscaler, shared_directory: Path
    ) -> None:
        super().__init__(client, config.worker_timeout)
        self._cluster: Any = client.cluster
        self._config = config
        self._autoscaler = autoscaler
        self._shared_directory = shared_directory
        self._jobs: dict[str, _Job] = {}
        self._submission_count = 0
        self._failed_start_count = 0
        self._jobs_without_progress = 0
        self._remaining_task_count = 0.0
        self._next_submission_time = 0.0
        self._has_worker_connected = False
        self._query_interval = self._next_query_time = 0.0
        self._reset_query_interval()
        self.troubleshooting_text = (
            f"Check whether the jobs are still queued, and check the resources in {config.path}. "
            "If they are running, their nodes may be unable to connect to "
            f"{self._cluster.scheduler_address}: set `interface`."
        )

    def scale_workers(self, remaining_work: RemainingWork) -> None:
        """Remove terminated jobs, then submit or cancel jobs to reach the target size."""
        target_size = self._autoscaler.compute_target_size(remaining_work)
        if remaining_work.task_count != self._remaining_task_count:
            self._remaining_task_count = remaining_work.task_count
            self._jobs_without_progress = 0
        self._remove_terminated_jobs()
        if self._jobs_without_progress > 3 * target_size + 3:
            raise AmdrError(
                f"{self._jobs_without_progress} consecutive jobs ended before any task completed. "
                f"Increase `walltime` or `memory` in {self._config.path}, and run the same command "
                "again."
            )
        for _ in range(min(target_size - len(self._jobs), MAX_SUBMISSIONS_PER_POLL)):
            if time.monotonic() >= self._next_submission_time:
                self._submit_job()
        # Queued jobs sort last, so they are cancelled before running jobs.
        names = sorted(self._jobs, key=lambda name: self._jobs[name].last_connected_time is None)
        self._cancel_jobs(names[target_size:])

    def close(self) -> None:
        """Cancel all jobs."""
        self._cancel_jobs(list(self._jobs))

    def _submit_job(self) -> None:
        self._submission_count += 1
        name, job_spec = f"amdr-{self._submission_count}", self._cluster.new_spec

        async def start_job() -> None:
            address = self._cluster.scheduler_address
            handle = job_spec["cls"](address, name=name, **job_spec["options"])
            self._jobs[name] = _Job(handle)
            await handle.start()

        try:
            self._cluster.sync(start_job, callback_timeout=COMMAND_TIMEOUT_SECONDS)
        except (RuntimeError, OSError, ValueError) as error:
            self._jobs.pop(name, None)
            reason = " ".join(str(error).rpartition("stderr:")[2].split()) or repr(error)
            message = redact_credentials(
                f"Submitting a {self._config.cluster_type} job failed: {reason}."
            )
            if not self._jobs and not self._has_worker_connected:
                raise InputError(
                    f"{message} Check {self._config.path}; --dry-run prints the job script."
                ) from None
            # The script was accepted before, so the cause is a job limit or a transient outage.
            log_level = logging.INFO if self._next_submission_time else logging.WARNING
            logger.log(log_level, "%s", message)
            self._next_submission_time = time.monotonic() + SUBMISSION_RETRY_SECONDS
        else:
            logger.info("Submitted job %s.", self._jobs[name].handle.job_id)
            self._reset_query_interval()

    def _remove_terminated_jobs(self) -> None:
        now = time.monotonic()
        # A worker is named "amdr-<job number>", followed by "-<process number>" if it has one.
        worker_names = list(self._cluster.scheduler.aliases)
        connected_names = {"-".join(str(name).split("-")[:2]) for name in worker_names}
        disconnected_jobs = {
            name: job for name, job in self._jobs.items() if name not in connected_names
        }
        for name in connected_names & self._jobs.keys():
            if self._jobs[name].last_connected_time is None:
                self._failed_start_count, self._has_worker_connected = 0, True
            self._jobs[name].last_connected_time = now
        active_ids_by_cluster = {}
        if not disconnected_jobs:
            self._reset_query_interval()
        elif now >= self._next_query_time:
            self._query_interval = min(1.5 * self._query_interval, 60)  # Exponential backoff.
            self._next_query_time = now + self._query_interval
            active_ids_by_cluster = {
                cluster_name: self._query_active_job_ids(cluster_name)
                for cluster_name in {job.slurm_cluster_name for job in disconnected_jobs.values()}
            }
        for name, job in disconnected_jobs.items():
            active_ids = active_ids_by_cluster.get(job.slurm_cluster_name)
            is_inactive = active_ids is not None and job.handle.job_id not in active_ids
            if job.last_connected_time is not None and (
                is_inactive or now - job.last_connected_time > WORKER_RESTART_TIMEOUT_SECONDS
            ):
                logger.info("Job %s has ended.", job.handle.job_id)
                self._jobs_without_progress += 1
                self._cancel_jobs([name])
            elif is_inactive:
                self._cancel_jobs([name])
                self._record_failed_start(job)

    def _record_failed_start(self, job: _Job) -> None:
        """After `MAX_FAILED_STARTS`, delay submissions; raise if no worker has ever connected."""
        logger.info("Job %s ended before its worker connected.", job.handle.job_id)
        self._failed_start_count += 1
        if self._failed_start_count < MAX_FAILED_STARTS:
            return
        if self._has_worker_connected:
            self._next_submission_time = time.monotonic() + SUBMISSION_RETRY_SECONDS
            return
        log_directory = Path(job.handle.log_directory)
        log_lines = [
            line
            for path in sorted(log_directory.glob(f"*{job.handle.job_id}*"))
            for line in path.read_text(errors="replace").splitlines()[-3:]
        ]
        raise AmdrError(
            redact_credentials(
                f"{self._failed_start_count} jobs ended before their workers connected. Check "
                f"`python`, `job_script_prologue` and `interface` in {self._config.path}, and that "
                f"the nodes can access {self._shared_directory}. Job logs are in {log_directory}."
                + "".join(f"\n  {line}" for line in log_lines)
            )
        )

    def _reset_query_interval(self) -> None:
        self._query_interval = 2.0
        self._next_query_time = time.monotonic() + self._query_interval

    def _query_active_job_ids(self, slurm_cluster_name: str | None) -> set[str] | None:
        """Return the IDs of queued and running jobs, or None if the queue cannot be queried."""
        command_template = _QUEUE_QUERY_COMMANDS.get(self._config.cluster_type)
        if command_template is None:
            return None
        command = [argument.format(uid=os.getuid()) for argument in command_template]
        if slurm_cluster_name:
            command += ["-M", slurm_cluster_name]
        # A user's SQUEUE_* variables could filter jobs out of the output.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")
        }
        try:
            output = subprocess.check_output(
                command, env=environment, text=True, stderr=subprocess.DEVNULL, timeout=20
            )
        except (OSError, subprocess.SubprocessError):
            return None
        # PBS lists a job with state C, F or X for some time after it has ended.
        return set(re.findall(r"^ *(\d+)\b(?!.* [CFX] +\S+ *$)", output, re.MULTILINE))

    def _cancel_jobs(self, names: list[str]) -> None:
        handles = [self._jobs[name].handle for name in names]

        async def close_handles() -> None:
            for batch in split_range(len(handles), CANCELLATION_BATCH_SIZE):
                requests = (handle.close() for handle in handles[batch])
                await asyncio.gather(*requests, return_exceptions=True)

        if handles:
            with suppress(TimeoutError):  # An uncancelled job exits when it loses the scheduler.
                self._cluster.sync(close_handles, callback_timeout=COMMAND_TIMEOUT_SECONDS)
        for name in names:
            del self._jobs[name]
