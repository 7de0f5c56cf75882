"""Reproduces the simulation study of Dai et al. (2013): power and type I error of A-MDR and MDR.

Run from the repository root: python -m workflows.reproduce_amdr
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

import amdr_dask
from amdr_dask.commands.simulation import SimulationResult
from workflows.calibration import SIGNIFICANCE_LEVEL, compute_max_rejections
from workflows.replicates import (
    ExperimentTable,
    create_parser,
    extract_combinations,
    get_causal_combinations,
    run_experiments,
    simulate_replicates,
)

SCENARIOS: dict[str, dict[str, Any]] = {
    "A: one pair": {"scenario": "single"},
    "B: heterogeneity, 0.5/0.5": {"scenario": "heterogeneous", "mixture": 0.5},
    "B: heterogeneity, 0.7/0.3": {"scenario": "heterogeneous", "mixture": 0.7},
    "C: additive": {"scenario": "additive"},
}
METHOD_LABELS = ("A-MDR", "As published", "MDR")
# The paper has five variants. The sixth provides a null pair when two pairs are causal.
VARIANT_COUNT = 6
PERMUTATION_COUNT = 99
# A pair that causes 30% of the cases requires (0.5 / 0.3)² times the samples of one at 50%.
SAMPLE_COUNT_MULTIPLIERS = {"B: heterogeneity, 0.7/0.3": 3}


def compute_rejections(client: Client, seed: int, study: SimulationResult) -> list[list[bool]]:
    """Return, for each of `METHOD_LABELS`, whether each pair of `study` is significant.

    The pairs are the causal pairs, followed by one null pair.
    """
    causal_pairs = get_causal_combinations(study)
    null_variant_ids = set(study.dataset.variant_id.values).difference(*causal_pairs)
    null_pair = frozenset(sorted(null_variant_ids)[:2])
    rejections = []
    for as_published in (False, True):
        interactions = amdr_dask.scan(
            study.dataset, client=client, as_published=as_published, seed=seed
        ).interactions
        row_by_pair = dict(
            zip(extract_combinations(interactions), interactions.itertuples(), strict=True)
        )
        detections = [row_by_pair[pair].q <= SIGNIFICANCE_LEVEL for pair in causal_pairs]
        rejections.append([*detections, row_by_pair[null_pair].p <= SIGNIFICANCE_LEVEL])
    models = amdr_dask.mdr(
        study.dataset, client=client, order=(2,), permutations=PERMUTATION_COUNT, seed=seed
    ).models
    mdr_pairs = extract_combinations(models[models.p <= SIGNIFICANCE_LEVEL])
    return [*rejections, [pair in mdr_pairs for pair in (*causal_pairs, null_pair)]]


def run_scenario(
    client: Client,
    scenario_name: str,
    replicate_count: int,
    models: Sequence[int],
    sample_count: int,
) -> ExperimentTable:
    """Return each causal pair's power after FDR control, and a null pair's raw type I error."""
    sample_count *= SAMPLE_COUNT_MULTIPLIERS.get(scenario_name, 1)
    table = ExperimentTable(
        f"{scenario_name} ({replicate_count} replicates of {sample_count} samples)",
        ["Model"]
        + [f"{method}: power" for method in METHOD_LABELS]
        + [f"{method}: type I" for method in METHOD_LABELS],
    )
    max_rejections = compute_max_rejections(replicate_count, 0.995)
    complete_detection_rates = []
    for model in models:
        replicates = simulate_replicates(
            replicate_count,
            model=model,
            cases=sample_count // 2,
            controls=sample_count // 2,
            variants=VARIANT_COUNT,
            **SCENARIOS[scenario_name],
        )
        # bool[replicate, method, pair]
        rejections = np.array(
            [compute_rejections(client, seed, study) for seed, study in replicates]
        )
        detections, type_i_errors = rejections[..., :-1], rejections[..., -1]
        power_cells = [" / ".join(f"{rate:.2f}" for rate in row) for row in detections.mean(0)]
        table.rows.append([model, *power_cells, *type_i_errors.mean(0)])
        table.check_bound(
            type_i_errors.sum(0).max() <= max_rejections,
            f"at most {max_rejections} type I errors, model {model}",
        )
        complete_detection_rates.append(detections[:, :2].all(-1).mean(0))  # A-MDR only
    table.check_bound(
        np.mean(complete_detection_rates, 0).min() >= 0.75,
        "all causal pairs detected in 75% of the replicates",
    )
    return table


def main() -> None:
    parser = create_parser(__doc__, replicate_count=100)
    parser.add_argument(
        "--models", type=int, nargs="+", default=(1, 2, 3, 4), help="two-locus models, from 1 to 6"
    )
    parser.add_argument("--samples", type=int, default=800, help="sample count, 50%% cases")
    parser.add_argument(
        "--only", default="", help="run the scenarios whose name has this substring"
    )
    arguments = parser.parse_args()
    experiments = [
        partial(
            run_scenario,
            scenario_name=scenario_name,
            replicate_count=arguments.replicates,
            models=arguments.models,
            sample_count=arguments.samples,
        )
        for scenario_name in SCENARIOS
        if arguments.only in scenario_name
    ]
    run_experiments(arguments.threads, experiments)


if __name__ == "__main__":
    main()
