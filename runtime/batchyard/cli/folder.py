"""A cluster's folder: its layout, and who may see what in it."""

import fcntl
import grp
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batchyard.cli.errors import LaunchError
from batchyard.gateway.api_discovery import COMMANDS, SOCKET


class ClusterFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.realpath(path))
        self.manifest = self.path / "cluster.yaml"
        self.commands = self.path / COMMANDS
        self.socket = self.path / SOCKET
        self.run = self.socket.parent
        self.address = self.run / "dispatcher.address"
        self.logs = self.path / "log"
        self.spool = self.path / "spool"
        self.store = self.path / "store"
        self.database = self.store / "batchyard.db"
        self.tls = self.path / "tls"
        self._lock = self.path / ".lock"

    @property
    def founded(self) -> bool:
        return self._lock.exists()

    @property
    def database_url(self) -> str:
        return "sqlite:///" + str(self.database).replace("%", "%25").replace("?", "%3F")

    def log(self, component: str) -> Path:
        return self.logs / f"{component}.log"

    def failure(self, component: str) -> Path:
        """Why the component last exited by itself."""
        return self.logs / f"{component}.failure"

    def credentials(self, component: str) -> Path:
        return self.tls / "issued" / component

    def prepare(self) -> None:
        """Makes what is missing. Only root's cluster serves other users, so only its folder lets them in."""
        if os.pathsep in str(self.path):
            raise LaunchError(f"{self.path} cannot go on PATH, since it contains {os.pathsep!r}")
        self.refuse_tampering()
        shared = 0o755 if os.geteuid() == 0 else 0o700
        self.path.mkdir(shared, parents=True, exist_ok=True)
        self.refuse_tampering()
        if not self.founded:
            for taken in filter(Path.exists, (self.commands, self.run, self.logs, self.spool)):
                raise LaunchError(f"{taken} does not belong to a cluster; choose another folder with --dir")
            # A folder that holds other things keeps the mode that its owner gave it.
            if set(self.path.iterdir()) <= {self.manifest, self.store}:
                self.path.chmod(shared)
            self._lock.touch(0o600)
        modes = {self.commands: shared, self.run: shared, self.spool: shared & 0o711}
        for folder, mode in (modes | dict.fromkeys((self.logs, self.store, self.tls), 0o700)).items():
            folder.mkdir(mode, exist_ok=True)
            _refuse_tampering(folder.resolve())
            folder.chmod(mode)

    def refuse_tampering(self) -> None:
        _refuse_tampering(self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes `up` and `down` take turns."""
        with self._lock.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _refuse_tampering(folder: Path) -> None:
    """Whoever can replace the folder's files, or a folder above it, could run programs as its owner."""
    for path in (*reversed(folder.parents), folder):
        if not path.exists():
            return
        found = path.stat()
        above = path != folder
        if found.st_uid != os.geteuid() and not (above and found.st_uid == os.stat("/").st_uid):
            raise LaunchError(f"{path} belongs to another user (uid {found.st_uid})")
        writable = found.st_mode & stat.S_IWOTH or (found.st_mode & stat.S_IWGRP and _shared(found.st_gid))
        if writable and not (above and found.st_mode & stat.S_ISVTX):
            raise LaunchError(f"other users can write to {path}; use `chmod go-w`, or another --dir")


def _shared(gid: int) -> bool:
    """False for the private group that many systems give each user, along with a umask of 002."""
    try:
        group, user = grp.getgrgid(gid), pwd.getpwuid(os.geteuid())
    except KeyError:
        return True
    return group.gr_name != user.pw_name or bool(set(group.gr_mem) - {user.pw_name})
