"""Parsers for the genotype encodings of a table cell: allele letters, VCF GT and allele counts."""

import re
from enum import StrEnum

from amdr_dask.io.delimited_text import MISSING_VALUE_TOKENS

Alleles = tuple[str, ...]
"""The alleles of one genotype; empty if the genotype is missing."""

DELETION_ALLELE = "-"
_ALLELES_BY_WORD = {"ins": "I", "del": "D"}
_GENOTYPES_BY_COUNT = ("0", "0"), ("0", "1"), ("1", "1")
_MISSING_PATTERN = re.compile(r"-[19]([.,]0*)?|00|[-.N?][/|: ]?[-.N?]|0 0")
_COUNT_PATTERN = re.compile(r"([012])([.,]0*)?")
_CENTERED_COUNT_PATTERN = re.compile(r"(-1|-?0|\+?1)([.,]0*)?")
_ALLELE_PATTERN = r"([ACGT]+|[IDB0N.+-]|ins|del|wt|mut)"
_LETTERS_PATTERN = re.compile(
    rf"([ACGTIDB0N.-])[/|:_ ]?([ACGTIDB0N.-])|{_ALLELE_PATTERN}[/|]{_ALLELE_PATTERN}", re.I
)
_GT_PATTERN = re.compile(r"([\d.])[/|]([\d.])")


def is_missing_genotype(token: str) -> bool:
    return token.lower() in MISSING_VALUE_TOKENS or _MISSING_PATTERN.fullmatch(token) is not None


def _parse_count(token: str) -> Alleles | None:
    match = _COUNT_PATTERN.fullmatch(token)
    return match and _GENOTYPES_BY_COUNT[int(match[1])]


def _parse_centered_count(token: str) -> Alleles | None:
    match = _CENTERED_COUNT_PATTERN.fullmatch(token)
    return match and _GENOTYPES_BY_COUNT[int(match[1]) + 1]


def split_alleles(token: str) -> Alleles | None:
    """Return the two alleles of a genotype in letters, including any placeholder such as "0"."""
    if not (match := _LETTERS_PATTERN.fullmatch(token)):
        return None
    return tuple(_ALLELES_BY_WORD.get(name.lower(), name) for name in match.groups() if name)


def _parse_letters(token: str) -> Alleles | None:
    if token in ("A", "C", "G", "T"):
        return (token,)
    alleles = split_alleles(token)
    return () if alleles and set(alleles) & set("0Nn.-") else alleles


def _parse_gt(token: str) -> Alleles | None:
    match = _GT_PATTERN.fullmatch(token)
    return match and (() if "." in token else match.groups())


class GenotypeEncoding(StrEnum):
    """An encoding, whose value is its name in messages. Detection prefers the first in a tie."""

    LETTERS = "letters"
    VCF_GT = "0/1 pairs"
    COUNTS = "counts of 0, 1 or 2"
    CENTERED_COUNTS = "centered counts of -1, 0 or 1"

    def parse_genotype(self, token: str) -> Alleles | None:
        """Return the alleles of `token`, or None if it is invalid in this encoding."""
        return _PARSERS[self](token)


_PARSERS = {
    GenotypeEncoding.LETTERS: _parse_letters,
    GenotypeEncoding.VCF_GT: _parse_gt,
    GenotypeEncoding.COUNTS: _parse_count,
    GenotypeEncoding.CENTERED_COUNTS: _parse_centered_count,
}
