"""First come, first served.

A job that must wait keeps later ones off every node that it could use, and off no other. A job that the
usable nodes could not run even if they were empty keeps nobody waiting.
"""

import heapq
from collections.abc import Iterator, Mapping

from batchyard.model.job import Reason
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.resources import Resources, Share, node_range
from batchyard.plugins.sched.interface import Candidate
from batchyard.plugins.sched.placement import place, room
from batchyard.plugins.sched.pool import Pool

_MAX_PASSED = 500
"""How many waiting jobs one pass looks past."""
_MAX_CLAIMS = 4096

_Entry = tuple[tuple[int, ...], int, Candidate]
_Shape = tuple[str, Resources]


class Fifo:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._queues: dict[str, list[_Entry]] = {}
        self._added = 0
        self._removed = 0
        self._stalled: dict[_Shape, list[_Entry]] = {}
        self._reasons: dict[int, Reason] = {}
        self._claims: dict[_Shape, int] = {}
        self._seen: tuple[Pool, int] | None = None

    def add(self, candidate: Candidate) -> None:
        self.remove(candidate.job)
        self._added += 1
        self._entries[candidate.job] = entry = (candidate.order, self._added, candidate)
        self._push(entry)

    def remove(self, job: int) -> None:
        if self._entries.pop(job, None):
            self._removed += 1

    def reasons(self) -> Mapping[int, Reason]:
        return self._reasons

    def starts(self, pool: Pool, now: float) -> Iterator[tuple[int, tuple[Share, ...]]]:
        self._catch_up(pool)
        self._reasons = {}
        queues = dict(self._queues)
        passed: list[_Entry] = []
        waiting: set[_Shape] = set()
        kept = 0
        while len(passed) < _MAX_PASSED and (entry := self._first(queues)):
            candidate = entry[2]
            shape = (candidate.partition, candidate.resources)
            nodes = pool.partitions.get(candidate.partition, 0) & pool.usable & pool.with_free_cpu & ~kept
            if nodes and shape not in waiting and (shares := place(pool, nodes, candidate.resources)):
                yield candidate.job, shares
                continue
            heapq.heappop(queues[candidate.partition])
            claim = self._claim(pool, shape)
            if not claim:
                self._stalled.setdefault(shape, []).append(entry)
                continue
            if claim & ~kept:
                self._reasons[candidate.job] = Reason.RESOURCES
            passed.append(entry)
            waiting.add(shape)
            kept |= claim
            if not nodes & ~kept:
                del queues[candidate.partition]
        for entry in passed:
            self._push(entry)
        for (_, asked), entries in self._stalled.items():
            reason = Reason.NODES_UNAVAILABLE if asked.required_nodes else Reason.RESOURCES
            self._reasons.update(
                (entry[2].job, reason) for entry in entries[:_MAX_PASSED] if self._live(entry)
            )

    def _live(self, entry: _Entry) -> bool:
        return self._entries.get(entry[2].job) is entry

    def _push(self, entry: _Entry) -> None:
        heapq.heappush(self._queues.setdefault(entry[2].partition, []), entry)

    def _first(self, queues: dict[str, list[_Entry]]) -> _Entry | None:
        for queue in queues.values():
            while queue and not self._live(queue[0]):
                heapq.heappop(queue)
        return min((queue[0] for queue in queues.values() if queue), default=None)

    def _claim(self, pool: Pool, shape: _Shape) -> int:
        """The nodes that such a job waits for; none if it cannot run until more become usable."""
        if shape not in self._claims:
            partition, asked = shape
            nodes = pool.partitions.get(partition, 0) & pool.usable & ~pool.mask(asked.excluded_nodes)
            required = pool.mask(asked.required_nodes)
            shares = place(pool, nodes, asked, empty=True)
            if not shares:
                self._claims[shape] = 0
            elif len(asked.required_nodes) >= min(len(shares), node_range(asked, MAX_HOSTS)[2]):
                self._claims[shape] = required
            else:
                self._claims[shape] = sum(s.bit for s in pool.each(nodes, empty=True) if room(s, asked))
        return self._claims[shape]

    def _catch_up(self, pool: Pool) -> None:
        if self._seen != (pool, pool.usable) or len(self._claims) > _MAX_CLAIMS + len(self._stalled):
            self._seen = (pool, pool.usable)
            self._claims.clear()
            for shape in [shape for shape in self._stalled if self._claim(pool, shape)]:
                for entry in self._stalled.pop(shape):
                    self._push(entry)
        if self._removed > len(self._entries) + _MAX_PASSED:
            # Removal leaves an entry in its heap, where a waiting job could keep it for ever.
            self._removed = 0
            self._queues, self._stalled = {}, {}
            for entry in self._entries.values():
                self._push(entry)
