"""Follows every active job into the tallies and meters of its association and QOS."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from batchyard.dispatcher.core.ledger import rules
from batchyard.dispatcher.core.ledger.lines import Lines
from batchyard.dispatcher.core.ledger.meter import NO_DECAY, Decay, Meter
from batchyard.dispatcher.core.ledger.rules import Kind, Rule, Scope
from batchyard.dispatcher.core.ledger.tally import Holding, Tally
from batchyard.model import licenses, tres
from batchyard.model.accounts import Association, Directory, Tree
from batchyard.model.indexes import Indexes
from batchyard.model.job import Job, JobSpec, JobState
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.lineage import effective, lineage, payer
from batchyard.model.manifest import ClusterSpec, Partition
from batchyard.model.policy import Enforcement, unit_weights
from batchyard.model.qos import NORMAL, WALL, Consumption, Qos
from batchyard.model.resources import Share, Totals, total
from batchyard.model.units import YEAR_MINUTES

_LATE_SECONDS = 2
_LIFTED = {
    "PartitionMaxNodes": ("max_nodes", None),
    "PartitionMinNodes": ("min_nodes", 0),
    "PartitionTimeLimit": ("max_time", "UNLIMITED"),
}

Key = tuple[str, str, str, str]
"""A user, and an account, QOS and partition as a job names them."""


_Spread = tuple[Key, tuple[str, ...]]


class Terms(NamedTuple):
    """All the settings that bear on the jobs of one key."""

    line: tuple[Association, ...]
    confined_to: tuple[str, ...]
    """The partitions for which the user is in that account, if this is not among them."""
    qos: Qos
    partition_qos: Qos | None
    partition: Partition | None
    enforcement: Enforcement
    checks_qos: bool
    knows_qos: bool
    license_rules: list[Rule]


class Bucket:
    """The active jobs of one key."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.jobs: set[int] = set()
        self.submitted = 0
        self.holdings: dict[int, Holding] = {}
        """By job, and by the negative of a job's id for what has been promised to it."""

    def adopt(self, terms: Terms) -> None:
        self.terms, self.qos, self.association = terms, terms.qos, effective(terms.line)
        self.payer = self.association.payer
        qualities = [terms.qos]
        if terms.partition_qos and terms.partition_qos is not terms.qos:
            qualities.insert("OverPartQOS" in terms.qos.flags, terms.partition_qos)
        self.qualities = qualities
        self.scopes = sorted(rules.scopes(qualities, terms.line))
        self.rules = rules.binding(qualities, terms.line) if terms.enforcement.limits else []
        self.accrual = rules.of_accrual(terms.qos, terms.line) if terms.enforcement.limits else {}
        if terms.license_rules:
            self.scopes.append(rules.EVERYBODY)
            self.rules += terms.license_rules
        self.shared_rules = [rule for rule in self.rules if rule.kind in rules.SHARED]
        self.meters = [Scope.of(self.association), *(Scope(qos.name) for qos in qualities)]
        self.meters += [Scope.of(row) for row in terms.line[1:] if _has_budget(row)]
        self.bounds = self._bounds(terms.partition) if terms.partition else {}
        """The fields of its partition that have other values for these jobs."""

    def _bounds(self, partition: Partition) -> dict[str, Any]:
        bounds: dict[str, Any] = dict(_LIFTED[flag] for flag in self.qos.flags if flag in _LIFTED)
        if counts := [r.most for r in self.rules if r.tres == "node" and r.kind in (Kind.SIZE, Kind.HELD)]:
            bounds["max_nodes"] = min(bounds.get("max_nodes", partition.max_nodes) or MAX_HOSTS, *counts)
        return bounds

    def committed(self, now: float) -> dict[str, float]:
        tally = Tally()
        for holding in self.holdings.values():
            tally.count(holding, self.qos.usage_factor, 1)
        return {name: tally.committed(name, now) for name in tally.held}


def _has_budget(row: Association) -> bool:
    return bool(row.limits.grp_tres_mins) or row.limits.grp_wall is not None


class _Entry(Struct, gc=False):
    """A job as it was last seen."""

    bucket: Bucket
    spec: JobSpec
    state: JobState
    tasks: Indexes
    count: int
    shares: tuple[Share, ...]
    charged_until: float = 0


class Ledger:
    def __init__(
        self,
        directory: Directory,
        spec: ClusterSpec,
        stored: Iterable[Consumption],
        clock: Callable[[], float],
        call: Callable[[int], None],
    ) -> None:
        self._directory, self._clock = directory, clock
        self._read(spec)
        self._entries: dict[int, _Entry] = {}
        self._promises: dict[int, Bucket] = {}
        self._spread: Counter[_Spread] = Counter()
        """How many pending tasks have named several partitions."""
        self._unsaved: set[Scope] = set()
        self.buckets: dict[Key, Bucket] = {}
        self.tallies: dict[Scope, Tally] = {}
        self.meters = {Scope(c.qos, *c.payer): Meter(self._decay_of(c.qos), c.at, c.seconds) for c in stored}
        """An account's, which it has only with a budget, is the sum of its users' and is not stored."""
        self.lines = Lines(self.room, call)
        self.next_sweep = 0.0

    def _read(self, spec: ClusterSpec) -> None:
        self._spec, self._decay = spec, Decay(spec.priority)
        self._license_rules = rules.of_licenses(spec.licenses)
        self._partitions = {partition.name: partition for partition in spec.partitions}
        self._weights = {
            p.name: unit_weights(p.billing_weights) for p in spec.partitions if p.billing_weights
        }

    def _decay_of(self, name: str) -> Decay:
        qos = self._directory.qos.get(name)
        return NO_DECAY if qos and "NoDecay" in qos.flags else self._decay

    def bucket(self, user: str, spec: JobSpec, partition: str) -> Bucket:
        return self._bucket((user, spec.account, spec.qos, partition))

    def _bucket(self, key: Key) -> Bucket:
        bucket = self.buckets.get(key)
        if bucket is None:
            bucket = self.buckets[key] = Bucket(key)
            self._attach(bucket, self._terms(key))
        return bucket

    def _terms(self, key: Key) -> Terms:
        (user, account, qos, name), directory, enforcement = key, self._directory, self._spec.enforcement
        partition, known = self._partitions.get(name), directory.qos
        own = payer(directory, user, account.lower(), name)
        return Terms(
            lineage(directory, own),
            () if own.id else directory.partitions_of(account.lower() or own.account, user),
            known.get(qos.lower()) or known[NORMAL],
            known.get(partition.qos.lower()) if partition else None,
            partition,
            enforcement,
            enforcement.qos and len(known) > 1,
            not qos or qos.lower() in known,
            self._license_rules,
        )

    def _attach(self, bucket: Bucket, terms: Terms) -> None:
        bucket.adopt(terms)
        for scope in bucket.meters:
            if scope not in self.meters:
                self.meters[scope] = Meter(self._decay_of(scope.qos), self._clock(), {})
        for scope in bucket.scopes:
            tally = self.tallies.get(scope) or self.tallies.setdefault(scope, Tally())
            tally.meter = self.meters.get(scope)
        self._count_all(bucket, 1)

    def _count_all(self, bucket: Bucket, sign: int) -> None:
        for scope in bucket.scopes:
            self.tallies[scope].submitted += sign * bucket.submitted
        for holding in bucket.holdings.values():
            self._count(bucket, holding, sign)

    def _count(self, bucket: Bucket, holding: Holding, sign: int, *, restored: bool = False) -> None:
        for scope in bucket.scopes:
            self.tallies[scope].count(holding, bucket.qos.usage_factor, sign)
        if holding.flowing:
            self._charge(bucket, holding, sign, 0 if restored else self._clock())

    def _charge(self, bucket: Bucket, holding: Holding, sign: int, now: float) -> None:
        for scope in bucket.meters:
            meter = self.meters[scope]
            meter.read(now)
            meter.change_rates(holding.amounts, sign * bucket.qos.usage_factor)
        self._unsaved.update(bucket.meters)

    def holding(self, spec: JobSpec, partition: str, totals: Totals, nodes: list[str]) -> Holding:
        held = tres.amounts(totals)
        if spec.licenses:
            held |= licenses.as_tres(licenses.parse(spec.licenses).items())
        billing = tres.bill(held, self._weights.get(partition, {}), self._spec.priority.bill_largest)
        return Holding({**held, "billing": billing, WALL: 1}, nodes, spec.time_limit or YEAR_MINUTES)

    def room(self, rule: Rule) -> float:
        tally = self.tallies.get(rule.scope) or Tally()
        return rule.most - rule.in_use(tally, self._clock(), self._spec.enforcement.safe)

    def note(self, job: Job, *, restored: bool = False) -> None:
        """Called whenever a job may have changed. A restored one has run on since its meters were stored."""
        old = self._entries.get(job.id)
        if old and old.spec is job.spec and old.tasks is job.array_tasks and old.shares is job.allocation:
            if job.completing:
                self._stop_charging(job, old)
                return
            if old.state is job.state and job.active:
                if not job.eligible:
                    self.lines.leave(job.id)
                return
        held = self._forget(job, old) if old else None
        if job.active:
            self._enter(job, restored)
        if job.id in self._promises and job.state is not JobState.PENDING:
            self.withdraw_promise(job)
        if old and held:
            self.lines.opened(old.bucket.scopes)
        if old and (old.spec is not job.spec or old.state is not job.state):
            self.lines.leave(job.id)

    def _stop_charging(self, job: Job, entry: _Entry) -> None:
        bucket, now = entry.bucket, self._clock()
        holding = bucket.holdings[job.id]
        if holding.flowing:
            self._charge(bucket, holding, -1, now)
            holding.flowing, entry.charged_until = False, now
        # It may be found to have ended long before, as when the dispatcher was away.
        if (late := entry.charged_until - job.ended) > _LATE_SECONDS:
            entry.charged_until = job.ended
            for scope in bucket.meters:
                self.meters[scope].refund(holding.amounts, late * bucket.qos.usage_factor)
            self._unsaved.update(bucket.meters)

    def _forget(self, job: Job, entry: _Entry) -> Holding | None:
        bucket = entry.bucket
        del self._entries[job.id]
        bucket.jobs.remove(job.id)
        self._submit(entry, -1)
        if holding := bucket.holdings.pop(job.id, None):
            self._count(bucket, holding, -1)
        return holding

    def _enter(self, job: Job, restored: bool) -> None:
        spec = job.spec
        bucket = self.bucket(job.owner.user, spec, spec.partition)
        self._entries[job.id] = _Entry(
            bucket, spec, job.state, job.array_tasks, job.task_count, job.allocation
        )
        bucket.jobs.add(job.id)
        job.qos_id = bucket.qos.id
        self._submit(self._entries[job.id], 1)
        weighted = spec.partition in self._weights
        if job.state is JobState.PENDING:
            job.billing = None
            if weighted:
                asked = self.holding(spec, spec.partition, job.requested, [])
                job.requested = replace(job.requested, billing=int(asked.amounts["billing"]))
            return
        held = bucket.holdings[job.id] = self.holding(spec, spec.partition, total(job.allocation), job.nodes)
        job.billing = int(held.amounts["billing"]) if weighted else None
        held.end = job.started + job.ready_after + job.suspended_seconds + 60 * held.minutes
        held.flowing = job.state is JobState.RUNNING
        self._count(bucket, held, 1, restored=restored)

    def _submit(self, entry: _Entry, sign: int) -> None:
        bucket, number = entry.bucket, sign * entry.count
        bucket.submitted += number
        for scope in bucket.scopes:
            self.tallies[scope].submitted += number
        if entry.spec.partitions and entry.state is JobState.PENDING:
            spread = bucket.key, entry.spec.partitions
            self._submit_elsewhere(spread, number)
            self._spread[spread] += number
            if not self._spread[spread]:
                del self._spread[spread]

    def _submit_elsewhere(self, spread: _Spread, number: int) -> None:
        """A pending job counts once under the QOS of each of its partitions."""
        key, partitions = spread
        scopes = {scope for name in partitions for scope in self._bucket((*key[:3], name)).scopes}
        for scope in scopes.difference(self._bucket(key).scopes):
            self.tallies[scope].submitted += number

    def promise(self, job: Job, partition: str, shares: tuple[Share, ...]) -> None:
        """Counts a pending job as if it ran, until it starts or ends."""
        self.withdraw_promise(job)
        bucket = self._promises[job.id] = self.bucket(job.owner.user, job.spec, partition)
        held = self.holding(
            job.spec.in_partition(partition), partition, total(shares), [share.node for share in shares]
        )
        held.end = self._clock() + 60 * held.minutes
        bucket.holdings[-job.id] = held
        self._count(bucket, held, 1)

    def withdraw_promise(self, job: Job) -> None:
        if bucket := self._promises.pop(job.id, None):
            self._count(bucket, bucket.holdings.pop(-job.id), -1)
            self.lines.opened(bucket.scopes)

    def count_promise(self, job: Job, sign: int) -> None:
        """So that a job is not measured against what was promised to itself."""
        if bucket := self._promises.get(job.id):
            self._count(bucket, bucket.holdings[-job.id], sign)

    def revise(self, spec: ClusterSpec) -> set[int]:
        """After any change of settings. Gives the jobs whose terms have changed."""
        now, before = self._clock(), self._decay
        self._read(spec)
        if (before.per_second, before.period) == (self._decay.per_second, self._decay.period):
            self._decay = before
        for scope, meter in self.meters.items():
            if meter.decay is not (decay := self._decay_of(scope.qos)):
                meter.read(now)
                meter.decay = decay
                self._unsaved.add(scope)
        changed = set()
        for spread, number in self._spread.items():
            self._submit_elsewhere(spread, -number)
        for key, bucket in self.buckets.items():
            if (terms := self._terms(key)) != bucket.terms:
                self._count_all(bucket, -1)
                self._attach(bucket, terms)
                changed.add(key[:3])
        for spread, number in self._spread.items():
            self._submit_elsewhere(spread, number)
        self.sum_accounts()
        self.next_sweep = 0.0
        # A job that names several partitions is only in the first one's bucket.
        return {id for key, bucket in self.buckets.items() if key[:3] in changed for id in bucket.jobs}

    def sum_accounts(self) -> None:
        rows, now = self._directory.associations_of(""), self._clock()
        budgeted = [row.account for row in rows if _has_budget(row)]
        if not budgeted:
            return
        used: dict[str, Counter[str]] = {}
        for scope, meter in self.meters.items():
            if scope.user:
                used.setdefault(scope.account, Counter()).update(meter.read(now))
        tree = Tree(rows)
        for account in budgeted:
            meter = self.meters.setdefault(Scope(account=account), Meter(self._decay, now, {}))
            meter.at, meter.seconds = (
                now,
                dict(sum((used[a] for a in tree.walk(account) if a in used), Counter())),
            )

    def set_usage(self, usage: Consumption) -> None:
        """Follow it with `revise`."""
        scope, now = Scope(usage.qos, *usage.payer), self._clock()
        past = Meter(self._decay_of(usage.qos), min(usage.at or now, now), usage.seconds)
        meter = self.meters.setdefault(scope, past)
        meter.seconds, meter.at = past.read(now), now
        self._unsaved.add(scope)

    def unsaved(self) -> list[Consumption]:
        scopes, self._unsaved = self._unsaved, set()
        meters = ((scope, self.meters[scope]) for scope in scopes)
        return [
            Consumption(*scope.payer, scope.qos, meter.seconds, meter.at)
            for scope, meter in meters
            if scope.qos or scope.user
        ]

    def prune(self) -> None:
        in_use = {key[:3] for key, bucket in self.buckets.items() if bucket.jobs or bucket.holdings}
        self.buckets = {key: bucket for key, bucket in self.buckets.items() if key[:3] in in_use}

    def line_key(self, job: Job, partition: str) -> Hashable:
        spec = job.spec.in_partition(partition)
        alike = (
            spec.resources,
            spec.time_limit,
            spec.reservation,
            spec.deadline,
            spec.licenses,
            spec.time_min,
            job.throttle and job.family,
        )
        return job.owner.user, spec.account, spec.qos, job.spec.partition, partition, alike
