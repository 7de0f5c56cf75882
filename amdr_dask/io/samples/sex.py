"""Recognition and encoding of the columns that contain the sex of each sample."""

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int8Array
from amdr_dask.io.delimited_text import normalize_column_name
from amdr_dask.io.samples.phenotypes import normalize_values

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
_SEX_BY_VALUE = {
    **dict.fromkeys(["1", "m", "male", "males", "man", "men"], MALE),
    **dict.fromkeys(["2", "f", "female", "females", "w", "woman", "women"], FEMALE),
}


def is_sex_column_name(name: str) -> bool:
    """Return whether `name` is a conventional name for a sex column."""
    return normalize_column_name(name) in ("sex", "gender")


def mask_unknown_sex(cells: pd.Series, is_plink_file: bool, has_iid_column: bool) -> pd.Series:
    """Return `cells` with an empty string for each 0 that denotes an unknown sex.

    Outside PLINK's own formats, 0 can be one of the sexes. It is unknown only if both sexes have
    other values, and either 0 is rarer than those or the file has PLINK's IID column.
    """
    values = normalize_values(cells)
    other_counts = values[~values.isin(["", "0"])].value_counts()
    is_unknown = is_plink_file or (
        len(other_counts) > 1 and (has_iid_column or (values == "0").sum() < other_counts.iloc[1])
    )
    return cells.mask(values == "0", "") if is_unknown else cells


def encode_sex(cells: pd.Series) -> Int8Array:
    """Return `MALE`, `FEMALE` or `UNKNOWN_SEX` for each of `cells`.

    In a 0/1 column, 0 is female, as in UK Biobank.
    """
    values = normalize_values(cells)
    is_zero_one_encoded = set(values.unique()) - {""} == {"0", "1"}
    sex_by_value = _SEX_BY_VALUE | ({"0": FEMALE} if is_zero_one_encoded else {})
    return values.map(sex_by_value).fillna(UNKNOWN_SEX).to_numpy(np.int8)
