"""What Slurm 22.05.8 recorded (recorded/), in a form that needs no server and no root.

The history is `slurm-history --seed 41 --jobs 300 --days 40 --users 8 --accounts 8 --median-minutes 420
--steps --start 2025-10-01`, which slurmdbd rolled up in Europe/Berlin. Its database is loaded into SQLite,
where the importer's own queries read it. test_beside_slurm.py runs them on MariaDB.
"""

import gzip
import os
import re
import sqlite3
import subprocess
import zlib
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from msgspec.msgpack import decode

from batchyard.model.usage import Charges, ClusterUse
from batchyard.rollup import periods
from batchyard.rollup.cluster import hold
from batchyard.rollup.from_slurm import copy_slurm
from batchyard.store.usage import schema
from batchyard.store.usage.book import open_book
from batchyard.store.usage.database import Databases
from tests.harness import BATCHYARD

RECORDED = Path(__file__).with_name("recorded")
ZONE = "Europe/Berlin"
START, END = 1759269600, 1762729200


def _add_functions(connection, _record):
    connection.create_function("crc32", 1, lambda text: zlib.crc32(text.encode()))
    connection.create_function("concat_ws", -1, lambda glue, *parts: glue.join(map(str, parts)))


def slurm_database(path, *, with_rows=r".*"):
    """An engine on the recorded tables, with the rows of those whose names match."""
    dump = gzip.decompress((RECORDED / "slurm_acct_db.sql.gz").read_bytes()).decode()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA synchronous=OFF")
        for table, body in re.findall(r"^CREATE TABLE `(\w+)` \((.*?)^\)", dump, re.S | re.M):
            found = re.findall(r"^  (`\w+`) \w*?(int|)\w*?\b.*?( DEFAULT (?:\d+|''))?(?: |,)*$", body, re.M)
            connection.execute(f"CREATE TABLE {table} ({', '.join(f'{n} {k}{d}' for n, k, d in found)})")
        for statement, table in re.findall(r"^(INSERT INTO `(\w+)` .*?;)$", dump, re.S | re.M):
            if re.fullmatch(with_rows, table) and table not in ("table_defs_table", "txn_table"):
                connection.execute(statement)
    engine = sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool)
    sa.event.listen(engine, "connect", _add_functions)
    return engine


def import_slurm(url, source, zone=ZONE, until=END):
    """Returns the number of job records that changed."""
    with closing(Databases(url)) as databases:
        with hold(databases.prepare(), "peer", "slurmdbd") as cluster:
            periods.change_zone(cluster, zone)
            copy_slurm(cluster, source, lambda done, whole: None)
            cluster.state.read_at = until
            periods.roll(cluster)
        return cluster.changed_runs


def recorded_database(folder):
    """The URL of a usage database with the recorded history."""
    url = f"sqlite:///{folder}/usage.db"
    import_slurm(url, slurm_database(folder / "slurm.db"))
    return url


def read(url, question):
    """`question` is given the book."""
    with closing(Databases(url)) as databases, open_book(databases) as book:
        return question(book)


def flat(charges):
    """Every figure that is not 0, by (whose, TRES)."""
    figures = {("cluster", name): use for name, use in charges.cluster.items()}
    for table in ("associations", "wckeys", "reserved", "used"):
        for key, row in getattr(charges, table).items():
            figures |= {((table, *key), name): n for name, n in zip(charges.tres, row, strict=True) if n}
    return figures


def totals(url, cluster="peer", since=0, until=2**33):
    return flat(read(url, lambda book: book.charges(cluster, since, until)))


def environment(url, zone=ZONE):
    return os.environ | {"BATCHYARD_DATABASE": url, "TZ": zone}


def batchyard(url, *arguments, zone=ZONE, code=0):
    command = [*BATCHYARD, *map(str, arguments)]
    result = subprocess.run(command, env=environment(url, zone), capture_output=True, text=True, timeout=170)
    assert result.returncode == code, result.stderr
    return result


def slurm_figures(source, period):
    """slurmdbd's own rows of a period's tables, by the period's start and then as `flat` has them."""
    figures = {}
    with source.connect() as connection:
        run = connection.exec_driver_sql
        tres = {n: f"{a}/{b}" if b else a for n, a, b in run("SELECT id, type, name FROM tres_table")}
        query = "SELECT id_assoc, acct, user, `partition` FROM peer_assoc_table"
        owners = {
            "assoc": {n: ("associations", *key) for n, *key in run(query)},
            "wckey": {
                n: ("wckeys", *key)
                for n, *key in run("SELECT id_wckey, wckey_name, user FROM peer_wckey_table")
            },
        }
        for owner, keys in owners.items():
            query = f"SELECT time_start, id, id_tres, alloc_secs FROM peer_{owner}_usage_{period}_table"
            for start, number, kind, seconds in run(query + " WHERE alloc_secs > 0"):
                figures.setdefault(start, {})[keys[number], tres[kind]] = seconds
        columns = "count, alloc_secs, down_secs, pdown_secs, idle_secs, plan_secs, over_secs"
        for start, *use in run(
            f"SELECT time_start, {columns} FROM peer_usage_{period}_table WHERE id_tres = 1"
        ):
            figures.setdefault(start, {})["cluster", "cpu"] = ClusterUse(*use)
    return figures


def stored_figures(url, period):
    """Ours likewise. Of the cluster's, only the CPUs': Slurm's others are wrong in reservations."""
    query = sa.select(schema.periods).where(schema.periods.c.kind == ("hour", "day", "month").index(period))
    with closing(Databases(url)) as databases, databases.usage().connect() as connection:
        found = {row.began: flat(decode(row.record, type=Charges)) for row in connection.execute(query)}
    return {
        start: {
            (whose, tres): value
            for (whose, tres), value in figures.items()
            if whose[0] in ("associations", "wckeys") or (whose, tres) == ("cluster", "cpu")
        }
        for start, figures in found.items()
    }
