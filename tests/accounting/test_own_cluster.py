"""The usage of a Batchyard cluster, and the daemon beside it."""

import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from batchyard.model.job import Job, JobSpec, JobState
from batchyard.model.process import Identity
from batchyard.model.reservation import Reservation
from batchyard.model.resources import Share, Totals
from batchyard.store.database import migrate, open_engine
from batchyard.store.records import Changes, NodeEvent
from batchyard.store.term import Claimant
from batchyard.store.writer import Writer
from tests.accounting.fixture import RECORDED, batchyard, environment, read, stored_figures, totals
from tests.harness import ALICE, eventually

ANN = ("associations", "root", "ann", "")
SHARES = tuple(Share(f"n{number}", (0, 1), 100, 2) for number in (1, 2))


class Store:
    """A dispatcher's, written as a dispatcher would have over the past days."""

    def __init__(self, url):
        self.url, self.engine = url, open_engine(url)
        migrate(self.engine)
        self.writer = Writer(self.engine, Claimant(self.engine, "peer").try_to_take(0))
        self.origin = (int(time.time()) // 86400 - 4) * 86400
        self.commit(
            node_events=[NodeEvent(self.origin, share.node, "up", "", 8, 1000, 0) for share in SHARES]
        )

    def commit(self, *jobs, **changes):
        self.writer.commit(self.writer.prepare(Changes(jobs={job.id: job for job in jobs}, **changes)), 100)

    def job(self, number, start, end):
        start, end = self.origin + start, end and self.origin + end
        state = JobState.COMPLETED if end else JobState.RUNNING
        job = Job(
            number,
            Identity(7, 7, "ann", "ann"),
            JobSpec("x", "/"),
            True,
            Totals(2, 4, 200),
            start - 10,
            state,
        )
        return replace(job, eligible=start - 10, started=start, ended=end, allocation=SHARES)

    def roll(self, *options):
        return batchyard(self.url, "rollup", "--once", *options, zone="UTC").stdout

    def first_day(self):
        return totals(self.url, since=self.origin, until=self.origin + 86400)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    postgres = request.param == "postgres" and request.getfixturevalue("postgres")
    store = Store(postgres.new_database() if postgres else f"sqlite:///{tmp_path}/store.db")
    yield store
    store.writer.close()
    store.engine.dispose()


def test_requeues_resizes_and_outages_count_the_same_before_and_after_a_rollup(store):
    requeued, shrunk = store.job(1, 100, 200), store.job(2, 3000, 4000)
    store.commit(
        replace(store.job(1, 300, 350), attempt=1, segment=1),
        replace(shrunk, segment=1, resized=shrunk.ended, ended=shrunk.ended + 500, allocation=SHARES[:1]),
        closed_rows=[replace(requeued, state=JobState.NODE_FAIL), replace(shrunk, state=JobState.RESIZING)],
        node_events=[
            NodeEvent(store.origin + 200, "n2", "down", "lost", 8, 1000, 0),
            NodeEvent(store.origin + 260, "n2", "up", "", 8, 1000, 0),
            NodeEvent(store.origin + 43200, "n2", "removed", "", 8, 1000, 0),
        ],
    )
    unrolled = store.first_day()
    use = unrolled["cluster", "cpu"]
    assert unrolled[ANN, "cpu"] == use.allocated == 4 * (100 + 50 + 1000) + 2 * 500
    assert (use.count, use.down, use.planned, use.reported) == (16, 8 * 60, 3 * 4 * 10, 8 * (86400 + 43200))
    assert "4 job records" in store.roll()
    assert stored_figures(store.url, "day")[store.origin][ANN, "cpu"] == use.allocated
    assert store.first_day() == unrolled
    assert "0 job records" in store.roll()


def test_suspensions_reservations_and_maintenance_count_the_same_before_and_after_a_rollup(store):
    def booking(id, start, flags=()):
        start, payers = store.origin + start, (("root", "ann", ""),) * (not flags)
        row = Reservation(
            id, f"r{id}", start, start + 1000, ("n1", "n2"), Totals(2, 16), flags=flags, payers=payers
        )
        return {(id, 0): (row, False)}

    at = store.origin
    store.commit(
        replace(store.job(1, 100, 400), suspended_at=at + 350, suspended_seconds=150),
        replace(store.job(2, 3000, 3100), reservation_id=1),
        suspensions={(1, 0, at + 150): at + 250, (1, 0, at + 300): at + 350},
        reservations=booking(1, 3000) | booking(2, 9000, ("MAINT",)),
    )
    unrolled = store.first_day()
    use = unrolled["cluster", "cpu"]
    assert (use.allocated, use.planned_down) == (4 * 150 + 16 * 1000, 16 * 1000)
    assert unrolled[ANN, "cpu"] == use.allocated
    store.roll()
    assert store.first_day() == unrolled
    report = (
        "-nP",
        "-tseconds",
        "reservation",
        "utilization",
        "start=now-6days",
        "format=Name,Allocated,Idle",
    )
    assert batchyard(store.url, "sreport", *report).stdout.split() == ["r1|400|15600", "r2|0|16000"]


def test_usage_reaches_the_present_and_late_news_is_rolled_up_again(store):
    store.commit(running := store.job(1, 100, 0))
    store.roll()
    now, found = read(store.url, lambda book: (book.now, book.charges("peer", 0, 2**33)))
    assert found.cluster["cpu"].allocated == 4 * (now - running.started)
    store.commit(store.job(1, 100, 200), store.job(2, 500, 510))
    store.roll()
    assert totals(store.url)[ANN, "cpu"] == store.first_day()[ANN, "cpu"] == 4 * 110


def test_a_purge_takes_old_jobs_from_sacct_and_loading_brings_them_back(store, tmp_path):
    def listed():
        return batchyard(store.url, "sacct", "-anP", "-S", "2020-01-01", "-o", "JobID").stdout.split()

    store.commit(store.job(1, 100, 200), store.job(2, 300, 3 * 86400 + 80000))
    before = store.first_day()
    assert "1 archived" in store.roll("--archive", tmp_path / "old", "--keep-days", 2)
    assert listed() == ["2"]
    store.roll("--since", "2020-01-01")
    assert store.first_day() == before
    store.roll("--load", tmp_path / "old")
    assert listed() == ["1", "2"]
    assert store.first_day() == before


def test_another_clusters_store_can_be_gathered(store, tmp_path):
    store.commit(store.job(1, 100, 200))
    batchyard(
        url := f"sqlite:///{tmp_path}/all.db", "rollup", "--once", "--from-batchyard", store.url, zone="UTC"
    )
    assert totals(url, since=store.origin, until=store.origin + 86400) == store.first_day()


def test_the_daemon_waits_for_the_store_and_reports_its_health(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def page(path):
        with (
            suppress(OSError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{address}/{path}"
            ) as reply,
        ):
            return reply.read().decode()
        return ""

    url = f"sqlite:///{tmp_path}/store.db"
    command = [sys.executable, "-Pm", "batchyard.rollup", "--own", "--interval", "0.2", "--metrics", address]
    with subprocess.Popen(command, env=environment(url, "UTC")) as daemon:
        try:
            eventually(lambda: re.search(r"failures_total [1-9]", page("metrics")), timeout=150)
            assert page("healthz") and not page("readyz") and not list(tmp_path.iterdir())
            store = Store(url)
            eventually(lambda: page("readyz"), timeout=150)
            assert store.origin in stored_figures(url, "day")
            with open(f"/proc/{daemon.pid}/maps") as maps:
                assert not re.search("numpy|polars|sqlalchemy", maps.read())
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


def test_a_cluster_has_a_daemon_takes_jobs_during_a_rollup_and_lists_imported_ones(make_cluster):
    cluster = make_cluster(nodes=1)
    assert "batchyard.rollup" in Path(f"/proc/{cluster.pid('rollup')}/cmdline").read_text()
    cluster.batchyard(
        "rollup",
        "--from-sacct",
        RECORDED / "sacct.duplicates.txt.gz",
        "--cluster",
        "old",
        env={"TZ": "Europe/Berlin"},
        check=True,
    )
    with closing(sqlite3.connect(cluster.dir / "store/batchyard-usage.db")) as rollup:
        rollup.execute("BEGIN IMMEDIATE")
        job = cluster.submit("-n2", "-A", "physics", "--wrap", "sleep 1")
        assert cluster.wait(job) == "COMPLETED"
        assert cluster.sh("sacct -nPXL -j1 -o Cluster,JobName").split() == ["old|solve", "peer|wrap"]
    seconds = int(cluster.sh(f"sacct -nPX -j{job} -o CPUTimeRAW"))
    assert totals(f"sqlite:///{cluster.dir}/store/batchyard.db")["cluster", "cpu"].allocated == seconds > 0


@pytest.mark.root
def test_a_rollup_by_root_leaves_the_usage_to_the_stores_owner(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    os.chown(tmp_path / "store.db", ALICE, ALICE)
    store.roll()
    made = (tmp_path / "store-usage.db").stat()
    assert (made.st_uid, made.st_mode & 0o777) == (ALICE, 0o600)
