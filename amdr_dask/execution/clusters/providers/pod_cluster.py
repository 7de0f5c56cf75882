"""PodCluster: creates, scales and deletes a DaskCluster resource and its TLS Secret.

dask-kubernetes' KubeCluster is unsuitable, because it connects to the scheduler without TLS.
"""

import asyncio
import base64
import logging
from contextlib import suppress
from importlib.resources import files
from typing import Any

import kr8s
from dask_kubernetes.operator.networking import get_scheduler_address, wait_for_scheduler
from distributed import Security, rpc
from kr8s.asyncio.objects import Secret, Service, new_class

from amdr_dask.execution.clusters import providers
from amdr_dask.execution.clusters.config import ClusterConfig
from amdr_dask.execution.clusters.providers.pod_spec import (
    CERTIFICATE_FILE_NAME,
    KEY_FILE_NAME,
    PRELOAD_FILE_NAME,
    get_kubernetes_argument,
    get_secret_name,
)

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.25
_API_VERSION = "kubernetes.dask.org/v1"
_DaskCluster: Any = new_class("DaskCluster", _API_VERSION)
_DaskWorkerGroup: Any = new_class("DaskWorkerGroup", _API_VERSION)


class PodCluster:
    """The Kubernetes resources of one run. All methods must run on the same event loop."""

    def __init__(self, config: ClusterConfig, spec: dict[str, Any]) -> None:
        self.name: str = spec["metadata"]["name"]
        self.namespace: str = get_kubernetes_argument(config, "namespace")
        self.scheduler_address = ""
        self.security: Any = Security()
        self._config = config
        self._spec = spec
        self._resources: list[Any] = []
        """The resources to delete. An existing cluster is one only on explicit request."""

    async def start_cluster(self) -> None:
        """Create the cluster unless it exists, and wait until its scheduler accepts a client."""
        self.namespace = self.namespace or (await kr8s.asyncio.api()).namespace
        cluster = await _DaskCluster(self._spec, namespace=self.namespace)
        create_mode = str(get_kubernetes_argument(self._config, "create_mode"))
        if await cluster.exists():
            if create_mode.endswith("CREATE_ONLY"):
                raise ValueError(f"{self.name} already exists, and `create_mode` is CREATE_ONLY")
            if self._config.cluster_arguments.get("shutdown_on_close"):
                self._resources.append(cluster)
            await self._load_credentials(cluster)
        elif create_mode.endswith("CONNECT_ONLY"):
            raise ValueError(f"{self.name} does not exist, and `create_mode` is CONNECT_ONLY")
        else:
            await self._create_resources(cluster)
        timeout = get_kubernetes_argument(self._config, "resource_timeout")
        await self._wait_for_operator(cluster, timeout)
        await wait_for_scheduler(self.name, self.namespace, timeout=timeout)
        service = await Service.get(f"{self.name}-scheduler", namespace=self.namespace)
        while not await service.ready():
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        scheme = "tls" if self.security.tls_client_cert else "tcp"
        self.scheduler_address = f"{scheme}://{await self._resolve_service_port('tcp-comm')}"
        await self._wait_for_connection()
        if local_port := get_kubernetes_argument(self._config, "scheduler_forward_port"):
            address = await self._resolve_service_port("http-dashboard", local_port)
            logger.warning("The dashboard at http://%s has no authentication.", address)

    async def scale_workers(self, pod_count: int) -> None:
        """Set the number of worker pods."""
        worker_group = await _DaskWorkerGroup(f"{self.name}-default", namespace=self.namespace)
        await worker_group.patch({"spec": {"worker": {"replicas": pod_count}}})

    async def delete_resources(self) -> None:
        """Delete the cluster and its Secret, unless `shutdown_on_close` is false."""
        if get_kubernetes_argument(self._config, "shutdown_on_close") is not False:
            for resource in self._resources:
                with suppress(kr8s.NotFoundError):
                    await resource.delete()

    async def _create_resources(self, cluster: Any) -> None:
        """Create `cluster`, then a Secret with new keys. The pods start once that exists."""
        self.security = Security.temporary()
        self._resources.append(cluster)
        await cluster.create()
        # Kubernetes deletes the Secret with its owner, also after the driver has been killed.
        owner = {"apiVersion": _API_VERSION, "kind": cluster.kind, "name": self.name}
        content = {
            "metadata": {
                "name": get_secret_name(cluster.raw),
                "ownerReferences": [owner | {"uid": cluster.metadata.uid}],
            },
            "immutable": True,
            "stringData": {
                KEY_FILE_NAME: self.security.tls_client_key,
                CERTIFICATE_FILE_NAME: self.security.tls_client_cert,
                PRELOAD_FILE_NAME: (files(providers) / "scheduler_preload.py").read_text("utf-8"),
            },
        }
        secret = await Secret(content, namespace=self.namespace)
        self._resources.append(secret)
        await secret.create()

    async def _load_credentials(self, cluster: Any) -> None:
        """Use the keys of the existing `cluster`: its Secret, or else Dask's configuration."""
        await cluster.refresh()
        if secret_name := get_secret_name(cluster.raw):
            secret = await Secret.get(secret_name, namespace=self.namespace)
            key, certificate = (
                base64.b64decode(secret.raw["data"][name]).decode()
                for name in (KEY_FILE_NAME, CERTIFICATE_FILE_NAME)
            )
            self.security = Security(
                tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key
            )
        elif not self.security.tls_client_cert:
            logger.warning(
                "The existing cluster %s has no TLS: any pod can run code in it. Delete it, or "
                "change `name` in %s.",
                self.name,
                self._config.path,
            )

    async def _wait_for_operator(self, cluster: Any, timeout: float) -> None:
        # The phase can remain "Pending": the operator's handlers race to write the two values.
        try:
            async with asyncio.timeout(timeout):
                while cluster.raw.get("status", {}).get("phase") not in ("Pending", "Running"):
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                    await cluster.refresh()
        except TimeoutError:
            raise TimeoutError(f"the operator did not start it within {timeout} s") from None

    async def _resolve_service_port(self, port_name: str, local_port: int | None = None) -> str:
        """Return "host:port" of a scheduler port, which is forwarded from outside the cluster."""
        address = await get_scheduler_address(
            f"{self.name}-scheduler",
            self.namespace,
            port_name=port_name,
            port_forward_cluster_ip=get_kubernetes_argument(
                self._config, "port_forward_cluster_ip"
            ),
            local_port=local_port,
        )
        return address.removeprefix("tcp://")

    async def _wait_for_connection(self) -> None:
        """Wait until the service routes to the scheduler, which a load balancer can delay."""
        connection_arguments = self.security.get_connection_args("client")
        while True:
            with suppress(OSError):
                async with rpc(
                    self.scheduler_address, connection_args=connection_arguments
                ) as peer:
                    await peer.identity()
                    return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
