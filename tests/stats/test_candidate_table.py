"""A candidate table keeps its columns aligned."""

import numpy as np
import pytest

from amdr_dask.stats.candidate_table import CandidateTable, Column, concatenate_tables


@pytest.fixture
def table():
    rows = np.arange(5, dtype=np.int32)
    counts = np.broadcast_to(rows[:, None, None, None], (5, 1, 9, 2))
    return CandidateTable(
        np.column_stack([rows, rows + 1]), rows, rows, counts, {Column.P: rows / 8}
    )


def test_add_columns__length_mismatch(table):
    with pytest.raises(ValueError, match=r"equal lengths.*'q': 4"):
        table.add_columns({Column.Q: np.zeros(4)})


def test_select_rows__applies_to_every_column(table):
    selected = concatenate_tables([table.select_rows(np.array([3])), table.select_rows(slice(1))])
    assert selected.variant_indices.tolist() == [[3, 4], [0, 1]]
    assert selected.training_set_indices.tolist() == selected.permutation_indices.tolist() == [3, 0]
    assert selected.tables.sum((1, 2, 3)).tolist() == [54, 0]
    assert selected[Column.P].tolist() == [0.375, 0]


def test_from_arrays__restores_column_types(table):
    restored = CandidateTable.from_arrays(table.add_columns({Column.IN_SCORE: [1] * 5}).to_arrays())
    assert list(restored.statistics) == [Column.P, Column.IN_SCORE]
    assert restored[Column.IN_SCORE].dtype == bool
