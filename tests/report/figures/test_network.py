"""Tests of the network figure."""

from itertools import combinations
from xml.etree import ElementTree

import pytest

from amdr_dask.report.figures.network import draw_network
from amdr_dask.report.phenotype_labels import get_phenotype_labels
from amdr_dask.results.network import build_network
from tests.results.example_results import build_interaction_table


@pytest.mark.parametrize(
    "pairs",
    [
        [["hub", f"v{i}"] for i in range(24)],
        [[f"a{i}", f"b{i}"] for i in range(24)],
        list(combinations("abcdefg", 2)),
    ],
    ids=["star", "disjoint", "complete"],
)
def test_draw_network__labels_do_not_overlap(pairs):
    graph = build_network(build_interaction_table(pairs, len(pairs)))
    svg = ElementTree.fromstring(draw_network(graph, get_phenotype_labels({})))
    positions = [(float(box.get("x")), float(box.get("y"))) for box in svg.iterfind("{*}rect[@rx]")]
    assert len(positions) == len(pairs)
    for (x1, y1), (x2, y2) in combinations(positions, 2):
        assert abs(x1 - x2) >= 36 or abs(y1 - y2) >= 18
