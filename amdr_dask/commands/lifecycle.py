"""The steps that the analysis commands share: open the workspace, executor and store; publish."""

import glob
import logging
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client

from amdr_dask.commands.results import read_result
from amdr_dask.commands.signatures import GenotypeInput
from amdr_dask.errors import CorruptStoreError, InputError
from amdr_dask.execution.checkpoint import CheckpointStore
from amdr_dask.execution.dask_executor import DaskExecutor, open_dask_executor
from amdr_dask.execution.phase import Executor
from amdr_dask.execution.workspace import (
    LOG_NAME,
    STAGING_DIRECTORY_NAME,
    WORK_DIRECTORY_NAME,
    Workspace,
    open_workspace,
)
from amdr_dask.io.delimited_text import translate_read_errors
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.io.formats.protocol import GenotypeSource
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.zarr_mapping import normalize_url
from amdr_dask.logs import NOTICE, collect_warnings, redact_credentials, redact_url
from amdr_dask.pipeline.store_import import IMPORT_PHASE_NAME, import_store
from amdr_dask.report.html import write_report
from amdr_dask.report.summary import attach_summary_formatter
from amdr_dask.results.directory import OUTPUT_FILE_NAMES, write_result
from amdr_dask.results.result import Result
from amdr_dask.search.packed_genotypes import PACK_PHASE_NAME
from amdr_dask.settings import (
    ExecutionOptions,
    Settings,
    format_flag_name,
    resolve_output_directory,
)
from amdr_dask.storage import fingerprint_files, hash_values
from amdr_dask.version import VERSION

logger = logging.getLogger(__name__)

REPORTED_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "dask", "zarr", "sgkit")
"""The libraries whose versions summary.json records."""

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Invocation:
    """A command whose output directory is locked. Create it with `open_invocation`."""

    settings: Settings
    source: GenotypeSource
    fingerprint: str
    workspace: Workspace
    client: Client | None
    retains_results: bool
    """Whether the output directory is the caller's, and not a temporary one."""


def run_command(
    compute_result: Callable[[GenotypeStore, Executor, str], Result],
    settings: Settings,
    genotypes: GenotypeInput,
    out: Path | str | None,
    client: Client | None,
    additional_input: object = None,
) -> Result:
    """Run or resume a command, and write its result to `out` unless that is None.

    `compute_result` receives the imported store, the executor, and the URL of a directory that is
    private to this run. The `repr` of `additional_input` is part of the run's fingerprint.
    """
    start_time = time.monotonic()
    with open_invocation(settings, genotypes, out, client, additional_input) as invocation:
        workspace = invocation.workspace
        if workspace.is_complete:
            return read_completed_result(workspace.output_directory)
        log_settings(settings)

        def compute_and_annotate(
            store: GenotypeStore, executor: DaskExecutor, warnings: list[str]
        ) -> Result:
            result = compute_result(store, executor, workspace.run_url)
            return add_diagnostics(result, warnings, executor.phase_seconds)

        result = compute_with_recovery(compute_and_annotate, invocation)
        result = add_provenance(result, invocation.settings, time.monotonic() - start_time)
        if invocation.retains_results:
            publish_result(result, workspace)
        return result


@contextmanager
def open_invocation(
    settings: Settings,
    genotypes: GenotypeInput,
    out: Path | str | None,
    client: Client | None,
    additional_input: object = None,
    result_names: Iterable[str] = OUTPUT_FILE_NAMES,
) -> Iterator[Invocation]:
    """Open the workspace that receives `result_names`: `out`, or else a temporary directory."""
    source = detect_source(genotypes, settings.metadata_columns)
    setting_fingerprints = fingerprint_settings(settings)
    fingerprint = hash_values(
        [VERSION, settings.command, source.fingerprint, setting_fingerprints, additional_input]
    )
    options = settings.execution_options
    if options.dry_run:
        out, client = None, None
        options = ExecutionOptions(threads=options.threads, work_dir=options.work_dir)
        settings = replace(settings, execution_options=options)
    with ExitStack() as stack:
        output_directory = resolve_output_directory(
            out or stack.enter_context(tempfile.TemporaryDirectory(prefix="amdr-"))
        )
        check_inputs_not_overwritten(genotypes, settings, output_directory, result_names)
        workspace = stack.enter_context(
            open_workspace(output_directory, options, fingerprint, result_names)
        )
        yield Invocation(settings, source, fingerprint, workspace, client, out is not None)


def read_completed_result(output_directory: Path) -> Result:
    """Return the result that an identical command has written to `output_directory`."""
    logger.log(NOTICE, f"{output_directory} already contains these results.")
    return read_result(output_directory)


def log_settings(settings: Settings) -> None:
    """Record the version, the command and its settings in the log."""
    logger.info(f"amdr-dask {VERSION}: {settings.command} with {_redact_settings(settings)}")


def add_diagnostics(result: Result, warnings: list[str], phase_seconds: dict[str, float]) -> Result:
    """Return `result` with `warnings` and `phase_seconds` in its summary."""
    diagnostics = {
        "warnings": warnings,
        "phase_seconds": {name: round(seconds, 3) for name, seconds in phase_seconds.items()},
    }
    return replace(result, summary=result.summary | diagnostics)


def add_provenance(result: Result, settings: Settings, elapsed_seconds: float) -> Result:
    """Return `result` with the command, duration, settings and versions in its summary."""
    summary = {
        "command": settings.command,
        **result.summary,
        "seconds": round(elapsed_seconds, 2),
        "settings": _redact_settings(settings) | result.summary.get("settings", {}),
        "versions": {"amdr-dask": VERSION} | {name: version(name) for name in REPORTED_LIBRARIES},
    }
    return attach_summary_formatter(replace(result, summary=summary))


def publish_result(result: Result, workspace: Workspace) -> None:
    """Replace the results in `workspace` with the report and the files of `result`."""
    with workspace.publish_results() as staging_directory:
        write_report(result, staging_directory)
        write_result(result, staging_directory)  # Last: summary.json marks completion.


def compute_with_recovery(
    compute_value: Callable[[GenotypeStore, DaskExecutor, list[str]], _Value],
    invocation: Invocation,
) -> _Value:
    """Start the workers, import the genotypes, and return `compute_value`.

    Its last argument is the list that receives the logged warnings. Scratch file systems purge
    old files, so each corrupt store in the work directory is rebuilt, and the call is repeated.
    """
    settings, source, workspace = invocation.settings, invocation.source, invocation.workspace
    store_url = source.store_url or f"{workspace.work_url}/store-{source.fingerprint}.zarr"
    rebuilt_urls: set[str] = set()
    overwrite = False
    while True:
        # The store records its own completed partitions, and a checkpoint could outlive them.
        CheckpointStore(workspace.run_url, IMPORT_PHASE_NAME).delete_checkpoints()
        try:
            with (
                collect_warnings() as warnings,
                open_dask_executor(
                    settings.execution_options, workspace.run_url, invocation.client
                ) as executor,
            ):
                with workspace.lock_import():
                    store = import_store(
                        executor,
                        source,
                        store_url,
                        overwrite,
                        is_cache=True,
                        autosome_count=settings.input_options.chr_set,
                    )
                store.log_summary()
                return compute_value(store, executor, warnings)
        except CorruptStoreError as error:
            if error.store_url == source.store_url or error.store_url in rebuilt_urls:
                raise
            rebuilt_urls.add(error.store_url)
            logger.log(NOTICE, f"Rebuilding {redact_url(error.store_url)}, which has lost files.")
            overwrite = error.store_url == store_url
            CheckpointStore(workspace.run_url, PACK_PHASE_NAME).delete_checkpoints()


def fingerprint_settings(settings: Settings) -> list[tuple[str, Any]]:
    """Return the settings that can affect a result, with a fingerprint in place of each path."""
    return [
        (name, _fingerprint_input_file(name, value) if isinstance(value, Path) else value)
        for name, value in settings.result_settings.items()
    ]


def _fingerprint_input_file(flag_name: str, path: Path) -> str:
    with translate_read_errors(path):
        if not stat.S_ISREG(path.stat().st_mode):  # A pipe could be read only once.
            raise InputError(
                f"{format_flag_name(flag_name)} {path} is not a regular file. "
                "Write its content to a file."
            )
        return fingerprint_files([path])


def _redact_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings for run.log and summary.json, with credentials in paths masked."""
    return {
        name: redact_credentials(str(value)) if isinstance(value, Path) else value
        for name, value in settings.result_settings.items()
    }


def check_inputs_not_overwritten(
    genotypes: GenotypeInput,
    settings: Settings,
    output_directory: Path,
    result_names: Iterable[str],
) -> None:
    """Raise `InputError` if an input is, or is inside, a path that the run may replace."""
    names = *result_names, LOG_NAME, WORK_DIRECTORY_NAME, STAGING_DIRECTORY_NAME
    output_paths = {(output_directory / name).resolve() for name in names}
    inputs = [
        (format_flag_name(name), value)
        for name, value in settings.result_settings.items()
        if isinstance(value, Path)
    ]
    for location in genotypes if isinstance(genotypes, list | tuple) else [genotypes]:
        if isinstance(location, str | os.PathLike):
            url = normalize_url(os.fspath(location))
            inputs += [("the genotypes", Path(path)) for path in [url, *glob.glob(url)]]
    for label, path in inputs:
        if output_paths.intersection([path.resolve(), *path.resolve().parents]):
            raise InputError(
                f"The results would overwrite {label} {path}. Specify a different --out."
            )
