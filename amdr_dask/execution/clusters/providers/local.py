"""Local clusters: threads in the driver process, or several processes connected by TLS."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import dask
from dask.system import cpu_count
from distributed import Client, LocalCluster, Nanny, Worker
from distributed.comm import inproc

from amdr_dask.execution.clusters.autoscaler import Autoscaler
from amdr_dask.execution.clusters.config import ClusterConfig, translate_config_errors
from amdr_dask.execution.clusters.pool import RemainingWork, WorkerPool

LOOPBACK_ADDRESS = "127.0.0.1:0"

_CPU_COUNT_VARIABLES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "PBS_NUM_PPN",
    "NCPUS",
    "NSLOTS",
)
# Dask's monitoring would consume CPU time throughout a run, and its output is unused.
_NO_MONITORING_CONFIG = {
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
}
# A single in-process worker needs no work stealing and must never time out, even when the
# machine is suspended for longer than the heartbeat timeout.
_SINGLE_PROCESS_CONFIG = {
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-saturation": float("inf"),
    "distributed.scheduler.worker-ttl": None,
}


class _SilencedWorker(Worker):
    """Applies `silence_logs` to Dask's logger in a worker process, and not only to its handler.

    The process imports the caller's script, which may add a handler to the root logger.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if level := kwargs.get("silence_logs"):
            logging.getLogger("distributed").setLevel(
                level.upper() if isinstance(level, str) else level
            )
        super().__init__(*args, **kwargs)


class _SilencedNanny(Nanny):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["worker_class"] = _SilencedWorker
        super().__init__(*args, **kwargs)


class _AdaptiveLocalPool(WorkerPool):
    def __init__(self, client: Client, config: ClusterConfig) -> None:
        super().__init__(client, config.worker_timeout)
        self._cluster = client.cluster
        self._autoscaler = Autoscaler(config, self._cluster.new_spec["options"]["nthreads"])

    def scale_workers(self, remaining_work: RemainingWork) -> None:
        self._cluster.scale(self._autoscaler.compute_target_size(remaining_work))


@contextmanager
def open_worker_pool(
    config: ClusterConfig, thread_count: int | None, checkpoint_url: str
) -> Iterator[WorkerPool]:
    """Start a LocalCluster, which autoscales if `config` has an `adapt` section."""
    with ExitStack() as exit_stack:
        with translate_config_errors(config.path):
            client = exit_stack.enter_context(
                open_local_client(thread_count, config.cluster_arguments)
            )
            pool = (
                _AdaptiveLocalPool(client, config)
                if config.adapt_arguments
                else WorkerPool(client, config.worker_timeout)
            )
        yield pool


def describe_cluster(config: ClusterConfig, thread_count: int | None) -> str:
    """Return the worker and thread counts of a cluster file with `type: local`."""
    with translate_config_errors(config.path):
        return describe_local_cluster(thread_count, config.cluster_arguments)


def describe_local_cluster(thread_count: int | None, cluster_arguments: dict[str, Any]) -> str:
    """Return the worker and thread counts that `open_local_client` would use."""
    size_arguments = _build_size_arguments(thread_count, cluster_arguments)
    return "{n_workers} worker(s) of {threads_per_worker} thread(s) on this machine.".format(
        **size_arguments
    )


@contextmanager
def open_local_client(
    thread_count: int | None, cluster_arguments: dict[str, Any]
) -> Iterator[Client]:
    """Yield a client of a new `LocalCluster(**cluster_arguments)`, with secure defaults."""
    size_arguments = _build_size_arguments(thread_count, cluster_arguments)
    uses_processes = size_arguments["processes"]
    default_arguments = size_arguments | {
        "memory_limit": 0,  # Workers have no data to spill, so a paused worker would never resume.
        "silence_logs": logging.CRITICAL,
        "worker_class": _SilencedNanny if uses_processes else Worker,
        "dashboard_address": LOOPBACK_ADDRESS,
        "worker_dashboard_address": LOOPBACK_ADDRESS,
        "scheduler_sync_interval": 3600,
        # Other users of the machine can connect to loopback, and a scheduler runs arbitrary code.
        "security": bool(uses_processes or cluster_arguments.get("scheduler_port")) or None,
    }
    scheduler_arguments = {"dashboard": is_dashboard_requested(cluster_arguments)}
    scheduler_arguments |= cluster_arguments.get("scheduler_kwargs") or {}
    arguments = default_arguments | cluster_arguments | {"scheduler_kwargs": scheduler_arguments}
    # Otherwise Dask derives in-process addresses by looking up the route to a public host.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    with (
        dask.config.set(_NO_MONITORING_CONFIG | ({} if uses_processes else _SINGLE_PROCESS_CONFIG)),
        configure_scheduler_routes(scheduler_arguments),
        LocalCluster(**arguments) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if not uses_processes:
            # Message batching reduces network packets; within one process it only adds latency.
            streams = cluster.scheduler.client_comms | cluster.scheduler.stream_comms
            for stream in (client.scheduler_comm, *streams.values()):
                stream.interval = 0.001
        yield client


def configure_scheduler_routes(scheduler_arguments: dict[str, Any]) -> AbstractContextManager[Any]:
    """Return a context in which a new scheduler serves no page, unless it has a dashboard.

    Dask always starts an HTTP server, which any user of the machine can query.
    """
    if is_dashboard_requested(scheduler_arguments):
        return nullcontext()
    return dask.config.set({"distributed.scheduler.http.routes": []})


def is_dashboard_requested(scheduler_arguments: dict[str, Any]) -> bool:
    """Return whether the cluster file's `scheduler_arguments` enable Dask's dashboard."""
    return bool(scheduler_arguments.get("dashboard", scheduler_arguments.get("dashboard_address")))


def count_allocated_cpus() -> int:
    """Return the minimum of the CPU limits set by affinity, the cgroup and the batch system."""
    values = (os.environ.get(name, "") for name in _CPU_COUNT_VARIABLES)
    batch_limits = [int(value) for value in values if value.isdecimal()]
    return max(min([cpu_count(), *batch_limits]), 1)


def _build_size_arguments(
    thread_count: int | None, cluster_arguments: dict[str, Any]
) -> dict[str, Any]:
    """Return the size arguments of LocalCluster. The default is one in-process worker."""
    uses_processes = cluster_arguments.get("processes", cluster_arguments.get("n_workers", 1) > 1)
    total_threads = thread_count or count_allocated_cpus()
    max_worker_count = max(total_threads // cluster_arguments.get("threads_per_worker", 1), 1)
    worker_count = cluster_arguments.get("n_workers", max_worker_count if uses_processes else 1)
    threads_per_worker = cluster_arguments.get(
        "threads_per_worker", max(total_threads // max(worker_count, 1), 1)
    )
    return {
        "processes": uses_processes,
        "n_workers": worker_count,
        "threads_per_worker": threads_per_worker,
    }
