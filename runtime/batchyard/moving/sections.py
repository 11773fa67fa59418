"""The cluster's own settings, each function giving one section of the manifest."""

import math
from collections.abc import Callable
from typing import Any

from batchyard.model import licenses, manifest, policy
from batchyard.model.preemption import Preemption
from batchyard.model.process import RESOURCE_LIMITS
from batchyard.model.units import parse_minutes
from batchyard.moving import values
from batchyard.moving.conf_files import Settings
from batchyard.moving.partitions import preempt_mode
from batchyard.moving.values import Part
from batchyard.plugins.sched.backfill import MAX_DEPTH

Fields = dict[str, Any]

_WEIGHTS = {
    "Age": "age", "Fairshare": "fairShare", "JobSize": "jobSize", "Partition": "partition", "QOS": "qos",
    "Assoc": "association",
}  # fmt: skip
_PROGRAMS = {"Prolog": "prolog", "Epilog": "epilog", "TaskProlog": "taskProlog", "TaskEpilog": "taskEpilog"}
_HEALTH_STATES = {"idle": "idle", "nondrained_idle": "idle", "alloc": "allocated", "mixed": "allocated"}


def _note_others(cluster: Settings, key: str, *carried: str) -> None:
    if others := [name for name in values.assignments(cluster.text(key)) if name not in carried]:
        cluster.note(key, f"not carried over: {', '.join(others)}")


def _scheduler(cluster: Settings) -> Fields:
    _note_others(cluster, "SchedulerParameters", "max_switch_wait", "bf_max_job_test")
    _note_others(
        cluster, "SelectTypeParameters", "cr_cpu", "cr_core", "cr_memory", "cr_cpu_memory", "cr_core_memory"
    )
    if "memory" not in cluster.text("SelectTypeParameters").lower():
        cluster.note(
            "SelectTypeParameters SelectType",
            "memory is now allocated and enforced too; a job that asks for none gets its CPUs' share",
        )
    if cluster.get("SchedulerType", values.plugin) == "builtin":
        return {"plugin": "fifo"}
    depth = values.assignments(cluster.text("SchedulerParameters")).get("bf_max_job_test", "")
    given = values.is_count(depth) and min(values.count(depth), MAX_DEPTH)
    return {"options": {"depth": given}} if given else {}


def _priority(cluster: Settings) -> Fields:
    weights, part = Part(cluster, policy.Weights), Part(cluster, policy.Priority)
    for key, field in _WEIGHTS.items():
        weights.carry(f"PriorityWeight{key}", field)
    by_tres = values.tres_weights(cluster, "PriorityWeightTRES").items()
    weights.carry("PriorityWeightTRES", "tres", lambda _: {k.lower(): values.count(n) for k, n in by_tres})
    if weights.fields and cluster.get("PriorityType", values.plugin) == "basic":
        cluster.note("PriorityType", "the weights are left out, since Slurm did not use them")
    elif weights.fields:
        part.fields["weights"] = weights.fields
    cluster.find("PriorityType")
    part.carry("PriorityMaxAge", "maxAge", values.time)
    part.carry("PriorityDecayHalfLife", "decayHalfLife", lambda text: values.time(text) or 0)
    part.carry("PriorityUsageResetPeriod", "usageResetPeriod", str.lower)
    part.carry("PriorityCalcPeriod", "calcPeriodSeconds", lambda text: 60 * parse_minutes(text))
    part.carry("PriorityFavorSmall", "favorSmall", values.truth)
    part.put("PriorityFlags", "billLargest", "max_tres" in cluster.words("PriorityFlags"))
    _note_others(cluster, "PriorityFlags", "max_tres", "fair_tree")
    return part.fields


def _enforcement(cluster: Settings) -> Fields:
    key, part = "AccountingStorageEnforce", Part(cluster, policy.Enforcement)
    spelt = {"0": "", "none": "", "1": "associations", "2": "limits"}
    words = {spelt.get(word, word) for word in cluster.words(key)}
    for field, implying in (
        ("associations", {"associations", "limits", "qos", "safe", "wckeys"}),
        ("qos", {"qos"}),
        ("limits", {"limits", "safe"}),
        ("safe", {"safe"}),
    ):
        part.put(key, field, not words.isdisjoint({"all", *implying}))
    _note_others(cluster, key, "associations", "limits", "qos", "safe", "all", *spelt)
    # A site that kept no accounts has decided nothing.
    return part.fields if words or cluster.get("AccountingStorageType", values.plugin) == "slurmdbd" else {}


def _preemption(cluster: Settings) -> Fields:
    part, kind = Part(cluster, Preemption), cluster.get("PreemptType", values.plugin)
    part.put("PreemptType", "by", "partition" if kind == "partition_prio" else kind)
    if (mode := preempt_mode(cluster)) or part.fields:
        part.put("PreemptMode", "mode", (mode or "none") if part.fields else None)
    _note_others(cluster, "PreemptMode", "off", "cancel", "requeue", "suspend", "gang", "cluster")
    part.carry("PreemptExemptTime", "exemptSeconds", _seconds)
    part.carry("SchedulerTimeSlice", "timeSliceSeconds")
    return part.fields


def _seconds(text: str) -> int:
    """Of a time such as --time takes, without rounding it up to minutes."""
    minutes = parse_minutes(text)
    has_seconds = text.count(":") == 2 or (text.count(":") == 1 and "-" not in text)
    return 60 * minutes - (-int(text.rpartition(":")[2]) % 60 if has_seconds else 0)


def _jobs(cluster: Settings) -> Fields:
    part = Part(cluster, manifest.Jobs)
    part.carry("MaxJobCount", "maxCount")
    part.carry("MaxArraySize", "maxArraySize")
    part.carry("JobRequeue", "requeue", values.truth)
    part.carry("MaxBatchRequeue", "maxRequeues")
    part.carry("MinJobAge", "keepFinishedSeconds")
    part.carry("MailProg", "mailProgram", str)
    return part.fields


def _licenses(cluster: Settings) -> Fields:
    return dict(cluster.get("Licenses", licenses.parse) or {})


def _containers(cluster: Settings) -> Fields:
    part = Part(cluster, manifest.Containers)
    for key, field in _PROGRAMS.items():
        if len(cluster.conf.every(key)) > 1 or not set("*?[").isdisjoint(cluster.text(key)):
            cluster.note(key, f"`containers.{field}` is one program; give it a script that runs all of these")
        else:
            part.carry(key, field, str)
    part.carry("TmpFS", "tmpDir", str)
    kept, passed = cluster.words("PropagateResourceLimitsExcept"), cluster.words("PropagateResourceLimits")
    if kept or passed:
        named = {word.upper().removeprefix("RLIMIT_") for word in kept or passed}
        limits = [name for name in RESOURCE_LIMITS if named.isdisjoint((name, "ALL")) != bool(kept)]
        part.put("PropagateResourceLimitsExcept PropagateResourceLimits", "nodeLimits", limits)
    return part.fields


def _health_check(cluster: Settings) -> Fields:
    part = Part(cluster, manifest.HealthCheck)
    interval = cluster.get("HealthCheckInterval", values.count)
    states = {
        _HEALTH_STATES.get(word, "any") for word in cluster.words("HealthCheckNodeState") if word != "cycle"
    }
    part.carry("HealthCheckProgram", "program", str)
    if not (interval and part.fields):
        return {}
    cluster.note("HealthCheckProgram", "its node is now drained while it exits with anything but 0")
    part.put("HealthCheckInterval", "intervalSeconds", interval)
    part.put("HealthCheckNodeState", "nodeState", states.pop() if len(states) == 1 else None)
    return part.fields


def _switch(cluster: Settings) -> Fields:
    kind = cluster.get("SwitchType", values.plugin)
    if kind in ("hpe_slingshot", "nvidia_imex"):
        return {"plugin": kind}
    if kind not in (None, "none"):
        cluster.note("SwitchType", "not carried over")
    _note_others(cluster, "MpiParams", "ports")
    ports = values.assignments(cluster.text("MpiParams")).get("ports")
    return {"options": {"ports": ports}} if ports else {}


def _profiles(cluster: Settings) -> Fields:
    key, part = "JobAcctGatherFrequency", Part(cluster, manifest.Profiles)
    given = values.assignments(cluster.text(key))
    interval = given.get("task") or next(filter(values.is_count, given), "")
    part.put(key, "intervalSeconds", (values.is_count(interval) and values.count(interval)) or None)
    _note_others(cluster, key, "task", interval)
    return part.fields


def _timeouts(cluster: Settings) -> Fields:
    part = Part(cluster, manifest.Timeouts)
    for key, field in (
        ("MessageTimeout", "message"),
        ("SlurmdTimeout", "node"),
        ("KillWait", "killWait"),
        ("UnkillableStepTimeout", "unkillable"),
        ("PrologEpilogTimeout", "hook"),
    ):
        part.carry(key, field, lambda text: math.inf if (seconds := values.limit(text)) is None else seconds)
    return part.fields


SECTIONS: dict[str, Callable[[Settings], Fields]] = {
    "scheduler": _scheduler,
    "priority": _priority,
    "enforcement": _enforcement,
    "preemption": _preemption,
    "jobs": _jobs,
    "licenses": _licenses,
    "containers": _containers,
    "healthCheck": _health_check,
    "switch": _switch,
    "profiles": _profiles,
    "timeouts": _timeouts,
}
