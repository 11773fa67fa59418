"""What a container plugin provides.

A node has one container for each job, and each step's processes are attached to it. The service and each
shepherd make their own instance from the same `Site`, so a plugin keeps its state in the kernel or in
`Site.folder`, not in memory. Shepherds are subreapers, and a plugin may rely on that. This module and the
plugins are loaded into every shepherd, so they import little.
"""

import os
from typing import Protocol

from batchyard.model.record import Record


class Unavailable(Exception):
    """This host cannot use the plugin, for the reason given."""


class Site(Record, frozen=True):
    node: str
    folder: str
    """The plugin's own folder in the node's spool. It is unique on the host, and outlives the service."""
    options: dict[str, str] = {}


class ContainerSpec(Record, frozen=True):
    job: int
    attempt: int
    uid: int
    memory: int
    """MiB, for all of the job's steps together."""
    cpus: tuple[int, ...] = ()
    """The host's CPU numbers; none means no confinement."""
    denied_devices: tuple[str, ...] = ()
    """The files of the node's GPUs that are not the job's. Missing ones are passed over."""

    @property
    def name(self) -> str:
        return f"job_{self.job}.{self.attempt}"


def fingerprint(path: str) -> int:
    """38 bits that tell nodes and jobs on one host apart. Paths that differ a little never share them."""
    return int.from_bytes(os.fsencode(path)) % (2**38 - 45)  # a prime


def refuse_unknown_options(site: Site, plugin: str, *known: str) -> None:
    if unknown := sorted(set(site.options) - set(known)):
        raise Unavailable(
            f"the {plugin} plugin has no option {unknown[0]!r}; its options: {', '.join(known) or 'none'}"
        )


class StepContainer(Protocol):
    """One step's processes, which none of them can leave. It lives in the step's shepherd."""

    hides_devices: bool
    """Whether device rules deny some GPU, so that CUDA numbers only the rest."""

    def enter(self) -> None:
        """Called in each forked task, before it binds itself to CPUs or drops its privileges.

        Where this only passes through an `Entrance`, keep that as `entrance`, and runs of short scripts start
        sooner. The container must then not hold the shepherd's other children.
        """

    def pids(self) -> list[int]: ...

    def signal(self, number: int) -> None: ...

    def kill(self) -> None:
        """SIGKILL for all, frozen or not, however fast they fork. It does not wait."""

    def freeze(self) -> None: ...

    def thaw(self) -> None: ...

    def out_of_memory(self) -> bool:
        """Whether the step has lost a process to a memory limit. Called a few times a second and at the
        end; a plugin that enforces limits by sampling does so here."""

    def close(self) -> None:
        """Called once it is empty."""


class AdoptingContainer(StepContainer, Protocol):
    """Optional, and needed only of the extern step. Without it, ssh logins are refused."""

    def adopt(self, pid: int) -> None:
        """Takes in a process of root's that has one thread, and is no descendant of the shepherd."""


class ContainerPlugin(Protocol):
    """Failures are OSError."""

    def __init__(self, site: Site) -> None: ...

    def prepare(self) -> str:
        """Called by the service at each start, before it starts any shepherd. Returns a description
        for `batchyard status`, such as `cgroup (v2)`, or raises Unavailable."""

    def create(self, container: ContainerSpec) -> bool:
        """False if it existed already."""

    def attach(self, container: ContainerSpec, step: int, memory: int) -> StepContainer:
        """Called in the shepherd. Creates a missing container, and succeeds if repeated. `memory` is the
        step's own limit in MiB."""

    def purge(self, container: ContainerSpec, step: int | None = None) -> bool:
        """Kills what is left of a step whose shepherd died, or of the job. True once nothing is."""

    def delete(self, container: ContainerSpec) -> None:
        """Succeeds if it is unknown, gone, or already being deleted."""

    def release(self) -> None:
        """Undoes `prepare`, when the service stops with no job left."""
