"""`batchyard why`: what a job is waiting for, in a sentence."""

from itertools import islice

from batchyard.dispatcher.core import forecasts, images, limits, scheduling, selection
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model import hostlist
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef, JobState, Reason
from batchyard.model.resources import minimum
from batchyard.model.units import counted
from batchyard.plugins.sched.placement import eligible
from batchyard.transport.requests import Explain, Explanation, GetHistory

_MOST_COUNTED = 10_000
_HALF_A_YEAR = 183 * 86400
_SUSPENSIONS = {
    "administrator": "until an administrator resumes it",
    "preemptor": "until the job that preempted it has ended",
    "turn": "until its next turn",
}
_CONDITIONS = {
    "after": "start",
    "afterany": "end",
    "afterok": "succeed",
    "afternotok": "fail",
    "aftercorr": "succeed task by task",
}


def explain(state: State, call: Asked, request: Explain) -> Explanation:
    named = [job for job, _ in selection.resolve(state, request.job)]
    if not named and not (named := call.recall(GetHistory(JobFilter((request.job,)))).jobs):
        raise selection.unknown(request.job)
    job = next((job for job in named if job.state is JobState.PENDING), None)
    if job is None:
        job = next((job for job in named if job.active), named[0])
        return Explanation(f"Job {job.ref} {_doing(state, job)}.")
    if job.reason in (Reason.PRIORITY, Reason.RESOURCES, Reason.NODES_UNAVAILABLE):
        forecasts.require(state, call)
    label = request.job if request.job.tasks else job.ref
    cause = (not job.hold and not job.dependency and limits.explain(state, job)) or _cause(state, job, label)
    return Explanation(f"Job {label} waits because {cause}{_outlook(state, job)}.")


def _span(seconds: float) -> str:
    if seconds < 90:
        return counted(max(1, round(seconds)), "second")
    minutes = round(seconds / 60)
    days, hours = divmod(minutes // 60, 24)
    parts = (days, "day"), (hours, "hour"), (0 if days else minutes % 60, "minute")
    return " ".join(counted(number, noun) for number, noun in parts if number)


def _doing(state: State, job: Job) -> str:
    nodes = hostlist.compress(list(job.busy_nodes))
    if job.completing:
        return f"has ended, and is being cleared from {nodes or 'the network'}"
    if job.configuring:
        return f"has been given {nodes}, which must boot or run the prolog first"
    if job.suspended_for:
        return f"is suspended on {nodes}, {_SUSPENSIONS[job.suspended_for]}"
    if job.active:
        return f"is not waiting: it has run on {nodes} for {_span(state.now - job.started)}"
    ended = f"is not waiting: it ended {_span(state.now - job.ended)} ago as {job.state}"
    if job.reason is Reason.IMAGES_UNAVAILABLE:
        return f"{ended}, because {images.shortage(state, job.spec.partition) or 'no node could run images'}"
    return ended


def _outlook(state: State, job: Job) -> str:
    if not job.expected_start:
        return ""
    if (wait := job.expected_start - state.now) > _HALF_A_YEAR:
        return "; there is no telling for how long, since what it waits for has no time limit"
    return f"; going by time limits, it starts within {_span(wait)} on {job.expected_nodes}"


def _cause(state: State, job: Job, label: JobRef) -> str:
    spec, partitions = job.spec, state.partitions_of(job)
    to_blame = [each for each in partitions if scheduling.obstacle(state, job, each) is job.reason]
    partition = next((limits.as_seen(state, job, each) for each in to_blame or partitions), None)
    release = f"`scontrol release {label}`"
    match job.reason:
        case Reason.HELD_USER:
            return f"it is held; {release} lets it go"
        case Reason.HELD_MAX_REQUEUE:
            return f"its nodes failed too often, so it is held until {release}"
        case Reason.RESERVATION_DELETED:
            return f"its reservation is gone, so it is held until {release}"
        case _ if job.hold:
            return "an administrator holds it"
        case Reason.DEPENDENCY:
            return f"it needs {_dependency(job)}"
        case Reason.DEPENDENCY_NEVER:
            return f"it needs {_dependency(job)}, which can no longer happen; cancel it or change that"
        case Reason.BEGIN_TIME:
            return f"its begin time is {_span(spec.begin - state.now)} away"
        case Reason.ARRAY_LIMIT:
            return f"its array may run only {counted(job.throttle, 'task')} at once"
        case Reason.RESERVATION if (
            own := state.reservations.get(spec.reservation)
        ) and own.start > state.now:
            return f"its reservation, {own.name}, begins in {_span(own.start - state.now)}"
        case Reason.RESERVATION:
            return f"it may no longer use reservation {spec.reservation}"
        case _ if partition is None:
            return f"partition {spec.partition} no longer exists"
        case Reason.PARTITION_DOWN | Reason.PARTITION_INACTIVE:
            return f"partition {partition.name} starts no jobs while it is {partition.state}"
        case Reason.PARTITION_TIME_LIMIT:
            asked = _span(60 * spec.shortest) if spec.shortest else "unlimited time"
            most = _span(60 * partition.max_minutes)
            return f"it asks for {asked}, and partition {partition.name} allows {most}"
        case Reason.PARTITION_NODE_LIMIT:
            least, most = minimum(spec.resources).nodes, counted(partition.max_nodes or 0, "node")
            return f"it needs {least} nodes, and partition {partition.name} allows {most}"
        case Reason.IMAGES_UNAVAILABLE:
            return images.shortage(state, partition.name)
        case Reason.PARTITION_CONFIG:
            return f"it needs {_request(job)}, which partition {partition.name} could not give even if empty"
    if job.id in state.awaiting_switch:
        return "the network has no channel left for it"
    if job.id in state.lending.claims:
        return "the jobs that it preempts have yet to leave"
    return _competition(state, job)


def _dependency(job: Job) -> str:
    assert job.dependency
    clauses = [
        f"its owner's earlier jobs named {job.spec.name!r} to end"
        if each.kind == "singleton"
        else f"job {JobRef.parse(f'{each.job}_{each.task}') if each.task is not None else each.job} "
        f"to {_CONDITIONS[each.kind]}" + f", and then {_span(60 * each.delay)} to pass" * bool(each.delay)
        for each in job.dependency.conditions
    ]
    if len(clauses) > 4:
        clauses[3:] = [f"{len(clauses) - 3:,} more"]
    return (" or " if job.dependency.any_of else " and ").join(clauses)


def _request(job: Job) -> str:
    least = job.requested
    parts = [counted(least.cpus, "CPU"), f"{least.memory:,} MiB"]
    parts += [counted(least.gpus, "GPU")] * bool(least.gpus)
    parts += [f"{count} {key}" for key, count in least.gres if not key.startswith("gpu")]
    nodes = counted(least.nodes, "whole node" if job.spec.resources.exclusive else "node")
    features = f" with {job.spec.resources.constraint}" * bool(job.spec.resources.constraint)
    return f"{', '.join(parts[:-1])} and {parts[-1]}" + f" on {nodes}{features}" * (
        nodes != "1 node" or bool(features)
    )


def _competition(state: State, job: Job) -> str:
    pool, spec = state.pool, job.spec
    suitable = 0
    for name in job.partitions:
        suitable |= eligible(pool, spec.resources) & pool.nodes_of(name, spec.reservation)
    if job.reason is Reason.PRIORITY:
        ahead: dict[int, None] = {}
        for other in islice(state.scheduler.waiting(pool), _MOST_COUNTED):
            if other.job == job.id:
                if not ahead:
                    return "its turn is only now being decided"
                first = state.queue[next(iter(ahead))].ref
                others = f" and {counted(len(ahead) - 1, 'other')} are" if len(ahead) > 1 else " is"
                return f"job {first}{others} ahead of it"
            if suitable & pool.nodes_of(other.partition, other.reservation):
                ahead[other.job] = None
        return "thousands of jobs are ahead of it"
    end = state.now + 60 * (spec.shortest or _HALF_A_YEAR)
    in_the_way = [
        name
        for name, window in pool.windows.items()
        if not spec.reservation and window.nodes & suitable and window.start < end
    ]
    if job.reason is Reason.NODES_UNAVAILABLE and in_the_way:
        return f"its time limit would run into reservation {', '.join(in_the_way)}"
    out = [slot.node.name for slot in pool.each(suitable & ~pool.usable)]
    cause = f"it needs {_request(job)}, and that much is not free"
    return cause + f" while {hostlist.compress(out)} {'are' if out[1:] else 'is'} drained or down" * bool(out)
