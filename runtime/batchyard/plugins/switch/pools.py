"""Numbers that are lent to jobs and steps. A set of them is a bit mask, so that sets join fast."""

import re
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from batchyard.model.job import Job
from batchyard.model.step import Step
from batchyard.plugins.switch.interface import SwitchExhausted

_RANGE = re.compile(r"([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?")
_HIGHEST = 65535

Held = TypeVar("Held")


def mask(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)


def lowest(numbers: int) -> int:
    return (numbers & -numbers).bit_length() - 1


class Pool:
    """Hands out the next free numbers, wrapping, so that one just returned is the last to go out again."""

    def __init__(self, ranges: str | int, unit: str, least: int) -> None:
        """`ranges` is such as `2000-2999,4000`. Raises ValueError."""
        self._unit = unit
        self.members = 0
        self.cursor = 0
        for item in str(ranges).split(","):
            match = _RANGE.fullmatch(item.strip())
            if not match or not least <= int(match[1]) <= int(match[2] or match[1]) <= _HIGHEST:
                raise ValueError(f"{item!r} is not a range of {unit} within {least}-{_HIGHEST}")
            self.members |= (2 << int(match[2] or match[1])) - (1 << int(match[1]))
        self.size = self.members.bit_count()

    def free(self, taken: int) -> int:
        return (self.members & ~taken).bit_count()

    def take(self, count: int, taken: int) -> list[int]:
        """Raises SwitchExhausted."""
        if count > self.size:
            raise SwitchExhausted(f"{count} {self._unit} are needed, but there are {self.size}", ever=True)
        free = self.members & ~taken
        if count > free.bit_count():
            raise SwitchExhausted(
                f"{self.size - free.bit_count()} of the {self.size} {self._unit} are in use"
            )
        numbers = []
        for _ in range(count):
            ahead = free >> self.cursor
            number = self.cursor + lowest(ahead) if ahead else lowest(free)
            numbers.append(number)
            free ^= 1 << number
            self.cursor = number + 1
        return numbers


class StepLeases(Generic[Held]):
    """What steps hold until the last of their nodes has let go."""

    def __init__(self) -> None:
        self._jobs: dict[int, dict[tuple[int, int], tuple[Held, set[str]]]] = {}

    def begin(self, job: Job) -> None:
        self._jobs[job.id] = {}

    def add(self, step: Step, nodes: Iterable[str], held: Held) -> None:
        self._jobs[step.job][step.attempt, step.id] = held, set(nodes)

    def leave(self, step: Step, nodes: Sequence[str]) -> list[Held]:
        """What this sets free."""
        steps, key = self._jobs.get(step.job, {}), (step.attempt, step.id)
        if key not in steps:
            return []
        _, remaining = steps[key]
        remaining.difference_update(nodes)
        return [] if remaining else [steps.pop(key)[0]]

    def end(self, job: Job) -> list[Held]:
        return [held for held, _ in self._jobs.pop(job.id, {}).values()]
