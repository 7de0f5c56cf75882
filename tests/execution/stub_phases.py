"""Stub phases, test helpers, and a driver (`python stub_phases.py OUTPUT`) for signal tests."""

import os
import sys
import time
import uuid
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.execution.phase import Phase
from amdr_dask.execution.workspace import open_workspace
from amdr_dask.settings import ExecutionOptions


def create_counting_phase(task_count, name="count", task_seconds=0.0, on_start=None, **overrides):
    """Return a phase in which each task calls `on_start(task)` and returns its index and PID.

    `run_task` is a closure, so workers do not need to import the tests.
    """

    def run_task(task, *_broadcast_state):
        if on_start:
            on_start(task)
        time.sleep(task_seconds)
        return {"task": np.array([task]), "pid": np.array([os.getpid()])}

    def generate_tasks():
        return ((task, 1) for task in range(task_count))

    return replace(Phase(name, "Counting", run_task, generate_tasks, task_count), **overrides)


def create_trace_callback(trace_directory):
    """Return an `on_start` callback that creates one file in `trace_directory` per call."""
    trace_directory.mkdir(exist_ok=True)
    return lambda task: (trace_directory / f"{task}-{uuid.uuid4().hex}").touch()


def assert_tasks_merged_once(result, task_count):
    task_indices = sorted(result["task"].tolist())
    assert task_indices == list(range(task_count)), task_indices


def get_listening_addresses(process):
    """Return the IP addresses on which the psutil `process` or its descendants listen."""
    return {
        connection.laddr.ip
        for member in [process, *process.children(recursive=True)]
        for connection in member.net_connections()
        if connection.status in ("LISTEN", "NONE") and connection.laddr
    }


def get_http_status(host, port, path):
    """Return the status code of a GET request to a server that the test has started."""
    with closing(HTTPConnection(host, port, timeout=60)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def wait_until(predicate, timeout=120):
    """Poll `predicate` for up to `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.02)
    return value


def run_driver(output_directory):
    options = ExecutionOptions(threads=2)
    with (
        open_workspace(output_directory, options, "stub") as workspace,
        open_dask_executor(options, workspace.run_url) as executor,
    ):
        on_start = create_trace_callback(output_directory.parent / "trace")
        result = executor.run_phase(
            create_counting_phase(100, task_seconds=0.02, on_start=on_start)
        )
        with workspace.publish_results() as staging_directory:
            (staging_directory / "tasks.txt").write_text(" ".join(map(str, sorted(result["task"]))))


if __name__ == "__main__":
    run_driver(Path(sys.argv[1]))
