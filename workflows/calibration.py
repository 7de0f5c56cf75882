"""Checks the false positive rates of the analyses on simulated studies.

Run from the repository root: python -m workflows.calibration
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from distributed import Client
from scipy.stats import binom

import amdr_dask
from amdr_dask.commands.simulation import SimulationResult
from amdr_dask.results.result import Result
from workflows.replicates import (
    ExperimentTable,
    create_parser,
    extract_combinations,
    get_causal_combinations,
    run_experiments,
    simulate_replicates,
)

SIGNIFICANCE_LEVEL = 0.05
PERMUTATION_COUNT = 19


def compute_max_rejections(replicate_count: int, confidence: float = 0.975) -> int:
    """Return the `confidence` quantile of the null rejection count: 16 for 200 replicates."""
    return int(binom.ppf(confidence, replicate_count, SIGNIFICANCE_LEVEL))


def check_false_positive_rate(client: Client, replicate_count: int) -> ExperimentTable:
    """Check how many null studies report an interaction, with and without main effects."""
    table = ExperimentTable(
        "Studies without an interaction that report one",
        ["Main effects among 50 variants", "Studies", "Default", "As published", "Bound"],
    )
    max_rejections = compute_max_rejections(replicate_count)
    for main_effect_count in (0, 15):
        rejection_counts = np.zeros(2, int)
        for seed, study in simulate_replicates(
            replicate_count,
            model="null",
            odds_ratio=1.2,
            cases=1000,
            controls=1000,
            variants=50,
            main_effects=main_effect_count,
        ):
            run_scan = partial(amdr_dask.scan, study.dataset, client=client, top=1, seed=seed)
            rejection_counts += [
                run_scan(as_published=as_published).summary["significant"] > 0
                for as_published in (False, True)
            ]
        table.rows.append([main_effect_count, replicate_count, *rejection_counts, max_rejections])
        table.check_bound(
            rejection_counts[0] <= max_rejections,
            f"at most {max_rejections} with {main_effect_count} main effects",
        )
    return table


def check_null_auc(client: Client, replicate_count: int) -> ExperimentTable:
    """Check that, on null data of the paper's size, only the apparent AUC exceeds 0.5."""
    auc_pairs = []
    for seed, study in simulate_replicates(
        replicate_count, model="null", cases=59, controls=45, variants=34
    ):
        result = amdr_dask.run(study.dataset, client=client, as_published=True, top=1, seed=seed)
        auc_pairs.append([result.summary["auc_apparent"], result.summary["auc_cv"]])
    table = ExperimentTable(
        "AUC on null data of 104 samples and 34 variants, as published "
        f"({replicate_count} studies)",
        ["AUC", "Mean", "5th percentile", "95th percentile"],
    )
    apparent_aucs, cv_aucs = np.transpose(auc_pairs)
    for name, aucs in (("Apparent", apparent_aucs), ("Cross-validated", cv_aucs)):
        table.rows.append([name, f"{aucs.mean():.3f}", *np.percentile(aucs, [5, 95])])
    tolerance = 0.02 * max(1, np.sqrt(200 / replicate_count))
    table.check_bound(apparent_aucs.mean() > 0.75, "mean apparent AUC above 0.75")
    table.check_bound(abs(cv_aucs.mean() - 0.5) <= tolerance, f"mean auc_cv 0.50 ± {tolerance:.2f}")
    return table


def check_p_value_uniformity(client: Client, replicate_count: int) -> ExperimentTable:
    """Check that each order's null permutation p-value is uniform, with and without ReliefF."""
    # The Dvoretzky-Kiefer-Wolfowitz bound at level 0.001, because the table has 12 rows.
    max_distance = np.sqrt(np.log(2 / 0.001) / (2 * replicate_count))
    table = ExperimentTable(
        f"Permutation p on null data ({replicate_count} studies; the bound on the "
        f"Kolmogorov-Smirnov distance is {max_distance:.2f})",
        ["Method", "Filter", "Order", "Mean p", "Fraction at most 0.05", "Distance from uniform"],
    )
    p_value_grid = np.arange(1, PERMUTATION_COUNT + 2) / (PERMUTATION_COUNT + 1)
    options_by_method: dict[str, dict[str, Any]] = {
        "mdr": {"order": (1, 2, 3)},
        "wrsmdr": {"order": (2, 3, 4), "prevalence": 0.1},
    }
    for method, options in options_by_method.items():
        for filter_name, selected_count in (("none", None), ("ReliefF, 6 of 12", 6)):
            run_search = partial(
                getattr(amdr_dask, method),
                client=client,
                permutations=PERMUTATION_COUNT,
                relieff=selected_count,
                **options,
            )
            replicates = simulate_replicates(
                replicate_count, model="null", cases=153, controls=211, variants=12
            )
            p_values_by_order = np.transpose(
                [run_search(study.dataset, seed=seed).models.p for seed, study in replicates]
            )
            # The offset prevents rounding from moving a p-value above its grid point.
            for order, p_values in zip(options["order"], p_values_by_order - 1e-6, strict=True):
                empirical_cdf = np.mean(p_values[:, None] <= p_value_grid, 0)
                distance = np.abs(empirical_cdf - p_value_grid).max()
                rejection_rate = np.mean(p_values <= SIGNIFICANCE_LEVEL)
                table.rows.append(
                    [method, filter_name, order, p_values.mean(), rejection_rate, distance]
                )
                table.check_bound(
                    distance <= max_distance,
                    f"uniform p for {method}, order {order}, filter {filter_name}",
                )
    return table


def check_ancestry_adjustment(
    client: Client, replicate_count: int, variant_count: int = 400
) -> ExperimentTable:
    """Check that adjustment removes the inflation due to ancestry and retains the causal pair."""
    table = ExperimentTable(
        f"Two ancestries and one causal pair ({replicate_count} studies)",
        [
            "Ancestry",
            "Adjustment",
            "Inflation",
            "False variants per study",
            "False pairs per study",
            "Studies with a false pair",
            "Causal pair detected",
        ],
    )
    populations: dict[str, dict[str, Any]] = {
        "43:57": {"ancestries": (43, 57), "ancestry_odds_ratio": 4},
        "gradient": {"admixture": True, "ancestry_odds_ratio": 16},
    }
    adjustments: dict[str, dict[str, Any]] = {
        "none": {},
        "covariate": {"covar_name": ("ancestry",)},
        "2 components": {"pcs": 2},
    }
    study_options = {"cases": 1000, "controls": 1000, "variants": variant_count}
    # Three standard errors of the median of the chi-square statistics, divided by its expectation.
    max_inflation = 1 + 3 * 2.33 / np.sqrt(variant_count * replicate_count)
    for population, population_options in populations.items():
        for adjustment, scan_options in adjustments.items():
            metrics = []
            for seed, study in simulate_replicates(
                replicate_count, heritability=0.08, **study_options, **population_options
            ):
                result = amdr_dask.scan(
                    study.dataset, client=client, top=1, seed=seed, **scan_options
                )
                metrics.append(_compute_ancestry_metrics(result, study))
            mean_metrics = np.mean(metrics, 0)
            table.rows.append([population, adjustment, *mean_metrics])
            inflation, false_variant_count, false_pair_count, _, power = mean_metrics
            row_label = f"{population}, adjustment {adjustment}"
            if scan_options:
                table.check_bound(
                    inflation < max_inflation and max(false_variant_count, false_pair_count) <= 1,
                    f"inflation below {max_inflation:.2f} and at most one false positive: "
                    f"{row_label}",
                )
                table.check_bound(power >= 0.9, f"causal pair detected in 90%: {row_label}")
            else:
                table.check_bound(
                    inflation > 2 and false_variant_count > 20,
                    f"inflation above 2 and more than 20 false variants: {row_label}",
                )
    return table


def _compute_ancestry_metrics(result: Result, study: SimulationResult) -> list[float]:
    """Return one replicate's values for the metric columns of `check_ancestry_adjustment`."""
    interactions = result.interactions
    significant_pairs = set(
        extract_combinations(interactions[interactions.q <= SIGNIFICANCE_LEVEL])
    )
    false_pairs = significant_pairs.difference(get_causal_combinations(study))
    return [
        result.summary["inflation"],
        np.sum(result.main_effects.q <= SIGNIFICANCE_LEVEL),
        len(false_pairs),
        bool(false_pairs),
        significant_pairs > false_pairs,
    ]


class CalibrationCheck(NamedTuple):
    """A check, and the fraction of --replicates that it runs."""

    run_check: Callable[..., ExperimentTable]
    replicate_fraction: float


CHECKS = {
    "false-findings": CalibrationCheck(check_false_positive_rate, 1),
    "noise-auc": CalibrationCheck(check_null_auc, 1),
    "uniformity": CalibrationCheck(check_p_value_uniformity, 1),
    "ancestry": CalibrationCheck(check_ancestry_adjustment, 0.05),
}


def main() -> None:
    parser = create_parser(__doc__, replicate_count=200)
    parser.add_argument(
        "--only", nargs="+", choices=CHECKS, default=list(CHECKS), help="the checks to run"
    )
    arguments = parser.parse_args()
    experiments = [
        partial(run_check, replicate_count=max(1, round(fraction * arguments.replicates)))
        for run_check, fraction in (CHECKS[name] for name in arguments.only)
    ]
    run_experiments(arguments.threads, experiments)


if __name__ == "__main__":
    main()
