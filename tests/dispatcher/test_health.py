"""Whose drain is whose, and which nodes get jobs with an image."""

import pytest

from batchyard.dispatcher.core.events import NodeSaid
from batchyard.model.errors import RequestError
from batchyard.model.image import Image
from batchyard.transport.orders import Finding, Heartbeat
from batchyard.transport.requests import SetNodes
from batchyard.transport.tls import Peer, Role
from tests.dispatcher.world import ROOT, USER

N1 = Peer(Role.NODE, "n1")


@pytest.fixture
def world(make_world):
    return make_world(healthCheck={"program": "/check"})


def beat(world, name="n1", **fields):
    world.handle(NodeSaid(name, Heartbeat(0.0, **fields)))
    world.settle()


def check(world, problem=""):
    world.now += 1
    beat(world, health=Finding(world.now, problem))


def drain(world):
    node = world.state.nodes["n1"]
    return node.reason if node.drain else None


def test_a_check_leaves_an_administrators_drain_alone(world):
    check(world, "sick")
    world.ask(SetNodes(("n1",), "drain", "repair"), ROOT)
    for problem in "worse", "":
        check(world, problem)
        assert drain(world) == "repair"


def test_an_administrators_resume_holds_until_the_next_run(world):
    check(world, "sick")
    world.ask(SetNodes(("n1",), "resume"), ROOT)
    world.restart()
    world.link_all()
    beat(world, health=Finding(world.now, "sick"))
    assert drain(world) is None
    check(world, "sick")
    assert drain(world) == "sick"


def test_an_update_may_take_a_sick_node_and_gives_it_back_drained(world):
    check(world, "sick")
    world.ask(SetNodes(("n1",), "drain", "upgrade", "ansible"), ROOT)
    check(world, "worse")
    assert drain(world) == "upgrade"
    world.ask(SetNodes(("n1",), "undrain", tag="ansible"), ROOT)
    assert drain(world) == "worse"


@pytest.mark.parametrize(("by", "inherited"), [("check", None), ("node", None), ("person", "sick")])
def test_a_drain_outlasts_a_reboot_and_only_a_persons_passes_to_a_new_machine(world, by, inherited):
    if by == "check":
        check(world, "sick")
    else:
        world.ask(SetNodes(("n1",), "drain", "sick"), ROOT, **({"peer": N1} if by == "node" else {}))
    for spool, expected in ("spool", "sick"), ("another", inherited):
        world.restart()
        world.nodes["n1"].reboot()
        world.nodes["n1"].spool = spool
        world.link_all()
        assert drain(world) == expected


def test_a_node_may_drain_only_itself_and_undo_only_that(world):
    world.ask(SetNodes(("n1",), "drain", "NHC: disk"), ROOT, peer=N1)
    check(world)
    assert drain(world) == "NHC: disk"
    world.ask(SetNodes(("n1",), "resume"), ROOT, peer=N1)
    assert drain(world) is None
    world.ask(SetNodes(("n1",), "drain", "repair"), ROOT)
    world.ask(SetNodes(("n1",), "drain", "NHC: disk"), ROOT, peer=N1)
    for request, caller in [
        (SetNodes(("n1",), "resume"), ROOT),
        (SetNodes(("n1",), "down", "x"), ROOT),
        (SetNodes(("n1", "n2"), "drain", "x"), ROOT),
        (SetNodes(("n1",), "drain", "x"), USER),
    ]:
        with pytest.raises(RequestError):
            world.ask(request, caller, peer=N1)
    assert drain(world) == "repair"


def test_a_job_with_an_image_goes_only_where_one_can_run(world):
    image = Image("/image.sif")
    beat(world, image_problem="no user namespaces")
    with pytest.raises(RequestError, match="can run images; on n1, no user namespaces"):
        world.submit(image=image)
    beat(world, "n3", image_problem="")
    first = world.submit(image=image, exclusive=True)
    second = world.submit(image=image)
    assert (world.job(first).nodes, world.shown(second)) == (["n3"], "Resources")
    beat(world, "n3", image_problem="broken")
    world.wait(2)
    assert (world.shown(second), world.shown(world.submit())) == ("ImagesUnavailable", "RUNNING")
    beat(world, "n4", image_problem="")
    world.wait(2)
    assert world.job(second).nodes == ["n4"]
