"""Fixtures: simulated studies, the reference output of a local run, and an object store."""

import json
import os
import socket
import subprocess

import pytest

from tests.execution.stub_phases import wait_until
from tests.integration.driver_process import DriverProcess, list_job_ids, run_command

S3_PORT, S3_ACCESS_KEY, S3_SECRET_KEY = 8333, "test-user", "test-only-s3cret"


@pytest.fixture(scope="session")
def integration_environment():
    """The name that with-slurm or with-kubernetes exports. Skips the test outside of them."""
    if "AMDR_INTEGRATION_ENVIRONMENT" not in os.environ:
        pytest.skip("requires an integration environment; see tests/integration/README.md")
    return os.environ["AMDR_INTEGRATION_ENVIRONMENT"]


@pytest.fixture
def slurm_cluster(integration_environment):
    """Requires with-slurm, and fails a test that leaves pending or running jobs."""
    if integration_environment != "slurm":
        pytest.skip("requires with-slurm")
    yield
    leaked_job_ids = list_job_ids("--states=PENDING,RUNNING")
    run_command("scancel", "--partition=debug")
    wait_until(lambda: not list_job_ids())
    assert not leaked_job_ids


def simulate_study(directory, sample_count, variant_count):
    """Write a study with equal numbers of cases and controls, and return its .bed path."""
    group_size = sample_count // 2
    arguments = ["--cases", group_size, "--controls", group_size, "--variants", variant_count]
    run_command("amdr", "simulate", "--out", directory, *map(str, arguments))
    return directory / "study.bed"


@pytest.fixture(scope="session")
def small_study(integration_environment, tmp_path_factory):
    return simulate_study(tmp_path_factory.mktemp("small"), 400, 30)


@pytest.fixture(scope="session")
def run_arguments(integration_environment, tmp_path_factory):
    """The arguments of an `amdr run` that takes several seconds."""
    study_path = simulate_study(tmp_path_factory.mktemp("study"), 2000, 30_000)
    return ["run", study_path, "--cv", "2", "--top", "30"]


@pytest.fixture(scope="session")
def expected_tables(run_arguments, tmp_path_factory):
    """The TSV files that `run_arguments` produces without a cluster."""
    driver = DriverProcess(tmp_path_factory.mktemp("local"), run_arguments)
    return driver.start_process().wait_for_tables()


@pytest.fixture
def driver(run_arguments, expected_tables, tmp_path):
    driver = DriverProcess(tmp_path, run_arguments)
    yield driver
    if driver.process and driver.process.poll() is None:
        driver.process.terminate()
        driver.process.communicate()


def is_object_readable(filesystem):
    """Return whether a new object can be read. SeaweedFS listens before it can serve content."""
    content = os.urandom(4096)
    try:
        filesystem.pipe_file("studies/probe", content)
        return filesystem.cat_file("studies/probe") == content
    except Exception:  # s3fs passes on the exceptions of aiohttp and botocore.
        return False


@pytest.fixture
def s3_variables(integration_environment, tmp_path_factory, monkeypatch):
    """The exported environment variables of a SeaweedFS server with the bucket `studies`."""
    import s3fs

    directory = tmp_path_factory.mktemp("s3")
    credentials = [{"accessKey": S3_ACCESS_KEY, "secretKey": S3_SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (directory / "users.json").write_text(json.dumps({"identities": [identity]}))
    endpoint_url = f"http://127.0.0.1:{S3_PORT}"
    variables = {
        "AWS_ACCESS_KEY_ID": S3_ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "FSSPEC_S3_ENDPOINT_URL": endpoint_url,
    }
    options = f"""-dir={directory} -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
        -master.volumeSizeLimitMB=64 -volume.max=50 -volume.minFreeSpace=0
        -s3 -s3.port={S3_PORT} -s3.config={directory}/users.json"""

    def is_server_listening():
        with socket.socket() as probe_socket:
            return probe_socket.connect_ex(("127.0.0.1", S3_PORT)) == 0

    with (directory / "weed.log").open("w") as log_file:
        server = subprocess.Popen(
            ["weed", "server", *options.split()], stdout=log_file, stderr=log_file
        )
    try:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        wait_until(is_server_listening)
        filesystem = s3fs.S3FileSystem(
            key=S3_ACCESS_KEY, secret=S3_SECRET_KEY, endpoint_url=endpoint_url
        )
        filesystem.mkdir("studies")
        wait_until(lambda: is_object_readable(filesystem))
        yield variables
    finally:
        server.kill()
        server.wait()
