"""Encoding of a text column as the event indicator of a survival phenotype."""

import logging
import re

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import normalize_column_name
from amdr_dask.io.samples.columns import MetadataColumn
from amdr_dask.io.samples.phenotypes import (
    check_named_values,
    count_values,
    format_value_counts,
    has_plink_encoding,
    normalize_value,
    normalize_values,
)

logger = logging.getLogger(__name__)

EVENT_COLUMN_NAMES = frozenset({"event", "dead", "death", "died", "relapse", "vitalstatus"})
# The event value and the censoring value of a column whose name states what is true.
_BOOLEAN_ENCODINGS = (("1", "0"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"))
_EVENT_LABELS = frozenset(
    {"event", "dead", "death", "died", "deceased", "1:deceased", "relapse", "relapsed", "failure"}
    | {"failed", "case", "affected"}
)
_CENSORING_LABELS = frozenset(
    {"censored", "censor", "alive", "living", "0:living", "no event", "control", "unaffected"}
)
_INVERTED_NAME_PATTERN = re.compile(r"censor|cnsr|^cens|cens$|alive|living|survive|survivor|free$")


def encode_events(column: MetadataColumn, case: str | None, control: str | None) -> Float64Array:
    """Return 1 for each event in `column`, 0 for each censored row, and otherwise NaN.

    `case` and `control` are the values of --case (the event) and --control (censoring).
    """
    values = normalize_values(column.cells)
    case, control = (None if value is None else normalize_value(value) for value in (case, control))
    value_counts = count_values(values)
    if (
        column.is_plink_file
        and "0" not in (case, control)
        and has_plink_encoding(value_counts, True)
    ):
        value_counts = value_counts.drop("0")
    check_named_values(value_counts, case, control, column.source_location)
    if case is None or control is None:
        case = _resolve_event_value(value_counts, case, control, column)
        control = next((value for value in value_counts.index if value != case), None)
    elif len(other_counts := value_counts.drop([case, control])):
        raise InputError(
            f"{column.source_location} has {format_value_counts(other_counts)} besides --case "
            f"{case} and --control {control}, and excluding competing events biases the hazards. "
            f"Recode them as censored ({control}), or write NA to exclude those samples "
            "explicitly."
        )
    events = np.select([values == case, values == control], [1, 0], np.nan)
    logger.info(
        f"{column.source_location}: {case!r} is an event ({(events == 1).sum():,} samples), "
        f"{(events == 0).sum():,} are censored, and {np.isnan(events).sum():,} are missing"
    )
    return events


def _resolve_event_value(
    value_counts: pd.Series, case: str | None, control: str | None, column: MetadataColumn
) -> str:
    """Return the value that denotes an event, if at most one of `case` and `control` is set."""
    unique_values = set(value_counts.index)
    description = f"{column.source_location} has {format_value_counts(value_counts) or 'no values'}"
    if len(unique_values) > 2:
        raise InputError(
            f"{description}: {len(unique_values):,} values, but the event indicator of "
            "--survival-time must be binary. Recode it as 1 for the event and 0 for censoring or "
            "a competing event, or select the indicator with --pheno-name."
        )
    if case is not None:
        return case
    if control is not None and len(unique_values) == 2:
        return (unique_values - {control}).pop()
    event_values = _infer_event_values(unique_values, column)
    if control is not None or event_values == set():
        raise InputError(
            f"{description}, and no event. Check the column, or specify the event value with "
            "--case."
        )
    if event_values is None:
        hint = " In R's survival package, it is 2." if unique_values == {"1", "2"} else ""
        if _has_inverted_name(column):
            hint = " The column name suggests that 1 or yes denotes censoring."
        raise InputError(
            f"{description}, and a value could denote either the event or censoring. Specify the "
            f"event value with --case.{hint}"
        )
    return event_values.pop()


def _infer_event_values(unique_values: set[str], column: MetadataColumn) -> set[str] | None:
    """Return the one or none of `unique_values` that denotes an event, or None if ambiguous."""
    if not _has_inverted_name(column):
        plink_encodings = [("2", "1")] if column.is_plink_file else []
        for encoding in (*plink_encodings, *_BOOLEAN_ENCODINGS):
            if unique_values <= set(encoding):
                return unique_values & {encoding[0]}
    event_values = unique_values - _CENSORING_LABELS
    return event_values if len(event_values) <= 1 and event_values <= _EVENT_LABELS else None


def _has_inverted_name(column: MetadataColumn) -> bool:
    """Return whether the name of `column`, such as `censored`, states the absence of the event."""
    return bool(_INVERTED_NAME_PATTERN.search(normalize_column_name(column.name)))
