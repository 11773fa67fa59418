"""`sacctmgr list`."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from batchyard.model.accounts import PARENT_SHARES, Association, Directory, Payer, Selection, Tree, WCKey
from batchyard.model.lineage import effective, lineage
from batchyard.model.statements import Statement, StatementQuery
from batchyard.model.usage import ROOT
from batchyard.slurm.accounting import limit_words
from batchyard.slurm.accounting.layout import Column, Layout
from batchyard.slurm.accounting.terms import Terms
from batchyard.slurm.reports.table import emit
from batchyard.slurm.session import Session
from batchyard.transport.requests import GetStatements

REFUSED = {
    **limit_words.REFUSED,
    "admin|level": "the administrators are root and the dispatcher's own user",
    "coord|inators flags": "only administrators change accounts",
}
CONDITIONS = {
    "account": "n|ames acc|ounts acct|s par|ents d|escriptions o|rganizations c|lusters",
    "user": "n|ames u|sers acc|ounts acct|s w|ckeys defaulta|ccounts defaultw|ckeys part|itions c|lusters",
}
_TRES = dict(enumerate(("cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"), start=1))
_NOBODY = Association(0, "")


def selection(entity: str, terms: Terms) -> Selection:
    names = ("names",)
    return Selection(
        terms.list("accounts", "accts", *names * (entity == "account"), lower=True),
        terms.list("users", *names * (entity == "user")),
        terms.list("wckeys", *names * (entity == "wckey"), lower=True),
        terms.list("parents", lower=True),
        terms.list("descriptions", lower=True),
        terms.list("organizations", lower=True),
        terms.list("defaultaccounts", lower=True),
        terms.list("defaultwckeys", lower=True),
        terms.list("partitions", lower=True) or ("",) * ("partitions" in terms),
    )


def tres_ids(statement: Statement) -> dict[str, int]:
    """Unless they are slurmdbd's, those past 1001 go by what the statement's period had."""
    if statement.tres:
        return statement.tres
    ids = {name: id for id, name in _TRES.items()} | {"gres/gpu": 1001}
    others = sorted({name for charges in statement.charges for name in charges.tres}.difference(ids))
    return ids | {name: id for id, name in enumerate(others, start=1002)}


class _Listed:
    """One cluster's declarations, as far as they are asked for."""

    def __init__(self, entity: str, statement: Statement, terms: Terms) -> None:
        self.statement, self.terms, self.wanted = statement, terms, selection(entity, terms)
        self.directory = Directory(statement.roster)
        self.rows = [
            row for row in statement.roster.associations if "withdeleted" in terms or not row.deleted
        ]
        self.accounts = {row.account: row for row in self.rows if not row.user}
        self._settings: dict[Payer, Association] = {}

    def settings(self, row: Association) -> Association:
        """With what it inherits, unless that is to be left out."""
        if not row.id or "woplimits" in self.terms:
            return row if row.user or row.account != ROOT else effective([row])
        key = row.payer
        if key not in self._settings:
            inherited = effective(lineage(self.directory, row))
            self._settings[key] = (
                replace(inherited, qos=row.qos) if "withrawqoslevel" in self.terms else inherited
            )
        return self._settings[key]

    def associations(self) -> list["_Line"]:
        """Those that match, in the order of the tree."""
        wanted, terms, tree = self.wanted, self.terms, Tree(self.rows)
        accounts = tree.within(wanted.accounts) if "withsubaccounts" in terms else set(wanted.accounts)
        users, parents, ids = set(wanted.users), set(wanted.parents), set(terms.list("ids"))
        qos = set(terms.list("qoslevel", lower=True))
        members: dict[str, list[Association]] = {}
        for row in sorted(self.rows, key=lambda row: (row.user, bool(row.partition))):
            if (
                (not accounts or row.account in accounts)
                and (row.user in users if users else not (row.user and "users" in terms))
                and (not wanted.partitions or row.partition in wanted.partitions)
                and (not parents or row.parent in parents)
                and (not ids or str(row.id) in ids)
                and (not qos or qos.intersection(self.settings(row).qos))
                and (row.default or "onlydefaults" not in terms)
            ):
                members.setdefault(row.account, []).append(row)
        heads = {account for account, rows in members.items() if not rows[0].user and "tree" in terms}
        indents = tree.indents(heads)
        return [
            _Line(self, row, row.user, row.account, indents[account] + bool(row.user and account in heads))
            for account in tree.walk()
            for row in members.get(account, ())
        ]


@dataclass(slots=True)
class _Line:
    listed: _Listed
    association: Association = _NOBODY
    user: str = ""
    account: str = ""
    indent: int = 0
    key: WCKey | None = None

    @property
    def settings(self) -> Association:
        return self.listed.settings(self.association)

    @property
    def declared(self) -> Association:
        return self.listed.accounts.get(self.account, _NOBODY)

    @property
    def parent_id(self) -> int:
        above = self.account if self.association.user else self.association.parent
        return self.listed.accounts.get(above, _NOBODY).id


def _associated(get: Callable[[_Line], object]) -> Callable[[_Line], object]:
    return lambda line: get(line) if line.association.id or line.key else ""


def _setting(get: Callable[[Association], object]) -> Callable[[_Line], object]:
    """The rollup imports none from slurmdbd."""
    return lambda line: get(line.settings) if line.association.id and not line.listed.statement.tres else ""


def shares_text(shares: int) -> str:
    return "parent" if shares == PARENT_SHARES else str(shares)


def _blank(line: _Line) -> str:
    return ""


_COLUMNS: dict[str, Column[_Line]] = {
    "Ac|counts Acct": Column("Account", 10, lambda line: " " * line.indent + line.account),
    "Ad|minLevel": Column("Admin", 9, lambda line: "Administrator" if line.user == ROOT else "None"),
    "Cl|usters": Column("Cluster", 10, _associated(lambda line: line.listed.statement.cluster)),
    "Coord|inators": Column("Coord Accounts", 20, _blank),
    "DefaultA|ccount": Column("Def Acct", 10, lambda line: line.listed.directory.default_account(line.user)),
    "DefaultQ|OS": Column("Def QOS", 9, _setting(lambda row: row.default_qos)),
    "DefaultW|CKey": Column("Def WCKey", 10, lambda line: line.listed.directory.default_wckey(line.user)),
    "Des|cription": Column("Descr", 20, lambda line: line.declared.description),
    "ID": Column("ID", 6, _associated(lambda line: (line.key or line.association).id), whole=True),
    "O|rganization": Column("Org", 20, lambda line: line.declared.organization),
    "ParentI|D": Column("ParentID", 8, _associated(lambda line: line.parent_id), whole=True),
    "ParentN|ame": Column("ParentName", 10, lambda line: line.association.parent),
    "Part|ition": Column("Partition", 10, lambda line: line.association.partition),
    "Q|OSLevel": Column("QOS", 20, _setting(lambda row: ",".join(row.qos))),
    "Sh|ares Fair|share": Column("Share", 9, _setting(lambda row: shares_text(row.shares))),
    "U|sers": Column("User", 10, lambda line: line.user),
    "W|CKeys": Column("WCKey", 10, lambda line: line.key.name if line.key else ""),
    "Prio|rity": Column("Priority", 10, _setting(lambda row: "" if row.priority is None else row.priority)),
    **limit_words.columns(lambda line: line.settings.limits, of_qos=False),
}
_CLUSTER_COLUMNS = _COLUMNS | {
    "ControlH|ost": Column("ControlHost", 15, _blank),
    "ControlP|ort": Column("ControlPort", 12, _blank),
    "RPC": Column("RPC", 5, _blank),
}
_TRES_COLUMNS: dict[str, Column[tuple[str, int]]] = {
    "T|ype": Column("Type", 8, lambda tres: tres[0].partition("/")[0]),
    "N|ame": Column("Name", 15, lambda tres: tres[0].partition("/")[2]),
    "I|D": Column("ID", 6, lambda tres: tres[1], whole=True),
}


def _joined(listed: _Listed, heads: Sequence[_Line], field: str) -> Iterator[_Line]:
    """Each head's associations in its place, if they are asked for."""
    found: dict[str, list[_Line]] = {}
    for line in listed.associations() if "withassociations" in listed.terms else ():
        found.setdefault(getattr(line, field), []).append(line)
    for head in heads:
        yield from found.get(getattr(head, field), [head])


def _accounts(listed: _Listed) -> Iterator[_Line]:
    names = {row.account for row in listed.directory.accounts(listed.wanted)}
    gone = {name for name, row in listed.accounts.items() if row.deleted}
    names |= gone.intersection(listed.wanted.accounts or gone)
    return _joined(listed, [_Line(listed, account=name) for name in sorted(names)], "account")


def _users(listed: _Listed) -> Iterator[_Line]:
    names = set(listed.directory.users(listed.wanted))
    gone = {row.user for row in listed.rows if row.user and not listed.directory.associations_of(row.user)}
    names |= gone.intersection(listed.wanted.users or gone)
    return _joined(listed, [_Line(listed, user=name) for name in sorted(names)], "user")


def _wckeys(listed: _Listed) -> Iterator[_Line]:
    names, users = set(listed.wanted.wckeys), set(listed.wanted.users)
    for key in sorted(listed.statement.roster.wckeys, key=lambda key: (key.name, key.user)):
        shown = not key.deleted or "withdeleted" in listed.terms
        if shown and (not names or key.name in names) and (not users or key.user in users):
            yield _Line(listed, user=key.user, key=key)


@dataclass(frozen=True)
class _Entity:
    lines: Callable[[_Listed], Iterator[_Line] | list[_Line]]
    conditions: str
    fields: str
    association_fields: str = ""
    name: str = ""
    """The field that `Name` stands for."""


_JOB_LIMITS = "MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
_ENTITIES = {
    "account": _Entity(
        _accounts,
        CONDITIONS["account"] + " u|sers part|itions",
        "Account,Descr,Org",
        "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,"
        f"GrpCPUMins,{_JOB_LIMITS}",
        "Ac|counts Acct",
    ),
    "user": _Entity(
        _users,
        CONDITIONS["user"],
        "User,DefaultAccount,DefaultWCKey,Admin",
        f"Cluster,Account,Partition,Share,Priority,{_JOB_LIMITS}",
        "U|sers",
    ),
    "association": _Entity(
        _Listed.associations,
        "acc|ounts acct|s u|sers par|ents part|itions i|ds q|oslevel c|lusters",
        "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,"
        "MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins",
    ),
    "wckey": _Entity(_wckeys, "n|ames w|ckeys u|sers c|lusters", "WCKey,Cluster,User", name="W|CKeys"),
    "cluster": _Entity(
        lambda listed: [_Line(listed, listed.accounts.get(ROOT) or Association(1, ROOT))],
        "n|ames c|lusters",
        "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,"
        "MaxWall,QOS,DefaultQOS",
        name="Cl|usters",
    ),
}
_FLAGS = "where witha|ssociations withd|eleted withsub|accounts withc|oordinators only|defaults tree"
_FLAGS += " withr|awqoslevel wol|imits wopi|nfo wopl|imits"


async def show(session: Session, layout: Layout, name: str, words: Sequence[str]) -> None:
    entity = _ENTITIES[name]
    bare = "ids" if name == "association" else "names"
    terms = Terms(words, f"{entity.conditions} f|ormat", _FLAGS, bare=bare, refused=REFUSED)
    default = [entity.fields, entity.association_fields * ("withassociations" in terms)]
    if name == "association" and ("wolimits" in terms or "woplimits" in terms):
        default = ["Cluster,Account,User,Partition"]
    default.append("Coord" * ("withcoordinators" in terms))
    fields = terms.list("format") or ",".join(filter(None, default)).split(",")
    columns = layout.columns(_known(name, entity, terms), fields)
    clusters = terms.list("clusters", *["names"] * (name == "cluster"))
    query = StatementQuery(clusters or ("all",) * (name not in CONDITIONS), roster=True)
    found = await session.call(GetStatements(query))
    lines = (line for statement in found for line in entity.lines(_Listed(name, statement, terms)))
    await emit(session, layout.lines(columns, lines))


def _known(name: str, entity: _Entity, terms: Terms) -> Mapping[str, Column[_Line]]:
    known = dict(_CLUSTER_COLUMNS if name == "cluster" else _COLUMNS)
    if "tree" in terms:
        known["Ac|counts Acct"] = Column("Account", -20, known["Ac|counts Acct"].get)
    return known | {"N|ames": known[entity.name]} if entity.name else known


async def show_tres(session: Session, layout: Layout, words: Sequence[str]) -> None:
    terms = Terms(words, "f|ormat t|ypes n|ames", "where")
    columns = layout.columns(_TRES_COLUMNS, terms.list("format") or ("Type", "Name", "ID"))
    now = int(time.time())
    found = await session.call(GetStatements(StatementQuery(edges=(now - 3600, now + 3600))))
    ids = {name: id for statement in found for name, id in tres_ids(statement).items()}
    rows = sorted(ids.items(), key=lambda tres: tres[1])
    for key, part in ("types", 0), ("names", 2):
        if wanted := terms.list(key, lower=True):
            rows = [row for row in rows if row[0].partition("/")[part] in wanted]
    await emit(session, layout.lines(columns, rows))
