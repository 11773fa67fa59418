"""What daemons of 0.1.0 are told during an upgrade: they refuse any field that is new to the manifest."""

import pytest
from msgspec.structs import replace

from batchyard.transport import orders, requests
from batchyard.transport.tls import Peer, Role
from tests.dispatcher.world import ROOT, manifest

KNOWN = {"containers": {"prolog": "/site"}, "timeouts": {"killWait": 7}, "partition": {"maxTime": 9}}


@pytest.fixture
def world(make_world):
    world = make_world()
    newer = manifest(
        containers={"prolog": "/site", "taskProlog": "/task"},
        timeouts=KNOWN["timeouts"],
        partition={"maxTime": 9, "priorityTier": 2},
        enforcement={"qos": False},
    )
    node_sets = (replace(newer.spec.node_sets[0], check_gpus=False),)
    world.manifest = replace(newer, spec=replace(newer.spec, node_sets=node_sets))
    world.ask(requests.Reconfigure(), ROOT)
    return world


def test_only_an_earlier_gateway_gets_the_manifest_without_the_new_fields(world):
    def shown(**release):
        return world.ask(requests.GetCluster(), peer=Peer(Role.NODE, "n1", **release)).manifest

    assert shown() == world.manifest
    assert shown(earlier=True) == manifest(**KNOWN)


def test_a_node_gets_the_new_fields_beside_the_sections_that_it_knows(world):
    *_, told = (order for order in world.nodes["n1"].obeyed if isinstance(order, orders.Configure))
    assert told.containers == manifest(**KNOWN).spec.containers
    assert (told.task_prolog, told.check_gpus, told.node_set.check_gpus) == ("/task", False, True)
