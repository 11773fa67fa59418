"""Version 2: one hierarchy, with ROOT/JOB/step_N in it.

A group other than the host's topmost cannot both hold processes and pass controllers on. So the daemons
in the service's group move to a leaf beside the roots, provided that nothing else is there.
"""

import errno
import os
import time
from contextlib import suppress

from batchyard.plugins.container import procfs
from batchyard.plugins.container.cgroup import cgroupfs
from batchyard.plugins.container.cgroup.tree import Device, Placement, Tree
from batchyard.plugins.container.interface import ContainerSpec, Unavailable

DAEMONS = "batchyard-daemons"
CONTROLLERS = ("memory", "cpuset")
MAX_ATTEMPTS = 100
RETRY_SECONDS = 0.01


class V2(Tree, frozen=True):
    def job_groups(self, container: ContainerSpec) -> list[str]:
        return [self.job_group(container)]

    def create(self, container: ContainerSpec) -> bool:
        group = self.job_group(container)
        created = cgroupfs.make(group)
        _limit_memory(group, container.memory)
        if self.confines_cpus(container):
            cgroupfs.write(group, "cpuset.cpus", ",".join(map(str, container.cpus)))
        if devices := self.denied_devices(container):
            _deny(group, devices)
        cgroupfs.write(group, "cgroup.subtree_control", "+memory")
        return created

    def step_group(self, container: ContainerSpec, step: int) -> str:
        return f"{self.job_group(container)}/step_{step}"

    def make_step(self, container: ContainerSpec, step: int, memory: int) -> Placement:
        group = self.step_group(container, step)
        cgroupfs.make(group)
        events = f"{group}/memory.events"
        os.stat(events)  # there only once `create` has got to its end
        _limit_memory(group, memory)
        return Placement([f"{group}/cgroup.procs"], [self.roots["memory"]], events)

    def remove_step(self, container: ContainerSpec, step: int) -> bool:
        return cgroupfs.remove(self.step_group(container, step))

    def set_frozen(self, group: str, frozen: bool) -> None:
        cgroupfs.write_if_present(group, "cgroup.freeze", int(frozen))

    def is_frozen(self, group: str) -> bool:
        return b"frozen 0" not in procfs.peek(f"{group}/cgroup.events")

    def kill_at_once(self, group: str) -> bool:
        return cgroupfs.write_if_present(group, "cgroup.kill", 1)

    def hand_back(self) -> None:
        base = os.path.dirname(self.roots["memory"])
        leaf = f"{base}/{DAEMONS}"
        if cgroupfs.children(base) == [DAEMONS]:
            with suppress(OSError):  # another node has just come, or is doing the same
                _pass_on(base, _listed(base, "cgroup.subtree_control"), "-")
                # All in the leaf are Batchyard's. One that is ending cannot move, and is waited for.
                for _ in range(MAX_ATTEMPTS):
                    _move(cgroupfs.own_pids(leaf), base)
                    if cgroupfs.remove(leaf):
                        return
                    time.sleep(RETRY_SECONDS)


def _limit_memory(group: str, mebibytes: int) -> None:
    if mebibytes:
        cgroupfs.write(group, "memory.max", mebibytes << 20)
        cgroupfs.write_if_present(group, "memory.swap.max", 0)  # swap would come on top of the limit


def _deny(group: str, devices: list[Device]) -> None:
    from batchyard.plugins.container.cgroup import device_filter  # keeps ctypes out of shepherds

    device_filter.deny(group, devices)


def establish(own: str, name: str, held: dict[str, int]) -> V2:
    """Makes the node's root beneath `own`, and puts it in `held` with the descriptor that holds it."""
    base = own.removesuffix(f"/{DAEMONS}")
    controllers = _listed(base, "cgroup.controllers")
    if "memory" not in controllers:
        raise Unavailable(f"the memory controller is not delegated to the cgroup {base}")
    root = f"{base}/{name}"
    held[root] = cgroupfs.make_and_hold(root)
    if not os.path.exists(f"{root}/cgroup.freeze"):
        raise Unavailable("this kernel cannot freeze a v2 cgroup; Linux 5.2 can")
    _obtain(base, root, controllers)
    return V2(dict.fromkeys(["freezer", *controllers, *(["devices"] if _can_deny(root) else [])], root))


def _obtain(base: str, root: str, controllers: list[str]) -> None:
    # The launcher may be starting other nodes in this group, and those may be doing the same as this one.
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        try:
            is_topmost = not os.path.exists(f"{base}/cgroup.type")
            if not is_topmost and (daemons := _daemons_in(base)):
                cgroupfs.make(f"{base}/{DAEMONS}")
                _move(daemons, f"{base}/{DAEMONS}")
            _pass_on(base, controllers)
            _pass_on(root, controllers)
            return
        except OSError as error:
            if not attempts_left or error.errno not in (errno.EBUSY, *procfs.GONE):
                raise
            time.sleep(RETRY_SECONDS)


def _can_deny(root: str) -> bool:
    cgroupfs.make(probe := f"{root}/probe")
    try:
        _deny(probe, [])
    except OSError:
        return False
    finally:
        cgroupfs.remove(probe)
    return True


def _listed(group: str, name: str) -> list[str]:
    return [word for word in procfs.read(f"{group}/{name}").decode().split() if word in CONTROLLERS]


def _pass_on(group: str, controllers: list[str], sign: str = "+") -> None:
    cgroupfs.write(group, "cgroup.subtree_control", " ".join(sign + name for name in controllers))


def _daemons_in(group: str) -> list[int]:
    """The group's processes. One that is not Batchyard's makes the plugin unavailable."""
    daemons = []
    # All in a node's pod are Batchyard's, sshd and SSSD too.
    in_pod = b"\0batchyard_operator.pod\0" in procfs.peek("/proc/1/cmdline")
    for pid in cgroupfs.own_pids(group):
        command = os.fsdecode(procfs.peek(f"/proc/{pid}/cmdline")).split("\0")
        if pid == os.getpid() or (in_pod and pid) or is_batchyard(command):
            daemons.append(pid)
        elif command[0] or not pid:  # no command: it is ending or in exec. 0: another namespace's
            raise Unavailable(
                f"the cgroup {group} also holds process {pid} ({command[0]}), so it cannot have limits "
                "beneath it; start Batchyard in a cgroup of its own, such as with "
                "`systemd-run --scope -p Delegate=yes`"
            )
    return daemons


def is_batchyard(command: list[str]) -> bool:
    """Whether it is Python running the `batchyard` script, one of its modules, or a pod's process 1."""
    if not os.path.basename(command[0]).startswith("python"):
        return False
    program = next((word for word in command[1:] if not word.startswith("-")), "")
    is_module = "-m" in command[: command.index(program)] if program else False
    if is_module and program == "batchyard_operator.pod":
        return True
    return (program.partition(".")[0] if is_module else os.path.basename(program)) == "batchyard"


def _move(pids: list[int], group: str) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            cgroupfs.write(group, "cgroup.procs", pid)
