"""Detection of the phenotype column, and encoding of its values as case status."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int8Array
from amdr_dask.errors import InputError
from amdr_dask.io.delimited_text import MISSING_VALUE_TOKENS, normalize_column_name
from amdr_dask.io.identifiers import format_examples
from amdr_dask.stats.phenotype import MISSING_CASE_STATUS

logger = logging.getLogger(__name__)

PHENOTYPE_COLUMN_NAMES = frozenset(
    {"class", "status", "target", "phenotype", "pheno", "pheno1", "casecontrol", "casestatus"}
    | {"cc", "y", "case", "outcome", "affected", "affection", "affectionstatus", "disease"}
    | {"diseasestatus", "trait", "label"}
)
PEDIGREE_COLUMN_NAMES = frozenset({"sex", "gender", "pat", "mat", "paternalid", "maternalid"})
_CASE_CONTROL_ENCODINGS = (
    *(("1", "0"), ("2", "1"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n")),
    *(("case", "control"), ("cases", "controls"), ("affected", "unaffected")),
)
_PLINK_PHENOTYPE_VALUES = frozenset({"0", "1", "2"})  # missing, control, case
_MAX_UNKNOWN_FRACTION = 0.02  # of 0 in a 0/1/2 column that is decoded as PLINK's encoding
_MAX_PLINK_UNKNOWN_FRACTION = 0.15  # the same limit in a file format that specifies that encoding


def normalize_value(value: object) -> str:
    """Return the canonical form of `value`: "1.0" is "1", "Case" is "case", missing is ""."""
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold().replace("−", "-")
    if integer_match := re.fullmatch(r"\+?(-?\d+)([.,]0*)?", text):
        text = integer_match[1]
    elif re.fullmatch(r"[+-]?\d(\.\d*)?e([+-]\d\d?|0+)", text):  # not a label such as 1E5
        text = f"{float(text):.15g}"
    return "" if text in MISSING_VALUE_TOKENS or text == "-9" else text


def normalize_values(cells: pd.Series) -> pd.Series:
    """Return `normalize_value` of each of `cells`."""
    return cells.map({cell: normalize_value(cell) for cell in cells.unique()})


def is_phenotype_column_name(name: str) -> bool:
    """Return whether `name` is a conventional name for a phenotype column."""
    return normalize_column_name(name) in PHENOTYPE_COLUMN_NAMES


def is_binary_column(cells: pd.Series) -> bool:
    """Return whether `cells` has two distinct non-missing values, or PLINK's 0, 1 and 2."""
    unique_values = set(map(normalize_value, cells.unique())) - {""}
    return len(unique_values) == 2 or unique_values == _PLINK_PHENOTYPE_VALUES


def format_selection_remedy(has_pheno_file: bool) -> str:
    """Return the sentence on how to select the phenotype. It omits --pheno if that is set."""
    alternative = "" if has_pheno_file else ", or provide a file with --pheno"
    return f"Select the phenotype column with --pheno-name{alternative}."


def find_phenotype_column(
    columns: pd.DataFrame,
    excluded_names: Iterable[str],
    origin: str,
    conventional_names: frozenset[str],
    *,
    has_preferred_type: Callable[[pd.Series], bool] | None,
    has_pheno_file: bool,
) -> str:
    """Return the name of the only one of `columns` that can be the phenotype.

    Pedigree columns and `excluded_names` are not eligible. `conventional_names` take precedence.
    A remaining tie is resolved in favor of the only column that satisfies `has_preferred_type`.
    """
    excluded_names = set(excluded_names)
    eligible_names = [
        name
        for name in columns
        if name not in excluded_names and normalize_column_name(name) not in PEDIGREE_COLUMN_NAMES
    ]
    if not eligible_names:
        raise InputError(
            f"{origin} has no phenotype column. {format_selection_remedy(has_pheno_file)}"
        )
    candidate_names = [
        name for name in eligible_names if normalize_column_name(name) in conventional_names
    ] or eligible_names
    preferred_names = [
        name for name in candidate_names if has_preferred_type and has_preferred_type(columns[name])
    ]
    for names in candidate_names, preferred_names:
        if len(names) == 1:
            return names[0]
    raise InputError(
        f"{origin}: the phenotype column is ambiguous; the candidates are "
        f"{format_examples(preferred_names or candidate_names, 20)}. "
        f"{format_selection_remedy(has_pheno_file)}"
    )


def count_values(values: pd.Series) -> pd.Series:
    """Return the count of each of the non-missing normalized `values`, in descending order."""
    value_counts = values[values != ""].value_counts().sort_index()
    return value_counts.sort_values(ascending=False, kind="stable")


def format_value_counts(value_counts: pd.Series) -> str:
    """Return the first of `value_counts`, for an error message."""
    return ", ".join(f"{value!r} ({count:,})" for value, count in value_counts.head(8).items())


def check_named_values(
    value_counts: pd.Series, case: str | None, control: str | None, source_location: str
) -> None:
    """Raise `InputError` if `case` or `control` is not in `value_counts`, or if they are equal."""
    for flag, value in ("--case", case), ("--control", control):
        if value is not None and value not in value_counts.index:
            raise InputError(
                f"{source_location} has no {value!r}, only "
                f"{format_value_counts(value_counts) or 'missing values'}. Correct {flag}."
            )
    if case is not None and case == control:
        raise InputError(f"--case and --control are both {case!r}. Specify different values.")


def encode_case_status(
    cells: pd.Series,
    case: str | None,
    control: str | None,
    source_location: str,
    *,
    is_plink_file: bool = False,
    has_pheno_file: bool = False,
) -> Int8Array:
    """Return 1 for each case in `cells`, 0 for each control, and otherwise `MISSING_CASE_STATUS`.

    `case` and `control` are the values of --case and --control. `cells` must be the complete
    column: a subset of a 0/1/2 column that contains no 2 would be decoded as 0/1. `is_plink_file`
    states that the file format defines 0 as missing.
    """
    values = normalize_values(cells)
    value_counts = count_values(values)
    case, control = (None if value is None else normalize_value(value) for value in (case, control))
    case, control = _resolve_case_control_values(
        value_counts, case, control, source_location, is_plink_file, has_pheno_file
    )
    case_status = np.select([values == case, values == control], [1, 0], MISSING_CASE_STATUS)
    logger.info(
        f"{source_location}: {case!r} is a case ({value_counts[case]:,} samples), {control!r} is "
        f"a control ({value_counts[control]:,}), and {(case_status < 0).sum():,} are missing"
    )
    return case_status.astype(np.int8)


def _resolve_case_control_values(
    value_counts: pd.Series,
    case: str | None,
    control: str | None,
    source_location: str,
    is_plink_file: bool,
    has_pheno_file: bool,
) -> tuple[str, str]:
    """Return the case value and the control value, inferring each that is None."""
    unique_values = set(value_counts.index)
    value_summary = format_value_counts(value_counts)
    check_named_values(value_counts, case, control, source_location)
    if case is not None and control is not None:
        return case, control
    if unique_values == _PLINK_PHENOTYPE_VALUES and "0" not in (case, control):
        _check_plink_encoding(value_counts, source_location, is_plink_file)
        unique_values.remove("0")
    remedy = format_selection_remedy(has_pheno_file)
    if not unique_values:
        raise InputError(f"{source_location} is missing for all samples. {remedy}")
    if len(unique_values) == 1:
        raise InputError(
            f"{source_location} has only one value, {value_summary}. The phenotype must vary "
            f"between samples. {remedy}"
        )
    if len(unique_values) > 2:
        raise InputError(
            f"{source_location} has {len(unique_values):,} values, such as {value_summary}. A "
            "case status must be binary: correct the column, or select two values with --case and "
            "--control. If the values are measurements, use --pheno-type quantitative."
        )
    if case is not None:
        return case, (unique_values - {case}).pop()
    if control is not None:
        return (unique_values - {control}).pop(), control
    for encoding in _CASE_CONTROL_ENCODINGS:
        if unique_values == set(encoding):
            return encoding
    raise InputError(
        f"{source_location} has the values {value_summary}. Specify the case value with --case."
    )


def has_plink_encoding(value_counts: pd.Series, is_plink_file: bool) -> bool:
    """Return whether the values are 0, 1 and 2, and 0 is rare enough to denote a missing value."""
    if set(value_counts.index) != _PLINK_PHENOTYPE_VALUES:
        return False
    max_fraction = _MAX_PLINK_UNKNOWN_FRACTION if is_plink_file else _MAX_UNKNOWN_FRACTION
    zero_count, one_count, two_count = value_counts[["0", "1", "2"]]
    return bool(zero_count < min(one_count, two_count, max_fraction * value_counts.sum()))


def _check_plink_encoding(
    value_counts: pd.Series, source_location: str, is_plink_file: bool
) -> None:
    """Raise `InputError` if 0 could be a control in a 0/1/2 column."""
    if not has_plink_encoding(value_counts, is_plink_file):
        zero_count, one_count, two_count = value_counts[["0", "1", "2"]]
        raise InputError(
            f"{source_location} has the values '0' ({zero_count:,}), '1' ({one_count:,}) and '2' "
            f"({two_count:,}), so 0 could be a control or a missing value. Specify --case 2 "
            "--control 1 for PLINK's encoding, or --case 1 --control 0 to exclude the samples "
            "with 2, or --pheno-type quantitative if the values are measurements."
        )
