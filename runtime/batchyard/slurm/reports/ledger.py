"""The rows of sacct and sstat, and the format language of both: `-o JobID,State%-20`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import msgspec

from batchyard.model.job import Job
from batchyard.model.step import Step, Usage
from batchyard.slurm.options import Option, standard_options
from batchyard.slurm.reports.table import Getter, Table, check_size, literal, read_width
from batchyard.slurm.session import CommandError

_WIDTH = re.compile(r"\s*(-?)([0-9]*)")

SHARED_OPTIONS = [
    Option("format", "o", "FIELDS", "Fields, each with an optional %WIDTH or %-WIDTH.", aliases=("fields",)),
    Option("helpformat", "e", help="List the fields.", aliases=("help-fields",)),
    Option("noheader", "n", help="Leave out the header."),
    Option("parsable", "p", help="End each field with |."),
    Option("parsable2", "P", help="Separate fields with |."),
    Option("noconvert", help="Keep sizes in the unit that they are measured in."),
    Option("verbose", "v", help="There is no debugging output.", support="hint"),
    *standard_options(help_short="h"),
]


class Entry(msgspec.Struct, gc=False):
    """A job's row, or a step's."""

    job: Job
    step: Step | None
    usage: Usage
    """In a job's row, only the CPU time of its steps."""
    pids: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Measure:
    width: int
    """Negative for a left-justified field."""
    get: Getter[Entry]
    excess: Literal["marked", "cut", "kept"] = "marked"
    """What becomes of text that is too long. Numbers are always kept whole."""


class Ledger:
    def __init__(self, command: str, fields: Mapping[str, Measure]) -> None:
        """An abbreviation means the first field that it fits."""
        self._command = command
        self._fields = fields
        self._compiled = lru_cache(maxsize=32)(self._compile)

    def help(self) -> str:
        names = [f"{name:<19}" for name in self._fields]
        return "".join(" ".join(names[start : start + 4]) + "\n" for start in range(0, len(names), 4))

    def table(self, text: str, found: Iterable[tuple[str, str]]) -> Table[Entry]:
        style, delimiter = "", "|"
        for name, value in found:
            style = name if name.startswith("parsable") else style
            delimiter = value if name == "delimiter" else delimiter
        return self._compiled(text, style, delimiter)

    def _compile(self, text: str, style: str, delimiter: str) -> Table[Entry]:
        items = [item.lstrip() for item in text.split(",") if item.strip()]
        check_size(self._command, len(items), [len(delimiter)])
        columns = [column for item in items for column in self._columns(item)]
        check_size(self._command, len(columns), (abs(width) for _, width in columns))
        getters = [self._fields[name].get for name, _ in columns]
        if style:
            end = (delimiter if style == "parsable" else "") + "\n"
            header = delimiter.join(name for name, _ in columns) + end
            template = literal(delimiter).join("%s" for _ in columns) + literal(end)
            return Table(header, template, getters)
        names = "".join(f"%{width}.{abs(width)}s " % name for name, width in columns)
        rule = "".join("-" * abs(width) + " " for _, width in columns)
        template = "".join(
            f"%{width}.{abs(width)}s " if self._fields[name].excess == "cut" else f"%{width}s "
            for name, width in columns
        )
        marked = [
            (place, abs(width))
            for place, (name, width) in enumerate(columns)
            if self._fields[name].excess == "marked"
        ]
        return Table(f"{names}\n{rule}\n", template + "\n", getters, marked)

    def _columns(self, item: str) -> list[tuple[str, int]]:
        prefix, percent, layout = item.partition("%")
        sign, digits = _WIDTH.findall(layout)[0]
        wanted = prefix.lower()
        if wanted in ("allocgres", "reqgres"):
            kind = wanted.removesuffix("gres").title()
            raise CommandError(f"{self._command}: fatal: {kind}GRES has been removed, please use {kind}TRES")
        if wanted and "all".startswith(wanted):
            names = list(self._fields)
        else:
            names = [name for name in self._fields if wanted and name.lower().startswith(wanted)][:1]
        if not names:
            raise CommandError(f'{self._command}: error: Invalid field requested: "{prefix}"')
        width = -read_width(digits) if sign else read_width(digits)
        return [(name, width if percent else self._fields[name].width) for name in names]
