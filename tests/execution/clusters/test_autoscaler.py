from pathlib import Path

from amdr_dask.execution.clusters.autoscaler import Autoscaler
from amdr_dask.execution.clusters.config import ClusterConfig
from amdr_dask.execution.clusters.pool import RemainingWork


def create_autoscaler(**adapt_arguments):
    return Autoscaler(ClusterConfig(Path(), "slurm", {}, adapt_arguments, 1), cores_per_job=8)


def test_compute_target_size__increases_immediately_and_delays_decrease():
    autoscaler = create_autoscaler(maximum_jobs=50)
    assert autoscaler.compute_target_size(RemainingWork(2, None)) == 1
    assert autoscaler.compute_target_size(RemainingWork(600, 2400)) == 10
    assert autoscaler.compute_target_size(RemainingWork(1e9, None)) == 50
    assert autoscaler.compute_target_size(RemainingWork(2, 8)) == 50


def test_compute_target_size__decreases_to_minimum_without_wait_count():
    autoscaler = create_autoscaler(minimum_cores=9, maximum=50, wait_count=0)
    assert autoscaler.compute_target_size(RemainingWork(24, 1e6)) == 3
    assert autoscaler.compute_target_size(RemainingWork(2, 8)) == 2
