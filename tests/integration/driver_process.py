"""Runs the `amdr` command as a subprocess, and inspects its files, jobs and workers."""

import os
import subprocess
from contextlib import suppress

import psutil
import yaml

from amdr_dask.execution.checkpoint import decode_checkpoint
from tests.execution.stub_phases import wait_until

# These runs last seconds, so they need a shorter checkpoint interval than the default.
CHECKPOINT_VARIABLES = {"DASK_AMDR__CHECKPOINT_INTERVAL": "200ms"}
SEARCH_PHASE_NAME = "scan-all-2"


def read_tables(output_directory):
    """Return the content of each TSV file in `output_directory`, by name."""
    tables = {path.name: path.read_bytes() for path in output_directory.glob("*.tsv")}
    assert tables, f"{output_directory} contains no TSV file"
    return tables


def run_command(*command):
    """Run `command`, and return its standard output."""
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def list_job_ids(*squeue_options):
    return run_command("squeue", "--noheader", "--format=%i", *squeue_options).split()


def list_worker_processes():
    """Return the Dask worker processes. The PID namespace contains only those of the tests."""
    processes = []
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            if "spawn_main" in " ".join(process.info["cmdline"] or []):
                processes.append(process)
    return processes


class DriverProcess:
    """One `amdr` command line, which can be started repeatedly in `directory`."""

    def __init__(self, directory, arguments):
        self.directory = directory
        self.output_directory = directory / "out"
        self.arguments = [*map(str, arguments), "--out", str(self.output_directory)]
        self.process = None

    def configure_cluster(
        self, cluster_type, cluster_arguments=None, worker_count=2, worker_timeout="2m"
    ):
        """Write a cluster file, and add it to the arguments. A job has one core by default."""
        if cluster_type in ("slurm", "pbs"):
            default_arguments = {"cores": 1, "memory": "2GiB", "interface": "lo"}
            cluster_arguments = default_arguments | (cluster_arguments or {})
        content = {
            "type": cluster_type,
            "cluster": cluster_arguments,
            "adapt": {"minimum": worker_count, "maximum": worker_count},
            "patience": worker_timeout,
        }
        path = self.directory / "cluster.yaml"
        path.write_text(yaml.safe_dump(content))
        self.arguments += ["--cluster", str(path)]
        return self

    def start_process(self):
        self.process = subprocess.Popen(
            ["amdr", *self.arguments],
            cwd=self.directory,
            env=os.environ | CHECKPOINT_VARIABLES,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return self

    def kill_process(self):
        self.process.kill()
        self.process.communicate()

    def wait_for_exit(self, expected_status=0):
        """Check the exit status, and return the output with its whitespace normalized."""
        output = self.process.communicate(timeout=600)[0]
        assert self.process.returncode == expected_status, output + self.read_log()
        assert "Traceback" not in output, output
        return " ".join(output.split())

    def wait_for_tables(self):
        """Wait for a successful exit, and return the content of each TSV file."""
        self.wait_for_exit()
        return read_tables(self.output_directory)

    def wait_for_partial_checkpoint(self):
        """Wait until the search phase has saved a checkpoint that is not complete."""

        def has_partial_checkpoint():
            assert self.process is None or self.process.poll() is None, self.wait_for_exit()
            paths = self.output_directory.glob(f".work/**/{SEARCH_PHASE_NAME}.*.npz")
            entries = [entry for path in paths if (entry := decode_checkpoint(path.read_bytes()))]
            is_complete = any(checkpoint.is_complete for _, checkpoint in entries)
            assert not is_complete, "the search completed too early; increase the study size"
            return bool(entries)

        wait_until(has_partial_checkpoint, 180)
        return self

    def read_log(self):
        path = self.output_directory / "run.log"
        return path.read_text() if path.exists() else ""

    def list_checkpoint_paths(self):
        return list(self.output_directory.glob(".work/*/**/*.npz"))
