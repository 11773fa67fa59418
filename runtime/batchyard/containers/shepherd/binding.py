"""--cpu-bind: which of its step's CPUs each task may use."""

import os

from batchyard.containers.shepherd.bare import LaunchError
from batchyard.model.step import CpuBinding
from batchyard.plugins.container.procfs import peek

_CPU_FOLDER = "/sys/devices/system/cpu/cpu{}"


def _mask(cpus: tuple[int, ...]) -> str:
    return f"0x{sum(1 << cpu for cpu in set(cpus)):X}"


def _domain(kind: str, cpu: int) -> object:
    """Equal for CPUs of the same core, socket or NUMA node."""
    folder = _CPU_FOLDER.format(cpu)
    if kind == "ldoms":
        return tuple(name for name in os.listdir(folder) if name.startswith("node"))
    siblings = "thread_siblings_list" if kind == "cores" else "core_siblings_list"
    return peek(f"{folder}/topology/{siblings}") or cpu


class Binder:
    def __init__(self, binding: CpuBinding | None, step_cpus: tuple[int, ...], tasks: int, each: int) -> None:
        self._binding = binding
        self._pool = pool = step_cpus or (tuple(sorted(os.sched_getaffinity(0))) if binding else ())
        # As in Slurm, tasks that use up their step's CPUs are bound without being asked.
        kind = binding.kind if binding else "threads" if tasks * each == len(step_cpus) else "none"
        if kind == "none":
            self.cpus = [step_cpus] * tasks
        elif binding and binding.cpus:
            self.cpus = [binding.cpus[task % len(binding.cpus)] for task in range(tasks)]
            if not all(set(cpus) & set(pool) for cpus in self.cpus):
                raise LaunchError(
                    f"CPU binding outside of job step allocation, allocated CPUs are: {_mask(pool)}."
                )
            self.cpus = [tuple(cpu for cpu in cpus if cpu in pool) for cpus in self.cpus]
        else:
            width = 1 if kind == "rank" else min(each, len(pool))
            self.cpus = [
                tuple(pool[(task * width + n) % len(pool)] for n in range(width)) for task in range(tasks)
            ]
        if kind in ("cores", "sockets", "ldoms"):
            domains = {cpu: _domain(kind, cpu) for cpu in pool}
            touched = ({domains[cpu] for cpu in cpus} for cpus in self.cpus)
            self.cpus = [tuple(cpu for cpu in pool if domains[cpu] in own) for own in touched]

    def environment(self) -> dict[str, str]:
        if not self._binding:
            return {}
        verbosity = "verbose" if self._binding.verbose else "quiet"
        if self._binding.kind in ("none", "rank"):
            kind, cpus = str(self._binding.kind), ""
        elif self._binding.kind == "map_cpu":
            kind, cpus = "map_cpu:", ",".join(str(cpus[0]) for cpus in self._binding.cpus)
        else:
            kind, cpus = "mask_cpu:", ",".join(map(_mask, self._binding.cpus or self.cpus))
        return {
            "SLURM_CPU_BIND": f"{verbosity},{kind}{cpus}",
            "SLURM_CPU_BIND_LIST": cpus,
            "SLURM_CPU_BIND_TYPE": kind,
            "SLURM_CPU_BIND_VERBOSE": verbosity,
        }

    def greeting(self, node: str, rank: int, local_rank: int) -> str:
        if not (self._binding and self._binding.verbose):
            return ""
        kind = {"none": "NONE", "rank": "RANK", "map_cpu": "MAP "}.get(self._binding.kind, "MASK")
        mask = _mask(self.cpus[local_rank] or self._pool).lower()
        done = "" if kind == "NONE" else " set"
        return f"cpu-bind={kind} - {node}, task {rank:2} {local_rank:2}: mask {mask}{done}\n"
