"""Reproduces the simulation study of Li et al. (2014): detection rates of WRSMDR and MDR.

Run from the repository root: python -m workflows.reproduce_wrsmdr
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from distributed import Client

import amdr_dask
from amdr_dask.commands.simulation import SimulationResult
from workflows.replicates import (
    ExperimentTable,
    create_parser,
    extract_combinations,
    get_causal_combinations,
    run_experiments,
    simulate_replicates,
)

RATE_NAMES = ("Specific detection", "Detection", "Error", "No detection")
# Tables 1 and 2 of the paper, by case count and interaction order.
PUBLISHED_RATES = {
    (400, 2): {"wrsmdr": (0.87, 1, 0, 0), "mdr": (0.83, 1, 0, 0)},
    (400, 3): {"wrsmdr": (0.74, 1, 0, 0), "mdr": (0.83, 1, 0, 0)},
    (400, 4): {"wrsmdr": (0.92, 0.97, 0.01, 0.02), "mdr": (0.46, 0.56, 0.44, 0)},
    (1200, 2): {"wrsmdr": (0.96, 1, 0, 0), "mdr": (0.61, 0.81, 0.19, 0)},
    (1200, 3): {"wrsmdr": (0.57, 0.85, 0.03, 0.12), "mdr": (0.66, 0.85, 0.15, 0)},
    (1200, 4): {"wrsmdr": (0.94, 0.98, 0.01, 0.01), "mdr": (0.68, 0.79, 0.21, 0)},
}
RATE_TOLERANCE = 0.15


def simulate_published_design(
    replicate_count: int, case_count: int, order: int, prevalence: float | None
) -> Iterator[tuple[int, SimulationResult]]:
    """Yield replicates of the paper's design, each with its own pure epistasis model of `order`."""
    return simulate_replicates(
        replicate_count,
        cases=case_count,
        controls=400,
        variants=10,
        order=order,
        heritability=0.05,
        prevalence=prevalence,
        causal_maf=0.2,
        maf=(0.01, 0.5),
    )


def classify_selection(
    selected_variants: frozenset[str], causal_variants: frozenset[str]
) -> list[bool]:
    """Return, for each of `RATE_NAMES`, whether `selected_variants` counts toward that rate."""
    is_detection = selected_variants >= causal_variants
    return [
        selected_variants == causal_variants,
        is_detection,
        bool(selected_variants) and not is_detection,
        not selected_variants,
    ]


def classify_best_model(models: pd.DataFrame, causal_variants: frozenset[str]) -> list[bool]:
    """Return `classify_selection` for the row of `models` with `best` = 1, which may be absent."""
    selected_variants = frozenset().union(*extract_combinations(models[models.best == 1]))
    return classify_selection(selected_variants, causal_variants)


def format_rate_comparison(measured_rate: float, published_rate: float) -> str:
    """Return both rates, with `measured_rate` in bold if they differ by over `RATE_TOLERANCE`."""
    emphasis = "**" if abs(measured_rate - published_rate) > RATE_TOLERANCE + 1e-9 else ""
    return f"{emphasis}{measured_rate:.2f}{emphasis} ({published_rate:.2f})"


def measure_detection_rates(
    client: Client,
    case_count: int,
    replicate_count: int,
    orders: Sequence[int] = (2, 3, 4),
    permutation_count: int = 1000,
    prevalence: float | None = None,
    assumed_prevalence: float | None = None,
) -> ExperimentTable:
    """Return both methods' rates for each simulated order in `orders`, searching orders 2 to 5.

    WRSMDR receives `assumed_prevalence`, or the simulated prevalence if that is None.
    """
    table = ExperimentTable(
        f"{case_count} cases and 400 controls ({replicate_count} replicates; published rates in "
        "parentheses)",
        ["Loci", "Method", *RATE_NAMES],
    )
    for order in orders:
        outcomes: dict[str, list[list[bool]]] = {"wrsmdr": [], "mdr": []}
        for seed, study in simulate_published_design(
            replicate_count, case_count, order, prevalence
        ):
            search_options = {"client": client, "order": (2, 3, 4, 5), "seed": seed}
            results = {
                "wrsmdr": amdr_dask.wrsmdr(
                    study.dataset,
                    prevalence=assumed_prevalence or study.truth["prevalence"],
                    permutations=permutation_count,
                    **search_options,
                ),
                # The paper's MDR selected a model in all 600 replicates, so no permutation test.
                "mdr": amdr_dask.mdr(study.dataset, permutations=0, **search_options),
            }
            [causal_variants] = get_causal_combinations(study)
            for method, result in results.items():
                outcomes[method].append(classify_best_model(result.models, causal_variants))
        for method, published_rates in PUBLISHED_RATES[case_count, order].items():
            rates = np.mean(outcomes[method], 0)
            table.rows.append(
                [order, method.upper(), *map(format_rate_comparison, rates, published_rates)]
            )
            # Power depends on the simulated models, so only the error rate has a bound.
            error_index = RATE_NAMES.index("Error")
            table.check_bound(
                rates[error_index] <= published_rates[error_index] + RATE_TOLERANCE,
                f"error rate at most {RATE_TOLERANCE} above the paper's: {method}, {order} loci",
            )
    return table


def main() -> None:
    parser = create_parser(__doc__, replicate_count=100)
    parser.add_argument("--loci", type=int, nargs="+", choices=(2, 3, 4), default=(2, 3, 4))
    parser.add_argument("--permutations", type=int, default=1000, help="0, or at least 100")
    parser.add_argument(
        "--prevalence", type=float, help="simulated prevalence; random for each model if omitted"
    )
    parser.add_argument(
        "--assumed-prevalence",
        type=float,
        help="prevalence passed to WRSMDR; the simulated prevalence if omitted",
    )
    parser.add_argument("--cases", type=int, nargs="+", choices=(400, 1200), default=(400, 1200))
    arguments = parser.parse_args()
    experiments = [
        partial(
            measure_detection_rates,
            case_count=case_count,
            replicate_count=arguments.replicates,
            orders=arguments.loci,
            permutation_count=arguments.permutations,
            prevalence=arguments.prevalence,
            assumed_prevalence=arguments.assumed_prevalence,
        )
        for case_count in arguments.cases
    ]
    run_experiments(arguments.threads, experiments)


if __name__ == "__main__":
    main()
