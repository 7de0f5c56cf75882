"""The provider for batch systems (Slurm, PBS and others), through dask-jobqueue."""

import logging
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client

from amdr_dask.execution.clusters.autoscaler import Autoscaler
from amdr_dask.execution.clusters.config import ClusterConfig, translate_config_errors
from amdr_dask.execution.clusters.pool import WorkerPool
from amdr_dask.execution.clusters.providers.job_pool import JobPool
from amdr_dask.execution.clusters.providers.job_script import (
    build_cluster_arguments,
    create_example_job,
    create_tls_credentials,
    get_cluster_class,
    get_jobqueue_argument,
)
from amdr_dask.execution.clusters.providers.local import configure_scheduler_routes
from amdr_dask.execution.work_directory import create_private_directory
from amdr_dask.storage import get_local_path

logger = logging.getLogger(__name__)


@contextmanager
def open_worker_pool(
    config: ClusterConfig, thread_count: int | None, checkpoint_url: str
) -> Iterator[WorkerPool]:
    """Start a scheduler with temporary TLS keys. Jobs are submitted on demand by the pool."""
    with ExitStack() as exit_stack:
        with translate_config_errors(config.path):
            autoscaler = _create_autoscaler(config, create_example_job(config))
            cluster_arguments = build_cluster_arguments(config)
            shared_directory = _create_directory(config, "shared_temp_directory", checkpoint_url)
            # The batch system creates world-readable logs, and a traceback can contain sample IDs.
            log_directory = create_private_directory(
                _create_directory(config, "log_directory", checkpoint_url)
            )
            key_directory = exit_stack.enter_context(
                tempfile.TemporaryDirectory(
                    prefix="amdr-keys-", dir=shared_directory, ignore_cleanup_errors=True
                )
            )
            cluster_arguments["log_directory"] = str(log_directory)
            if cluster_arguments["security"] is True:
                cluster_arguments["security"] = create_tls_credentials(Path(key_directory))
            elif not cluster_arguments["security"]:
                logger.warning(
                    "%s disables TLS: any host on the network can run code under your account.",
                    config.path,
                )
            with configure_scheduler_routes(cluster_arguments["scheduler_options"]):
                cluster = exit_stack.enter_context(get_cluster_class(config)(**cluster_arguments))
        client = exit_stack.enter_context(Client(cluster, set_as_default=False))
        with closing(JobPool(client, config, autoscaler, shared_directory)) as pool:
            logger.info(
                "Scheduler at %s; job logs in %s.", cluster.scheduler_address, log_directory
            )
            yield pool


def describe_cluster(config: ClusterConfig, thread_count: int | None) -> str:
    """Return the range of job counts and the job script."""
    with translate_config_errors(config.path):
        job = create_example_job(config)
        autoscaler = _create_autoscaler(config, job)
    return (
        f"{autoscaler.min_size} to {autoscaler.max_size} {config.cluster_type} jobs, "
        f"each with this script:\n\n{job.job_script()}"
    )


def _create_autoscaler(config: ClusterConfig, job: Any) -> Autoscaler:
    return Autoscaler(config, job.worker_cores, job.worker_processes, job.worker_memory)


def _create_directory(config: ClusterConfig, argument_name: str, checkpoint_url: str) -> Path:
    """Create and return the directory that `argument_name` specifies, or the default one."""
    path = get_jobqueue_argument(config, argument_name) or _get_default_directory(checkpoint_url)
    directory = Path(os.path.expandvars(path)).expanduser().absolute()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def _get_default_directory(checkpoint_url: str) -> Path:
    """Return the default directory for TLS keys and job logs, which job scripts do not quote."""
    directory = get_local_path(checkpoint_url)
    if directory is None or "%" in str(directory) or shlex.quote(str(directory)) != str(directory):
        return Path.home() / ".cache" / "amdr-dask"
    return directory
