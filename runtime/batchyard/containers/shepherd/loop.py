"""A small event loop that can be entered for one wait at a time, so that a step reads as a sequence."""

import math
import os
import select
import signal
import time
from collections.abc import Callable

Callback = Callable[[], None]


class Loop:
    """Uses poll, not epoll, whose state a forked child would share."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}

    def read(self, descriptor: int, callback: Callback | None) -> None:
        self._watch(self._readers, descriptor, callback)

    def write(self, descriptor: int, callback: Callback | None) -> None:
        self._watch(self._writers, descriptor, callback)

    def _watch(self, watchers: dict[int, Callback], descriptor: int, callback: Callback | None) -> None:
        if callback:
            watchers[descriptor] = callback
        elif not watchers.pop(descriptor, None):
            return
        events = select.POLLIN * (descriptor in self._readers) | select.POLLOUT * (
            descriptor in self._writers
        )
        if events:
            self._poll.register(descriptor, events)
        else:
            self._poll.unregister(descriptor)

    def close(self, descriptor: int) -> None:
        self.read(descriptor, None)
        self.write(descriptor, None)
        os.close(descriptor)

    def close_all(self) -> None:
        """For a forked child that goes on to have a loop of its own."""
        os.close(signal.set_wakeup_fd(-1))
        for descriptor in list(self._readers):
            self.close(descriptor)

    def on_child(self, callback: Callback) -> None:
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

        def woken() -> None:
            os.read(reader, 4096)
            callback()

        self.read(reader, woken)

    def later(self, seconds: float, callback: Callback) -> None:
        """Replaces the callback's earlier timer."""
        self._timers[callback] = time.monotonic() + seconds

    def cancel(self, *callbacks: Callback) -> None:
        for callback in callbacks:
            self._timers.pop(callback, None)

    def until(self, done: Callable[[], object], seconds: float = math.inf) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            self.turn(left)
        return True

    def turn(self, seconds: float) -> None:
        if self._timers:
            seconds = min(seconds, min(self._timers.values()) - time.monotonic())
        for descriptor, events in self._poll.poll(max(0, min(seconds, 3600)) * 1000):
            if events != select.POLLOUT and (reader := self._readers.get(descriptor)):
                reader()
            if events != select.POLLIN and (writer := self._writers.get(descriptor)):
                writer()
        now = time.monotonic()
        for callback in [callback for callback, when in self._timers.items() if when <= now]:
            if self._timers.pop(callback, None):
                callback()


class Sender:
    """Writes to a non-blocking descriptor. What its reader will never take is dropped."""

    def __init__(
        self, watch: Callable[[int, Callback | None], None], descriptor: int, emptied: Callback | None = None
    ) -> None:
        self._when_writable = watch
        self._emptied = emptied
        self.descriptor = descriptor
        self.unsent: list[memoryview] = []
        self.broken = False

    def send(self, data: bytes) -> None:
        self.unsent.append(memoryview(data))
        if len(self.unsent) == 1:
            self._flush()

    def _flush(self) -> None:
        try:
            while self.unsent:
                written = os.writev(self.descriptor, self.unsent[:64])
                whole = 0
                while whole < len(self.unsent) and written >= len(self.unsent[whole]):
                    written -= len(self.unsent[whole])
                    whole += 1
                del self.unsent[:whole]
                if written:
                    self.unsent[0] = self.unsent[0][written:]
        except BlockingIOError:
            self._when_writable(self.descriptor, self._on_writable)
        except OSError:
            self.broken = True
            self.unsent.clear()

    def _on_writable(self) -> None:
        self._when_writable(self.descriptor, None)
        self._flush()
        if not self.unsent and self._emptied:
            self._emptied()
