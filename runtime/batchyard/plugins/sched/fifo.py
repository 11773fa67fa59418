"""First come, first served.

A job that must wait keeps later ones off every node that it could use, and off no other. A job that the
usable nodes could not run even if they were empty is set aside, and keeps nobody waiting.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from batchyard.model.job import Reason
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.resources import Resources, Share, node_range
from batchyard.plugins.sched.interface import Candidate, Options, Outlook, Start
from batchyard.plugins.sched.placement import eligible, place
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.sched.present import place_now
from batchyard.plugins.sched.settings import Settings, read_settings
from batchyard.plugins.sched.waitlist import Entry, Key, Place, Waitlist, merged

_MAX_PASSED = 500
"""How many waiting jobs one pass looks past."""
_MAX_CLAIMS = 4096
_MAX_FORECASTS = 1000


class Lane(NamedTuple):
    partition: str
    reservation: str
    deferred: bool = False
    """Its jobs must wait for a reservation to pass."""
    stalled: Resources | None = None
    """Its jobs all ask for this, and must wait for nodes to return."""


def _place(pool: Pool, nodes: int, entry: Entry, now: float) -> tuple[Share, ...] | None:
    """A job that starts when it was booked to keeps to those nodes, since the others may be booked too."""
    asked = entry.candidate.resources
    if entry.bookings and entry.bookings[0].start <= now:
        booked = pool.mask(share.node for share in entry.bookings[0].shares)
        if not booked & ~nodes and (shares := place_now(pool, booked, asked)):
            return shares
    return place_now(pool, nodes, asked)


class Fifo:
    overtakes = False
    settings_type: type[Settings] = Settings

    def __init__(self, options: Options) -> None:
        self.settings = read_settings(options, self.settings_type)
        self._waitlist = Waitlist()
        self._lanes: dict[tuple[str, str], Lane] = {}
        """Those in which jobs begin."""
        self._first_in_line: set[int] = set()
        self._reasons: dict[int, Reason] = {}
        self._claims: dict[tuple[int, Resources], int] = {}
        self._seen: tuple[Pool | None, int, object] = None, 0, None

    def key(self, candidate: Candidate) -> Key:
        return candidate.order

    def add(self, candidate: Candidate) -> None:
        self._waitlist.remove(candidate.job, candidate.partition)
        name = candidate.partition, candidate.reservation
        lane = self._lanes.get(name) or self._lanes.setdefault(name, Lane(*name))
        self._waitlist.add(candidate, self.key(candidate), lane)

    def remove(self, job: int, partition: str | None = None) -> None:
        self._waitlist.remove(job, partition)
        if partition and self.queues(job):
            self._note_if_set_aside(job)
        else:
            self._first_in_line.discard(job)
            self._reasons.pop(job, None)

    def queues(self, job: int) -> bool:
        return bool(self._waitlist.entries(job))

    def reasons(self) -> Mapping[int, Reason]:
        changed, self._reasons = self._reasons, {}
        return changed

    def has(self, candidate: Candidate) -> bool:
        return any(entry.candidate is candidate for entry in self._waitlist.entries(candidate.job))

    def waiting(self, pool: Pool, partition: str | None = None) -> Iterator[Candidate]:
        lanes = (lane for lane in self._lanes.values() if partition in (None, lane.partition))
        return (place[2].candidate for place in merged(map(self._waitlist.walk, lanes)))

    def starts(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None]:
        self._catch_up(pool)
        now, kept, passed, first_in_line = outlook.now(), 0, 0, set()
        spoken_for: dict[str, int] = defaultdict(int)
        blocked: set[tuple[int, Resources]] = set()

        def while_open(lane: Lane) -> Iterator[Place]:
            nodes = pool.nodes_of(lane.partition, lane.reservation) & (pool.usable | pool.awaited)
            for each in self._waitlist.walk(lane):
                yield each
                if nodes and not nodes & ~kept:
                    return

        lanes = [lane for lane in self._lanes.values() if lane in self._waitlist.lanes]
        deferred = self._deferred(self._lanes.values()) if pool.windows else ()
        for each in merged((*map(while_open, lanes), *(islice(self._waitlist.walk(d), 1) for d in deferred))):
            entry = each[2]
            candidate, asked = entry.candidate, entry.candidate.resources
            if entry.lane in deferred:
                spoken_for[candidate.reservation] |= self._spoken_for(pool, entry)
                continue
            nodes = pool.open_to(candidate, now)
            while entry.lane and (nodes, asked) not in blocked:
                if not (
                    shares := _place(pool, nodes & ~kept & ~spoken_for[candidate.reservation], entry, now)
                ):
                    break
                entry.bookings = entry.bookings[1:]
                yield Start(candidate, shares)
            if not entry.lane or not outlook.admits(candidate):
                yield None
            elif claim := self._claim(pool, nodes, candidate):
                if claim & ~kept & ~spoken_for[candidate.reservation]:
                    first_in_line.add(candidate.job)
                blocked.add((nodes, asked))
                kept, passed = kept | claim, passed + 1
                if passed == _MAX_PASSED:
                    break
            else:
                self._set_aside(pool, each)
                spoken_for[candidate.reservation] |= self._spoken_for(pool, entry)
                yield None
        first_in_line = {job for job in first_in_line if self.queues(job)}
        self._reasons |= dict.fromkeys(self._first_in_line - first_in_line, Reason.PRIORITY)
        self._reasons |= dict.fromkeys(first_in_line, Reason.RESOURCES)
        self._first_in_line = first_in_line

    def look_ahead(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None] | None:
        return None

    def forecast(
        self, pool: Pool, outlook: Outlook, newcomers: Iterable[Candidate]
    ) -> Iterator[tuple[Start, float] | None]:
        from batchyard.plugins.sched import forecast  # NumPy is slow to load, and many clusters never plan

        arriving = [Entry(each, self.key(each), None) for each in newcomers]
        for lanes in self._rivals(pool):
            here, line = (
                {lane[:2] for lane in lanes},
                [place[2] for place in self._front(lanes, _MAX_FORECASTS)],
            )
            if coming := [e for e in arriving if (e.candidate.partition, e.candidate.reservation) in here]:
                line = sorted([*map(copy, line), *coming], key=attrgetter("key"))  # a trial books nothing
                arriving = [entry for entry in arriving if entry not in coming]
            yield from forecast.expected(pool, outlook, line, overtaking=self.overtakes)
        for entry in arriving:
            yield from forecast.expected(pool, outlook, [entry], overtaking=self.overtakes)

    def _rivals(self, pool: Pool) -> list[list[Lane]]:
        """Groups of lanes, such that no two groups want the same node."""
        groups: list[tuple[str, int, list[Lane]]] = []
        for lane in self._lanes.values():
            nodes, lanes = pool.nodes_of(lane.partition, lane.reservation), [lane]
            for group in [group for group in groups if group[0] == lane.reservation and group[1] & nodes]:
                groups.remove(group)
                nodes, lanes = nodes | group[1], group[2] + lanes
            groups.append((lane.reservation, nodes, lanes))
        return [lanes for _, _, lanes in groups]

    def _front(self, lanes: list[Lane], depth: int) -> list[Place]:
        """Deferred jobs are counted apart, so that before maintenance the short ones are still reached."""
        ready = islice(merged(map(self._waitlist.walk, lanes)), depth)
        deferred = self._deferred(lanes)
        if not deferred:
            return list(ready)
        return sorted([*ready, *islice(merged(map(self._waitlist.walk, deferred)), depth)])

    def _deferred(self, lanes: Iterable[Lane]) -> list[Lane]:
        return [each for lane in lanes if (each := Lane(*lane[:2], True)) in self._waitlist.lanes]

    def _spoken_for(self, pool: Pool, entry: Entry) -> int:
        """The nodes that only `look_ahead` may give to later jobs, lest they outlast the reservation."""
        lane = entry.lane
        assert isinstance(lane, Lane)
        return pool.nodes_of(lane.partition, lane.reservation) if lane.deferred and self.overtakes else 0

    def _claim(self, pool: Pool, nodes: int, candidate: Candidate) -> int:
        """Those of these nodes that the job waits for; none if they could not run it."""
        asked = candidate.resources
        suitable = eligible(pool, asked) & pool.partitions.get(candidate.partition, 0)
        nodes |= pool.awaited & pool.nodes_of(candidate.partition, candidate.reservation)
        if not suitable & ~nodes and not asked.switches:
            return suitable  # it would be no candidate if its whole partition could not run it
        nodes &= suitable
        if nodes.bit_count() < node_range(asked, MAX_HOSTS)[0]:
            return 0
        if (nodes, asked) not in self._claims:
            if len(self._claims) > _MAX_CLAIMS:
                self._claims.clear()
            self._claims[nodes, asked] = nodes if place(pool, nodes, asked, empty=True) else 0
        return self._claims[nodes, asked]

    def _set_aside(self, pool: Pool, each: Place) -> None:
        candidate = each[2].candidate
        name, asked = (candidate.partition, candidate.reservation), candidate.resources
        deferred = bool(pool.windows and self._claim(pool, pool.nodes_of(*name) & pool.usable, candidate))
        self._waitlist.move(each, Lane(*name, True) if deferred else Lane(*name, False, asked))
        self._note_if_set_aside(candidate.job)

    def _note_if_set_aside(self, job: int) -> None:
        """In all of its partitions."""
        lanes = [entry.lane for entry in self._waitlist.entries(job) if isinstance(entry.lane, Lane)]
        if all(lane.deferred or lane.stalled for lane in lanes):
            named = any(not lane.stalled or lane.stalled.required_nodes for lane in lanes)
            self._first_in_line.discard(job)
            self._reasons[job] = Reason.NODES_UNAVAILABLE if named else Reason.RESOURCES

    def _catch_up(self, pool: Pool) -> None:
        """Gives the jobs that were set aside another chance, once what kept them has changed."""
        seen_pool, usable, windows = self._seen
        self._seen = pool, pool.usable, pool.windows
        anew = seen_pool is not pool or windows is not pool.windows
        if not anew and not pool.usable & ~usable:
            return
        if seen_pool is not pool:
            self._claims.clear()
        for lane, places in list(self._waitlist.lanes.items()):
            assert isinstance(lane, Lane)
            nodes = pool.nodes_of(lane.partition, lane.reservation) & pool.usable
            if lane.deferred or (lane.stalled and self._claim(pool, nodes, places[0][2].candidate)):
                home = self._lanes.setdefault(lane[:2], Lane(*lane[:2]))
                jobs = (place[2].candidate.job for place in self._waitlist.empty_into(lane, home))
                self._reasons |= dict.fromkeys(jobs, Reason.PRIORITY)
