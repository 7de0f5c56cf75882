"""Exclusive use of --out and --work-dir: locking, overwrite checks and result publication."""

import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution.manifest import (
    MANIFEST_NAME,
    OutputManifest,
    read_manifest,
    write_manifest,
)
from amdr_dask.execution.work_directory import create_work_directory, has_checkpoints
from amdr_dask.logs import attach_log_file, redact_credentials
from amdr_dask.settings import ExecutionOptions
from amdr_dask.storage import (
    PRIVATE_FILE_MODE,
    get_local_path,
    hash_file,
    raise_if_disk_full,
)

LOCK_NAME = ".amdr.lock"
IMPORT_LOCK_NAME = ".import.lock"
STAGING_DIRECTORY_NAME = ".staging"
WORK_DIRECTORY_NAME = ".work"
LOG_NAME = "run.log"
COMPLETION_MARKER_NAME = "summary.json"
"""Removed first and published last, so that it exists only beside a complete set of results."""
REGENERABLE_SUFFIXES = (".html", ".svg")
"""A run stays complete if these files are edited, because no result is read from them."""


class Workspace:
    """The output and work directories of one run. Create it with `open_workspace`."""

    def __init__(
        self,
        output_directory: Path,
        execution_options: ExecutionOptions,
        fingerprint: str,
        result_names: Iterable[str],
        parent: "Workspace | None" = None,
    ) -> None:
        self.output_directory = output_directory
        self._force = execution_options.force
        self._fingerprint = fingerprint
        self._manifest = read_manifest(output_directory)
        self.is_complete = not self._force and self._check_existing_results()
        """Whether the unmodified results of this fingerprint are published and will be retained."""
        if not self.is_complete:
            self._check_overwrite(result_names)
        if not (output_directory / MANIFEST_NAME).exists():
            self._check_reserved_paths()
        self._has_explicit_work_directory = bool(execution_options.work_dir or parent)
        self.work_url: str = (
            parent.work_url
            if parent
            else create_work_directory(self._select_work_url(execution_options.work_dir))
        )
        """Directory for data that other runs on the same genotypes may reuse."""
        run_id = hashlib.sha256(fingerprint.encode()).hexdigest()[:20]
        self.run_url: str = parent.run_url if parent else f"{self.work_url}/run-{run_id}"
        """Directory for the checkpoints and intermediate data of this run only."""

    def mark_incomplete(self) -> None:
        """Restart a complete run, because a nested workspace has lost its results."""
        if self.is_complete:
            self._check_unmodified(self._find_modified_names())
            self.is_complete = False
            self._record_start()

    def lock_import(self) -> AbstractContextManager[object]:
        """Return a lock that serializes imports into --work-dir. An object store has no locks."""
        directory = get_local_path(self.work_url)
        if directory and self._has_explicit_work_directory:
            return filelock.FileLock(directory / IMPORT_LOCK_NAME)
        return nullcontext()

    @contextmanager
    def publish_results(self) -> Iterator[Path]:
        """Yield a private staging directory, whose files replace earlier results on success."""
        staging_directory = self.output_directory / STAGING_DIRECTORY_NAME
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(mode=0o700)
        try:
            yield staging_directory
            self._install_results(staging_directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    @contextmanager
    def register_run(self) -> Iterator[None]:
        """Record this run in the manifest, and attach the log file for the context."""
        previous_manifest = self._manifest
        log_path = self.output_directory / LOG_NAME
        log_path.touch(PRIVATE_FILE_MODE)
        with suppress(PermissionError):  # Some file systems have no modes.
            log_path.chmod(PRIVATE_FILE_MODE)
        with attach_log_file(log_path) as log_handler:
            if not self.is_complete:
                self._record_start()
            try:
                yield
            except BaseException as error:
                message = f"Stopped: {_format_stop_reason(error)}"
                log_handler.handle(logging.makeLogRecord({"msg": message}))
                if isinstance(error, InputError) and not self.is_complete:
                    # The corrected command has another fingerprint, and must not need --force.
                    self._save_manifest(previous_manifest)
                raise

    def remove_work_directory(self) -> None:
        """Delete the default work directory unless an incomplete run needs it."""
        default_directory = self.output_directory / WORK_DIRECTORY_NAME
        if not self._has_explicit_work_directory:
            with suppress(OSError):
                os.rmdir(self.run_url)
        if self.is_complete and not self._manifest.started_fingerprint:
            shutil.rmtree(default_directory, ignore_errors=True)
        with suppress(OSError):
            default_directory.rmdir()

    def _check_existing_results(self) -> bool:
        """Return whether this run's results are intact. Raise InputError if --force is required."""
        file_digests = self._manifest.file_digests
        modified_names = self._find_modified_names()
        is_intact = all((self.output_directory / name).is_file() for name in file_digests) and all(
            name.endswith(REGENERABLE_SUFFIXES) for name in modified_names
        )
        if is_intact and self._manifest.completed_fingerprint == self._fingerprint:
            return True
        self._check_unmodified(modified_names)
        self._check_conflicting_run()
        return False

    def _find_modified_names(self) -> list[str]:
        return [
            name
            for name, digest in self._manifest.file_digests.items()
            if (path := self.output_directory / name).is_file() and hash_file(path).hex() != digest
        ]

    def _check_unmodified(self, modified_names: list[str]) -> None:
        if modified_names and self._manifest.completed_fingerprint:
            raise InputError(
                f"{self.output_directory / modified_names[0]} has changed since it was written. "
                "Choose another --out, or add --force to replace it."
            )

    def _check_conflicting_run(self) -> None:
        """Raise InputError if results or checkpoints of another fingerprint would be lost."""
        manifest = self._manifest
        if manifest.started_fingerprint == self._fingerprint:
            return
        if manifest.completed_fingerprint != self._fingerprint and any(
            (self.output_directory / name).exists() for name in manifest.file_digests
        ):
            description = "the results of a run"
        elif manifest.started_fingerprint and has_checkpoints(manifest.run_url):
            description = "an unfinished run"
        else:
            return
        raise InputError(
            f"{self.output_directory} contains {description} with different input, settings or "
            "version. Choose another --out, or add --force to replace it."
        )

    def _check_overwrite(self, names: Iterable[str]) -> None:
        """Raise InputError if writing one of `names` would overwrite a path not in the manifest."""
        for name in names:
            path = self.output_directory / name
            is_untracked = path.exists() and name not in self._manifest.file_digests
            if is_untracked or path.is_dir() or path.parent.is_file():
                raise InputError(
                    f"{path if path.exists() else path.parent} would be overwritten by a result, "
                    "and no run in this directory wrote it. Move it and run the same command again."
                )

    def _check_reserved_paths(self) -> None:
        """Raise InputError if the log file, work directory or staging directory is not empty."""
        log_path = self.output_directory / LOG_NAME
        if log_path.exists() and log_path.stat().st_size:
            self._check_overwrite([LOG_NAME])
        for name in WORK_DIRECTORY_NAME, STAGING_DIRECTORY_NAME:
            directory = self.output_directory / name
            if any(map(Path.is_file, directory.rglob("*"))):
                raise InputError(
                    f"{directory} was not created by a run. Move it, or choose another --out."
                )

    def _select_work_url(self, explicit_url: str | None) -> str:
        """Return `explicit_url` (--work-dir) after validating it, or the default work directory."""
        default_directory = self.output_directory / WORK_DIRECTORY_NAME
        if not explicit_url:
            return str(default_directory)
        directory = get_local_path(explicit_url)
        if directory and directory.resolve().is_relative_to(default_directory.resolve()):
            raise InputError(
                f"{default_directory} is deleted on success. Choose another --work-dir."
            )
        return explicit_url

    def _record_start(self) -> None:
        if run_directory := get_local_path(self.run_url):
            run_directory.mkdir(mode=0o700, exist_ok=True)
        manifest = self._manifest
        if self._fingerprint not in (manifest.started_fingerprint, manifest.completed_fingerprint):
            log_size = (self.output_directory / LOG_NAME).stat().st_size
            manifest = replace(manifest, log_offset=log_size)
        run_url = redact_credentials(self.run_url)
        self._save_manifest(
            replace(manifest, started_fingerprint=self._fingerprint, run_url=run_url)
        )

    def _install_results(self, staging_directory: Path) -> None:
        """Replace the published files with those in `staging_directory`."""
        new_digests = _sync_and_hash_files(staging_directory)
        self._check_overwrite(new_digests)
        old_digests = self._manifest.file_digests
        # List both sets of files first, so that a rerun after an interruption may replace them.
        self._save_manifest(
            replace(
                self._manifest,
                completed_fingerprint=None,
                started_fingerprint=self._fingerprint,
                file_digests=old_digests | new_digests,
            )
        )
        for name in sorted(old_digests, key=lambda name: name != COMPLETION_MARKER_NAME):
            self._remove_result(name)
        _move_files(staging_directory, self.output_directory)
        if self._manifest.log_offset:
            _remove_file_prefix(self.output_directory / LOG_NAME, self._manifest.log_offset)
        self._save_manifest(OutputManifest(self._fingerprint, new_digests))
        self.is_complete = True

    def _remove_result(self, name: str) -> None:
        path = self.output_directory / name
        # A manifest is copied with its results, so a path outside the directory is not trusted.
        if path.parent.resolve().is_relative_to(self.output_directory.resolve()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                for directory in Path(name).parents[:-1]:
                    (self.output_directory / directory).rmdir()

    def _save_manifest(self, manifest: OutputManifest) -> None:
        write_manifest(self.output_directory, manifest)
        self._manifest = manifest


@contextmanager
def open_workspace(
    output_directory: Path,
    execution_options: ExecutionOptions,
    fingerprint: str,
    result_names: Iterable[str] = (),
    parent: Workspace | None = None,
) -> Iterator[Workspace]:
    """Lock `output_directory` and log to it for the duration of the context.

    `result_names` are the files that the run may publish. Raise InputError if the directory
    contains a run with another `fingerprint`, or any other file that would be overwritten.
    A nested workspace uses the work directory of its `parent`.
    """
    output_directory = Path(output_directory).absolute()
    try:
        with ExitStack() as exit_stack:
            exit_stack.enter_context(_lock_directory(output_directory))
            workspace = Workspace(
                output_directory, execution_options, fingerprint, result_names, parent
            )
            exit_stack.callback(workspace.remove_work_directory)
            exit_stack.enter_context(workspace.register_run())
            yield workspace
    except OSError as error:
        raise_if_disk_full(error, f"{output_directory} or its work directory")
        raise


def is_nested_run_complete(
    output_directory: Path,
    execution_options: ExecutionOptions,
    fingerprint: str,
    result_names: Iterable[str],
    parent: Workspace,
) -> bool:
    """Return `is_complete` of a nested workspace, or raise its InputError, without writing."""
    return Workspace(
        output_directory, execution_options, fingerprint, result_names, parent
    ).is_complete


@contextmanager
def republish_files(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory, whose files replace those of a completed run on success.

    Their digests are recorded, so that they do not count as edited.
    """
    with (
        _lock_directory(output_directory),
        tempfile.TemporaryDirectory(prefix=STAGING_DIRECTORY_NAME, dir=output_directory) as name,
    ):
        staging_directory = Path(name)
        yield staging_directory
        manifest = read_manifest(output_directory)
        file_digests = manifest.file_digests | _sync_and_hash_files(staging_directory)
        _move_files(staging_directory, output_directory)
        if manifest.completed_fingerprint:
            write_manifest(output_directory, replace(manifest, file_digests=file_digests))


@contextmanager
def _lock_directory(output_directory: Path) -> Iterator[None]:
    """Acquire a kernel lock, which NFS supports and which is released on any process exit."""
    lock = filelock.FileLock(output_directory / LOCK_NAME, blocking=False)
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another run is using {output_directory}. Wait for it to end, or choose another --out."
        ) from None
    except (OSError, NotImplementedError) as error:
        raise_if_disk_full(error, str(output_directory))
        raise InputError(
            f"Cannot use {output_directory} for results ({error}). Choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _format_stop_reason(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "interrupted."
    return str(error) if isinstance(error, AmdrError) else repr(error)


def _sync_and_hash_files(directory: Path) -> dict[str, str]:
    """Flush each file under `directory` to disk, and return its digest by relative path."""
    digests = {}
    for path in filter(Path.is_file, sorted(directory.rglob("*"))):
        digests[path.relative_to(directory).as_posix()] = hash_file(path).hex()
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    return digests


def _move_files(source_directory: Path, target_directory: Path) -> None:
    """Move the contents of `source_directory` recursively, with the completion marker last."""
    for path in sorted(
        source_directory.iterdir(),
        key=lambda path: (path.name == COMPLETION_MARKER_NAME, path.name),
    ):
        target_path = target_directory / path.name
        if path.is_dir() and target_path.is_dir():
            _move_files(path, target_path)
        else:
            path.replace(target_path)


def _remove_file_prefix(path: Path, byte_count: int) -> None:
    """Remove the first `byte_count` bytes of `path` in place, so that open handles stay valid."""
    with path.open("rb+") as file:
        remainder = file.read()[byte_count:]
        file.seek(0)
        file.truncate(file.write(remainder))
