"""Drives the core through lost, repeated and reordered messages, restarts and reboots."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import ClassVar

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from batchyard.dispatcher.core import events
from batchyard.model import indexes
from batchyard.model.job import ArraySpec, Condition, Dependency, JobChange, JobState
from batchyard.model.step import BATCH_STEP
from batchyard.transport import requests
from tests.dispatcher.world import ROOT, World, manifest, named, submission

NODES = ("n1", "n2", "n3")


class Faults(RuleBasedStateMachine):
    """Each rule is a burst of seeded actions: Hypothesis's own steps are too few to reach deep states."""

    cluster: ClassVar = {
        "nodes": 3,
        "cpus": 3,
        "gpus": 1,
        "jobs": {"maxRequeues": 1000, "keepFinishedSeconds": 40},
    }

    def __init__(self, empty_store):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(empty_store, Path(self.folder.name), manifest(**self.cluster))
        self.calls = []
        self.disturbed = set()
        """Families that a user cancelled or requeued."""
        self.node_faults = False

    def some_job(self, random):
        return random.randrange(1, self.world.state.next_job_id + 1)

    def submit(self, random):
        fields = random.choice(
            [
                {},
                {"min_nodes": 2},
                {"tasks": 4, "no_kill": True},
                {"gpus_per_node": 1},
                {"exclusive": True},
                {"required_nodes": ("n2",)},
                {"array": ArraySpec(indexes.parse("0-4"), random.randrange(3))},
                {"dependency": Dependency((Condition("afterany", self.some_job(random)),))},
                {"dependency": Dependency((Condition("singleton"),))},
            ]
        )
        fields |= self.placing(random)
        self.calls.append(self.world.post(submission(name=f"job{len(self.calls) % 5}", **fields)))

    def placing(self, random):
        return {}

    def retry(self, random):
        if self.calls:
            call = random.choice(self.calls)
            self.calls.append(self.world.post(call.request, request_id=call.request_id))

    def interfere(self, random):
        id = self.some_job(random)
        target = named(random.choice([id, id, f"{id}_[1-2]"]))
        request = random.choice(
            [
                requests.Cancel(target),
                requests.Requeue(target),
                requests.Hold(target),
                requests.Release(target),
                requests.Update(target, JobChange(node_count=1)),
                self.world.step(id, wait=True, exact=True),
                self.world.step(id, wait=True, tasks=1),
            ]
        )
        if isinstance(request, requests.Cancel | requests.Requeue) and id in self.world.state.jobs:
            self.disturbed.add(self.world.job(id).family)
        self.world.post(request)

    def commit(self, random):
        self.world.commit()

    def deliver(self, random):
        node = self.world.nodes[random.choice(NODES)]
        for _ in range(random.randrange(1, 8)):
            if node.inbox:
                node.obey(node.inbox.popleft())
            elif node.outbox:
                self.world.deliver_report(node)

    def repeat(self, random):
        node = self.world.nodes[random.choice(NODES)]
        if node.welcomed and node.obeyed:
            node.obey(random.choice(node.obeyed))
        if node.welcomed and node.said and not node.outbox:
            self.world.handle(events.NodeSaid(node.name, random.choice(node.said)))

    def finish(self, random):
        node = self.world.nodes[random.choice(NODES)]
        if node.awake() and not node.frozen:
            node.finish(*random.choice(node.awake()), status=random.choice([0, 0, 3 << 8]))

    def cut(self, random):
        self.world.cut(random.choice(NODES))

    def link(self, random):
        self.world.link(random.choice(NODES))

    def tick(self, random):
        self.world.tick(random.choice([1, 15, 30]) if self.node_faults else 0.01)

    def crash(self, random):
        if random.random() < 0.5:
            self.world.commit(act=False)
        self.world.restart()

    def reboot(self, random):
        if self.node_faults:
            name = random.choice(NODES)
            self.world.cut(name)
            self.world.nodes[name].reboot()

    def weights(self):
        return {
            self.submit: 4, self.retry: 2, self.interfere: 3, self.commit: 14, self.deliver: 30,
            self.repeat: 4, self.finish: 10, self.cut: 1, self.link: 10, self.tick: 4, self.crash: 1,
            self.reboot: 0.5,
        }  # fmt: skip

    def check(self):
        self.world.check()

    @rule(random=st.randoms(use_true_random=True))
    def burst(self, random):
        if not self.calls:
            self.node_faults = random.random() < 0.5
        weights = self.weights()
        for action in random.choices(list(weights), list(weights.values()), k=40):
            action(random)
            self.check()

    @invariant()
    def one_request_is_one_job(self):
        answers = {
            (call.request_id, self.acknowledged(call)) for call in self.calls if self.acknowledged(call)
        }
        assert len(answers) == len({id for id, _ in answers}) == len({job for _, job in answers})

    def acknowledged(self, call):
        reply = self.world.replies.get(call)
        return reply.ids[0] if isinstance(reply, requests.Submitted) else None

    def teardown(self):
        try:
            self.run_to_the_end()
            self.check_the_record()
        finally:
            self.world.close()
            self.folder.cleanup()

    def unblock(self):
        self.world.ask(requests.Release(named()), ROOT)

    def run_to_the_end(self):
        world = self.world
        world.link_all()
        self.unblock()
        for _ in range(500):
            for node in world.nodes.values():
                while node.awake():
                    node.finish(*node.awake()[0])
            world.tick(2)
            world.settle()
            self.check()
            if not world.state.queue:
                break
        assert not world.state.queue
        assert not any(node.jobs for node in world.nodes.values())
        assert not (world.state.steps or world.state.launches or world.state.attended)

    def check_the_record(self):
        world = self.world
        scripts = Counter(job for job, _, step, _ in world.launches if step == BATCH_STEP)
        for family in set(filter(None, map(self.acknowledged, self.calls))):
            rows = world.history(requests.GetHistory(named(family))).jobs
            array = rows[0].spec.array
            tasks = sorted(task for row in rows for task in indexes.members(row.array_tasks))
            assert tasks == list(indexes.members(array.indexes if array else ()))
            for row in rows if family not in self.disturbed else ():
                assert row.state in (JobState.COMPLETED, JobState.FAILED)
                assert row.status == world.exits[row.id, row.attempt, BATCH_STEP]
                assert scripts[row.id] == 1 or self.node_faults


def seeded(examples):
    return settings(
        max_examples=examples,
        stateful_step_count=15,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def test_every_acknowledged_job_runs_once_and_keeps_its_exit_code(empty_store):
    run_state_machine_as_test(lambda: Faults(empty_store), settings=seeded(40))
