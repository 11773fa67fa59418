"""Fields, and the printing and sorting of rows by them.

A format becomes one `%` template and a list of functions, so that a row costs a call per column and
one formatting operation.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Generic, TypeVar

from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session

MAX_COLUMNS = 1000
MAX_WIDTH = 10_000
"""Of a column, and of the text between two."""
LONG_WITH_FORMAT = (
    "{}: fatal: Options -o(--format) and -l(--long) are mutually exclusive. Please remove one and retry."
)

_CELLS_AT_A_TIME = 4096
_BUFFERED_CHARACTERS = 4 << 20
_SORT_KEY = re.compile(r"([-+#]*)(cluster|[^-+#,])", re.IGNORECASE)

Row = TypeVar("Row")
Getter = Callable[[Row, View], str | int]


@dataclass(frozen=True, slots=True)
class Field(Generic[Row]):
    header: str
    get: Getter[Row]
    order: Callable[[Row, View], Any] | None = None
    """The sort key, where the value itself will not do."""
    overflows: bool = False
    """Right-justified, a value that is too long is printed whole."""
    starred: bool = False
    """A `*` at the end of a value stays when the value is cut."""


def fixed(value: str | int) -> Getter[Any]:
    return lambda row, view: value


def unused(headers: Mapping[str, Mapping[str, str]]) -> dict[str, Field[Any]]:
    """The fields of features that do not exist here, grouped by what Slurm prints when they are unused."""
    return {
        names: Field(header, fixed(value))
        for value, fields in headers.items()
        for names, header in fields.items()
    }


@dataclass(frozen=True)
class Table(Generic[Row]):
    header: str
    template: str
    getters: Sequence[Getter[Row]]
    marked: Sequence[tuple[int, int]] = ()
    """The place and width of each column in which text that is too long ends with `+`."""

    def lines(self, rows: Sequence[Row], view: View, *, header: bool) -> Iterator[str]:
        """Several lines at a time."""
        if header:
            yield self.header
        step = _CELLS_AT_A_TIME // (len(self.getters) + 1)
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            columns: list[Iterable[str | int]] = [map(get, batch, repeat(view)) for get in self.getters]
            for place, width in self.marked:
                columns[place] = _marked(list(columns[place]), width)
            cells = zip(*columns, strict=True) if columns else repeat((), len(batch))
            yield "".join(map(self.template.__mod__, cells))


def _marked(cells: list[str | int], width: int) -> Iterable[str | int]:
    long = [cell for cell in set(cells) if isinstance(cell, str) and len(cell) > width]
    cut: dict[str | int, str] = {text: text[: width - 1] + "+" if width else "" for text in long}
    return map(cut.get, cells, cells) if cut else cells


def literal(text: str) -> str:
    """As part of a template."""
    return text.replace("%", "%%")


def check_size(command: str, columns: int, widths: Iterable[int]) -> None:
    if columns > MAX_COLUMNS or max(widths, default=0) > MAX_WIDTH:
        raise CommandError(
            f"{command}: error: a format may have at most {MAX_COLUMNS} fields, "
            f"each at most {MAX_WIDTH} characters wide"
        )


def read_width(digits: str) -> int:
    """Any number that is too large reads as just too large."""
    return int(digits or 0) if len(digits) < 10 else MAX_WIDTH + 1


def sort_keys(specification: str) -> list[tuple[str, str]]:
    """(signs, letter), with the least significant first. A repeated letter could change nothing."""
    keys: dict[str, str] = {}
    for signs, letter in _SORT_KEY.findall(specification):
        keys.setdefault(letter, signs)
    return [(signs, letter) for letter, signs in reversed(keys.items()) if len(letter) == 1]


def sort_by(rows: list[Row], field: Field[Row], view: View, *, descending: bool) -> list[Row]:
    keys = list(map(field.order or field.get, rows, repeat(view)))
    return [rows[i] for i in sorted(range(len(rows)), key=keys.__getitem__, reverse=descending)]


def by_name(fields: Mapping[str, Field[Row]]) -> dict[str, Field[Row]]:
    """Keys such as `%j Name` list a field's letters and names. The names are matched in any case."""
    return {
        name if name[0] == "%" else name.lower(): field
        for names, field in fields.items()
        for name in names.split()
    }


async def emit(session: Session, pieces: Iterable[str], *, once: bool = True) -> None:
    """A long report is sent as it is made, so that the gateway never holds the whole of it.

    The command's only report, `once`, goes on where it was if the gateway restarts.
    """
    held: list[str] = []
    length = 0
    for number, piece in enumerate(pieces):
        held.append(piece)
        length += len(piece)
        if length > _BUFFERED_CHARACTERS:
            await session.say(f"report {number}" if once else "", "".join(held))
            held, length = [], 0
    session.out("".join(held))
