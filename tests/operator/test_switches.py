import msgspec

from batchyard.model.manifest_reader import read_manifest
from batchyard_operator.cluster.switches import Switches
from tests.dispatcher.world import manifest

HOSTS = {"h1": {"zone": "a", "rack": "r1"}, "h2": {"zone": "b", "rack": "r1"}, "h3": {"zone": "b"}}
CLUSTER = manifest(nodes=5, topology={"nodeLabels": ["zone", "rack"]})


def test_switches_follow_hosts_labels_and_a_node_without_a_pod_keeps_its_place():
    switches, nodes = Switches(HOSTS), CLUSTER.spec.node_sets[0].node_names
    hosts = {"n1": "h1", "n2": "h1", "n3": "h2", "n4": "h3"}
    filled = switches.fill_in(CLUSTER, nodes, {node: {"spec": {"nodeName": h}} for node, h in hosts.items()})
    assert read_manifest(msgspec.yaml.encode(filled)) == filled == switches.fill_in(CLUSTER, nodes, {})
    assert {each.name: each.nodes or each.switches for each in filled.spec.topology.switches} == {
        "cluster": "a,b,unknown-2", "a": "r1", "r1": "n[1-2]", "b": "r1-2,unknown", "r1-2": "n3",
        "unknown": "n4", "unknown-2": "unknown-3", "unknown-3": "n5",
    }  # fmt: skip
