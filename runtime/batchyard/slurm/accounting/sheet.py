"""What every sreport report starts from: its period, clusters, resources and unit."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from batchyard.model.statements import Statement, StatementQuery
from batchyard.slurm.accounting.layout import Column, Layout, Row
from batchyard.slurm.accounting.listings import tres_ids
from batchyard.slurm.accounting.terms import Terms, moment
from batchyard.slurm.control.words import keyword
from batchyard.slurm.reports.table import emit
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.times import Clock
from batchyard.transport.requests import GetStatements

_HOUR = 3600
_PERCENT = "Percentage of Total"
_UNITS = {
    "secp|er": ("Seconds", 1, True),
    "minp|er": ("Minutes", 60, True),
    "hourp|er": ("Hours", _HOUR, True),
    "s|econds": ("Seconds", 1, False),
    "m|inutes": ("Minutes", 60, False),
    "h|ours": ("Hours", _HOUR, False),
    "p|ercent": ("", 0, True),
}
_PERCENT_WIDTH = 9


class Unit:
    def __init__(self, text: str) -> None:
        found = next((unit for spelling, unit in _UNITS.items() if keyword(text, [spelling])), None)
        if found is None:
            raise CommandError(f"unknown time format {text}")
        name, self.seconds, self.percent = found
        self.name = "/".join(filter(None, (name, _PERCENT * self.percent)))
        self.both = bool(self.seconds and self.percent)

    def __call__(self, amount: int, total: int) -> str:
        if not self.seconds:
            return percentage(amount, total)
        text = str(amount) if self.seconds == 1 else f"{amount / self.seconds:.0f}"
        return f"{text}({percentage(amount, total)})" if self.percent else text

    def width(self, amounts: Iterable[int], least: int = 8) -> int:
        """Slurm goes by the seconds, whatever the unit."""
        return max(len(str(max(amounts, default=0))), least) + _PERCENT_WIDTH * self.both


def percentage(amount: int, total: int) -> str:
    return f"{100 * amount / total if total else 0:.2f}%"


class Sheet:
    def __init__(self, session: Session, found: Sequence[tuple[str, str]], terms: Terms) -> None:
        options = dict(found)
        self.session, self.terms = session, terms
        self.layout = Layout("sreport", found)
        self.unit = Unit(options.get("time", "minutes"))
        self.clock = Clock(session.environment)
        self.asked_tres = [name for name in options.get("tres", "").lower().split(",") if name]
        self.since, self.until = self._period()
        everywhere = "all_clusters" in options or "all_clusters" in terms
        named = terms.list("clusters") or tuple(filter(None, options.get("cluster", "").split(",")))
        self._clusters = ("all",) if everywhere else named
        self.full_names: dict[str, str] = {}

    def _period(self) -> tuple[int, int]:
        """Both ends go to the nearest hour, unless that would leave out the present."""
        clock, terms, midnight = self.clock, self.terms, self.clock.midnight()
        yesterday = clock.local(midnight - _HOUR).replace(hour=0, minute=0, second=0)
        start = moment(self.session, terms.text("start")) if "start" in terms else int(yesterday.timestamp())
        end = midnight if start < midnight else clock.now
        end = moment(self.session, terms.text("end")) if "end" in terms else end
        since = clock.hour(start + _HOUR // 2 + 30)
        if start <= clock.now < since:
            since = clock.hour(clock.now)
        until = clock.hour(end + _HOUR // 2 + 30)
        if until <= clock.now <= end:
            until = clock.hour(clock.now) + _HOUR
        return since, max(until, since + _HOUR)

    async def fetch(self, **wanted: Any) -> list[Statement]:
        query = StatementQuery(self._clusters, (self.since, self.until), **wanted)
        statements = await self.session.call(GetStatements(query))
        if not statements and not self._clusters:
            raise CommandError("sreport: error: the database has no usage; `batchyard rollup` puts it there")
        return statements

    def tres(self, statements: Sequence[Statement]) -> list[str]:
        """Those that were asked for, in the order of their ids."""
        known = dict.fromkeys(chain(*(sorted(ids, key=ids.__getitem__) for ids in map(tres_ids, statements))))
        known |= dict.fromkeys(
            name for each in statements for charges in each.charges for name in charges.tres
        )
        if "all" in self.asked_tres:
            return list(known)
        for name in self.asked_tres if statements else ():
            if name not in known:
                raise CommandError(
                    f"sreport: fatal: No valid TRES given: {name} is none of {', '.join(known)}"
                )
        return [name for name in known if name in (self.asked_tres or ["cpu"])]

    def columns(self, known: Mapping[str, Column[Row]], default: str) -> list[Column[Row]]:
        return self.layout.columns(known, self.terms.list("format") or default.split(","))

    async def look_up(self, users: Iterable[str]) -> None:
        names = list(set(users) - {""})
        self.full_names = dict(
            zip(names, await asyncio.gather(*map(self.session.full_name, names)), strict=True)
        )

    def usage_note(self, *, any_tres: bool = False) -> str:
        subject = "TRES " if any_tres or self.asked_tres else "CPU "
        return f"Usage reported in {subject * bool(self.unit.seconds)}{self.unit.name}"

    async def print(
        self,
        title: str,
        notes: Sequence[str],
        columns: Sequence[Column[Row]],
        rows: Iterable[Row],
        *,
        length: bool = True,
    ) -> None:
        period = f"{title} {self.clock(self.since or 1)} - {self.clock(self.until - 1)}"
        head = ["-" * 80, period + f" ({self.until - self.since} secs)" * length, *notes, "-" * 80]
        lines = [f"{line}\n" for line in head if self.layout.header]
        await emit(self.session, chain(lines, self.layout.lines(columns, rows)))
