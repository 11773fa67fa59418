"""sacct's fields."""

from batchyard.model.job import Job, JobState, Reason
from batchyard.model.resources import Totals
from batchyard.model.step import BATCH_STEP, step_name
from batchyard.slurm.reports import job_facts as facts
from batchyard.slurm.reports import usage_fields, values
from batchyard.slurm.reports.ledger import Entry, Ledger, Measure
from batchyard.slurm.reports.table import Getter, fixed
from batchyard.slurm.reports.values import cpu_time, duration
from batchyard.slurm.reports.view import View

_TRES = "billing cpu gres/gpu mem node"
_OUT_OF_MEMORY = 125
"""The signal number by which Slurm's accounting marks it."""
_SELF_ENDED = (JobState.COMPLETED, JobState.FAILED)


def _of_job(get: Getter[Job]) -> Getter[Entry]:
    return lambda entry, view: "" if entry.step else get(entry.job, view)


def entry_id(entry: Entry, view: View) -> str:
    return facts.step_label(entry.job, entry.step, view) if entry.step else facts.label(entry.job, view)


def totals(entry: Entry) -> Totals:
    if entry.step:
        return facts.step_totals(entry.step)
    return entry.job.held if entry.job.allocation else entry.job.requested


def _requested(entry: Entry) -> Totals:
    return facts.step_totals(entry.step) if entry.step else entry.job.requested


def _allocated_tres(entry: Entry, view: View) -> str:
    if not entry.job.allocation:
        return ""
    return values.tres(totals(entry), facts.STEP_TRES if entry.step else _TRES, view.unit)


def elapsed(entry: Entry, view: View) -> int:
    return facts.elapsed(entry.job, view, entry.step)


def nodes(entry: Entry, view: View) -> str:
    return values.hosts((entry.step or entry.job).nodes) or "None assigned"


def _state(entry: Entry, view: View) -> str:
    run = entry.step or entry.job
    named = run.cancelled_by is not None and not (entry.step and entry.step.id == BATCH_STEP)
    state = facts.step_state(entry.job, entry.step) if entry.step else run.state
    return f"CANCELLED by {run.cancelled_by}" if named and state is JobState.CANCELLED else state


def status(entry: Entry) -> int:
    """A job that was stopped has no exit code of its own: its steps have."""
    run = entry.step or entry.job
    if run.state is JobState.OUT_OF_MEMORY:
        return _OUT_OF_MEMORY
    return run.status if entry.step or run.state in _SELF_ENDED else 0


def reason(job: Job, view: View) -> str:
    blocked = job.state is JobState.PENDING and job.reason not in (Reason.PRIORITY, Reason.RESOURCES)
    return job.reason if blocked else Reason.NONE


def _waited(job: Job, view: View) -> int:
    return max((job.started or job.ended or view.now) - job.eligible, 0) if job.eligible else 0


def _time_limit(job: Job, *, raw: bool) -> str:
    if not job.spec.time_limit:
        return "UNLIMITED" if job.started else "Partition_Limit"
    return str(job.spec.time_limit) if raw else values.limit(job.spec.time_limit)


def _layout(entry: Entry, view: View) -> str:
    return facts.distribution(entry.step) if entry.step else ""


def _date(get: Getter[Entry]) -> Measure:
    return Measure(19, get, "cut")


_EMPTY = {
    "AdminComment": 15, "AssocID": 7, "BlockID": 16, "Container": 19, "DBIndex": -10,
    "McsLabel": 12, "SubmitLine": 20, "SystemComment": 15,
}  # fmt: skip

_FIELDS = {
    "Account": Measure(10, lambda e, v: e.job.spec.account),
    "AllocCPUS": Measure(10, lambda e, v: totals(e).cpus),
    "AllocNodes": Measure(10, lambda e, v: len(e.step.shares if e.step else e.job.allocation)),
    "AllocTRES": Measure(10, _allocated_tres),
    "Cluster": Measure(10, lambda e, v: v.cluster),
    "Comment": Measure(14, _of_job(lambda j, v: j.spec.comment)),
    "Constraints": Measure(19, _of_job(lambda j, v: facts.features(j))),
    "CPUTime": Measure(10, lambda e, v: duration(elapsed(e, v) * totals(e).cpus), "kept"),
    "CPUTimeRAW": Measure(10, lambda e, v: elapsed(e, v) * totals(e).cpus),
    "DerivedExitCode": Measure(15, _of_job(lambda j, v: values.exit_code(j.derived_status))),
    "Elapsed": Measure(10, lambda e, v: duration(elapsed(e, v)), "kept"),
    "ElapsedRaw": Measure(10, elapsed),
    "Eligible": _date(lambda e, v: v.clock(e.step.started if e.step else e.job.eligible)),
    "End": _date(lambda e, v: v.clock((e.step or e.job).ended)),
    "ExitCode": Measure(8, lambda e, v: values.exit_code(status(e))),
    "Flags": Measure(19, _of_job(lambda j, v: "SchedMain" if j.started else "")),
    "GID": Measure(6, _of_job(lambda j, v: j.owner.gid)),
    "Group": Measure(9, _of_job(lambda j, v: j.owner.group)),
    "JobID": Measure(-12, entry_id),
    "JobIDRaw": Measure(-12, lambda e, v: f"{e.job.id}.{step_name(e.step.id)}" if e.step else str(e.job.id)),
    "JobName": Measure(10, lambda e, v: (e.step or e.job).spec.name),
    "Layout": Measure(9, _layout),
    "NCPUS": Measure(10, lambda e, v: totals(e).cpus),
    "NNodes": Measure(8, lambda e, v: totals(e).nodes),
    "NodeList": Measure(15, nodes),
    "Partition": Measure(10, _of_job(lambda j, v: j.shown_partition)),
    "Priority": Measure(10, _of_job(lambda j, v: j.priority)),
    "QOS": Measure(10, _of_job(lambda j, v: facts.qos(j))),
    "QOSRAW": Measure(6, _of_job(lambda j, v: j.qos_id)),
    "Reason": Measure(22, _of_job(reason)),
    "ReqCPUS": Measure(8, lambda e, v: _requested(e).cpus),
    "ReqMem": Measure(10, _of_job(lambda j, v: values.size(j.requested.memory, values.MEBIBYTES, v.unit))),
    "ReqNodes": Measure(8, lambda e, v: _requested(e).nodes),
    "ReqTRES": Measure(10, _of_job(lambda j, v: values.tres(j.requested, _TRES, v.unit))),
    "Reservation": Measure(20, _of_job(lambda j, v: j.spec.reservation)),
    "ReservationId": Measure(8, _of_job(lambda j, v: j.reservation_id or "")),
    "Reserved": Measure(10, _of_job(lambda j, v: duration(_waited(j, v))), "kept"),
    "ResvCPU": Measure(10, _of_job(lambda j, v: duration(_waited(j, v) * j.requested.cpus)), "kept"),
    "ResvCPURAW": Measure(10, _of_job(lambda j, v: _waited(j, v) * j.requested.cpus)),
    "Start": _date(lambda e, v: v.clock(e.step.started if e.step else e.job.started or e.job.ended)),
    "State": Measure(10, _state),
    "Submit": _date(lambda e, v: v.clock(e.step.started if e.step else e.job.submitted)),
    "Suspended": Measure(10, lambda e, v: duration(facts.suspended(e.job, v, e.step)), "kept"),
    "SystemCPU": Measure(10, lambda e, v: cpu_time(e.usage.system_seconds)),
    "Timelimit": Measure(10, _of_job(lambda j, v: _time_limit(j, raw=False))),
    "TimelimitRaw": Measure(10, _of_job(lambda j, v: _time_limit(j, raw=True))),
    "TotalCPU": Measure(10, lambda e, v: cpu_time(e.usage.user_seconds + e.usage.system_seconds)),
    "UID": Measure(6, _of_job(lambda j, v: j.owner.uid)),
    "User": Measure(9, _of_job(lambda j, v: j.owner.user)),
    "UserCPU": Measure(10, lambda e, v: cpu_time(e.usage.user_seconds)),
    "WCKey": Measure(10, _of_job(lambda j, v: j.spec.wckey)),
    "WCKeyID": Measure(10, _of_job(fixed(0))),
    "WorkDir": Measure(20, _of_job(lambda j, v: j.spec.workdir)),
    **{name: Measure(width, fixed("")) for name, width in _EMPTY.items()},
    **usage_fields.usage_fields(usage_fields.mebibytes, 14),
}

FIELDS = usage_fields.alphabetical(_FIELDS)
HISTORY = Ledger("sacct", FIELDS)
