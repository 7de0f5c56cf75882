"""Tests of the `amdr` command on Slurm: identical output, secure defaults and error messages."""

import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

import amdr_dask
from tests.execution.stub_phases import wait_until
from tests.integration.driver_process import (
    CHECKPOINT_VARIABLES,
    DriverProcess,
    list_job_ids,
    read_tables,
    run_command,
)
from tests.integration.tls_assertions import assert_certificate_required

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("slurm_cluster")]

DRIVER_SCRIPT = Path(__file__).parents[2] / "workflows" / "driver.sbatch"


@pytest.mark.parametrize("cluster_type", ["slurm", "pbs"])
def test_run__matches_local_run(driver, expected_tables, cluster_type):
    driver.configure_cluster(cluster_type, {"queue": "debug", "walltime": "00:10:00"})
    assert driver.start_process().wait_for_tables() == expected_tables
    assert driver.read_log().count("Submitted job") == 2
    assert not (driver.output_directory / ".work").exists()


@pytest.mark.parametrize("command", [["mdr"], ["wrsmdr", "--prevalence", "0.01"]], ids=str)
def test_mdr_and_wrsmdr__match_local_run(small_study, tmp_path, command):
    arguments = [*command, small_study, "--order", "2", "--permutations", "20", "--relieff", "10"]
    directory = tmp_path / "name with spaces"
    directory.mkdir()
    expected = DriverProcess(tmp_path, arguments).start_process().wait_for_tables()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path))  # TLS keys are stored here if --out needs quoting.
        driver = DriverProcess(directory, arguments)
        driver.configure_cluster("slurm", {"cores": 2, "processes": 2})
        assert driver.start_process().wait_for_tables() == expected


def test_run__work_directory_on_s3(driver, expected_tables, s3_variables, monkeypatch):
    monkeypatch.setenv("HOME", str(driver.directory))
    driver.arguments += ["--work-dir", "s3://studies/work"]
    output = driver.configure_cluster("slurm").start_process().wait_for_exit()
    assert read_tables(driver.output_directory) == expected_tables
    assert not (driver.output_directory / ".work").exists()
    summary_text = (driver.output_directory / "summary.json").read_text()
    assert s3_variables["AWS_SECRET_ACCESS_KEY"] not in output + driver.read_log() + summary_text


def test_run__driver_job_resumes_after_requeue(driver, expected_tables, monkeypatch):
    monkeypatch.chdir(driver.directory)
    for name, value in CHECKPOINT_VARIABLES.items():
        monkeypatch.setenv(name, value)
    job_id = run_command(
        "sbatch", "--parsable", "--cpus-per-task=1", DRIVER_SCRIPT, *driver.arguments
    ).strip()
    driver.wait_for_partial_checkpoint()
    run_command("scancel", "--batch", "--signal=USR1", job_id)  # as Slurm does before the walltime
    wait_until(lambda: list_job_ids("--states=PENDING"))
    assert not (driver.output_directory / "summary.json").exists()
    # Skip Slurm's two-minute delay for a requeued job.
    run_command("scontrol", "update", f"JobId={job_id}", "StartTime=now")
    wait_until(lambda: not list_job_ids(), 600)
    job_description = run_command("scontrol", "-o", "show", "job", job_id)
    assert re.search(r"JobState=COMPLETED.*Restarts=1", job_description)
    assert read_tables(driver.output_directory) == expected_tables
    assert "resuming at" in driver.read_log()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=str)
def test_run__requires_client_certificate_and_cancels_jobs_on_signal(driver, signal_number):
    driver.configure_cluster("slurm", {"job_extra_directives": ["--hold"]}).start_process()
    wait_until(lambda: driver.read_log().count("Submitted job") == 2)
    address = re.search(r"Scheduler at tls://(\S+);", driver.read_log())[1]
    [key_directory] = driver.output_directory.glob(".work/**/amdr-keys-*")
    key_path = str(key_directory / "key.pem")
    certificate_path = str(key_directory / "certificate.pem")
    assert [os.stat(path).st_mode & 0o777 for path in (key_directory, key_path)] == [0o700, 0o600]

    assert_certificate_required(address, certificate_path, key_path)

    driver.process.send_signal(signal_number)
    driver.process.communicate(timeout=60)
    assert driver.process.returncode == 128 + signal_number
    assert not list_job_ids()
    assert not key_directory.exists()


def test_run__local_run_binds_only_to_loopback(driver, expected_tables):
    process, addresses = psutil.Process(driver.start_process().process.pid), set()

    def record_addresses_until_exit():
        try:
            connections = process.net_connections()
        except psutil.NoSuchProcess:
            return True
        addresses.update(connection.laddr.ip for connection in connections if connection.laddr)
        return driver.process.poll() is not None

    wait_until(record_addresses_until_exit, 300)
    assert addresses == {"127.0.0.1"}
    assert driver.wait_for_tables() == expected_tables


@pytest.mark.parametrize(
    ("cluster_arguments", "worker_timeout", "expected_status", "message"),
    [
        ({"queue": "nonexistent"}, "2m", 2, "nvalid partition"),
        ({"job_extra_directives": ["--hold"]}, "3s", 1, "No worker connected within"),
        ({"python": "/nonexistent/python"}, "2m", 1, "/nonexistent/python: No such file"),
    ],
)
def test_scan__jobs_start_no_worker(
    small_study, tmp_path, cluster_arguments, worker_timeout, expected_status, message
):
    driver = DriverProcess(tmp_path, ["scan", small_study])
    driver.configure_cluster("slurm", cluster_arguments, worker_timeout=worker_timeout)
    assert message in driver.start_process().wait_for_exit(expected_status)


@pytest.mark.parametrize(
    ("module_path", "content", "message"),
    [
        ("version.py", "VERSION = '0.0.1'", "has amdr-dask 0.0.1"),
        ("execution/worker.py", None, "cannot import this version"),
    ],
)
def test_scan__worker_has_other_version(small_study, tmp_path, module_path, content, message):
    package_copy = tmp_path / "other" / "amdr_dask"
    shutil.copytree(
        amdr_dask.__path__[0], package_copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    if content:
        (package_copy / module_path).write_text(content)
    else:
        (package_copy / module_path).unlink()
    cluster_arguments = {"job_script_prologue": [f"export PYTHONPATH={package_copy.parent}"]}
    driver = DriverProcess(tmp_path, ["scan", small_study])
    driver.configure_cluster("slurm", cluster_arguments, worker_count=1)
    assert message in driver.start_process().wait_for_exit(1)


def test_scan__worker_cannot_access_work_directory(small_study, tmp_path):
    work_directory, python_wrapper = tmp_path / "work", tmp_path / "python"
    mount_command = f"mount -t tmpfs none {work_directory}"
    python_wrapper.write_text(
        f"""#!/bin/sh\nexec unshare --mount sh -c '{mount_command} && exec python "$@"' - "$@"\n"""
    )
    python_wrapper.chmod(0o700)
    cluster_arguments = {"python": str(python_wrapper), "shared_temp_directory": str(tmp_path)}
    driver = DriverProcess(tmp_path, ["scan", small_study, "--work-dir", work_directory])
    driver.configure_cluster("slurm", cluster_arguments, worker_count=1)
    assert f"cannot access {work_directory}" in driver.start_process().wait_for_exit(1)
