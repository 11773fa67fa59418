"""Reads slurm.conf and its neighbours into settings, and remembers which of them nobody asked for.

A line may hold a password, so no error here quotes one.
"""

import glob
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from batchyard.model import hostlist

MAX_BYTES = 4 << 20
"""Of all files together."""
MAX_FILES = 1000
MAX_INCLUDE_DEPTH = 16
MAX_NAMES = 2_000_000
"""In all host lists together."""

_MAX_DEFAULTS = 100
_PAIR = re.compile(r'\s*([A-Za-z0-9_.]{1,64})\s*=\s*(?:"([^"]*)"(?!\S)|(\S*))')
_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r"\s*include\s+([^=\s].*)", re.IGNORECASE)
_SECRET = re.compile(r"(pass(?:word|wd|phrase)?\s*=).*", re.IGNORECASE)
_RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname")
"""A line of slurm.conf that starts with one of these describes that thing, and not the cluster."""

T = TypeVar("T")


class ConfError(Exception):
    pass


class Setting(NamedTuple):
    kind: str
    """Of its line: one of _RECORDS, `gres`, `topology`, or nothing."""
    key: str
    value: str
    place: str


class Settings:
    """Those of one line, or the cluster's. Keys may be in any case; of several, the first found counts."""

    def __init__(self, conf: "Conf", pairs: dict[str, Setting]) -> None:
        self.conf, self.pairs = conf, pairs

    def find(self, keys: str) -> Setting | None:
        found = [self.pairs[key] for key in keys.lower().split() if key in self.pairs]
        self.conf.asked.update((each.kind, each.key.lower()) for each in found)
        return next((each for each in found if each.value not in ("", "(null)")), None)

    def text(self, keys: str) -> str:
        return setting.value if (setting := self.find(keys)) else ""

    def words(self, keys: str) -> list[str]:
        """Of a list with commas, in lower case."""
        return [word for word in map(str.strip, self.text(keys).lower().split(",")) if word]

    def get(self, keys: str, read: Callable[[str], T]) -> T | None:
        if not (setting := self.find(keys)):
            return None
        try:
            return read(setting.value)
        except ValueError as error:
            raise ConfError(f"{setting.place}: {setting.key}: {error}") from None

    def hosts(self, keys: str) -> list[str]:
        return self.get(keys, self.conf.expand) or []

    def note(self, keys: str, remark: str) -> None:
        if setting := self.find(keys):
            self.conf.note(f"{setting.place}: {setting.key}: {remark}")


class Conf:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.notes: dict[str, None] = {}
        self.asked: set[tuple[str, str]] = set()
        self.cluster = Settings(self, {})
        self._settings: list[Setting] = []
        self._lines: dict[str, list[Settings]] = {}
        self._bytes = self._files = self._names = 0
        self._read(path, "", ())
        for kind in "gres", "topology":
            if (neighbour := self.folder / f"{kind}.conf").is_file():
                self._read(neighbour, kind, ())

    def lines(self, kind: str) -> list[Settings]:
        return self._lines.get(kind.lower(), [])

    def with_defaults(self, kind: str) -> Iterator[Settings]:
        """DEFAULT lines add up, and hold for later lines only."""
        defaults: dict[str, Setting] = {}
        for line in self.lines(kind):
            if line.text(kind).upper() == "DEFAULT":
                defaults |= line.pairs
                if len(defaults) > _MAX_DEFAULTS:
                    raise ConfError(f"{kind}=DEFAULT may have at most {_MAX_DEFAULTS} keys")
            else:
                yield Settings(self, defaults | line.pairs)

    def every(self, key: str) -> list[Setting]:
        """Of a key of the cluster's that may be repeated."""
        self.asked.add(("", key.lower()))
        return [
            each
            for each in self._settings
            if each.value and (each.kind, each.key.lower()) == ("", key.lower())
        ]

    def unasked(self) -> list[Setting]:
        """The first of each key."""
        first: dict[tuple[str, str], Setting] = {}
        for each in self._settings:
            first.setdefault((each.kind, each.key.lower()), each)
        return [each for key, each in first.items() if key not in self.asked]

    def note(self, text: str) -> None:
        self.notes[text] = None

    def expand(self, text: str) -> list[str]:
        names = hostlist.expand(text)
        self.spend(len(names))
        return names

    def spend(self, names: int) -> None:
        self._names += names
        if self._names > MAX_NAMES:
            raise ConfError(f"the files' host lists may name at most {MAX_NAMES} hosts in all")

    def _read(self, path: Path, kind: str, within: tuple[Path, ...]) -> None:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        self._bytes, self._files = self._bytes + len(data), self._files + 1
        if self._bytes > MAX_BYTES or self._files > MAX_FILES:
            raise ConfError(f"{path}: there may be at most {MAX_FILES} files, of {MAX_BYTES} bytes in all")
        within += (path.resolve(),)
        for number, line in _joined(data.decode("utf-8-sig", "replace")):
            place = f"{path.name}:{number}"
            if include := _INCLUDE.match(line):
                try:
                    for included in self._included(include[1].strip().strip('"'), place, within):
                        self._read(included, kind, within)
                except OSError as error:
                    raise ConfError(f"{place}: cannot include {include[1][:200]}: {error.strerror}") from None
            elif pairs := list(_pairs(line, place)):
                self._add(kind, pairs, place)

    def _included(self, name: str, place: str, within: tuple[Path, ...]) -> list[Path]:
        cluster = self.cluster.pairs.get("clustername")
        path = self.folder / name.replace("%c", cluster.value.lower() if cluster else "%c")
        if "\0" in str(path):
            raise ConfError(f"{place}: a path may not hold a NUL character")
        paths = (
            sorted(path.parent.glob(glob.escape(path.name).replace("[*]", "*")))
            if "*" in path.name
            else [path]
        )
        copies = (self.folder.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
        if paths == [path] and not path.exists() and (copy := next(filter(Path.is_file, copies), None)):
            self.note(f"{place}: there is no {path}, so {copy} was read instead")
            paths = [copy]
        for each in paths:
            if not each.is_file():
                raise ConfError(f"{place}: there is no file {each} to include")
            if each.resolve() in within:
                raise ConfError(f"{place}: {each.name} includes itself")
        if len(within) > MAX_INCLUDE_DEPTH:
            raise ConfError(f"{place}: includes may be nested at most {MAX_INCLUDE_DEPTH} deep")
        return paths

    def _add(self, kind: str, pairs: list[tuple[str, str]], place: str) -> None:
        first = pairs[0][0].lower()
        kind = kind or (first if first in _RECORDS else "")
        if kind == first and not pairs[0][1]:
            raise ConfError(f"{place}: {pairs[0][0]} is empty")
        settings = {key.lower(): Setting(kind, key, value, place) for key, value in pairs}
        self._settings += settings.values()
        if kind:
            self._lines.setdefault(kind, []).append(Settings(self, settings))
        else:
            self.cluster.pairs |= settings


def _joined(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments or passwords, each with its continuations."""
    parts: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        bare = _COMMENT.sub("", line).replace("\\#", "#").rstrip()
        parts.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            yield number + 1 - len(parts), _SECRET.sub(r"\1", "".join(parts)).rstrip()
            parts = []


def _pairs(line: str, place: str) -> Iterator[tuple[str, str]]:
    position = 0
    while position < len(line):
        if not (pair := _PAIR.match(line, position)):
            raise ConfError(f"{place}: expected KEY=VALUE at column {position + 1}")
        position = pair.end()
        yield pair[1], pair[2] or pair[3] or ""
