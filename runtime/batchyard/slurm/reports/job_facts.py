"""What squeue, sacct, scontrol and the JSON documents all say about a job."""

from batchyard.model.filters import JobFilter
from batchyard.model.job import Condition, Job, JobRef, JobState, Reason
from batchyard.model.resources import Resources, Share, Totals, total
from batchyard.model.step import Step, step_name
from batchyard.slurm.reports import values
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import Session
from batchyard.transport.requests import GetCluster, GetJobs

STATE_CODES = {
    "PENDING": "PD", "RUNNING": "R", "SUSPENDED": "S", "COMPLETED": "CD", "CANCELLED": "CA", "FAILED": "F",
    "TIMEOUT": "TO", "NODE_FAIL": "NF", "PREEMPTED": "PR", "BOOT_FAIL": "BF", "DEADLINE": "DL",
    "OUT_OF_MEMORY": "OOM", "COMPLETING": "CG", "CONFIGURING": "CF", "RESIZING": "RS", "RESV_DEL_HOLD": "RD",
    "REQUEUED": "RQ", "REQUEUE_FED": "RF", "REQUEUE_HOLD": "RH", "REVOKED": "RV", "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE", "STAGE_OUT": "SO", "STOPPED": "ST",
}  # fmt: skip
"""All of Slurm's states, since clients ask for some that no job here is ever in."""
QUEUE_TRES = "cpu mem node billing gres/gpu"
STEP_TRES = "cpu gres/gpu mem node"


async def look_up_causes(session: Session, jobs: list[Job], view: View, *, dependencies: bool) -> None:
    """Fetches what `reason` and `dependency` need, in the rare case that the view lacks anything."""
    if view.unavailable_nodes is None and Reason.NODES_UNAVAILABLE in [job.reason for job in jobs]:
        nodes = (await session.call(GetCluster())).nodes
        view.unavailable_nodes = {node.name for node in nodes if not node.usable}
    if not dependencies:
        return
    named = {c.job for job in jobs if job.dependency for c in job.dependency.conditions if c.job}
    if missing := named.difference(view.prerequisites):
        request = GetJobs(JobFilter(refs=tuple(map(JobRef, missing))), finished=True)
        for job in (await session.call(request)).jobs:
            for number in missing.intersection((job.id, job.family)):
                view.prerequisites.setdefault(number, []).append(job)


async def is_known(session: Session, ref: JobRef) -> bool:
    """Whether the queue has the job, or any task of its array, in any state."""
    return bool((await session.call(GetJobs(JobFilter(refs=(JobRef(ref.id),)), finished=True))).jobs)


def is_group(job: Job, view: View) -> bool:
    """Whether the record is shown as an array's waiting tasks, even if there is only one."""
    if job.id == job.array_id and not (job.allocation or job.attempt or job.id in view.picked_arrays):
        return True
    return job.array_id is not None and job.array_task is None


def array_tasks(job: Job, view: View) -> str:
    if not is_group(job, view):
        return str(job.array_task)
    throttle = f"%{job.throttle}" if job.throttle and job.family not in view.picked_arrays else ""
    return values.index_list(job.array_tasks, view.index_length) + throttle


def label(job: Job, view: View) -> str:
    """12, 12_3 or 12_[4-9%2]"""
    if job.array_id is None:
        return str(job.id)
    if is_group(job, view):
        return f"{job.array_id}_[{array_tasks(job, view)}]"
    return f"{job.array_id}_{job.array_task}"


def step_label(job: Job, step: Step, view: View) -> str:
    return f"{label(job, view)}.{step_name(step.id)}"


def shares(job: Job) -> tuple[Share, ...]:
    """Of a completing job, those that it has not yet given back."""
    if job.completing:
        return tuple(share for share in job.allocation if share.node in job.busy_nodes) or job.allocation
    return job.allocation


def node_list(job: Job) -> str:
    return values.hosts([share.node for share in shares(job)]) if job.allocation else ""


def totals(job: Job) -> Totals:
    """What it has, or else what it asks for."""
    if not job.allocation:
        return job.requested
    return job.accounted(shares(job))


def step_totals(step: Step) -> Totals:
    return total(step.shares)  # type: ignore[arg-type]  # a StepShare has the same amounts


def task_count(job: Job) -> int:
    resources = job.spec.resources
    return resources.tasks or (len(job.allocation) or job.requested.nodes) * (resources.tasks_per_node or 1)


def min_cpus_per_node(resources: Resources) -> int:
    return max(
        resources.min_cpus_per_node or 1, (resources.cpus_per_task or 1) * (resources.tasks_per_node or 1)
    )


def min_memory(resources: Resources) -> int:
    """For a node or for a CPU, whichever was asked for."""
    return resources.memory_per_node or resources.memory_per_cpu or 0


def features(job: Job) -> str:
    return job.spec.resources.constraint


def node_shape(resources: Resources) -> tuple[str, str]:
    """The sockets and cores that it asks of a node."""
    return str(resources.sockets_per_node or "*"), str(resources.cores_per_socket or "*")


def qos(job: Job) -> str:
    return job.spec.qos or "normal"


def batch_host(job: Job) -> str:
    if not job.allocation:
        return ""
    return job.allocation[0].node if job.batch else job.spec.submit_host


def start(job: Job, view: View) -> int:
    """Actual or expected. A job that ended without running counts as having started then."""
    if actual := job.started or job.ended:
        return actual
    if job.expected_start:
        return max(job.expected_start, view.now)
    return max(job.eligible, job.spec.begin) if job.eligible > view.now or job.spec.begin > view.now else 0


def expected_nodes(job: Job) -> str:
    return "" if job.ended else job.expected_nodes


def end(job: Job, view: View) -> int:
    """Actual or expected."""
    if job.ended:
        return job.ended
    if not (job.spec.time_limit and (began := start(job, view))):
        return job.grace_until
    by_limit = began + job.ready_after + job.time_suspended(view.now) + job.spec.time_limit * 60
    return min(by_limit, job.grace_until or by_limit)


def suspended(job: Job, view: View, step: Step | None = None) -> int:
    return step.time_suspended(job, view.now) if step else job.time_suspended(view.now)


def elapsed(job: Job, view: View, step: Step | None = None) -> int:
    run = step or job
    return max((run.ended or view.now) - run.started - suspended(job, view, step), 0) if run.started else 0


def run_before_suspension(job: Job) -> int:
    return job.suspended_at and max(job.suspended_at - job.started - job.suspended_seconds, 0)


def step_state(job: Job, step: Step) -> JobState:
    return job.state if job.state is JobState.SUSPENDED and step.busy_nodes else step.state


def reason(job: Job, view: View) -> str:
    if not view.unavailable_nodes or job.reason is not Reason.NODES_UNAVAILABLE:
        return job.reason
    missing = [node for node in job.spec.resources.required_nodes if node in view.unavailable_nodes]
    return f"{job.reason}, UnavailableNodes:{values.hosts(missing)}" if missing else job.reason


def dependency(job: Job, view: View) -> str:
    if not job.dependency:
        return ""
    separator = "?" if job.dependency.any_of else ","
    return separator.join(_condition(job, condition, view) for condition in job.dependency.conditions)


def _condition(job: Job, condition: Condition, view: View) -> str:
    if condition.kind == "singleton":
        return "singleton(unfulfilled)"
    records = view.prerequisites.get(condition.job, [])
    if condition.task is not None:
        task = f"_{condition.task}"
        records = [record for record in records if record.array_task in (condition.task, None)]
    else:
        task = "_*" if records and records[0].array_id == condition.job else ""
    delay = f"+{condition.delay}" if condition.delay else ""
    failed = job.reason is Reason.DEPENDENCY_NEVER and not any(record.active for record in records)
    return f"{condition.kind}:{condition.job}{task}{delay}({'failed' if failed else 'unfulfilled'})"


def step_order(step: Step) -> tuple[int, int]:
    return step.job, step.id


def distribution(step: Step) -> str:
    if step.id < 0:
        return "Unknown"
    return (step.spec.distribution or ("block" if step.task_count > len(step.shares) else "cyclic")).title()
