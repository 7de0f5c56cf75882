"""The graph of the significant interactions, and its GraphML serialization."""

import io
import math
import re
from typing import TYPE_CHECKING, Any

import pandas as pd

from amdr_dask.results.tables import TableRow, get_variant_ids, sort_significant_rows
from amdr_dask.stats.phenotype import EFFECT_COLUMN_NAMES

if TYPE_CHECKING:
    import networkx as nx

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
_NETWORK_COLUMN_PATTERN = (
    rf"^(order|variant_\d|gene_\d|{'|'.join(EFFECT_COLUMN_NAMES.values())}|p|q|local|signal)$"
)


def replace_control_characters(text: str) -> str:
    """Replace control characters, which are invalid in XML and executed by terminals, by U+FFFD."""
    return _CONTROL_CHARACTER_PATTERN.sub("\ufffd", text)


def build_network(interactions: pd.DataFrame, as_genes: bool = False) -> "nx.Graph":
    """Return the graph of the significant rows of `interactions`.

    A pair is an edge weighted by its pOR, absolute mean difference or hazard ratio. A higher order
    is a hub node with an edge to each of its variants. With `as_genes`, a variant within a gene is
    replaced by that gene. If several rows then map to one edge, its attributes come from the
    non-local row with the lowest p-value, and the attribute `rows` is their count.
    """
    import networkx as nx

    graph = nx.Graph()
    significant_rows = sort_significant_rows(interactions).filter(regex=_NETWORK_COLUMN_PATTERN)
    for row in significant_rows.to_dict("records"):
        variant_ids = [replace_control_characters(name) for name in get_variant_ids(row)]
        nodes = []
        for i, variant_id in enumerate(variant_ids, 1):
            gene = row.get(f"gene_{i}") if as_genes else None
            is_in_gene = isinstance(gene, str) and bool(gene)
            nodes.append(replace_control_characters(str(gene)) if is_in_gene else variant_id)
            graph.add_node(nodes[-1], kind="gene" if is_in_gene else "variant")
        if len(nodes) == 2:
            edges = [(nodes[0], nodes[1])]
        elif len(nodes) > 2:
            hub = " × ".join(sorted(nodes))
            graph.add_node(hub, kind="hub")
            edges = [(hub, node) for node in dict.fromkeys(nodes)]
        else:
            continue
        for edge in edges:
            if not graph.has_edge(*edge):
                attributes = _build_edge_attributes(row)
                graph.add_edge(*edge, rows=0, variants=" × ".join(variant_ids), **attributes)
            graph.edges[edge]["rows"] += 1
    return graph


def format_graphml(graph: "nx.Graph") -> str:
    """Return `graph` as a GraphML document."""
    import networkx as nx

    buffer = io.BytesIO()
    nx.write_graphml_xml(graph, buffer, named_key_ids=True)
    return buffer.getvalue().decode()


def _build_edge_attributes(row: TableRow) -> dict[str, Any]:
    effects = {
        column: float(row[column]) for column in EFFECT_COLUMN_NAMES.values() if column in row
    }
    return {
        "weight": next((abs(effect) for effect in effects.values() if math.isfinite(effect)), 1.0),
        **effects,
        "p": float(row["p"]),
        "q": float(row["q"]),
        "order": int(row["order"]),
        "local": int(row["local"]),
        "signal": 0 if pd.isna(row["signal"]) else int(row["signal"]),
    }
