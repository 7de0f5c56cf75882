"""Checks the false positive rate, tail calibration, power and coverage of --interaction."""

import zlib
from collections.abc import Iterator
from functools import partial

import numpy as np
from distributed import Client
from numpy.random import Generator
from scipy.stats import poisson

from amdr_dask.stats.exposure.model import ExposureModel
from amdr_dask.stats.exposure.refit import ExposureRefitModel
from amdr_dask.stats.exposure.screen import ExposureScreen
from amdr_dask.stats.p_values import compute_chi_square_p_values
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.regression.nested_tests import compute_test_p_values
from workflows.exposure_scenarios import (
    INTERACTION_COEFFICIENTS,
    NULL_SCENARIOS,
    generate_rare_variants,
    simulate_interaction,
)
from workflows.replicates import ExperimentTable, create_parser, run_experiments

TAIL_SCENARIOS = "unequal variance", "skewed exposure", "small level"
TAIL_VARIANT_COUNT = 10_000
TAIL_THRESHOLDS = np.array([1e-4, 1e-5, 1e-6])
MAX_REFITTED_P_VALUE = 1e-3


def generate_rngs(name: str, replicate_count: int) -> Iterator[Generator]:
    """Yield one generator for each replicate, with seeds derived from `name`."""
    for index in range(replicate_count):
        yield np.random.default_rng([zlib.crc32(name.encode()), index])


def check_false_positive_rate(client: Client, replicate_count: int) -> ExperimentTable:
    table = ExperimentTable(
        f"Studies with a false interaction, of {replicate_count}", ["Scenario", *PhenotypeType]
    )
    totals = np.zeros(len(PhenotypeType), int)
    for name, scenario in NULL_SCENARIOS.items():
        counts = np.zeros(len(PhenotypeType), int)
        for rng in generate_rngs(name, replicate_count):
            study = scenario(rng)
            for index, phenotype_type in enumerate(PhenotypeType):
                phenotype = study.sample_phenotype(rng, phenotype_type)
                result = study.scan_phenotype(phenotype, client=client, top=0)
                counts[index] += result.summary["significant"] > 0
        table.rows.append([name, *counts])
        table.check_bound(counts.max() <= 0.1 * replicate_count, f"{name}: at most 10% of studies")
        totals += counts
    rates = totals / (replicate_count * len(NULL_SCENARIOS))
    table.rows.append(["All", *(f"{rate:.1%}" for rate in rates)])
    table.check_bound(rates.mean() <= 0.06, "at most 6% of all studies")
    return table


def compute_tail_p_values(model: ExposureModel, genotypes: np.ndarray) -> np.ndarray:
    """Return the refitted p-values, without genomic control, of the variants that screen best."""
    statistics, _, df = ExposureScreen.from_model(model).compute_statistics(genotypes).T
    candidates = genotypes[compute_chi_square_p_values(statistics, df) < MAX_REFITTED_P_VALUE]
    results = map(ExposureRefitModel.from_model(model).refit_variant, candidates)
    return compute_test_p_values([result.test for result in results], 1.0)


def check_tail(_: Client, replicate_count: int) -> ExperimentTable:
    """Test one set of rare variants against the phenotypes of all replicates."""
    test_count = replicate_count * TAIL_VARIANT_COUNT
    expected = test_count * TAIL_THRESHOLDS
    table = ExperimentTable(
        f"P-values below 1e-4 / 1e-5 / 1e-6 in {test_count:,} tests; "
        f"expected {' / '.join(f'{count:g}' for count in expected)}",
        ["Scenario", *PhenotypeType],
    )
    genotypes = generate_rare_variants(np.random.default_rng(0), TAIL_VARIANT_COUNT).T.copy()
    for name in TAIL_SCENARIOS:
        counts = np.zeros((len(PhenotypeType), len(TAIL_THRESHOLDS)), int)
        for rng in generate_rngs(f"tail {name}", replicate_count):
            study = NULL_SCENARIOS[name](rng)
            for index, phenotype_type in enumerate(PhenotypeType):
                phenotype = study.sample_phenotype(rng, phenotype_type)
                model = ExposureModel.fit_phenotype(phenotype, study.columns, "exposure")
                p_values = compute_tail_p_values(model, genotypes)
                counts[index] += (p_values[:, None] < TAIL_THRESHOLDS).sum(0)
        table.rows.append([name, *(" / ".join(map(str, row)) for row in counts)])
        table.check_bound(
            (counts <= poisson.isf(0.002, expected)).all(), f"{name}: no significant excess"
        )
    return table


def check_power_and_coverage(client: Client, replicate_count: int) -> ExperimentTable:
    """The mean and the coverage include the studies in which v0 is not significant."""
    table = ExperimentTable(
        f"One true interaction, {replicate_count} studies",
        ["Phenotype", "Power", "True beta", "Mean beta", "Its SD", "Mean se", "Coverage"],
    )
    for phenotype_type, expected in INTERACTION_COEFFICIENTS.items():
        rows = []
        for rng in generate_rngs(f"power {phenotype_type}", replicate_count):
            study = simulate_interaction(rng, phenotype_type)
            phenotype = study.sample_phenotype(rng, phenotype_type)
            options = {"client": client, "top": 20}
            if phenotype_type is PhenotypeType.QUANTITATIVE:
                options["transform"] = "none"  # For a beta in the units of the simulation.
            interactions = study.scan_phenotype(phenotype, **options).interactions
            # If v0 is not among the --top rows, it counts as not detected and not covered.
            row = interactions.set_index("variant_1").reindex(["v0"]).iloc[0]
            rows.append([row["significant"] == 1, row["beta"], row["se"]])
        detections, betas, standard_errors = np.transpose(rows)
        coverage = np.mean(np.abs(betas - expected) <= 1.96 * standard_errors)
        moments = np.nanmean(betas), np.nanstd(betas), np.nanmean(standard_errors)
        table.rows.append(
            [phenotype_type, detections.mean(), expected, *(f"{x:.3f}" for x in moments), coverage]
        )
        min_coverage = 0.95 - 3 * np.sqrt(0.95 * 0.05 / replicate_count)
        table.check_bound(coverage >= min_coverage, f"{phenotype_type}: coverage near 95%")
        table.check_bound(detections.mean() >= 0.7, f"{phenotype_type}: power of at least 0.7")
    return table


def main() -> None:
    parser = create_parser(__doc__, replicate_count=100)
    parser.add_argument("tables", nargs="*", help="of null, tail and power; default all")
    arguments = parser.parse_args()
    checks = {
        "null": check_false_positive_rate,
        "tail": check_tail,
        "power": check_power_and_coverage,
    }
    run_experiments(
        arguments.threads,
        [
            partial(checks[name], replicate_count=arguments.replicates)
            for name in arguments.tables or checks
        ],
    )


if __name__ == "__main__":
    main()
