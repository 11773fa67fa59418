"""Finds, opens and migrates the usage database.

One URL names everything. A server keeps usage beside the dispatcher's tables. SQLite has one writer, so
there a dispatcher's `NAME.db` has its usage in `NAME-usage.db`; any other SQLite file holds usage itself.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from batchyard.store import schema as store_schema
from batchyard.store.database import UnusableStore, is_sqlite, open_engine, store_errors, transaction, upgrade
from batchyard.store.usage import schema

_TURN_SECONDS = 3600
"""How long a rollup waits for another, which may be importing years."""
_MIGRATION_LOCK = 0x7573616765


def is_mysql(url: str) -> bool:
    return url.partition(":")[0].partition("+")[0] in ("mysql", "mariadb")


def open_mysql(url: str) -> sa.Engine:
    try:
        parsed = sa.make_url(url).set(drivername="mysql+pymysql")
        if "@" in f"{parsed.host}{parsed.database}":  # the rest of a password, which errors would show
            raise UnusableStore("in MariaDB's URL, write an @ of the password as %40")
        for name in parsed.query.keys() - signature(import_module("pymysql").connect).parameters.keys():
            raise UnusableStore(f"PyMySQL has no option {name!r}")
        return sa.create_engine(parsed, paramstyle="format", pool_pre_ping=True)
    except (sa.exc.ArgumentError, ValueError):
        raise UnusableStore("MariaDB's URL has the form mysql://USER:PASSWORD@HOST/DATABASE") from None
    except ImportError:
        raise UnusableStore("MariaDB and MySQL need Batchyard's `mysql` extra") from None


class Databases:
    def __init__(self, database: str | sa.Engine) -> None:
        """An engine is a dispatcher's."""
        self._has_store = isinstance(database, sa.Engine)
        if isinstance(database, str):
            database = open_mysql(database) if is_mysql(database) else open_engine(database)
        self._given = database
        self._usage: sa.Engine | None = None

    def store(self) -> sa.Engine | None:
        """The dispatcher's, if one has used this database."""
        if not self._has_store and not _is_missing(self._given):
            with store_errors():
                self._has_store = sa.inspect(self._given).has_table(store_schema.control.name)
        return self._given if self._has_store else None

    def usage(self) -> sa.Engine | None:
        """None if it is a file that is not there."""
        engine = self._usage_engine()
        return None if _is_missing(engine) else engine

    def prepare(self) -> sa.Engine:
        """The usage database, created or brought up to date."""
        engine = self._usage_engine()
        if engine is not self._given and _is_missing(engine):
            # The dispatcher must be able to read it, even if root made the first rollup.
            path, store = Path(str(engine.url.database)), os.stat(str(self._given.url.database))
            path.touch(0o600)
            if not os.geteuid():
                os.chown(path, store.st_uid, store.st_gid, follow_symlinks=False)
        with reading(engine) as connection:
            if version_of(connection) == schema.VERSION:
                return engine
        with writing(engine) as connection:
            if engine.dialect.name == "postgresql":
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            elif engine.dialect.name == "mysql":
                connection.exec_driver_sql(f"SELECT GET_LOCK('batchyard_usage', {_TURN_SECONDS})")
            upgrade(connection, Path(__file__).with_name("migrations"))
        engine.dispose()  # which ends MariaDB's lock, now that the version is committed
        return engine

    def close(self) -> None:
        for engine in filter(None, (self._given, self._usage)):
            engine.dispose()

    def _usage_engine(self) -> sa.Engine:
        if not (is_sqlite(self._given) and self.store()):
            return self._given
        if self._usage is None:
            path = Path(str(self._given.url.database))
            self._usage = open_engine(self._given.url.set(database=str(path.with_stem(f"{path.stem}-usage"))))
        return self._usage


def _is_missing(engine: sa.Engine) -> bool:
    return is_sqlite(engine) and not os.path.exists(str(engine.url.database))


def version_of(connection: sa.Connection) -> str:
    """Empty before the first rollup. Reports read any version, since only a rollup migrates."""
    if not sa.inspect(connection).has_table("usage_version"):
        return ""
    version = connection.exec_driver_sql("SELECT version_num FROM usage_version").scalar()
    if version and version > schema.VERSION:
        raise UnusableStore("the usage database was written by a newer Batchyard")
    return str(version or "")


@contextmanager
def reading(engine: sa.Engine) -> Iterator[sa.Connection]:
    if engine.dialect.name != "mysql":
        with transaction(engine) as connection:
            yield connection
        return
    with store_errors(), engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        connection.exec_driver_sql("START TRANSACTION READ ONLY")
        yield connection


@contextmanager
def writing(engine: sa.Engine) -> Iterator[sa.Connection]:
    """On a server, writers take turns by locking their cluster's row, and so never hold up a dispatcher."""
    with store_errors(), engine.connect() as connection:
        if is_sqlite(engine):
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_TURN_SECONDS * 1000}")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execution_options(isolation_level="READ COMMITTED")
            connection.exec_driver_sql(
                f"SET innodb_lock_wait_timeout = {_TURN_SECONDS}"
                if engine.dialect.name == "mysql"
                else f"SET LOCAL idle_in_transaction_session_timeout = {_TURN_SECONDS * 1000}"
            )
        yield connection
        connection.commit()


def overlapping(table: sa.Table, clusters: Sequence[int], since: int, until: int) -> sa.Select[Any]:
    """The records that touch a period, both ends included."""
    wanted = table.c.cluster.in_(clusters), table.c.ended >= since, table.c.began <= until
    return sa.select(table.c.record).where(*wanted)
