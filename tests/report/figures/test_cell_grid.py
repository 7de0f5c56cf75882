"""Tests of the genotype cell grid."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from amdr_dask.report.figures.canvas import CASE_COLOR, CONTROL_COLOR, HIGH_RISK_COLOR
from amdr_dask.report.figures.cell_grid import draw_cell_grid
from tests.results.example_results import build_cell_table, build_interaction_table


def get_rectangle_heights(svg, fill):
    """Return the heights of the rectangles with `fill`, except the last, which is the legend's."""
    rectangles = svg.findall(f"{{*}}rect[@fill='{fill}']")[:-1]
    return [float(rectangle.get("height")) for rectangle in rectangles]


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_draw_cell_grid__bars_are_class_fractions(order):
    cells = build_cell_table(build_interaction_table([list("abcde"[:order])], 1))
    cells["controls"] = cells["cases"] * 10
    non_empty_cells = cells[cells["cases"] > 0][["cases", "controls"]]
    svg = ElementTree.fromstring(draw_cell_grid(cells))
    case_heights = get_rectangle_heights(svg, CASE_COLOR)
    assert len(case_heights) == len(non_empty_cells)
    assert case_heights == pytest.approx(get_rectangle_heights(svg, CONTROL_COLOR), abs=0.02)
    assert len(get_rectangle_heights(svg, HIGH_RISK_COLOR)) == cells["high_risk"].sum()
    counts = [int(label.text) for label in svg.iterfind("{*}text") if label.text.isdigit()]
    assert counts == non_empty_cells.to_numpy().ravel().tolist()


def build_single_variant_cells(**columns):
    keys = {"order": 1, "variant_1": "a", "genotype_1": ["A/A", "A/G", "G/G"], "high_risk": 0}
    return pd.DataFrame(keys | columns)


@pytest.mark.parametrize(
    ("means", "expected_labels"),
    [([170.12, 170.56, np.nan], {"170.12", "170.56"}), ([np.nan] * 3, set())],
)
def test_draw_cell_grid__means(means, expected_labels):
    cells = build_single_variant_cells(n=[50, 20, 3], mean=means, se=0.1)
    svg = ElementTree.fromstring(draw_cell_grid(cells))
    assert expected_labels | {"n=50", "n=3", "–"} < {text.text for text in svg.iterfind("{*}text")}
    marker_ys = [float(circle.get("cy")) for circle in svg.iterfind("{*}circle")]
    assert len(marker_ys) == len(expected_labels)
    assert marker_ys == sorted(marker_ys, reverse=True)


def test_draw_cell_grid__observed_and_expected_events_have_one_scale():
    cells = build_single_variant_cells(n=[50, 20, 0], events=[8, 2, 0], expected_events=[4, 1.0, 0])
    svg = ElementTree.fromstring(draw_cell_grid(cells))
    heights = get_rectangle_heights(svg, CASE_COLOR) + get_rectangle_heights(svg, CONTROL_COLOR)
    assert np.divide(heights, heights[-1]) == pytest.approx([8, 2, 4, 1])


@pytest.mark.parametrize("event_count", [8, None])
def test_draw_cell_grid__small_survival_cell_has_no_bars(event_count):
    events = pd.array([event_count, None, None], "Int64")
    cells = build_single_variant_cells(
        n=[50, 3, 0], events=events, expected_events=events.astype(float)
    )
    svg_text = draw_cell_grid(cells)
    heights = get_rectangle_heights(ElementTree.fromstring(svg_text), CASE_COLOR)
    assert len(heights) == events.dropna().size
    assert ">n=3<" in svg_text and "nan" not in svg_text
