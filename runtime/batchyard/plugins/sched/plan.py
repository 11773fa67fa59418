"""Books future starts on a timeline. The timeline finds likely times, and placement has the last word."""

import math
from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple

import numpy as np

from batchyard.model.limits import MAX_HOSTS
from batchyard.model.resources import Resources, Share, node_range
from batchyard.model.units import YEAR_MINUTES
from batchyard.plugins.sched.interface import Candidate, Outlook
from batchyard.plugins.sched.placement import eligible, needs, place
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.sched.prospect import CPU, VACANCY, Columns, Prospect, flags_of
from batchyard.plugins.sched.timeline import FOREVER, Flags, Numbers, Openings, Timeline
from batchyard.plugins.sched.waitlist import Booking, Entry

UNLIMITED_SECONDS = 60 * YEAR_MINUTES
"""How long a job with no time limit is taken to run."""
_NODES_IN_A_STEP = 256
_CELLS_IN_A_SWEEP = 200_000
_FEWEST_LEVELS = 4
_CAREFUL_TRIES = 12


class _Demand(NamedTuple):
    """What a request needs at the least, by the timeline's columns."""

    nodes: int
    allowed: Flags
    fewest: int
    on_each: list[tuple[int, int]]
    unit: list[tuple[int, int]]
    units: int
    """Tasks or GPUs that the nodes must have between them, where `fewest` and `on_each` leave that open."""
    largest: int
    """The most units on a node."""


def _seconds(candidate: Candidate) -> int:
    return min(60 * candidate.time_limit, 10 * UNLIMITED_SECONDS) or UNLIMITED_SECONDS


def survey(pool: Pool, outlook: Outlook, nodes: int, reservation: str) -> Generator[None, None, "Plan"]:
    """Returns a plan of these nodes, a step at a time. It is for the jobs of that reservation, or of none."""
    origin, columns = int(outlook.now()), Columns.of(pool)
    held: list[int] = []
    parts, numbers = [], flags_of(nodes, len(pool.numbered)).nonzero()[0]
    for done, number in enumerate(numbers.tolist(), 1):
        for share, until in outlook.held(pool.numbered[number].node.name):
            end = UNLIMITED_SECONDS if until == math.inf else max(1, math.ceil(until) - origin)
            held += number, end, *columns.of_share(share)
        if done % _NODES_IN_A_STEP == 0:
            parts.append(np.array(held, np.int64))
            held = []
            yield None
    holdings = np.concatenate((*parts, np.array(held, np.int64))).reshape(-1, 2 + columns.count).T
    plan = Plan(pool, nodes, origin, Timeline(numbers, columns.whole[:, numbers], holdings))
    for window in pool.windows_against(reservation):
        plan.close(window.nodes, window.start, window.end)
    return plan


class Plan:
    def __init__(self, pool: Pool, nodes: int, origin: int, timeline: Timeline) -> None:
        self._pool, self._nodes, self._origin, self._timeline = pool, nodes, origin, timeline
        self._columns = Columns.of(pool)

    def close(self, nodes: int, start: float, end: float) -> None:
        numbers = flags_of(nodes & self._nodes, len(self._pool.numbered)).nonzero()[0]
        first, last = max(0, int(start) - self._origin), int(min(end - self._origin, FOREVER))
        if len(numbers) and first < last:
            self._timeline.take(numbers, self._columns.whole[:, numbers], first, last)

    def hold(self, candidate: Candidate, shares: Iterable[Share], start: float) -> None:
        table, begin = self._table(shares, self._nodes), max(0, int(start) - self._origin)
        if table.size:
            self._timeline.take(table[0], table[1:], begin, begin + _seconds(candidate))

    def _table(self, shares: Iterable[Share], among: int) -> Numbers:
        """A column for each share that lies on one of those nodes: the node, and the amounts."""
        slots = self._pool.slots
        taken = sorted(
            (slot.bit.bit_length() - 1, *self._columns.of_share(share))
            for share in shares
            if (slot := slots.get(share.node)) and slot.bit & among
        )
        return np.array(taken, np.int64).T

    def _has_room(self, booking: Booking, demand: _Demand, length: int) -> bool:
        table, begin = self._table(booking.shares, demand.nodes), booking.start - self._origin
        if not table.size or table.shape[1] < len(booking.shares):
            return False
        spare = self._timeline.least(table[0], begin, begin + length) - table[1:]
        spare[VACANCY] = spare[VACANCY] + 1 if (VACANCY, 0) in demand.on_each else 0
        return bool(spare.min() >= 0)

    def book_task(
        self, entry: Entry, task: int, not_before: float, before: float = math.inf
    ) -> Booking | None:
        """Equally early places abound, and a different choice each time could delay those behind it."""
        kept = entry.bookings
        booking = self.book(entry.candidate, not_before, kept[task] if task < len(kept) else None, before)
        entry.bookings = (*kept[:task], booking, *kept[task + 1 :]) if booking else kept[:task]
        return booking

    def book(
        self, candidate: Candidate, not_before: float, former: Booking | None = None, before: float = math.inf
    ) -> Booking | None:
        """Holds the earliest place that delays nothing booked so far, if there is one before `before`."""
        demand, length = self._demand(candidate), _seconds(candidate)
        openings, times = self._times(demand, max(0, int(not_before) - self._origin), length)

        def attempt(begin: int) -> Booking | None:
            here = openings.where((openings.begins <= begin) & (openings.ends >= begin + length))
            if len(here.nodes) < demand.fewest:
                return None
            # Nodes that come free last are taken first, which leaves the idle ones to others.
            nodes = here.nodes[(-here.begins).argsort(kind="stable")]
            prospect = Prospect(self._pool, nodes, self._timeline.least(nodes, begin, begin + length))
            shares = place(self._pool, prospect.nodes, candidate.resources, each=prospect.later)
            return Booking(shares, self._origin + begin) if shares else None

        if not len(times):
            return None
        # What the demand cannot express, such as --contiguous, may come about at any later change.
        first = int(times[0])
        stands = former and former.start >= int(not_before) and self._has_room(former, demand, length)
        booking = former if stands else None
        if not booking or booking.start > self._origin + first:
            found = attempt(first) or _earliest(self._timeline.changes(demand.allowed, first), attempt)
            if found and not (booking and booking.start <= found.start):
                booking = found
        if not booking or booking.start >= before:
            return None
        self.hold(candidate, booking.shares, booking.start)
        return booking

    def prospect(self, candidate: Candidate, now: float, among: int = -1) -> Prospect | None:
        """Where it might run from now on, beside all that is booked; None if that is surely too little."""
        demand, begin = self._demand(candidate), max(0, int(now) - self._origin)
        end = begin + _seconds(candidate) if candidate.time_limit else FOREVER
        if (open_now := demand.nodes & among).bit_count() < demand.fewest:
            return None
        nodes = flags_of(open_now, len(demand.allowed)).nonzero()[0]
        free = self._timeline.least(nodes, begin, end)
        enough = _enough(free, demand)
        nodes, free = nodes[enough], free[:, enough]
        if len(nodes) < demand.fewest or (demand.units and _rooms(free, demand).sum() < demand.units):
            return None
        if len(nodes) > 1:
            # Booked nodes are filled first, which leaves the others to longer jobs.
            here = self._timeline.openings(_enough(self._timeline.free, demand))
            here = here.where((here.begins <= begin) & (here.ends >= end))
            ends = here.ends[here.nodes.searchsorted(nodes)]
            order = np.lexsort((-free[CPU] if demand.units else nodes, ends, self._columns.weights[nodes]))
            nodes, free = nodes[order], free[:, order]
        return Prospect(self._pool, nodes, free)

    def _demand(self, candidate: Candidate) -> _Demand:
        pool, asked = self._pool, candidate.resources
        nodes = (
            self._nodes & pool.nodes_of(candidate.partition, candidate.reservation) & eligible(pool, asked)
        )
        demands: dict[tuple[int, Resources], _Demand] = self._columns.notes
        if (nodes, asked) not in demands:
            if len(demands) > 2000:
                demands.clear()
            demands[nodes, asked] = _work_out(self._columns, nodes, asked)
        return demands[nodes, asked]

    def _times(self, demand: _Demand, not_before: int, length: int) -> tuple[Openings, Numbers]:
        """The openings that are long enough, and the times at which enough of them lie open."""
        enough, levels = _enough(self._timeline.free, demand), None
        if demand.units:
            rooms = _rooms(self._timeline.free, demand) * enough
            levels = np.bincount(rooms)[1:].nonzero()[0] + 1
            if len(levels) > (most := max(_FEWEST_LEVELS, _CELLS_IN_A_SWEEP // len(rooms))):
                levels = levels[np.linspace(0, len(levels) - 1, most).astype(np.int64)]
            enough = rooms >= levels[:, None]
        found = self._timeline.openings(enough)
        found = found.where(
            (np.maximum(found.begins, not_before) + length <= found.ends) & demand.allowed[found.nodes]
        )
        lowest = found if levels is None else found.where(found.levels == 0)
        firsts, lasts = np.maximum(lowest.begins, not_before), lowest.ends - length
        firsts.sort()
        lasts.sort()
        times = firsts if levels is None else np.sort(np.maximum(found.begins, not_before))
        keep = firsts.searchsorted(times, "right") - lasts.searchsorted(times) >= demand.fewest
        keep[1:] &= times[1:] != times[:-1]
        times = times[keep]
        if levels is not None:
            # A node with room for five counts once in each level up to five.
            worth = np.diff(levels, prepend=0)[found.levels]
            opened = _sum_up_to(found.begins, worth, times + 1)
            times = times[opened - _sum_up_to(found.ends - length, worth, times) >= demand.units]
        return lowest, times


def _earliest(times: list[int], attempt: Callable[[int], Booking | None]) -> Booking | None:
    """Tries the first few in turn. Since there may be thousands, it then leaps, and narrows back."""
    failed, stride = -1, 1
    while failed < len(times) - 1:
        index = min(failed + stride, len(times) - 1)
        if found := attempt(times[index]):
            while index - failed > 1:
                middle = (index + failed) // 2
                if earlier := attempt(times[middle]):
                    index, found = middle, earlier
                else:
                    failed = middle
            return found
        failed, stride = index, stride * 2 if index >= _CAREFUL_TRIES else 1
    return None


def _sum_up_to(moments: Numbers, worth: Numbers, times: Numbers) -> Numbers:
    """For each time, the worth of the moments before it."""
    order = moments.argsort()
    totals: Numbers = np.concatenate(((0,), worth[order].cumsum()))
    return totals[moments[order].searchsorted(times)]


def _enough(free: Numbers, demand: _Demand) -> Flags:
    first, *others = demand.on_each
    enough: Flags = free[first[0]] >= first[1]
    for column, amount in others:
        enough &= free[column] >= amount
    return enough


def _rooms(free: Numbers, demand: _Demand) -> Numbers:
    rooms = np.full(free.shape[1], demand.largest)
    for column, amount in demand.unit:
        np.minimum(rooms, free[column] // amount, out=rooms)
    return rooms


def _work_out(columns: Columns, nodes: int, asked: Resources) -> _Demand:
    least, (fewest, _, most) = needs(asked), node_range(asked, MAX_HOSTS)
    allowed = flags_of(nodes, columns.whole.shape[1])
    on_each = {columns.index[key]: amount for key, amount in least.node.items() if key in columns.index}
    unit = [(columns.index[key], amount) for key, amount in least.unit.items() if key in columns.index]
    if least.whole:
        on_each[VACANCY] = 0
    demand = _Demand(nodes, allowed, fewest, [], unit, 0, least.units)
    if least.units and nodes:
        largest = max(1, int(_rooms(columns.whole[:, allowed], demand).max()))
        # What the other nodes could not take, even if they were empty, falls to each.
        smallest = max(1, least.units - (min(most, nodes.bit_count()) - 1) * largest)
        fewest = max(fewest, -(-least.units // largest))
        for column, amount in unit:
            on_each[column] = max(on_each.get(column, 0), smallest * amount)
        open_units = least.units if fewest * smallest < least.units else 0
        demand = demand._replace(fewest=fewest, units=open_units, largest=largest)
    return demand._replace(on_each=list(on_each.items()))
