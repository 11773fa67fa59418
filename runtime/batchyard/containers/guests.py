"""Gives a job's owner a name on a node that does not know them, since ssh and PyTorch need getpwuid."""

import asyncio
import grp
import logging
import pwd
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from batchyard.containers.guest_books import Guest, Publish
from batchyard.containers.spool import Spool
from batchyard.model.process import Identity
from batchyard.transport import nss

log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 1
"""The longest that a job waits for the directory."""
_LINGER_SECONDS = 60
_FILE = "guests"
_NAME = re.compile(r"(?!\d+$)\w[\w.@ -]{0,254}", re.ASCII)
_PATH = re.compile(r"/[^:\x00-\x1f\x7f]{0,1000}")


def _group_name(gid: int, wanted: str) -> str:
    return wanted if _NAME.fullmatch(wanted) and not nss.find(grp.getgrnam, wanted) else f"gid{gid}"


def describe(owner: Identity, lent: dict[int, str]) -> Guest | None:
    """None if the host knows the uid, or has another user of that name. `lent` are other guests' groups."""
    known = nss.find(pwd.getpwuid, owner.uid) or nss.find(pwd.getpwnam, owner.user)
    if known or not _NAME.fullmatch(owner.user):
        return None
    groups = {
        gid: lent.get(gid) or _group_name(gid, owner.group if gid == owner.gid else "")
        for gid in (owner.gid, *owner.groups)
        if gid in lent or not nss.find(grp.getgrgid, gid)
    }
    home = owner.home if _PATH.fullmatch(owner.home) else "/"
    shell = owner.shell if _PATH.fullmatch(owner.shell) else "/bin/sh"
    return Guest(owner.uid, owner.gid, owner.user, home, shell, groups)


class Guests:
    def __init__(self, spool: Spool, publish: Publish) -> None:
        self._spool = spool
        self._publish = publish
        self._guests: dict[int, Guest] = {}
        with suppress(msgspec.DecodeError):
            self._guests = msgspec.msgpack.decode(spool.load(_FILE) or b"", type=dict[int, Guest])
        self._seen = dict.fromkeys(self._guests, time.monotonic())
        """When each uid that has been asked about last had a job here."""
        self._waiting: dict[int, list[Callable[[], None]]] = {}
        self._save()

    def is_settled(self, owner: Identity, then: Callable[[], None]) -> bool:
        """Whether the owner's job may start. If not, `then` is called once it may."""
        if owner.uid not in self._seen:
            self._waiting[owner.uid] = []
            lent = {gid: name for guest in self._guests.values() for gid, name in guest.groups.items()}
            answer = nss.find_apart(lambda who: describe(who, lent), owner)
            answer.add_done_callback(lambda _: self._admit(owner.uid, answer.result()))
            asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._release, owner.uid)
        self._seen[owner.uid] = time.monotonic()
        if owner.uid in self._waiting:
            self._waiting[owner.uid].append(then)
        return owner.uid not in self._waiting

    def tick(self, owners: Iterable[int]) -> None:
        now = time.monotonic()
        self._seen.update((uid, now) for uid in owners if uid in self._seen)
        for uid in [uid for uid, seen in self._seen.items() if now - seen > _LINGER_SECONDS]:
            del self._seen[uid]
            if self._guests.pop(uid, None):
                self._save()

    def dismiss_all(self) -> None:
        self._guests.clear()
        self._save()

    def _admit(self, uid: int, guest: Guest | None) -> None:
        if guest:
            self._guests[uid], self._seen[uid] = guest, time.monotonic()
            self._save()
        self._release(uid)

    def _release(self, uid: int) -> None:
        for then in self._waiting.pop(uid, ()):
            then()

    def _save(self) -> None:
        try:
            self._spool.save(_FILE, msgspec.msgpack.encode(self._guests), durable=False)
            self._publish(list(self._guests.values()))
        except OSError as error:
            log.warning("cannot name the users whom this node does not know: %s", error)
