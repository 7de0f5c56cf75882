import errno
import hashlib
import json
import logging
import os
from pathlib import Path

import pytest

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution.checkpoint import Checkpoint, CheckpointStore
from amdr_dask.execution.workspace import open_workspace
from amdr_dask.settings import ExecutionOptions

logger = logging.getLogger("amdr_dask.test")


def simulate_run(
    output_directory,
    fingerprint,
    names=("summary.json",),
    error=None,
    saves_checkpoint=True,
    **execution_options,
):
    """Write `fingerprint` to each of `names`, and publish them unless `error` is set.

    Return the workspace, or None if the run was skipped because it is already complete.
    """
    options = ExecutionOptions(**execution_options)
    with open_workspace(output_directory, options, fingerprint) as workspace:
        if workspace.is_complete:
            return None
        logger.info("running %s", fingerprint)
        if saves_checkpoint:
            CheckpointStore(workspace.run_url, "scan").save_checkpoint(Checkpoint())
        with workspace.publish_results() as staging_directory:
            for name in names:
                (staging_directory / name).parent.mkdir(exist_ok=True)
                (staging_directory / name).write_text(fingerprint)
            if error:
                raise error
        return workspace


def simulate_interrupted_run(output_directory, fingerprint, **options):
    with pytest.raises(KeyboardInterrupt):
        simulate_run(output_directory, fingerprint, error=KeyboardInterrupt(), **options)


def read_result_files(output_directory):
    paths = filter(Path.is_file, output_directory.rglob("*"))
    names = (path.relative_to(output_directory).as_posix() for path in paths)
    return {
        name: (output_directory / name).read_text()
        for name in names
        if not name.startswith(".") and name != "run.log"
    }


def test_open_workspace__run_is_complete_while_its_files_are_intact(tmp_path):
    names = ("summary.json", "figures/roc.svg")
    assert simulate_run(tmp_path, "a", names)
    assert not (tmp_path / ".work").exists()
    assert simulate_run(tmp_path, "a", names) is None
    assert not (tmp_path / ".work").exists()
    assert simulate_run(tmp_path, "a", names, force=True)
    (tmp_path / "figures/roc.svg").unlink()
    assert simulate_run(tmp_path, "a", names)
    assert read_result_files(tmp_path) == dict.fromkeys(names, "a")


def test_open_workspace__manifest_format_is_stable(tmp_path):
    manifest = {
        "finished": "a",
        "files": {"summary.json": hashlib.sha256(b"a").hexdigest()},
        "started": None,
        "run_url": "",
        "log_start": 0,
    }
    (tmp_path / "summary.json").write_text("a")
    (tmp_path / ".amdr.json").write_text(json.dumps(manifest))
    assert simulate_run(tmp_path, "a") is None
    assert simulate_run(tmp_path, "a", force=True)
    assert (tmp_path / ".amdr.json").read_text() == json.dumps(manifest)


@pytest.mark.parametrize("content", ["{", "[]", '{"unknown_key": 1}'])
def test_open_workspace__invalid_manifest_tracks_no_files(tmp_path, content):
    simulate_run(tmp_path, "a")
    (tmp_path / ".amdr.json").write_text(content)
    with pytest.raises(InputError, match=r"summary\.json would be overwritten"):
        simulate_run(tmp_path, "b")
    assert read_result_files(tmp_path) == {"summary.json": "a"}


def test_open_workspace__modified_result_requires_force(tmp_path):
    simulate_run(tmp_path, "a")
    (tmp_path / "summary.json").write_text("b")
    with pytest.raises(InputError, match="has changed"):
        simulate_run(tmp_path, "a")
    assert read_result_files(tmp_path) == {"summary.json": "b"}
    assert simulate_run(tmp_path, "a", force=True)
    assert read_result_files(tmp_path) == {"summary.json": "a"}


@pytest.mark.parametrize("name", ["summary.json", "run.log", "figures", ".work/notes"])
@pytest.mark.parametrize("force", [False, True])
def test_open_workspace__untracked_file_is_not_overwritten(tmp_path, name, force):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("untracked")
    with pytest.raises(InputError, match="Move it"):
        simulate_run(tmp_path, "a", ("summary.json", "a.tsv", "figures/roc.svg"), force=force)
    assert (tmp_path / name).read_text() == "untracked"
    assert not (tmp_path / "a.tsv").exists()


def test_open_workspace__checks_result_names_before_running(tmp_path):
    (tmp_path / "cells.tsv").touch()
    with pytest.raises(InputError, match=r"cells\.tsv would be overwritten"):
        open_workspace(tmp_path, ExecutionOptions(), "a", ["cells.tsv"]).__enter__()


@pytest.mark.parametrize("url_template", [None, "memory://{}"])
def test_open_workspace__unfinished_run_requires_force_only_with_checkpoints(
    tmp_path, url_template
):
    work_dir = url_template and url_template.format(tmp_path)
    simulate_interrupted_run(tmp_path, "a", saves_checkpoint=False, work_dir=work_dir)
    with pytest.raises(InputError, match="invalid flag"):
        simulate_run(tmp_path, "b", error=InputError("invalid flag"), work_dir=work_dir)
    simulate_interrupted_run(tmp_path, "c", work_dir=work_dir)
    with pytest.raises(InputError, match="invalid flag"):
        simulate_run(tmp_path, "c", error=InputError("invalid flag"), work_dir=work_dir)
    with pytest.raises(InputError, match="unfinished run"):
        simulate_run(tmp_path, "d", work_dir=work_dir)
    assert read_result_files(tmp_path) == {}


def test_open_workspace__rejects_concurrent_run_without_side_effects(tmp_path):
    with open_workspace(tmp_path, ExecutionOptions(), "a") as workspace:
        with pytest.raises(InputError, match="Another run"):
            simulate_run(tmp_path, "a", force=True)
        assert os.stat(workspace.work_url).st_mode & 0o777 == 0o700
    assert simulate_run(tmp_path, "a")


@pytest.mark.parametrize("directory_exists", [False, True])
def test_open_workspace__explicit_work_directory_is_private_and_reused(tmp_path, directory_exists):
    work_directory = tmp_path / "work"
    if directory_exists:
        work_directory.mkdir()
        work_directory.chmod(0o755)
    first_workspace, second_workspace = (
        simulate_run(tmp_path / name, name, work_dir=str(work_directory)) for name in "ab"
    )
    assert first_workspace.work_url == second_workspace.work_url
    assert first_workspace.run_url != second_workspace.run_url
    assert os.stat(first_workspace.work_url).st_mode & 0o777 == 0o700
    assert work_directory.stat().st_mode & 0o777 == (0o755 if directory_exists else 0o700)
    assert len(list(work_directory.rglob("*.npz"))) == 2


def test_open_workspace__unusable_directories_raise_input_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--out"):
        simulate_run(tmp_path / "file", "a")
    for work_dir in (tmp_path / "file", tmp_path / "out/.work/a", "invalid://user:hunter2@bucket"):
        with pytest.raises(InputError, match="--work-dir") as error:
            simulate_run(tmp_path / "out", "a", work_dir=str(work_dir))
        assert "hunter2" not in str(error.value)


def test_open_workspace__log_is_redacted_and_records_stop_reason(tmp_path):
    with pytest.raises(AmdrError), open_workspace(tmp_path, ExecutionOptions(), "a"):
        logger.info("reading %s", "s3://user:hunter2@bucket/x")
        raise AmdrError("no workers")
    logger.warning("after the context")
    messages = [line[20:] for line in (tmp_path / "run.log").read_text().splitlines()]
    assert messages == ["reading s3://***@bucket/x", "Stopped: no workers"]


def test_publish_results__force_replaces_only_tracked_files_on_success(tmp_path):
    simulate_run(tmp_path, "a", ("summary.json", "old.tsv", "figures/old.svg", "obsolete/old.svg"))
    (tmp_path / "figures/untracked.png").write_text("untracked")
    initial_files = read_result_files(tmp_path)
    with pytest.raises(InputError, match="--force"):
        simulate_run(tmp_path, "b")
    simulate_interrupted_run(tmp_path, "b", force=True)
    assert read_result_files(tmp_path) == initial_files
    assert simulate_run(tmp_path, "a") is None
    assert len(list((tmp_path / ".work").rglob("*.npz"))) == 1
    simulate_run(tmp_path, "b", ("summary.json", "figures/new.svg"))
    assert read_result_files(tmp_path) == {
        "summary.json": "b",
        "figures/new.svg": "b",
        "figures/untracked.png": "untracked",
    }
    assert not (tmp_path / "obsolete").exists()
    log_text = (tmp_path / "run.log").read_text()
    assert (log_text.count("running a"), log_text.count("running b")) == (0, 2)


def test_publish_results__ignores_manifest_paths_outside_output_directory(tmp_path):
    simulate_run(tmp_path / "out", "a")
    (tmp_path / "external").touch()
    (tmp_path / "out/.amdr.json").write_text(
        json.dumps({"files": {"../external": 0, "summary.json": 0}})
    )
    simulate_run(tmp_path / "out", "b", force=True)
    assert (tmp_path / "external").exists()


def test_publish_results__failure_between_renames_leaves_no_summary(tmp_path, monkeypatch):
    names = ("summary.json", "a.tsv", "z.tsv")
    simulate_run(tmp_path, "a", names)
    replace_path = Path.replace

    def fail_on_last_table(path, target):
        if path.name == "z.tsv":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace_path(path, target)

    with monkeypatch.context() as patch, pytest.raises(AmdrError, match="No space left for"):
        patch.setattr(Path, "replace", fail_on_last_table)
        simulate_run(tmp_path, "b", names, force=True)
    assert read_result_files(tmp_path) == {"a.tsv": "b"}
    assert simulate_run(tmp_path, "b", names)
    assert read_result_files(tmp_path) == dict.fromkeys(names, "b")
