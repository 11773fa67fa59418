"""The profiles that steps have left on this node, remembered until the merger has taken them."""

import asyncio
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from batchyard.containers.protocol import ProfilePlan
from batchyard.containers.spool import Spool
from batchyard.hdf5.folder import FINISHED, JOURNAL
from batchyard.model.process import Identity
from batchyard.model.record import Record
from batchyard.transport import gathering
from batchyard.transport.gathering import Answer, Question
from batchyard.transport.link import Link
from batchyard.transport.user_folder import UserFolder

log = logging.getLogger(__name__)
_MOST_LISTED = 20_000


class _Entry(Record, frozen=True):
    job: int
    owner: Identity
    folder: str


class Ledger:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._folder = Path(spool.path, "profiles")
        self._folder.mkdir(0o700, exist_ok=True)
        self._entries: dict[str, _Entry] = {}
        for path in self._folder.iterdir():
            with suppress(msgspec.DecodeError):
                self._entries[path.name] = msgspec.msgpack.decode(path.read_bytes(), type=_Entry)

    def add(self, job: int, owner: Identity, plan: ProfilePlan) -> None:
        entry = self._entries[plan.stem] = _Entry(job, owner, plan.folder)
        try:
            self._spool.save(f"profiles/{plan.stem}", msgspec.msgpack.encode(entry), durable=False)
        except OSError as error:
            log.warning("cannot note the profile of job %d: %s", job, error)

    def any_left(self, held: Iterable[int]) -> bool:
        """Whether some belong to a job that has left the node."""
        running = set(held) if self._entries else ()
        return any(entry.job not in running for entry in self._entries.values())

    async def answer(self, question: Question) -> Answer:
        """Raises OSError."""
        if isinstance(question, gathering.ListProfiles):
            stems: dict[int, list[str]] = {}
            for stem, entry in islice(self._entries.items(), _MOST_LISTED):
                stems.setdefault(entry.job, []).append(stem)
            return gathering.Profiles(stems)
        if isinstance(question, gathering.ReadProfile):
            if question.stem not in self._entries or question.suffix not in (FINISHED, JOURNAL):
                return gathering.Chunk(None)
            entry, name = self._entries[question.stem], question.stem + question.suffix
            folder = UserFolder(entry.folder, entry.owner)
            return gathering.Chunk(await folder.read(name, question.offset, gathering.CHUNK_BYTES))
        doomed: dict[tuple[str, Identity], list[str]] = {}
        for stem in self._entries.keys() & question.merged:
            entry = self._entries[stem]
            doomed.setdefault((entry.folder, entry.owner), []).extend((stem + FINISHED, stem + JOURNAL))
        for place, names in doomed.items():
            await UserFolder(*place).remove(names)
        for stem in self._entries.keys() & question.stems:
            del self._entries[stem]
            with suppress(FileNotFoundError):
                os.unlink(self._folder / stem)
        return gathering.Released()


class MergerPort:
    """The merger's link to the node's port."""

    decoder: msgspec.msgpack.Decoder[Question] = msgspec.msgpack.Decoder(Question)

    def __init__(self, link: Link[Question], ledger: Ledger) -> None:
        self._link = link
        self._ledger = ledger
        self._task: asyncio.Task[None] | None = None

    def received(self, message: Question) -> None:
        self._task = asyncio.create_task(self._answer(message))

    async def _answer(self, question: Question) -> None:
        try:
            self._link.send(await self._ledger.answer(question))
        except OSError as error:
            self._link.send(gathering.Trouble(str(error)))

    def closed(self) -> None:
        pass
