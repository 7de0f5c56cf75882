"""Resumable import into a store, in idempotent partitions that can run in any order."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd

from amdr_dask.array_types import GenotypeMatrix
from amdr_dask.errors import AmdrError
from amdr_dask.io.allele_counts import convert_counts_to_call_genotype
from amdr_dask.io.chunk_store import create_corruption_error
from amdr_dask.io.identifiers import build_sample_ids, normalize_variants
from amdr_dask.io.store_layout import IMPORT_MARKER_KEY, STAGING_DIRECTORY
from amdr_dask.io.store_replacement import delete_imported_keys
from amdr_dask.io.store_writer import StoreWriter, compute_chunk_shape
from amdr_dask.io.zarr_mapping import MissingKeyError, open_mapping
from amdr_dask.logs import redact_url
from amdr_dask.storage import PRIVATE_DIRECTORY_MODE, get_local_path


@dataclass(frozen=True)
class GenotypeData:
    """The content of an input that one process reads sequentially."""

    samples: pd.DataFrame  # fid, iid
    sample_columns: pd.DataFrame
    variants: pd.DataFrame  # VARIANT_FIELDS, before normalization
    genotype_blocks: Iterable[GenotypeMatrix]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class PartitionConverter(Protocol):
    """The format-specific steps of an `ImportJob`. Must be picklable."""

    @property
    def partition_count(self) -> int: ...

    def convert_partition(self, writer: StoreWriter, partition_index: int) -> Any:
        """Write the genotypes of one partition, and return its JSON-serializable metadata."""

    def merge_partitions(
        self, writer: StoreWriter, partition_metadata: Iterable[Any], origin: str
    ) -> dict[str, Any]:
        """Write the remaining arrays, and return the entries to add to the provenance."""


def _format_metadata_key(partition_index: int) -> str:
    return f"{STAGING_DIRECTORY}/{partition_index}.json"


@dataclass(frozen=True)
class ImportJob:
    """An import in progress: call `write_partition` for every partition, then `commit_store`."""

    writer: StoreWriter
    converter: PartitionConverter

    @property
    def partition_count(self) -> int:
        return self.converter.partition_count

    def write_partition(self, partition_index: int) -> None:
        """Convert one partition, unless it is already complete or the store is committed."""
        mapping = open_mapping(self.writer.url)
        metadata_key = _format_metadata_key(partition_index)
        if IMPORT_MARKER_KEY in mapping and metadata_key not in mapping:
            metadata = self.converter.convert_partition(self.writer, partition_index)
            mapping[metadata_key] = json.dumps(metadata).encode()

    def commit_store(self) -> None:
        """Merge the partitions and commit the store. Raise `AmdrError` if any is missing."""
        mapping = open_mapping(self.writer.url)
        if IMPORT_MARKER_KEY not in mapping:
            return
        metadata_keys = list(map(_format_metadata_key, range(self.partition_count)))
        if missing_count := sum(key not in mapping for key in metadata_keys):
            raise AmdrError(
                f"{redact_url(self.writer.url)} is missing {missing_count} of its "
                f"{self.partition_count} partitions. Check that all workers write to the same "
                "filesystem or object store, and run the same command again."
            )
        provenance = json.loads(mapping[IMPORT_MARKER_KEY])
        metadata = (json.loads(mapping[key]) for key in metadata_keys)
        try:
            origin = provenance["origin"]
            provenance |= self.converter.merge_partitions(self.writer, metadata, origin)
        except MissingKeyError as error:
            mapping.rmdir(STAGING_DIRECTORY)  # The next import converts every partition again.
            raise create_corruption_error(self.writer.url, f"is missing {error}") from None
        self.writer.commit_store(provenance)
        mapping.rmdir(STAGING_DIRECTORY)


@dataclass(frozen=True)
class ImportTarget:
    """The store at `url` that a `GenotypeSource` is imported into.

    `is_resumed` is true if `url` contains an incomplete import with the same `fingerprint`.
    """

    url: str
    origin: str
    fingerprint: str
    is_resumed: bool

    @property
    def _provenance(self) -> dict[str, Any]:
        return {"origin": self.origin, "fingerprint": self.fingerprint}

    def initialize_store(
        self,
        samples: pd.DataFrame,
        sample_columns: pd.DataFrame,
        variants: pd.DataFrame | None = None,
        notes: Sequence[str] = (),
    ) -> StoreWriter:
        """Mark the store as incomplete, write its metadata arrays, and return its writer.

        An earlier import is deleted unless `is_resumed`, so validate the input first. `variants`
        must be normalized; pass None if they are not available until the genotypes are read.
        """
        sample_ids = build_sample_ids(samples, self.origin)
        self._write_import_marker(notes)
        chunk_size, samples_per_chunk, ploidy = compute_chunk_shape(len(sample_ids))
        if variants is not None:
            chunk_size = min(chunk_size, len(variants))
        writer = StoreWriter(self.url, (chunk_size, samples_per_chunk, ploidy))
        writer.write_samples(samples, sample_ids, sample_columns)
        if variants is not None:
            writer.write_variants(variants)
        return writer

    def _write_import_marker(self, notes: Sequence[str]) -> None:
        mapping = open_mapping(self.url)
        if path := get_local_path(self.url):
            path.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            path.chmod(PRIVATE_DIRECTORY_MODE)
        if not self.is_resumed:
            # If deletion is interrupted, the store must be incomplete and match no fingerprint.
            mapping[IMPORT_MARKER_KEY] = json.dumps({"fingerprint": None}).encode()
            delete_imported_keys(self.url, retained_keys=[IMPORT_MARKER_KEY])
        mapping[IMPORT_MARKER_KEY] = json.dumps(self._provenance | {"notes": notes}).encode()

    def write_store(self, data: GenotypeData) -> None:
        """Write and commit the complete store in the calling process."""
        variants, variant_notes = normalize_variants(data.variants)
        writer = self.initialize_store(data.samples, data.sample_columns, variants)
        writer.write_blocks(map(convert_counts_to_call_genotype, data.genotype_blocks))
        messages = {"notes": data.notes + variant_notes, "warnings": data.warnings}
        writer.commit_store(self._provenance | messages)
