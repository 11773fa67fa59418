"""The `cray` plugin: each job is a reservation in Cray Linux's libjob.

A shepherd makes a process container, which its tasks inherit, and attaches that to the reservation. Limits,
signals and freezing are left to `cgroup`, or to `process` where that is unavailable.
"""

import ctypes
import errno
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast

from batchyard.plugins.container.cgroup import Cgroup
from batchyard.plugins.container.interface import (
    ContainerPlugin,
    ContainerSpec,
    Site,
    StepContainer,
    Unavailable,
    refuse_unknown_options,
)
from batchyard.plugins.container.process import Process

DEFAULT_LIBRARY = "libjob.so"
FLAGS = 0
NO_JID = (0, 2**64 - 1)

_ID, _INT = ctypes.c_uint64, ctypes.c_int
SIGNATURES = {
    "job_create": (_ID, (_ID, ctypes.c_uint32, _INT)),
    "job_create_reservation": (_INT, (_ID, _INT)),
    "job_attach_reservation": (_INT, (_ID, _ID, _INT)),
    "job_end_reservation": (_INT, (_ID, _INT)),
}


class CrayStep:
    """The other plugin's step, with one more thing to do at its close."""

    def __init__(self, inner: StepContainer, leave: Callable[[], None]) -> None:
        self._inner = inner
        self._leave = leave

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def close(self) -> None:
        self._leave()
        self._inner.close()


class Cray:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._plain_site = Site(site.node, site.folder)
        self._without_cgroups = f"{site.folder}/without-cgroups"
        """Tells shepherds, and a successor that has this service's jobs, which plugin does the rest."""
        self._jids: dict[tuple[str, int], int] = {}

    @cached_property
    def _library(self) -> ctypes.CDLL:
        library = ctypes.CDLL(self._site.options.get("library", DEFAULT_LIBRARY), use_errno=True)
        for name, (result, arguments) in SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        return library

    @cached_property
    def _inner(self) -> ContainerPlugin:
        return (Process if os.path.exists(self._without_cgroups) else Cgroup)(self._plain_site)

    def prepare(self) -> str:
        refuse_unknown_options(self._site, "cray", "library")
        try:
            _ = self._library
        except (OSError, AttributeError) as error:
            raise Unavailable(f"libjob cannot be loaded: {error}") from error
        try:
            description = self._inner.prepare()
        except Unavailable:
            self._inner = Process(self._plain_site)
            description = self._inner.prepare()
            os.close(os.open(self._without_cgroups, os.O_WRONLY | os.O_CREAT, 0o600))
        return f"cray with {description}"

    def create(self, container: ContainerSpec) -> bool:
        existed = self._call("job_create_reservation", container.job, accept=(errno.EEXIST,))
        self._inner.create(container)
        return not existed

    def attach(self, container: ContainerSpec, step: int, memory: int) -> StepContainer:
        key = container.name, step
        jid = self._jids[key] = self._jids.get(key) or self._new_process_container(container.uid)
        attach = "job_attach_reservation", jid, container.job
        if self._call(*attach, accept=(errno.ENOENT, errno.EBUSY)) == errno.ENOENT:
            self.create(container)
            self._call(*attach, accept=(errno.EBUSY,))
        inner = self._inner.attach(container, step, memory)
        return cast(StepContainer, CrayStep(inner, partial(self._leave, key)))

    def purge(self, container: ContainerSpec, step: int | None = None) -> bool:
        return self._inner.purge(container, step)

    def delete(self, container: ContainerSpec) -> None:
        try:
            self._inner.delete(container)
        finally:
            ended = errno.ENOENT, errno.EINPROGRESS, errno.EALREADY
            self._call("job_end_reservation", container.job, accept=ended)

    def release(self) -> None:
        self._inner.release()
        with suppress(FileNotFoundError):
            os.unlink(self._without_cgroups)

    def _new_process_container(self, uid: int) -> int:
        jid = int(self._library.job_create(0, uid, FLAGS))
        if jid in NO_JID:
            raise _failure("job_create")
        return jid

    def _leave(self, key: tuple[str, int]) -> None:
        """A shepherd goes on to other jobs, and must not keep this one's reservation from ending."""
        if self._jids.pop(key, None) and hasattr(self._library, "job_detachpid"):
            self._library.job_detachpid(os.getpid())  # a failure must not fail a finished step

    def _call(self, name: str, *arguments: int, accept: tuple[int, ...]) -> int:
        """0, or the errno if it is one to accept."""
        if getattr(self._library, name)(*arguments, FLAGS) == 0:
            return 0
        if ctypes.get_errno() not in accept:
            raise _failure(name)
        return ctypes.get_errno()


def _failure(function: str) -> OSError:
    code = ctypes.get_errno()
    return OSError(code, f"{function}: {os.strerror(code)}")
