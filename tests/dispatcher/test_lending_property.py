"""The property test of faults, on a cluster that also suspends, preempts, takes turns and reserves."""

from random import Random

import pytest

from batchyard.model.job import JobState
from batchyard.model.reservation import ReservationChange
from batchyard.transport import requests
from tests.dispatcher.test_faults_property import NODES, Faults
from tests.dispatcher.world import ROOT, named

PARTITIONS = {
    "top": {"priorityTier": 3},
    "turns": {"priorityTier": 2, "preemptMode": "suspend", "oversubscribe": 2},
    "pauses": {"preemptMode": "suspend"},
    "again": {},
    "warned": {"priorityTier": 0, "graceSeconds": 20},
}


class Lending(Faults):
    cluster = Faults.cluster | {
        "preemption": {"by": "partition", "timeSliceSeconds": 5},
        "partitions": [
            {"name": name, "nodeSets": ["n"], "defaultMemoryPerCpu": "2500Mi"} | settings
            for name, settings in PARTITIONS.items()
        ],
    }

    def placing(self, random):
        booked = list(self.world.state.reservations) if random.random() < 0.1 else []
        return {
            "partition": random.choice(list(PARTITIONS)),
            "time_limit": random.choice([0, 600]),
            "reservation": random.choice(booked or [""]),
        }

    def administer(self, random):
        world = self.world
        target, start = named(self.some_job(random)), int(world.now) + random.choice([0, 30])
        flags = ("IGNORE_JOBS", *random.choice([(), ("MAINT",)]))
        nodes = tuple(random.sample(NODES, 2))
        booking = ReservationChange(start, start + 40, nodes=nodes, users=("user",), flags=flags)
        request = random.choice(
            [
                *[requests.Suspend(target), requests.Resume(target)] * 3,
                requests.SetPartition(random.choice(list(PARTITIONS)), random.choice(["UP", "UP", "DOWN"])),
                requests.Reserve(random.choice("ab"), booking, create=True),
                requests.DeleteReservation(random.choice("ab")),
                requests.Reconfigure(),
            ]
        )
        world.post(request, ROOT)

    def pass_time(self, random):
        self.world.link_all()
        self.world.tick(random.choice([1, 6]))

    def weights(self):
        return super().weights() | {self.submit: 8, self.administer: 5, self.pass_time: 5, self.finish: 4}

    def check(self):
        super().check()
        state = self.world.state
        for job in state.jobs.values():
            if job.spec.reservation or job.attempt:
                self.disturbed.add(job.family)
            assert (job.id in state.lending.waiters) == (
                job.state is JobState.SUSPENDED and job.suspended_for != "administrator"
            )
        for name, shares in state.occupants.items():
            assert sum(share.memory for share in shares.values()) <= state.nodes[name].memory
            for job in (state.jobs[id] for id in shares if state.jobs[id].state is JobState.RUNNING):
                assert shares[job.id] in job.allocation or name not in job.nodes
        assert state.lending.earmarked.keys() == state.lending.waiters.keys() | state.lending.claims.keys()

    def unblock(self):
        super().unblock()
        for name in PARTITIONS:
            self.world.ask(requests.SetPartition(name, "UP"), ROOT)
        self.world.ask(requests.Resume(named()), ROOT)
        self.world.wait(80)
        super().unblock()
        for job in list(self.world.state.queue.values()):
            # An update while it was held has left it too large for a node.
            if (job.spec.resources.min_nodes, job.spec.resources.tasks) == (1, 4):
                self.disturbed.add(job.family)
                self.world.ask(requests.Cancel(named(job.id)))


@pytest.mark.parametrize("seed", range(30))
def test_nothing_is_oversubscribed_and_every_job_runs_to_its_end(empty_store, seed):
    machine, random = Lending(empty_store), Random(seed)
    for _ in range(12):
        machine.burst(random=random)
    machine.teardown()
