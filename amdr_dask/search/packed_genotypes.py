"""The two-bit block store: 512 variants a block, rare variants first, in a Zarr array.

A variant's most frequent genotype is code 0 and its least frequent is code 2, which minimizes the
number of carriers. Variants are sorted within *panels*, each of which one task reads and packs,
and blocks are then sorted across panels. A variant's *position* is its index in that order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import NDArray

from amdr_dask.array_types import MISSING_GENOTYPE, GenotypeMatrix, Int32Array, Int64Array
from amdr_dask.errors import CorruptStoreError
from amdr_dask.io.genotype_subset import GenotypeSubset
from amdr_dask.io.zarr_mapping import open_mapping
from amdr_dask.kernels.bit_counting import LANE_COUNT, ROW_WORD_COUNT
from amdr_dask.kernels.genotype_packing import BitMatrix, pack_block, unpack_lanes
from amdr_dask.logs import redact_url
from amdr_dask.ranges import split_range

MAX_PANEL_BLOCKS = 32
MAX_PANEL_GENOTYPES = 1 << 28
BLOCK_CACHE_BYTES = 1 << 27
PACK_PHASE_NAME = "pack"
"""The name of the phase that calls `write_panel`. Lost blocks are rebuilt by running it again."""


@dataclass(frozen=True)
class StoredLayout:
    """The part of a packed store that a selection of its samples and variants refers to."""

    sample_count: int
    variant_count: int
    sample_rows: Int64Array
    """The row in a stored block of each selected sample."""
    positions: Int32Array
    """The stored position of each selected variant."""


@dataclass(frozen=True)
class PackedGenotypes:
    """The location of the packed blocks, and the meaning of their lanes and codes."""

    url: str
    sample_count: int
    panel_size: int
    """The number of variants in a panel."""
    position_to_variant: Int32Array
    code_to_genotype: GenotypeMatrix
    """`[variant, code]`."""
    selection_layout: StoredLayout | None = None
    """Set by `select_subset`. The other fields then describe the selection."""

    @classmethod
    def create_store(cls, url: str, genotype_counts: Int32Array) -> Self:
        """Create the array at `url`, without blocks, and compute the variant order.

        `genotype_counts[variant]` counts the genotypes 0, 1 and 2, and then the missing ones.
        """
        variant_count, sample_count = len(genotype_counts), int(genotype_counts[0].sum())
        panel_blocks = min(MAX_PANEL_BLOCKS, MAX_PANEL_GENOTYPES // (LANE_COUNT * sample_count))
        panel_size = LANE_COUNT * max(1, panel_blocks)
        carrier_counts = sample_count - genotype_counts[:, :3].max(1)
        order = np.lexsort((carrier_counts, np.arange(variant_count) // panel_size))
        full_blocks = order[: variant_count // LANE_COUNT * LANE_COUNT].reshape(-1, LANE_COUNT)
        full_blocks[:] = full_blocks[np.argsort(carrier_counts[full_blocks].sum(1), kind="stable")]
        code_to_genotype = np.full((variant_count, 4), MISSING_GENOTYPE, np.int8)
        code_to_genotype[:, :3] = np.argsort(-genotype_counts[:, :3], axis=1, kind="stable")
        mapping, block_shape = open_mapping(url), (sample_count, ROW_WORD_COUNT)
        if ".zarray" not in mapping:
            shape = -(-variant_count // LANE_COUNT), *block_shape
            zarr.create(shape, (1, *block_shape), "<u2", compressor=None, store=mapping)
        return cls(url, sample_count, panel_size, order.astype(np.int32), code_to_genotype)

    def select_subset(self, sample_rows: Int64Array, variant_indices: Int64Array) -> Self:
        """Return a read-only view of the ascending `sample_rows` and `variant_indices`.

        The stored blocks that lose no variant remain blocks of the view, so a search reads them
        without repacking. Of the other variants, the rarest fill whole blocks before them.
        """
        if (len(sample_rows), len(variant_indices)) == (self.sample_count, self.variant_count):
            return self
        positions = self.variant_to_position[variant_indices]
        order = np.argsort(positions)
        block_indices = positions[order] // LANE_COUNT
        is_intact = np.bincount(block_indices)[block_indices] == LANE_COUNT
        others = order[~is_intact]
        boundary = len(others) // LANE_COUNT * LANE_COUNT
        order = np.concatenate([others[:boundary], order[is_intact], others[boundary:]])
        return replace(
            self,
            sample_count=len(sample_rows),
            position_to_variant=order.astype(np.int32),
            code_to_genotype=self.code_to_genotype[variant_indices],
            selection_layout=StoredLayout(
                self.sample_count, self.variant_count, sample_rows, positions
            ),
        )

    @property
    def stored_layout(self) -> StoredLayout:
        """The location of the samples and variants in the stored blocks."""
        return self.selection_layout or StoredLayout(
            self.sample_count,
            self.variant_count,
            np.arange(self.sample_count),
            self.variant_to_position,
        )

    @cached_property
    def variant_to_position(self) -> Int32Array:
        """The inverse permutation of `position_to_variant`."""
        positions = np.empty_like(self.position_to_variant)
        positions[self.position_to_variant] = np.arange(len(positions))
        return positions

    @property
    def variant_count(self) -> int:
        """The number of variants, factors included."""
        return len(self.position_to_variant)

    @property
    def panel_count(self) -> int:
        """The number of packing tasks."""
        return -(-self.variant_count // self.panel_size)

    def write_panel(self, source: GenotypeSubset, panel_index: int) -> None:
        """Read the variants of `panel_index` from `source`, and write their blocks."""
        start, mapping = panel_index * self.panel_size, open_mapping(self.url)
        stop = min(start + self.panel_size, len(source))
        genotypes = source.read_genotypes(np.arange(start, stop))
        block_panels = self.position_to_variant[::LANE_COUNT] // self.panel_size
        for block_index in np.flatnonzero(block_panels == panel_index):
            variant_indices = self.get_block_variants(block_index).astype(np.int64)
            block = pack_block(
                genotypes, variant_indices - start, self.code_to_genotype[variant_indices]
            )
            mapping[_format_chunk_key(block_index)] = block.tobytes()

    def get_block_variants(self, block_index: int) -> Int32Array:
        """Return the variant in each lane of the block `block_index`."""
        return self.position_to_variant[block_index * LANE_COUNT : (block_index + 1) * LANE_COUNT]


def _format_chunk_key(block_index: int) -> str:
    return f"{block_index}.0.0"


def _read_block(url: str, layout: StoredLayout, mapping: Any, block_index: int) -> BitMatrix:
    # A Zarr array would substitute its fill value for a missing chunk, so read the key directly.
    try:
        words = np.frombuffer(mapping[_format_chunk_key(block_index)], np.uint16)
        block = words.reshape(layout.sample_count, ROW_WORD_COUNT)
    except (KeyError, ValueError):
        raise CorruptStoreError(
            f"Block {block_index} of {redact_url(url)} is missing or truncated. "
            "Run the same command again.",
            url,
        ) from None
    if len(layout.sample_rows) < layout.sample_count:
        block = block.take(layout.sample_rows, 0)
        block.flags.writeable = False  # numba compiles writable arrays separately.
    return block


class PackedGenotypeReader:
    """Reads packed blocks for one task, and caches the blocks from which it unpacks lanes."""

    def __init__(self, genotypes: PackedGenotypes) -> None:
        self._genotypes = genotypes
        self._layout = genotypes.stored_layout
        mapping = open_mapping(genotypes.url)
        self._read_block = partial(_read_block, genotypes.url, self._layout, mapping)
        block_bytes = 2 * ROW_WORD_COUNT * genotypes.sample_count
        self._read_cached_block = lru_cache(BLOCK_CACHE_BYTES // block_bytes)(self._read_block)

    def read_genotypes(self, variant_indices: NDArray[np.integer]) -> GenotypeMatrix:
        """Return the genotypes of `variant_indices`, in that order."""
        positions = self._layout.positions[variant_indices].astype(np.int64)
        block_indices, lanes = np.divmod(positions, LANE_COUNT)
        genotypes = np.empty((len(variant_indices), self._genotypes.sample_count), np.int8)
        code_to_genotype = self._genotypes.code_to_genotype[variant_indices]
        for block_index in np.unique(block_indices).tolist():
            rows = np.flatnonzero(block_indices == block_index)
            block = self._read_cached_block(block_index)
            unpack_lanes(block, lanes[rows], rows, code_to_genotype, genotypes)
        return genotypes

    def read_combinations(self, combinations: Int64Array) -> tuple[GenotypeMatrix, Int64Array]:
        """Return the genotypes of the variants in `combinations`, and those as rows of them."""
        variant_indices, rows = np.unique(combinations, return_inverse=True)
        return self.read_genotypes(variant_indices), rows.reshape(combinations.shape)

    def read_blocks(self, variant_indices: NDArray[np.integer]) -> Iterator[BitMatrix]:
        """Yield `variant_indices` in blocks of 512 lanes. A stored block is not repacked."""
        for lanes in split_range(len(variant_indices), LANE_COUNT):
            block_variants = variant_indices[lanes]
            positions = self._layout.positions[block_variants]
            block_index = positions[0] // LANE_COUNT
            stop = min((block_index + 1) * LANE_COUNT, self._layout.variant_count)
            if np.array_equal(positions, np.arange(block_index * LANE_COUNT, stop)):
                yield self._read_block(block_index)
            else:
                yield pack_block(
                    self.read_genotypes(block_variants),
                    np.arange(len(block_variants)),
                    self._genotypes.code_to_genotype[block_variants],
                )
