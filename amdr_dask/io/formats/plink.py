"""Import of one or more PLINK filesets, partitioned by variant range."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from amdr_dask.array_types import Int8Array
from amdr_dask.io.formats.input_files import (
    concatenate_variants,
    describe_rounded_dosages,
    fingerprint_input_files,
    format_origin,
    read_common_samples,
)
from amdr_dask.io.formats.plink_filesets import Fileset, GenotypeBlock
from amdr_dask.io.import_job import ImportJob, ImportTarget
from amdr_dask.io.store_writer import StoreWriter

GENOTYPES_PER_PARTITION = 2**28


@dataclass(frozen=True)
class _PlinkConverter:
    """Each partition is a chunk-aligned range of variants, which may span several filesets."""

    filesets: tuple[Fileset, ...]
    variant_counts: tuple[int, ...]  # Per fileset.
    sample_count: int
    variants_per_partition: int

    @property
    def partition_count(self) -> int:
        return -(-sum(self.variant_counts) // self.variants_per_partition)

    def _read_partition(self, start: int, block_size: int) -> Iterator[GenotypeBlock]:
        stop = start + self.variants_per_partition
        for fileset, variant_count in zip(self.filesets, self.variant_counts, strict=True):
            if start < variant_count and stop > 0:
                yield from fileset.read_blocks(
                    max(start, 0), min(stop, variant_count), block_size, self.sample_count
                )
            start, stop = start - variant_count, stop - variant_count

    def convert_partition(self, writer: StoreWriter, partition_index: int) -> int:
        """Write the partition, and return the number of dosages that were rounded."""
        start = partition_index * self.variants_per_partition
        rounded_counts = []

        def read_call_genotype() -> Iterator[Int8Array]:
            for block in self._read_partition(start, writer.chunk_size):
                rounded_counts.append(block.rounded_dosage_count)
                yield block.call_genotype

        writer.write_blocks(read_call_genotype(), first_chunk_index=start // writer.chunk_size)
        return sum(rounded_counts)

    def merge_partitions(
        self, writer: StoreWriter, partition_metadata: Iterable[Any], origin: str
    ) -> dict[str, Any]:
        """Return only the warnings: partitions write their final chunks directly."""
        return {"warnings": describe_rounded_dosages(origin, sum(partition_metadata))}


@dataclass(frozen=True)
class PlinkSource:
    """The `GenotypeSource` for PLINK filesets that have identical samples."""

    filesets: tuple[Fileset, ...]

    store_url = None

    @property
    def origin(self) -> str:
        return format_origin([fileset.genotype_path for fileset in self.filesets])

    @cached_property
    def fingerprint(self) -> str:
        paths = [path for fileset in self.filesets for path in fileset.paths]
        return fingerprint_input_files(self.origin, paths)

    def start_import(self, target: ImportTarget) -> ImportJob:
        samples, sample_columns = read_common_samples(self.filesets)
        variant_frames = [fileset.read_variants(len(samples)) for fileset in self.filesets]
        declared_counts = filter(None, (fileset.read_autosome_count() for fileset in self.filesets))
        variants, notes = concatenate_variants(
            self.origin, variant_frames, max(declared_counts, default=None)
        )
        writer = target.initialize_store(samples, sample_columns, variants, notes)
        chunks_per_partition = max(1, GENOTYPES_PER_PARTITION // (writer.chunk_size * len(samples)))
        converter = _PlinkConverter(
            filesets=self.filesets,
            variant_counts=tuple(map(len, variant_frames)),
            sample_count=len(samples),
            variants_per_partition=chunks_per_partition * writer.chunk_size,
        )
        return ImportJob(writer, converter)
