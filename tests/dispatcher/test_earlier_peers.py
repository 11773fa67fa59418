"""What daemons of 0.1.0 are told during an upgrade: they refuse any field that is new to the manifest."""

import pytest
from msgspec.structs import replace

from batchyard.dispatcher.core.events import Asked
from batchyard.transport import orders, requests
from tests.dispatcher.world import ADMIN_HOST, ROOT, manifest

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
    assert world.ask(requests.GetCluster()).manifest == world.manifest
    world.handle(call := Asked("describe", ROOT, ADMIN_HOST, requests.GetCluster(), earlier=True))
    world.settle()
    assert world.replies[call].manifest == manifest(**KNOWN)


def test_a_node_gets_the_new_fields_beside_the_sections_that_it_knows(world):
    *_, told = (order for order in world.nodes["n1"].obeyed if isinstance(order, orders.Configure))
    assert told.containers == manifest(**KNOWN).spec.containers
    assert (told.task_prolog, told.check_gpus, told.node_set.check_gpus) == ("/task", False, True)
