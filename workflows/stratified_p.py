"""Compares the stratified `p_joint` with permutation p-values and the unstratified exact p-value.

Run from the repository root: python -m workflows.stratified_p
"""

import argparse
import sys

import numpy as np

from amdr_dask.stats.null_models.exact_test import compute_exact_p_values
from amdr_dask.stats.tables import (
    ContingencyTables,
    Statistic,
    build_contingency_tables,
    compute_association_statistics,
)
from workflows.replicates import ExperimentTable

SAMPLE_COUNT = 2000
PERMUTATIONS_PER_BATCH = 50_000
# The sample fraction, the case fraction and the allele frequency of each stratum.
STRATIFIED_DESIGNS = {
    "43:57": ([0.43, 0.57], [0.3, 0.65], [0.15, 0.45]),
    "gradient": ([0.2] * 5, [0.2, 0.35, 0.5, 0.65, 0.8], [0.1, 0.2, 0.3, 0.4, 0.5]),
    "extreme": ([0.5, 0.5], [0.05, 0.6], [0.5, 0.05]),
}


def generate_permuted_tables(table: np.ndarray, rng: np.random.Generator) -> ContingencyTables:
    """Return `PERMUTATIONS_PER_BATCH` copies of `table` with case status permuted within strata.

    `table` is indexed by `[stratum, cell, case_status]`.
    """
    cell_sizes, case_counts = table.sum(-1, dtype=np.int64), table[..., 1].sum(-1)
    cell_case_counts = np.stack(
        [
            rng.multivariate_hypergeometric(stratum_cell_sizes, case_count, PERMUTATIONS_PER_BATCH)
            for stratum_cell_sizes, case_count in zip(cell_sizes, case_counts, strict=True)
        ],
        1,
    )
    return np.stack([cell_sizes - cell_case_counts, cell_case_counts], -1).astype(np.int32)


def find_tail_tables(
    tables: ContingencyTables, permutation_count: int, ranks: np.ndarray, rng: np.random.Generator
) -> dict[Statistic, ContingencyTables]:
    """Return, for each statistic, the permutations of `tables[0]` at the descending `ranks`."""
    for _ in range(permutation_count // PERMUTATIONS_PER_BATCH):
        tables = np.concatenate([tables, generate_permuted_tables(tables[0], rng)])
        statistics = compute_association_statistics(tables)
        top_indices = {
            statistic: np.argsort(-statistics.get_values(statistic))[: ranks.max()]
            for statistic in Statistic
        }
        tail_tables = {
            statistic: tables[indices[ranks - 1]] for statistic, indices in top_indices.items()
        }
        tables = tables[np.unique(list(top_indices.values()))]
    return tail_tables


def compare_with_permutations(
    permutation_count: int, tail_probabilities: tuple[float, ...] = (1e-3, 1e-4, 1e-5)
) -> ExperimentTable:
    """Return `p_joint` divided by the permutation p-value, at each of `tail_probabilities`."""
    table = ExperimentTable(
        f"p_joint divided by the p of {permutation_count:,} permutations within strata, at p = "
        + " / ".join(f"{probability:g}" for probability in tail_probabilities),
        ["Strata", "Order", *Statistic],
    )
    rng = np.random.default_rng(0)
    ranks = np.rint(permutation_count * np.array(tail_probabilities)).astype(int)
    for name, (sample_fractions, case_fractions, frequencies) in STRATIFIED_DESIGNS.items():
        strata = rng.choice(len(sample_fractions), SAMPLE_COUNT, p=sample_fractions)
        case_status = rng.binomial(1, np.take(case_fractions, strata))
        for order in 2, 3:
            genotypes = rng.binomial(2, np.take(frequencies, strata), (order, SAMPLE_COUNT))
            observed_tables = build_contingency_tables(
                genotypes.astype(np.int8), np.arange(order)[None], case_status, strata
            )
            tail_tables = find_tail_tables(observed_tables, permutation_count, ranks, rng)
            ratios = {
                statistic: compute_exact_p_values(tables, statistic) / tail_probabilities
                for statistic, tables in tail_tables.items()
            }
            cells = (" / ".join(f"{ratio:.2f}" for ratio in values) for values in ratios.values())
            table.rows.append([name, order, *cells])
            if order == 2:
                table.check_bound(
                    np.abs(np.log2(ratios[Statistic.CHI_SQUARE])).max() <= 1,
                    f"chi of pairs within a factor of 2: {name}",
                )
    return table


def compare_with_unstratified_test(pair_count: int) -> ExperimentTable:
    """Return `p_joint` in five random strata divided by an unstratified p-value near 1e-12."""
    rng = np.random.default_rng(0)
    ratios: list[float] = []
    while len(ratios) < pair_count:
        frequencies = rng.uniform(0.1, 0.5, (2, 1))
        genotypes = rng.binomial(2, frequencies, (2, SAMPLE_COUNT)).astype(np.int8)
        case_status = rng.binomial(1, 0.42 + 0.17 * (genotypes.sum(0) % 2))
        unstratified_p, stratified_p = (
            compute_exact_p_values(
                build_contingency_tables(genotypes, np.array([[0, 1]]), case_status, strata),
                Statistic.CHI_SQUARE,
            )[0]
            for strata in (np.zeros_like(case_status), rng.integers(5, size=SAMPLE_COUNT))
        )
        if 1e-13 < unstratified_p < 1e-11:
            ratios.append(stratified_p / unstratified_p)
    table = ExperimentTable(
        f"p_joint in five random strata divided by the exact p, near 1e-12 ({pair_count} pairs)",
        ["Minimum", "Median", "Maximum"],
        [np.percentile(ratios, [0, 50, 100]).tolist()],
    )
    table.check_bound(np.abs(np.log10(ratios)).max() <= 1, "within a factor of 10")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--permutations", type=int, default=4_000_000, help="permutation count per table row"
    )
    arguments = parser.parse_args()
    tables = compare_with_permutations(arguments.permutations), compare_with_unstratified_test(100)
    print(*tables, sep="\n")
    sys.exit(any(table.failures for table in tables))


if __name__ == "__main__":
    main()
