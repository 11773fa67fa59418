"""PartitionName lines."""

from typing import Any

from batchyard.model.manifest import Partition
from batchyard.model.units import parse_minutes
from batchyard.moving import values
from batchyard.moving.conf_files import Conf, ConfError, Settings
from batchyard.moving.nodes import Nodes
from batchyard.moving.values import Part

_FORCED_BY_DEFAULT = 4
_INHERITED = (
    {"DefMemPerCPU": "defaultMemoryPerCpu", "DefMemPerNode": "defaultMemoryPerNode"},
    {"MaxMemPerCPU": "maxMemoryPerCpu", "MaxMemPerNode": "maxMemoryPerNode"},
    {"DefMemPerGPU": "defaultMemoryPerGpu"},
)
"""A partition that sets none of a group has the cluster's."""
_LISTS = {
    "AllowAccounts": "allowAccounts",
    "DenyAccounts": "denyAccounts",
    "AllowQos": "allowQos",
    "DenyQos": "denyQos",
}
_HARMLESS = {
    "AllocNodes": "all", "Hidden": "no", "LLN": "no", "ReqResv": "no",
    "DisableRootJobs": "no", "MaxCPUsPerNode": "unlimited", "OverTimeLimit": "0",
}  # fmt: skip
"""What Batchyard has no field for, and the value that it goes by."""


def partitions(conf: Conf, nodes: Nodes) -> dict[str, tuple[Settings, dict[str, Any]]]:
    """Each one's line and fields, as yet without its node sets. The nodes learn which they are in."""
    found: dict[str, tuple[Settings, dict[str, Any]]] = {}
    default = None
    for line in conf.with_defaults("PartitionName"):
        name = line.get("PartitionName", values.name) or ""
        if name in found:
            line.note("PartitionName", "left out, since an earlier line has this name")
            continue
        found[name] = line, _fields(line)
        default = name if line.get("Default", values.truth) else default
        for node in nodes.named(line, "Nodes"):
            nodes.all[node].partitions.append(name)
    if not found:
        raise ConfError("there is no PartitionName line, here or in an included file")
    if default:
        found[default] = found[default][0], {"default": True} | found[default][1]
    return found


def preempt_mode(line: Settings) -> str | None:
    modes = [word for word in line.words("PreemptMode") if word not in ("gang", "within", "priority")]
    return {"off": "none", "cluster": None}.get(modes[0], modes[0]) if modes else None


def _fields(line: Settings) -> dict[str, Any]:
    part, cluster = Part(line, Partition), line.conf.cluster
    part.carry("State", "state", str.upper)
    part.carry("MaxTime", "maxTime", values.time)
    part.carry(
        "DefaultTime", "defaultTime", lambda text: None if text.upper() == "NONE" else values.time(text)
    )
    longest, default = (parse_minutes(str(part.fields.get(field, 0))) for field in ("maxTime", "defaultTime"))
    if 0 < longest < default:
        line.note("DefaultTime", "left out, being longer than MaxTime")
        del part.fields["defaultTime"]
    part.carry("MinNodes", "minNodes")
    part.carry("MaxNodes", "maxNodes", values.limit)
    for group in _INHERITED:
        own, inherited = ([key for key in group if each.find(key)] for each in (line, cluster))
        for key in (own or inherited)[:1]:
            part.put(key, group[key], (line if own else cluster).get(key, values.memory))
    inherited_cpus = cluster.get("DefCpuPerGPU", values.count)
    part.put(
        "DefCpuPerGPU", "defaultCpusPerGpu", line.get("DefCpuPerGPU", values.count) or inherited_cpus or None
    )
    _sharing(part)
    _access(part)
    part.carry("PriorityTier Priority", "priorityTier")
    part.carry("PriorityJobFactor Priority", "priorityJobFactor")
    part.put("PreemptMode", "preemptMode", preempt_mode(line))
    part.carry("GraceTime", "graceSeconds")
    part.put("TRESBillingWeights", "billingWeights", values.tres_weights(line, "TRESBillingWeights") or None)
    for key, value in _HARMLESS.items():
        if line.text(key).lower() not in ("", value):
            line.note(key, "not carried over")
    return part.fields


def _access(part: Part) -> None:
    line = part.settings
    if line.words("AllowGroups") not in ([], ["all"]):
        part.put("AllowGroups", "allowGroups", [name for name in line.text("AllowGroups").split(",") if name])
    for key, field in _LISTS.items():
        # Slurm does not read a Deny list beside an Allow list.
        if line.words(key) not in ([], ["all"]) and field.replace("deny", "allow") not in part.fields:
            part.put(key, field, line.words(key))
    part.carry("RootOnly", "rootOnly", values.truth)
    part.carry("QOS", "qos", str.lower)


def _sharing(part: Part) -> None:
    line, keys = part.settings, "OverSubscribe Shared"
    cluster, mode = line.conf.cluster, line.text(keys).partition(":")[0].upper()
    if mode == "EXCLUSIVE" or cluster.get("SelectType", values.plugin) == "linear":
        part.put(keys, "exclusive", True)
    elif line.get("ExclusiveUser", values.truth):
        line.note("ExclusiveUser", "users now share these nodes; `exclusive: true` gives each job its own")
    if mode == "FORCE":
        most = line.get(keys, lambda text: values.count(text.partition(":")[2] or str(_FORCED_BY_DEFAULT)))
        part.put(keys, "oversubscribe", most)
        if most != 1 and "gang" not in cluster.words("PreemptMode"):
            line.note(keys, "jobs that share a CPU take turns, as under GANG, and do not run at once")
    elif mode not in ("", "NO", "EXCLUSIVE"):
        line.note(keys, "not carried over: jobs cannot choose to share CPUs")
