"""Every scheduling feature at once, with requests and faults between single steps of background work."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from batchyard.dispatcher.core import events, limits
from batchyard.model import licenses
from batchyard.model.job import ArraySpec, Condition, Dependency, JobChange, JobRef, JobState, Reason
from batchyard.model.limit_reasons import LIMIT_REASONS
from batchyard.model.node import Power
from batchyard.model.reservation import ReservationChange
from batchyard.transport import orders, requests
from tests.dispatcher.policy_world import ANA, BEN, CAL, add_account, add_qos, set_qos, set_user
from tests.dispatcher.test_limits_property import amount
from tests.dispatcher.world import ROOT, World, manifest, named, submission

PLUGINS = {"backfill": {}, "responsive": {"maxWait": 2}, "fifo": {}}
PARTITIONS = {
    "top": {"priorityTier": 3, "qos": "narrow"},
    "turns": {"priorityTier": 2, "preemptMode": "suspend", "oversubscribe": 2, "nodeSets": ["n"]},
    "pauses": {"preemptMode": "suspend"},
    "again": {"maxTime": 30},
    "warned": {"priorityTier": 0, "graceSeconds": 20},
}
LICENSES = {"ansys": 3, "matlab": 1}
SHAPES = [
    {},
    {"tasks": 3},
    {"tasks": 6},
    {"min_nodes": 2, "tasks": 4},
    {"min_nodes": 1, "max_nodes": 3},
    {"min_nodes": 2, "switches": 1, "switch_wait": 30},
    {"exclusive": True},
    {"required_nodes": ("n2",), "tasks": 2},
    {"gpus_per_node": 1},
    {"gpus_per_node": 1, "gpu_type": "big"},
    {"gpus": 3, "min_nodes": 2},
    {"memory_per_node": 9000},
]
LIMITS = [
    (lambda job: True, "cpu", 17),
    (lambda job: job.owner != CAL, "gres/gpu", 3),
    (lambda job: job.owner == ANA, "jobs", 3),
    (lambda job: job.spec.partition == "top", "jobs", 2),
    (lambda job: job.spec.qos == "high" and job.owner == BEN, "node", 2),
]
OFFERED = (Reason.PRIORITY, Reason.RESOURCES, Reason.NODES_UNAVAILABLE)


def site(plugin, by, weighted, without=None):
    node_set = {"cpus": 4, "memory": "16000Mi"}
    node_sets = [
        node_set | {"name": "n", "replicas": 2 if without == "node" else 3, "minReplicas": 2},
        node_set | {"name": "g", "replicas": 1 if without == "node" else 2, "gpus": 2, "gpuType": "big"},
    ]
    switches = [{"name": "a", "nodes": "n[1-2],g1"}, {"name": "b", "nodes": "n3,g2"}]
    return manifest(
        nodeSets=node_sets,
        partitions=[
            {"name": name, "nodeSets": ["n", "g"], "defaultMemoryPerCpu": "1500Mi"} | settings
            for name, settings in PARTITIONS.items()
            if name != without
        ],
        topology={"switches": [*switches, {"name": "top", "switches": "a,b"}]},
        scheduler={"plugin": plugin, "options": PLUGINS[plugin]},
        preemption={"by": by, "timeSliceSeconds": 5},
        priority={"weights": {"age": 100, "fairShare": 1000, "qos": 300} if weighted else {}, "maxAge": 10},
        licenses=LICENSES,
        power={"suspendProgram": "/off", "resumeProgram": "/on", "idleSeconds": 20},
        jobs={"maxRequeues": 1000, "keepFinishedSeconds": 40},
    )


class Site:
    def __init__(self, empty_store, folder, seed):
        self.dice = Random(seed)
        self.settings = [
            list(PLUGINS)[seed % 3],
            ("partition", "qos")[seed // 3 % 2],
            self.dice.random() < 0.5,
        ]
        self.world = world = World(empty_store, folder, site(*self.settings))
        self.calls = []
        add_qos(world, "narrow", grp_jobs=2, grp_submit_jobs=8)
        add_qos(world, "low", preempt_mode="requeue", grace_seconds=10)
        set_qos(world, "normal", priority=1, preempt_mode="suspend")
        add_qos(world, "high", priority=5, preempt=("low", "normal"), max_tres_per_user={"node": 2})
        add_account(world, "lab", grp_tres={"cpu": 17})
        add_account(world, "red", ANA, BEN, parent="lab", grp_tres={"gres/gpu": 3})
        add_account(world, "blue", CAL, parent="lab")
        set_user(world, ANA, max_jobs=3)

    def pick(self, *choices):
        return self.dice.choice(choices)

    def rarely(self, *choices, otherwise):
        return self.pick(*choices) if self.dice.random() < 0.2 else otherwise

    def some_job(self):
        return self.pick(*self.world.state.queue, self.dice.randint(1, self.world.state.next_job_id))

    def some_partitions(self):
        return ",".join(self.dice.sample(list(PARTITIONS), self.pick(1, 1, 2, 3)))

    def post(self, request, caller=ROOT):
        self.calls.append(self.world.post(request, caller))

    def submit(self):
        request = submission(
            **self.pick(*SHAPES),
            partition=self.some_partitions(),
            qos=self.pick("", "low", "high"),
            time_limit=self.pick(0, 2, 10, 60),
            time_min=self.rarely(1, otherwise=0),
            licenses=self.rarely("ansys", "ansys:2", "ansys:3,matlab", otherwise=""),
            array=self.rarely(*(ArraySpec(((0, 3, 1),), most) for most in range(3)), otherwise=None),
            reservation=self.rarely("", *self.world.state.reservations, otherwise=""),
            dependency=self.rarely(
                None, Dependency((Condition("afterany", self.some_job()),)), otherwise=None
            ),
            begin=self.rarely(0, int(self.world.now) + 20, otherwise=0),
            deadline=self.rarely(0, 0, int(self.world.now) + 200, otherwise=0),
        )
        self.post(replace(request, test_only=self.dice.random() < 0.15), self.pick(ANA, BEN, CAL))

    def enquire(self):
        self.post(
            self.pick(
                *[requests.Explain(JobRef(self.some_job()))] * 3,
                requests.GetJobs(forecast=self.pick(True, False)),
                requests.GetPriorities(),
                requests.GetShares(),
            )
        )

    def interfere(self):
        id = self.some_job()
        target = named(self.pick(id, id, f"{id}_[1-2]"))
        change = self.pick(
            JobChange(node_count=1),
            JobChange(nice=50),
            JobChange(time_limit=self.pick(1, 20)),
            JobChange(qos=self.pick("low", "high")),
            JobChange(partition=self.some_partitions()),
            JobChange(licenses=self.pick("", "ansys:2")),
            JobChange(throttle=self.pick(0, 3)),
            JobChange(reservation=self.pick("", "a")),
        )
        kind = self.pick(
            *(requests.Cancel, requests.Requeue, requests.Hold, requests.Release, requests.Top),
            *(requests.Suspend, requests.Resume, requests.Resume),
        )
        self.post(self.pick(kind(target), requests.Update(target, change)))

    def administer(self):
        start, nodes = int(self.world.now) + self.pick(0, 30, 200), list(self.world.state.nodes)
        flags = ("IGNORE_JOBS", *self.pick((), ("MAINT",)))
        booked = tuple(self.dice.sample(nodes, 2))
        booking = ReservationChange(start, start + 90, nodes=booked, users=("ana", "ben"), flags=flags)
        self.post(
            self.pick(
                requests.SetPartition(self.pick(*PARTITIONS), self.pick("UP", "UP", "DOWN", "DRAIN")),
                requests.Reserve(self.pick("a", "b"), booking, create=True),
                requests.Reserve("a", ReservationChange(nodes=booked)),
                requests.DeleteReservation(self.pick("a", "b")),
                requests.SetNodes((self.pick(*nodes),), self.pick("drain", "down"), "repair"),
                requests.SetNodes(tuple(nodes), "resume"),
            )
        )

    def reconfigure(self):
        self.settings[1] = self.rarely("partition", "qos", "none", otherwise=self.settings[1])
        self.settings[2] ^= self.dice.random() < 0.2
        self.world.manifest = site(*self.settings, self.pick(None, None, "node", self.pick(*PARTITIONS)))
        self.post(requests.Reconfigure())

    def restart(self):
        self.world.restart()
        self.calls.clear()

    def idle(self):
        for _ in range(self.pick(1, 1, 2, 5)):
            self.world.handle(events.Idle())

    def tick(self):
        self.world.tick(self.pick(0.5, 1, 6, 11))

    def finish(self):
        if busy := [node for node in self.world.nodes.values() if node.awake() and not node.frozen]:
            node = self.pick(*busy)
            node.finish(*self.pick(*node.awake()))

    def exchange(self):
        """Commits, powers nodes on and off, and delivers all messages. Background work stays where it is."""
        world = self.world
        busy = world.commit()
        for name, model in world.nodes.items():
            node = world.state.nodes.get(name)
            removed = model.welcomed and name not in world.state.linked
            if removed or (model.linked and (not node or node.power is Power.SUSPENDING)):
                world.cut(name)
                model.reboot()
        for name, node in list(world.state.nodes.items()):
            if node.power in (Power.ON, Power.RESUMING):
                world.link(name)
        for node in world.nodes.values():
            for id, waiting in world.state.unready.items():
                key = id, world.job(id).attempt
                if node.name in waiting and key in node.jobs and node.welcomed:
                    node.report(orders.JobReady(*key))
            while node.inbox or node.outbox:
                busy = True
                node.obey(node.inbox.popleft()) if node.inbox else world.deliver_report(node)
        return busy

    def come_to_rest(self):
        for _ in range(300):
            if not (self.exchange() or self.world.state.background):
                break
            for _ in range(20):
                self.world.handle(events.Idle())
        else:
            raise AssertionError(f"it never rests: {list(self.world.state.background)}")
        assert all(call in self.world.replies for call in self.calls)
        self.calls.clear()

    def inspect(self):
        self.world.tick(5)
        self.come_to_rest()
        state = self.world.state
        started, state.may_schedule = state.cycles.started, True
        self.world.commit()
        assert state.cycles.started == started, "a job could have started sooner"
        self.come_to_rest()
        waiting = [each.job for each in state.scheduler.waiting(state.pool)]
        for job in [job for job in state.queue.values() if job.state is JobState.PENDING]:
            assert self.reason_is_true(job, waiting), (job.id, job.reason)
            self.post(requests.Explain(JobRef(job.id)))
        self.come_to_rest()

    def reason_is_true(self, job, waiting):
        state = self.world.state
        partitions = state.partitions_of(job)
        if job.id in state.lending.claims:
            return job.reason is Reason.RESOURCES
        if (queued := state.scheduler.queues(job.id)) or job.reason in OFFERED:
            behind = job.id in waiting and (waiting[0] != job.id or state.pool.windows)
            return queued and job.reason in OFFERED and (behind or job.reason is not Reason.PRIORITY)
        if job.reason in LIMIT_REASONS or job.reason is Reason.LICENSES:
            # Also true of one that its nodes would take over a limit, or that is behind its like.
            lines = state.ledger.lines.of_job.get(job.id, ())
            asked = job.spec.resources
            unsure = asked.exclusive or asked.max_nodes or asked.gpus or job.spec.qos == "high"
            return any(line.called or unsure for line in lines) or any(
                limits.obstacle(state, job, each) or limits.would_refuse(state, job, each, None)
                for each in partitions
            )
        family = state.families[job.family]
        spoken_for = any(
            state.scheduler.queues(each.id) or each.throttle != job.throttle for each in family.records
        )
        return {
            Reason.DEPENDENCY: job.dependency,
            Reason.BEGIN_TIME: job.spec.begin > state.now,
            Reason.ARRAY_LIMIT: 0 < job.throttle <= family.running or spoken_for,
            Reason.PARTITION_DOWN: any(each.state == "DOWN" for each in partitions),
            Reason.PARTITION_TIME_LIMIT: any(not each.allows(job.spec.shortest) for each in partitions),
            Reason.PARTITION_CONFIG: True,
            Reason.RESERVATION: job.spec.reservation in state.reservations,
        }.get(job.reason, job.reason is job.hold)

    def check(self):
        self.world.check()
        state = self.world.state
        placed = [job for job in state.queue.values() if job.state is not JobState.PENDING]
        for of, what, most in LIMITS:
            assert amount([*filter(of, placed)], what) <= most, (what, most)
        assert sum((Counter(licenses.parse(job.spec.licenses)) for job in placed), Counter()) <= Counter(
            LICENSES
        )
        for name, shares in state.occupants.items():
            assert sum(share.memory for share in shares.values()) <= state.nodes[name].memory
        assert state.lending.earmarked.keys() == state.lending.waiters.keys() | state.lending.claims.keys()
        if "top" in state.partitions and (tally := state.ledger.tallies.get(("narrow", "", "", ""))):
            queued = (job for job in state.queue.values() if "top" in job.partitions)
            assert tally.submitted == sum(job.task_count for job in queued)

    def run(self, actions):
        weights = {
            self.submit: 14, self.enquire: 5, self.interfere: 6, self.administer: 3, self.reconfigure: 1,
            self.restart: 0.5, self.idle: 25, self.tick: 6, self.finish: 6, self.exchange: 18,
            self.inspect: 1,
        }  # fmt: skip
        for action in self.dice.choices(list(weights), list(weights.values()), k=actions):
            action()
            self.check()

    def run_to_the_end(self):
        world = self.world
        world.manifest = site(*self.settings)
        self.post(requests.Reconfigure())
        self.come_to_rest()
        for name in PARTITIONS:
            self.post(requests.SetPartition(name, "UP"))
        for _ in range(400):
            if not (left := [job for job in world.state.queue.values() if not self.is_hopeless(job)]):
                break
            self.post(requests.SetNodes(tuple(world.state.nodes), "resume"))
            if any(job.hold for job in left):
                self.post(requests.Release(named(*(job.id for job in left if job.hold))))
            for job in left:
                if job.suspended_for == "administrator":
                    self.post(requests.Resume(named(job.id)))
            for node in world.nodes.values():
                while node.awake():
                    node.finish(*node.awake()[0])
            world.tick(7)
            self.come_to_rest()
            self.check()
        assert not [(job.id, job.state, job.reason) for job in left]

    def is_hopeless(self, job):
        """It waits for a change of settings, or for such a job."""
        state = self.world.state
        if job.reason is Reason.DEPENDENCY:
            awaited = (state.queue.values(), job.dependency.conditions[0].job)
            return any(self.is_hopeless(each) for each in awaited[0] if awaited[1] in (each.id, each.family))
        return job.reason in (
            Reason.PARTITION_CONFIG,
            Reason.PARTITION_TIME_LIMIT,
            Reason.PARTITION_NODE_LIMIT,
        )


# In the last three, the job that is first in line leaves it between passes.
@pytest.mark.parametrize("seed", [*range(12), 60, 264, 350])
def test_limits_hold_reasons_are_true_and_every_feasible_job_runs(empty_store, tmp_path, seed):
    cluster = Site(empty_store, tmp_path, seed)
    try:
        cluster.run(400)
        cluster.run_to_the_end()
    finally:
        cluster.world.close()
