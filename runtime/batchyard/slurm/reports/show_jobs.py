"""The lines of `scontrol show job` and `scontrol show step`."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from batchyard.model.filenames import batch_paths
from batchyard.model.job import Job
from batchyard.model.resources import Resources
from batchyard.model.step import BATCH_STEP, Step
from batchyard.plugins.switch.ports import reserved_ports
from batchyard.slurm.reports import gres_facts, values
from batchyard.slurm.reports import job_facts as facts
from batchyard.slurm.reports.values import NULL
from batchyard.slurm.reports.view import View

_MAIL_ORDER = (
    "INVALID_DEPEND BEGIN END FAIL REQUEUE TIME_LIMIT_50 TIME_LIMIT_80 TIME_LIMIT_90 TIME_LIMIT ARRAY_TASKS"
)


class _Request(NamedTuple):
    """The lines and parts of lines that follow from a job's resources alone, and so are much repeated."""

    nodes: str
    tasks: str
    sockets: str
    minimums: tuple[str, ...]
    sharing: str
    last: tuple[str, ...]


@lru_cache(maxsize=1024)
def _request(asked: Resources) -> _Request:
    sockets, cores = facts.node_shape(asked)
    memory = values.size(facts.min_memory(asked), values.MEBIBYTES)
    disk = values.size(asked.tmp_disk, values.MEBIBYTES)
    per = "CPU" if asked.memory_per_node is None and asked.memory_per_cpu else "Node"
    return _Request(
        f"ReqNodeList={values.hosts(asked.required_nodes) or NULL} "
        f"ExcNodeList={values.hosts(asked.excluded_nodes) or NULL}",
        f"CPUs/Task={asked.cpus_per_task or 1} ReqB:S:C:T=0:0:{cores}:*",
        f"Socks/Node={sockets} NtasksPerN:B:S:C={asked.tasks_per_node or 0}:0:*:* CoreSpec=*",
        (
            f"MinCPUsNode={facts.min_cpus_per_node(asked)} MinMemory{per}={memory} MinTmpDiskNode={disk}",
            f"Features={asked.constraint or NULL} DelayBoot=00:00:00",
            *[f"Prefer={asked.prefer}"] * bool(asked.prefer),
        ),
        f"OverSubscribe={'NO' if asked.exclusive else 'OK'} Contiguous={asked.contiguous:d}",
        (
            *[f"Switches={asked.switches}@{values.duration(asked.switch_wait or 0)}"] * bool(asked.switches),
            "Power=",
            *["SpreadJob=Yes"] * asked.spread,
            *gres_facts.requests(asked),
            *[f"NtasksPerTRES={asked.tasks_per_gpu}"] * bool(asked.tasks_per_gpu),
        ),
    )


def job_lines(job: Job, view: View, *, details: bool) -> list[str]:
    spec, owner, clock = job.spec, job.owner, view.clock
    totals, request, eligible = facts.totals(job), _request(spec.resources), clock(job.eligible)
    array = f"ArrayJobId={job.array_id} ArrayTaskId={facts.array_tasks(job, view)} " if job.array_id else ""
    throttle = f"ArrayTaskThrottle={job.throttle} " if job.array_id and job.throttle else ""
    lines = [
        f"JobId={job.id} {array}{throttle}JobName={spec.name}",
        f"UserId={owner.user}({owner.uid}) GroupId={owner.group}({owner.gid}) MCS_label=N/A",
        f"Priority={job.priority} Nice={spec.nice} Account={spec.account or NULL} QOS={facts.qos(job)}",
        f"JobState={job.shown_state!s} Reason={facts.reason(job, view).replace(' ', '_')} "
        f"Dependency={facts.dependency(job, view) or NULL}",
        f"Requeue={'1' if spec.requeue else '0'} Restarts={job.attempt} "
        f"BatchFlag={'1' if job.batch else '0'} Reboot=0 ExitCode={values.exit_code(job.status)}",
    ]
    if details:
        lines.append(f"DerivedExitCode={values.exit_code(job.derived_status)}")
    lines += (
        f"RunTime={values.duration(facts.elapsed(job, view))} TimeLimit={values.limit(spec.time_limit)} "
        f"TimeMin={values.limit(spec.time_min) if spec.time_min else 'N/A'}",
        f"SubmitTime={clock(job.submitted)} EligibleTime={eligible}",
        f"AccrueTime={eligible if job.accrued_from is None else clock(job.accruing_since)}",
    )
    if job.resized:
        lines.append(f"ResizeTime={clock(job.resized)}")
    lines.append(
        f"StartTime={clock(facts.start(job, view))} EndTime={clock(facts.end(job, view))} "
        f"Deadline={view.date(spec.deadline)}"
    )
    if job.preempted_at:
        lines.append(f"PreemptTime={clock(job.preempted_at)}")
    expected = facts.expected_nodes(job)
    lines += (
        f"SuspendTime={clock(job.suspended_at) if job.suspended_at else 'None'} "
        f"SecsPreSuspend={facts.run_before_suspension(job)} "
        f"LastSchedEval={clock(job.started or job.submitted)} Scheduler=Main",
        f"Partition={job.shown_partition} AllocNode:Sid={spec.submit_host}:{spec.submit_session}",
        request.nodes,
        f"NodeList={facts.node_list(job)}{expected and ' SchedNodeList='}{expected}",
    )
    if job.allocation:
        lines.append(f"BatchHost={job.allocation[0].node}")
    lines += (
        f"NumNodes={_node_range(job, totals.nodes)} NumCPUs={totals.cpus} "
        f"NumTasks={facts.task_count(job)} {request.tasks}",
        f"TRES={values.tres(totals, facts.QUEUE_TRES)}",
        request.sockets,
    )
    if details and job.allocation:
        lines += _shares(job)
    lines += request.minimums
    if spec.reservation:
        lines.append(f"Reservation={spec.reservation}")
    lines += (
        f"{request.sharing} Licenses={spec.licenses or NULL} Network=(null)",
        f"Command={spec.command or NULL}",
        f"WorkDir={spec.workdir}",
    )
    if spec.image:
        lines.append(f"ContainerImage={spec.image.source}")
    if spec.comment:
        lines.append(f"Comment={spec.comment} ")
    if job.batch:
        stdin, stdout, stderr = batch_paths(job)
        lines += f"StdErr={stderr}", f"StdIn={stdin}", f"StdOut={stdout}"
    lines += request.last
    if spec.mail_events:
        events = ",".join(event for event in _MAIL_ORDER.split() if event in spec.mail_events)
        lines.append(f"MailUser={spec.mail_user or owner.user} MailType={events}")
    lines.append("")
    return lines


def _node_range(job: Job, count: int) -> str:
    resources = job.spec.resources
    # A range shows that -N was given. A count that equals the list of -w is taken to come from that.
    if job.allocation or (resources.max_nodes or resources.min_nodes or 0) in (
        0,
        len(resources.required_nodes),
    ):
        return str(count)
    return f"{count}-{resources.max_nodes or count}"


def _shares(job: Job) -> Iterator[str]:
    yield f"JOB_GRES={gres_facts.of_job(facts.shares(job)) or NULL}"
    for (cpus, memory, gres), alike in groupby(
        job.allocation, lambda s: (s.cpus, s.memory, gres_facts.of_share(s))
    ):
        names = values.hosts([share.node for share in alike])
        yield f"  Nodes={names} CPU_IDs={values.ranges(cpus)} Mem={memory} GRES={gres}"


def step_lines(job: Job, step: Step, view: View) -> Iterator[str]:
    totals, batch = facts.step_totals(step), step.id == BATCH_STEP
    yield (
        f"StepId={facts.step_label(job, step, view)} UserId={job.owner.uid} "
        f"StartTime={view.clock(step.started)} TimeLimit={values.limit(step.spec.time_limit)}"
    )
    state = facts.step_state(job, step)
    yield f"State={state} Partition={job.spec.partition} NodeList={values.hosts(step.nodes)}"
    yield (
        f"Nodes={totals.nodes} CPUs={totals.cpus} Tasks={step.task_count} Name={step.spec.name} "
        "Network=(null)"
    )
    yield f"TRES={values.tres(totals, facts.STEP_TRES)}"
    yield f"ResvPorts={reserved_ports(step) or NULL}"
    yield "CPUFreqReq=Default" if batch else f"CPUFreqReq=Default Dist={facts.distribution(step)}"
    yield "SrunHost:Pid=(null):0"
    yield from gres_facts.requests(step.spec.resources)
