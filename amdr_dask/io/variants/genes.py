"""Assignment of variants to the gene intervals of a BED, GTF or GFF file."""

import logging
import re
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from amdr_dask.errors import InputError
from amdr_dask.io.chromosomes import decode_chromosomes, normalize_chromosome_name
from amdr_dask.io.delimited_text import NumberedRow, open_text, read_rows
from amdr_dask.io.identifiers import format_examples

logger = logging.getLogger(__name__)

# The GTF and GFF attributes that can contain the gene name, in order of precedence.
_GENE_NAME_PATTERNS = [
    re.compile(rf'(?:^|;)\s*{key}[ =]"?([^";]+)')
    for key in ("gene_name", "gene", "Name", "gene_id", "ID")
]
_GFF_FIELD_COUNT = 9
_NON_RECORD_PREFIXES = "#", "track", "browser"
_TRANSCRIPT_PATTERN = re.compile(r'(?:^|;)\s*(?:transcript_id|Parent)[ =]"?([^";]+)')
_MAX_INTRON_LENGTH = 1_500_000  # The longest human intron has about 1.2 Mb.
_MAX_TITLE_ROW_COUNT = 10


class _GeneInterval(NamedTuple):
    """A gene's interval; `start` and `end` are 1-based and inclusive."""

    chromosome: str
    start: int
    end: int
    gene: str


def read_genes(path: Path, variants: pd.DataFrame) -> list[tuple[str, ...]]:
    """Return, for each of `variants`, the sorted names of the genes in `path` that contain it."""
    positions = variants["pos"].to_numpy()
    if not positions.any():
        raise InputError(
            f"{path} cannot be used, because the genotypes have no positions. "
            "Provide them as PLINK or VCF files, or omit --genes."
        )
    variants_by_chromosome = {}
    for chromosome, indices in variants.groupby("chrom").indices.items():
        sorted_indices = indices[np.argsort(positions[indices], kind="stable")]
        variants_by_chromosome[chromosome] = sorted_indices, positions[sorted_indices]
    if _is_gff(path):
        intervals = _read_gff_intervals(path, variants_by_chromosome)
    else:
        intervals = _read_bed_intervals(path)
    if not intervals:
        raise InputError(f"{path} contains no genes. Provide a BED, GTF or GFF file.")

    names = [normalize_chromosome_name(name) for name in {gene.chromosome for gene in intervals}]
    decoded_names = dict(zip(names, decode_chromosomes(names), strict=True))
    variant_genes: list[tuple[str, ...]] = [()] * len(variants)
    for chromosome, start, end, gene in sorted(intervals, key=lambda interval: interval.gene):
        name = normalize_chromosome_name(chromosome)
        if name not in variants_by_chromosome:
            name = decoded_names[name]
        if name not in variants_by_chromosome:
            continue
        sorted_indices, sorted_positions = variants_by_chromosome[name]
        start_offset = sorted_positions.searchsorted(max(start, 1))  # position 0 means missing
        stop_offset = sorted_positions.searchsorted(end, "right")
        for index in sorted_indices[start_offset:stop_offset].tolist():
            if variant_genes[index][-1:] != (gene,):
                variant_genes[index] += (gene,)

    genic_variant_count = sum(map(bool, variant_genes))
    if not genic_variant_count:
        gene_chromosomes = dict.fromkeys(interval.chromosome for interval in intervals)
        raise InputError(
            f"No variant is in any of the {len(intervals):,} genes of {path}. The genes are on "
            f"{format_examples(gene_chromosomes)}, and the variants on "
            f"{format_examples(variants_by_chromosome)}. Check that both use the same genome build."
        )
    matched_gene_count = len({gene for genes in variant_genes for gene in genes})
    gene_count = len({interval.gene for interval in intervals})
    logger.info(
        f"{path}: {genic_variant_count:,} of {len(variants):,} variants are in "
        f"{matched_gene_count:,} genes; {gene_count - matched_gene_count:,} genes have no variant"
    )
    return variant_genes


def _read_gff_records(path: Path) -> Iterator[NumberedRow]:
    """Yield the fields of each record, skipping comments, track lines and a FASTA section."""
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if line.startswith("##FASTA"):
                return
            if line.strip() and not line.startswith(_NON_RECORD_PREFIXES):
                yield line_number, line.strip().split("\t")


def _is_gff(path: Path) -> bool:
    return Path(path).suffix.lower() != ".xlsx" and any(
        len(fields) == _GFF_FIELD_COUNT and not fields[1].isdecimal() and fields[3].isdecimal()
        for _, fields in islice(_read_gff_records(path), _MAX_TITLE_ROW_COUNT)
    )


def _read_gff_intervals(path: Path, variant_chromosomes: Container[str]) -> list[_GeneInterval]:
    """Return the gene records of a GTF or GFF file, or else the extent of each transcript.

    An accession that is not in `variant_chromosomes` is replaced with its chromosome name.
    """
    intervals: list[_GeneInterval] = []
    features_by_transcript: dict[tuple[str, ...], list[_GeneInterval]] = {}
    names_by_accession: dict[str, str] = {}
    for line_number, fields in _read_gff_records(path):
        if len(fields) < _GFF_FIELD_COUNT:
            raise InputError(
                f"{path}, line {line_number}: {len(fields)} tab-separated fields, and a GTF or GFF "
                f"record has {_GFF_FIELD_COUNT}. If the file is truncated, copy it again."
            )
        sequence, _, feature_type, start, end, _, strand, _, attributes, *_ = fields
        chromosome = names_by_accession.get(sequence, sequence)
        if feature_type == "region":
            # NCBI's unplaced scaffolds also have a chromosome attribute, with genome=genomic.
            name_match = re.search(r"(?:^|;)chromosome=([^;]+).*;genome=chromosome", attributes)
            if name_match and normalize_chromosome_name(sequence) not in variant_chromosomes:
                names_by_accession[sequence] = name_match[1]
        elif feature_type.endswith("gene"):
            gene = _find_gene_name(attributes)
            intervals.append(_parse_interval(path, line_number, chromosome, start, end, gene))
        elif not intervals and (gene := _find_gene_name(attributes)):
            transcript_match = _TRANSCRIPT_PATTERN.search(attributes)
            key = chromosome, strand, gene, transcript_match[1] if transcript_match else ""
            feature = _parse_interval(path, line_number, chromosome, start, end, gene)
            features_by_transcript.setdefault(key, []).append(feature)
    return intervals or [
        interval
        for features in features_by_transcript.values()
        for interval in _merge_features(features)
    ]


def _merge_features(features: list[_GeneInterval]) -> list[_GeneInterval]:
    """Join the `features` of one transcript across gaps of up to `_MAX_INTRON_LENGTH`."""
    intervals: list[_GeneInterval] = []
    for feature in sorted(features):
        if intervals and feature.start - intervals[-1].end <= _MAX_INTRON_LENGTH:
            intervals[-1] = intervals[-1]._replace(end=max(intervals[-1].end, feature.end))
        else:
            intervals.append(feature)
    return intervals


def _read_bed_intervals(path: Path) -> list[_GeneInterval]:
    """Return the intervals of a BED file, skipping any title and header above them."""
    intervals: list[_GeneInterval] = []
    for row_index, (line_number, cells) in enumerate(read_rows(path)):
        chromosome, start, end, gene = (cell.strip() for cell in [*cells, "", "", ""][:4])
        start, end = map(_remove_number_format, (start, end))
        is_title = not (intervals or start.isdecimal() or end.isdecimal())
        if chromosome.startswith(_NON_RECORD_PREFIXES) or (
            is_title and row_index < _MAX_TITLE_ROW_COUNT
        ):
            continue
        interval = _parse_interval(path, line_number, chromosome, start, end, gene)
        intervals.append(interval._replace(start=interval.start + 1))  # BED starts are 0-based
    return intervals


def _remove_number_format(text: str) -> str:
    """Return the digits of an integer that is written as 1,200, 1200.0 or 1e+05, or else `text`."""
    if re.fullmatch(r"\d{1,3}([,.'’\s]\d{3})+", text):
        return re.sub(r"\D", "", text)
    if re.fullmatch(r"\d+\.0{1,2}|\d(\.\d+)?[eE]\+?\d\d?", text):
        return f"{float(text):.0f}"
    return text


def _find_gene_name(attributes: str) -> str:
    """Return the gene name in the GTF or GFF field `attributes`, or "" if there is none."""
    for pattern in _GENE_NAME_PATTERNS:
        if name_match := pattern.search(attributes):
            return unquote(name_match[1])
    return ""


def _parse_interval(
    path: Path, line_number: int, chromosome: str, start: str, end: str, gene: str
) -> _GeneInterval:
    if not (start.isdecimal() and end.isdecimal() and int(start) <= int(end) and gene):
        raise InputError(
            f"{path}, line {line_number}: {format_examples([chromosome, start, end, gene])} is not "
            "a chromosome, a start, an end and a gene. Provide a BED file with gene names in its "
            "fourth column, or a GTF file."
        )
    return _GeneInterval(chromosome, int(start), int(end), gene)
