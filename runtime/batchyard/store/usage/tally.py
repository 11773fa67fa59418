"""The charging rules, applied to many hours at once. docs/accounting.md states them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from batchyard.model.hostlist import name_set
from batchyard.model.usage import NEVER, Charges, ClusterUse, Reservation
from batchyard.store.usage.calendar import Calendar
from batchyard.store.usage.facts import (
    ASSOCIATION,
    CPU,
    ENERGY,
    PAUSE,
    RESERVATION,
    WCKEY,
    Facts,
    Numbers,
    Spans,
)
from batchyard.store.usage.schema import DAY, HOUR


def weeks(facts: Facts, calendar: Calendar, since: int, until: int) -> Iterator["Tally"]:
    """Seven whole days at a time, which bounds the arrays of hours by associations."""
    if since < until:
        for first, last in pairwise([*calendar.cut(DAY, since, until)[:-1:7], until]):
            yield Tally(facts, calendar.cut(HOUR, first, last))


class Tally:
    """Each array is by hour, then by holder if it has them, then by TRES."""

    def __init__(self, facts: Facts, edges: list[int]) -> None:
        self.hours = edges[:-1]
        self._facts, self._edges = facts, np.array(edges, np.int64)
        since, until = edges[0], edges[-1]
        self._runs = facts.runs.where((facts.runs.start < until) & (facts.runs.end > since))
        self._energy = facts.energy.where((facts.energy.start < until) & (facts.energy.end > since))
        self._changes = facts.changes.where((facts.changes.start < until) & (facts.changes.end > since))
        bookings = [
            each for each in facts.reservations if each.started < until and (each.ended or NEVER) > since
        ]
        payers = [facts.associations[payer] for each in bookings for payer in each.associations]
        self._association_ids, self._associations = self._by_holder(ASSOCIATION, payers)
        self._wckey_ids, self._wckeys = self._by_holder(WCKEY, [])

        self._capacity = self._events("capacity").total(self._edges)
        self._allocated = self._associations.sum(axis=1)
        self._outages = self._node_outages()
        planned = self._events("planned")
        self._down = self._outages.total(self._edges) - planned.total(self._edges) + self._halts()
        self._planned_down = planned.total(self._edges)
        self._bookings = [(each.id, each.started) for each in bookings]
        self._reserved, self._used = np.zeros((2, len(self.hours), len(bookings), len(facts.tres)), np.int64)
        for number, reservation in enumerate(bookings):
            self._reserved[:, number], self._used[:, number] = self._reserve(reservation)
        self._cluster = self._settle()

    def charges(self, firsts: Sequence[int]) -> list[Charges]:
        """For the periods that begin with the hours at these positions."""
        names, bounds = self._facts.tres, np.array(firsts)
        cluster = np.add.reduceat(self._cluster, bounds)
        cluster[:, :, 0] = np.maximum.reduceat(self._cluster[:, :, 0], bounds)

        def tables(table: Numbers, keys: list[Any]) -> Iterator[dict[Any, list[int]]]:
            for rows in np.add.reduceat(table, bounds):
                places = np.flatnonzero(rows.any(axis=1))
                yield dict(zip(map(keys.__getitem__, places.tolist()), rows[places].tolist(), strict=True))

        associations, wckeys = list(self._facts.associations), list(self._facts.wckeys)
        keyed = self._wckey_ids >= 0
        return [
            Charges(
                list(names), {n: ClusterUse(*u) for n, u in zip(names, uses, strict=True) if any(u)}, *rest
            )
            for uses, *rest in zip(
                cluster.tolist(),
                tables(self._associations, [associations[number] for number in self._association_ids]),
                tables(self._wckeys[:, keyed], [wckeys[number] for number in self._wckey_ids[keyed]]),
                tables(self._reserved, self._bookings),
                tables(self._used, self._bookings),
                strict=True,
            )
        ]

    def _by_holder(self, tag: int, more: list[int]) -> tuple[Numbers, Numbers]:
        running, metered = self._runs.tags[:, tag], self._energy.tags[:, tag]
        holders = np.unique(np.concatenate([running, metered, np.array(more, np.int64)]))
        table = self._runs.spread(self._edges, np.searchsorted(holders, running), len(holders))
        which, hour, joules = self._energy.per_second(self._edges)
        np.add.at(table[:, :, ENERGY], (hour, np.searchsorted(holders, metered[which])), joules)
        return holders, table

    def _events(self, *kinds: str) -> Spans:
        events = self._facts.events
        return self._changes.where(np.array([events[tag].kind in kinds for tag in self._changes.tags], bool))

    def _node_outages(self) -> Spans:
        outages = self._events("down", "planned", "drain")
        for place, event in enumerate(self._facts.events[tag] for tag in outages.tags):
            if event.kind == "drain":
                busy = self._runs.where(
                    (self._runs.start <= event.started) & (self._runs.end > event.started)
                )
                here, _ = self._facts.overlap(busy, frozenset([event.node]))
                outages.start[place] = busy.end[here > 0].max(initial=event.started)
        return outages

    def _halts(self) -> Numbers:
        down, halts = np.zeros_like(self._capacity), self._events("halt")
        for tag, start, end in zip(halts.tags, halts.start, halts.end, strict=True):
            whole = halts.where(halts.tags == tag).total(self._edges)
            down += (whole - self._runs.within(start, end).total(self._edges)).clip(0)
        return down

    def _reserve(self, reservation: Reservation) -> tuple[Numbers, Numbers]:
        """Charges it, and returns what it held and what its jobs held."""
        facts, edges, nodes = self._facts, self._edges, name_set(reservation.nodes)
        span, period = facts.spans([reservation]), (reservation.started, reservation.ended or NEVER)
        counted, whole = span.held[0] > 0, span.total(edges)
        failed = np.array([facts.events[tag].node in nodes for tag in self._outages.tags], bool)
        held = (whole - self._outages.where(failed).within(*period).total(edges)).clip(0)
        during = self._runs.within(*period)
        inside = during.where(during.tags[:, RESERVATION] == reservation.id)
        used = inside.where(inside.tags[:, PAUSE] == 0).total(edges)
        unused = (held - used).clip(0)
        for payer in reservation.associations:
            place = np.searchsorted(self._association_ids, facts.associations[payer])
            self._associations[:, place] += unused // len(reservation.associations)
        if not reservation.ignores_jobs:
            others = during.where(during.tags[:, RESERVATION] == 0)
            shared, size = facts.overlap(others, nodes)
            taken = Spans(
                others.start, others.end, others.held * shared[:, None] // size[:, None], others.tags
            )
            intruded = taken.total(edges).clip(0)
            self._allocated -= inside.total(edges) * counted
            kept = held - np.minimum(intruded, unused)
            if reservation.maintenance:
                self._planned_down += np.where(counted, kept, (self._share(held) - used - intruded).clip(0))
            else:
                self._allocated += kept
        return whole, np.where(counted, np.minimum(used, whole), used)

    def _share(self, held: Numbers) -> Numbers:
        """Of each TRES, the same part of the cluster as these CPUs are. Nothing records more about them."""
        cpus = self._capacity[:, CPU, None]
        share = self._capacity.astype(object) * np.minimum(held[:, CPU, None], cpus) // np.maximum(cpus, 1)
        return np.array(share, np.int64)

    def _counts(self) -> Numbers:
        """The capacity in the last second of each hour in which there is any."""
        spans = self._events("capacity")
        spans = spans.where(spans.end > spans.start)
        by_start, by_end = np.argsort(spans.start), np.argsort(spans.end)
        begun = np.searchsorted(spans.start[by_start], self._edges[1:])
        reach = np.concatenate([[0], np.maximum.accumulate(spans.end[by_start])])[begun]
        over = np.searchsorted(spans.end[by_end], np.minimum(self._edges[1:], reach))
        added, removed = (
            np.pad(spans.held[order].cumsum(axis=0), ((1, 0), (0, 0))) for order in (by_start, by_end)
        )
        return np.array(added[begun] - removed[over], np.int64)

    def _settle(self) -> Numbers:
        """What does not fit the capacity comes off down time first, and allocated time last."""
        capacity = self._capacity
        allocated = self._allocated.clip(0, capacity)
        planned_down = np.minimum(self._planned_down, capacity - allocated)
        down = np.minimum(self._down, capacity - allocated - planned_down)
        free, wanted = capacity - allocated - planned_down - down, np.zeros_like(capacity)
        wanted[:, CPU] = self._facts.waits.within(self._edges[0], self._edges[-1]).total(self._edges)[:, 0]
        planned = np.minimum(wanted, free)
        columns = self._counts(), allocated, down, planned_down, free - planned, planned, wanted - planned
        cluster: Numbers = np.stack(columns, axis=2) * (capacity > 0)[:, :, None]
        cluster[:, ENERGY, 1] = self._allocated[:, ENERGY] * capacity.any(axis=1)
        if "node" in self._facts.tres:
            cluster[:, self._facts.tres.index("node")] = 0  # jobs share nodes, so theirs add up to nothing
        return cluster
