"""On each kind of database: crashes, rivals, failures of one cluster, and archives."""

import gzip
import logging
import signal
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest

from batchyard.rollup import archive, progress
from batchyard.rollup.cluster import hold
from batchyard.rollup.errors import RollupError
from batchyard.store.usage import schema
from batchyard.store.usage.database import Databases
from tests.accounting.fixture import (
    END,
    RECORDED,
    START,
    batchyard,
    environment,
    import_slurm,
    read,
    recorded_database,
    slurm_database,
    stored_figures,
    totals,
)  # fmt: skip
from tests.harness import BATCHYARD

IMPORT = ("rollup", "--from-sacct", str(RECORDED / "sacct.duplicates.txt.gz"), "--cluster", "peer")
SACCT = ("sacct", "-aDP", "-S", "2025-10-01", "-E", "2025-11-10", "-o", "JobID,State,End,AllocTRES,MaxRSS")
DIE_AFTER = """
import os, sys
from batchyard.cli.main import main
from batchyard.rollup.cluster import Cluster

table, insert = sys.argv.pop(1), Cluster.insert
def insert_and_die(self, into, rows):
    insert(self, into, rows)
    if into.name == table:
        os.kill(os.getpid(), 9)
Cluster.insert = insert_and_die
main()
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('undisturbed')}/usage.db"
    batchyard(url, *IMPORT)
    return totals(url), stored_figures(url, "hour")


def test_a_killed_rollup_and_two_at_once_change_no_total(database, undisturbed):
    for table in ("usage_runs", "usage_periods"):
        killed = subprocess.run([sys.executable, "-Pc", DIE_AFTER, table, *IMPORT], env=environment(database))
        assert killed.returncode == -signal.SIGKILL
        assert totals(database) == {}
    rivals = [subprocess.Popen([*BATCHYARD, *IMPORT], env=environment(database)) for _ in range(2)]
    assert [rival.wait() for rival in rivals] == [0, 0]
    assert (totals(database), stored_figures(database, "hour")) == undisturbed


def test_rivals_may_both_find_the_database_new(database, undisturbed):
    rivals = [subprocess.Popen([*BATCHYARD, *IMPORT], env=environment(database)) for _ in range(3)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0]
    assert totals(database) == undisturbed[0]


def test_one_clusters_failure_is_reported_and_stops_no_other(database, tmp_path):
    import_slurm(database, slurm_database(tmp_path / "slurm.db"))
    before = totals(database)
    rows = (f"1|{name}|ann|2025-01-01T00:00:00|60|2" for name in ("east", "peer", "West"))
    (tmp_path / "dump").write_text("\n".join(["JobID|Cluster|User|Start|ElapsedRaw|NCPUS", *rows]))
    result = batchyard(database, "rollup", "--from-sacct", tmp_path / "dump", code=1)
    assert "peer: it was imported from slurmdbd before" in result.stderr
    assert totals(database) == before
    assert (
        totals(database, "east")
        == totals(database, "West")
        == {(("associations", "root", "ann", ""), "cpu"): 120}
    )
    assert batchyard(database, "sacct", "-nPL", "-j1", "-oCluster", "-X").stdout.split() == [
        "West",
        "east",
        "peer",
    ]


def test_an_archive_keeps_the_totals_and_can_be_loaded_again(database, tmp_path):
    slurm, folder = slurm_database(tmp_path / "slurm.db"), tmp_path / "archive"
    import_slurm(database, slurm)
    before, listing = totals(database), batchyard(database, *SACCT).stdout
    batchyard(database, "rollup", "--since", "2025-01-01", "--archive", folder, "--keep-days", 30)
    left = read(database, lambda book: list(book.runs("peer", 0, END)))
    assert left and not any(run.ended for run in left)
    archived = pl.read_parquet(folder / "peer.usage_runs.*.parquet")
    assert archived.filter(job=1).select("user", "tres").row(0) == (
        "grace",
        "billing=4,cpu=4,mem=4000,node=1",
    )
    assert import_slurm(database, slurm) == 0
    batchyard(database, "rollup", "--since", "2025-01-01")
    assert totals(database) == before
    for _ in range(2):
        batchyard(database, "rollup", "--load", folder)
        assert batchyard(database, *SACCT).stdout == listing
        assert totals(database) == before


def test_an_archive_loads_into_a_new_database(tmp_path):
    url, other = recorded_database(tmp_path), f"sqlite:///{tmp_path}/other.db"
    batchyard(url, "rollup", "--once", "--archive", tmp_path / "archive", "--keep-days", 0)
    batchyard(other, "rollup", "--load", tmp_path / "archive")
    assert totals(other, since=START, until=START + 15 * 86400) == totals(
        url, since=START, until=START + 15 * 86400
    )


def test_nothing_is_purged_unless_its_archive_reads_back(tmp_path, monkeypatch):
    url, read_parquet = recorded_database(tmp_path), pl.read_parquet
    (tmp_path / "file").touch()
    assert (
        "nothing was purged"
        in batchyard(url, "rollup", "--once", "--archive", tmp_path / "file", "--keep-days", 0, code=1).stderr
    )
    monkeypatch.setattr(pl, "read_parquet", lambda source: read_parquet(source)[1:])
    with closing(Databases(url)) as databases:
        with (
            pytest.raises(RollupError, match="read back"),
            hold(databases.prepare(), "peer", "slurmdbd") as cluster,
        ):
            archive.purge(cluster, tmp_path / "archive", 0)
        with hold(databases.prepare(), "peer", "slurmdbd") as cluster:
            assert len(cluster.select(schema.runs)) > 300 and not cluster.state.purged_before
    assert not list((tmp_path / "archive").iterdir())
    assert "is damaged" in batchyard(url, "rollup", "--load", tmp_path / "slurm.db", code=1).stderr


def test_a_long_stage_shows_progress_and_is_logged(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 1, 3, 6]).__next__)
    with progress.stage("peer", "importing") as report:
        report(1, 10)
        report(5, 10)
    monkeypatch.undo()
    assert caplog.messages == ["peer: importing, 50%, about 3 s to go", "peer: importing took 6.0 s"]


@pytest.mark.mariadb
def test_a_later_slurms_64_bit_job_indexes_are_read(mariadb, tmp_path):
    sluid = (4000 << 52) + (START * 1000 << 10)
    mariadb.run(b"CREATE DATABASE later")
    script = gzip.decompress((RECORDED / "slurm_acct_db.sql.gz").read_bytes())
    for table in ("job", "step", "suspend"):
        update = (
            f"UPDATE peer_{table}_table SET job_db_inx = {sluid} + (job_db_inx << 28) WHERE job_db_inx > 50;"
        )
        script += update.encode()
    mariadb.run(script, "later")
    url, options = (
        f"sqlite:///{tmp_path}/later.db",
        ("--from-slurm", mariadb.url("later"), "--until", f"@{END}"),
    )
    batchyard(url, "rollup", *options)
    assert totals(url) == totals(recorded_database(tmp_path))
    mariadb.run(b"UPDATE peer_job_table SET priority = 5 WHERE id_job = 100", "later")
    assert "peer: 1 job records" in batchyard(url, "rollup", *options).stdout
