"""How switch data travels and is stored: as records with a plugin id, a version and a length."""

import struct
from collections.abc import Container

VERSION = 1
OLDEST_VERSION = 1
CHANNELS = 1
"""The record that holds a job's channels. Ids below 100 are not plugins'."""

_HEADER = struct.Struct("!IHI")


class EnvelopeError(ValueError):
    pass


def wrap(plugin: int, payload: bytes) -> bytes:
    return _HEADER.pack(plugin, VERSION, len(payload)) + payload


def unwrap(data: bytes, wanted: Container[int]) -> dict[int, bytes]:
    """The payloads of the wanted ids. Other records are skipped whole."""
    payloads = {}
    end = 0
    while end < len(data):
        start = end + _HEADER.size
        if start > len(data):
            raise EnvelopeError("switch data is truncated within a header")
        plugin, version, length = _HEADER.unpack_from(data, end)
        end = start + length
        if end > len(data):
            raise EnvelopeError(f"switch data of plugin {plugin} lacks {end - len(data)} of {length} bytes")
        if version < OLDEST_VERSION:
            raise EnvelopeError(
                f"switch data has version {version}, but the oldest known is {OLDEST_VERSION}"
            )
        if plugin in wanted:
            payloads[plugin] = data[start:end]
    return payloads
