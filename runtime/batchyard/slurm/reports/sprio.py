"""sprio: what pending jobs' priorities are made of."""

from collections.abc import Callable

from batchyard.model.factors import Factors, JobPriority
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef
from batchyard.model.policy import Weights, unit_weights
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.reports import paging
from batchyard.slurm.reports.formats import Formats
from batchyard.slurm.reports.selection import items, job_items
from batchyard.slurm.reports.table import Field, emit, sort_by, sort_keys
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetPriorities

OPTIONS = OptionTable(
    "sprio",
    "sprio [OPTIONS]",
    [
        CLUSTERS,
        Option("federation", help="there are no federations", support="refused"),
        Option("format", "o", "FORMAT", "The columns, as `%[.][WIDTH]LETTER`.", variables=("SPRIO_FORMAT",)),
        Option("jobs", "j", "IDS", "Only these jobs.", optional=True, aliases=("job",)),
        Option("local", help="Only this cluster, which is all that there is."),
        Option("long", "l", help="All the factors."),
        Option("noheader", "h", help="Leave out the header."),
        Option("norm", "n", help="The factors from 0 to 1, without their weights."),
        Option("partition", "p", "NAMES", "Only these partitions."),
        Option("sibling", help="there are no federations", support="refused"),
        Option("sort", "S", "LETTERS", "The order; `-` before a letter reverses it."),
        Option("user", "u", "USERS", "Only these users' jobs.", aliases=("users",)),
        Option("verbose", "v", help="There is no debugging output.", support="hint"),
        Option("weights", "w", help="The weights, in place of jobs."),
        *standard_options(),
    ],
)
_FACTORS = {
    "a": ("AGE", "age"),
    "b": ("ASSOC", "association"),
    "f": ("FAIRSHARE", "fair_share"),
    "j": ("JOBSIZE", "job_size"),
    "p": ("PARTITION", "partition"),
    "q": ("QOS", "qos"),
}
_SCALE = 2**32 - 1

_Row = JobPriority | None
"""None is the row of weights."""


def _fields(weights: Weights) -> dict[str, Field[_Row]]:
    def field(
        header: str, get: Callable[[JobPriority], str | int], of_weights: str | int = ""
    ) -> Field[_Row]:
        return Field(header, lambda row, view: get(row) if row else of_weights)

    def factor(name: str) -> Callable[[JobPriority], float]:
        return lambda row: getattr(row.factors or Factors(), name)

    def tres(row: JobPriority, *, weighted: bool) -> str:
        parts = row.factors.tres.items() if row.factors else ()
        return ",".join(
            f"{n}={part * by_tres[n]:.0f}" if weighted else f"{n}={part:.2f}" for n, part in parts
        )

    by_tres = unit_weights(weights.tres)
    tres_weights = ",".join(f"{name}={weight}" for name, weight in weights.tres.items()) or "(null)"
    fields = {
        "%i": field("JOBID", lambda row: row.job, "Weights"),
        "%r": field("PARTITION", lambda row: row.partition),
        "%u": field("USER", lambda row: row.user),
        "%c": Field("CLUSTER", lambda row, view: view.cluster),
        "%Y": field("PRIORITY", lambda row: row.priority),
        "%y": field("PRIORITY", lambda row: f"{row.priority / _SCALE:.14f}"),
        "%S": field("SITE", lambda row: 0, 1),
        "%N": field("NICE", lambda row: row.nice),
        "%t": field("TRES", lambda row: tres(row, weighted=False), tres_weights),
        "%T": field("TRES", lambda row: tres(row, weighted=True), tres_weights),
    }

    def add(letter: str, header: str, get: Callable[[JobPriority], float], weight: int) -> None:
        fields[f"%{letter}"] = field(header, lambda row: f"{get(row):.7f}", weight)
        fields[f"%{letter.upper()}"] = field(header, lambda row: round(get(row) * weight), weight)

    for letter, (header, name) in _FACTORS.items():
        add(letter, header, factor(name), getattr(weights, name))
    return fields


def _default_format(weights: Weights, options: dict[str, str]) -> str:
    long, norm = "long" in options, "norm" in options
    letters = [letter for letter, (_, name) in _FACTORS.items() if long or getattr(weights, name)]
    columns = ["%.15i %9r", *["%.8u"] * (long or "user" in options)]
    if norm:
        columns += ["%10y", *(f"%10{letter}" for letter in letters), *["%20t"] * bool(long or weights.tres)]
    else:
        columns += ["%.10Y %.10S", *(f"%.10{letter.upper()}" for letter in letters)]
        columns += ["%.11N"] * long + ["%.20T"] * bool(long or weights.tres)
    return " ".join(columns)


async def _filter(session: Session, options: dict[str, str], operands: list[str]) -> JobFilter:
    try:
        refs = tuple(map(JobRef.parse, job_items(",".join([options.get("jobs", ""), *operands]))))
    except ValueError as error:
        raise CommandError(f"sprio: error: Invalid job id: {error}") from None
    uids = []
    for name in items(options.get("user", "")):
        if (uid := await session.user_id(name)) is None:
            raise CommandError(f"sprio: error: Invalid user: {name}")
        uids.append(uid)
    return JobFilter(refs, tuple(uids), partitions=tuple(items(options.get("partition", ""))))


async def run(session: Session) -> int:
    parsed = await OPTIONS.read(session)
    if parsed is None:
        return 0
    options, operands = dict(parsed[0]), parsed[1]
    if operands and "jobs" not in options:
        raise CommandError(f"sprio: error: Unrecognized option: {operands[0]}")
    wanted = await _filter(session, options, operands)
    found = await paging.priorities(session, GetPriorities(wanted, jobs="weights" not in options))
    if found.weights is None:
        raise CommandError(
            "You are not running a supported priority plugin\n(priority/basic).\n"
            "Jobs go in the order of their submission, since the manifest sets no `priority.weights`."
        )
    if not found.jobs and (wanted.refs or wanted.uids) and "weights" not in options:
        session.out("Unable to find jobs matching user/id(s) specified\n")
        return 0
    complaint = "sprio: error: Invalid job format specification"
    formats = Formats(
        "sprio", _fields(found.weights), bad_letter=complaint, bad_name=complaint, everything=""
    )
    layout = formats.lettered(options.get("format") or _default_format(found.weights, options))
    view = View(session.environment, await session.cluster_name())
    rows: list[_Row] = [None] if "weights" in options else [*sorted(found.jobs, key=lambda row: row.job)]
    for signs, letter in sort_keys(options.get("sort", "")):
        if field := formats.fields.get(f"%{letter}"):
            rows = sort_by(rows, field, view, descending="-" in signs)
    session.err(layout.complaints)
    await emit(session, layout.table.lines(rows, view, header="noheader" not in options))
    return 0
