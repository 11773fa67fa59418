"""Suspension, preemption and turns, on the pure core."""

import pytest
from msgspec.structs import replace

from batchyard.model import indexes
from batchyard.model.accounts import Roster
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import ArraySpec, EarlySignal, JobChange, JobState
from batchyard.model.qos import Limits, Qos
from batchyard.transport import orders, requests
from tests.dispatcher.world import ROOT, named, submission


def tiers(mode="requeue", nodes=1, cpus=8, gpus=0, grace=0, **preemption):
    partitions = [
        {"name": name, "nodeSets": ["n"], "defaultMemoryPerCpu": "100Mi", "priorityTier": tier}
        | {"graceSeconds": grace, "default": name == "low"}
        for tier, name in enumerate(("low", "mid", "high"))
    ]
    settings = {"by": "partition", "mode": mode} | preemption
    return {"nodes": nodes, "cpus": cpus, "gpus": gpus, "partitions": partitions, "preemption": settings}


def shown(world, *ids):
    world.check()
    return [world.shown(id) for id in ids]


def signals(world):
    obeyed = (order for node in world.nodes.values() for order in node.obeyed)
    return [
        (order.job, order.signal, order.target) for order in obeyed if isinstance(order, orders.SignalSteps)
    ]


def on_node(world, id):
    return world.nodes[world.job(id).nodes[0]].jobs[id, world.job(id).attempt]["record"].state


def test_a_suspended_job_lends_its_cpus_and_keeps_memory_and_gpus(make_world):
    world = make_world(nodes=1, gpus=1)
    first = world.submit(tasks=8, memory_per_node=15000, gpus_per_node=1)
    small = world.submit(tasks=8)
    world.ask(requests.Suspend(named(first)), ROOT)
    world.finish(small)
    others = [world.submit(memory_per_node=2000), world.submit(gpus_per_node=1)]
    assert shown(world, first, small) == ["SUSPENDED", "COMPLETED"]
    assert {world.job(id).state for id in others} == {JobState.PENDING}
    assert on_node(world, first) is JobState.SUSPENDED


def test_only_administrators_suspend(make_world):
    world = make_world()
    job = world.submit()
    for request in requests.Suspend, requests.Resume:
        with pytest.raises(RequestError) as refusal:
            world.ask(request(named(job)))
        assert refusal.value.code is ErrorCode.ACCESS_DENIED


def test_a_node_of_an_earlier_release_has_nothing_suspended_or_preempted(make_world):
    world = make_world(**tiers())
    world.state.lending.dated.add("n1")
    low, high = world.submit(tasks=8), world.submit(partition="high")
    assert "release cannot suspend" in world.ask(requests.Suspend(named(low)), ROOT).failures[0].detail
    assert shown(world, low, high) == ["RUNNING", "Resources"]


def test_resuming_waits_for_the_cpus_and_lets_no_newcomer_have_them(make_world):
    world = make_world(nodes=1)
    job = world.submit(tasks=8)
    world.ask(requests.Suspend(named(job)), ROOT)
    borrowers = [world.submit(tasks=4), world.submit(tasks=4)]
    world.ask(requests.Resume(named(job)), ROOT)
    world.restart()
    world.link_all()
    newcomer = world.submit()
    world.finish(borrowers[0])
    assert shown(world, job, newcomer) == ["SUSPENDED", "Resources"]
    world.finish(borrowers[1])
    assert shown(world, job, newcomer) == ["RUNNING", "Resources"]
    assert on_node(world, job) is JobState.RUNNING


def test_time_limits_stand_still(make_world):
    world = make_world()
    job = world.submit(time_limit=2)
    world.wait(60)
    world.ask(requests.Suspend(named(job)), ROOT)
    world.wait(1000)
    world.ask(requests.Resume(named(job)), ROOT)
    world.wait(55)
    assert shown(world, job) == ["RUNNING"]
    world.wait(10)
    assert shown(world, job) == ["TIMEOUT"]
    history = world.history(requests.GetHistory(named(job), steps=True))
    assert history.jobs[0].time_suspended(world.now) == history.steps[0].suspended_seconds == 1000


def test_a_job_cancelled_while_suspended_frees_no_lent_cpu_after_a_restart(make_world):
    world = make_world(nodes=1)
    job = world.submit(tasks=8)
    world.ask(requests.Suspend(named(job)), ROOT)
    borrower, waiting = world.submit(tasks=8), world.submit()
    world.post(requests.Cancel(named(job)))
    world.commit(act=False)
    world.restart()
    world.link_all()
    assert shown(world, job, borrower, waiting) == ["CANCELLED", "RUNNING", "Resources"]


@pytest.mark.parametrize(
    ("mode", "requeue", "after"),
    [("cancel", True, "PREEMPTED"), ("requeue", True, "BeginTime"), ("requeue", False, "PREEMPTED")],
)
def test_a_victim_ends_and_its_preemptor_starts(make_world, mode, requeue, after):
    world = make_world(**tiers(mode))
    low, behind = world.submit(tasks=8, requeue=requeue), world.submit(tasks=8)
    high = world.submit(partition="high")
    assert shown(world, low, high) == [after, "RUNNING"]
    assert world.job(behind).state is JobState.PENDING
    assert world.rows(low)[0].state is JobState.PREEMPTED


def test_victims_are_the_lowest_then_the_fewest_then_the_smallest_and_youngest(make_world):
    world = make_world(**tiers("cancel", nodes=3))
    mid = world.submit(partition="mid", tasks=8)
    small = [world.submit(tasks=2) for _ in range(4)]
    large = world.submit(tasks=8)
    world.submit(partition="high", tasks=2)
    assert shown(world, mid, large, *small) == ["RUNNING"] * 5 + ["PREEMPTED"]
    world.submit(partition="high", cpus_per_task=6)
    assert shown(world, mid, large, *small[:3]) == ["RUNNING", "PREEMPTED"] + ["RUNNING"] * 3
    world.submit(partition="high", cpus_per_task=4)
    assert shown(world, mid, *small[:3]) == ["RUNNING", "RUNNING", "PREEMPTED", "PREEMPTED"]


def test_only_the_job_with_the_gpu_gives_way(make_world):
    world = make_world(**tiers("cancel", gpus=1))
    holder, other = world.submit(gpus_per_node=1), world.submit(tasks=4)
    high = world.submit(partition="high", gpus_per_node=1)
    assert shown(world, holder, other, high) == ["PREEMPTED", "RUNNING", "RUNNING"]


def test_a_wide_preemptor_spares_what_it_does_not_need(make_world):
    world = make_world(**tiers("cancel", nodes=12, cpus=2))
    low = world.submit(array=ArraySpec(indexes.parse("1-24")))
    high = world.submit(partition="high", min_nodes=12)
    assert shown(world, high) == ["RUNNING"]
    assert world.state.families[low].active == 12


@pytest.mark.parametrize(
    ("mode", "asked"),
    [("cancel", {"min_nodes": 2, "exclusive": True}), ("suspend", {"memory_per_node": 9000})],
)
def test_nobody_is_stopped_for_a_job_that_still_could_not_start(make_world, mode, asked):
    world = make_world(**tiers(mode, nodes=2))
    low, peer = (
        world.submit(tasks=8, memory_per_node=9000),
        world.submit(partition="high", memory_per_node=9000),
    )
    high = world.submit(partition="high", **asked)
    world.wait(100)
    assert shown(world, low, peer, high) == ["RUNNING", "RUNNING", "Resources"]


def test_an_arrays_throttle_bounds_its_victims(make_world):
    world = make_world(**tiers("cancel", grace=60))
    low = [world.submit() for _ in range(8)]
    high = world.submit(partition="high", array=ArraySpec(indexes.parse("1-5"), 2))
    world.wait(100)
    assert shown(world, *low).count("PREEMPTED") == world.state.families[high].running == 2


def test_grace_warns_first_and_keeps_the_place_through_a_restart(make_world):
    world = make_world(**tiers("cancel", grace=100))
    low = world.submit(tasks=4, signal=EarlySignal(10, 30, batch_only=True))
    high, small = world.submit(partition="high", tasks=8), world.submit(time_limit=1)
    assert signals(world) == [(low, 18, "steps"), (low, 15, "steps")]
    world.wait(60)
    world.restart()
    world.link_all()
    world.wait(35)
    assert signals(world)[2:] == [(low, 10, "batch")]
    assert shown(world, low) == ["RUNNING"]
    assert world.job(high).state is world.job(small).state is JobState.PENDING
    world.wait(10)
    assert shown(world, low, high) == ["PREEMPTED", "RUNNING"]


def test_several_preemptors_share_one_victims_grace(make_world):
    world = make_world(**tiers("cancel", nodes=2, grace=100))
    low = [world.submit(tasks=8), world.submit(tasks=8)]
    high = [world.submit(partition="high", tasks=2) for _ in range(4)]
    world.wait(105)
    assert shown(world, *low, *high) == ["RUNNING", "PREEMPTED"] + ["RUNNING"] * 4


@pytest.mark.parametrize(("warned", "after"), [(True, "BeginTime"), (False, "COMPLETED")])
def test_a_victim_that_exits_in_its_grace_has_finished_only_if_it_was_not_warned(make_world, warned, after):
    world = make_world(**tiers(grace=100))
    low = world.submit(tasks=8)
    if warned:
        world.ask(world.step(low))
    high = world.submit(partition="high")
    world.finish(low)
    assert shown(world, low, high) == [after, "RUNNING"]


def test_an_srun_that_its_warning_ends_was_preempted(make_world):
    world = make_world(**tiers(grace=100))
    low = world.submit(script=None, tasks=8)
    world.ask(world.step(low))
    high = world.submit(partition="high")
    world.ask(requests.Relinquish(low, 15))
    assert shown(world, low, high) == ["PREEMPTED", "RUNNING"]


@pytest.mark.parametrize("how", ["cancelled", "held", "elsewhere"])
def test_a_victim_is_spared_if_its_preemptor_no_longer_needs_it(make_world, how):
    world = make_world(**tiers("cancel", nodes=2, grace=100))
    low, peer = world.submit(tasks=8), world.submit(partition="high", tasks=8)
    high = world.submit(partition="high")
    if how == "elsewhere":
        world.finish(peer)
    else:
        world.ask((requests.Cancel if how == "cancelled" else requests.Hold)(named(high)))
    world.wait(200)
    assert shown(world, low) == ["RUNNING"]
    assert (world.job(high).state is JobState.RUNNING) == (how == "elsewhere")
    assert not world.job(low).grace_until


def test_suspended_victims_resume_in_order_and_before_newcomers(make_world):
    world = make_world(**tiers("suspend"))
    low, newcomer = world.submit(tasks=8), world.submit()
    mid = world.submit(partition="mid", tasks=6)
    high = world.submit(partition="high", tasks=4)
    assert shown(world, low, mid, high) == ["SUSPENDED", "SUSPENDED", "RUNNING"]
    world.finish(high)
    assert shown(world, low, mid) == ["SUSPENDED", "RUNNING"]
    world.ask(requests.Suspend(named(mid)), ROOT)
    assert shown(world, low, mid) == ["RUNNING", "SUSPENDED"]
    world.ask(requests.Resume(named(mid)), ROOT)
    assert shown(world, low, mid) == ["SUSPENDED", "RUNNING"]
    world.finish(mid)
    assert shown(world, low) == ["RUNNING"]
    assert world.job(newcomer).state is JobState.PENDING


def test_a_job_is_exempt_after_it_starts_and_after_it_resumes(make_world):
    world = make_world(**tiers("suspend", exemptSeconds=50))
    low = world.submit(tasks=8)
    for high in [world.submit(partition="high", tasks=8) for _ in range(2)]:
        world.wait(45)
        assert shown(world, low) == ["RUNNING"]
        world.wait(20)
        assert shown(world, low, high) == ["SUSPENDED", "RUNNING"]
        world.finish(high)


def test_a_suspended_job_that_shrinks_gives_its_node_up(make_world):
    world = make_world(**tiers("suspend", nodes=2))
    low = world.submit(min_nodes=2, exclusive=True)
    world.submit(partition="high", required_nodes=("n1",))
    world.ask(requests.Update(named(low), JobChange(node_count=1)))
    assert shown(world, low, world.submit(tasks=8)) == ["SUSPENDED", "RUNNING"]


def test_a_later_preemptor_passes_an_earlier_one_only_if_that_delays_nothing(make_world):
    world = make_world(**tiers("cancel", nodes=2))
    peer, low = world.submit(partition="high", tasks=8, time_limit=60), world.submit(tasks=8)
    wide = world.submit(partition="high", min_nodes=2, exclusive=True, time_limit=10)
    long = world.submit(partition="high", time_limit=90)
    assert shown(world, low) == ["RUNNING"]
    short = world.submit(partition="high", time_limit=30)
    assert shown(world, low, short) == ["PREEMPTED", "RUNNING"]
    world.finish(short)
    world.finish(peer)
    assert shown(world, wide) == ["RUNNING"]
    assert world.job(long).state is JobState.PENDING


def test_the_search_goes_on_past_nodes_that_cannot_help(make_world):
    world = make_world(**tiers("cancel", nodes=150, cpus=2))
    oldest = world.submit(tasks=2)
    world.submit(partition="high", min_nodes=149)
    others = world.submit(array=ArraySpec(indexes.parse("1-149")))
    whole = world.submit(partition="high", exclusive=True)
    world.wait(2)
    assert shown(world, oldest, whole) == ["PREEMPTED", "RUNNING"]
    assert world.state.families[others].active == 149


def define(world, *qos):
    world.ask(requests.LoadAccounts(Roster(qos=list(qos)), [], 0), ROOT)


def test_a_qos_preempts_those_that_it_names_by_their_modes_and_within_its_limits(make_world):
    world = make_world(
        nodes=1, cpus=4, preemption={"by": "qos", "mode": "cancel"}, enforcement={"qos": False}
    )
    limited = Qos(4, "urgent", limits=Limits(grp_jobs=2))
    define(
        world,
        Qos(2, "pauses", priority=5, preempt_mode="suspend"),
        Qos(3, "spare", grace_seconds=50),
        limited,
    )
    jobs = [world.submit(qos=name) for name in ("spare", "normal", "pauses", "pauses")]
    world.ask(requests.Submit(submission().submissions * 200))
    urgent = [world.submit(qos="urgent") for _ in range(3)]
    assert shown(world, *jobs) == ["RUNNING"] * 4
    define(world, replace(limited, preempt=("pauses", "spare")))
    world.wait(60)
    assert shown(world, *jobs) == ["PREEMPTED", "RUNNING", "RUNNING", "SUSPENDED"]
    assert shown(world, *urgent) == ["RUNNING", "RUNNING", "QOSGrpJobsLimit"]


def turns(depth, **shape):
    return shape | {"partition": {"oversubscribe": depth}, "preemption": {"timeSliceSeconds": 10}}


@pytest.mark.parametrize("depth", [2, 3])
def test_as_many_jobs_as_allowed_take_equal_turns(make_world, depth):
    world = make_world(**turns(depth, nodes=2))
    *sharing, extra = [world.submit(min_nodes=2, exclusive=True) for _ in range(depth + 1)]
    for _ in range(60):
        world.wait(10)
        assert shown(world, *sharing).count("RUNNING") == 1
    ran = [world.now - job.started - job.time_suspended(world.now) for job in map(world.job, sharing)]
    assert max(ran) - min(ran) <= 25
    assert world.job(extra).state is JobState.PENDING


def test_turns_never_share_memory(make_world):
    world = make_world(**turns(4, nodes=1))
    first, second = (world.submit(tasks=8, memory_per_node=9000) for _ in range(2))
    world.wait(100)
    assert shown(world, first, second) == ["RUNNING", "Resources"]


def test_a_wide_job_gets_its_turns_among_narrow_ones(make_world):
    world = make_world(**turns(2, nodes=2, cpus=2))
    wide = world.submit(min_nodes=2, exclusive=True)
    narrow = world.submit(array=ArraySpec(indexes.parse("1-4")))
    for _ in range(20):
        world.wait(10)
        world.check()
    for job in world.job(wide), *world.state.families[narrow].records:
        assert 80 <= job.time_suspended(world.now) <= 110
