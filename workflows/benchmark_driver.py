"""Measures the driver's CPU time per task, using no-op tasks on worker processes.

The driver process runs the client and the scheduler and uses TLS, as it does on Slurm or PBS. One
driver core can saturate (seconds per task) / (driver CPU-seconds per task) worker cores.
`--sleep --threads 500` emulates 1,000 cores, whose results arrive individually, not in batches.
"""

import argparse
import random
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from amdr_dask.array_types import NamedArrays
from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.execution.phase import Phase
from amdr_dask.settings import ExecutionOptions


def run_sleep_task(
    mean_seconds: float, task: tuple[int, ...], broadcast_state: object
) -> NamedArrays:
    """Sleep for `mean_seconds` ± 25%, and return a task count of 1."""
    time.sleep(mean_seconds * random.Random(task[0]).uniform(0.75, 1.25))
    return {"task_count": np.array([1])}


def sum_task_counts(results: list[NamedArrays]) -> NamedArrays:
    return {"task_count": np.sum([result["task_count"] for result in results], axis=0)}


def create_sleep_phase(name: str, task_count: int, mean_seconds: float = 0) -> Phase:
    return Phase(
        name,
        "No-op tasks",
        partial(run_sleep_task, mean_seconds),
        lambda: (((index, index + 1), 1) for index in range(task_count)),
        task_count,
        merge_results=sum_task_counts,
        compute_broadcast_state=lambda merged: int(merged["task_count"][0]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=20_000, help="task count")
    parser.add_argument("--workers", type=int, default=2, help="worker process count")
    parser.add_argument(
        "--threads", type=int, default=8, help="threads per worker; sets the in-flight task count"
    )
    parser.add_argument("--task-seconds", type=float, default=4, help="duration of a search task")
    parser.add_argument("--sleep", action="store_true", help="each task sleeps for --task-seconds")
    arguments = parser.parse_args()
    sleep_seconds = arguments.task_seconds if arguments.sleep else 0
    with tempfile.TemporaryDirectory() as directory:
        cluster_path = Path(directory, "cluster.yaml")
        cluster_path.write_text(
            "type: local\ncluster: {processes: true, "
            f"n_workers: {arguments.workers}, threads_per_worker: {arguments.threads}}}"
        )
        with open_dask_executor(ExecutionOptions(cluster=cluster_path), directory) as executor:
            executor.run_phase(create_sleep_phase("warm-up", 200))
            cpu_start, wall_start = time.process_time(), time.monotonic()
            result = executor.run_phase(create_sleep_phase("timed", arguments.tasks, sleep_seconds))
            [task_count] = result["task_count"]
            cpu_seconds_per_task = (time.process_time() - cpu_start) / task_count
            wall_seconds = time.monotonic() - wall_start
    # ru_maxrss is in KiB on Linux.
    peak_mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"tasks merged          {task_count} in {wall_seconds:.1f} s")
    print(f"driver CPU per task   {cpu_seconds_per_task * 1e3:.2f} ms")
    print(f"driver peak memory    {peak_mebibytes:.0f} MiB")
    print(f"worker cores per driver with {arguments.task_seconds:g}-second tasks: ", end="")
    print(f"{arguments.task_seconds / cpu_seconds_per_task:.0f}")


if __name__ == "__main__":
    main()
