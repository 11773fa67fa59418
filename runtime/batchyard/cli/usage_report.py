"""`batchyard report usage`, from a running cluster or from BATCHYARD_DATABASE."""

import argparse
import json
import os
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path

from batchyard.cli.errors import LaunchError
from batchyard.cli.reports import deliver
from batchyard.gateway import api_discovery, typed
from batchyard.model.statements import MAX_PERIODS, Statement, StatementQuery
from batchyard.pages.usage_tables import tabulate
from batchyard.slurm.times import Clock, parse_time
from batchyard.transport.requests import GetStatements

_HOUR, _DAY = 3600, 86400
_DEFAULT_DAYS = 30
_STEPS: dict[str, tuple[int, Callable[[date], bool]]] = {
    "day": (120, lambda day: True),
    "week": (800, lambda day: day.weekday() == 0),
    "month": (28 * (MAX_PERIODS - 2), lambda day: day.day == 1),
}
"""The longest report that has it, in days, and the days on which it begins."""


def _from_database(url: str, query: StatementQuery) -> list[Statement]:
    from contextlib import closing

    from batchyard.store.database import StoreError, UnusableStore
    from batchyard.store.usage.book import open_book
    from batchyard.store.usage.database import Databases
    from batchyard.store.usage.statements import statements

    try:
        with closing(Databases(url)) as databases, open_book(databases) as book:
            return statements(book, query)
    except (StoreError, UnusableStore) as error:
        raise LaunchError(str(error)) from None


def _source(folder: str | None) -> Callable[[StatementQuery], list[Statement]]:
    if not folder and (url := os.environ.get("BATCHYARD_DATABASE")):
        return partial(_from_database, url)
    socket = Path(folder or api_discovery.find_folder(), api_discovery.SOCKET)
    if not socket.exists():
        raise LaunchError(f"no cluster is up in {socket.parent.parent}, and BATCHYARD_DATABASE is not in use")
    return lambda query: typed.call(socket, GetStatements(query))


def _moment(text: str) -> int:
    try:
        return parse_time(text, os.environ, past=True)
    except ValueError as error:
        raise LaunchError(str(error)) from None


def _period(options: argparse.Namespace, known: Statement, clock: Clock) -> tuple[int, int]:
    """Widened to whole hours, by which usage is kept."""
    end = _moment(options.end) if options.end else known.last or clock.now
    month_before = clock.local(max(end - _DEFAULT_DAYS * _DAY, 0)).replace(hour=0, minute=0, second=0)
    start = int(month_before.timestamp())
    start = _moment(options.start) if options.start else max(start, known.first * (known.first <= end), 0)
    if start > end or (start == end and options.start):
        raise LaunchError(f"the start, {clock(start)}, is not before the end, {clock(end)}")
    return clock.hour(start), clock.hour(max(end - 1, start)) + _HOUR


def _edges(start: int, end: int, clock: Clock) -> tuple[list[int], str]:
    if end - start <= 4 * _DAY:
        return [*range(start, end, _HOUR), end], "hour"
    first, days = clock.local(start), (end - start) // _DAY
    for step, (longest, begins) in _STEPS.items():
        if days <= longest:
            dates = filter(begins, (first.date() + timedelta(count) for count in range(1, days + 3)))
            midnights = (int(datetime.combine(day, time(), first.tzinfo).timestamp()) for day in dates)
            return [start, *(moment for moment in midnights if start < moment < end), end], step
    raise LaunchError(f"a report may cover at most {longest // 366} years")


def write_report(options: argparse.Namespace) -> None:
    suffix = Path(options.output or "").suffix.lower()
    form = options.format or (
        "csv" if options.table else {".csv": "csv", ".json": "json"}.get(suffix, "html")
    )
    if options.table and form != "csv":
        raise LaunchError("--table is for CSV; the page and JSON have every table")
    ask, clock = _source(options.dir), Clock(os.environ | {"SLURM_TIME_FORMAT": ""})
    found = ask(StatementQuery((options.cluster,) if options.cluster else ()))
    if len(found) != 1:
        names = ", ".join(statement.cluster for statement in ask(StatementQuery(("all",))))
        advice = f"--cluster must be one of {names}" if names else "there is no usage; see `batchyard rollup`"
        raise LaunchError(advice)
    edges, step = _edges(*_period(options, found[0], clock), clock)
    [statement] = ask(StatementQuery((found[0].cluster,), tuple(edges), waits=True))
    moments = (clock.local(edge) for edge in edges)
    report = tabulate(statement, [each.astimezone(each.tzinfo).isoformat() for each in moments], step)
    if form == "csv":
        deliver(report.tables[options.table or "associations"].csv(), options.output or "-")
    elif form == "json":
        deliver(json.dumps(report.document(), indent=2) + "\n", options.output or "-")
    else:
        from batchyard.pages.usage_page import usage_page

        deliver(usage_page(report), options.output or "usage.html")
