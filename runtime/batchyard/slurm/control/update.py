"""scontrol update, of jobs, nodes and partitions."""

from collections.abc import Callable, Iterator
from typing import Any

from batchyard.model import hostlist
from batchyard.model.environment import job_environment
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobChange
from batchyard.model.preemption import PartitionState
from batchyard.model.units import parse_minutes
from batchyard.slurm.control import reservations
from batchyard.slurm.control.jobs import failure_lines, parse_jobs, write_file
from batchyard.slurm.control.words import keyword
from batchyard.slurm.errors import error_text
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import hardware_values, values
from batchyard.slurm.times import parse_time
from batchyard.transport.requests import (
    Failure,
    GetCluster,
    GetJobs,
    Hold,
    NodeOrder,
    SetNodes,
    SetPartition,
    Update,
)


def _hosts(value: str) -> tuple[str, ...]:
    return tuple(map(values.text, hostlist.expand(value)))


# Each keyword's field of JobChange, and its reader. Times depend on the user's zone, so have none here.
JOB_FIELDS: dict[str, tuple[str, Callable[[str], Any] | None]] = {
    "Com|ment": ("comment", values.text),
    "TimeL|imit": ("time_limit", parse_minutes),
    "TimeM|in": ("time_min", parse_minutes),
    "L|icenses": ("licenses", values.text),
    "Pr|iority": ("priority", values.priority),
    "Ni|ce": ("nice", values.nice),
    "CPUsPerTa|sk": ("cpus_per_task", values.positive),
    "NumTasks": ("tasks", values.positive),
    "Requ|eue": ("requeue", values.yes_or_no),
    "NumNodes": ("node_count", values.node_range),
    "ReqNodes": ("node_count", values.node_range),
    "MinMemoryN|ode": ("memory_per_node", values.mebibytes),
    "MinMemoryC|PU": ("memory_per_cpu", values.mebibytes),
    "Pa|rtition": ("partition", values.text),
    "QO|S": ("qos", values.text),
    "Na|me": ("name", values.text),
    "JobN|ame": ("name", values.text),
    "Res|ervationName": ("reservation", values.text),
    "WC|Key": ("wckey", values.text),
    "Exc|NodeList": ("excluded_nodes", _hosts),
    "NodeList": ("nodes", _hosts),
    "ReqNodeL|ist": ("nodes", _hosts),
    "ArrayTaskT|hrottle": ("throttle", values.number),
    "A|ccount": ("account", values.text),
    "D|ependency": ("dependency", values.dependency),
    "StartTim|e": ("begin", None),
    "El|igibleTime": ("begin", None),
    "Fe|atures": ("constraint", values.text),
    "Pre|fer": ("prefer", values.text),
    "G|res": ("gres", hardware_values.gres),
    "TresPerN|ode": ("gres", hardware_values.gres),
    "MinT|mpDiskNode": ("tmp_disk", values.mebibytes),
    "Con|tiguous": ("contiguous", values.yes_or_no),
    "Sw|itches": ("switches", hardware_values.switches),
    "wait-f|or-switch": ("switch_wait", values.number),
    "NumCPUs": ("cpus", values.positive),
    "MinCPUsN|ode": ("min_cpus_per_node", values.positive),
    "Tas|ksPerNode": ("tasks_per_node", values.positive),
    "En|dTime": ("end", None),
    "Dea|dline": ("deadline", None),
    "Wo|rkDir": ("workdir", values.text),
    "StdO|ut": ("stdout", values.text),
    "StdE|rr": ("stderr", values.text),
    "MailT|ype": ("mail_events", values.mail_events),
    "MailU|ser": ("mail_user", values.text),
}
_SPELLINGS = {entry.replace("|", "").lower(): entry for entry in JOB_FIELDS}
_NODE_STATES: dict[str, NodeOrder] = {
    "dow|n": "down", "dra|in": "drain", "fai|l": "drain", "idl|e": "resume", "power_d|own": "power_down",
    "power_u|p": "power_up", "res|ume": "resume", "und|rain": "undrain",
}  # fmt: skip
_PARTITION_STATES: dict[str, PartitionState] = {
    "u|p": "UP",
    "do|wn": "DOWN",
    "dr|ain": "DRAIN",
    "i|nactive": "INACTIVE",
}
_RESET = (
    "SLURM_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_JOB_CPUS_PER_NODE",
)  # fmt: skip
_UNSET = ("SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE")


MAX_SETTINGS = 50
"""Each may be a long host list."""


async def update(session: Session, words: list[str]) -> list[str]:
    """Returns the lines that report failures."""
    pairs = list(_pairs(words))
    if len(pairs) > MAX_SETTINGS:
        raise CommandError(f"scontrol: error: an update may have at most {MAX_SETTINGS} settings")
    entities = {keyword(key, ("Job|Id", "JobN|ame", "Nod|eName")) for key, _ in pairs}
    if entities & {"jobid", "jobname"}:
        return await _update_jobs(session, pairs, "Job|Id" if "jobid" in entities else "JobN|ame")
    if "nodename" in entities:
        return await _update_nodes(session, pairs)
    if any(keyword(key, [reservations.NAME]) for key, _ in pairs):
        return await reservations.reserve(session, words, create=False)
    if any(keyword(key, ["Par|titionName"]) for key, _ in pairs):
        return await _update_partition(session, pairs)
    if keyword(pairs[0][0], ("Step|Id", "SlurmctldD|ebug")):
        raise CommandError(f"scontrol: error: update {pairs[0][0]} is not supported")
    raise CommandError('No valid entity in update command\nInput line must include "NodeName" or "JobId"')


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    """`Key=value`, `Key+=value` as `Key=+value`, and `Job 12`."""
    rest = iter(words)
    for word in rest:
        key, equals, value = word.partition("=")
        if not equals and keyword(key, ("Job|Id", "Nod|eName")):
            value = next(rest, "")
        elif not equals and not keyword(key, ["Ni|ce", "res|ervation"]):
            raise CommandError(f"Invalid input: {word}\nRequest aborted")
        yield (key[:-1], key[-1] + value) if key.endswith(("+", "-")) else (key, value)


def _unsupported(key: str, value: str) -> CommandError:
    return CommandError(f"Update of this parameter is not supported: {key}={value}\nRequest aborted")


def _job_fields(session: Session, key: str, value: str) -> dict[str, Any]:
    name = keyword(key, JOB_FIELDS)
    if name is None:
        raise _unsupported(key, value)
    field, read = JOB_FIELDS[_SPELLINGS[name]]
    try:
        if field == "time_limit" and value.startswith(("+", "-")):
            return {"time_limit_increase": int(value[0] + "1") * parse_minutes(value[1:])}
        if field == "switches":
            count, wait = hardware_values.switches(value)
            return {field: count} | ({} if wait is None else {"switch_wait": wait})
        if field == "node_count":
            least, most = values.node_range(value)
            return {field: least, "max_nodes": most if most > least else None}
        return {field: read(value) if read else parse_time(value, session.environment)}
    except ValueError:
        raise CommandError(f"scontrol: error: Invalid {_SPELLINGS[name].replace('|', '')} value") from None


async def _update_jobs(session: Session, pairs: list[tuple[str, str]], selector: str) -> list[str]:
    subject = next(value for key, value in reversed(pairs) if keyword(key, [selector]))
    refs, failures = parse_jobs([subject]) if selector == "Job|Id" else ((), [])
    if failures:
        return failure_lines(failures)
    uids: tuple[int, ...] = ()
    fields: dict[str, Any] = {}
    hold = False
    try:
        for key, value in pairs:
            if keyword(key, ["Pr|iority"]) and value == "0":
                hold = True
            elif keyword(key, ["User|Id"]):
                uid = await session.user_id(value)
                if uid is None:
                    raise CommandError(f"Invalid UserID: {value}")
                uids = (uid,)
            elif not keyword(key, [selector]):
                fields |= _job_fields(session, key, value)
    except RequestError as error:
        return failure_lines([Failure(error.code, error.detail, subject)])
    if not fields and not hold:
        raise CommandError("No changes specified")
    selection = JobFilter(refs, uids, names=() if refs else (values.text(subject),))
    if fields:
        outcome = await session.call(Update(selection, JobChange(**fields)))
        failures += outcome.failures
        for note in outcome.notes:
            session.err(f"scontrol: {note}\n")
        if not refs and not outcome.affected and not failures:
            return [f'Job name "{subject}" not found']
    if hold and not failures:
        failures += (await session.call(Hold(selection))).failures
    inside = session.environment.keys() & {"SLURM_JOB_ID", "SLURM_JOBID"}
    if inside and fields.keys() & {"node_count", "nodes"} and not failures:
        for job in (await session.call(GetJobs(selection))).jobs:
            if job.under_way:
                await _write_resize_scripts(session, job)
    return failure_lines(failures)


async def _write_resize_scripts(session: Session, job: Job) -> None:
    variables = job_environment(job, await session.cluster_name())
    stem = f"slurm_job_{job.id}_resize"
    for suffix, reset, unset in ("sh", 'export {}="{}"\n', "unset"), ("csh", 'setenv {} "{}"\n', "unsetenv"):
        lines = [reset.format(name, variables[name]) for name in _RESET if name in session.environment]
        lines += [f"{unset} {name}\n" for name in _UNSET]
        await write_file(session, f"{stem}.{suffix}", "".join(lines).encode(), 0o700)
    session.out(
        "To reset Slurm environment variables, execute\n"
        f"  For bash or sh shells:  . ./{stem}.sh\n"
        f"  For csh shells:         source ./{stem}.csh\n"
    )


async def _update_nodes(session: Session, pairs: list[tuple[str, str]]) -> list[str]:
    given = {}
    for key, value in pairs:
        name = keyword(key, ("Nod|eName", "S|tate", "R|eason"))
        if name is None:
            raise _unsupported(key, value)
        given[name] = value
    if len(given) == 1:
        raise CommandError("No changes specified")
    word = given.get("state", "")
    state = next((state for entry, state in _NODE_STATES.items() if keyword(word, [entry])), None)
    if state is None and "state" in given:
        raise CommandError(
            f"Invalid input: state={word}\nRequest aborted\n"
            f"Valid states are: {' '.join(_NODE_STATES).replace('|', '').upper()}"
        )
    reason = values.text(given.get("reason", "").strip('"'))
    if state in ("drain", "down") and not reason:
        raise CommandError("You must specify a reason when DOWNING or DRAINING a node. Request denied")
    nodes = _hosts(given["nodename"])
    if given["nodename"].upper() == "ALL":
        nodes = tuple(node.name for node in (await session.call(GetCluster())).nodes)
    try:
        await session.call(SetNodes(nodes, state, reason))
    except RequestError as error:
        amiss = error.code == ErrorCode.INVALID_NODE_STATE
        if not (amiss and keyword(word, ["idl|e"])):  # they are as it wants them
            cause = [f"scontrol: error: {error.detail}"] * (amiss and state != "resume")
            return [*cause, f"slurm_update error: {error_text(error)}"]
    return []


async def _update_partition(session: Session, pairs: list[tuple[str, str]]) -> list[str]:
    given = {}
    for key, value in pairs:
        if (name := keyword(key, ("Par|titionName", "St|ate"))) is None:
            advice = "edit the manifest and run `scontrol reconfigure`"
            raise CommandError(f"scontrol: error: update of a partition's {key} is not supported: {advice}")
        given[name] = value
    if "state" not in given:
        raise CommandError("No changes specified")
    state = next(
        (state for word, state in _PARTITION_STATES.items() if keyword(given["state"], [word])), None
    )
    if state is None:
        raise CommandError(
            f"scontrol: error: Invalid input: State={given['state']}\n"
            "scontrol: error: Acceptable State values are UP, DOWN, DRAIN and INACTIVE"
        )
    try:
        await session.call(SetPartition(values.text(given["partitionname"]), state))
    except RequestError as error:
        return [f"slurm_update error: {error_text(error)}"]
    return []
