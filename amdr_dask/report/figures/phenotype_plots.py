"""The Kaplan-Meier plots, and the plots of estimates with their 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from amdr_dask.report.figures.canvas import CASE_COLOR, CONTROL_COLOR, SECONDARY_COLOR
from amdr_dask.report.figures.plots import BOTTOM, DASHED_STYLE, LEFT, RIGHT, Axes
from amdr_dask.report.formatting import Z_95

SCORE_GROUP_COLORS = (CONTROL_COLOR, "#62a9d6", SECONDARY_COLOR, "#e69f00", CASE_COLOR)
"""From the lowest to the highest range of the score."""
LEGEND_ROW_HEIGHT = 17
CHARACTER_WIDTH = 6


class SurvivalCurve(NamedTuple):
    """`points` has the columns `time`, `survival` and `at_risk`."""

    label: str
    color: str
    points: pd.DataFrame


def draw_risk_class_survival(curves: pd.DataFrame, time_label: str) -> str:
    """Return the SVG plot of one combination's rows of `Result.survival_curves`."""
    styles = {1: ("High-risk cells", CASE_COLOR), 0: ("Low-risk cells", CONTROL_COLOR)}
    return _draw_survival_curves(
        [
            SurvivalCurve(*style, points)
            for high_risk, style in styles.items()
            if len(points := curves[curves["high_risk"] == high_risk])
        ],
        time_label,
    )


def draw_score_group_survival(score_groups: pd.DataFrame, time_label: str) -> str:
    """Return the SVG plot of the survival in each range of the score."""
    groups = [points for _, points in score_groups.groupby("group")]
    color_indices = np.linspace(0, len(SCORE_GROUP_COLORS) - 1, len(groups)).round().astype(int)
    curves = [
        SurvivalCurve(f"Score {_format_score_ranges(points)[0]}", SCORE_GROUP_COLORS[index], points)
        for points, index in zip(groups, color_indices, strict=True)
    ]
    return _draw_survival_curves(curves, time_label)


def _draw_survival_curves(curves: Sequence[SurvivalCurve], time_label: str) -> str:
    """Draw `curves` as step functions. The legend is below the axes, where no curve crosses it."""
    max_time = max(curve.points["time"].max() for curve in curves) or 1
    axes = Axes(
        "Kaplan-Meier curves",
        time_label,
        "Fraction without the event",
        max_time,
        max_y=1,
        legend_height=LEGEND_ROW_HEIGHT * ((len(curves) + 1) // 2),
    )
    for index, (label, color, points) in enumerate(curves):
        times, survival = points["time"].repeat(2).iloc[1:], points["survival"].repeat(2).iloc[:-1]
        axes.add_line(*map(axes.scale_point, times, survival), stroke=color, stroke_width=2)
        row_index, column_index = divmod(index, 2)
        x, y = 20 + 200 * column_index, BOTTOM + 60 + LEGEND_ROW_HEIGHT * row_index
        axes.add_line((x, y), (x + 18, y), stroke=color, stroke_width=3)
        text = f"{label} (n = {points['at_risk'].iloc[0]:,})"
        axes.add_text(x + 24, y, text, "start", font_size=11)
    return axes.render_svg()


def draw_score_group_means(score_groups: pd.DataFrame, phenotype_name: str) -> str:
    """Return the SVG plot of the mean in each range of the score."""
    estimates = score_groups.assign(
        label=_format_score_ranges(score_groups), estimate=score_groups["mean"]
    )
    return _draw_estimates(estimates, "Risk score", f"Mean of {phenotype_name}")


def draw_exposure_effects(effects: pd.DataFrame, exposure: str) -> str:
    """Return the SVG plot of one variant's rows of `Result.exposure_effects`."""
    estimates = effects.assign(label=effects["level"].astype(str), estimate=effects["beta"])
    return _draw_estimates(estimates, exposure, "β per allele", null_value=0)


def _draw_estimates(
    estimates: pd.DataFrame, x_label: str, y_label: str, null_value: float | None = None
) -> str:
    """Draw the `estimate`, `se`, `label` and `n` of each row, and a line at `null_value`."""
    lower = estimates["estimate"] - Z_95 * estimates["se"]
    upper = estimates["estimate"] + Z_95 * estimates["se"]
    bounds = pd.Series([*lower, *upper, null_value], dtype=float).dropna().tolist() or [0.0]
    axes = Axes(f"{y_label} by {x_label}", "", y_label, None, max(bounds), min_y=min(bounds))
    axes.add_text((LEFT + RIGHT) / 2, BOTTOM + 45, x_label, max_length=44, font_size=13)
    if null_value is not None:
        y = axes.scale_y(null_value)
        axes.add_line((LEFT, y), (RIGHT, y), stroke=SECONDARY_COLOR, **DASHED_STYLE)
    max_label_length = max(3, (RIGHT - LEFT) // len(estimates) // CHARACTER_WIDTH)
    for index, row in enumerate(estimates.assign(lower=lower, upper=upper).to_dict("records")):
        x = axes.scale_x((index + 0.5) / len(estimates))
        axes.add_text(x, BOTTOM + 13, row["label"], max_length=max_label_length, font_size=11)
        count_text = f"n = {row['n']:,}" if max_label_length > 9 else str(row["n"])
        axes.add_text(x, BOTTOM + 27, count_text, font_size=9.5, fill=SECONDARY_COLOR)
        if not np.isfinite(row["lower"]):
            axes.add_text(x, axes.baseline, "NA", fill=SECONDARY_COLOR)
            continue
        interval = (x, axes.scale_y(row["lower"])), (x, axes.scale_y(row["upper"]))
        axes.add_line(*interval, stroke=CONTROL_COLOR, stroke_width=2)
        axes.add_element("circle", cx=x, cy=axes.scale_y(row["estimate"]), r=5, fill=CONTROL_COLOR)
    return axes.render_svg()


def _format_score_ranges(score_groups: pd.DataFrame) -> list[str]:
    """Return the range of the score in each row, such as "2–3", or "2" for a single value."""
    return [
        "–".join(dict.fromkeys(f"{round(bound, 1):g}" for bound in bounds))
        for bounds in zip(score_groups["score_min"], score_groups["score_max"], strict=True)
    ]
