"""Validated reads of the chunks of a Zarr group, which distinguish omitted from lost chunks."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import zarr

from amdr_dask.errors import CorruptStoreError
from amdr_dask.io.store_layout import PROVENANCE_ATTRIBUTE
from amdr_dask.io.zarr_mapping import open_mapping
from amdr_dask.logs import redact_url

_BLOSC_HEADER_BYTES = 16
# The `source` attribute of the programs that use Zarr 2, which writes every chunk of an array that
# has no fill value. Zarr 3, and so bio2zarr 0.2, omits the chunks that contain only zeros.
_ZARR_2_SOURCE_PATTERN = re.compile(r"sgkit-0\.(\d|10)\.|bio2zarr-0\.[01]\.")


def create_corruption_error(url: str, problem: str) -> CorruptStoreError:
    """Return the error for the store at `url`. `problem` is the predicate of the message."""
    return CorruptStoreError(
        f"{redact_url(url)} {problem}. Copy it again, or repeat amdr import with --force.", url
    )


class ValidatingChunkStore(zarr.storage.KVStore):
    """The chunks of the store at `url`. Raises `CorruptStoreError` for a lost or truncated one.

    For a missing chunk, Zarr 2 returns the fill value, or uninitialized memory if there is none,
    and Blosc reads past the end of a truncated one. `metadata` has the .zarray and .zattrs files.
    """

    def __init__(self, url: str, metadata: dict[str, bytes]) -> None:
        super().__init__(open_mapping(url))
        self.url, self.metadata = url, metadata
        attributes = json.loads(metadata.get(".zattrs", "{}"))
        self._omits_zero_chunks = (
            ".zattrs" in metadata
            and PROVENANCE_ATTRIBUTE not in attributes
            and not _ZARR_2_SOURCE_PATTERN.match(str(attributes.get("source")))
        )

    def open_array(self, name: str) -> zarr.Array:
        """Return the read-only array `name`, whose chunks are read through this store."""
        return zarr.Array(self.metadata, name, read_only=True, chunk_store=self)

    def __contains__(self, key: object) -> bool:
        return True

    def getitems(self, keys: Iterable[str], **_: Any) -> dict[str, bytes]:
        return {key: self[key] for key in keys}

    def __getitem__(self, key: str) -> bytes:
        name, _, chunk_key = key.partition("/")
        array_metadata = json.loads(self.metadata[f"{name}/.zarray"])
        try:
            chunk = super().__getitem__(key)
        except KeyError:
            if not self._is_omitted_chunk(self.open_array(name), chunk_key):
                raise create_corruption_error(self.url, f"is missing {key}") from None
            return _encode_fill_chunk(array_metadata)
        if (array_metadata["compressor"] or {}).get("id") == "blosc":
            # Bytes 12 to 15 of the Blosc header are the compressed size, including the header.
            expected_size = max(_BLOSC_HEADER_BYTES, int.from_bytes(chunk[12:16], "little"))
            if len(chunk) != expected_size:
                raise create_corruption_error(self.url, f"is truncated: {key} is corrupt")
        return chunk

    def _is_omitted_chunk(self, array: zarr.Array, chunk_key: str) -> bool:
        """Return whether the writer can have omitted the chunk, as it has only the fill value."""
        if array.path in ("sample_id", "variant_allele"):
            return False
        if array.fill_value is None and not self._omits_zero_chunks:
            return False
        has_mask = "call_genotype_mask/.zarray" in self.metadata
        if array.path != "call_genotype" or array.fill_value or not has_mask:
            return True
        # A chunk of zeros has no missing call.
        chunk_indices = map(int, re.split(r"[./]", chunk_key))
        region = tuple(
            slice(index * size, (index + 1) * size)
            for index, size in zip(chunk_indices, array.chunks, strict=True)
        )
        return not self.open_array("call_genotype_mask")[region].any()


def _encode_fill_chunk(array_metadata: dict[str, Any]) -> bytes:
    """Return an encoded chunk of an array's fill value, or of zeros or "" if it has none."""
    files = {".zarray": json.dumps(array_metadata | {"shape": array_metadata["chunks"]}).encode()}
    array = zarr.Array(files, write_empty_chunks=True)
    default_value = "" if array.dtype.kind in "OSU" else 0
    fill_value = default_value if array.fill_value is None else array.fill_value
    array[...] = np.full(array.shape, fill_value, array.dtype)
    del files[".zarray"]
    return files.popitem()[1]
