"""Builds the DaskCluster resource: the cluster file's values, worker defaults and mutual TLS."""

import copy
import inspect
import math
import uuid
from pathlib import Path
from typing import Any

import dask
import yaml

from amdr_dask.errors import InputError
from amdr_dask.execution.clusters.autoscaler import Autoscaler
from amdr_dask.execution.clusters.config import ClusterConfig
from amdr_dask.execution.clusters.providers.local import LOOPBACK_ADDRESS

try:
    from dask_kubernetes.operator import KubeCluster, make_cluster_spec
    from dask_kubernetes.operator.validation import validate_cluster_name
except ImportError:
    raise InputError(
        "A Kubernetes cluster needs dask-kubernetes. In a clone: pip install '.[kubernetes]'"
    ) from None

IDLE_TIMEOUT_SECONDS = 300
"""Time without a task after which the operator deletes the cluster of a killed driver."""
KEY_FILE_NAME, CERTIFICATE_FILE_NAME, PRELOAD_FILE_NAME = "tls.key", "tls.crt", "preload.py"
"""The entries of the Secret."""

_VOLUME_NAME = "amdr-tls"
_MOUNT_PATH = "/etc/amdr-tls"
_SPEC_ARGUMENT_NAMES = ("image", "resources", "env", "worker_command", "scheduler_service_type")


def get_kubernetes_argument(config: ClusterConfig, name: str) -> Any:
    """Return argument `name` from the cluster file, else from Dask's configuration, else None."""
    return dask.config.get(
        f"kubernetes.{name}", None, override_with=config.cluster_arguments.get(name)
    )


def get_secret_name(spec: dict[str, Any]) -> str | None:
    """Return the name of the TLS Secret of `spec`, or None if amdr-dask did not build `spec`."""
    for volume in spec["spec"]["scheduler"]["spec"].get("volumes") or []:
        if volume["name"] == _VOLUME_NAME:
            return volume["secret"]["secretName"]
    return None


def build_cluster_spec(config: ClusterConfig) -> tuple[dict[str, Any], Autoscaler]:
    """Return the DaskCluster resource for KubeCluster's arguments, and its autoscaler."""
    parameters = inspect.signature(KubeCluster.__init__).parameters
    for key in config.cluster_arguments.keys() - parameters.keys():
        raise ValueError(f"KubeCluster has no argument {key!r}")
    spec = _load_custom_spec(config) or _build_default_spec(config)
    validate_cluster_name(spec["metadata"]["name"])
    worker, scheduler = (_get_container(spec, role) for role in ("worker", "scheduler"))
    for container in (worker, scheduler):
        _normalize_container(container)
    core_count = _count_container_cores(worker["resources"])
    autoscaler = Autoscaler(config, core_count)
    # Without --nthreads, Dask uses all CPUs of the node unless the pod has a limit. Workers have
    # no data to spill, so Dask's memory limit would pause them permanently.
    for flag, value in (("--nthreads", core_count), ("--memory-limit", 0)):
        if "--name" in worker.get("args", []) and flag not in " ".join(worker["args"]):
            worker["args"] += [flag, str(value)]
    spec["spec"]["worker"]["replicas"] = autoscaler.min_size
    spec["spec"]["idleTimeout"] = (
        spec["spec"].get("idleTimeout")
        or get_kubernetes_argument(config, "idle_timeout")
        or IDLE_TIMEOUT_SECONDS
    )
    _require_tls(spec)
    _configure_http_servers(spec, bool(get_kubernetes_argument(config, "scheduler_forward_port")))
    return spec, autoscaler


def _load_custom_spec(config: ClusterConfig) -> dict[str, Any] | None:
    spec = get_kubernetes_argument(config, "custom_cluster_spec")
    return yaml.safe_load(Path(spec).read_bytes()) if isinstance(spec, str) else copy.deepcopy(spec)


def _build_default_spec(config: ClusterConfig) -> dict[str, Any]:
    name_template = config.cluster_arguments.get("name", "amdr-{uuid}")
    spec = make_cluster_spec(
        name_template.format(uuid=uuid.uuid4().hex[:10]),
        **{name: get_kubernetes_argument(config, name) for name in _SPEC_ARGUMENT_NAMES},
    )
    worker = _get_container(spec, "worker")
    worker["args"] = worker["args"][: worker["args"].index("--dashboard")]
    worker["args"] += ["--no-dashboard", "--dashboard-address", LOOPBACK_ADDRESS]
    del worker["ports"]
    return spec


def _get_container(spec: dict[str, Any], role: str) -> dict[str, Any]:
    return spec["spec"][role]["spec"]["containers"][0]


def _normalize_container(container: dict[str, Any]) -> None:
    # The API server rejects an unquoted `cpu: 4`, or a number as the value of a variable.
    container["resources"] = {
        section: {name: str(quantity) for name, quantity in quantities.items()}
        for section, quantities in (container.get("resources") or {}).items()
    }
    container["env"] = [
        entry | ({} if entry.get("value") is None else {"value": str(entry["value"])})
        for entry in container.get("env") or []
    ]
    for key in ("command", "args"):  # distributed 2026.6 removed these two scripts.
        if container.get(key) and container[key][0] in ("dask-scheduler", "dask-worker"):
            container[key] = container[key][0].split("-") + container[key][1:]


def _count_container_cores(resources: dict[str, dict[str, str]]) -> int:
    """Return the CPU limit, or else the CPU request, rounded down and at least 1."""
    quantity = (resources.get("requests", {}) | resources.get("limits", {})).get("cpu", "1")
    cpu_count = float(quantity[:-1]) / 1000 if quantity.endswith("m") else float(quantity)
    return max(math.floor(cpu_count), 1)


def _set_variables(container: dict[str, Any], variables: dict[str, str]) -> None:
    container["env"] = [entry for entry in container["env"] if entry["name"] not in variables]
    container["env"] += [{"name": name, "value": value} for name, value in variables.items()]


def _require_tls(spec: dict[str, Any]) -> None:
    """Mount the Secret in each pod. Variables configure Dask, so that any command works."""
    cluster_name = spec["metadata"]["name"]
    # The suffix avoids the Secret of an earlier cluster with this name, which may still exist.
    secret_name = f"{cluster_name}-tls-{uuid.uuid4().hex[:6]}"
    prefix = "DASK_DISTRIBUTED__COMM__"
    certificate_path = f"{_MOUNT_PATH}/{CERTIFICATE_FILE_NAME}"
    variables = {
        f"{prefix}REQUIRE_ENCRYPTION": "True",
        f"{prefix}DEFAULT_SCHEME": "tls",
        f"{prefix}TLS__CA_FILE": certificate_path,
    }
    for role in ("scheduler", "worker"):
        pod, container = spec["spec"][role]["spec"], _get_container(spec, role)
        volume = {"name": _VOLUME_NAME, "secret": {"secretName": secret_name}}
        mount = {"name": _VOLUME_NAME, "mountPath": _MOUNT_PATH, "readOnly": True}
        pod["volumes"] = [*(pod.get("volumes") or []), volume]
        container["volumeMounts"] = [*(container.get("volumeMounts") or []), mount]
        role_variables = {
            f"{prefix}TLS__{role.upper()}__CERT": certificate_path,
            f"{prefix}TLS__{role.upper()}__KEY": f"{_MOUNT_PATH}/{KEY_FILE_NAME}",
        }
        _set_variables(container, variables | role_variables)
    # Without this variable, the operator sets it to a tcp:// address.
    worker = _get_container(spec, "worker")
    values = {entry["name"]: entry.get("value") for entry in worker["env"]}
    address = values.get("DASK_SCHEDULER_ADDRESS") or f"{cluster_name}-scheduler:8786"
    _set_variables(worker, {"DASK_SCHEDULER_ADDRESS": f"tls://{address.rpartition('://')[2]}"})


def _configure_http_servers(spec: dict[str, Any], is_dashboard_requested: bool) -> None:
    """Serve only the health probes and the operator's idle check, unless there is a dashboard."""
    scheduler = _get_container(spec, "scheduler")
    preload_path = f"{_MOUNT_PATH}/{PRELOAD_FILE_NAME}"
    _set_variables(scheduler, {"DASK_DISTRIBUTED__SCHEDULER__PRELOAD": f"['{preload_path}']"})
    arguments = scheduler.get("command", []) + scheduler.get("args", [])
    extra_flags = []
    if "--preload" in arguments:  # The flag overrides the variable.
        extra_flags += ["--preload", preload_path]
    if not is_dashboard_requested and "--dashboard" not in arguments:
        extra_flags += ["--no-dashboard"]
        for role in ("scheduler", "worker"):
            name = f"DASK_DISTRIBUTED__{role.upper()}__HTTP__ROUTES"
            _set_variables(_get_container(spec, role), {name: "['distributed.http.health']"})
    if "scheduler" in arguments:  # Otherwise the command is a wrapper, with flags of its own.
        scheduler["args"] = scheduler.get("args", []) + extra_flags
