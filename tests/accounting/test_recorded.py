"""Against what slurmdbd and sacct themselves made of a history, and of eighteen constructed cases."""

import csv
import gzip
import shlex
from datetime import UTC, datetime

import pytest

from batchyard.model.usage import ClusterUse
from batchyard.rollup.errors import RollupError
from batchyard.rollup.from_slurm import cluster_names
from tests.accounting.fixture import (
    END,
    RECORDED,
    START,
    batchyard,
    import_slurm,
    read,
    recorded_database,
    slurm_database,
    slurm_figures,
    stored_figures,
    totals,
)  # fmt: skip

COMMANDS = dict(line.split("\t") for line in (RECORDED / "commands.tsv").read_text().splitlines())
TRES = {"1": "cpu", "2": "mem", "3": "energy", "4": "node", "5": "billing"}
NEW_YEAR, HOUR, DAY = 1735689600, 3600, 86400


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return recorded_database(tmp_path_factory.mktemp("recorded"))


@pytest.fixture
def slurm(tmp_path):
    return slurm_database(tmp_path / "slurm.db")


def change(slurm, *statements):
    with slurm.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


@pytest.mark.parametrize("period", ["hour", "day", "month"])
def test_every_period_equals_slurmdbds(recorded, slurm, period):
    expected, found = slurm_figures(slurm, period), stored_figures(recorded, period)
    if period == "month":
        assert found.pop(max(found)), "the unfinished month is there too"
    assert len(expected) == {"hour": 961, "day": 40, "month": 1}[period]
    assert found == expected


def test_a_report_by_months_includes_the_unfinished_one(recorded):
    december = 1764543600
    assert totals(recorded, since=START, until=december) == totals(recorded, since=START, until=END)
    assert totals(recorded, since=START, until=END) != totals(recorded, since=START, until=1761951600)


def test_a_reservations_use_is_that_within_the_period(recorded):
    key = (1, 1759703400)
    whole = totals(recorded)
    assert (
        whole[("reserved", *key), "cpu"] - whole[("used", *key), "cpu"] == 38305 * 32
    )  # Slurm's unused_wall
    first_hour = totals(recorded, since=1759701600, until=1759705200)
    assert (first_hour[("reserved", *key), "cpu"], first_hour[("used", *key), "cpu"]) == (
        1800 * 32,
        1793 * 32,
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_sacct_prints_what_slurms_did(recorded, name):
    expected = gzip.decompress((RECORDED / f"{name}.gz").read_bytes()).decode()
    # Slurm counts a suspension that has not ended as running time.
    expected = expected.replace("00:11:25|685|00:00:00|01:31:20|5480", "00:02:01|121|00:09:24|00:16:08|968")
    assert batchyard(recorded, *shlex.split(COMMANDS[name])).stdout.splitlines() == expected.splitlines()


def test_sacct_filters_imported_jobs(recorded):
    def ids(options):
        return batchyard(
            recorded, *f"sacct -S 2025-10-01 -E 2025-10-02 -nP -o jobid {options}".split()
        ).stdout.split()

    assert ids("-u grace -X -N n1 -r gpu") == ["4"]
    assert ids("-j 3.batch") == ["3.batch"]
    assert ids("-a -M elsewhere") == ids("-u nobody-here") == []


def test_a_cancelled_jobs_wait_stops_growing(recorded):
    row = batchyard(
        recorded, "sacct", "-nP", "-j", "17", "-o", "State,Eligible,End,ResvCPURAW,ReqCPUS"
    ).stdout
    state, eligible, end, waited, cpus = row.strip().split("|")
    assert state.startswith("CANCELLED")
    assert int(waited) == (datetime.fromisoformat(end) - datetime.fromisoformat(eligible)).seconds * int(cpus)


def test_importing_twice_changes_nothing(tmp_path, slurm):
    url = f"sqlite:///{tmp_path}/usage.db"
    assert import_slurm(url, slurm) > 300
    before = totals(url)
    assert import_slurm(url, slurm) == 0
    assert totals(url) == before


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE peer_job_table SET time_end = time_end - 5000 WHERE id_job = 2",
        "UPDATE peer_job_table SET id_assoc = 4, id_wckey = 1 WHERE id_job = 3",
        "DELETE FROM peer_job_table WHERE id_assoc = 19 AND id_job > 1",
        "UPDATE peer_assoc_table SET user = 'alicia' WHERE user = 'alice'",
        "DELETE FROM peer_event_table WHERE node_name = 'n2'",
        "UPDATE peer_resv_table SET time_end = time_end - 7000 WHERE id_resv = 3",
    ],
)
def test_a_change_behind_the_marks_is_rolled_up_again(tmp_path, slurm, statement):
    url, fresh = (f"sqlite:///{tmp_path}/{name}.db" for name in ("usage", "fresh"))
    change(slurm, "DELETE FROM peer_job_table WHERE time_end = 0")  # so that only checksums tell
    import_slurm(url, slurm)
    before = totals(url)
    change(slurm, statement)
    import_slurm(url, slurm)
    import_slurm(fresh, slurm)
    assert totals(url) == totals(fresh) != before
    assert stored_figures(url, "hour") == stored_figures(fresh, "hour")


def test_what_slurmdbd_purges_stays_charged_though_older_records_outlast_it(tmp_path, slurm):
    url, cutoff, purged_at = f"sqlite:///{tmp_path}/usage.db", START + 20 * DAY, START + 21 * DAY
    change(slurm, f"UPDATE peer_job_table SET time_end = {purged_at + DAY} WHERE id_job = 1")
    import_slurm(url, slurm)
    before = totals(url)
    for table, began in ("job", "time_submit"), ("event", "time_start"), ("resv", "time_start"):
        change(
            slurm,
            f"DELETE FROM peer_{table}_table WHERE {began} < {cutoff} AND time_end BETWEEN 1 AND {purged_at}",
        )
    import_slurm(url, slurm)
    assert totals(url) == before


def test_a_job_that_ended_and_was_purged_between_two_imports_is_charged_as_far_as_it_was_seen(
    tmp_path, slurm
):
    import_slurm(url := f"sqlite:///{tmp_path}/usage.db", slurm)
    before = {key: value for key, value in totals(url).items() if key[0][0] == "wckeys"}
    change(slurm, "DELETE FROM peer_job_table")
    import_slurm(url, slurm, until=END + DAY)
    assert before.items() <= totals(url).items()


def test_a_later_schema_is_read_and_an_unknown_one_refused(tmp_path, slurm, recorded):
    change(
        slurm,
        "UPDATE convert_version_table SET version = 16",
        "ALTER TABLE peer_assoc_table RENAME COLUMN lft TO lineage",
        "ALTER TABLE peer_assoc_table DROP COLUMN rgt",
    )
    import_slurm(url := f"sqlite:///{tmp_path}/usage.db", slurm)
    assert totals(url) == totals(recorded)
    assert [each.account for each in read(url, lambda book: book.catalog("peer")).associations[:3]] == [
        "root", "root", "dept1",
    ]  # fmt: skip
    change(slurm, "UPDATE convert_version_table SET version = 17")
    with pytest.raises(RollupError, match="version 17"):
        cluster_names(slurm)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    slurm = slurm_database(folder / "slurm.db", with_rows="convert_version_table|tres_table")
    text = (RECORDED / "edge-cases.sql").read_text()
    change(slurm, *(part for part in text.split(";\n") if "INSERT" in part and "last_ran" not in part))
    change(slurm, "UPDATE peer_job_table SET nodelist = 'n1' WHERE id_job IN (5, 6)")
    import_slurm(url := f"sqlite:///{folder}/usage.db", slurm, "UTC", NEW_YEAR + 20 * DAY)
    return url


def slurms_case(day):
    figures = {}
    for row in csv.DictReader((RECORDED / "edge-cases.tsv").read_text().splitlines(), delimiter="\t"):
        hour, tres = datetime.fromisoformat(row["hour"]).replace(tzinfo=UTC), TRES[row["id_tres"]]
        if hour.day == day and row["owner"] == "cluster":
            if any(use := list(map(int, list(row.values())[4:]))):
                figures[hour.hour, "cluster", tres] = ClusterUse(*use)
        elif hour.day == day and row["owner"] != "resv":
            figures[hour.hour, f"{row['owner']}#{row['id']}", tres] = int(row["alloc_secs"])
    return figures


def use(count, allocated=0, planned_down=0):
    return ClusterUse(count, allocated, 0, planned_down, count * HOUR - allocated - planned_down)


def energy(hour, joules, number=11):
    return {(hour, f"{owner}#{number}", "energy"): joules for owner in ("assoc", "wckey")} | {
        (hour, "cluster", "energy"): joules and ClusterUse(allocated=joules)
    }


def others(allocated, planned_down=0):
    """Memory and billing, for so many seconds of one of the two nodes."""
    return {
        (0, "cluster", name): use(2 * size, allocated * size, planned_down * size)
        for name, size in (("mem", 1000), ("billing", 10))
    }


RIGHT_VALUES = {
    2: others(600),
    3: others(3600),
    4: others(600, planned_down=3000),
    5: {(0, "cluster", "cpu"): use(20, 36000)},
    7: others(3600) | {(0, "cluster", "cpu"): use(20, 36000)},
    12: energy(0, 250) | energy(1, 500) | energy(2, 250),
    13: energy(0, 1000, 12) | energy(1, 0),
    17: {(0, "assoc#11", "cpu"): 600_000 * HOUR},
}


@pytest.mark.parametrize("day", range(1, 19))
def test_a_constructed_case_has_slurms_value_or_the_right_one(cases, day):
    found = {}
    for hour in range(4):
        start = NEW_YEAR + (day - 1) * DAY + hour * HOUR
        for (whose, tres), value in totals(cases, since=start, until=start + HOUR).items():
            if whose == "cluster":
                found[hour, whose, tres] = value
            elif whose[0] in ("associations", "wckeys"):
                found[hour, whose[0][:5] + whose[1], tres] = value
    expected = slurms_case(day) | RIGHT_VALUES.get(day, {})
    assert found == {key: value for key, value in expected.items() if value}


def test_a_job_without_an_association_is_charged_to_its_account_and_uid(tmp_path, slurm):
    change(slurm, "UPDATE peer_job_table SET id_assoc = 0 WHERE id_job = 3")
    import_slurm(url := f"sqlite:///{tmp_path}/usage.db", slurm)
    assert totals(url)[("associations", "proj4", "2004", ""), "cpu"] == 1759358283 - 1759338160
