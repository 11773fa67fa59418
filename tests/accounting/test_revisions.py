"""Usage that changes in a month that has been summed, and usage in backups."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config

from batchyard import store
from batchyard.model.audit import AuditQuery, Entry
from batchyard.store.audit import entries
from batchyard.store.backup import back_up, restore
from batchyard.store.database import migrate, open_engine, transaction
from batchyard.store.records import Changes
from batchyard.store.term import Claimant, resign
from batchyard.store.usage.book import open_book
from batchyard.store.usage.database import Databases
from batchyard.store.writer import Writer
from tests.accounting.fixture import batchyard, totals

DUMP = """JobID|User|Account|State|Submit|Start|End|AllocTRES
1|ann|a|COMPLETED|2025-01-05T00:00:00|2025-01-05T00:00:00|2025-01-05T0{hours}:00:00|cpu=4
2|bob|b|COMPLETED|2025-01-05T00:00:00|2025-01-05T00:00:00|2025-01-05T01:00:00|cpu=1
3|bob|b|COMPLETED|2025-02-05T00:00:00|2025-02-05T00:00:00|2025-02-05T0{hours}:00:00|cpu=1
"""


def roll_up(url, folder, hours):
    (folder / "dump.txt").write_text(DUMP.format(hours=hours))
    batchyard(url, "rollup", "--from-sacct", folder / "dump.txt", "--cluster", "peer")


def test_a_released_database_is_read_and_then_notes_changes_to_finished_months(tmp_path):
    url = f"sqlite:///{tmp_path}/usage.db"
    roll_up(url, tmp_path, 2)
    with closing(Databases(url)) as databases:
        with transaction(databases.usage(), write=True) as connection:
            connection.exec_driver_sql("DROP TABLE usage_revisions")
            connection.exec_driver_sql("UPDATE usage_version SET version_num = '0001'")
        with open_book(databases) as book:
            assert book.clusters == ["peer"]
        assert entries(databases, AuditQuery()) == []
    roll_up(url, tmp_path, 3)
    (entry,) = map(json.loads, batchyard(url, "audit", "--json").stdout.splitlines())
    assert entry["details"] == {"cluster": "peer", "month": "2025-01", "account": "a", "users": "ann"}
    assert entry["changes"] == {"cpu.seconds": {"before": 2 * 4 * 3600, "after": 3 * 4 * 3600}}


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_a_backup_keeps_usage_and_the_trail_of_a_store_that_began_without_one(kind, request, tmp_path):
    def new_url(name):
        if kind == "sqlite":
            return f"sqlite:///{tmp_path}/{name}.db"
        return request.getfixturevalue("postgres").new_database()

    old_url, new_url = new_url("old"), new_url("new")
    old, new, config = open_engine(old_url), open_engine(new_url), Config()
    config.set_main_option("script_location", str(Path(store.__file__).with_name("migrations")))
    with transaction(old, write=True) as config.attributes["connection"]:
        command.upgrade(config, "0001")
    back_up(old, tmp_path / "released.db")
    migrate(old)
    epoch = Claimant(old).try_to_take(0)
    with closing(Writer(old, epoch)) as writer:
        writer.commit(writer.prepare(Changes(audit=[Entry(5, "drain", "ro\0ot", nodes="n1")])), 1)
    resign(old, epoch)
    for hours in 2, 3:
        roll_up(old_url, tmp_path, hours)
    back_up(old, tmp_path / "copy.db")
    restore(new, tmp_path / "copy.db")
    assert totals(new_url) == totals(old_url) != {}
    roll_up(new_url, tmp_path, 4)
    with closing(Databases(old)), closing(Databases(new)) as databases:
        kinds = sorted(entry.kind for entry in entries(databases, AuditQuery()))
        assert kinds == ["drain", "restore", "usage", "usage"]
        assert [entry.time for entry in entries(databases, AuditQuery(users=("ro\0ot",)))] == [5]
