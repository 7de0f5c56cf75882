"""Parsing of a text column as a continuous covariate, a categorical covariate or a factor."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import format_examples
from amdr_dask.io.samples.numbers import (
    MAX_NUMERIC_LEVELS,
    find_missing_value_codes,
    find_outlying_values,
    parse_numbers,
    reject_codes,
    select_present_cells,
)
from amdr_dask.io.samples.phenotypes import normalize_values
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

logger = logging.getLogger(__name__)

MAX_FACTOR_LEVELS = 3
_MAX_INFERRED_LEVELS = 1000  # of an integer column that is tested for lack of fit
_LACK_OF_FIT_THRESHOLD = 0.001
_CODE_REMEDY = (
    "If the values are categories, use --cat-covar-name. If all are measurements, replace the "
    "column with its ranks."
)


class FactorColumnError(InputError):
    """A column named by --factors does not exist or has an invalid number of levels."""


def parse_values(
    cells: pd.Series, source_location: str, decimal_separator: str | None, *, is_categorical: bool
) -> pd.Series:
    """Return `cells` as floats if they are numeric, and otherwise as strings; NaN if missing.

    With `is_categorical`, only a column of integers is numeric. Strings with the same normalized
    value are replaced by the lexicographically smallest.
    """
    labels = select_present_cells(cells)
    is_numeric = not is_categorical or labels.str.fullmatch(r"-?\d{1,15}(?:\.0)?").all()
    if (
        is_numeric
        and (numbers := parse_numbers(labels, source_location, decimal_separator)) is not None
    ):
        return numbers.reindex(cells.index)
    values = normalize_values(labels)
    labels = labels[values != ""].str.normalize("NFC")
    return labels.groupby(values[values != ""]).transform("min").reindex(cells.index)


def convert_to_covariate(
    values: pd.Series,
    source_location: str,
    phenotype: Phenotype | None,
    other_covariates: Sequence[pd.Series],
    *,
    is_categorical: bool = False,
) -> pd.Series:
    """Return `values` unchanged if they are continuous, and otherwise as a categorical.

    `phenotype`, if available, distinguishes integer category codes from measurements. A
    quantitative one is first adjusted for `other_covariates`, which have no missing values.
    """
    unique_count = values.nunique()
    if values.dtype.kind == "f" and unique_count > MAX_NUMERIC_LEVELS and not is_categorical:
        reject_codes(find_missing_value_codes(values), values, source_location, _CODE_REMEDY)
        if phenotype is None or not _has_category_codes(
            values, phenotype, other_covariates, source_location
        ):
            # Without `phenotype`, an outlying integer can be a category code.
            if phenotype is not None or np.any(values.dropna() % 1):
                reject_codes(find_outlying_values(values), values, source_location, _CODE_REMEDY)
            return values
    elif unique_count > max(MAX_NUMERIC_LEVELS, len(values) / 2):
        level_type = "categories" if is_categorical else "non-numeric values"
        raise InputError(
            f"{source_location} has {unique_count:,} distinct {level_type} for "
            f"{len(values):,} samples, such as {format_examples(values.dropna().unique(), 3)}, so "
            "it cannot be a covariate. Write measurements as numbers without units, or select the "
            "other columns with --covar-name."
        )
    return _convert_to_categorical(values)


def convert_to_factor(values: pd.Series, source_location: str, min_level_count: int) -> pd.Series:
    """Return `values` as a categorical with `min_level_count` to `MAX_FACTOR_LEVELS` levels."""
    factor = _convert_to_categorical(values)
    levels = factor.cat.categories
    if not min_level_count <= len(levels) <= MAX_FACTOR_LEVELS:
        raise FactorColumnError(
            f"{source_location} has {len(levels):,} levels ({format_examples(levels)}), and a "
            "factor requires 2 or 3. Merge levels, or remove the column from --factors."
        )
    return factor


def _has_category_codes(
    values: pd.Series,
    phenotype: Phenotype,
    other_covariates: Sequence[pd.Series],
    source_location: str,
) -> bool:
    """Return whether `values` are repeated integers that fit `phenotype` best as categories."""
    if values.nunique() > min(len(values) / 2, _MAX_INFERRED_LEVELS) or np.any(values % 1):
        return False
    from amdr_dask.io.samples.ordering import is_ordered_measurement
    from amdr_dask.stats.lack_of_fit import adjust_measurements, compute_lack_of_fit_p_value

    if phenotype.type is PhenotypeType.QUANTITATIVE:
        phenotype = adjust_measurements(phenotype, other_covariates, MAX_NUMERIC_LEVELS)
    p_value = compute_lack_of_fit_p_value(values.to_numpy(), phenotype)
    is_categorical = p_value < _LACK_OF_FIT_THRESHOLD
    if is_categorical and is_ordered_measurement(values.to_numpy(), phenotype):
        logger.info(f"{source_location} is read as continuous: adjacent values have similar risks")
        return False
    logger.info(
        f"{source_location} is read as {'categorical' if is_categorical else 'continuous'}: its "
        f"integers {'fit' if is_categorical else 'do not fit'} the phenotype significantly better "
        f"as categories than as a smooth curve (p = {p_value:.2g})"
    )
    return is_categorical


def _convert_to_categorical(values: pd.Series) -> pd.Series:
    """Return `values` as a categorical whose categories are sorted and have string labels."""
    categorical = values.astype("category")
    if values.dtype.kind == "f":
        labels = [f"{category:.15g}" for category in categorical.cat.categories]
        return categorical.cat.rename_categories(labels)
    return categorical
