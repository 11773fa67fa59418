"""A shepherd that gets one short script after another has them forked by a bare Python, its starter.

Forking the shepherd costs a millisecond more, and a starter takes five to begin. The scripts are still the
shepherd's own children, so the starter can be dismissed at any moment.
"""

import marshal
import os
import signal
import socket
import sys
from contextlib import suppress

from batchyard.containers.shepherd.bare import GREETING, MAX_ORDER_BYTES
from batchyard.containers.shepherd.children import Exit
from batchyard.containers.shepherd.task import Context, Task
from batchyard.plugins.container import procfs
from batchyard.plugins.container.entrance import Entrance

SHORT_SECONDS = 1
_SHORT_SCRIPTS = 5
_PROGRAM = (
    "import sys; sys.path += sys.argv[1:3]; from bare.serving import serve; "
    "from entrance import pass_through; serve(pass_through, *map(int, sys.argv[3:]))"
)
_FOLDERS = os.path.dirname(__file__), os.path.dirname(procfs.__file__)
"""Where `bare` and `entrance` are found without importing the packages above them."""


class Starter:
    def __init__(self, complaints: int) -> None:
        self._complaints = complaints
        self._channel = -1
        self._short_scripts = 0
        self._works = True
        self.pid = 0

    def start(self, entrance: Entrance | None, context: Context, task: Task) -> int:
        """The script's pid, or 0 if the shepherd must fork it."""
        self._short_scripts += 1
        if not entrance or context.login or context.site_prolog or context.image:
            self.dismiss()
        if not self._works or self._short_scripts <= _SHORT_SCRIPTS:
            return 0
        owner = context.owner
        user = owner.user, owner.uid, owner.gid, owner.groups, context.umask
        place = task.stdin, task.stdout, task.stderr, context.truncate, context.workdir
        order = marshal.dumps((entrance, user, place, context.limits, task.argv, task.environment), 2)
        if len(order) <= MAX_ORDER_BYTES and self._send(order):
            # Should it die now, the script may be running: the shepherd fails too, and the step is lost.
            if (pid := int(self._answer())) > 0:
                return pid
            self._works = False  # before Linux 5.3, or under a filter that refuses clone3
        self.dismiss()
        return 0

    def passed_over(self, exits: list[Exit], remaining: bool) -> tuple[list[Exit], bool]:
        """What `reap` would have found without it. Among other children it does not stay."""
        others = [each for each in exits if each[0] != self.pid]
        if len(others) < len(exits):
            self._forget()
        elif procfs.peek(f"/proc/self/task/{os.getpid()}/children") == b"%d " % self.pid:
            return exits, False
        self.dismiss()
        return others, remaining

    def dismiss(self) -> None:
        self._short_scripts = 0
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self._forget()

    def _forget(self) -> None:
        os.close(self._channel)
        self.pid = 0

    def _send(self, order: bytes) -> bool:
        with suppress(OSError):
            if not self.pid:
                self._spawn()
                self._works = self._answer() == GREETING
            return self._works and bool(os.write(self._channel, order))
        return False

    def _answer(self) -> bytes:
        try:
            return os.read(self._channel, 64)
        except ConnectionError:
            return b""

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            shared = theirs.fileno(), self._complaints
            python = sys.executable, "-IS", f"-Xutf8={sys.flags.utf8_mode}", "-c", _PROGRAM
            self.pid = os.fork()  # posix_spawn would leave two of libc's signals ignored, for every script
            if not self.pid:
                try:
                    for descriptor in shared:
                        os.set_inheritable(descriptor, True)
                    os.execv(sys.executable, [*python, *_FOLDERS, *map(str, shared)])
                finally:
                    os._exit(1)
            self._channel = ours.detach()
