"""Shared code of the validation programs: simulated replicates, result tables and the runner."""

import argparse
import logging
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from distributed import Client

from amdr_dask.commands.simulation import SimulationResult, simulate
from amdr_dask.execution.clusters.providers.local import open_local_client


@dataclass
class ExperimentTable:
    """The metrics of one experiment, and a description of each bound that they violate."""

    title: str
    header: Sequence[str]
    rows: list[Sequence[object]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def check_bound(self, is_satisfied: object, description: str) -> None:
        """Append `description` to `failures` unless `is_satisfied`."""
        if not is_satisfied:
            self.failures.append(description)

    def __str__(self) -> str:
        rows = self.header, ["---"] * len(self.header), *self.rows
        lines = [f"| {' | '.join(map(_format_cell, row))} |" for row in rows]
        failure_lines = [f"\nFAILED: {description}" for description in self.failures]
        return "\n".join([f"### {self.title}\n", *lines, *failure_lines, ""])


def _format_cell(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def simulate_replicates(
    replicate_count: int, **simulation_options: Any
) -> Iterator[tuple[int, SimulationResult]]:
    """Yield the seed and the simulated study of each of `replicate_count` replicates.

    The seeds are derived from `simulation_options`, so different options get independent noise.
    """
    first_seed = zlib.crc32(repr(sorted(simulation_options.items())).encode())
    for seed in range(first_seed, first_seed + replicate_count):
        yield seed, simulate(seed=seed, **simulation_options)


def extract_combinations(table: pd.DataFrame) -> list[frozenset[str]]:
    """Return the variant IDs of each row of an interactions or models `table`."""
    variant_ids = table.filter(regex=r"^variant_\d$").to_numpy(object)
    return [frozenset(row[:order]) for row, order in zip(variant_ids, table["order"], strict=True)]


def get_causal_combinations(study: SimulationResult) -> list[frozenset[str]]:
    """Return the variant IDs of each simulated interaction of `study`."""
    return [frozenset(variant_ids) for variant_ids in study.truth["interactions"]]


def create_parser(description: str | None, replicate_count: int) -> argparse.ArgumentParser:
    """Return a parser with --threads, and --replicates with the default `replicate_count`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--replicates", type=int, default=replicate_count, help="simulated studies per table row"
    )
    parser.add_argument("--threads", type=int, default=1, help="thread count of the Dask client")
    return parser


def run_experiments(
    thread_count: int, experiments: Sequence[Callable[[Client], ExperimentTable]]
) -> None:
    """Print the table of each of `experiments`, then exit with status 1 if any bound failed."""
    # Suppress the warnings that each replicate logs.
    logging.getLogger("amdr_dask").addHandler(logging.NullHandler())
    has_failures = False
    with open_local_client(thread_count, {}) as client:
        for run_experiment in experiments:
            table = run_experiment(client)
            print(table, flush=True)
            has_failures |= bool(table.failures)
    sys.exit(int(has_failures))
