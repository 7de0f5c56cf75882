"""Inspection of the lines of a text VCF, for the cases that htslib does not report safely."""

import gzip
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

from amdr_dask.io.delimited_text import translate_read_errors

_FIXED_FIELD_COUNT = 9
_GT_PATTERN = re.compile(r"(\d+|\.)([/|](\d+|\.))*")


def _read_lines(path: Path) -> Iterator[bytes]:
    with translate_read_errors(path):
        with open(path, "rb") as file:
            open_file = gzip.open if file.read(2) == b"\x1f\x8b" else open
        with open_file(path, "rb") as file:
            yield from file


def _read_record_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the number and the bytes of each line that is a record. A BCF file has none."""
    for line_number, line in enumerate(_read_lines(path), 1):
        if line_number == 1 and line.startswith(b"BCF"):
            return
        if not line.startswith(b"#") and not line.isspace():
            yield line_number, line


def read_header_text(path: Path) -> str:
    """Return the lines above #CHROM, including PLINK's ##chrSet, which htslib discards."""
    lines = takewhile(lambda line: not line.startswith(b"#CHROM"), _read_lines(path))
    return b"".join(lines).decode(errors="replace")


def read_contig_names(path: Path) -> list[str]:
    """Return the distinct values of the CHROM field."""
    names = dict.fromkeys(line[:256].split(b"\t")[0] for _, line in _read_record_lines(path))
    return [name.decode(errors="replace").strip("\r\n") for name in names]


def has_record_count(path: Path, record_count: int) -> bool:
    """Return whether `path` is text with `record_count` records, and at least one."""
    return 0 < record_count == sum(1 for _ in _read_record_lines(path))


def describe_malformed_record(path: Path, record_index: int, sample_ids: list[str]) -> str:
    """Return the cause and the remedy for the record that htslib cannot parse."""
    for line_number, line in islice(_read_record_lines(path), record_index, record_index + 1):
        fields = line.decode(errors="replace").rstrip("\r\n").split("\t")
        location = f"Line {line_number:,} ({':'.join(fields[:2])[:60]})"
        expected_count = _FIXED_FIELD_COUNT + len(sample_ids)
        if len(fields) != expected_count:
            return (
                f"{location} has {len(fields):,} tab-separated fields, and the header has "
                f"{expected_count:,}. If the file is truncated, copy it again."
            )
        if not fields[_FIXED_FIELD_COUNT - 1].startswith("GT"):
            break
        for sample_id, cell in zip(sample_ids, fields[_FIXED_FIELD_COUNT:], strict=True):
            genotype = cell.split(":")[0]
            if _GT_PATTERN.fullmatch(genotype):
                continue
            description = f"{location} has the genotype {genotype[:40]!r} for sample {sample_id!r}"
            if genotype.startswith(("|", "/")):
                return (
                    f"{description}, with the leading phase indicator of VCF 4.4, which the "
                    "installed htslib does not support. Remove the indicators from the "
                    r"uncompressed file with: sed -E '/^#/!s/\t[|/]/\t/g'"
                )
            return (
                f"{description}. Write allele indices such as 0/1, or ./. for a missing genotype. "
                "If the file is truncated, copy it again."
            )
    return "It is truncated, or has an empty or malformed line. Run bcftools view for details."
