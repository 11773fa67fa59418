"""Accounting rows as `sacct --json` gives them."""

import os
import signal
from collections.abc import Sequence

from batchyard.model import licenses
from batchyard.model.job import Job
from batchyard.model.resources import Totals
from batchyard.model.step import Step, Usage, step_name
from batchyard.slurm.reports import history_fields, job_facts, usage_fields
from batchyard.slurm.reports.documents import Document
from batchyard.slurm.reports.history_query import cpu_usage
from batchyard.slurm.reports.ledger import Entry
from batchyard.slurm.reports.view import View

_TRES_IDS = {
    "cpu": 1, "mem": 2, "energy": 3, "node": 4, "billing": 5, "fs/disk": 6, "vmem": 7, "pages": 8,
    "gres/gpu": 1001,
}  # fmt: skip
_KINDS = {"max": "Max", "min": "Min", "average": "Ave", "total": "Tot"}


def job(job: Job, steps: Sequence[Step], view: View) -> Document:
    spec, entry = job.spec, Entry(job, None, cpu_usage(steps))
    group = job_facts.is_group(job, view)
    return {
        "job_id": job.id,
        "name": spec.name,
        "state": {"current": job.state, "reason": history_fields.reason(job, view)},
        "account": spec.account,
        "allocation_nodes": len(job.allocation),
        "array": {
            "job_id": job.array_id or 0,
            "limits": {"max": {"running": {"tasks": job.throttle}}},
            "task": job_facts.array_tasks(job, view) if group else None,
            "task_id": None if group else job.array_task,
        },
        "association": {
            "account": spec.account,
            "cluster": view.cluster,
            "partition": None,
            "user": job.owner.user,
        },
        "cluster": view.cluster,
        "comment": {"administrator": None, "job": spec.comment or None, "system": None},
        "constraints": job_facts.features(job),
        "container": None,
        "derived_exit_code": _exit_code(job.derived_status),
        "exit_code": _exit_code(history_fields.status(entry)),
        "flags": ["STARTED_ON_SCHEDULE"] if job.started else [],
        "group": job.owner.group,
        "het": {"job_id": 0, "job_offset": None},
        "kill_request_user": _user(job.cancelled_by, job),
        "mcs": {"label": ""},
        "nodes": history_fields.nodes(entry, view),
        "partition": job.shown_partition,
        "priority": job.priority,
        "qos": job_facts.qos(job),
        "required": {"CPUs": job.requested.cpus, "memory": job_facts.min_memory(job.spec.resources)},
        "reservation": {"id": job.reservation_id, "name": spec.reservation or 0},
        "steps": [_step(job, step, view) for step in steps],
        "time": _times(entry, view)
        | {"eligible": job.eligible, "submission": job.submitted, "limit": spec.time_limit or None},
        "tres": {
            "allocated": _amounts(history_fields.totals(entry), billed=True) if job.allocation else [],
            "requested": _amounts(job.requested, billed=True),
        },
        "user": job.owner.user,
        "wckey": {"wckey": spec.wckey, "flags": []},
        "working_directory": spec.workdir,
    }


def _step(job: Job, step: Step, view: View) -> Document:
    entry = Entry(job, step, step.usage)
    return {
        "step": {
            "job_id": job.id,
            "het": {"component": None},
            "id": step_name(step.id) if step.id < 0 else step.id,
            "name": step.spec.name,
        },
        "state": step.state,
        "CPU": {"requested_frequency": {"min": None, "max": None}, "governor": []},
        "exit_code": _exit_code(history_fields.status(entry)),
        "kill_request_user": _user(step.cancelled_by, job),
        "nodes": {"list": step.nodes, "count": len(step.shares), "range": history_fields.nodes(entry, view)},
        "pid": None,
        "statistics": {"CPU": {"actual_frequency": 0}, "energy": {"consumed": 0}},
        "task": {"distribution": job_facts.distribution(step)},
        "tasks": {"count": step.task_count},
        "time": _times(entry, view),
        "tres": {
            "requested": _flow("In", step.usage),
            "consumed": _flow("Out", step.usage),
            "allocated": _amounts(job_facts.step_totals(step), billed=False),
        },
    }


def _user(uid: int | None, job: Job) -> str | None:
    """Only the owner's name is recorded."""
    if uid is None:
        return None
    return {0: "root", job.owner.uid: job.owner.user}.get(uid, str(uid))


def _exit_code(status: int) -> Document:
    if not os.WIFSIGNALED(status):
        code = os.WEXITSTATUS(status)
        return {"status": "ERROR" if code else "SUCCESS", "return_code": code}
    number = os.WTERMSIG(status)
    name = signal.strsignal(number) if number < signal.NSIG else None
    return {"status": "SIGNALED", "return_code": -127, "signal": {"signal_id": number, "name": name}}


def _times(entry: Entry, view: View) -> Document:
    def split(seconds: float) -> Document:
        return dict(zip(("seconds", "microseconds"), divmod(round(seconds * 1e6), 10**6), strict=True))

    run, usage = entry.step or entry.job, entry.usage
    return {
        "elapsed": history_fields.elapsed(entry, view),
        "start": run.started or run.ended,
        "end": run.ended,
        "suspended": job_facts.suspended(entry.job, view, entry.step),
        "system": split(usage.system_seconds),
        "user": split(usage.user_seconds),
        "total": split(usage.system_seconds + usage.user_seconds),
    }


def _tres(name: str, count: float) -> Document:
    kind, _, subkind = name.partition("/")
    return {"type": kind, "name": subkind or None, "id": _TRES_IDS.get(name), "count": int(count)}


def _amounts(totals: Totals, *, billed: bool) -> list[Document]:
    counts = {
        "cpu": totals.cpus,
        "mem": totals.memory,
        "node": totals.nodes,
        "billing": totals.billed * billed,
        "gres/gpu": totals.gpus,
        **{f"gres/{key}": count for key, count in totals.gres},
        **licenses.as_tres(totals.licenses),
    }
    return [_tres(name, count) for name, count in counts.items() if count]


def _flow(flow: str, usage: Usage) -> Document:
    """CPU time is in milliseconds."""
    quantities = usage_fields.FLOWS[flow] if usage.tasks else {}
    return {
        key: [
            _tres(name, amount * 1000 if name == "cpu" else amount)
            for name, quantity in quantities.items()
            if (amount := quantity.amount(kind, usage)) is not None
        ]
        for key, kind in _KINDS.items()
    }
