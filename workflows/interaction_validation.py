"""Checks the false positive rate, power and coverage of the default interaction test.

Scenarios with real LD need the chr10 data set in AMDR_TEST_DATA. The power table needs plink1.9.
"""

import subprocess
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed
from distributed import Client
from scipy.stats import false_discovery_control

import amdr_dask
from amdr_dask import Result
from workflows.interaction_scenarios import (
    ADDITIVE_COEFFICIENT,
    CONTINUOUS_NULL_SCENARIOS,
    NULL_SCENARIOS,
    POWER_SCENARIOS,
    TRAITS,
    Scenario,
    Study,
    simulate_pair_in_ld,
)
from workflows.replicates import (
    ExperimentTable,
    create_parser,
    extract_combinations,
    get_causal_combinations,
    run_experiments,
    simulate_replicates,
)

FDR = 0.05
POWER_REPLICATE_FACTOR = 3
MAX_TRIPLE_VARIANTS = 50
"""Triples are searched among this many variants. The null model uses all variants."""
PLINK_TESTS = {
    "binary": {"--epistasis": ["--epistasis"], "BOOST": ["--fast-epistasis", "boost"]},
    "quantitative": {"--epistasis": ["--epistasis"]},
    "survival": {},
}
PREDICTOR_SCALES = {"binary": 1.0, "quantitative": 1.8, "survival": 1.4}


def generate_studies(
    name: str, scenario: Scenario, replicate_count: int, trait: str
) -> Iterator[Study]:
    """Yield the replicates of `scenario`, with seeds derived from `name`."""
    for index in range(replicate_count):
        yield scenario(np.random.default_rng([zlib.crc32(name.encode()), index]), trait)


def scan_study(client: Client, study: Study, **options: object) -> Result:
    """Run `amdr scan` with the default settings, without rows that only fill --top."""
    options = {"top": 0, "covar_name": list(study.covariates), "order": study.order} | options
    if study.times is not None:
        options["survival_time"] = "time"
    with tempfile.NamedTemporaryFile("w", suffix=".gmt") as sets_file:
        if study.order > 2:
            variant_ids = [f"v{i}" for i in range(study.genotypes.shape[1])]
            print(
                "set", "", *variant_ids[:MAX_TRIPLE_VARIANTS], sep="\t", file=sets_file, flush=True
            )
            options["sets"] = sets_file.name
        return amdr_dask.scan(study.build_dataset(), client=client, **options)


def extract_significant_pairs(result: Result) -> pd.DataFrame:
    """Return the significant rows, with the variant indices `first` and `second`."""
    rows = result.interactions.query("significant == 1")
    first, second = (rows[f"variant_{i}"].map(lambda name: int(name[1:])) for i in (1, 2))
    return rows.assign(first=first, second=second)


def check_false_positive_rate(
    client: Client, replicate_count: int, names: Sequence[str] = (), trait: str = "binary"
) -> ExperimentTable:
    scenarios = NULL_SCENARIOS | ({} if trait == "binary" else CONTINUOUS_NULL_SCENARIOS)
    names = names or tuple(scenarios)
    table = ExperimentTable(
        f"Studies with a false interaction, of {replicate_count}: {trait}",
        ["Scenario", "Studies", "Most in one study", "Mean lambda", "With a polygenic score"],
    )
    total = 0
    for name in names:
        studies = generate_studies(name, scenarios[name], replicate_count, trait)
        summaries = [scan_study(client, study).summary for study in studies]
        counts = np.array([summary["significant"] for summary in summaries])
        inflation = float(np.mean([summary["interaction_inflation"] for summary in summaries]))
        polygenic_count = sum(summary["null_model"]["polygenic_score"] for summary in summaries)
        study_count = np.count_nonzero(counts)
        table.rows.append([name, study_count, counts.max(), inflation, polygenic_count])
        table.check_bound(study_count <= 0.1 * replicate_count, f"{name}: at most 10% of studies")
        total += study_count
    rate = total / (replicate_count * len(names))
    table.rows.append(["All", f"{rate:.1%}", "", "", ""])
    table.check_bound(rate <= 0.06, "at most 6% of all studies")
    return table


def check_false_discovery_rate(
    client: Client, replicate_count: int, trait: str = "binary"
) -> ExperimentTable:
    """A pair that joins the two chromosomes of the causal pair is a proxy, not a false signal."""
    proportions, detection_count = [], 0
    for study in generate_studies("pair in LD", simulate_pair_in_ld, replicate_count, trait):
        rows = extract_significant_pairs(scan_study(client, study))
        first, second = (study.chromosomes[rows[side].to_list()] for side in ("first", "second"))
        is_proxy = (first == 1) & (second == 2)
        false_count = rows["signal"][~is_proxy].nunique()
        detection_count += is_proxy.any()
        proportions.append(
            (
                false_count / max(rows["signal"].nunique(), 1),
                false_count / max(false_count + is_proxy.any(), 1),
            )
        )
    reported, merged = np.mean(proportions, axis=0)
    table = ExperimentTable(
        f"One true pair with proxies, {replicate_count} studies",
        ["Detected", "False signals", "With all proxies as one signal"],
        [[detection_count, f"{reported:.1%}", f"{merged:.1%}"]],
    )
    table.check_bound(reported <= 0.1, "at most 10% of the reported signals are false")
    return table


def detect_with_plink(study: Study, trait: str) -> list[bool]:
    """Return whether each of `PLINK_TESTS` finds the causal pair, by Benjamini-Hochberg."""
    variant_count, detections = study.genotypes.shape[1], []
    pair_count = variant_count * (variant_count - 1) // 2
    with tempfile.TemporaryDirectory() as directory:
        prefix = Path(directory) / "study"
        properties = {
            "pheno": (1 + study.phenotype).astype(str),
            "sid": np.arange(variant_count).astype(str),
            "chromosome": study.chromosomes.astype(str),
            "bp_position": study.positions,
        }
        to_bed(prefix.with_suffix(".bed"), study.genotypes, properties)
        for arguments in PLINK_TESTS[trait].values():
            command = ["plink1.9", "--bfile", prefix, "--out", prefix, *arguments]
            command += ["--epi1", "0.01", "--allow-no-sex", "--threads", "1", "--memory", "256"]
            subprocess.run(command, check=True, capture_output=True)
            rows = pd.read_csv(
                prefix.with_suffix(".epi.cc" if trait == "binary" else ".epi.qt"), sep=r"\s+"
            )
            p_values = np.r_[rows["P"].fillna(1), np.ones(pair_count - len(rows))]
            rows = rows[false_discovery_control(p_values)[: len(rows)] <= FDR]
            detections.append(study.causal_pairs[0] in zip(rows["SNP1"], rows["SNP2"], strict=True))
    return detections


def check_power(
    client: Client,
    replicate_count: int,
    names: Sequence[str] = tuple(POWER_SCENARIOS),
    trait: str = "binary",
) -> ExperimentTable:
    table = ExperimentTable(
        f"Power in {replicate_count} studies: {trait}", ["Model", "amdr", *PLINK_TESTS[trait]]
    )
    for name in names:
        detections = []
        for study in generate_studies(name, POWER_SCENARIOS[name], replicate_count, trait):
            rows = extract_significant_pairs(scan_study(client, study))
            is_detected = study.causal_pairs[0] in zip(rows["first"], rows["second"], strict=True)
            detections.append([is_detected, *detect_with_plink(study, trait)])
        power, *plink_powers = np.mean(detections, axis=0).tolist()
        table.rows.append([name, power, *plink_powers])
        table.check_bound(
            power >= max(plink_powers, default=0) - 0.15, f"{name}: within 0.15 of PLINK"
        )
    return table


def check_two_locus_power(client: Client, replicate_count: int) -> ExperimentTable:
    """Without positions, r² alone decides whether a pair is local; it must spare these pairs."""
    table = ExperimentTable(
        f"The two-locus models without positions, {replicate_count} studies of 300 samples",
        ["Model", "Power"],
    )
    for model in range(1, 7):
        detections = []
        for _, study in simulate_replicates(
            replicate_count, model=model, cases=150, controls=150, variants=20
        ):
            dataset = study.dataset.drop_vars(["variant_contig", "variant_position", "contig_id"])
            rows = amdr_dask.scan(dataset, client=client, top=0).interactions
            significant_pairs = extract_combinations(rows.query("significant == 1"))
            detections.append(get_causal_combinations(study)[0] in significant_pairs)
        table.rows.append([model, float(np.mean(detections))])
    return table


def check_coverage(client: Client, replicate_count: int, trait: str = "binary") -> ExperimentTable:
    """Test only the causal pair, so that selection by significance cannot bias the estimate."""
    estimates = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "pair.txt"
        path.write_text("v0 v99\n")
        for study in generate_studies(
            "coverage", POWER_SCENARIOS["additive x additive"], replicate_count, trait
        ):
            row = scan_study(
                client, study, combinations=path, top=1, transform="none"
            ).interactions.iloc[0]
            estimates.append((row["beta"], row["se"]))
    betas, standard_errors = np.transpose(estimates)
    true_beta = ADDITIVE_COEFFICIENT / PREDICTOR_SCALES[trait]
    coverage = np.mean(np.abs(betas - true_beta) <= 1.96 * standard_errors)
    table = ExperimentTable(
        f"The 95% interval of beta, {replicate_count} studies",
        ["True beta", "Mean beta", "Its standard deviation", "Mean se", "Coverage"],
        [
            [
                f"{true_beta:.3f}",
                *(
                    f"{x:.3f}"
                    for x in (betas.mean(), betas.std(), standard_errors.mean(), coverage)
                ),
            ]
        ],
    )
    table.check_bound(0.93 <= coverage <= 0.97, "coverage between 93% and 97%")
    return table


def main() -> None:
    parser = create_parser(__doc__, replicate_count=100)
    parser.add_argument(
        "tables", nargs="*", help="of null, proxies, power, two-locus and coverage; default all"
    )
    parser.add_argument("--trait", choices=TRAITS, default="binary", help="the phenotype type")
    arguments = parser.parse_args()
    count, trait = arguments.replicates, arguments.trait
    experiments = {
        "null": partial(check_false_positive_rate, replicate_count=count, trait=trait),
        "proxies": partial(check_false_discovery_rate, replicate_count=count, trait=trait),
        "power": partial(check_power, replicate_count=POWER_REPLICATE_FACTOR * count, trait=trait),
        "coverage": partial(check_coverage, replicate_count=5 * count, trait=trait),
    }
    if trait == "binary":
        experiments["two-locus"] = partial(check_two_locus_power, replicate_count=count)
    run_experiments(
        arguments.threads, [experiments[name] for name in arguments.tables or experiments]
    )


if __name__ == "__main__":
    main()
