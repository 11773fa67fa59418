"""The chart and the definitions, as a real API server takes them."""

import pytest

from tests.kubernetes.rig import Refused, node_set

MAIN = {"name": "main", "nodeSets": ["n"]}


def test_the_readmes_steps_run_a_job_on_two_nodes(readme_output):
    assert {"cpu1", "cpu2"} <= set(readme_output.splitlines())


def test_the_examples_are_accepted_and_the_fields_are_explained(rig):
    rig.sh("kubectl apply --dry-run=server --filename examples/kubernetes")
    assert "out of use at once" in rig.sh("kubectl explain bc.spec.nodeSets.maxUnavailable")


def test_a_misspelt_value_is_refused_and_a_monitor_can_be_had(rig):
    assert "watchNamespaces" in rig.run("helm template charts/batchyard --set watchNamespaces=a").stderr
    assert "ServiceMonitor" in rig.sh("helm template charts/batchyard --set serviceMonitor.enabled=true")


@pytest.mark.parametrize(
    ("name", "spec", "words"),
    [
        ("a.b", {}, "the name must"),
        ("a", {"partitions": [MAIN | {"nodeSets": ["m"]}]}, "node set that does not exist"),
        ("a", {"partitions": [MAIN, MAIN]}, "Duplicate value"),
        ("a", {"partitions": [MAIN | {"name": n, "default": True} for n in "xy"]}, "only one partition"),
        ("a", {"nodeSets": [node_set(minReplicas=3)]}, "minReplicas exceeds"),
        ("a", {"kubernetes": {"jobUser": "root"}}, "jobUser must be"),
        ("a", {"kubernetes": {"users": [{"name": "toor", "uid": 0}]}}, "greater than or equal to 1"),
        ("a", {"kubernetes": {"users": [{"name": "root", "uid": 5}]}}, "reserved"),
    ],
)
def test_the_api_server_refuses_a_bad_cluster(rig, name, spec, words):
    kind = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchCluster", "metadata": {"name": name}}
    body = kind | {"spec": {"nodeSets": [node_set()], "partitions": [MAIN]} | spec}
    with pytest.raises(Refused, match=words):
        rig.request("POST", "/apis/batchyard.dev/v1alpha1/namespaces/default/batchclusters?dryRun=All", body)


def test_a_cluster_that_says_nothing_of_its_store_cannot_be_given_another(namespace):
    kind = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchCluster", "metadata": {"name": "a"}}
    namespace.create(
        "batchclusters", kind | {"spec": {"nodeSets": [node_set(replicas=0)], "partitions": [MAIN]}}
    )
    for store in {"claimName": "other"}, {"postgres": {"name": "db"}}:
        with pytest.raises(Refused, match="store cannot be changed"):
            namespace.patch("batchclusters", "a", {"spec": {"kubernetes": {"store": store}}})
