"""Licences, on the pure core."""

import random

import pytest

from batchyard.model import licenses
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import ArraySpec, JobChange, JobRef, JobState
from batchyard.transport import requests
from tests.dispatcher.world import OTHER, ROOT, manifest, named

TOTALS = {"ansys": 3, "matlab@db": 1}


def test_a_job_waits_for_them_and_keeps_no_node(make_world):
    world = make_world(licenses=TOTALS)
    first, second = world.submit(licenses="ansys:2"), world.submit(OTHER, licenses="matlab@db,ansys:2")
    assert [world.shown(id) for id in (first, second, world.submit())] == ["RUNNING", "Licenses", "RUNNING"]
    said = world.ask(requests.Explain(JobRef(second))).sentence
    assert "it needs 2 of licence ansys, and 1 of 3 are free" in said
    world.restart()
    world.link_all()
    assert world.shown(second) == "Licenses"
    world.finish(first)
    assert world.shown(second) == "RUNNING"


def test_small_jobs_do_not_starve_one_that_needs_many(make_world):
    world = make_world(licenses=TOTALS)
    first, large = world.submit(licenses="ansys"), world.submit(licenses="ansys:3")
    small, unrelated = world.submit(OTHER, licenses="ansys"), world.submit(licenses="matlab@db")
    world.wait(20)
    assert [world.shown(id) for id in (large, small, unrelated)] == ["Licenses", "Licenses", "RUNNING"]
    assert "kept for a job ahead of it" in world.ask(requests.Explain(JobRef(small))).sentence
    world.finish(first)
    assert [world.shown(id) for id in (large, small)] == ["RUNNING", "Licenses"]
    world.finish(large)
    assert world.shown(small) == "RUNNING"


@pytest.mark.parametrize("plugin", ["backfill", "responsive"])
def test_backfill_leaves_them_to_a_job_that_waits_for_nodes(make_world, plugin):
    world = make_world(licenses=TOTALS, scheduler={"plugin": plugin})
    running = world.submit(min_nodes=3, exclusive=True, time_limit=60)
    wide = world.submit(min_nodes=4, licenses="ansys:2", cpus_per_task=4, time_limit=5)
    spare, needed = (world.submit(OTHER, licenses="ansys", time_limit=minutes) for minutes in (90, 10))
    unrelated = world.submit(OTHER, licenses="matlab@db", time_limit=10)
    shown = [world.shown(id) for id in (wide, spare, needed, unrelated)]
    assert shown == ["Resources", "RUNNING", "Priority", "RUNNING"]
    world.finish(running)
    assert world.shown(wide) == "RUNNING"


def test_backfill_leaves_them_to_all_that_start_while_it_runs(make_world):
    world = make_world(licenses=TOTALS)
    running = world.submit(min_nodes=3, exclusive=True, time_limit=60)
    wide = [world.submit(min_nodes=4, licenses="ansys", time_limit=5) for _ in range(3)]
    long, short = (world.submit(OTHER, licenses="ansys", time_limit=minutes) for minutes in (90, 10))
    assert [world.shown(id) for id in (long, short)] == ["Priority", "RUNNING"]
    world.finish(short)
    world.finish(running)
    assert {world.shown(id) for id in wide} == {"RUNNING"}


@pytest.mark.parametrize("kind", [requests.Cancel, requests.Hold])
def test_a_job_that_stops_waiting_keeps_none(make_world, kind):
    world = make_world(licenses=TOTALS)
    _, large, small = (world.submit(licenses=text) for text in ("ansys", "ansys:3", "ansys"))
    world.ask(kind(named(large)))
    world.wait(6)
    assert world.shown(small) == "RUNNING"


def test_the_totals_and_a_waiting_job_can_be_changed(make_world):
    world = make_world(licenses=TOTALS)
    first, second, third = (world.submit(licenses="ansys:3") for _ in range(3))
    world.manifest = manifest(licenses={"ansys": 7})
    world.ask(requests.Reconfigure(), ROOT)
    assert [world.shown(id) for id in (second, third)] == ["RUNNING", "Licenses"]
    assert not world.ask(requests.Update(named(third), JobChange(licenses="ansys"))).failures
    assert world.shown(third) == "RUNNING"
    assert world.ask(requests.Update(named(first), JobChange(licenses=""))).failures


def test_jobs_that_already_run_count_once_a_licence_returns(make_world):
    world = make_world(licenses=TOTALS)
    world.submit(licenses="ansys:3")
    for totals in ({}, TOTALS):
        world.manifest = manifest(licenses=totals)
        world.ask(requests.Reconfigure(), ROOT)
    assert world.shown(world.submit(licenses="ansys")) == "Licenses"


@pytest.mark.parametrize("text", ["none", "ANSYS", "ansys:4", "ansys:2,ansys:2", "ansys:", "ansys:-1", "a\0"])
def test_what_could_never_be_had_is_refused(make_world, text):
    with pytest.raises(RequestError) as refusal:
        make_world(licenses=TOTALS).submit(licenses=text)
    assert refusal.value.code == ErrorCode.INVALID_LICENSE


def test_no_more_are_ever_held_than_there_are_and_every_job_runs(make_world):
    world, chance = make_world(licenses=TOTALS), random.Random(1)
    for _ in range(20):
        text = chance.choice(["ansys", "ansys:2", "ansys:3,matlab@db", "matlab@db", ""])
        world.submit(licenses=text, array=chance.choice([None, ArraySpec(((1, 4, 1),))]))
    while running := [job for job in world.state.jobs.values() if job.state is JobState.RUNNING]:
        for name, total in TOTALS.items():
            assert sum(licenses.parse(job.spec.licenses).get(name, 0) for job in running) <= total
        world.finish(chance.choice(running).id)
    assert not world.state.queue
