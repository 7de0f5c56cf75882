"""The grid of the phenotype in the genotype cells of one combination."""

import math
from itertools import product

import pandas as pd

from amdr_dask.report.figures.canvas import (
    BACKGROUND_COLOR,
    FOREGROUND_COLOR,
    GRIDLINE_COLOR,
    HIGH_RISK_COLOR,
    SECONDARY_COLOR,
    Canvas,
    Point,
)
from amdr_dask.report.figures.cell_contents import (
    CELL_HEIGHT,
    CELL_WIDTH,
    CellRenderer,
    create_cell_renderer,
)
from amdr_dask.report.formatting import format_combination
from amdr_dask.results.tables import TableRow, get_variant_ids

HEADER_SIZE = 38
BLOCK_GAP = 10
CHARACTER_WIDTH = 7


def draw_cell_grid(cells: pd.DataFrame) -> str:
    """Return the SVG grid of `cells`. The last one or two variants index its columns."""
    records = cells.to_dict("records")
    variant_ids = get_variant_ids(records[0])
    order = len(variant_ids)
    genotype_columns = [f"genotype_{i}" for i in range(1, order + 1)]
    record_by_genotypes = {
        tuple(record[column] for column in genotype_columns): record for record in records
    }
    labels = [cells[column].dropna().unique().tolist() for column in genotype_columns]
    row_variant_count = order - (1 if order < 3 else 2)
    row_labels, column_labels = labels[:row_variant_count], labels[row_variant_count:]
    left, top = 4 + HEADER_SIZE * len(row_labels), 4 + HEADER_SIZE * len(column_labels)
    x_offsets = _compute_offsets(left, CELL_WIDTH, column_labels)
    y_offsets = _compute_offsets(top, CELL_HEIGHT, row_labels)
    bottom = y_offsets[-1] + CELL_HEIGHT
    width = max(x_offsets[-1] + CELL_WIDTH + 4, left + 3 * CELL_WIDTH + 4)
    renderer = create_cell_renderer(cells)
    description = f"{renderer.description} in {format_combination(records[0])}"
    canvas = Canvas(width, bottom + 32, description)

    for y, row_genotypes in zip(y_offsets, product(*row_labels), strict=True):
        for x, column_genotypes in zip(x_offsets, product(*column_labels), strict=True):
            record = record_by_genotypes[row_genotypes + column_genotypes]
            _draw_cell(canvas, x, y, record, renderer)
    row_ids, column_ids = variant_ids[:row_variant_count], variant_ids[row_variant_count:]
    _draw_headers(canvas, row_ids, row_labels, y_offsets, is_vertical=True)
    _draw_headers(canvas, column_ids, column_labels, x_offsets, is_vertical=False)
    _draw_legend(canvas, left, bottom, renderer.legend_colors)
    return canvas.render_svg()


def _compute_offsets(start: int, cell_size: int, labels: list[list[str]]) -> list[int]:
    """Return each row's or column's offset, with a gap after each cycle of the last variant."""
    block_size = len(labels[-1]) if labels else 1
    cell_count = math.prod(map(len, labels))
    return [start + i * cell_size + i // block_size * BLOCK_GAP for i in range(cell_count)]


def _draw_cell(canvas: Canvas, x: int, y: int, record: TableRow, renderer: CellRenderer) -> None:
    fill = HIGH_RISK_COLOR if record["high_risk"] else BACKGROUND_COLOR
    canvas.add_element(
        "rect", x=x, y=y, width=CELL_WIDTH, height=CELL_HEIGHT, fill=fill, stroke="#aab3bc"
    )
    if record["n"] if "n" in record else record["cases"] + record["controls"]:
        renderer.draw_cell(canvas, x, y, record)
    else:
        center = x + CELL_WIDTH / 2, y + CELL_HEIGHT / 2
        canvas.add_text(*center, "empty", fill=SECONDARY_COLOR, font_size=10)


def _draw_headers(
    canvas: Canvas,
    variant_ids: list[str],
    labels: list[list[str]],
    offsets: list[int],
    is_vertical: bool,
) -> None:
    """Draw each variant's ID and then its genotype labels, each centered on the cells it spans."""

    def orient_point(axial_offset: float, normal_offset: float) -> Point:
        return (normal_offset, axial_offset) if is_vertical else (axial_offset, normal_offset)

    cell_size = CELL_HEIGHT if is_vertical else CELL_WIDTH
    span = len(offsets)
    for depth, (variant_id, genotype_labels) in enumerate(zip(variant_ids, labels, strict=True)):
        header_lines = (([variant_id], 12, "bold"), (genotype_labels, 30, "normal"))
        for texts, line_offset, font_weight in header_lines:
            span //= len(texts)
            normal_offset = HEADER_SIZE * depth + line_offset
            for i, first_index in enumerate(range(0, len(offsets), span)):
                start, end = offsets[first_index], offsets[first_index + span - 1] + cell_size
                canvas.add_text(
                    *orient_point((start + end) / 2, normal_offset),
                    str(texts[i % len(texts)]),
                    rotation_degrees=-90 if is_vertical else 0,
                    max_length=(end - start) // CHARACTER_WIDTH,
                    font_weight=font_weight,
                    fill=FOREGROUND_COLOR,
                )
                if texts is genotype_labels and span > 1:
                    underline = (orient_point(bound, normal_offset + 9) for bound in (start, end))
                    canvas.add_line(*underline, stroke=SECONDARY_COLOR)


def _draw_legend(canvas: Canvas, left: int, top: int, colors: dict[str, str]) -> None:
    x = left
    for label, fill in (colors | {"High risk": HIGH_RISK_COLOR}).items():
        canvas.add_element(
            "rect", x=x, y=top + 12, width=11, height=11, fill=fill, stroke=GRIDLINE_COLOR
        )
        canvas.add_text(x + 16, top + 17.5, label, "start", font_size=11)
        x += 32 + 6 * len(label)
