"""Tests of the Kaplan-Meier plots and of the plots of estimates."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from amdr_dask.report.figures.canvas import CASE_COLOR, CONTROL_COLOR
from amdr_dask.report.figures.phenotype_plots import (
    draw_exposure_effects,
    draw_risk_class_survival,
    draw_score_group_means,
)


def read_line_values(svg_text, color):
    """Return the y values of each line of `color`, in the units of the labeled y axis."""
    svg = ElementTree.fromstring(svg_text)
    ticks = [
        (float(x.get("y")), float(x.text)) for x in svg.iterfind("{*}text[@text-anchor='end']")
    ]
    convert_pixels = np.polynomial.Polynomial.fit(*zip(*ticks, strict=True), 1)
    return [
        [convert_pixels(float(point.split(",")[1])) for point in line.get("points").split()]
        for line in svg.iterfind(f"{{*}}polyline[@stroke='{color}'][@stroke-width='2']")
    ]


def test_draw_risk_class_survival__draws_steps():
    points = {"time": range(3), "survival": [1, 0.8, 0.4], "at_risk": [20, 16, 8]}
    svg_text = draw_risk_class_survival(pd.DataFrame(points).assign(high_risk=1), "Time")
    (values,) = read_line_values(svg_text, CASE_COLOR)
    assert values == pytest.approx([1, 1, 0.8, 0.8, 0.4], abs=0.001)
    assert read_line_values(svg_text, CONTROL_COLOR) == []


@pytest.mark.parametrize("offset", [-3, 170, 123_456.7])
def test_draw_score_group_means__intervals_match_axis(offset):
    groups = pd.DataFrame({"score_min": [0, 1], "mean": [offset, offset + 0.5], "se": [0.1, 0.2]})
    svg_text = draw_score_group_means(groups.assign(score_max=[0, 3], n=9), "height")
    expected = np.array([[-0.196, 0.196], [0.108, 0.892]])
    assert np.subtract(read_line_values(svg_text, CONTROL_COLOR), offset) == pytest.approx(
        expected, abs=0.002
    )


def test_draw_exposure_effects__level_without_estimate():
    effects = pd.DataFrame({"level": ["a", "b"], "n": [3, 90], "beta": [np.nan, 1], "se": 0.1})
    svg_text = draw_exposure_effects(effects, "site")
    assert read_line_values(svg_text, CONTROL_COLOR) == [pytest.approx([0.804, 1.196], abs=0.002)]
    assert ">NA<" in svg_text
