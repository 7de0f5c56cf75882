"""The Oxford .sample format, whose second line declares the type of each column."""

import pandas as pd

from amdr_dask.io.delimited_text import normalize_column_name

CATEGORICAL_TYPE = "D"
PHENOTYPE_TYPES = frozenset({"B", "P"})
_RESERVED_TYPE = "0"  # IDs and the missing-genotype rate
_COLUMN_TYPES = {_RESERVED_TYPE, CATEGORICAL_TYPE, "C", *PHENOTYPE_TYPES}


def has_type_row(header: list[str], body: pd.DataFrame) -> bool:
    """Return whether the first row of `body` is the type row of a .sample file."""
    cells = body.iloc[0].tolist()
    names = [normalize_column_name(name) for name in header]
    return (
        cells[0] == _RESERVED_TYPE
        and set(cells) <= _COLUMN_TYPES
        and (
            names[:2] == ["id1", "id2"]
            or names[:2] == ["id", "missing"]
            # A sample with the ID 0 can have a category named B, C or D.
            or (names[0] == "id" and _has_letter_above_numbers(body))
        )
    )


def remove_type_row(
    header: list[str], body: pd.DataFrame
) -> tuple[list[str], pd.DataFrame, dict[str, str]]:
    """Return the header with PLINK's ID names, the data rows, and the type of each column name.

    The missing-genotype rate gets an empty name, so it is not a value column.
    """
    column_types = dict(zip(header, body.iloc[0], strict=True))
    has_two_ids = [normalize_column_name(name) for name in header[1:2]] == ["id2"]
    id_names = ["FID", "IID"] if has_two_ids else ["IID"]
    value_names = ["" if name == "missing" else name for name in header[len(id_names) :]]
    return id_names + value_names, body.iloc[1:], column_types


def _has_letter_above_numbers(body: pd.DataFrame) -> bool:
    """Return whether the first row has a type letter above a column of numbers."""
    return any(
        cells.iloc[0] != _RESERVED_TYPE and cells.iloc[1:].str.fullmatch(r"[-+\d.eE]+|NA").all()
        for _, cells in body.items()
    )
