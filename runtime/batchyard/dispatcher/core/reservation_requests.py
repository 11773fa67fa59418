"""Requests that create, change and delete reservations. Each is checked whole before any of it is made."""

import re
from itertools import takewhile

from msgspec.structs import replace

from batchyard.dispatcher.core import hardware, reservations
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.outlook import expected_end
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_RESERVATIONS
from batchyard.model.reservation import FLAG_BITS, Flag, Listed, Reservation, ReservationChange
from batchyard.model.resources import Totals
from batchyard.model.section import NAME_PATTERN
from batchyard.model.units import UNLIMITED, YEAR_MINUTES
from batchyard.model.usage import ROOT
from batchyard.transport.requests import DeleteReservation, Done, Reserve

_LATEST_END = 253_402_214_400 - 8 * 86400
_LATE_START_SECONDS = 600
"""A start this far in the past means now."""
_CYCLE_SECONDS = 8 * 86400
_NODE_FLAGS = {"SPEC_NODES", "ALL_NODES", "PART_NODES"}


def _invalid(detail: str) -> RequestError:
    return RequestError(ErrorCode.INVALID_REQUEST, detail)


def reserve(state: State, call: Asked, request: Reserve) -> Reservation:
    require_administrator(state, call, "make or change a reservation")
    change, now = request.change, int(state.now)
    old = None if request.create else reservations.find(state, request.name)
    new = _with_lists(old or Reservation(0, request.name, 0, 0, (), Totals()), change)
    if not old:
        new = replace(new, name=_new_name(state, new))
    new = _with_nodes(state, _with_times(new, change, now), change, old)
    _check_free(state, new, old)
    nodes = [state.nodes[name] for name in new.nodes if name in state.nodes]
    cpus, memory, gpus = (sum(getattr(node, kind) for node in nodes) for kind in ("cpus", "memory", "gpus"))
    new = replace(new, held=Totals(len(nodes), cpus, memory, gpus), payers=_payers(state, new))
    if not old:
        new = replace(new, id=reservations.new_id(state))
    elif (old.changed or old.start) < now and _charged(old) != _charged(new):
        reservations.close(state, old)
        new = replace(new, segment=old.segment + 1, changed=now)
    reservations.put(state, new)
    reservations.publish(state)
    if old:
        state.to_review.update(dict.fromkeys(job.id for job in reservations.jobs_in(state, new.name)))
    return new


def delete(state: State, call: Asked, request: DeleteReservation) -> Done:
    require_administrator(state, call, "delete a reservation")
    reservation = reservations.find(state, request.name)
    for job in reservations.jobs_in(state, request.name):
        if not job.completing:
            raise RequestError(ErrorCode.RESERVATION_BUSY, f"job {job.ref} is in reservation {request.name}")
    reservations.close(state, reservation)
    reservations.publish(state)
    return Done()


def _charged(reservation: Reservation) -> object:
    return reservation.nodes, reservation.held, reservation.flags, reservation.payers


def _new_name(state: State, new: Reservation) -> str:
    name = (
        new.name
        or f"{(new.accounts or new.users or new.groups)[0].lstrip('-')}_{state.last_reservation_id + 1}"
    )
    if new.name and not re.fullmatch(NAME_PATTERN, name):
        raise _invalid("a reservation's name has up to 63 letters, digits, `_`, `.` and `-`")
    if name in state.reservations:
        raise RequestError(ErrorCode.RESERVATION_EXISTS, f"there is a reservation {name} already")
    if len(state.reservations) >= MAX_RESERVATIONS:
        raise RequestError(ErrorCode.TOO_LARGE, f"there may be at most {MAX_RESERVATIONS} reservations")
    return name


def _amended(old: Reservation, change: ReservationChange, field: Listed) -> tuple[str, ...]:
    given, removed = getattr(change, field), set(change.removed.get(field, ()))
    names = (*(getattr(old, field) if given is None else given), *change.added.get(field, ()))
    return tuple(name for name in dict.fromkeys(names) if name not in removed)


def _with_lists(old: Reservation, change: ReservationChange) -> Reservation:
    users, accounts = _amended(old, change, "users"), _amended(old, change, "accounts")
    groups = _amended(old, change, "groups")
    flags = {*_amended(old, change, "flags"), *_NODE_FLAGS.intersection(old.flags)}
    comment = old.comment if change.comment is None else change.comment
    if not (users or groups or accounts):
        raise RequestError(ErrorCode.RESERVATION_EMPTY, "a reservation needs users, groups or accounts")
    if users and groups:
        raise _invalid("a reservation has either users or groups")
    if any(len({name.startswith("-") for name in names}) > 1 for names in (users, accounts)):
        raise _invalid("list either who may use a reservation or, each with `-`, who may not")
    if not all(
        name.strip("-") and name.isprintable() for name in (*users, *groups, *accounts, f"+{comment}")
    ):
        raise _invalid("a reservation's names and comment must be printable, and no name may be empty")
    if unknown := flags.difference(FLAG_BITS):
        raise _invalid(f"a reservation has no flag {min(unknown)}")
    if len(flags.intersection(reservations.REPETITIONS)) > 1:
        raise _invalid(f"a reservation has only one of {', '.join(reservations.REPETITIONS)}")
    return replace(
        old, users=users, groups=groups, accounts=accounts, flags=_in_order(flags), comment=comment
    )


def _in_order(flags: set[str]) -> tuple[Flag, ...]:
    return tuple(flag for flag in FLAG_BITS if flag in flags)


def _with_times(old: Reservation, change: ReservationChange, now: int) -> Reservation:
    start = old.start
    if change.start is not None and change.start != start:
        if 0 < start <= now:
            raise RequestError(
                ErrorCode.INVALID_TIME, f"reservation {old.name} has begun, so its start is fixed"
            )
        if change.start < now - _LATE_START_SECONDS:
            raise RequestError(ErrorCode.INVALID_TIME, "the start is in the past")
        start = max(change.start, now)
    if not start:
        raise RequestError(ErrorCode.INVALID_TIME, "a reservation needs a start")
    length = old.end - old.start
    if change.minutes is not None:
        length = 60 * (YEAR_MINUTES if change.minutes == UNLIMITED else change.minutes)
    end = (start + length if change.end is None else change.end) + 60 * change.more_minutes
    if old.start and now - _LATE_START_SECONDS <= end <= now and start <= now:
        end = now + 1  # EndTime=now, to end it
    if not max(start, now) < end <= _LATEST_END:
        raise RequestError(
            ErrorCode.INVALID_TIME, "a reservation must end after its start, and in the future"
        )
    new = replace(old, start=start, end=end)
    if 0 < reservations.period_days(new) * 86400 < end - start:
        raise RequestError(
            ErrorCode.INVALID_TIME, "a reservation that repeats must end before it begins again"
        )
    return new


def _with_nodes(
    state: State, new: Reservation, change: ReservationChange, old: Reservation | None
) -> Reservation:
    partition = new.partition if change.partition is None else change.partition
    if partition and partition not in state.partitions:
        raise RequestError(ErrorCode.INVALID_PARTITION, f"invalid partition specified: {partition}")
    listed = change.nodes is not None or "nodes" in change.added or "nodes" in change.removed
    if change.features is not None:
        if change.features and not change.node_count:
            raise _invalid("features choose among nodes, so they go with a number of nodes")
        new = replace(new, features=change.features)
    if old and not (listed or change.node_count):
        return replace(new, partition=partition)
    whole = change.nodes == ("ALL",) or not (listed or change.node_count)
    if whole and not (listed or partition):
        raise _invalid("a reservation needs nodes, a number of them or a partition")
    if not listed:
        partition = partition or state.manifest.spec.default_partition or ""
    if whole or not listed:
        names = [
            n.name
            for n in state.nodes.values()
            if (partition in n.partitions if partition else not n.retired)
        ]
    else:
        names = list(_amended(new, change, "nodes"))
    for name in names:
        if name not in state.nodes:
            raise RequestError(ErrorCode.INVALID_NODE, f"there is no node {name}")
    kinds = {"SPEC_NODES", *([("PART_NODES" if partition else "ALL_NODES")] if whole else [])}
    if change.node_count and (not listed or new.features or change.node_count != len(names)):
        names = _with_features(state, names, new.features)
        names, kinds = _choose(state, new, names, change.node_count), set()
    if not names:
        raise RequestError(ErrorCode.INVALID_NODE_COUNT, "a reservation needs at least one node")
    nodes = tuple(slot.node.name for slot in state.pool.each(state.pool.mask(names)))
    return replace(new, nodes=nodes, partition=partition, flags=_in_order({*new.flags} - _NODE_FLAGS | kinds))


def _with_features(state: State, names: list[str], features: str) -> list[str]:
    allowed = hardware.nodes_with(state, features, "a reservation's Features")
    return [name for name in names if state.pool.mask([name]) & allowed]


def _choose(state: State, new: Reservation, names: list[str], count: int) -> list[str]:
    """Those that it has already, then idle ones."""
    own, taken = set(new.nodes), _taken(state, new)
    fit = [name for name in names if name in own or (state.nodes[name].usable and name not in taken)]
    busy = {name for name in fit if name not in own and _busy_with(state, new, name)}
    if "IGNORE_JOBS" not in new.flags:
        fit = [name for name in fit if name not in busy]
    if len(fit) < count:
        raise RequestError(ErrorCode.NODES_BUSY, f"only {len(fit)} such nodes are free at that time")
    return sorted(fit, key=lambda name: (name not in own, name in busy, bool(state.occupants[name])))[:count]


def _coincide(one: Reservation, other: Reservation) -> bool:
    since = max(one.start, other.start)
    first, second = (
        list(takewhile(lambda span: span[0] < since + _CYCLE_SECONDS, reservations.occurrences(each, since)))
        for each in (one, other)
    )
    return any(a < d and c < b for a, b in first for c, d in second)


def _taken(state: State, new: Reservation) -> dict[str, str]:
    """The nodes that other reservations keep it from, each with the name of one."""

    def exclusive(reservation: Reservation) -> bool:
        return "MAINT" not in reservation.flags and "OVERLAP" not in reservation.flags

    others = (each for each in state.reservations.values() if each.name != new.name and exclusive(each))
    return {node: o.name for o in others if exclusive(new) and _coincide(new, o) for node in o.nodes}


def _busy_with(state: State, new: Reservation, node: str) -> int | None:
    """A job that may still be running there when it begins."""
    for job in (state.jobs[id] for id in state.occupants[node]):
        if job.under_way and job.spec.reservation != new.name and expected_end(state, job) > new.start:
            return job.id
    return None


def _check_free(state: State, new: Reservation, old: Reservation | None) -> None:
    taken = _taken(state, new)
    for name in new.nodes:
        if name in taken:
            raise RequestError(ErrorCode.RESERVATION_OVERLAP, f"{name} is in reservation {taken[name]} then")
    checked = set(old.nodes if old and old.start <= new.start else ())
    for name in () if "IGNORE_JOBS" in new.flags else new.nodes:
        if name not in checked and name in state.nodes and (job := _busy_with(state, new, name)):
            detail = f"job {job} may still be running on {name} then; Flags=IGNORE_JOBS allows that"
            raise RequestError(ErrorCode.NODES_BUSY, detail)


def _payers(state: State, new: Reservation) -> tuple[tuple[str, str, str], ...]:
    accounts = [name for name in new.accounts if not name.startswith("-")]
    payers = []
    for user in (name for name in new.users if not name.startswith("-")):
        own = [row.payer for row in state.directory.associations_of(user)]
        own = own or [(account, user, "") for account in accounts or [ROOT]]
        payers += [payer for payer in own if reservations.admits(state, new, user, payer[0])]
    return tuple(payers or ((account, "", "") for account in accounts))
