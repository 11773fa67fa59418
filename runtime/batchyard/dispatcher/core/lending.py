"""What the dispatcher remembers of suspension, preemption and turns. A restart works it all out again."""

from dataclasses import dataclass, field

from batchyard.model.job import Job, JobSpec
from batchyard.model.resources import Share
from batchyard.plugins.sched.interface import Candidate

Standing = tuple[str, str]
"""A partition and a QOS: all that decides who may preempt whom."""


@dataclass(slots=True)
class Claim:
    """A pending job's place, which it takes once its victims have left."""

    job: Job
    spec: JobSpec
    """As it was when the place was chosen."""
    candidate: Candidate
    shares: tuple[Share, ...]
    nodes: int
    leaving: dict[int, int]
    """The attempt of each job that must end first. Any other on its CPUs is suspended as it starts."""


@dataclass(slots=True)
class Lending:
    configured: bool = False
    """Whether the manifest has preemption or turns."""
    earmarks: dict[str, dict[int, Share]] = field(default_factory=dict)
    """By node and job: what is kept from the scheduler, now or once it is free, for waiters and claims."""
    earmarked: dict[int, tuple[Share, ...]] = field(default_factory=dict)
    stirred: set[str] = field(default_factory=set)
    """Nodes with earmarks on which something has been freed."""
    waiters: dict[int, Job] = field(default_factory=dict)
    """Suspended jobs that resume once their CPUs are free."""
    claims: dict[int, Claim] = field(default_factory=dict)
    preemptable: dict[Standing, dict[int, Job]] = field(default_factory=dict)
    """In the order in which they started."""
    setbacks: dict[object, tuple[float, int]] = field(default_factory=dict)
    """For each kind of job that found no victims: when to look again, and which attempt that will be."""
    search_again: bool = False
    next_slice: float = 0.0
    dated: set[str] = field(default_factory=set)
    """Nodes whose release cannot suspend or preempt."""
