"""The words of preemption, and its part of the manifest."""

from typing import Annotated, Literal

from msgspec import Meta

from batchyard.model.section import Section

PreemptMode = Literal["none", "cancel", "requeue", "suspend"]
"""Not Slurm's `off`, which YAML reads as false."""
PartitionState = Literal["UP", "DOWN", "DRAIN", "INACTIVE"]


class Preemption(Section, frozen=True):
    """Which jobs give way to which, and how."""

    by: Annotated[
        Literal["none", "partition", "qos"],
        Meta(description="A job may preempt those of a lower `priorityTier`, or those that its QOS names."),
    ] = "none"
    mode: Annotated[
        PreemptMode, Meta(description="What becomes of a victim whose partition or QOS does not say.")
    ] = "requeue"
    exempt_seconds: Annotated[
        int, Meta(ge=0, le=2**31 - 1, description="How long a job is safe after it starts or resumes.")
    ] = 0
    time_slice_seconds: Annotated[
        int, Meta(ge=1, le=65533, description="The length of a turn in partitions with `oversubscribe`.")
    ] = 30
