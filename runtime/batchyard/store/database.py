"""Opens the database and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection as SqliteConnection

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

_BUSY_SECONDS = 5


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


def open_engine(url: str) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except sa.exc.ArgumentError:
        raise UnusableStore("the database must be given as a URL, such as sqlite:///store.db") from None
    if parsed.get_backend_name() != "sqlite" or not parsed.database:
        raise UnusableStore(f"the store must be a SQLite file, which {parsed!r} is not")
    engine = sa.create_engine(parsed, connect_args={"timeout": _BUSY_SECONDS})
    sa.event.listen(engine, "connect", _make_durable)
    return engine


def _make_durable(connection: SqliteConnection, _record: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST")


@contextmanager
def transaction(engine: sa.Engine, *, write: bool = False) -> Iterator[sa.Connection]:
    """Explicit, since Python's SQLite driver begins none for SELECT or for CREATE."""
    with store_errors(), engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        yield connection


def migrate(engine: sa.Engine) -> None:
    """All the way or not at all."""
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with transaction(engine, write=True) as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise UnusableStore(f"the store was written by a newer Batchyard: {error}") from None
