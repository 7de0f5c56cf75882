"""Fault injection: after each fault, the output must equal that of an uninterrupted local run."""

import errno
import random
import signal
import time

import pytest

from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.settings import ExecutionOptions
from tests.execution.stub_phases import assert_tasks_merged_once, create_counting_phase, wait_until
from tests.integration.driver_process import (
    DriverProcess,
    list_job_ids,
    list_worker_processes,
    read_tables,
    run_command,
)

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("slurm_cluster")]


def test_run__killed_worker(driver, expected_tables):
    driver.configure_cluster("slurm", worker_count=1)
    driver.start_process().wait_for_partial_checkpoint()
    [worker] = list_worker_processes()
    worker.kill()
    assert driver.wait_for_tables() == expected_tables


def test_run__cancelled_job(driver, expected_tables):
    driver.configure_cluster("slurm", worker_count=1)
    driver.start_process().wait_for_partial_checkpoint()
    run_command("scancel", *list_job_ids())
    assert driver.wait_for_tables() == expected_tables
    assert driver.read_log().count("Submitted job") == 2


def test_run__all_jobs_reach_walltime(driver, expected_tables):
    driver.configure_cluster("slurm", {"walltime": "00:10:00"})
    driver.start_process().wait_for_partial_checkpoint()
    initial_job_ids = list_job_ids()
    wait_until(lambda: len(list_worker_processes()) == 2)
    for worker in list_worker_processes():
        worker.suspend()  # Otherwise the run would complete before Slurm checks the time limits.
    for job_id in initial_job_ids:
        run_command("scontrol", "update", f"JobId={job_id}", "EndTime=now+2")
    assert driver.wait_for_tables() == expected_tables
    assert set(initial_job_ids) <= set(list_job_ids("--states=TIMEOUT"))


def test_run_phase__workers_exit_before_walltime(tmp_path):
    # Slurm rounds the limit up to one minute, so it never terminates these jobs itself.
    DriverProcess(tmp_path, []).configure_cluster("slurm", {"walltime": "00:00:12"}, worker_count=1)
    previous_job_ids = list_job_ids("--states=COMPLETED")
    options = ExecutionOptions(cluster=tmp_path / "cluster.yaml")
    with open_dask_executor(options, str(tmp_path)) as executor:
        result = executor.run_phase(create_counting_phase(45, task_seconds=0.2))
        assert set(list_job_ids("--states=COMPLETED")) - set(previous_job_ids)
    assert_tasks_merged_once(result, 45)
    assert len(set(result["pid"])) >= 2


def test_run__jobs_of_killed_driver_exit_and_rerun_resumes(driver, expected_tables):
    # The node has capacity for one such job, so the second is pending when the driver is killed.
    driver.configure_cluster("slurm", {"job_cpu": 8, "death_timeout": 20})
    driver.start_process().wait_for_partial_checkpoint()
    assert list_job_ids("--states=PENDING")
    driver.kill_process()
    wait_until(lambda: not list_job_ids())
    assert driver.start_process().wait_for_tables() == expected_tables
    assert "resuming at" in driver.read_log()


def test_run__driver_killed_at_random_times(driver, expected_tables):
    generator, kill_count = random.Random(0), 0
    while True:
        driver.start_process()
        time.sleep(generator.uniform(0.5, 3 + kill_count))
        if driver.process.poll() is not None:
            break
        driver.kill_process()
        kill_count += 1
        if (driver.output_directory / "summary.json").exists():
            assert read_tables(driver.output_directory) == expected_tables
    assert kill_count >= 2
    assert driver.wait_for_tables() == expected_tables


def test_run__truncated_checkpoints(driver, expected_tables):
    driver.start_process().wait_for_partial_checkpoint().kill_process()
    for path in driver.list_checkpoint_paths():
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert driver.start_process().wait_for_tables() == expected_tables
    assert "is corrupt" in driver.read_log()


def test_run__resumes_after_full_disk(driver, expected_tables):
    output_directory = driver.output_directory
    output_directory.mkdir()
    # The mount is private to the namespace of with-slurm.
    run_command("mount", "-t", "tmpfs", "-o", "size=200m", "none", output_directory)
    driver.start_process().wait_for_partial_checkpoint()
    padding_path = output_directory / "padding"
    with padding_path.open("wb", buffering=0) as padding_file:
        while driver.process.poll() is None:
            try:
                padding_file.write(bytes(2**22))
            except OSError as error:
                assert error.errno == errno.ENOSPC
                time.sleep(0.01)
    assert "No space left for" in driver.wait_for_exit(1)
    assert "No space left for" in driver.start_process().wait_for_exit(1)
    assert not list(output_directory.glob("*.tsv"))
    padding_path.unlink()
    assert driver.start_process().wait_for_tables() == expected_tables
    assert "resuming at" in driver.read_log()


def test_run__concurrent_runs_with_same_output_directory(driver, run_arguments, expected_tables):
    driver.start_process().wait_for_partial_checkpoint()
    second_driver = DriverProcess(driver.directory, [*run_arguments, "--seed", "1", "--force"])
    driver.process.send_signal(signal.SIGSTOP)  # Otherwise it could exit before the second starts.
    try:
        assert "Another run is using" in second_driver.start_process().wait_for_exit(2)
    finally:
        driver.process.send_signal(signal.SIGCONT)
    assert driver.wait_for_tables() == expected_tables


def test_run__concurrent_runs_with_same_work_directory(driver, run_arguments, expected_tables):
    (driver.directory / "second").mkdir()
    work_arguments = ["--work-dir", str(driver.directory / "work")]
    driver.arguments += work_arguments
    second_driver = DriverProcess(driver.directory / "second", [*run_arguments, *work_arguments])
    driver.start_process()
    second_driver.start_process()
    assert driver.wait_for_tables() == second_driver.wait_for_tables() == expected_tables
