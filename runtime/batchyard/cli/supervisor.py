"""Keeps one machine's daemons running, as systemd or Kubernetes would elsewhere.

SIGHUP makes it read the applied manifest again, and SIGTERM shuts the cluster down. It has one thread and
takes signals synchronously, so it may fork freely.
"""

import fcntl
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from batchyard.cli import components, processes
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import DISPATCHER, GATEWAY, SERVICES, SUPERVISOR, PidFile
from batchyard.cli.quiesce import quiesce
from batchyard.model.errors import RequestError
from batchyard.model.manifest_reader import read_manifest
from batchyard.transport.daemon import EXIT_CONFIGURATION
from batchyard.transport.files import replace_file

_SIGNALS = {signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
_HEALTHY_SECONDS = 3
_FREE_RESTARTS = 4
_LONGEST_BACKOFF_SECONDS = 10
_DISORDERLY = "running jobs could not be ended in order, and were killed"

log = logging.getLogger(__name__)


def backoff(early_deaths: int) -> float:
    """Seconds to wait before a restart, after this many short lives in a row."""
    excess = early_deaths - _FREE_RESTARTS
    return 0 if excess <= 0 else min(0.1 * 2.0 ** min(excess, 10), _LONGEST_BACKOFF_SECONDS)


@dataclass
class Component:
    command: list[str]
    pid_file: PidFile
    process: subprocess.Popen[bytes] | None = None
    started: float = 0
    due: float = 0
    early_deaths: int = 0
    failing: bool = False
    """It last ended with an error or a crash of its own."""


class Supervisor:
    def __init__(self, folder: ClusterFolder) -> None:
        self._folder = folder
        self._components: dict[str, Component] = {}
        self._manifest = read_manifest(folder.manifest.read_bytes())
        self._quiescer: int | None = None

    def run(self) -> None:
        self._take_over()
        self._apply_manifest()
        while (received := self._turn(60)) not in (signal.SIGTERM, signal.SIGINT):
            if received == signal.SIGHUP:
                self._reload()
        self._quiesce()
        self._stop_everything()

    def _take_over(self) -> None:
        """A killed supervisor's nodes are needed until their last job ends, in the manifest or not."""
        for orphan in PidFile.all_in(self._folder.run):
            if orphan.name not in SERVICES:
                command = components.node_command(self._folder, orphan.name, [])
                self._components[orphan.name] = Component(command, orphan)

    def _reload(self) -> None:
        try:
            self._manifest = read_manifest(self._folder.manifest.read_bytes())
        except (OSError, RequestError) as error:
            log.error("keeping the previous manifest: %s", error)
        self._apply_manifest()

    def _apply_manifest(self) -> None:
        for name, command in components.commands(self._folder, self._manifest).items():
            component = self._components.setdefault(name, Component(command, PidFile(self._folder.run, name)))
            component.due = 0
            if component.command != command:
                component.command = command
                component.pid_file.signal(signal.SIGTERM)

    def _turn(self, seconds: float) -> int | None:
        """Starts what is due, and waits for a signal."""
        for name, component in self._components.items():
            if component.process is None and component.due <= time.monotonic():
                self._start(name, component)
        waits = [c.due - time.monotonic() for c in self._components.values() if c.process is None]
        received = signal.sigtimedwait(_SIGNALS, max(0, min([seconds, *waits])))
        self._reap()
        return received.si_signo if received else None

    def _start(self, name: str, component: Component) -> None:
        def in_child() -> None:
            # Before the exec, while the child still shares the lock, so that no daemon goes unrecorded.
            component.pid_file.claim()
            signal.pthread_sigmask(signal.SIG_SETMASK, ())

        component.started = time.monotonic()
        try:
            with self._folder.log(name).open("ab") as output:
                component.process = subprocess.Popen(
                    component.command,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    preexec_fn=in_child,
                )
        except (OSError, subprocess.SubprocessError) as error:
            self._failed(name, f"it could not be started, or its pid file written: {error}")
            self._schedule_restart(component)

    def _reap(self) -> None:
        names = {c.process.pid: name for name, c in self._components.items() if c.process}
        with suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if child.si_pid in names:
                    self._on_exit(names.pop(child.si_pid))
                else:
                    os.waitpid(child.si_pid, 0)
                    if child.si_pid == self._quiescer:
                        self._quiescer = None

    def _on_exit(self, name: str) -> None:
        component = self._components[name]
        assert component.process
        component.pid_file.vacate()
        code, component.process = component.process.wait(), None
        if code == EXIT_CONFIGURATION and name not in components.commands(self._folder, self._manifest):
            log.info("%s has retired", name)
            self._components.pop(name).pid_file.remove()
            return
        component.failing = code not in (0, -signal.SIGTERM, -signal.SIGKILL)
        if component.failing:
            self._failed(name, self._last_words(name) if code > 0 else f"it crashed with signal {-code}")
        else:
            log.warning("%s %s", name, f"was ended by signal {-code}" if code else "has stopped")
        self._schedule_restart(component)

    def _schedule_restart(self, component: Component) -> None:
        now = time.monotonic()
        early = now - component.started < _HEALTHY_SECONDS
        component.early_deaths = component.early_deaths + 1 if early else 0
        component.due = now + backoff(component.early_deaths)

    def _last_words(self, name: str) -> str:
        with suppress(OSError), self._folder.log(name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            line = file.read().decode(errors="replace").rstrip().rpartition("\n")[2]
            return line.split(" ERROR ", 1)[-1]
        return "its log cannot be read"

    def _failed(self, name: str, problem: str) -> None:
        log.error("%s failed: %s", name, problem)
        with suppress(OSError):
            replace_file(self._folder.failure(name), problem.encode())

    def _quiesce(self) -> None:
        """Has a child ask for it, so that a daemon which dies meanwhile is still restarted."""
        sound = {name for name, c in self._components.items() if not (c.failing and c.early_deaths)}
        for component in self._components.values():
            component.pid_file.signal(signal.SIGCONT)
            component.failing, component.due = False, 0
        self._quiescer = os.fork()
        if self._quiescer == 0:
            try:
                quiesce(self._folder.socket, sound, self._manifest.spec.timeouts)
            except (RequestError, TimeoutError) as error:
                self._failed(SUPERVISOR, f"{_DISORDERLY}: {error}")
            finally:
                os._exit(0)
        needed = [self._components[DISPATCHER], self._components[GATEWAY]]
        while self._quiescer and not any(component.failing for component in needed):
            self._turn(1)
        if self._quiescer:
            self._failed(SUPERVISOR, f"{_DISORDERLY}: the dispatcher or the gateway does not start")

    def _stop_everything(self) -> None:
        daemons = [component.pid_file for component in self._components.values()]
        processes.stop(daemons)
        self._components.clear()
        # Whatever remains has been handed to this process, as the nearest subreaper.
        processes.wait_until(lambda: not self._kill_descendants(), 10)
        for pid_file in daemons:
            pid_file.remove()
        self._folder.socket.unlink(missing_ok=True)
        self._folder.address.unlink(missing_ok=True)

    def _kill_descendants(self) -> int:
        self._reap()
        descendants = psutil.Process().children(recursive=True)
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        return len(descendants)


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    # `nohup` and a shell's `&` ignore some signals, which jobs would inherit.
    for number in (*_SIGNALS, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.raiseExceptions = False
    folder = ClusterFolder(sys.argv[1])
    os.chdir(folder.path)
    lock = os.open(folder.run / f"{SUPERVISOR}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    processes.adopt_orphans()
    Supervisor(folder).run()
    PidFile(folder.run, SUPERVISOR).remove()
    return 0


if __name__ == "__main__":
    sys.exit(main())
