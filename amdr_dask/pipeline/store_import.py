"""Import of a genotype source into a store, with its partitions distributed as one phase."""

from contextlib import suppress
from pathlib import Path

from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor, create_indexed_phase
from amdr_dask.io.formats.protocol import GenotypeSource
from amdr_dask.io.import_job import ImportTarget
from amdr_dask.io.store_reader import GenotypeStore, is_complete_store
from amdr_dask.io.store_replacement import (
    check_no_added_arrays,
    check_store_is_empty,
    complete_replacement,
    delete_imported_keys,
    get_replacement_url,
    install_replacement,
    read_existing_provenance,
)
from amdr_dask.io.zarr_mapping import normalize_url
from amdr_dask.logs import redact_url

IMPORT_PHASE_NAME = "import"


def _has_fingerprint(url: str, source: GenotypeSource) -> bool:
    return (read_existing_provenance(url) or {}).get("fingerprint") == source.fingerprint


def _write_store(executor: Executor, source: GenotypeSource, url: str) -> None:
    """Import `source` in place, resuming an interrupted import of the same source."""
    is_resumed = _has_fingerprint(url, source)
    job = source.start_import(ImportTarget(url, source.origin, source.fingerprint, is_resumed))
    if job is not None:
        task_count = job.partition_count
        executor.run_phase(
            create_indexed_phase(IMPORT_PHASE_NAME, "Importing", job.write_partition, task_count)
        )
        job.commit_store()


def _replace_store(executor: Executor, source: GenotypeSource, url: str) -> None:
    """Import `source` beside the complete store at `url`, which is readable until that is done."""
    replacement_url = get_replacement_url(url)
    try:
        _write_store(executor, source, replacement_url)
    except InputError:
        with suppress(OSError):  # Other workers may still be writing.
            delete_imported_keys(replacement_url)
        raise
    install_replacement(url)


def import_store(
    executor: Executor,
    source: GenotypeSource,
    url: str | Path,
    overwrite: bool = False,
    *,
    is_cache: bool = False,
    autosome_count: int | None = None,
) -> GenotypeStore:
    """Import `source` into the store at `url`, and return that store.

    An interrupted import of the same source is resumed. A complete store is replaced if `overwrite`
    is true, and must otherwise be of the same source. `is_cache` states that `url` is named after
    the fingerprint of `source`, and so is an import of it even if it has lost its provenance.
    """
    url = normalize_url(url)
    executor.require_visible_url(url)
    if url != source.store_url:
        complete_replacement(url)
        has_provenance = read_existing_provenance(url) is not None
        if not has_provenance and not is_cache:
            check_store_is_empty(url)
        is_complete = has_provenance and is_complete_store(url)
        if overwrite or not is_complete:
            check_no_added_arrays(url)
            (_replace_store if is_complete else _write_store)(executor, source, url)
        elif not _has_fingerprint(url, source):
            raise InputError(
                f"{redact_url(url)} contains different genotypes, or an earlier version of this "
                "input. Specify a new store, or overwrite it with --force."
            )
    return GenotypeStore.open(url, autosome_count)
