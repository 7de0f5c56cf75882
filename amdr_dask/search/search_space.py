"""The set of variant combinations that a search covers."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import comb
from typing import Self

import numpy as np

from amdr_dask.array_types import Int64Array


@dataclass(frozen=True)
class SearchSpace:
    """Either `listed_combinations`, or each combination within a set that contains an anchor."""

    variant_sets: tuple[Int64Array, ...] = ()
    anchors: Int64Array | None = None
    """None makes every variant an anchor."""
    listed_combinations: dict[int, Int64Array] = field(default_factory=dict)
    """`[row, order]` variant indices, by order."""

    @classmethod
    def from_variant_count(cls, variant_count: int) -> Self:
        """Return the space of all combinations of the first `variant_count` variants."""
        return cls((np.arange(variant_count),))

    def count_listed_combinations(self, order: int) -> int:
        """Return the number of `listed_combinations` of `order`."""
        return len(self.listed_combinations.get(order, ()))

    def count_combinations(self, order: int) -> int:
        """Return the number of distinct combinations of `order`."""
        if self.listed_combinations:
            return self.count_listed_combinations(order)
        total = _count_distinct_combinations(self.variant_sets, order)
        if self.anchors is None:
            return total
        non_anchors = tuple(np.setdiff1d(members, self.anchors) for members in self.variant_sets)
        return total - _count_distinct_combinations(non_anchors, order)


def _count_distinct_combinations(variant_sets: tuple[Int64Array, ...], order: int) -> int:
    """Count each combination once, in the first of `variant_sets` that contains it."""
    if len(variant_sets) == 1:
        return comb(len(variant_sets[0]), order)
    # For each variant, a bit mask of the preceding sets that contain it.
    membership: dict[int, int] = defaultdict(int)
    total = 0
    for set_index, members in enumerate(sorted(variant_sets, key=len, reverse=True)):
        # subset_counts[size][mask]: subsets of `size` members contained in exactly the sets `mask`.
        subset_counts: list[Counter[int]] = [Counter({-1: 1}), *(Counter() for _ in range(order))]
        mask_counts = Counter(membership[variant] for variant in members.tolist())
        for mask, member_count in mask_counts.items():
            for size in reversed(range(order)):
                for subset_mask, count in subset_counts[size].items():
                    for added in range(1, min(member_count, order - size) + 1):
                        extension_count = count * comb(member_count, added)
                        subset_counts[size + added][subset_mask & mask] += extension_count
        total += subset_counts[order][0]
        for variant in members.tolist():
            membership[variant] |= 1 << set_index
    return total
