"""Reads files in forked children: HDF5 uses one CPU in a process, and may crash on a damaged file."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, TypeVar

import msgspec

from batchyard.transport.framing import frame

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_CHILDREN = 4


def _start(work: Callable[[Item], Result], items: Sequence[Item]) -> tuple[int, BinaryIO]:
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        return pid, open(reader, "rb")
    try:
        os.close(reader)
        with open(writer, "wb") as pipe:
            for item in items:
                pipe.write(frame(work(item)))
                pipe.flush()
    finally:
        os._exit(0)


def _stop(pid: int, pipe: BinaryIO) -> None:
    pipe.close()
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def in_children(
    work: Callable[[Item], Result], items: Sequence[Item], kind: type[Result], *, spare: int = 0
) -> Iterator[Result | None]:
    """The results in order, and None where a child died. `spare` CPUs are left for the caller."""
    count = min(max(1, len(os.sched_getaffinity(0)) - spare), _MOST_CHILDREN, len(items))
    children = {turn: _start(work, items[turn::count]) for turn in range(count)}
    try:
        for index in range(len(items)):
            _, pipe = children[turn := index % count]
            try:
                result = msgspec.msgpack.decode(pipe.read(int.from_bytes(pipe.read(4))), type=kind)
            except msgspec.DecodeError:
                result = None
                _stop(*children.pop(turn))
                children[turn] = _start(work, items[index + count :: count])
            yield result
    finally:
        for child in children.values():
            _stop(*child)
