"""The two children that write a step's profile, as its user."""

import fcntl
import os
import select
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from batchyard.containers.protocol import ProfilePlan
from batchyard.containers.sampling import counters
from batchyard.containers.sampling.nvml import Gpus
from batchyard.containers.shepherd.children import close_all_but, ignore_signals
from batchyard.containers.shepherd.task import Context, become_user
from batchyard.containers.spool import write_all
from batchyard.hdf5 import journal
from batchyard.hdf5.folder import JOURNAL, make_user_folder
from batchyard.model.profile import Source
from batchyard.transport.framing import frame

_FINDERS: dict[Source, Callable[[], counters.Counter | None]] = {
    "energy": counters.energy,
    "network": counters.network,
    "filesystem": counters.filesystem,
}
_Reader = Callable[[], dict[int, list[float]]]


class Recorder(msgspec.Struct):
    context: Context
    plan: ProfilePlan
    header: journal.Header
    began: float
    """On the monotonic clock."""

    @property
    def _path(self) -> str:
        return f"{self.plan.folder}/{self.plan.stem}{JOURNAL}"

    def _become_user(self) -> None:
        with suppress(OSError):
            make_user_folder(self.plan.folder, self.context.owner)
        become_user(self.context)
        os.umask(0o077)
        make_user_folder(self.plan.folder, self.context.owner)

    def _create(self) -> int:
        file = os.open(
            self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600
        )
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        write_all(file, frame(self.header))
        return file

    def record(self, pipe: int) -> None:
        """Until the shepherd closes the pipe."""
        ignore_signals()
        close_all_but(pipe)
        intervals, readers = self.plan.intervals, dict[Source, _Reader]()
        for source in intervals.keys() & _FINDERS.keys():
            if counter := _FINDERS[source]():
                readers[source] = partial(lambda read: {0: read()}, counter)
        self._become_user()
        file = self._create()
        if "gpu" in intervals and self.plan.gpus:
            readers["gpu"] = Gpus(self.plan.gpus).read
        due = {source: next_sample(0, intervals[source]) for source in readers}
        ended = False
        while not ended:
            wait = min([self.header.interval, *(when - self._elapsed() for when in due.values())])
            rows = b""
            if select.select([pipe], [], [], max(0, wait))[0]:
                rows = os.read(pipe, journal.ROW.size * 4096)
                ended = not rows
            now = self._elapsed()
            for source in [source for source, when in due.items() if ended or when <= now]:
                due[source] = next_sample(now, intervals[source])
                for number, values in readers[source]().items():
                    rows += journal.row(source, number, now, *values)
            if rows:
                write_all(file, rows)
            else:
                os.utime(file)

    def _elapsed(self) -> float:
        return time.monotonic() - self.began

    def finish(self, last_rows: bytes) -> None:
        ignore_signals()
        close_all_but()
        # Before becoming the user, who may be unable to read where Python is installed.
        from batchyard.hdf5 import conversion

        self._become_user()
        if not (os.path.exists(self._path) and os.path.getsize(self._path)):  # killed that early
            os.close(self._create())
        conversion.finish(self._path, last_rows)


def next_sample(elapsed: float, interval: int) -> float:
    """After a second, so that a short step has a sample too, and then at each multiple of the interval."""
    return 1 if elapsed < 1 else (elapsed // interval + 1) * interval
