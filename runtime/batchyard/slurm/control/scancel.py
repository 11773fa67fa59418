"""scancel."""

import signal
from typing import Literal

from msgspec.structs import replace

from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef, JobState
from batchyard.model.limits import MAX_SCRIPT_BYTES
from batchyard.model.step import BATCH_STEP, EXTERN_STEP, step_name
from batchyard.slurm.control.confirmation import Dialogue, Target
from batchyard.slurm.control.words import job_list
from batchyard.slurm.errors import error_text
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import values
from batchyard.slurm.submit.resources import host_file_names
from batchyard.transport.requests import Cancel, CancelStep, Failure, GetJobs, Signal

OPTIONS = OptionTable(
    "scancel",
    "scancel [OPTION...] [JOB[_TASK][.STEP]...]",
    [
        Option("account", "A", "NAME", "Only this account's jobs.", variables=("SCANCEL_ACCOUNT",)),
        Option("batch", "b", help="Signal the batch shell alone.", variables=("SCANCEL_BATCH",)),
        CLUSTERS,
        Option("ctld", help="Signals always go through the dispatcher.", variables=("SCANCEL_CTLD",)),
        Option(
            "full", "f", help="Signal the script, its children and the steps.", variables=("SCANCEL_FULL",)
        ),
        Option("hurry", "H", help="Skip staging out burst buffers.", support="hint"),
        Option(
            "interactive",
            "i",
            help="Ask about each job first. The end of the input spares the rest.",
            variables=("SCANCEL_INTERACTIVE",),
        ),
        Option("me", help="Only your own jobs."),
        Option(
            "name",
            "n",
            "NAME",
            "Only jobs with this name.",
            aliases=("jobname",),
            variables=("SCANCEL_NAME",),
        ),
        Option(
            "nodelist", "w", "NODES", "Only jobs on these nodes: a host list, or a file's path with a `/`."
        ),
        Option("partition", "p", "NAME", "Only jobs in this partition.", variables=("SCANCEL_PARTITION",)),
        Option("qos", "q", "NAME", "Only jobs with this QOS.", variables=("SCANCEL_QOS",)),
        Option("quiet", "Q", help="Say nothing about jobs that have ended."),
        Option("reservation", "R", "NAME", "Only jobs in this reservation."),
        Option("sibling", "", "CLUSTER", "there are no federations", support="refused"),
        Option("signal", "s", "SIGNAL", "Send this signal, by name or number, instead of cancelling."),
        Option("state", "t", "STATE", "Only `PENDING` or `RUNNING` jobs.", variables=("SCANCEL_STATE",)),
        Option("user", "u", "USER", "Only this user's jobs.", variables=("SCANCEL_USER",)),
        Option(
            "verbose", "v", help="Say what is done, and report unknown jobs.", variables=("SCANCEL_VERBOSE",)
        ),
        Option("wckey", "", "KEY", "Only jobs with this key.", variables=("SCANCEL_WCKEY",)),
        *standard_options(),
    ],
)

_FILTERS = {"account", "me", "name", "nodelist", "partition", "qos", "reservation", "state", "user", "wckey"}
_STATES = {
    "PD": JobState.PENDING, "R": JobState.RUNNING, "CF": JobState.CONFIGURING, "CG": JobState.COMPLETING,
    "CD": JobState.COMPLETED, "CA": JobState.CANCELLED, "F": JobState.FAILED, "TO": JobState.TIMEOUT,
    "S": JobState.SUSPENDED,
}  # fmt: skip
_GONE = (ErrorCode.INVALID_JOB, ErrorCode.INVALID_STEP, ErrorCode.JOB_FINISHED)
# Slurm exits with the low byte of its error number.
_EXIT_CODES = {ErrorCode.ACCESS_DENIED: 210, ErrorCode.INVALID_STEP: 225}


async def run(session: Session) -> int:
    parsed = await OPTIONS.read(session)
    if parsed is None:
        return 0
    options, targets = dict(parsed[0]), [_target(word) for word in job_list(parsed[1])]
    if "verbose" in options and "quiet" in options:
        raise _error("Options --verbose and --quiet are mutually exclusive")
    number = _signal(options)
    if not targets and not options.keys() & _FILTERS:
        raise _error("No job identification provided")
    selection = await _selection(session, options)
    if selection is None:
        return 0
    code = 0
    if "interactive" in options:
        targets, code = await _confirmed(session, options, selection, targets)
        if not targets:
            return code
    if "verbose" in options:
        for ref, step in targets:
            subject = f"job {ref}" if step is None else f"step {ref}.{step_name(step)}"
            session.err(f"scancel: {f'Signal {number} to' if number else 'Terminating'} {subject}\n")

    refs = tuple(ref for ref, step in targets if step is None)
    if refs or not targets:
        for failure in await _act_on_jobs(session, options, replace(selection, refs=refs), number):
            code = max(code, _report(session, options, "job id", failure))
    for ref, step in targets:
        if step is not None:
            for failure in await _act_on_step(
                session, options, replace(selection, refs=(ref,)), step, number
            ):
                code = max(code, _report(session, options, "job step id", failure))
    return code


def _error(problem: str) -> CommandError:
    return CommandError(f"scancel: error: {problem}")


def _target(word: str) -> Target:
    job, dot, step = word.partition(".")
    try:
        ref = JobRef.parse(job)
        values.positive(str(ref.id))
        named = {"batch": BATCH_STEP, "extern": EXTERN_STEP}
        return ref, (named.get(step) or values.number(step)) if dot else None
    except ValueError:
        raise _error(f"Invalid job id {word}") from None


def _signal(options: dict[str, str]) -> int | None:
    try:
        return values.signal_number(options["signal"]) if "signal" in options else None
    except ValueError:
        raise CommandError(f"Unknown job signal: {options['signal']}") from None


async def _selection(session: Session, options: dict[str, str]) -> JobFilter | None:
    """None where no job can match. An empty value must never widen the selection."""

    def given(name: str) -> tuple[str, ...]:
        try:
            return (values.text(options[name]),) if name in options else ()
        except ValueError as error:
            raise _error(f"Invalid --{name}: {error}") from None

    uids: tuple[int, ...] = (session.identity.uid,) if "me" in options else ()
    for user in given("user"):
        uid = await session.user_id(user) if user else None
        if uid is None:
            raise _error(f"Invalid user name: {user}")
        uids = (uid,)
    states: tuple[JobState, ...] = ()
    for name in given("state"):
        state = _STATES.get(name.upper(), name.upper())
        if state not in JobState.__members__:
            raise CommandError(
                f"Invalid job state specified: {name}\nValid job states are PENDING, RUNNING, and SUSPENDED"
            )
        states = (JobState(state),)
    nodes = await _nodes(session, options["nodelist"]) if "nodelist" in options else ()
    return JobFilter(
        uids=uids,
        names=given("name"),
        partitions=given("partition"),
        accounts=given("account"),
        wckeys=given("wckey"),
        reservations=given("reservation"),
        nodes=nodes,
        states=states,
    )


async def _nodes(session: Session, text: str) -> tuple[str, ...]:
    try:
        if "/" in text:
            text = host_file_names(await session.read_file(text, MAX_SCRIPT_BYTES))
        nodes = tuple(map(values.text, hostlist.expand(text)))
    except (OSError, ValueError) as error:
        raise _error(f"Invalid --nodelist: {error}") from None
    if not nodes:
        raise _error("Invalid --nodelist: it is empty")
    return nodes


async def _confirmed(
    session: Session, options: dict[str, str], selection: JobFilter, targets: list[Target]
) -> tuple[list[Target], int]:
    """Those that the user agrees to, and the exit code so far."""
    dialogue, agreed, code = Dialogue(session), [], 0
    if not targets:
        return await dialogue.confirmed(await _matching(session, options, selection), None), 0
    for ref, step in dict.fromkeys(targets):
        jobs = await _matching(session, options, replace(selection, refs=(ref,)))
        if not jobs and not options.keys() & {*_FILTERS, "quiet"}:
            text = error_text(RequestError(ErrorCode.INVALID_JOB, ""))
            session.err(f"scancel: error: Kill job error on job id {ref}: {text}\n")
            code = 1
        agreed += await dialogue.confirmed(jobs, step)
    return agreed, code


async def _matching(session: Session, options: dict[str, str], selection: JobFilter) -> list[Job]:
    jobs = (await session.call(GetJobs(selection))).jobs
    qos = options.get("qos")
    return [job for job in jobs if qos is None or qos.lower() == (job.spec.qos or "normal").lower()]


async def _act_on_jobs(
    session: Session, options: dict[str, str], selection: JobFilter, number: int | None
) -> tuple[Failure, ...]:
    named = bool(selection.refs)
    if "qos" in options:
        selection = JobFilter(tuple(job.ref for job in await _matching(session, options, selection)))
        if not selection.refs:
            return ()
    target: Literal["all", "batch", "steps"] = (
        "all" if "full" in options else "batch" if "batch" in options else "steps"
    )
    number = number or signal.SIGKILL
    if number == signal.SIGKILL and target != "batch":
        failures = (await session.call(Cancel(selection))).failures
    else:
        failures = (await session.call(Signal(selection, int(number), target))).failures
    if number == signal.SIGKILL and target == "batch" and selection.states in ((), (JobState.PENDING,)):
        # A waiting job has no shell to kill, so it is cancelled.
        await session.call(Cancel(replace(selection, states=(JobState.PENDING,))))
        failures = tuple(failure for failure in failures if failure.code != ErrorCode.JOB_PENDING)
    passed_over = (*_GONE, ErrorCode.ACCESS_DENIED, ErrorCode.JOB_PENDING)
    return tuple(failure for failure in failures if named or failure.code not in passed_over)


async def _act_on_step(
    session: Session, options: dict[str, str], selection: JobFilter, step: int, number: int | None
) -> tuple[Failure, ...]:
    (ref,) = selection.refs
    try:
        if options.keys() & _FILTERS and not await _matching(session, options, selection):
            return ()
        if number in (None, signal.SIGKILL):
            await session.call(CancelStep(ref, step, at_once=True))
            return ()
        return (await session.call(Signal(JobFilter((ref,)), number or 0, step))).failures
    except RequestError as error:
        return (Failure(error.code, error.detail, str(ref)),)


def _report(session: Session, options: dict[str, str], kind: str, failure: Failure) -> int:
    """Cancelling what has already gone is no error."""
    harmless = failure.code in _GONE and (
        "quiet" in options or ("signal" not in options and failure.code != ErrorCode.INVALID_STEP)
    )
    code = failure.code
    if code == ErrorCode.JOB_FINISHED and "signal" in options:
        code = ErrorCode.INVALID_JOB
    if not harmless or "verbose" in options:
        text = error_text(RequestError(code, failure.detail))
        session.err(f"scancel: error: Kill job error on {kind} {failure.subject}: {text}\n")
    return 0 if harmless else _EXIT_CODES.get(code, 1)
