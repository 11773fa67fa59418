"""Runs a report in the user's own process, on the database at BATCHYARD_DATABASE, with no cluster."""

import asyncio
import gc
import grp
import os
import pwd
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, cast

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.process import Identity
from batchyard.slurm.errors import error_text
from batchyard.slurm.session import Command, CommandError, Session
from batchyard.store import reader
from batchyard.store.database import StoreError, UnusableStore
from batchyard.store.usage.book import imported_runs, open_book
from batchyard.store.usage.database import Databases
from batchyard.store.usage.statements import statements
from batchyard.transport.requests import GetHistory, GetStatements, Jobs, Request


class OfflineSession:
    """The part of a Session that reports use."""

    def __init__(self, command: str, arguments: Sequence[str], databases: Databases) -> None:
        self.command, self.arguments, self.environment = command, arguments, os.environ
        user = _entry(pwd.getpwuid, os.getuid())
        self.identity = Identity(os.getuid(), os.getgid(), user[0] if user else str(os.getuid()), "")
        self._databases = databases

    def out(self, text: str) -> None:
        sys.stdout.buffer.write(os.fsencode(text))

    def err(self, text: str) -> None:
        sys.stderr.buffer.write(os.fsencode(text))

    async def say(self, key: str, text: str, *, error: bool = False) -> None:
        (self.err if error else self.out)(text)

    async def call(self, request: Request[Any], *, key: str = "") -> Any:
        return _answer(self._databases, request)

    async def cluster_name(self) -> str:
        """The dispatcher's, or else the first by name."""
        with open_book(self._databases) as book:
            if not book.clusters:
                raise UnusableStore("BATCHYARD_DATABASE has no usage; `batchyard rollup` puts it there")
            return book.own_cluster or book.clusters[0]

    async def user_id(self, name: str) -> int | None:
        return _number(pwd.getpwnam, name)

    async def group_id(self, name: str) -> int | None:
        return _number(grp.getgrnam, name)

    async def full_name(self, user: str) -> str:
        entry = _entry(pwd.getpwnam, user)
        return str(entry.pw_gecos).partition(",")[0] if entry else ""


def _entry(look_up: Callable[[Any], Any], key: int | str) -> Any:
    try:
        return look_up(key)
    except (KeyError, ValueError):
        return None


def _number(look_up: Callable[[str], Any], name: str) -> int | None:
    entry = _entry(look_up, name)
    return int(entry[2]) if entry else int(name) if name.isdecimal() and len(name) <= 10 else None


def _answer(databases: Databases, request: Request[Any]) -> Any:
    if isinstance(request, GetStatements):
        with open_book(databases) as book:
            return statements(book, request.query)
    if isinstance(request, GetHistory):
        period, store = (request.filter, request.since, request.until), request.own and databases.store()
        jobs, steps = (
            reader.history(store, *period, duplicates=True, with_steps=request.steps) if store else ([], [])
        )
        return Jobs(jobs, steps, imported_runs(databases, request.imported, *period))
    raise RequestError(ErrorCode.STORE_FAILED, "this needs a running cluster; unset BATCHYARD_DATABASE")


def run_offline(name: str, command: Command, arguments: Sequence[str], url: str) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    gc.disable()
    try:
        with closing(Databases(url)) as databases:
            session = cast(Session, OfflineSession(name, arguments, databases))
            return asyncio.run(_finish(command, session))
    except CommandError as error:
        print(error.text, file=sys.stderr)
        return error.exit_code
    except (RequestError, StoreError, UnusableStore) as error:
        print(
            f"{name}: error: {error_text(error) if isinstance(error, RequestError) else error}",
            file=sys.stderr,
        )
        return 1


async def _finish(command: Command, session: Session) -> int:
    return await command(session)
