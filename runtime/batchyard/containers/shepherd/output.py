"""Tasks' output: read from their pipes, cut at line ends and labelled."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from batchyard.containers.shepherd.bare import LaunchError, open_output
from batchyard.containers.shepherd.children import close_all_but, ignore_signals
from batchyard.containers.shepherd.loop import Loop
from batchyard.containers.shepherd.task import Context, become_user
from batchyard.containers.spool import write_all

MAX_LINE_BYTES = 1 << 18
"""A longer line is passed on in pieces."""
_SMALL_PIPE = 1 << 16
_LARGE_PIPE = 1 << 18
_LARGEST_PIPE = 1 << 20
_MAX_LARGE_PIPES = 8

Sink = Callable[[bytes], None]


def keep_freed_buffers() -> None:
    """Freeing one large block stops glibc from handing smaller ones back to the kernel, only to fault
    them in again. That would be half the cost of passing output on.
    """
    bytes(4 << 20)


class Lines:
    def __init__(self, label: bytes, unbuffered: bool) -> None:
        self._label = label
        self._unbuffered = unbuffered
        self._held = bytearray()
        self._mid_line = False

    def feed(self, data: bytes) -> bytes:
        end = len(data) if self._unbuffered else data.rfind(b"\n") + 1
        if len(data) - end + (0 if end else len(self._held)) > MAX_LINE_BYTES:
            end = len(data)
        ready = b"".join((self._held, data[:end])) if end else b""
        if end:
            self._held.clear()
        self._held += data[end:]
        return self._labelled(ready)

    def finish(self) -> bytes:
        rest = self._labelled(bytes(self._held))
        return rest + b"\n" if self._mid_line and not self._unbuffered else rest

    def _labelled(self, data: bytes) -> bytes:
        if not (self._label and data):
            return data
        first = b"" if self._mid_line else self._label
        self._mid_line = not data.endswith(b"\n")
        return first + data[:-1].replace(b"\n", b"\n" + self._label) + data[-1:]


class Pipes:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._open: dict[int, tuple[Lines, Sink]] = {}
        self._by_rank: dict[int, list[int]] = {}
        self._large: set[int] = set()
        self._paused = False

    def add(self, descriptor: int, rank: int, lines: Lines, sink: Sink) -> None:
        os.set_blocking(descriptor, False)
        self._open[descriptor] = lines, sink
        self._by_rank.setdefault(rank, []).append(descriptor)
        self._watch(descriptor)

    def pause(self, paused: bool) -> None:
        if paused != self._paused:
            self._paused = paused
            for descriptor in self._open:
                self._watch(descriptor)

    def drain(self, rank: int) -> None:
        """Takes what a task left, but does not keep up with a child of it that still writes."""
        for descriptor in self._by_rank.pop(rank, ()):
            self._drain(descriptor)

    def close(self) -> None:
        for descriptor in list(self._open):
            self._drain(descriptor)
            if descriptor in self._open:
                self._end(descriptor)

    def _drain(self, descriptor: int) -> None:
        left = _LARGEST_PIPE
        while left >= 0 and descriptor in self._open and (size := self._read(descriptor)):
            left -= size

    def _watch(self, descriptor: int) -> None:
        self._loop.read(descriptor, None if self._paused else partial(self._on_readable, descriptor))

    def _on_readable(self, descriptor: int) -> None:
        if (
            self._read(descriptor) == _SMALL_PIPE
            and descriptor not in self._large
            and len(self._large) < _MAX_LARGE_PIPES
        ):
            self._large.add(descriptor)
            keep_freed_buffers()
            with suppress(OSError):  # over the user's quota for pipes, or not a pipe
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _LARGE_PIPE)

    def _read(self, descriptor: int) -> int:
        try:
            data = os.read(descriptor, _LARGE_PIPE if descriptor in self._large else _SMALL_PIPE)
        except BlockingIOError:
            return 0
        except OSError:  # how a terminal ends
            data = b""
        lines, sink = self._open[descriptor]
        if not data:
            self._end(descriptor)
        elif ready := lines.feed(data):
            sink(ready)
        return len(data)

    def _end(self, descriptor: int) -> None:
        lines, sink = self._open.pop(descriptor)
        self._loop.close(descriptor)
        if rest := lines.finish():
            sink(rest)


def be_scribe(context: Context, sources: list[tuple[int, Lines, str]], dismissal: int) -> None:
    """A child that writes, as the user, the files that are labelled or that several tasks share."""
    ignore_signals()
    close_all_but(dismissal, *(descriptor for descriptor, _, _ in sources))
    become_user(context)
    files = {path: open_output(path, context.truncate) for path in {path for _, _, path in sources}}

    def write(path: str, data: bytes) -> None:
        try:
            write_all(files[path], data)
        except OSError as error:
            raise LaunchError(f"Could not write to {path}: {error.strerror}") from None

    loop, dismissed = Loop(), list[bool]()
    pipes = Pipes(loop)
    for descriptor, lines, path in sources:
        pipes.add(descriptor, 0, lines, partial(write, path))
    loop.read(dismissal, lambda: dismissed.append(True))
    loop.until(lambda: dismissed)
    pipes.close()
