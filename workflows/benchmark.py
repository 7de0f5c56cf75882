"""Times amdr relative to PLINK 1.9 on newly simulated studies, and prints Markdown tables.

P is the number of pairs that `plink1.9 --fast-epistasis` tests per CPU-second with 4,096 samples.
The speed of a shared host varies within seconds, so PLINK runs concurrently with each benchmark,
on 10% of the same core. The amdr rates include the entire process, from the .bed file to the
report, with the kernels already compiled.

    python workflows/benchmark.py                  # the default group
    python workflows/benchmark.py pairs triples    # selected benchmarks
    python workflows/benchmark.py --group shapes   # other study dimensions and interfaces
"""

import argparse
import json
import os
import platform
import random
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from math import comb
from pathlib import Path
from statistics import fmean
from threading import Event
from typing import Any

import amdr_dask

DEFAULT_SAMPLE_COUNT = 4096
PLINK_VARIANT_COUNT = 4000
PLINK_REGRESSION_VARIANT_COUNT = 1000
SEARCH_PHASE_PREFIXES = "scan", "maxima", "search", "permute"
TWO_PROCESS_CLUSTER_CONFIG = "type: local\ncluster: {n_workers: 2, threads_per_worker: 1}\n"


class Interface(Enum):
    COMMAND_LINE = auto()
    PYTHON = auto()
    CLUSTER = auto()


@dataclass(frozen=True)
class Benchmark:
    """One timed command, and the options of the study that is simulated for it."""

    title: str
    variant_count: int
    command: str = "scan"
    flags: dict[str, Any] = field(default_factory=dict)
    study_options: dict[str, Any] = field(default_factory=dict)
    target_rate: float | None = None  # in units of P
    target_fraction: float | None = None  # of the rate of the benchmark "pairs"
    interface: Interface = Interface.COMMAND_LINE
    uses_avx512: bool = True
    scans_per_combination: int = 1


@dataclass(frozen=True)
class ResourceUsage:
    cpu_seconds: float
    wall_seconds: float
    peak_mebibytes: float


def build_size_options(sample_count: int, case_fraction: float = 0.5) -> dict[str, int]:
    case_count = round(sample_count * case_fraction)
    return {"cases": case_count, "controls": sample_count - case_count}


_PAPER_FIELDS = {"study_options": build_size_options(2555), "scans_per_combination": 1000}
BENCHMARK_GROUPS = {
    "table": {
        "pairs": Benchmark("Pairs", 150_000, target_rate=40),
        "avx2": Benchmark("Pairs without AVX-512", 150_000, target_rate=20, uses_avx512=False),
        "permutations": Benchmark(
            "Pair-permutations",
            4500,
            flags={"permutations": 1000},
            target_rate=60,
            scans_per_combination=1000,
        ),
        "triples": Benchmark("Triples", 3000, flags={"order": 3}, target_rate=15),
        "quads": Benchmark("Quads", 450, flags={"order": 4}, target_rate=5),
        "missing": Benchmark(
            "Pairs, 2% missing", 150_000, study_options={"missing": 0.02}, target_fraction=0.6
        ),
        "strata": Benchmark(
            "Pairs, five strata", 150_000, flags={"covar": "sites.tsv"}, target_fraction=0.33
        ),
        "covariates": Benchmark(
            "Pairs, ten covariates", 150_000, flags={"covar": "measurements.tsv"}, target_rate=20
        ),
        "quantitative": Benchmark(
            "Quantitative pairs, ten covariates",
            150_000,
            flags={"covar": "measurements.tsv"},
            study_options={"trait": "quantitative"},
            target_rate=20,
        ),
        "survival": Benchmark(
            "Survival pairs, ten covariates",
            150_000,
            flags={"covar": "measurements.tsv", "pheno": "phenotypes.tsv"}
            | {"pheno_name": "event", "survival_time": "time"},
            study_options={"trait": "survival"},
            target_rate=20,
        ),
        "main-effects": Benchmark(
            "Pairs, 20 strong main effects",
            150_000,
            target_fraction=0.7,
            study_options={"main_effects": 20, "odds_ratio": 1.8},
        ),
        "run": Benchmark("`amdr run`, five folds", 150_000, "run", target_fraction=0.3),
        "mdr": Benchmark(
            "`amdr mdr`, ten folds",
            150_000,
            "mdr",
            {"order": 2, "permutations": 0},
            target_fraction=0.15,
        ),
        "biobank": Benchmark(
            "Pairs × samples, 50,000 samples",
            50_000,
            target_fraction=1,
            study_options=build_size_options(50_000),
        ),
    },
    "threads": {
        "one-thread": Benchmark("One thread", 150_000, flags={"threads": 1}),
        "two-threads": Benchmark("Two threads", 150_000, flags={"threads": 2}),
    },
    "paper": {
        "paper-mdr": Benchmark("`amdr mdr`", 19, "mdr", {"order": "2-5"}, **_PAPER_FIELDS),
        "paper-wrsmdr": Benchmark(
            "`amdr wrsmdr`", 19, "wrsmdr", {"prevalence": 0.01}, **_PAPER_FIELDS
        ),
    },
    "shapes": {
        "command-line": Benchmark("Command line", 30_000),
        "python": Benchmark("Python", 30_000, interface=Interface.PYTHON),
        "cluster": Benchmark("Two worker processes", 30_000, interface=Interface.CLUSTER),
        "200-samples": Benchmark("200 samples", 30_000, study_options=build_size_options(200)),
        "100k-samples": Benchmark(
            "100,000 samples", 6000, study_options=build_size_options(100_000)
        ),
        "rare": Benchmark("Rare variants", 30_000, study_options={"maf": (0.002, 0.02)}),
        "unbalanced": Benchmark(
            "1:10 case-control ratio",
            30_000,
            study_options=build_size_options(DEFAULT_SAMPLE_COUNT, 1 / 11),
        ),
        "ld": Benchmark("Variants in LD", 30_000, study_options={"linked": 20, "main_effects": 5}),
        "run-python": Benchmark("`run` in Python", 10_000, "run", interface=Interface.PYTHON),
        "run-cluster": Benchmark(
            "`run` on two processes", 10_000, "run", interface=Interface.CLUSTER
        ),
        "pcs": Benchmark("`--pcs 2`", 10_000, flags={"pcs": 2}, study_options={"admixture": True}),
        "odds-ratio": Benchmark("`--statistic or`", 10_000, flags={"statistic": "or"}),
        "relieff": Benchmark("`run --relieff 500`", 30_000, "run", {"relieff": 500}),
    },
    "genome": {
        "genome": Benchmark(
            "10,000 samples, two threads",
            500_000,
            flags={"threads": 2},
            study_options=build_size_options(10_000)
            | {"model": "pure", "scenario": "additive"}
            | {"heritability": 0.05, "prevalence": 0.1},
        ),
    },
}
BENCHMARKS = {
    name: benchmark for group in BENCHMARK_GROUPS.values() for name, benchmark in group.items()
}


def measure_process(
    command: list[str], directory: Path, extra_environment: dict[str, str] | None = None
) -> ResourceUsage:
    """Run `command`; return the time of its process tree and its largest process's peak memory."""
    start_time = time.monotonic()
    output_path = directory / "output.txt"
    with output_path.open("w+") as output_file:
        environment = os.environ | (extra_environment or {})
        process = subprocess.Popen(
            command, cwd=directory, env=environment, stdout=output_file, stderr=output_file
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"{' '.join(command)} failed:\n{output_path.read_text()}")
    return ResourceUsage(
        usage.ru_utime + usage.ru_stime, time.monotonic() - start_time, usage.ru_maxrss / 1024
    )


def format_arguments(flags: dict[str, Any]) -> list[str]:
    """Return the command-line arguments for the keyword arguments `flags`."""
    arguments = []
    for name, value in flags.items():
        arguments.append(f"--{name.replace('_', '-')}")
        if value is not True:
            arguments.append(",".join(map(str, value)) if isinstance(value, tuple) else str(value))
    return arguments


def simulate_study(directory: Path, variant_count: int, **study_options: Any) -> None:
    """Write a simulated study, two covariate files and a cluster file to `directory`.

    The simulation runs in a subprocess, because a child inherits its parent's peak memory.
    """
    flags: dict[str, Any] = build_size_options(DEFAULT_SAMPLE_COUNT)
    if "trait" in study_options:
        flags = {"samples": DEFAULT_SAMPLE_COUNT}
    flags |= {"model": "null", "seed": secrets.randbits(32), **study_options}
    flags |= {"variants": variant_count, "out": ".", "force": True}
    command = [sys.executable, "-m", "amdr_dask", "simulate", *format_arguments(flags)]
    measure_process(command, directory)
    samples = [line.split() for line in (directory / "study.fam").read_text().splitlines()]
    sample_ids = [sample[1] for sample in samples]
    values = [float(sample[5]) for sample in samples]
    if study_options.get("trait") == "survival":
        lines = (directory / "phenotypes.tsv").read_text().splitlines()
        values = [float(line.split()[1]) for line in lines[1:]]
    # Each measurement differs by 0.3 SD between cases and controls, for a joint AUC of 0.75, or
    # by as much for an event or for one unit of a quantitative phenotype.
    rows = [["IID", *(f"x{index}" for index in range(10))]]
    rows += [
        [sample_id, *(f"{random.gauss(0.3 * value, 1):.4f}" for _ in range(10))]
        for sample_id, value in zip(sample_ids, values, strict=True)
    ]
    (directory / "measurements.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    site_rows = "".join(f"{sample_id}\tsite{secrets.randbelow(5)}\n" for sample_id in sample_ids)
    (directory / "sites.tsv").write_text(f"IID\tsite\n{site_rows}")
    (directory / "cluster.yaml").write_text(TWO_PROCESS_CLUSTER_CONFIG)


def measure_plink_rate(
    directory: Path, stop_event: Event, test_flag: str = "--fast-epistasis"
) -> float:
    """Return PLINK's pairs per CPU-second, from at least one run, until `stop_event` is set."""
    flags = ["--bfile", "study", "--allow-no-sex", test_flag, "--threads", "1"]
    cpu_seconds: list[float] = []
    while not (cpu_seconds and stop_event.is_set()):
        usage = measure_process(["nice", "-n", "10", "plink1.9", *flags], directory)
        cpu_seconds.append(usage.cpu_seconds)
    return comb(len((directory / "study.bim").read_text().splitlines()), 2) / fmean(cpu_seconds)


def run_benchmark(benchmark: Benchmark, directory: Path) -> tuple[ResourceUsage, dict[str, Any]]:
    """Return the usage and the summary.json of `benchmark`, rerunning it if it compiled kernels."""
    is_cluster = benchmark.interface is Interface.CLUSTER
    execution_flags = {"cluster": "cluster.yaml"} if is_cluster else {"threads": 1}
    flags = execution_flags | benchmark.flags | {"out": "out", "force": True}
    arguments = ["-m", "amdr_dask", benchmark.command, "study.bed", *format_arguments(flags)]
    if benchmark.interface is Interface.PYTHON:
        script = f"import amdr_dask; amdr_dask.{benchmark.command}('study.bed', **{flags!r})"
        arguments = ["-c", script]
    environment = {}
    if not benchmark.uses_avx512:
        from llvmlite.binding import get_host_cpu_features

        features = get_host_cpu_features().flatten()
        environment["NUMBA_CPU_FEATURES"] = features.replace("+avx512", "-avx512")
    usage = measure_process([sys.executable, *arguments], directory, environment)
    if "Compiling" in (directory / "output.txt").read_text():
        return run_benchmark(benchmark, directory)
    return usage, json.loads((directory / "out/summary.json").read_text())


def run_benchmark_with_plink(
    benchmark: Benchmark, directory: Path
) -> tuple[ResourceUsage, dict[str, Any], list[float]]:
    """Return the result of `run_benchmark`, and PLINK's rates measured concurrently on one core.

    The rates are P and, for a quantitative phenotype, that of `--epistasis`. If `benchmark` sets
    its own thread or process count, PLINK runs after it instead.
    """
    stop_event = Event()
    if benchmark.interface is Interface.CLUSTER or "threads" in benchmark.flags:
        stop_event.set()
        usage, summary = run_benchmark(benchmark, directory)
        return usage, summary, [measure_plink_rate(directory / "plink", stop_event)]
    plink_tests = {"plink": "--fast-epistasis"}
    if benchmark.study_options.get("trait") == "quantitative":
        plink_tests["regression"] = "--epistasis"
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(original_affinity)])
    with ThreadPoolExecutor() as executor:
        futures = [
            executor.submit(measure_plink_rate, directory / name, stop_event, test_flag)
            for name, test_flag in plink_tests.items()
        ]
        try:
            usage, summary = run_benchmark(benchmark, directory)
        finally:
            stop_event.set()
            os.sched_setaffinity(0, original_affinity)
    return usage, summary, [future.result() for future in futures]


def describe_causal_pair_detection(directory: Path) -> str:
    causal_pairs = json.loads((directory / "truth.json").read_text())["interactions"]
    table = amdr_dask.read_result(directory / "out").interactions.query("significant == 1")
    significant_pairs = table[["variant_1", "variant_2"]].to_numpy().tolist()
    detected_count = sum(pair in significant_pairs for pair in causal_pairs)
    return (
        f"{detected_count} of {len(causal_pairs)} causal pairs are among the "
        f"{len(significant_pairs)} significant pairs."
    )


def measure_table_row(name: str, directory: Path, scale: float, rates: dict[str, float]) -> str:
    """Run the benchmark `name`, store its rate in `rates`, and return its Markdown table row."""
    benchmark = BENCHMARKS[name]
    if not benchmark.uses_avx512:  # Compile the kernels for these CPU features on a small study.
        simulate_study(directory, 12)
        run_benchmark(benchmark, directory)
    simulate_study(directory, round(benchmark.variant_count * scale), **benchmark.study_options)
    usage, summary, (plink_rate, *regression_rates) = run_benchmark_with_plink(benchmark, directory)
    table_count = summary["combinations"] * benchmark.scans_per_combination
    if name == "biobank":
        table_count *= summary["samples"] / DEFAULT_SAMPLE_COUNT
    rate = rates[name] = table_count / usage.cpu_seconds / plink_rate
    rate_cell = f"{rate:.3g} P"
    rate_cell += "".join(f"; `--epistasis` {each / plink_rate:.2g} P" for each in regression_rates)
    target_cell = f"{benchmark.target_rate} P" if benchmark.target_rate else ""
    if benchmark.target_fraction:
        rate_cell += f", {rate / rates['pairs']:.2f} of pairs" if "pairs" in rates else ""
        target_cell = f"{benchmark.target_fraction} of pairs"
    phase_seconds = summary["phase_seconds"]
    scan_seconds = sum(
        seconds
        for phase_name, seconds in phase_seconds.items()
        if phase_name.startswith(SEARCH_PHASE_PREFIXES)
    )
    cells = [
        benchmark.title,
        f"{summary['variants']:,}",
        *(f"{seconds:.1f}" for seconds in (usage.cpu_seconds, usage.wall_seconds, scan_seconds)),
        f"{usage.peak_mebibytes:.0f}",
        f"{plink_rate / 1e6:.2f}",
        rate_cell,
        target_cell,
    ]
    row = f"| {' | '.join(cells)} |"
    if name == "genome":
        row += f"\n\n{describe_causal_pair_detection(directory)} Phase seconds: {phase_seconds}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--group", default="table", choices=sorted(BENCHMARK_GROUPS))
    parser.add_argument("--scale", type=float, default=1, help="multiplier of the variant counts")
    arguments = parser.parse_args()
    print(f"{platform.platform()}, Python {platform.python_version()}\n")
    print("| Benchmark | Variants | CPU s | Wall s | Scan s | MiB | P, millions | Rate | Target |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    rates: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        (directory / "plink").mkdir()
        simulate_study(directory / "plink", PLINK_VARIANT_COUNT)
        (directory / "regression").mkdir()
        simulate_study(
            directory / "regression", PLINK_REGRESSION_VARIANT_COUNT, trait="quantitative"
        )
        for name in arguments.names or BENCHMARK_GROUPS[arguments.group]:
            print(measure_table_row(name, directory, arguments.scale, rates), flush=True)


if __name__ == "__main__":
    main()
