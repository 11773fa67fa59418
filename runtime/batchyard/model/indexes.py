"""Sets of array indexes, held as ascending runs so that a large array stays small."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Set

from batchyard.model.limits import MAX_ARRAY_SIZE
from batchyard.model.record import Count, Positive

Indexes = tuple[tuple[Count, Count, Positive], ...]
"""Runs of (first, last, stride) that ascend and do not overlap."""

_ITEM = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)?")
_MAX_RUNS = 200_000
_TOO_SCATTERED = f"array indexes may form at most {_MAX_RUNS} separate ranges"


def parse(text: str) -> Indexes:
    """Reads `1-7:2,10`. Raises ValueError."""
    if text.count(",") >= _MAX_RUNS:
        raise ValueError(_TOO_SCATTERED)
    runs = []
    for item in text.split(","):
        match = _ITEM.fullmatch(item.strip())
        if not match:
            raise ValueError(f"invalid array index or range {item!r}")
        first, last, stride = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or stride == 0:
            raise ValueError(f"invalid array range {item!r}")
        runs.append((first, last - (last - first) % stride, stride))
    if max(last for _, last, _ in runs) >= MAX_ARRAY_SIZE or count(tuple(runs)) > MAX_ARRAY_SIZE:
        raise ValueError(f"array indexes must be below {MAX_ARRAY_SIZE}")
    return tuple(runs) if is_ordered(tuple(runs)) else _merged(runs)


def _merged(runs: list[tuple[int, int, int]]) -> Indexes:
    """With a byte for each index, since a set of millions would take seconds."""
    taken = bytearray(max(last for _, last, _ in runs) + 1)
    for first, last, stride in runs:
        taken[first : last + 1 : stride] = b"1" * ((last - first) // stride + 1)
    if taken.count(b"1\0") >= _MAX_RUNS:
        raise ValueError(_TOO_SCATTERED)
    return tuple((run.start(), run.end() - 1, 1) for run in re.finditer(b"1+", taken))


def is_ordered(indexes: Indexes) -> bool:
    previous = -1
    for first, last, stride in indexes:
        if not previous < first <= last or (last - first) % stride:
            return False
        previous = last
    return True


def collect(numbers: Iterable[int]) -> Indexes:
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return tuple((first, last, 1) for first, last in runs)


def single(index: int) -> Indexes:
    return ((index, index, 1),)


def members(indexes: Indexes) -> Iterator[int]:
    for first, last, stride in indexes:
        yield from range(first, last + 1, stride)


def count(indexes: Indexes) -> int:
    total = 0
    for first, last, stride in indexes:  # a third of the cost of `sum`, and asked many times for each task
        total += (last - first) // stride + 1
    return total


def contains(indexes: Indexes, index: int) -> bool:
    return any(index in range(first, last + 1, stride) for first, last, stride in indexes)


def common(indexes: Indexes, numbers: Set[int]) -> Indexes:
    if len(numbers) * len(indexes) < count(indexes):
        return collect(number for number in numbers if contains(indexes, number))
    return collect(number for number in members(indexes) if number in numbers)


def without(indexes: Indexes, removed: Indexes) -> Indexes:
    """`removed` must be among them. The cost follows its size and the number of runs."""
    gone = list(members(removed))
    runs = []
    for first, last, stride in indexes:
        for number in gone[bisect_left(gone, first) : bisect_right(gone, last)]:
            if number > first:
                runs.append((first, number - stride, stride))
            first = number + stride
        if first <= last:
            runs.append((first, last, stride))
    return tuple(runs)


def render(indexes: Indexes) -> str:
    """As Slurm prints it: a stride only where the whole set is one long, even progression."""
    if any(stride > 1 for _, _, stride in indexes) or len(indexes) > 2:
        numbers = list(members(indexes))
        stride = numbers[1] - numbers[0] if len(numbers) > 5 and numbers[-1] - numbers[0] > 10 else 1
        if stride > 1 and numbers == list(range(numbers[0], numbers[-1] + 1, stride)):
            return f"{numbers[0]}-{numbers[-1]}:{stride}"
    if any(stride > 1 for _, _, stride in indexes) or len(indexes) > 1:
        indexes = collect(members(indexes))
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last, _ in indexes)
