"""Where guests are written for the name service to find. Each function makes its place hold just these."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from batchyard.model.record import Record
from batchyard.transport.files import replace_file

MARK = "*batchyard-guest"


class Guest(Record, frozen=True):
    uid: int
    gid: int
    name: str
    home: str
    shell: str
    groups: dict[int, str]
    """Those of its groups that the host does not know."""


Publish = Callable[[list[Guest]], None]


def _groups(guests: list[Guest]) -> Iterator[tuple[int, str, list[str]]]:
    for gid, name in {gid: name for guest in guests for gid, name in guest.groups.items()}.items():
        yield gid, name, [guest.name for guest in guests if gid in guest.groups]


def publish_lines(path: Path, lines: Iterable[str]) -> None:
    replace_file(path, "".join(f"{line}\n" for line in lines).encode(), mode=0o644)


@contextmanager
def editing(etc: Path) -> Iterator[None]:
    """A pod's process 1 writes the same files."""
    folder = os.open(etc, os.O_DIRECTORY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def is_guests(line: str) -> bool:
    return line.split(":")[1:2] == [MARK]


def to_files(guests: list[Guest], etc: Path = Path("/etc")) -> None:
    """For a pod, whose files are Batchyard's."""
    wanted = {
        etc / "passwd": [f"{g.name}:{MARK}:{g.uid}:{g.gid}::{g.home}:{g.shell}" for g in guests],
        etc / "group": [f"{name}:{MARK}:{gid}:{','.join(members)}" for gid, name, members in _groups(guests)],
    }
    with editing(etc):
        for path, lines in wanted.items():
            present = path.read_text().splitlines()
            if (whole := [*(line for line in present if not is_guests(line)), *lines]) != present:
                publish_lines(path, whole)


def to_userdb(guests: list[Guest], folder: Path = Path("/run/userdb")) -> None:
    """For a host, where nss-systemd reads these records and /etc is left alone."""
    records: dict[str, dict[str, object]] = {}
    for guest in guests:
        user = {"userName": guest.name, "uid": guest.uid, "gid": guest.gid}
        user |= {"homeDirectory": guest.home, "shell": guest.shell}
        records[f"{guest.name}.user"] = records[f"{guest.uid}.user"] = user
    for gid, name, members in _groups(guests):
        records[f"{name}.group"] = records[f"{gid}.group"] = {"groupName": name, "gid": gid}
        records |= {f"{member}:{name}.membership": {} for member in members}
    folder.mkdir(0o755, exist_ok=True)
    ours = {path.name for path in folder.iterdir() if path.is_file() and MARK.encode() in path.read_bytes()}
    for name in ours - records.keys():
        (folder / name).unlink()
    for name, record in records.items():
        if not (folder / name).exists():
            publish_lines(folder / name, [msgspec.json.encode(record | {"service": MARK}).decode()])


BOOKS: dict[str, Publish] = {"files": to_files, "userdb": to_userdb}
