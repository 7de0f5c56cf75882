"""Counts complete combinations against a block of resampled phenotypes in the lanes."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from amdr_dask.array_types import Int32Array, Int64Array
from amdr_dask.kernels.genotype_packing import BitMatrix, pack_phenotypes
from amdr_dask.search.backends.cpu.sample_layout import SampleLayout
from amdr_dask.search.backends.cpu.table_counter import ScreenedTables, TableCounter
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.stats.resampling import Resamples
from amdr_dask.stats.score_bound import ScoreBound


@lru_cache(maxsize=4)
def _pack_resamples(resamples: Resamples, indices: range) -> BitMatrix:
    """Cached, because tasks are ordered by block and all orders use the same resamples."""
    return pack_phenotypes(resamples.generate_values(indices.start, indices.stop))


def load_resample_block(counter: TableCounter, resamples: Resamples, block_index: int) -> None:
    """Load block `block_index` of `resamples` into the lanes of `counter`."""
    indices = resamples.get_block_range(block_index)
    counter.load_block(_pack_resamples(resamples, indices), len(indices))


def convert_to_prefixes(combinations: Int64Array) -> tuple[Int64Array, Int32Array]:
    """Return the distinct variants of `combinations`, and those as indices into the variants."""
    variant_indices, prefixes = np.unique(combinations, return_inverse=True)
    return variant_indices, prefixes.reshape(combinations.shape).astype(np.int32)


def count_prefix_tables(
    reader: PackedGenotypeReader,
    counter: TableCounter,
    variant_indices: Int64Array,
    prefixes: Int32Array,
) -> Iterator[ScreenedTables]:
    """Count each of `prefixes`, which index `variant_indices`, against the loaded phenotypes."""
    blocks = list(reader.read_blocks(variant_indices))
    return counter.count_tables(counter.layout.build_carrier_lists(blocks), prefixes)


def count_resampled_tables(
    reader: PackedGenotypeReader,
    combinations: Int64Array,
    strata: Int64Array,
    resamples: Resamples,
    block_index: int,
) -> Iterator[ScreenedTables]:
    """Yield the table of every row of `combinations` for every resample in `block_index`."""
    counter = TableCounter(SampleLayout(None, strata), combinations.shape[1], ScoreBound())
    load_resample_block(counter, resamples, block_index)
    return count_prefix_tables(reader, counter, *convert_to_prefixes(combinations))
