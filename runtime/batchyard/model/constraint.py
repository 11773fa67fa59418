"""The grammar of --constraint. As in Slurm, `&` and `|` bind equally, from the left."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

FEATURE_PATTERN = r"[^\s&|,*()\[\]!]+"
_TOKEN = re.compile(rf"\*[0-9]{{1,6}}|{FEATURE_PATTERN}|.", re.DOTALL)
_MAX_DEPTH = 16

Expression = tuple[tuple[str, "str | Expression"], ...]
"""Operands, each after the operator that joins it to those before."""
_Term = tuple[str, "str | Expression", int]


class Constraint(NamedTuple):
    every: Expression = ()
    """What each node must have."""
    alternatives: tuple[Expression, ...] = ()
    """All nodes must have the same one of these."""
    counts: tuple[tuple[Expression, int], ...] = ()
    """No node counts towards two."""
    features: tuple[str, ...] = ()

    @property
    def least_nodes(self) -> int:
        return sum(count for _, count in self.counts)


def matching(expression: Expression, having: Callable[[str], int]) -> int:
    """The mask of nodes that satisfy it, given the mask of each feature. -1 is all."""
    nodes = -1
    for operator, operand in expression:
        mask = having(operand) if isinstance(operand, str) else matching(operand, having)
        nodes = nodes & mask if operator == "&" else nodes | mask
    return nodes


@lru_cache(maxsize=1024)
def parse(text: str) -> Constraint:
    """Raises ValueError."""
    if not text:
        return Constraint()
    reader = _Reader(text)
    terms = reader.terms("", 0)
    bracketed = reader.bracketed
    counted = [term for term in terms + bracketed if term[2]]
    if counted and any(operator == "|" for operator, _, count in terms + bracketed if count):
        raise ValueError("counts are joined by `&`, not `|`")
    if (bracketed or counted) and any(operator == "|" for operator, _, _ in terms):
        raise ValueError("beside counts or square brackets, `|` must be in parentheses")
    plain = [term for term in bracketed if not term[2]]
    if plain and (len(plain) < len(bracketed) or any(operator == "&" for operator, _, _ in plain[1:])):
        raise ValueError("square brackets hold either `a|b` or `a*N&b*M`")
    return Constraint(
        tuple((operator, operand) for operator, operand, count in terms if not count),
        tuple((("&", operand),) for _, operand, _ in plain),
        tuple(((("&", operand),), count) for _, operand, count in counted),
        tuple(reader.features),
    )


class _Reader:
    def __init__(self, text: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self.features: list[str] = []
        self.bracketed: list[_Term] = []

    def terms(self, end: str, depth: int) -> list[_Term]:
        if depth > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
        terms, operator = [], "&"
        while True:
            operand, count = self._operand(depth), self._count()
            if count and (end == ")" or not operand):
                raise ValueError("a count follows a feature or a closing parenthesis, outside any others")
            if operand or operator == "|":
                terms.append((operator, operand, count))
            token = self._tokens.pop()
            if token == end:
                return terms
            if token not in ("&", ",", "|"):
                raise ValueError(f"expected `&` or `|`, not {token!r}" if token else f"`{end}` is missing")
            operator = "|" if token == "|" else "&"

    def _operand(self, depth: int) -> str | Expression:
        """Empty for square brackets, whose terms are kept apart."""
        token = self._tokens.pop()
        if token == "(":
            return tuple(term[:2] for term in self.terms(")", depth + 1))
        if token == "[":
            if depth or self.bracketed:
                raise ValueError("there may be one pair of square brackets, outside any parentheses")
            self.bracketed = self.terms("]", 1)
            return ()
        if not re.fullmatch(FEATURE_PATTERN, token):
            raise ValueError(f"expected a feature, not {token!r}" if token else "a feature is missing")
        self.features.append(token)
        return token

    def _count(self) -> int:
        if not self._tokens[-1].startswith("*"):
            return 0
        if not (count := int(self._tokens.pop()[1:] or 0)):
            raise ValueError("`*` needs a count of at least 1")
        return count
