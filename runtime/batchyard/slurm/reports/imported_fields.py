"""sacct's fields for imported jobs. Those that an import does not keep are empty."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from batchyard.model.usage import NEVER, Run, RunStep, amounts
from batchyard.slurm.reports import usage_fields, values
from batchyard.slurm.reports.history_fields import FIELDS
from batchyard.slurm.reports.ledger import Ledger
from batchyard.slurm.reports.table import Getter, fixed
from batchyard.slurm.reports.values import cpu_time, duration
from batchyard.slurm.reports.view import View


class StepLine(Run, gc=False):
    """A step in the shape of a job, so that most fields need not tell them apart. `steps` is itself."""

    @classmethod
    def of(cls, job: Run, step: RunStep) -> "StepLine":
        return cls(
            job.job, job.family, f"{job.label}.{step.label}", step.name, "", -1, -1, job.account, "", "", "",
            step.state, step.exit_code, step.started, step.started, step.started, step.ended, 0, step.nodes,
            step.tres, step.tres, 0, suspensions=job.suspensions, steps=(step,), seen=job.seen,
        )  # fmt: skip


def _of_job(get: Getter[Run]) -> Getter[Run]:
    return lambda run, view: "" if isinstance(run, StepLine) else get(run, view)


def _of_step(get: Callable[[RunStep, View], str | int]) -> Getter[Run]:
    return lambda run, view: get(run.steps[0], view) if isinstance(run, StepLine) else ""


@lru_cache(maxsize=4096)
def _tres(text: str, unit: int | None) -> str:
    counts = amounts(text).items()
    return ",".join(f"{n}={values.size(c, values.MEBIBYTES, unit) if n == 'mem' else c}" for n, c in counts)


def _held(name: str) -> Callable[[Run, View], int]:
    return lambda run, view: amounts(run.tres or run.requested).get(name, 0)


def _asked(name: str) -> Callable[[Run, View], int]:
    return lambda run, view: amounts(run.requested).get(name, 0)


def _suspended(run: Run, view: View) -> int:
    return run.suspended(0, view.now) if run.started and run.suspensions else 0


def _elapsed(run: Run, view: View) -> int:
    end = view.now if run.until == NEVER else run.until
    return max(end - run.started - _suspended(run, view), 0) if run.started else 0


def _waited(run: Run, view: View) -> int:
    return max((run.started or run.ended or run.seen or view.now) - run.eligible, 0) if run.eligible else 0


def _limit(run: Run, text: str) -> str:
    return text if run.time_limit else "UNLIMITED" if run.started else "Partition_Limit"


def _cpu(seconds: Callable[[RunStep], float]) -> Getter[Run]:
    def text(run: Run, view: View) -> str:
        total = sum(map(seconds, run.steps))
        return cpu_time(total) if total % 1 else duration(int(total))

    return text


_cpus = _held("cpu")
_GETTERS: dict[str, Getter[Run]] = {
    "Account": lambda r, v: r.account,
    "AllocCPUS": _cpus,
    "AllocNodes": lambda r, v: amounts(r.tres).get("node", 0),
    "AllocTRES": lambda r, v: _tres(r.tres, v.unit),
    "Cluster": lambda r, v: v.cluster,
    "ConsumedEnergy": lambda r, v: usage_fields.count(amounts(r.tres).get("energy", 0), v),
    "ConsumedEnergyRaw": _held("energy"),
    "CPUTime": lambda r, v: duration(_elapsed(r, v) * _cpus(r, v)),
    "CPUTimeRAW": lambda r, v: _elapsed(r, v) * _cpus(r, v),
    "Elapsed": lambda r, v: duration(_elapsed(r, v)),
    "ElapsedRaw": _elapsed,
    "Eligible": lambda r, v: v.clock(r.eligible),
    "End": lambda r, v: v.clock(r.ended),
    "ExitCode": lambda r, v: r.exit_code,
    "GID": lambda r, v: r.gid if r.gid >= 0 else "",
    "Group": lambda r, v: r.group or (r.gid if r.gid >= 0 else ""),
    "JobID": lambda r, v: r.label,
    "JobIDRaw": lambda r, v: f"{r.job}{''.join(r.label.partition('.')[1:])}",
    "JobName": lambda r, v: r.name,
    "MaxRSS": _of_step(lambda s, v: usage_fields.count(s.max_rss, v) if s.max_rss else ""),
    "NCPUS": _cpus,
    "NNodes": _held("node"),
    "NodeList": lambda r, v: r.nodes or "None assigned",
    "NTasks": _of_step(lambda s, v: s.tasks),
    "Partition": lambda r, v: r.partition,
    "Priority": _of_job(lambda r, v: r.priority),
    "QOS": lambda r, v: r.qos,
    "ReqCPUS": _asked("cpu"),
    "ReqMem": _of_job(lambda r, v: values.size(_asked("mem")(r, v), values.MEBIBYTES, v.unit)),
    "ReqNodes": _asked("node"),
    "ReqTRES": _of_job(lambda r, v: _tres(r.requested, v.unit)),
    "Reservation": lambda r, v: r.reservation_name,
    "ReservationId": lambda r, v: r.reservation or "",
    "Reserved": _of_job(lambda r, v: duration(_waited(r, v))),
    "ResvCPU": _of_job(lambda r, v: duration(_waited(r, v) * _asked("cpu")(r, v))),
    "ResvCPURAW": _of_job(lambda r, v: _waited(r, v) * _asked("cpu")(r, v)),
    "Start": lambda r, v: v.clock(r.started),
    "State": lambda r, v: r.state,
    "Submit": lambda r, v: v.clock(r.submitted),
    "Suspended": lambda r, v: duration(_suspended(r, v)),
    "SystemCPU": _cpu(lambda step: step.system_seconds),
    "Timelimit": _of_job(lambda r, v: _limit(r, values.limit(r.time_limit))),
    "TimelimitRaw": _of_job(lambda r, v: _limit(r, str(r.time_limit))),
    "TotalCPU": _cpu(lambda step: step.user_seconds + step.system_seconds),
    "UID": lambda r, v: r.uid if r.uid >= 0 else "",
    "User": lambda r, v: r.user,
    "UserCPU": _cpu(lambda step: step.user_seconds),
    "WCKey": lambda r, v: r.wckey,
    "WorkDir": lambda r, v: r.workdir,
}


def _getter(name: str) -> Getter[Any]:
    return _GETTERS.get(name, fixed(""))


IMPORTED = Ledger("sacct", {name: replace(field, get=_getter(name)) for name, field in FIELDS.items()})
