"""A minimal SVG builder. Importing a plotting library takes longer than a small analysis."""

from typing import Any
from xml.etree import ElementTree

from amdr_dask.results.network import replace_control_characters

# Vermilion and blue remain distinguishable under the common color vision deficiencies.
CASE_COLOR = "#c8501e"
CONTROL_COLOR = "#2271a8"
HIGH_RISK_COLOR = "#fbe5d8"
FOREGROUND_COLOR = "#1f2933"
BACKGROUND_COLOR = "#fff"
SECONDARY_COLOR = "#66727f"
GRIDLINE_COLOR = "#d9dee3"

Point = tuple[float, float]


class Canvas:
    """An SVG document. Keyword arguments become attributes, with `_` replaced by `-`.

    Text and attribute values are XML-escaped on serialization.
    """

    def __init__(self, width: float, height: float, description: str) -> None:
        self.root = ElementTree.Element(
            "svg",
            _format_attributes(
                xmlns="http://www.w3.org/2000/svg",
                viewBox=f"0 0 {width:.0f} {height:.0f}",
                width=round(width),
                height=round(height),
                font_family="Helvetica, Arial, sans-serif",
                font_size=12,
                fill=FOREGROUND_COLOR,
                role="img",
                aria_label=description,
            ),
        )
        self.add_element("rect", width="100%", height="100%", fill=BACKGROUND_COLOR)

    def add_element(self, tag: str, tooltip: str = "", **attributes: object) -> ElementTree.Element:
        """Append and return a `tag` element, with a `title` child if `tooltip` is not empty."""
        element = ElementTree.SubElement(self.root, tag, _format_attributes(**attributes))
        if tooltip:
            ElementTree.SubElement(element, "title").text = replace_control_characters(tooltip)
        return element

    def add_line(self, *points: Point, stroke: str = FOREGROUND_COLOR, **attributes: Any) -> None:
        """Append a polyline through `points`."""
        coordinates = " ".join(map(format_point, points))
        self.add_element("polyline", points=coordinates, fill="none", stroke=stroke, **attributes)

    def add_text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: str = "middle",
        rotation_degrees: float = 0,
        max_length: int = 80,
        **attributes: Any,
    ) -> None:
        """Append `text`, vertically centered on `y`.

        Text longer than `max_length` is elided in the middle, and its tooltip is the full text.
        """
        if rotation_degrees:
            attributes["transform"] = f"rotate({rotation_degrees:.1f} {x:.1f} {y:.1f})"
        tooltip = ""
        if len(text) > max_length:
            half_length = (max_length - 1) // 2
            tooltip, text = text, f"{text[:half_length]}…{text[-half_length:]}"
        element = self.add_element(
            "text", tooltip, x=x, y=y, dy="0.35em", text_anchor=anchor, **attributes
        )
        element.text = replace_control_characters(text)

    def render_svg(self) -> str:
        """Return the document as SVG text."""
        return ElementTree.tostring(self.root, encoding="unicode")


def format_point(point: Point) -> str:
    """Return `point` as an SVG coordinate pair."""
    x, y = point
    return f"{x:.1f},{y:.1f}"


def _format_attributes(**attributes: object) -> dict[str, str]:
    return {
        name.replace("_", "-"): (
            f"{value:.2f}" if isinstance(value, float) else replace_control_characters(str(value))
        )
        for name, value in attributes.items()
    }
