"""Makes any image into a host of the cluster."""

import logging
import os
import re
import resource
import shlex
import socket
import stat
import time
from contextlib import suppress
from pathlib import Path

from batchyard.gateway.install import install_commands
from batchyard.model.kubernetes import DAEMON_USER
from batchyard_operator.pod import layout

log = logging.getLogger(__name__)
_ON_EVERY_PATH = Path("/usr/local/bin")
_PROFILE = Path("/etc/profile.d/batchyard.sh")
_NOT_FOR_USERS = re.compile(r"HOME|HOSTNAME|USER|LOGNAME|SHELL|PWD|TERM|(KUBERNETES|BATCHYARD)_.*")
_GREETING_SECONDS = 10
_NAME_SECONDS = 90


def prepare(role: str) -> None:
    os.umask(0o022)
    layout.FOLDER.chmod(0o755)
    layout.PRIVATE.chmod(0o700)
    layout.SOCKET.parent.mkdir(exist_ok=True)
    # A command waits at a socket that nobody serves yet, but takes a missing one for a stopped cluster.
    with suppress(FileExistsError):
        os.mknod(layout.SOCKET, stat.S_IFSOCK)
    layout.SOCKET.chmod(0o666)
    if role == "dispatcher":
        for path in layout.PRIVATE, layout.STORE:
            with suppress(FileNotFoundError, PermissionError):  # the dispatcher will say so, if it matters
                os.chown(path, DAEMON_USER.uid, DAEMON_USER.uid)
    install_commands(layout.COMMANDS, layout.SOCKET)
    _ON_EVERY_PATH.mkdir(parents=True, exist_ok=True)
    for command in *layout.COMMANDS.glob("[!.]*"), layout.RUNTIME / "bin/batchyard":
        _link(_ON_EVERY_PATH / command.name, command)
    _link(layout.FOLDER / layout.MANIFEST.name, layout.MANIFEST)
    _share_environment()
    _raise_locked_memory()


def _link(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def _share_environment() -> None:
    """A login shell starts from nothing, and would lose what the image and the template have set."""
    path = [str(layout.COMMANDS), *(entry for entry in os.get_exec_path() if entry != str(layout.COMMANDS))]
    shared = {**os.environ, "PATH": os.pathsep.join(path)}
    lines = (
        f"export {name}={shlex.quote(value)}\n"
        for name, value in shared.items()
        if name.isascii() and name.isidentifier() and not _NOT_FOR_USERS.fullmatch(name)
    )
    _PROFILE.parent.mkdir(exist_ok=True)
    _PROFILE.write_bytes(os.fsencode("".join(lines)))


def _raise_locked_memory() -> None:
    """RDMA needs it. Going past the hard limit takes the SYS_RESOURCE capability."""
    for limit in resource.getrlimit(resource.RLIMIT_MEMLOCK)[1], resource.RLIM_INFINITY:
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))


def await_own_name(name: str) -> None:
    """So that a node takes no job before the job's other nodes can find it.

    Asking too soon would leave "no such name" in the DNS cache for half a minute, so this first waits for
    the operator to have seen the pod's address, by when DNS has seen it too.
    """
    began = time.monotonic()
    while not layout.GREETED.read_bytes() and time.monotonic() - began < _GREETING_SECONDS:
        time.sleep(0.05)
    while time.monotonic() - began < _NAME_SECONDS:
        with suppress(OSError):
            # The final dot passes over /etc/hosts, which always has the pod's own name.
            if os.environ["BATCHYARD_POD_IP"] in {
                each[4][0] for each in socket.getaddrinfo(f"{name}.", None)
            }:
                return
        time.sleep(0.2)
    log.warning("%s does not resolve to this pod, so jobs may not find their other nodes", name)
