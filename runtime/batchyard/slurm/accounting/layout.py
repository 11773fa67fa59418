"""The tables of sacctmgr and sreport, and their `format=Name%-20`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from batchyard.slurm.control.words import keyword
from batchyard.slurm.options import Option
from batchyard.slurm.reports.table import check_size, read_width
from batchyard.slurm.session import CommandError

Row = TypeVar("Row")

STYLE_OPTIONS = [
    Option("noheader", "n", help="Leave out the header."),
    Option("parsable", "p", help="End each field with |."),
    Option("parsable2", "P", help="Separate fields with |."),
    Option("quiet", "Q", help="There are no warnings to leave out.", support="hint"),
    Option("verbose", "v", help="There is no debugging output.", support="hint"),
]


@dataclass(frozen=True, slots=True)
class Column(Generic[Row]):
    header: str
    width: int
    """Negative for a left-justified one."""
    get: Callable[[Row], object]
    whole: bool = False
    """A figure, which is never cut."""


class Layout:
    def __init__(self, command: str, found: Iterable[tuple[str, str]]) -> None:
        names = [name for name, _ in found]
        self._command = command
        self._style = next((name for name in reversed(names) if name.startswith("parsable")), "")
        self.header = "noheader" not in names

    def columns(self, known: Mapping[str, Column[Row]], fields: Sequence[str]) -> list[Column[Row]]:
        """The keys list a column's names, each with a bar where it may be cut short."""
        spellings = {name: column for names, column in known.items() for name in names.split()}
        by_name = {name.replace("|", "").lower(): column for name, column in spellings.items()}
        columns = []
        for field in fields:
            name, percent, width = field.partition("%")
            full = name.lower() if name.lower() in by_name else keyword(name, spellings)
            digits = width.removeprefix("-")
            if full is None or (percent and not (digits.isascii() and digits.isdigit())):
                raise CommandError(f"Unknown field '{field}'")
            size = read_width(digits) * (1 if digits == width else -1)
            columns.append(replace(by_name[full], width=size) if size else by_name[full])
        check_size(self._command, len(columns), (abs(column.width) for column in columns))
        return columns

    def lines(self, columns: Sequence[Column[Row]], rows: Iterable[Row]) -> Iterator[str]:
        if self._style:
            end = "|\n" if self._style == "parsable" else "\n"
            if self.header:
                yield "|".join(column.header for column in columns) + end
            for row in rows:
                yield "|".join([str(column.get(row)) for column in columns]) + end
            return
        template = "".join(f"%{column.width}s " for column in columns) + "\n"
        if self.header:
            yield template % tuple(column.header[: abs(column.width)] for column in columns)
            yield template % tuple("-" * abs(column.width) for column in columns)
        for row in rows:
            yield template % tuple([_fitted(str(column.get(row)), column) for column in columns])


def _fitted(text: str, column: Column[Row]) -> str:
    width = abs(column.width)
    return text if column.whole or len(text) <= width else text[: width - 1] + "+"
