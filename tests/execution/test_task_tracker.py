from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.execution.checkpoint import Checkpoint, decode_checkpoint, encode_checkpoint
from amdr_dask.execution.task_tracker import TaskTracker
from tests.execution.stub_phases import assert_tasks_merged_once, create_counting_phase


@given(st.integers(1, 40), st.randoms(use_true_random=False))
def test_task_tracker__merges_each_task_once_despite_requeues_and_restarts(task_count, random):
    phase = create_counting_phase(task_count)
    tracker = TaskTracker(phase, Checkpoint())
    in_flight_indices, remaining_fault_count = [], 5
    while True:
        in_flight_indices += tracker.get_next_tasks(random.randint(1, 6))
        assert len(in_flight_indices) <= 6
        if tracker.is_complete:
            break
        index = in_flight_indices.pop(random.randrange(len(in_flight_indices)))
        if remaining_fault_count and random.random() < 0.2:
            tracker.requeue_task(index)
            remaining_fault_count -= 1
        else:
            tracker.record_result(index, phase.run_task(index))
        if remaining_fault_count and random.random() < 0.2:
            _, checkpoint = decode_checkpoint(encode_checkpoint(tracker.create_checkpoint(), 0))
            tracker, in_flight_indices = TaskTracker(phase, checkpoint), []
            remaining_fault_count -= 1
    assert tracker.completed_weight == task_count
    assert_tasks_merged_once(tracker.create_checkpoint().merged_result, task_count)


def test_task_tracker__ignores_checkpoint_of_different_tasks():
    phase = create_counting_phase(10)
    tracker = TaskTracker(phase, Checkpoint())
    for index in tracker.get_next_tasks(4):
        tracker.record_result(index, phase.run_task(index))
    assert tracker.estimate_remaining_tasks() == 6
    assert TaskTracker(phase, tracker.create_checkpoint()).completed_weight == 4
    other_phase = replace(phase, generate_tasks=lambda: ((2 * task, 2) for task in range(5)))
    restarted_tracker = TaskTracker(other_phase, tracker.create_checkpoint())
    assert restarted_tracker.completed_weight == 0
    assert restarted_tracker.create_checkpoint().merged_result == {}
