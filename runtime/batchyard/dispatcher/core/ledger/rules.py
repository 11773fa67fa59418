"""Single limits, and which of them bind a job.

As in Slurm, the first to set a limit decides it: the partition's QOS, the job's, and then its associations.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from batchyard.dispatcher.core.ledger.tally import Holding, Tally
from batchyard.model import licenses, limit_reasons
from batchyard.model.accounts import Association, Payer
from batchyard.model.job import Reason
from batchyard.model.lineage import effective
from batchyard.model.qos import WALL, Limits, Qos


class Kind(Enum):
    SUBMITTED = auto()
    RUNNING = auto()
    HELD = auto()
    COMMITTED = auto()
    BUDGET = auto()
    """All those above are shared among jobs."""
    SIZE = auto()
    SIZE_ON_NODE = auto()
    MINUTES = auto()
    LEAST = auto()


_KINDS = {
    "grp_submit_jobs": Kind.SUBMITTED,
    "max_submit_jobs_per_account": Kind.SUBMITTED,
    "max_submit_jobs": Kind.SUBMITTED,
    "grp_jobs": Kind.RUNNING,
    "max_jobs_per_account": Kind.RUNNING,
    "max_jobs": Kind.RUNNING,
    "max_tres_per_account": Kind.HELD,
    "max_tres_per_user": Kind.HELD,
    "grp_tres": Kind.HELD,
    "max_tres_mins": Kind.MINUTES,
    "grp_tres_mins": Kind.BUDGET,
    "grp_tres_run_mins": Kind.COMMITTED,
    "max_wall": Kind.MINUTES,
    "grp_wall": Kind.BUDGET,
    "max_tres": Kind.SIZE,
    "max_tres_per_node": Kind.SIZE_ON_NODE,
    "min_tres": Kind.LEAST,
}
SHARED = (Kind.RUNNING, Kind.HELD, Kind.COMMITTED, Kind.BUDGET)
TIMED = (Kind.COMMITTED, Kind.BUDGET, Kind.MINUTES)
NO_LIMITS = Limits()


class Scope(NamedTuple):
    """Whose jobs a tally counts: those of an association, or of a QOS and perhaps an account or a user."""

    qos: str = ""
    account: str = ""
    user: str = ""
    partition: str = ""

    @classmethod
    def of(cls, row: Association) -> "Scope":
        return cls("", *row.payer)

    @property
    def payer(self) -> Payer:
        return self[1:]


EVERYBODY = Scope()


@dataclass(frozen=True, slots=True)
class Rule:
    kind: Kind
    tres: str
    most: int
    reason: Reason
    scope: Scope

    def need(self, holding: Holding, factor: float) -> float:
        """Of a job that is alone, in the limit's own unit."""
        amount = holding.amounts.get(self.tres, 0)
        if self.kind in TIMED:
            return amount * holding.minutes * (1 if self.kind is Kind.MINUTES else factor)
        if self.kind is Kind.SIZE_ON_NODE:
            return math.ceil(int(amount) / holding.amounts["node"])
        return int(amount) if self.tres else 1

    def in_use(self, tally: Tally, now: float, safe: bool) -> float:
        match self.kind:
            case Kind.SUBMITTED:
                return tally.submitted
            case Kind.RUNNING:
                return tally.running
            case Kind.HELD:
                return len(tally.nodes) if self.tres == "node" else tally.held[self.tres]
            case Kind.COMMITTED:
                return tally.committed(self.tres, now) / 60
            case Kind.BUDGET if tally.meter:
                used = tally.meter.read(now).get(self.tres, 0.0)
                return (used + safe * tally.committed(self.tres, now)) / 60
        return 0


def _set_in(limits: Limits) -> Iterator[tuple[str, str, int]]:
    for field in _KINDS if limits != NO_LIMITS else ():
        value = getattr(limits, field)
        if isinstance(value, dict):
            yield from ((field, name, most) for name, most in value.items())
        elif value is not None:
            yield field, WALL if field.endswith("wall") else "", value


def _rule(reasons: dict[str, dict[str, str]], field: str, tres: str, most: int, scope: Scope) -> Rule:
    return Rule(_KINDS[field], tres, most, Reason(reasons[field][tres.partition("/")[0]]), scope)


def binding(qualities: Sequence[Qos], line: Sequence[Association]) -> list[Rule]:
    account, user = line[0].account, line[0].user
    rules: list[Rule] = []
    decided: set[tuple[str, str]] = set()
    for qos in qualities:
        for field, tres, most in _set_in(qos.limits):
            if (field, tres) not in decided:
                decided.add((field, tres))
                by_account, by_user = field.endswith("account"), not field.startswith("grp")
                scope = Scope(qos.name, account * by_account, user * (by_user and not by_account))
                rules.append(_rule(limit_reasons.OF_QOS, field, tres, most, scope))
    for row in line:
        for field, tres, most in _set_in(row.limits):
            if (field, tres) not in decided and field in limit_reasons.OF_ASSOCIATIONS:
                shared = field.startswith("grp")
                scope = Scope.of(row if shared else line[0])
                rules.append(_rule(limit_reasons.OF_ASSOCIATIONS, field, tres, most, scope))
                if not shared:
                    decided.add((field, tres))
    return rules


def of_accrual(qos: Qos, line: Sequence[Association]) -> dict[Scope, int]:
    """How many pending jobs may gain age. A partition's QOS has no say in that."""
    own, row = qos.limits, line[0]
    limits = [
        (Scope(qos.name), own.grp_jobs_accrue),
        (Scope(qos.name, row.account), own.max_jobs_accrue_per_account),
        (Scope(qos.name, user=row.user), own.max_jobs_accrue),
    ]
    if own.grp_jobs_accrue is None:
        limits += [(Scope.of(each), each.limits.grp_jobs_accrue) for each in line]
    if own.max_jobs_accrue is None:
        limits.append((Scope.of(row), effective(line).limits.max_jobs_accrue))
    found: dict[Scope, int] = {}
    for scope, most in limits:
        if most is not None:
            found[scope] = min(most, found.get(scope, most))
    return found


def of_licenses(totals: dict[str, int]) -> list[Rule]:
    return [
        Rule(Kind.HELD, name, total, Reason.LICENSES, EVERYBODY)
        for name, total in licenses.as_tres(totals.items()).items()
    ]


def scopes(qualities: Sequence[Qos], line: Sequence[Association]) -> set[Scope]:
    """Where a job counts, which it does even under a limit that another overrides for it."""
    account, user = line[0].account, line[0].user
    found = {Scope.of(row) for row in line if row.limits != NO_LIMITS}
    if found:
        found.add(Scope.of(line[0]))
    for qos in qualities:
        if qos.limits != NO_LIMITS:
            found.update([Scope(qos.name), Scope(qos.name, account), Scope(qos.name, user=user)])
    return found
