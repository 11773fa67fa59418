"""The two format languages of squeue and sinfo: `-o '%.8j %t'` and `-O Name:.8,StateCompact`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from string import ascii_letters
from typing import Generic

from batchyard.slurm.reports.listing import Options, preamble
from batchyard.slurm.reports.sorting import SortedTable
from batchyard.slurm.reports.table import (
    Field,
    Row,
    Table,
    by_name,
    check_size,
    emit,
    literal,
    read_width,
)
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import Session

_DEFAULT_WIDTH = 20
_LAYOUT = re.compile(r"(\.?)([0-9]*)(.*)", re.DOTALL)
_NAMED_LAYOUT = re.compile(r"(\.?)(?:-[0-9]+|([0-9]*))(.*)", re.DOTALL)


@dataclass(frozen=True)
class Column(Generic[Row]):
    field: Field[Row] | None
    """None prints only the suffix."""
    width: int = 0
    right: bool = False
    suffix: str = ""

    def template(self, *, header: bool = False) -> str:
        if self.field is None:
            return literal(self.suffix)
        cut = "" if self.right and self.field.overflows and not header else f".{self.width}"
        layout = f"{'' if self.right else '-'}{self.width}{cut}" if self.width else ""
        return f"%{layout}s{literal(self.suffix)}"


@dataclass(frozen=True)
class Format(Generic[Row]):
    table: Table[Row]
    fields: list[Field[Row]]
    complaints: str
    """Slurm goes on without the fields that it does not know."""

    async def print(self, session: Session, rows: SortedTable[Row], view: View, options: Options) -> None:
        if self.complaints:
            session.err(self.complaints)
        lines = rows.lines(header="noheader" not in options)
        await emit(session, chain([preamble(options, view)], lines), once="iterate" not in options)


class Formats(Generic[Row]):
    """The fields of one kind of row."""

    def __init__(
        self,
        command: str,
        fields: Mapping[str, Field[Row]],
        *,
        bad_letter: str,
        bad_name: str,
        everything: str,
    ) -> None:
        """`everything` is what `%all` stands for, and the other two begin complaints."""
        self.fields = by_name(fields)
        self._command = command
        self._bad_letter = bad_letter
        self._bad_name = bad_name
        self._everything = everything
        self.lettered = lru_cache(maxsize=32)(self._lettered)
        self.named = lru_cache(maxsize=32)(self._named)

    def _lettered(self, text: str) -> Format[Row]:
        prefix, *items = (self._everything if text.lower() == "%all" else text).split("%")
        columns: list[Column[Row]] = [Column(None, suffix=prefix)]
        complaints = ""
        for item in filter(None, items):
            right, width, rest = _split(_LAYOUT, item)
            if field := self.fields.get(f"%{rest[:1]}"):
                columns.append(Column(field, width, right, rest[1:]))
            else:
                columns.append(Column(None, suffix=f"%{item}"))
                complaints += f"{self._bad_letter}: {rest[:1]}\n"
        return self._compile(columns, complaints)

    def _named(self, text: str) -> Format[Row]:
        columns: list[Column[Row]] = []
        complaints = ""
        for item in filter(None, text.split(",")):
            name, colon, layout = item.partition(":")
            right, width, suffix = _split(_NAMED_LAYOUT, layout) if colon else (False, _DEFAULT_WIDTH, "")
            field = self.fields.get(name.lower()) if name[:1] in ascii_letters else None
            columns.append(Column(field, width, right, suffix))
            if field is None:
                complaints += f"{self._bad_name}: {name}\n"
        return self._compile(columns, complaints)

    def _compile(self, columns: list[Column[Row]], complaints: str) -> Format[Row]:
        check_size(self._command, len(columns), (max(c.width, len(c.suffix)) for c in columns))
        fields = [column.field for column in columns if column.field]
        header = "".join(c.template(header=True) for c in columns) % tuple(f.header for f in fields)
        template = "".join(column.template() for column in columns)
        widths = enumerate(column.width for column in columns if column.field)
        starred = [(place, width) for place, width in widths if width and fields[place].starred]
        table = Table(header + "\n", template + "\n", [field.get for field in fields], starred=starred)
        return Format(table, fields, complaints)


def _split(pattern: re.Pattern[str], text: str) -> tuple[bool, int, str]:
    dot, digits, rest = pattern.findall(text)[0]
    return bool(dot), read_width(digits), rest
