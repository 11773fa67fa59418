"""scontrol: its options and keywords, and the verbs that need little code."""

from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_SCRIPT_BYTES
from batchyard.slurm.control import jobs, reservations
from batchyard.slurm.control.update import update
from batchyard.slurm.control.words import keyword
from batchyard.slurm.errors import error_text
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.reports.show import show
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit.resources import host_file_names
from batchyard.transport.requests import GetCluster, Reconfigure

OPTIONS = OptionTable(
    "scontrol",
    "scontrol [OPTION...] COMMAND [ARGUMENT...]",
    [
        Option("all", "a", help="Show hidden partitions too; none is hidden."),
        CLUSTERS,
        Option("details", "d", help="Show more of each job.", aliases=("detail",)),
        Option("federation", help="there are no federations", support="refused"),
        Option("future", "F", help="Show nodes in the FUTURE state too; none is in it."),
        Option("hide", help="Leave out hidden partitions; none is hidden."),
        Option("json", help="Show as JSON."),
        Option("local", help="Only this cluster, which is all that there is."),
        Option("oneliner", "o", help="One line for each record."),
        Option("quiet", "Q", help="Do not list the jobs for which a command failed."),
        Option("sibling", help="there are no federations", support="refused"),
        Option("uid", "u", "USER", "a command acts as whoever runs it; use sudo", support="refused"),
        Option("verbose", "v", help="Log more.", support="hint"),
        *standard_options(help_short="h"),
    ],
)

# Each verb's least and most arguments, their form, and what it does.
VERBS: dict[str, tuple[int, int | None, str, str]] = {
    "he|lp": (0, 0, "", "Show this list."),
    "hold": (1, None, "JOBS", "Keep jobs from starting. `Name=NAME` selects by name."),
    "uhold": (1, None, "JOBS", "The same, but their owner may release them."),
    "rel|ease": (1, None, "JOBS", "Undo a hold."),
    "req|ueue": (1, None, "JOBS", "Stop batch jobs and queue them again."),
    "requeueh|old": (1, None, "JOBS", "The same, and hold them."),
    "top": (1, None, "JOBS", "Put pending jobs ahead of their owner's others. For administrators."),
    "su|spend": (1, None, "JOBS", "Stop running jobs' processes, and lend out their CPUs."),
    "res|ume": (1, None, "JOBS", "Let them go on, once their CPUs are free."),
    "cr|eate": (1, None, "reservation KEY=VALUE...", "Reserve nodes."),
    "del|ete": (1, 2, "ReservationName=NAME", "End a reservation that no job names."),
    "u|pdate": (
        1,
        None,
        "JobId=JOBS KEY=VALUE...",
        "Change jobs; or `NodeName=`, `PartitionName=` or `ReservationName=`.",
    ),
    "wa|it_job": (1, 1, "JOB", "Wait until a running job's nodes are ready."),
    "write": (2, 3, "batch_script JOB [FILE]", "Save a job's script; `-` prints it."),
    "sho|w": (
        1,
        None,
        "ENTITY [NAME]",
        "`job`, `step`, `node`, `partition`, `reservation`, `config`, `hostnames`, `hostlist`.",
    ),
    "rec|onfigure": (0, 0, "", "Read the manifest again."),
    "pin|g": (0, 0, "", "Say whether the dispatcher answers."),
    "vers|ion": (0, 0, "", "Show the version of Slurm that this command follows."),
}
REFUSED_VERBS = (
    "abort", "cancel_reboot", "co|mpleting", "errnumstr", "fsdampeningfactor",
    "l|istpids", "n|otify", "pid|info", "reb|oot", "schedloglevel", "setdebug", "setdebugflags",
    "shutdown", "takeover", "token",
)  # fmt: skip
_ARITY = {entry.replace("|", ""): (least, most) for entry, (least, most, _, _) in VERBS.items()}
_ENTITIES = {
    "c|onfiguration": "config", "hostn|ames": "hostnames", "hostl|ist": "hostlist",
    "hostlists|orted": "hostlistsorted", "j|obs": "job", "j|obid": "job", "l|icenses": "license",
    "n|odes": "node", "n|odename": "node", "p|artitions": "partition", "p|artitionname": "partition",
    "r|eservations": "reservation", "r|eservationname": "reservation", "st|eps": "step", "st|epid": "step",
    "t|opology": "topology",
}  # fmt: skip
REFUSED_ENTITIES = (
    "al|iases", "as|soc_mgr", "bb|stat", "bu|rstbuffer", "da|emons", "dw|stat", "fe|derations", "fr|ontend",
    "sl|urmd",
)  # fmt: skip


async def run(session: Session) -> int:
    parsed = await OPTIONS.read(session)
    if parsed is None:
        if OPTIONS.parse(session.arguments)[0][0][0] == "help":
            session.out(_verb_list())
        return 0
    options, words = dict(parsed[0]), parsed[1]
    if not words:
        raise CommandError("scontrol: error: there is no interactive mode; see `scontrol --help`")
    verb, arguments = keyword(words[0], [*VERBS, *REFUSED_VERBS]), words[1:]
    if verb is None:
        raise CommandError(f"invalid keyword: {words[0]}")
    if verb not in _ARITY:
        raise CommandError(f"scontrol: error: {verb} is not supported")
    least, most = _ARITY[verb]
    if len(arguments) < least or (most is not None and len(arguments) > most):
        raise CommandError(
            f"too {'few' if len(arguments) < least else 'many'} arguments for keyword:{words[0]}"
        )
    try:
        return await _perform(session, options, verb, arguments)
    except ValueError as error:
        raise CommandError(f"scontrol: error: invalid argument of {verb}: {error}") from None


def _verb_list() -> str:
    rows = ((f"{entry.replace('|', '')} {form}", text) for entry, (_, _, form, text) in VERBS.items())
    return "\nCommands:\n" + "".join(f"  {spelling:<32} {text}\n" for spelling, text in rows)


async def _perform(session: Session, options: dict[str, str], verb: str, arguments: list[str]) -> int:
    failures: list[str] = []
    match verb:
        case "show":
            return await _show(session, options, arguments)
        case "top":
            failures = await jobs.top(session, arguments)
        case "wait_job":
            return await jobs.wait_job(session, arguments[0])
        case "write":
            if not keyword(arguments[0], ["batch|_script"]):
                raise CommandError(f"scontrol: error: write {arguments[0]} is not supported")
            return await jobs.write_script(session, arguments[1], arguments[2] if arguments[2:] else None)
        case "ping":
            return await _ping(session)
        case "help" | "version":
            OPTIONS.answer(session, [(verb, "")])
            session.out(_verb_list() if verb == "help" else "")
        case "reconfigure":
            try:
                await session.call(Reconfigure())
            except RequestError as error:
                failures = [f"slurm_reconfigure error: {error_text(error)}"]
        case "suspend" | "resume":
            failures = await jobs.suspend_or_resume(session, verb, arguments)
        case "create":
            failures = await reservations.reserve(session, arguments, create=True)
        case "delete":
            failures = await reservations.delete(session, arguments)
        case "update":
            failures = await update(session, arguments)
        case _:
            failures = await jobs.hold_or_requeue(session, verb, arguments)
    if "quiet" not in options:
        session.err("".join(f"{line}\n" for line in failures))
    return 1 if failures else 0


async def _ping(session: Session) -> int:
    try:
        cluster = await session.call(GetCluster(nodes=False))
    except RequestError as error:
        if error.code != ErrorCode.UNREACHABLE:
            raise
        session.out(f"Slurmctld(primary) at {await session.cluster_name()} is DOWN\n")
        return 1
    host = session.host if cluster.address.host in ("127.0.0.1", "::1") else cluster.address.host
    session.out(f"Slurmctld(primary) at {host} is UP\n")
    return 0


async def _show(session: Session, options: dict[str, str], arguments: list[str]) -> int:
    word, equals, value = arguments[0].partition("=")
    names = [value] if equals else arguments[1:]
    entity = next((entity for entry, entity in _ENTITIES.items() if keyword(word, [entry])), None)
    if entity is None:
        if refused := keyword(word, REFUSED_ENTITIES):
            raise CommandError(f"scontrol: error: show {refused} is not supported")
        raise CommandError(f"invalid entity:{word} for keyword:show ")
    if len(arguments) > 2:
        raise CommandError("too many arguments for keyword:show")
    if entity.startswith("host"):
        session.out(await _host_list(session, entity, names))
        return 0
    one_line, details, json = (name in options for name in ("oneliner", "details", "json"))
    return await show(session, entity, names, one_line=one_line, details=details, json=json)


async def _host_list(session: Session, entity: str, names: list[str]) -> str:
    environment = session.environment
    if entity == "hostnames":
        text = names[0] if names else environment.get("SLURM_NODELIST", environment.get("SLURM_JOB_NODELIST"))
        if text is None:
            raise CommandError("scontrol: error: host list is empty")
        return "".join(f"{name}\n" for name in hostlist.expand(text))
    if not names:
        raise CommandError(f"too few arguments for keyword:show {entity}")
    text = names[0]
    if text.startswith("/"):
        try:
            text = host_file_names(await session.read_file(text, MAX_SCRIPT_BYTES))
        except OSError:
            raise CommandError(f"Can not open {text}") from None
    hosts = hostlist.expand(text)
    return (
        hostlist.compress(sorted(hosts, key=hostlist.sort_key) if entity == "hostlistsorted" else hosts)
        + "\n"
    )
