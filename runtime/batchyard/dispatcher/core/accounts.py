"""sacctmgr's changes, and a job's default account and key. An edit is worked out whole before it is made."""

import math
from collections.abc import Callable, Iterable
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from batchyard.dispatcher.core import priority, settings
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked, Refer, ReplyFromAccounting
from batchyard.dispatcher.core.settings import check_names, refusal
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
from batchyard.model.job import JobSpec
from batchyard.model.lineage import INHERITED, lineage
from batchyard.model.qos import NORMAL, Consumption
from batchyard.model.usage import ROOT
from batchyard.transport.requests import ChangeAccounts, Done, GetStatements, LoadAccounts, RunRollup

_JOBS_SHOWN = 20

_Row = TypeVar("_Row", Association, WCKey)


def with_defaults(state: State, user: str, spec: JobSpec) -> JobSpec:
    """An account, a key or a QOS that is not declared is left as it is given."""
    directory, account, wckey = state.directory, spec.account, spec.wckey
    if not account:
        account = directory.default_account(user)
    elif directory.has(account.lower()):
        account = account.lower()
    if not wckey and (default := directory.default_wckey(user)):
        wckey = f"*{default}"
    elif wckey.lower() in directory.wckeys.get(user, ()):
        wckey = wckey.lower()
    spec = replace(spec, account=account, wckey=wckey)
    if spec.qos.lower() in state.qos:
        return replace(spec, qos=spec.qos.lower())
    if spec.qos or len(state.qos) == 1:
        return spec
    own = state.ledger.bucket(user, spec, "").association
    return replace(spec, qos=own.default_qos or (own.qos[0] if len(own.qos) == 1 else NORMAL))


def get_statements(state: State, call: Asked, request: GetStatements) -> object:
    raise Refer(ReplyFromAccounting(call, request))


def run_rollup(state: State, call: Asked, request: RunRollup) -> Done:
    require_administrator(state, call, "roll up or archive usage")
    raise Refer(ReplyFromAccounting(call, request))


def change(state: State, call: Asked, request: ChangeAccounts) -> Amendment:
    require_administrator(state, call, "change accounts and users")
    directory, cluster = state.directory, state.manifest.metadata.name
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
        case accounts.AddQos():
            amendment = settings.add_qos(directory, edit)
        case accounts.ModifyQos():
            amendment = settings.modify_qos(directory, edit)
        case accounts.DeleteQos():
            amendment = settings.delete_qos(directory, edit, cluster)
    rows, given = _numbered(directory, amendment.rows), getattr(edit, "settings", None)
    _check_unused(state, rows)
    settings.check(directory, rows)
    if isinstance(given, accounts.Settings) and (given.default_qos or given.qos is not None):
        settings.check_defaults(directory, rows, cluster)
    if not request.test_only:
        _commit(state, rows, _cleared(state, amendment) if given and given.clear_usage else [])
    return replace(amendment, rows=rows)


def _commit(state: State, rows: Roster, usage: list[Consumption]) -> None:
    state.directory.update(rows)
    state.changes.associations |= {row.id: row for row in rows.associations}
    state.changes.wckeys |= {key.id: key for key in rows.wckeys}
    state.changes.qos |= {qos.id: qos for qos in rows.qos}
    for each in usage:
        state.ledger.set_usage(each)
    priority.settings_changed(state)


def _cleared(state: State, amendment: Amendment) -> list[Consumption]:
    """An account's usage is that of all who are beneath it."""
    reached = set(amendment.reached)
    tree = Tree(state.directory.associations_of(""))
    whole = tree.within(account for account, user in reached if not user)
    payers = (scope[1:] for scope in state.ledger.meters if scope[2])
    usage = [Consumption(*payer) for payer in payers if payer in reached or payer[0] in whole]
    return usage + [Consumption(qos=qos.name) for qos in amendment.rows.qos]


def load(state: State, call: Asked, request: LoadAccounts) -> Done:
    require_administrator(state, call, "load accounts")
    directory, given = state.directory, request.roster
    rows = Roster(
        _with_defaults(given.associations, directory.associations_of),
        _with_defaults(given.wckeys, directory.wckeys_of),
        given.qos,
    )
    labels = [*((row.account, row.user) for row in rows.associations), *(qos.name for qos in rows.qos)]
    if len(set(labels)) < len(labels) or any(row.partition for row in rows.associations):
        raise refusal("Each QOS and association may be given once, and for no particular partition.")
    rows = _numbered(directory, rows)
    _check_tree(Directory(Roster([*directory.associations_of(""), *rows.associations])), rows)
    _check_unused(state, rows)
    settings.check(directory, rows)
    for each in request.usage:
        check_names([each.qos] if each.qos else [each.account, each.user])
        amounts = (each.at, *each.seconds.values())
        if (each.qos and (each.account or each.user)) or not all(0 <= n < math.inf for n in amounts):
            raise refusal(f"The usage of {each.user or each.qos} must be a user's or a QOS's, and 0 or more.")
    _commit(state, rows, request.usage)
    state.next_job_id = max(state.next_job_id, request.next_job_id)
    return Done()


def _with_defaults(rows: list[_Row], held_by: Callable[[str], list[_Row]]) -> list[_Row]:
    """So that each user has exactly one default."""
    by_user: dict[str, list[_Row]] = {}
    for row in rows:
        if row.user and not row.deleted:
            by_user.setdefault(row.user, []).append(row)
    result = [row for row in rows if not row.user or row.deleted]
    for user, given in by_user.items():
        labels = {_label(row): row.default for row in held_by(user)} | {_label(row): False for row in given}
        wanted = next((_label(row) for row in given if row.default), max(labels, key=labels.__getitem__))
        kept = [row for row in held_by(user) if all(_label(row) != _label(each) for each in given)]
        result += _with_default(kept, given, wanted)
    return result


def _check_tree(future: Directory, rows: Roster) -> None:
    check_names(name for key in rows.wckeys for name in (key.name, key.user))
    for row in rows.associations:
        check_names([row.account, row.user or row.account])
        above = row.account if row.user else row.parent
        if row.deleted or (row.account == ROOT and not row.user):
            continue
        if not future.has(above):
            raise refusal(f"This account '{above}' doesn't exist.")
        if lineage(future, row)[-1].account != ROOT:
            raise refusal(f"Account {row.account} would be beneath itself.")


def _numbered(directory: Directory, rows: Roster) -> Roster:
    """A row that was there before gets its id again."""

    def number(row: _Row, earlier: _Row | None, fresh: "count[int]") -> _Row:
        return replace(row, id=earlier.id if earlier else next(fresh))

    known, ids = directory.associations, count(directory.last_association + 1)
    known_keys, key_ids = directory.wckeys, count(directory.last_wckey + 1)
    known_qos, qos_ids = directory.qos_ids, count(max(directory.qos_ids.values()) + 1)
    return Roster(
        [number(row, known.get(row.user, {}).get(row.account), ids) for row in rows.associations],
        [number(key, known_keys.get(key.user, {}).get(key.name), key_ids) for key in rows.wckeys],
        [replace(qos, id=known_qos.get(qos.name) or next(qos_ids)) for qos in rows.qos],
    )


def _check_unused(state: State, rows: Roster) -> None:
    gone = {(row.account, row.user) for row in rows.associations if row.deleted}
    if not gone:
        return
    if not gone.isdisjoint([(ROOT, ""), (ROOT, ROOT)]):
        raise refusal("You are not allowed to remove the root account or the root user.")
    cluster = state.manifest.metadata.name
    jobs = [
        f" JobID = {job.id:<10} C = {cluster:<10} A = {job.spec.account:<10} U = {job.owner.user:<9}"
        for job in state.queue.values()
        if (job.spec.account, job.owner.user) in gone or (job.spec.account, "") in gone
    ]
    if jobs:
        raise refusal("Error with request: Job(s) active, cancel job(s) before remove", *jobs[:_JOBS_SHOWN])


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
    check_names([*names, *keys])
    if len(names) * max(len(wanted), len(keys)) > MAX_NAMES:
        raise refusal(f"One command may add at most {MAX_NAMES} associations or keys.")
    for account in wanted:
        if not directory.has(account):
            raise refusal(f"This account '{account}' doesn't exist.")
    rows, new_users = Roster(), []
    for user in names:
        held, held_keys = directory.associations_of(user), directory.wckeys_of(user)
        if not held and not wanted:
            raise refusal("Need name of account to add user to.")
        if not held:
            new_users.append(user)
        new = (Association(0, account, user) for account in wanted if not directory.has(account, user))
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
        reached=[(row.account, row.user) for row in (*chosen, *(heir for heir in heirs if heir.user))],
    )


def _modify_users(directory: Directory, edit: accounts.ModifyUsers) -> Amendment:
    users, rows, reached = directory.users(edit.selection), Roster(), []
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
        meant = [row.account for row in held if row.account in (edit.selection.accounts or [row.account])]
        held = [settings.applied(row, edit.settings) if row.account in meant else row for row in held]
        reached += [(account, user) for account in meant]
        if edit.new_name:
            # Usage is kept by name, so the old name's rows stay, as deleted ones.
            rows.associations.extend(_renamed(held, edit.new_name, edit.default_account))
            rows.wckeys.extend(_renamed(keys, edit.new_name, edit.default_wckey))
        else:
            changed = {row.account: row for row in held if row.account in meant}
            changed |= {row.account: row for row in _with_default(held, [], edit.default_account)}
            rows.associations.extend(changed.values())
            rows.wckeys.extend(_with_default(keys, [], edit.default_wckey))
    return Amendment(rows, users, reached=reached)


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
