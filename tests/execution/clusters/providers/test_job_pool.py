import os
import signal
import subprocess

import pytest

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution.clusters.factory import open_worker_pool
from amdr_dask.execution.clusters.pool import RemainingWork
from amdr_dask.execution.dask_executor import open_dask_executor
from tests.execution.clusters.cluster_files import JOB_ARGUMENTS, create_cluster_options
from tests.execution.stub_phases import (
    create_counting_phase,
    get_http_status,
    wait_until,
)

SLURM_YAML = f"type: slurm\ncluster: {{{JOB_ARGUMENTS}}}"


@pytest.fixture
def stub_directory(tmp_path, monkeypatch):
    """A directory at the start of PATH, for stubs of the batch system's commands."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", f"{directory}:{os.environ['PATH']}")
    return directory


def install_stub_commands(directory, **scripts):
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\ncd {directory}\n{script}\n")
        (directory / name).chmod(0o700)


def test_job_pool__reports_rejected_submission(stub_directory, tmp_path):
    install_stub_commands(stub_directory, sbatch="echo 'invalid partition' >&2; exit 1")
    with (
        open_dask_executor(create_cluster_options(tmp_path, SLURM_YAML), str(tmp_path)) as executor,
        pytest.raises(InputError, match="failed: invalid partition"),
    ):
        executor.run_phase(create_counting_phase(1))


def test_job_pool__tolerates_job_limit_and_cancels_queued_jobs_on_timeout(stub_directory, tmp_path):
    install_stub_commands(
        stub_directory,
        sbatch="""ls -l $1 $(grep -o '[^ ]*key.pem' $1) >modes
            echo . >>submissions; id=$(wc -l <submissions); [ $id -le 2 ] && echo $id""",
        squeue="seq 2",
        scancel="echo $1 >>cancelled",
    )
    yaml_text = f"{SLURM_YAML}\nadapt: {{minimum_jobs: 5}}\npatience: 1s"
    options = create_cluster_options(tmp_path, yaml_text)
    with (
        pytest.raises(AmdrError, match="No worker connected within"),
        open_dask_executor(options, str(tmp_path / "run")) as executor,
    ):
        executor.run_phase(create_counting_phase(1))
    assert sorted((stub_directory / "cancelled").read_text().split()) == ["1", "2"]
    modes = [line[:10] for line in (stub_directory / "modes").read_text().splitlines()]
    assert modes == ["-rw-------"] * 2
    assert os.listdir(tmp_path / "run") == []


def test_job_pool__reports_job_log_after_repeated_failed_starts(stub_directory, tmp_path):
    install_stub_commands(
        stub_directory,
        sbatch=f"""echo . >>submissions; id=$(wc -l <submissions); echo $id
            echo 'python: not found' >{tmp_path}/run/worker-$id.err""",
        squeue="true",
        scancel="true",
    )
    options = create_cluster_options(tmp_path, f"{SLURM_YAML}\nadapt: {{minimum_jobs: 3}}")
    with (
        pytest.raises(AmdrError, match="3 jobs ended before their workers connected") as error,
        open_dask_executor(options, str(tmp_path / "run")) as executor,
    ):
        executor.run_phase(create_counting_phase(1))
    assert str(error.value).endswith("\n  python: not found")


@pytest.mark.parametrize("output", ["Submitted batch job $id on cluster other", "$id;other"])
def test_job_pool__queries_and_cancels_on_cluster_that_accepted_job(
    stub_directory, tmp_path, output
):
    install_stub_commands(
        stub_directory,
        sbatch=f'echo . >>submissions; id=$(wc -l <submissions); echo "{output}"',
        squeue='touch queried; case "$*" in *"-M other") echo "CLUSTER: other"; seq 3;; esac',
        scancel='echo "$*" >>cancelled',
    )
    cluster_arguments = f"{JOB_ARGUMENTS}, job_extra_directives: [-M other]"
    yaml_text = f"type: slurm\ncluster: {{{cluster_arguments}}}\nadapt: {{minimum_jobs: 3}}"
    with open_worker_pool(create_cluster_options(tmp_path, yaml_text), str(tmp_path)) as pool:
        wait_until(
            lambda: pool.poll_workers(RemainingWork(1, 1)) or (stub_directory / "queried").exists()
        )
    cancellations = sorted((stub_directory / "cancelled").read_text().splitlines())
    assert cancellations == ["-M other 1", "-M other 2", "-M other 3"]


def test_job_pool__http_servers_have_no_pages(stub_directory, tmp_path):
    install_stub_commands(
        stub_directory,
        sbatch="cp $1 job.sh; echo 1",
        squeue="echo 1",
        scancel="true",
    )
    with open_worker_pool(create_cluster_options(tmp_path, SLURM_YAML), str(tmp_path)) as pool:
        pool.poll_workers(RemainingWork(1, 1))
        job = subprocess.Popen(["bash", "job.sh"], cwd=stub_directory, start_new_session=True)
        try:
            pool.client.wait_for_workers(1, timeout=120)
            identity = pool.client.scheduler_info()
            statuses = [
                get_http_status("127.0.0.1", server["services"]["dashboard"], path)
                for server in (identity, *identity["workers"].values())
                for path in ("/health", "/info/main/logs.html", "/json/identity.json", "/status")
            ]
        finally:
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()
    assert statuses == [404] * 8


def test_job_pool__writes_logs_to_private_directory(stub_directory, tmp_path):
    install_stub_commands(stub_directory, sbatch="cp $1 job.sh; echo 1", scancel="true")
    stub_directory.chmod(0o755)
    yaml_text = f"type: slurm\ncluster: {{{JOB_ARGUMENTS}, log_directory: {stub_directory}}}"
    with open_worker_pool(create_cluster_options(tmp_path, yaml_text), str(tmp_path)) as pool:
        pool.poll_workers(RemainingWork(1, 1))
    log_directory = stub_directory / f"amdr-{os.getuid()}"
    assert f"#SBATCH -e {log_directory}/" in (stub_directory / "job.sh").read_text()
    assert log_directory.stat().st_mode & 0o777 == 0o700
