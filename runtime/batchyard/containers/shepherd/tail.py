"""The end of a script's output, for a job that asks. Its user names the file, so its user reads it."""

import os
import stat
from contextlib import suppress
from functools import partial

from batchyard.containers.shepherd.run import Run
from batchyard.containers.shepherd.task import Context, become_user
from batchyard.containers.spool import write_all
from batchyard.model.limits import MAX_TAIL_BYTES

_PATIENCE_SECONDS = 10


def read_tail(run: Run, helpers: set[int], context: Context, path: str) -> bytes:
    """Empty if it cannot be had. Call it once the step's processes are gone."""
    with suppress(OSError), open(os.memfd_create("tail"), "rb") as copy:
        helpers.add(run.fork(partial(_copy, context, path, copy.fileno())))
        run.loop.until(lambda: not helpers, _PATIENCE_SECONDS)
        run.kill_and_wait()
        return os.pread(copy.fileno(), MAX_TAIL_BYTES, 0)
    return b""


def _copy(context: Context, path: str, copy: int) -> None:
    become_user(context)
    with suppress(OSError):
        output = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        facts = os.fstat(output)
        if stat.S_ISREG(facts.st_mode):
            size = min(facts.st_size, MAX_TAIL_BYTES)
            write_all(copy, os.pread(output, size, facts.st_size - size))
