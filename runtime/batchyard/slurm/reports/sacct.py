"""sacct: what became of jobs and their steps."""

import os
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import chain
from typing import Any

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobRef
from batchyard.slurm.options import Option, OptionTable
from batchyard.slurm.reports import documents, history_documents, job_facts, values
from batchyard.slurm.reports.history_fields import HISTORY
from batchyard.slurm.reports.history_query import Query, read_query
from batchyard.slurm.reports.imported_fields import IMPORTED
from batchyard.slurm.reports.imported_query import imported_text
from batchyard.slurm.reports.ledger import SHARED_OPTIONS
from batchyard.slurm.reports.table import LONG_WITH_FORMAT, Table, emit
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetScript, Jobs

OPTIONS = OptionTable(
    "sacct",
    "sacct [OPTIONS]",
    [
        Option("jobs", "j", "IDS", "Only these jobs, array tasks or steps, from any time."),
        Option("starttime", "S", "TIME", "From this time. By default midnight, or now with --state."),
        Option("endtime", "E", "TIME", "Until this time. By default now, or the start with --state."),
        Option("truncate", "T", help="Cut start and end times to that period."),
        Option("state", "s", "STATES", "Only jobs that were in these states then."),
        Option("user", "u", "USERS", "Their jobs instead of yours.", aliases=("uid",)),
        Option("allusers", "a", help="Everybody's jobs."),
        Option("group", "g", "GROUPS", "Only these groups' jobs.", aliases=("gid",)),
        Option("name", value="NAMES", help="Only jobs with these names."),
        Option("partition", "r", "NAMES", "Only these partitions."),
        Option("accounts", "A", "NAMES", "Only these accounts."),
        Option("qos", "q", "NAMES", "Only these qualities of service."),
        Option("wckeys", "W", "NAMES", "Only these workload keys."),
        Option("nodelist", "N", "NODES", "Only jobs that ran on these nodes."),
        Option("nnodes", "i", "MIN[-MAX]", "Only jobs that ran on so many nodes."),
        Option("ncpus", "I", "MIN[-MAX]", "Only jobs that ran on so many CPUs."),
        Option("timelimit-min", "k", "TIME", "Only jobs with this time limit."),
        Option("timelimit-max", "K", "TIME", "With --timelimit-min, any limit up to this."),
        Option("reason", "R", "REASONS", "Only jobs that wait for these reasons."),
        Option("constraints", "C", "NAMES", "Only jobs whose `--constraint` has all of these."),
        Option("clusters", "M", "NAMES", "Only these clusters, or `all`.", aliases=("cluster",)),
        Option("allclusters", "L", help="The same as --clusters=all."),
        Option("allocations", "X", help="Leave out steps."),
        Option("duplicates", "D", help="Show every attempt of a requeued job."),
        Option("brief", "b", help="Show the id, state and exit code."),
        Option("long", "l", help="Show most fields."),
        Option("delimiter", value="TEXT", help="In place of | with -p and -P."),
        Option("units", value="K|M|G|T|P", help="Print sizes in this unit."),
        Option("batch-script", "B", help="Print the scripts of your jobs, while squeue knows them."),
        Option("env-vars", help="Print their environments likewise."),
        Option("json", help="Print JSON instead of a table."),
        Option("yaml", help="Print YAML instead of a table."),
        *SHARED_OPTIONS,
        Option("local", help="There are no federations.", support="hint"),
        Option("federation", help="There are no federations.", support="hint"),
        Option("use-local-uid", help="A user has one id throughout the cluster.", support="hint"),
        Option("whole-hetjob", value="yes|no", optional=True, help="No job has parts.", support="hint"),
        Option(
            "associations",
            "x",
            "IDS",
            "jobs are charged by name; use --accounts and --user",
            support="refused",
        ),
        Option("completion", "c", help="there is no completion log", support="refused"),
        Option("file", "f", "FILE", "there is no completion log", support="refused"),
        Option("flags", "F", "FLAGS", "which pass started a job is not recorded", support="refused"),
    ],
)

_DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_BRIEF = "JobID,State,ExitCode"
_LONG = (
    "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,"
    "MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,"
    "NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,"
    "ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,"
    "MaxDiskWriteTask,AveDiskWrite,ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,"
    "TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,"
    "TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot"
)


async def run(session: Session) -> int:
    # Not `read`: to sacct, an unknown cluster is one with no jobs.
    found, operands = OPTIONS.parse(session.arguments)
    options = dict(found)
    if OPTIONS.answer(session, found):
        return 0
    if "helpformat" in options:
        session.out(HISTORY.help())
        return 0
    if operands:
        raise CommandError(
            "\n".join(["sacct: error: Unknown arguments:", *(f"sacct: error:  {word}" for word in operands)])
        )
    private = "batch-script" in options or "env-vars" in options
    if private and "jobs" not in options:
        raise CommandError(
            "sacct: fatal: When requesting job scripts you must also request specific jobs "
            "with the '-j' option."
        )
    fields = _fields(found, session.environment)
    table = HISTORY.table(fields, found)
    view = View(session.environment, await session.cluster_name(), _unit(options))
    query = await read_query(session, found, view)
    history = await session.call(query.request)
    if query.strangers and not history.imported:
        raise CommandError(f"sacct: error: Invalid user id: {query.strangers[0]}")
    if history.imported and not options.keys().isdisjoint(("json", "yaml")):
        raise CommandError("sacct: error: --json and --yaml do not cover imported jobs; use --parsable2")
    if private:
        await _print_scripts(session, (job for job, _ in query.runs(history)), view, options)
    elif "json" in options or "yaml" in options:
        entries = (history_documents.job(job, steps, view) for job, steps in query.runs(history))
        await documents.dump(session, "jobs", entries, as_yaml="yaml" in options, database=True)
    else:
        rows = query.entries(history, allocations="allocations" in options)
        header = [] if "noheader" in options else [table.header]
        imported = _imported(history, query, IMPORTED.table(fields, found), view, options)
        await emit(session, chain(header, imported, table.lines(rows, view, header=False)))
    return 0


def _imported(
    history: Jobs, query: Query, table: Table[Any], view: View, options: Mapping[str, str]
) -> Iterator[str]:
    there = copy(view)
    for there.cluster, batches in history.imported.items():
        yield from imported_text(
            batches, query, options, lambda runs: "".join(table.lines(runs, there, header=False))
        )


def _fields(found: list[tuple[str, str]], environment: Mapping[str, str]) -> str:
    options = dict(found)
    if "long" in options and "format" in options:
        raise CommandError(LONG_WITH_FORMAT.format("sacct"))
    lists = [value for name, value in found if name == "format"]
    lists += [fields for name, fields in (("brief", _BRIEF), ("long", _LONG)) if name in options]
    return ",".join(lists) if lists else environment.get("SACCT_FORMAT") or _DEFAULT


def _unit(options: Mapping[str, str]) -> int | None:
    if "units" not in options:
        return values.UNCONVERTED if "noconvert" in options else None
    letter = options["units"][:1]
    if not letter or letter.upper() not in values.UNITS:
        raise CommandError(
            f"sacct: error: Invalid unit type '{letter}'. Possible options are 'KMGTP'\n"
            "sacct: fatal: Invalid unit type"
        )
    return values.UNITS.index(letter.upper())


async def _print_scripts(
    session: Session, jobs: Iterable[Job], view: View, options: Mapping[str, str]
) -> None:
    for job in jobs:
        label = job_facts.label(job, view)
        try:
            script = await session.call(GetScript(JobRef(job.id))) if job.batch else None
        except RequestError as error:
            if error.code is not ErrorCode.INVALID_JOB:
                raise
            script = None
        if "batch-script" in options:
            title, text = f"Batch Script for {label}", script.text if script else b""
        else:
            title = f"Environment used for {label} (must be batch to display)"
            text = script.inheritance.environment.replace(b"\0", b"\n") + b"\n" if script else b""
        body = os.fsdecode(text) if text.strip() else "NONE\n"
        # Sent one by one: each may have megabytes.
        await session.say(f"script {job.id}.{job.segment}", f"{title}\n{'-' * 80}\n{body}\n")
