"""Messages on a byte stream: a 4-byte length, then MessagePack. No asyncio, so shepherds can use it."""

from collections.abc import Iterator

import msgspec

_encode = msgspec.msgpack.Encoder().encode


class FrameError(Exception):
    pass


def frame(message: object) -> bytes:
    body = _encode(message)
    return len(body).to_bytes(4) + body


class FrameReader:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pieces: list[bytes] = []
        self._size = 0
        self._needed = 4

    def feed(self, data: bytes) -> Iterator[memoryview]:
        """The bodies of the frames that `data` completes. The caller must take them all."""
        self._pieces.append(data)
        self._size += len(data)
        if self._size < self._needed:
            return
        view = memoryview(b"".join(self._pieces))
        start = 0
        while True:
            self._needed = 4
            if len(view) - start >= 4:
                self._needed += int.from_bytes(view[start : start + 4])
            if self._needed - 4 > self._limit:
                raise FrameError(f"a message of {self._needed - 4} bytes is over the limit of {self._limit}")
            if len(view) - start < self._needed:
                break
            yield view[start + 4 : start + self._needed]
            start += self._needed
        self._size = len(view) - start
        self._pieces = [bytes(view[start:])] if self._size else []
