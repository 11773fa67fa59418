"""A cluster's usage as tables, which the page, CSV and JSON all show."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from batchyard.model.statements import WAIT_BOUNDS, Statement, Waits
from batchyard.model.usage import Charges, ClusterUse
from batchyard.pages.tables import Cell, Table

STATES = ("allocated", "planned", "idle", "planned_down", "down")
_GPU = "gres/gpu"
_HOURS = ("cpu_hours", "gpu_hours")
_WAITS = ("jobs_started", "median_wait_seconds", "p90_wait_seconds", "longest_wait_seconds")
_MEASURES = (*_HOURS, *(f"cpu_{state}_percent" for state in STATES), "gpu_allocated_percent", *_WAITS)


@dataclass(frozen=True)
class UsageReport:
    cluster: str
    start: str
    end: str
    step: str
    """`hour`, `day`, `week` or `month`."""
    totals: dict[str, Any]
    tables: dict[str, Table]

    def document(self) -> dict[str, object]:
        tables = {name: table.records() for name, table in self.tables.items()}
        return vars(self) | {"tables": tables}


def _hours(seconds: int) -> float:
    return round(seconds / 3600, 4)


def _share(use: ClusterUse | None, state: str) -> float | None:
    return round(100 * getattr(use, state) / use.reported, 2) if use and use.reported else None


def _charged(charges: Charges, whose: Callable[[str, str], tuple[str, ...]]) -> list[list[Cell]]:
    """The most CPU hours first."""
    cpus, gpus = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for (account, user, _), row in charges.associations.items():
        used, key = dict(zip(charges.tres, row, strict=True)), whose(account, user)
        cpus[key] += used.get("cpu", 0)
        gpus[key] += used.get(_GPU, 0)
    keys = sorted(cpus, key=lambda key: (-cpus[key], key))
    return [[*key, _hours(cpus[key]), _hours(gpus[key])] for key in keys]


def _waited(waits: Waits) -> list[Cell]:
    return [waits.jobs, waits.median, waits.ninetieth, waits.longest]


def _measures(charges: Charges, waits: Waits) -> list[Cell]:
    hours = next(iter(_charged(charges, lambda account, user: ())), [0.0, 0.0])
    shares = [_share(charges.cluster.get("cpu"), state) for state in STATES]
    return [*hours, *shares, _share(charges.cluster.get(_GPU), "allocated"), *_waited(waits)]


def _sum(parts: Iterable[Charges]) -> Charges:
    total = Charges()
    for part in parts:
        total.add(part)
    return total


def tabulate(statement: Statement, edges: Sequence[str], step: str) -> UsageReport:
    whole, waits = _sum(statement.charges), statement.waits
    periods = [
        [*ends, *_measures(charges, waited)]
        for ends, charges, waited in zip(pairwise(edges), statement.charges, waits.periods, strict=True)
    ]
    users = [row for row in _charged(whole, lambda account, user: (user,)) if row[0]]
    tables = {
        "associations": Table(("account", "user", *_HOURS), _charged(whole, lambda *key: key)),
        "accounts": Table(("account", *_HOURS), _charged(whole, lambda account, user: (account,))),
        "users": Table(("user", *_HOURS), users),
        "periods": Table(("start", "end", *_MEASURES), periods),
        "partitions": Table(
            ("partition", *_WAITS), [[name, *_waited(each)] for name, each in waits.partitions.items()]
        ),
        "waits": Table(
            ("under_seconds", "jobs"), list(zip((*WAIT_BOUNDS, None), waits.histogram, strict=True))
        ),
    }
    totals = dict(zip(_MEASURES, _measures(whole, waits.overall), strict=True))
    return UsageReport(statement.cluster, edges[0], edges[-1], step, totals, tables)
