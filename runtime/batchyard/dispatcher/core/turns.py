"""Gang scheduling: in a partition with `oversubscribe`, jobs that have the same CPUs take turns.

At each slice, jobs displace those that have been running: first the ones that have waited a whole cycle,
then newcomers, then the rest. The longest wait always wins, so none starves.
"""

from collections import Counter
from collections.abc import Iterator

from batchyard.dispatcher.core import handover, starting, suspension, victims
from batchyard.dispatcher.core.state import State
from batchyard.dispatcher.core.victims import Offer
from batchyard.model.job import Job, JobState
from batchyard.model.manifest import Partition
from batchyard.plugins.sched.interface import Candidate


def tick(state: State) -> None:
    lending = state.lending
    if state.uptime >= lending.next_slice and "turns" not in state.background:
        lending.next_slice = state.uptime + state.manifest.spec.preemption.time_slice_seconds
        if shared := [each for each in state.partitions.values() if each.oversubscribe > 1]:
            state.background["turns"] = _rotate(state, shared)


def _rotate(state: State, partitions: list[Partition]) -> Iterator[None]:
    pool, served = state.pool, set[int]()
    for partition in partitions:
        for _ in _Slice(state, partition, served).run():
            yield
            if state.pool is not pool or state.quiescing:
                return


class _Slice:
    def __init__(self, state: State, partition: Partition, served: set[int]) -> None:
        self._state, self._partition, self._served = state, partition, served

    def run(self) -> Iterator[None]:
        state, partition = self._state, self._partition
        waiters = [job for job in state.lending.waiters.values() if job.spec.partition == partition.name]
        waiters.sort(key=lambda job: (job.suspended_at, job.id))
        cycle = (partition.oversubscribe - 1.5) * state.manifest.spec.preemption.time_slice_seconds
        overdue = sum(job.suspended_at <= state.now - cycle for job in waiters)
        yield from self._resume(waiters[:overdue])
        yield from self._admit()
        yield from self._resume(waiters[overdue:])

    def _gives_way(self, job: Job) -> bool:
        ours = job.state is JobState.RUNNING and job.spec.partition == self._partition.name
        fresh = job.id in self._served or job.grace_until
        return ours and not fresh and suspension.can_be_stopped(self._state, job)

    def _resume(self, waiters: list[Job]) -> Iterator[None]:
        state = self._state
        for job in waiters:
            if job.id in state.lending.waiters and all(
                map(self._gives_way, suspension.borrowers(state, job.allocation))
            ):
                handover.suspend_all(state, suspension.borrowers(state, job.allocation), "turn")
                suspension.resume(state, job)
            if job.state is JobState.RUNNING:
                self._served.add(job.id)
            yield

    def _admit(self) -> Iterator[None]:
        """Strictly in order, or small jobs would keep a wide one out for ever."""
        state = self._state
        names = [
            slot.node.name for slot in state.pool.each(state.pool.partitions.get(self._partition.name, 0))
        ]
        for candidate in state.scheduler.waiting(state.pool, self._partition.name):
            attempt = 0
            while state.scheduler.has(candidate) and candidate.job not in state.to_review:
                window = victims.window(state.jobs[candidate.job], attempt)
                if self._make_room(candidate, names[window]):
                    names[window] = filter(self._has_room, names[window])
                elif window.stop < len(names):
                    attempt += 1
                else:
                    return
                yield

    def _make_room(self, candidate: Candidate, names: list[str]) -> bool:
        state = self._state
        nodes = state.pool.open_to(candidate, state.now)
        room = victims.find(state, nodes, candidate.resources, names, self._offer, self._full_cpus)
        if not (room and room[1]):
            return False
        if starting.clears(state, candidate, room[0]):
            handover.suspend_all(state, (each.job for each in room[1]), "turn")
            starting.start(state, candidate, room[0])
            state.may_schedule = True  # it has kept others waiting
            self._served.add(next(reversed(state.occupants[room[0][0].node])))
        return True

    def _offer(self, job: Job) -> Offer | None:
        if job.id in self._state.lending.waiters and job.spec.partition == self._partition.name:
            return Offer(job, 0, ends=False)
        return Offer(job, 0, ends=False) if self._gives_way(job) else None

    def _has_room(self, node: str) -> bool:
        state = self._state
        stays = (share for id, share in state.occupants[node].items() if not self._gives_way(state.jobs[id]))
        taken = {cpu for share in stays for cpu in share.cpus}.union(self._full_cpus(node))
        return len(taken) < state.nodes[node].cpus

    def _full_cpus(self, node: str) -> tuple[int, ...]:
        state = self._state
        shares = *state.occupants[node].values(), *state.lending.earmarks.get(node, {}).values()
        counts = Counter(cpu for share in shares for cpu in share.cpus)
        return tuple(cpu for cpu, count in counts.items() if count >= self._partition.oversubscribe)
