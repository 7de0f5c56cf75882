"""Reader of the arrays of sgkit's data model, from a Zarr group or an xarray Dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from amdr_dask.array_types import GenotypeMatrix, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.allele_counts import collapse_alleles, count_alternate_alleles, find_major_allele
from amdr_dask.io.identifiers import check_dimensions
from amdr_dask.ranges import split_by_chunk, split_range

_GENOTYPES_PER_SLICE = 2**20
_FAM_STATUS_VALUES = frozenset({"", "-9", "-1", "0", "1", "2"})
_SAMPLE_ID_ARRAYS = {"samples", "sample_id", "sample_family_id", "sample_member_id"}


def _read_strings(array: Any) -> np.ndarray:
    """Return `array` as an object array of `str`, with "" for missing values."""
    values = np.asarray(array[...])
    if values.dtype.kind == "O" and pd.api.types.infer_dtype(values.ravel(), False) == "string":
        return values
    strings = [
        value.decode() if isinstance(value, bytes) else "" if pd.isna(value) else str(value)
        for value in values.ravel().tolist()
    ]
    return np.array(strings, dtype=object).reshape(values.shape)


def _copy_samples(
    genotypes: GenotypeMatrix, sample_indices: Int64Array, out: GenotypeMatrix
) -> None:
    """Copy `genotypes[:, sample_indices]` to `out`.

    Typically few samples are excluded, and copying contiguous runs is then faster than `take`.
    """
    run_starts = (np.flatnonzero(np.diff(sample_indices) != 1) + 1).tolist()
    run_bounds = [0, *run_starts, len(sample_indices)]
    if 8 * len(run_bounds) > len(sample_indices):
        out[:] = genotypes.take(sample_indices, axis=1)
        return
    for start, stop in pairwise(run_bounds):
        first_sample = sample_indices[start]
        out[:, start:stop] = genotypes[:, first_sample : first_sample + stop - start]


@dataclass(frozen=True)
class SgkitArrays:
    """The arrays and attributes of a dataset. `chunk_size` is the number of variants per chunk."""

    origin: str
    arrays: Mapping[str, Any]
    attributes: Mapping[str, Any]
    call_genotype: Any
    chunk_size: int

    def __post_init__(self) -> None:
        shape, dtype = self.call_genotype.shape, self.call_genotype.dtype
        if len(shape) != 3 or shape[2] not in (1, 2) or dtype.kind != "i":
            raise InputError(
                f"{self.origin}: call_genotype has dtype {dtype} and shape {shape}. It must have "
                "a signed integer dtype and shape (variants, samples, ploidy), with ploidy 1 or 2."
            )
        check_dimensions(self.origin, sample_count=shape[1], variant_count=shape[0])

    @property
    def variant_count(self) -> int:
        return self.call_genotype.shape[0]

    @property
    def sample_count(self) -> int:
        return self.call_genotype.shape[1]

    def _read_optional_strings(self, name: str, length: int) -> np.ndarray:
        if name in self.arrays:
            return _read_strings(self.arrays[name])
        return np.full(length, "", dtype=object)

    def read_samples(self) -> pd.DataFrame:
        """Return the string columns `fid` and `iid`, with one row per sample."""
        fid, iid, sample_ids = (
            self._read_optional_strings(name, self.sample_count)
            for name in ("sample_family_id", "sample_member_id", "sample_id")
        )
        if not iid.any():
            iid = sample_ids if sample_ids.any() else _read_strings(np.arange(1, len(iid) + 1))
        elif sample_ids.any() and not ((sample_ids == iid) | (sample_ids == fid + "_" + iid)).all():
            fid, iid = np.full_like(fid, ""), sample_ids  # The user has modified sample_id.
        return pd.DataFrame({"fid": fid, "iid": iid})

    def read_sample_columns(self) -> pd.DataFrame:
        """Return all per-sample variables except the IDs, as strings."""
        columns = {}
        if "sample_column" in self.arrays:
            names = _read_strings(self.arrays["column_id"])
            columns = dict(zip(names, _read_strings(self.arrays["sample_column"]).T, strict=True))
        for name in sorted(set(self.arrays) - _SAMPLE_ID_ARRAYS):
            array = self.arrays[name]
            dimensions = getattr(array, "dims", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
            if tuple(dimensions) == ("samples",):
                values = _read_strings(array)
                is_fam_column = name == "sample_phenotype" and "sample_member_id" in self.arrays
                if is_fam_column and _FAM_STATUS_VALUES.issuperset(values):
                    # sgkit's PLINK reader writes -1 for a missing case status.
                    values = np.where(values == "-1", "", values)
                columns[name.removeprefix("sample_")] = values
        return pd.DataFrame(columns, index=range(self.sample_count))

    def read_variants(self) -> pd.DataFrame:
        """Return the `VARIANT_FIELDS` and any stored `SOURCE_FIELDS`, before normalization."""
        variant_ids = self._read_optional_strings("variant_id", self.variant_count)
        variants = pd.DataFrame({"id": variant_ids, "chrom": "", "pos": 0})
        if "variant_contig" in self.arrays:
            contigs = self.arrays.get("contig_id", np.array(self.attributes.get("contigs", [])))
            if len(contigs):
                contig_indices = np.asarray(self.arrays["variant_contig"][...])
                variants["chrom"] = _read_strings(contigs)[contig_indices]
        if "variant_position" in self.arrays:
            variants["pos"] = np.asarray(self.arrays["variant_position"][...])
        allele_labels = self._read_allele_labels()
        variants = variants.assign(allele_0=allele_labels[:, 0], allele_1=allele_labels[:, 1])
        if "variant_source_id" in self.arrays:
            variants["source_id"] = _read_strings(self.arrays["variant_source_id"])
        if "variant_source_contig" in self.arrays:
            source_indices = np.asarray(self.arrays["variant_source_contig"][...])
            variants["source_chrom"] = _read_strings(self.arrays["source_contig_id"])[
                source_indices
            ]
        elif "variant_quality" in self.arrays:
            # The data is from a VCF, in which 23 to 26 are not PLINK's codes.
            variants["source_chrom"] = variants["chrom"]
        if "variant_filter" in self.arrays:
            variants["filter"] = self._read_failed_filters()
        return variants

    def _read_failed_filters(self) -> np.ndarray:
        """Return each variant's FILTER names other than PASS, separated by semicolons."""
        names = self.arrays.get("filter_id", np.array(self.attributes.get("filters", [])))
        is_applied = np.asarray(self.arrays["variant_filter"][...], bool)
        failed_filters = np.full(self.variant_count, "", dtype=object)
        for filter_index, name in enumerate(_read_strings(names)):
            if name != "PASS":
                mask = is_applied[:, filter_index]
                failed_filters[mask] += np.where(failed_filters[mask] == "", name, f";{name}")
        return failed_filters

    def _read_allele_labels(self) -> np.ndarray:
        """Return two labels per variant. Multi-allelic variants require reading their genotypes."""
        labels = np.full((self.variant_count, 2), "", dtype=object)
        if "variant_allele" not in self.arrays:
            return labels
        alleles = _read_strings(self.arrays["variant_allele"])
        labels[:, : alleles.shape[1]] = alleles[:, :2]
        multiallelic_indices = np.flatnonzero((alleles[:, 2:] != "").any(axis=1))
        if len(multiallelic_indices):
            for variant_indices in split_by_chunk(multiallelic_indices, self.chunk_size):
                call_genotype = self._read_call_genotype(variant_indices)
                for index, allele_indices in zip(variant_indices, call_genotype, strict=True):
                    major_index = find_major_allele(allele_indices)
                    labels[index] = collapse_alleles(alleles[index], major_index)
        return labels

    def _read_call_genotype(self, variant_indices: Int64Array) -> np.ndarray:
        start, stop = int(variant_indices[0]), int(variant_indices[-1]) + 1
        call_genotype = np.asarray(self.call_genotype[start:stop])
        if (np.diff(variant_indices) != 1).any():
            return call_genotype[variant_indices - start]
        return call_genotype

    def read_chunk_genotypes(
        self,
        variant_indices: Int64Array,
        out: GenotypeMatrix,
        sample_indices: Int64Array | None = None,
    ) -> None:
        """Write to `out` the genotypes of `variant_indices`, which ascend within one chunk.

        `sample_indices=None` selects all samples.
        """
        call_genotype = self._read_call_genotype(variant_indices)
        if sample_indices is None:
            count_alternate_alleles(call_genotype, out=out)
        else:
            slice_size = _GENOTYPES_PER_SLICE // self.sample_count
            for rows in split_range(len(variant_indices), slice_size):
                genotypes = count_alternate_alleles(call_genotype[rows])
                _copy_samples(genotypes, np.asarray(sample_indices), out[rows])
        for row in np.flatnonzero(self._read_multiallelic_mask(variant_indices)):
            # The major allele is computed over all samples, so the allele labels are valid for any
            # value of sample_indices.
            major_index = find_major_allele(call_genotype[row])
            genotypes = count_alternate_alleles(call_genotype[row], major_index)
            out[row] = genotypes if sample_indices is None else genotypes[sample_indices]

    def _read_multiallelic_mask(self, variant_indices: Int64Array) -> np.ndarray:
        alleles = self.arrays.get("variant_allele")
        if alleles is None or alleles.shape[1] <= 2:
            return np.zeros(len(variant_indices), bool)
        start, stop = int(variant_indices[0]), int(variant_indices[-1]) + 1
        extra_alleles = _read_strings(alleles[start:stop, 2:])[variant_indices - start]
        return (extra_alleles != "").any(axis=1)

    def read_genotype_blocks(self) -> Iterator[GenotypeMatrix]:
        """Yield the genotypes of all samples, one chunk of variants at a time."""
        for rows in split_range(self.variant_count, self.chunk_size):
            genotypes = np.empty((rows.stop - rows.start, self.sample_count), np.int8)
            self.read_chunk_genotypes(np.arange(rows.start, rows.stop), genotypes)
            yield genotypes
