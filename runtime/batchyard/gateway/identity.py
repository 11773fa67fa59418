"""Who is at the other end of a Unix socket, and what the directory calls them."""

import ctypes
import errno
import grp
import os
import pwd
import socket
from collections.abc import Callable
from typing import Any

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.process import Identity
from batchyard.transport.nss import Lookups, find

_SO_PEERGROUPS = 59
NEEDED_SECONDS = 30
_WANTED_SECONDS = 2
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


def _group_names(groups: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(entry.gr_name if (entry := find(grp.getgrgid, gid)) else str(gid) for gid in groups)


class Directory:
    """Users and groups. A look-up that hangs holds up only the commands that need its answer."""

    def __init__(self) -> None:
        self._lookups = Lookups()

    async def identity(self, uid: int, gid: int, groups: tuple[int, ...]) -> Identity:
        # Jobs are accounted by the user's name, so that one is worth waiting for.
        user = await self._need(pwd.getpwuid, uid, uid)
        group = await self._want(grp.getgrgid, gid, uid)
        name, home, shell = (user.pw_name, user.pw_dir, user.pw_shell) if user else (str(uid), "", "")
        names = await self._want(_group_names, groups, uid) if groups not in ((), (gid,)) else None
        primary = group.gr_name if group else str(gid)
        return Identity(uid, gid, name, primary, groups, home, shell, names or ())

    async def user_id(self, name: str, asker: int) -> int | None:
        return await self._id(pwd.getpwnam, name, asker)

    async def group_id(self, name: str, asker: int) -> int | None:
        return await self._id(grp.getgrnam, name, asker)

    async def full_name(self, name: str, asker: int) -> str:
        user = await self._want(pwd.getpwnam, name, asker)
        return str(user.pw_gecos).partition(",")[0] if user else ""

    async def _id(self, lookup: Callable[[str], Any], name: str, asker: int) -> int | None:
        numeric = name.isascii() and name.isdigit() and len(name) <= 10 and int(name) <= _MAX_ID
        if entry := await (self._want if numeric else self._need)(lookup, name, asker):
            return int(entry[2])
        return int(name) if numeric else None

    async def _need(self, lookup: Callable[[Any], Any], key: int | str, asker: int) -> Any:
        try:
            return await self._lookups.ask(lookup, key, asker, NEEDED_SECONDS)
        except TimeoutError:
            problem = f"this host's directory of users does not answer about {key!r}; try again later"
            raise RequestError(ErrorCode.DIRECTORY_SILENT, problem) from None

    async def _want(self, lookup: Callable[[Any], Any], key: object, asker: int) -> Any:
        try:
            return await self._lookups.ask(lookup, key, asker, _WANTED_SECONDS)
        except TimeoutError:
            return None
