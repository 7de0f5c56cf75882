"""Lazy partitioning of a search into tasks of a few seconds, independent of the worker count."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import comb, prod
from typing import NamedTuple

from amdr_dask.kernels.bit_counting import LANE_COUNT

MAX_TILES_PER_TASK = 64
MAX_PREFIXES_PER_TILE = 1 << 18
MAX_SPAN_LENGTH = 8192
MAX_CARRIER_BYTES = 1 << 27


class SearchTile(NamedTuple):
    """A block of combinations, as ranges of positions in one variant list."""

    list_index: int
    """The variant list, or -1 for listed combinations."""
    spans: tuple[range, ...]
    """One range for each prefix variant, rarest first; or the rows of listed combinations."""
    lanes: range
    """The positions of the last variant, or the permutation indices."""


SearchTask = tuple[SearchTile, ...]
WeightedTiles = Iterator[tuple[SearchTile, int]]


def group_tiles(
    tiles: Iterable[tuple[SearchTile, int]], target_weight: float
) -> Iterator[tuple[SearchTask, float]]:
    """Group consecutive weighted `tiles` into tasks of at least half of `target_weight`."""
    task: list[SearchTile] = []
    task_weight = 0
    for tile, tile_weight in tiles:
        task.append(tile)
        task_weight += tile_weight
        if task_weight >= target_weight / 2 or len(task) == MAX_TILES_PER_TASK:
            yield tuple(task), float(task_weight)
            task, task_weight = [], 0
    if task:
        yield tuple(task), float(task_weight)


@dataclass(frozen=True)
class CombinationRange:
    """The ascending combinations of `order` positions in a list of `variant_count` variants.

    At least `min_anchors` positions of each combination are below `anchor_count`.
    """

    list_index: int
    variant_count: int
    anchor_count: int
    order: int
    min_anchors: int = 1

    @property
    def combination_count(self) -> int:
        """The number of combinations in the range."""
        other_count = self.variant_count - self.anchor_count
        return sum(
            comb(self.anchor_count, anchors) * comb(other_count, self.order - anchors)
            for anchors in range(self.min_anchors, self.order + 1)
        )

    def split_with_variant_lanes(self, target_weight: float, sample_count: int) -> WeightedTiles:
        """Yield tiles of about `target_weight` combinations, each with its exact count."""
        prefix_length = self.order - 1
        if not prefix_length:
            width = LANE_COUNT * max(1, MAX_CARRIER_BYTES // (LANE_COUNT * sample_count))
            for start in range(0, self.anchor_count, width):
                lanes = range(start, min(start + width, self.anchor_count))
                yield SearchTile(self.list_index, (), lanes), len(lanes)
            return
        # Listing a block's carriers costs about four times as much as loading it into lanes.
        max_prefixes = (
            (target_weight / 4) ** 0.5 if prefix_length == 1 else target_weight / LANE_COUNT
        )
        span_length = _compute_span_length(prefix_length, max_prefixes, sample_count)
        alignment = max(span_length, LANE_COUNT)
        tile_prefixes = min(span_length, self.anchor_count) * span_length ** (prefix_length - 1)
        width = alignment * max(1, int(target_weight / (tile_prefixes * alignment)))
        for spans in self._generate_spans(prefix_length, span_length):
            last_span, prefix_count = spans[-1], _count_combinations(spans)
            for start in range(last_span.start // alignment * alignment, self.variant_count, width):
                lanes = range(start, min(start + width, self.variant_count))
                count = prefix_count * (lanes.stop - max(start, last_span.stop))
                if start <= last_span.start:
                    count += _count_combinations((*spans, last_span))
                if count:
                    yield SearchTile(self.list_index, spans, lanes), count

    def split_with_permutation_lanes(
        self, permutations: range, target_weight: float, sample_count: int
    ) -> WeightedTiles:
        """Yield tiles of about `target_weight` tables: combinations times `permutations`."""
        max_prefixes = target_weight / len(permutations)
        span_length = _compute_span_length(self.order, max_prefixes, sample_count)
        for spans in self._generate_spans(self.order, span_length):
            if count := _count_combinations(spans):
                yield SearchTile(self.list_index, spans, permutations), count * len(permutations)

    def _generate_spans(self, prefix_length: int, span_length: int) -> Iterator[tuple[range, ...]]:
        """Yield each non-decreasing tuple of `prefix_length` spans with sufficient anchors."""
        boundaries = sorted(
            {*range(0, self.variant_count, span_length), self.anchor_count, self.variant_count}
        )
        spans = list(map(range, boundaries, boundaries[1:]))
        anchor_span_count = boundaries.index(self.anchor_count)

        def generate_suffixes(first_span: int, depth: int) -> Iterator[tuple[range, ...]]:
            stop = anchor_span_count if depth < self.min_anchors else len(spans)
            is_last = depth + 1 == prefix_length
            for index in range(first_span, stop):
                for suffix in [()] if is_last else generate_suffixes(index, depth + 1):
                    yield spans[index], *suffix

        return generate_suffixes(0, 0)


def _compute_span_length(prefix_length: int, max_prefixes: float, sample_count: int) -> int:
    """Return the largest power of two that respects the prefix and carrier list limits."""
    max_length = min(
        min(max_prefixes, MAX_PREFIXES_PER_TILE) ** (1 / prefix_length),
        MAX_CARRIER_BYTES / sample_count / prefix_length,
        MAX_SPAN_LENGTH,
    )
    return 1 << max(int(max_length), 1).bit_length() - 1


def _count_combinations(spans: tuple[range, ...]) -> int:
    """Return the number of ascending combinations with one position from each of `spans`."""
    return prod(comb(len(span), multiplicity) for span, multiplicity in Counter(spans).items())
