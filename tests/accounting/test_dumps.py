"""`batchyard rollup --from-sacct`."""

import gzip
import logging
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec.msgpack import decode

from batchyard.model.usage import Run
from batchyard.rollup.errors import RollupError
from batchyard.rollup.from_sacct import read_dump
from tests.accounting.fixture import RECORDED, batchyard, totals

HEADER = "JobID|JobName|User|Account|State|Submit|Start|End|Elapsed|AllocTRES"
FIRST = (
    "1|one|ann|a|COMPLETED|2025-01-01T00:00:00|2025-01-01T00:30:00|2025-01-01T02:30:00|02:00:00|cpu=4,mem=2G"
)
SECOND = "2_7|two|bob|b|FAILED|2025-01-01T00:00:00|2025-01-01T01:00:00|2025-01-01T01:10:00|00:10:00|cpu=1"
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
ANN = ("associations", "a", "ann", "")


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/usage.db"


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")

    def parse(text, fields=None):
        (path := tmp_path / "dump.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        dump = read_dump(path, fields, None, lambda done, whole: None)
        return [decode(record, type=Run) for record in dump.runs["cluster"].values()]

    return parse


def test_slurms_own_dump_gives_the_totals_of_an_independent_sum(url, tmp_path):
    """Its times are local, and span the end of summer time."""
    result = batchyard(
        url, "rollup", "--from-sacct", RECORDED / "sacct.duplicates.txt.gz", "--cluster", "peer"
    )
    assert result.stderr == ""
    header, *lines = (
        gzip.decompress((RECORDED / "sacct.duplicates.txt.gz").read_bytes()).decode().splitlines()
    )
    expected = Counter()
    for row in (dict(zip(header.split("|"), line.split("|"), strict=True)) for line in lines):
        if "Unknown" not in (row["Start"], row["End"]):
            start, end = (
                datetime.fromisoformat(row[name]).replace(tzinfo=ZoneInfo("Europe/Berlin"))
                for name in ("Start", "End")
            )
            expected[("associations", row["Account"], row["User"], ""), "cpu"] += int(row["NCPUS"]) * int(
                end.timestamp() - start.timestamp()
            )
    before = totals(url)
    assert {
        key: value for key, value in before.items() if key[0][0] == "associations" and key[1] == "cpu"
    } == expected
    again = batchyard(
        url, "rollup", "--from-sacct", RECORDED / "sacct.duplicates.txt.gz", "--cluster", "peer"
    )
    assert "peer: 0 job records" in again.stdout
    assert totals(url) == before


def test_a_bad_row_is_reported_by_line_and_the_rest_imported(url, tmp_path):
    (path := tmp_path / "dump.txt").write_text(
        f"{HEADER}\n3|short\n{FIRST}\n{SECOND.replace('01:10:00', 'noon')}\n"
    )
    result = batchyard(url, "rollup", "--from-sacct", path, "--capacity", "cpu=8,mem=1T", code=1)
    assert f"{path}:2: it has 2 fields, not 10" in result.stderr
    assert f"{path}:4: end is '2025-01-01Tnoon'" in result.stderr
    found = totals(url, "cluster")
    assert (found[ANN, "cpu"], found[ANN, "mem"]) == (4 * 7200, 2048 * 7200)
    assert (found["cluster", "cpu"].allocated, found["cluster", "cpu"].planned) == (4 * 7200, 4 * 1800)


def test_a_later_dump_finishes_a_job_and_an_earlier_one_does_not_undo_that(url, tmp_path):
    running = FIRST.replace("COMPLETED", "RUNNING").replace(
        "2025-01-01T02:30:00|02:00:00", "Unknown|00:45:00"
    )
    for row, seconds in (running, 2700), (FIRST, 7200), (running, 7200):
        (tmp_path / "dump").write_text(f"{HEADER}\n{row}\n")
        batchyard(url, "rollup", "--from-sacct", tmp_path / "dump")
        assert totals(url, "cluster")[ANN, "cpu"] == 4 * seconds


def test_with_an_end_the_marks_stay_and_a_later_pass_goes_on(url, tmp_path):
    (tmp_path / "dump").write_text(CLEAN)
    batchyard(url, "rollup", "--from-sacct", tmp_path / "dump", "--until", "2025-01-01T01:00")
    assert totals(url, "cluster")[ANN, "cpu"] == 4 * 1800
    assert "summed 2025-01-01T00:00 to 2025-01-01T02:30" in batchyard(url, "rollup", "--once").stdout
    whole = totals(url, "cluster")
    assert whole[ANN, "cpu"] == 4 * 7200
    batchyard(url, "rollup", "--since", "2025-01-01", "--until", "2025-01-01T01:00")
    batchyard(url, "rollup", "--once", "--zone", "Asia/Kathmandu")
    assert totals(url, "cluster") == whole


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("|", " | "),
        CLEAN.replace("\n", "|\n"),
        CLEAN.replace(HEADER, HEADER.upper()).replace("COMPLETED", "completed"),
        f"\n{HEADER}\n{FIRST}\n\n{HEADER}\n{FIRST}\n{SECOND}",
        CLEAN.replace("2025-01-01T00:30:00", "1735687800").replace("01T01:00:00", "01 00:00:00Z"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(parse, text, caplog):
    assert parse(text) == parse(CLEAN)
    assert not caplog.records


def test_fields_may_be_given_or_be_xdmods(parse):
    assert parse(f"{FIRST}\n{SECOND}\n", HEADER.replace("|", ",")) == parse(CLEAN)
    times = "2025-01-01T00:00:00|" * 3 + "2025-01-01T00:01:00|00:01:00"
    [run] = parse(
        f"5_1|6|cluster|p|q|acct|g|7|ann|8|{times}|0:0|TIMEOUT|1|2|2|1Gn||cpu=2,mem=62.50G|1-00:00:00|n1|a|b"
    )
    assert (run.job, run.family, run.name, run.tres, run.time_limit) == (6, 5, "a|b", "cpu=2,mem=64000", 1440)


def test_elapsed_tells_which_of_a_repeated_hour_is_meant_and_how_long_a_job_was_suspended(parse):
    def row(number, elapsed):
        times = "2025-10-26T01:00:00|2025-10-26T01:30:00|2025-10-26T02:30:00"
        return f"{number}|x|ann|a|COMPLETED|{times}|{elapsed}|cpu=1\n"

    runs = parse(f"{HEADER}\n{row(1, '01:00:00')}{row(2, '02:00:00')}{row(3, '00:50:00')}")
    assert [(run.ended - run.started, run.suspended(0, 2**33)) for run in runs] == [
        (3600, 0),
        (7200, 0),
        (3600, 600),
    ]


def test_steps_are_kept_and_not_charged(parse):
    [run] = parse(f"{HEADER}\n{FIRST}\n{FIRST.replace('1|', '1.batch|', 1)}\n")
    assert [step.label for step in run.steps] == ["batch"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("1|one", "x|one", "not an id"),
        ("1|one", "9.0|one", "does not follow its job"),
        ("1|one", "2_7|one", "on an earlier line"),
        ("T02:30", "T00:10", "before it starts"),
        ("2025-01-01T02:30", "2025-03-30T02:30", "a clock change skipped"),
        ("2025-01-01T00:30:00", "01/02/2025 00:30", "not a time"),
        ("|02:00:00", "|03:00:00", "set TZ"),
        ("2025-01-01T02:30:00|02:00:00", "Unknown|99999-00:00:00", "twenty years"),
        ("cpu=4", "cpu=-4", "not a whole number"),
        ("cpu=4,mem=2G", "", "no alloctres"),
    ],
)
def test_what_cannot_be_right_is_not_imported(parse, caplog, old, new, complaint):
    assert [run.name for run in parse(f"{HEADER}\n{SECOND}\n{FIRST.replace(old, new)}\n")] == ["two"]
    [(_, level, message)] = caplog.record_tuples
    assert level == logging.ERROR and "dump.txt:3: " in message and complaint in message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (FIRST, "--fields"),
        (CLEAN.replace("|", ";"), "sacct -P"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("JobID|User|Start|End\n", "AllocTRES or AllocCPUS or NCPUS"),
    ],
)
def test_a_file_that_is_no_dump_is_refused(parse, text, complaint):
    with pytest.raises(RollupError, match=complaint):
        parse(text)
