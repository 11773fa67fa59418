"""The lines of `scontrol show job` and `scontrol show step`."""

from collections.abc import Iterator
from itertools import groupby

from batchyard.model.filenames import batch_paths
from batchyard.model.job import Job
from batchyard.model.step import BATCH_STEP, Step
from batchyard.plugins.switch.ports import reserved_ports
from batchyard.slurm.reports import gres_facts, values
from batchyard.slurm.reports import job_facts as facts
from batchyard.slurm.reports.values import NULL
from batchyard.slurm.reports.view import View

_MAIL_ORDER = (
    "INVALID_DEPEND BEGIN END FAIL REQUEUE TIME_LIMIT_50 TIME_LIMIT_80 TIME_LIMIT_90 TIME_LIMIT ARRAY_TASKS"
)


def job_lines(job: Job, view: View, *, details: bool) -> Iterator[str]:
    spec, resources, owner, clock = job.spec, job.spec.resources, job.owner, view.clock
    totals, (sockets, cores) = facts.totals(job), facts.node_shape(job)
    array = f"ArrayJobId={job.array_id} ArrayTaskId={facts.array_tasks(job, view)} " if job.array_id else ""
    throttle = f"ArrayTaskThrottle={job.throttle} " if job.array_id and job.throttle else ""
    yield f"JobId={job.id} {array}{throttle}JobName={spec.name}"
    yield f"UserId={owner.user}({owner.uid}) GroupId={owner.group}({owner.gid}) MCS_label=N/A"
    yield f"Priority={job.priority} Nice={spec.nice} Account={spec.account or NULL} QOS={facts.qos(job)}"
    yield (
        f"JobState={job.shown_state} Reason={facts.reason(job, view).replace(' ', '_')} "
        f"Dependency={facts.dependency(job, view) or NULL}"
    )
    yield (
        f"Requeue={bool(spec.requeue):d} Restarts={job.attempt} BatchFlag={job.batch:d} Reboot=0 "
        f"ExitCode={values.exit_code(job.status)}"
    )
    if details:
        yield f"DerivedExitCode={values.exit_code(job.derived_status)}"
    run_time = values.duration(facts.elapsed(job, view))
    time_min = values.limit(spec.time_min) if spec.time_min else "N/A"
    yield f"RunTime={run_time} TimeLimit={values.limit(spec.time_limit)} TimeMin={time_min}"
    yield f"SubmitTime={clock(job.submitted)} EligibleTime={clock(job.eligible)}"
    yield f"AccrueTime={clock(job.eligible)}"
    if job.resized:
        yield f"ResizeTime={clock(job.resized)}"
    yield (
        f"StartTime={clock(facts.start(job, view))} EndTime={clock(facts.end(job, view))} "
        f"Deadline={view.date(spec.deadline)}"
    )
    considered = clock(job.started or job.submitted)
    if job.preempted_at:
        yield f"PreemptTime={clock(job.preempted_at)}"
    yield (
        f"SuspendTime={clock(job.suspended_at) if job.suspended_at else 'None'} "
        f"SecsPreSuspend={facts.run_before_suspension(job)} LastSchedEval={considered} Scheduler=Main"
    )
    yield f"Partition={job.shown_partition} AllocNode:Sid={spec.submit_host}:{spec.submit_session}"
    yield (
        f"ReqNodeList={values.hosts(resources.required_nodes) or NULL} "
        f"ExcNodeList={values.hosts(resources.excluded_nodes) or NULL}"
    )
    expected = facts.expected_nodes(job)
    yield f"NodeList={facts.node_list(job)}" + f" SchedNodeList={expected}" * bool(expected)
    if job.allocation:
        yield f"BatchHost={job.allocation[0].node}"
    yield (
        f"NumNodes={_node_range(job)} NumCPUs={totals.cpus} NumTasks={facts.task_count(job)} "
        f"CPUs/Task={resources.cpus_per_task or 1} ReqB:S:C:T=0:0:{cores}:*"
    )
    yield f"TRES={values.tres(totals, facts.QUEUE_TRES)}"
    yield f"Socks/Node={sockets} NtasksPerN:B:S:C={resources.tasks_per_node or 0}:0:*:* CoreSpec=*"
    if details and job.allocation:
        yield from _shares(job)
    memory = values.size(facts.min_memory(job), values.MEBIBYTES)
    disk = values.size(resources.tmp_disk, values.MEBIBYTES)
    per = "CPU" if resources.memory_per_node is None and resources.memory_per_cpu else "Node"
    yield f"MinCPUsNode={facts.min_cpus_per_node(job)} MinMemory{per}={memory} MinTmpDiskNode={disk}"
    yield f"Features={facts.features(job) or NULL} DelayBoot=00:00:00"
    if resources.prefer:
        yield f"Prefer={resources.prefer}"
    if spec.reservation:
        yield f"Reservation={spec.reservation}"
    yield (
        f"OverSubscribe={'NO' if resources.exclusive else 'OK'} Contiguous={resources.contiguous:d} "
        f"Licenses={spec.licenses or NULL} Network=(null)"
    )
    yield f"Command={spec.command or NULL}"
    yield f"WorkDir={spec.workdir}"
    if spec.image:
        yield f"ContainerImage={spec.image.source}"
    yield from _extras(job)


def _node_range(job: Job) -> str:
    resources, count = job.spec.resources, facts.totals(job).nodes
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


def _extras(job: Job) -> Iterator[str]:
    spec = job.spec
    if spec.comment:
        yield f"Comment={spec.comment} "
    if job.batch:
        stdin, stdout, stderr = batch_paths(job)
        yield from (f"StdErr={stderr}", f"StdIn={stdin}", f"StdOut={stdout}")
    if spec.resources.switches:
        yield f"Switches={spec.resources.switches}@{values.duration(spec.resources.switch_wait or 0)}"
    yield "Power="
    if spec.resources.spread:
        yield "SpreadJob=Yes"
    yield from gres_facts.requests(spec.resources)
    if spec.resources.tasks_per_gpu:
        yield f"NtasksPerTRES={spec.resources.tasks_per_gpu}"
    if spec.mail_events:
        events = ",".join(event for event in _MAIL_ORDER.split() if event in spec.mail_events)
        yield f"MailUser={spec.mail_user or job.owner.user} MailType={events}"
    yield ""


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
