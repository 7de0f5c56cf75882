"""Random studies, the screening bound in NumPy, and the comparison of a scan's hits with it."""

import numpy as np
from layout import MISSING, Study

# The boundaries of one-dimensional k-means on a standard normal residual, by group count.
GROUP_BOUNDARIES = {2: [0.0], 8: [-1.748, -1.05, -0.501, 0.0, 0.501, 1.05, 1.748]}


def simulate_study(
    rng: np.random.Generator, size: tuple[int, int], group_count: int, missing_rate: float
) -> Study:
    """Return a null study of `size` (variants, samples), with allele frequencies of 1% to 50%."""
    frequencies = rng.uniform(0.01, 0.5, (size[0], 1)).astype(np.float32)
    genotypes = (rng.random(size, np.float32) < frequencies).astype(np.int8)
    genotypes += rng.random(size, np.float32) < frequencies
    if missing_rate:
        genotypes[rng.random(size, np.float32) < missing_rate] = MISSING
    trait = rng.standard_normal(size[1])
    groups = np.digitize(trait, GROUP_BOUNDARIES[group_count])
    sizes = np.bincount(groups, minlength=group_count)
    means = np.bincount(groups, trait, group_count) / np.maximum(sizes, 1)
    return Study(genotypes, groups, (means - trait.mean()) / means[groups].std())


def sum_terms(n: np.ndarray, s: np.ndarray, axis: int | tuple[int, int]) -> np.ndarray:
    return (s**2 / np.maximum(n, 1)).sum(axis)


def compute_reference_bounds(study: Study) -> np.ndarray:
    """Return every pair's bound in float64, from exact counts of all 9 cells."""
    variant_count = len(study.genotypes)
    n, s = np.zeros((2, 3, variant_count, 3, variant_count))
    for group, residual in enumerate(study.residuals):
        members = study.genotypes.compress(study.groups == group, axis=1)
        indicators = np.concatenate([members == value for value in range(3)]).astype(np.float32)
        counts = (indicators @ indicators.T).astype(np.float64).reshape(n.shape)
        n += counts
        s += residual * counts
    row_statistics = sum_terms(n.sum(2), s.sum(2), 0)
    return sum_terms(n, s, (0, 2)) - np.maximum(row_statistics, row_statistics.T)


def verify_hits(
    hits: tuple[np.ndarray, np.ndarray, np.ndarray],
    expected: np.ndarray,
    variants: np.ndarray,
    threshold: float,
    tolerance: float,
) -> float:
    """Assert that `hits` are the pairs of `variants` above `threshold`; return the largest error.

    `expected` holds the bounds of the study that `variants` indexes. A pair within `tolerance` of
    the threshold may be present or absent.
    """
    rows, columns, bounds = hits
    if not ((rows >= 0) & (rows < columns) & (columns < len(variants))).all():
        raise AssertionError(f"a hit violates 0 <= row < column < {len(variants)}")
    if len(np.unique(rows << 32 | columns)) != len(rows):
        raise AssertionError("a pair is reported more than once")
    hit_expected = expected[variants[rows], variants[columns]]
    error = np.abs(bounds - hit_expected).max(initial=0)
    if not error <= tolerance or (bounds < threshold - tolerance).any():
        raise AssertionError(f"error {error} above {tolerance=}, or a bound below {threshold=}")
    copies = np.bincount(variants, minlength=len(expected))
    pair_counts = np.triu(np.outer(copies, copies), 1) + np.diag(copies * (copies - 1) // 2)
    expected_count = pair_counts[expected > threshold + tolerance].sum()
    actual_count = (hit_expected > threshold + tolerance).sum()
    if actual_count != expected_count:
        raise AssertionError(f"{actual_count} hits above {threshold=}, expected {expected_count}")
    return float(error)
