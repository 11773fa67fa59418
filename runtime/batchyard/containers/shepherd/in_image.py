"""Puts a step's tasks in their image. A shepherd imports this only for a step that has one."""

import ctypes
import os
import pwd
import signal
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

from msgspec.structs import replace

from batchyard.containers.protocol import ImagePlan, Launch
from batchyard.containers.spool import write_all
from batchyard.model.image import COMMANDS_FOLDER, HOST_FILES, HOST_LIST, Mount
from batchyard.model.process import Identity
from batchyard.plugins.container import procfs
from batchyard.plugins.launch.interface import Environment, LaunchPlugin, Request

_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_libc = ctypes.CDLL(None)


class InImage:
    def __init__(self, launch: Launch, plan: ImagePlan, gpus: bool) -> None:
        module, _, name = plan.plugin.partition(":")
        self._plugin: LaunchPlugin = getattr(import_module(module), name)(plan.options)
        self._launch = launch
        self._request = Request(plan.image, launch.record.tmpdir, launch.commands, gpus)
        self.source = plan.image.source

    def introduce(self, owner: Identity) -> None:
        """Container runtimes look the user up, and a node need not know its users. Called as root.

        Where this process may not have its own /etc/passwd, the runtime says what it misses.
        """
        with suppress(KeyError):
            pwd.getpwuid(owner.uid)
            return
        slave = ctypes.c_ulong(_MS_REC | _MS_SLAVE)
        if _libc.unshare(_CLONE_NEWNS) or _libc.mount(None, b"/", None, slave, None):
            return
        user = f"{owner.user}:*:{owner.uid}:{owner.gid}::/nonexistent:/bin/sh"
        for path, line in ("/etc/passwd", user), ("/etc/group", f"{owner.group}:*:{owner.gid}:"):
            copy = f"/tmp/.batchyard-{os.urandom(8).hex()}"
            descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            write_all(descriptor, procfs.peek(path).rstrip() + f"\n{line}\n".encode())
            os.fchmod(descriptor, 0o644)
            os.close(descriptor)
            _libc.mount(copy.encode(), path.encode(), None, ctypes.c_ulong(_MS_BIND), None)
            os.unlink(copy)

    def command(self, argv: list[bytes], environment: Environment) -> list[bytes]:
        """Called as the user. Raises OSError."""
        request = self._request
        mounts = [Mount(request.scratch, request.scratch), *_commands(request.commands)]
        if self._launch.work:
            script = os.fsdecode(argv[0])
            mounts.append(Mount(script, script, read_only=True))
        image = replace(request.image, mounts=(*request.image.mounts, *mounts))
        return self._plugin.command(replace(request, image=image), argv, environment)

    def spared(self, tasks: Iterable[int], number: int) -> set[int]:
        """The runtime's own processes, if a signal to the whole step is not for them."""
        if number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
            return set()
        return {pid for task in tasks for pid in self._plugin.own_processes(task)}


def _commands(folder: str) -> list[Mount]:
    """The commands for images take the usual ones' place, and bring the node's Python with them."""
    listed = procfs.peek(f"{folder}/{COMMANDS_FOLDER}/{HOST_LIST}") if folder else b""
    paths = [path for path in os.fsdecode(listed).split("\0") if os.path.exists(path)]
    mounts = [Mount(path, HOST_FILES + path, read_only=True) for path in paths]
    return [*mounts, Mount(f"{folder}/{COMMANDS_FOLDER}", folder, read_only=True)] if paths else []
