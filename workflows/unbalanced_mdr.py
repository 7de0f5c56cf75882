"""Tests whether class imbalance explains the MDR error rate in the studies of Li et al. (2014).

It searches the unbalanced replicates with MDR's original rules, which ignore the imbalance: a cell
is high risk if it has at least as many cases as controls, and accuracy is the unweighted fraction
of correctly classified samples.

Run from the repository root: python -m workflows.unbalanced_mdr
"""

from itertools import combinations

import numpy as np

from amdr_dask.commands.simulation import SimulationResult
from amdr_dask.stats.resampling import assign_folds
from amdr_dask.stats.tables import build_contingency_tables
from workflows.replicates import ExperimentTable, create_parser, get_causal_combinations
from workflows.reproduce_wrsmdr import (
    PUBLISHED_RATES,
    RATE_NAMES,
    classify_selection,
    format_rate_comparison,
    simulate_published_design,
)

CASE_COUNT = 1200
FOLD_COUNT = 10


def select_best_combination(study: SimulationResult, seed: int) -> frozenset[str]:
    """Return the variant IDs that MDR selects from orders 2 to 5 by unweighted accuracy."""
    dataset = study.dataset
    genotypes = dataset.call_genotype.values.sum(-1, dtype=np.int8)
    case_status = dataset.sample_phenotype.values
    fold_indices = assign_folds(case_status, FOLD_COUNT, seed).argmax(0)
    candidates = []
    for order in range(2, 6):
        variant_indices = np.array(list(combinations(range(len(genotypes)), order)))
        # int32[combination, fold, cell, case_status]
        held_out_tables = build_contingency_tables(
            genotypes, variant_indices, case_status, fold_indices
        )
        training_tables = held_out_tables.sum(1, keepdims=True) - held_out_tables
        best_row_indices = training_tables.max(-1).sum(-1).argmax(0)  # one for each fold
        best_training_tables = training_tables[best_row_indices, np.arange(FOLD_COUNT)]
        best_held_out_tables = held_out_tables[best_row_indices, np.arange(FOLD_COUNT)]
        high_risk_mask = best_training_tables[..., 1] >= best_training_tables[..., 0]
        correct_count = np.where(
            high_risk_mask, best_held_out_tables[..., 1], best_held_out_tables[..., 0]
        ).sum()
        selection_counts = np.bincount(best_row_indices)
        combination = tuple(variant_indices[selection_counts.argmax()])
        candidates.append((correct_count, selection_counts.max(), -order, combination))
    *_, best_combination = max(candidates)
    return frozenset(dataset.variant_id.values[list(best_combination)])


def main() -> None:
    parser = create_parser(__doc__, replicate_count=100)
    parser.add_argument(
        "--prevalence", type=float, help="simulated prevalence; random for each model if omitted"
    )
    arguments = parser.parse_args()
    table = ExperimentTable(
        f"MDR with unweighted accuracy, {CASE_COUNT} cases and 400 controls", ["Loci", *RATE_NAMES]
    )
    for order in 2, 3, 4:
        outcomes = [
            classify_selection(
                select_best_combination(study, seed), *get_causal_combinations(study)
            )
            for seed, study in simulate_published_design(
                arguments.replicates, CASE_COUNT, order, arguments.prevalence
            )
        ]
        rates, published_rates = np.mean(outcomes, 0), PUBLISHED_RATES[CASE_COUNT, order]["mdr"]
        table.rows.append([order, *map(format_rate_comparison, rates, published_rates)])
    print(table)


if __name__ == "__main__":
    main()
