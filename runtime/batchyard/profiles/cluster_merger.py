"""The merger of a Batchyard cluster. It keeps no state: nodes and folders say what is left to do.

A node's heartbeat tells whether it has profiles of ended jobs, so an idle merger asks one cheap question.
"""

import asyncio
import logging
import os
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import msgspec

from batchyard.hdf5.folder import FINISHED, JOURNAL, NodeFile, make_user_folder
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef
from batchyard.model.node import Node
from batchyard.model.process import Identity
from batchyard.profiles.conversation import Dispatcher, NodePort
from batchyard.profiles.errand import Errand, Result
from batchyard.profiles.facts import facts_of
from batchyard.profiles.merger import JOBS_AT_ONCE, Merger
from batchyard.transport import gathering
from batchyard.transport.locator import Locator
from batchyard.transport.requests import GetCluster, GetHistory, GetJobs
from batchyard.transport.tls import Credentials
from batchyard.transport.user_folder import UserFolder

log = logging.getLogger(__name__)
_POLL_SECONDS = 1
_NODES_PER_SECOND = 250
_SCAN_SECONDS = 30
_LIST_SECONDS = 10
_GATHER_AGAIN_SECONDS = 30
_JOBS_PER_ROUND = 2000


@dataclass
class _Leftovers:
    """Of one job."""

    on_nodes: dict[NodePort, list[str]] = field(default_factory=dict)
    facts: str = ""

    @property
    def state(self) -> object:
        return {port.name: sorted(stems) for port, stems in self.on_nodes.items()}


class ClusterMerger(Merger):
    def __init__(self, folder: str, credentials: Credentials, locator: Locator) -> None:
        super().__init__(folder)
        self._credentials = credentials
        self._dispatcher = Dispatcher(credentials, locator)
        self._ports: dict[str, NodePort] = {}
        self._scanned = -float("inf")
        self._pause: float = _POLL_SECONDS

    async def run(self) -> None:
        while True:
            await self._round(self._look())
            await asyncio.sleep(self._pause)

    async def _look(self) -> None:
        cluster = await self._dispatcher.call(GetCluster())
        self._pause = _POLL_SECONDS + len(cluster.nodes) / _NODES_PER_SECOND
        if not cluster.manifest.spec.profiles.merge:
            return
        left: dict[int, _Leftovers] = defaultdict(_Leftovers)
        nodes = [node for node in cluster.nodes if node.has_profiles and node.responding]
        if not self._busy:
            for name in self._ports.keys() - {node.name for node in nodes}:
                self._ports.pop(name).close()
        await asyncio.gather(*(self._ask_node(node, left) for node in nodes))
        # A lost node says nothing, but its files may be here all the same.
        if time.monotonic() > self._scanned + _SCAN_SECONDS:
            self._scanned = time.monotonic()
            for jobs in (await self._scan()).values():
                for job in jobs:
                    left.setdefault(job, _Leftovers())
        ids = sorted(left)
        for start in range(0, len(ids), _JOBS_PER_ROUND):
            some = {job: left[job] for job in ids[start : start + _JOBS_PER_ROUND]}
            await self._start_ended(some, cluster.manifest.metadata.name)

    async def _ask_node(self, node: Node, left: dict[int, _Leftovers]) -> None:
        assert node.address
        port = self._ports.setdefault(node.name, NodePort(self._credentials, node.name, node.address))
        port.address = node.address
        try:
            held = await asyncio.wait_for(
                port.ask(gathering.ListProfiles(), gathering.Profiles), _LIST_SECONDS
            )
        except OSError as error:
            log.warning("cannot ask %s for its profiles: %s", node.name, str(error) or "it does not answer")
            return
        for job, stems in held.stems.items():
            # A node speaks only for its own files.
            files = [NodeFile.parse(stem + FINISHED) for stem in stems]
            left[job].on_nodes[port] = [f.stem for f in files if f and (f.job, f.node) == (job, node.name)]

    async def _start_ended(self, left: dict[int, _Leftovers], cluster: str) -> None:
        def named() -> JobFilter:
            return JobFilter(tuple(map(JobRef, left)))

        for job in (await self._dispatcher.call(GetJobs(named()))).jobs:
            left.pop(job.id, None)
        if not left:
            return
        history = await self._dispatcher.call(GetHistory(named(), steps=True))
        steps = defaultdict(list)
        for step in history.steps:
            steps[step.job].append(step)
        by_user: dict[str, tuple[Identity, dict[int, _Leftovers]]] = {}
        for job in history.jobs:
            leftovers, folder = left.pop(job.id, None), os.path.join(self.folder, job.owner.user)
            if leftovers and job.ended and self._is_due(folder, job.id, leftovers.state):
                owner, jobs = by_user.setdefault(folder, (job.owner, {}))
                if len(jobs) < JOBS_AT_ONCE and job.owner == owner:
                    leftovers.facts = msgspec.json.encode(facts_of(job, steps[job.id], cluster)).decode()
                    jobs[job.id] = leftovers
        for folder, (owner, jobs) in by_user.items():
            self._start(folder, self._gather_and_merge(UserFolder(folder, owner), jobs))
        for unknown in left.values():  # with no owner to act for, their files stay where they are
            for port, stems in unknown.on_nodes.items():
                await self._release(port, stems, [])

    async def _gather_and_merge(self, folder: UserFolder, jobs: dict[int, _Leftovers]) -> None:
        fetched: dict[NodePort, list[str]] = defaultdict(list)
        incomplete = set()
        try:
            await asyncio.to_thread(make_user_folder, folder.path, folder.owner)
            here = await folder.listing()
        except OSError as error:
            log.warning("cannot use %s: %s", folder.path, error)
            self._counts["problems"] += 1
            for job, leftovers in jobs.items():
                self._note_failure(folder.path, job, leftovers.state, _GATHER_AGAIN_SECONDS)
            return
        for job, leftovers in jobs.items():
            for port, stems in leftovers.on_nodes.items():
                try:
                    for stem in stems:
                        if stem + FINISHED not in here and stem + JOURNAL not in here:
                            await self._fetch(port, folder, stem)
                    fetched[port] += stems
                except OSError as error:
                    log.warning("job %d: cannot gather from %s: %s", job, port.name, error)
                    self._counts["problems"] += 1
                    incomplete.add(job)
        results = await self._merge(Errand(folder.path, folder.owner, {j: jobs[j].facts for j in jobs}))
        merged = {name.removesuffix(FINISHED) for result in results.values() for name in result.merged}
        for port, stems in fetched.items():
            await self._release(port, stems, [stem for stem in stems if stem in merged])
        for job, leftovers in jobs.items():
            if job in incomplete:
                self._note_failure(folder.path, job, leftovers.state, _GATHER_AGAIN_SECONDS)
            elif results.get(job, Result()).problems:
                self._note_failure(folder.path, job, _Leftovers().state)

    async def _fetch(self, port: NodePort, folder: UserFolder, stem: str) -> None:
        """The finished file, or else the journal. Its user may have merged it already."""
        for suffix in (FINISHED, JOURNAL):
            for offset in count(0, gathering.CHUNK_BYTES):
                data = (await port.ask(gathering.ReadProfile(stem, suffix, offset), gathering.Chunk)).data
                if data is None:
                    break
                last = len(data) < gathering.CHUNK_BYTES
                await folder.write(stem + suffix, offset, data, last=last)
                self._counts["bytes"] += len(data)
                if last:
                    return

    async def _release(self, port: NodePort, stems: list[str], merged: list[str]) -> None:
        with suppress(OSError):  # it will offer them again, and what is merged already adds nothing
            await port.ask(gathering.Release(stems, merged), gathering.Released)
