"""Random limits and jobs, with holds, cancels, requeues and restarts, against a count made from scratch."""

import random

import pytest

from batchyard.model.accounts import AddUsers, Settings
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import ArraySpec, JobChange, JobState
from batchyard.model.limit_reasons import LIMIT_REASONS
from batchyard.transport import requests
from tests.dispatcher.policy_world import ANA, BEN, CAL, add_account, add_qos, edit, set_user
from tests.dispatcher.world import ROOT, named

TEAMS = {"ana": "red", "ben": "red", "cal": "blue"}


def amount(jobs, what):
    shares = [share for job in jobs for share in job.allocation]
    return {
        "jobs": len(jobs),
        "cpu": sum(len(share.cpus) for share in shares),
        "gres/gpu": sum(len(share.gpus) for share in shares),
        "node": len({share.node for share in shares}),
    }[what]


def set_limits(world, dice):
    """Each as (whose jobs, of what, the most). No field is used twice, so that none overrides another."""

    def tres():
        return {"cpu": dice.randint(8, 20), "gres/gpu": dice.randint(2, 4), "node": dice.randint(2, 3)}

    lab, red, each_user, each_team = tres(), dice.randint(1, 5), tres(), dice.randint(1, 4)
    ana = dice.randint(1, 3)
    add_qos(
        world,
        "fast",
        priority=1,
        max_tres_per_user=each_user,
        max_jobs_per_account=each_team,
        max_submit_jobs=12,
    )
    add_account(world, "lab", grp_tres=lab)
    add_account(world, "red", ANA, BEN, parent="lab", grp_jobs=red)
    add_account(world, "blue", CAL, parent="lab")
    set_user(world, ANA, max_jobs=ana)
    edit(world, AddUsers(("ben",), ("red",), settings=Settings(limits={"max_jobs": 1}), partitions=("side",)))
    found = [(lambda job: True, *limit) for limit in lab.items()]
    found += [
        (lambda job: TEAMS[job.owner.user] == "red", "jobs", red),
        (lambda job: job.owner == ANA, "jobs", ana),
        (lambda job: (job.owner, job.spec.partition) == (BEN, "side"), "jobs", 1),
    ]
    for user, team in TEAMS.items():
        found += [
            (lambda j, u=user: (j.owner.user, j.spec.qos) == (u, "fast"), *limit)
            for limit in each_user.items()
        ]
        found.append((lambda j, t=team: (TEAMS[j.owner.user], j.spec.qos) == (t, "fast"), "jobs", each_team))
    return found


def could_fit(job, running, limits):
    """Whether every limit has room for it, even on nodes that are new to them."""
    asked = {
        "jobs": 1,
        "cpu": job.requested.cpus,
        "gres/gpu": job.requested.gpus,
        "node": job.requested.nodes,
    }
    return all(
        amount([*filter(of, running)], what) + asked[what] <= most for of, what, most in limits if of(job)
    )


def check(world, limits):
    world.check()
    queue = world.state.queue.values()
    running = [job for job in queue if job.state is not JobState.PENDING]
    for of, what, most in limits:
        assert amount([*filter(of, running)], what) <= most
    for user in TEAMS:
        assert sum(job.task_count for job in queue if (job.owner.user, job.spec.qos) == (user, "fast")) <= 12
    # One that is left under a limit that has room must be behind its like, which the scheduler holds.
    offered = {like(job) for job in queue if job.reason in ("Priority", "Resources", "JobArrayTaskLimit")}
    for job in queue:
        if job.reason in LIMIT_REASONS and like(job) not in offered:
            assert not could_fit(job, running, limits), job


def like(job):
    return job.owner, job.spec.qos, job.spec.resources, job.spec.time_limit, job.spec.partition


def submit(world, dice):
    nodes = dice.choice([1, 1, 2])
    fields = {
        "min_nodes": nodes,
        "tasks": nodes * dice.choice([1, 4]),
        "gpus_per_node": dice.choice([None, None, 1]),
    }
    if dice.random() < 0.2:
        fields["array"] = ArraySpec(((1, dice.randint(2, 4), 1),), dice.choice([0, 2]))
    owner = dice.choice([ANA, BEN, CAL])
    try:
        world.submit(
            owner,
            partition=dice.choice(["main", "side", "side" if owner == BEN else "side,main"]),
            qos=dice.choice(["", "fast"]),
            time_limit=dice.choice([600, 900]),
            **fields,
        )
    except RequestError as error:
        assert error.code is ErrorCode.SUBMIT_LIMIT


def in_state(world, state):
    return [job.id for job in world.state.queue.values() if job.state is state]


def disturb(world, dice):
    pending, running = in_state(world, JobState.PENDING), in_state(world, JobState.RUNNING)
    roll = dice.random()
    if roll < 0.4:
        submit(world, dice)
    elif roll < 0.7 and running:
        world.finish(dice.choice(running))
    elif roll < 0.75 and running:
        world.ask(dice.choice([requests.Requeue, requests.Cancel])(named(dice.choice(running))), ROOT)
    elif roll < 0.85 and pending:
        kind = dice.choice([requests.Hold, requests.Release, requests.Cancel])
        world.ask(kind(named(dice.choice(pending))), ROOT)
    elif roll < 0.92 and pending:
        change = dice.choice([JobChange(nice=50), JobChange(qos="fast"), JobChange(qos="normal")])
        world.ask(requests.Update(named(dice.choice(pending)), change), ROOT)
    elif roll < 0.98:
        world.tick(dice.choice([1, 70]))
        world.settle()
    else:
        world.restart()
        world.link_all()


@pytest.mark.parametrize("seed", range(6))
def test_no_limit_is_exceeded_and_every_job_starts(make_world, seed):
    dice = random.Random(seed)
    weights = {"age": 100, "fairShare": 1000, "qos": 300} if seed % 2 else {}
    partitions = [
        {"name": name, "nodeSets": ["n"], "defaultMemoryPerCpu": memory}
        for name, memory in [("main", "100Mi"), ("side", "200Mi")]
    ]
    world = make_world(gpus=2, partitions=partitions, priority={"weights": weights, "maxAge": 10})
    limits = set_limits(world, dice)
    for _ in range(150):
        disturb(world, dice)
        check(world, limits)
    for id in in_state(world, JobState.PENDING):
        world.ask(requests.Release(named(id)), ROOT)
    world.wait(11)  # those that were requeued
    while running := in_state(world, JobState.RUNNING):
        world.finish(dice.choice(running))
        check(world, limits)
    assert not world.state.queue
    assert all(not tally.running and not tally.submitted for tally in world.state.ledger.tallies.values())
    assert not world.state.ledger.lines.of_job
