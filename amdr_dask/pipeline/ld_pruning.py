"""The distributed phase of LD pruning."""

from functools import partial

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Int8Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.variant_phase import map_variants
from amdr_dask.stats.population import pruning

WINDOW_SIZE = 200
"""The number of preceding variants with which a variant is compared."""


def prune_variants(
    executor: Executor,
    phase_name: str,
    store: GenotypeStore,
    variant_indices: Int64Array,
    sample_indices: Int64Array,
    max_r_squared: float,
    case_status: Int8Array | None = None,
) -> BoolArray:
    """Return the mask of the store's `variant_indices` that remain after LD pruning.

    Variants are visited by position within each chromosome. One is dropped if its r² with a
    retained variant in the window exceeds `max_r_squared`. With `case_status`, r² is the part that
    cases and controls share.
    """
    variants = store.variants.iloc[variant_indices]
    chromosome_codes = pd.factorize(variants["chrom"])[0]
    order = np.lexsort((variants["pos"].to_numpy(), chromosome_codes))
    find_predecessors = partial(
        _find_predecessors,
        store,
        variant_indices[order],
        chromosome_codes[order],
        sample_indices,
        np.zeros(len(sample_indices), np.int8) if case_status is None else case_status,
        max_r_squared,
    )
    result = map_variants(
        executor,
        phase_name,
        "Pruning variants in LD",
        find_predecessors,
        np.arange(len(order)),
        4 * len(sample_indices),
    )
    retained_mask = np.empty(len(order), bool)
    retained_mask[order] = pruning.select_independent_variants(result["predecessors"])
    return retained_mask


def _find_predecessors(
    store: GenotypeStore,
    variant_indices: Int64Array,
    chromosome_codes: Int64Array,
    sample_indices: Int64Array,
    group_labels: Int8Array,
    max_r_squared: float,
    rows: Int64Array,
) -> NamedArrays:
    window = slice(max(rows[0] - WINDOW_SIZE, 0), rows[-1] + 1)
    ascending_indices, inverse = np.unique(variant_indices[window], return_inverse=True)
    predecessors = pruning.find_ld_predecessors(
        store.read_genotypes(ascending_indices, sample_indices)[inverse],
        chromosome_codes[window],
        group_labels,
        max_r_squared,
        WINDOW_SIZE,
        start=rows[0] - window.start,
    )
    return {"predecessors": predecessors}
