"""The files of a command: their modes, overwrite protection, and recovery from purged data."""

import os
import resource
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import amdr_dask
from amdr_dask.commands.datasets import import_genotypes
from amdr_dask.commands.results import regenerate_report
from amdr_dask.errors import InputError
from tests.io.studies import create_study, write_bed, write_counts

OPTIONS = {"top": 3, "permutations": 0}


@pytest.fixture(scope="module")
def bed_path(tmp_path_factory):
    return write_bed(create_study(200), tmp_path_factory.mktemp("study"))


def test_commands__files_are_private(client, tmp_path):
    previous_umask = os.umask(0o022)
    try:
        for format_name in "table", "zarr", "plink":
            path = amdr_dask.simulate(tmp_path / format_name, format=format_name, variants=6).path
        import_genotypes(path, tmp_path / "store.zarr", client)
        work_dir = str(tmp_path / "work")
        amdr_dask.run(path, tmp_path / "out", client, cv=0, work_dir=work_dir, **OPTIONS)
        regenerate_report(tmp_path / "out")
    finally:
        os.umask(previous_umask)
    paths = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert {"risk_scores.tsv", "run.log", "0.0.0", "study.fam"} <= {path.name for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("name", ["cells.tsv", "main_effects.tsv", ".work/table.csv"])
def test_scan__force_never_overwrites_genotypes(bed_path, client, tmp_path, name):
    amdr_dask.scan(bed_path, tmp_path, client, **OPTIONS)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    path = write_counts(create_study(200), tmp_path).rename(tmp_path / name)
    content = path.read_bytes()
    with pytest.raises(InputError, match="would overwrite the genotypes"):
        amdr_dask.scan(path, tmp_path, client, force=True, **OPTIONS)
    assert path.read_bytes() == content


def test_scan__edited_report_requires_force(bed_path, client, tmp_path):
    amdr_dask.scan(bed_path, tmp_path, client, **OPTIONS)
    (tmp_path / "report.html").write_text("edited")
    amdr_dask.scan(bed_path, tmp_path, client, **OPTIONS)
    (tmp_path / "main_effects.tsv").rename(tmp_path / "moved.tsv")
    with pytest.raises(InputError, match=r"report\.html has changed"):
        amdr_dask.scan(bed_path, tmp_path, client, **OPTIONS)
    assert (tmp_path / "report.html").read_text() == "edited"


def test_report__regenerated_files_are_not_edits(bed_path, client, tmp_path, monkeypatch):
    amdr_dask.scan(bed_path, tmp_path, client, **OPTIONS)
    monkeypatch.setattr(
        "amdr_dask.commands.results.write_report",
        lambda result, directory: (directory / "report.html").write_text("regenerated"),
    )
    regenerate_report(tmp_path)
    (tmp_path / "main_effects.tsv").unlink()
    amdr_dask.scan(bed_path, tmp_path, client, **OPTIONS)
    assert (tmp_path / "main_effects.tsv").exists()


@pytest.mark.parametrize(
    "patterns",
    [
        ["store-*/call_genotype/0.0.0", "run-*/packed.zarr/0.0.0"],
        ["store-*/.zattrs"],
        ["store-*/call_genotype/.zarray"],
        ["store-*/variant_contig/.zarray"],
    ],
)
def test_scan__rebuilds_purged_work_directory(bed_path, client, tmp_path, patterns):
    options = {"work_dir": str(tmp_path / "work"), **OPTIONS}
    expected = amdr_dask.scan(bed_path, tmp_path / "first", client, **options)
    checkpoint_paths = (tmp_path / "work").glob("run-*/*.npz")
    for path in checkpoint_paths:
        if not path.name.startswith(("import.", "pack.")):
            path.unlink()
    purged_paths = [next((tmp_path / "work").glob(pattern)) for pattern in patterns]
    for path in purged_paths:
        path.unlink()
    actual = amdr_dask.scan(bed_path, tmp_path / "second", client, **options)
    pd.testing.assert_frame_equal(actual.main_effects, expected.main_effects)
    assert all(path.exists() for path in purged_paths)


def test_scan__corrupt_input_store_is_not_modified(bed_path, client, tmp_path):
    store = import_genotypes(bed_path, tmp_path / "store.zarr", client)
    shutil.rmtree(tmp_path / "store.zarr/variant_position")
    with pytest.raises(InputError, match=r"is missing variant_position/\.zarray"):
        amdr_dask.scan(store.url, None, client, **OPTIONS)


def test_import__logs_record_counts(bed_path, client, tmp_path, caplog):
    caplog.set_level("INFO", "amdr_dask")
    (tmp_path / "ids.txt").write_text("\n".join(create_study(200).variants["id"][:3]))
    import_genotypes(bed_path, tmp_path / "store.zarr", client, exclude=tmp_path / "ids.txt")
    assert "Samples: 200 read, 200 used, 0 dropped" in caplog.text
    assert "Variants: 12 read, 9 used, 3 dropped (" in caplog.text
    assert "3 of 12 variants (25.0%) were dropped" in caplog.text


def test_cli__file_size_limit_is_a_message(bed_path, tmp_path):
    process = subprocess.run(
        [sys.executable, "-B", "-m", "amdr_dask", "import", bed_path, tmp_path / "store.zarr"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "ulimit -f" in process.stderr and "Traceback" not in process.stderr
