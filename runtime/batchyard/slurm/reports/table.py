"""Fields, and the printing of rows by them.

A format becomes one `%` template and a list of functions, so that a row costs a call per column and
one formatting operation.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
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
_CHUNK_CHARACTERS = 1 << 19
"""Larger ones would each need fresh memory, in the gateway and in the command."""
_CHUNKS_SENT_WHOLE = 8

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
    starred: Sequence[tuple[int, int]] = ()
    """The same of those in which a last `*` stays."""

    @property
    def rows_at_a_time(self) -> int:
        return _CELLS_AT_A_TIME // (len(self.getters) + 1)

    def lines(self, rows: Sequence[Row], view: View, *, header: bool) -> Iterator[str]:
        """Several lines at a time."""
        if header:
            yield self.header
        for start in range(0, len(rows), self.rows_at_a_time):
            batch = rows[start : start + self.rows_at_a_time]
            yield self.text([map(get, batch, repeat(view)) for get in self.getters], len(batch))

    def text(self, columns: list[Iterable[str | int]], length: int) -> str:
        for place, width in self.marked:
            columns[place] = _marked(list(columns[place]), width)
        for place, width in self.starred:
            texts = map(str, columns[place])
            columns[place] = [text[:-1][: width - 1] + "*" if text.endswith("*") else text for text in texts]
        cells = zip(*columns, strict=True) if columns else repeat((), length)
        return "".join(map(self.template.__mod__, cells))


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
    chunks = _chunks(pieces)
    first = list(islice(chunks, _CHUNKS_SENT_WHOLE + 1))
    if len(first) <= _CHUNKS_SENT_WHOLE:
        for _, text in first:
            session.out(text)
        return
    for number, text in chain(first, chunks):
        await session.say(f"report {number}" if once else "", text)


def _chunks(pieces: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each with the number of its last piece."""
    held: list[str] = []
    length = 0
    for number, piece in enumerate(pieces):
        held.append(piece)
        length += len(piece)
        if length > _CHUNK_CHARACTERS:
            yield number, "".join(held)
            held, length = [], 0
    if held:
        yield number, "".join(held)
