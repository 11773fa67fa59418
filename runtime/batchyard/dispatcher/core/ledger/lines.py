"""Jobs that wait for room under a limit.

Jobs that are alike in all that decides whether they can start stand in one line. When room appears, only as
many as it holds are called from the head of each line. Whenever one of those starts or goes, the next is
called, and while one waits for nodes the rest could not start either.

Licences belong to everybody, so the first job that waits for one keeps what it needs from those behind it.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable
from itertools import count

from batchyard.dispatcher.core.ledger.rules import EVERYBODY, Rule, Scope

_CALLS_AT_AN_END = 64
_CALLS_IN_A_TICK = 500

Place = tuple[int, int, int]
"""The negative of a priority, an array's id, and a job's."""


class Line:
    __slots__ = ("called", "heap", "key", "need", "places", "rule", "ticket")

    def __init__(self, key: Hashable, rule: Rule) -> None:
        self.key, self.rule, self.need = key, rule, 0.0
        self.heap: list[Place] = []
        self.places: dict[int, Place] = {}
        self.called: set[int] = set()
        self.ticket: _Ticket | None = None
        """Its entry at its rule's door. Any other is void."""

    def head(self) -> Place:
        while self.places.get(self.heap[0][2]) is not self.heap[0]:
            heapq.heappop(self.heap)
        return self.heap[0]


_Ticket = tuple[Place, int, Line]


def _stands(ticket: _Ticket, rule: Rule) -> bool:
    place, _, line = ticket
    return line.rule == rule and line.places.get(place[2]) == place


class _Door:
    """The lines under one rule: those still to be offered its present room, best first, and the others."""

    def __init__(self) -> None:
        self.due: list[_Ticket] = []
        self.tried: list[_Ticket] = []

    def reopen(self) -> None:
        for ticket in self.tried:
            if ticket[2].ticket is ticket:
                heapq.heappush(self.due, ticket)
        self.tried = []


class Lines:
    def __init__(self, room: Callable[[Rule], float], call: Callable[[int], None]) -> None:
        self._room, self._call = room, call
        self._lines: dict[Hashable, Line] = {}
        self._doors: dict[Scope, dict[Rule, _Door]] = {}
        self._unfinished: dict[Rule, _Door] = {}
        self._suitors: dict[Rule, list[_Ticket]] = {}
        """A heap for each licence, of the jobs that stand or once stood in its lines."""
        self._serials = count()
        self.of_job: dict[int, list[Line]] = {}
        """Where each job stands or was called from: one line for each of its partitions."""

    def join(self, place: Place, key: Hashable, rule: Rule, need: float) -> None:
        line, id = self._lines.get(key) or self._lines.setdefault(key, Line(key, rule)), place[2]
        if line not in (own := self.of_job.setdefault(id, [])):
            own.append(line)
        line.called.discard(id)
        if rule.scope == EVERYBODY:
            self._add_suitor(rule, place, line)
        if line.places.get(id) != place:
            line.places[id] = place
            heapq.heappush(line.heap, place)
            if len(line.heap) > 2 * len(line.places) + 16:
                line.heap = sorted(line.places.values())
        if line.rule != rule or not line.ticket or place < line.ticket[0]:
            line.rule = rule
            self._enlist(line)
        line.need = need

    def _add_suitor(self, rule: Rule, place: Place, line: Line) -> None:
        suitors = self._suitors.setdefault(rule, [])
        if len(suitors) > 4 * len(self.of_job) + 16:
            standing = {(each[0], each[2]): each for each in suitors if _stands(each, rule)}
            suitors[:] = sorted(standing.values())
        heapq.heappush(suitors, (place, next(self._serials), line))

    def owed(self, rule: Rule, place: Place) -> float:
        """What a job in that place must leave for one ahead of it."""
        suitors = self._suitors.get(rule) if rule.scope == EVERYBODY else None
        while suitors and not _stands(suitors[0], rule):
            heapq.heappop(suitors)
        return suitors[0][2].need if suitors and suitors[0][0][:2] < place[:2] else 0

    def passed(self, id: int, key: Hashable) -> None:
        """It has found room without being called."""
        if (line := self._lines.get(key)) and line.places.pop(id, None):
            line.called.add(id)

    def leave(self, id: int) -> None:
        for line in self.of_job.pop(id, ()):
            line.places.pop(id, None)
            if id in line.called:
                line.called.remove(id)
                self._serve(line, _CALLS_AT_AN_END)
            if not line.places and not line.called:
                line.ticket = None
                del self._lines[line.key]

    def opened(self, scopes: Iterable[Scope]) -> None:
        for scope in scopes:
            for rule, door in self._doors.get(scope, {}).items():
                door.reopen()
                self._offer(rule, door, _CALLS_AT_AN_END)

    def open_all(self) -> None:
        """For room that comes with time or with other nodes, and for lines whose called job is held up."""
        for scope, doors in list(self._doors.items()):
            for rule, door in list(doors.items()):
                door.reopen()
                while door.due and door.due[0][2].ticket is not door.due[0]:
                    heapq.heappop(door.due)
                if door.due:
                    self._unfinished[rule] = door
                else:
                    del doors[rule]
            if not doors:
                del self._doors[scope]

    def tick(self) -> None:
        calls = _CALLS_IN_A_TICK
        while self._unfinished and calls > 0:
            rule = next(iter(self._unfinished))
            calls = self._offer(rule, self._unfinished.pop(rule), calls, again=True) - 1

    def _enlist(self, line: Line) -> None:
        doors = self._doors.setdefault(line.rule.scope, {})
        line.ticket = (line.head(), next(self._serials), line)
        (doors.get(line.rule) or doors.setdefault(line.rule, _Door())).tried.append(line.ticket)

    def _offer(self, rule: Rule, door: _Door, calls: int, *, again: bool = False) -> int:
        if self._room(rule) < 0 or not (self._room(rule) or rule.tres == "node"):
            return calls
        while door.due and calls > 0:
            ticket = heapq.heappop(door.due)
            if (line := ticket[2]).ticket is ticket:
                calls -= max(1, self._serve(line, calls, again=again))
                line.ticket = None
                if line.places:
                    self._enlist(line)
        if door.due:
            self._unfinished[rule] = door
        return calls

    def _serve(self, line: Line, most: int, *, again: bool = False) -> int:
        room = self._room(line.rule) - (self.owed(line.rule, line.head()) if line.places else 0)
        fitting = int(room // line.need) if line.need else room >= 0
        number = max(0, min(fitting - (0 if again else len(line.called)), most, len(line.places)))
        for _ in range(number):
            id = line.head()[2]
            del line.places[id]
            line.called.add(id)
            self._call(id)
        return number
