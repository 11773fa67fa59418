"""`batchyard report usage`, with no cluster."""

import csv
import io
import json
from html.parser import HTMLParser

import pytest

from tests.accounting.fixture import batchyard

WHOLE = ("report", "usage", "--start=2025-10-01", "--end=2025-11-10")
MARKUP = "</script><img src=x onerror='alert(1)'>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.figures, self.cells = [], {}, []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, found := dict(attributes)))
        if "data-figure" in found:
            self.figures[found["aria-label"]] = json.loads(found["data-figure"])

    def handle_data(self, data):
        if self.tags and self.tags[-1][0] == "td":
            self.cells.append(data)


def test_json_has_slurms_totals_and_its_tables_add_up(recorded_url):
    report = json.loads(batchyard(recorded_url, *WHOLE, "--format=json").stdout)
    totals, tables = report["totals"], report["tables"]
    assert (report["start"], report["end"]) == ("2025-10-01T00:00:00+02:00", "2025-11-10T00:00:00+01:00")
    assert (totals["cpu_allocated_percent"], totals["gpu_allocated_percent"]) == (20.20, 10.23)
    assert (totals["cpu_hours"], totals["gpu_hours"]) == pytest.approx((228815677 / 3600, 1415740 / 3600))
    assert len(tables["periods"]) == 40
    for name in "periods", "accounts", "users", "associations":
        assert sum(row["cpu_hours"] for row in tables[name]) == pytest.approx(totals["cpu_hours"])
    assert totals["jobs_started"] == 298 == sum(row["jobs"] for row in tables["waits"])
    assert sum(row["jobs_started"] for row in tables["periods"]) == 298


@pytest.mark.parametrize(
    ("start", "end", "step", "count"),
    [
        ("2025-10-26", "2025-10-27", "hour", 25),
        ("2025-06-02", "2025-12-01", "week", 26),
        ("2023-01-01", "2026-01-01", "month", 36),
    ],
)
def test_the_step_suits_the_period(recorded_url, start, end, step, count):
    options = ("report", "usage", "-S", start, "-E", end, "--format=json")
    report = json.loads(batchyard(recorded_url, *options).stdout)
    assert (report["step"], len(report["tables"]["periods"])) == (step, count)


def test_a_database_that_is_not_there_is_not_reported_as_idle(tmp_path):
    for command in ("sreport", "cluster", "utilization"), ("report", "usage"):
        assert "no usage" in batchyard(f"sqlite:///{tmp_path}/typo.db", *command, code=1).stderr


def test_the_page_has_its_charts_and_fetches_nothing(recorded_url, tmp_path):
    batchyard(recorded_url, *WHOLE, "-o", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())
    assert {"Utilisation", "Top accounts by CPU hours", "GPU hours", "Waits"} <= set(page.figures)
    users = page.figures["Top users by CPU hours"]
    assert users["layout"]["yaxis"]["ticktext"][:2] == ["erin", "grace"]
    assert users["data"][0]["x"][:2] == [15660, 15625]
    assert {link for _, found in page.tags for link in (found.get("src"), found.get("href"))} == {
        None,
        "data:,",
    }


def test_users_text_stays_text_and_waits_are_measured(tmp_path):
    rows = ["JobID|User|Account|Partition|State|Submit|Eligible|Start|End|AllocTRES"]
    for job, (user, minute) in enumerate([("=1+1", "01"), (MARKUP, "02"), ("@x", "30")], start=1):
        times = f"2025-03-01T09:00:00|2025-03-01T10:00:00|2025-03-01T10:{minute}:00|2025-03-01T11:{minute}:00"
        rows.append(f"{job}|{user}|{user}|{user}|COMPLETED|{times}|cpu={job},node=1")
    (tmp_path / "dump").write_text("\n".join(rows) + "\n")
    url = f"sqlite:///{tmp_path}/usage.db"
    batchyard(url, "rollup", "--from-sacct", tmp_path / "dump", "--cluster=old")

    def table(name):
        return list(csv.reader(io.StringIO(batchyard(url, "report", "usage", f"--table={name}").stdout)))[1:]

    assert table("users") == [["'@x", "3.0", "0.0"], [MARKUP, "2.0", "0.0"], ["'=1+1", "1.0", "0.0"]]
    assert [row[2] for row in table("partitions")] == ["120", "60", "1800"]
    page = Page(batchyard(url, "report", "usage", "-o", "-").stdout)
    assert MARKUP in page.cells and "img" not in dict(page.tags)
    assert "CPU hours" in page.figures and "Utilisation" not in page.figures
    assert "<img" not in json.dumps(page.figures)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--start=soon"], "'soon' is not a time"),
        (["--start=2025-11-01", "--end=2025-10-01"], "is not before the end"),
        (["--start=1970-01-02", "--end=9000-01-01"], "at most"),
        (["--cluster=other"], "must be one of peer"),
        (["--format=json", "--table=users"], "--table is for CSV"),
        (["-o", "/nowhere/usage.csv"], "No such file"),
    ],
)
def test_a_bad_option_is_explained(recorded_url, options, complaint):
    assert complaint in batchyard(recorded_url, "report", "usage", *options, code=1).stderr
