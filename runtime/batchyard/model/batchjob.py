"""The BatchJob manifest. The reference in docs/batchjob.md is generated from these types."""

from typing import Annotated, Literal

from msgspec import Meta

from batchyard.model.limits import MAX_HOSTS, MAX_NUMBER, MAX_TAIL_BYTES, MAX_TASKS, MAX_TEXT_LENGTH
from batchyard.model.profile import Source
from batchyard.model.section import Section

MAX_SCRIPT_LENGTH = 1 << 20
"""Kubernetes stores no object that is much larger."""
MAX_ITEMS = 1000
CHANGEABLE = ("hold", "signal", "shrinkTo", "ttlSecondsAfterFinished")

_Name = Annotated[str, Meta(min_length=1, max_length=253)]
_Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
_Word = Annotated[str, Meta(max_length=(128 << 10) - 1)]
"""Linux takes no longer argument or variable."""
_Amount = Annotated[int, Meta(ge=1, le=MAX_TASKS)]
_Nodes = Annotated[int, Meta(ge=1, le=MAX_HOSTS)]
_Memory = Annotated[str, Meta(max_length=32, pattern=r"^[0-9]+(\.[0-9]+)?[KMGT]i?$")]


class JobResources(Section, frozen=True):
    """What the job asks for. Each field overrides that option of the script."""

    nodes: Annotated[_Nodes, Meta(description="`--nodes`.")] | None = None
    tasks: Annotated[_Amount, Meta(description="`--ntasks`.")] | None = None
    tasks_per_node: Annotated[_Amount, Meta(description="`--ntasks-per-node`.")] | None = None
    cpus_per_task: Annotated[_Amount, Meta(description="`--cpus-per-task`.")] | None = None
    gpus_per_node: Annotated[int, Meta(ge=0, le=1024, description="`--gpus-per-node`.")] | None = None
    gpus: Annotated[_Amount, Meta(description="`--gpus`: in all.")] | None = None
    gpu_type: Annotated[_Name, Meta(description="The type of `gpus` or `gpusPerNode`.")] | None = None
    gres: Annotated[_Text, Meta(description="`--gres`, such as `fpga:1,scratch:100G`.")] | None = None
    constraint: Annotated[_Text, Meta(description="`--constraint`, such as `ib&(rome|milan)`.")] | None = None
    switches: Annotated[_Name, Meta(description="`--switches`, such as `1@10:00`.")] | None = None
    memory: (
        Annotated[_Memory, Meta(description="`--mem`: for each node, with a unit, such as `4Gi`.")] | None
    ) = None
    memory_per_cpu: Annotated[_Memory, Meta(description="`--mem-per-cpu`, in the same units.")] | None = None


class Variable(Section, frozen=True):
    """A variable of the job's environment. It overrides the node's own, and `--export`."""

    name: Annotated[str, Meta(max_length=253, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="Its name.")]
    value: Annotated[_Word, Meta(description="Its value, taken literally.")] = ""


class Prerequisite(Section, frozen=True):
    """Another BatchJob of this cluster that must come first."""

    name: Annotated[_Name, Meta(description="Its name. It may be created later.")]
    condition: Annotated[
        Literal["afterok", "afternotok", "afterany", "after", "aftercorr"],
        Meta(
            description="It has succeeded, failed, ended or started; or its task of the same index succeeded."
        ),
    ] = "afterok"


class JobSignal(Section, frozen=True):
    """A signal for the running job. It is sent once."""

    name: Annotated[
        str, Meta(max_length=16, pattern=r"^[A-Za-z0-9]+$", description="Such as `USR1` or `SIGTERM`.")
    ]
    serial: Annotated[int, Meta(ge=1, le=MAX_NUMBER, description="Raise it to send another.")] = 1
    target: Annotated[
        Literal["batch", "steps", "all"],
        Meta(description="The script or command alone, the tasks that srun has started, or every process."),
    ] = "batch"


class JobProfile(Section, frozen=True):
    """Samples the job's tasks as it runs."""

    sources: Annotated[
        tuple[Source, ...], Meta(max_length=16, description="`--profile`. An empty list turns it off.")
    ] = ("task",)
    interval_seconds: Annotated[int, Meta(ge=1, le=65535, description="`--acctg-freq`, for all.")] | None = (
        None
    )


class BatchJobSpec(Section, frozen=True):
    """A script or a command to run once, as the cluster's `jobUser`."""

    cluster: Annotated[_Name, Meta(description="A BatchCluster in this namespace. It may be created later.")]
    script: (
        Annotated[
            str,
            Meta(
                min_length=1,
                max_length=MAX_SCRIPT_LENGTH,
                description="A batch script, whose `#SBATCH` lines count. Without a `#!` line, bash runs it.",
            ),
        ]
        | None
    ) = None
    command: (
        Annotated[
            tuple[_Word, ...],
            Meta(
                min_length=1,
                max_length=MAX_ITEMS,
                description="Instead of a script: a program and its arguments.",
            ),
        ]
        | None
    ) = None
    args: (
        Annotated[
            tuple[_Word, ...], Meta(max_length=MAX_ITEMS, description="Arguments for the script or command.")
        ]
        | None
    ) = None
    env: Annotated[tuple[Variable, ...], Meta(max_length=MAX_ITEMS)] | None = None
    image: (
        Annotated[
            _Text, Meta(description="`--container-image`: a path on the nodes, or a name in a registry.")
        ]
        | None
    ) = None
    mounts: (
        Annotated[
            tuple[_Text, ...],
            Meta(max_length=100, description="`--container-mounts`: each `SOURCE[:TARGET[:ro]]`."),
        ]
        | None
    ) = None
    working_dir: Annotated[_Text, Meta(description="`--chdir`. By default the job user's home.")] | None = (
        None
    )
    output: Annotated[_Text, Meta(description="`--output`. By default `slurm-%j.out`.")] | None = None
    output_tail_lines: (
        Annotated[
            int,
            Meta(
                ge=0,
                le=1000,
                description=f"How many last lines to show at its end, up to {MAX_TAIL_BYTES >> 10} KiB.",
            ),
        ]
        | None
    ) = None
    partition: Annotated[_Name, Meta(description="`--partition`.")] | None = None
    reservation: Annotated[_Name, Meta(description="`--reservation`.")] | None = None
    account: Annotated[_Name, Meta(description="`--account`.")] | None = None
    qos: Annotated[_Name, Meta(description="`--qos`.")] | None = None
    nice: (
        Annotated[int, Meta(ge=0, le=MAX_NUMBER - 2, description="`--nice`: lowers its priority.")] | None
    ) = None
    resources: JobResources | None = None
    time_limit: (
        Annotated[int, Meta(description="`--time`: minutes, or text such as `2-12:00:00`.")] | str | None
    ) = None
    array: Annotated[_Text, Meta(description="`--array`, such as `0-99%10`.")] | None = None
    depends_on: Annotated[tuple[Prerequisite, ...], Meta(max_length=MAX_ITEMS)] | None = None
    profile: JobProfile | None = None
    options: (
        Annotated[
            tuple[_Text, ...],
            Meta(max_length=100, description="Any other options of sbatch, such as `--exclusive`."),
        ]
        | None
    ) = None
    hold: (
        Annotated[bool, Meta(description="Keeps it from starting, until this is false. Changeable.")] | None
    ) = None
    signal: JobSignal | None = None
    shrink_to: (
        Annotated[_Nodes, Meta(description="Gives up all nodes but this many. It may be lowered.")] | None
    ) = None
    ttl_seconds_after_finished: (
        Annotated[
            int,
            Meta(ge=0, le=MAX_NUMBER, description="Deletes the object this long after the end. Changeable."),
        ]
        | None
    ) = None
