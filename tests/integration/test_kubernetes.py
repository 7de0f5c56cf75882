"""Tests of the `amdr` command on a Kubernetes control plane with the Dask operator."""

import base64
import json
import os
import re
import signal

import pytest

from amdr_dask.execution.clusters.factory import open_worker_pool
from amdr_dask.execution.clusters.pool import RemainingWork
from amdr_dask.settings import ExecutionOptions
from tests.execution.stub_phases import get_http_status, wait_until
from tests.integration.driver_process import DriverProcess, run_command
from tests.integration.tls_assertions import assert_certificate_required

pytestmark = pytest.mark.integration

# Pods inherit no environment, but must use the same packages and compiled kernels as the driver.
POD_VARIABLES = {
    name: os.environ[name] for name in ("PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ
}


def list_resources(resource_type, *options):
    return run_command("kubectl", "get", resource_type, "--output=name", *options).split()


def wait_for_cluster_deletion():
    wait_until(lambda: not list_resources("daskclusters,pods,secrets"))


def read_secret_files():
    """Return the decoded entries of the only Secret."""
    [secret] = json.loads(run_command("kubectl", "get", "secrets", "--output=json"))["items"]
    return {name: base64.b64decode(content).decode() for name, content in secret["data"].items()}


def open_pod_pool(directory, **cluster_arguments):
    DriverProcess(directory, []).configure_cluster(
        "kubernetes", {"env": POD_VARIABLES} | cluster_arguments, worker_count=1
    )
    return open_worker_pool(ExecutionOptions(cluster=directory / "cluster.yaml"), str(directory))


@pytest.fixture(autouse=True)
def kubernetes_cluster(integration_environment):
    """Requires with-kubernetes, and fails a test whose Dask cluster, pods or Secret remain."""
    if integration_environment != "kubernetes":
        pytest.skip("requires with-kubernetes")
    yield
    wait_for_cluster_deletion()


def test_run__matches_local_run_with_work_directory_on_s3(driver, expected_tables, s3_variables):
    driver.arguments += ["--work-dir", "s3://studies/work"]
    cluster_arguments = {"env": POD_VARIABLES | s3_variables, "resources": {"requests": {"cpu": 1}}}
    driver.configure_cluster("kubernetes", cluster_arguments)
    assert driver.start_process().wait_for_tables() == expected_tables
    assert s3_variables["AWS_SECRET_ACCESS_KEY"] not in driver.read_log()


def test_run__killed_driver_and_deleted_pod(driver, expected_tables):
    cluster_arguments = {"env": POD_VARIABLES, "idle_timeout": 25}
    driver.configure_cluster("kubernetes", cluster_arguments, worker_count=1)
    driver.start_process().wait_for_partial_checkpoint()
    first_key = read_secret_files()["tls.key"]
    driver.kill_process()
    wait_for_cluster_deletion()
    driver.start_process()
    wait_until(lambda: "resuming at" in driver.read_log())
    assert read_secret_files()["tls.key"] != first_key
    [pod] = wait_until(lambda: list_resources("pods", "--selector=dask.org/component=worker"))
    run_command("kubectl", "delete", pod, "--wait=false")
    assert driver.wait_for_tables() == expected_tables


def test_scan__requires_client_certificate_and_deletes_secret_on_signal(small_study, tmp_path):
    # The worker exits immediately, so the driver waits until it receives the signal.
    cluster_arguments = {"env": POD_VARIABLES, "worker_command": "false"}
    driver = DriverProcess(tmp_path, ["scan", small_study])
    driver.configure_cluster("kubernetes", cluster_arguments, 1, "10m").start_process()
    try:
        wait_until(lambda: "Scheduler at" in driver.read_log() or driver.process.poll(), 300)
        assert driver.process.poll() is None, driver.read_log()
        address = re.search(r"Scheduler at tls://(\S+);", driver.read_log())[1]
        secret_files = read_secret_files()
        for name, content in secret_files.items():
            (tmp_path / name).write_text(content)
        assert_certificate_required(address, str(tmp_path / "tls.crt"), str(tmp_path / "tls.key"))
        host = address.partition(":")[0]
        paths = ["/health", "/info/main/logs.html", "/json/identity.json", "/api/v1/get_workers"]
        assert [get_http_status(host, 8787, path) for path in paths] == [200, 404, 404, 404]
        manifests = run_command("kubectl", "get", "daskclusters,pods", "--output=json")
        assert secret_files["tls.key"].splitlines()[1] not in manifests + driver.read_log()
    finally:
        driver.process.terminate()
    driver.wait_for_exit(128 + signal.SIGTERM)
    assert not list_resources("secrets")


def test_open_worker_pool__reuses_retained_cluster_and_scales_down(tmp_path):
    with open_pod_pool(tmp_path, name="retained", shutdown_on_close=False) as pool:
        scheduler_id = pool.call_scheduler("identity")["id"]
        run_command("kubectl", "scale", "daskworkergroup/retained-default", "--replicas=2")
        pool.client.wait_for_workers(2, timeout=180)
    with open_pod_pool(tmp_path, name="retained", shutdown_on_close=True) as pool:
        identity = pool.call_scheduler("identity")
        assert identity["id"] == scheduler_id
        assert [address[:6] for address in identity["workers"]] == ["tls://"] * 2
        pool.scale_workers(RemainingWork(1, 1))
        wait_until(lambda: len(pool.call_scheduler("ncores_running")) == 1)


def test_scan__scheduler_fails_to_start(small_study, tmp_path):
    driver = DriverProcess(tmp_path, ["scan", small_study])
    driver.configure_cluster("kubernetes", {"env": {"PATH": "/nonexistent"}}, worker_timeout="5s")
    assert "The Kubernetes cluster did not start" in driver.start_process().wait_for_exit(1)
