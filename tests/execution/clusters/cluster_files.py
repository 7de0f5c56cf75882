"""Construction of cluster files for tests."""

from amdr_dask.settings import ExecutionOptions

JOB_ARGUMENTS = "cores: 4, memory: 1GiB, interface: lo"


def create_cluster_options(directory, yaml_text):
    """Write `yaml_text` to `directory/cluster.yaml`, and return options that select that file."""
    path = directory / "cluster.yaml"
    path.write_text(yaml_text)
    return ExecutionOptions(cluster=path)
