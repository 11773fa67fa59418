"""The `process` plugin, which needs no privileges.

A shepherd is a subreaper, so its descendants are its step. Should a shepherd die, its orphans are found
by a mark that survives fork, exec, setsid and a cleared environment: the soft value of RLIMIT_LOCKS, a
limit that Linux keeps but does not enforce.
"""

import os
import resource
import signal
import time
from contextlib import suppress

from batchyard.plugins.container import procfs
from batchyard.plugins.container.interface import ContainerSpec, Site, fingerprint, refuse_unknown_options
from batchyard.plugins.container.job_files import JobFiles
from batchyard.plugins.container.sampling import MemoryWatch

RLIMIT_LOCKS = 10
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
        watch = MemoryWatch(self._files(container), step, memory << 20, container.memory << 20)
        return ProcessStep(container.cpus, self._marks(container, step).start, watch)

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


def _mark_of(pid: int) -> int:
    value = procfs.peek(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split(None, 1)
    return int(value[0]) if value and value[0].isdigit() else 0


def _kill_marked(marks: range) -> bool:
    """Whether there was anything to kill. Descendants go too, since they may have changed their mark."""
    candidates = (procfs.status(pid) for pid in procfs.all_pids() if _mark_of(pid) in marks)
    marked = [process for process in candidates if process and _mark_of(process.pid) in marks]
    doomed = [p for p in (*marked, *procfs.walk(process.pid for process in marked)) if p.alive]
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
            resource.setrlimit(RLIMIT_LOCKS, (self._mark, resource.getrlimit(RLIMIT_LOCKS)[1]))

    def pids(self) -> list[int]:
        return [process.pid for process in procfs.descendants(self._shepherd)]

    def signal(self, number: int) -> None:
        for process in procfs.descendants(self._shepherd):
            procfs.send(process, number)

    def kill(self) -> None:
        procfs.kill_descendants(self._shepherd)

    def freeze(self) -> None:
        # A stopped process can still finish a fork, so sweep until all are seen to be at rest.
        seen: set[tuple[int, int]] = set()
        for _ in range(procfs.MAX_SWEEPS):
            before, running = len(seen), False
            for process in procfs.walk([self._shepherd]):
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
