"""The BatchJob kind: its status, and the rules that the API server checks."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from batchyard.model.batchjob import CHANGEABLE, BatchJobSpec
from batchyard.model.section import Section
from batchyard_operator.api import CLUSTERS, Resource
from batchyard_operator.conditions import Condition
from batchyard_operator.schema import Kind, column, keyed_by, rules

JOBS = Resource(CLUSTERS.api_version, "BatchJob", "batchjobs")
_Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


class OwnState(StrEnum):
    """The states in which the cluster has no job to show."""

    WAITING = "WAITING"
    REJECTED = "REJECTED"
    UNKNOWN = "UNKNOWN"
    LOST = "LOST"


class ArrayCounts(Section, frozen=True):
    """An array's tasks."""

    total: Annotated[int, Meta(description="All of them.")]
    pending: Annotated[int, Meta(description="Waiting.")]
    running: Annotated[int, Meta(description="Holding nodes.")]
    succeeded: Annotated[int, Meta(description="Ended with exit code 0.")]
    failed: Annotated[int, Meta(description="Ended in any other way.")]
    shown_task: (
        Annotated[
            int,
            Meta(
                description="The one that the rest of the status is about: a running one, else the worst end."
            ),
        ]
        | None
    ) = None


class SignalReceipt(Section, frozen=True):
    """What became of `spec.signal`."""

    serial: Annotated[int, Meta(description="Which one.")]
    delivered: Annotated[bool, Meta(description="False if the job was not running. It is not sent later.")]


class BatchJobStatus(Section, frozen=True):
    """What the operator last saw."""

    state: Annotated[str, Meta(description="As squeue has it, or WAITING, REJECTED, UNKNOWN or LOST.")]
    reason: Annotated[str, Meta(description="Why it waits or has failed, in one word.")] | None = None
    message: Annotated[str, Meta(description="The same for people, where there is more to say.")] | None = (
        None
    )
    job_id: Annotated[int, Meta(description="Its id for squeue, sacct and scancel.")] | None = None
    cluster_uid: Annotated[str, Meta(description="The UID of the BatchCluster that has that job.")] | None = (
        None
    )
    nodes: Annotated[str, Meta(description="Where it runs or ran, as a host list.")] | None = None
    exit_code: (
        Annotated[int, Meta(description="The script's, or 128 plus the signal that killed it.")] | None
    ) = None
    restarts: Annotated[int, Meta(description="How often it has been requeued.")] | None = None
    array: ArrayCounts | None = None
    start_time: Annotated[_Time, Meta(description="When it started.")] | None = None
    completion_time: Annotated[_Time, Meta(description="When it ended, in whatever way.")] | None = None
    output_path: (
        Annotated[str, Meta(description="Its standard output, as its first node sees it.")] | None
    ) = None
    output_tail: (
        Annotated[str, Meta(description="The end of that file, if `outputTailLines` asks.")] | None
    ) = None
    signal: SignalReceipt | None = None
    observed_generation: Annotated[int, Meta(description="The last generation that has been acted on.")] = 0
    conditions: tuple[Condition, ...] = ()


def _unchanged(field: str) -> str:
    new, old = f"self.{field}", f"oldSelf.{field}"
    return f"(has({new}) ? has({old}) && {new} == {old} : !has({old}))"


_FIXED = [field for field in BatchJobSpec.__struct_encode_fields__ if field not in CHANGEABLE]

KIND = Kind(
    JOBS,
    ("bj",),
    "A batch script or a command that runs once on a BatchCluster of its namespace. Deleting it cancels it.",
    BatchJobSpec,
    BatchJobStatus,
    (
        column("Job", "integer", ".status.jobId"),
        column("State", "string", ".status.state"),
        column("Reason", "string", ".status.reason"),
        column("Nodes", "string", ".status.nodes"),
        column("Exit", "integer", ".status.exitCode"),
        column("Cluster", "string", ".spec.cluster", wide=True),
        column("Succeeded", "integer", ".status.array.succeeded", wide=True),
        column("Failed", "integer", ".status.array.failed", wide=True),
        column("Message", "string", ".status.message", wide=True),
    ),
    {
        "": rules(
            (
                "!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, d.name != self.metadata.name)",
                "a BatchJob cannot depend on itself",
            ),
        ),
        "spec": rules(
            ("has(self.script) != has(self.command)", "give either script or command"),
            (
                " && ".join(map(_unchanged, _FIXED)),
                f"only {', '.join(CHANGEABLE)} can be changed: for anything else, create another BatchJob",
            ),
            (
                "!has(oldSelf.signal) || has(self.signal) &&"
                " (self.signal == oldSelf.signal || self.signal.serial > oldSelf.signal.serial)",
                "a signal cannot be taken back: to send another, raise signal.serial",
            ),
            (
                "!has(oldSelf.shrinkTo) || has(self.shrinkTo) && self.shrinkTo <= oldSelf.shrinkTo",
                "a job cannot grow again: shrinkTo can only be lowered",
            ),
        ),
        "spec.resources": rules(
            ("!(has(self.memory) && has(self.memoryPerCpu))", "give either memory or memoryPerCpu"),
        ),
        "spec.env": keyed_by("name"),
        "status.conditions": keyed_by("type"),
    },
)
