"""Accounts, the users who may charge them, and workload keys.

A user exists while it has an association. Rows are only ever marked as deleted, so that past usage keeps its
place in the tree.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Annotated

import msgspec

from batchyard.model.limits import MAX_NUMBER
from batchyard.model.qos import CLEAR, NORMAL, LimitChanges, Limits, Qos, QosSettings
from batchyard.model.record import Count, Record, Text
from batchyard.model.usage import ROOT

MAX_NAMES = 100_000
"""In one list, and the most associations or keys that one edit may add."""
Names = Annotated[tuple[Text, ...], msgspec.Meta(max_length=MAX_NAMES)]
PARENT_SHARES = 2**31 - 1
"""Fairshare=parent, as Slurm stores it."""
Payer = tuple[str, str, str]
"""What tells associations apart: an account, a user and a partition."""


class Association(Record, frozen=True):
    id: int
    account: str
    user: str = ""
    """Empty in an account's own, which alone has a parent, a description and an organization."""
    parent: str = ""
    description: str = ""
    organization: str = ""
    partition: str = ""
    """In lower case. A user's that has none holds in every partition for which there is no other."""
    default: bool = False
    """True of all that a user has in their default account."""
    deleted: bool = False
    shares: Count = 1
    priority: Count | None = None
    qos: tuple[Text, ...] = ()
    """Those that its jobs may use. With none it has its parent's, which `+NAME` and `-NAME` amend."""
    default_qos: Text = ""
    limits: Limits = Limits()
    """Its own. A priority, default QOS or Max limit that is not set is its parent's."""

    @property
    def payer(self) -> Payer:
        return self.account, self.user, self.partition


def partition_suffix(partition: str) -> str:
    """Ends a line in which sacctmgr names an association."""
    return f" P = {partition}" if partition else ""


class WCKey(Record, frozen=True):
    id: int
    name: str
    user: str
    default: bool = False
    deleted: bool = False


class Catalog(Record, frozen=True):
    """What a slurmdbd database declares. Associations are in the order of its tree."""

    associations: tuple[Association, ...] = ()
    wckeys: tuple[WCKey, ...] = ()
    tres: tuple[tuple[int, str], ...] = ()


class Roster(Record, frozen=True):
    associations: list[Association] = []
    wckeys: list[WCKey] = []
    qos: list[Qos] = []

    def with_root(self) -> "Roster":
        """The store has no rows for root, or for the QOS normal, until they are changed."""
        first = (
            Association(1, ROOT, description="default root account", organization=ROOT),
            Association(2, ROOT, ROOT, default=True),
        )
        rows = {row.id: row for row in (*first, *self.associations)}
        qos = {row.id: row for row in (Qos(1, NORMAL, "Normal QOS default"), *self.qos)}
        return Roster(list(rows.values()), self.wckeys, list(qos.values()))


class Tree:
    """An account whose parent is unknown hangs beneath root."""

    def __init__(self, associations: Iterable[Association], undeclared: Iterable[str] = ()) -> None:
        parents = dict.fromkeys(undeclared, ROOT)
        parents |= {row.account: row.parent for row in associations if not row.user}
        parents.pop(ROOT, None)
        self.children: dict[str, list[str]] = {}
        for account, parent in sorted(parents.items()):
            self.children.setdefault(parent if parent in parents else ROOT, []).append(account)

    def walk(self, top: str = ROOT) -> Iterator[str]:
        """Each account before those beneath it."""
        waiting, seen = [top], set()
        while waiting:
            account = waiting.pop()
            if account not in seen:
                seen.add(account)
                yield account
                waiting += reversed(self.children.get(account, ()))

    def indents(self, shown: Container[str]) -> dict[str, int]:
        """For each account, how many of those above it are shown."""
        indents = {ROOT: 0}
        for account in self.walk():
            indents |= dict.fromkeys(self.children.get(account, ()), indents[account] + (account in shown))
        return indents

    def within(self, tops: Iterable[str]) -> set[str]:
        found: set[str] = set()
        for top in tops:
            if top not in found:
                found.update(self.walk(top))
        return found


class Selection(Record, frozen=True):
    """Each list that is not empty narrows it."""

    accounts: Names = ()
    users: Names = ()
    wckeys: Names = ()
    parents: Names = ()
    descriptions: Names = ()
    organizations: Names = ()
    default_accounts: Names = ()
    default_wckeys: Names = ()
    partitions: Names = ()
    """An empty name stands for the associations that have none."""

    def covering(self) -> Callable[[Association], bool]:
        """Tells which of a selected user's associations are meant."""
        accounts, partitions = set(self.accounts), set(self.partitions)
        return lambda row: (
            (not accounts or row.account in accounts) and (not partitions or row.partition in partitions)
        )


class Settings(Record, frozen=True):
    """For associations. None leaves a field alone, and CLEAR or an empty value makes it the parent's."""

    shares: Count | None = None
    priority: Annotated[int, msgspec.Meta(ge=CLEAR, le=MAX_NUMBER)] | None = None
    qos: Names | None = None
    default_qos: Text | None = None
    limits: LimitChanges = {}
    clear_usage: bool = False


class AddAccounts(Record, frozen=True, tag=True):
    names: Names
    parent: Text = ROOT
    description: Text = ""
    organization: Text = ""
    settings: Settings = Settings()


class AddUsers(Record, frozen=True, tag=True):
    names: Names
    accounts: Names = ()
    wckeys: Names = ()
    default_account: Text = ""
    default_wckey: Text = ""
    settings: Settings = Settings()
    partitions: Names = ()


class ModifyAccounts(Record, frozen=True, tag=True):
    """An empty field stays as it is."""

    selection: Selection
    parent: Text = ""
    description: Text = ""
    organization: Text = ""
    settings: Settings = Settings()


class ModifyUsers(Record, frozen=True, tag=True):
    selection: Selection
    default_account: Text = ""
    default_wckey: Text = ""
    new_name: Text = ""
    settings: Settings = Settings()
    """For their associations with the selection's accounts and partitions, or for all."""


class DeleteAccounts(Record, frozen=True, tag=True):
    """With all that is beneath them."""

    selection: Selection


class DeleteUsers(Record, frozen=True, tag=True):
    """If the selection names accounts, partitions or keys, only those of theirs."""

    selection: Selection


class AddQos(Record, frozen=True, tag=True):
    names: Names
    settings: QosSettings = QosSettings()


class ModifyQos(Record, frozen=True, tag=True):
    names: Names
    settings: QosSettings


class DeleteQos(Record, frozen=True, tag=True):
    names: Names


Edit = (
    AddAccounts | AddUsers | ModifyAccounts | ModifyUsers | DeleteAccounts | DeleteUsers
    | AddQos | ModifyQos | DeleteQos
)  # fmt: skip


class Amendment(Record, frozen=True):
    """What an edit did."""

    rows: Roster = Roster()
    """As they are now."""
    users: list[str] = []
    """Those that were added, modified or deleted as a whole."""
    former_parents: dict[str, str] = {}
    reached: list[Payer] = []
    """The associations that the edit's settings were for."""


class Directory:
    """A roster, indexed. The user "" holds the accounts' own associations."""

    def __init__(self, roster: Roster) -> None:
        self.associations: dict[str, dict[Payer, Association]] = {}
        self.wckeys: dict[str, dict[str, WCKey]] = {}
        self.qos: dict[str, Qos] = {}
        """Those that are not deleted."""
        self.qos_ids: dict[str, int] = {}
        self.last_association = self.last_wckey = 0
        self.update(roster)

    def update(self, roster: Roster) -> None:
        for row in roster.associations:
            self.associations.setdefault(row.user, {})[row.payer] = row
            self.last_association = max(self.last_association, row.id)
        for key in roster.wckeys:
            self.wckeys.setdefault(key.user, {})[key.name] = key
            self.last_wckey = max(self.last_wckey, key.id)
        for qos in roster.qos:
            self.qos_ids[qos.name], self.qos[qos.name] = qos.id, qos
            if qos.deleted:
                del self.qos[qos.name]

    def stored(self, payer: Payer) -> Association | None:
        """Even if it is deleted."""
        return self.associations.get(payer[1], {}).get(payer)

    def has(self, account: str, user: str = "", partition: str = "") -> bool:
        row = self.stored((account, user, partition))
        return row is not None and not row.deleted

    def find(self, account: str, user: str, partition: str) -> Association | None:
        """The one that holds in that partition."""
        rows = (self.stored((account, user, name)) for name in (partition.lower(), ""))
        return next((row for row in rows if row and not row.deleted), None)

    def partitions_of(self, account: str, user: str) -> tuple[str, ...]:
        """One for each of the user's associations there."""
        return tuple(row.partition for row in self.associations_of(user) if row.account == account)

    def associations_of(self, user: str) -> list[Association]:
        return [row for row in self.associations.get(user, {}).values() if not row.deleted]

    def wckeys_of(self, user: str) -> list[WCKey]:
        return [key for key in self.wckeys.get(user, {}).values() if not key.deleted]

    def default_account(self, user: str) -> str:
        return next((row.account for row in self.associations_of(user) if row.default), "")

    def default_wckey(self, user: str) -> str:
        return next((key.name for key in self.wckeys_of(user) if key.default), "")

    def accounts(self, wanted: Selection) -> list[Association]:
        rows = self.associations_of("")
        for field, values in (
            ("account", wanted.accounts),
            ("parent", wanted.parents),
            ("description", wanted.descriptions),
            ("organization", wanted.organizations),
        ):
            if among := set(values):
                rows = [row for row in rows if getattr(row, field) in among]
        return sorted(rows, key=lambda row: row.account)

    def users(self, wanted: Selection) -> list[str]:
        names = [
            name for name in set(wanted.users or self.associations) if name and self.associations_of(name)
        ]
        if wanted.accounts or wanted.partitions:
            meant = wanted.covering()
            names = [name for name in names if any(map(meant, self.associations_of(name)))]
        if among := set(wanted.wckeys):
            names = [name for name in names if any(key.name in among for key in self.wckeys_of(name))]
        if among := set(wanted.default_accounts):
            names = [name for name in names if self.default_account(name) in among]
        if among := set(wanted.default_wckeys):
            names = [name for name in names if self.default_wckey(name) in among]
        return sorted(names)
