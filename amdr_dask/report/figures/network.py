"""The circular layout of an interaction network.

Positions are complex numbers, relative to the center of the circle.
"""

import cmath
import math
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from amdr_dask.report.figures.canvas import (
    BACKGROUND_COLOR,
    CASE_COLOR,
    CONTROL_COLOR,
    FOREGROUND_COLOR,
    SECONDARY_COLOR,
    Canvas,
    Point,
    format_point,
)
from amdr_dask.report.phenotype_labels import PhenotypeLabels

if TYPE_CHECKING:
    import networkx as nx

MAX_LABEL_LENGTH = 24
CHARACTER_WIDTH = 7.2
MAX_NODES_WITH_HORIZONTAL_LABELS = 16
LABEL_CLEARANCE = 30

EdgeAttributes = dict[str, Any]


def draw_network(
    graph: "nx.Graph", labels: PhenotypeLabels, main_effect_ids: Collection[str] = ()
) -> str:
    """Return `graph` as SVG: variants or genes on a circle, pairs as arcs, higher orders as hubs.

    Arcs and hubs are labeled with `labels.effect_column`. Nodes in `main_effect_ids` are filled.
    """
    return _NetworkRenderer(graph, labels).render_svg(main_effect_ids)


class _NetworkRenderer:
    def __init__(self, graph: "nx.Graph", labels: PhenotypeLabels) -> None:
        import networkx as nx

        self.graph = graph
        self.phenotype_labels = labels
        self.hubs = [node for node, node_type in graph.nodes(data="kind") if node_type == "hub"]
        # Depth-first order makes connected nodes adjacent, which reduces arc crossings.
        nodes = [node for node in nx.dfs_preorder_nodes(graph) if node not in self.hubs]
        self.has_horizontal_labels = len(nodes) <= MAX_NODES_WITH_HORIZONTAL_LABELS
        self.radius = min(250, 110 + 8 * len(nodes))
        angle_step = 2 * math.pi / len(nodes)
        self.node_positions = {
            node: cmath.rect(self.radius, (i + 0.5) * angle_step - math.pi / 2)
            for i, node in enumerate(nodes)
        }
        margin = 28 + CHARACTER_WIDTH * min(MAX_LABEL_LENGTH, max(map(len, nodes)))
        vertical_margin = 36 if self.has_horizontal_labels else margin
        self.center = complex(max(320, self.radius + margin), self.radius + vertical_margin)
        self.canvas = Canvas(2 * self.center.real, 2 * self.center.imag + 30, "Interaction network")
        self.max_weight = max(weight for *_, weight in graph.edges(data="weight")) or 1.0
        self.edge_labels: list[tuple[complex, EdgeAttributes]] = []

    def render_svg(self, main_effect_ids: Collection[str]) -> str:
        x, y = self._convert_to_pixels(0j)
        self.canvas.add_element("circle", cx=x, cy=y, r=self.radius, fill="none", stroke="#e8ebee")
        for hub in self.hubs:
            self._draw_hub(hub)
        for *endpoints, edge in self.graph.edges(data=True):
            if edge["order"] == 2:
                self._draw_arc(endpoints, edge)
        for position, edge in self.edge_labels:
            self._draw_edge_label(position, edge)
        for name, position in self.node_positions.items():
            self._draw_node(name, position, is_filled=name in main_effect_ids)
        self._draw_legend(any(name in main_effect_ids for name in self.node_positions))
        return self.canvas.render_svg()

    def _convert_to_pixels(self, position: complex) -> Point:
        return (self.center + position).real, (self.center + position).imag

    def _compute_stroke(self, edge: EdgeAttributes) -> dict[str, Any]:
        max_width = 6.0 if self.graph.number_of_edges() <= 8 else 3.5
        stroke_width = max(1, max_width * edge["weight"] / self.max_weight)
        return _get_edge_style(edge) | {"stroke_width": stroke_width}

    def _assign_label_position(
        self, candidates: Iterable[complex], edge: EdgeAttributes
    ) -> complex:
        """Assign the first of `candidates` with full clearance, or else the one with the most."""
        position = max(candidates, key=self._compute_label_clearance)
        self.edge_labels.append((position, edge))
        return position

    def _compute_label_clearance(self, position: complex) -> float:
        """Return the distance to the nearest label, scaled for its aspect ratio and capped."""
        offsets = (position - other_position for other_position, _ in self.edge_labels)
        distances = (max(abs(offset.real) * 0.7, abs(offset.imag) * 1.4) for offset in offsets)
        return min([LABEL_CLEARANCE, *distances])

    def _draw_hub(self, hub: str) -> None:
        endpoints = [self.node_positions[node] for node in self.graph[hub]]
        edge = next(iter(self.graph[hub].values()))
        preferred_position = 0.62 * sum(endpoints) / len(endpoints)
        candidates = (
            preferred_position + cmath.rect(distance, angle)
            for distance in (0, 30, 60, 90)
            for angle in range(6)
        )
        position = self._assign_label_position(
            (candidate for candidate in candidates if abs(candidate) < 0.85 * self.radius), edge
        )
        for endpoint in endpoints:
            points = map(self._convert_to_pixels, (position, endpoint))
            self.canvas.add_line(*points, **self._compute_stroke(edge))

    def _draw_arc(self, nodes: list[str], edge: EdgeAttributes) -> None:
        """Draw a cubic Bezier curve from the node of higher degree to the other node."""
        start_node, end_node = sorted(nodes, key=self.graph.degree, reverse=True)
        start, end = self.node_positions[start_node], self.node_positions[end_node]
        # An interaction within one gene is a self-loop, which needs distinct control points.
        loop_offset = 0.2j * start if start == end else 0
        # Longer arcs pass closer to the center, so that the arcs of one node diverge early.
        control_scale = max(0.25, 0.8 - 0.55 * (abs(start - end) / self.radius or 0.35))
        control_1 = control_scale * start + loop_offset
        control_2 = control_scale * end - loop_offset
        points = map(self._convert_to_pixels, (start, control_1, control_2, end))
        path = "M{} C{} {} {}".format(*map(format_point, points))
        self.canvas.add_element(
            "path", edge["variants"], d=path, fill="none", **self._compute_stroke(edge)
        )
        # Arcs with a common start are further apart near their ends, so shift the label there.
        has_common_start = self.graph.degree(start_node) > self.graph.degree(end_node)
        preferred_t = 0.5 + has_common_start * 0.14 * abs(start - end) / self.radius
        parameters = sorted((i / 50 for i in range(5, 46)), key=lambda t: abs(t - preferred_t))
        candidates = (
            (1 - t) ** 3 * start
            + 3 * t * (1 - t) * ((1 - t) * control_1 + t * control_2)
            + t**3 * end
            for t in parameters
        )
        self._assign_label_position(candidates, edge)

    def _draw_edge_label(self, position: complex, edge: EdgeAttributes) -> None:
        x, y = self._convert_to_pixels(position)
        color, is_hub = _get_edge_style(edge)["stroke"], edge["order"] > 2
        box = {"x": x - 18, "y": y - 9, "width": 36, "height": 18, "rx": 2 if is_hub else 9}
        fill = color if is_hub else BACKGROUND_COLOR
        self.canvas.add_element("rect", edge["variants"], fill=fill, stroke=color, **box)
        text_color = BACKGROUND_COLOR if is_hub else FOREGROUND_COLOR
        text = _format_effect(edge[self.phenotype_labels.effect_column])
        self.canvas.add_text(x, y, text, font_size=11, fill=text_color)

    def _draw_node(self, name: str, position: complex, is_filled: bool) -> None:
        self._draw_marker(*self._convert_to_pixels(position), is_filled)
        is_left = position.real < 0
        radial_degrees = math.degrees(cmath.phase(-position if is_left else position))
        self.canvas.add_text(
            *self._convert_to_pixels(position * (1 + 15 / self.radius)),
            name,
            anchor="end" if is_left else "start",
            rotation_degrees=0 if self.has_horizontal_labels else radial_degrees,
            max_length=MAX_LABEL_LENGTH,
            font_size=13 if self.has_horizontal_labels else 11.5,
            font_style="italic" if self.graph.nodes[name]["kind"] == "gene" else "normal",
        )

    def _draw_marker(self, x: float, y: float, is_filled: bool) -> None:
        fill = FOREGROUND_COLOR if is_filled else BACKGROUND_COLOR
        self.canvas.add_element(
            "circle", cx=x, cy=y, r=6, fill=fill, stroke=FOREGROUND_COLOR, stroke_width=1.6
        )

    def _draw_legend(self, has_main_effect: bool) -> None:
        style_by_label = {
            _get_legend_label(edge, self.phenotype_labels.effect_abbreviation): _get_edge_style(
                edge
            )
            for *_, edge in self.graph.edges(data=True)
        }
        labels = sorted(style_by_label, reverse=True)
        if has_main_effect:
            labels.append("Main effect")
        widths = [52 + 6 * len(label) for label in labels]
        x, y = self.center.real - sum(widths) / 2 + 10, 2 * self.center.imag + 12
        for label, width in zip(labels, widths, strict=True):
            if label in style_by_label:
                self.canvas.add_line((x, y), (x + 26, y), stroke_width=3, **style_by_label[label])
            else:
                self._draw_marker(x + 20, y, is_filled=True)
            self.canvas.add_text(x + 33, y, label, "start")
            x += width


def _format_effect(effect: float) -> str:
    """Return `effect` in about five characters, the width of an edge label."""
    if math.isnan(effect):
        return "NA"
    magnitude = abs(effect)
    if magnitude >= 1e5 or 0 < magnitude < 0.001:
        return f"{effect:.0e}".replace("e+0", "e").replace("e-0", "e-")
    decimal_count = 3 if magnitude < 0.1 else 2 if magnitude < 10 else 1 if magnitude < 100 else 0
    return f"{effect:.{decimal_count}f}"


def _get_legend_label(edge: EdgeAttributes, effect_name: str) -> str:
    if edge["local"]:
        return "Local, within 1 Mb"
    return f"{'Pair' if edge['order'] == 2 else 'Higher order'}, with {effect_name}"


def _get_edge_style(edge: EdgeAttributes) -> dict[str, Any]:
    if edge["local"]:
        return {"stroke": SECONDARY_COLOR, "stroke_dasharray": "5 4"}
    return {"stroke": CONTROL_COLOR if edge["order"] == 2 else CASE_COLOR, "stroke_opacity": 0.8}
