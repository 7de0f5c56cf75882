"""The figures with axes: ROC curves, the score distribution and the QQ plot."""

import math
from typing import Any

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array
from amdr_dask.report.figures.canvas import (
    BACKGROUND_COLOR,
    CASE_COLOR,
    CONTROL_COLOR,
    GRIDLINE_COLOR,
    SECONDARY_COLOR,
    Canvas,
    Point,
)

WIDTH, HEIGHT = 420, 390
LEFT, RIGHT, TOP, BOTTOM = 62, 402, 16, 336
Y_LABEL_WIDTH = 32
DIGIT_ASPECT_RATIO = 0.53
DASHED_STYLE: dict[str, Any] = {"stroke_dasharray": "6 4"}


def compute_ticks(max_value: float, min_step: float = 0, min_value: float = 0) -> Float64Array:
    """Return up to eight evenly spaced ticks whose range includes `min_value` and `max_value`."""
    max_value = max_value if max_value > min_value else min_value + 1.0
    span = max_value - min_value
    magnitude = 10.0 ** math.floor(math.log10(span / 6))
    candidate_steps = (multiplier * magnitude for multiplier in (1, 2, 5, 10))
    step = max(next(step for step in candidate_steps if span / step <= 6), min_step)
    return step * np.arange(math.floor(min_value / step), math.ceil(max_value / step - 1e-9) + 1)


class Axes(Canvas):
    """A plot whose x axis starts at 0. If `max_x` is None, x is categorical: 0 to 1, no ticks.

    `legend_height` is the additional space below the x label, in pixels.
    """

    def __init__(
        self,
        description: str,
        x_label: str,
        y_label: str,
        max_x: float | None,
        max_y: float,
        min_y_step: float = 0,
        min_y: float = 0,
        legend_height: int = 0,
    ) -> None:
        super().__init__(WIDTH, HEIGHT + legend_height, description)
        x_ticks, y_ticks = compute_ticks(max_x or 1), compute_ticks(max_y, min_y_step, min_y)
        self.baseline = BOTTOM if max_x else BOTTOM - 14
        self.max_x, self.min_y, self.max_y = x_ticks[-1], y_ticks[0], y_ticks[-1]
        for value in y_ticks:
            y = self.scale_y(value)
            self.add_line((LEFT, y), (RIGHT, y), stroke=GRIDLINE_COLOR, stroke_width=0.6)
            label = f"{value:.10g}"
            # A longer label would reach the axis title.
            font_size = min(12, Y_LABEL_WIDTH / (DIGIT_ASPECT_RATIO * len(label)))
            self.add_text(LEFT - 8, y, label, "end", font_size=font_size)
        for value in x_ticks if max_x else ():
            x = self.scale_x(value)
            self.add_line((x, BOTTOM), (x, BOTTOM + 4))
            self.add_text(x, BOTTOM + 15, f"{value:g}")
        self.add_line((LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM))
        self.add_text((LEFT + RIGHT) / 2, BOTTOM + 38, x_label, max_length=44, font_size=13)
        self.add_text(
            14, (TOP + BOTTOM) / 2, y_label, rotation_degrees=-90, max_length=44, font_size=13
        )

    def scale_x(self, x: float) -> float:
        """Convert the data coordinate `x` to pixels."""
        return LEFT + (RIGHT - LEFT) * x / self.max_x

    def scale_y(self, y: float) -> float:
        """Convert the data coordinate `y` to pixels."""
        return self.baseline - (self.baseline - TOP) * (y - self.min_y) / (self.max_y - self.min_y)

    def scale_point(self, x: float, y: float) -> Point:
        """Convert the data point (`x`, `y`) to pixels."""
        return self.scale_x(x), self.scale_y(y)

    def add_diagonal(self) -> None:
        """Append the line y = x."""
        limit = min(self.max_x, self.max_y)
        endpoints = self.scale_point(0, 0), self.scale_point(limit, limit)
        self.add_line(*endpoints, stroke=SECONDARY_COLOR, stroke_width=0.8)


def draw_roc_curves(roc: pd.DataFrame, summary: dict[str, Any]) -> str:
    """Return the SVG plot of each curve in `roc`, labeled with its AUC from `summary`."""
    axes = Axes("ROC curves of the score", "1 − specificity", "Sensitivity", max_x=1, max_y=1)
    axes.add_diagonal()
    apparent_style = {"stroke": SECONDARY_COLOR, **DASHED_STYLE}
    curves = (
        ("apparent", "auc_apparent", "Apparent, optimistic", apparent_style),
        ("cv", "auc_cv", "Cross-validated", {"stroke": CASE_COLOR}),
        ("true_positive_rate", "auc", "Scored samples", {"stroke": CASE_COLOR}),
    )
    legend_y = BOTTOM - 16
    for column, auc_key, label, style in curves:
        if column in roc:
            points = map(axes.scale_point, [0, *roc["false_positive_rate"]], [0, *roc[column]])
            axes.add_line(*points, stroke_width=2.2, stroke_linejoin="round", **style)
            legend_line = (RIGHT - 222, legend_y), (RIGHT - 196, legend_y)
            axes.add_line(*legend_line, stroke_width=2.2, **style)
            axes.add_text(RIGHT - 188, legend_y, f"{label}: AUC {summary[auc_key]:.2f}", "start")
            legend_y -= 20
    return axes.render_svg()


def draw_score_distribution(risk_scores: pd.DataFrame, cutoff: float, axis_label: str) -> str:
    """Return SVG box plots of `risk_scores` by case status.

    Each has a histogram, because the quartiles coincide for a score with few terms.
    """
    scores = risk_scores["score"].to_numpy(float)
    case_status = risk_scores.get("status", pd.Series(np.nan, risk_scores.index)).astype(float)
    groups = [
        (name, color, scores[case_status == status])
        for name, color, status in (("Controls", CONTROL_COLOR, 0), ("Cases", CASE_COLOR, 1))
        if (case_status == status).any()
    ] or [("All samples", CONTROL_COLOR, scores)]
    # A count is fractional only where genotypes are missing. Its bins are centered on integers.
    is_count = np.median(scores % 1) == 0
    axes = Axes(
        "Distribution of the score", "", axis_label, None, scores.max(), min_y_step=float(is_count)
    )
    bin_width = compute_ticks(scores.max())[1] / 10
    bin_width = math.ceil(bin_width) if is_count else bin_width
    histograms = [
        np.bincount(np.rint(group_scores / bin_width).astype(int)) / len(group_scores)
        for _, _, group_scores in groups
    ]
    if 0 < cutoff <= axes.max_y:
        y = axes.scale_y(cutoff)
        axes.add_line(
            (LEFT, y), (RIGHT, y), stroke=SECONDARY_COLOR, stroke_width=0.7, **DASHED_STYLE
        )
        axes.add_text(LEFT + 3, y - 7, "cutoff", "start", fill=SECONDARY_COLOR, font_size=9)
    max_fraction = max(fractions.max() for fractions in histograms)
    for i, (name, color, group_scores) in enumerate(groups):
        x = axes.scale_x((i + 0.5) / len(groups)) - 12
        _draw_histogram(axes, x, histograms[i], bin_width, max_fraction, color)
        _draw_box_plot(axes, x - 28, group_scores, color)
        axes.add_text(x + 12, BOTTOM + 22, f"{name} ({len(group_scores):,})", font_size=13)
    return axes.render_svg()


def _draw_histogram(
    axes: Axes,
    x: float,
    fractions: Float64Array,
    bin_width: float,
    max_fraction: float,
    color: str,
) -> None:
    bar_height = min(12.0, 0.8 * (BOTTOM - TOP) * bin_width / axes.max_y)
    for bin_index in np.flatnonzero(fractions):
        fraction = fractions[bin_index]
        y = axes.scale_y(bin_index * bin_width) - bar_height / 2
        width = max(0.8, 58 * fraction / max_fraction)
        axes.add_element("rect", x=x, y=y, width=width, height=bar_height, fill=color)
        if bar_height >= 10:
            label = f"{fraction:.0%}" if fraction >= 0.01 else "<1%"
            axes.add_text(x + width + 4, y + bar_height / 2, label, "start", font_size=10.5)


def _draw_box_plot(axes: Axes, x: float, values: Float64Array, color: str) -> None:
    quartiles = np.percentile(values, [25, 50, 75], method="nearest")
    max_whisker_length = 1.5 * (quartiles[2] - quartiles[0])
    lower_limit, upper_limit = quartiles[0] - max_whisker_length, quartiles[2] + max_whisker_length
    inliers = values[(values >= lower_limit) & (values <= upper_limit)]
    box_bottom, median_y, box_top = map(axes.scale_y, quartiles)
    lower_y, upper_y = axes.scale_y(inliers.min()), axes.scale_y(inliers.max())
    lower_whisker = (x - 7, lower_y), (x + 7, lower_y), (x, lower_y)
    upper_whisker = (x, upper_y), (x - 7, upper_y), (x + 7, upper_y)
    axes.add_line(*lower_whisker, *upper_whisker, stroke=color)
    box = {"x": x - 15, "y": box_top, "width": 30, "height": box_bottom - box_top}
    axes.add_element("rect", "", **box, fill=BACKGROUND_COLOR, stroke=color)
    axes.add_line((x - 17, median_y), (x + 17, median_y), stroke=color, stroke_width=4)


def draw_qq_plot(qq: pd.DataFrame, inflation: float | None) -> str:
    """Return the SVG plot of the `observed` against the `expected` column of `qq`."""
    qq = qq[np.isfinite(qq["observed"])]
    max_x = float(qq["expected"].to_numpy().max(initial=1))
    max_y = float(qq["observed"].to_numpy().max(initial=max_x))
    axes = Axes(
        "QQ plot",
        "Expected −log₁₀ p of the single-variant trend tests",
        "Observed −log₁₀ p",
        max_x,
        max_y,
    )
    axes.add_diagonal()
    points = map(axes.scale_point, qq["expected"], qq["observed"])
    for x, y in dict.fromkeys((round(x), round(y)) for x, y in points):
        axes.add_element("circle", cx=x, cy=y, r=2.6, fill=CONTROL_COLOR)
    if inflation is not None and math.isfinite(inflation):
        axes.add_text(LEFT + 12, TOP + 14, f"Inflation λ = {inflation:.2f}", "start", font_size=13)
    return axes.render_svg()
