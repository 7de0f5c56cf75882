"""The command line, run as a subprocess."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from amdr_dask.cli import dispatch_command
from tests.io import studies


def run_cli(*arguments):
    command = [sys.executable, "-m", "amdr_dask", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.fixture
def bed_path(tmp_path):
    return studies.write_bed(studies.create_study(200), tmp_path)


def test_cli__help_imports_no_numerical_library():
    code = (
        "import sys, amdr_dask.cli; print({'numpy', 'pandas', 'dask', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "--prevalence" in run_cli("wrsmdr", "--help").stdout


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ([], "quantitative, or a survival time"),
        (["scan"], "--pheno-name LIST"),
        (["predict"], "--pheno-name TEXT Name of the phenotype column. --"),
        (["wrsmdr"], "--transform rank|none Not applicable"),
    ],
)
def test_cli__help_depends_on_command(command, expected_text):
    output = CliRunner().invoke(dispatch_command, [*command, "--help"]).output
    assert expected_text in " ".join(output.split())


def test_demo__detects_causal_interactions(tmp_path):
    process = run_cli("demo", "--out", tmp_path)
    assert process.returncode == 0, process.stderr
    assert "2 interactions are significant" in process.stdout
    truth = json.loads((tmp_path / "study/truth.json").read_text())
    significant = pd.read_table(tmp_path / "interactions.tsv").query("significant == 1")
    pairs = significant[["variant_1", "variant_2"]].to_numpy().tolist()
    assert sorted(pairs) == sorted(truth["interactions"])
    assert (significant["p_fwer"] < 0.001).all()
    assert not (tmp_path / ".work").exists()


def test_scan__reuses_completed_run_and_requires_force_for_other_settings(bed_path, tmp_path):
    arguments = "scan", bed_path, "--out", tmp_path / "out"
    table_path = tmp_path / "out/interactions.tsv"
    first_run = run_cli(*arguments)
    modification_time = table_path.stat().st_mtime_ns
    repeated_run = run_cli(*arguments, "--threads", 1)
    assert (repeated_run.returncode, repeated_run.stdout) == (0, first_run.stdout)
    conflicting_run = run_cli(*arguments, "--top", 3)
    assert conflicting_run.returncode == 2 and "--force" in conflicting_run.stderr
    assert table_path.stat().st_mtime_ns == modification_time
    assert run_cli(*arguments, "--top", 3, "--force").returncode == 0
    assert len(pd.read_table(table_path)) == 3

    report_path = tmp_path / "out/report.html"
    report_path.unlink()
    assert run_cli("report", tmp_path / "out").returncode == 0
    assert report_path.exists()


def test_run__dry_run_on_imported_store_writes_nothing(bed_path, tmp_path):
    store_path, output_directory = tmp_path / "study.zarr", tmp_path / "out"
    assert "200 samples and 12 variants" in run_cli("import", bed_path, store_path).stdout
    process = run_cli("run", store_path, "--out", output_directory, "--order", "2-3", "--dry-run")
    assert re.search(r"^Combinations: +286$", process.stdout, re.MULTILINE)
    assert "CPU-hours" in process.stdout
    assert not output_directory.exists()


def test_simulate__converts_flags(tmp_path):
    process = run_cli("simulate", "--out", tmp_path, "--cases", 7, "--maf", 0.2, "--maf", 0.3)
    assert process.returncode == 0, process.stderr
    settings = json.loads((tmp_path / "truth.json").read_text())["settings"]
    assert (settings["cases"], settings["maf"]) == (7, [0.2, 0.3])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--order", "7", "--order", "2"], "--order must be .*; got 7,2"),
        (["--interaction", "smoking"], "Use scan"),
        (["--pheno", "absent.txt"], "absent.txt"),
        (["--remove", "a", "--remove", "b"], "--remove accepts one value; got a and b"),
    ],
)
def test_cli__invalid_input_prints_one_line_and_exits_2(bed_path, tmp_path, flags, message):
    process = run_cli("run", bed_path, "--out", tmp_path / "out", *flags)
    assert process.returncode == 2
    assert re.search(message, process.stderr) and process.stderr.count("\n") == 1
    assert not list(tmp_path.glob("out/*.tsv"))
