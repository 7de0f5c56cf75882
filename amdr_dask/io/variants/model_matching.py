"""Selection of the rows of a target store that represent each variant of a fitted model."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from amdr_dask.io.chromosomes import normalize_chromosome_name
from amdr_dask.io.variants.allele_labels import (
    OPPOSITE_STRAND_OUTCOMES,
    SAME_STRAND_OUTCOMES,
    AlignmentOutcome,
    AllelePair,
    flip_strand,
    is_indel,
    list_orientations,
    split_alleles,
    trim_common_suffix,
)

logger = logging.getLogger(__name__)

MAX_MOVED_FRACTION = 0.1
"""The builds differ if a larger fraction of the variants found by ID has another position."""
MAX_INDEL_SHIFT = 50
"""Base pairs by which two representations of one indel can differ within a build."""

VariantRow = Any
"""One element of `DataFrame.itertuples()` of a variant table."""


class VariantMatch(NamedTuple):
    """The target rows of one model variant, and the orientations that their labels allow."""

    rows: tuple[tuple[int, bool], ...] = ()
    """Each row's store index, and whether its `allele_0` is counted. A split site has several."""
    alleles: AllelePair = ("", "")
    """The labels of the sum of `rows`."""
    orientations: tuple[AlignmentOutcome, ...] = ()
    failure: AlignmentOutcome = AlignmentOutcome.ABSENT
    """The outcome if `orientations` is empty."""
    has_other_alleles: bool = False
    """Whether the target site lacks an allele of the model, or counts an additional one."""


def match_variants(
    model_variants: pd.DataFrame, target_variants: pd.DataFrame, origin: str
) -> list[VariantMatch]:
    """Return the best match for each of `model_variants`, by ID or else by position.

    Positions are ignored if the IDs show that `target_variants` are on another genome build.
    """
    variants = list(model_variants.itertuples())
    model_ids = set().union(*map(_get_ids, variants))
    id_mask = target_variants["id"].isin(model_ids) | target_variants["source_id"].isin(model_ids)
    positions = {*model_variants["pos"], *target_variants["pos"][id_mask]} - {0}
    targets_by_id, targets_by_site = defaultdict(list), defaultdict(list)
    for target in target_variants[id_mask | target_variants["pos"].isin(positions)].itertuples():
        for variant_id in _get_ids(target):
            targets_by_id[variant_id].append(target)
        if target.pos > 0 and target.chrom:
            targets_by_site[target.chrom, target.pos].append(target)

    named_targets = [
        [
            target
            for variant_id in _get_ids(variant)
            for target in targets_by_id[variant_id]
            if not _is_position_id(variant_id, variant, target)
        ]
        for variant in variants
    ]
    is_same_build = _check_genome_build(variants, named_targets, origin)
    matches = []
    for variant, targets in zip(variants, named_targets, strict=True):
        candidates = [(target, True) for target in targets]
        if is_same_build:
            site = normalize_chromosome_name(variant.chrom), variant.pos
            candidates += [(target, False) for target in targets_by_site[site]]
            # An ID such as 1:1000:CT:C distinguishes the indels of a site, and 1:1000 does not.
            candidates += [
                (target, not variant.id[-1:].isdecimal()) for target in targets_by_id[variant.id]
            ]
        ranked_matches = [
            _rank_match(variant, match, target, is_id_match)
            for target, is_id_match in candidates
            for match in _list_matches(
                variant, target, targets_by_site[target.chrom, target.pos] or [target], is_id_match
            )
        ]
        matches.append(
            max(ranked_matches, key=lambda item: item[0], default=((), VariantMatch()))[1]
        )
    return matches


def _get_ids(variant: VariantRow) -> list[str]:
    """Return the unique ID of `variant`, and the ID in its file if that differs."""
    source_id = getattr(variant, "source_id", "")
    return [variant.id] if source_id in ("", ".", variant.id) else [variant.id, source_id]


def _is_position_id(variant_id: str, variant: VariantRow, target: VariantRow) -> bool:
    """Return whether the common `variant_id` only repeats the position of both variants."""
    return target.pos == variant.pos > 0 and bool(
        re.search(rf"[:_-]{variant.pos}(?!\d)", variant_id)
    )


def _check_genome_build(
    variants: list[VariantRow], named_targets: list[list[VariantRow]], origin: str
) -> bool:
    """Return False if the targets found by ID show that `origin` is on another genome build."""
    moved_flags = []
    for variant, targets in zip(variants, named_targets, strict=True):
        shifts = [abs(target.pos - variant.pos) for target in targets if target.pos > 0]
        if shifts and variant.pos > 0:
            tolerance = MAX_INDEL_SHIFT if is_indel((variant.allele_0, variant.allele_1)) else 0
            moved_flags.append(min(shifts) > tolerance)
    if sum(moved_flags) <= MAX_MOVED_FRACTION * len(moved_flags):
        return True
    logger.warning(
        f"{origin} is on another genome build than the model: {sum(moved_flags):,} of the "
        f"{len(moved_flags):,} variants found by ID have another position. Variants are matched "
        "by ID only."
    )
    return False


def _list_matches(
    variant: VariantRow, target: VariantRow, site_rows: list[VariantRow], is_id_match: bool
) -> Iterator[VariantMatch]:
    """Yield the match of `target` alone and, for a split site, of its joined `site_rows`."""
    model_alleles = variant.allele_0, variant.allele_1
    target_alleles = target.allele_0, target.allele_1
    site_alleles = split_alleles(*(f"{row.allele_0},{row.allele_1}" for row in site_rows))
    # A model variant has a source ID if that ID denoted several variants of the training data.
    is_identified = is_id_match and (target.id == variant.id or len(_get_ids(variant)) == 1)
    for rows, alleles in (
        (((target.Index, False),), target_alleles),
        *_join_split_rows(model_alleles, site_rows),
    ):
        orientations = tuple(list_orientations(model_alleles, alleles))
        failure = AlignmentOutcome.MISMATCH
        if orientations and is_indel(model_alleles) and not is_identified:
            # The deletion CT>C and the insertion C>CT at one position are different variants.
            orientations = tuple({AlignmentOutcome.MATCHED} & set(orientations))
            failure = AlignmentOutcome.AMBIGUOUS
        match = VariantMatch(rows, alleles, orientations, failure)
        yield match._replace(
            has_other_alleles=_has_other_alleles(model_alleles, match, site_alleles)
        )


def _join_split_rows(
    model_alleles: AllelePair, site_rows: list[VariantRow]
) -> Iterator[tuple[tuple[tuple[int, bool], ...], AllelePair]]:
    """Yield, for each strand, the `site_rows` that each count one of several model alleles."""
    if "," not in model_alleles[1]:
        return
    index_by_alleles = {
        (row.allele_0.upper(), row.allele_1.upper()): row.Index for row in site_rows
    }
    strand_alleles = model_alleles[0].upper(), model_alleles[1].upper()
    for baseline, counted_label in strand_alleles, flip_strand(strand_alleles):
        rows = {}
        for allele in counted_label.split(","):
            pair = trim_common_suffix(baseline, allele)
            if pair in index_by_alleles:
                rows[allele] = index_by_alleles[pair], False
            elif pair[::-1] in index_by_alleles and not is_indel(pair):
                rows[allele] = index_by_alleles[pair[::-1]], True
        if len(rows) > 1:
            yield tuple(rows.values()), (baseline, ",".join(rows))


def _has_other_alleles(
    model_alleles: AllelePair, match: VariantMatch, site_alleles: set[str]
) -> bool:
    """Return whether a multi-allelic `match` may count other alleles than the model does."""
    is_multiallelic = "," in model_alleles[1] + match.alleles[1]
    if not (match.orientations and is_multiallelic and all(model_alleles + match.alleles)):
        return False
    if match.orientations[0] in OPPOSITE_STRAND_OUTCOMES:
        model_alleles = flip_strand(model_alleles)
    model_set, match_set = split_alleles(*model_alleles), split_alleles(*match.alleles)
    if split_alleles(match.alleles[0]) == split_alleles(model_alleles[1]):
        return False  # The target counts all but the model's single counted allele.
    return not match_set <= model_set <= site_alleles | match_set


def _rank_match(
    variant: VariantRow, match: VariantMatch, target: VariantRow, is_id_match: bool
) -> tuple[tuple[int, ...], VariantMatch]:
    """Return the priority of `match` among the matches of `variant`, and `match`."""
    priority = (
        bool(match.orientations),
        is_id_match,
        len(match.rows),
        not set(match.orientations).isdisjoint(SAME_STRAND_OUTCOMES),
        AlignmentOutcome.MATCHED in match.orientations,
        target.id == variant.id,
        target.pos == variant.pos,
        match.failure is AlignmentOutcome.AMBIGUOUS,
    )
    return priority, match
