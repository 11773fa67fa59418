"""Works out the rows that an edit of accounts and users would write. It changes nothing."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import TypeVar

from msgspec.structs import replace

from batchyard.dispatcher.core import settings
from batchyard.dispatcher.core.settings import check_names, refusal
from batchyard.model import accounts
from batchyard.model.accounts import (
    MAX_NAMES,
    Amendment,
    Association,
    Directory,
    Roster,
    Selection,
    Tree,
    WCKey,
)
from batchyard.model.lineage import INHERITED
from batchyard.model.usage import ROOT

_Row = TypeVar("_Row", Association, WCKey)


def work_out(directory: Directory, edit: accounts.Edit, cluster: str) -> Amendment:
    match edit:
        case accounts.AddAccounts():
            return _add_accounts(directory, edit)
        case accounts.AddUsers():
            return _add_users(directory, edit)
        case accounts.ModifyAccounts():
            return _modify_accounts(directory, edit)
        case accounts.ModifyUsers():
            return _modify_users(directory, edit)
        case accounts.DeleteAccounts():
            return _delete_accounts(directory, edit.selection)
        case accounts.DeleteUsers():
            return _delete_users(directory, edit.selection)
        case accounts.AddQos():
            return settings.add_qos(directory, edit)
        case accounts.ModifyQos():
            return settings.modify_qos(directory, edit)
        case accounts.DeleteQos():
            return settings.delete_qos(directory, edit, cluster)


def with_one_default_each(rows: list[_Row], held_by: Callable[[str], list[_Row]]) -> list[_Row]:
    """So that each user has exactly one default."""
    by_user: dict[str, list[_Row]] = {}
    for row in rows:
        if row.user and not row.deleted:
            by_user.setdefault(row.user, []).append(row)
    result = [row for row in rows if not row.user or row.deleted]
    for user, given in by_user.items():
        labels = {_label(row): row.default for row in held_by(user)} | {_label(row): False for row in given}
        wanted = next((_label(row) for row in given if row.default), max(labels, key=labels.__getitem__))
        replaced = set(map(_identity, given))
        kept = [row for row in held_by(user) if _identity(row) not in replaced]
        result += _with_default(kept, given, wanted)
    return result


def _add_accounts(directory: Directory, edit: accounts.AddAccounts) -> Amendment:
    check_names(edit.names)
    if not directory.has(edit.parent):
        raise refusal(f"Parent account '{edit.parent}' doesn't exist.")
    organization = edit.organization or ("" if edit.parent == ROOT else edit.parent)
    rows = [
        Association(0, name, "", edit.parent, edit.description or name, organization or name)
        for name in dict.fromkeys(edit.names)
        if not directory.has(name)
    ]
    return Amendment(Roster([settings.applied(row, edit.settings) for row in rows]))


def _label(row: Association | WCKey) -> str:
    return row.account if isinstance(row, Association) else row.name


def _identity(row: Association | WCKey) -> object:
    return row.payer if isinstance(row, Association) else row.name


def _with_default(held: list[_Row], added: list[_Row], wanted: str = "") -> list[_Row]:
    """The rows to write, so that exactly one of a user's accounts or keys is the default."""
    rows = held + added
    wanted = wanted or next((_label(row) for row in held if row.default), _label(rows[0]) if rows else "")
    changed = [row for row in held if row.default != (_label(row) == wanted)] + added
    return [replace(row, default=_label(row) == wanted) for row in changed]


def _add_users(directory: Directory, edit: accounts.AddUsers) -> Amendment:
    names = dict.fromkeys(edit.names)
    wanted = list(dict.fromkeys(filter(None, (*edit.accounts, edit.default_account))))
    keys = list(dict.fromkeys(filter(None, (*edit.wckeys, edit.default_wckey))))
    partitions = list(dict.fromkeys(name.lower() for name in edit.partitions))
    check_names([*names, *keys, *partitions])
    if len(names) * max(len(wanted) * (len(partitions) or 1), len(keys)) > MAX_NAMES:
        raise refusal(f"One command may add at most {MAX_NAMES} associations or keys.")
    for account in wanted:
        if not directory.has(account):
            raise refusal(f"This account '{account}' doesn't exist.")
    rows, new_users = Roster(), []
    for user in names:
        held, held_keys = directory.associations_of(user), directory.wckeys_of(user)
        if not wanted and (partitions or not held):
            raise refusal("Need name of account to add user to.")
        if not held:
            new_users.append(user)
        new = (
            Association(0, account, user, partition=partition)
            for account, partition in product(wanted, partitions or [""])
            if not directory.has(account, user, partition)
        )
        added = [settings.applied(row, edit.settings) for row in new]
        known = {key.name for key in held_keys}
        added_keys = [WCKey(0, name, user) for name in keys if name not in known]
        rows.associations.extend(_with_default(held, added, edit.default_account))
        rows.wckeys.extend(_with_default(held_keys, added_keys, edit.default_wckey))
    return Amendment(rows, new_users)


def _modify_accounts(directory: Directory, edit: accounts.ModifyAccounts) -> Amendment:
    chosen = directory.accounts(edit.selection)
    if edit.parent:
        if not directory.has(edit.parent):
            raise refusal(f"Parent Account {edit.parent} doesn't exist.")
        if edit.parent in Tree(directory.associations_of("")).within(row.account for row in chosen):
            raise refusal(f"An account cannot be moved beneath itself, where {edit.parent} is.")
    fields = {
        name: value for name in ("parent", "description", "organization") if (value := getattr(edit, name))
    }
    given = edit.settings
    rows = [settings.applied(replace(row, **fields), given) for row in chosen]
    inherited = (given.priority, given.qos, given.default_qos) != (None, None, None)
    heirs = settings.beneath(directory, chosen) if inherited or given.limits.keys() & INHERITED else []
    return Amendment(
        Roster(rows + settings.passed_down(heirs, given)),
        former_parents={row.account: row.parent for row in chosen},
        reached=[row.payer for row in (*chosen, *(heir for heir in heirs if heir.user))],
    )


def _modify_users(directory: Directory, edit: accounts.ModifyUsers) -> Amendment:
    users, rows, reached = directory.users(edit.selection), Roster(), []
    meant = edit.selection.covering()
    if edit.new_name and users:
        check_names([edit.new_name])
        if len(users) > 1 or directory.associations_of(edit.new_name):
            raise refusal(f"Only one user can be called {edit.new_name}.")
    for user in users:
        held, keys = directory.associations_of(user), directory.wckeys_of(user)
        for kind, wanted, labels in (
            ("account", edit.default_account, map(_label, held)),
            ("wckey", edit.default_wckey, map(_label, keys)),
        ):
            if wanted and wanted not in labels:
                problem = f"Can't modify because these users aren't associated with new default {kind}"
                raise refusal(f"{problem} '{wanted}'...", f" U = {user}")
        held = [settings.applied(row, edit.settings) if meant(row) else row for row in held]
        reached += [row.payer for row in held if meant(row)]
        if edit.new_name:
            # Usage is kept by name, so the old name's rows stay, as deleted ones.
            rows.associations.extend(_renamed(held, edit.new_name, edit.default_account))
            rows.wckeys.extend(_renamed(keys, edit.new_name, edit.default_wckey))
        else:
            changed = {row.payer: row for row in held if meant(row)}
            changed |= {row.payer: row for row in _with_default(held, [], edit.default_account)}
            rows.associations.extend(changed.values())
            rows.wckeys.extend(_with_default(keys, [], edit.default_wckey))
    return Amendment(rows, users, reached=reached)


def _renamed(held: list[_Row], name: str, default: str) -> list[_Row]:
    copies = [replace(row, user=name) for row in held]
    default = default or next((_label(row) for row in held if row.default), "")
    return _without(held, lambda row: True) + _with_default([], copies, default)


def _without(held: list[_Row], goes: Callable[[_Row], bool]) -> list[_Row]:
    gone = [replace(row, deleted=True, default=False) for row in held if goes(row)]
    return gone and gone + _with_default([row for row in held if not goes(row)], [])


def _removal(
    directory: Directory, users: Iterable[str], goes: Callable[[Association], bool], gone_keys: set[str]
) -> Amendment:
    rows, whole = Roster(), []
    for user in users:
        held, keys = directory.associations_of(user), directory.wckeys_of(user)
        rows.associations.extend(_without(held, goes))
        if held and all(map(goes, held)):
            rows.wckeys.extend(_without(keys, lambda key: True))
            whole.append(user)
        else:
            rows.wckeys.extend(_without(keys, lambda key: key.name in gone_keys))
    return Amendment(rows, whole)


def _delete_accounts(directory: Directory, selection: Selection) -> Amendment:
    declared = directory.associations_of("")
    gone = Tree(declared).within(row.account for row in directory.accounts(selection))
    amendment = _removal(directory, directory.users(Selection()), lambda row: row.account in gone, set())
    amendment.rows.associations.extend(replace(row, deleted=True) for row in declared if row.account in gone)
    return amendment


def _delete_users(directory: Directory, selection: Selection) -> Amendment:
    only_keys = bool(selection.wckeys) and not (selection.accounts or selection.partitions)
    goes = (lambda row: False) if only_keys else selection.covering()
    return _removal(directory, directory.users(selection), goes, set(selection.wckeys))
