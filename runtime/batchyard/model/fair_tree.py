"""The Fair Tree ranking: all users of an account that has had less of its share come before its sibling's."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from batchyard.model.accounts import PARENT_SHARES, Association, Payer, Tree
from batchyard.model.usage import ROOT


@dataclass(slots=True, eq=False)
class Standing:
    row: Association
    usage: float = 0
    shares: float = 0
    """Its part of the shares of itself and its siblings."""
    effective_usage: float = 0
    """Its part of their usage."""
    level: float = math.inf
    """The one over the other."""
    factor: float = 0
    """A user's rank, over the number of users."""
    rivals: list["Standing"] = field(default_factory=list)
    """Those that divide an account's share, to which one with Fairshare=parent passes its own."""


def rank(rows: Iterable[Association], usage: Mapping[Payer, float]) -> dict[Payer, Standing]:
    """In the order of the tree. What was used by a user who is not in `rows` still counts for the account."""
    rows = sorted(rows, key=lambda row: (row.user, bool(row.partition), row.id))
    members: dict[str, list[Standing]] = {}
    for row in rows:
        members.setdefault(row.account, []).append(Standing(row))
    tree = Tree(rows)
    found = {each.row.payer: each for account in tree.walk() for each in members[account]}
    accounts = {account: each for (account, user, _), each in found.items() if not user}
    root = accounts[ROOT]
    for payer, used in usage.items():
        (found.get(payer) or accounts.get(payer[0], root)).usage += used
    parents = {child: accounts[parent] for parent, children in tree.children.items() for child in children}
    beneath = [
        (each, accounts[account] if user else parents[account])
        for (account, user, _), each in found.items()
        if each is not root
    ]
    for each, parent in reversed(beneath):
        parent.usage += each.usage
    dividers: dict[Standing, Standing] = {}
    for each, parent in beneath:
        divider = dividers.get(parent, parent)
        if each.row.shares == PARENT_SHARES and not each.row.user:
            dividers[each] = divider
        else:
            divider.rivals.append(each)
    root.effective_usage = 1
    for each in found.values():
        _compare(each)
    for each, divider in dividers.items():
        each.shares, each.effective_usage = divider.shares, each.usage and each.usage / divider.usage
    _number(root, sum(bool(row.user) for row in rows))
    return found


def _compare(account: Standing) -> None:
    issued = sum(each.row.shares for each in account.rivals if each.row.shares != PARENT_SHARES)
    for each in account.rivals:
        each.effective_usage = each.usage and each.usage / account.usage
        if each.row.shares == PARENT_SHARES:
            each.shares = account.shares
        else:
            each.shares = each.row.shares and each.row.shares / issued
            if each.effective_usage or not each.shares:
                each.level = each.shares and each.shares / each.effective_usage


def _ties(rivals: Iterable[Standing]) -> Iterator[list[Standing]]:
    ordered = sorted(rivals, key=lambda each: -each.level)
    return (list(tie) for _, tie in groupby(ordered, key=lambda each: each.level))


def _number(root: Standing, users: int) -> None:
    """Tied accounts are ranked as one, and a user tied with them shares the rank of their best."""
    left = place = users
    path, descended = [_ties(root.rivals)], False
    while path:
        tie = next(path[-1], None)
        if tie is None:
            path.pop()
            descended = False
            continue
        place = place if descended else left
        for each in tie:
            if each.row.user:
                each.factor, left = place / users, left - 1
        path.append(_ties(rival for each in tie for rival in each.rivals))
        descended = True
