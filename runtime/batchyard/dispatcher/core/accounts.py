"""Checks and makes sacctmgr's changes, and gives a job its default account and key."""

import math
from collections.abc import Iterable
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from batchyard.dispatcher.core import account_edits, priority, settings
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked, Refer, ReplyFromAccounting
from batchyard.dispatcher.core.settings import check_names, refusal
from batchyard.dispatcher.core.state import State
from batchyard.model import accounts, tres
from batchyard.model.accounts import (
    Amendment,
    Association,
    Directory,
    Payer,
    Roster,
    Tree,
    WCKey,
    partition_suffix,
)
from batchyard.model.job import JobSpec
from batchyard.model.lineage import lineage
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
    qos = spec.qos.lower() if spec.qos.lower() in state.qos else spec.qos
    return replace(spec, account=account, wckey=wckey, qos=qos)


def with_default_qos(state: State, user: str, spec: JobSpec) -> JobSpec:
    """Once its account and partition are known, which together decide it."""
    if spec.qos or len(state.qos) == 1:
        return spec
    own = state.ledger.bucket(user, spec, spec.partition).association
    return replace(spec, qos=own.default_qos or (own.qos[0] if len(own.qos) == 1 else NORMAL))


def get_statements(state: State, call: Asked, request: GetStatements) -> object:
    raise Refer(ReplyFromAccounting(call, request))


def run_rollup(state: State, call: Asked, request: RunRollup) -> Done:
    require_administrator(state, call, "roll up or archive usage")
    raise Refer(ReplyFromAccounting(call, request))


def change(state: State, call: Asked, request: ChangeAccounts) -> Amendment:
    require_administrator(state, call, "change accounts and users")
    directory, cluster = state.directory, state.manifest.metadata.name
    edit = request.edit
    amendment = account_edits.work_out(directory, edit, cluster)
    rows, given = _numbered(directory, amendment.rows), getattr(edit, "settings", None)
    if given:
        settings.check_declared(given.limits, tres.declared(state.manifest.spec))
    _check_unused(state, rows)
    settings.check(directory, rows)
    if isinstance(given, accounts.Settings) and (given.default_qos or given.qos is not None):
        settings.check_defaults(directory, rows, cluster)
    if not request.test_only:
        _commit(state, rows, _usage_after(state, edit, amendment))
    return replace(amendment, rows=rows)


def _commit(state: State, rows: Roster, usage: list[Consumption]) -> None:
    state.directory.update(rows)
    state.changes.associations |= {row.id: row for row in rows.associations}
    state.changes.wckeys |= {key.id: key for key in rows.wckeys}
    state.changes.qos |= {qos.id: qos for qos in rows.qos}
    for each in usage:
        state.ledger.set_usage(each)
    priority.settings_changed(state)


def _usage_after(state: State, edit: accounts.Edit, amendment: Amendment) -> list[Consumption]:
    """As far as the edit changes it."""
    # What is deleted and then made again starts afresh.
    if isinstance(edit, accounts.DeleteQos):
        return [Consumption(qos=qos.name) for qos in amendment.rows.qos if qos.deleted]
    if isinstance(edit, accounts.DeleteAccounts):
        return _cleared(state, (row.payer for row in amendment.rows.associations if not row.user))
    if (given := getattr(edit, "settings", None)) and given.clear_usage:
        qos = [Consumption(qos=qos.name) for qos in amendment.rows.qos]
        return _cleared(state, amendment.reached) + qos
    if isinstance(edit, accounts.ModifyUsers) and edit.new_name:
        own = {scope: meter for scope, meter in state.ledger.meters.items() if scope.user in amendment.users}
        return [Consumption(*scope.payer) for scope in own] + [
            Consumption(scope.account, edit.new_name, scope.partition, seconds=meter.read(state.now))
            for scope, meter in own.items()
        ]
    return []


def _cleared(state: State, payers: Iterable[Payer]) -> list[Consumption]:
    """An account's usage is that of all who are beneath it."""
    named = set(payers)
    whole = Tree(state.directory.associations_of("")).within(
        account for account, user, _ in named if not user
    )
    users = (scope for scope in state.ledger.meters if scope.user)
    return [Consumption(*scope.payer) for scope in users if scope.payer in named or scope.account in whole]


def load(state: State, call: Asked, request: LoadAccounts) -> Done:
    require_administrator(state, call, "load accounts")
    directory, given = state.directory, request.roster
    rows = Roster(
        account_edits.with_one_default_each(given.associations, directory.associations_of),
        account_edits.with_one_default_each(given.wckeys, directory.wckeys_of),
        given.qos,
    )
    labels = [*(row.payer for row in rows.associations), *(qos.name for qos in rows.qos)]
    if len(set(labels)) < len(labels):
        raise refusal("Each QOS and association may be given once.")
    rows = _numbered(directory, rows)
    _check_tree(Directory(Roster([*directory.associations_of(""), *rows.associations])), rows)
    _check_unused(state, rows)
    settings.check(directory, rows)
    for each in request.usage:
        check_names([each.qos] if each.qos else [each.account, each.user, each.partition or each.user])
        amounts = (each.at, *each.seconds.values())
        if (each.qos and any(each.payer)) or not all(0 <= n < math.inf for n in amounts):
            raise refusal(f"The usage of {each.user or each.qos} must be a user's or a QOS's, and 0 or more.")
    _commit(state, rows, request.usage)
    state.next_job_id = max(state.next_job_id, request.next_job_id)
    return Done()


def _check_tree(future: Directory, rows: Roster) -> None:
    check_names(name for key in rows.wckeys for name in (key.name, key.user))
    for row in rows.associations:
        check_names([row.account, *filter(None, (row.user, row.partition))])
        if row.partition != (row.partition.lower() if row.user else ""):
            raise refusal("Only a user's association has a partition, whose name is in lower case.")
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

    ids = count(directory.last_association + 1)
    known_keys, key_ids = directory.wckeys, count(directory.last_wckey + 1)
    known_qos, qos_ids = directory.qos_ids, count(max(directory.qos_ids.values()) + 1)
    return Roster(
        [number(row, directory.stored(row.payer), ids) for row in rows.associations],
        [number(key, known_keys.get(key.user, {}).get(key.name), key_ids) for key in rows.wckeys],
        [replace(qos, id=known_qos.get(qos.name) or next(qos_ids)) for qos in rows.qos],
    )


def _check_unused(state: State, rows: Roster) -> None:
    gone = {row.payer for row in rows.associations if row.deleted}
    if not gone:
        return
    if not gone.isdisjoint([(ROOT, "", ""), (ROOT, ROOT, "")]):
        raise refusal("You are not allowed to remove the root account or the root user.")
    cluster, jobs = state.manifest.metadata.name, []
    for job in state.queue.values():
        account, user = job.spec.account, job.owner.user
        own = state.directory.find(account, user, job.spec.partition)
        if (own and own.payer in gone) or (account, "", "") in gone:
            line = f" JobID = {job.id:<10} C = {cluster:<10} A = {account:<10} U = {user:<9}"
            jobs.append(line + partition_suffix(own.partition if own else ""))
    if jobs:
        raise refusal("Error with request: Job(s) active, cancel job(s) before remove", *jobs[:_JOBS_SHOWN])
