"""One node's cgroups: what the plugin needs from either version."""

import errno
import os
import stat

from batchyard.model.record import Record
from batchyard.plugins.container.cgroup import cgroupfs
from batchyard.plugins.container.interface import ContainerSpec

Device = tuple[str, int, int]
"""`b` or `c`, and the major and minor numbers."""


class Placement(Record, frozen=True):
    """Where a step's tasks go."""

    doors: list[str]
    """The files to which a task with one thread writes 0, to join its groups."""
    roots: list[str]
    """The node's own group above each."""
    events: str
    """The file that counts its `oom_kill`."""


class Tree(Record, frozen=True, tag=True):
    """Saved in the node's spool, for shepherds and for the service's successor."""

    roots: dict[str, str]
    """The node's own group for each controller that it can use. `memory` and `freezer` are always there."""
    shielded: bool = False
    """Whether the service is spared by the OOM killer, which its tasks must not inherit."""

    def job_group(self, container: ContainerSpec, controller: str = "memory") -> str:
        return f"{self.roots[controller]}/{container.name}"

    def steps(self, container: ContainerSpec) -> list[int]:
        """Every step that may have a group."""
        names = cgroupfs.children(self.job_group(container))
        return [int(name.removeprefix("step_")) for name in names if name.startswith("step_")]

    def confines_cpus(self, container: ContainerSpec) -> bool:
        return bool(container.cpus) and "cpuset" in self.roots

    def denied_devices(self, container: ContainerSpec) -> list[Device]:
        devices = []
        for path in container.denied_devices if "devices" in self.roots else ():
            try:
                file = os.stat(path)
            except FileNotFoundError:
                continue
            if kind := {stat.S_IFBLK: "b", stat.S_IFCHR: "c"}.get(stat.S_IFMT(file.st_mode)):
                devices.append((kind, os.major(file.st_rdev), os.minor(file.st_rdev)))
        return devices

    def delete(self, container: ContainerSpec) -> None:
        emptied = all(self.remove_step(container, step) for step in self.steps(container))
        if not (emptied and all(map(cgroupfs.remove, self.job_groups(container)))):
            raise OSError(errno.EBUSY, "the job still has processes", self.job_group(container))

    def job_groups(self, container: ContainerSpec) -> list[str]:
        """All that `create` may have made, the memory controller's last."""
        raise NotImplementedError

    def create(self, container: ContainerSpec) -> bool:
        """Sets the limits even if it existed, in case the call that made it was cut short."""
        raise NotImplementedError

    def step_group(self, container: ContainerSpec, step: int) -> str:
        """The group that holds this step's processes and no other's."""
        raise NotImplementedError

    def make_step(self, container: ContainerSpec, step: int, memory: int) -> Placement:
        """`memory` is 0 if the job's limit will do. Raises FileNotFoundError if the job has no group."""
        raise NotImplementedError

    def remove_step(self, container: ContainerSpec, step: int) -> bool:
        raise NotImplementedError

    def set_frozen(self, group: str, frozen: bool) -> None:
        raise NotImplementedError

    def is_frozen(self, group: str) -> bool:
        raise NotImplementedError

    def kill_at_once(self, group: str) -> bool:
        """False if the kernel has no such operation."""
        return False

    def hand_back(self) -> None:
        """Undoes what was changed outside the roots, once they are gone."""
