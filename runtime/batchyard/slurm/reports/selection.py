"""The lists by which reports choose their rows."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from batchyard.model import indexes
from batchyard.model.job import Job, JobRef, JobState
from batchyard.model.limits import MAX_NUMBER
from batchyard.model.step import BATCH_STEP, EXTERN_STEP, Step, step_name
from batchyard.slurm.reports.job_facts import STATE_CODES

_STATE_NAMES = {code: name for name, code in STATE_CODES.items()} | {name: name for name in STATE_CODES}
_ITEM = re.compile(r"(?:[^,\[]+|\[[^\]]*\]?)+")
_NAMED_STEPS = {"batch": BATCH_STEP, "extern": EXTERN_STEP, "interactive": -6}


def items(text: str) -> list[str]:
    return [item for item in text.split(",") if item]


def all_items(found: list[tuple[str, str]], option: str) -> list[str]:
    """Lists that are given several times add up."""
    return [item for name, text in found if name == option for item in items(text)]


def job_items(text: str) -> list[str]:
    """The commas in `7_[1,3]` do not separate."""
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


class Selector(NamedTuple):
    """`JOB[_TASKS][.STEP]`"""

    job: JobRef
    step: int | None

    def __str__(self) -> str:
        return str(self.job) if self.step is None else f"{self.job}.{step_name(self.step)}"

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Raises ValueError."""
        job, _, step = text.partition(".")
        ref = JobRef.parse(job)
        if not ref.id or (step and step not in _NAMED_STEPS and not 0 <= int(step) <= MAX_NUMBER):
            raise ValueError(text)
        return cls(ref, _NAMED_STEPS.get(step) or int(step) if step else None)


class Selection:
    """Which steps of the jobs that the dispatcher found were asked for."""

    def __init__(self, selectors: Sequence[Selector]) -> None:
        self.is_single = len(selectors) == 1
        """Repeats count: clients name a job twice so that squeue does not fail once it is gone."""
        self._by_job: dict[int, list[Selector]] = {}
        self.selectors = list(dict.fromkeys(selectors))
        for selector in self.selectors:
            self._by_job.setdefault(selector.job.id, []).append(selector)
        self.refs = tuple(dict.fromkeys(selector.job for selector in self.selectors))
        self.names_steps = any(selector.step is not None for selector in self.selectors)

    def includes(self, job: Job, step: Step | None = None) -> bool:
        """Without a step, whether the job was asked for as a whole."""
        return not self.names_steps or any(
            (selector.step is None or (step is not None and selector.step == step.id))
            and (selector.job.tasks is None or _has_task(selector.job.tasks, job))
            for number in {job.id, job.family}
            for selector in self._by_job.get(number, ())
        )


def _has_task(tasks: indexes.Indexes, job: Job) -> bool:
    return job.array_task is None or indexes.contains(tasks, job.array_task)


def state_name(text: str) -> str | None:
    """From a long or short name in any case."""
    return _STATE_NAMES.get(text.upper())


def known_states(names: Iterable[str]) -> tuple[JobState, ...]:
    return tuple(JobState(name) for name in dict.fromkeys(names) if name in JobState.__members__)
