"""The configuration and the memory layout of the table counting kernel.

A *tile* is the contingency tables of `VECTOR_WIDTH` lanes, as
`counts[stratum, cell, case_status, lane]`, with one additional cell at the end for the totals.
"""

from typing import Any, NamedTuple

from amdr_dask.kernels.bit_counting import LANE_COUNT, LIST_PADDING, MAX_LIST_LENGTH
from amdr_dask.kernels.simd import VECTOR_WIDTH

CELL_STRIDE = 2 * VECTOR_WIDTH
"""The number of counts in one cell of a tile."""
BUCKET_CAPACITY = MAX_LIST_LENGTH + LIST_PADDING + 25
"""The number of entries reserved for the rows of a carrier list that are in one cell."""
SLOT_STRIDE = 3 * LANE_COUNT
"""The number of column sums in a *slot*, which holds the three planes of one list of rows."""
MARGIN_STRIDE = 8 * VECTOR_WIDTH
"""The number of residual and variance sums in one tile of `KernelBuffers.lane_margins`."""


class KernelConfig(NamedTuple):
    """The arrangement of samples and lanes.

    A *partition stratum* is one partition of the samples, such as a fold, within one stratum. It
    consists of two *groups*, its controls and its cases, or of one group if `phenotypes_in_lanes`.
    Rows are ordered by group and divided into *chunks* that fit in the processor's cache.
    """

    phenotypes_in_lanes: bool
    stratum_count: int
    partition_stratum_count: int
    summed_partition_count: int
    """The number of leading partitions whose sum is the full data."""
    batch_size: int
    """The maximum number of prefixes that are counted in one pass over a chunk."""
    bound_type: int
    prefilters_pairs: bool
    """Whether `pair_prefilter` applies: pairs of variant lanes, in a single partition."""
    chunk_offsets: Any
    """The first row of each chunk, followed by the total row count."""
    chunk_groups: Any
    """The group index of each chunk."""
    held_out_partitions: Any
    """The partition that each training set excludes, or -1."""
    bound_constants: Any
    """For each training set, the constants of the score bound and then the tie tolerance."""
    stratum_weights: Any
    """`int16[training_set, stratum, STRATUM_WEIGHT_COUNT]`."""


class KernelBuffers(NamedTuple):
    """The preallocated working memory and output buffers of the kernel."""

    prefix_tables: Any
    """The tiles at each depth below the prefix length. Depth 0 is the empty prefix."""
    depth_offsets: Any
    """The offset of each depth in `prefix_tables`."""
    leaf_tile: Any
    """One tile of complete combinations."""
    bound_scratch: Any
    """The float32 temporaries of the score bounds."""
    lane_margins: Any
    """The sums of each lane's own cells and its total, by `[tile, cell, (residual, variance)]`."""
    lane_statistics: Any
    """The score statistic of each lane's own variant."""
    column_sums: Any
    list_lengths: Any
    """The number of rows that were summed into each slot of `column_sums`."""
    marginal_slots: Any
    """The first slot of each variant's cached marginal sums: 0 if none, negative until counted."""
    sample_cells: Any
    """The cell of each row, by `[depth, row]`."""
    buckets: Any
    bucket_ends: Any
    output_indices: Any
    """The prefix, training set and lane index of each table in `output_tables`."""
    output_tables: Any
