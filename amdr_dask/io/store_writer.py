"""Writer of the VCF Zarr layout. Genotype chunks can be written from any process, in any order."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numcodecs import Blosc, PackBits, VLenUTF8

from amdr_dask.array_types import Int8Array
from amdr_dask.io.store_layout import (
    ARRAY_DIMENSIONS,
    FORMAT_VERSION,
    IMPORT_MARKER_KEY,
    PROVENANCE_ATTRIBUTE,
    VCF_ZARR_VERSION,
)
from amdr_dask.io.zarr_mapping import open_mapping
from amdr_dask.ranges import split_range
from amdr_dask.version import VERSION

GENOTYPES_PER_CHUNK = 2**22
MAX_CHUNK_SAMPLES = 2**17
_METADATA_CHUNK_SIZE = 2**18
_MISSING_FLOAT = np.array(0x7F800001, np.uint32).view(np.float32)  # As in BCF.
# Typically one bit of each byte varies. The bit-shuffle filter groups those bits, and LZ4
# compresses the remaining constant runs efficiently.
GENOTYPE_CODEC = Blosc("lz4", clevel=5, shuffle=Blosc.BITSHUFFLE)
_DEFAULT_CODEC = Blosc("lz4", clevel=5, shuffle=Blosc.NOSHUFFLE)


def compute_chunk_shape(sample_count: int) -> tuple[int, int, int]:
    """Return the `(variants, samples, ploidy)` shape of a `call_genotype` chunk."""
    variants_per_chunk = 1 << (GENOTYPES_PER_CHUNK // sample_count).bit_length() >> 1
    return min(max(variants_per_chunk, 16), 4096), min(sample_count, MAX_CHUNK_SAMPLES), 2


def _build_region_index(
    contig_indices: np.ndarray, positions: np.ndarray, lengths: np.ndarray, chunk_size: int
) -> np.ndarray:
    """Return VCF Zarr's `region_index`, with one row per contig of each genotype chunk.

    The columns are chunk, contig, first position, last position, last end, and variant count.
    """
    variants = pd.DataFrame({"position": positions, "end": positions + lengths - 1})
    groups = variants.groupby([np.arange(len(variants)) // chunk_size, contig_indices])
    regions = groups["position"].agg(["min", "max"])
    regions = regions.assign(end=groups["end"].max(), count=groups.size())
    return regions.reset_index().to_numpy(positions.dtype)


def _encode_filters(failed_filters: pd.Series) -> tuple[list[str], np.ndarray]:
    """Return `filter_id`, with PASS first, and `variant_filter`."""
    value_indices, values = pd.factorize(failed_filters)
    name_lists = [(value or "PASS").split(";") for value in values]
    filter_ids = list(dict.fromkeys(["PASS", *(name for names in name_lists for name in names)]))
    is_applied = np.array([np.isin(filter_ids, names) for names in name_lists])
    return filter_ids, is_applied[value_indices]


@dataclass(frozen=True)
class StoreWriter:
    """Writes the store at `url`, which is unreadable until `commit_store` is called."""

    url: str
    chunk_shape: tuple[int, int, int]

    @property
    def chunk_size(self) -> int:
        """The number of variants per chunk."""
        return self.chunk_shape[0]

    def _write_chunk(self, chunk_index: int, call_genotype: Int8Array) -> None:
        """Write `[variant, sample, 2]` for all samples, without requiring the array metadata."""
        mapping = open_mapping(self.url)
        sample_slices = split_range(call_genotype.shape[1], self.chunk_shape[1])
        for sample_chunk_index, sample_slice in enumerate(sample_slices):
            chunk = call_genotype[:, sample_slice]
            if chunk.shape != self.chunk_shape:
                pad_widths = np.subtract(self.chunk_shape, chunk.shape)
                chunk = np.pad(chunk, [(0, width) for width in pad_widths])
            chunk = np.ascontiguousarray(chunk)
            key = f"{chunk_index}.{sample_chunk_index}.0"
            # Blosc uses SIMD only for items of at least two bytes.
            mapping[f"call_genotype/{key}"] = GENOTYPE_CODEC.encode(chunk.view(np.uint16))
            missing_mask = PackBits().encode(chunk < 0)
            mapping[f"call_genotype_mask/{key}"] = _DEFAULT_CODEC.encode(missing_mask)

    def write_blocks(
        self, call_genotype_blocks: Iterable[Int8Array], first_chunk_index: int = 0
    ) -> None:
        """Rechunk blocks of any variant count, and write them starting at `first_chunk_index`."""
        chunk_index = first_chunk_index
        buffer: list[Int8Array] = []
        for block in call_genotype_blocks:
            while len(block):
                free_row_count = self.chunk_size - sum(map(len, buffer))
                buffer.append(block[:free_row_count])
                if len(block) >= free_row_count:
                    chunk = buffer[0] if len(buffer) == 1 else np.concatenate(buffer)
                    self._write_chunk(chunk_index, chunk)
                    buffer, chunk_index = [], chunk_index + 1
                block = block[free_row_count:]
        if buffer:
            self._write_chunk(chunk_index, np.concatenate(buffer))

    def write_samples(
        self, samples: pd.DataFrame, sample_ids: np.ndarray, sample_columns: pd.DataFrame
    ) -> None:
        """Write the unique `sample_ids`, the `fid` and `iid` of `samples`, and `sample_columns`."""
        self._write_array("sample_id", sample_ids)
        if (samples["fid"] != "").any():
            self._write_array("sample_family_id", samples["fid"])
            self._write_array("sample_member_id", samples["iid"])
        if len(sample_columns.columns):
            self._write_array("column_id", sample_columns.columns)
            self._write_array("sample_column", sample_columns)

    def write_variants(self, variants: pd.DataFrame) -> None:
        """Write the normalized `variants`. In VCF Zarr, a missing string is "."."""
        contig_indices = self._write_contigs("contig_id", "variant_contig", variants["chrom"])
        self._write_contigs("source_contig_id", "variant_source_contig", variants["source_chrom"])
        self._write_array("variant_id", variants["id"])
        if not variants["source_id"].equals(variants["id"]):
            self._write_array("variant_source_id", variants["source_id"])
        alleles = variants[["allele_0", "allele_1"]].to_numpy()
        alleles = np.where(alleles == "", ".", alleles)
        self._write_array("variant_allele", alleles)
        positions = variants["pos"].to_numpy()
        lengths = np.fromiter(map(len, alleles[:, 0]), np.int32, len(alleles))
        self._write_array("variant_position", positions)
        self._write_array("variant_length", lengths)
        self._write_array("variant_quality", np.full(len(variants), _MISSING_FLOAT))
        filter_ids, variant_filter = _encode_filters(variants["filter"])
        self._write_array("filter_id", filter_ids)
        self._write_array("variant_filter", variant_filter)
        region_index = _build_region_index(contig_indices, positions, lengths, self.chunk_size)
        self._write_array("region_index", region_index)

    def _write_contigs(self, id_name: str, index_name: str, chromosomes: pd.Series) -> np.ndarray:
        """Write the distinct `chromosomes` and each variant's index in them. Return the indices."""
        contig_indices, contigs = pd.factorize(chromosomes)
        self._write_array(id_name, [contig or "." for contig in contigs])
        self._write_array(index_name, contig_indices.astype(np.int32))
        return contig_indices

    def _write_array(self, name: str, values: Any) -> None:
        values, dimensions = np.asarray(values), ARRAY_DIMENSIONS[name]
        is_string = values.dtype.kind not in "ibf"
        # VCF Zarr requires multiples of the genotype chunk size along `variants`, and exactly that
        # size along `samples`.
        unit = self.chunk_size if dimensions[0] == "variants" else 1
        chunk_length = -(-min(len(values), _METADATA_CHUNK_SIZE) // unit) * unit
        if dimensions[0] == "samples":
            chunk_length = self.chunk_shape[1]
        array = zarr.array(
            values.astype(object) if is_string else values,
            store=open_mapping(self.url),
            path=name,
            chunks=(chunk_length, *values.shape[1:]),
            compressor=_DEFAULT_CODEC,
            object_codec=VLenUTF8() if is_string else None,
            # xarray decodes a fill value as missing, which would convert integers to floats.
            fill_value=None,
            overwrite=True,
        )
        array.attrs["_ARRAY_DIMENSIONS"] = dimensions

    def commit_store(self, provenance: dict[str, Any]) -> None:
        """Write the `call_genotype` metadata and `provenance`, then delete the import marker.

        Without that metadata, no reader recognizes the directory as a genotype store.
        """
        mapping = open_mapping(self.url)
        shape = [zarr.Array(mapping, path=name).shape[0] for name in ("variant_id", "sample_id")]
        metadata: dict[str, bytes] = {}
        for name, dtype, codec, filters in (
            ("call_genotype", np.int8, GENOTYPE_CODEC, None),
            ("call_genotype_mask", bool, _DEFAULT_CODEC, [PackBits()]),
        ):
            array = zarr.create(
                shape=(*shape, 2),
                chunks=self.chunk_shape,
                dtype=dtype,
                compressor=codec,
                fill_value=None,
                store=metadata,
                path=name,
                filters=filters,
            )
            array.attrs["_ARRAY_DIMENSIONS"] = ARRAY_DIMENSIONS[name]
        array_names = [name for name in ARRAY_DIMENSIONS if f"{name}/.zarray" in mapping]
        provenance = {"format_version": FORMAT_VERSION, "arrays": array_names, **provenance}
        attributes = {
            "source": f"amdr-dask {VERSION}",
            "vcf_zarr_version": VCF_ZARR_VERSION,
            PROVENANCE_ATTRIBUTE: provenance,
        }
        metadata[".zattrs"] = json.dumps(attributes).encode()
        mapping.update(metadata)
        zarr.consolidate_metadata(mapping)
        del mapping[IMPORT_MARKER_KEY]
