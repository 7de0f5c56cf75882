"""Phases whose tasks each read a bounded number of genotypes from a list of variants."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from amdr_dask.array_types import Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, Phase, concatenate_arrays
from amdr_dask.ranges import split_range

MAX_GENOTYPES_PER_TASK = 1 << 27


def create_variant_phase(
    name: str,
    title: str,
    function: Callable[[Int64Array], NamedArrays],
    variant_indices: Int64Array,
    cost_per_variant: int,
    merge_results: Callable[[list[NamedArrays]], NamedArrays],
) -> Phase:
    """Return a phase that applies `function` to consecutive slices of `variant_indices`.

    `cost_per_variant` is in genotypes read, so it is at least the sample count.
    """

    def generate_tasks() -> Iterator[tuple[slice, float]]:
        for rows in split_range(len(variant_indices), MAX_GENOTYPES_PER_TASK // cost_per_variant):
            yield rows, rows.stop - rows.start

    run_task = partial(_apply_to_slice, function, variant_indices)
    return Phase(name, title, run_task, generate_tasks, len(variant_indices), merge_results)


def _apply_to_slice(
    function: Callable[[Int64Array], NamedArrays], variant_indices: Int64Array, rows: slice
) -> NamedArrays:
    return function(variant_indices[rows])


def map_variants(
    executor: Executor,
    name: str,
    title: str,
    function: Callable[[Int64Array], NamedArrays],
    variant_indices: Int64Array,
    cost_per_variant: int,
) -> NamedArrays:
    """Return the output of `function`, one row for each of the ascending `variant_indices`."""
    run_slice = partial(_add_variant_indices, function)
    phase = create_variant_phase(
        name, title, run_slice, variant_indices, cost_per_variant, concatenate_arrays
    )
    merged = executor.run_phase(phase)
    order = np.argsort(merged["variant_indices"])
    return {key: values[order] for key, values in merged.items()}


def _add_variant_indices(
    function: Callable[[Int64Array], NamedArrays], variant_indices: Int64Array
) -> NamedArrays:
    return {"variant_indices": variant_indices, **function(variant_indices)}


def sum_arrays(parts: list[NamedArrays]) -> NamedArrays:
    """Sum the arrays of each name in `parts`. Integer sums do not depend on the task order."""
    return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}
