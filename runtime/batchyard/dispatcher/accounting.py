"""Answers reports and runs the rollup for sacctmgr, apart from everything that a submission waits for."""

import asyncio
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import sqlalchemy as sa

from batchyard.model.errors import ErrorCode
from batchyard.store import audit
from batchyard.store.database import StoreError, UnusableStore
from batchyard.store.usage.book import open_book
from batchyard.store.usage.database import Databases
from batchyard.store.usage.statements import statements
from batchyard.transport.requests import Done, Failure, GetAudit, GetStatements, RunRollup

log = logging.getLogger(__name__)
_COMPLAINT_BYTES = 4000


class Accounting:
    def __init__(self, engine: sa.Engine, databases: Databases) -> None:
        self._url = engine.url.render_as_string(hide_password=False)
        self._databases = databases
        self._threads = ThreadPoolExecutor(2)

    async def answer(self, request: GetStatements | RunRollup | GetAudit) -> bytes | Failure:
        try:
            if isinstance(request, RunRollup):
                return await self._roll_up(request)
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._read, request)
        except (StoreError, UnusableStore, OSError) as error:
            return Failure(ErrorCode.STORE_FAILED, f"the records cannot be read: {error}")
        except Exception:
            log.exception("a fault in %s", type(request).__name__)
            return Failure(ErrorCode.INVALID_REQUEST, "the dispatcher failed on this; see its log")

    def _read(self, request: GetStatements | GetAudit) -> bytes:
        if isinstance(request, GetAudit):
            return msgspec.msgpack.encode(audit.entries(self._databases, request.query))
        with open_book(self._databases) as book:
            return msgspec.msgpack.encode(statements(book, request.query))

    async def _roll_up(self, request: RunRollup) -> bytes | Failure:
        options = {
            "since": request.since and f"@{request.since}",
            "until": request.until and f"@{request.until}",
            "archive": request.archive,
            "keep-days": request.archive and str(request.keep_days),
            "load": request.load,
        }
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "batchyard.rollup", "--once"),
            *(f"--{name}={value}" for name, value in options.items() if value),
            env=os.environ | {"BATCHYARD_DATABASE": self._url},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        _, complaint = await process.communicate()
        if process.returncode:
            text = complaint[-_COMPLAINT_BYTES:].decode(errors="replace").strip()
            return Failure(
                ErrorCode.INVALID_ACCOUNTING, text or f"the rollup ended with {process.returncode}"
            )
        return msgspec.msgpack.encode(Done())
