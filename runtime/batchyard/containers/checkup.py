"""What a node finds out about itself from time to time: its health, and whether it can run images.

A program may hang even in `exec`, so each run has a thread, and the event loop only keeps the time.
"""

import asyncio
import io
import logging
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from batchyard.containers.shepherd.task import SYSTEM_PATH
from batchyard.model.manifest import HealthCheck
from batchyard.transport.orders import Finding

log = logging.getLogger(__name__)
_MAX_REASON_LENGTH = 500
_MAX_READ_BYTES = 16 << 10


class Checkup:
    """Repeats a test, one run at a time. The test returns what is wrong, or nothing."""

    def __init__(self, what: str, changed: Callable[[], None]) -> None:
        self._what = what
        self._changed = changed
        self._loop = asyncio.get_running_loop()
        self._began = self._ended = 0.0
        self._running = self._overdue = False
        self._due = True
        self._group = 0
        self._output: BinaryIO = io.BytesIO()
        self.finding: Finding | None = None

    @property
    def first_run_pending(self) -> bool:
        return self._running and self.finding is None

    def hasten(self) -> None:
        self._due = True

    def start_afresh(self) -> None:
        """A run that is under way is killed, and does not count."""
        self._due = self._overdue = True

    def tick(self, test: Callable[[], str], interval: float, timeout: float) -> None:
        now = time.monotonic()
        with suppress(ValueError):  # closed, since no program is running
            self._output.truncate(_MAX_READ_BYTES)  # it is in memory, which a runaway program would fill
        if not self._running and (self._due or now - self._ended >= interval):
            self._due = False
            self._running, self._overdue, self._began = True, False, now
            threading.Thread(target=self._run, args=(test,), daemon=True).start()
        elif self._running and (self._overdue or now - self._began > timeout):
            if not self._overdue:
                self._overdue = True
                problem = f"{self._what} ran for over {timeout:g} s\n{self._printed()}"
                self._loop.call_soon(self._conclude, problem)
            self.kill()

    def kill(self) -> None:
        if group := self._group:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def command(self, argv: Sequence[str], environment: Mapping[str, str], **options: Any) -> str:
        """For a test to call. If the program fails: what it printed, or else how it ended."""
        # A file and not a pipe, which the program's background work would hold open.
        with open(os.memfd_create("output"), "w+b") as output:
            self._output = output
            options |= {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(argv, env=environment, cwd="/", start_new_session=True, **options)
            self._group = process.pid
            code = process.wait()
            self._group = 0
            said = self._printed()
        outcome = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
        return (said or f"{argv[0]} {outcome}") if code else ""

    def _printed(self) -> str:
        with suppress(ValueError):
            self._output.seek(0)
            return self._output.read(_MAX_READ_BYTES).rstrip(b"\0").decode(errors="replace").strip()
        return ""

    def _run(self, test: Callable[[], str]) -> None:
        try:
            problem = test()
        except Exception as error:
            problem = f"{self._what} could not run: {error}"
        with suppress(RuntimeError):  # the service has stopped
            self._loop.call_soon_threadsafe(self._on_end, problem)

    def _on_end(self, problem: str) -> None:
        self._running, self._ended = False, time.monotonic()
        if not self._overdue:
            self._conclude(problem)

    def _conclude(self, problem: str) -> None:
        before, self.finding = self.finding, Finding(time.time(), problem and _one_line(problem))
        if before is None or before.problem != self.finding.problem:
            if problem or before:
                log.info("%s: %s", self._what, self.finding.problem or "passed")
            self._changed()


def _one_line(text: str) -> str:
    """As a node's reason, which reports print in a column."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # colours
    lines = ("".join(c if c.isprintable() else " " for c in line).split() for line in text.splitlines())
    return "; ".join(" ".join(words) for words in lines if words)[:_MAX_REASON_LENGTH].strip() or "failed"


class Health(Checkup):
    """The site's health check."""

    def __init__(self, node: str, commands: str | None, changed: Callable[[], None]) -> None:
        super().__init__("the health check", changed)
        path = os.pathsep.join(filter(None, (commands, SYSTEM_PATH)))
        self._environment = {"PATH": path, "SLURMD_NODENAME": node}
        self._settings = HealthCheck()

    def follow(self, settings: HealthCheck, cluster: str, *, busy: bool) -> None:
        if settings != self._settings:
            self._settings = settings
            self.start_afresh()
        # Whatever its state, a node that has failed needs the chance to pass.
        failing = self.finding and self.finding.problem
        due = settings.program and (
            failing or settings.node_state in ("any", "allocated" if busy else "idle")
        )
        environment = self._environment | {"SLURM_CLUSTER_NAME": cluster}
        if due or self._running:
            self.tick(
                lambda: self.command([settings.program], environment),
                settings.interval_seconds,
                settings.timeout_seconds,
            )
