"""Reader for delimited text files and workbooks, with delimiter and header detection."""

import csv
import gzip
import io
import logging
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from amdr_dask.errors import InputError

logger = logging.getLogger(__name__)

NumberedRow = tuple[int, list[str]]
"""A 1-based line number and the cells of that line."""

MISSING_VALUE_TOKENS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?", "-", "--"}
)
SAMPLE_ID_COLUMN_NAMES = (
    *("iid", "sampleid", "id", "sample", "subjectid", "subject", "individualid", "individual"),
    *("participantid", "participant", "patientid", "patient", "personid", "person", "eid"),
)
FAMILY_ID_COLUMN_NAMES = ("fid", "familyid", "famid")
ID_COLUMN_NAMES = frozenset({*SAMPLE_ID_COLUMN_NAMES, *FAMILY_ID_COLUMN_NAMES})
# Names such as "sample" or "patient" can also occur in a title or as a value.
_UNAMBIGUOUS_ID_COLUMN_NAMES = frozenset(name for name in ID_COLUMN_NAMES if name.endswith("id"))

_ENCODING_PREFIX_SIZE = 2**24  # bytes read to detect the encoding
_DETECTION_ROW_COUNT = 30  # rows read to detect the delimiter and the header
_TAIL_ROW_COUNT = 9  # final rows of that prefix, which are assumed to be data rows
_WHITESPACE_DELIMITER = " "
_COMMENT_PREFIXES = "##", "# ", "sep=", '"sep='


@dataclass(frozen=True)
class TextTable:
    """A table without its title lines.

    `first_row` is either a header or a data row. `rows` yields the remaining rows, each with
    `len(first_row)` cells.
    """

    first_line_number: int
    first_row: list[str]
    rows: Iterator[NumberedRow]


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case without punctuation: "#IID" becomes "iid"."""
    return re.sub(r"[\W_]", "", name.lower())


def is_row_number_column(name: str, cells: Iterable[str]) -> bool:
    """Return whether the column is the unnamed row index that R and pandas write."""
    values = list(cells)
    return name in ("", "Unnamed: 0") and any(
        values == [str(start + offset) for offset in range(len(values))] for start in (0, 1)
    )


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert decoding, I/O and decompression errors to an `InputError` that names `path`."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text: it contains the byte {error.object[error.start]:#x}. "
            'Save it as UTF-8 (in Excel, as "CSV UTF-8" or .xlsx).'
        ) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path} cannot be read: {cause}. Check the path, and that the file is not truncated."
        ) from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open `path` as UTF-8, UTF-16 or cp1252 text, decompressing it if it is .gz or .bgz."""
    open_file = gzip.open if Path(path).suffix.lower() in (".gz", ".bgz") else open
    with translate_read_errors(path), open_file(path, "rb") as file:
        encoding = _detect_encoding(file.read(_ENCODING_PREFIX_SIZE), path)
        file.seek(0)
        yield io.TextIOWrapper(cast(BinaryIO, file), encoding)


def read_rows(path: Path, delimiter: str | None = None) -> Iterator[NumberedRow]:
    """Yield the non-blank rows of `path`, detecting the delimiter if `delimiter` is None.

    Cells retain trailing whitespace.
    """
    rows = _read_workbook_rows(path) if _is_workbook(path) else _read_text_rows(path, delimiter)
    return ((line_number, cells) for line_number, cells in rows if any(map(str.strip, cells)))


def is_empty_list(path: Path) -> bool:
    """Return whether `path` has no rows, or only a header of ID columns.

    Quality control tools write such a file when they exclude nothing.
    """
    rows = [cells for _, cells in islice(read_rows(path), 2)]
    column_names = set(map(normalize_column_name, chain(*rows)))
    return len(rows) < 2 and column_names <= {*ID_COLUMN_NAMES, "sid"}


def read_table(path: Path) -> TextTable:
    """Return the table in `path`, skipping any title lines above it."""
    rows = read_rows(path)
    prefix_rows = list(islice(rows, _DETECTION_ROW_COUNT))
    if not prefix_rows:
        raise InputError(f"{path} is empty. Check that the path is correct.")
    first_index = _find_first_table_row(prefix_rows)
    line_number, raw_cells = prefix_rows[first_index]
    first_row = [cell.strip() for cell in raw_cells[: _compute_row_width(raw_cells)]]
    body_rows = prefix_rows[first_index + 1 :]
    max_width = max((_compute_row_width(cells) for _, cells in body_rows), default=0)
    width = len(first_row)
    if max_width == width + 1 and all(len(cells) > width for _, cells in body_rows):
        is_last_column_unnamed = len(raw_cells) > width
        # R's write.table writes no column name for the row names.
        first_row = [*first_row, ""] if is_last_column_unnamed else ["", *first_row]
    return TextTable(
        line_number, first_row, _enforce_row_width(chain(body_rows, rows), len(first_row), path)
    )


def _detect_encoding(prefix: bytes, path: Path) -> str:
    """Return the first of UTF-8, UTF-16 (with a BOM) and cp1252 that decodes `prefix`."""
    from charset_normalizer import from_bytes

    if len(prefix) == _ENCODING_PREFIX_SIZE:
        prefix = prefix.rstrip(bytes(range(0x80, 0x100)))  # The last character can be incomplete.
    # A one-byte chunk disables the statistics of prose, which misclassify tables of codes.
    match = from_bytes(
        prefix,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(f"{path} is not UTF-8, UTF-16 or cp1252 text. Save it as UTF-8.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _split_lines(lines: Iterable[str], delimiter: str) -> Iterator[NumberedRow]:
    if delimiter == _WHITESPACE_DELIMITER:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the first of tab, ";", "," and "|" that splits a majority of the final `lines`.

    A `sep=` declaration takes precedence, and the fallback is whitespace.
    """
    if lines and (declaration := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):
        return declaration[1]
    lines = [line for line in lines if line.strip() and not line.startswith(_COMMENT_PREFIXES)]
    for delimiter in "\t;,|":
        if not any(delimiter in line for line in lines):
            continue
        rows = [cells for _, cells in _split_lines(lines, delimiter)]
        tail_rows = rows[-_TAIL_ROW_COUNT:]
        if 2 * sum(len(cells) > 1 for cells in tail_rows) <= len(tail_rows):
            continue
        # PLINK files can mix tabs with spaces, and a comma can be a decimal separator.
        is_ambiguous = len(rows[0]) == 1 or (delimiter == "\t" and all(map(all, rows)))
        has_inner_spaces = any(" " in cell.strip() for cell in rows[0])
        if is_ambiguous and has_inner_spaces and _is_whitespace_delimited(lines):
            break
        return delimiter
    return _WHITESPACE_DELIMITER


def _is_whitespace_delimited(lines: list[str]) -> bool:
    return len({len(cells) for _, cells in _split_lines(lines, _WHITESPACE_DELIMITER)}) == 1


def _read_text_rows(path: Path, delimiter: str | None) -> Iterator[NumberedRow]:
    with open_text(path) as file:
        prefix_lines = list(islice(file, _DETECTION_ROW_COUNT))
        if any("\0" in line for line in prefix_lines):
            raise InputError(f"{path} is not UTF-8 text: it contains zero bytes. Save it as UTF-8.")
        lines = (
            "" if line.startswith(_COMMENT_PREFIXES) else line for line in chain(prefix_lines, file)
        )
        yield from _split_lines(lines, delimiter or _detect_delimiter(prefix_lines))


def _is_workbook(path: Path) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files are not supported. Save it as .xlsx or as CSV.")
    return suffix in (".xlsx", ".xlsm")


def _has_table(sheet: Any) -> bool:
    """Return whether `sheet` has three or more multi-cell rows, unlike a notes or title sheet."""
    rows = islice(sheet.values, _DETECTION_ROW_COUNT)
    return sum(sum(value is not None for value in row) > 1 for row in rows) > 2


def _read_workbook_rows(path: Path) -> Iterator[NumberedRow]:
    import openpyxl

    with translate_read_errors(path), open(path, "rb") as file:
        try:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        except KeyError:
            raise InputError(f"{path} is not an Excel workbook. Save it as .xlsx again.") from None
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers record incorrect dimensions
        table_sheets = [
            sheet for sheet in sheets if sheet.sheet_state == "visible" and _has_table(sheet)
        ] or sheets[:1]
        if len(table_sheets) > 1:
            logger.warning(
                f"{path} has multiple sheets, and only {table_sheets[0].title!r} is read"
            )
        width = 0
        for line_number, values in enumerate(table_sheets[0].values, 1):
            # A workbook omits trailing blank cells, and a header wider than the data is a title.
            width = max(width, len(values))
            cells = ["" if value is None else str(value) for value in values]
            yield line_number, cells + [""] * (width - len(cells))


def _compute_row_width(cells: list[str]) -> int:
    """Return the number of `cells`, excluding trailing blank cells."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _has_data_value(cells: list[str]) -> bool:
    """Return whether any of `cells` is a number or a missing-value token."""
    return any(
        cell.lower() in MISSING_VALUE_TOKENS or re.fullmatch(r"[-\d.,]+", cell) for cell in cells
    )


def _has_id_column_name(cells: list[str]) -> bool:
    return not _UNAMBIGUOUS_ID_COLUMN_NAMES.isdisjoint(map(normalize_column_name, cells[:3]))


def _find_first_table_row(prefix_rows: list[NumberedRow]) -> int:
    """Return the index of the first of `prefix_rows` whose width matches the modal row width."""
    line_numbers = [line_number for line_number, _ in prefix_rows]
    rows = [cells for _, cells in prefix_rows]
    widths = [_compute_row_width(cells) for cells in rows]
    value_counts = [sum(map(bool, map(str.strip, cells))) for cells in rows]
    modal_width = Counter(reversed(widths)).most_common(1)[0][0]
    min_value_count = max(modal_width / 2, min(modal_width, 2))
    max_width = max(map(len, rows[-_TAIL_ROW_COUNT:]))
    candidate_indices = [
        index
        for index, cells in enumerate(rows)
        if widths[index] <= max_width
        and (
            (widths[index] >= modal_width - 1 and value_counts[index] >= min_value_count)
            or (modal_width == widths[index] == 2 and not cells[0])
        )
    ] or [0]
    for index in candidate_indices[:4]:
        if _has_id_column_name(rows[index]):
            return index
    index = candidate_indices[0]
    # A title can have as many cells as the table has columns.
    precedes_blank_line = (
        len(rows) > index + 2 and line_numbers[index + 1] > line_numbers[index] + 1
    )
    if (
        precedes_blank_line
        and not _has_data_value(rows[index + 1])
        and all(map(_has_data_value, rows[index + 2 :]))
    ):
        return index + 1
    # A header with a slightly incorrect column count is not a title. Selecting it makes the width
    # check reject the data rows.
    if (
        index
        and modal_width >= 8
        and abs(value_counts[index - 1] - modal_width) <= modal_width // 4
    ):
        return index - 1
    return index


def _enforce_row_width(
    rows: Iterable[NumberedRow], width: int, path: Path
) -> Iterator[NumberedRow]:
    """Yield `rows` with exactly `width` cells. Only workbook rows may omit trailing cells."""
    allows_padding = _is_workbook(path)
    for line_number, cells in rows:
        if len(cells) != width:
            row_width = _compute_row_width(cells)
            if row_width > width or (len(cells) < width and not allows_padding):
                raise InputError(
                    f"{path}, line {line_number}: {row_width:,} values, starting with "
                    f"{cells[0][:40]!r}, but the first row has {width:,}. Provide a value for "
                    "each column (NA if missing), and remove any notes below the table."
                )
            cells = cells[:width] + [""] * (width - len(cells))
        yield line_number, cells
