"""The least that a plugin needs around it: a subreaper, driven over a socket, which runs shell lines."""

import ctypes
import json
import os
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress

from batchyard.plugins.container.cgroup import cgroupfs
from tests.harness import eventually

PR_SET_CHILD_SUBREAPER = 36


def hog(mebibytes):
    """A shell line that holds this much memory until it is killed, in one process."""
    return f"dd if=/dev/zero bs={mebibytes}M count=1 2>/dev/null | sleep 600"


def python(code):
    return f"exec {sys.executable} -S -c '{code}'"


def in_child(function):
    """What the function returns or raises in a forked process, as text."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            os.write(writer, str(function()).encode())
        except Exception as error:
            os.write(writer, repr(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(pid, 0)
    with open(reader) as answer:
        return answer.read()


@contextmanager
def another_cgroup(controller):
    own = cgroupfs.own_cgroups()
    group = tempfile.mkdtemp(prefix="elsewhere-", dir=own.get(controller) or own[cgroupfs.UNIFIED])
    os.chmod(group, 0o755)
    try:
        yield group
    finally:
        eventually(lambda: cgroupfs.remove(group))


class Shepherd:
    """Its other methods are the step container's, called in the forked process."""

    def __init__(self, attach, folder):
        near, far = socket.socketpair()
        self.pid = os.fork()
        if not self.pid:
            try:
                near.close()
                os.chdir(folder)
                _serve(attach, far.makefile("rw"))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        far.close()
        with near:
            self._channel = near.makefile("rw")
        self.hides_devices = self._answer()

    def __getattr__(self, name):
        def call(*arguments):
            print(json.dumps([name, *arguments]), file=self._channel, flush=True)
            return self._answer()

        return call

    def _answer(self):
        return json.loads(self._channel.readline())

    def finish(self):
        """Waits until the step is empty, and closes it."""
        eventually(self.is_empty)
        self.close()
        self.die()

    def die(self):
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self.pid = 0
            self._channel.close()


def _serve(attach, channel):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    step = attach()

    def run(line):
        execed, marker = os.pipe()
        if not (pid := os.fork()):
            step.enter()
            os.execv("/bin/bash", ["bash", "-c", line])
        os.close(marker)
        os.read(execed, 1)
        os.close(execed)
        return pid

    def is_empty():
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            return False
        return True

    print(json.dumps(step.hides_devices), file=channel, flush=True)
    for name, *arguments in map(json.loads, channel):
        operation = {"run": run, "is_empty": is_empty}.get(name) or getattr(step, name)
        print(json.dumps(operation(*arguments)), file=channel, flush=True)
