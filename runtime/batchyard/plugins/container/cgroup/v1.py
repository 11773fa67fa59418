"""Version 1, where each controller has its own hierarchy and every group costs time.

So a job has groups only where it needs them, the freezer's are flat, and the batch script shares the job's
memory group, which counts the kills among its own processes apart from those of the steps beneath it.

    memory/ROOT/JOB[/step_N]    freezer/ROOT/JOB.step_N    cpuset/ROOT/JOB    devices/ROOT/JOB
"""

import os
from contextlib import suppress

from batchyard.model.step import BATCH_STEP
from batchyard.plugins.container import procfs
from batchyard.plugins.container.cgroup import cgroupfs
from batchyard.plugins.container.cgroup.tree import Placement, Tree
from batchyard.plugins.container.interface import ContainerSpec, Unavailable

CONTROLLERS = ["memory", "freezer", "cpuset", "devices"]


class V1(Tree, frozen=True):
    def steps(self, container: ContainerSpec) -> list[int]:
        has_batch = os.access(self.step_group(container, BATCH_STEP), os.F_OK)
        return Tree.steps(self, container) + ([BATCH_STEP] if has_batch else [])

    def job_groups(self, container: ContainerSpec) -> list[str]:
        wanted = {"cpuset": container.cpus, "devices": container.denied_devices, "memory": True}
        return [self.job_group(container, name) for name in wanted if wanted[name] and name in self.roots]

    def create(self, container: ContainerSpec) -> bool:
        group = self.job_group(container)
        created = cgroupfs.make(group)
        _limit_memory(group, container.memory)
        if self.confines_cpus(container):
            cgroupfs.make(group := self.job_group(container, "cpuset"))
            # The root balances these CPUs already, and saying so spares a rebuild of the scheduler's domains.
            cgroupfs.write(group, "cpuset.sched_load_balance", 0)
            _inherit(group, "cpuset.mems")
            cgroupfs.write(group, "cpuset.cpus", ",".join(map(str, container.cpus)))
        if devices := self.denied_devices(container):
            cgroupfs.make(group := self.job_group(container, "devices"))
            for kind, major, minor in devices:
                cgroupfs.write(group, "devices.deny", f"{kind} {major}:{minor} rwm")
        return created

    def step_group(self, container: ContainerSpec, step: int) -> str:
        return f"{self.job_group(container, 'freezer')}.step_{step}"

    def make_step(self, container: ContainerSpec, step: int, memory: int) -> Placement:
        wanted = {"memory": True, "cpuset": self.confines_cpus(container)}
        wanted["devices"] = bool(self.denied_devices(container))
        groups = {name: self.job_group(container, name) for name in wanted if wanted[name]}
        for group in groups.values():
            os.stat(group)
        if memory or step != BATCH_STEP:
            groups["memory"] += f"/step_{step}"
            cgroupfs.make(groups["memory"])
            _limit_memory(groups["memory"], memory)
        groups["freezer"] = self.step_group(container, step)
        cgroupfs.make(groups["freezer"])
        roots = [self.roots[name] for name in groups]
        # A thread that moves itself through `tasks` skips the kernel's global lock, and so its wait for RCU.
        return Placement(
            [f"{group}/tasks" for group in groups.values()], roots, f"{groups['memory']}/memory.oom_control"
        )

    def remove_step(self, container: ContainerSpec, step: int) -> bool:
        # The memory group goes last, since `steps` finds the other by it.
        memory_group = f"{self.job_group(container)}/step_{step}"
        return cgroupfs.remove(self.step_group(container, step)) and cgroupfs.remove(memory_group)

    def set_frozen(self, group: str, frozen: bool) -> None:
        cgroupfs.write_if_present(group, "freezer.state", "FROZEN" if frozen else "THAWED")

    def is_frozen(self, group: str) -> bool:
        return procfs.peek(f"{group}/freezer.state") != b"FREEZING\n"


def _limit_memory(group: str, mebibytes: int) -> None:
    if mebibytes:
        cgroupfs.write(group, "memory.limit_in_bytes", mebibytes << 20)
        if not cgroupfs.write_if_present(group, "memory.memsw.limit_in_bytes", mebibytes << 20):
            cgroupfs.write(group, "memory.swappiness", 0)  # swap is not counted here, so none may be used


def _inherit(group: str, name: str) -> None:
    cgroupfs.write(group, name, procfs.read(f"{os.path.dirname(group)}/{name}").decode())


def establish(own: dict[str, str], name: str, held: dict[str, int]) -> V1:
    """Makes the node's roots beneath `own`, and puts each in `held` with the descriptor that holds it."""
    if "freezer" not in own:
        raise Unavailable("the cgroup v1 freezer is not mounted")
    roots = {controller: f"{own[controller]}/{name}" for controller in CONTROLLERS if controller in own}
    if len(set(roots.values())) < len(roots):
        raise Unavailable(f"the cgroup v1 controllers {', '.join(roots)} do not each have their own mount")
    for controller, root in list(roots.items()):
        try:
            held[root] = cgroupfs.make_and_hold(root)
            _set_up(controller, root)
        except OSError:
            if controller in ("memory", "freezer"):
                raise
            del roots[controller]
    return V1(roots)


def _set_up(controller: str, root: str) -> None:
    if controller == "memory":
        if b"oom_kill " not in procfs.read(f"{root}/memory.oom_control"):
            raise Unavailable("this kernel does not count a cgroup's out-of-memory kills; Linux 4.13 does")
        with suppress(OSError):  # refused where it is inherited or already in use
            cgroupfs.write(root, "memory.use_hierarchy", 1)
        cgroupfs.write(root, "memory.oom_control", 0)  # inherited, a 1 would hang jobs at their limit
    elif controller == "cpuset":
        _inherit(root, "cpuset.mems")
        _inherit(root, "cpuset.cpus")
    elif controller == "devices":
        cgroupfs.write(root, "devices.deny", "c 4095:0 m")  # no such device: shows that rules may be set
