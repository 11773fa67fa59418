"""The shepherds' parent: `python -m batchyard.containers.shepherd SPOOL PLUGINS`.

Its standard input is a socket, on which the service sends a name and a listening socket for each shepherd
that it wants. It kills what a dead shepherd leaves, and exits once the service and its shepherds are gone.
"""

import gc
import os
import signal
import socket
import sys

import msgspec

from batchyard.containers.protocol import Plugins
from batchyard.containers.shepherd.children import become_subreaper, reap
from batchyard.containers.shepherd.loop import Loop
from batchyard.containers.shepherd.shepherd import Shepherd
from batchyard.containers.spool import Spool
from batchyard.containers.toolkit import log_line, toolkit
from batchyard.plugins.container import procfs


class Parent:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._service: socket.socket | None = socket.socket(fileno=os.dup(0))
        self._shepherds: set[int] = set()
        self._has_children = False
        self._loop = Loop()
        self._loop.on_child(self._on_child)
        self._loop.read(self._service.fileno(), self._on_request)
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.close(null)

    def serve(self) -> None:
        self._loop.until(lambda: not self._service and not self._has_children)

    def _on_request(self) -> None:
        assert self._service
        name, descriptors, _, _ = socket.recv_fds(self._service, 256, 1)
        if not name:
            self._loop.close(self._service.detach())
            self._service = None
        for listener in descriptors:
            os.set_inheritable(listener, False)
            try:
                self._start_shepherd(name.decode(), listener)
            except OSError as error:
                log_line("ERROR", f"cannot start a shepherd: {error}")
            os.close(listener)

    def _start_shepherd(self, name: str, listener: int) -> None:
        pid = os.fork()
        if pid:
            self._shepherds.add(pid)
            self._has_children = True
            return
        try:
            self._loop.close_all()
            os.setsid()
            become_subreaper()
            Shepherd(self._spool, name, socket.socket(fileno=listener)).serve()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def _on_child(self) -> None:
        exits, self._has_children = reap()
        clean = all(pid in self._shepherds and status == 0 for pid, status, _ in exits)
        self._shepherds -= {pid for pid, _, _ in exits}
        if not clean:
            self._kill_orphans()

    def _kill_orphans(self) -> None:
        """Each one that dies hands its children to this process, which brings it here again."""
        for process in procfs.walk([os.getpid()]):
            if process.parent == os.getpid() and process.pid not in self._shepherds:
                procfs.send(process, signal.SIGKILL)


def _reset_signals() -> None:
    """A handler, unlike SIG_IGN, is undone by exec, so tasks start with the defaults at no cost."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        ignored = number in (signal.SIGPIPE, signal.SIGXFSZ)
        signal.signal(number, (lambda *_: None) if ignored else signal.SIG_DFL)


def main() -> None:
    _reset_signals()
    become_subreaper()
    toolkit(msgspec.json.decode(sys.argv[2], type=Plugins))
    parent = Parent(Spool(sys.argv[1]))
    gc.collect()
    gc.freeze()
    parent.serve()


main()
