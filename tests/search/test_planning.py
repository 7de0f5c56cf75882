"""Task plans are lazy."""

from math import comb

from amdr_dask.search.planning import CombinationRange


def test_split_with_variant_lanes__is_lazy():
    combinations = CombinationRange(0, 4000, 4000, 5)
    assert combinations.combination_count == comb(4000, 5)
    tile, weight = next(combinations.split_with_variant_lanes(1e7, 10_000))
    (span,) = set(tile.spans)
    assert weight == comb(len(span), 5) + comb(len(span), 4) * (len(tile.lanes) - len(span))
