"""Reservations as time passes, and as jobs meet them."""

import math
from calendar import SATURDAY
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from batchyard.dispatcher.core import lifecycle
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobSpec, JobState, Reason
from batchyard.model.lineage import lineage, payer
from batchyard.model.process import Identity
from batchyard.model.reservation import Reservation
from batchyard.model.usage import ROOT
from batchyard.plugins.sched.pool import Window

REPETITIONS = {"DAILY": 1, "WEEKDAY": 1, "WEEKEND": 1, "WEEKLY": 7}
"""The days from one to the next, at least."""


def period_days(reservation: Reservation) -> int:
    return sum(REPETITIONS.get(flag, 0) for flag in reservation.flags)


def occurrences(reservation: Reservation, since: float) -> Iterator[tuple[int, int]]:
    """Those that end after that time. They keep to the local clock when daylight saving changes."""
    days, length = period_days(reservation), reservation.end - reservation.start
    if reservation.end > since:
        yield reservation.start, reservation.end
    if days:
        skipped = max(1, int(since - reservation.end) // (days * 86400))
        clock = datetime.fromtimestamp(reservation.start) + timedelta(days * skipped)
        while True:
            start = int(clock.timestamp())
            passed_over = "WEEKDAY" if clock.weekday() >= SATURDAY else "WEEKEND"
            if start + length > since and passed_over not in reservation.flags:
                yield start, start + length
            clock += timedelta(days)


def find(state: State, name: str) -> Reservation:
    if name not in state.reservations:
        raise RequestError(ErrorCode.INVALID_RESERVATION, f"there is no reservation {name}")
    return state.reservations[name]


def jobs_in(state: State, name: str) -> list[Job]:
    return [job for job in state.queue.values() if job.spec.reservation == name]


def new_id(state: State) -> int:
    state.last_reservation_id += 1
    return state.last_reservation_id


def put(state: State, reservation: Reservation) -> None:
    state.reservations[reservation.name] = reservation
    state.changes.reservations[reservation.id, reservation.segment] = reservation, True


def close(state: State, reservation: Reservation) -> None:
    """Its accounting row ends now, if not before. One that never began is left with no length."""
    del state.reservations[reservation.name]
    end = max(reservation.changed or reservation.start, min(reservation.end, int(state.now)))
    state.changes.reservations[reservation.id, reservation.segment] = replace(reservation, end=end), False


def publish(state: State) -> None:
    """Tells the scheduler. Call when a reservation or the pool has changed."""
    reservations = state.reservations.values()
    state.pool.windows = {
        r.name: Window(state.pool.mask(r.nodes), r.start, r.end, "MAINT" in r.flags) for r in reservations
    }
    state.reservations_due = min(
        (r.start if r.start > state.now else r.end for r in reservations), default=math.inf
    )
    state.may_schedule = True


def tick(state: State) -> None:
    if state.now < state.reservations_due:
        return
    for reservation in [each for each in state.reservations.values() if each.end <= state.now]:
        close(state, reservation)
        if upcoming := next(occurrences(reservation, state.now), None):
            start, end = upcoming
            put(state, replace(reservation, id=new_id(state), start=start, end=end, segment=0, changed=0))
        lets_go = not upcoming and "NO_HOLD_JOBS_AFTER_END" in reservation.flags
        for job in jobs_in(state, reservation.name):
            state.to_review[job.id] = None
            if job.under_way:
                lifecycle.stop(state, job, JobState.TIMEOUT, Reason.TIME_LIMIT)
            elif job.state is JobState.PENDING and lets_go:
                job.spec, job.reservation_id = replace(job.spec, reservation=""), 0
                state.save(job)
            elif job.state is JobState.PENDING:
                obstacle(state, job)
    publish(state)


def _listed(names: tuple[str, ...], own: set[str]) -> bool:
    if names and names[0].startswith("-"):
        return own.isdisjoint(name[1:] for name in names)
    return not names or not own.isdisjoint(names)


def admits(state: State, reservation: Reservation, user: str, account: str) -> bool:
    directory, accounts = state.directory, {account or ROOT}
    if directory.has(account):
        accounts = {row.account for row in lineage(directory, payer(directory, user, account))}
    return _listed(reservation.users, {user}) and _listed(reservation.accounts, accounts)


def _is_open(state: State, reservation: Reservation, owner: Identity, account: str) -> bool:
    in_group = not reservation.groups or owner.is_in(reservation.groups)
    return in_group and admits(state, reservation, owner.user, account)


def admit(state: State, spec: JobSpec, owner: Identity) -> JobSpec:
    """A job that names no partition goes to its reservation's."""
    reservation = find(state, spec.reservation)
    if not _is_open(state, reservation, owner, spec.account):
        account = spec.account or ROOT
        detail = f"reservation {reservation.name} is not for {owner.user} with the account {account}"
        raise RequestError(ErrorCode.RESERVATION_ACCESS, detail)
    if outside := set(spec.resources.required_nodes).difference(reservation.nodes):
        detail = f"{min(outside)} is not in reservation {reservation.name}"
        raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, detail)
    return replace(spec, partition=spec.partition or reservation.partition)


def obstacle(state: State, job: Job) -> Reason | None:
    """Of a pending job that names a reservation."""
    reservation = state.reservations.get(job.spec.reservation)
    if job.reservation_id != (reservation.id if reservation else 0):
        job.reservation_id = reservation.id if reservation else 0
        state.save(job)
    if reservation is None:
        job.spec, job.hold = replace(job.spec, reservation=""), job.hold or Reason.RESERVATION_DELETED
        job.priority = job.eligible = 0
        state.save(job)
        return job.hold
    if reservation.start > state.now:
        state.timers.set(job.id, reservation.start)
    usable = reservation.active(state.now) and _is_open(state, reservation, job.owner, job.spec.account)
    return None if usable else Reason.RESERVATION
