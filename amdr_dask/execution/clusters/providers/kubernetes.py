"""The provider for Kubernetes: worker pods managed by the Dask operator, with mutual TLS."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import yaml
from distributed import Client
from distributed.utils import LoopRunner
from tornado.ioloop import PeriodicCallback

from amdr_dask.errors import AmdrError
from amdr_dask.execution.clusters.autoscaler import Autoscaler
from amdr_dask.execution.clusters.config import ClusterConfig, translate_config_errors
from amdr_dask.execution.clusters.pool import RemainingWork, WorkerPool
from amdr_dask.execution.clusters.providers.pod_spec import build_cluster_spec
from amdr_dask.logs import MASK, is_secret_name, redact_credentials

# isort: split
# After pod_spec, which raises InputError if dask-kubernetes is not installed.
from amdr_dask.execution.clusters.providers.pod_cluster import PodCluster

logger = logging.getLogger(__name__)

START_TIMEOUT_SECONDS = 600
API_TIMEOUT_SECONDS = 20


class PodPool(WorkerPool):
    """Scales the worker pods of a PodCluster."""

    def __init__(
        self, client: Client, cluster: PodCluster, config: ClusterConfig, autoscaler: Autoscaler
    ) -> None:
        super().__init__(client, config.worker_timeout)
        self._cluster = cluster
        self._autoscaler = autoscaler
        self._requested_size = 0
        self.troubleshooting_text = (
            f"Run `kubectl describe pods -n {cluster.namespace} -l dask.org/cluster-name="
            f"{cluster.name}`, and check `image` and `resources` in {config.path}."
        )

    def scale_workers(self, remaining_work: RemainingWork) -> None:
        """Request the target number of pods if it has changed."""
        target_size = self._autoscaler.compute_target_size(remaining_work)
        if target_size != self._requested_size:
            try:
                self.client.sync(
                    self._cluster.scale_workers, target_size, callback_timeout=API_TIMEOUT_SECONDS
                )
            except Exception as error:  # Existing pods continue to run; the next poll retries.
                logger.debug("Scaling failed: %s", error)
            else:
                logger.info("Requested %d worker pod(s).", target_size)
                self._requested_size = target_size


@contextmanager
def open_worker_pool(
    config: ClusterConfig, thread_count: int | None, checkpoint_url: str
) -> Iterator[WorkerPool]:
    """Create a DaskCluster resource and its Secret, and delete them when the context exits."""
    with translate_config_errors(config.path):
        spec, autoscaler = build_cluster_spec(config)
    with ExitStack() as exit_stack:
        loop_runner = LoopRunner()
        loop_runner.start()
        exit_stack.callback(loop_runner.stop)
        cluster = PodCluster(config, spec)
        exit_stack.callback(_delete_cluster, cluster, loop_runner)
        _start_cluster(cluster, loop_runner, config)
        client = exit_stack.enter_context(
            Client(
                cluster.scheduler_address,
                security=cluster.security,
                loop=loop_runner.loop,
                set_as_default=False,
            )
        )
        # Prevent the idle timeout while the driver computes between two phases.
        heartbeat = PeriodicCallback(
            lambda: client.submit(int, pure=False), spec["spec"]["idleTimeout"] * 1000 / 4
        )
        client.loop.add_callback(heartbeat.start)
        exit_stack.callback(client.loop.add_callback, heartbeat.stop)
        logger.info(
            "Scheduler at %s; Kubernetes cluster %s in namespace %s.",
            cluster.scheduler_address,
            cluster.name,
            cluster.namespace,
        )
        yield PodPool(client, cluster, config, autoscaler)


def describe_cluster(config: ClusterConfig, thread_count: int | None) -> str:
    """Return the range of pod counts and the DaskCluster resource, with secrets masked."""
    with translate_config_errors(config.path):
        spec, autoscaler = build_cluster_spec(config)
    return (
        f"{autoscaler.min_size} to {autoscaler.max_size} worker pods, from this resource:\n\n"
        f"{yaml.safe_dump(_mask_secret_variables(spec), sort_keys=False)}"
    )


def _start_cluster(cluster: PodCluster, loop_runner: LoopRunner, config: ClusterConfig) -> None:
    timeout = min(config.worker_timeout, START_TIMEOUT_SECONDS)
    try:
        loop_runner.run_sync(asyncio.wait_for, cluster.start_cluster(), timeout)
    except Exception as error:
        reason = str(error) or f"no scheduler after {timeout:.0f} s"
        raise AmdrError(
            redact_credentials(
                f"The Kubernetes cluster did not start ({reason}). Check that kubectl can connect "
                "and may create Secrets, that the Dask operator is running, and `image` and "
                f"`resources` in {config.path}."
            )
        ) from None


def _delete_cluster(cluster: PodCluster, loop_runner: LoopRunner) -> None:
    with suppress(Exception):  # If deletion fails, the operator deletes it after `idleTimeout`.
        loop_runner.run_sync(cluster.delete_resources, callback_timeout=API_TIMEOUT_SECONDS)


def _mask_secret_variables(node: Any) -> Any:
    """Return a copy of the spec `node` with the value of each secret `env` entry masked."""
    if isinstance(node, list):
        return [_mask_secret_variables(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "value" in node and is_secret_name(str(node.get("name"))):
        return node | {"value": MASK}
    return {key: _mask_secret_variables(value) for key, value in node.items()}
