"""Refuses a submission that its account, QOS or user's groups rule out, and fits others to their limits."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from batchyard.dispatcher.core import fit, limits, partition_access
from batchyard.dispatcher.core.ledger import wording
from batchyard.dispatcher.core.ledger.book import Bucket
from batchyard.dispatcher.core.ledger.rules import TIMED, Kind, Rule, Scope
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobSpec, Reason
from batchyard.model.manifest import Partition
from batchyard.model.process import Identity
from batchyard.model.resources import Totals

_BEARING = attrgetter(
    "account", "qos", "partition", "partitions", "resources", "time_limit", "time_min", "licenses"
)


def _violation(rule: Rule, clause: str, *, passing: bool = False) -> RequestError:
    code = ErrorCode.SUBMIT_LIMIT if passing else ErrorCode.LIMIT_VIOLATED
    return RequestError(code, f"{clause}\n{rule.reason}")


def admit(state: State, owner: Identity, spec: JobSpec, *, timed: bool) -> JobSpec:
    """Refuses a complete spec, or fits it to its limits. `timed` says that the user gave its time limit."""
    bucket = state.ledger.bucket(owner.user, spec, spec.partition)
    if finding := limits.unentitled(bucket):
        by_account = finding[0] is Reason.INVALID_ACCOUNT
        raise RequestError(ErrorCode.INVALID_ACCOUNT if by_account else ErrorCode.INVALID_QOS, finding[1])
    for each in _buckets(state, owner.user, spec) if spec.partitions else ():
        if name := each.association.partition:
            detail = f"user {owner.user} has an association for partition {name}, which must be named alone"
            raise RequestError(ErrorCode.PARTITION_ASSOCIATION, detail)
    partitions = [state.partitions[name] for name in dict.fromkeys((spec.partition, *spec.partitions))]
    partition_access.check_user(state, owner, partitions)
    first = partitions[0]
    if first.max_memory_per_cpu or first.max_memory_per_node or first.min_nodes:
        spec = _fitted(state, spec, bucket, partitions)
    if not bucket.rules:
        return spec
    if not timed:
        spec = replace(spec, time_limit=_default_minutes(state, bucket, spec))
    if spec.time_min and (most := _default_minutes(state, bucket, spec)):
        spec = replace(spec, time_limit=max(spec.time_min, min(most, spec.time_limit or most)))
    if any("DenyOnLimit" in qos.flags for qos in bucket.qualities):
        holding = state.ledger.holding(spec, spec.partition, fit.requested(state, spec), [])
        if rule := limits.broken_alone(bucket, holding):
            raise _violation(rule, wording.alone(rule, holding, bucket.qos.usage_factor))
    return spec


def admit_change(state: State, job: Job, spec: JobSpec) -> JobSpec:
    if _BEARING(spec) == _BEARING(job.spec):
        return spec
    spec = admit(state, job.owner, spec, timed=True)
    for name in spec.partitions:
        admit(state, job.owner, spec.in_partition(name), timed=True)
    check_submitted(state, job.owner.user, [spec], job)
    return spec


def _fitted(state: State, spec: JobSpec, bucket: Bucket, partitions: list[Partition]) -> JobSpec:
    first, asked = partitions[0], spec.resources
    if len(partitions) == 1 and "min_nodes" not in bucket.bounds:
        spec = replace(
            spec, resources=partition_access.with_least_nodes(first, asked, fit.requested(state, spec))
        )
    asked = partition_access.with_cpus_for_memory(first, spec.resources, fit.requested(state, spec))
    spec = replace(spec, resources=asked)
    if len(partitions) == 1:
        fit.check_fit(state, first, asked, held=spec.hold)
    else:
        fit.check_counts(asked)
    return spec


def _most(state: State, spec: JobSpec) -> Totals:
    """What it may be given, which with a range of nodes or with whole nodes is more than it needs."""
    asked, nodes = spec.resources, state.pool.partitions.get(spec.partition, 0)
    if asked.max_nodes:
        widest = min(asked.max_nodes, nodes.bit_count(), asked.tasks or asked.max_nodes)
        spec = replace(spec, resources=replace(asked, min_nodes=max(widest, asked.min_nodes or 1)))
    totals = fit.requested(state, spec)
    if not (asked.exclusive or state.partitions[spec.partition].exclusive):
        return totals
    gpus = max((node.gpus for node, alike in state.pool.catalog.kinds if alike & nodes), default=0)
    return replace(totals, cpus=totals.nodes * state.largest[spec.partition][0], gpus=totals.nodes * gpus)


def _default_minutes(state: State, bucket: Bucket, spec: JobSpec) -> int:
    """The partition's default, or else the longest that the limits allow."""
    minute = state.ledger.holding(replace(spec, time_limit=1), spec.partition, _most(state, spec), [])
    partition, safe = state.partitions[spec.partition], bucket.terms.enforcement.safe
    lifted = "max_time" in bucket.bounds and partition.default_time is None
    longest = [
        max(1, int(rule.most / need))
        for rule in bucket.rules
        if rule.kind in TIMED
        and (safe or rule.kind is not Kind.BUDGET)
        and (need := rule.need(minute, bucket.qos.usage_factor))
    ]
    if spec.time_limit and not (lifted and longest):
        longest.append(spec.time_limit)
    return min(longest, default=0)


def _buckets(state: State, user: str, spec: JobSpec) -> list[Bucket]:
    return [state.ledger.bucket(user, spec, name) for name in spec.partitions or (spec.partition,)]


def check_submitted(state: State, user: str, specs: Iterable[JobSpec], moved: Job | None = None) -> None:
    """For new jobs or, with `moved`, for that one's new spec."""
    added: Counter[Scope] = Counter()
    already = (
        {scope for bucket in _buckets(state, user, moved.spec) for scope in bucket.scopes} if moved else ()
    )
    for spec in specs:
        buckets = _buckets(state, user, spec)
        if scopes := {scope for bucket in buckets for scope in bucket.scopes}:
            tasks = moved.task_count if moved else indexes.count(spec.array.indexes) if spec.array else 1
            added.update({scope: tasks for scope in scopes if scope not in already})
        for rule in (rule for bucket in buckets for rule in bucket.rules) if scopes else ():
            if rule.kind is Kind.SUBMITTED and added[rule.scope] > max(0, room := state.ledger.room(rule)):
                clause = wording.crowded(rule, rule.most - room, added[rule.scope])
                raise _violation(rule, clause, passing=added[rule.scope] <= rule.most)
