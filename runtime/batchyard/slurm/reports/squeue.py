"""squeue: the jobs and steps in the queue."""

from collections.abc import AsyncIterator, Callable, Iterator
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from batchyard.model import hostlist, indexes, licenses
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobState
from batchyard.slurm.options import Option, OptionTable
from batchyard.slurm.reports import job_facts, paging, queue_documents, selection
from batchyard.slurm.reports.formats import Format, Formats
from batchyard.slurm.reports.listing import Options, print_documents, run_listing, shared_options
from batchyard.slurm.reports.queue_fields import JOBS, STEPS, RunningStep
from batchyard.slurm.reports.selection import Selection, Selector, items
from batchyard.slurm.reports.sorting import Key, SortedTable, key_of, sort_keys
from batchyard.slurm.reports.table import Row
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetCluster, GetJobs, Jobs

OPTIONS = OptionTable(
    "squeue",
    "squeue [OPTIONS]",
    [
        Option("jobs", "j", "IDS", "Only these jobs or array tasks.", optional=True),
        Option("steps", "s", "IDS", "List steps instead of jobs: all, or these.", optional=True),
        Option("user", "u", "USERS", "Only their jobs.", aliases=("users",), variables=("SQUEUE_USERS",)),
        Option("me", help="Only your own jobs."),
        Option("states", "t", "STATES", "Only these states, or `all`.", variables=("SQUEUE_STATES",)),
        Option("name", "n", "NAMES", "Only jobs with these names.", variables=("SQUEUE_NAMES",)),
        Option(
            "partition",
            "p",
            "NAMES",
            "Only these partitions.",
            aliases=("partitions",),
            variables=("SQUEUE_PARTITION",),
        ),
        Option(
            "account",
            "A",
            "NAMES",
            "Only these accounts.",
            aliases=("accounts",),
            variables=("SQUEUE_ACCOUNT",),
        ),
        Option("qos", "q", "NAMES", "Only these qualities of service.", variables=("SQUEUE_QOS",)),
        Option("nodelist", "w", "NODES", "Only jobs on these nodes.", aliases=("node", "nodes")),
        Option(
            "licenses", "L", "NAMES", "Only jobs with one of these licences.", variables=("SQUEUE_LICENSES",)
        ),
        Option("reservation", "R", "NAME", "Only jobs in this reservation."),
        Option("start", help="Pending jobs, by expected start."),
        Option("array", "r", help="One line for each array task.", variables=("SQUEUE_ARRAY",)),
        Option(
            "array-unique",
            help="Keep waiting tasks that were changed apart from their array.",
            variables=("SQUEUE_ARRAY_UNIQUE",),
        ),
        Option("priority", "P", help="One line for each partition of a pending job."),
        Option("format", "o", "FORMAT", "Fields by letter, as in '%.9i %j'. SQUEUE_FORMAT is the default."),
        Option(
            "Format", "O", "FIELDS", "Fields by name, as in JobID:.9,Name. SQUEUE_FORMAT2 is the default."
        ),
        Option("long", "l", help="Add the time limit, and spell out the state."),
        Option("sibling", help="There are no federations.", support="hint"),
        Option("only-job-state", help="Every query is answered in the same way.", support="hint"),
        *shared_options("SQUEUE"),
    ],
)

_DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
_STEPS = "%.15i %.8j %.9P %.8u %.9M %N"
_TEXT_FILTERS: dict[str, Callable[[Job], str]] = {
    "name": attrgetter("spec.name"),
    "account": attrgetter("spec.account"),
    "qos": job_facts.qos,
    "reservation": attrgetter("spec.reservation"),
}
"""Matched here, since squeue ignores their case and the dispatcher does not."""


async def run(session: Session) -> int:
    return await run_listing(session, OPTIONS, _report, failure="slurm_load_jobs error")


async def _report(session: Session, options: Options, operands: list[str], view: View) -> None:
    if "format" in options and "Format" in options:
        raise CommandError("squeue: error: -O (--Format) is incompatible with -o (--format)")
    chosen = _selection(options, operands)
    view.picked_arrays = {ref.id for ref in chosen.refs if ref.tasks}
    pages = _fetch(session, options, chosen)
    if "json" in options or "yaml" in options:
        jobs = [job async for page in pages for job in page.jobs]
        await job_facts.look_up_causes(session, jobs, view, dependencies=True)
        entries = (queue_documents.job(job, view) for job in sorted(jobs, key=attrgetter("id")))
        await print_documents(session, "jobs", entries, options)
    elif "steps" in options:
        await _list_steps(session, options, pages, view, chosen)
    else:
        await _list_jobs(session, options, pages, view, _tie_break(newest_first=chosen.is_single))


async def _list_steps(
    session: Session, options: Options, pages: AsyncIterator[Jobs], view: View, chosen: Selection
) -> None:
    layout = _format(session, options, STEPS, _STEPS)
    rows = SortedTable(layout.table, _keys(STEPS, options.get("sort") or "P,i"), view)
    names = set(items(options.get("name", "").lower()))
    async for page in pages:
        jobs = {job.id: job for job in page.jobs}
        steps = [RunningStep(jobs[step.job], step) for step in page.steps if step.job in jobs]
        steps = [row for row in steps if chosen.includes(row.job, row.step)]
        if "name" in options:
            steps = [row for row in steps if names & {row.job.spec.name.lower(), row.step.spec.name.lower()}]
        rows.add(steps)
    await layout.print(session, rows, view, options)


async def _list_jobs(
    session: Session, options: Options, pages: AsyncIterator[Jobs], view: View, tie_break: Key[Job]
) -> None:
    default = _START if "start" in options else _LONG if "long" in options else _DEFAULT
    layout = _format(session, options, JOBS, default)
    keys = _keys(JOBS, options.get("sort") or ("S" if "start" in options else "P,t,-p"))
    rows = SortedTable(layout.table, [tie_break, *keys], view)
    folds, waiting = "array" not in options and "array-unique" not in options, list[Job]()
    async for page in pages:
        jobs = page.jobs
        await job_facts.look_up_causes(session, jobs, view, dependencies=JOBS.fields["%E"] in layout.fields)
        if folds and (tasks := {j.id: j for j in jobs if j.array_id and j.shown_state is JobState.PENDING}):
            waiting += tasks.values()
            jobs = [job for job in jobs if job.id not in tasks]
        rows.add(_rows(jobs, options, view))
    rows.add(_rows(_fold(waiting, view), options, view))
    await layout.print(session, rows, view, options)


def _selection(options: Options, operands: list[str]) -> Selection:
    jobs, steps = options.get("jobs"), options.get("steps")
    # The value of -j or -s is optional, so one that is not attached arrives as an operand.
    if operands and jobs == "":
        jobs, *operands = operands
    if operands and steps == "":
        steps, *operands = operands
    if operands:
        raise CommandError(f"squeue: error: Unrecognized option: {operands[0]}\nUsage: {OPTIONS.usage}")
    selectors = []
    for item in selection.job_items(steps or jobs or ""):
        try:
            selector = Selector.parse(item)
        except ValueError:
            selector = None
        if steps and (selector is None or selector.step is None):
            raise CommandError(f"squeue: error: Invalid job_step id: {item.partition('.')[0]}.??")
        if selector is None:
            raise CommandError(f"squeue: error: Invalid job id: {item}")
        selectors.append(selector if steps else Selector(selector.job, None))
    return Selection(selectors)


async def _fetch(session: Session, options: Options, chosen: Selection) -> AsyncIterator[Jobs]:
    of_steps = "steps" in options
    default = "all" if "json" in options or "yaml" in options else "PD" if "start" in options else None
    states = None if of_steps else options.get("states", default)
    everything = states is not None and "all" in states.lower().split(",")
    wanted = JobFilter(
        refs=chosen.refs,
        uids=await _uids(session, options),
        partitions=tuple(items(options.get("partition", ""))),
        nodes=await _nodes(session, options.get("nodelist", "")),
        states=_states(states) if states and not everything else (),
    )
    by_user = "user" in options or "me" in options
    if (states is not None and not everything and not wanted.states) or (by_user and not wanted.uids):
        return
    if options.get("jobs") == "" and not chosen.refs and "" in session.arguments:
        return  # `squeue -j "$unset"` must not list everybody's jobs
    request = GetJobs(wanted, finished=everything, steps=of_steps, forecast="start" in options)
    async for page in paging.pages(session, request):
        missed = not page.jobs and chosen.is_single and not of_steps
        if missed and not await job_facts.is_known(session, chosen.refs[0]):
            raise RequestError(ErrorCode.INVALID_JOB, "no such job")
        yield Jobs(_sift(page.jobs, options), page.steps)


def _sift(jobs: list[Job], options: Options) -> list[Job]:
    for option, text_of in _TEXT_FILTERS.items():
        if option in options and not ("steps" in options and option in ("account", "name")):
            texts = set(items(options[option].lower()))
            jobs = [job for job in jobs if text_of(job).lower() in texts]
    if "licenses" in options:
        names = set(items(options["licenses"]))
        jobs = [job for job in jobs if not names.isdisjoint(licenses.parse(job.spec.licenses))]
    return jobs


def _states(text: str) -> tuple[JobState, ...]:
    names = []
    for item in items(text):
        name = selection.state_name(item)
        if name is None:
            raise CommandError(
                f"squeue: error: Invalid job state specified: {item}\n"
                f"squeue: error: Valid job states include: {','.join(job_facts.STATE_CODES)}\n"
            )
        names.append(name)
    return selection.known_states(names)


async def _uids(session: Session, options: Options) -> tuple[int, ...]:
    if "me" in options:
        return (session.identity.uid,)
    uids = []
    for name in items(options.get("user", "")):
        uid = await session.user_id(name)
        if uid is None:
            session.err(f"squeue: error: Invalid user: {name}\n\n")
        else:
            uids.append(uid)
    return tuple(uids)


async def _nodes(session: Session, text: str) -> tuple[str, ...]:
    if not text:
        return ()
    try:
        names = [session.host if name == "localhost" else name for name in hostlist.expand(text)]
    except ValueError:
        names = [text]
    known = {node.name for node in (await session.call(GetCluster())).nodes}
    for name in names:
        if name not in known:
            raise CommandError(f"squeue: error: Invalid node name {name}")
    return tuple(names)


def _format(session: Session, options: Options, formats: Formats[Row], default: str) -> Format[Row]:
    if "format" in options:
        return formats.lettered(options["format"])
    if "Format" in options:
        return formats.named(options["Format"])
    if "long" not in options and "start" not in options:
        if text := session.environment.get("SQUEUE_FORMAT"):
            return formats.lettered(text)
        if text := session.environment.get("SQUEUE_FORMAT2"):
            return formats.named(text)
    return formats.lettered(default)


def _keys(formats: Formats[Row], specification: str) -> list[Key[Row]]:
    keys = []
    for signs, letter in sort_keys(specification):
        field = formats.fields.get(f"%{letter}")
        if field is None:
            raise CommandError(f"squeue: error: Invalid sort specification: {letter}")
        keys.append(key_of(field, signs))
    return keys


def _tie_break(*, newest_first: bool) -> Key[Job]:
    """The order that Slurm leaves rows in when the sort keys do not tell them apart."""
    sign = -1 if newest_first else 1

    def order(job: Job, view: View) -> int:
        """The latest start, and then the id, in one number: pairs take much longer to sort."""
        began = job_facts.start(job, view)
        return sign * job.id - (began << 64) if began else -sign * job.id

    return Key(order)


def _rows(jobs: list[Job], options: Options, view: View) -> list[Job]:
    if "priority" in options:
        jobs = [
            replace(job, spec=replace(job.spec, partition=name, partitions=()))
            for job in jobs
            for name in job.partitions
            if name in items(options.get("partition", name))
        ]
    if "array" in options:
        view.picked_arrays.update(job.family for job in jobs)
        jobs = [task for job in jobs for task in _tasks(job)]
    return jobs


def _fold(waiting: list[Job], view: View) -> list[Job]:
    """Tasks with records of their own rejoin their array's line if they wait for the same reason."""
    groups = {job.family: job for job in waiting if job_facts.is_group(job, view)}
    joining: dict[int, list[Job]] = {}
    for job in waiting:
        group = groups.get(job.family, job)
        if group is not job and (job.reason, job.partitions) == (group.reason, group.partitions):
            joining.setdefault(job.family, []).append(job)
    for family, tasks in joining.items():
        members = (indexes.members(job.array_tasks) for job in (groups[family], *tasks))
        groups[family].array_tasks = indexes.collect(chain(*members))
    joined = {job.id for tasks in joining.values() for job in tasks}
    return [job for job in waiting if job.id not in joined]


def _tasks(job: Job) -> Iterator[Job]:
    if job.task_count == 1:
        yield job
    else:
        yield from (replace(job, array_tasks=indexes.single(i)) for i in indexes.members(job.array_tasks))
