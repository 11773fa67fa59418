"""sacctmgr's changes, and a job's default account and key. An edit is worked out whole before it is made."""

import re
from collections.abc import Iterable
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked, Refer, ReplyFromAccounting
from batchyard.dispatcher.core.state import State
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
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobSpec
from batchyard.model.usage import ROOT
from batchyard.transport.requests import ChangeAccounts, Done, GetStatements, RunRollup

_NAME = re.compile(r"[^\s,|*\x00-\x1f\x7f][^\s,|\x00-\x1f\x7f]{0,254}")
_JOBS_SHOWN = 20

_Row = TypeVar("_Row", Association, WCKey)


def with_defaults(state: State, user: str, spec: JobSpec) -> JobSpec:
    """Nothing is enforced: an account or a key that is not declared is recorded as it is given."""
    directory, account, wckey = state.directory, spec.account, spec.wckey
    if not account:
        account = directory.default_account(user)
    elif directory.has(account.lower()):
        account = account.lower()
    if not wckey and (default := directory.default_wckey(user)):
        wckey = f"*{default}"
    elif wckey.lower() in directory.wckeys.get(user, ()):
        wckey = wckey.lower()
    return replace(spec, account=account, wckey=wckey)


def get_statements(state: State, call: Asked, request: GetStatements) -> object:
    raise Refer(ReplyFromAccounting(call, request))


def run_rollup(state: State, call: Asked, request: RunRollup) -> Done:
    require_administrator(state, call, "roll up or archive usage")
    raise Refer(ReplyFromAccounting(call, request))


def change(state: State, call: Asked, request: ChangeAccounts) -> Amendment:
    require_administrator(state, call, "change accounts and users")
    directory = state.directory
    match edit := request.edit:
        case accounts.AddAccounts():
            amendment = _add_accounts(directory, edit)
        case accounts.AddUsers():
            amendment = _add_users(directory, edit)
        case accounts.ModifyAccounts():
            amendment = _modify_accounts(directory, edit)
        case accounts.ModifyUsers():
            amendment = _modify_users(directory, edit)
        case accounts.DeleteAccounts():
            amendment = _delete_accounts(directory, edit.selection)
        case accounts.DeleteUsers():
            amendment = _delete_users(directory, edit.selection)
    rows = _numbered(directory, amendment.rows)
    _check_unused(state, rows)
    if not request.test_only:
        directory.update(rows)
        state.changes.associations |= {row.id: row for row in rows.associations}
        state.changes.wckeys |= {key.id: key for key in rows.wckeys}
    return replace(amendment, rows=rows)


def _refusal(*lines: str) -> RequestError:
    return RequestError(ErrorCode.INVALID_ACCOUNTING, "\n".join(lines))


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            rule = "up to 255 characters, with no blank, comma or |, and no * at the start"
            raise _refusal(f"{name[:80]!r} cannot be a name, which has {rule}.")


def _numbered(directory: Directory, rows: Roster) -> Roster:
    """A row that was there before gets its id again."""

    def number(row: _Row, earlier: _Row | None, fresh: "count[int]") -> _Row:
        return replace(row, id=earlier.id if earlier else next(fresh))

    known, ids = directory.associations, count(directory.last_association + 1)
    known_keys, key_ids = directory.wckeys, count(directory.last_wckey + 1)
    return Roster(
        [number(row, known.get(row.user, {}).get(row.account), ids) for row in rows.associations],
        [number(key, known_keys.get(key.user, {}).get(key.name), key_ids) for key in rows.wckeys],
    )


def _check_unused(state: State, rows: Roster) -> None:
    gone = {(row.account, row.user) for row in rows.associations if row.deleted}
    if not gone:
        return
    if not gone.isdisjoint([(ROOT, ""), (ROOT, ROOT)]):
        raise _refusal("You are not allowed to remove the root account or the root user.")
    cluster = state.manifest.metadata.name
    jobs = [
        f" JobID = {job.id:<10} C = {cluster:<10} A = {job.spec.account:<10} U = {job.owner.user:<9}"
        for job in state.queue.values()
        if (job.spec.account, job.owner.user) in gone or (job.spec.account, "") in gone
    ]
    if jobs:
        raise _refusal("Error with request: Job(s) active, cancel job(s) before remove", *jobs[:_JOBS_SHOWN])


def _add_accounts(directory: Directory, edit: accounts.AddAccounts) -> Amendment:
    _check_names(edit.names)
    if not directory.has(edit.parent):
        raise _refusal(f"Parent account '{edit.parent}' doesn't exist.")
    organization = edit.organization or ("" if edit.parent == ROOT else edit.parent)
    rows = [
        Association(0, name, "", edit.parent, edit.description or name, organization or name)
        for name in dict.fromkeys(edit.names)
        if not directory.has(name)
    ]
    return Amendment(Roster(rows))


def _label(row: Association | WCKey) -> str:
    return row.account if isinstance(row, Association) else row.name


def _with_default(held: list[_Row], added: list[_Row], wanted: str = "") -> list[_Row]:
    """The rows to write, so that exactly one of a user's is the default."""
    rows = held + added
    wanted = wanted or next((_label(row) for row in held if row.default), _label(rows[0]) if rows else "")
    changed = [row for row in held if row.default != (_label(row) == wanted)] + added
    return [replace(row, default=_label(row) == wanted) for row in changed]


def _add_users(directory: Directory, edit: accounts.AddUsers) -> Amendment:
    names = dict.fromkeys(edit.names)
    wanted = list(dict.fromkeys(filter(None, (*edit.accounts, edit.default_account))))
    keys = list(dict.fromkeys(filter(None, (*edit.wckeys, edit.default_wckey))))
    _check_names([*names, *keys])
    if len(names) * max(len(wanted), len(keys)) > MAX_NAMES:
        raise _refusal(f"One command may add at most {MAX_NAMES} associations or keys.")
    for account in wanted:
        if not directory.has(account):
            raise _refusal(f"This account '{account}' doesn't exist.")
    rows, new_users = Roster(), []
    for user in names:
        held, held_keys = directory.associations_of(user), directory.wckeys_of(user)
        if not held and not wanted:
            raise _refusal("Need name of account to add user to.")
        if not held:
            new_users.append(user)
        added = [Association(0, account, user) for account in wanted if not directory.has(account, user)]
        known = {key.name for key in held_keys}
        added_keys = [WCKey(0, name, user) for name in keys if name not in known]
        rows.associations.extend(_with_default(held, added, edit.default_account))
        rows.wckeys.extend(_with_default(held_keys, added_keys, edit.default_wckey))
    return Amendment(rows, new_users)


def _modify_accounts(directory: Directory, edit: accounts.ModifyAccounts) -> Amendment:
    chosen = directory.accounts(edit.selection)
    if edit.parent:
        if not directory.has(edit.parent):
            raise _refusal(f"Parent Account {edit.parent} doesn't exist.")
        if edit.parent in Tree(directory.associations_of("")).within(row.account for row in chosen):
            raise _refusal(f"An account cannot be moved beneath itself, where {edit.parent} is.")
    fields = {
        name: value for name in ("parent", "description", "organization") if (value := getattr(edit, name))
    }
    rows = [replace(row, **fields) for row in chosen]
    return Amendment(Roster(rows), former_parents={row.account: row.parent for row in chosen})


def _modify_users(directory: Directory, edit: accounts.ModifyUsers) -> Amendment:
    users, rows = directory.users(edit.selection), Roster()
    if edit.new_name and users:
        _check_names([edit.new_name])
        if len(users) > 1 or directory.associations_of(edit.new_name):
            raise _refusal(f"Only one user can be called {edit.new_name}.")
    for user in users:
        held, keys = directory.associations_of(user), directory.wckeys_of(user)
        for kind, wanted, labels in (
            ("account", edit.default_account, map(_label, held)),
            ("wckey", edit.default_wckey, map(_label, keys)),
        ):
            if wanted and wanted not in labels:
                problem = f"Can't modify because these users aren't associated with new default {kind}"
                raise _refusal(f"{problem} '{wanted}'...", f" U = {user}")
        if edit.new_name:
            # Usage is kept by name, so the old name's rows stay, as deleted ones.
            rows.associations.extend(_renamed(held, edit.new_name, edit.default_account))
            rows.wckeys.extend(_renamed(keys, edit.new_name, edit.default_wckey))
        else:
            rows.associations.extend(_with_default(held, [], edit.default_account))
            rows.wckeys.extend(_with_default(keys, [], edit.default_wckey))
    return Amendment(rows, users)


def _renamed(held: list[_Row], name: str, default: str) -> list[_Row]:
    copies = [replace(row, user=name) for row in held]
    default = default or next((_label(row) for row in held if row.default), "")
    return _without(held, set(map(_label, held))) + _with_default([], copies, default)


def _without(held: list[_Row], labels: set[str]) -> list[_Row]:
    gone = [replace(row, deleted=True, default=False) for row in held if _label(row) in labels]
    return gone and gone + _with_default([row for row in held if _label(row) not in labels], [])


def _removal(directory: Directory, users: Iterable[str], gone: set[str], gone_keys: set[str]) -> Amendment:
    rows, whole = Roster(), []
    for user in users:
        held, keys = directory.associations_of(user), directory.wckeys_of(user)
        rows.associations.extend(_without(held, gone))
        leaves = bool(held) and all(row.account in gone for row in held)
        rows.wckeys.extend(_without(keys, set(map(_label, keys)) if leaves else gone_keys))
        if leaves:
            whole.append(user)
    return Amendment(rows, whole)


def _delete_accounts(directory: Directory, selection: Selection) -> Amendment:
    declared = directory.associations_of("")
    gone = Tree(declared).within(row.account for row in directory.accounts(selection))
    amendment = _removal(directory, directory.users(Selection()), gone, set())
    amendment.rows.associations.extend(replace(row, deleted=True) for row in declared if row.account in gone)
    return amendment


def _delete_users(directory: Directory, selection: Selection) -> Amendment:
    gone = set(selection.accounts if selection.accounts or selection.wckeys else directory.associations[""])
    return _removal(directory, directory.users(selection), gone, set(selection.wckeys))
