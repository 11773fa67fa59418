"""squeue's fields, for jobs and for steps."""

from os.path import join
from typing import NamedTuple

from batchyard.model import hostlist
from batchyard.model.job import Job, JobState
from batchyard.model.profile import SOURCES
from batchyard.model.step import BATCH_STEP, Step
from batchyard.plugins.switch.ports import reserved_ports
from batchyard.slurm.reports import gres_facts, values
from batchyard.slurm.reports import job_facts as facts
from batchyard.slurm.reports.formats import Formats
from batchyard.slurm.reports.table import Field, unused
from batchyard.slurm.reports.values import NULL, brief_duration, brief_limit
from batchyard.slurm.reports.view import View

_ID_LENGTH = 31
_MAX_PRIORITY = 2**32 - 1
_FOREVER = float("inf")
_EXPLAINED = frozenset(
    (JobState.PENDING, JobState.FAILED, JobState.TIMEOUT, JobState.OUT_OF_MEMORY, JobState.DEADLINE)
)


class RunningStep(NamedTuple):
    job: Job
    step: Step


def _profile(job: Job, view: View) -> str:
    sources = job.spec.profiling.sources if job.spec.profiling else None
    if sources is None:
        return "NotSet"
    names = ("Lustre" if source == "filesystem" else source.title() for source in sorted(sources))
    return "All" if len(sources) == len(SOURCES) else ",".join(names) or "None"


def _id(job: Job, view: View) -> str | int:
    if job.array_id is None:
        return job.id
    return facts.label(job, view)[: _ID_LENGTH if view.index_length is None else None]


def _id_order(job: Job, view: View) -> tuple[int, bool, int]:
    return job.family, job.array_task is None, job.array_task or 0


def _reason_or_nodes(job: Job, view: View) -> str:
    if job.state in _EXPLAINED and not job.completing:
        return "(" + facts.reason(job, view) + ")"
    return facts.node_list(job)


def _node_count(job: Job, view: View) -> int:
    return len(facts.shares(job)) if job.allocation else job.requested.nodes


def _node_order(job: Job, view: View) -> tuple[bool, tuple[str, int, str]]:
    return not job.allocation, hostlist.sort_key(job.allocation[0].node if job.allocation else "")


def _seconds_left(job: Job, view: View) -> int:
    return (job.spec.time_limit or 0) * 60 + job.ready_after - facts.elapsed(job, view)


def _end(job: Job, view: View) -> str:
    ends = facts.end(job, view)
    return "NONE" if not ends and facts.start(job, view) else view.date(ends)


def _start_order(job: Job, view: View) -> tuple[float, int]:
    began = facts.start(job, view)
    return (began, 0) if began else (_FOREVER, job.id)


def _output(job: Job, view: View) -> str:
    """The pattern, not the name: only scontrol fills it in."""
    default = "slurm-%A_%a.out" if job.array_id else f"slurm-{job.id}.out"
    return join(job.spec.workdir, job.spec.streams.stdout or default)


def _error(job: Job, view: View) -> str:
    if not job.batch:
        return "N/A"
    return join(job.spec.workdir, job.spec.streams.stderr) if job.spec.streams.stderr else _output(job, view)


def _input(job: Job, view: View) -> str:
    return join(job.spec.workdir, job.spec.streams.stdin or "/dev/null") if job.batch else NULL


_JOB_FIELDS: dict[str, Field[Job]] = {
    "%a Account": Field("ACCOUNT", lambda j, v: j.spec.account or NULL),
    "%A JobID": Field("JOBID", lambda j, v: j.id),
    "%b tres-per-node Gres": Field(
        "TRES_PER_NODE", lambda j, v: gres_facts.per_node(j.spec.resources) or "N/A"
    ),
    "%B BatchHost": Field("EXEC_HOST", lambda j, v: facts.batch_host(j) or "n/a"),
    "%c MinCpus": Field("MIN_CPUS", lambda j, v: facts.min_cpus_per_node(j.spec.resources)),
    "%C NumCPUs": Field("CPUS", lambda j, v: facts.totals(j).cpus),
    "%D NumNodes": Field("NODES", _node_count),
    "%e EndTime": Field("END_TIME", _end, facts.end),
    "%E Dependency": Field("DEPENDENCY", lambda j, v: facts.dependency(j, v) or NULL),
    "%F ArrayJobID": Field("ARRAY_JOB_ID", lambda j, v: j.family),
    "%g GroupName": Field("GROUP", lambda j, v: j.owner.group),
    "%G GroupID": Field("GROUP", lambda j, v: j.owner.gid),
    "%h OverSubscribe Shared": Field(
        "OVER_SUBSCRIBE", lambda j, v: "NO" if j.spec.resources.exclusive else "OK"
    ),
    "%i JobArrayID": Field("JOBID", _id, _id_order),
    "%j Name": Field("NAME", lambda j, v: j.spec.name),
    "%k Comment": Field("COMMENT", lambda j, v: j.spec.comment or NULL),
    "%K ArrayTaskID": Field(
        "ARRAY_TASK_ID",
        lambda j, v: facts.array_tasks(j, v) if j.array_id else "N/A",
        lambda j, v: j.array_tasks,
    ),
    "%l TimeLimit": Field(
        "TIME_LIMIT",
        lambda j, v: brief_limit(j.spec.time_limit),
        lambda j, v: j.spec.time_limit or _FOREVER,
        overflows=True,
    ),
    "%L TimeLeft": Field(
        "TIME_LEFT",
        lambda j, v: brief_duration(_seconds_left(j, v)) if j.spec.time_limit else "UNLIMITED",
        lambda j, v: _seconds_left(j, v) if j.spec.time_limit else _FOREVER,
        overflows=True,
    ),
    "Profile": Field("PROFILE", _profile),
    "%m MinMemory": Field(
        "MIN_MEMORY",
        lambda j, v: values.size(facts.min_memory(j.spec.resources), values.MEBIBYTES, v.unit),
        lambda j, v: facts.min_memory(j.spec.resources),
    ),
    "%M TimeUsed": Field(
        "TIME",
        lambda j, v: brief_duration(facts.elapsed(j, v)) if j.started else "0:00",
        facts.elapsed,
        overflows=True,
    ),
    "%n ReqNodes": Field(
        "REQ_NODES", lambda j, v: values.hosts(j.spec.resources.required_nodes), overflows=True
    ),
    "%N NodeList": Field("NODELIST", lambda j, v: facts.node_list(j), _node_order, overflows=True),
    "%o Command": Field("COMMAND", lambda j, v: j.spec.command or NULL),
    "%p Priority": Field(
        "PRIORITY", lambda j, v: f"{j.priority / _MAX_PRIORITY:.14f}", lambda j, v: j.priority
    ),
    "%P Partition": Field("PARTITION", lambda j, v: j.shown_partition),
    "%q QOS": Field("QOS", lambda j, v: facts.qos(j)),
    "%Q PriorityLong": Field("PRIORITY", lambda j, v: j.priority),
    "%r Reason": Field("REASON", facts.reason),
    "%R ReasonList": Field("NODELIST(REASON)", _reason_or_nodes, overflows=True),
    "%S StartTime": Field("START_TIME", lambda j, v: v.date(facts.start(j, v)), _start_order),
    "%t StateCompact": Field("ST", lambda j, v: facts.STATE_CODES[j.shown_state]),
    "%T State": Field("STATE", lambda j, v: j.shown_state),
    "%u UserName": Field("USER", lambda j, v: j.owner.user),
    "%U UserID": Field("UID", lambda j, v: j.owner.uid),
    "%v Reservation": Field("RESERVATION", lambda j, v: j.spec.reservation or NULL),
    "PreemptTime": Field("PREEMPT_TIME", lambda j, v: v.date(j.preempted_at)),
    "%V SubmitTime": Field("SUBMIT_TIME", lambda j, v: v.date(j.submitted), lambda j, v: j.submitted),
    "%W Licenses": Field("LICENSES", lambda j, v: j.spec.licenses or NULL),
    "MinTime": Field("TIME_MIN", lambda j, v: brief_duration(60 * j.spec.time_min)),
    "%w WCKey": Field("WCKEY", lambda j, v: j.spec.wckey or NULL),
    "%x ExcNodes": Field(
        "EXC_NODES", lambda j, v: values.hosts(j.spec.resources.excluded_nodes), overflows=True
    ),
    "%y Nice": Field("NICE", lambda j, v: j.spec.nice),
    "%Z WorkDir": Field("WORK_DIR", lambda j, v: j.spec.workdir),
    "AccrueTime": Field("ACCRUE_TIME", lambda j, v: v.date(j.accruing_since)),
    "AllocNodes": Field("ALLOC_NODES", lambda j, v: j.spec.submit_host),
    "AllocSID": Field("ALLOC_SID", lambda j, v: j.spec.submit_session),
    "BatchFlag": Field("BATCH_FLAG", lambda j, v: int(j.batch)),
    "Cluster": Field("CLUSTER", lambda j, v: v.cluster),
    "cpus-per-task": Field("CPUS_PER_TASK", lambda j, v: j.spec.resources.cpus_per_task or 1),
    "Deadline": Field("DEADLINE", lambda j, v: v.date(j.spec.deadline)),
    "DerivedEC": Field("DERIVED_EC", lambda j, v: j.derived_status),
    "EligibleTime": Field("ELIGIBLE_TIME", lambda j, v: v.date(j.eligible)),
    "exit_code": Field("EXIT_CODE", lambda j, v: j.status),
    "LastSchedEval": Field("LAST_SCHED_EVAL", lambda j, v: v.date(j.started or j.submitted)),
    "MaxCPUs": Field("MAX_CPUS", lambda j, v: facts.totals(j).cpus),
    "MaxNodes": Field("MAX_NODES", lambda j, v: j.spec.resources.max_nodes or _node_count(j, v)),
    "NTPerNode": Field("NTASKS_PER_NODE", lambda j, v: j.spec.resources.tasks_per_node or 0),
    "NumTasks": Field("TASKS", lambda j, v: facts.task_count(j)),
    "PendingTime": Field("PENDING_TIME", lambda j, v: (j.started or j.ended or v.now) - j.submitted),
    "Requeue": Field("REQUEUE", lambda j, v: int(bool(j.spec.requeue))),
    "ResizeTime": Field("RESIZE_TIME", lambda j, v: v.date(j.resized), overflows=True),
    "RestartCnt": Field("RESTART_COUNT", lambda j, v: j.attempt),
    "STDERR": Field("STDERR", _error),
    "STDIN": Field("STDIN", _input),
    "STDOUT": Field("STDOUT", _output),
    "tres-alloc tres": Field(
        "TRES_ALLOC", lambda j, v: values.tres(facts.totals(j), facts.QUEUE_TRES, v.unit)
    ),
    "tres-per-job": Field("TRES_PER_JOB", lambda j, v: gres_facts.per_job(j.spec.resources) or "N/A"),
    "cpus-per-tres": Field("CPUS_PER_TRES", lambda j, v: gres_facts.cpus_per_gpu(j.spec.resources) or "N/A"),
    "mem-per-tres": Field("MEM_PER_TRES", lambda j, v: gres_facts.memory_per_gpu(j.spec.resources) or "N/A"),
    "%f Feature": Field("FEATURES", lambda j, v: facts.features(j) or NULL),
    "Prefer": Field("PREFER", lambda j, v: j.spec.resources.prefer or NULL),
    "%d MinTmpDisk": Field(
        "MIN_TMP_DISK", lambda j, v: values.size(j.spec.resources.tmp_disk, values.MEBIBYTES, v.unit)
    ),
    "%O Contiguous": Field("CONTIGUOUS", lambda j, v: int(j.spec.resources.contiguous)),
    "%H Sockets": Field("SOCKETS_PER_NODE", lambda j, v: facts.node_shape(j.spec.resources)[0]),
    "%I Cores": Field("CORES_PER_SOCKET", lambda j, v: facts.node_shape(j.spec.resources)[1]),
    "%z SCT": Field("S:C:T", lambda j, v: "{}:{}:*".format(*facts.node_shape(j.spec.resources))),
    "ReqSwitch": Field("REQ_SWITCH", lambda j, v: j.spec.resources.switches or 0),
    "Wait4Switch": Field(
        "WAIT4SWITCH", lambda j, v: values.brief_duration(j.spec.resources.switch_wait or 0)
    ),
    "tres-per-task": Field("TRES_PER_TASK", lambda j, v: gres_facts.per_task(j.spec.resources) or "N/A"),
    "%Y SchedNodes": Field("SCHEDNODES", lambda j, v: facts.expected_nodes(j) or NULL, overflows=True),
}

_UNUSED_JOB_FIELDS = {
    "": {"%s SelectJobInfo": ""},
    "0": {
        "AssocID": "ASSOC_ID",
        "BoardsPerNode": "BOARDS_PER_NODE", "NTPerBoard": "NTASKS_PER_BOARD", "Reboot": "REBOOT",
        "SPerBoard": "SOCKETS_PER_BOARD",
    },
    "0:00": {"DelayBoot": "DELAY_BOOT"},
    "*": {"%J Threads": "THREADS_PER_CORE"},
    NULL: {
        "admin_comment": "ADMIN_COMMENT", "BurstBuffer": "BURST_BUFFER",
        "BurstBufferState": "BURST_BUFFER_STATE", "ClusterFeature": "CLUSTER_FEATURES",
        "Container": "CONTAINER", "MCSLabel": "MCSLABEL", "Network": "NETWORK",
        "system_comment": "SYSTEM_COMMENT",
    },
    "N/A": {
        "%X CoreSpec": "CORE_SPEC", "HetJobID PackJobID": "HET_JOB_ID",
        "HetJobIDSet PackJobIDSet": "HET_JOB_ID_SET", "HetJobOffset PackJobOffset": "HET_JOB_OFFSET",
        "NTPerCore": "NTASKS_PER_CORE", "NTPerSocket": "NTASKS_PER_SOCKET",
        "tres-bind": "TRES_BIND", "tres-freq": "TRES_FREQ",
        "tres-per-socket": "TRES_PER_SOCKET",
    },
    "NA": {
        "Origin": "ORIGIN", "OriginRaw": "ORIGIN_RAW", "SiblingsActive": "ACTIVE_SIBLINGS",
        "SiblingsActiveRaw": "ACTIVE_SIBLINGS_RAW", "SiblingsViable": "VIABLE_SIBLINGS",
        "SiblingsViableRaw": "VIALBLE_SIBLINGS_RAW",
    },
}  # fmt: skip

_STEP_FIELDS: dict[str, Field[RunningStep]] = {
    "%A NumTasks": Field("TASKS", lambda s, v: s.step.task_count),
    "%b tres-per-node Gres": Field(
        "TRES_PER_JOB", lambda s, v: gres_facts.per_node(s.step.spec.resources) or NULL
    ),
    "cpus-per-tres": Field(
        "CPUS_PER_TRES", lambda s, v: gres_facts.cpus_per_gpu(s.step.spec.resources) or NULL
    ),
    "mem-per-tres": Field(
        "MEM_PER_TRES", lambda s, v: gres_facts.memory_per_gpu(s.step.spec.resources) or NULL
    ),
    "tres-per-job tres-per-step": Field(
        "TRES_PER_STEP", lambda s, v: gres_facts.per_job(s.step.spec.resources) or NULL
    ),
    "%i StepID": Field(
        "STEPID",
        lambda s, v: facts.step_label(s.job, s.step, v),
        lambda s, v: (s.job.id, s.step.id < 0, s.step.id),
    ),
    "%j StepName Name": Field("NAME", lambda s, v: s.step.spec.name),
    "%l TimeLimit": Field(
        "TIME_LIMIT",
        lambda s, v: brief_limit(s.step.spec.time_limit),
        lambda s, v: s.step.spec.time_limit or _FOREVER,
    ),
    "%M TimeUsed": Field(
        "TIME",
        lambda s, v: brief_duration(facts.elapsed(s.job, v, s.step)),
        lambda s, v: facts.elapsed(s.job, v, s.step),
        overflows=True,
    ),
    "%N Nodes NodeList": Field(
        "NODELIST",
        lambda s, v: values.hosts(s.step.nodes),
        lambda s, v: hostlist.sort_key(s.step.shares[0].node),
        overflows=True,
    ),
    "%P Partition": Field("PARTITION", lambda s, v: s.job.spec.partition),
    "%S StartTime": Field("START_TIME", lambda s, v: v.date(s.step.started), lambda s, v: s.step.started),
    "%u UserName": Field("USER", lambda s, v: s.job.owner.user),
    "%U UserID": Field("UID", lambda s, v: s.job.owner.uid),
    "ArrayJobID": Field("ARRAY_JOB_ID", lambda s, v: s.job.array_id or 0),
    "ArrayTaskID": Field("ARRAY_TASK_ID", lambda s, v: _JOB_FIELDS["%K ArrayTaskID"].get(s.job, v)),
    "Cluster": Field("CLUSTER", lambda s, v: v.cluster),
    "CPUFreq": Field(
        "CPU_FREQ", lambda s, v: "0-0:0" if s.step.id == BATCH_STEP else "Unknown-Unknown:Unknown"
    ),
    "JobID": Field("JOB_ID", lambda s, v: s.job.id),
    "NumCPUs": Field("NUM_CPUS", lambda s, v: facts.step_totals(s.step).cpus),
    "ResvPort ResvPorts": Field("RESERVED_PORTS", lambda s, v: reserved_ports(s.step) or NULL),
    "StepState": Field("STATE", lambda s, v: s.step.state),
    "tres-per-task": Field("TRES_PER_TASK", lambda s, v: gres_facts.per_task(s.step.spec.resources) or NULL),
}

_UNUSED_STEP_FIELDS = {
    NULL: {
        "Container": "CONTAINER", "Network": "NETWORK", "tres-bind": "TRES_BIND", "tres-freq": "TRES_FREQ",
        "tres-per-socket": "TRES_PER_SOCKET",
    },
}  # fmt: skip

JOBS = Formats(
    "squeue",
    _JOB_FIELDS | unused(_UNUSED_JOB_FIELDS),
    bad_letter="squeue: error: Invalid job format specification",
    bad_name="squeue: error: Invalid job format specification",
    everything="|".join(f"%{letter}" for letter in "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"),
)
STEPS = Formats(
    "squeue",
    _STEP_FIELDS | unused(_UNUSED_STEP_FIELDS),
    bad_letter="squeue: error: Invalid job step format specification",
    bad_name="squeue: error: Invalid job step format specification",
    everything="".join(f"%{letter}|" for letter in "bijluAMNPSU"),
)
