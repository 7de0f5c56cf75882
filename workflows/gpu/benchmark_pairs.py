"""Checks the pair kernel against NumPy on fresh random studies, times it and prints a table.

    python workflows/gpu/benchmark_pairs.py                   # needs an H100 or H200
    python workflows/gpu/benchmark_pairs.py --samples 10000 --variants 500000

A timed scan draws its variants, with replacement, from 1,021 simulated ones. Each copy has its own
device memory, and NumPy can still verify the complete output of the timed launch.
"""

import argparse
from itertools import product
from math import comb

import numpy as np
from layout import COMPLETE_SHAPE, MISSING_SHAPE
from numba import cuda
from pair_scan import PairScan
from reference import GROUP_BOUNDARIES, compute_reference_bounds, simulate_study, verify_hits
from runtime import measure_seconds

# A prime, so that the last tile is partial for every shape.
SIMULATED_VARIANT_COUNT = 1021
HIT_FRACTION = 1e-5
MISSING_RATES = {"complete": 0.0, "missing": 0.02}


def measure_scan(
    variant_count: int, sample_count: int, group_count: int, missing_rate: float, seconds: float
) -> tuple[float, float]:
    """Return the median seconds of a verified scan, and the largest absolute error of a bound."""
    rng = np.random.default_rng()
    size = (SIMULATED_VARIANT_COUNT, sample_count)
    study = simulate_study(rng, size, group_count, missing_rate)
    expected = compute_reference_bounds(study)
    shape = MISSING_SHAPE if missing_rate else COMPLETE_SHAPE
    # The float32 error of a cell derived by subtraction grows with the sample count.
    tolerance = 1e-3 + 1e-6 * sample_count

    variants = np.arange(SIMULATED_VARIANT_COUNT)
    scan = PairScan(study, variants, shape)
    scan.launch(-1.0)
    error = verify_hits(scan.read_hits(), expected, variants, -1.0, tolerance)

    variants = rng.integers(SIMULATED_VARIANT_COUNT, size=variant_count)
    threshold = float(np.quantile(expected, 1 - HIT_FRACTION))
    scan = PairScan(study, variants, shape)
    duration = measure_seconds(lambda: scan.launch(threshold), seconds)
    verify_hits(scan.read_hits(), expected, variants, threshold, tolerance)
    return duration, error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    group_counts, call_types = list(GROUP_BOUNDARIES), list(MISSING_RATES)
    parser.add_argument("--variants", type=int, default=131_072)
    parser.add_argument("--samples", type=int, nargs="+", default=[4096, 10_000, 65_536])
    parser.add_argument("--groups", type=int, nargs="+", choices=group_counts, default=group_counts)
    parser.add_argument("--calls", nargs="+", choices=call_types, default=call_types)
    parser.add_argument("--seconds", type=float, default=2.0, help="device time for each row")
    arguments = parser.parse_args()
    if not cuda.is_available() or cuda.get_current_device().compute_capability != (9, 0):
        parser.error("a CUDA device of compute capability 9.0 (H100 or H200) is required")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(f"{cuda.get_current_device().name}, {arguments.variants:,} variants\n")
    print("| Calls | Groups | Samples | Seconds | Pair-samples/s | Largest error |")
    print("|---|---:|---:|---:|---:|---:|")
    for calls, group_count, sample_count in product(
        arguments.calls, arguments.groups, arguments.samples
    ):
        duration, error = measure_scan(
            arguments.variants, sample_count, group_count, MISSING_RATES[calls], arguments.seconds
        )
        rate = comb(arguments.variants, 2) * sample_count / duration
        print(
            f"| {calls} | {group_count} | {sample_count:,} | {duration:.3f} | {rate:.2e} "
            f"| {error:.1e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
