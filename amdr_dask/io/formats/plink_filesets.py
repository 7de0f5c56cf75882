"""Random-access readers of PLINK 1 (.bed) and PLINK 2 (.pgen) filesets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int8Array, Int32Array
from amdr_dask.errors import InputError
from amdr_dask.io.allele_counts import (
    collapse_alleles,
    convert_counts_to_call_genotype,
    count_alternate_alleles,
    find_major_allele,
)
from amdr_dask.io.chromosomes import parse_autosome_count
from amdr_dask.io.delimited_text import translate_read_errors
from amdr_dask.io.formats import plink_text
from amdr_dask.io.identifiers import VARIANT_FIELDS, check_dimensions

_BED_MAGIC = b"\x6c\x1b\x01"


class GenotypeBlock(NamedTuple):
    """Consecutive variants of a fileset."""

    call_genotype: Int8Array  # [variant, sample, 2]
    rounded_dosage_count: int = 0


@cache
def _build_bed_lookup_table() -> np.ndarray:
    """Return, for each 16-bit word of a .bed, its eight diploid genotypes as one 16-byte item."""
    codes = (np.arange(2**16)[:, None] >> np.arange(0, 16, 2)) & 3
    call_genotype = np.array([[1, 1], [-1, -1], [0, 1], [0, 0]], np.int8)[codes]
    return call_genotype.reshape(2**16, 16).view("V16")[:, 0]


@dataclass(frozen=True)
class Fileset(ABC):
    """The three files of a PLINK fileset. `SUFFIXES` lists their extensions in field order."""

    SUFFIXES: ClassVar[tuple[str, str, str]]

    genotype_path: Path
    variant_path: Path
    sample_path: Path

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.genotype_path, self.variant_path, self.sample_path

    def read_samples(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the `fid` and `iid` of each sample, and the other .fam or .psam columns."""
        return plink_text.read_sample_file(self.sample_path)

    def read_autosome_count(self) -> int | None:
        """Return the number of autosomes, or None if the variant file does not declare it."""
        return parse_autosome_count("".join(plink_text.read_header_lines(self.variant_path)[0]))

    @abstractmethod
    def read_variants(self, sample_count: int) -> pd.DataFrame:
        """Check that the three files are consistent, and return the `VARIANT_FIELDS`."""

    @abstractmethod
    def read_blocks(
        self, start: int, stop: int, block_size: int, sample_count: int
    ) -> Iterator[GenotypeBlock]:
        """Yield the variants `[start, stop)`, `block_size` at a time."""


class BedFileset(Fileset):
    """A PLINK 1 fileset. The counted allele is A1, the fifth field of the .bim."""

    SUFFIXES = ".bed", ".bim", ".fam"

    def read_variants(self, sample_count: int) -> pd.DataFrame:
        variants = plink_text.read_bim(self.variant_path)
        self._validate_bed(sample_count, len(variants))
        return variants

    def _validate_bed(self, sample_count: int, variant_count: int) -> None:
        """Check the magic number, the size and the padding bits of the .bed."""
        path, row_bytes = self.genotype_path, -(-sample_count // 4)
        with translate_read_errors(path), open(path, "rb") as file:
            magic = file.read(len(_BED_MAGIC))
            leading_rows = file.read(min(variant_count, 2**20 // row_bytes + 1) * row_bytes)
        if magic != _BED_MAGIC:
            raise InputError(
                f"{path} starts with the bytes {magic.hex(' ') or 'of an empty file'}, but a "
                "variant-major PLINK .bed starts with 6c 1b 01. Write it with plink --make-bed."
            )
        size, expected_size = path.stat().st_size, len(_BED_MAGIC) + row_bytes * variant_count
        if size != expected_size:
            raise InputError(
                f"{path} has {size:,} bytes, but the {sample_count:,} samples of "
                f"{self.sample_path.name} and the {variant_count:,} variants of "
                f"{self.variant_path.name} require {expected_size:,}. It is truncated, or the "
                "three files are not from one fileset: copy them again."
            )
        # Deleting up to three lines from a .fam can leave expected_size unchanged.
        last_bytes = np.frombuffer(leading_rows, np.uint8)[row_bytes - 1 :: row_bytes]
        padding_bits = last_bytes >> 2 * (sample_count % 4)
        if sample_count % 4 and len(np.unique(padding_bits)) > 1:
            raise InputError(
                f"{path} has genotypes for more than the {sample_count:,} samples of "
                f"{self.sample_path.name}. Restore the .fam, and exclude samples with --remove."
            )

    def read_blocks(
        self, start: int, stop: int, block_size: int, sample_count: int
    ) -> Iterator[GenotypeBlock]:
        row_bytes = -(-sample_count // 4)
        with translate_read_errors(self.genotype_path), open(self.genotype_path, "rb") as file:
            file.seek(len(_BED_MAGIC) + start * row_bytes)
            for block_start in range(start, stop, block_size):
                row_count = min(block_size, stop - block_start)
                byte_count = row_count * row_bytes
                words = np.zeros(-(-byte_count // 2), "<u2")
                if file.readinto(words.data.cast("B")[:byte_count]) < byte_count:
                    raise EOFError("it was truncated during the import")
                allele_indices = _build_bed_lookup_table().take(words, mode="wrap").view(np.int8)
                call_genotype = allele_indices[: byte_count * 8].reshape(row_count, -1, 2)
                yield GenotypeBlock(call_genotype[:, :sample_count])


def _read_allele_indices(pgen: Any, variant_index: int) -> Int32Array:
    allele_indices = np.empty(2 * pgen.get_raw_sample_ct(), np.int32)
    pgen.read_alleles(variant_index, allele_indices)
    return allele_indices.reshape(-1, 2)


def _read_variant_fields(pvar: Any, pgen: Any, variant_index: int) -> tuple[Any, ...]:
    alleles = [
        pvar.get_allele_code(variant_index, allele_index).decode()
        for allele_index in range(pvar.get_allele_ct(variant_index))
    ]
    baseline_index = 0
    if len(alleles) > 2:
        baseline_index = find_major_allele(_read_allele_indices(pgen, variant_index))
    return (
        pvar.get_variant_id(variant_index).decode(),
        pvar.get_variant_chrom(variant_index).decode(),
        pvar.get_variant_pos(variant_index),
        *collapse_alleles(alleles, baseline_index),
    )


def _round_dosages(pgen: Any, variant_index: int, genotypes: Int8Array) -> int:
    """Replace each missing call that has a dosage with the nearest genotype. Return their count."""
    if genotypes.min() >= 0:
        return 0
    dosages = np.empty(len(genotypes), np.float32)
    pgen.read_dosages(variant_index, dosages)
    dosage_mask = (genotypes < 0) & (dosages >= 0)
    genotypes[dosage_mask] = np.rint(dosages[dosage_mask])
    return int(dosage_mask.sum())


class PgenFileset(Fileset):
    """A PLINK 2 fileset. The counted allele is ALT."""

    SUFFIXES = ".pgen", ".pvar", ".psam"

    @contextmanager
    def _open_readers(self, sample_count: int) -> Iterator[tuple[Any, Any]]:
        import pgenlib

        try:
            with (
                pgenlib.PvarReader(bytes(self.variant_path)) as pvar,
                pgenlib.PgenReader(
                    bytes(self.genotype_path), raw_sample_ct=sample_count, pvar=pvar
                ) as pgen,
            ):
                yield pvar, pgen
        except RuntimeError as error:
            detail = error.args[0]
            detail = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
            raise InputError(
                f"{self.genotype_path} cannot be read with {self.variant_path.name} and the "
                f"{sample_count:,} samples of {self.sample_path.name}. Check that the three files "
                f"are complete, without blank lines, and from one fileset. {detail}".strip()
            ) from None

    def read_variants(self, sample_count: int) -> pd.DataFrame:
        with self._open_readers(sample_count) as (pvar, pgen):
            variant_count = pvar.get_variant_ct()
            check_dimensions(self.variant_path, variant_count=variant_count)
            rows = [_read_variant_fields(pvar, pgen, index) for index in range(variant_count)]
        filters = plink_text.read_pvar_filters(self.variant_path)
        variants = pd.DataFrame(rows, columns=VARIANT_FIELDS)
        return variants.assign(filter="" if filters is None else filters)

    def _can_have_dosages(self) -> bool:
        """Return false if the storage mode in the .pgen header can represent only hard calls."""
        with translate_read_errors(self.genotype_path), open(self.genotype_path, "rb") as file:
            header = file.read(12)
        # Modes 1 and 2 have two bits per genotype. In mode 0x10, dosages require 8-bit record
        # types, which bit 2 of the last byte declares.
        return header[2] > 2 and (header[2] != 0x10 or header[11] & 0x0C != 0)

    def read_blocks(
        self, start: int, stop: int, block_size: int, sample_count: int
    ) -> Iterator[GenotypeBlock]:
        with self._open_readers(sample_count) as (pvar, pgen):
            can_have_dosages = self._can_have_dosages()
            for block_start in range(start, stop, block_size):
                row_count = min(block_size, stop - block_start)
                genotypes = np.empty((row_count, sample_count), np.int8)
                pgen.read_range(block_start, block_start + row_count, genotypes)
                rounded_count = 0
                for row in range(row_count):
                    if pvar.get_allele_ct(block_start + row) > 2:
                        allele_indices = _read_allele_indices(pgen, block_start + row)
                        major_index = find_major_allele(allele_indices)
                        genotypes[row] = count_alternate_alleles(allele_indices, major_index)
                    elif can_have_dosages:
                        rounded_count += _round_dosages(pgen, block_start + row, genotypes[row])
                yield GenotypeBlock(convert_counts_to_call_genotype(genotypes), rounded_count)
