"""Detection of the letter columns in which "-" is a deletion allele, and not a missing allele."""

import re
from pathlib import Path

import numpy as np

from amdr_dask.array_types import Int32Array
from amdr_dask.errors import InputError
from amdr_dask.io.formats.genotype_encodings import DELETION_ALLELE, Alleles, split_alleles

_MAX_PARTIAL_CALL_FRACTION = 0.1


def _parse_alleles(token: str) -> Alleles:
    """Return the alleles of `token`, or none if it has a placeholder other than "-"."""
    alleles = split_alleles(token) or ()
    return () if set(alleles) & set("0Nn.") else alleles


def _find_separator(token: str) -> str:
    return re.sub(r"[^/|:_ ]", "", token)


def find_deletion_genotypes(
    path: Path, column_names: list[str], tokens: list[str], token_counts: Int32Array
) -> dict[int, dict[int, Alleles]]:
    """Return, by column index and then by code, the genotypes that contain a deletion.

    A column is an indel if it has heterozygotes such as "A/-" and no second allele in letters. The
    token "-/-" with the same separator is then homozygous.
    """
    alleles_by_code = list(map(_parse_alleles, tokens))
    deletion_counts = np.array([alleles.count(DELETION_ALLELE) for alleles in alleles_by_code])
    token_counts = token_counts[:, : len(tokens)]
    heterozygote_counts = token_counts @ (deletion_counts == 1)
    indel_indices, has_partial_calls = [], False
    for index in np.flatnonzero(heterozygote_counts).tolist():
        codes = np.flatnonzero(token_counts[index])
        alleles = {allele.upper() for code in codes for allele in alleles_by_code[code]}
        if len(alleles - {DELETION_ALLELE}) == 1:
            indel_indices.append(index)
        else:
            has_partial_calls = True
    if has_partial_calls:
        fractions = heterozygote_counts / np.maximum(token_counts.sum(axis=1), 1)
        indel_indices = [i for i in indel_indices if fractions[i] > _MAX_PARTIAL_CALL_FRACTION]

    genotypes: dict[int, dict[int, Alleles]] = {}
    for index in indel_indices:
        codes = np.flatnonzero(token_counts[index] * deletion_counts)
        separators = {_find_separator(tokens[code]) for code in codes if deletion_counts[code] == 1}
        genotypes[index] = {
            code: alleles_by_code[code]
            for code in codes.tolist()
            if _find_separator(tokens[code]) in separators
        }
    # A column with two alleles in letters has no deletion allele.
    is_heterozygous = [len({*alleles} - {DELETION_ALLELE}) == 2 for alleles in alleles_by_code]
    substitution_mask = token_counts @ np.array(is_heterozygous, bool) > 0
    for index, column_genotypes in genotypes.items():
        for code in column_genotypes:
            other_indices = np.flatnonzero(substitution_mask & (token_counts[:, code] > 0))
            if deletion_counts[code] == 2 and len(other_indices):
                raise InputError(
                    f"{path}: {tokens[code]!r} is a missing genotype in column "
                    f"{column_names[other_indices[0]]!r}, and can be a homozygous deletion in "
                    f"column {column_names[index]!r}. Write NA for each missing genotype."
                )
    return genotypes
