"""What squeue and sinfo do alike around their tables."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping

from batchyard.model.errors import RequestError
from batchyard.slurm.errors import error_text
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.reports import values
from batchyard.slurm.reports.documents import Document, dump
from batchyard.slurm.reports.table import LONG_WITH_FORMAT
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session

Options = Mapping[str, str]


def shared_options(prefix: str) -> list[Option]:
    """`prefix` begins the names of the command's variables."""
    return [
        Option("noheader", "h", help="Leave out the header."),
        Option("iterate", "i", "SECONDS", "Report again and again, this far apart."),
        Option("sort", "S", "KEYS", "Format letters, with - for descending.", variables=(f"{prefix}_SORT",)),
        Option("noconvert", help="Keep sizes in MiB."),
        Option("json", help="Print JSON instead of a table."),
        Option("yaml", help="Print YAML instead of a table."),
        CLUSTERS,
        Option("all", "a", help="No partition is hidden.", support="hint"),
        Option("hide", help="No partition is hidden.", support="hint"),
        Option("local", help="There are no federations.", support="hint"),
        Option("federation", help="There are no federations.", support="hint"),
        Option("verbose", "v", help="There is no debugging output.", support="hint"),
        *standard_options(),
    ]


async def run_listing(
    session: Session,
    table: OptionTable,
    report: Callable[[Session, Options, list[str], View], Awaitable[None]],
    *,
    failure: str,
) -> int:
    """`failure` begins the line for a request that failed. Clients look for it at the very start."""
    try:
        parsed = await table.read(session)
        if parsed is None:
            return 0
        options = dict(parsed[0])
        if "long" in options and "format" in options:
            raise CommandError(LONG_WITH_FORMAT.format(table.command))
        pause = options.get("iterate")
        if pause is not None and not (pause.isdecimal() and len(pause) < 10 and int(pause)):
            raise CommandError(f"{table.command}: error: invalid entry for --iterate={pause}")
        cluster = await session.cluster_name()
        while True:
            view = View(session.environment, cluster, values.UNCONVERTED if "noconvert" in options else None)
            await report(session, options, parsed[1], view)
            if pause is None:
                return 0
            await session.say("", "\n")
            await asyncio.sleep(int(pause))
    except RequestError as error:
        raise CommandError(f"{failure}: {error_text(error)}") from None


async def print_documents(session: Session, kind: str, entries: Iterable[Document], options: Options) -> None:
    await dump(session, kind, entries, as_yaml="yaml" in options, once="iterate" not in options)


def preamble(options: Options, view: View) -> str:
    """What stands above the header."""
    if "noheader" in options:
        return ""
    dated = "long" in options or "iterate" in options
    date = view.clock.local(view.now).strftime("%a %b %d %H:%M:%S %Y\n") if dated else ""
    return date + (f"CLUSTER: {view.cluster}\n" if options.get("clusters") else "")
