"""The FDR is controlled over signals, separately in each family of rows."""

import numpy as np
import pytest

from amdr_dask.pipeline.multiple_testing import adjust_p_values
from amdr_dask.stats.candidate_table import CandidateTable, Column


def create_rows(p_values, families, signals):
    """Return rows whose first variant index is their signal."""
    zeros = np.zeros(len(p_values), np.int32)
    rows = CandidateTable(np.column_stack([signals, zeros]), zeros, zeros, zeros)
    return rows.add_columns({Column.P: p_values, Column.P_SCORE: p_values, Column.FAMILY: families})


def find_new_signals(rows, family):
    first_rows = np.unique(rows.variant_indices[:, 0], return_index=True)[1]
    return np.isin(np.arange(len(rows)), first_rows)


@pytest.mark.parametrize("max_exact_q", [1.0, 0.051])
def test_adjust_p_values__proxies_share_one_rank(max_exact_q):
    rows = create_rows([1e-8, 2e-8, 3e-8, 1.5e-4], [0] * 4, [0, 0, 0, 1])
    ranking = adjust_p_values(rows, 0.05, 1000, (1000.0,), find_new_signals, max_exact_q)
    assert ranking.rows[Column.Q] == pytest.approx([1e-5, 2e-5, 3e-5, 0.075])
    assert ranking.rows[Column.Q_SCORE] == pytest.approx([1e-5, 1e-5, 1e-5, 0.0375])
    assert ranking.signal_counts == (1,)


def test_adjust_p_values__families_are_independent_and_nan_is_no_discovery():
    rows = create_rows([1e-6, 1e-4, 1e-3, np.nan], [1, 0, 1, 0], [0, 1, 2, 3])
    ranking = adjust_p_values(rows, 0.05, 1010, (1000.0, 10.0, 1000.0), find_new_signals)
    assert ranking.rows[Column.Q] == pytest.approx([1e-5, 0.1, 5e-3, np.nan], nan_ok=True)
    assert ranking.signal_counts == (0, 2, 0)
