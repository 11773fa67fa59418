"""Random histories across clock changes, against a count of every second."""

import tempfile
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import accumulate, groupby, pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from batchyard.model.usage import NEVER, Charges, ClusterUse, Event, Reservation, Run, amounts
from batchyard.rollup import periods
from batchyard.rollup.cluster import hold
from batchyard.store.usage import schema
from batchyard.store.usage.database import Databases
from tests.accounting.fixture import flat, stored_figures, totals

CHANGES = {
    "Europe/Berlin": "2021-10-30T12:00",
    "Europe/London": "2024-03-30T12:00",
    "Australia/Lord_Howe": "2023-09-30T00:00",
    "Pacific/Chatham": "2018-03-31T00:00",
    "America/Havana": "2020-10-31T00:00",  # midnight comes twice
    "America/St_Johns": "2009-10-31T00:00",  # from 00:01 back into the month before
    "Asia/Kathmandu": "1985-12-31T00:00",  # by a quarter of an hour
    "Pacific/Apia": "2011-12-29T00:00",  # a day is left out
}
"""A local time a little before a clock change that lies near the end of a month."""
LENGTH = 3 * 86400
CAPACITY = {"cpu": 40, "mem": 4000}
PAYERS = [("a", "ann", ""), ("a", "bob", ""), ("b", "bob", "")]

seconds = st.integers(0, LENGTH - 1) | st.integers(0, LENGTH // 1800 - 1).map(lambda halves: halves * 1800)


def sorted_times(count):
    return st.lists(seconds, min_size=count, max_size=count).map(sorted)


@st.composite
def histories(draw, origin):
    runs = []
    for number in range(draw(st.integers(1, 8))):
        eligible, start, pause, resume, end = (origin + time for time in draw(sorted_times(5)))
        account, user, _ = draw(st.sampled_from(PAYERS))
        cpus, ran, ended = draw(st.integers(1, 16)), draw(st.integers(0, 5)) > 0, draw(st.integers(0, 3)) > 0
        tres = f"cpu={cpus},energy={draw(st.integers(1, 10**12)) * ended},mem={cpus * 50}"
        runs.append(
            Run(
                number, number, str(number), "", user, 0, 0, account, draw(st.sampled_from(["", "key"])), "",
                "", "", "", eligible, eligible, start * ran, end * ended, 0, "n9", tres * ran, "", cpus,
                reservation=draw(st.integers(0, 1)),
                suspensions=((pause, resume),) * ran * draw(st.integers(0, 1)),
            )
        )  # fmt: skip
    grown = origin + draw(seconds)
    down, booked = ([origin + time for time in draw(sorted_times(2))] for _ in "ab")
    events = [
        Event("capacity", "", origin, grown, "cpu=20,mem=2000"),
        Event("capacity", "", grown, 0, "cpu=40,mem=4000"),
        Event("down", "n1", *down, "cpu=10,mem=1000"),
    ]
    nodes, flags = draw(st.sampled_from(["n[1-2]", "n2"])), draw(st.sampled_from([0, 0x40]))
    return runs, events, [Reservation(1, "r", *booked, nodes, "cpu=16", flags, tuple(PAYERS))]


def local_periods(zone, origin):
    """The starts of hours, days and months, from the clock's reading in each minute."""
    readings = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in range(origin, origin + LENGTH, 60)]
    dates = list(accumulate((reading.date() for reading in readings), max))
    labels = [(r.date(), r.hour, r.utcoffset()) for r in readings], dates, [date.month for date in dates]
    return [
        [origin + 60 * minute for minute in accumulate((len(list(g)) for _, g in groupby(each)), initial=0)]
        for each in labels
    ]


def recount(runs, events, booking, since, until):
    """The rules, as docs/accounting.md has them, for one hour."""
    clock, figures = np.arange(since, until), Counter()

    def during(start, end):
        return (start <= clock) & (clock < (end or NEVER))

    booked, wanted, cluster = during(booking.started, booking.ended), 0, {}
    for tres in CAPACITY:
        capacity = sum(amounts(e.tres)[tres] * during(e.started, e.ended) for e in events[:2])
        down = amounts(events[2].tres)[tres] * during(events[2].started, events[2].ended)
        held = (booked * (16 - down * ("1" in booking.nodes))).sum() if tres == "cpu" else 0
        allocated, used = held * (not booking.ignores_jobs), 0
        for run in runs:
            if tres == "cpu" and not run.reservation:
                wanted += run.waiting_cpus * during(run.eligible, run.started or run.ended).sum()
            if run.started:
                wall = during(run.started, run.ended) * amounts(run.tres)[tres]
                charge = wall * ~during(*run.suspensions[0]) if run.suspensions and tres == "cpu" else wall
                inside = booked * bool(run.reservation and tres == "cpu")
                used += (wall * inside).sum()
                allocated += (charge if booking.ignores_jobs else charge * ~inside).sum()
                figures[("associations", run.account, run.user, ""), tres] += charge.sum()
                figures[("wckeys", run.wckey, run.user), tres] += charge.sum() * bool(run.wckey)
        for payer in PAYERS:
            figures[("associations", *payer), tres] += max(held - used, 0) // len(PAYERS)
        allocated = min(allocated, capacity.sum())
        down = min(down.sum(), capacity.sum() - allocated)
        free, demand = capacity.sum() - allocated - down, wanted * (tres == "cpu")
        planned = min(free, demand)
        use = capacity[-1], allocated, down, 0, free - planned, planned, demand - planned
        cluster["cluster", tres] = ClusterUse(*map(int, use))
    return dict(+figures) | cluster


def as_known(fact, now):
    """The record as its source had it then."""
    if not isinstance(fact, Run):
        return replace(fact, ended=fact.ended * (fact.ended <= now)) if fact.started <= now else None
    started, ended = (time * (time <= now) for time in (fact.started, fact.ended))
    tres = fact.tres if ended else ",".join(item for item in fact.tres.split(",") if "energy" not in item)
    pauses = tuple((start, end * (end <= now)) for start, end in fact.suspensions if start <= now)
    known = replace(fact, started=started, ended=ended, tres=tres * bool(started), suspensions=pauses)
    return known if fact.submitted <= now else None


def roll(url, zone, history, passes):
    """Each pass is when it is made, and how old its news is."""
    with closing(Databases(url)) as databases:
        engine = databases.prepare()
        for now, lag in passes:
            with hold(engine, "peer", "slurmdbd") as cluster:
                periods.change_zone(cluster, zone)
                for table, facts in zip(
                    (schema.runs, schema.events, schema.reservations), history, strict=True
                ):
                    known = {
                        (n, 0): fact for n, each in enumerate(facts) if (fact := as_known(each, now - lag))
                    }
                    stored = cluster.select(table)
                    cluster.put(table, known, stored)
                    cluster.remove(table, cluster.missing(table, stored, known))
                cluster.state.read_at = now
                periods.roll(cluster)


def add_up(parts):
    total = {}
    for part in parts:
        for key, value in part.items():
            total[key] = total[key] + value if key in total else value
    return total


@pytest.mark.parametrize("zone", CHANGES)
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_hours_equal_a_recount_and_add_up_however_they_were_rolled(zone, data):
    origin = int(datetime.fromisoformat(CHANGES[zone]).replace(hour=0, tzinfo=ZoneInfo(zone)).timestamp())
    runs, events, [booking] = history = data.draw(histories(origin))
    early = [(origin + time, data.draw(st.sampled_from([0, 0, 5000]))) for time in data.draw(sorted_times(4))]
    hours, days, months = local_periods(zone, origin)
    with tempfile.TemporaryDirectory() as folder:
        once, bit_by_bit = (f"sqlite:///{folder}/{name}.db" for name in "ab")
        roll(once, zone, history, [(origin + LENGTH, 0)])
        roll(bit_by_bit, zone, history, [*early, (origin + LENGTH, 0)])
        stored = {period: stored_figures(once, period) for period in ("hour", "day", "month")}
        assert {period: stored_figures(bit_by_bit, period) for period in stored} == stored
        assert totals(bit_by_bit) == (whole := totals(once))

    assert list(stored["hour"]) == hours[:-1]
    for since, until in pairwise(hours):
        expected = recount(runs, events, booking, since, until)
        del expected["cluster", "mem"]
        assert {key: value for key, value in stored["hour"][since].items() if key[1] != "energy"} == expected
    memory = (recount(runs, events, booking, *hour)["cluster", "mem"] for hour in pairwise(hours))
    assert whole["cluster", "mem"] == sum(memory, ClusterUse())
    joules = sum(amounts(run.tres).get("energy", 0) for run in runs)
    assert whole.get(("cluster", "energy"), ClusterUse()).allocated == joules
    assert list(stored["day"]) == days[:-1]
    for coarse, fine, edges in ("day", "hour", days), ("month", "day", months):
        for figures, (since, until) in zip(stored[coarse].values(), pairwise(edges), strict=True):
            assert figures == add_up(part for start, part in stored[fine].items() if since <= start < until)


def hour_of(tmp_path, runs, events):
    origin = 1735689600
    capacity = [Event("capacity", "", 0, 0, "cpu=20")]
    events = [
        replace(e, started=origin + e.started, ended=e.ended and origin + e.ended) for e in capacity + events
    ]
    runs = [
        Run(1, 1, "1", "", "ann", 0, 0, "a", "", "", "", "", "", *[origin] * 3, origin + end, 0,
            nodes, "cpu=4", "", 4)
        for nodes, end in runs
    ]  # fmt: skip
    roll(url := f"sqlite:///{tmp_path}/usage.db", "UTC", (runs, events, []), [(origin + 3600, 0)])
    return totals(url)["cluster", "cpu"]


def test_a_draining_node_is_down_once_its_jobs_have_ended(tmp_path):
    use = hour_of(tmp_path, [("n[1-2]", 1000), ("n2", 3000)], [Event("drain", "n1", 500, 0, "cpu=10")])
    assert (use.allocated, use.down) == (16000, 26000)


def test_a_node_that_is_powered_down_is_planned_down(tmp_path):
    use = hour_of(tmp_path, [], [Event("planned", "n1", 600, 1200, "cpu=10")])
    assert (use.planned_down, use.down, use.idle) == (6000, 0, 66000)


def test_periods_with_different_tres_add_up():
    total = Charges(["cpu", "mem"], wckeys={("k", "ann"): [1, 2]})
    total.add(Charges(["cpu", "gres/gpu"], wckeys={("k", "ann"): [10, 3]}))
    whose = ("wckeys", "k", "ann")
    assert flat(total) == {(whose, "cpu"): 11, (whose, "mem"): 2, (whose, "gres/gpu"): 3}
