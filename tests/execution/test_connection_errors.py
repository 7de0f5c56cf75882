"""A connection that fails while the scheduler is running does not end the run."""

import errno
import logging

import pytest
from distributed import Client, LocalCluster
from distributed.comm.tcp import TLS

from amdr_dask.execution.clusters.providers.local import LOOPBACK_ADDRESS
from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.settings import ExecutionOptions
from tests.execution.stub_phases import assert_tasks_merged_once, create_counting_phase


@pytest.fixture
def tls_client():
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            processes=False,
            protocol="tls://",
            security=True,
            host="127.0.0.1",
            dashboard_address=LOOPBACK_ADDRESS,
            worker_dashboard_address=LOOPBACK_ADDRESS,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "operation",
    ["set_metadata", "get_metadata", "ncores_running", "gather", "update-graph", "key-in-memory"],
)
def test_run_phase__survives_broken_pipe(tls_client, tmp_path, monkeypatch, operation):
    write_message, broken_operations = TLS.write, []

    async def break_connection_once(comm, message, *args, **kwargs):
        messages = message if isinstance(message, list | tuple) else [message]
        operations = [item.get("op") for item in messages if isinstance(item, dict)]
        if operation in operations and not broken_operations:
            broken_operations.append(operation)
            # Tornado does this when ssl raises the spurious error of CPython issue 148594.
            comm.stream.close(exc_info=BrokenPipeError(errno.EPIPE, "Broken pipe"))
        return await write_message(comm, message, *args, **kwargs)

    with open_dask_executor(ExecutionOptions(), str(tmp_path), tls_client) as executor:
        monkeypatch.setattr(TLS, "write", break_connection_once)
        assert_tasks_merged_once(executor.run_phase(create_counting_phase(20)), 20)
    assert broken_operations == [operation]
