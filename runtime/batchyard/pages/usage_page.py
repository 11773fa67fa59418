"""The page of `batchyard report usage`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from batchyard.model.statements import WAIT_BOUNDS
from batchyard.model.units import counted
from batchyard.pages import charts
from batchyard.pages.frame import Panel, Tile, render
from batchyard.pages.tables import Table
from batchyard.pages.usage_tables import STATES, UsageReport

_TOP = 10
_STATE_COLOURS = (charts.BLUE, "#9dbce6", "rgba(141,150,163,0.22)", charts.ORANGE, charts.RED)
_SPANS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_HOVER_DATES = {
    "hour": "%a %-d %b, %H:%M",
    "day": "%a %-d %b %Y",
    "week": "Week from %-d %b %Y",
    "month": "%B %Y",
}


def _span(seconds: int | None) -> str:
    name, length = next((span for span in _SPANS if (seconds or 0) >= span[1]), _SPANS[-1])
    return "" if seconds is None else f"{round(seconds / length, 1):g} {name}"


def _amount(value: float) -> float:
    """To three figures, or whole."""
    return round(value) if value >= 100 or not value else float(f"{value:.3g}")


def _tiles(report: UsageReport) -> Iterator[Tile]:
    totals, tables = report.totals, report.tables
    if (allocated := totals["cpu_allocated_percent"]) is not None:
        down = totals["cpu_down_percent"] + totals["cpu_planned_down_percent"]
        yield Tile(
            "CPU utilisation",
            f"{allocated:.1f}%",
            f"{down:.1f}% of the time was lost to outages" if down else "",
        )
    users, accounts = len(tables["users"].rows), len(tables["accounts"].rows)
    yield Tile(
        "CPU hours",
        f"{_amount(totals['cpu_hours']):,}",
        f"{counted(users, 'user')} in {counted(accounts, 'account')}",
    )
    share = totals["gpu_allocated_percent"]
    if totals["gpu_hours"] or share is not None:
        note = "" if share is None else f"{share:.1f}% of the GPUs' time"
        yield Tile("GPU hours", f"{_amount(totals['gpu_hours']):,}", note)
    yield Tile("Jobs started", f"{totals['jobs_started']:,}")
    if totals["jobs_started"]:
        note = f"9 in 10 within {_span(totals['p90_wait_seconds'])}"
        yield Tile("Median wait", _span(totals["median_wait_seconds"]), note)


def _over_time(report: UsageReport, traces: Sequence[dict[str, Any]], y: str, **layout: Any) -> charts.Figure:
    # Without their offsets, so that the times stay those of the report's zone.
    times = [str(start)[:19] for start in report.tables["periods"].column("start")]
    axis: dict[str, Any] = {"type": "date", "hoverformat": _HOVER_DATES[report.step]}
    if len(times) < 8:
        axis |= {"tickvals": times, "tickformat": _HOVER_DATES[report.step]}
    traces = [{"type": "bar", "x": times} | trace for trace in traces]
    return charts.figure(traces, y=y, xaxis=axis, bargap=0.12, **layout)


def _hours(report: UsageReport, kind: str, colour: str) -> Panel:
    name = f"{kind.upper()} hours"
    hours = [_amount(value) for value in report.tables["periods"].column(f"{kind}_hours")]
    figure = _over_time(
        report, [{"name": name, "y": hours, "marker": {"color": colour}}], name, yaxis={"tickformat": ","}
    )
    return Panel(name, f"Charged in each {report.step}.", figure)


def _utilisation(report: UsageReport) -> Panel:
    periods, names = report.tables["periods"], [state.replace("_", " ").capitalize() for state in STATES]
    shares = [periods.column(f"cpu_{state}_percent") for state in STATES]
    traces = [
        {"name": name, "y": values, "marker": {"color": colour, "line": {"width": 0}}}
        for name, values, colour in zip(names, shares, _STATE_COLOURS, strict=True)
    ]
    figure = _over_time(report, traces, "", barmode="stack", yaxis={"range": [0, 100], "ticksuffix": "%"})
    starts = [_date(start) for start in periods.column("start")]
    table = Table(["From", *(f"{name} %" for name in names)], list(zip(starts, *shares, strict=True)))
    note = f"How the CPUs' time was spent in each {report.step}. Planned is idle while jobs were waiting."
    return Panel("Utilisation", note, figure, table)


def _top(report: UsageReport, kind: str, colour: str) -> Iterator[Panel]:
    unit = f"{kind.upper()} hours"
    for name in "accounts", "users":
        table = report.tables[name]
        pairs = zip(table.column(name[:-1]), table.column(f"{kind}_hours"), strict=True)
        ranked = sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])
        top = ranked[:_TOP]
        if top:
            share = 100 * sum(hours for _, hours in top) / report.totals[f"{kind}_hours"]
            note = f"The first {_TOP} of {len(ranked):,}, with {share:.0f}% of all." if ranked != top else ""
            figure = charts.ranking(
                [who for who, _ in top], [_amount(hours) for _, hours in top], unit, colour
            )
            yield Panel(f"Top {name} by {unit}", note, figure, wide=False)


def _waits(report: UsageReport) -> Iterator[Panel]:
    periods = report.tables["periods"]
    traces = []
    for name, field, colour in ("Median", "median", charts.PURPLE), ("90th percentile", "p90", charts.GREY):
        waits = periods.column(f"{field}_wait_seconds")
        traces.append({
            "type": "scatter", "mode": "lines+markers", "name": name, "line": {"color": colour, "width": 1.5},
            "marker": {"size": 4}, "y": [None if wait is None else max(wait, 1) for wait in waits],
            "text": [_span(wait) for wait in waits], "hovertemplate": "%{text}",
        })  # fmt: skip
    ticks = [1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400]
    axis = {"type": "log", "tickvals": ticks, "ticktext": [_span(tick) for tick in ticks]}
    figure = _over_time(report, traces, "", yaxis=axis)
    yield Panel(
        "Waits", f"From being eligible to starting, by the {report.step} of the start.", figure, wide=False
    )

    bounds = [_span(bound) for bound in WAIT_BOUNDS]
    names = [
        f"under {bounds[0]}",
        *(f"{low} to {high}" for low, high in pairwise(bounds)),
        f"{bounds[-1]} or more",
    ]
    figure = charts.ranking(names, report.tables["waits"].column("jobs"), "jobs", charts.PURPLE)
    yield Panel("Jobs by their wait", "Each attempt of a requeued job counts.", figure, wide=False)

    rows = [[*row.values()] for row in report.tables["partitions"].records()]
    header = ("Partition", "Median", "90th percentile", "Longest", "Jobs started")
    yield Panel(
        "Waits by partition", table=Table(header, [[row[0], *map(_span, row[2:]), row[1]] for row in rows])
    )


def _panels(report: UsageReport) -> Iterator[Panel]:
    totals, charged = report.totals, report.tables["associations"].records()
    known = totals["cpu_allocated_percent"] is not None
    if known:
        yield _utilisation(report)
    if not charged:
        yield Panel("No usage", "No job ran in this period. --start and --end choose another.")
        return
    if not known:
        yield _hours(report, "cpu", charts.BLUE)
    yield from _top(report, "cpu", charts.BLUE)
    if totals["gpu_hours"]:
        yield _hours(report, "gpu", charts.GREEN)
        yield from _top(report, "gpu", charts.GREEN)
    if totals["jobs_started"]:
        yield from _waits(report)
    rows = [
        [row["account"], row["user"], _amount(row["cpu_hours"]), _amount(row["gpu_hours"])] for row in charged
    ]
    note = "What each was charged itself, without the accounts beneath it."
    yield Panel("Accounts and users", note, table=Table(("Account", "User", "CPU hours", "GPU hours"), rows))


def _date(moment: str) -> str:
    return moment[:16].replace("T", " ")


def usage_page(report: UsageReport) -> str:
    subtitle = f"{_date(report.start)} to {_date(report.end)} (UTC{report.end[19:]})"
    return render(f"Usage of {report.cluster}", subtitle, list(_tiles(report)), list(_panels(report)))
