"""What a profile says that a job used. Memory and I/O are in MiB, and times in seconds."""

from dataclasses import dataclass, field

from batchyard.model.record import Record


class TaskUse(Record, frozen=True):
    step: str
    node: str
    rank: str
    cpus: int
    began: float
    seconds: float
    cpu_seconds: float
    peak_memory: float
    read: float
    written: float
    major_faults: int

    @property
    def busy(self) -> float:
        """CPUs, on average."""
        return self.cpu_seconds / max(self.seconds, 1)


@dataclass
class Use:
    seconds: int = 0
    tasks: list[TaskUse] = field(default_factory=list)
    node_memory: dict[str, float] = field(default_factory=dict)
    """Each node's peak."""
    gpu_seconds: dict[tuple[str, str, str], float] = field(default_factory=dict)
    """Busy time, by node, GPU and step."""

    def steps(self) -> dict[str, list[TaskUse]]:
        steps: dict[str, list[TaskUse]] = {}
        for task in sorted(self.tasks, key=lambda task: (task.step != "batch", len(task.step), task.step)):
            steps.setdefault(task.step, []).append(task)
        return steps
