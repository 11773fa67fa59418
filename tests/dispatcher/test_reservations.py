"""Reservations and partitions' states, on the pure core."""

import time
from datetime import datetime

import pytest
from msgspec.structs import replace

from batchyard.dispatcher.core.reservations import occurrences
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobChange, JobState
from batchyard.model.reservation import Reservation, ReservationChange
from batchyard.model.resources import Totals
from batchyard.store.usage import own
from batchyard.transport import requests
from tests.dispatcher.world import OTHER, ROOT, USER, manifest, named

DAY = 86400


def reserve(world, name="r", after=0, caller=ROOT, **fields):
    defaults = {"start": int(world.now) + after, "minutes": 10, "users": ("user",)}
    nodes = {} if "node_count" in fields else {"nodes": ("n1",)}
    return world.ask(requests.Reserve(name, ReservationChange(**defaults | nodes | fields), True), caller)


def change(world, **fields):
    return world.ask(requests.Reserve("r", ReservationChange(**fields)), ROOT)


def refusal(action, *arguments, **fields):
    with pytest.raises(RequestError) as error:
        action(*arguments, **fields)
    return error.value.code


def test_other_jobs_keep_clear_and_its_own_run_within_it(make_world):
    world = make_world(nodes=1)
    reserve(world, after=600)
    inside, long = world.submit(reservation="r"), world.submit(time_limit=11)
    short = world.submit(time_limit=9)
    assert [world.shown(id) for id in (inside, long, short)] == ["Reservation", "ReqNodeNotAvail", "RUNNING"]
    world.restart()
    world.link_all()
    world.wait(610)
    assert [world.shown(id) for id in (inside, long)] == ["RUNNING", "ReqNodeNotAvail"]
    world.wait(600)
    assert [world.shown(id) for id in (inside, long)] == ["TIMEOUT", "RUNNING"]
    assert not world.state.reservations


def test_jobs_left_waiting_are_held_and_run_anywhere_once_released(make_world):
    world = make_world()
    reserve(world)
    _, left = (world.submit(reservation="r", exclusive=True) for _ in range(2))
    world.wait(610)
    assert world.shown(left) == "ReservationDeleted"
    world.ask(requests.Release(named(left)))
    assert world.shown(left) == "RUNNING"


def test_a_daily_one_comes_again_for_the_jobs_left_waiting(make_world):
    world = make_world()
    first = reserve(world, flags=("DAILY",))
    _, left = (world.submit(reservation="r", exclusive=True) for _ in range(2))
    assert refusal(reserve, world, "clash", after=5 * DAY + 60) is ErrorCode.RESERVATION_OVERLAP
    reserve(world, "between", after=5 * DAY + 3600)
    world.wait(700)
    assert world.shown(left) == "Reservation"
    world.wait(DAY - 600)
    assert world.shown(left) == "RUNNING"
    assert world.job(left).reservation_id == world.state.reservations["r"].id != first.id


def test_repetitions_keep_to_the_clock_when_it_changes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        start = int(datetime(2027, 3, 1, 9).timestamp())
        weekly = Reservation(1, "r", start, start + 3600, (), Totals(), flags=("WEEKLY",))
        found = datetime.fromtimestamp(next(occurrences(weekly, start + 22 * DAY))[0])
    time.tzset()
    assert found == datetime(2027, 3, 29, 9)


def test_who_may_use_it(make_world):
    world = make_world()
    assert refusal(reserve, world, caller=USER) is ErrorCode.ACCESS_DENIED
    reserve(world, users=("-other",), accounts=("physics",))
    assert world.shown(world.submit(reservation="r", account="physics")) == "RUNNING"
    assert refusal(world.submit, OTHER, reservation="r", account="physics") is ErrorCode.RESERVATION_ACCESS
    assert refusal(world.submit, reservation="r", account="art") is ErrorCode.RESERVATION_ACCESS
    held = world.submit(hold=True, account="art")
    outcome = world.ask(requests.Update(named(held), JobChange(reservation="r")))
    assert outcome.failures[0].code is ErrorCode.RESERVATION_ACCESS


def test_a_count_takes_nodes_that_are_free_by_then(make_world):
    world = make_world()
    world.submit(required_nodes=("n1",), time_limit=60)
    world.submit(required_nodes=("n2",), time_limit=5)
    reserve(world, "other", nodes=("n3",), minutes=60)
    assert refusal(reserve, world, after=600, node_count=3) is ErrorCode.NODES_BUSY
    assert reserve(world, after=600, node_count=2).nodes == ("n2", "n4")
    assert change(world, node_count=3, added={"flags": ("IGNORE_JOBS",)}).nodes == ("n1", "n2", "n4")


@pytest.mark.parametrize(("flag", "after"), [("MAINT", JobState.PENDING), ("OVERLAP", JobState.RUNNING)])
def test_maintenance_keeps_out_the_jobs_of_a_reservation_that_it_overlaps(make_world, flag, after):
    world = make_world()
    reserve(world)
    reserve(world, "over", flags=(flag,))
    assert world.job(world.submit(reservation="r")).state is after
    assert world.shown(world.submit(reservation="over")) == "RUNNING"


@pytest.mark.parametrize(
    "fields",
    [
        {"users": ("user", "-other")},
        {"flags": ("DAILY", "WEEKLY")},
        {"flags": ("DAILY",), "minutes": 1500},
        {"end": 5},
        {"nodes": ()},
        {"comment": "two\nlines"},
        {"name": "a b"},
        {"minutes": 2**31 - 1, "more_minutes": 2**40},
    ],
)
def test_a_bad_reservation_is_refused_and_leaves_nothing(make_world, fields):
    world = make_world()
    refusal(reserve, world, **fields)
    assert not world.state.reservations


def test_each_change_of_an_active_one_is_recorded(make_world):
    world, began = make_world(), 1_800_000_000
    reserve(world)
    reserve(world, "never", after=5000)
    world.wait(100)
    change(world, added={"nodes": ("n2",)})
    world.wait(100)
    for name in "r", "never":
        world.ask(requests.DeleteReservation(name), ROOT)
    with world.engine.connect() as store:
        rows = [(r.started - began, r.ended - began, r.nodes) for _, r in sorted(own.bookings(store, 0))]
    assert rows == [(0, 100, "n1"), (100, 200, "n[1-2]")]
    world.restart()
    assert reserve(world).id == 3


def test_a_partitions_state_lasts_until_the_manifests_changes(make_world):
    world = make_world()
    world.ask(requests.SetPartition("main", "DOWN"), ROOT)
    world.restart()
    world.link_all()
    job = world.submit()
    assert world.shown(job) == "PartitionDown"
    world.manifest = manifest(partition={"state": "DRAIN"})
    world.ask(requests.Reconfigure(), ROOT)
    assert world.shown(job) == "RUNNING"
    assert refusal(world.submit) is ErrorCode.PARTITION_UNAVAILABLE
    world.manifest = manifest()
    world.restart()
    world.link_all()
    assert world.shown(world.submit()) == "RUNNING"


def test_a_job_for_several_partitions_keeps_to_those_that_took_it(make_world):
    partitions = [
        {"name": "closing", "nodeSets": ["n"], "state": "DRAIN"},
        {"name": "main", "nodeSets": ["n"]},
    ]
    world = make_world(partitions=partitions)
    job = world.submit(partition="closing,main", hold=True)
    assert world.job(job).partitions == ("main",)
    outcome = world.ask(requests.Update(named(job), JobChange(partition="closing")))
    assert outcome.failures[0].code is ErrorCode.PARTITION_UNAVAILABLE


@pytest.mark.parametrize(("flag", "days"), [("WEEKDAY", [4, 5, 8, 9]), ("WEEKEND", [4, 6, 7, 13])])
def test_one_repeats_only_on_its_own_days(flag, days):
    thursday = int(datetime(2027, 3, 4, 9).timestamp())
    spans = occurrences(Reservation(1, "r", thursday, thursday + 60, (), Totals(), flags=(flag,)), 0)
    assert [datetime.fromtimestamp(next(spans)[0]).day for _ in days] == days


def test_a_groups_jobs_use_it_and_may_be_let_go_at_its_end(make_world):
    world, student = make_world(), replace(OTHER, group_names=("class",))
    reserve(world, users=(), groups=("class",), flags=("NO_HOLD_JOBS_AFTER_END",))
    assert refusal(world.submit, reservation="r") is ErrorCode.RESERVATION_ACCESS
    first, left = (world.submit(student, reservation="r", exclusive=True) for _ in range(2))
    world.wait(610)
    assert [world.shown(id) for id in (first, left)] == ["TIMEOUT", "RUNNING"]


def test_features_choose_its_nodes(make_world):
    sets = [{"name": name, "replicas": 2, "cpus": 1, "memory": "1Gi", "features": [name]} for name in "ab"]
    world = make_world(nodeSets=sets, partitions=[{"name": "main", "nodeSets": ["a", "b"]}])
    assert refusal(reserve, world, node_count=1, features="c") is ErrorCode.INVALID_FEATURE
    assert reserve(world, node_count=1, features="b").nodes == ("b1",)
    assert change(world, node_count=2).nodes == ("b1", "b2")
    assert refusal(change, world, node_count=3) is ErrorCode.NODES_BUSY
