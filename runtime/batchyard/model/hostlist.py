"""Slurm's host lists: `n[01-04,9],gpu[1-2]x[1-8]`.

Not ClusterShell, which sorts, drops repeats and folds several dimensions: the order of a job's
nodes matters, and many clients read only one bracket per name.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby, product
from math import prod

from batchyard.model.limits import MAX_HOSTS, MAX_TEXT_LENGTH

# Bounded, since each repetition takes memory. What has more parts is too long a name anyway.
_PATTERN = re.compile(r"(?:[^\[\],\s]+|\[[^\[\]]*\]){1,300}")
_BRACKET = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_MAX_NAME_LENGTH = 255
_MAX_LIST_LENGTH = 4 << 20
_TOO_MANY = f"a host list may name at most {MAX_HOSTS} hosts"


def expand(text: str) -> list[str]:
    """Every name in order, repeats included. Raises ValueError for a malformed or oversized list."""
    if len(text) > _MAX_LIST_LENGTH:
        raise ValueError(f"a host list may have at most {_MAX_LIST_LENGTH} characters")
    if _PATTERN.sub("", text).replace(",", "").strip():
        raise ValueError(f"unbalanced brackets in host list {text[:MAX_TEXT_LENGTH]!r}")
    names: list[str] = []
    for pattern in _PATTERN.findall(text):
        parts = _BRACKET.split(pattern)
        if pattern.count(",") >= MAX_HOSTS:
            raise ValueError(_TOO_MANY)
        brackets = [_ranges(body) for body in parts[1::2]]
        if len(names) + prod(sum(len(r) for r, _ in ranges) for ranges in brackets) > MAX_HOSTS:
            raise ValueError(_TOO_MANY)
        digits = sum(max(max(width, len(str(r[-1]))) for r, width in ranges) for ranges in brackets)
        if sum(map(len, parts[::2])) + digits > _MAX_NAME_LENGTH:
            raise ValueError(f"a host name may have at most {_MAX_NAME_LENGTH} characters")
        choices = [[part] for part in parts]
        choices[1::2] = [[f"{n:0{width}}" for r, width in ranges for n in r] for ranges in brackets]
        names += map("".join, product(*choices))
    return names


@lru_cache(maxsize=4096)
def name_set(text: str) -> frozenset[str]:
    """For a list from a record, which its source may have cut short: a malformed one is empty."""
    try:
        return frozenset(expand(text))
    except ValueError:
        return frozenset()


def _ranges(body: str) -> list[tuple[range, int]]:
    ranges = []
    for item in body.split(","):
        match = _RANGE.fullmatch(item.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"invalid range {item!r} in host list")
        ranges.append((range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])))
    return ranges


def _split(name: str) -> tuple[str, str]:
    """A range's numbers have at most 18 digits."""
    prefix = name.rstrip("0123456789")
    digits = name[len(prefix) :]
    return (prefix, digits) if len(digits) <= 18 else (name[:-18], name[-18:])


def sort_key(name: str) -> tuple[str, int, str]:
    """Orders n2 before n10."""
    prefix, digits = _split(name)
    return prefix, len(digits), digits


def compress(names: Iterable[str]) -> str:
    """Folds neighbours that differ in a trailing number, and keeps the order."""
    patterns = []
    for (prefix, numbered), group in groupby(map(_split, names), lambda name: (name[0], bool(name[1]))):
        numbers = [digits for _, digits in group]
        if not numbered or len(numbers) == 1:
            patterns += [prefix + digits for digits in numbers]
            continue
        runs: list[list[str]] = []
        for digits in numbers:
            if runs and digits == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
                runs[-1][1] = digits
            else:
                runs.append([digits, digits])
        patterns.append(f"{prefix}[{','.join(a if a == b else f'{a}-{b}' for a, b in runs)}]")
    return ",".join(patterns)


def repeat_counts(counts: Iterable[int]) -> str:
    """Per-node numbers in the `2(x3),1` form."""
    runs = ((count, len(list(group))) for count, group in groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)
