"""The contents of one genotype cell: two bars of counts, or a mean with its interval."""

import math
from typing import NamedTuple, Protocol

import pandas as pd

from amdr_dask.report.figures.canvas import CASE_COLOR, CONTROL_COLOR, SECONDARY_COLOR, Canvas
from amdr_dask.report.formatting import MISSING_VALUE_TEXT, Z_95, format_measurement, is_present
from amdr_dask.results.tables import TableRow

CELL_WIDTH, CELL_HEIGHT = 76, 62
BAR_WIDTH = 24
INTERVAL_MARGIN = 5
MAX_MEAN_LENGTH = 8


class CellRenderer(Protocol):
    """Draws the non-empty cells of one grid on a common scale."""

    description: str
    legend_colors: dict[str, str]

    def draw_cell(self, canvas: Canvas, x: int, y: int, record: TableRow) -> None:
        """Draw `record` in the cell whose top left corner is (`x`, `y`)."""


def create_cell_renderer(cells: pd.DataFrame) -> CellRenderer:
    """Return the renderer for the phenotype columns of `cells`."""
    if "mean" in cells:
        return _MeanRenderer(cells)
    if "events" in cells:
        bars = _Bar("events", "Observed", 1), _Bar("expected_events", "Expected", 1)
        return _BarRenderer(cells, "Observed and expected events", bars)
    # A bar is a fraction of its class, so that a taller case bar indicates high risk in an
    # unbalanced study too.
    case_bar, control_bar = (
        _Bar(column, column.capitalize(), max(1, cells[column].sum()))
        for column in ("cases", "controls")
    )
    return _BarRenderer(cells, "Cases and controls", (case_bar, control_bar))


def _draw_labels(canvas: Canvas, x: int, y: int, value_text: str, sample_count: int) -> None:
    middle = y + CELL_HEIGHT / 2
    count_text = f"n={sample_count}"
    canvas.add_text(x + 4, middle + 8, count_text, "start", font_size=9.5, fill=SECONDARY_COLOR)
    canvas.add_text(x + 4, middle - 7, value_text, "start", font_size=11)


class _Bar(NamedTuple):
    """The height of the bar is proportional to the value of `column` divided by `divisor`."""

    column: str
    label: str
    divisor: float


class _BarRenderer:
    COLORS = (CASE_COLOR, CONTROL_COLOR)

    def __init__(self, cells: pd.DataFrame, description: str, bars: tuple[_Bar, _Bar]) -> None:
        self.description, self.bars = description, bars
        self.legend_colors = dict(zip((bar.label for bar in bars), self.COLORS, strict=True))
        max_value = max(cells[bar.column].fillna(0).max() / bar.divisor for bar in bars) or 1
        self.scale = (CELL_HEIGHT - 20) / max_value

    def draw_cell(self, canvas: Canvas, x: int, y: int, record: TableRow) -> None:
        if not all(is_present(record[bar.column]) for bar in self.bars):
            _draw_labels(canvas, x, y, MISSING_VALUE_TEXT, record["n"])
            return
        for bar, color, offset in zip(self.bars, self.COLORS, (-17, 17), strict=True):
            count, bar_x = record[bar.column], x + CELL_WIDTH / 2 + offset
            height = float(count * self.scale / bar.divisor)
            top = y + CELL_HEIGHT - height
            canvas.add_element(
                "rect", x=bar_x - BAR_WIDTH / 2, y=top, width=BAR_WIDTH, height=height, fill=color
            )
            decimal_count = int(isinstance(count, float) and count < 100)
            canvas.add_text(bar_x, top - 8, f"{count:.{decimal_count}f}", font_size=10.5)


class _MeanRenderer:
    def __init__(self, cells: pd.DataFrame) -> None:
        self.description = "Means"
        self.legend_colors = {"Mean, 95% interval": CONTROL_COLOR}
        cells = cells.dropna(subset="mean")
        half_widths = Z_95 * cells["se"]
        self.min_value = (cells["mean"] - half_widths).min()
        self.span = (cells["mean"] + half_widths).max() - self.min_value
        self.overall_mean = (cells["mean"] * cells["n"] / cells["n"].sum()).sum()

    def _scale_y(self, top: int, value: float) -> float:
        fraction = (value - self.min_value) / self.span if self.span else 0.5
        return float(top + INTERVAL_MARGIN + (CELL_HEIGHT - 2 * INTERVAL_MARGIN) * (1 - fraction))

    def _format_mean(self, mean: float) -> str:
        """Return `mean` with the decimals that resolve the differences between the cells."""
        if self.span:
            text = f"{mean:.{max(0, 1 - math.floor(math.log10(self.span / 2)))}f}"
            if len(text) <= MAX_MEAN_LENGTH:
                return text
        return format_measurement(mean)

    def draw_cell(self, canvas: Canvas, x: int, y: int, record: TableRow) -> None:
        mean, interval_x = record["mean"], x + CELL_WIDTH - 13
        mean_text = self._format_mean(mean) if is_present(mean) else MISSING_VALUE_TEXT
        _draw_labels(canvas, x, y, mean_text, record["n"])
        if not is_present(mean):
            return
        overall_y = self._scale_y(y, self.overall_mean)
        overall_line = (interval_x - 9, overall_y), (interval_x + 9, overall_y)
        canvas.add_line(*overall_line, stroke=SECONDARY_COLOR, stroke_width=0.8)
        bounds = (mean + sign * Z_95 * record["se"] for sign in (-1, 1))
        interval = ((interval_x, self._scale_y(y, bound)) for bound in bounds)
        canvas.add_line(*interval, stroke=CONTROL_COLOR, stroke_width=2)
        mean_y = self._scale_y(y, mean)
        canvas.add_element("circle", cx=interval_x, cy=mean_y, r=3.5, fill=CONTROL_COLOR)
