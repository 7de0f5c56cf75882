"""Detection of the genotype encoding of a table, and of the alleles of each variant column."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from amdr_dask.array_types import MISSING_GENOTYPE, BoolArray, Float64Array, Int8Array, Int32Array
from amdr_dask.errors import InputError
from amdr_dask.io.formats.column_classification import (
    MAX_TYPICAL_CHI_SQUARE,
    compute_equilibrium_chi_squares,
)
from amdr_dask.io.formats.genotype_encodings import Alleles, GenotypeEncoding, is_missing_genotype

MIN_VALID_FRACTION = 0.9  # Of a column's non-missing cells, for the column to be a variant.
_MAX_MISSING_FRACTION = 0.1  # Of a table of -1, 0 and 1, for -1 to be a missing value.


@dataclass(frozen=True)
class EncodingMatch:
    """The result of parsing a table with one `encoding`."""

    encoding: GenotypeEncoding
    alleles_by_code: list[Alleles | None]  # None if the token is invalid in this encoding.
    valid_fractions: Float64Array  # Per column, of its non-missing cells; 0 for non-candidates.
    score: int  # The number of columns that are evidence for this encoding.


def _match_encoding(
    encoding: GenotypeEncoding,
    tokens: list[str],
    token_counts: Int32Array,
    candidate_mask: BoolArray,
) -> EncodingMatch:
    alleles_by_code = [
        () if alleles is None and is_missing_genotype(token) else alleles
        for token, alleles in zip(tokens, map(encoding.parse_genotype, tokens), strict=True)
    ]
    alleles_by_code.append(None)  # The last entry of token_counts counts literals.
    valid_counts = token_counts @ np.array([bool(alleles) for alleles in alleles_by_code])
    invalid_counts = token_counts @ np.array([alleles is None for alleles in alleles_by_code])
    diploid_codes = np.array([len(alleles or ()) == 2 for alleles in alleles_by_code])
    has_diploid = token_counts @ diploid_codes > 0
    present_counts = valid_counts + invalid_counts
    # Single letters are haploid genotypes only in a column that also has diploid ones: a column
    # of only T and C may be a group label.
    valid_fractions = np.where(
        has_diploid, valid_counts / np.maximum(present_counts, 1), present_counts == 0
    )
    evidence_mask = candidate_mask & (valid_fractions >= MIN_VALID_FRACTION) & has_diploid
    if encoding is GenotypeEncoding.COUNTS:
        # A column with only two of the three counts is equally likely to be a binary variable.
        for expected_alleles in map(encoding.parse_genotype, "012"):
            code_mask = np.array([alleles == expected_alleles for alleles in alleles_by_code])
            evidence_mask &= token_counts @ code_mask > 0
    # If no encoding has evidence, COUNTS is the default.
    score = int(evidence_mask.sum()) or (0 if encoding is GenotypeEncoding.COUNTS else -1)
    return EncodingMatch(encoding, alleles_by_code, valid_fractions * candidate_mask, score)


def count_genotypes(match: EncodingMatch, token_counts: Int32Array) -> np.ndarray:
    """Return the counts of the three genotypes by `[column, genotype]`, for a numeric encoding."""
    genotypes = _convert_alleles_to_counts(
        [alleles or () for alleles in match.alleles_by_code], "0"
    )
    return token_counts @ (np.array(genotypes)[:, None] == np.arange(3))


def _is_centered(
    path: Path, match: EncodingMatch, token_counts: Int32Array, count_column_count: int
) -> bool:
    """Return whether -1 is a genotype, as in the centered `match`, and not a missing value.

    `count_column_count` is the number of columns that have each of 0, 1 and 2.
    """
    token_counts = token_counts[match.valid_fractions == 1]
    genotype_counts = count_genotypes(match, token_counts)
    column_mask = (genotype_counts[:, 0] > 0) & (genotype_counts[:, 1:].sum(axis=1) > 0)
    if column_mask.sum() <= 4 * count_column_count:
        return False
    genotype_counts, token_counts = genotype_counts[column_mask], token_counts[column_mask]
    fractions = genotype_counts.sum(axis=0) / genotype_counts.sum()
    has_other_missing_token = genotype_counts.sum() < token_counts.sum()
    is_inbred = fractions[1] < _MAX_MISSING_FRACTION < fractions[0]
    # Missing values with a constant rate would not fit the genotype proportions of each variant.
    chi_square = np.median(compute_equilibrium_chi_squares(genotype_counts))
    if has_other_missing_token or is_inbred or chi_square < MAX_TYPICAL_CHI_SQUARE:
        return True
    if fractions[0] > _MAX_MISSING_FRACTION:
        raise InputError(
            f"{path} has the genotypes -1, 0 and 1, and {fractions[0]:.0%} of them are -1, which "
            "can be a homozygote or a missing value. Recode -1/0/1 as 0/1/2, or write NA for a "
            "missing genotype."
        )
    return False


def detect_encoding(
    path: Path, tokens: list[str], token_counts: Int32Array, candidate_mask: BoolArray
) -> EncodingMatch:
    """Return the encoding with the highest score over the columns in `candidate_mask`."""
    matches = {
        encoding: _match_encoding(encoding, tokens, token_counts, candidate_mask)
        for encoding in GenotypeEncoding
    }
    centered_match = matches.pop(GenotypeEncoding.CENTERED_COUNTS)
    match = max(matches.values(), key=lambda match: match.score)
    if match.encoding is GenotypeEncoding.COUNTS and _is_centered(
        path, centered_match, token_counts, match.score
    ):
        return centered_match
    return match


def _rank_alleles(
    genotypes: list[Alleles], genotype_counts: Int32Array
) -> tuple[list[Alleles], list[str]]:
    """Return one variant's case-normalized `genotypes`, and its alleles by descending frequency."""
    # With the genotypes AA, Aa and aa, letter case distinguishes alleles. Otherwise it is ignored.
    if not any(len(set(alleles)) > len(set(map(str.upper, alleles))) for alleles in genotypes):
        genotypes = [tuple(map(str.upper, alleles)) for alleles in genotypes]
    allele_counts: dict[str, int] = {}
    for alleles, count in zip(genotypes, genotype_counts.tolist(), strict=True):
        for allele in alleles:
            allele_counts[allele] = allele_counts.get(allele, 0) + count
    return genotypes, sorted(allele_counts, key=lambda allele: (-allele_counts[allele], allele))


def _convert_alleles_to_counts(genotypes: list[Alleles], baseline_allele: str) -> list[int]:
    return [
        (alleles[0] != baseline_allele) + (alleles[-1] != baseline_allele)
        if alleles
        else MISSING_GENOTYPE
        for alleles in genotypes
    ]


def build_genotype_lookup(
    match: EncodingMatch,
    token_counts: Int32Array,
    deletion_genotypes: dict[int, dict[int, Alleles]],
) -> tuple[Int8Array, list[tuple[str, str]]]:
    """Return the allele count by `[variant, code]`, and the two allele labels of each variant.

    `token_counts` has one row per variant column. `deletion_genotypes` overrides the alleles of
    `match`, by row and code.
    """
    alleles_by_code = [alleles or () for alleles in match.alleles_by_code]
    default_counts = np.array(_convert_alleles_to_counts(alleles_by_code, "0"), np.int8)
    code_to_genotype = np.tile(default_counts, (len(token_counts), 1))
    allele_labels = [("", "")] * len(token_counts)
    uses_letters = match.encoding is GenotypeEncoding.LETTERS
    if uses_letters or any(set(alleles) - {"0", "1"} for alleles in alleles_by_code):
        for row, codes in enumerate(map(np.flatnonzero, token_counts)):
            overrides = deletion_genotypes.get(row, {})
            genotypes, alleles = _rank_alleles(
                [overrides.get(code, alleles_by_code[code]) for code in codes],
                token_counts[row, codes],
            )
            if alleles and (uses_letters or len(alleles) > 2 or max(alleles) > "1"):
                code_to_genotype[row, codes] = _convert_alleles_to_counts(genotypes, alleles[0])
                if uses_letters:
                    allele_labels[row] = alleles[0], ",".join(sorted(alleles[1:]))
    return code_to_genotype, allele_labels
