"""Records as arrays, and the one operation on them: spreading intervals over hours. All in whole numbers."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from batchyard.model import hostlist
from batchyard.model.usage import NEVER, Event, Reservation, Run, amounts

Numbers = NDArray[np.int64]
CPU, ENERGY = 0, 1
"""Positions among the TRES."""
ASSOCIATION, WCKEY, RESERVATION, NODES, PAUSE = range(5)
"""Positions among a run's tags."""


@dataclass(frozen=True)
class Spans:
    """Intervals, each with what it holds of each TRES, and numbers that say whose it is."""

    start: Numbers
    end: Numbers
    held: Numbers
    tags: Numbers

    def where(self, wanted: NDArray[np.bool_]) -> "Spans":
        return Spans(self.start[wanted], self.end[wanted], self.held[wanted], self.tags[wanted])

    def within(self, since: int, until: int) -> "Spans":
        kept = self.where((self.start < until) & (self.end > since))
        return Spans(kept.start.clip(since, until), kept.end.clip(since, until), kept.held, kept.tags)

    def total(self, edges: Numbers) -> Numbers:
        """TRES-seconds by hour and TRES."""
        return self.spread(edges, np.zeros_like(self.start), 1)[:, 0]

    def spread(self, edges: Numbers, group: Numbers, groups: int) -> Numbers:
        """By hour, group and TRES. The cost does not depend on how long the intervals are.

        A start adds to the rest of its hour and to the rate of all later ones; an end takes the same away.
        """
        lengths = np.diff(edges)
        times = np.concatenate([self.start, np.maximum(self.end, self.start)]).clip(edges[0], edges[-1])
        hour = np.minimum(np.searchsorted(edges, times, "right") - 1, len(lengths) - 1)
        cell, elapsed = hour * groups + np.tile(group, 2), times - edges[hour]
        result = np.zeros((len(lengths), groups, self.held.shape[1]), np.int64)
        for tres in np.flatnonzero(self.held.any(axis=0)):
            change = np.concatenate([self.held[:, tres], -self.held[:, tres]])
            rate, missed = np.zeros((2, len(lengths), groups), np.int64)
            np.add.at(rate.reshape(-1), cell, change)
            np.add.at(missed.reshape(-1), cell, change * elapsed)
            result[:, :, tres] = rate.cumsum(axis=0) * lengths[:, None] - missed
        return result

    def per_second(self, edges: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Divides each one's only amount by time, losing nothing to rounding: (interval, hour, share)."""
        last_hour = len(edges) - 2
        first = (np.searchsorted(edges, self.start, "right") - 1).clip(0, last_hour)
        count = (np.searchsorted(edges, self.end, "left") - 1).clip(0, last_hour) - first + 1
        which = np.repeat(np.arange(len(first)), count)
        hour = np.arange(len(which)) - np.repeat(count.cumsum() - count - first, count)
        start, length = self.start[which], (self.end - self.start)[which]
        rate, rest = np.divmod(self.held[which, 0], length)
        before, after = ((edges[hour + side] - start).clip(0, length) for side in (0, 1))
        return which, hour, rate * (after - before) + rest * after // length - rest * before // length


class Facts:
    def __init__(
        self, runs: Iterable[Run], events: Sequence[Event], reservations: Sequence[Reservation]
    ) -> None:
        self.events, self.reservations = events, reservations
        self.associations: dict[tuple[str, str, str], int] = {}
        self.wckeys: dict[tuple[str, str], int] = {}
        shapes: dict[str, int] = {}
        node_lists: dict[str, int] = {}
        ran, waited = self._read(runs, shapes, node_lists)
        self.node_lists = list(node_lists)
        for reservation in reservations:
            for payer in reservation.associations:
                self.associations.setdefault(payer, len(self.associations))
        texts = {*shapes, *(event.tres for event in events), *(each.tres for each in reservations)}
        self.tres = [
            "cpu",
            "energy",
            *sorted({n for text in texts for n in amounts(text)} - {"cpu", "energy"}),
        ]

        start, end, tags, held = ran[:, 0], ran[:, 1], ran[:, 3:], self.vectors(shapes)[ran[:, 2]]
        # A suspension is a run that gives back the job's CPUs.
        held[tags[:, PAUSE] == 1] *= -(np.arange(len(self.tres)) == CPU).astype(np.int64)
        metered = Spans(start, np.maximum(end, start + 1), held[:, ENERGY, None].copy(), tags)
        self.energy = metered.where((held[:, ENERGY] > 0) & (end < NEVER))
        held[:, ENERGY] = 0
        self.runs = Spans(start, end, held, tags)
        self.waits = Spans(waited[:, 0], waited[:, 1], waited[:, 2:], waited[:, :0])
        self.changes = self.spans(events)
        """The events, tagged with their positions."""

    def _read(
        self, runs: Iterable[Run], shapes: dict[str, int], lists: dict[str, int]
    ) -> tuple[Numbers, Numbers]:
        ran, waited, associations, wckeys = array("q"), array("q"), self.associations, self.wckeys
        for run in runs:
            if not run.eligible:
                continue
            start, end = run.started, run.until
            if not run.reservation and run.eligible < (start or end):
                waited.fromlist([run.eligible, start or end, run.waiting_cpus])
            if not start:
                continue
            row = [
                start,
                end,
                shapes.setdefault(run.tres, len(shapes)),
                associations.setdefault(
                    (run.account, run.user, run.association_partition), len(associations)
                ),
                wckeys.setdefault((run.wckey, run.user), len(wckeys)) if run.wckey else -1,
                run.reservation,
                lists.setdefault(run.nodes, len(lists)),
                0,
            ]
            ran.fromlist(row)
            for paused, resumed in run.suspensions:
                ran.fromlist([max(paused, start), min(resumed or NEVER, end), *row[2:-1], 1])
        return np.asarray(ran, np.int64).reshape(-1, 8), np.asarray(waited, np.int64).reshape(-1, 3)

    def vectors(self, texts: Iterable[str]) -> Numbers:
        rows = [[counts.get(name, 0) for name in self.tres] for counts in map(amounts, texts)]
        return np.array(rows, np.int64).reshape(-1, len(self.tres))

    def spans(self, records: Sequence[Event] | Sequence[Reservation]) -> Spans:
        times = np.array([(each.started, each.ended or NEVER) for each in records], np.int64).reshape(-1, 2)
        held = self.vectors(each.tres for each in records)
        held[:, ENERGY] = 0
        return Spans(times[:, 0], times[:, 1], held, np.arange(len(records)))

    def overlap(self, runs: Spans, nodes: frozenset[str]) -> tuple[Numbers, Numbers]:
        """For each run, how many of its nodes are among these, and how many it has."""
        lists, which = np.unique(runs.tags[:, NODES], return_inverse=True)
        sets = [hostlist.name_set(self.node_lists[number]) for number in lists]
        counts = np.array([(len(own & nodes), len(own) or 1) for own in sets], np.int64).reshape(-1, 2)
        return counts[which, 0], counts[which, 1]
