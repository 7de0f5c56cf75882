import errno
import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.client import HTTPConnection

import dask
import numpy as np
import psutil
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution import dask_executor, dispatcher, worker
from amdr_dask.execution.clusters import pool
from amdr_dask.execution.clusters.providers.local import LOOPBACK_ADDRESS
from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.execution.phase import concatenate_arrays
from amdr_dask.logs import attach_log_file
from amdr_dask.settings import ExecutionOptions
from tests.execution import stub_phases
from tests.execution.stub_phases import (
    assert_tasks_merged_once,
    create_counting_phase,
    create_trace_callback,
    get_listening_addresses,
    wait_until,
)


def create_tcp_cluster(worker_count):
    """Return a cluster of in-process workers that communicate over TCP, like remote workers."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=2,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=LOOPBACK_ADDRESS,
        worker_dashboard_address=LOOPBACK_ADDRESS,
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def create_failing_callback(failing_task, error):
    def raise_error(task):
        if task == failing_task:
            raise error

    return raise_error


@pytest.fixture
def local_executor(tmp_path):
    with open_dask_executor(ExecutionOptions(threads=2), str(tmp_path / "checkpoints")) as executor:
        yield executor


@pytest.fixture
def tcp_cluster():
    with create_tcp_cluster(1) as cluster:
        yield cluster


@pytest.fixture
def tcp_executor(tcp_cluster, tmp_path):
    with (
        Client(tcp_cluster, set_as_default=False) as client,
        open_dask_executor(ExecutionOptions(), str(tmp_path / "checkpoints"), client) as executor,
    ):
        yield executor


@pytest.fixture
def trace_directory(tmp_path):
    directory = tmp_path / "trace"
    directory.mkdir()
    return directory


def test_run_phase__merges_each_task_once_without_output(local_executor, capfd):
    assert_tasks_merged_once(local_executor.run_phase(create_counting_phase(60)), 60)
    assert local_executor.thread_count == 2
    assert list(local_executor.phase_seconds) == ["count"]
    assert local_executor.phase_seconds["count"] > 0
    assert capfd.readouterr() == ("", "")


def test_run_phase__no_tasks_and_empty_results(local_executor):
    assert local_executor.run_phase(create_counting_phase(0, "no-tasks")) == {}
    empty_phase = create_counting_phase(5, "empty", run_task=lambda task: {})
    assert local_executor.run_phase(empty_phase) == {}
    partly_empty_phase = create_counting_phase(
        6, run_task=lambda task: {"task": np.array([task])} if task % 2 else {}
    )
    assert sorted(local_executor.run_phase(partly_empty_phase)["task"]) == [1, 3, 5]


def test_run_phase__passes_task_unmodified(local_executor):
    expected_task = (len, ["count", {"a": 1}])  # Dask would evaluate this tuple as a call.
    phase = create_counting_phase(
        1,
        run_task=lambda task: {"is_equal": np.array([task == expected_task])},
        generate_tasks=lambda: [(expected_task, 1)],
    )
    assert local_executor.run_phase(phase)["is_equal"].tolist() == [True]


def test_run_phase__generates_tasks_lazily(local_executor):
    task_counter = itertools.count()
    phase = create_counting_phase(
        10**12,
        task_seconds=0.2,
        on_start=create_failing_callback(0, InputError("task 0 failed")),
        generate_tasks=lambda: ((task, 1) for task in task_counter),
    )
    with pytest.raises(InputError, match="task 0 failed"):
        local_executor.run_phase(phase)
    assert next(task_counter) < 20


def test_run_phase__broadcast_state_starts_as_none_and_tracks_merges(local_executor):
    def run_task(task, merged_count):
        state = -1 if merged_count is None else merged_count
        return {"task": np.array([task]), "state": np.array([state])}

    phase = create_counting_phase(
        80, run_task=run_task, compute_broadcast_state=lambda merged: len(merged["task"])
    )
    result = local_executor.run_phase(phase)
    states = result["state"][np.argsort(result["task"])]
    assert states[0] == -1
    assert states[-1] > 0
    assert (states <= np.arange(80)).all()


def test_run_phase__batches_slow_merges(local_executor):
    batch_sizes = []

    def merge_results(parts):
        batch_sizes.append(len(parts))
        time.sleep(0.2)
        return concatenate_arrays(parts)

    phase = create_counting_phase(60, merge_results=merge_results)
    assert_tasks_merged_once(local_executor.run_phase(phase), 60)
    assert len(batch_sizes) < 10


def test_run_phase__one_payload_copy_and_one_blas_thread_per_task(local_executor):
    captured_array = np.zeros(3)

    def run_task(task):
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        thread_count = max(library["num_threads"] for library in libraries)
        return {"array_id": np.array([id(captured_array)]), "threads": np.array([thread_count])}

    result = local_executor.run_phase(create_counting_phase(8, run_task=run_task))
    assert len(set(result["array_id"])) == 1
    assert set(result["threads"]) == {1}


@pytest.mark.parametrize("error", [InputError("line 3"), ZeroDivisionError("line 3")])
def test_run_phase__reraises_task_error_and_saves_completed_tasks(
    local_executor, trace_directory, capfd, error
):
    failing_phase = create_counting_phase(50, on_start=create_failing_callback(40, error))
    with pytest.raises(type(error), match=r"^line 3$"):
        local_executor.run_phase(failing_phase)
    assert capfd.readouterr().err == ""
    traced_phase = create_counting_phase(50, on_start=create_trace_callback(trace_directory))
    assert_tasks_merged_once(local_executor.run_phase(traced_phase), 50)
    assert len(os.listdir(trace_directory)) < 30


def test_run_phase__completed_phase_is_not_rerun(local_executor):
    local_executor.run_phase(create_counting_phase(5))
    failing_phase = create_counting_phase(5, on_start=create_failing_callback(0, ValueError()))
    assert_tasks_merged_once(local_executor.run_phase(failing_phase), 5)


def test_run_phase__full_disk_is_reported_and_checkpoints_survive(
    local_executor, trace_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(dask_executor, "CHECKPOINT_INTERVAL", 0)
    write_counter = itertools.count()

    def fail_after_three_writes(descriptor):
        if next(write_counter) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(AmdrError, match="No space left for"):
        patch.setattr(os, "fsync", fail_after_three_writes)
        local_executor.run_phase(create_counting_phase(40))
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["count.0.npz", "count.1.npz"]
    traced_phase = create_counting_phase(40, on_start=create_trace_callback(trace_directory))
    assert_tasks_merged_once(local_executor.run_phase(traced_phase), 40)
    assert len(os.listdir(trace_directory)) <= 37


def test_run_phase__survives_replacement_of_all_workers(tcp_executor, tcp_cluster, trace_directory):
    def replace_workers():
        wait_until(lambda: len(os.listdir(trace_directory)) > 10)
        tcp_cluster.scale(0)
        wait_until(lambda: not tcp_cluster.scheduler.workers)
        worker.evict_payload(tcp_executor._executor_id)
        tcp_cluster.scale(2)

    on_start = create_trace_callback(trace_directory)
    phase = create_counting_phase(60, task_seconds=0.02, on_start=on_start)
    thread = threading.Thread(target=replace_workers)
    thread.start()
    assert_tasks_merged_once(tcp_executor.run_phase(phase), 60)
    thread.join()


def test_run_phase__rejects_worker_with_other_version(tcp_executor, monkeypatch):
    serialize_payload = worker.serialize_payload

    def serialize_with_newer_version(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(worker, "VERSION", "99.0")
            return serialize_payload(*arguments)

    monkeypatch.setattr(worker, "serialize_payload", serialize_with_newer_version)
    with pytest.raises(AmdrError, match=r"the driver has version 99\.0"):
        tcp_executor.run_phase(create_counting_phase(3))


def test_run_phase__reports_worker_without_entry_point(tcp_executor, monkeypatch):
    monkeypatch.setattr(dispatcher, "WORKER_ENTRY_POINT", "amdr_dask.missing_module:run_task")
    with pytest.raises(AmdrError, match="cannot import this version of amdr-dask"):
        tcp_executor.run_phase(create_counting_phase(1))


def test_run_phase__warns_and_times_out_without_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_WARNING_SECONDS", 0.1)
    with (
        attach_log_file(tmp_path / "log"),  # Dask's silence_logs can also disable caplog.
        create_tcp_cluster(0) as cluster,
        open_dask_executor(
            ExecutionOptions(scheduler=cluster.scheduler_address), str(tmp_path)
        ) as executor,
    ):
        executor._pool._worker_timeout = 2.5
        assert executor.thread_count == 1
        with pytest.raises(AmdrError, match=r"No worker connected within 2\.50 s"):
            executor.run_phase(create_counting_phase(3))
    assert "No worker has connected after" in (tmp_path / "log").read_text()


def test_run_phase__reports_lost_scheduler(tcp_cluster, tmp_path):
    options = ExecutionOptions(scheduler=tcp_cluster.scheduler_address)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        open_dask_executor(options, str(tmp_path)) as executor,
    ):
        close_timer = threading.Timer(0.3, tcp_cluster.close)
        close_timer.start()
        with pytest.raises(AmdrError, match="scheduler was lost"):
            executor.run_phase(create_counting_phase(10**6, task_seconds=0.01))
        close_timer.join()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_run_phase__resumes_after_driver_receives_signal(tmp_path, trace_directory, signal_number):
    output_directory = tmp_path / "out"
    command = [sys.executable, stub_phases.__file__, output_directory]
    # After a catchable signal, the checkpoint must be saved by the handler and not by the timer.
    interval = "50ms" if signal_number == signal.SIGKILL else "1h"
    environment = os.environ | {"DASK_AMDR__CHECKPOINT_INTERVAL": interval}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as driver:
        wait_until(lambda: os.listdir(trace_directory))
        assert get_listening_addresses(psutil.Process(driver.pid)) == {"127.0.0.1"}
        wait_until(lambda: len(os.listdir(trace_directory)) >= 50)
        driver.send_signal(signal_number)
    # SIGTERM is converted to SystemExit; the other two signals terminate the process.
    expected_status = 128 + signal_number if signal_number == signal.SIGTERM else -signal_number
    assert driver.returncode == expected_status
    assert not (output_directory / "tasks.txt").exists()
    subprocess.run(command, check=True)
    assert (output_directory / "tasks.txt").read_text() == " ".join(map(str, range(100)))
    assert len(os.listdir(trace_directory)) < 130
    assert "resuming at" in (output_directory / "run.log").read_text()


def test_require_visible_url__reports_url_visible_only_to_driver(
    tcp_executor, tmp_path, monkeypatch
):
    tcp_executor.require_visible_url(str(tmp_path))
    assert_tasks_merged_once(tcp_executor.run_phase(create_counting_phase(3, "visible")), 3)
    driver_thread = threading.current_thread()
    monkeypatch.setattr(
        worker, "is_url_visible", lambda url: threading.current_thread() is driver_thread
    )
    monkeypatch.setattr(worker, "VISIBILITY_TIMEOUT_SECONDS", 0)
    with pytest.raises(AmdrError, match=f"cannot access {tmp_path}"):
        tcp_executor.run_phase(create_counting_phase(3))


def test_open_dask_executor__in_process_cluster_has_no_http_routes(local_executor):
    cluster = local_executor._pool.client.cluster
    for server in (cluster.scheduler, *cluster.workers.values()):
        with closing(HTTPConnection("127.0.0.1", server.http_server.port)) as connection:
            connection.request("GET", "/health")
            assert connection.getresponse().status == 404


def test_open_dask_executor__processes_use_loopback_tls_and_survive_killed_worker(tmp_path):
    cluster_path, marker_path = tmp_path / "cluster.yaml", tmp_path / "killed"
    cluster_path.write_text("type: local\ncluster: {n_workers: 2, threads_per_worker: 1}")

    def kill_worker_once(task):
        if task == 20 and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    phase = create_counting_phase(40, task_seconds=0.01, on_start=kill_worker_once)
    with open_dask_executor(ExecutionOptions(cluster=cluster_path), str(tmp_path)) as executor:
        assert executor._pool.client.scheduler.address.startswith("tls://127.0.0.1:")
        assert get_listening_addresses(psutil.Process()) == {"127.0.0.1"}
        result = executor.run_phase(phase)
    assert_tasks_merged_once(result, 40)
    assert marker_path.exists()
    assert len(set(result["pid"]) - {os.getpid()}) >= 2
