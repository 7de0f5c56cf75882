"""Maps the combinations of a search to prefixes and lanes of the CPU counting kernel."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from amdr_dask.array_types import Float64Array, Int32Array, Int64Array
from amdr_dask.execution import phase
from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.kernels.genotype_packing import pack_phenotypes
from amdr_dask.kernels.simd import VECTOR_WIDTH
from amdr_dask.ranges import split_range
from amdr_dask.search.backends.cpu.listed_combinations import (
    convert_to_prefixes,
    count_prefix_tables,
    load_resample_block,
)
from amdr_dask.search.backends.cpu.sample_layout import SampleLayout
from amdr_dask.search.backends.cpu.table_counter import TableCounter
from amdr_dask.search.backends.protocol import SearchRequest
from amdr_dask.search.packed_genotypes import PackedGenotypeReader
from amdr_dask.search.planning import (
    CombinationRange,
    SearchTask,
    SearchTile,
    WeightedTiles,
    group_tiles,
)
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.resampling import RESAMPLE_BLOCK_SIZE
from amdr_dask.stats.score_bound import ScoreBound

LISTED_ROWS_PER_TILE = 2048
MIN_SPLIT_SET_SIZE = 16
CACHED_VARIANT_COUNT = 48
"""Prefixes are grouped by this many last variants, so that their marginal sums stay in cache."""


class CpuBackend:
    """Implements `Backend` for one request."""

    def __init__(self, request: SearchRequest) -> None:
        self._request = request
        self._permutations = request.permutations
        self._listed_count = request.search_space.count_listed_combinations(request.order)
        # Phenotypes fill the lanes if they are permuted, or if no variant list can fill them.
        self._phenotypes_in_lanes = bool(
            request.permutations or request.search_space.listed_combinations
        )
        self._layout = SampleLayout(
            None if self._phenotypes_in_lanes else request.encoding.case_status,
            request.encoding.strata,
            request.held_out_masks,
            request.include_full_data,
        )

    @cached_property
    def _variant_lists(self) -> list[tuple[Int32Array, CombinationRange]]:
        """Each set's variants, anchors first and then in packed order, with its combinations."""
        genotypes, order = self._request.genotypes, self._request.order
        search_space = self._request.search_space
        variant_lists: list[tuple[Int32Array, CombinationRange]] = []

        def add_list(variants: Int32Array, anchor_count: int, min_anchors: int = 1) -> None:
            combinations = CombinationRange(
                len(variant_lists), len(variants), anchor_count, order, min_anchors
            )
            if combinations.combination_count:
                variant_lists.append((variants, combinations))

        for members in search_space.variant_sets:
            positions = np.sort(genotypes.variant_to_position[members])
            variants = genotypes.position_to_variant[positions]
            is_small_set = MIN_SPLIT_SET_SIZE <= len(variants) <= LANE_COUNT
            if search_space.anchors is not None:
                is_anchor = np.isin(variants, search_space.anchors)
                add_list(variants[np.argsort(~is_anchor, kind="stable")], int(is_anchor.sum()))
            elif order > 2 and not self._permutations and is_small_set:
                # The cost of a prefix hardly depends on its lane count. Split the set in two: each
                # combination has a majority in one part, which saves up to half of the prefixes.
                rare_count, min_rare = len(variants) // (3 - order % 2), (order + 1) // 2
                add_list(variants, rare_count, min_rare)
                add_list(
                    np.roll(variants, -rare_count), len(variants) - rare_count, order + 1 - min_rare
                )
            else:
                add_list(variants, len(variants))
        return variant_lists

    @cached_property
    def table_count(self) -> int:
        count = self._listed_count + sum(
            combinations.combination_count for _, combinations in self._variant_lists
        )
        return count * (self._permutations.count if self._permutations else 1)

    def estimate_seconds(self) -> float:
        layout, order, has_phenotype_lanes = (
            self._layout,
            self._request.order,
            self._phenotypes_in_lanes,
        )
        carrier_fraction = 0.9 if order + has_phenotype_lanes > 2 else 0.35
        counting_nanoseconds = int(layout.chunk_offsets[-1]) * carrier_fraction
        stratum_tables = (
            layout.partition_stratum_count + self._request.training_set_count * layout.stratum_count
        )
        screening_nanoseconds = 3**order * stratum_tables * 35 * (1 + has_phenotype_lanes)
        lane_count = LANE_COUNT * (1 + has_phenotype_lanes)
        seconds_per_table = (counting_nanoseconds + screening_nanoseconds) * 1e-9 / lane_count
        # A listed combination with the observed phenotype uses one lane, but pays for the others.
        uses_one_lane = has_phenotype_lanes and not self._permutations
        return self.table_count * (lane_count // 4 if uses_one_lane else 1) * seconds_per_table

    def plan_tasks(self) -> Iterator[tuple[SearchTask, float]]:
        seconds = self.estimate_seconds()
        weight = phase.compute_task_seconds(seconds) * self.table_count / max(seconds, 1e-12)
        return group_tiles(self._generate_tiles(max(weight, 1.0)), weight)

    def _generate_tiles(self, target_weight: float) -> WeightedTiles:
        sample_count, permutations = int(self._layout.chunk_offsets[-1]), self._permutations
        lane_ranges = (
            map(permutations.get_block_range, range(permutations.block_count))
            if permutations
            else [range(1)]
        )
        for lanes in lane_ranges:
            for rows in split_range(self._listed_count, LISTED_ROWS_PER_TILE):
                span = range(rows.start, rows.stop)
                yield SearchTile(-1, (span,), lanes), len(span) * len(lanes)
            for _, combinations in self._variant_lists:
                if permutations:
                    yield from combinations.split_with_permutation_lanes(
                        lanes, target_weight, sample_count
                    )
                else:
                    yield from combinations.split_with_variant_lanes(target_weight, sample_count)

    def scan_combinations(
        self,
        task: SearchTask,
        reader: PackedGenotypeReader,
        score_bound: ScoreBound,
        get_thresholds: Callable[[], Float64Array],
    ) -> Iterator[CandidateTable]:
        if self._phenotypes_in_lanes:
            prefix_length, scan_tile = self._request.order, self._scan_phenotype_lanes
        else:
            prefix_length, scan_tile = max(self._request.order - 1, 1), self._scan_variant_lanes
        counter = TableCounter(self._layout, prefix_length, score_bound)
        for tile in task:
            lanes = slice(tile.lanes.start, tile.lanes.stop) if self._permutations else slice(1)
            counter.set_thresholds(get_thresholds()[:, lanes])
            for batch in scan_tile(tile, reader, counter):
                yield batch
                counter.set_thresholds(get_thresholds()[:, lanes])

    def _scan_variant_lanes(
        self, tile: SearchTile, reader: PackedGenotypeReader, counter: TableCounter
    ) -> Iterator[CandidateTable]:
        """Count the tables of `tile` with each combination's last variant in a lane."""
        variants = self._variant_lists[tile.list_index][0]
        positions, prefixes = _enumerate_prefixes(tile.spans)
        blocks = list(reader.read_blocks(variants[positions]))
        carrier_lists = counter.layout.build_carrier_lists(blocks)
        # At order 1 the prefix is a variant with no carriers, whose empty cells are dropped.
        max_positions = positions[prefixes[:, 0]] if tile.spans else np.array([-1])
        for block_start in tile.lanes[::LANE_COUNT]:
            stop = min(block_start + LANE_COUNT, tile.lanes.stop)
            # Every prefix needs the last lanes, so align the vectors with the end of the block.
            start = block_start - (block_start - stop) % VECTOR_WIDTH
            has_lanes = max_positions < stop - 1
            block_prefixes = prefixes.compress(has_lanes, 0)
            first_positions = (max_positions[has_lanes] + 1).clip(block_start)
            first_lanes = (first_positions - start).astype(np.int32)
            (block,) = reader.read_blocks(variants.take(np.arange(start, stop), mode="clip"))
            counter.load_block(block, stop - start)
            for screened in counter.count_tables(carrier_lists, block_prefixes, first_lanes):
                prefix_rows = block_prefixes[screened.prefix_indices, : len(tile.spans)]
                combinations = np.column_stack(
                    [positions[prefix_rows], start + screened.lane_indices]
                )
                yield CandidateTable(
                    variants[combinations].astype(np.int64),
                    screened.training_set_indices,
                    np.zeros_like(screened.lane_indices),
                    screened.tables[:, :, : 3**self._request.order],
                )

    def _scan_phenotype_lanes(
        self, tile: SearchTile, reader: PackedGenotypeReader, counter: TableCounter
    ) -> Iterator[CandidateTable]:
        """Count the tables of `tile` with one phenotype vector in each lane."""
        request = self._request
        if self._listed_count:
            (rows,) = tile.spans
            listed = request.search_space.listed_combinations[request.order]
            variants, prefixes = convert_to_prefixes(listed[rows.start : rows.stop])
        else:
            positions, prefixes = _enumerate_prefixes(tile.spans)
            variants = self._variant_lists[tile.list_index][0][positions].astype(np.int64)
        if self._permutations:
            block_index = tile.lanes.start // RESAMPLE_BLOCK_SIZE
            load_resample_block(counter, self._permutations, block_index)
        else:
            counter.load_block(pack_phenotypes(np.array([request.encoding.case_status])), 1)
        for screened in count_prefix_tables(reader, counter, variants, prefixes):
            yield CandidateTable(
                variants[prefixes[screened.prefix_indices]],
                screened.training_set_indices,
                tile.lanes.start + screened.lane_indices,
                screened.tables,
            )


def _enumerate_prefixes(spans: tuple[range, ...]) -> tuple[Int64Array, Int32Array]:
    """Return the positions in `spans`, and each descending prefix as indices into those."""
    if not spans:
        return np.empty(0, np.int64), np.zeros((1, 1), np.int32)
    axes = [np.arange(span.start, span.stop) for span in reversed(spans)]
    positions = np.unique(np.concatenate(axes))
    first_axis, *other_axes = (np.searchsorted(positions, axis).astype(np.int32) for axis in axes)
    prefixes = first_axis[:, None]
    for axis in other_axes:
        rows, columns = np.nonzero(axis < prefixes[:, -1:])
        prefixes = np.column_stack([prefixes[rows], axis[columns]])
    if len(spans) == 2:
        prefixes = prefixes[np.argsort(prefixes[:, 1] // CACHED_VARIANT_COUNT, kind="stable")]
    return positions, prefixes
