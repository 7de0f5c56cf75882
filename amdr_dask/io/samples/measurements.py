"""Parsing of a text column as a quantitative phenotype or as survival times."""

import logging
import re

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array
from amdr_dask.errors import InputError
from amdr_dask.io.samples.columns import MetadataColumn
from amdr_dask.io.samples.numbers import (
    MAX_NUMERIC_LEVELS,
    PLINK_MISSING_VALUE,
    find_missing_value_codes,
    find_outlying_values,
    is_plausible_minus_nine,
    locate_first_cell,
    reject_codes,
    remove_separators,
    select_present_cells,
)
from amdr_dask.io.samples.phenotypes import normalize_value

logger = logging.getLogger(__name__)

# A number in any locale, with an optional currency sign or unit.
_NUMBER_PATTERN = re.compile(r"[-+]?[$€£]?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?(?:[^\d.,'’\s]\D*\d?)?")
_DATE_PATTERN = r"\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}(?:[ T]\d.*)?"
_COMPACT_DATE_PATTERN = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?"
_DATE_NAME_PATTERN = re.compile(r"(?<![A-Za-z])(date|DATE)(?![a-z])|Date(?![a-z])")
_DURATION_REMEDY = "Provide the time from the start of follow-up, as a number"
_NEIGHBOR_STEP_COUNT = 2  # on each side of -9, in units of the resolution of the column
_MAX_NEIGHBOR_RATIO = 1.25  # of the expected count of -9 to the mean count of those values
_RANK_REMEDY = "If all are measurements, replace the column with its ranks."


def has_many_numbers(cells: pd.Series) -> bool:
    """Return whether `cells` has over `MAX_NUMERIC_LEVELS` distinct numbers, even with units."""
    numbers = set()
    for value in filter(_NUMBER_PATTERN.fullmatch, map(normalize_value, cells.unique())):
        numbers.add(value)
        if len(numbers) > MAX_NUMERIC_LEVELS:
            return True
    return False


def parse_measurements(column: MetadataColumn) -> Float64Array:
    """Return the quantitative phenotype in each row of `column`, or NaN if it is missing."""
    cells = select_present_cells(column.cells)
    numbers = _convert_to_finite_numbers(cells, column)
    numbers = _remove_plink_missing_values(numbers, cells, column)
    _check_variation(numbers, column, "A quantitative phenotype")
    codes = find_missing_value_codes(numbers)
    if ((numbers < 0) & (numbers % 1 != 0)).any():
        # Adjacent to negative fractions, a frequent -1 is a lower limit of the measurement.
        codes = [code for code in codes if not _is_lower_limit(code, numbers)]
    if not codes and numbers.nunique() > MAX_NUMERIC_LEVELS:
        codes = find_outlying_values(numbers)
    reject_codes(codes, numbers, column.source_location, _RANK_REMEDY)
    logger.info(f"{column.source_location} is quantitative, with {len(numbers):,} values")
    return numbers.reindex(column.cells.index).to_numpy()


def parse_times(column: MetadataColumn) -> Float64Array:
    """Return the survival time in each row of `column`, or NaN if it is missing. 0 is a time."""
    cells = select_present_cells(column.cells)
    _reject_dates(cells, column)
    times = _convert_to_finite_numbers(cells, column)
    times = times[times != PLINK_MISSING_VALUE]
    if (times < 0).any():
        negative_cells = cells[times.index[times < 0]]
        raise InputError(
            f"{locate_first_cell(negative_cells, column.source_location)} is a negative survival "
            "time. Correct the value, or write NA if it is missing."
        )
    _check_variation(times, column, "The --survival-time column")
    reject_codes(find_missing_value_codes(times), times, column.source_location, _RANK_REMEDY)
    if zero_count := (times == 0).sum():
        logger.info(f"{column.source_location}: {zero_count:,} times are 0, and are retained")
    return times.reindex(column.cells.index).to_numpy()


def _convert_to_finite_numbers(cells: pd.Series, column: MetadataColumn) -> pd.Series:
    texts = remove_separators(cells, column.source_location, column.metadata.decimal_separator)
    invalid_cells = cells[~np.isfinite(pd.to_numeric(texts, errors="coerce").astype(float))]
    if invalid_cells.empty:
        return texts.map(float).astype(float)  # `to_numeric` does not round correctly
    remedy = "Write a number without a unit, or NA if it is missing."
    if invalid_cells.iloc[0].startswith(("<", ">", "≤", "≥")):
        remedy = "Replace each value beyond a detection limit with one number, such as the limit."
    raise InputError(
        f"{locate_first_cell(invalid_cells, column.source_location)} is not a finite number "
        f"({len(invalid_cells):,} of {len(cells):,} values are not). {remedy}"
    )


def _remove_plink_missing_values(
    numbers: pd.Series, cells: pd.Series, column: MetadataColumn
) -> pd.Series:
    """Return `numbers` without -9 if it cannot be a measurement. Raise `InputError` if ambiguous.

    "-9.0" is a measurement only if the adjacent values are about as frequent, because a program
    that writes floats also writes the code in that form.
    """
    code_mask = numbers == PLINK_MISSING_VALUE
    other_numbers = numbers[~code_mask]
    if not code_mask.any() or column.is_plink_file or (other_numbers >= 0).all():
        return other_numbers
    is_ordinary = _is_ordinary_minus_nine(int(code_mask.sum()), other_numbers)
    ambiguous_cells = cells[code_mask]
    if is_ordinary:
        ambiguous_cells = ambiguous_cells[~ambiguous_cells.str.contains("[.,]")]
    if ambiguous_cells.empty:
        return numbers
    raise InputError(
        f"{locate_first_cell(ambiguous_cells, column.source_location)} ({len(ambiguous_cells):,} "
        "samples) could be a measurement or PLINK's missing-value code, because other values are "
        "negative. Write NA if it is missing, and "
        f"{'-9.0' if is_ordinary else '-9.0001'} if it is a measurement."
    )


def _is_ordinary_minus_nine(count: int, other_numbers: pd.Series) -> bool:
    """Return whether the values adjacent to -9 at the column's resolution occur `count` times too.

    The tolerance is one Poisson standard deviation.
    """
    levels = np.unique(other_numbers.round(6))
    if len(levels) < 2 or not is_plausible_minus_nine(count, other_numbers):
        return False
    step_counts = (other_numbers - PLINK_MISSING_VALUE).abs() / np.diff(levels).min()
    neighbor_mask = step_counts.round(2).isin(range(1, _NEIGHBOR_STEP_COUNT + 1))
    mean_count = neighbor_mask.sum() / (2 * _NEIGHBOR_STEP_COUNT)
    return bool(mean_count >= 1 and count <= _MAX_NEIGHBOR_RATIO * mean_count + mean_count**0.5)


def _is_lower_limit(code: float, numbers: pd.Series) -> bool:
    """Return whether `code` is a small negative integer within 0.5 of the greater `numbers`."""
    return bool(PLINK_MISSING_VALUE < code < 0 and numbers[numbers > code].min() - code < 0.5)


def _check_variation(numbers: pd.Series, column: MetadataColumn, label: str) -> None:
    if numbers.nunique() > 1:
        return
    problem = f"has only the value {numbers.iloc[0]:.15g}" if len(numbers) else "has no values"
    raise InputError(
        f"{column.source_location} {problem}. {label} must vary between samples: check the "
        "column, or select another."
    )


def _reject_dates(cells: pd.Series, column: MetadataColumn) -> None:
    date_mask = cells.str.fullmatch(_COMPACT_DATE_PATTERN)
    if 2 * date_mask.sum() <= len(cells):
        date_mask = cells.str.fullmatch(_DATE_PATTERN)
    if date_mask.any():
        location = locate_first_cell(cells[date_mask], column.source_location)
        raise InputError(f"{location} is a date. {_DURATION_REMEDY}.")
    if _DATE_NAME_PATTERN.search(column.name) and len(cells):
        raise InputError(
            f"{locate_first_cell(cells, column.source_location)} could be the serial number of a "
            f"date. {_DURATION_REMEDY}, in a column whose name does not contain 'date'."
        )
