"""sprio: what pending jobs' priorities are made of."""

from batchyard.model.factors import JobPriority, Priorities
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef
from batchyard.model.policy import Weights, unit_weights
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.reports import paging
from batchyard.slurm.reports.formats import Formats
from batchyard.slurm.reports.selection import items, job_items
from batchyard.slurm.reports.sorting import Key, SortedTable, key_of, sort_keys
from batchyard.slurm.reports.table import Field, Getter, emit, fixed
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
_JOB_ID: Field[JobPriority] = Field("JOBID", fixed("Weights"))
"""Those of jobs are filled in from their row's `ids`."""
_NO_JOB = JobPriority([], "", "", 0, 0, None)


def _fields(weights: Weights, *, of_weights: bool) -> dict[str, Field[JobPriority]]:
    def field(header: str, get: Getter[JobPriority], weight: str | int = "") -> Field[JobPriority]:
        return Field(header, fixed(weight) if of_weights else get)

    def tres(row: JobPriority, *, weighted: bool) -> str:
        parts = row.factors.tres.items() if row.factors else ()
        return ",".join(
            f"{n}={part * by_tres[n]:.0f}" if weighted else f"{n}={part:.2f}" for n, part in parts
        )

    by_tres = unit_weights(weights.tres)
    tres_weights = ",".join(f"{name}={weight}" for name, weight in weights.tres.items()) or "(null)"
    fields = {
        "%i": _JOB_ID,
        "%r": field("PARTITION", lambda r, v: r.partition),
        "%u": field("USER", lambda r, v: r.user),
        "%c": Field("CLUSTER", lambda r, v: v.cluster),
        "%Y": field("PRIORITY", lambda r, v: r.priority),
        "%y": field("PRIORITY", lambda r, v: f"{r.priority / _SCALE:.14f}"),
        "%S": field("SITE", fixed(0), 1),
        "%N": field("NICE", lambda r, v: r.nice),
        "%t": field("TRES", lambda r, v: tres(r, weighted=False), tres_weights),
        "%T": field("TRES", lambda r, v: tres(r, weighted=True), tres_weights),
    }

    def add(letter: str, header: str, name: str) -> None:
        weight = getattr(weights, name)
        fields[f"%{letter}"] = field(header, lambda r, v: f"{getattr(r.factors, name, 0):.7f}", weight)
        fields[f"%{letter.upper()}"] = field(
            header, lambda r, v: round(getattr(r.factors, name, 0) * weight), weight
        )

    for letter, (header, name) in _FACTORS.items():
        add(letter, header, name)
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
    pages = paging.pages(session, GetPriorities(wanted, jobs="weights" not in options))
    found = await anext(pages)
    if found.weights is None:
        raise CommandError(
            "You are not running a supported priority plugin\n(priority/basic).\n"
            "Jobs go in the order of their submission, since the manifest sets no `priority.weights`."
        )
    complaint = "sprio: error: Invalid job format specification"
    fields = _fields(found.weights, of_weights="weights" in options)
    formats = Formats("sprio", fields, bad_letter=complaint, bad_name=complaint, everything="")
    layout = formats.lettered(options.get("format") or _default_format(found.weights, options))
    view = View(session.environment, await session.cluster_name())
    keys = [
        key_of(field, signs)
        for signs, letter in sort_keys(options.get("sort", ""))
        if (field := formats.fields.get(f"%{letter}"))
    ]
    rows = SortedTable(layout.table, [Key(_JOB_ID.get), *keys], view)
    if "weights" in options:
        rows.add([_NO_JOB])
    page: Priorities | None = found
    while page:
        rows.add_repeated(page.jobs, _JOB_ID.get, [row.ids for row in page.jobs])
        page = await anext(pages, None)
    if not rows.length and (wanted.refs or wanted.uids):
        session.out("Unable to find jobs matching user/id(s) specified\n")
        return 0
    session.err(layout.complaints)
    await emit(session, rows.lines(header="noheader" not in options))
    return 0
