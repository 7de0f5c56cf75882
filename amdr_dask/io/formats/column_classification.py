"""Detection of the columns of a count table that are sample variables, such as 0/1 for smoker."""

import re
from collections import Counter

import numpy as np

from amdr_dask.array_types import BoolArray, Float64Array

# An rsID, a position, or the long number of an array probe or of a substitution such as C677T.
_VARIANT_NAME_PATTERN = re.compile(r"(?<![a-z])(rs|snp)_?\d|:\d|\d{3}", re.I)
# A word of a column name that denotes a diagnosis, an exposure or the study design.
_VARIABLE_WORD_PATTERN = re.compile(
    r"(is|has|ever|never|any)|(cases?|controls?|status|affected|outcome|event|dead|death|died)"
    r"|(disease|diagnos[a-z]+|history|severity|stage|grade|relapse|respon(se|der)|remission)"
    r"|(diabet[a-z]+|t[12]dm?|hypertensi[a-z]+|htn|obes[a-z]+|cancer|tumou?r|asthma|stroke)"
    r"|(chd|cvd|ckd|copd|dementia|depression|allergy|infect[a-z]+|pregnan[a-z]+|menopaus[a-z]+)"
    r"|((ex|non|ever|never)?smok[a-z]*|tobacco|alcohol|drink[a-z]*|expos(ed|ure)|vaccin[a-z]+)"
    r"|(treat[a-z]*|therapy|medicat[a-z]+|drug|statins?|aspirin|placebo|surgery|use|user)"
    r"|(sex|gender|male|female|age|bmi|race|ethnic[a-z]*|ancestry|education|married)"
    r"|(batch|plate|site|cent(er|re)|cohort|study|arm|group|flag|outlier|excluded?)"
)
_MIN_EXPECTED_COUNT = 5  # Of an absent genotype class, for its absence to be evidence.
_MIN_DEVIANT_CHI_SQUARE = 30  # p = 4e-8
MAX_TYPICAL_CHI_SQUARE = 3  # Of the median variant; its expected value is 0.45.


def _compute_expected_counts(genotype_counts: np.ndarray) -> Float64Array:
    """Return the Hardy-Weinberg expectation of `genotype_counts[column, 3]`."""
    totals = genotype_counts.sum(axis=1)
    frequencies = genotype_counts @ [0, 0.5, 1] / np.maximum(totals, 1)
    proportions = [(1 - frequencies) ** 2, 2 * frequencies * (1 - frequencies), frequencies**2]
    return np.transpose(proportions * totals)


def compute_equilibrium_chi_squares(genotype_counts: np.ndarray) -> Float64Array:
    """Return the chi-square of each row of `genotype_counts` against Hardy-Weinberg proportions."""
    expected_counts = _compute_expected_counts(genotype_counts)
    return ((genotype_counts - expected_counts) ** 2 / np.maximum(expected_counts, 1e-9)).sum(1)


def _compute_name_pattern(name: str) -> str:
    """Return `name` with each number replaced by "#", or its letter case if it has no number."""
    pattern = re.sub(r"\d+", "#", name)
    return pattern if pattern != name else "upper" if name.isupper() else "mixed"


def _has_variable_word(name: str) -> bool:
    """Return whether `name` has a known non-genetic word, as `is_case` and `everSmoked` do."""
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_VARIABLE_WORD_PATTERN.fullmatch, words))


def find_sample_variables(names: list[str], genotype_counts: np.ndarray) -> BoolArray:
    """Return the mask of the columns that are sample variables instead of variants.

    `genotype_counts[column, 3]` counts the values. The columns that have all three values define
    the pattern of the variants. A column whose name differs from that pattern is a variable if its
    counts are implausible as genotypes, or if the name is a known non-genetic one.
    """
    variable_mask = np.zeros(len(names), bool)
    reference_mask = (genotype_counts > 0).all(axis=1)
    if not reference_mask.any():
        return variable_mask
    patterns = np.array(list(map(_compute_name_pattern, names)), dtype=object)
    pattern_counts = Counter(patterns[reference_mask])
    reference_count = reference_mask.sum()
    numbered_count = sum(count for pattern, count in pattern_counts.items() if "#" in pattern)
    has_numbered_names = 2 * numbered_count > reference_count
    chi_squares = compute_equilibrium_chi_squares(genotype_counts)
    is_in_equilibrium = np.median(chi_squares[reference_mask]) < MAX_TYPICAL_CHI_SQUARE
    absent_counts = (_compute_expected_counts(genotype_counts) * (genotype_counts == 0)).sum(axis=1)
    known_mask = np.zeros(len(names), bool)
    for index, (name, pattern) in enumerate(zip(names, patterns, strict=True)):
        is_unnumbered = has_numbered_names and "#" not in pattern
        is_atypical = pattern not in pattern_counts and not _VARIANT_NAME_PATTERN.search(name)
        if "#" not in pattern or is_atypical:
            known_mask[index] = _has_variable_word(name)
        if reference_mask[index]:
            is_deviant = is_in_equilibrium and chi_squares[index] > _MIN_DEVIANT_CHI_SQUARE
            variable_mask[index] = is_unnumbered and pattern == "mixed" and is_deviant
        elif is_unnumbered or is_atypical:
            variable_mask[index] = absent_counts[index] >= _MIN_EXPECTED_COUNT
    # In a backcross, the markers have two values, and a column with three is the exception.
    if not has_numbered_names and 2 * variable_mask.sum() > len(names):
        variable_mask[:] = False
    return variable_mask | known_mask
