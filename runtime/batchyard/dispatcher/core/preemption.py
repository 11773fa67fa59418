"""Finds victims for the jobs that could not start, and stops or warns them.

The search is background work: a step for each job, so that requests are answered in between.
"""

import signal
from collections.abc import Generator, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from batchyard.dispatcher.core import (
    audit,
    claims,
    handover,
    lifecycle,
    pecking_order,
    starting,
    suspension,
    victims,
)
from batchyard.dispatcher.core.lending import Claim, Standing
from batchyard.dispatcher.core.outlook import Outlook
from batchyard.dispatcher.core.state import State
from batchyard.dispatcher.core.victims import Offer, Room
from batchyard.model import hostlist
from batchyard.model.job import Job, JobState, Reason
from batchyard.model.qos import NORMAL
from batchyard.model.resources import Share
from batchyard.plugins.sched.interface import Candidate
from batchyard.plugins.sched.placement import eligible
from batchyard.transport.orders import SignalSteps

if TYPE_CHECKING:
    from batchyard.plugins.sched.plan import Plan

_MAX_PASSED = 100
"""How many jobs that find no victims one search looks past."""


def consider(state: State) -> None:
    """After the scheduler's starts."""
    if state.manifest.spec.preemption.by != "none":
        state.lending.search_again = True
        state.background.setdefault("preempt", _search(state))


def tick(state: State) -> None:
    lending = state.lending
    for claim in [claim for claim in lending.claims.values() if not handover.is_feasible(state, claim)]:
        claims.drop(state, claim.job)
    if any(due <= state.uptime for due, _ in lending.setbacks.values()):
        consider(state)


def _search(state: State) -> Iterator[None]:
    while state.lending.search_again:
        state.lending.search_again = False
        yield from _Search(state).run()


def _prey(state: State, hunter: Standing) -> list[Standing]:
    """Those that have jobs, lowest first."""
    present = (who for who, jobs in state.lending.preemptable.items() if jobs)
    found = (who for who in present if pecking_order.may_preempt(state, hunter, who))
    return sorted(found, key=lambda who: pecking_order.rank(state, who))


def _standing(state: State, candidate: Candidate) -> Standing:
    return candidate.partition, state.jobs[candidate.job].spec.qos or NORMAL


class _Search:
    def __init__(self, state: State) -> None:
        self._state, self._pool = state, state.pool
        self._passed: list[tuple[Candidate, Standing]] = []
        self._kinds: set[object] = set()
        self._plans: dict[Standing, tuple[Plan, int]] = {}
        """Each with how many of the passed jobs it has booked."""

    def run(self) -> Iterator[None]:
        state, by_qos = self._state, self._state.manifest.spec.preemption.by == "qos"
        for candidate in state.scheduler.waiting(state.pool):
            hunter = _standing(state, candidate)
            if (
                not (candidate.order[0] if by_qos else _prey(state, hunter))
                or len(self._passed) > _MAX_PASSED
            ):
                break  # nor may any behind it preempt
            while self._is_waiting(candidate):
                if not (yield from self._try(candidate, hunter)):
                    self._passed.append((candidate, hunter))
                    break
                yield
            if state.pool is not self._pool or state.quiescing:
                return
        setbacks = state.lending.setbacks
        state.lending.setbacks = {kind: setbacks[kind] for kind in self._kinds & setbacks.keys()}

    def _is_waiting(self, candidate: Candidate) -> bool:
        state = self._state
        usable = state.pool is self._pool and not state.quiescing and candidate.job not in state.to_review
        return usable and state.scheduler.has(candidate)

    def _try(self, candidate: Candidate, hunter: Standing) -> Generator[None, None, bool]:
        """False if it has to go on waiting for want of victims."""
        state = self._state
        kind = hunter, candidate.resources, candidate.reservation, candidate.time_limit
        self._kinds.add(kind)
        due, attempt = state.lending.setbacks.get(kind, (0, 0))
        if due > state.uptime:
            return False
        room, more = _room(state, candidate, hunter, -1, attempt)
        if room and self._rivals(candidate, hunter):
            nodes = yield from self._clear_of_passed(candidate, hunter)
            if not self._is_waiting(candidate):
                return True
            room, more = _room(state, candidate, hunter, nodes, attempt)
        if not room:
            # The further back it is, and the longer the search, the less often it is worth the work.
            pause = (not more) * (1 + attempt / 10) + len(self._passed) / 10
            state.lending.setbacks[kind] = state.uptime + pause, (attempt + 1) * more
            yield
            return not pause
        state.lending.setbacks[kind] = 0, attempt  # the next of its kind looks there first
        if starting.clears(state, candidate, room[0]):
            for plan, _ in self._plans.values():
                plan.hold(candidate, room[0], state.now)
            _preempt(state, candidate, room)
        return True

    def _rivals(self, candidate: Candidate, hunter: Standing, skipped: int = 0) -> list[Candidate]:
        """The jobs ahead of it that it could delay."""
        state, nodes = self._state, self._pool.wanted_by([candidate])
        return [
            other
            for other, who in islice(self._passed, skipped, None)
            if nodes & self._pool.wanted_by([other]) and not pecking_order.may_preempt(state, who, hunter)
        ]

    def _clear_of_passed(self, candidate: Candidate, hunter: Standing) -> Generator[None, None, int]:
        """As in backfill, the nodes on which it would delay none of them."""
        from batchyard.plugins.sched.plan import survey  # NumPy is slow to load

        state, outlook = self._state, _WithoutPrey(self._state, hunter)
        plan, booked = self._plans.get(hunter, (None, 0))
        if plan is None:
            plan = yield from survey(self._pool, outlook, self._pool.usable, candidate.reservation)
        for other in self._rivals(candidate, hunter, booked):
            plan.book(other, state.now)
            yield
        self._plans[hunter] = plan, len(self._passed)
        prospect = plan.prospect(candidate, state.now)
        return prospect.nodes if prospect else 0


class _WithoutPrey(Outlook):
    def __init__(self, state: State, hunter: Standing) -> None:
        super().__init__(state, lambda state, candidate: True)
        self._hunter = hunter

    def held(self, node: str) -> Iterable[tuple[Share, float]]:
        state = self._state
        for job, share, until in self.holders(node):
            who = pecking_order.standing(job)
            if job.state is JobState.PENDING or not pecking_order.may_preempt(state, self._hunter, who):
                yield share, until
            elif pecking_order.mode(state, who) == "suspend":
                yield suspension.without_cpus(share), until


def _room(
    state: State, candidate: Candidate, hunter: Standing, nodes: int, attempt: int
) -> tuple[Room | None, bool]:
    """With whether there are nodes left to look at."""
    prey, exempt = _prey(state, hunter), state.manifest.spec.preemption.exempt_seconds
    terms = cache(lambda who: (pecking_order.rank(state, who), pecking_order.mode(state, who) != "suspend"))

    def offer(job: Job) -> Offer | None:
        who = pecking_order.standing(job)
        if job.completing:
            return Offer(job, -3, ends=True)
        if who not in prey or not suspension.can_be_stopped(state, job):
            return None
        rank, ends = terms(who)
        if job.grace_until and ends:
            return Offer(job, -2, ends)
        if job.suspended_for:
            return Offer(job, rank if ends else -1, ends)
        return Offer(job, rank, ends) if state.now >= max(job.started, job.suspended_at) + exempt else None

    if not prey:
        return None, False
    # It must be able to start at any time until its victims' grace is over.
    latest = state.now + max(pecking_order.grace_seconds(state, who) for who in prey)
    nodes &= state.pool.open_to(candidate, state.now) & state.pool.open_to(candidate, latest)
    youngest = (job for who in prey for job in reversed(state.lending.preemptable[who].values()))
    nodes &= eligible(state.pool, candidate.resources)
    window = victims.window(state.jobs[candidate.job], attempt)
    names = victims.sample(state, nodes, youngest, window.stop)
    room = victims.find(state, nodes, candidate.resources, names[window], offer)
    # With no victim, it is for the scheduler to start it.
    return room if room and room[1] else None, len(names) > window.stop


def _preempt(state: State, candidate: Candidate, room: Room) -> None:
    job, (shares, offers) = state.jobs[candidate.job], room
    task = starting.single_out(state, job)
    starting.show(state, task, Reason.RESOURCES)
    leaving = {each.job.id: each.job.attempt for each in offers if each.ends}
    nodes = state.pool.mask(share.node for share in shares)
    claims.add(state, Claim(task, task.spec, replace(candidate, job=task.id), shares, nodes, leaving))
    if struck := [each.job for each in offers if each.rank >= 0]:
        audit.note(state, "preempt", struck, by=str(task.ref))
    for victim in (each.job for each in offers if each.ends and each.rank >= 0):
        _give_notice(state, victim)
    task.expected_start = max(int(state.now), *(each.job.grace_until for each in offers))
    task.expected_nodes = hostlist.compress([share.node for share in shares])
    handover.settle(state)


def _give_notice(state: State, victim: Job) -> None:
    grace = pecking_order.grace_seconds(state, pecking_order.standing(victim))
    victim.preempted_at = int(state.now)
    if not grace or victim.suspended_for:
        lifecycle.preempt(state, victim)
        return
    victim.grace_until = victim.preempted_at + grace
    if any(step >= 0 for step in state.steps.get(victim.id, ())):
        victim.notices += ("grace",)
    for number in signal.SIGCONT, signal.SIGTERM:
        id = f"grace-{victim.id}-{victim.attempt}-{victim.grace_until}-{number}"
        state.send(victim.nodes, SignalSteps(victim.id, victim.attempt, int(number), "steps", id))
    state.timers.set(victim.id, state.now)
    state.save(victim)
