"""Where jobs and tasks go. The expected layouts are what Slurm gives on the same four nodes."""

import pytest

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.transport import requests
from tests.dispatcher.world import ROOT, named


@pytest.mark.parametrize(
    ("asked", "cpus", "tasks"),
    [
        ({"min_nodes": 2, "tasks": 8}, [7, 1], [7, 1]),
        ({"tasks": 10}, [8, 2], [8, 2]),
        ({"min_nodes": 4, "tasks": 20}, [8, 8, 3, 1], [8, 8, 3, 1]),
        ({"min_nodes": 3, "tasks": 7, "exclusive": True}, [8, 8, 8], [3, 2, 2]),
        ({"tasks": 10, "exclusive": True}, [8, 8], [5, 5]),
        ({"exclusive": True}, [8], [8]),
        ({"tasks": 5, "cpus_per_task": 3}, [6, 6, 3], [2, 2, 1]),
        ({"min_nodes": 2, "max_nodes": 4}, [1] * 4, [1] * 4),
        ({"min_nodes": 2, "max_nodes": 4, "tasks": 3}, [1] * 3, [1] * 3),
        ({"tasks": 7, "tasks_per_node": 3}, [3] * 3, [3] * 3),
        ({"min_nodes": 2, "tasks": 20, "overcommit": True}, [1, 1], [10, 10]),
        ({"min_cpus_per_node": 3}, [3], [3]),
        ({"tasks": 4, "memory_per_cpu": 8000}, [2, 2], [2, 2]),
        ({"tasks": 4, "required_nodes": ("n2", "n3")}, [3, 1], [3, 1]),
    ],
)
def test_a_job_is_packed_as_slurm_packs_it(world, asked, cpus, tasks):
    shares = world.job(world.submit(**asked)).allocation
    assert ([len(share.cpus) for share in shares], [share.tasks for share in shares]) == (cpus, tasks)


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        ({"cpus_per_task": 9}, ErrorCode.CPUS_UNAVAILABLE),
        ({"min_nodes": 1, "tasks": 9}, ErrorCode.CONFIGURATION_UNAVAILABLE),
        ({"memory_per_cpu": 20000}, ErrorCode.MEMORY_UNAVAILABLE),
        ({"required_nodes": ("zz",)}, ErrorCode.INVALID_NODE),
        ({"required_nodes": ("n1",), "excluded_nodes": ("n1",)}, ErrorCode.INVALID_NODE),
        ({"min_nodes": 1, "required_nodes": ("n1", "n2")}, ErrorCode.INVALID_NODE_COUNT),
        ({"gpus_per_node": 1}, ErrorCode.INVALID_GRES),
        ({"tasks": 2**31 - 1}, ErrorCode.TOO_LARGE),
        ({"deadline": 1}, ErrorCode.INVALID_TIME_LIMIT),
        ({"partition": "none"}, ErrorCode.INVALID_PARTITION),
        ({"mail_user": "|sh"}, ErrorCode.INVALID_REQUEST),
        ({"mail_user": "-Sfile"}, ErrorCode.INVALID_REQUEST),
        ({"nice": -1}, ErrorCode.ACCESS_DENIED),
    ],
)
def test_what_can_never_run_is_refused_and_uses_no_id(world, asked, code):
    with pytest.raises(RequestError) as refusal:
        world.submit(**asked)
    assert refusal.value.code is code
    assert world.submit() == 1


def test_a_job_beyond_its_partition_waits_and_blocks_nobody(make_world):
    world = make_world(partition={"maxTime": 60, "maxNodes": 3})
    jobs = [world.submit(**asked) for asked in ({"min_nodes": 5}, {"min_nodes": 4}, {"time_limit": 61}, {})]
    reasons = ["PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "RUNNING"]
    assert list(map(world.shown, jobs)) == reasons


def test_a_waiting_job_shows_the_nodes_and_memory_that_it_will_need(world):
    assert world.job(world.submit(hold=True, tasks=20)).requested.nodes == 3
    assert world.job(world.submit(hold=True, min_nodes=4, memory_per_node=0)).requested.memory == 64000


def test_a_job_is_not_split_where_one_node_has_room(world):
    world.submit(tasks=6)
    assert world.job(world.submit(tasks=4)).nodes == ["n2"]


def test_gpus_are_handed_out_by_index_and_come_back(make_world):
    world = make_world(nodes=1, gpus=3)
    first, second, third = (world.submit(gpus_per_node=count) for count in (1, 2, 1))
    assert [world.job(id).allocation[0].gpus for id in (first, second)] == [(0,), (1, 2)]
    world.finish(second)
    assert world.job(third).allocation[0].gpus == (1,)


def test_a_wide_job_is_not_overtaken(world):
    first = world.submit()
    wide, small = world.submit(min_nodes=4, exclusive=True), world.submit()
    assert (world.shown(wide), world.shown(small)) == ("Resources", "Priority")
    world.finish(first)
    assert (world.shown(wide), world.shown(small)) == ("RUNNING", "Resources")


def test_a_job_that_waits_for_one_node_keeps_only_that_node(world):
    world.submit(required_nodes=("n1",))
    pinned, free = world.submit(required_nodes=("n1",), exclusive=True), world.submit()
    assert (world.shown(pinned), world.job(free).nodes) == ("Resources", ["n2"])


def test_a_job_that_needs_a_drained_node_blocks_nobody_and_runs_on_resume(world):
    world.ask(requests.SetNodes(("n2",), "drain", "fan"), ROOT)
    wide, pinned, small = world.submit(min_nodes=4), world.submit(required_nodes=("n2",)), world.submit()
    assert list(map(world.shown, (wide, pinned, small))) == ["Resources", "ReqNodeNotAvail", "RUNNING"]
    world.ask(requests.SetNodes(("n2",), "resume"), ROOT)
    assert (world.shown(wide), world.shown(pinned)) == ("RUNNING", "RUNNING")


def test_cancelling_the_waiting_job_lets_the_next_go(world):
    world.submit()
    wide, small = world.submit(min_nodes=4, exclusive=True), world.submit()
    world.ask(requests.Cancel(named(wide)))
    assert world.shown(small) == "RUNNING"


@pytest.mark.parametrize(
    ("job", "step", "ranks"),
    [
        ({"min_nodes": 2, "tasks": 8}, {}, [range(7), [7]]),
        ({"min_nodes": 2, "tasks": 8}, {"tasks": 4}, [range(3), [3]]),
        ({"tasks": 10}, {"tasks": 6}, [range(4), [4, 5]]),
        ({"min_nodes": 3, "exclusive": True}, {}, [[0], [1], [2]]),
        (
            {"min_nodes": 3, "exclusive": True},
            {"tasks": 7, "distribution": "cyclic"},
            [[0, 3, 6], [1, 4], [2, 5]],
        ),
        ({"min_nodes": 2, "cpus_per_task": 4}, {"cpus_per_task": 2}, [[0, 1], [2, 3]]),
        ({"min_nodes": 2, "tasks_per_node": 2}, {}, [[0, 1], [2, 3]]),
        ({"min_nodes": 2}, {"tasks": 5, "overcommit": True}, [range(3), [3, 4]]),
        ({"min_nodes": 2, "tasks": 4}, {"tasks": 4, "tasks_per_node": 2}, [range(3), [3]]),
        (
            {"min_nodes": 2, "exclusive": True},
            {"distribution": "arbitrary", "required_nodes": ("n2", "n1", "n2")},
            [[1], [0, 2]],
        ),
    ],
)
def test_a_step_is_laid_out_as_slurm_lays_it_out(world, job, step, ranks):
    grant = world.ask(world.step(world.submit(**job), **step))
    assert [share.ranks for share in grant.step.shares] == list(map(tuple, ranks))


def test_steps_share_no_cpu_unless_they_overlap(world):
    job = world.submit(tasks=2)
    first, second = (world.ask(world.step(job, exact=True, tasks=1)).step for _ in range(2))
    assert (first.shares[0].cpus, second.shares[0].cpus) == ((0,), (1,))
    with pytest.raises(RequestError, match="other steps"):
        world.ask(world.step(job, exact=True, tasks=1))
    assert world.ask(world.step(job, overlap=True)).step.id == 2
    waiting = world.post(world.step(job, wait=True, exact=True, tasks=1))
    world.settle()
    assert waiting not in world.replies
    world.nodes["n1"].finish(job, 0, second.id)
    world.settle()
    assert world.replies[waiting].step.shares[0].cpus == (1,)
