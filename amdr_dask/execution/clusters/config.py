"""Parsing and validation of the cluster file (--cluster), and the table of cluster types."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from dask.utils import parse_timedelta

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution.clusters.arguments import convert_arguments
from amdr_dask.execution.clusters.pool import DEFAULT_WORKER_TIMEOUT_SECONDS
from amdr_dask.logs import redact_credentials


class ProviderEntry(NamedTuple):
    """The implementation of one cluster type."""

    module_name: str
    """Module in `providers`, which is imported only when the type is selected."""
    jobqueue_class_name: str = ""
    """For a batch system, its cluster class in dask-jobqueue."""


PROVIDER_BY_TYPE = {
    "slurm": ProviderEntry("jobqueue", "SLURMCluster"),
    "pbs": ProviderEntry("jobqueue", "PBSCluster"),
    "sge": ProviderEntry("jobqueue", "SGECluster"),
    "lsf": ProviderEntry("jobqueue", "LSFCluster"),
    "moab": ProviderEntry("jobqueue", "MoabCluster"),
    "oar": ProviderEntry("jobqueue", "OARCluster"),
    "htcondor": ProviderEntry("jobqueue", "HTCondorCluster"),
    "kubernetes": ProviderEntry("kubernetes"),
    "local": ProviderEntry("local"),
}
_TOP_LEVEL_KEYS = ("type", "cluster", "adapt", "patience")


@dataclass(frozen=True)
class ClusterConfig:
    """The validated content of the cluster file at `path`."""

    path: Path
    cluster_type: str
    """Key `type`: one of `PROVIDER_BY_TYPE`."""
    cluster_arguments: dict[str, Any]
    """Key `cluster`: keyword arguments of the cluster class."""
    adapt_arguments: dict[str, Any]
    """Key `adapt`: autoscaling bounds and intervals."""
    worker_timeout: float
    """Key `patience`: maximum number of seconds to wait while no worker is connected."""


def read_cluster_config(path: Path) -> ClusterConfig:
    """Parse the YAML file at `path`. Raise InputError if it is unreadable or invalid."""
    with translate_config_errors(path):
        try:
            content = yaml.safe_load(Path(path).read_bytes())
        except yaml.MarkedYAMLError as error:  # Its message quotes the line, including secrets.
            line_number = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ValueError(f"line {line_number} is not valid YAML ({error.problem})") from None
        if not isinstance(content, dict):
            raise ValueError("expected a mapping of keys to values, such as `type: slurm`")
        for key in content.keys() - set(_TOP_LEVEL_KEYS):
            raise ValueError(f"unknown key {key!r}; valid keys are {', '.join(_TOP_LEVEL_KEYS)}")
        cluster_type = str(content.get("type")).lower()
        if cluster_type not in PROVIDER_BY_TYPE:
            raise ValueError(
                f"type must be one of {', '.join(PROVIDER_BY_TYPE)}; got {content.get('type')!r}"
            )
        return ClusterConfig(
            path,
            cluster_type,
            convert_arguments(_get_section(content, "cluster"), cluster_type),
            convert_arguments(_get_section(content, "adapt"), cluster_type),
            parse_duration(content, "patience", DEFAULT_WORKER_TIMEOUT_SECONDS),
        )


def _get_section(content: dict[str, Any], key: str) -> dict[str, Any]:
    section = content.get(key) or {}
    if not isinstance(section, dict):
        raise ValueError(f"`{key}` must be a mapping of keys to values")
    return section


def parse_duration(section: dict[str, Any], key: str, default_seconds: float) -> float:
    """Return `section[key]` in seconds. Raise ValueError unless it is a positive duration."""
    value = section.get(key, default_seconds)
    try:
        seconds = float(parse_timedelta(value))
    except (ValueError, KeyError, TypeError, IndexError):
        seconds = 0
    if not seconds > 0:
        raise ValueError(f"{key} must be a positive duration such as 90s or 4h; got {value!r}")
    return seconds


@contextmanager
def translate_config_errors(path: Path) -> Iterator[None]:
    """Convert any exception to an InputError about the cluster file at `path`.

    The cluster libraries validate its values themselves, and raise many exception types.
    """
    try:
        yield
    except AmdrError:
        raise
    except Exception as error:
        # The rest of dask-jobqueue's message lists every argument, including secrets.
        reason = str(error).partition(" Very likely this")[0].rstrip(".") or repr(error)
        if error.__cause__ and "failed to start" in reason:
            reason += f": {error.__cause__}"
        raise InputError(
            redact_credentials(
                f"Cluster file {path}: {reason}. See the examples in cluster_configs/."
            )
        ) from None
