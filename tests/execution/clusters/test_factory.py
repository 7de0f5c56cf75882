import socket
import subprocess
import sys
from pathlib import Path

import dask
import pytest

from amdr_dask.errors import InputError
from amdr_dask.execution.clusters.factory import describe_cluster, open_worker_pool
from amdr_dask.settings import ExecutionOptions
from tests.execution.clusters.cluster_files import JOB_ARGUMENTS, create_cluster_options

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "cluster_configs"
LOGGING_SCRIPT = """
import logging, sys
from pathlib import Path

logging.basicConfig(level=logging.WARNING)

from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.execution.workspace import open_workspace
from amdr_dask.settings import ExecutionOptions

if __name__ == "__main__":
    options = ExecutionOptions(cluster=Path(sys.argv[1]))
    with (
        open_workspace(Path("out"), options, "stub") as workspace,
        open_dask_executor(options, workspace.run_url),
    ):
        logging.getLogger("amdr_dask.io").info("information")
        logging.getLogger("amdr_dask.io").warning("warning")
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("laptop", "2 worker(s) of 2 thread(s)"),
        ("slurm", "#SBATCH --cpus-per-task=8"),
        ("pbs", "#PBS -l walltime=04:00:00"),
        ("kubernetes", "- --nthreads\n        - '4'"),
    ],
)
def test_describe_cluster__example_files(name, expected):
    if name == "kubernetes":
        pytest.importorskip("dask_kubernetes")
    options = ExecutionOptions(cluster=EXAMPLE_DIRECTORY / f"{name}.yaml")
    assert expected in describe_cluster(options)


@pytest.mark.parametrize(
    ("yaml_text", "message"),
    [
        ("", "expected a mapping"),
        ("type: slurm\ncluster: {password: hunter2", "line 2 is not valid YAML"),
        ("type: slrum", "type must be one of slurm, .*; got 'slrum'"),
        ("type: slurm\nclusters: {}", "unknown key 'clusters'"),
        ("type: slurm\ncluster: [1]", "`cluster` must be a mapping"),
        ("type: slurm\npatience: soon", "patience must be a positive duration .*; got 'soon'"),
        ("type: slurm", "cores and memory"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}, qeue: hunter2}}", "'qeue'"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}, walltime: 12:00:00}}", "put it in quotes"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}, processes: 5}}", r"cores \(4\); got 5"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}}}\nadapt: {{max_jobs: 2}}", "'max_jobs'"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}}}\nadapt: {{maximum_cores: 2}}", "at most 0"),
        ("type: slurm\ncluster: {cores: 1, memory: 1GiB, interface: invalid0}", "invalid0"),
        ("type: local\ncluster: {n_workers: two}", "`n_workers` must be .* integer; got 'two'"),
        ("type: slurm\ncluster: {cores: 2.5}", "`cores` must be .* integer; got 2.5"),
        ("type: slurm\ncluster: {memory: lots}", "`memory` must be a size"),
        ("type: slurm\ncluster: {security: maybe}", "`security` must be true, false or"),
        ("type: slurm\nadapt: {maximum_jobs: many}", "`maximum_jobs` must be"),
    ],
)
def test_open_worker_pool__invalid_cluster_file(tmp_path, yaml_text, message):
    options = create_cluster_options(tmp_path, yaml_text)
    with (
        pytest.raises(InputError, match=message) as error,
        open_worker_pool(options, str(tmp_path)),
    ):
        pass
    assert str(error.value).startswith(f"Cluster file {options.cluster}: ")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (ExecutionOptions(threads=0), "--threads must be at least 1; got 0"),
        (ExecutionOptions(cluster=Path("missing.yaml")), "missing.yaml"),
        (ExecutionOptions(cluster=Path("a.yaml"), scheduler="b"), "mutually exclusive"),
    ],
)
def test_open_worker_pool__invalid_options(tmp_path, options, message):
    with pytest.raises(InputError, match=message), open_worker_pool(options, str(tmp_path)):
        pass


@pytest.mark.parametrize("scheme", ["invalid", "tcp"])
def test_open_worker_pool__unreachable_scheduler(tmp_path, scheme):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))  # It does not listen, so connections are refused.
        address = f"{scheme}://127.0.0.1:{bound_socket.getsockname()[1]}"
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}),
            pytest.raises(InputError, match=f"Cannot connect to --scheduler {address}"),
            open_worker_pool(ExecutionOptions(scheduler=address), str(tmp_path)),
        ):
            pass


@pytest.mark.parametrize(
    ("yaml_text", "expected"),
    [
        ("type: slurm\ncluster: {cores: '8', memory: 1GiB, processes: '2'}", "--nthreads 4 "),
        ("type: slurm\ncluster: {cores: 1, memory: 1GiB, job_cpu: '3'}", "--cpus-per-task=3\n"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}, nanny: 'false'}}", "--no-nanny"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}, job_extra_directives: -H}}", "#SBATCH -H\n"),
        (f"type: slurm\ncluster: {{{JOB_ARGUMENTS}}}\nadapt: {{maximum: '7'}}", "1 to 7 slurm"),
        ("type: local\ncluster: {n_workers: '2', threads_per_worker: '3'}", "2 worker(s) of 3"),
    ],
)
def test_describe_cluster__converts_quoted_values(tmp_path, yaml_text, expected):
    assert expected in describe_cluster(create_cluster_options(tmp_path, yaml_text))


@pytest.mark.parametrize("uses_processes", [False, True])
def test_open_worker_pool__respects_log_level_of_caller(tmp_path, uses_processes):
    yaml_text = f"type: local\ncluster: {{n_workers: 1, processes: {uses_processes}}}"
    (tmp_path / "script.py").write_text(LOGGING_SCRIPT)
    command = [sys.executable, "script.py", create_cluster_options(tmp_path, yaml_text).cluster]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "WARNING:amdr_dask.io:warning" in process.stderr
    assert "INFO" not in process.stderr
    assert "information" in (tmp_path / "out" / "run.log").read_text()
