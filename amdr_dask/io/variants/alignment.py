"""Alignment of the variants and alleles of a target store to those of a fitted model."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from amdr_dask.array_types import (
    MISSING_GENOTYPE,
    BoolArray,
    Float64Array,
    GenotypeMatrix,
    Int8Array,
    Int64Array,
)
from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import format_examples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants import frequency_checks
from amdr_dask.io.variants.allele_labels import (
    OPPOSITE_STRAND_OUTCOMES,
    SAME_STRAND_OUTCOMES,
    SWAPPED_OUTCOMES,
    USABLE_OUTCOMES,
    AlignmentOutcome,
)
from amdr_dask.io.variants.model_matching import VariantMatch, match_variants

logger = logging.getLogger(__name__)

# Thresholds on the result of `compute_swap_evidence`.
MIN_DECISIVE_EVIDENCE = 3.5
MIN_AMBIGUOUS_EVIDENCE = 1.1
MAX_MULTIALLELIC_DISTANCE = 0.15
"""The limit on the transformed frequency difference of a site whose set of alleles differs."""
ALLELE_CODING_REMEDY = (
    "Specify --allele-coding same if the file has the strand of the training data (in a count "
    "table: counts the same alleles), or --allele-coding reversed if it has the opposite."
)


@dataclass(frozen=True)
class AlleleAlignment:
    """The target genotypes in the model's allele coding, by `[model variant, sample]`."""

    genotypes: GenotypeMatrix  # MISSING_GENOTYPE where the outcome is not in USABLE_OUTCOMES
    outcomes: np.ndarray  # the `AlignmentOutcome` value (a str) of each model variant


@dataclass(frozen=True)
class _TargetVariant:
    """A model variant with its match, which has at least one orientation and one call."""

    id: str
    frequency: float
    has_labels: bool  # False if neither the model nor the target specifies an allele
    match: VariantMatch
    genotypes: Int8Array
    genotype_counts: Int64Array

    @property
    def is_determined(self) -> bool:
        """Whether the allele labels determine which allele is counted."""
        return len({outcome in SWAPPED_OUTCOMES for outcome in self.match.orientations}) == 1

    @property
    def is_unlabeled(self) -> bool:
        """Whether the model or the target specifies no allele."""
        return self.match.orientations[:2] == SAME_STRAND_OUTCOMES

    @property
    def is_swapped_as_coded(self) -> bool:
        """Whether the target counts the model's allele_0, if it has the model's strand."""
        return self.match.orientations[0] in SWAPPED_OUTCOMES

    def get_orientation(self, is_swapped: bool | None) -> AlignmentOutcome:
        """Return the first orientation that agrees with `is_swapped`, or else `AMBIGUOUS`."""
        for outcome in self.match.orientations:
            if (outcome in SWAPPED_OUTCOMES) == is_swapped:
                return outcome
        return AlignmentOutcome.AMBIGUOUS

    def get_expected_frequency(self, outcome: AlignmentOutcome) -> float:
        """Return the model's frequency of the allele that the target counts under `outcome`."""
        return 1 - self.frequency if outcome in SWAPPED_OUTCOMES else self.frequency


def align_variants(
    model_variants: pd.DataFrame,
    store: GenotypeStore,
    sample_indices: Int64Array,
    exclusion_mask: BoolArray | None = None,
    allele_coding: str = "auto",
) -> AlleleAlignment:
    """Return the genotypes of `sample_indices` in `store`, aligned to `model_variants`.

    `model_variants` has the columns id, chrom, pos, allele_0, allele_1, frequency (of allele_1
    in the training data) and optionally source_id. The variants of `store` in `exclusion_mask`
    are never used. `allele_coding` "same" or "reversed" orients the variants whose labels do not.
    """
    target_variants = store.variants if exclusion_mask is None else store.variants[~exclusion_mask]
    matches = match_variants(model_variants, target_variants, store.origin)
    genotypes = _read_matched_genotypes(matches, store, sample_indices)
    genotype_counts = frequency_checks.count_genotypes(genotypes)
    targets = {
        index: _TargetVariant(
            variant["id"],
            variant["frequency"],
            any([variant["allele_0"], variant["allele_1"], *matches[index].alleles]),
            matches[index],
            genotypes[index],
            genotype_counts[index],
        )
        for index, variant in enumerate(model_variants.to_dict("records"))
        if genotype_counts[index, :3].any()
    }
    # This check comes first, because missing homozygotes shift the frequencies that follow.
    _check_missing_homozygotes(list(targets.values()), store.origin)
    outcomes = [
        AlignmentOutcome.ABSENT if match.orientations else match.failure for match in matches
    ]
    if allele_coding == "auto":
        orientations = _resolve_orientations(list(targets.values()), store.origin)
    else:
        orientations = [_apply_allele_coding(target, allele_coding) for target in targets.values()]
    for (index, target), outcome in zip(targets.items(), orientations, strict=True):
        outcomes[index] = _check_multiallelic_site(target, outcome)
        if outcomes[index] not in USABLE_OUTCOMES:
            genotypes[index] = MISSING_GENOTYPE
        elif outcome in SWAPPED_OUTCOMES:
            np.subtract(2, genotypes[index], out=genotypes[index], where=genotypes[index] >= 0)

    summary = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(outcomes).items())
    logger.info(f"The model's variants in {store.origin}: {summary}")
    return AlleleAlignment(genotypes, np.array([outcome.value for outcome in outcomes], object))


def _read_matched_genotypes(
    matches: list[VariantMatch], store: GenotypeStore, sample_indices: Int64Array
) -> GenotypeMatrix:
    """Return the counts of `alleles[1]` of each match; missing if it has no orientation."""
    usable_matches = {index: match for index, match in enumerate(matches) if match.orientations}
    store_indices = np.unique(
        [store_index for match in usable_matches.values() for store_index, _ in match.rows]
    ).astype(np.int64)
    store_genotypes = store.read_genotypes(store_indices, sample_indices)
    genotypes = np.full((len(matches), len(sample_indices)), MISSING_GENOTYPE, np.int8)
    for index, match in usable_matches.items():
        row_indices, is_reversed = map(np.array, zip(*match.rows, strict=True))
        rows = store_genotypes[store_indices.searchsorted(row_indices)]
        counts = np.where(is_reversed[:, None], 2 - rows, rows).sum(0, dtype=np.int8)
        genotypes[index] = np.where((rows < 0).any(0) | (counts > 2), MISSING_GENOTYPE, counts)
    return genotypes


def _check_missing_homozygotes(targets: list[_TargetVariant], origin: str) -> None:
    affected_ids = [
        target.id
        for target in targets
        if any(
            frequency_checks.has_missing_homozygotes(frequency, target.genotype_counts)
            for frequency in set(map(target.get_expected_frequency, target.match.orientations))
        )
    ]
    if affected_ids:
        raise InputError(
            f"In {origin}, the genotype frequencies of {format_examples(affected_ids)} contradict "
            "the model's: a homozygous genotype is written as missing. Merging variant-only VCFs "
            "writes ./. for 0/0. Call the samples jointly, or merge them with bcftools merge "
            "--missing-to-ref."
        )


def _apply_allele_coding(target: _TargetVariant, allele_coding: str) -> AlignmentOutcome:
    is_reversed = allele_coding == "reversed" and not target.is_determined
    return target.get_orientation(target.is_swapped_as_coded != is_reversed)


def _resolve_orientations(targets: list[_TargetVariant], origin: str) -> list[AlignmentOutcome]:
    """Return the orientation of each of `targets`, from its labels or else from frequencies.

    A palindromic variant (A/T, C/G), or a variant of two count tables, has a default orientation:
    as labeled. The frequencies of all such variants are pooled to test that default.
    """
    strands = [
        set(target.match.orientations)
        for target in targets
        if target.is_determined and not target.is_unlabeled
    ]
    has_strand_flips = any(outcomes <= set(OPPOSITE_STRAND_OUTCOMES) for outcomes in strands)
    is_strand_confirmed = any(outcomes <= set(SAME_STRAND_OUTCOMES) for outcomes in strands)
    outcomes, default_targets = [], {}
    for index, target in enumerate(targets):
        outcomes.append(target.match.orientations[0])
        if target.is_determined:
            continue
        if target.has_labels and target.is_unlabeled:
            outcomes[index] = _infer_orientation(target, expected_swap=False)
        elif target.has_labels and has_strand_flips:
            expected_swap = None if is_strand_confirmed else not target.is_swapped_as_coded
            outcomes[index] = _infer_orientation(target, expected_swap)
        else:
            default_targets[index] = target
    if default_targets:
        tested_outcomes = _test_default_orientations(
            list(default_targets.values()), is_strand_confirmed, origin
        )
        for index, outcome in zip(default_targets, tested_outcomes, strict=True):
            outcomes[index] = outcome
    return outcomes


def _infer_orientation(target: _TargetVariant, expected_swap: bool | None) -> AlignmentOutcome:
    """Return the orientation that the frequency of `target` indicates, or `AMBIGUOUS`.

    Unless that orientation agrees with `expected_swap`, it must be certain despite drift.
    """
    is_swapped = frequency_checks.infer_swap(target.frequency, target.genotype_counts)
    if is_swapped is None or is_swapped == expected_swap:
        return target.get_orientation(is_swapped)
    rejected_frequency = target.frequency if is_swapped else 1 - target.frequency
    is_certain = frequency_checks.is_swap_certain(
        np.array([rejected_frequency]), target.genotypes[None]
    )
    return target.get_orientation(is_swapped if is_certain else None)


def _test_default_orientations(
    targets: list[_TargetVariant], is_strand_confirmed: bool, origin: str
) -> list[AlignmentOutcome]:
    """Return the default orientation of all `targets`, the reverse of all, or `AMBIGUOUS`.

    `is_strand_confirmed` is True if the labels of another variant show the model's strand.
    """
    frequencies: Float64Array = np.array(
        [target.get_expected_frequency(target.match.orientations[0]) for target in targets]
    )
    genotype_counts = np.array([target.genotype_counts for target in targets])
    evidence = frequency_checks.compute_swap_evidence(frequencies, genotype_counts)
    is_reversed = False
    if not is_strand_confirmed:
        is_reversed = _infer_reversal(targets, frequencies, genotype_counts, evidence, origin)
    elif evidence >= MIN_DECISIVE_EVIDENCE:
        return [AlignmentOutcome.AMBIGUOUS] * len(targets)

    outcomes = []
    for target in targets:
        is_swapped = target.is_swapped_as_coded != is_reversed
        inferred_swap = frequency_checks.infer_swap(target.frequency, target.genotype_counts)
        is_conflict = inferred_swap == (not is_swapped)
        outcomes.append(target.get_orientation(None if is_conflict else is_swapped))
    return outcomes


def _infer_reversal(
    targets: list[_TargetVariant],
    frequencies: Float64Array,
    genotype_counts: Int64Array,
    evidence: float,
    origin: str,
) -> bool:
    """Return whether all `targets` are reversed. Raise InputError if that is ambiguous.

    `frequencies` are expected under the default orientation, and `evidence` is against it.
    """
    variant_ids = format_examples(target.id for target in targets)
    if evidence <= -MIN_DECISIVE_EVIDENCE:
        return False
    is_consistent = frequency_checks.are_frequencies_consistent(frequencies, genotype_counts)
    # Near a frequency of 0.5, sampling error alone often gives weak evidence for reversal.
    if evidence >= (MIN_DECISIVE_EVIDENCE if is_consistent else MIN_AMBIGUOUS_EVIDENCE):
        genotypes = np.array([target.genotypes for target in targets])
        if frequency_checks.is_swap_certain(frequencies, genotypes):
            logger.warning(
                f"The pooled allele frequencies show that {origin} is on the other strand, or "
                f"counts the other allele, so these variants were reversed: {variant_ids}."
            )
            return True
        cause = "the reversed coding fits the frequencies better, but ancestry can also cause that"
    elif any(target.has_labels for target in targets):
        cause = (
            "A/T and C/G variants read the same on both strands, and the frequencies do not "
            "distinguish the strands (near 0.5, few samples, or another ancestry)"
        )
    elif evidence <= -MIN_AMBIGUOUS_EVIDENCE:
        return False
    elif is_consistent:
        logger.warning(
            f"Neither the allele labels nor the frequencies confirm that {origin} counts the "
            f"model's alleles at {variant_ids}. These variants are used as coded."
        )
        return False
    else:
        cause = "no alleles are named, and the frequencies fit neither coding"
    raise InputError(
        f"The allele coding of {origin} is ambiguous at {variant_ids}: {cause}. "
        f"{ALLELE_CODING_REMEDY}"
    )


def _check_multiallelic_site(target: _TargetVariant, outcome: AlignmentOutcome) -> AlignmentOutcome:
    """Return `outcome`, or `MISMATCH` if the alleles that only one cohort lists are common."""
    is_mismatch = target.match.has_other_alleles and frequency_checks.find_frequency_differences(
        np.array(target.get_expected_frequency(outcome)),
        target.genotype_counts,
        MAX_MULTIALLELIC_DISTANCE,
    )
    return AlignmentOutcome.MISMATCH if is_mismatch and outcome in USABLE_OUTCOMES else outcome
