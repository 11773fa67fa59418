"""The manifest that the Ansible roles work out from the written one and the hosts' facts."""

import pytest
import yaml

from batchyard.cli.site.hardware import check_written, complete, measured
from batchyard.model.manifest_reader import ManifestError, read_manifest

SMALL = measured(4, 8200, 0, [])
LARGE = measured(8, 16400, 0, ["/dev/nvidia10", "/dev/nvidia2"])


def written(**node_set):
    spec = {
        "nodeSets": [{"name": "n", "replicas": 3} | node_set],
        "partitions": [{"name": "main", "nodeSets": ["n"]}],
    }
    head = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchCluster", "metadata": {"name": "lab"}}
    return yaml.safe_dump(head | {"spec": spec}).encode()


def nodes(text):
    sets = read_manifest(text.encode()).spec.node_sets
    return {name: (each.cpus, each.memory_mib, each.gpu_files) for each in sets for name in each.node_names}


def test_like_machines_that_differ_by_a_few_mebibytes_stay_one_set():
    found = {f"n{number}": measured(4, 8300 + number, 0, []) for number in (1, 2, 3)}
    (node_set,) = read_manifest(complete(written(), found, b"").encode()).spec.node_sets
    assert (node_set.name, node_set.hosts, node_set.memory_mib) == ("n", "n[1-3]", 8192)


def test_a_set_of_unlike_machines_is_split_and_keeps_its_partition_and_its_awake_nodes():
    text = complete(written(minReplicas=2), {"n1": SMALL, "n2": LARGE, "n3": SMALL}, b"")
    assert nodes(text)["n2"] == (8, 16384, ("/dev/nvidia2", "/dev/nvidia10"))
    spec = read_manifest(text.encode()).spec
    assert [(each.name, each.hosts, each.min_replicas) for each in spec.node_sets] == [
        ("n", "n[1,3]", 1),
        ("n.2", "n2", 1),
    ]
    assert spec.partitions[0].node_sets == ("n", "n.2")


def test_stated_hardware_wins_and_needs_no_facts():
    text = complete(written(cpus=2, memory="1Gi", gpus=0), {"n1": LARGE}, b"")
    assert nodes(text) == dict.fromkeys(["n1", "n2", "n3"], (2, 1024, ()))


def test_a_node_outside_the_run_keeps_its_hardware_or_waits_to_be_seen():
    deployed = complete(written(), {"n2": LARGE}, b"")
    assert list(nodes(deployed)) == ["n2"]
    later = complete(written(), {"n3": SMALL}, deployed.encode())
    assert nodes(later) == nodes(deployed) | {"n3": (4, 8192, ())}
    assert complete(written(), {}, later.encode()) == later


def test_a_first_run_that_has_seen_no_node_still_has_a_manifest():
    assert nodes(complete(written(), {}, b"")) == {}


def test_a_misspelt_field_is_named_though_hardware_is_missing():
    with pytest.raises(ManifestError, match=r"unknown field `cpu` - at `spec.nodeSets\[0\]`"):
        check_written(written(cpu=4))


def test_gpus_have_their_weight_once_they_are_seen():
    def billed(weights, found):
        text = written().replace(b"- name: main", b"- billingWeights: {%s}\n    name: main" % weights)
        return read_manifest(complete(text, found, b"").encode()).spec.partitions[0].billing_weights

    assert billed(b"cpu: 1, gres/gpu: 8", {"n1": SMALL}) == {"cpu": 1}
    assert billed(b"cpu: 1, gres/gpu: 8", {"n1": LARGE}) == {"cpu": 1, "gres/gpu": 8}
    with pytest.raises(ManifestError, match="no gres/fpga"):
        billed(b"gres/fpga: 8", {"n1": LARGE})
