"""Tables whose rows are sorted by their fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, Generic, NamedTuple

from batchyard.slurm.reports.table import Field, Row, Table
from batchyard.slurm.reports.view import View

_SORT_KEY = re.compile(r"([-+#]*)(cluster|[^-+#,])", re.IGNORECASE)


class Key(NamedTuple, Generic[Row]):
    get: Callable[[Row, View], Any]
    descending: bool = False


def key_of(field: Field[Row], signs: str) -> Key[Row]:
    return Key(field.order or field.get, "-" in signs)


def sort_keys(specification: str) -> list[tuple[str, str]]:
    """(signs, letter), with the least significant first. A repeated letter could change nothing."""
    keys: dict[str, str] = {}
    for signs, letter in _SORT_KEY.findall(specification):
        keys.setdefault(letter, signs)
    return [(signs, letter) for letter, signs in reversed(keys.items()) if len(letter) == 1]


class SortedTable(Generic[Row]):
    """Keeps only the cells of the rows that it is given, so a long queue need never be held whole."""

    def __init__(self, table: Table[Row], keys: Sequence[Key[Row]], view: View) -> None:
        """The least significant key comes first."""
        self._table, self._keys, self._view = table, keys, view
        self._columns: dict[Callable[[Row, View], Any], list[Any]] = {
            get: [] for get in chain(table.getters, (key.get for key in keys))
        }
        self.length = 0

    def add(self, rows: Sequence[Row]) -> None:
        for get, column in self._columns.items():
            column.extend(map(get, rows, repeat(self._view)))
        self.length += len(rows)

    def add_repeated(
        self, rows: Sequence[Row], varying: Callable[[Row, View], Any], values: Sequence[Sequence[Any]]
    ) -> None:
        """Each row stands for several, which differ only in the one field that its `values` are of."""
        counts = list(map(len, values))
        for get, column in self._columns.items():
            cells = values if get is varying else map(repeat, map(get, rows, repeat(self._view)), counts)
            column.extend(chain.from_iterable(cells))
        self.length += sum(counts)

    def lines(self, *, header: bool) -> Iterator[str]:
        """Several lines at a time."""
        table, order = self._table, list(range(self.length))
        for key in self._keys:
            order.sort(key=self._columns[key.get].__getitem__, reverse=key.descending)
        if header:
            yield table.header
        for start in range(0, len(order), table.rows_at_a_time):
            places = order[start : start + table.rows_at_a_time]
            pick = itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
            yield table.text([pick(self._columns[get]) for get in table.getters], len(places))
