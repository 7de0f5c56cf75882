"""Reader of a genotype store in sgkit's Zarr layout, at a local path or an fsspec URL."""

import hashlib
import json
import logging
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from amdr_dask.array_types import GenotypeMatrix, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.chunk_store import ValidatingChunkStore, create_corruption_error
from amdr_dask.io.identifiers import normalize_variants
from amdr_dask.io.sgkit_arrays import SgkitArrays
from amdr_dask.io.store_layout import (
    ARRAY_DIMENSIONS,
    FORMAT_VERSION,
    IMPORT_MARKER_KEY,
    PROVENANCE_ATTRIBUTE,
)
from amdr_dask.io.zarr_mapping import normalize_url, open_mapping
from amdr_dask.logs import redact_url
from amdr_dask.ranges import split_by_chunk
from amdr_dask.storage import fingerprint_store, get_local_path, hash_values

logger = logging.getLogger(__name__)

_DOWNLOAD_THREAD_COUNT = 4


def _get_store_keys(url: str) -> Container[str]:
    path = get_local_path(url)
    return () if path and not path.is_dir() else open_mapping(url)


def is_complete_store(url: str | Path) -> bool:
    """Return whether `url` is a Zarr group with `call_genotype` and no import in progress."""
    keys = _get_store_keys(str(url))
    return "call_genotype/.zarray" in keys and ".zgroup" in keys and IMPORT_MARKER_KEY not in keys


def _describe_invalid_store(url: str) -> str:
    keys = _get_store_keys(url)
    if IMPORT_MARKER_KEY in keys:
        return "is an incomplete import. Run the same amdr import command again to complete it."
    if "zarr.json" in keys:
        return "is in Zarr format 3. Save it in format 2, which sgkit and bio2zarr write."
    return "is not a Zarr store with hard calls in call_genotype. Create one with amdr import."


class GenotypeStore:
    """Genotypes by variant, with variant and sample metadata. Pickles without its caches.

    `autosome_count` is --chr-set, which determines the meaning of numeric chromosome codes.
    """

    def __init__(self, url: str, autosome_count: int | None = None) -> None:
        self.url = url
        self.autosome_count = autosome_count

    @classmethod
    def open(cls, url: str | Path, autosome_count: int | None = None) -> Self:
        """Return the store at `url`. Raise `InputError` if it is incomplete or unsupported."""
        url = normalize_url(url)
        if not is_complete_store(url):
            raise InputError(f"{redact_url(url)} {_describe_invalid_store(url)}")
        store = cls(url, autosome_count)
        version = store.provenance.get("format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise InputError(
                f"{redact_url(url)} has store format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade amdr-dask, or import the genotypes again."
            )
        return store

    def __reduce__(self) -> tuple[type, tuple[str, int | None]]:
        return GenotypeStore, (self.url, self.autosome_count)

    def __repr__(self) -> str:
        return f"GenotypeStore({redact_url(self.url)!r})"

    @cached_property
    def arrays(self) -> SgkitArrays:
        mapping = open_mapping(self.url)
        # One request instead of several per array.
        consolidated = None if get_local_path(self.url) else mapping.get(".zmetadata")
        if consolidated:
            entries = json.loads(consolidated)["metadata"]
            metadata = {key: json.dumps(value).encode() for key, value in entries.items()}
        else:
            # An HTTP server may have no listing, so the standard arrays are requested by name.
            keys = [
                f"{name}/{file_name}"
                for name in sorted({*mapping.listdir(), *ARRAY_DIMENSIONS})
                if not name.startswith((".", "?"))  # An HTML listing can have sort links.
                for file_name in (".zarray", ".zattrs")
            ]
            metadata = {key: value for key in [".zattrs", *keys] if (value := mapping.get(key))}
        attributes = json.loads(metadata.get(".zattrs", "{}"))
        names = [key.split("/")[0] for key in metadata if key.split("/")[1:] == [".zarray"]]
        for name in attributes.get(PROVENANCE_ATTRIBUTE, {}).get("arrays", []):
            if name not in names:
                raise create_corruption_error(self.url, f"is missing {name}/.zarray")
        chunk_store = ValidatingChunkStore(self.url, metadata)
        arrays = {name: chunk_store.open_array(name) for name in names}
        call_genotype = arrays["call_genotype"]
        return SgkitArrays(
            redact_url(self.url), arrays, attributes, call_genotype, call_genotype.chunks[0]
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes with the content. A store without a listing is read in full."""
        return fingerprint_store(self.url) or self._hash_content()

    def _hash_content(self) -> str:
        def hash_genotype_chunk(start: int) -> bytes:
            call_genotype = self.arrays.call_genotype[start : start + self.chunk_size]
            return hashlib.sha256(call_genotype.tobytes()).digest()

        frames = self.samples, self.sample_columns, self.arrays.read_variants()
        with ThreadPoolExecutor(_DOWNLOAD_THREAD_COUNT) as pool:
            digests = pool.map(hash_genotype_chunk, range(0, self.variant_count, self.chunk_size))
            return hash_values([self.provenance, *(frame.to_csv() for frame in frames), *digests])

    @property
    def provenance(self) -> dict[str, Any]:
        """The metadata that `amdr import` recorded; empty if another program wrote the store."""
        return self.arrays.attributes.get(PROVENANCE_ATTRIBUTE, {})

    @property
    def origin(self) -> str:
        """The name of the imported file, or else the redacted URL, for use in messages."""
        return self.provenance.get("origin", redact_url(self.url))

    @property
    def variant_count(self) -> int:
        return self.arrays.variant_count

    @property
    def sample_count(self) -> int:
        return self.arrays.sample_count

    @property
    def chunk_size(self) -> int:
        """The number of variants per chunk. Chunk-aligned reads are fastest."""
        return self.arrays.chunk_size

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The string columns `fid` and `iid`, with one row per sample."""
        return self.arrays.read_samples()

    @cached_property
    def sample_columns(self) -> pd.DataFrame:
        """All other per-sample variables, as strings."""
        return self.arrays.read_sample_columns()

    @cached_property
    def _variants_and_notes(self) -> tuple[pd.DataFrame, list[str]]:
        return normalize_variants(self.arrays.read_variants(), self.autosome_count)

    @property
    def variants(self) -> pd.DataFrame:
        """The columns `id`, `chrom`, `pos`, `allele_0` and `allele_1` (the counted allele)."""
        return self._variants_and_notes[0]

    def read_genotypes(
        self, variant_indices: Int64Array, sample_indices: Int64Array | None = None
    ) -> GenotypeMatrix:
        """Return counts of `allele_1` by `[variant, sample]`, with -1 for a missing genotype.

        `variant_indices` must be ascending. `sample_indices=None` selects all samples.
        """
        variant_indices = np.asarray(variant_indices, dtype=np.int64)
        if sample_indices is not None and np.array_equal(
            sample_indices, np.arange(self.sample_count)
        ):
            sample_indices = None
        sample_count = self.sample_count if sample_indices is None else len(sample_indices)
        genotypes = np.empty((len(variant_indices), sample_count), np.int8)
        if not len(variant_indices):
            return genotypes
        is_in_range = variant_indices[0] >= 0 and variant_indices[-1] < self.variant_count
        if not is_in_range or (np.diff(variant_indices) < 0).any():
            raise IndexError(
                f"variant_indices must be ascending and between 0 and {self.variant_count - 1}"
            )
        stop = 0
        for chunk_indices in split_by_chunk(variant_indices, self.chunk_size):
            start, stop = stop, stop + len(chunk_indices)
            try:
                self.arrays.read_chunk_genotypes(
                    chunk_indices, genotypes[start:stop], sample_indices
                )
            except RuntimeError as error:  # Blosc raises this if decompression fails.
                problem = f"is corrupt near variant {chunk_indices[0] + 1:,} ({error})"
                raise create_corruption_error(self.url, problem) from error
        return genotypes

    def load_dataset(self) -> Any:
        """Return the store as a lazily loaded sgkit Dataset."""
        import sgkit

        chunk_store = self.arrays.call_genotype.chunk_store
        return sgkit.load_dataset(
            {".zgroup": b'{"zarr_format": 2}', **chunk_store.metadata},
            chunk_store=chunk_store,
            consolidated=False,
        )

    def log_summary(self) -> None:
        """Log the sample and variant counts, and the notes and warnings of the import."""
        logger.info(
            f"{self.origin}: {self.sample_count:,} samples, {self.variant_count:,} variants"
        )
        for note in self.provenance["notes"] if self.provenance else self._variants_and_notes[1]:
            logger.info(note)
        for warning in self.provenance.get("warnings", []):
            logger.warning(warning)
