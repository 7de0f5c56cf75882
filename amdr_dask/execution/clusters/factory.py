"""Creates the worker pool that --threads, --cluster or --scheduler specifies."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from typing import Protocol, cast

from distributed import Client
from distributed.utils import silence_logging_cmgr

from amdr_dask.errors import InputError
from amdr_dask.execution.clusters import providers
from amdr_dask.execution.clusters.config import (
    PROVIDER_BY_TYPE,
    ClusterConfig,
    read_cluster_config,
)
from amdr_dask.execution.clusters.pool import WorkerPool
from amdr_dask.execution.clusters.providers.local import describe_local_cluster, open_local_client
from amdr_dask.logs import filter_caller_handlers, redact_credentials
from amdr_dask.settings import ExecutionOptions


class ClusterProvider(Protocol):
    """The functions of each module that `PROVIDER_BY_TYPE` names. `thread_count` is --threads."""

    def open_worker_pool(
        self, config: ClusterConfig, thread_count: int | None, checkpoint_url: str
    ) -> AbstractContextManager[WorkerPool]:
        """Start the cluster, and shut it down when the context exits."""

    def describe_cluster(self, config: ClusterConfig, thread_count: int | None) -> str:
        """Return a description of the cluster, without starting it."""


@contextmanager
def open_worker_pool(
    execution_options: ExecutionOptions, checkpoint_url: str, client: Client | None = None
) -> Iterator[WorkerPool]:
    """Yield a pool. A cluster started here is shut down on exit; `client` remains open."""
    config = _load_cluster_config(execution_options)
    thread_count, scheduler_address = execution_options.threads, execution_options.scheduler
    if client is not None:
        if config or scheduler_address:
            raise InputError("client, cluster and scheduler are mutually exclusive; specify one.")
        yield WorkerPool(client)
        return
    with ExitStack() as exit_stack:
        # Dask logs a lost worker as an error, but the executor recovers or raises its own error.
        exit_stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        # On import, Dask sets its logger to INFO. A lower level was requested by the caller.
        if logging.getLogger("distributed").level >= logging.INFO:
            exit_stack.enter_context(filter_caller_handlers("distributed", logging.root.level))
        if scheduler_address:
            yield WorkerPool(exit_stack.enter_context(_connect_to_scheduler(scheduler_address)))
        elif config is None:
            yield WorkerPool(exit_stack.enter_context(open_local_client(thread_count, {})))
        else:
            yield exit_stack.enter_context(
                _import_provider(config).open_worker_pool(config, thread_count, checkpoint_url)
            )


def describe_cluster(execution_options: ExecutionOptions) -> str:
    """Return a redacted description of the workers for --dry-run, without starting any."""
    config = _load_cluster_config(execution_options)
    if execution_options.scheduler:
        description = f"The workers of the Dask scheduler at {execution_options.scheduler}."
    elif config is None:
        description = describe_local_cluster(execution_options.threads, {})
    else:
        description = _import_provider(config).describe_cluster(config, execution_options.threads)
    return redact_credentials(description)


def _load_cluster_config(options: ExecutionOptions) -> ClusterConfig | None:
    """Validate `options`, and return the content of its cluster file if it has one."""
    if options.threads is not None and options.threads < 1:
        raise InputError(f"--threads must be at least 1; got {options.threads}.")
    if options.cluster and options.scheduler:
        raise InputError("--cluster and --scheduler are mutually exclusive; specify one.")
    return read_cluster_config(options.cluster) if options.cluster else None


def _import_provider(config: ClusterConfig) -> ClusterProvider:
    module_name = PROVIDER_BY_TYPE[config.cluster_type].module_name
    return cast(ClusterProvider, import_module(f"{providers.__name__}.{module_name}"))


def _connect_to_scheduler(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            redact_credentials(
                f"Cannot connect to --scheduler {address} ({error}). Check the address; "
                "tls:// also needs the keys in Dask's configuration, under distributed.comm.tls."
            )
        ) from None
