"""Candidates in order, in lanes, so that a pass visits only the front of those that could use a free node."""

import heapq
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from sortedcontainers import SortedList

from batchyard.model.resources import Share
from batchyard.plugins.sched.interface import Candidate

Key = tuple[int, ...]
_FIRST_BITE, _LARGEST_BITE = 4, 256


class Booking(NamedTuple):
    shares: tuple[Share, ...]
    start: int


@dataclass(slots=True, eq=False)
class Entry:
    candidate: Candidate
    key: Key
    lane: Hashable
    """None once it has been removed."""
    bookings: tuple[Booking, ...] = ()
    """Where and when the last plan had it, or its next tasks. The next keeps to that, or does better."""


Place = tuple[Key, int, Entry]


class Waitlist:
    def __init__(self) -> None:
        self.lanes: dict[Hashable, SortedList[Place]] = {}
        self._places: dict[int, tuple[Place, ...]] = {}
        self._serials = count()

    def __len__(self) -> int:
        return len(self._places)

    def entries(self, job: int) -> list[Entry]:
        return [place[2] for place in self._places.get(job, ())]

    def add(self, candidate: Candidate, key: Key, lane: Hashable) -> None:
        place = key, next(self._serials), Entry(candidate, key, None)
        self._places[candidate.job] = (*self._places.get(candidate.job, ()), place)
        self.move(place, lane)

    def remove(self, job: int, partition: str | None) -> None:
        kept = []
        for place in self._places.pop(job, ()):
            if partition in (None, place[2].candidate.partition):
                self.move(place, None)
            else:
                kept.append(place)
        if kept:
            self._places[job] = tuple(kept)

    def move(self, place: Place, lane: Hashable) -> None:
        entry = place[2]
        if entry.lane is not None:
            self.lanes[entry.lane].remove(place)
            if not self.lanes[entry.lane]:
                del self.lanes[entry.lane]
        entry.lane = lane
        if lane in self.lanes:
            self.lanes[lane].add(place)
        elif lane is not None:
            self.lanes[lane] = SortedList((place,))

    def empty_into(self, source: Hashable, lane: Hashable) -> list[Place]:
        places = list(self.lanes.pop(source))
        for place in places:
            place[2].lane = lane
        self.lanes.setdefault(lane, SortedList()).update(places)
        return places

    def walk(self, lane: Hashable) -> Iterator[Place]:
        """The lane may change meanwhile."""
        begin, bite = 0, _FIRST_BITE
        while places := self.lanes.get(lane, ())[begin : begin + bite]:
            for place in places:
                if place[2].lane == lane:
                    yield place
            begin = self.lanes[lane].bisect_right(places[-1]) if lane in self.lanes else 0
            bite = min(2 * bite, _LARGEST_BITE)


def merged(walks: Iterable[Iterator[Place]]) -> Iterator[Place]:
    """In one order. Merging reads ahead, so what has gone since is left out."""
    every = list(walks)
    return every[0] if len(every) == 1 else (p for p in heapq.merge(*every) if p[2].lane is not None)
