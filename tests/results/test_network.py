"""Tests of the interaction graph and of GraphML output."""

import networkx as nx
import numpy as np
import pytest

from amdr_dask.results.network import build_network, format_graphml
from tests.results.example_results import IDS_REQUIRING_ESCAPING, build_interaction_table


def test_build_network__pairs_are_edges_and_triples_are_hubs():
    table = build_interaction_table([["a", "b"], ["a", "c", "d"], ["x", "y"]], significant_count=2)
    graph = build_network(table)
    assert set(graph) == {"a", "b", "c", "d", "a × c × d"}
    assert graph.edges["a", "b"]["weight"] == table["por"][0]
    assert graph.nodes["a × c × d"]["kind"] == "hub"
    assert set(graph["a × c × d"]) == {"a", "c", "d"}


def test_build_network__gene_edge_uses_top_non_local_row():
    pairs = [["a1", "b1"], ["a2", "b1"], ["a3", "b1"], ["a1", "a2"], ["a1", "x"]]
    table = build_interaction_table(pairs, significant_count=5)
    table = table.assign(gene_1="A", gene_2=["B", "B", "B", "A", None], local=[1, 0, 0, 1, 0])
    graph = build_network(table, as_genes=True)
    assert dict(graph.nodes(data="kind")) == {"A": "gene", "B": "gene", "x": "variant"}
    edge = graph.edges["A", "B"]
    assert (edge["rows"], edge["variants"], edge["local"]) == (3, "a2 × b1", 0)
    assert graph.edges["A", "A"]["local"] == 1


def test_build_network__missing_odds_ratio_has_unit_weight():
    graph = build_network(build_interaction_table([["a", "b"]], 1).assign(por=np.nan))
    assert graph.edges["a", "b"]["weight"] == 1


def test_format_graphml__escapes_ids():
    variant_ids = IDS_REQUIRING_ESCAPING[:-1]
    pairs = [["a\x00", variant_id] for variant_id in variant_ids]
    graph = build_network(build_interaction_table(pairs, len(pairs)))
    assert set(nx.parse_graphml(format_graphml(graph))["a\ufffd"]) == set(variant_ids)


@pytest.mark.parametrize(("column", "effect"), [("mean_difference", -0.4), ("hazard_ratio", 2.5)])
def test_build_network__weight_is_absolute_effect(column, effect):
    table = build_interaction_table([["a", "b"]], 1).drop(columns="por").assign(**{column: effect})
    edge = build_network(table).edges["a", "b"]
    assert (edge["weight"], edge[column]) == (abs(effect), effect)
    assert "por" not in edge
