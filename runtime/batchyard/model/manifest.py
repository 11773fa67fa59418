"""The BatchCluster manifest. docs/manifest.md is generated from these types."""

import posixpath
from typing import Annotated, Any, Literal

from msgspec import Meta

from batchyard.model import hostlist
from batchyard.model.audit import AuditSettings
from batchyard.model.kubernetes import Kubernetes
from batchyard.model.licenses import NAME_PATTERN as LICENSE_PATTERN
from batchyard.model.limits import MAX_AMOUNT, MAX_ARRAY_SIZE, MAX_HOSTS
from batchyard.model.policy import Enforcement, Priority
from batchyard.model.preemption import PartitionState, Preemption, PreemptMode
from batchyard.model.process import ResourceLimit
from batchyard.model.profile import Source
from batchyard.model.section import NAME_PATTERN, PATH_PATTERN, Section
from batchyard.model.submit_policy import SubmitPolicy
from batchyard.model.topology import Topology
from batchyard.model.units import UNLIMITED, parse_minutes, parse_quantity


class NodeSet(Section, frozen=True):
    """Nodes with the same hardware. Give either `replicas` or `hosts`."""

    name: Annotated[
        str, Meta(pattern=NAME_PATTERN, description="The set's name, and the prefix of generated names.")
    ]
    cpus: Annotated[int, Meta(ge=1, le=65536, description="CPUs on each node.")]
    memory: Annotated[str, Meta(description="Memory on each node, such as `64Gi`.")]
    replicas: (
        Annotated[int, Meta(ge=0, le=MAX_HOSTS, description="The number of nodes: NAME1, NAME2 and so on.")]
        | None
    ) = None
    hosts: (
        Annotated[str | tuple[str, ...], Meta(description="Node names or host lists, such as `gpu[01-04]`.")]
        | None
    ) = None
    gpus: Annotated[int, Meta(ge=0, le=1024, description="GPUs on each node.")] = 0
    gpu_devices: Annotated[
        tuple[str, ...],
        Meta(description="Each GPU's device file, for device rules. By default `/dev/nvidia0` and onwards."),
    ] = ()
    min_replicas: (
        Annotated[
            int, Meta(ge=0, description="Turns power saving on: only this many nodes are always awake.")
        ]
        | None
    ) = None
    max_unavailable: Annotated[
        int, Meta(ge=1, description="On Kubernetes: how many nodes an update may take out of use at once.")
    ] = 1
    template: Annotated[
        dict[str, Any],
        Meta(description="On Kubernetes: a pod template for its nodes' image, volumes and so on."),
    ] = {}
    gpu_type: Annotated[
        str | tuple[str, ...],
        Meta(description="The GPUs' type, such as `a100`, or a list with one for each."),
    ] = ""
    gres: Annotated[
        dict[str, Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]],
        Meta(description="What else each node has for `--gres`, counted by `NAME` or `NAME:TYPE`."),
    ] = {}
    features: Annotated[tuple[str, ...], Meta(description="What `--constraint` chooses nodes by.")] = ()
    weight: Annotated[int, Meta(ge=0, description="Jobs take the lightest nodes that will do.")] = 1
    sockets: (
        Annotated[int, Meta(ge=1, description="Sockets on each node, for `--sockets-per-node`.")] | None
    ) = None
    tmp_disk: Annotated[str, Meta(description="Temporary disk space for `--tmp`, such as `400Gi`.")] = ""
    check_gpus: Annotated[bool, Meta(description="Drains a node while it has fewer GPUs than `gpus`.")] = True

    @property
    def gpu_types(self) -> tuple[str, ...]:
        """One for each GPU, or none."""
        if isinstance(self.gpu_type, str):
            return (self.gpu_type,) * self.gpus if self.gpu_type else ()
        return self.gpu_type

    @property
    def tmp_disk_mib(self) -> int:
        return parse_quantity(self.tmp_disk) if self.tmp_disk else 0

    @property
    def node_names(self) -> list[str]:
        if self.hosts is None:
            return [f"{self.name}{number}" for number in range(1, (self.replicas or 0) + 1)]
        return hostlist.expand(self.hosts if isinstance(self.hosts, str) else ",".join(self.hosts))

    @property
    def memory_mib(self) -> int:
        return parse_quantity(self.memory)

    @property
    def gpu_files(self) -> tuple[str, ...]:
        return self.gpu_devices or tuple(f"/dev/nvidia{index}" for index in range(self.gpus))


class Partition(Section, frozen=True):
    """A queue over some node sets. Partitions may overlap."""

    name: Annotated[str, Meta(pattern=NAME_PATTERN, description="What users give to `--partition`.")]
    node_sets: Annotated[tuple[str, ...], Meta(description="The names of its node sets.")]
    default: Annotated[bool, Meta(description="Takes jobs that name no partition. So does a lone one.")] = (
        False
    )
    default_memory_per_cpu: (
        Annotated[
            str,
            Meta(
                description="For jobs that ask for no memory. By default, an even share of the smallest node."
            ),
        ]
        | None
    ) = None
    max_time: Annotated[int | str, Meta(description="The longest time limit: minutes, or as `--time`.")] = (
        "UNLIMITED"
    )
    default_time: (
        Annotated[int | str, Meta(description="For jobs that give no time limit. By default `maxTime`.")]
        | None
    ) = None
    max_nodes: Annotated[int, Meta(ge=1, le=MAX_HOSTS, description="The most nodes for one job.")] | None = (
        None
    )
    default_memory_per_node: Annotated[str, Meta(description="In place of `defaultMemoryPerCpu`.")] | None = (
        None
    )
    default_memory_per_gpu: (
        Annotated[str, Meta(description="For jobs that ask for GPUs and no memory.")] | None
    ) = None
    default_cpus_per_gpu: (
        Annotated[int, Meta(ge=1, le=65536, description="For jobs that ask for GPUs and no CPUs.")] | None
    ) = None
    exclusive: Annotated[bool, Meta(description="Gives every job whole nodes.")] = False
    state: Annotated[
        PartitionState,
        Meta(description="`DOWN` starts no job, `DRAIN` takes no new job, and `INACTIVE` does neither."),
    ] = "UP"
    priority_tier: Annotated[
        int, Meta(ge=0, le=65533, description="Jobs of a higher tier go first, and may preempt.")
    ] = 1
    preempt_mode: (
        Annotated[PreemptMode, Meta(description="What becomes of its victims. By default `preemption.mode`.")]
        | None
    ) = None
    grace_seconds: Annotated[
        int, Meta(ge=0, le=2**31 - 1, description="A victim's time between its warning and its end.")
    ] = 0
    oversubscribe: Annotated[
        int, Meta(ge=1, le=32767, description="This many of its jobs may take turns on one CPU.")
    ] = 1
    min_nodes: Annotated[int, Meta(ge=0, le=MAX_HOSTS, description="The fewest nodes for one job.")] = 0
    max_memory_per_node: (
        Annotated[str, Meta(description="The most that a job may ask for on one node.")] | None
    ) = None
    max_memory_per_cpu: (
        Annotated[str, Meta(description="A job that asks for more memory is given more CPUs to match.")]
        | None
    ) = None
    allow_groups: Annotated[
        tuple[str | int, ...], Meta(description="Only members of these Unix groups, by name or number.")
    ] = ()
    deny_groups: Annotated[tuple[str | int, ...], Meta(description="No members of these Unix groups.")] = ()
    allow_accounts: Annotated[
        tuple[str, ...], Meta(description="Only these accounts' users, and those of accounts beneath them.")
    ] = ()
    deny_accounts: Annotated[
        tuple[str, ...], Meta(description="No jobs of these accounts, or beneath them.")
    ] = ()
    allow_qos: Annotated[tuple[str, ...], Meta(description="Only jobs with one of these QOS.")] = ()
    deny_qos: Annotated[tuple[str, ...], Meta(description="No jobs with one of these QOS.")] = ()
    root_only: Annotated[bool, Meta(description="Only administrators' jobs.")] = False
    qos: Annotated[str, Meta(description="A QOS whose limits hold for all jobs here, before their own.")] = ""
    priority_job_factor: Annotated[
        int, Meta(ge=0, le=65533, description="Its jobs' part of `priority.weights.partition`.")
    ] = 1
    billing_weights: Annotated[
        dict[str, float | str],
        Meta(description="What usage costs, such as `{cpu: 1, mem: 0.25G, gres/gpu: 8}`. By default, CPUs."),
    ] = {}

    @property
    def max_minutes(self) -> int:
        return parse_minutes(str(self.max_time))

    @property
    def default_minutes(self) -> int:
        return self.max_minutes if self.default_time is None else parse_minutes(str(self.default_time))

    def allows(self, minutes: int) -> bool:
        return self.max_minutes == UNLIMITED or UNLIMITED < minutes <= self.max_minutes


class Scheduler(Section, frozen=True):
    """Who goes next."""

    plugin: Annotated[
        str, Meta(description="`backfill`, `responsive`, `fifo` or a site's. Changing it needs a restart.")
    ] = "backfill"
    options: Annotated[
        dict[str, str | int | bool], Meta(description="The plugin's own settings, which need a restart too.")
    ] = {}


class Jobs(Section, frozen=True):
    """Limits and defaults for every job."""

    max_count: Annotated[int, Meta(ge=1, description="The most jobs and array tasks in the queue.")] = (
        1_000_000
    )
    max_array_size: Annotated[
        int, Meta(ge=1, le=MAX_ARRAY_SIZE, description="Array indexes must be below this.")
    ] = 100_001
    requeue: Annotated[bool, Meta(description="Whether batch jobs may be requeued unless they say not.")] = (
        True
    )
    max_requeues: Annotated[
        int, Meta(ge=0, description="A job that node failures have requeued more often than this is held.")
    ] = 5
    keep_finished_seconds: Annotated[
        int, Meta(ge=1, le=86400, description="How long squeue and scontrol know a finished job.")
    ] = 300
    mail_program: Annotated[
        str, Meta(pattern=PATH_PATTERN, description="Run by the dispatcher as `PROGRAM -s SUBJECT ADDRESS`.")
    ] = "/usr/bin/mail"


class Containers(Section, frozen=True):
    """How nodes hold jobs."""

    plugin: Annotated[
        str, Meta(description="`cgroup`, `process`, `cray`, or `auto` for the best that a node has.")
    ] = "auto"
    options: Annotated[dict[str, str], Meta(description="The plugin's own settings.")] = {}
    prolog: Annotated[
        str,
        Meta(
            pattern=PATH_PATTERN, description="Run on each node before a job. Failure drains it and requeues."
        ),
    ] = ""
    epilog: Annotated[
        str, Meta(pattern=PATH_PATTERN, description="Run on each node after a job. Failure drains the node.")
    ] = ""
    task_prolog: Annotated[
        str,
        Meta(
            pattern=PATH_PATTERN, description="Run as the user before each task and script. Failure fails it."
        ),
    ] = ""
    task_epilog: Annotated[
        str, Meta(pattern=PATH_PATTERN, description="Run as the user after each task and script.")
    ] = ""
    node_limits: Annotated[
        tuple[ResourceLimit, ...],
        Meta(description="The `ulimit`s that jobs take from their node, unless `--propagate` names them."),
    ] = ("MEMLOCK",)
    tmp_dir: Annotated[str, Meta(pattern=r"^/", description="Where jobs' private TMPDIRs are made.")] = "/tmp"
    debug: Annotated[
        tuple[Literal["calls", "times"], ...], Meta(description="Log every container call, and its time.")
    ] = ()


class HealthCheck(Section, frozen=True):
    """A program that each node runs from time to time."""

    program: Annotated[
        str,
        Meta(
            pattern=PATH_PATTERN, description="While it fails the node is drained, with its output as reason."
        ),
    ] = ""
    interval_seconds: Annotated[
        float, Meta(ge=0.1, le=604800, description="From the end of one run to the next.")
    ] = 300
    timeout_seconds: Annotated[
        float, Meta(ge=0.1, le=86400, description="A run that takes longer is killed, and has failed.")
    ] = 60
    node_state: Annotated[
        Literal["any", "idle", "allocated"], Meta(description="Run it only on nodes without jobs, or with.")
    ] = "any"


class Images(Section, frozen=True):
    """How nodes run tasks in users' container images."""

    plugin: Annotated[str, Meta(description="The task-launch plugin: `apptainer`, `none` or a site's.")] = (
        "apptainer"
    )
    options: Annotated[dict[str, str], Meta(description="The plugin's own settings.")] = {}


class Switch(Section, frozen=True):
    """How jobs get their share of the interconnect."""

    plugin: Annotated[
        str, Meta(description="`ports`, `none`, `hpe_slingshot`, `nvidia_imex` or a site's.")
    ] = "ports"
    load_all: Annotated[bool, Meta(description="Load every installed switch plugin, not only this one.")] = (
        False
    )
    options: Annotated[dict[str, str | int | bool], Meta(description="The plugin's own settings.")] = {}


class Profiles(Section, frozen=True):
    """Samples of what jobs use."""

    dir: Annotated[
        str,
        Meta(
            pattern=PATH_PATTERN,
            description="Holds a folder for each user. By default `profiles`, beside the commands' `bin`.",
        ),
    ] = ""
    default: Annotated[
        tuple[Source, ...], Meta(description="What is sampled for jobs that give no `--profile`.")
    ] = ()
    interval_seconds: Annotated[
        int, Meta(ge=1, le=86400, description="Between samples, for jobs that give no `--acctg-freq`.")
    ] = 30
    merge: Annotated[
        bool, Meta(description="Whether the merger gathers and merges the files of each job that ends.")
    ] = True

    def folder(self, commands: str) -> str:
        return self.dir or posixpath.join(posixpath.dirname(commands), "profiles")


class PowerSaving(Section, frozen=True):
    """For node sets with `minReplicas`. On Kubernetes the operator takes the programs' place."""

    suspend_program: Annotated[
        str, Meta(pattern=PATH_PATTERN, description="Run by the dispatcher with a host list to power off.")
    ] = ""
    resume_program: Annotated[
        str, Meta(pattern=PATH_PATTERN, description="Run by the dispatcher with a host list to power on.")
    ] = ""
    idle_seconds: Annotated[float, Meta(ge=0, description="How long a node is idle before it sleeps.")] = 300
    suspend_timeout: Annotated[
        float, Meta(ge=0.1, description="Seconds that powering off takes; it is not woken meanwhile.")
    ] = 30
    resume_timeout: Annotated[
        float, Meta(ge=0.1, description="Seconds that a node may take to boot before its jobs are requeued.")
    ] = 600

    @property
    def longest_wait(self) -> float:
        """How long a command waits for a job's nodes to boot."""
        return 5 * (self.suspend_timeout + self.resume_timeout)


class Timeouts(Section, frozen=True):
    """All in seconds."""

    message: Annotated[
        float, Meta(ge=0.1, le=3600, description="A node silent for this long is not responding.")
    ] = 10
    node: Annotated[
        float, Meta(ge=1, le=86400, description="A node silent for this long is lost, and its jobs requeued.")
    ] = 60
    kill_wait: Annotated[float, Meta(ge=0, le=86400, description="Between SIGTERM and SIGKILL.")] = 30
    unkillable: Annotated[
        float, Meta(ge=0.1, le=86400, description="A job alive this long after SIGKILL drains its node.")
    ] = 60
    hook: Annotated[float, Meta(ge=0.1, le=86400, description="The longest a prolog or epilog may run.")] = (
        600
    )
    attendance: Annotated[
        float,
        Meta(ge=1, le=86400, description="An srun or salloc not heard of for this long loses what it holds."),
    ] = 120

    @property
    def silence(self) -> float:
        """When either end gives up on a quiet link: in time to ask witnesses before the lease runs out."""
        return min(self.message, self.node / 3)

    @property
    def heartbeat(self) -> float:
        return self.silence / 4

    @property
    def lease(self) -> float:
        """How long a node's jobs may run unconfirmed: well short of when they may be requeued."""
        return self.node * 2 / 3


class ClusterSpec(Section, frozen=True):
    node_sets: tuple[NodeSet, ...]
    partitions: tuple[Partition, ...]
    scheduler: Scheduler = Scheduler()
    preemption: Preemption = Preemption()
    priority: Priority = Priority()
    enforcement: Enforcement = Enforcement()
    jobs: Jobs = Jobs()
    containers: Containers = Containers()
    health_check: HealthCheck = HealthCheck()
    images: Images = Images()
    switch: Switch = Switch()
    profiles: Profiles = Profiles()
    power: PowerSaving = PowerSaving()
    timeouts: Timeouts = Timeouts()
    submit_policy: SubmitPolicy = SubmitPolicy()
    audit: AuditSettings = AuditSettings()
    kubernetes: Kubernetes = Kubernetes()
    topology: Topology = Topology()
    licenses: Annotated[
        dict[Annotated[str, Meta(pattern=LICENSE_PATTERN)], Annotated[int, Meta(ge=0, le=2**32 - 1)]],
        Meta(max_length=1000, description="What jobs take with `--licenses`, such as `{ansys: 20}`."),
    ] = {}

    @property
    def default_partition(self) -> str | None:
        lone = len(self.partitions) == 1
        return next((p.name for p in self.partitions if p.default or lone), None)

    def memory_per_cpu(self, partition: Partition) -> int:
        """The default, in MiB."""
        if partition.default_memory_per_cpu:
            return parse_quantity(partition.default_memory_per_cpu)
        shares = (s.memory_mib // s.cpus for s in self.node_sets if s.name in partition.node_sets)
        return max(1, min(shares, default=1))


class Metadata(Section, frozen=True):
    name: Annotated[str, Meta(pattern=NAME_PATTERN, description="The cluster's name.")]
    namespace: Annotated[str, Meta(description="For Kubernetes only.")] = ""
    labels: Annotated[dict[str, str], Meta(description="For Kubernetes only.")] = {}
    annotations: Annotated[dict[str, str], Meta(description="For Kubernetes only.")] = {}


class BatchCluster(Section, frozen=True):
    api_version: Literal["batchyard.dev/v1alpha1"]
    kind: Literal["BatchCluster"]
    metadata: Metadata
    spec: ClusterSpec
