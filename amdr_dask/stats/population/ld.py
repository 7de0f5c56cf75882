"""Linkage disequilibrium (LD) between variants, and LD clumping of combinations."""

from collections import defaultdict
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import Float64Array, GenotypeMatrix, Int8Array, Int64Array
from amdr_dask.ranges import split_range
from amdr_dask.stats.tables import build_contingency_tables

R_SQUARED_THRESHOLD = 0.5
"""Two variants are in LD if their r² exceeds this value."""
MIN_LD_STATISTIC = 20
"""A correlation is significant if n·r² exceeds this value."""
_VARIANTS_PER_BLOCK = 2048
_SCREENING_FACTOR = 0.6
"""The exact r² is computed if the approximate |r| exceeds this fraction of the threshold on |r|."""


def _compute_moments(cell_counts: Int64Array) -> tuple[Float64Array, Float64Array]:
    """Return n² times the covariance, and n⁴ times the product of the variances, of each table."""
    x, y = np.divmod(np.arange(9), 3)
    n, sum_x, sum_y, sum_xx, sum_yy, sum_xy = (
        cell_counts @ term for term in (x**0, x, y, x * x, y * y, x * y)
    )
    variance_product = (n * sum_xx - sum_x * sum_x).astype(float) * (n * sum_yy - sum_y * sum_y)
    return (n * sum_xy - sum_x * sum_y).astype(float), np.maximum(variance_product, 1)


def compute_r_squared(genotypes: GenotypeMatrix, variant_pairs: Int64Array) -> Float64Array:
    """Return the r² of each pair of rows of `genotypes`, over the samples called at both."""
    zeros = np.zeros(genotypes.shape[1], np.int8)
    tables = build_contingency_tables(genotypes, variant_pairs, case_status=zeros, strata=zeros)
    covariance, variance_product = _compute_moments(tables[:, 0, :, 0].astype(np.int64))
    return covariance**2 / variance_product


def compute_shared_r_squared(
    genotypes: GenotypeMatrix, variant_pairs: Int64Array, case_status: Int8Array
) -> Float64Array:
    """Return the smaller of the cases' and the controls' r², or 0 if that is not significant.

    An interaction also correlates its variants, but with opposite signs in the two classes, for
    which the result is 0. Without cases, it is the r² of the controls.
    """
    strata = np.zeros_like(case_status)
    counts = build_contingency_tables(genotypes, variant_pairs, case_status, strata)[:, 0]
    counts = counts[..., : 1 + case_status.any()]
    covariances, variance_products = _compute_moments(counts.transpose(2, 0, 1).astype(np.int64))
    r_squared = (covariances**2 / variance_products).min(0) * (covariances[0] * covariances[-1] > 0)
    return np.where(counts.sum((1, 2)) * r_squared > MIN_LD_STATISTIC, r_squared, 0.0)


def list_variant_pairs(combinations: Int64Array) -> Int64Array:
    """Return every pair of variants within each of `combinations`, as `[row, pair, 2]`."""
    return combinations[:, np.transpose(np.triu_indices(combinations.shape[1], 1))]


def find_variants_in_ld(
    genotypes: GenotypeMatrix,
    threshold: float = R_SQUARED_THRESHOLD,
    case_status: Int8Array | None = None,
) -> list[set[int]]:
    """Return, for each row of `genotypes`, its index and those with an r² above `threshold`.

    With `case_status`, r² is that of `compute_shared_r_squared`.
    """
    variants_in_ld = [{variant_index} for variant_index in range(len(genotypes))]
    min_correlation = _SCREENING_FACTOR * np.sqrt(threshold)
    blocks = list(split_range(len(genotypes), _VARIANTS_PER_BLOCK))
    for block_index, row_block in enumerate(blocks):
        row_values = _standardize_genotypes(genotypes[row_block])
        for column_block in blocks[block_index:]:
            if column_block == row_block:
                column_values = row_values
            else:
                column_values = _standardize_genotypes(genotypes[column_block])
            approximate_correlations = row_values @ column_values.T
            pairs = np.argwhere(np.abs(approximate_correlations) > min_correlation)
            pairs = pairs + np.array([row_block.start, column_block.start])
            pairs = pairs[pairs[:, 0] < pairs[:, 1]]
            r_squared = (
                compute_r_squared(genotypes, pairs)
                if case_status is None
                else compute_shared_r_squared(genotypes, pairs, case_status)
            )
            for first_variant, second_variant in pairs[r_squared > threshold].tolist():
                variants_in_ld[first_variant].add(second_variant)
                variants_in_ld[second_variant].add(first_variant)
    return variants_in_ld


def clump_combinations(combinations: Int64Array, variants_in_ld: list[set[int]]) -> Int64Array:
    """Return the row of each combination's index combination.

    Rows are processed in order. A row joins the first index combination whose variants are in LD
    one-to-one with its own; if there is none, the row becomes an index combination.
    """
    variants_by_row = combinations.tolist()
    index_rows_by_variant: dict[int, list[int]] = defaultdict(list)
    index_rows = np.arange(len(variants_by_row))
    for row, variants in enumerate(variants_by_row):
        ld_sets = [variants_in_ld[variant] for variant in variants]
        # A match intersects every LD set, so search only the set with the minimum row count.
        candidate_lists = min(
            (
                [index_rows_by_variant[proxy] for proxy in ld_set if proxy in index_rows_by_variant]
                for ld_set in ld_sets
            ),
            key=lambda row_lists: sum(map(len, row_lists)),
        )
        for index_row in sorted({candidate for rows in candidate_lists for candidate in rows}):
            if _has_one_to_one_match(ld_sets, variants_by_row[index_row]):
                index_rows[row] = index_row
                break
        else:
            for variant in variants:
                index_rows_by_variant[variant].append(row)
    return index_rows


def _has_one_to_one_match(ld_sets: list[set[int]], variants: list[int]) -> bool:
    """Return whether `variants` can be ordered so that variant `i` is in `ld_sets[i]`."""
    return all(not ld_set.isdisjoint(variants) for ld_set in ld_sets) and any(
        all(map(set.__contains__, ld_sets, ordering)) for ordering in permutations(variants)
    )


def _standardize_genotypes(genotypes: GenotypeMatrix) -> NDArray[np.float32]:
    """Return centered rows, scaled so that their dot products approximate correlations."""
    called_mask = genotypes >= 0
    called_counts = called_mask.sum(1, keepdims=True, dtype=np.float32).clip(1)
    values = genotypes.astype(np.float32) * called_mask
    values = (values - values.sum(1, keepdims=True) / called_counts) * called_mask
    # Missing genotypes attenuate a correlation by the square root of each call rate. Multiplying
    # the sum of squares by the call rate compensates for that.
    squared_norms = (
        np.einsum("ij,ij->i", values, values)[:, None] * called_counts / genotypes.shape[1]
    )
    return values / np.sqrt(squared_norms + 1e-9)
