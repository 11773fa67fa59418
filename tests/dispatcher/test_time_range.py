"""--time-min, on the pure core."""

import pytest

from batchyard.model.errors import RequestError
from batchyard.model.job import ArraySpec
from batchyard.transport import requests
from tests.dispatcher.policy_world import set_qos
from tests.dispatcher.test_reservations import reserve
from tests.dispatcher.world import named


def limit(world, id):
    return world.shown(id), world.job(id).spec.time_limit


def test_with_room_it_has_all_its_time(world):
    assert limit(world, world.submit(time_limit=120, time_min=10)) == ("RUNNING", 120)


@pytest.mark.parametrize("wanted", [120, 0])
def test_it_fills_the_gap_before_a_larger_job_and_no_more(make_world, wanted):
    world = make_world(nodes=2)
    first = world.submit(exclusive=True, time_limit=30)
    large = world.submit(min_nodes=2, exclusive=True, time_limit=30)
    too_long = world.submit(time_limit=wanted, time_min=31)
    filler = world.submit(time_limit=wanted, time_min=10, array=ArraySpec(((1, 2, 1),)))
    world.wait(1)
    assert limit(world, too_long) == ("Priority", wanted)
    assert {limit(world, job.id) for job in world.state.families[filler].records} == {("RUNNING", 30)}
    world.wait(30 * 60 + 5)
    assert [world.shown(id) for id in (first, filler, large)] == ["TIMEOUT", "TIMEOUT", "RUNNING"]


def test_it_ends_before_a_reservation_and_the_next_attempt_has_its_time_again(make_world):
    world = make_world(nodes=1)
    reserve(world, after=45 * 60 + 30)
    job = world.submit(time_limit=120, time_min=40)
    world.wait(1)
    assert limit(world, job) == ("RUNNING", 45)
    world.wait(600)
    world.restart()
    world.link_all()
    world.ask(requests.Requeue(named(job)))
    world.wait(20)
    assert limit(world, job) == ("ReqNodeNotAvail", 120)
    world.wait(46 * 60)
    assert limit(world, job) == ("RUNNING", 120)


def test_it_is_fitted_to_its_partition_and_deadline(make_world):
    world = make_world(partition={"maxTime": 60, "defaultTime": 5})
    assert limit(world, world.submit(time_limit=120, time_min=10)) == ("RUNNING", 60)
    assert limit(world, world.submit(time_limit=120, time_min=61)) == ("PartitionTimeLimit", 120)
    assert limit(world, world.submit(time_min=10)) == ("RUNNING", 10)
    deadline = int(world.now) + 20 * 60 + 30
    assert limit(world, world.submit(time_limit=50, time_min=10, deadline=deadline)) == ("RUNNING", 20)
    with pytest.raises(RequestError, match="longer than its time limit"):
        world.submit(time_limit=5, time_min=10)


def test_it_is_fitted_to_its_qos(world):
    set_qos(world, "normal", max_wall=60)
    assert limit(world, world.submit(time_limit=120, time_min=10)) == ("RUNNING", 60)
    assert limit(world, world.submit(time_limit=30, time_min=10)) == ("RUNNING", 30)
    assert world.shown(world.submit(time_limit=120, time_min=61)) == "QOSMaxWallDurationPerJobLimit"
