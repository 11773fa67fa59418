"""Limits on how many pending jobs gain age."""

import pytest

from batchyard.model.job import ArraySpec
from batchyard.transport import requests
from tests.dispatcher.policy_world import ANA, BEN, add_account, set_account, set_qos
from tests.dispatcher.world import ROOT, named


@pytest.fixture
def world(make_world):
    """Full, with a point of priority for each minute of age."""
    world = make_world(nodes=1, cpus=1, priority={"weights": {"age": 1000}, "maxAge": 1000})
    world.running = world.submit(ROOT)
    return world


def ages_after(world, minutes, *ids):
    world.tick(0)
    for _ in range(minutes):
        world.tick(60)
        world.settle()
    return [round(world.job(id).priority, -1) for id in ids]


def test_a_job_gains_age_only_once_it_has_a_place(world):
    set_qos(world, "normal", max_jobs_accrue=1)
    first, second, other = world.submit(ANA), world.submit(ANA), world.submit(BEN)
    assert ages_after(world, 10, first, second, other) == [10, 0, 10]
    world.restart()
    world.link_all()
    world.ask(requests.Hold(named(first)), ANA)
    assert ages_after(world, 10, second, other) == [10, 20]
    world.ask(requests.Release(named(first)), ANA)
    assert ages_after(world, 10, first, second) == [0, 20]


def test_an_accounts_places_are_shared_until_the_limit_goes(world):
    add_account(world, "lab", ANA, BEN, grp_jobs_accrue=2)
    ids = world.submit(ANA), world.submit(BEN), world.submit(BEN)
    assert ages_after(world, 10, *ids) == [10, 10, 0]
    set_account(world, "lab", grp_jobs_accrue=-1)
    assert ages_after(world, 10, *ids) == [20, 20, 10]


def test_an_array_begins_anew_when_the_tasks_that_had_places_have_started(world):
    add_account(world, "lab", ANA, max_jobs_accrue=1)
    array = world.submit(ANA, array=ArraySpec(((0, 9, 1),)))
    assert ages_after(world, 20, array) == [20]
    world.finish(world.running)
    assert ages_after(world, 10, array) == [10]
