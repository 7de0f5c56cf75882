"""`amdr import` and `open_genotypes`: conversion of genotypes to an sgkit store."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import Client

from amdr_dask.commands.lifecycle import fingerprint_settings
from amdr_dask.commands.signatures import GenotypeInput, expose_flags
from amdr_dask.errors import InputError
from amdr_dask.execution.dask_executor import open_dask_executor
from amdr_dask.execution.phase import Executor
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.io.formats.filtered_store import FilteredStoreSource
from amdr_dask.io.formats.protocol import GenotypeSource
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.store_replacement import delete_imported_keys
from amdr_dask.io.zarr_mapping import normalize_url
from amdr_dask.logs import NOTICE
from amdr_dask.pipeline.quality_control import apply_filters
from amdr_dask.pipeline.store_import import import_store
from amdr_dask.report.record_counts import RecordCounts
from amdr_dask.settings import InputOptions, Settings, get_command_flags, parse_settings
from amdr_dask.storage import hash_values

if TYPE_CHECKING:
    from xarray import Dataset

logger = logging.getLogger(__name__)


@expose_flags(get_command_flags("import"))
def open_genotypes(
    genotypes: GenotypeInput,
    store: str | Path | None = None,
    client: Client | None = None,
    **options: Any,
) -> Dataset:
    """Open genotypes in any supported format as an sgkit Dataset.

    Parameters
    ----------
    $genotypes
    store : str or Path, optional
        Path or URL of the Zarr store to import `genotypes` into.
    $client
    $flags

    Returns
    -------
    xarray.Dataset
        A lazy Dataset if `store` is set, or if `genotypes` is a store and no filter is set.
        Otherwise, a Dataset in memory.

    Raises
    ------
    InputError
        If an input file, a keyword or its value is invalid.

    Examples
    --------
    >>> import tempfile
    >>> import amdr_dask
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     study = amdr_dask.simulate(directory, cases=30, controls=20, variants=6)
    ...     dataset = amdr_dask.open_genotypes(study.path)
    >>> dataset["call_genotype"].shape
    (6, 50, 2)
    """
    if not store and not _has_filters(parse_settings("import", options).input_options):
        store = detect_source(genotypes).store_url
    if store:
        return import_genotypes(genotypes, store, client, **options).load_dataset()
    with tempfile.TemporaryDirectory(prefix="amdr-") as directory:
        temporary_store = import_genotypes(genotypes, f"{directory}/store.zarr", client, **options)
        return temporary_store.load_dataset().load(scheduler="threads")


def import_genotypes(
    genotypes: GenotypeInput, store_url: str | Path, client: Client | None = None, **options: Any
) -> GenotypeStore:
    """Import `genotypes` into `store_url`. `options` are the flags of `amdr import`."""
    settings = parse_settings("import", options)
    execution_options = settings.execution_options
    source = detect_source(genotypes, settings.input_options.metadata_columns)
    # The store records its completed partitions, so checkpoints need not outlive the command.
    parent_directory = "." if execution_options.cluster else None
    with (
        tempfile.TemporaryDirectory(prefix=".amdr-", dir=parent_directory) as directory,
        open_dask_executor(execution_options, str(Path(directory).absolute()), client) as executor,
    ):
        if _has_filters(settings.input_options):
            url = str(store_url).rstrip("/")
            store, reasons = _import_filtered(executor, source, url, settings)
        else:
            store = import_store(executor, source, store_url, overwrite=execution_options.force)
            reasons = {}
    store.log_summary()
    for label, used_count in ("samples", store.sample_count), ("variants", store.variant_count):
        counts = RecordCounts(label, used_count, Counter(filter(None, reasons.get(label, ()))))
        logger.log(NOTICE, counts.format_counts())
        for warning in counts.build_warnings():
            logger.warning(warning)
    return store


def _has_filters(input_options: InputOptions) -> bool:
    """Return whether `input_options` filter the samples or variants, or set the phenotype."""
    return replace(input_options, covar_name=(), cat_covar_name=(), factors=()) != InputOptions()


def _import_filtered(
    executor: Executor, source: GenotypeSource, store_url: str, settings: Settings
) -> tuple[GenotypeStore, dict[str, Iterable[str]]]:
    """Return the filtered store, and the exclusion reasons of its "samples" and "variants".

    `source` is imported into a temporary store first, because the filters read every genotype.
    """
    fingerprint = hash_values([source.fingerprint, fingerprint_settings(settings)])
    temporary_url = f"{store_url}.unfiltered-{fingerprint[:8]}"
    try:
        unfiltered_store = import_store(
            executor,
            source,
            source.store_url or temporary_url,
            autosome_count=settings.input_options.chr_set,
        )
        if unfiltered_store.url == normalize_url(store_url):
            raise InputError("A store cannot be filtered into itself. Specify a different store.")
        filter_result = apply_filters(
            executor, unfiltered_store, settings.input_options, for_analysis=False
        )
        filtered_source = FilteredStoreSource(
            source.origin,
            fingerprint,
            unfiltered_store,
            filter_result.samples,
            filter_result.variant_indices,
        )
        overwrite = settings.execution_options.force
        return import_store(executor, filtered_source, store_url, overwrite=overwrite), {
            "samples": filter_result.samples.dropped_samples["reason"],
            "variants": filter_result.exclusion_reasons,
        }
    finally:
        delete_imported_keys(temporary_url)
