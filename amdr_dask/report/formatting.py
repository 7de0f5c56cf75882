"""Value formatters that the summary, the HTML tables and the figures have in common."""

import math
from typing import Any

import pandas as pd

from amdr_dask.results.network import replace_control_characters
from amdr_dask.results.tables import MISSING_VALUE, TableRow, get_variant_ids

MISSING_VALUE_TEXT = "–"
Z_95 = 1.96
"""The half-width of a 95% interval, in standard errors."""


def is_present(value: Any) -> bool:
    """Return whether the scalar `value` is neither None nor NaN."""
    return not pd.isna(value)


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `count` with its noun, such as "1,200 cases". `plural` defaults to `singular` + s."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_list(items: list[str]) -> str:
    """Return `items` in the form "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_p_value(p_value: float) -> str:
    """Return `p_value` to two significant digits, in scientific notation below 0.001."""
    if not is_present(p_value):
        return MISSING_VALUE
    return f"{p_value:.2g}" if p_value >= 0.000995 else f"{p_value:.1e}".replace("e-0", "e-")


def format_measurement(value: float) -> str:
    """Return `value`, whose unit is arbitrary, with at least three significant digits."""
    if not 1e-3 <= abs(value) < 1e6:
        return f"{value:.3g}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def format_coefficient(value: float, standard_error: float) -> str:
    """Return `value` with two decimals, or more if `standard_error` would round to 0."""
    if standard_error > 0 and (decimal_count := 1 - math.floor(math.log10(standard_error))) > 3:
        return f"{value:.{decimal_count}f}" if decimal_count < 7 else f"{value:.1e}"
    return f"{value:.2f}"


def format_combination(row: TableRow) -> str:
    """Return the variant IDs of `row` in the form "rs1 × rs2"."""
    return replace_control_characters(" × ".join(get_variant_ids(row)))
