"""The real core and the real store, with modelled nodes, links and time."""

import itertools
import shutil
from collections import Counter, deque

import msgspec

from batchyard.dispatcher.core import events
from batchyard.dispatcher.core.machine import Core
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef, JobSpec, JobState, Script
from batchyard.model.manifest_reader import read_manifest
from batchyard.model.node import Address, Power
from batchyard.model.process import Identity
from batchyard.model.resources import Resources
from batchyard.model.step import BATCH_STEP, Program, StepSpec, TaskLaunch
from batchyard.plugins.sched.loading import load_scheduler
from batchyard.plugins.switch.facade import DispatcherSwitch
from batchyard.store import reader
from batchyard.store.database import open_engine
from batchyard.store.term import Claimant, resign
from batchyard.store.writer import Writer
from batchyard.transport import orders, requests
from batchyard.transport.tls import Peer, Role

ROOT = Identity(0, 0, "root", "root")
USER = Identity(1000, 1000, "user", "users")
OTHER = Identity(1001, 1000, "other", "users")
ADMIN_HOST = Peer(Role.ADMIN, "head")
SCRIPT = Script(b"#!/bin/sh\n")
LAUNCH = TaskLaunch((Program((b"true",)),), "/")


def manifest(nodes=4, cpus=8, gpus=0, awake=None, partition=None, **spec):
    node_set = {"name": "n", "replicas": nodes, "cpus": cpus, "memory": "16000Mi", "gpus": gpus}
    node_set["minReplicas"] = awake
    main = {"name": "main", "nodeSets": ["n"], "defaultMemoryPerCpu": "100Mi"} | (partition or {})
    document = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchCluster", "metadata": {"name": "test"}}
    spec = {"nodeSets": [node_set], "partitions": [main]} | spec
    return read_manifest(msgspec.json.encode(document | {"spec": spec}))


def named(*refs):
    return JobFilter(tuple(JobRef.parse(str(ref)) for ref in refs))


def over_the_wire(message, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=kind)


class ModelNode:
    """Keeps to transport/orders.py, and runs a step until it is told to finish it."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.linked = self.welcomed = False
        self.inbox, self.outbox, self.said, self.obeyed = deque(), deque(), [], []
        self.boots = self.heard = 0
        self.spool = "spool"
        self.heartbeat = orders.Heartbeat(0.0)
        self.reboot()

    def reboot(self):
        self.boots += 1
        self.jobs, self.forgotten = {}, set()
        self.said, self.obeyed = [], []

    @property
    def frozen(self):
        lease = self.world.manifest.spec.timeouts.lease
        return not self.welcomed and self.world.now - self.heard > lease

    def running(self):
        return [(*key, step) for key, job in self.jobs.items() for step, live in job["steps"].items() if live]

    def awake(self):
        return [key for key in self.running() if self.jobs[key[:2]]["record"].state is not JobState.SUSPENDED]

    def registration(self):
        held = tuple(
            orders.HeldJob(*key, tuple(job["steps"]), job["record"], tuple(job["records"]))
            for key, job in self.jobs.items()
        )
        reports = tuple(report for job in self.jobs.values() for report in job["reports"])
        return orders.Register(
            f"{self.spool}/{self.boots}", Address(self.name, 1), 0, held, reports, suspends=True
        )

    def report(self, report):
        if job := self.jobs.get((report.job, report.attempt)):
            job["reports"].append(report)
        self.said.append(report)
        if self.linked:
            self.outbox.append(report)

    def finish(self, job, attempt, step=BATCH_STEP, status=0, cause="exited"):
        self.jobs[job, attempt]["steps"][step] = False
        if cause == "exited":
            self.world.exits[job, attempt, step] = status
        self.report(orders.StepEnded(job, attempt, step, int(self.world.now), status, cause))
        if step == BATCH_STEP:
            self.end(job, attempt)

    def end(self, job, attempt, setup_failed=False):
        held = self.jobs.get((job, attempt))
        if held and held["ended"]:
            return
        if held:
            held["ended"] = True
            for step in [step for step, live in held["steps"].items() if live]:
                self.finish(job, attempt, step, 15, "stopped")
        self.report(orders.JobEnded(job, attempt, setup_failed))

    def obey(self, order):
        match order:
            case orders.Welcome():
                self.welcomed = True
                for key in order.stale:
                    self.end(*key)
                self.outbox.append(self.heartbeat)
                return
            case orders.StartJob(job) if (job.id, job.attempt) not in self.forgotten:
                held = self.jobs.setdefault(
                    (job.id, job.attempt),
                    {"steps": {}, "records": [], "reports": [], "ended": False},
                )
                if "record" not in held or not any(order is earlier for earlier in self.obeyed):
                    held["record"] = job
            case orders.StartStep(step) if held := self.jobs.get((step.job, step.attempt)):
                if step.id not in held["steps"] and not held["ended"]:
                    held["steps"][step.id] = True
                    held["records"].append(step)
                    self.world.launches[step.job, step.attempt, step.id, self.name] += 1
            case orders.EndStep(job, attempt, step) if (job, attempt, step) in self.running():
                self.finish(job, attempt, step, 15, "stopped")
            case orders.EndJob(job, attempt):
                self.end(job, attempt)
            case orders.Forget(job, attempt, None):
                self.jobs.pop((job, attempt), None)
                self.forgotten.add((job, attempt))
        self.obeyed.append(order)


class World:
    def __init__(self, empty_store, folder, cluster=None):
        shutil.copy(empty_store, folder / "store.db")
        self.engine = open_engine(f"sqlite:///{folder}/store.db")
        self.manifest = cluster or manifest()
        self.now = 1_800_000_000.0
        self.epoch, self.writer = 0, None
        self.replies, self.programs, self.launches, self.exits = {}, [], Counter(), {}
        self.ids = itertools.count()
        self.nodes = {}
        self.restart()
        self.link_all()

    def close(self):
        self.writer.close()
        self.engine.dispose()

    def restart(self):
        """kill -9: whatever was not committed, or not yet delivered, is gone."""
        if self.writer:
            self.writer.close()
        resign(self.engine, self.epoch)
        self.epoch = Claimant(self.engine).try_to_take(0)
        self.writer = Writer(self.engine, self.epoch)
        snapshot = reader.load(self.engine, self.epoch)
        switch = DispatcherSwitch(self.manifest.spec.switch, snapshot.switch_state, lambda job: None)
        self.state = State(
            snapshot,
            self.manifest,
            load_scheduler(self.manifest.spec.scheduler),
            switch,
            Address("head", 1),
            0,
            self.now,
        )
        self.core = Core(self.state, snapshot)
        for node in self.nodes.values():
            self._drop(node)

    def handle(self, event):
        self.core.handle(event, self.now)

    def commit(self, act=True):
        changes, instructions = self.core.flush(self.now)
        if prepared := self.writer.prepare(changes):
            self.writer.commit(prepared, changes.next_job_id)
        for instruction in instructions if act else ():
            self._carry_out(instruction)
        return bool(instructions)

    def _carry_out(self, instruction):
        match instruction:
            case events.Reply(call, reply):
                failed = isinstance(reply, requests.Failure)
                kind = call.request.reply_type()
                self.replies[call] = reply if failed else msgspec.msgpack.decode(reply, type=kind)
            case events.Send(names, order):
                for node in (self.nodes[name] for name in names if name in self.nodes):
                    if node.linked and node.registering is None:
                        node.inbox.append(over_the_wire(order, orders.ToNode))
            case events.Respond(to, orders.Welcome() as welcome):
                node = self.nodes[to.node]
                if node.linked and node.registering is to.message:
                    node.registering = None
                    node.inbox.append(welcome)
            case events.Respond(to, orders.Refused()):
                self.cut(to.node)
            case events.ReplyFromStore(call, query):
                self.replies[call] = self.history(query)
            case events.Recall(call, query):
                call.recalled[query] = self.history(query)
                self.handle(call)
            case events.ReadManifest(call):
                call.manifest = self.manifest
                self.handle(call)
            case events.RunProgram():
                self.programs.append(instruction)

    def history(self, query):
        period = (query.filter, query.since, query.until)
        found = reader.history(self.engine, *period, duplicates=query.duplicates, with_steps=query.steps)
        return requests.Jobs(*found)

    def _drop(self, node):
        if node.welcomed:
            node.heard = self.now
        node.linked = node.welcomed = False
        node.inbox.clear()
        node.outbox.clear()

    def cut(self, name):
        self._drop(self.nodes[name])
        self.handle(events.NodeSilent(name))

    def link(self, name):
        node = self.nodes.setdefault(name, ModelNode(self, name))
        if not node.linked:
            node.linked, node.registering = True, node.registration()
            node.outbox.append(node.registering)

    def link_all(self):
        for name, node in self.state.nodes.items():
            if node.power is not Power.ASLEEP:
                self.link(name)
        self.settle()

    def deliver_report(self, node):
        self.handle(events.NodeSaid(node.name, node.outbox.popleft()))

    def settle(self):
        """Commits and delivers until nothing more happens."""
        busy = True
        while busy:
            busy = self.commit()
            while self.state.background and not self.state.store_problem:
                busy = True
                self.handle(events.Idle())
            for node in self.nodes.values():
                while node.inbox or node.outbox:
                    busy = True
                    node.obey(node.inbox.popleft()) if node.inbox else self.deliver_report(node)

    def tick(self, seconds):
        self.now += seconds
        self.handle(events.Tick(seconds))

    def wait(self, seconds):
        for _ in range(10):
            self.tick(seconds / 10)
            self.settle()

    def post(self, request, caller=USER, peer=ADMIN_HOST, request_id=None):
        request = over_the_wire(request, requests.AnyRequest)
        call = events.Asked(request_id or str(next(self.ids)), caller, peer, request)
        self.handle(call)
        return call

    def ask(self, request, caller=USER, **how):
        call = self.post(request, caller, **how)
        self.settle()
        reply = self.replies.pop(call)
        if isinstance(reply, requests.Failure):
            raise RequestError(reply.code, reply.detail)
        return reply

    def submit(self, caller=USER, script=SCRIPT, **fields):
        return self.ask(submission(script, **fields), caller).ids[0]

    def step(self, job, wait=False, exact=False, overlap=False, distribution=None, **resources):
        spec = StepSpec("step", Resources(**resources), distribution, exact=exact, overlap=overlap)
        return requests.CreateStep(job, spec, LAUNCH, wait)

    def job(self, id):
        return self.state.jobs[id]

    def shown(self, id):
        job = self.job(id)
        return job.reason.value if job.state is JobState.PENDING else job.shown_state.value

    def finish(self, id, status=0):
        job = self.job(id)
        self.nodes[job.nodes[0]].finish(id, job.attempt, status=status)
        self.settle()

    def rows(self, id):
        return self.history(requests.GetHistory(named(id), duplicates=True)).jobs

    def check(self):
        """What must hold after every event."""
        state = self.state
        assert state.queue == {id: job for id, job in state.jobs.items() if job.active}
        assert state.queued_tasks == sum(job.task_count for job in state.queue.values())
        for name, node in state.nodes.items():
            shares, slot = state.occupants[name], state.pool.slots[name]
            assert set(shares) == {job.id for job in state.jobs.values() if name in job.busy_nodes}
            earmarked = state.lending.earmarks.get(name, {}).values()
            for kind in "cpus", "gpus":
                taken = [index for share in shares.values() for index in getattr(share, kind)]
                assert len(taken) == len(set(taken))
                taken += [index for share in earmarked for index in getattr(share, kind)]
                assert getattr(slot, kind) == sorted(set(range(getattr(node, kind))) - set(taken))
            assert slot.memory == node.memory - sum(share.memory for share in (*shares.values(), *earmarked))
        for id, family in state.families.items():
            assert family.active == sum(job.active for job in family.records)
            assert family.pending == sum(job.state is JobState.PENDING for job in family.records)
            assert (id in state.finished) == (not family.active)
        assert all(state.jobs[job].active for job in state.steps)
        assert max(self.launches.values(), default=1) == 1
        attempts = {key[:2] for node in self.nodes.values() if not node.frozen for key in node.running()}
        assert len(attempts) == len({job for job, _ in attempts}), "two attempts of a job run at once"


def submission(script=SCRIPT, **fields):
    resources = {name: fields.pop(name) for name in Resources.__struct_fields__ if name in fields}
    spec = JobSpec(fields.pop("name", "job"), "/", Resources(**resources), **fields)
    return requests.Submit((requests.Submission(spec, script),))
