"""sstat: what running steps are using, asked of their nodes."""

from itertools import chain

from msgspec.structs import replace

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job
from batchyard.model.step import Step, Usage
from batchyard.slurm.errors import error_text
from batchyard.slurm.options import Option, OptionTable
from batchyard.slurm.reports import job_facts, usage_fields, values
from batchyard.slurm.reports.history_fields import entry_id, nodes
from batchyard.slurm.reports.history_query import read_selection
from batchyard.slurm.reports.ledger import SHARED_OPTIONS, Entry, Ledger, Measure
from batchyard.slurm.reports.selection import Selector
from batchyard.slurm.reports.table import emit
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetJobs, GetStep

OPTIONS = OptionTable(
    "sstat",
    "sstat [OPTIONS] -j JOB[.STEP],...",
    [
        Option("jobs", "j", "IDS", "These steps. A job stands for its first running srun."),
        Option("allsteps", "a", help="A job stands for all of its steps, with the batch script."),
        Option("pidformat", "i", help="List the processes on each node."),
        *SHARED_OPTIONS,
    ],
)

_FIELDS = usage_fields.usage_fields(usage_fields.count, 12) | {
    "JobID": Measure(-12, entry_id),
    "Nodelist": Measure(20, nodes),
    "Pids": Measure(20, lambda entry, view: ",".join(map(str, entry.pids))),
}
_LEDGER = Ledger("sstat", usage_fields.alphabetical(_FIELDS))
_DEFAULT = ",".join(
    [
        "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,MaxPages",
        "MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AveCPUFreq",
        "ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode",
        "MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite",
        *(name for name in _FIELDS if name.startswith("TRESUsage")),
    ]
)


async def run(session: Session) -> int:
    parsed = await OPTIONS.read(session)
    if parsed is None:
        return 0
    found, operands = parsed
    options = dict(found)
    if "helpformat" in options:
        session.out(_LEDGER.help())
        return 0
    fields = [value for name, value in found if name == "format"]
    fields += ["JobID,Nodelist,Pids"] if "pidformat" in options else []
    table = _LEDGER.table(",".join(fields) or _DEFAULT, found)
    chosen = read_selection("sstat", ",".join([value for name, value in found if name == "jobs"] + operands))
    if not chosen.selectors:
        raise CommandError("sstat: error: You didn't give me any jobs to stat.")
    unit = values.UNCONVERTED if "noconvert" in options else None
    view = View(session.environment, await session.cluster_name(), unit)
    if "noheader" not in options:
        session.out(table.header)
    for selector in chosen.selectors:
        for job, step in await _steps(session, selector, every="allsteps" in options):
            entries = await _measure(session, job, step, by_node="pidformat" in options)
            await emit(session, table.lines(entries, view, header=False))
    return 0


async def _steps(session: Session, selector: Selector, *, every: bool) -> list[tuple[Job, Step]]:
    found = await session.call(GetJobs(JobFilter(refs=(selector.job,)), finished=True, steps=True))
    jobs = {job.id: job for job in found.jobs}
    steps = sorted(found.steps, key=job_facts.step_order)
    if selector.step is not None:
        steps = [step for step in steps if step.id == selector.step]
        problem = f"StepId={selector} not found running."
    else:
        problem = ("No steps running" if jobs else "couldn't get steps") + f" for job {selector.job}"
    if not steps:
        session.err(f"sstat: error: {problem}\n")
    if selector.step is None and not every:
        steps = [step for step in steps if step.id >= 0][:1]
    return [(jobs[step.job], step) for step in steps]


async def _measure(session: Session, job: Job, step: Step, *, by_node: bool) -> list[Entry]:
    try:
        samples = await session.measure(await session.call(GetStep(job.id, job.attempt, step.id)))
    except RequestError as error:
        if error.code is ErrorCode.UNREACHABLE:
            raise
        session.err(f"sstat: error: StepId={Selector(job.ref, step.id)}: {error_text(error)}\n")
        return []
    if silent := [node for node in step.busy_nodes if node not in samples]:
        session.err(f"sstat: error: no answer from {values.hosts(silent)}\n")
    entries = [
        Entry(job, replace(step, shares=(share,)), *samples[share.node])
        for share in step.shares
        if share.node in samples
    ]
    if by_node or not entries:
        return entries
    pids = tuple(chain.from_iterable(entry.pids for entry in entries))
    return [Entry(job, step, sum((entry.usage for entry in entries), Usage()), pids)]
