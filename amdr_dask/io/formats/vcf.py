"""Import of the hard calls in VCF or BCF files, which are read sequentially without an index."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from amdr_dask.array_types import GenotypeMatrix
from amdr_dask.errors import InputError
from amdr_dask.io.allele_counts import (
    collapse_alleles,
    convert_counts_to_call_genotype,
    count_alternate_alleles,
    find_major_allele,
)
from amdr_dask.io.chromosomes import (
    UNLIMITED_AUTOSOME_COUNT,
    classify_chromosome,
    normalize_chromosome_name,
    parse_autosome_count,
)
from amdr_dask.io.delimited_text import translate_read_errors
from amdr_dask.io.formats import vcf_text
from amdr_dask.io.formats.input_files import (
    concatenate_variants,
    fingerprint_input_files,
    format_origin,
    read_common_samples,
)
from amdr_dask.io.identifiers import VARIANT_FIELDS, check_dimensions
from amdr_dask.io.import_job import STAGING_DIRECTORY, ImportJob, ImportTarget
from amdr_dask.io.store_writer import GENOTYPE_CODEC, StoreWriter
from amdr_dask.io.zarr_mapping import open_mapping
from amdr_dask.kernels.genotype_packing import HAPLOID_PADDING

_BGZF_EOF_MARKER = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@dataclass(frozen=True)
class VcfFile:
    """A VCF or BCF file. The counted allele is ALT."""

    genotype_path: Path

    @property
    def sample_path(self) -> Path:
        return self.genotype_path

    def _open_reader(self) -> Any:
        import cyvcf2

        # htslib prints a warning for each contig or tag that the header does not declare.
        cyvcf2.cyvcf2.set_htslib_log_level(0)
        try:
            # With lazy=True, CHROM can be read before the genotypes: see _parse_records.
            return cyvcf2.VCF(str(self.genotype_path), lazy=True)
        except Exception:  # cyvcf2 raises no more specific type.
            raise InputError(
                f"{self.genotype_path} has no valid VCF or BCF header. It must start with "
                "##fileformat and end in a tab-separated #CHROM line that lists each sample once. "
                "Run bcftools view -h for details."
            ) from None

    def _check_eof_marker(self) -> None:
        """Detect a BGZF file truncated at a block boundary, which htslib reads without error."""
        path = self.genotype_path
        with translate_read_errors(path), open(path, "rb") as file:
            header = file.read(len(_BGZF_EOF_MARKER))
            is_bgzf = header[:4] + header[12:14] == b"\x1f\x8b\x08\x04BC"
            file.seek(-len(header), os.SEEK_END)
            if is_bgzf and file.read() != _BGZF_EOF_MARKER:
                raise InputError(f"{path} is truncated: it has no BGZF EOF marker. Copy it again.")

    def read_samples(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the `fid` and `iid` of each sample, and a frame with no sample columns."""
        self._check_eof_marker()
        with closing(self._open_reader()) as reader:
            check_dimensions(self.genotype_path, sample_count=len(reader.samples))
            samples = pd.DataFrame({"fid": "", "iid": reader.samples})
        return samples, samples[[]]

    def read_autosome_count(self) -> int | None:
        """Return the number of autosomes, or None if numeric names may be PLINK's codes."""
        header = vcf_text.read_header_text(self.genotype_path)
        # PLINK 1.9 exports the human X chromosome as 23.
        default_count = None if "\n##source=PLINK" in header else UNLIMITED_AUTOSOME_COUNT
        return parse_autosome_count(header) or default_count

    def _parse_records(self) -> Iterator[Any]:
        """Yield the records, none of which has a contig that the header does not declare.

        cyvcf2 ignores a parse error in such a record, and reading its genotypes then causes a
        segmentation fault. At the first one, all contigs are declared and the file is reopened.
        """
        record_count = 0
        with closing(self._open_reader()) as reader:
            contigs = set(re.findall(r"^##contig=<(?:.*,)?ID=([^,>]+)", reader.raw_header, re.M))
            for record in reader:
                if record.CHROM and record.CHROM not in contigs:
                    break
                record_count += 1
                yield record
            else:
                return
        with closing(self._open_reader()) as reader:
            for name in vcf_text.read_contig_names(self.genotype_path):
                if name not in contigs and re.fullmatch(r"[^\s,<>]+", name):
                    reader.add_to_header(f"##contig=<ID={name}>")
                    contigs.add(name)
            for record in islice(reader, record_count, None):
                if record.CHROM and record.CHROM not in contigs:
                    raise ValueError(f"invalid contig name {record.CHROM!r}")
                yield record

    def _read_records(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield each record with its allele indices by `[sample, ploidy]`."""
        record_count, chromosome, position, is_last_haploid = 0, "", 0, False
        try:
            # For an empty line, htslib returns a record without a chromosome.
            for record in (record for record in self._parse_records() if record.CHROM):
                check_dimensions(self.genotype_path, variant_count=record_count + 1)
                allele_indices = self._read_allele_indices(record)
                yield record, allele_indices
                record_count, chromosome, position = record_count + 1, record.CHROM, record.POS
                is_last_haploid = allele_indices[-1, -1] == HAPLOID_PADDING
        except InputError:
            raise
        except Exception:
            if vcf_text.has_record_count(self.genotype_path, record_count):
                return  # Only blank lines remain.
            location = f"record {record_count + 1:,}, after {chromosome}:{position}"
            sample_ids = self.read_samples()[0]["iid"].tolist()
            raise InputError(
                f"{self.genotype_path} cannot be read at "
                f"{location if record_count else 'the first record'}. "
                + vcf_text.describe_malformed_record(self.genotype_path, record_count, sample_ids)
            ) from None
        if is_last_haploid:
            self._check_final_newline(chromosome, position)

    def _check_final_newline(self, chromosome: str, position: int) -> None:
        """Detect a text file that is truncated inside its last genotype, as "0" for "0/1"."""
        if classify_chromosome(normalize_chromosome_name(chromosome)) != "autosome":
            return
        with open(self.genotype_path, "rb") as file:
            is_text = file.read(2) == b"##"
            file.seek(-1, os.SEEK_END)
            if is_text and file.read() != b"\n":
                raise InputError(
                    f"{self.genotype_path} is truncated at {chromosome}:{position}: it ends in a "
                    "haploid genotype with no newline. Copy it again, or append the newline."
                )

    def _read_allele_indices(self, record: Any) -> np.ndarray:
        try:
            allele_indices = record.genotype.array()[:, :-1]
        except Exception:  # cyvcf2 raises no more specific type.
            # record.FORMAT causes a segmentation fault in a record that is not yet unpacked.
            format_keys = "".join(str(record).split("\t")[8:9]).strip(".\n")
            if not format_keys:
                raise
            raise InputError(
                f"{self.genotype_path}, at {record.CHROM}:{record.POS}: there is no GT, only "
                f"{format_keys}. Hard calls are required: convert dosages with plink2 --vcf FILE "
                "dosage=DS --make-pgen."
            ) from None
        if allele_indices.shape[1] > 2:
            message = f"a genotype has {allele_indices.shape[1]} alleles. Ploidy must be 1 or 2."
        elif allele_indices.max() > len(record.ALT):
            message = (
                f"a genotype has allele {allele_indices.max()}, which ALT does not list. "
                "Correct GT or ALT."
            )
        else:
            return allele_indices
        raise InputError(f"{self.genotype_path}, at {record.CHROM}:{record.POS}: {message}")

    def read_blocks(
        self, block_size: int, sample_count: int
    ) -> Iterator[tuple[pd.DataFrame, GenotypeMatrix]]:
        """Yield the variant fields and the genotypes of `block_size` variants at a time."""
        variant_rows: list[tuple] = []
        call_genotype = np.empty((block_size, sample_count, 2), np.int8)

        def build_block() -> tuple[pd.DataFrame, GenotypeMatrix]:
            genotypes = count_alternate_alleles(call_genotype[: len(variant_rows)])
            return pd.DataFrame(variant_rows, columns=[*VARIANT_FIELDS, "filter"]), genotypes

        for record, allele_indices in self._read_records():
            alleles = [record.REF, *record.ALT]
            baseline_index = 0
            if len(alleles) > 2:
                baseline_index = find_major_allele(allele_indices)
                allele_indices = np.where(
                    allele_indices < 0, allele_indices, allele_indices != baseline_index
                )
            call_genotype[len(variant_rows), :, 0] = allele_indices[:, 0]
            call_genotype[len(variant_rows), :, 1] = allele_indices[:, -1]
            allele_labels = collapse_alleles(alleles, baseline_index)
            filters = ";".join(name for name in record.FILTERS if name != "PASS")
            variant_rows.append(
                (record.ID or ".", record.CHROM, record.POS, *allele_labels, filters)
            )
            if len(variant_rows) == block_size:
                yield build_block()
                variant_rows.clear()
        if variant_rows:
            yield build_block()


def _format_block_key(partition_index: int, block_index: int) -> str:
    return f"{STAGING_DIRECTORY}/{partition_index}.{block_index}"


@dataclass(frozen=True)
class _VcfConverter:
    """Each partition is one file.

    A file's variant count, and so the chunk offsets of later files, are not available until it has
    been read. Partitions therefore write intermediate blocks, which `merge_partitions` rechunks.
    """

    files: tuple[VcfFile, ...]
    sample_count: int

    @property
    def partition_count(self) -> int:
        return len(self.files)

    def convert_partition(self, writer: StoreWriter, partition_index: int) -> dict[str, Any]:
        mapping, file = open_mapping(writer.url), self.files[partition_index]
        variant_frames: list[pd.DataFrame] = []
        for variants, genotypes in file.read_blocks(writer.chunk_size, self.sample_count):
            block_key = _format_block_key(partition_index, len(variant_frames))
            mapping[block_key] = GENOTYPE_CODEC.encode(genotypes)
            variant_frames.append(variants)
        check_dimensions(file.genotype_path, variant_count=sum(map(len, variant_frames)))
        return {
            "blocks": len(variant_frames),
            "variants": pd.concat(variant_frames).to_dict("list"),
        }

    def merge_partitions(
        self, writer: StoreWriter, partition_metadata: Iterable[Any], origin: str
    ) -> dict[str, Any]:
        variant_frames, block_keys = [], []
        for partition_index, metadata in enumerate(partition_metadata):
            variant_frames.append(pd.DataFrame(metadata["variants"]))
            block_keys += [_format_block_key(partition_index, i) for i in range(metadata["blocks"])]
        autosome_count = self.files[0].read_autosome_count()
        variants, notes = concatenate_variants(origin, variant_frames, autosome_count)
        writer.write_variants(variants)
        mapping = open_mapping(writer.url)
        genotype_blocks = (
            np.frombuffer(GENOTYPE_CODEC.decode(mapping[key]), np.int8).reshape(
                -1, self.sample_count
            )
            for key in block_keys
        )
        writer.write_blocks(map(convert_counts_to_call_genotype, genotype_blocks))
        return {"notes": notes}


@dataclass(frozen=True)
class VcfSource:
    """The `GenotypeSource` for VCF or BCF files that have identical samples."""

    files: tuple[VcfFile, ...]

    store_url = None

    @property
    def origin(self) -> str:
        return format_origin([file.genotype_path for file in self.files])

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_input_files(self.origin, [file.genotype_path for file in self.files])

    def start_import(self, target: ImportTarget) -> ImportJob:
        samples, sample_columns = read_common_samples(self.files)
        writer = target.initialize_store(samples, sample_columns)
        return ImportJob(writer, _VcfConverter(self.files, len(samples)))
