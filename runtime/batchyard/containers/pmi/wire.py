"""The two PMI wire formats.

PMI-1 sends lines of `name=value` words. PMI-2 begins with one such line, and then sends `name=value;`
pairs after a six-character length, with any semicolon of a name or value doubled.
"""

import re
from collections.abc import Iterator

MAX_MESSAGE_BYTES = 64 << 10

Fields = dict[bytes, bytes]

_LENGTH_BYTES = 6
# A value or a message comes last, and may hold blanks.
_WORD = re.compile(rb"(value|message)=(.*)|([^ =]+)=([^ ]*)|[^ ]+")
_PAIR = re.compile(rb"([^=]+)=([^;]*(?:;;[^;]*)*);")


class ProtocolError(Exception):
    pass


class Wire:
    """One task's connection. `version` may change between two requests."""

    def __init__(self) -> None:
        self.version = 1
        self._buffer = bytearray()
        self._spawn: Fields | None = None

    def requests(self, data: bytes) -> Iterator[Fields]:
        """Those that `data` completes. Raises ProtocolError."""
        self._buffer += data
        while (message := self._take_line() if self.version == 1 else self._take_counted()) is not None:
            if self.version == 2:
                yield _pairs(message)
            elif fields := self._join_spawn(message):
                yield fields

    def encode(self, fields: Fields) -> bytes:
        if self.version == 1:
            return b" ".join(b"%s=%s" % pair for pair in fields.items()) + b"\n"
        body = b"".join(b"%s=%s;" % (name, value.replace(b";", b";;")) for name, value in fields.items())
        return b"%-*d%s" % (_LENGTH_BYTES, len(body), body)

    def _take_line(self) -> bytes | None:
        end = self._buffer.find(b"\n")
        _check_length(len(self._buffer) if end < 0 else end)
        return None if end < 0 else self._take(0, end + 1)[:-1]

    def _take_counted(self) -> bytes | None:
        if len(self._buffer) < _LENGTH_BYTES:
            return None
        header = bytes(self._buffer[:_LENGTH_BYTES])
        if not header.strip().isdigit():
            raise ProtocolError(f"{header!r} is not a length")
        _check_length(int(header))
        end = _LENGTH_BYTES + int(header)
        return self._take(_LENGTH_BYTES, end) if len(self._buffer) >= end else None

    def _take(self, start: int, end: int) -> bytes:
        message = bytes(self._buffer[start:end])
        del self._buffer[:end]
        return message

    def _join_spawn(self, line: bytes) -> Fields | None:
        """PMI-1's spawn alone has many lines: a block for each program, with one answer to them all."""
        fields = {a or b: x or y for a, x, b, y in _WORD.findall(line) if a or b}
        if self._spawn is None and fields.get(b"mcmd") != b"spawn":
            if line.strip() and not fields:
                raise ProtocolError(f"{line[:40]!r} is not a request")
            return fields
        counts = (self._spawn or {}) | {n: fields[n] for n in (b"totspawns", b"spawnssofar") if n in fields}
        self._spawn = None if line.strip() == b"endcmd" else counts
        if self._spawn is None and counts.get(b"totspawns") == counts.get(b"spawnssofar"):
            return {b"cmd": b"spawn"}
        return None


def _check_length(length: int) -> None:
    if length > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a request may have at most {MAX_MESSAGE_BYTES} bytes")


def _pairs(message: bytes) -> Fields:
    fields = {}
    position = 0
    while position < len(message):
        pair = _PAIR.match(message, position)
        if pair is None:
            raise ProtocolError(f"{message[position : position + 40]!r} is not NAME=VALUE;")
        fields[pair[1]] = pair[2].replace(b";;", b";")
        position = pair.end()
    return fields
