"""The column schema of the result tables, and their TSV serialization.

Equal tables serialize to equal bytes, and no field is evaluated as a spreadsheet formula.
"""

import re
from enum import Enum, auto
from pathlib import Path
from typing import Any

import pandas as pd

from amdr_dask.storage import write_atomic

MISSING_VALUE = "NA"

TableRow = dict[Any, Any]
"""One element of `DataFrame.to_dict("records")`."""


class ColumnType(Enum):
    """The parsing rule of a column. Unless stated otherwise, `NA` is a missing value."""

    IDENTIFIER = auto()
    """Text that is never missing, because `NA` is a valid sample or variant ID."""
    COMBINATION_MEMBER = auto()
    """Text that is missing only if the column's number exceeds the row's `order`."""
    TEXT = auto()
    INTEGER = auto()
    FLOAT = auto()


_COLUMN_NAMES_BY_TYPE = {
    ColumnType.IDENTIFIER: ("sample_id", "variant", "level"),
    ColumnType.TEXT: ("reason", "flags"),
    ColumnType.INTEGER: (
        *("order", "rank", "n", "cases", "controls", "distance", "consistency", "signal"),
        *("status", "local", "significant", "in_score", "best", "high_risk"),
        *("event", "events", "at_risk", "group"),
    ),
    ColumnType.FLOAT: (
        *("chi2", "odds_ratio", "relative_risk", "balanced_accuracy", "r2"),
        *("por", "por_low", "por_high", "prr", "prr_low", "prr_high"),
        *("pchi", "pchi_low", "pchi_high"),
        *("p", "p_joint", "p_interaction", "p_gain", "p_perm", "p_fwer", "p_overall"),
        *("p_additive", "beta", "se", "p_raw", "mean_difference", "hazard_ratio"),
        *("training_z", "testing_z", "z"),
        *("phenotype", "predicted", "mean", "time", "survival", "expected_events"),
        *("score_min", "score_max"),
        *("q", "q_score", "training_accuracy", "testing_accuracy", "score", "score_cv"),
        *("probability", "fold_risk", "weight", "expected", "observed"),
        *("false_positive_rate", "true_positive_rate", "apparent", "cv"),
    ),
}
COLUMN_TYPES = {
    name: column_type for column_type, names in _COLUMN_NAMES_BY_TYPE.items() for name in names
}
PER_VARIANT_COLUMN_TYPES = {
    "variant": ColumnType.COMBINATION_MEMBER,
    "genotype": ColumnType.COMBINATION_MEMBER,
    "chrom": ColumnType.TEXT,
    "gene": ColumnType.TEXT,
    "pos": ColumnType.INTEGER,
    "allele": ColumnType.TEXT,
    "maf": ColumnType.FLOAT,
}
"""The types of the columns `<prefix>_1` to `<prefix>_<order>`, by prefix."""

# Existing leading apostrophes match too, so that parsing can remove exactly one.
_FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
# The csv module does not quote a lone carriage return, at which a spreadsheet starts a row.
_QUOTED_CHARACTER_PATTERN = re.compile('["\t\r\n]')


def get_column_type(name: str) -> ColumnType | None:
    """Return the declared type of column `name`, or None if the schema does not declare it."""
    prefix, _, suffix = name.rpartition("_")
    return PER_VARIANT_COLUMN_TYPES.get(prefix) if suffix.isdecimal() else COLUMN_TYPES.get(name)


def get_variant_ids(row: TableRow) -> list[str]:
    """Return the values of `variant_1` to `variant_<order>` in `row`."""
    return [str(row[f"variant_{i}"]) for i in range(1, row["order"] + 1)]


def sort_significant_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the significant rows of `table` by ascending p-value, with the local rows last."""
    return table[table["significant"] == 1].sort_values(["local", "p"], kind="stable")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path` as TSV, with six significant digits for floats."""
    columns = ([str(name), *_format_column(column)] for name, column in table.items())
    write_atomic(path, "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)))


def read_table(path: Path) -> pd.DataFrame:
    """Read the TSV file `path`. An undeclared column is float if it is numeric, and else text."""
    table = pd.read_csv(path, sep="\t", dtype=str, na_filter=False)
    for name in table.columns:
        column_type = get_column_type(name)
        fields = table[name]
        if column_type is ColumnType.COMBINATION_MEMBER:
            fields = fields.mask(table["order"].astype(int) < int(name.rpartition("_")[2]))
        elif column_type is not ColumnType.IDENTIFIER:
            fields = fields.mask(fields == MISSING_VALUE)
        table[name] = _parse_column(fields, column_type or _infer_column_type(fields))
    return table


def _format_column(column: pd.Series) -> list[str]:
    entries = zip(column.tolist(), column.isna().tolist(), strict=True)
    if column.dtype.kind == "f":
        # Adding 0.0 converts -0.0 to 0.0.
        return [
            MISSING_VALUE if is_missing else f"{value + 0.0:.6g}" for value, is_missing in entries
        ]
    return [MISSING_VALUE if is_missing else _format_value(value) for value, is_missing in entries]


def _format_value(value: object) -> str:
    if isinstance(value, str):
        text = "'" + value if _FORMULA_PATTERN.match(value) else value
        needs_quotes = _QUOTED_CHARACTER_PATTERN.search(text)
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text
    return f"{value:.6g}" if isinstance(value, float) else f"{value:d}"


def _infer_column_type(fields: pd.Series) -> ColumnType:
    is_numeric = pd.to_numeric(fields, errors="coerce").count() == fields.count()
    return ColumnType.FLOAT if is_numeric else ColumnType.TEXT


def _parse_column(fields: pd.Series, column_type: ColumnType) -> pd.Series:
    if column_type is ColumnType.FLOAT:
        return fields.astype(float)
    if column_type is ColumnType.INTEGER:
        numbers = pd.to_numeric(fields)
        return numbers.astype("Int64" if numbers.hasnans else "int64")
    return fields.map(_unescape_formula, na_action="ignore")


def _unescape_formula(text: str) -> str:
    return text.removeprefix("'") if _FORMULA_PATTERN.match(text) else text
