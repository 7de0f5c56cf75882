import subprocess
import sys

import pytest

from amdr_dask.execution.clusters.factory import describe_cluster
from amdr_dask.execution.clusters.providers.job_script import parse_walltime
from tests.execution.clusters.cluster_files import JOB_ARGUMENTS, create_cluster_options

IMPORT_SCRIPT = """
import signal, sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

signal.signal(signal.SIGINT, signal.default_int_handler)
module_name = "amdr_dask.execution.clusters.providers.job_script"
{import_statement}
assert "dask_jobqueue.runner" in sys.modules
assert signal.signal(signal.SIGINT, signal.SIG_DFL) is signal.default_int_handler
"""


@pytest.mark.parametrize("cluster_type", ["slurm", "pbs", "sge", "lsf", "moab", "oar", "htcondor"])
def test_job_script__has_secure_defaults_and_masks_secrets(tmp_path, cluster_type):
    resource = "disk: 1GB" if cluster_type == "htcondor" else "walltime: '02:00:00'"
    prologue = "job_script_prologue: [export AWS_SECRET_ACCESS_KEY=hunter2]"
    yaml_text = f"type: {cluster_type}\ncluster: {{{JOB_ARGUMENTS}, {resource}, {prologue}}}"
    script = describe_cluster(create_cluster_options(tmp_path, yaml_text))
    for expected in ("tls://", "--tls-key", "--nthreads 4", "--dashboard-address 127.0.0.1:0"):
        assert expected in script
    assert ("--lifetime 6300s --lifetime-stagger 300s" in script) == (cluster_type != "htcondor")
    assert "hunter2" not in script


@pytest.mark.parametrize(
    "import_statement",
    [
        "import_module(module_name)",
        "ThreadPoolExecutor().submit(import_module, module_name).result()",
    ],
    ids=["main_thread", "other_thread"],
)
def test_job_script__import_preserves_sigint_handler(import_statement):
    script = IMPORT_SCRIPT.format(import_statement=import_statement)
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("cluster_type", "walltime", "expected_seconds"),
    [
        ("slurm", "30", 1800),
        ("slurm", "30:15", 1815),
        ("slurm", "1-2", 93600),
        ("slurm", "1-02:03:04", 93784),
        ("slurm", "UNLIMITED", None),
        ("slurm", "0", None),
        ("pbs", "90", 90),
        ("pbs", "100:00:00", 360000),
        ("lsf", "01:30", 5400),
        ("oar", "2", 7200),
    ],
)
def test_parse_walltime__formats(cluster_type, walltime, expected_seconds):
    assert parse_walltime(cluster_type, walltime) == expected_seconds
