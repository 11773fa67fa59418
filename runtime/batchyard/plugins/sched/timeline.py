"""What each node has free over time, in arrays, so that a question about 5,000 nodes takes one sweep.

A row holds a node's free amounts from one time until the next row's. Rows are sorted by node and time, which
share one integer, and each node ends with a row that has nothing. Times are seconds from the plan's start.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]

_BITS = 44
FOREVER = (1 << _BITS) - 1


class Openings(NamedTuple):
    """Unbroken stretches in which a node has enough."""

    nodes: Numbers
    begins: Numbers
    ends: Numbers
    levels: Numbers
    """Which of the tests it passed."""

    def where(self, keep: Flags) -> "Openings":
        (kept,) = keep.nonzero()
        return Openings(self.nodes[kept], self.begins[kept], self.ends[kept], self.levels[kept])


def _rows_between(low: Numbers, high: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """All the rows of these ranges, with each range's length and its place among them."""
    lengths = high - low
    totals = lengths.cumsum()
    places = totals - lengths
    return np.arange(totals[-1]) + (low - places).repeat(lengths), lengths, places


class Timeline:
    def __init__(self, nodes: Numbers, whole: Numbers, held: Numbers) -> None:
        """`whole` has a column for each of the nodes. `held` has one for each holding: node, end, amounts."""
        holders, ends, amounts = held[0] << _BITS, held[1], held[2:]
        keys = np.concatenate((nodes << _BITS, holders, holders | ends, nodes << _BITS | FOREVER))
        order = keys.argsort(kind="stable")
        keys = keys[order]
        free = np.concatenate((whole, -amounts, amounts, -whole), axis=1).take(order, axis=1).cumsum(axis=1)
        last = np.ones(len(keys), np.bool_)
        last[:-1] = keys[1:] != keys[:-1]
        self._keys: Numbers = keys[last]
        self.free: Numbers = free.compress(last, axis=1)
        """A line for each kind of resource, and a column for each row."""

    def openings(self, enough: Flags) -> Openings:
        """`enough` has one flag for each row, or several lines of them."""
        flags, count = enough.ravel(), len(self._keys)
        turns = flags.copy()
        turns[1:] ^= flags[:-1]
        (rows,) = turns.nonzero()
        levels = rows[::2] // count
        begins, ends = (self._keys[half - levels * count] for half in (rows[::2], rows[1::2]))
        return Openings(begins >> _BITS, begins & FOREVER, ends & FOREVER, levels)

    def changes(self, among: Flags, after: int) -> list[int]:
        """The later times at which anything changes on those nodes."""
        times = self._keys[among[self._keys >> _BITS]] & FOREVER
        later: list[int] = np.unique(times[(times > after) & (times < FOREVER)]).tolist()
        return later

    def least(self, nodes: Numbers, begin: int, end: int) -> Numbers:
        """What each of these nodes has free throughout."""
        keys = nodes << _BITS
        low, high = self._keys.searchsorted(keys + begin, "right") - 1, self._keys.searchsorted(keys + end)
        rows, _, places = _rows_between(low, high)
        return np.minimum.reduceat(self.free.take(rows, axis=1), places, axis=1)

    def take(self, nodes: Numbers, amounts: Numbers, begin: int, end: int) -> None:
        """The nodes ascend, and each has a column of `amounts`."""
        edges = ((nodes << _BITS)[:, None] + (begin, end)).ravel()
        rows = self._keys.searchsorted(edges)
        new = self._keys[rows] != edges
        if new.any():
            copies = np.bincount(rows[new] - 1, minlength=len(self._keys)) + 1
            self._keys, self.free = self._keys.repeat(copies), self.free.repeat(copies, axis=1)
            rows += new.cumsum() - new
            self._keys[rows] = edges
        spanned, lengths, _ = _rows_between(rows[::2], rows[1::2])
        self.free[:, spanned] -= amounts.repeat(lengths, axis=1)
