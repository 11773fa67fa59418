"""Opens the database and brings its schema up to date."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection as SqliteConnection

import sqlalchemy as sa

_BUSY_SECONDS = 5
_WRITERS_LOCK = 0x6261746368
_POSTGRES_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "tcp_user_timeout": "10000",
    "client_encoding": "utf8",
    # A dispatcher that is paused within a commit must not keep its successor out.
    "options": "-c idle_in_transaction_session_timeout=5s -c synchronous_commit=on",
}


class StoreError(Exception):
    """The database failed. A commit that raises this may have happened or not."""


class UnusableStore(Exception):
    """Trying again will not help."""


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        # The driver's own text: SQLAlchemy's would quote scripts and environments.
        raise StoreError(str(error.orig)) from None


def open_engine(url: str | sa.URL) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise UnusableStore("the database must be given as a URL, such as sqlite:///store.db") from None
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return _open_postgres(parsed)
    if parsed.get_backend_name() != "sqlite" or not parsed.database:
        raise UnusableStore(f"the store must be PostgreSQL or a SQLite file, which {parsed!r} is not")
    engine = sa.create_engine(parsed, connect_args={"timeout": _BUSY_SECONDS})
    sa.event.listen(engine, "connect", _make_durable)
    return engine


def _open_postgres(url: sa.URL) -> sa.Engine:
    url = url.set(drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | dict(url.query))
    try:
        return sa.create_engine(url, paramstyle="format", pool_pre_ping=True)
    except ImportError:
        raise UnusableStore("PostgreSQL needs Batchyard's `postgres` extra") from None


def is_sqlite(engine: sa.Engine) -> bool:
    return engine.dialect.name == "sqlite"


def _make_durable(connection: SqliteConnection, _record: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST")


@contextmanager
def transaction(engine: sa.Engine, *, write: bool = False) -> Iterator[sa.Connection]:
    """A reader sees one moment of the store, and such writers take turns."""
    with store_errors(), engine.begin() as connection:
        if is_sqlite(engine):  # whose driver would begin none for SELECT or CREATE
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        elif write:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")
        else:
            connection.exec_driver_sql(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                "SET LOCAL idle_in_transaction_session_timeout = 0"
            )
        yield connection


def migrate(engine: sa.Engine) -> None:
    """All the way or not at all."""
    scripts = Path(__file__).with_name("migrations")
    newest = max(scripts.glob("versions/v*.py")).name[1:].partition("_")[0]
    with transaction(engine, write=True) as connection:
        if _revisions(connection) != [newest]:  # so that a restart need not import Alembic
            upgrade(connection, scripts)


def _revisions(connection: sa.Connection) -> list[str]:
    if not sa.inspect(connection).has_table("alembic_version"):
        return []
    return list(connection.scalars(sa.text("SELECT version_num FROM alembic_version")))


def upgrade(connection: sa.Connection, scripts: Path) -> None:
    logging.getLogger("alembic").setLevel(logging.WARNING)
    from alembic import command  # slow, and readers never need it
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    config.attributes["connection"] = connection
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise UnusableStore(f"the store was written by a newer Batchyard: {error}") from None
