"""Parsing of a text column as numbers, and detection of numeric missing-value codes."""

import re

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import MISSING_VALUE_TOKENS

MAX_NUMERIC_LEVELS = 10  # a numeric column with more distinct values can be continuous
PLINK_MISSING_VALUE = -9

_GROUP_SEPARATORS = " '’\u00a0\u202f"  # thousands separators that are never decimal separators
_MISSING_CODE_PATTERN = re.compile(r"-[1-8]|9[7-9](\.9+)?|(-|(?=\d{3}))([6-9])\3*[6-9](\.9+)?")
_DETECTION_SIZE = 100  # rows and columns read to detect the decimal separator
_MIN_SPIKE_RATIO = 5  # of the count of a value to the counts of the nearest other values
_NEIGHBOR_COUNT = 10
_MIN_OUTLIER_GAP = 3  # in ranges of the other values, for a value that resembles no code
_MAX_CODE_COUNT = 5  # distinct missing-value codes in one column
_MAX_SMOOTH_RATIO = 1.25  # of the count of an integer to the mean count of the adjacent ones
_GAP_THRESHOLD = 0.001  # p-value of the unobserved values above a negative integer
_SPIKE_THRESHOLD = 0.01  # p-value of a count that exceeds `_MAX_SMOOTH_RATIO`


def detect_decimal_separator(columns: pd.DataFrame) -> str | None:
    """Return "." or "," if it is the only unambiguous decimal separator in the first rows."""
    separators = {
        match[1] or match[2]
        for cell in set(columns.iloc[:_DETECTION_SIZE, :_DETECTION_SIZE].to_numpy().ravel())
        if (match := re.fullmatch(r"-?(?:\d+([.,])(?:\d\d?|\d{4,})|0([.,])\d+)", str(cell)))
    }
    return separators.pop() if len(separators) == 1 else None


def select_present_cells(cells: pd.Series) -> pd.Series:
    """Return `cells` without surrounding whitespace, and without the missing-value tokens."""
    cells = cells.str.strip()
    return cells[~cells.str.lower().isin(MISSING_VALUE_TOKENS)]


def parse_numbers(
    cells: pd.Series, source_location: str, decimal_separator: str | None
) -> pd.Series | None:
    """Return the non-missing `cells` as floats, or None if the column is not numeric.

    `decimal_separator` is that of the file. -9 becomes NaN unless it is within the range of the
    other values.
    """
    texts = remove_separators(cells, source_location, decimal_separator)
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    is_finite = np.isfinite(numbers)
    is_plink_missing = numbers == PLINK_MISSING_VALUE
    if not is_finite.all():
        invalid_cells = cells[~is_finite]
        if (
            numbers.nunique() > MAX_NUMERIC_LEVELS
            or 10 * len(invalid_cells) <= (~is_plink_missing).sum()
        ):
            raise InputError(
                f"{locate_first_cell(invalid_cells, source_location)} is not a finite number, but "
                "the column is numeric. Correct the value, or write NA if it is missing."
            )
        return None
    if not is_plink_missing.any():
        return numbers
    other_numbers = numbers[~is_plink_missing]
    if not _includes_minus_nine(other_numbers.unique()):
        return numbers.mask(is_plink_missing)
    integer_cells = cells[texts == "-9"]
    if not is_plausible_minus_nine(len(integer_cells), other_numbers):
        raise InputError(
            f"{locate_first_cell(integer_cells, source_location)} occurs {len(integer_cells):,} "
            "times, and could be a measurement or PLINK's missing-value code. Write NA if it is "
            "missing, and -9.0 if it is a measurement."
        )
    return numbers


def is_plausible_minus_nine(count: int, other_numbers: pd.Series) -> bool:
    """Return whether `count` measurements of -9 are consistent with `other_numbers`."""
    is_spike = _is_spike if (other_numbers % 1 != 0).any() else _is_integer_spike
    return _includes_minus_nine(other_numbers.unique()) and not is_spike(
        PLINK_MISSING_VALUE, count, other_numbers.value_counts().sort_index()
    )


def find_missing_value_codes(values: pd.Series) -> list[float]:
    """Return the suspected codes, such as -999 or 9999, among the measurements `values`."""
    value_counts = values.value_counts().sort_index()
    levels = value_counts.index.to_numpy()
    code_mask = np.round(levels, 3) == levels
    code_mask[code_mask] = [
        bool(_MISSING_CODE_PATTERN.fullmatch(f"{level:.15g}")) for level in levels[code_mask]
    ]
    suspect_levels = [
        level
        for level in levels[code_mask]
        if not code_mask.all() and _is_missing_code(level, value_counts, value_counts[~code_mask])
    ]
    return suspect_levels + _find_negative_codes(value_counts)


def find_outlying_values(values: pd.Series) -> list[float]:
    """Return the repeated values that are far outside the other measurements in `values`."""
    value_counts = values.value_counts().sort_index()
    for code_count in range(1, _MAX_CODE_COUNT + 1):
        for counts in value_counts, value_counts.iloc[::-1]:
            code_counts, other_levels = counts.iloc[:code_count], counts.index[code_count:]
            gap = abs(other_levels[0] - code_counts.index[-1])
            if code_counts.max() > 2 and gap > _MIN_OUTLIER_GAP * np.ptp(other_levels.to_numpy()):
                return code_counts.sort_values(ascending=False, kind="stable").index.tolist()
    return []


def reject_codes(codes: list[float], values: pd.Series, source_location: str, remedy: str) -> None:
    """Raise `InputError` if there are `codes`, which are suspected missing values of `values`."""
    if not codes:
        return
    descriptions = [
        f"{code:.15g} ({(values == code).sum():,} samples)" for code in dict.fromkeys(codes)
    ]
    other_values = values[~values.isin(codes)]
    raise InputError(
        f"{source_location}: {', '.join(descriptions)} may denote a missing value; the other "
        f"values range from {other_values.min():g} to {other_values.max():g}. Replace each "
        f"missing-value code with NA. {remedy}"
    )


def _find_negative_codes(value_counts: pd.Series) -> list[float]:
    """Return the negative integers that are inconsistent with the greater values.

    `value_counts` is sorted by value.
    """
    levels, counts = value_counts.index.to_numpy(), value_counts.to_numpy()
    negative_count = int((levels < 0).sum())
    has_few_negatives = negative_count <= _MAX_CODE_COUNT
    gap_p_value = 1.0
    for index in reversed(range(min(negative_count, _MAX_CODE_COUNT))):
        level, count, greater_levels = levels[index], counts[index], levels[index + 1 :]
        if level % 1 or len(greater_levels) < 2 or 2 * counts[: index + 1].sum() > counts.sum():
            continue
        gap, value_range = greater_levels[0] - level, np.ptp(greater_levels)
        # In a lower tail, `level` is at most as probable as each unobserved value in the gap.
        position_count = max(1, gap / np.median(np.diff(greater_levels[:_NEIGHBOR_COUNT])))
        if count > 2:
            gap_p_value *= position_count ** -float(count)
        is_isolated = count > 2 and gap_p_value < _GAP_THRESHOLD
        is_spike = (
            level != PLINK_MISSING_VALUE  # `parse_numbers` has tested it
            and not np.any(levels % 1)
            and _is_integer_spike(level, count, value_counts.drop(level))
        )
        if (
            (has_few_negatives and (is_isolated or is_spike))
            or (is_isolated and 2 * gap > value_range)
            or (greater_levels[0] >= 0 and gap > value_range)
        ):
            # Beside one code, a few other negative integers are also codes: -1 beside -3.
            codes = levels[: negative_count if has_few_negatives else index + 1]
            return codes[codes % 1 == 0].tolist()
    return []


def locate_first_cell(cells: pd.Series, source_location: str) -> str:
    """Return the location and the text of the first of `cells`, for an error message."""
    return f"{source_location}, {cells.index.name} {cells.index[0]}: {cells.iloc[0]!r}"


def remove_separators(
    cells: pd.Series, source_location: str, decimal_separator: str | None
) -> pd.Series:
    """Return `cells` with a decimal point and no thousands separator, if that is unambiguous."""

    def match_grouped(separators: str, group_count: str, fraction: str) -> pd.Series:
        pattern = rf"[+-]?[1-9]\d{{0,2}}(?:[{separators}]\d{{3}}){group_count}{fraction}"
        return cells.str.fullmatch(pattern)

    cells = cells.str.replace("−", "-")
    is_grouped = match_grouped(_GROUP_SEPARATORS, "+", r"(?:[.,]\d+)?")
    cells = cells.mask(
        is_grouped, cells[is_grouped].str.replace(f"[{_GROUP_SEPARATORS}]", "", regex=True)
    )
    for separator, other_separator in ",.", ".,":
        has_separator = cells.str.contains(separator, regex=False) & cells.str.fullmatch(
            r"[-+\d.,eE]+"
        )
        is_grouped = match_grouped(separator, "+", rf"(?:[{other_separator}]\d+)?")
        if not has_separator.any() or not is_grouped[has_separator].all():
            continue
        is_ambiguous = match_grouped(separator, "", "")
        if (is_grouped & ~is_ambiguous).any() or decimal_separator == other_separator:
            cells = cells.str.replace(separator, "", regex=False)
            break
        if _suggests_thousands(cells[has_separator], cells[~has_separator]) or (
            separator == "," and decimal_separator is None
        ):
            raise InputError(
                f"{locate_first_cell(cells[has_separator], source_location)} could have a decimal "
                "or thousands separator. Use a decimal point and no other separator."
            )
    return cells.str.replace(",", ".")


def _suggests_thousands(grouped_cells: pd.Series, other_cells: pd.Series) -> bool:
    """Return whether `other_cells` contradict a decimal separator in `grouped_cells` (1.250).

    They do if they have the other decimal separator, or a three-digit integer above those values.
    """
    if other_cells.str.fullmatch(r"-?\d+[.,]\d+").any():
        return True
    integers = pd.to_numeric(other_cells, errors="coerce").abs()
    max_decimal = grouped_cells.str.replace(",", ".").astype(float).max()
    return bool(integers.between(max(100, max_decimal), 998).any())


def _includes_minus_nine(levels: Float64Array) -> bool:
    """Return whether the distinct measurements `levels` extend to the vicinity of -9."""
    negative_levels = levels[levels < 0]
    has_only_codes = len(negative_levels) <= 3 and all(
        _MISSING_CODE_PATTERN.fullmatch(f"{level:.15g}") for level in negative_levels
    )
    return not has_only_codes and bool(((negative_levels <= -6) & (negative_levels > -77)).any())


def _compute_gap(level: float, sorted_levels: Float64Array) -> float:
    """Return the distance from `level` to the range of `sorted_levels`; 0 inside that range."""
    return max(sorted_levels[0] - level, level - sorted_levels[-1], 0)


def _is_spike(level: float, count: int, other_counts: pd.Series) -> bool:
    """Return whether `count` is much greater than the counts of the values nearest to `level`."""
    nearest_indices = np.argsort(np.abs(other_counts.index.to_numpy() - level))[:_NEIGHBOR_COUNT]
    return bool(count >= _MIN_SPIKE_RATIO * other_counts.iloc[nearest_indices].max())


def _is_integer_spike(level: float, count: int, other_counts: pd.Series) -> bool:
    """Return whether `count` significantly exceeds the counts of the integers adjacent to `level`.

    `other_counts` is sorted by value. Outside its range, the two inner neighbors are compared.
    """
    from scipy.special import bdtrc

    other_levels = other_counts.index.to_numpy()
    spacing = np.diff(np.union1d(other_levels, [level]))
    step = np.sort(spacing)[(len(spacing) - 1) // 2]
    offsets = np.rint((other_levels - level) / step)
    is_interior = other_levels[0] < level < other_levels[-1]
    neighbor_counts = other_counts[np.abs(offsets) <= (1 if is_interior else 2)].to_numpy()
    probability = _MAX_SMOOTH_RATIO / (_MAX_SMOOTH_RATIO + 2)
    return bool(
        count > neighbor_counts.max(initial=0)
        and bdtrc(count - 1, count + neighbor_counts.sum(), probability) < _SPIKE_THRESHOLD
    )


def _is_missing_code(level: float, value_counts: pd.Series, other_counts: pd.Series) -> bool:
    """Return whether `level`, which resembles a code, is implausible among `other_counts`."""
    other_levels, count = other_counts.index.to_numpy(), value_counts[level]
    gap = _compute_gap(level, other_levels)
    if level < -9 and other_levels[0] >= 0:
        return True
    # Small negative integers are ordinary values if they continue the sequence 1, 0, -1, -2.
    if -9 < level < 0 and level + 1 in value_counts.index:
        return False
    if gap > np.ptp(other_levels) * (0.5 if count > 2 else 2):
        return True
    return (gap > 0 or abs(level) > 100) and _is_spike(level, count, other_counts)
