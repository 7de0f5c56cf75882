"""Arguments for dask-jobqueue: the cluster file's values merged over secure defaults."""

import inspect
import logging
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Security

from amdr_dask.execution.clusters.config import PROVIDER_BY_TYPE, ClusterConfig
from amdr_dask.execution.clusters.providers.local import LOOPBACK_ADDRESS, is_dashboard_requested
from amdr_dask.storage import write_atomic


@contextmanager
def _ignore_signal_registration() -> Iterator[None]:
    """Make `signal.signal` a no-op in the context.

    Restoring the handler afterwards would not suffice: outside the main thread, the call itself
    raises ValueError.
    """
    register_handler = signal.signal
    signal.signal = lambda *_: None  # type: ignore[assignment]
    try:
        yield
    finally:
        signal.signal = register_handler


# On import, dask-jobqueue installs a SIGINT handler that exits with status 0, indicating success.
with _ignore_signal_registration():
    import dask_jobqueue


class _PrivateScriptMixin:
    """Writes the job script, which may export credentials, with mode 0600.

    dask-jobqueue's own temporary file is world-readable.
    """

    job_script: Any

    @contextmanager
    def job_file(self) -> Iterator[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
            file.write(self.job_script())
            file.flush()
            yield file.name


class _SlurmClusterNameMixin:
    """Records the cluster that accepted the job, which -M or SBATCH_CLUSTERS may have selected."""

    cancel_command: str
    slurm_cluster_name: str | None = None

    def _job_id_from_submit_output(self, output: str) -> str:
        # "Submitted batch job 12 on cluster NAME", or "12;NAME" with --parsable.
        if match := re.search(r"\d(?: on cluster |;)(\S+)", output):
            self.slurm_cluster_name = match[1]
            self.cancel_command += f" -M {shlex.quote(match[1])}"
        return super()._job_id_from_submit_output(output)  # type: ignore[misc]


def get_cluster_class(config: ClusterConfig) -> Any:
    """Return the dask-jobqueue class of `config.cluster_type`."""
    return getattr(dask_jobqueue, PROVIDER_BY_TYPE[config.cluster_type].jobqueue_class_name)


def get_jobqueue_argument(config: ClusterConfig, name: str) -> Any:
    """Return argument `name` from the cluster file, else from Dask's configuration, else None."""
    section = config.cluster_arguments.get("config_name") or config.cluster_type
    return dask.config.get(
        f"jobqueue.{section}.{name}", None, override_with=config.cluster_arguments.get(name)
    )


def parse_walltime(cluster_type: str, walltime: Any) -> int | None:
    """Return `walltime` in seconds as `cluster_type` interprets it; None if zero or non-numeric."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(walltime))
    if not match:
        return None
    days, fields = match[1], [int(field) for field in match[2].split(":")]
    if days or cluster_type == "oar" or (cluster_type == "lsf" and len(fields) > 1):
        fields += [0] * (3 - len(fields))  # The first field is hours.
    elif cluster_type in ("slurm", "lsf") and len(fields) == 1:
        fields += [0]  # The only field is minutes.
    seconds = sum(field * 60**exponent for exponent, field in enumerate(reversed(fields)))
    return int(days or 0) * 86400 + seconds or None


def build_cluster_arguments(config: ClusterConfig) -> dict[str, Any]:
    """Return the arguments of the cluster class, except the TLS key and log directories."""
    walltime = config.cluster_arguments.get("walltime")
    if walltime is not None and not isinstance(walltime, str):
        raise ValueError(
            f'walltime was parsed as the number {walltime}; put it in quotes, as in "12:00:00"'
        )
    security = config.cluster_arguments.get("security", True)
    job_class = get_cluster_class(config).job_cls
    mixins = [_PrivateScriptMixin] + [_SlurmClusterNameMixin] * (config.cluster_type == "slurm")
    scheduler_options = get_jobqueue_argument(config, "scheduler_options") or {}
    return (
        {"silence_logs": logging.CRITICAL}
        | config.cluster_arguments
        | {
            "job_cls": type(job_class.__name__, (*mixins, job_class), {}),
            "n_workers": 0,
            # The kernels release the GIL, and the threads of one process share its cached data.
            "processes": get_jobqueue_argument(config, "processes") or 1,
            "python": get_jobqueue_argument(config, "python") or shlex.quote(sys.executable),
            "security": Security(**security) if isinstance(security, dict) else security or None,
            "scheduler_options": {"dashboard_address": LOOPBACK_ADDRESS}
            | {"dashboard": is_dashboard_requested(scheduler_options)}
            | scheduler_options,
            "job_script_prologue": _build_prologue(config),
            "worker_extra_args": _build_worker_flags(config),
        }
    )


def _build_prologue(config: ClusterConfig) -> list[str]:
    """Return the cluster file's prologue, and a command that disables the worker's HTTP pages."""
    commands = get_jobqueue_argument(config, "job_script_prologue")
    commands = commands or get_jobqueue_argument(config, "env_extra") or []  # Its former name.
    is_csh = "csh" in (get_jobqueue_argument(config, "shebang") or "")
    template = "setenv {} '[]'" if is_csh else "export {}='[]'"
    return [*commands, template.format("DASK_DISTRIBUTED__WORKER__HTTP__ROUTES")]


def _build_worker_flags(config: ClusterConfig) -> list[str]:
    # Workers have no data to spill, so Dask's memory limit would pause them permanently.
    flags = ["--no-dashboard", "--dashboard-address", LOOPBACK_ADDRESS, "--memory-limit", "0"]
    if seconds := parse_walltime(config.cluster_type, get_jobqueue_argument(config, "walltime")):
        # The margin covers job start-up and the last task. The stagger spreads out job exits.
        margin_seconds = min(max(seconds / 10, 30), 600, seconds / 3)
        flags += ["--lifetime", f"{seconds - 1.5 * margin_seconds:.0f}s"]
        flags += ["--lifetime-stagger", f"{margin_seconds / 2:.0f}s"]
    return flags + list(get_jobqueue_argument(config, "worker_extra_args") or [])


def create_tls_credentials(directory: Path) -> Security:
    """Generate a TLS key and certificate, and write them to `directory` with mode 0600."""
    security: Any = Security.temporary()
    key_path, certificate_path = str(directory / "key.pem"), str(directory / "certificate.pem")
    write_atomic(key_path, security.tls_worker_key)
    write_atomic(certificate_path, security.tls_worker_cert)
    security.tls_worker_key = key_path
    security.tls_worker_cert = security.tls_ca_file = certificate_path
    return security


def create_example_job(config: ClusterConfig) -> Any:
    """Return an unsubmitted job, with placeholders for the scheduler address and TLS files."""
    cluster_arguments = build_cluster_arguments(config)
    cluster_only_names = set(inspect.signature(dask_jobqueue.JobQueueCluster.__init__).parameters)
    cluster_only_names -= {"interface", "protocol", "config_name"}
    job_arguments = {
        name: value for name, value in cluster_arguments.items() if name not in cluster_only_names
    }
    protocol = "tcp"
    if cluster_arguments["security"]:
        protocol = "tls"
        job_arguments["security"] = Security(
            tls_ca_file="CA", tls_worker_cert="CERT", tls_worker_key="KEY"
        )
    job = cluster_arguments["job_cls"](f"{protocol}://DRIVER:PORT", name="amdr-1", **job_arguments)
    if not 1 <= job.worker_processes <= job.worker_cores:
        raise ValueError(
            f"processes must be between 1 and cores ({job.worker_cores}); "
            f"got {job.worker_processes}"
        )
    return job
