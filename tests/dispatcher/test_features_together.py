"""Where several partitions, limits, throttles, suspension and access meet."""

import pytest

from batchyard.model import accounts
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import ArraySpec, JobChange, JobRef
from batchyard.model.qos import QosSettings
from batchyard.model.reservation import ReservationChange
from batchyard.transport import requests
from batchyard.transport.tls import Peer, Role
from tests.dispatcher.policy_world import add_qos, set_qos
from tests.dispatcher.world import ADMIN_HOST, ROOT, USER, named


def partitions(**each):
    return [{"name": name, "nodeSets": ["n"]} | settings for name, settings in each.items()]


def why(world, id):
    return world.ask(requests.Explain(JobRef(id))).sentence


def test_a_submit_limit_holds_in_every_partition_that_a_job_names(make_world):
    world = make_world(partitions=partitions(wide={}, debug={"qos": "few"}, test={"qos": "few"}))
    add_qos(world, "few", max_submit_jobs=1)
    first = world.submit(partition="wide,debug,test", hold=True)
    set_qos(world, "few", max_submit_jobs=2)
    world.submit(partition="wide,debug", hold=True)
    world.restart()
    world.link_all()
    for names in "debug", "wide,debug":
        with pytest.raises(RequestError, match="already has 2 jobs"):
            world.submit(partition=names)
    world.ask(requests.Release(named(first)))
    assert world.job(first).spec.partition == "wide"
    world.submit(partition="debug")


def test_a_limit_in_one_partition_is_not_the_reason_while_a_job_waits_in_another(make_world):
    world = make_world(nodes=1, partitions=partitions(debug={"qos": "one", "priorityTier": 2}, wide={}))
    add_qos(world, "one", max_jobs=1)
    blocker = world.submit(partition="wide", exclusive=True)
    world.submit(partition="debug", exclusive=True)
    both = world.submit(partition="debug,wide", exclusive=True)
    world.finish(blocker)
    assert world.shown(both) == "Resources"
    assert "that much is not free" in why(world, both)


def test_the_reason_is_the_one_that_will_pass(make_world):
    world = make_world(partitions=partitions(short={"maxTime": 5}, long={"qos": "one"}))
    add_qos(world, "one", max_jobs=1)
    world.submit(partition="long")
    job = world.submit(partition="short,long", time_limit=60)
    assert world.shown(job) == "QOSMaxJobsPerUserLimit"
    assert "already runs 1 job" in why(world, job)


@pytest.mark.parametrize(
    ("asked", "minutes"),
    [
        ({}, 240),
        ({"exclusive": True}, 30),
        ({"min_nodes": 1, "max_nodes": 9}, 60),
        ({"exclusive": True, "time_limit": 600, "time_min": 5}, 30),
    ],
)
def test_a_time_that_a_limit_sets_allows_for_all_that_the_job_is_given(world, asked, minutes):
    set_qos(world, "normal", max_tres_mins={"cpu": 240})
    job = world.submit(**asked)
    assert (world.shown(job), world.job(job).spec.time_limit) == ("RUNNING", minutes)


def test_a_task_that_meets_a_limit_passes_its_arrays_place_on(make_world):
    world = make_world(licenses={"ansys": 1})
    world.submit(licenses="ansys")
    array = world.submit(array=ArraySpec(((0, 2, 1),), 1))
    world.ask(requests.Update(named(f"{array}_1"), JobChange(licenses="ansys")))
    world.ask(requests.Update(named(f"{array}_2"), JobChange(nice=1)))
    tasks = world.state.families[array].by_task
    world.finish(tasks[0].id)
    assert [world.shown(tasks[index].id) for index in (1, 2)] == ["Licenses", "RUNNING"]


def test_turns_and_a_preemptors_loan_outlast_a_restart(make_world):
    world = make_world(
        nodes=1,
        partitions=partitions(gang={"oversubscribe": 2, "preemptMode": "suspend"}, top={"priorityTier": 2}),
        preemption={"by": "partition", "timeSliceSeconds": 10},
    )
    pair = [world.submit(partition="gang", tasks=8, memory_per_node=100) for _ in range(2)]

    def seen_after_a_restart():
        world.restart()
        world.link_all()
        seen = set()
        for _ in range(4):
            world.wait(10)
            seen.add(tuple(map(world.shown, pair)))
            assert len(world.nodes["n1"].awake()) == 1
        return seen

    in_turn = {("RUNNING", "SUSPENDED"), ("SUSPENDED", "RUNNING")}
    world.wait(10)
    assert seen_after_a_restart() == in_turn
    urgent = world.submit(partition="top", tasks=8, memory_per_node=100)
    assert seen_after_a_restart() == {("SUSPENDED", "SUSPENDED")}
    world.finish(urgent)
    assert seen_after_a_restart() == in_turn


@pytest.mark.parametrize(
    ("caller", "peer"),
    [
        (USER, ADMIN_HOST),
        (USER, Peer(Role.LOGIN, "login")),
        (ROOT, Peer(Role.LOGIN, "login")),
        (ROOT, Peer(Role.NODE, "n1")),
    ],
)
def test_only_an_administrator_on_an_admin_host_governs_the_scheduler(world, caller, peer):
    owner = caller if peer.role is not Role.LOGIN else USER
    running = named(world.submit(owner, required_nodes=("n1",), time_limit=5))
    waiting = named(world.submit(owner, hold=True))
    booking = ReservationChange(int(world.now), minutes=5, nodes=("n4",), users=("user",))
    world.ask(requests.Reserve("ours", booking, create=True), ROOT)
    for request in (
        requests.Reserve("mine", booking, create=True),
        requests.Reserve("ours", ReservationChange(minutes=50)),
        requests.DeleteReservation("ours"),
        requests.SetPartition("main", "DOWN"),
        requests.Suspend(running),
        requests.Resume(running),
        requests.Top(waiting),
        requests.Update(waiting, JobChange(priority=9)),
        requests.Update(waiting, JobChange(nice=-9)),
        requests.Update(running, JobChange(time_limit=50)),
        requests.ChangeAccounts(accounts.AddQos(("mine",), QosSettings())),
        requests.LoadAccounts(accounts.Roster()),
        requests.ResetDiagnosis(),
    ):
        call = world.post(request, caller, peer)
        world.settle()
        reply = world.replies[call]
        refusal = reply.failures[0] if isinstance(reply, requests.Outcome) else reply
        assert refusal.code is ErrorCode.ACCESS_DENIED, request
