"""The reports of what accounts, users and keys were charged."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from batchyard.model.accounts import Tree
from batchyard.model.statements import Statement
from batchyard.model.usage import ROOT, ClusterUse
from batchyard.slurm.accounting.layout import Column
from batchyard.slurm.accounting.sheet import Sheet
from batchyard.slurm.accounting.terms import number


@dataclass(slots=True)
class _Payer:
    statement: Statement
    label: str
    """The account or the key."""
    user: str
    used: Counter[str]
    indent: int = 0

    def whole(self, tres: str) -> ClusterUse:
        return self.statement.charges[0].cluster.get(tres) or ClusterUse()


_Line = tuple[_Payer, str]
_Sums = dict[tuple[str, str], Counter[str]]


def _sums(statement: Statement, *, keys: bool = False) -> _Sums:
    """By account or key, and user."""
    charges = statement.charges[0]
    table: Mapping[Sequence[str], list[int]] = dict(
        charges.wckeys.items() if keys else charges.associations.items()
    )
    sums: _Sums = {}
    for (label, user, *_), amounts in table.items():
        sums.setdefault((label, user), Counter()).update(dict(zip(charges.tres, amounts, strict=True)))
    return sums


def _users(sheet: Sheet, statement: Statement, *, keys: bool = False) -> list[_Payer]:
    """By name."""
    labels, users = set(sheet.terms.list("wckeys" if keys else "accounts")), set(sheet.terms.list("users"))
    labels |= {label.lower() for label in labels}
    return [
        _Payer(statement, label, user, used)
        for (label, user), used in sorted(_sums(statement, keys=keys).items())
        if user and (not labels or label in labels) and (not users or user in users)
    ]


def _ranked(payers: list[_Payer], tres: str = "cpu") -> list[_Payer]:
    return sorted(payers, key=lambda payer: (-payer.used[tres], payer.user))


def _grouped(payers: Sequence[_Payer], key: Callable[[_Payer], str]) -> dict[str, list[_Payer]]:
    groups: dict[str, list[_Payer]] = {}
    for payer in payers:
        groups.setdefault(key(payer), []).append(payer)
    return groups


def _total(payers: Sequence[_Payer]) -> Counter[str]:
    total: Counter[str] = Counter()
    for payer in payers:
        total.update(payer.used)
    return total


def _down_the_tree(sheet: Sheet, statement: Statement) -> Iterator[_Payer]:
    payers = [_Payer(statement, *key, used) for key, used in sorted(_sums(statement).items())]
    members = _grouped(payers, lambda payer: payer.label)
    tree = Tree(statement.roster.associations, members)
    order, totals = list(tree.walk()), dict[str, Counter[str]]()
    for account in reversed(order):
        totals[account] = _total(members.get(account, ()))
        for child in tree.children.get(account, ()):
            totals[account].update(totals[child])
    tops, users = sheet.terms.list("accounts"), set(sheet.terms.list("users"))
    shown = tree.within([*tops, *(top.lower() for top in tops)] or [ROOT])
    indents = tree.indents(() if users else shown)
    for account in order:
        if totals[account] and account in shown:
            if not users:
                yield _Payer(statement, account, "", totals[account], indents[account])
            for payer in members.get(account, ()):
                if payer.user and (not users or payer.user in users):
                    payer.indent = indents[account] + (not users)
                    yield payer


async def account_by_user(sheet: Sheet) -> None:
    statements = await sheet.fetch(roster=True)
    payers = [payer for statement in statements for payer in _down_the_tree(sheet, statement)]
    await _print(sheet, "Cluster/Account/User Utilization", "Account,Login,Proper", statements, payers)


async def user_by_account(sheet: Sheet) -> None:
    statements = await sheet.fetch()
    payers = [payer for statement in statements for payer in _ranked(_users(sheet, statement))]
    await _print(sheet, "Cluster/User/Account Utilization", "Login,Proper,Account", statements, payers)


async def user_by_wckey(sheet: Sheet) -> None:
    statements = await sheet.fetch()
    payers = [payer for statement in statements for payer in _ranked(_users(sheet, statement, keys=True))]
    await _print(sheet, "Cluster/User/WCKey Utilization", "Login,Proper,WCKey", statements, payers)


async def wckey_by_user(sheet: Sheet) -> None:
    statements, payers = await sheet.fetch(), []
    for statement in statements:
        for key, users in _grouped(_users(sheet, statement, keys=True), lambda payer: payer.label).items():
            payers += [_Payer(statement, key, "", _total(users)), *users]
    await _print(sheet, "Cluster/WCKey/User Utilization", "WCKey,Login,Proper", statements, payers)


async def top_users(sheet: Sheet) -> None:
    count = number("TopCount", sheet.terms.text("topcount") or "10")
    statements, payers = await sheet.fetch(), []
    for statement in statements:
        found = _users(sheet, statement)
        if "group" in sheet.terms:
            found = [
                _Payer(statement, ", ".join(payer.label for payer in own), user, _total(own))
                for user, own in _grouped(found, lambda payer: payer.user).items()
            ]
        payers += _ranked(found, next((name for name in sheet.asked_tres if name != "all"), "cpu"))[:count]
    await _print(sheet, f"Top {count} Users", "Login,Proper,Account", statements, payers)


async def _print(
    sheet: Sheet, title: str, fields: str, statements: Sequence[Statement], payers: Sequence[_Payer]
) -> None:
    unit, keys, tree = sheet.unit, "WCKey" in fields, "tree" in sheet.terms
    names = sheet.tres(statements)
    lines = [(payer, tres) for payer in payers for tres in names]

    def amount(header: str, tres: Callable[[_Line], str]) -> Column[_Line]:
        return Column(
            header,
            unit.width(line[0].used[tres(line)] for line in lines),
            lambda line: unit(line[0].used[tres(line)], line[0].whole(tres(line)).reported),
            whole=True,
        )

    known: dict[str, Column[_Line]] = {
        "W|CKeys" if keys else "A|ccounts": Column(
            "WCKey" if keys else "Account",
            -20 if tree else 15,
            lambda line: " " * (line[0].indent * tree) + line[0].label,
        ),
        "C|luster": Column("Cluster", 9, lambda line: line[0].statement.cluster),
        "L|ogin": Column("Login", 9, lambda line: line[0].user),
        "P|roper": Column("Proper Name", 15, lambda line: sheet.full_names.get(line[0].user, "")),
        "TresN|ame": Column("TRES Name", 14, lambda line: line[1]),
        "TresC|ount": Column("TRES Count", 10, lambda line: line[0].whole(line[1]).count, whole=True),
        "U|sed": amount("Used", lambda line: line[1]),
        "E|nergy": amount("Energy", lambda line: "energy"),
    }
    amounts = "TresName,Used" if sheet.asked_tres else "Used" if keys else "Used,Energy"
    columns = sheet.columns(known, f"Cluster,{fields},{amounts}")
    if any(column.header == "Proper Name" for column in columns):
        await sheet.look_up(payer.user for payer in payers)
    await sheet.print(title, [sheet.usage_note()], columns, lines)
