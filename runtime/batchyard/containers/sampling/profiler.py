"""A shepherd's part in profiling a step."""

import fcntl
import os
import select
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import msgspec

from batchyard.containers.protocol import ProfilePlan
from batchyard.containers.sampling.counters import cpu_frequency
from batchyard.containers.sampling.recorder import Recorder, next_sample
from batchyard.containers.sampling.tasks import TaskUse
from batchyard.containers.shepherd.children import Complaint, Exit
from batchyard.containers.shepherd.flock import Flock
from batchyard.containers.shepherd.plan import Plan
from batchyard.containers.shepherd.run import Run
from batchyard.hdf5 import journal

_ATOMIC_BYTES = select.PIPE_BUF // journal.ROW.size * journal.ROW.size
_PIPE_BYTES = 1 << 20
_MANY_TASKS = 128
_QUIET_SECONDS = 60
_FINISH_SECONDS = 20


class Profiler:
    """Nothing here fails a step: `finish` returns what went wrong, for the user to be told."""

    def __init__(self, run: Run, plan: Plan, flock: Flock, profile: ProfilePlan) -> None:
        self._run = run
        self._flock = flock
        self._interval = profile.intervals.get("task")
        ranks = plan.share.ranks
        self._use = TaskUse(ranks[0], flock.tasks, flock.helpers)
        self._frequency = cpu_frequency(min(run.launch.cpus or os.sched_getaffinity(0)))
        self._last_rows: dict[int, bytes] = {}
        self._complaint = Complaint()
        self._began = time.monotonic()
        started = int(time.time())
        header = journal.Header(
            journal.VERSION,
            plan.node,
            plan.node_index,
            len(ranks),
            plan.cpus_per_task,
            started,
            _QUIET_SECONDS,
        )
        self._recorder = Recorder(plan.context, profile, header, self._began)
        reader, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        if len(ranks) > _MANY_TASKS:
            with suppress(OSError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._fork(partial(self._recorder.record, reader))
        os.close(reader)
        self._schedule()

    def _fork(self, work: Callable[[], None]) -> None:
        try:
            self._flock.helpers.add(self._run.fork(work, self._complaint))
        except OSError as error:
            self._complaint.make(str(error))

    def _schedule(self) -> None:
        if self._interval:
            elapsed = time.monotonic() - self._began
            self._run.loop.later(next_sample(elapsed, self._interval) - elapsed, self._sample)

    def _sample(self) -> None:
        self._send(self._use.sample())
        self._schedule()

    def reap(self) -> tuple[list[Exit], bool]:
        exits, remain, ended = self._use.reap()
        if ended:
            self._send(ended)
        return exits, remain

    def _send(self, ranks: Iterable[int]) -> None:
        if self._interval is None:
            return
        elapsed, frequency, rows = time.monotonic() - self._began, self._frequency(), bytearray()
        for rank in ranks:
            values = msgspec.structs.astuple(self._use.latest[rank])
            self._last_rows[rank] = journal.row("task", rank, elapsed, frequency, *values)
            rows += self._last_rows[rank]
        # Whole rows are dropped while the recorder is stuck, which later ones make up for.
        with suppress(OSError):
            for start in range(0, len(rows) if self._pipe >= 0 else 0, _ATOMIC_BYTES):
                os.write(self._pipe, rows[start : start + _ATOMIC_BYTES])

    def dismiss(self) -> None:
        """Lets the recorder end."""
        self._run.loop.cancel(self._sample)
        os.close(self._pipe)
        self._pipe = -1

    def finish(self) -> str:
        """If this takes too long the journal stays, and whoever merges it finishes it."""
        earlier = self._complaint.take()
        self._fork(partial(self._recorder.finish, b"".join(self._last_rows.values())))
        self._run.loop.until(lambda: not self._flock.helpers, _FINISH_SECONDS)
        self._run.kill_and_wait()
        return self._complaint.take() or earlier
