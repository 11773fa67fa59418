"""The `process` plugin, which needs no privileges.

A shepherd is a subreaper, so its descendants are its step. The orphans of a shepherd that has died, and
ssh logins, are found by their marks.
"""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from batchyard.model.step import EXTERN_STEP
from batchyard.plugins.container import procfs
from batchyard.plugins.container.interface import ContainerSpec, Site, fingerprint, refuse_unknown_options
from batchyard.plugins.container.job_files import JobFiles
from batchyard.plugins.container.marks import bearers, put_mark
from batchyard.plugins.container.sampling import MemoryWatch

STEP_BITS = 24


class Process:
    def __init__(self, site: Site) -> None:
        self._site = site

    def prepare(self) -> str:
        refuse_unknown_options(self._site, "process")
        os.makedirs(self._site.folder, exist_ok=True)
        return "process"

    def create(self, container: ContainerSpec) -> bool:
        return self._files(container).create()

    def attach(self, container: ContainerSpec, step: int, memory: int) -> "ProcessStep":
        self.create(container)

        def members(number: int, shepherd: int) -> list[procfs.Status]:
            logins = number == EXTERN_STEP
            return bearers(self._marks(container, number)) if logins else procfs.descendants(shepherd)

        watch = MemoryWatch(self._files(container), step, memory << 20, container.memory << 20, members)
        kind = LoginStep if step == EXTERN_STEP else ProcessStep
        return kind(container.cpus, self._marks(container, step).start, watch)

    def purge(self, container: ContainerSpec, step: int | None = None) -> bool:
        files = self._files(container)
        unclosed = [number for number in files.steps() if step in (None, number)]
        if not unclosed:
            return True
        marks = self._marks(container, step)
        # A scan can miss a process that hands over to its child, so one quiet scan is not believed.
        if _kill_marked(marks) or _kill_marked(marks):
            return False
        for number in unclosed:
            files.remove_step(number)
        return True

    def delete(self, container: ContainerSpec) -> None:
        self._files(container).remove()

    def release(self) -> None:
        pass

    def _files(self, container: ContainerSpec) -> JobFiles:
        return JobFiles(f"{self._site.folder}/{container.name}")

    def _marks(self, container: ContainerSpec, step: int | None) -> range:
        first = 1 << 62 | fingerprint(self._files(container).path) << STEP_BITS
        if step is None:
            return range(first, first + (1 << STEP_BITS))
        mark = first + step % (1 << STEP_BITS)
        return range(mark, mark + 1)


def _kill_marked(marks: range) -> bool:
    """Whether there was anything to kill."""
    doomed = bearers(marks)
    for process in doomed:
        procfs.send(process, signal.SIGKILL)
    return bool(doomed)


class ProcessStep:
    hides_devices = False

    def __init__(self, cpus: tuple[int, ...], mark: int, watch: MemoryWatch) -> None:
        self._cpus = cpus
        self._mark = mark
        self._watch = watch
        self._shepherd = os.getpid()
        self._frozen: dict[tuple[int, int], procfs.Status] = {}

    def enter(self) -> None:
        if self._cpus:
            os.sched_setaffinity(0, self._cpus)
        with suppress(ValueError):  # under a finite hard limit the step goes unmarked
            put_mark(0, self._mark)

    def pids(self) -> list[int]:
        return [process.pid for process in self._members() if process.alive]

    def signal(self, number: int) -> None:
        for process in list(self._members()):
            procfs.send(process, number)

    def kill(self) -> None:
        procfs.kill_descendants(self._shepherd)

    def freeze(self) -> None:
        # A stopped process can still finish a fork, so sweep until all are seen to be at rest.
        seen: set[tuple[int, int]] = set()
        for _ in range(procfs.MAX_SWEEPS):
            before, running = len(seen), False
            for process in self._members():
                seen.add((process.pid, process.started))
                if process.alive and process.state != "T":
                    self._frozen[process.pid, process.started] = process
                    procfs.send(process, signal.SIGSTOP)
                    running |= process.state in "RS"
            if len(seen) == before and not running:
                return
            time.sleep(0.001)

    def thaw(self) -> None:
        # Children first, so that no shell sees one stopped. What the user had stopped stays so.
        while self._frozen:
            procfs.send(self._frozen.popitem()[1], signal.SIGCONT)

    def out_of_memory(self) -> bool:
        return self._watch.enforce()

    def close(self) -> None:
        self._watch.close()

    def _members(self) -> Iterable[procfs.Status]:
        return procfs.walk([self._shepherd])


class LoginStep(ProcessStep):
    """The extern step, whose processes do not descend from its shepherd."""

    def adopt(self, pid: int) -> None:
        if self._cpus:
            os.sched_setaffinity(pid, self._cpus)
        try:
            put_mark(pid, self._mark)
        except ValueError:
            raise OSError("its limit on file locks must be unlimited") from None

    def kill(self) -> None:
        self.freeze()  # so that none forks between the listing and the signal
        self.signal(signal.SIGKILL)

    def _members(self) -> Iterable[procfs.Status]:
        return bearers(range(self._mark, self._mark + 1))
