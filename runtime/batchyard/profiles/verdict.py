"""Use against request, why a job was slow, and what to ask for next time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from batchyard.model import hostlist
from batchyard.model.units import counted
from batchyard.profiles.facts import Facts
from batchyard.profiles.use import TaskUse, Use

_MEMORY_MARGIN = 1.25
_TIME_MARGIN = 1.5
_CPU_MARGIN = 1.15
_FEWEST_PEERS = 3
_NOTICEABLE_SECONDS = 2
_HEAVY_MIB_PER_SECOND = 20
_HEAVY_FAULTS_PER_SECOND = 20


def mebibytes(amount: float) -> str:
    power = min(3, int(math.log(amount, 1024))) if amount >= 1 else 0
    value = amount / 1024**power
    return f"{value:,.{0 if value >= 100 else 1}f} {('MiB', 'GiB', 'TiB', 'PiB')[power]}"


def period(seconds: float) -> str:
    for size, unit, part, smaller in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if seconds >= size:
            rest = int(seconds % size // part)
            return f"{int(seconds // size)} {unit}" + f" {rest} {smaller}" * bool(rest)
    return f"{seconds:.0f} s"


def _some(nodes: list[str]) -> str:
    return hostlist.compress(nodes[:8]) + f" and {len(nodes) - 8:,} more" * (len(nodes) > 8)


@dataclass(frozen=True)
class Straggler:
    task: TaskUse
    why: str
    weight: float


def _stragglers(tasks: list[TaskUse]) -> Iterator[Straggler]:
    seconds, work = median(t.seconds for t in tasks), median(t.cpu_seconds for t in tasks)
    busy = median(task.busy for task in tasks)
    for task in tasks:
        late = task.seconds > 1.2 * seconds and task.seconds - seconds >= _NOTICEABLE_SECONDS
        loaded = task.cpu_seconds > 1.3 * work and task.cpu_seconds - work >= _NOTICEABLE_SECONDS
        starved = task.busy < 0.7 * busy and (busy - task.busy) * task.seconds >= _NOTICEABLE_SECONDS
        reasons = [
            *[f"ran {period(task.seconds - seconds)} longer than the median task"] * late,
            *[f"computed for {period(task.cpu_seconds)}, against a median of {period(work)}"] * loaded,
            *[f"kept {task.busy:.2f} CPUs busy, against a median of {busy:.2f}"] * starved,
        ]
        if reasons:
            weight = late * (task.seconds - seconds) * 10 + abs(task.cpu_seconds - work)
            yield Straggler(task, ", and ".join(reasons), weight)


def stragglers(use: Use) -> list[Straggler]:
    """The worst first."""
    peers = (tasks for tasks in use.steps().values() if len(tasks) >= _FEWEST_PEERS)
    return sorted((s for tasks in peers for s in _stragglers(tasks)), key=lambda s: -s.weight)


class Verdict:
    """From accounting, a profile, or both. What neither knows is 0."""

    def __init__(self, facts: Facts | None, use: Use | None) -> None:
        self.facts = facts
        self.use = use = use or Use()
        self.steps = use.steps()
        self.seconds = (facts.elapsed if facts else 0) or use.seconds
        self.cpus = (
            facts.cpus if facts else max((sum(t.cpus for t in s) for s in self.steps.values()), default=0)
        )
        self.nodes = len(facts.nodes) if facts else len(use.node_memory)
        self.cpu_seconds = max(facts.cpu_seconds if facts else 0, sum(task.cpu_seconds for task in use.tasks))
        self.memory = max(facts.peak_memory if facts else 0, sum(use.node_memory.values()))
        self.node_memory = max([facts.peak_node_memory if facts else 0, *use.node_memory.values()])
        self.node_limit = facts.memory / max(self.nodes, 1) if facts else 0
        self.stragglers = stragglers(use)

    @property
    def cpu_share(self) -> float:
        return self.cpu_seconds / (self.cpus * self.seconds) if self.cpus and self.seconds else 0

    @property
    def gpu_share(self) -> float | None:
        """The batch step sees the same GPUs as the steps that it runs."""
        by_gpu: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
        for (node, gpu, step), seconds in self.use.gpu_seconds.items():
            by_gpu[node, gpu][step == "batch"] += round(seconds * 1000)
        if not by_gpu or not self.seconds:
            return None
        busy = sum(max(views.values()) for views in by_gpu.values()) / 1000
        return min(1, busy / (max(len(by_gpu), self.facts.gpus if self.facts else 0) * self.seconds))

    def findings(self) -> list[tuple[str, str]]:
        """Headings and sentences, the weightiest first."""
        if not self.seconds:
            return []
        return [*self._limits(), *self._imbalance(), *self._waiting(), *self._waste()]

    def _limits(self) -> Iterator[tuple[str, str]]:
        state, limit = self.facts.state if self.facts else "", mebibytes(self.node_limit)
        if state == "TIMEOUT":
            yield "Out of time", "The job was stopped at its time limit."
        if state == "OUT_OF_MEMORY":
            yield "Out of memory", f"The job needed more than the {limit} that it had on a node."
        elif self.node_limit and self.node_memory > 0.9 * self.node_limit:
            yield "Close to the memory limit", f"One node reached {mebibytes(self.node_memory)} of {limit}."

    def _imbalance(self) -> Iterator[tuple[str, str]]:
        if not self.stragglers:
            return
        first, count = self.stragglers[0], len(self.stragglers)
        others = f" {counted(count - 1, 'other task')} also stood out." * (count > 1)
        task = first.task
        yield "Stragglers", f"Task {task.rank} of step {task.step}, on {task.node}, {first.why}.{others}"
        odd = Counter(s.task.node for s in self.stragglers if s.task.step == task.step)
        held = Counter(each.node for each in self.steps[task.step])
        if 0 < len(slow := [n for n in odd if 1 < odd[n] == held[n]]) < len(held) / 2:
            yield "Suspect nodes", f"Every task on {_some(slow)} stood out, so the cause may lie in the node."

    def _waiting(self) -> Iterator[tuple[str, str]]:
        for step, tasks in self.steps.items():
            seconds = max(sum(task.seconds for task in tasks), 1)
            if (faults := sum(task.major_faults for task in tasks)) > max(
                1000, _HEAVY_FAULTS_PER_SECOND * seconds
            ):
                yield "Paging", f"Step {step} waited for {faults:,} pages from disk; more memory may help."
            moved = sum(task.read + task.written for task in tasks)
            busy = sum(task.cpu_seconds for task in tasks) / seconds
            if moved > _HEAVY_MIB_PER_SECOND * seconds and busy < 0.5:
                text = f"Step {step} moved {mebibytes(moved)}, and computed only {busy:.0%} of the time."
                yield "Probably waiting for I/O", text

    def _waste(self) -> Iterator[tuple[str, str]]:
        facts, share = self.facts, self.gpu_share
        if share is not None and share < 0.5:
            yield "Idle GPUs", f"The GPUs were busy {share:.0%} of the time."
        if self.cpus and self.cpu_share < 0.5:
            busy = self.cpu_seconds / self.seconds
            yield "Idle CPUs", f"On average {busy:,.1f} of {counted(self.cpus, 'CPU')} were busy."
        if self.cpu_share > 1.2:
            yield (
                "Too few CPUs",
                f"The job kept {self.cpu_seconds / self.seconds:,.1f} busy, and asked for {self.cpus}.",
            )
        if facts and self.use.tasks and (unused := [n for n in facts.nodes if n not in self.use.node_memory]):
            yield (
                "Unused nodes",
                f"No task was sampled on {_some(unused)}. Only srun starts tasks on other nodes.",
            )
        if self.node_memory and self.node_memory < 0.25 * self.node_limit:
            used, limit = mebibytes(self.node_memory), mebibytes(self.node_limit)
            yield "Unused memory", f"No node needed more than {used} of its {limit}."

    def advice(self) -> list[tuple[str, str]]:
        """Options and reasons. A job that was cut short tells only that what stopped it was too small."""
        state = self.facts.state if self.facts else "COMPLETED"
        advice = []
        if state == "COMPLETED" and self.seconds:
            if cpus := self._cpus_advice():
                advice.append(cpus)
            if self.node_memory:
                peak = f"the fullest node's peak of {mebibytes(self.node_memory)}, and a quarter more"
                advice.append((_memory_option(self.node_memory * _MEMORY_MARGIN), peak))
            advice.append(
                (_time_option(self.seconds * _TIME_MARGIN), f"{period(self.seconds)}, and half as much again")
            )
        elif self.facts and state == "OUT_OF_MEMORY":
            advice.append((_memory_option(2 * self.node_limit), "twice as much; the real need is unknown"))
        elif self.facts and state == "TIMEOUT":
            advice.append(
                (_time_option(2 * self.facts.time_limit), "twice as long; the real need is unknown")
            )
        return advice

    def _cpus_advice(self) -> tuple[str, str] | None:
        """By the busiest task of any step that did a tenth of the work, so that no phase is starved."""
        least = self.cpu_seconds / 10
        tasks = [t for s in self.steps.values() if sum(t.cpu_seconds for t in s) >= least for t in s]
        if not tasks:
            return None
        task = max(tasks, key=lambda task: task.busy)
        if task.step == "batch" and self.facts and self.facts.cpus > self.facts.cpus_per_task:
            return None  # the script, or an mpirun in it, spreads over several tasks' CPUs
        needed = max(1, math.ceil(task.busy * _CPU_MARGIN - 0.25))
        if task.busy <= task.cpus * 1.1:
            needed = min(needed, task.cpus)
        return (
            f"--cpus-per-task={needed}",
            f"the busiest task averaged {task.busy:.2f} of {counted(task.cpus, 'CPU')}",
        )


def _memory_option(amount: float) -> str:
    return f"--mem={math.ceil(amount / 1024)}G" if amount > 4096 else f"--mem={math.ceil(amount / 64) * 64}M"


def _time_option(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    minutes = math.ceil(minutes / 15) * 15 if minutes > 120 else minutes
    days, rest = divmod(minutes, 1440)
    return f"--time={f'{days}-' * bool(days)}{rest // 60:02}:{rest % 60:02}:00"
