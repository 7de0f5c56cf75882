import os

from amdr_dask.execution.clusters.factory import describe_cluster
from amdr_dask.execution.clusters.providers import local
from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.settings import ExecutionOptions
from tests.execution.clusters.cluster_files import create_cluster_options
from tests.execution.stub_phases import assert_tasks_merged_once, create_counting_phase


def test_describe_cluster__thread_count_defaults_to_cpu_allocation(monkeypatch):
    monkeypatch.setattr(local, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", {"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "3"})
    assert "1 worker(s) of 3 thread(s)" in describe_cluster(ExecutionOptions())
    assert "1 worker(s) of 5 thread(s)" in describe_cluster(ExecutionOptions(threads=5))


def test_open_worker_pool__adapt_section_adds_workers(tmp_path):
    options = create_cluster_options(
        tmp_path, "type: local\ncluster: {threads_per_worker: 1}\nadapt: {minimum: 2}"
    )
    with open_dask_executor(options, str(tmp_path)) as executor:
        assert_tasks_merged_once(executor.run_phase(create_counting_phase(3)), 3)
        executor._pool.client.wait_for_workers(2, timeout=60)
