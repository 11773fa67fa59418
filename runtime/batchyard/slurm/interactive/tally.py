"""What has become of a step's tasks, and how Slurm words it."""

import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from batchyard.model import indexes
from batchyard.model.step import Step
from batchyard.transport.streams import Finished, Output, TasksExited

Numbered = Output | TasksExited | Finished


class Progress(msgspec.Struct, array_like=True):
    """How far one node's events have been passed on. The user's process keeps it with each of them."""

    next_event: int = 0
    succeeded: list[int] = []
    failed: list[int] = []
    status: int = 0
    out_of_memory: bool = False
    finished: bool = False

    def add(self, event: TasksExited) -> None:
        (self.failed if event.status or event.out_of_memory else self.succeeded).extend(event.ranks)
        self.status = deciding_status((self.status, event.status))
        self.out_of_memory |= event.out_of_memory


def merge_exits(events: Sequence[Numbered]) -> list[Numbered | None]:
    """The last of the exits that are alike takes the ranks of them all, and the others become None."""
    merged: list[Numbered | None] = list(events)
    alike: dict[tuple[int, bool], dict[int, TasksExited]] = defaultdict(dict)
    for position, event in enumerate(events):
        if isinstance(event, TasksExited):
            alike[event.status, event.out_of_memory][position] = event
            merged[position] = None
    for exits in alike.values():
        ranks = tuple(rank for event in exits.values() for rank in event.ranks)
        merged[max(exits)] = msgspec.structs.replace(exits[max(exits)], ranks=ranks)
    return merged


def deciding_status(statuses: Iterable[int]) -> int:
    """The highest signal, or with none the highest exit code."""
    return max(statuses, key=lambda status: (status & 0x7F, status >> 8))


def exit_code(status: int) -> int:
    return 128 + (status & 0x7F) if status & 0x7F else status >> 8


def task_list(ranks: Sequence[int]) -> str:
    runs = (str(first) if first == last else f"{first}-{last}" for first, last, _ in indexes.collect(ranks))
    return f"task{'s' if len(ranks) > 1 else ''} {','.join(runs)}"


def exit_message(node: str, event: TasksExited) -> str:
    if event.out_of_memory:
        what = "Out Of Memory"
    elif number := event.status & 0x7F:
        name = signal.strsignal(number) if number < signal.NSIG else None
        what = f"{name or f'Signal {number}'}{' (core dumped)' if event.status & 0x80 else ''}"
    else:
        what = f"Exited with exit code {event.status >> 8}"
    return f"srun: error: {node}: {task_list(event.ranks)}: {what}\n"


def status_lines(step: Step, nodes: Iterable[Progress]) -> str:
    ranks: dict[str, list[int]] = defaultdict(list)
    for share, progress in zip(step.shares, nodes, strict=True):
        ranks["running"] += set(share.ranks).difference(progress.succeeded, progress.failed)
        ranks["exited"] += progress.succeeded
        ranks["exited abnormally"] += progress.failed
    return "".join(
        f"srun: StepId={step.job}.{step.id} {task_list(some)}: {state}\n"
        for state, some in ranks.items()
        if some
    )
