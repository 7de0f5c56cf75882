"""Local combinations, whose variants can tag one untyped variant and so imitate an interaction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int8Array, Int64Array
from amdr_dask.stats.population.ld import compute_shared_r_squared, list_variant_pairs

MIN_LD_WINDOW = 1_000_000
"""In base pairs."""
MAX_WINDOW_DOUBLINGS = 8
MIN_EXCESS_R_SQUARED = 0.01
"""The window includes a distance at which the mean r² exceeds the background by this much."""
MIN_PAIRS_PER_DISTANCE = 10
LOCAL_R_SQUARED = 0.1
_CHROMOSOME_STRIDE = 1 << 36


class Locality(IntEnum):
    """The families of combinations, in each of which the FDR is controlled separately."""

    DISTAL = 0
    WITHIN_WINDOW = 1
    IN_LD = 2


@dataclass(frozen=True)
class GenomeMap:
    """The locations of the variants, and the distance within which they are local."""

    chromosomes: Int64Array
    """A code for each variant; -1 if it is unknown."""
    coordinates: Int64Array
    """Positions on one axis, on which chromosomes and unmapped variants are all far apart."""
    is_factor: BoolArray
    window: int = MIN_LD_WINDOW

    @classmethod
    def from_variants(cls, variants: pd.DataFrame) -> Self:
        """Return the map of a table with the columns `chrom`, `pos` and `levels`."""
        chromosomes = pd.factorize(variants["chrom"].mask(variants["chrom"] == ""))[0]
        positions = variants["pos"].to_numpy(np.int64)
        coordinates = np.where(
            (chromosomes >= 0) & (positions > 0),
            chromosomes * _CHROMOSOME_STRIDE + positions,
            -np.arange(1, len(variants) + 1) * _CHROMOSOME_STRIDE,
        )
        return cls(chromosomes, coordinates, variants["levels"].map(len).to_numpy() > 0)

    def is_within_window(self, combinations: Int64Array) -> BoolArray:
        """Return whether two variants of each of `combinations` are within `window`."""
        return (np.diff(np.sort(self.coordinates[combinations])) <= self.window).any(1)

    def classify_combinations(
        self,
        combinations: Int64Array,
        genotypes: GenotypeMatrix,
        genotype_rows: Int64Array,
        case_status: Int8Array,
    ) -> Int8Array:
        """Return the `Locality` of `combinations`, which are `genotype_rows` of `genotypes`."""
        pairs = list_variant_pairs(combinations)
        chromosomes = self.chromosomes[pairs]
        may_be_linked = (chromosomes[..., 0] == chromosomes[..., 1]) | (chromosomes < 0).any(-1)
        may_be_linked &= ~self.is_factor[pairs].any(-1)
        r_squared = np.zeros(may_be_linked.shape)
        r_squared[may_be_linked] = compute_shared_r_squared(
            genotypes, list_variant_pairs(genotype_rows)[may_be_linked], case_status
        )
        localities = np.where((r_squared > LOCAL_R_SQUARED).any(1), Locality.IN_LD, Locality.DISTAL)
        localities[self.is_within_window(combinations)] = Locality.WITHIN_WINDOW
        return localities.astype(np.int8)

    def count_distant_combinations(self, variant_indices: Int64Array, order: int) -> float:
        """Return the number of combinations of `variant_indices` with no two within `window`."""
        coordinates = np.sort(self.coordinates[variant_indices])
        predecessor_counts = np.searchsorted(coordinates, coordinates - self.window)
        counts = np.ones(len(coordinates))  # Of the combinations that end at each variant.
        for _ in range(order - 1):
            counts = np.append(0, counts.cumsum())[predecessor_counts]
        return float(counts.sum())

    def estimate_window(
        self, variant_indices: Int64Array, compute_r_squared: Callable[[Int64Array], Float64Array]
    ) -> Self:
        """Return the map with the range of LD around `variant_indices` as its window."""
        anchors = variant_indices[self.coordinates[variant_indices] > 0]
        opposite = np.column_stack([anchors, np.roll(anchors, len(anchors) // 2)])
        unlinked = opposite[np.ptp(self.chromosomes[opposite], axis=1) > 0]
        background = compute_r_squared(unlinked).mean() if len(unlinked) else 0.0
        genome_order = np.argsort(self.coordinates, kind="stable")
        sorted_coordinates, window = self.coordinates[genome_order], MIN_LD_WINDOW
        for distance in MIN_LD_WINDOW << np.arange(1, MAX_WINDOW_DOUBLINGS + 1):
            starts = self.coordinates[anchors] + distance // 2
            first, stop = (
                np.searchsorted(sorted_coordinates, bound, side="right")
                for bound in (starts, starts + distance // 2)
            )
            has_partner = stop > first
            if has_partner.sum() < MIN_PAIRS_PER_DISTANCE:
                continue
            partners = genome_order[((first + stop) // 2)[has_partner]]
            r_squared = compute_r_squared(np.column_stack([anchors[has_partner], partners]))
            if r_squared.mean() < background + MIN_EXCESS_R_SQUARED:
                break
            window = int(distance)
        return replace(self, window=window)
