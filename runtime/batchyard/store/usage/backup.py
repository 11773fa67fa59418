"""Usage's part of a backup, whose one file holds these tables beside the store's."""

from pathlib import Path

import sqlalchemy as sa

from batchyard.store.database import transaction, upgrade
from batchyard.store.tables import copy_tables
from batchyard.store.usage import schema
from batchyard.store.usage.database import Databases, reading, version_of, writing


def _migrate(backup: sa.Connection) -> None:
    upgrade(backup, Path(__file__).with_name("migrations"))


def save_usage(databases: Databases, backup: sa.Engine) -> None:
    if usage := databases.usage():
        with reading(usage) as source, transaction(backup, write=True) as target:
            if version_of(source):
                _migrate(target)
                copy_tables(schema.metadata, source, target)


def restore_usage(databases: Databases, backup: sa.Engine) -> None:
    """A backup without usage leaves what there is."""
    with transaction(backup, write=True) as source:
        if version_of(source):
            _migrate(source)
            with writing(databases.prepare()) as target:
                copy_tables(schema.metadata, source, target)
