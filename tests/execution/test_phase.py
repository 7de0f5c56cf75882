from dataclasses import replace

import numpy as np
import pytest

from amdr_dask.execution.phase import (
    SerialExecutor,
    compute_task_seconds,
    create_indexed_phase,
    map_rows,
)
from tests.execution.stub_phases import create_counting_phase


class ReversingExecutor(SerialExecutor):
    """Runs the tasks of a phase in reverse order."""

    def run_phase(self, phase):
        tasks = list(phase.generate_tasks())
        assert sum(weight for _, weight in tasks) == phase.total_weight
        return super().run_phase(replace(phase, generate_tasks=lambda: reversed(tasks)))


def test_serial_executor__broadcasts_state_and_skips_empty_results():
    def run_task(task, merged_count):
        state = -1 if merged_count is None else merged_count
        return {"task": np.array([task]), "state": np.array([state])} if task % 2 else {}

    phase = create_counting_phase(
        6, run_task=run_task, compute_broadcast_state=lambda merged: len(merged["task"])
    )
    result = SerialExecutor().run_phase(phase)
    assert result["task"].tolist() == [1, 3, 5]
    assert result["state"].tolist() == [-1, 1, 2]


def test_create_indexed_phase__discards_return_values():
    indices = []
    phase = create_indexed_phase("write", "Writing", lambda index: indices.append(index) or 1, 3)
    assert SerialExecutor().run_phase(phase) == {}
    assert indices == [0, 1, 2]


@pytest.mark.parametrize(("total_seconds", "expected"), [(0, 0.25), (48, 2), (1e6, 4)])
def test_compute_task_seconds__is_bounded(total_seconds, expected):
    assert compute_task_seconds(total_seconds) == expected


@pytest.mark.parametrize(
    ("seconds_per_row", "bounds", "expected_sizes"),
    [
        (0.0625, {}, [2, 4, 4]),
        (100, {"min_rows_per_task": 7}, [3, 7]),
        (1e-9, {"max_rows_per_task": 6}, [4, 6]),
    ],
)
def test_map_rows__returns_rows_in_input_order(seconds_per_row, bounds, expected_sizes):
    task_sizes = []

    def compute_squares(values):
        task_sizes.append(len(values))
        return {"square": values**2}

    columns = {"values": np.arange(10)}
    result = map_rows(
        ReversingExecutor(), "rows", "Rows", compute_squares, columns, seconds_per_row, **bounds
    )
    assert list(result) == ["square"]
    np.testing.assert_array_equal(result["square"], np.arange(10) ** 2)
    assert task_sizes == expected_sizes
