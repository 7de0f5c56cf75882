"""Sources in sgkit's data model: an xarray Dataset or an existing Zarr store."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from amdr_dask.errors import InputError
from amdr_dask.io.import_job import GenotypeData, ImportTarget
from amdr_dask.io.sgkit_arrays import SgkitArrays
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.store_writer import compute_chunk_shape
from amdr_dask.storage import hash_values


def _read_genotype_data(arrays: SgkitArrays) -> GenotypeData:
    return GenotypeData(
        arrays.read_samples(),
        arrays.read_sample_columns(),
        arrays.read_variants(),
        arrays.read_genotype_blocks(),
    )


def _serialize_genotype_data(data: GenotypeData) -> Iterator[bytes]:
    for frame in data.samples, data.sample_columns, data.variants:
        yield frame.to_csv().encode()
    for genotypes in data.genotype_blocks:
        # One item per variant, so that the digest is independent of the chunk size.
        yield from map(np.ndarray.tobytes, genotypes)


@dataclass(frozen=True, eq=False)
class DatasetSource:
    """The `GenotypeSource` for an xarray Dataset, backed by NumPy or Dask arrays."""

    arrays: SgkitArrays

    origin = "The Dataset"
    store_url = None

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self:
        if "call_genotype" not in dataset.variables:
            raise InputError(f"{cls.origin} has no call_genotype. Hard calls are required.")
        arrays = dict(dataset.variables)
        call_genotype = arrays["call_genotype"]
        if set(call_genotype.dims) == {"variants", "samples", "ploidy"}:
            call_genotype = call_genotype.transpose("variants", "samples", "ploidy")
        if call_genotype.chunks:
            chunk_size = max(call_genotype.chunks[0])
        else:
            chunk_size = compute_chunk_shape(max(dataset.sizes.get("samples", 1), 1))[0]
        return cls(SgkitArrays(cls.origin, arrays, dataset.attrs, call_genotype, chunk_size))

    @cached_property
    def fingerprint(self) -> str:
        return hash_values(_serialize_genotype_data(_read_genotype_data(self.arrays)))

    def start_import(self, target: ImportTarget) -> None:
        target.write_store(_read_genotype_data(self.arrays))


@dataclass(frozen=True, eq=False)
class StoreSource:
    """The `GenotypeSource` for an existing store. Importing it to another URL copies it."""

    store: GenotypeStore

    @property
    def origin(self) -> str:
        return self.store.origin

    @property
    def store_url(self) -> str:
        return self.store.url

    @cached_property
    def fingerprint(self) -> str:
        return self.store.fingerprint

    def start_import(self, target: ImportTarget) -> None:
        target.write_store(_read_genotype_data(self.store.arrays))
