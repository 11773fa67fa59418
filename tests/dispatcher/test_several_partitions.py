"""The defaults, limits and history of a job that names several partitions."""

import pytest

from batchyard.model import accounts
from batchyard.model.errors import RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobChange
from batchyard.model.qos import QosSettings
from batchyard.transport import requests
from tests.dispatcher.policy_world import edit
from tests.dispatcher.world import ROOT, named


@pytest.fixture
def world(make_world):
    """No job can start in the partitions whose names begin with `off`."""

    def partition(name, memory, **more):
        state = "DOWN" if name.startswith("off") else "UP"
        return {"name": name, "nodeSets": ["n"], "defaultMemoryPerCpu": memory, "state": state} | more

    return make_world(
        partitions=[
            partition("off", "100Mi", maxTime=50, exclusive=True),
            partition("off-timed", "100Mi", defaultTime=30),
            partition("short", "300Mi", maxTime=20, qos="small"),
            partition("long", "400Mi", defaultTime=60),
        ]
    )


def got(world, id):
    job = world.job(id)
    return job.spec.partition, job.spec.time_limit, job.held.cpus, job.held.memory


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("off,short", ("short", 20, 1, 300)),
        ("off,long", ("long", 60, 1, 400)),
        ("off-timed,long", ("long", 30, 1, 400)),
        ("off-timed,short", ("short", 20, 1, 300)),
    ],
)
def test_it_gets_the_defaults_of_the_partition_that_it_starts_in(world, names, expected):
    assert got(world, world.submit(partition=names)) == expected


def test_what_it_asks_for_or_is_updated_to_holds_in_each(world):
    given = world.submit(partition="off,long", time_limit=5, memory_per_cpu=7)
    updated = world.submit(partition="off,long", hold=True)
    world.ask(requests.Update(named(updated), JobChange(time_limit=9)))
    world.restart()
    world.link_all()
    world.ask(requests.Release(named(updated)))
    assert (got(world, given), got(world, updated)) == (("long", 5, 1, 7), ("long", 9, 1, 400))


def test_deny_on_limit_refuses_it_for_any_of_them(world):
    small = QosSettings(flags=("DenyOnLimit",), limits={"max_tres": {"cpu": 2}})
    edit(world, accounts.AddQos(("small",), small))
    with pytest.raises(RequestError, match="QOSMaxCpuPerJobLimit"):
        world.submit(partition="long,short", tasks=3)
    held = world.submit(partition="long,short", tasks=2, hold=True)
    outcome = world.ask(requests.Update(named(held), JobChange(tasks=3)), ROOT)
    assert ("QOSMaxCpuPerJobLimit" in str(outcome), world.job(held).requested.cpus) == (True, 2)


def test_history_has_it_under_each_until_it_starts(world):
    waiting, cancelled = (world.submit(partition="off,off-timed") for _ in range(2))
    started = world.submit(partition="off-timed,long")
    world.ask(requests.Cancel(named(cancelled)))

    def found(name):
        return [job.id for job in world.history(requests.GetHistory(JobFilter(partitions=(name,)))).jobs]

    assert (found("off-timed"), found("long"), found("of")) == ([waiting, cancelled], [started], [])
