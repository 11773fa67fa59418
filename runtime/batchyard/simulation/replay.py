"""Drives the dispatcher's core from one event to the next, and stands in for its nodes.

Only the nodes know a job's run time, so no plugin can.
"""

import heapq
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec.structs import replace

from batchyard.dispatcher.core import events
from batchyard.dispatcher.core.machine import Core
from batchyard.dispatcher.core.state import State
from batchyard.model.accounts import Association, Roster
from batchyard.model.job import Job, JobSpec, JobState, Script
from batchyard.model.manifest import BatchCluster
from batchyard.model.node import Address
from batchyard.model.process import Identity
from batchyard.model.resources import Resources
from batchyard.model.step import BATCH_STEP
from batchyard.model.submit_policy import SubmitPolicy
from batchyard.model.usage import ROOT
from batchyard.plugins.sched.loading import load_scheduler
from batchyard.plugins.switch.facade import DispatcherSwitch
from batchyard.simulation.machine import cpu_count
from batchyard.simulation.swf import Omissions, Outcome, Trace, TraceJob
from batchyard.store.records import Snapshot
from batchyard.transport import orders, requests
from batchyard.transport.tls import Peer, Role

_EPOCH = 1_000_000_000
"""The core's clock at the trace's second 0, since to the core a time of 0 means never."""
_FIRST_UID = 1000
_LOGIN_HOST = Peer(Role.LOGIN, "trace")
_SCRIPT = Script(b"#!/bin/sh\n")
_decode_reply = msgspec.msgpack.Decoder(requests.Submitted).decode


@dataclass
class Schedule:
    cpus: int
    outcomes: list[Outcome] = field(default_factory=list)
    omitted: Omissions = field(default_factory=dict)


@dataclass(slots=True)
class _Run:
    job: Job
    started: int
    length: int
    left: int
    """Seconds, when it last started, stopped or went on."""
    due: int | None = None
    """None while it is suspended."""

    def pause(self, now: int) -> None:
        if self.due is not None:
            self.left, self.due = self.due - now, None


def replay(trace: Trace, manifest: BatchCluster) -> Schedule:
    # A trace has its jobs as the site's policy left them.
    return _Replay(trace, replace(manifest, spec=replace(manifest.spec, submit_policy=SubmitPolicy()))).run()


def _roster(trace: Trace) -> Roster:
    """Each group is an account, and all shares are equal."""
    members = sorted({(job.group, job.user) for job in trace.jobs})
    rows = [(f"group{group}", "", ROOT) for group in dict.fromkeys(group for group, _ in members)]
    rows += [(f"group{group}", f"user{user}", "") for group, user in members]
    first = len(Roster().with_root().associations) + 1
    return Roster([Association(id, *row) for id, row in enumerate(rows, first)]).with_root()


@lru_cache(maxsize=4096)
def _identity(user: int, group: int) -> Identity:
    return Identity(_FIRST_UID + user, _FIRST_UID + group, f"user{user}", f"group{group}")


class _Replay:
    def __init__(self, trace: Trace, manifest: BatchCluster) -> None:
        spec, snapshot = manifest.spec, Snapshot(1, b"", roster=_roster(trace))
        scheduler = load_scheduler(spec.scheduler)
        switch = DispatcherSwitch(spec.switch, None, lambda job: None)
        self._now = _EPOCH
        state = State(snapshot, manifest, scheduler, switch, Address("trace", 1), 0, self._now)
        self._core = Core(state, snapshot)
        self._jobs = trace.jobs
        self._weighted = spec.priority.weighted
        self._has_turns = any(partition.oversubscribe > 1 for partition in spec.partitions)
        self._exempt_seconds = spec.preemption.exempt_seconds
        self._partitions, self._queues = (
            {number: name for number, name in trace.names(kind).items() if name in state.partitions}
            for kind in ("Partition", "Queue")
        )
        self._schedule = Schedule(cpu_count(manifest))
        self._asking: dict[events.Asked, TraceJob] = {}
        self._queued: dict[int, TraceJob] = {}
        self._running: dict[int, _Run] = {}
        self._ends: list[tuple[int, int]] = []

    def run(self) -> Schedule:
        state, ends, arrivals = self._core.state, self._ends, self._jobs[::-1]
        for name in state.nodes:
            self._say(name, orders.Register("spool/1", Address(name, 1), 0, suspends=True))
            self._say(name, orders.Heartbeat(0.0))
        self._settle()
        while (moment := self._next(_EPOCH + arrivals[-1].submitted if arrivals else math.inf)) < math.inf:
            before, self._now = self._now, max(self._now, math.ceil(moment))
            while ends and ends[0][0] == self._now:
                self._finish(heapq.heappop(ends)[1])
            while arrivals and _EPOCH + arrivals[-1].submitted == self._now:
                self._submit(arrivals.pop())
            self._core.handle(events.Tick(self._now - before), self._now)
            self._settle()
        for id, job in self._queued.items():
            waiting = state.queue.get(id)
            self._omit(job, f"waits for ever, for {waiting.reason}" if waiting else "cancelled by the policy")
        return self._schedule

    def _next(self, arrival: float) -> float:
        """The dispatcher ticks all the time, but only these ticks can change anything."""
        state = self._core.state
        moment = min(arrival, self._ends[0][0] if self._ends else math.inf, state.timers.soonest())
        if len(state.queue) == len(self._running) and not state.lending.waiters:
            return moment
        if self._has_turns and self._running:
            moment = min(moment, _EPOCH + state.lending.next_slice)
        # Priorities must be up to date before anything is freed.
        return moment - 1 if self._weighted and moment > self._now + 1 else moment

    def _omit(self, job: TraceJob, why: str) -> None:
        self._schedule.omitted.setdefault(why, []).append(job.line)

    def _say(self, node: str, message: orders.FromNode) -> None:
        self._core.handle(events.NodeSaid(node, message), self._now)

    def _submit(self, job: TraceJob) -> None:
        if job.cpus > self._schedule.cpus:
            self._omit(job, "wider than the machine")
            return
        owner = _identity(job.user, job.group)
        spec = JobSpec(
            "job",
            "/",
            Resources(tasks=job.cpus),
            self._partitions.get(job.partition) or self._queues.get(job.queue, ""),
            -(-job.limit // 60) or None,
            account=owner.group,
        )
        request = requests.Submit((requests.Submission(spec, _SCRIPT),))
        call = events.Asked(str(job.line), owner, _LOGIN_HOST, request)
        self._asking[call] = job
        self._core.handle(call, self._now)

    def _settle(self) -> None:
        """Until the core has nothing more to do at this moment."""
        core = self._core
        while True:
            _, instructions = core.flush(self._now)
            for instruction in instructions:
                if isinstance(instruction, events.Send):
                    self._obey(instruction)
                elif isinstance(instruction, events.Reply):
                    self._hear(instruction)
            if not (instructions or core.state.background):
                return
            while core.state.background and not core.state.outbox:
                core.handle(events.Idle(), self._now)

    def _hear(self, answer: events.Reply) -> None:
        job = self._asking.pop(answer.call)
        if isinstance(answer.reply, requests.Failure):
            self._omit(job, f"refused as {answer.reply.code.name.lower().replace('_', ' ')}")
        else:
            self._queued[_decode_reply(answer.reply).ids[0]] = job

    def _obey(self, send: events.Send) -> None:
        order = send.order
        if isinstance(order, orders.StartJob):
            self._start(order.job)
        elif isinstance(order, orders.EndJob):
            if run := self._running.pop(order.job, None):
                self._end_script(run.job, "stopped")
                if order.why is JobState.TIMEOUT:
                    run.pause(self._now)
                    self._record(run, run.length - run.left)
            for node in send.nodes:
                self._say(node, orders.JobEnded(order.job, order.attempt))

    def _start(self, job: Job) -> None:
        """The order is repeated to suspend the job, and to resume it."""
        if not (run := self._running.get(job.id)):
            traced = self._queued[job.id]
            length = min(traced.run, traced.limit or 60 * (job.spec.time_limit or 0) or traced.run)
            run = self._running[job.id] = _Run(job, self._now, length, length)
        if job.state is JobState.SUSPENDED:
            run.pause(self._now)
        elif run.due is None:
            run.due = self._now + run.left
            heapq.heappush(self._ends, (run.due, job.id))
            if 0 < self._exempt_seconds < run.left:  # no end, but a moment to look for victims again
                heapq.heappush(self._ends, (self._now + self._exempt_seconds, job.id))

    def _finish(self, id: int) -> None:
        """All of its nodes are free at once, before anything is scheduled."""
        run = self._running.get(id)
        if run and run.due == self._now:
            job = self._running.pop(id).job
            self._record(run, run.length)
            self._end_script(job, "exited")
            for node in job.busy_nodes:
                self._say(node, orders.JobEnded(id, job.attempt))

    def _end_script(self, job: Job, cause: Literal["exited", "stopped"]) -> None:
        self._say(job.busy_nodes[0], orders.StepEnded(job.id, job.attempt, BATCH_STEP, self._now, 0, cause))

    def _record(self, run: _Run, seconds: int) -> None:
        job = self._queued.pop(run.job.id)
        self._schedule.outcomes.append(Outcome(job, run.started - _EPOCH, self._now - _EPOCH, seconds))
