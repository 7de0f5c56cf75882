"""The sample columns in which `amdr import` stores a phenotype.

A binary phenotype is the column `status`. The columns of the other types keep their names, with a
prefix that declares their type: "amdr_trait:ldl", or "amdr_event:died" and "amdr_time:days".
"""

import numpy as np
import pandas as pd

from amdr_dask.array_types import Float64Array
from amdr_dask.io.delimited_text import normalize_column_name
from amdr_dask.io.samples.phenotypes import PHENOTYPE_COLUMN_NAMES
from amdr_dask.stats.phenotype import Phenotype

TRAIT_TYPE = "amdr_trait"
EVENT_TYPE = "amdr_event"
TIME_TYPE = "amdr_time"
STORED_TYPES = frozenset({TRAIT_TYPE, EVENT_TYPE, TIME_TYPE})


def remove_type_prefixes(columns: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return `columns` with unprefixed names, and the declared type of each renamed column."""
    new_names, column_types = {}, {}
    for stored_name in columns:
        column_type, _, name = stored_name.partition(":")
        if column_type in STORED_TYPES and name and name not in columns:
            new_names[stored_name], column_types[name] = name, column_type
    return columns.rename(columns=new_names), column_types


def add_phenotype_columns(
    columns: pd.DataFrame, phenotype: Phenotype, name: str, time_name: str | None
) -> pd.DataFrame:
    """Return `columns` with `phenotype`, such that later commands detect it without a flag."""
    columns, _ = remove_type_prefixes(columns)
    if phenotype.is_binary:
        new_columns = {"status": np.array(["control", "case", ""])[phenotype.case_status]}
    elif phenotype.times is None:
        new_columns = {f"{TRAIT_TYPE}:{name}": _format_numbers(phenotype.values)}
    else:
        labels = np.select(
            [phenotype.values == 1, phenotype.values == 0], ["event", "censored"], ""
        )
        new_columns = {
            f"{EVENT_TYPE}:{name}": labels,
            f"{TIME_TYPE}:{time_name}": _format_numbers(phenotype.times),
        }
    new_names = {
        column_name: f"original_{column_name}"
        for column_name in columns
        if normalize_column_name(column_name) in PHENOTYPE_COLUMN_NAMES
        or (not phenotype.is_binary and column_name in (name, time_name))
    }
    return columns.rename(columns=new_names).assign(**new_columns)


def _format_numbers(values: Float64Array) -> np.ndarray:
    """Return the shortest strings that parse to exactly `values`; "" for NaN."""
    return np.where(np.isnan(values), "", values.astype(str))
