"""Policies side by side, as a table and as a page."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean

from batchyard.pages import charts
from batchyard.pages.tables import Cell, Table
from batchyard.simulation.replay import Schedule
from batchyard.simulation.swf import Outcome

_SHORTEST_RUN = 10
_HOUR = 3600
_RUN_CLASSES = {"Under 1 min": 0, "1 to 10 min": 60, "10 min to 1 h": 600, "1 to 10 h": 3600, "Longer": 36000}
_SHARES = [*range(99), *(99 + tenth / 10 for tenth in range(11))]


def mean_slowdown(outcomes: Sequence[Outcome]) -> float:
    """Bounded, so that jobs of a second or two do not decide it."""
    return fmean(max(1, (each.wait + each.run) / max(each.run, _SHORTEST_RUN)) for each in outcomes)


def _waits(schedule: Schedule, percentiles: Sequence[float]) -> list[float]:
    """In hours."""
    waits = sorted(each.wait for each in schedule.outcomes)
    return [round(waits[round(percent / 100 * (len(waits) - 1))] / _HOUR, 2) for percent in percentiles]


def _utilisation(schedule: Schedule) -> float:
    outcomes = schedule.outcomes
    span = max(each.ended for each in outcomes) - min(each.job.submitted for each in outcomes)
    return 100 * sum(each.run * each.job.cpus for each in outcomes) / (span * schedule.cpus)


def table(schedules: Mapping[str, Schedule]) -> Table:
    header = ("Policy", "Jobs", "Slowdown", "Mean wait h", "95% wait h", "Longest wait h", "Utilisation %")
    rows: list[list[Cell]] = [
        [
            policy,
            len(schedule.outcomes),
            round(mean_slowdown(schedule.outcomes), 1),
            round(fmean(each.wait for each in schedule.outcomes) / _HOUR, 2),
            *_waits(schedule, (95, 100)),
            round(_utilisation(schedule), 1),
        ]
        for policy, schedule in schedules.items()
    ]
    return Table(header, rows)


def _wait_by_run_time(schedule: Schedule) -> list[float | None]:
    bounds = list(_RUN_CLASSES.values())
    classes: list[list[int]] = [[] for _ in bounds]
    for each in schedule.outcomes:
        classes[bisect_right(bounds, each.run) - 1].append(each.wait)
    return [round(fmean(waits) / _HOUR, 2) if waits else None for waits in classes]


def page(title: str, schedules: Mapping[str, Schedule], notes: Sequence[str]) -> str:
    from batchyard.pages.frame import Panel, render

    summary = table(schedules)
    curves, bars = [], []
    for (policy, schedule), colour in zip(schedules.items(), cycle(charts.PALETTE)):
        style = {"name": charts.plain(policy), "marker": {"color": colour}}
        curves.append(style | {"type": "scatter", "x": _SHARES, "y": _waits(schedule, _SHARES)})
        bars.append(style | {"type": "bar", "x": list(_RUN_CLASSES), "y": _wait_by_run_time(schedule)})
    policies = summary.column("Policy")
    panels = [
        Panel("Policies", "; ".join(notes), table=summary),
        Panel(
            "Mean bounded slowdown",
            f"Time in the system over run time, which counts as at least {_SHORTEST_RUN} s. Lower is better.",
            charts.ranking(policies, summary.column("Slowdown"), "times"),
            wide=False,
        ),
        Panel(
            "Longest wait",
            "What the least lucky job paid.",
            charts.ranking(policies, summary.column("Longest wait h"), "hours", charts.ORANGE),
            wide=False,
        ),
        Panel("Mean wait, by run time", figure=charts.figure(bars, y="hours")),
        Panel("Waits", figure=charts.figure(curves, x="% of jobs", y="waited at most, in hours")),
    ]
    cpus = next(iter(schedules.values())).cpus
    return render(title, f"Replayed on {cpus:,} CPUs", (), panels)
