"""Seeded workloads on the core, checked against placement itself rather than against the planner."""

from random import Random

import pytest

from batchyard.model.job import JobState
from batchyard.model.resources import Resources
from batchyard.plugins.sched.placement import place
from batchyard.transport import requests

CLUSTER = {
    "nodeSets": [
        {"name": "n", "replicas": 3, "cpus": 8, "memory": "16000Mi"},
        {"name": "g", "replicas": 2, "cpus": 6, "memory": "8000Mi", "gpus": 2, "gpuType": ["a", "b"]},
    ],
    "partitions": [{"name": "main", "nodeSets": ["n", "g"], "defaultMemoryPerCpu": "100Mi"}],
}


def some_request(random):
    return random.choice(
        [
            {"cpus_per_task": random.randint(1, 8)},
            {"min_nodes": random.randint(1, 5), "exclusive": True},
            {"min_nodes": random.randint(1, 4), "tasks_per_node": random.randint(1, 6)},
            {"tasks": random.randint(2, 30)},
            {"min_nodes": 2, "tasks": random.randint(2, 16)},
            {"memory_per_node": random.randint(1000, 16_000)},
            {"gpus_per_node": random.randint(1, 2)},
            {"gpus_per_node": 1, "gpu_type": random.choice("ab")},
            {"gpus": random.randint(1, 4)},
            {"gpus": 2, "tasks": random.randint(2, 6)},
            {"gpus_per_node": 1, "cpus_per_gpu": random.randint(1, 6)},
            {"min_nodes": random.randint(2, 3), "tasks_per_node": random.randint(1, 6), "contiguous": True},
            {"memory_per_node": 0},
        ]
    )


def run(world, random, jobs, *, early, after_submission=lambda id: None):
    """Returns each job's start. With `early`, jobs end before their limits."""
    starts, ends, left = {}, {}, jobs
    while left or world.state.queue:
        for job in world.state.queue.values():
            if job.state is JobState.RUNNING and job.id not in starts:
                limit = 60 * job.spec.time_limit
                starts[job.id] = job.started
                ends[job.id] = job.started + (random.randint(1, limit) if early else limit)
        if left and (not ends or random.random() < 0.75):
            left -= 1
            after_submission(world.submit(time_limit=random.choice([1, 5, 20, 90]), **some_request(random)))
        else:
            assert ends, "jobs wait on an idle cluster"
            world.now = min(ends.values())
            for id in [id for id, end in ends.items() if end == world.now]:
                del ends[id]
                world.nodes[world.job(id).nodes[0]].finish(id, 0)
            for node in world.nodes.values():
                while node.outbox:
                    world.deliver_report(node)
            world.settle()
        world.check()
    return starts


@pytest.mark.parametrize("plugin", ["fifo", "backfill", "responsive"])
@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_oversubscribed_and_every_job_starts(make_world, plugin, seed):
    world = make_world(scheduler={"plugin": plugin}, **CLUSTER)
    assert len(run(world, Random(seed), 40, early=True)) == 40


def first_start(world, asked: Resources):
    """When the job could start if nothing else did, by giving the running jobs' shares back in turn."""
    pool, freed = world.state.pool, []
    running = [job for job in world.state.queue.values() if job.state is JobState.RUNNING]
    when = world.now
    for job in sorted(running, key=lambda job: job.started + 60 * job.spec.time_limit):
        if place(pool, pool.usable, asked):
            break
        when = job.started + 60 * job.spec.time_limit
        freed += job.allocation
        for share in job.allocation:
            pool.give_back(share)
    for share in freed:
        pool.take(share)
    return when


@pytest.mark.parametrize("seed", range(6))
def test_the_first_in_line_starts_as_soon_as_it_would_with_nobody_behind_it(make_world, seed):
    world, promised = make_world(**CLUSTER), {}

    def promise(_):
        first = next(world.state.scheduler.waiting(world.state.pool), None)
        if first and first.job not in promised:
            promised[first.job] = first_start(world, first.resources)

    starts = run(world, Random(seed), 50, early=seed % 2, after_submission=promise)
    assert promised and world.state.cycles.backfilled
    assert {id: starts[id] for id, when in promised.items() if starts[id] > when} == {}


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 20, 35])
def test_a_newcomer_moves_no_booked_start(make_world, seed):
    world, compared = make_world(**CLUSTER), []
    submit = world.submit

    def forecast():
        return {job.id: job.expected_start for job in world.ask(requests.GetJobs(forecast=True)).jobs}

    def submit_and_compare(**fields):
        before = forecast()
        id = submit(**fields)
        after = forecast()
        compared.extend(before)
        assert all(after[job.id] for job in world.state.queue.values() if not job.started)
        assert {job: after[job] for job in before if after[job] > before[job]} == {}
        return id

    world.submit = submit_and_compare
    run(world, Random(seed), 30, early=True)
    assert world.state.cycles.backfilled and compared
