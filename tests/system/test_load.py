"""Crowds, floods and scarce descriptors, at small sizes. benchmarks/load.py has the large ones."""

import asyncio
import os
import resource
import select
from contextlib import ExitStack, closing

import psutil
import pytest

from batchyard.cli.processes import DISPATCHER, GATEWAY
from batchyard.containers.shepherd.channel import Channel
from batchyard.model.job import JobSpec, Script
from batchyard.transport.requests import GetJobs, Submission, Submit
from tests import crowd
from tests.fleet import fleet
from tests.harness import ALICE, BOB, PATIENCE, eventually


def jobs(count, **spec):
    return Submit((Submission(JobSpec("job", "/", **spec), Script(b"#!/bin/sh\n")),) * count)


def socket_of(cluster):
    return cluster.dir / "run/gateway.sock"


def test_more_nodes_than_the_soft_limit_of_files_all_reconnect_and_keep_their_jobs():
    async def scenario(nodes):
        spec = {
            "nodeSets": [{"name": "n", "replicas": nodes, "cpus": 1, "memory": "1Gi"}],
            "partitions": [{"name": "main", "nodeSets": ["n"]}],
        }
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))  # the fleet raises it after the start
        async with fleet(spec) as cluster, asyncio.timeout(PATIENCE):
            await cluster.until_linked()
            await cluster.call(jobs(nodes + 1))
            while len(cluster.running) < nodes:
                await asyncio.sleep(0.05)
            cluster.kill(DISPATCHER)
            cluster.start(DISPATCHER)
            await cluster.until_linked()
            return sorted((job.state, job.attempt) for job in (await cluster.call(GetJobs())).jobs)

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        assert asyncio.run(scenario(100)) == [("PENDING", 0), *[("RUNNING", 0)] * 100]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def under_ulimit(make_cluster):
    return make_cluster(nodes=1, cpus=16, up=False).up(under=("prlimit", "--nofile=512:512"))


def test_200_commands_at_once_beside_an_array_with_more_tasks_than_descriptors(under_ulimit):
    cluster = under_ulimit
    array = cluster.submit("--array=1-600", "-o/dev/null", "--wrap=true")
    with cluster.paused(GATEWAY):
        commands = [
            crowd.begin(os.getuid(), socket_of(cluster), "sbatch", "--parsable", "--hold", "--wrap=true")
            for _ in range(200)
        ]
    codes, ids = zip(*map(crowd.outcome, commands), strict=True)
    assert (set(codes), len(set(ids))) == ({0}, 200)
    assert cluster.wait(array) == "COMPLETED"
    assert cluster.sh(f"sacct -nPXD -oState -j{array}").split() == ["COMPLETED"] * 600


@pytest.mark.root
@pytest.mark.parametrize("command", [("squeue",), ("sacct", "-a"), ("sbatch", "--hold", "--wrap=true")])
def test_a_flood_is_not_served_before_another_users_command(cluster, command):
    cluster.call(jobs(50, hold=True))
    for uid in (ALICE, BOB):  # so that neither waits to be looked up
        cluster.sh("squeue", uid=uid)
    with ExitStack() as stack:
        answered, users = stack.enter_context(select.epoll()), {}
        with cluster.paused(DISPATCHER):
            for uid in [ALICE] * 400 + [BOB]:
                connection = stack.enter_context(closing(crowd.begin(uid, socket_of(cluster), *command)))
                answered.register(connection, select.EPOLLRDHUP | select.EPOLLONESHOT)
                users[connection.fileno()] = uid
            cluster.sh("squeue --version")  # the gateway has now read them all
        order = []
        while len(order) < len(users):  # epoll keeps the order in which they became ready
            ready = answered.poll(PATIENCE)
            assert ready
            order += [users[descriptor] for descriptor, _ in ready]
    assert order.index(BOB) < 200


@pytest.mark.root
def test_one_users_connections_leave_room_for_the_others(under_ulimit):
    cluster = under_ulimit
    with ExitStack() as stack:
        for _ in range(800):
            stack.enter_context(closing(crowd.connect_as(ALICE, socket_of(cluster))))
        assert cluster.sh("srun echo served", uid=BOB) == "served"
        assert "at most 256 commands at once" in cluster.run("squeue", uid=ALICE).stderr
    eventually(lambda: not cluster.run("squeue", uid=ALICE).returncode)


def test_answers_that_nobody_reads_do_not_pile_up(cluster):
    cluster.call(jobs(1000, hold=True, comment="x" * 4000))
    listing = ("squeue", "-h", "-o", "%k")
    gateway = psutil.Process(cluster.pid(GATEWAY))
    before = gateway.num_fds()
    with ExitStack() as stack:
        for _ in range(60):
            last = stack.enter_context(closing(crowd.begin(os.getuid(), socket_of(cluster), *listing)))
            assert select.select([last], [], [], PATIENCE)[0]
        assert cluster.sh("srun echo served") == "served"
        assert gateway.num_fds() - before < 45
        assert crowd.outcome(last) == (0, ("x" * 4000 + "\n") * 1000)


def test_a_repeated_acknowledgement_is_no_sign_that_srun_still_reads():
    """Or a cancelled step would wait for good, wherever killWait is longer than the gateway's keep-alive."""
    channel = Channel(lambda message: None, lambda full: None)
    channel.attach(1, 0)
    for _ in range(2):
        channel.output(False, b"y\n")
    channel.last_change = 0
    channel.acknowledge(0)
    assert channel.last_change == 0
    channel.acknowledge(1)
    assert channel.last_change > 0
