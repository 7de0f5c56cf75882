"""Runs the counting kernel on in-memory genotypes."""

import numpy as np

from amdr_dask.array_types import MISSING_GENOTYPE
from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.kernels.genotype_packing import pack_block, pack_phenotypes
from amdr_dask.search.backends.cpu.table_counter import TableCounter
from amdr_dask.stats.score_bound import ScoreBound


def count_tables(
    genotypes,
    layout,
    prefixes,
    phenotypes=None,
    score_bound=None,
    thresholds=None,
    prefix_genotypes=None,
):
    """Return the tables that pass screening, keyed by (prefix, training set, lane) index.

    The lanes are the rows of `phenotypes`, or of `genotypes` if `phenotypes` is None. `prefixes`
    index `prefix_genotypes`, which defaults to `genotypes`.
    """
    code_to_genotype = np.tile(np.int8([0, 1, 2, MISSING_GENOTYPE]), (LANE_COUNT, 1))
    genotype_block = pack_block(genotypes, np.arange(len(genotypes)), code_to_genotype)
    lane_block, lane_count = genotype_block, len(genotypes)
    if phenotypes is not None:
        layout = layout.without_phenotype
        lane_block, lane_count = pack_phenotypes(phenotypes), len(phenotypes)
    counter = TableCounter(layout, prefixes.shape[1], score_bound or ScoreBound())
    counter.load_block(lane_block, lane_count)
    if thresholds is not None:
        counter.set_thresholds(thresholds)
    if prefix_genotypes is not None:
        rows = np.arange(len(prefix_genotypes))
        genotype_block = pack_block(prefix_genotypes, rows, code_to_genotype)
    carrier_lists = layout.build_carrier_lists([genotype_block])
    return {
        (int(prefix_index), int(training_set_index), int(lane_index)): table.copy()
        for batch in counter.count_tables(carrier_lists, prefixes.astype(np.int32))
        for prefix_index, training_set_index, lane_index, table in zip(
            batch.prefix_indices,
            batch.training_set_indices,
            batch.lane_indices,
            batch.tables,
            strict=True,
        )
    }
