"""Who is at the other end of a Unix socket, and what the directory calls them."""

import asyncio
import ctypes
import errno
import grp
import os
import pwd
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from batchyard.model.process import Identity

_SO_PEERGROUPS = 59
_FRESH_SECONDS = 60
_MAX_CACHED = 20_000
_MAX_ID = 2**32 - 2
# Not socket.getsockopt, whose buffer holds only 256 groups.
_getsockopt = ctypes.CDLL(None, use_errno=True).getsockopt


def _numbers(descriptor: int, option: int, count: int) -> list[int]:
    buffer = (ctypes.c_uint32 * count)()
    size = ctypes.c_uint32(4 * count)
    if _getsockopt(descriptor, socket.SOL_SOCKET, option, buffer, ctypes.byref(size)) == 0:
        return buffer[: size.value // 4]
    if ctypes.get_errno() != errno.ERANGE:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return _numbers(descriptor, option, size.value // 4)


def peer_credentials(descriptor: int) -> tuple[int, int, tuple[int, ...]]:
    """The uid, gid and groups that the peer had when it connected."""
    _, uid, gid = _numbers(descriptor, socket.SO_PEERCRED, 3)
    return uid, gid, tuple(_numbers(descriptor, _SO_PEERGROUPS, 64))


class Directory:
    """Users and groups. NSS may hang, so it is asked in threads, once for each name at a time."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(32, "directory")
        self._cache: dict[object, tuple[float, asyncio.Future[Any]]] = {}

    async def identity(self, uid: int, gid: int, groups: tuple[int, ...]) -> Identity:
        user, group = await self._ask(pwd.getpwuid, uid), await self._ask(grp.getgrgid, gid)
        return Identity(uid, gid, user[0] if user else str(uid), group[0] if group else str(gid), groups)

    async def user_id(self, name: str) -> int | None:
        return await self._id(pwd.getpwnam, name)

    async def group_id(self, name: str) -> int | None:
        return await self._id(grp.getgrnam, name)

    async def full_name(self, name: str) -> str:
        user = await self._ask(pwd.getpwnam, name)
        return str(user.pw_gecos).partition(",")[0] if user else ""

    async def shell(self, uid: int) -> str:
        user = await self._ask(pwd.getpwuid, uid)
        return (user and user.pw_shell) or "/bin/sh"

    async def _id(self, lookup: Callable[[str], Any], name: str) -> int | None:
        if entry := await self._ask(lookup, name):
            return int(entry[2])
        numeric = name.isascii() and name.isdigit() and len(name) <= 10 and int(name) <= _MAX_ID
        return int(name) if numeric else None

    async def _ask(self, lookup: Callable[[Any], Any], key: int | str) -> Any:
        asked, entry = self._cache.get((lookup, key), (0.0, None))
        now = time.monotonic()
        # A miss is not kept, so that a user who has just been added is known at once.
        if entry is None or (entry.done() and (now - asked > _FRESH_SECONDS or not entry.result())):
            if len(self._cache) >= _MAX_CACHED:
                self._cache.clear()
            entry = asyncio.get_running_loop().run_in_executor(self._threads, _find, lookup, key)
            self._cache[lookup, key] = now, entry
        return await asyncio.shield(entry)


def _find(lookup: Callable[[Any], Any], key: int | str) -> Any:
    try:
        return lookup(key)
    except (KeyError, ValueError):
        return None
