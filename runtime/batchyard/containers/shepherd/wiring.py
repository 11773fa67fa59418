"""Connects a step's tasks to its srun: standard streams, the terminal and PMI."""

import fcntl
import os
import socket
import struct
import termios
from collections import Counter
from collections.abc import Callable
from functools import partial

from batchyard.containers.pmi.server import Abort, Action, Contribution, PmiServer
from batchyard.containers.shepherd.bare import Stream, error_line
from batchyard.containers.shepherd.channel import Channel
from batchyard.containers.shepherd.loop import Loop, Sender
from batchyard.containers.shepherd.output import Lines, Pipes
from batchyard.containers.shepherd.plan import THROUGH_SRUN
from batchyard.containers.shepherd.run import Host
from batchyard.containers.shepherd.task import PMI_DESCRIPTOR, Task
from batchyard.model.process import Identity
from batchyard.model.step import Step, TaskLaunch, Terminal
from batchyard.transport import streams

_END_OF_TERMINAL_INPUT = b"\x04"


class Inputs:
    """Gives srun's standard input to its readers, each byte once."""

    def __init__(self, loop: Loop, channel: Channel) -> None:
        self._loop = loop
        self._channel = channel
        self._readers: list[Sender] = []
        self._offset = 0
        self._ended = False
        self._unanswered = False

    def add(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._readers.append(Sender(self._loop.write, descriptor, self._answer))

    def take(self, message: streams.Input) -> None:
        fresh = message.data[max(0, self._offset - message.offset) :]
        self._offset += len(fresh)
        for reader in self._readers:
            if fresh:
                reader.send(fresh)
            elif not message.data and not self._ended and os.isatty(reader.descriptor):
                reader.send(_END_OF_TERMINAL_INPUT)
        self._ended |= not message.data
        self._unanswered = True
        self._answer()

    def close(self) -> None:
        while self._readers:
            self._loop.close(self._readers.pop().descriptor)

    def _answer(self) -> None:
        if self._unanswered and not any(reader.unsent for reader in self._readers):
            self._unanswered = False
            if self._ended or all(reader.broken for reader in self._readers):
                self.close()
            self._channel.send(streams.InputTaken(0, self._offset, closed=not self._readers))


class PmiRelay:
    def __init__(self, loop: Loop, channel: Channel, server: PmiServer, abort: Callable[[], None]) -> None:
        self._loop = loop
        self._channel = channel
        self._server = server
        self._abort = abort
        self._sockets: dict[int, Sender] = {}

    def connect(self, task: Task) -> None:
        ours, task.pmi = (end.detach() for end in socket.socketpair())
        os.set_blocking(ours, False)
        self._sockets[task.rank] = Sender(self._loop.write, ours, partial(self._watch, task.rank))
        task.environment |= self._server.environment(task.rank, PMI_DESCRIPTOR)
        self._watch(task.rank)

    def exchanged(self, message: streams.Exchanged) -> None:
        self._act(self._server.exchanged(message.round, message.parts))

    def exited(self, rank: int) -> None:
        self._read(rank)
        self._close(rank)
        self._act(self._server.exited(rank))

    def close(self) -> None:
        for rank in list(self._sockets):
            self._close(rank)

    def _close(self, rank: int) -> None:
        if sender := self._sockets.pop(rank, None):
            self._loop.close(sender.descriptor)

    def _watch(self, rank: int) -> None:
        sender = self._sockets[rank]
        self._loop.read(sender.descriptor, None if sender.unsent else partial(self._read, rank))

    def _read(self, rank: int) -> None:
        try:
            data = os.read(self._sockets[rank].descriptor, 1 << 16)
        except (BlockingIOError, KeyError):
            return
        except ConnectionError:
            data = b""
        if data:
            self._act(self._server.received(rank, data))
        else:
            self._close(rank)

    def _act(self, actions: list[Action]) -> None:
        for action in actions:
            if isinstance(action, Contribution):
                self._channel.exchange(action.round, action.part)
            elif isinstance(action, Abort):
                self._channel.output(True, error_line(action.reason))
                self._abort()
            elif sender := self._sockets.get(action.rank):
                sender.send(action.data)
                self._watch(action.rank)


class Wiring:
    def __init__(
        self,
        host: Host,
        step: Step,
        launch: TaskLaunch,
        owner: Identity,
        node: str,
        abort: Callable[[], None],
    ) -> None:
        self._launch = launch
        self._owner = owner
        self._label_width = len(str(step.task_count - 1))
        self._pipes = Pipes(host.loop)
        self.channel = Channel(host.send, self._pipes.pause)
        self._inputs = Inputs(host.loop, self.channel)
        self._pmi = PmiRelay(host.loop, self.channel, PmiServer(step, node), abort) if launch.pmi else None
        self._terminal: int | None = None
        self._shared_files: set[Stream] = set()
        self._tasks_ends: list[int] = []
        self.for_scribe: list[tuple[int, Lines, str]] = []

    def find_shared_files(self, tasks: list[Task]) -> None:
        uses = Counter(stream for task in tasks for stream in {task.stdout, task.stderr})
        self._shared_files = {stream for stream, count in uses.items() if count > 1}

    def connect(self, task: Task) -> None:
        """Call `forked` once the tasks have their copies of the descriptors."""
        if self._pmi:
            self._pmi.connect(task)
            self._tasks_ends.append(task.pmi or 0)
        if task.terminal and self._launch.terminal:
            self._terminal, theirs = os.openpty()
            task.stdin = task.stdout = task.stderr = self._hand_over(theirs)
            self._resize(self._launch.terminal)
            self._inputs.add(os.dup(self._terminal))
            self._pipes.add(os.dup(self._terminal), 0, Lines(b"", True), partial(self.channel.output, False))
            return
        if task.stdin == THROUGH_SRUN:
            theirs, ours = os.pipe()
            task.stdin = self._hand_over(theirs)
            self._inputs.add(ours)
        together = isinstance(task.stdout, str) and task.stdout == task.stderr
        task.stdout = self._output(task.rank, task.stdout, False)
        task.stderr = task.stdout if together else self._output(task.rank, task.stderr, True)

    def forked(self) -> None:
        while self._tasks_ends:
            os.close(self._tasks_ends.pop())

    def exited(self, rank: int) -> None:
        self._pipes.drain(rank)
        if self._pmi:
            self._pmi.exited(rank)

    def received(self, message: object) -> None:
        match message:
            case streams.Acknowledge():
                self.channel.acknowledge(message.next_event)
            case streams.Attach():
                self.channel.attach(message.channel, message.next_event)
            case streams.Detach():
                self.channel.detach()
            case streams.Input():
                self._inputs.take(message)
            case streams.Resize():
                self._resize(message.terminal)
            case streams.Exchanged() if self._pmi:
                self._pmi.exchanged(message)

    def close(self) -> None:
        """Passes on all remaining output."""
        self._pipes.close()
        self._inputs.close()
        self.release_scribes_pipes()
        if self._pmi:
            self._pmi.close()
        if self._terminal is not None:
            os.close(self._terminal)
            self._terminal = None

    def release_scribes_pipes(self) -> None:
        while self.for_scribe:
            os.close(self.for_scribe.pop()[0])

    def _output(self, rank: int, stream: Stream, error: bool) -> Stream:
        needs_scribe = isinstance(stream, str) and (self._launch.label or stream in self._shared_files)
        if stream != THROUGH_SRUN and not needs_scribe:
            return stream
        ours, theirs = os.pipe()
        label = b"%*d: " % (self._label_width, rank) if self._launch.label else b""
        lines = Lines(label, self._launch.unbuffered)
        if isinstance(stream, str):
            self.for_scribe.append((ours, lines, stream))
        else:
            self._pipes.add(ours, rank, lines, partial(self.channel.output, error))
        return self._hand_over(theirs)

    def _hand_over(self, descriptor: int) -> int:
        self._tasks_ends.append(descriptor)
        if self._owner.uid and not os.geteuid():
            os.fchown(descriptor, self._owner.uid, -1)  # or the task could not open /dev/stdout
        return descriptor

    def _resize(self, size: Terminal) -> None:
        if self._terminal is not None:
            packed = struct.pack("4H", min(size.rows, 0xFFFF), min(size.columns, 0xFFFF), 0, 0)
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, packed)
