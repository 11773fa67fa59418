"""All that the dispatcher knows, and the few operations that keep its indexes true."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from copy import copy

from batchyard.dispatcher.core.cycles import Cycles
from batchyard.dispatcher.core.events import Asked, Instruction, Send
from batchyard.dispatcher.core.family import Family
from batchyard.dispatcher.core.ledger.book import Ledger
from batchyard.dispatcher.core.ledger.scales import Scales
from batchyard.dispatcher.core.lending import Lending
from batchyard.dispatcher.core.newsfeed import NEWS, Newsfeed
from batchyard.dispatcher.core.timers import Timers
from batchyard.model import indexes
from batchyard.model.accounts import Directory
from batchyard.model.indexes import Indexes
from batchyard.model.job import Job, JobState
from batchyard.model.manifest import BatchCluster, Partition
from batchyard.model.node import Address, Node, Power
from batchyard.model.resources import Resources, Share
from batchyard.model.step import Step, StepSpec, TaskLaunch
from batchyard.plugins.sched.interface import Candidate, Scheduler
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.switch.facade import DispatcherSwitch
from batchyard.store.records import Changes, Snapshot, StepKey
from batchyard.transport.orders import Order

ANY_JOB = 0
"""The key that is woken whenever a step or a job lets go of anything."""

_PENDING, _RUNNING = JobState.PENDING, JobState.RUNNING
_SUSPENDED, _SHOWN_ONLY = JobState.SUSPENDED, {JobState.RESIZING, JobState.CONFIGURING, JobState.COMPLETING}
_ENDS = set(JobState) - {_PENDING, _RUNNING, _SUSPENDED} - _SHOWN_ONLY
# An ended job may be requeued, or cancelled before that, or be found to have ended otherwise first.
_TRANSITIONS = {
    _PENDING: {_RUNNING, JobState.CANCELLED, JobState.DEADLINE, JobState.FAILED},
    _RUNNING: _ENDS | {_SUSPENDED},
    _SUSPENDED: _ENDS | {_RUNNING},
    **{end: _ENDS | {_PENDING} for end in _ENDS},
}


class State:
    def __init__(
        self,
        snapshot: Snapshot,
        manifest: BatchCluster,
        scheduler: Scheduler,
        switch: DispatcherSwitch,
        address: Address,
        owner: int,
        now: float,
    ) -> None:
        self.manifest = manifest
        self.partitions: dict[str, Partition] = {}
        self.memory_defaults: dict[str, int] = {}
        self.largest: dict[str, tuple[int, int]] = {}
        """The most CPUs and memory on a node of each partition."""
        self.fits: dict[tuple[str, Resources], bool] = {}
        """Whether a partition could ever run a request."""
        self.scheduler = scheduler
        self.switch = switch
        self.address = address
        self.administrators = {0, owner}
        self.epoch = snapshot.epoch
        self.secret = snapshot.secret
        self.next_job_id = snapshot.next_job_id
        self.started = int(now)
        self.now = now
        self.uptime = 0.0
        """The sum of the ticks. Liveness goes by this, so that no clock step or pause ends a job."""
        self.store_problem = ""
        self.quiescing = False
        self.directory = Directory(snapshot.roster)
        self.qos = self.directory.qos
        self.ledger = Ledger(
            self.directory, manifest.spec, snapshot.consumption, lambda: self.now, self.review
        )
        self.scales = Scales()

        self.jobs: dict[int, Job] = {}
        self.queue: dict[int, Job] = {}
        """The active ones."""
        self.queued_tasks = 0
        self.families: dict[int, Family] = {}
        self.finished: OrderedDict[int, float] = OrderedDict()
        """Families with nothing active, and since when."""
        self.namesakes: dict[tuple[int, str], dict[int, Job]] = {}
        self.dependents: dict[object, set[int]] = {}
        self.timers = Timers()
        self.steps: dict[int, dict[int, Step]] = {}
        self.launches: dict[StepKey, TaskLaunch] = snapshot.launches
        self.crowded_out: set[tuple[int, StepSpec]] = set()
        """Steps that have not fitted since a step last ended. Waiting ones are mostly alike."""
        self.attended: dict[tuple[int, int | None], float] = {}
        """When each srun or salloc was last heard of."""
        self.unready: dict[int, set[str | None]] = {}
        """What a configuring job waits for: nodes, and None for the switch."""
        self.leaving_switch: set[int] = set()
        self.awaiting_switch: set[int] = set()

        self.nodes: dict[str, Node] = {node.name: node for node in snapshot.nodes}
        self.cluster_tres = snapshot.cluster_tres
        """The licences, as the record of capacity has them."""
        self.occupants: dict[str, dict[int, Share]] = {name: {} for name in self.nodes}
        self.pool = Pool(())
        self.linked: set[str] = set()
        self.silent: dict[str, float] = {}
        """Since when each unlinked node that is not yet lost has counted as silent."""
        self.replaced: set[str] = set()
        """Silent nodes in whose name another machine or spool has tried to register."""
        self.retiring: set[str] = set()
        self.longest_node_timeout = 0.0
        """Among earlier manifests that a silent node may still go by."""
        self.witnesses: dict[str, Address] = {}
        self.known_witnesses: dict[str, tuple[str, ...]] = {}
        """The witnesses that each node has said it would ask."""

        self.elastic: dict[str, None] = {}
        """The nodes that may sleep."""
        self.switching: dict[str, float] = {}
        """Since when each node has been suspending or resuming."""
        self.to_switch: dict[Power, list[str]] = {}

        self.lending = Lending()
        self.partition_overrides = snapshot.partition_overrides
        self.reservations = {reservation.name: reservation for reservation in snapshot.reservations}
        self.last_reservation_id = snapshot.last_reservation_id
        self.reservations_due = 0.0
        """When one next begins or ends."""

        self.origins: dict[tuple[int, str], int] = {}
        self.news = Newsfeed(f"{snapshot.epoch}-{now}")
        self.ended_counts: Counter[str] = Counter()

        self.changes = Changes()
        self.outbox: list[Instruction] = []
        self.image_nodes_changed = False
        self.to_review: dict[int, None] = {}
        self.woken: set[int] = set()
        self.may_schedule = False
        self.background: dict[str, Iterator[None]] = {}
        """Long work, which is done a step at a time between requests."""
        self.look_again = False
        """Something has changed since the present backfill pass began."""
        self.cycles = Cycles(now, self.ended_counts)
        self.scheduled_uptime = self.forecast_uptime = 0.0
        self.forecast_jobs: set[int] = set()
        """Those that have an expected start."""
        self.awaiting_forecast: dict[Asked, list[Candidate]] = {}
        """Each with the job that it would submit, if it asks about one."""
        self.witnesses_outdated = True

    def review(self, id: int) -> None:
        self.to_review[id] = None

    def save(self, job: Job) -> None:
        self.ledger.note(job)
        self.changes.jobs[job.id] = job
        self.announce(job)

    def announce(self, job: Job) -> None:
        if job.spec.origin:
            self.news.add(job.family)
            self.woken.add(NEWS)

    def save_step(self, step: Step) -> None:
        self.changes.steps[step.job, step.attempt, step.id] = step

    def send(self, nodes: Iterable[str], order: Order, call: Asked | None = None) -> None:
        if names := tuple(nodes):
            self.outbox.append(Send(names, order, call))

    def wake(self, job: Job) -> None:
        self.woken.update((job.id, job.family))

    def partitions_of(self, job: Job) -> list[Partition]:
        """Those that it may yet run in."""
        return [self.partitions[name] for name in job.partitions if name in self.partitions]

    def new_job_id(self) -> int:
        self.next_job_id += 1
        return self.next_job_id - 1

    def add(self, job: Job) -> None:
        family = self.families[job.family]
        self.jobs[job.id] = job
        family.records.append(job)
        family.index(job)
        self.enter(job)
        self.ledger.note(job, restored=True)
        if job.spec.origin:
            self.origins[job.owner.uid, job.spec.origin] = job.family

    def enter(self, job: Job) -> None:
        """Puts a record into the indexes that depend on its state and name."""
        self.families[job.family].tally(job, 1)
        if job.active:
            self.queue[job.id] = job
            self.queued_tasks += job.task_count
            self.namesakes.setdefault((job.owner.uid, job.spec.name), {})[job.id] = job

    def leave(self, job: Job) -> None:
        self.families[job.family].tally(job, -1)
        if self.queue.pop(job.id, None):
            self.queued_tasks -= job.task_count
            name = (job.owner.uid, job.spec.name)
            del self.namesakes[name][job.id]
            if not self.namesakes[name]:
                del self.namesakes[name]

    def transition(self, job: Job, state: JobState, *, completing: bool = False) -> None:
        assert state in _TRANSITIONS[job.state], f"job {job.id}: {job.state} to {state}"
        self.leave(job)
        job.state, job.completing = state, completing
        self.enter(job)
        self.save(job)
        self.wake(job)

    def split(self, job: Job, tasks: Indexes) -> Job:
        """A record with just these of the job's array tasks."""
        if indexes.count(tasks) == job.task_count:
            return job
        part = copy(job)
        part.id, part.array_tasks = self.new_job_id(), tasks
        job.array_tasks = indexes.without(job.array_tasks, tasks)
        if part.active:
            self.queued_tasks -= part.task_count
            self.to_review[part.id] = None
        self.add(part)
        self.families[job.family].index(job)
        self.save(job)
        self.save(part)
        return part
