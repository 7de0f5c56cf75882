"""The orientations of a target variant that are consistent with a model's allele labels."""

from enum import StrEnum


class AlignmentOutcome(StrEnum):
    """The orientation of a target variant relative to the model, or why it is unusable."""

    MATCHED = "matched"
    SWAPPED = "swapped"
    STRAND = "strand"
    STRAND_SWAPPED = "strand_swapped"
    AMBIGUOUS = "ambiguous"
    MISMATCH = "mismatch"
    ABSENT = "absent"


SAME_STRAND_OUTCOMES = (AlignmentOutcome.MATCHED, AlignmentOutcome.SWAPPED)
OPPOSITE_STRAND_OUTCOMES = (AlignmentOutcome.STRAND, AlignmentOutcome.STRAND_SWAPPED)
SWAPPED_OUTCOMES = (AlignmentOutcome.SWAPPED, AlignmentOutcome.STRAND_SWAPPED)
USABLE_OUTCOMES = SAME_STRAND_OUTCOMES + OPPOSITE_STRAND_OUTCOMES

_COMPLEMENT_TABLE = str.maketrans("ACGT", "TGCA")

AllelePair = tuple[str, str]
"""`allele_0` and `allele_1`. "" is an unspecified allele, and "C,T" is either C or T."""


def split_alleles(*labels: str) -> set[str]:
    """Return the specified alleles of all `labels`, in upper case."""
    return set(",".join(labels).upper().split(",")) - {""}


def is_indel(alleles: AllelePair) -> bool:
    """Return whether both labels are specified, and have no sequence length in common."""
    lengths_0, lengths_1 = (
        {len(allele.strip("-")) for allele in split_alleles(label)} for label in alleles
    )
    return bool(lengths_0 and lengths_1) and lengths_0.isdisjoint(lengths_1)


def trim_common_suffix(allele_0: str, allele_1: str) -> AllelePair:
    """Return the alleles of one row of a split site, as `bcftools norm` shortens them."""
    while min(len(allele_0), len(allele_1)) > 1 and allele_0[-1] == allele_1[-1]:
        allele_0, allele_1 = allele_0[:-1], allele_1[:-1]
    return allele_0, allele_1


def list_orientations(
    model_alleles: AllelePair, target_alleles: AllelePair
) -> list[AlignmentOutcome]:
    """Return the `USABLE_OUTCOMES` that are consistent with both allele pairs, in that order."""
    if "".join(model_alleles).isupper() or "".join(target_alleles).isupper():
        model_alleles = _normalize_allele_case(model_alleles)
        target_alleles = _normalize_allele_case(target_alleles)
    flipped_alleles = flip_strand(target_alleles)
    oriented_pairs = target_alleles, target_alleles[::-1], flipped_alleles, flipped_alleles[::-1]
    compatible_pairs = {
        orientation: alleles
        for orientation, alleles in zip(USABLE_OUTCOMES, oriented_pairs, strict=True)
        if _is_compatible(model_alleles, alleles)
    }
    # At a multi-allelic site, equal labels take precedence over overlapping labels.
    exact_orientations = [
        orientation
        for orientation, alleles in compatible_pairs.items()
        if list(map(split_alleles, alleles)) == list(map(split_alleles, model_alleles))
    ]
    return exact_orientations or list(compatible_pairs)


def _normalize_allele_case(alleles: AllelePair) -> AllelePair:
    """Return `alleles` in upper case, unless only case distinguishes them, as in A and a."""
    allele_0, allele_1 = map(str.upper, alleles)
    return alleles if allele_0 == allele_1 else (allele_0, allele_1)


def flip_strand(alleles: AllelePair) -> AllelePair:
    """Return the reverse complement of each sequence in `alleles`."""
    allele_0, allele_1 = (
        ",".join(sequence.translate(_COMPLEMENT_TABLE)[::-1] for sequence in label.split(","))
        for label in alleles
    )
    return allele_0, allele_1


def _is_compatible(model_alleles: AllelePair, target_alleles: AllelePair) -> bool:
    """Return whether both pairs can denote the same alleles in the same order."""
    model_sets, target_sets = (
        [set(label.split(",")) - {""} for label in alleles]
        for alleles in (model_alleles, target_alleles)
    )
    if model_sets[0] & target_sets[1] or model_sets[1] & target_sets[0]:
        return False
    return all(
        model_set & target_set
        for model_set, target_set in zip(model_sets, target_sets, strict=True)
        if model_set and target_set
    )
