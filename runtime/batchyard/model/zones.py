"""Time zones, by the names that TZ may have."""

import os
import struct
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from io import BytesIO
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_MAX_NAME_LENGTH = 256
# A zone file with no transitions, so that the POSIX rule at its end decides everything.
_EMPTY_ZONE_FILE = 2 * (struct.pack(">5s15x6l", b"TZif2", 0, 0, 0, 0, 1, 4) + bytes(6) + b"UTC\0")


@lru_cache(maxsize=64)
def zone_named(name: str | None) -> tzinfo | None:
    """None is the host's zone. ZoneInfo opens only the zone database. As in libc, junk means UTC."""
    if name is None or name.lstrip(":") == "/etc/localtime":
        return None
    name = name.lstrip(":").rpartition("/zoneinfo/")[2][:_MAX_NAME_LENGTH]
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        return ZoneInfo(name)
    with suppress(ValueError):
        zone = ZoneInfo.from_file(BytesIO(_EMPTY_ZONE_FILE + f"\n{name}\n".encode()))
        datetime.now(zone).utcoffset()
        return zone
    return UTC


def is_zone(name: str) -> bool:
    return zone_named(name) is not UTC


def local_zone() -> str:
    """This process's, by a name that means the same on another host if it has one."""
    linked = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]
    return os.environ.get("TZ", linked or "/etc/localtime")[:_MAX_NAME_LENGTH]
