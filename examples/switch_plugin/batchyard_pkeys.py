"""An example switch plugin: each job gets an InfiniBand partition of its own.

The site's `program` does the talking to the fabric, and must bear being repeated:

    PROGRAM create KEY NODE...    on the dispatcher, before the job starts
    PROGRAM flush KEY NODE        on each node, once the job's processes are gone
    PROGRAM delete KEY            on the dispatcher, before the job leaves the queue
"""

import logging
import queue
import subprocess
import threading
import time
from collections.abc import Callable

from batchyard.model.job import Job
from batchyard.model.section import Section
from batchyard.model.step import Step
from batchyard.plugins.switch.interface import (
    Environment,
    JobOnNode,
    NodeStep,
    Options,
    SwitchPlugin,
    TaskPlace,
    read_options,
)


class Settings(Section, frozen=True):
    program: str = "/usr/local/sbin/fabric-partition"
    keys: int = 100


class PartitionKeys(SwitchPlugin):
    id = 1000
    serves_batch_steps = True

    def __init__(self, options: Options) -> None:
        self._settings = read_options(options, Settings)
        if not 0 < self._settings.keys < 0x7FFF:
            raise ValueError("`keys` must be from 1 to 32766")
        self._keys: dict[int, int] = {}
        self._ending: dict[int, threading.Event] = {}
        self._work: queue.SimpleQueue[tuple[list[str], list[Callable[[], None]]]] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._serve, daemon=True)

    def recover_job(self, job: Job, data: bytes) -> None:
        self._keys[job.id] = int(data, 16)

    def can_start(self, job: Job) -> bool:
        return len(self._keys) < self._settings.keys

    def start_job(self, job: Job, done: Callable[[], None]) -> tuple[bytes, bool]:
        if job.id not in self._keys:
            self._keys[job.id] = min(set(range(1, len(self._keys) + 2)) - set(self._keys.values()))
        key = hex(self._keys[job.id])
        self._run_later(["create", key, *job.nodes], done)
        return key.encode(), False

    def end_job(self, job: Job, done: Callable[[], None]) -> bool:
        if job.id in self._keys and job.id not in self._ending:
            deleted = self._ending[job.id] = threading.Event()
            self._run_later(["delete", hex(self._keys[job.id])], deleted.set, done)
        elif job.id in self._ending and self._ending[job.id].is_set():
            del self._ending[job.id], self._keys[job.id]
        return job.id not in self._keys

    def _run_later(self, arguments: list[str], *then: Callable[[], None]) -> None:
        """The dispatcher must not wait. One thread keeps a `delete` behind its `create`."""
        if not self._worker.is_alive():
            self._worker.start()
        self._work.put(([self._settings.program, *arguments], list(then)))

    def _serve(self) -> None:
        while True:
            command, then = self._work.get()
            while not _succeeds(command):
                time.sleep(1)
            for callback in then:
                callback()

    def node_step(self, place: JobOnNode, step: Step, data: bytes) -> NodeStep:
        return KeyVariable(place.data)

    def clean_up_job(self, place: JobOnNode) -> None:
        if not _succeeds([self._settings.program, "flush", place.data.decode(), place.node]):
            raise OSError(f"the partition {place.data.decode()} was not flushed")


class KeyVariable(NodeStep):
    def __init__(self, key: bytes) -> None:
        self._key = key

    def attach(self, environment: Environment, task: TaskPlace) -> None:
        if self._key:
            environment[b"UCX_IB_PKEY"] = self._key


def _succeeds(command: list[str]) -> bool:
    try:
        subprocess.run(command, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        logging.getLogger(__name__).error("%s", error)
        return False
    return True
