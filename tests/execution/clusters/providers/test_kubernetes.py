import pytest
import yaml

from amdr_dask.execution.clusters.factory import describe_cluster
from tests.execution.clusters.cluster_files import create_cluster_options


def test_describe_cluster__masks_secrets_and_derives_threads_from_cpu_request(tmp_path):
    pytest.importorskip("dask_kubernetes")
    arguments = "env: {AWS_SECRET_ACCESS_KEY: hunter2}, resources: {requests: {cpu: 2500m}}"
    options = create_cluster_options(tmp_path, f"type: kubernetes\ncluster: {{{arguments}}}")
    description = describe_cluster(options)
    assert "hunter2" not in description
    assert "--nthreads - '2'" in " ".join(description.split())


@pytest.mark.parametrize("is_custom_spec", [False, True])
def test_describe_cluster__pods_require_tls(tmp_path, is_custom_spec):
    operator = pytest.importorskip("dask_kubernetes.operator")
    arguments = {"name": "study", "env": [{"name": "THREADS", "value": 2}]}
    if is_custom_spec:
        arguments = {"custom_cluster_spec": operator.make_cluster_spec(**arguments)}
    yaml_text = yaml.safe_dump({"type": "kubernetes", "cluster": arguments})
    description = describe_cluster(create_cluster_options(tmp_path, yaml_text))
    spec = yaml.safe_load(description.partition("\n\n")[2])["spec"]
    for role in ("scheduler", "worker"):
        [container], [volume] = spec[role]["spec"]["containers"], spec[role]["spec"]["volumes"]
        variables = {entry["name"]: entry["value"] for entry in container["env"]}
        assert container["args"][:2] == ["dask", role]
        assert volume["secret"]["secretName"].startswith("study-tls-")
        assert variables["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        assert variables["THREADS"] == "2"
    assert variables["DASK_SCHEDULER_ADDRESS"] == "tls://study-scheduler:8786"
