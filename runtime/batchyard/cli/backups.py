"""`batchyard backup` and `batchyard restore`, on a folder's store or on the one at BATCHYARD_DATABASE."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from batchyard.cli.errors import LaunchError
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import PidFile
from batchyard.store import backup
from batchyard.store.database import StoreError, UnusableStore, open_engine

Store = ClusterFolder | str
"""A cluster's folder, or a database's URL."""


def back_up(store: Store, path: Path) -> None:
    if isinstance(store, ClusterFolder):
        store.refuse_tampering()
        if not store.database.exists():
            raise LaunchError(f"there is no store in {store.path}")
        if Path(os.path.realpath(path)).is_relative_to(store.store.resolve()):
            raise LaunchError(f"a backup must lie outside {store.store}")
    with _opened(store) as engine:
        backup.back_up(engine, path)


def restore(store: Store, path: Path, next_job_id: int) -> int:
    """Returns the next job id."""
    if not path.is_file():
        raise LaunchError(f"there is no file {path}")
    with _stopped(store), _opened(store) as engine:
        return backup.restore(engine, path, next_job_id)


@contextmanager
def _stopped(store: Store) -> Iterator[None]:
    """The store refuses an active dispatcher by itself, but cannot know of one about to be restarted."""
    if isinstance(store, str):
        yield
        return
    store.prepare()
    with store.locked():
        if PidFile.all_in(store.run):
            raise LaunchError(f"the cluster in {store.path} is in use; run `batchyard down` first")
        yield


@contextmanager
def _opened(store: Store) -> Iterator[sa.Engine]:
    url = store if isinstance(store, str) else sa.URL.create("sqlite", database=str(store.database))
    try:
        engine = open_engine(url)
        try:
            yield engine
        finally:
            engine.dispose()
    except (StoreError, UnusableStore) as error:
        raise LaunchError(str(error)) from None
