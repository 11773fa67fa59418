"""sshare: each association's share, usage and fair-share factor."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from batchyard.model import fair_tree, tres
from batchyard.model.accounts import PARENT_SHARES, Association, Directory, Payer, Roster
from batchyard.model.factors import Shares
from batchyard.model.fair_tree import Standing
from batchyard.model.lineage import lineage
from batchyard.model.qos import WALL, Consumption
from batchyard.model.usage import ROOT
from batchyard.slurm.accounting.layout import Column, Layout
from batchyard.slurm.options import CLUSTERS, Option, OptionTable, standard_options
from batchyard.slurm.reports.selection import all_items
from batchyard.slurm.reports.table import emit
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetShares

OPTIONS = OptionTable(
    "sshare",
    "sshare [OPTIONS]",
    [
        Option("accounts", "A", "NAMES", "Only these accounts."),
        Option("all", "a", help="All users, not only you."),
        CLUSTERS,
        Option("format", "o", "FIELDS", "The columns, each as `NAME[%WIDTH]`."),
        Option("helpformat", "e", help="List the fields."),
        Option("long", "l", help="More columns."),
        Option("noheader", "n", help="Leave out the header.", aliases=("noheaders",)),
        Option("parsable", "p", help="End each field with |."),
        Option("parsable2", "P", help="Separate fields with |."),
        Option("partition", "m", help="Add each association's partition."),
        Option("users", "u", "NAMES", "These users, not you."),
        Option("Users", "U", help="Leave out the accounts' own rows."),
        Option("verbose", "v", help="There is no debugging output.", support="hint"),
        *standard_options(help_short="h"),
    ],
)
_ALWAYS = ("cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages")


@dataclass(slots=True)
class _Line:
    standing: Standing
    cluster: str
    resources: Sequence[str]
    """The cluster's own, which are listed even if unused."""
    indent: int
    whole_usage: float
    used: Mapping[str, float]
    committed: Mapping[str, float]

    @property
    def is_root(self) -> bool:
        return self.standing.row.account == ROOT and not self.standing.row.user


def _below_root(get: Callable[[_Line], object]) -> Callable[[_Line], object]:
    return lambda line: "" if line.is_root else get(line)


def _minutes(line: _Line, seconds: Mapping[str, float]) -> str:
    names = (*_ALWAYS, *sorted({*line.resources, *seconds} - {*_ALWAYS, WALL}))
    return ",".join(f"{name}={int(seconds.get(name, 0) / 60)}" for name in names)


def _budget(line: _Line) -> str:
    return ",".join(f"{name}={most}" for name, most in sorted(line.standing.row.limits.grp_tres_mins.items()))


def _shares(line: _Line) -> object:
    return "parent" if line.standing.row.shares == PARENT_SHARES else line.standing.row.shares


def _level(line: _Line) -> str:
    return "" if line.standing.row.shares == PARENT_SHARES else f"{line.standing.level:f}"


_COLUMNS: dict[str, Column[_Line]] = {
    "A|ccount": Column("Account", -20, lambda line: " " * line.indent + line.standing.row.account),
    "C|luster": Column("Cluster", 10, lambda line: line.cluster),
    "E|ffectvUsage": Column("EffectvUsage", 13, lambda line: f"{line.standing.effective_usage:f}"),
    "F|airShare": Column(
        "FairShare", 10, lambda line: f"{line.standing.factor:f}" * bool(line.standing.row.user)
    ),
    "G|rpTRESMins": Column("GrpTRESMins", 30, _budget),
    "GrpTRESR|aw": Column("GrpTRESRaw", 30, lambda line: _minutes(line, line.used)),
    "I|D": Column("ID", 6, lambda line: line.standing.row.id, whole=True),
    "L|evelFS": Column("LevelFS", 10, _below_root(_level)),
    "N|ormShares": Column("NormShares", 11, lambda line: f"{line.standing.shares:f}"),
    "NormU|sage": Column(
        "NormUsage", 11, _below_root(lambda line: f"{line.standing.usage / (line.whole_usage or 1):f}")
    ),
    "P|artition": Column("Partition", 12, lambda line: line.standing.row.partition),
    "R|awShares": Column("RawShares", 10, _below_root(_shares), whole=True),
    "RawU|sage": Column("RawUsage", 11, lambda line: int(line.standing.usage), whole=True),
    "T|RESRunMins": Column("TRESRunMins", 30, lambda line: _minutes(line, line.committed)),
    "U|ser": Column("User", 10, lambda line: line.standing.row.user),
}
_BRIEF = "Account,User,{}RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
_LONG = _BRIEF.replace("Effectv", "NormUsage,Effectv") + ",LevelFS,GrpTRESMins,TRESRunMins"


async def run(session: Session) -> int:
    parsed = await OPTIONS.read(session)
    if parsed is None:
        return 0
    found, options = parsed[0], dict(parsed[0])
    if "helpformat" in options:
        names = [f"{column.header:<17}" for column in _COLUMNS.values()]
        session.out("".join(" ".join(names[at : at + 4]) + "\n" for at in range(0, len(names), 4)))
        return 0

    listed = partial(all_items, found)
    layout = Layout("sshare", found)
    default = (_LONG if "long" in options else _BRIEF).format("Partition," * ("partition" in options))
    try:
        columns = layout.columns(_COLUMNS, listed("format") or default.split(","))
    except CommandError as error:
        field = error.text.removeprefix("Unknown field ")
        raise (
            CommandError(f'sshare: error: Invalid field requested: "{field[1:-1]}"')
            if field != error.text
            else error
        ) from None
    users = set(listed("users") or [session.identity.user])
    accounts = {name.lower() for name in listed("accounts")}
    resources = tres.declared(await session.cluster_spec())
    lines = [
        line
        for line in _lines(await session.call(GetShares()), await session.cluster_name(), resources)
        if (not accounts or line.standing.row.account in accounts)
        and (
            "all" in options or line.standing.row.user in users or "-1" in users
            if line.standing.row.user
            else "Users" not in options
        )
    ]
    _indent(lines)
    await emit(session, layout.lines(columns, lines))
    return 0


def _lines(shares: Shares, cluster: str, resources: Sequence[str]) -> list[_Line]:
    usage = {each.payer: each.seconds.get("billing", 0.0) for each in shares.used}
    standings = fair_tree.rank(shares.associations, usage)
    directory = Directory(Roster(shares.associations))
    used, committed = _summed(directory, shares.used), _summed(directory, shares.committed)
    whole = standings[ROOT, "", ""].usage
    return [
        _Line(standing, cluster, resources, 0, whole, used.get(payer, {}), committed.get(payer, {}))
        for payer, standing in standings.items()
    ]


def _summed(directory: Directory, amounts: Iterable[Consumption]) -> dict[Payer, Counter[str]]:
    sums: dict[Payer, Counter[str]] = {}
    for each in amounts:
        for row in lineage(directory, Association(0, each.account, each.user, partition=each.partition)):
            sums.setdefault(row.payer, Counter()).update(each.seconds)
    return sums


def _indent(lines: list[_Line]) -> None:
    """One deeper than the account above it, if that is shown."""
    depths: dict[str, int] = {}
    for line in lines:
        row = line.standing.row
        line.indent = depths.get(row.account if row.user else row.parent, -1) + 1
        if not row.user:
            depths[row.account] = line.indent
