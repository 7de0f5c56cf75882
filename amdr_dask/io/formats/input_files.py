"""Fingerprinting and merging of input files, shared by the file-based formats."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import pandas as pd

from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import translate_read_errors
from amdr_dask.io.identifiers import check_dimensions, normalize_variants
from amdr_dask.io.store_reader import FORMAT_VERSION
from amdr_dask.storage import fingerprint_files, hash_values

# Increment when the same input file gives a different store, so that no earlier store is reused.
READER_VERSION = 2


class FileWithSamples(Protocol):
    """One file or fileset of an input that is split by variant, such as by chromosome."""

    @property
    def sample_path(self) -> Path:
        """The file that contains the sample IDs."""

    def read_samples(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the `fid` and `iid` of each sample, and the other sample columns."""


def format_origin(paths: Sequence[Path]) -> str:
    """Return the name of the first of `paths`, followed by the number of other paths."""
    return paths[0].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def fingerprint_input_files(
    origin: str, paths: Iterable[Path], reserved_columns: tuple[str, ...] = ()
) -> str:
    """Return a digest of the versions, `reserved_columns` and the files at `paths`."""
    with translate_read_errors(Path(origin)):
        return hash_values(
            [FORMAT_VERSION, READER_VERSION, reserved_columns, fingerprint_files(paths)]
        )


def read_common_samples(files: Sequence[FileWithSamples]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the samples and sample columns, which must be identical in all `files`."""
    first_file, *other_files = files
    samples, sample_columns = first_file.read_samples()
    for file in other_files:
        other_samples, other_columns = file.read_samples()
        if not other_samples.equals(samples):
            raise InputError(
                f"{file.sample_path} ({len(other_samples):,} samples) and {first_file.sample_path} "
                f"({len(samples):,}) do not list the same samples in the same order. Align them "
                "with plink2 --keep and --indiv-sort, or with bcftools view -S."
            )
        if not other_columns.equals(sample_columns):
            raise InputError(
                f"{file.sample_path} and {first_file.sample_path} differ in sex or phenotype. "
                "Replace the incorrect files with copies of the correct one."
            )
    return samples, sample_columns


def concatenate_variants(
    origin: str, frames: list[pd.DataFrame], autosome_count: int | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the normalized concatenation of the variant `frames`, and the notes to log.

    `autosome_count` is None if the files do not declare it.
    """
    check_dimensions(origin, variant_count=sum(map(len, frames)))
    return normalize_variants(pd.concat(frames), autosome_count)


def describe_rounded_dosages(origin: str, rounded_count: int) -> list[str]:
    """Return the warning for `rounded_count` dosages without a hard call, unless it is 0."""
    warning = (
        f"{origin}: {rounded_count:,} dosages have no hard call, and are read as the nearest "
        "genotype. To treat them as missing, run plink2 --make-pgen erase-dosage with a "
        "--hard-call-threshold."
    )
    return [warning] if rounded_count else []
