"""The `flags` column: reasons to examine a row before believing it. No flag removes a row."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from amdr_dask.array_types import BoolArray, GenotypeMatrix, Int8Array, NamedArrays
from amdr_dask.io.variants.selection import NON_AUTOSOMES
from amdr_dask.pipeline.study import StudyData
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.population.hardy_weinberg import compute_hardy_weinberg_p_values
from amdr_dask.stats.tables import build_contingency_tables

MAX_HARDY_WEINBERG_P_VALUE = 1e-6
MAX_MISSINGNESS_P_VALUE = 1e-4
MIN_LARGE_ODDS_RATIO = 1.5
MAX_LARGE_EFFECT_P_VALUE = 5e-8
"""A main effect is large if its allelic odds ratio and its p-value pass these two limits."""
MIN_DOMINANT_CELL_SIZE = 10
MAX_INTERVAL_RATIO = 100
"""A wider interval of pOR results from a small cell that changes sides between subsamples."""


def compute_variant_flags(
    genotypes: GenotypeMatrix, case_status: Int8Array, control_mask: BoolArray
) -> NamedArrays:
    """Return for each row of `genotypes` whether it meets each variant-level criterion.

    For a continuous residual, `case_status` is its sign and `control_mask` has every sample.
    """
    variants = np.arange(len(genotypes))[:, None]
    counts = build_contingency_tables(genotypes, variants, case_status, 1 - control_mask)
    control_counts = counts[:, 0].sum(2)
    counts = counts.sum(1, np.int64)  # [variant, genotype, case_status]
    called_counts = counts.sum(1)
    call_tables = np.stack(
        [called_counts, np.bincount(case_status, minlength=2) - called_counts], 1
    )
    allele_tables = np.array([[2, 1, 0], [0, 1, 2]]) @ counts
    odds = (allele_tables[..., 1] + 0.5) / (allele_tables[..., 0] + 0.5)
    return {
        "hwe": compute_hardy_weinberg_p_values(control_counts) < MAX_HARDY_WEINBERG_P_VALUE,
        "missingness": _compute_independence_p_values(call_tables) < MAX_MISSINGNESS_P_VALUE,
        "large_effect": (odds.max(1) / odds.min(1) > MIN_LARGE_ODDS_RATIO)
        & (_compute_independence_p_values(allele_tables) < MAX_LARGE_EFFECT_P_VALUE),
    }


def _compute_independence_p_values(tables: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the p-values of Yates' chi-square test for `tables[row, 2, 2]`."""
    counts = tables.astype(float)
    total, margin_product = counts.sum((1, 2)), counts.sum(1).prod(1) * counts.sum(2).prod(1)
    determinant = counts[:, 0, 0] * counts[:, 1, 1] - counts[:, 0, 1] * counts[:, 1, 0]
    return chdtrc(
        1, total * (np.abs(determinant) - total / 2).clip(0) ** 2 / margin_product.clip(1)
    )


def format_flags(
    study: StudyData,
    rows: CandidateTable,
    variant_flags: NamedArrays,
    interval_ratios: NDArray[np.float64],
) -> list[str | None]:
    """Return each row's flags. `variant_flags` is indexed by `[row, variant]`."""
    chromosomes = study.variants["chrom"].to_numpy()[rows.variant_indices]
    is_diploid = (
        ~np.isin(chromosomes, NON_AUTOSOMES) & ~study.genome_map.is_factor[rows.variant_indices]
    )
    cell_sizes = rows.statistics.get(Column.DOMINANT_CELL_SIZE, np.inf)
    flags = {
        "hwe": (variant_flags["hwe"] & is_diploid).any(1),
        "missingness": variant_flags["missingness"].any(1),
        "sparse": (cell_sizes < MIN_DOMINANT_CELL_SIZE) | (interval_ratios > MAX_INTERVAL_RATIO),
        "scale": variant_flags["large_effect"].sum(1) > 1,
        "nonconvergence": np.isnan(rows[Column.P]),
    }
    return [
        ",".join(name for name, is_set in zip(flags, row, strict=True) if is_set) or None
        for row in zip(*flags.values(), strict=True)
    ]
