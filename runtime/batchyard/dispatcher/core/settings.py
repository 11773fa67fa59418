"""sacctmgr's changes to QOS, and to associations' shares, QOS and limits."""

import math
import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from batchyard.model import accounts
from batchyard.model.accounts import (
    Amendment,
    Association,
    Directory,
    Roster,
    Settings,
    Tree,
    partition_suffix,
)
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.lineage import amended, effective, lineage
from batchyard.model.policy import tres_name
from batchyard.model.qos import (
    CLEAR,
    MAX_AMOUNT,
    NORMAL,
    ONLY_OF_QOS,
    LimitChanges,
    Limits,
    Qos,
    QosFlag,
    QosSettings,
)

_NAME = re.compile(r"[^\s,|*\x00-\x1f\x7f][^\s,|\x00-\x1f\x7f]{0,254}")
_MAX_USAGE_FACTOR = 1e6
_ROWS_SHOWN = 20


def refusal(*lines: str) -> RequestError:
    return RequestError(ErrorCode.INVALID_ACCOUNTING, "\n".join(lines))


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            rule = "up to 255 characters, with no blank, comma or |, and no * at the start"
            raise refusal(f"{name[:80]!r} cannot be a name, which has {rule}.")


def _changed(limits: Limits, changes: LimitChanges) -> Limits:
    values: dict[str, Any] = msgspec.to_builtins(limits)
    for name, value in changes.items():
        if name not in Limits.__struct_fields__:
            raise refusal(f"There is no limit {name}.")
        if value == CLEAR:
            values.pop(name, None)
        elif isinstance(value, dict) and isinstance(before := values.get(name, {}), dict):
            values[name] = {tres: most for tres, most in (before | value).items() if most != CLEAR}
        else:
            values[name] = value
    try:
        return msgspec.convert(values, Limits)
    except msgspec.ValidationError as error:
        raise refusal(f"That is not a limit: {error}") from None


def _check_limits(limits: Limits, *, of_qos: bool) -> None:
    for name, value in msgspec.to_builtins(limits).items():
        if not of_qos and name in ONLY_OF_QOS:
            raise refusal(f"Only a QOS has the limit {name}.")
        for tres, most in value.items() if isinstance(value, dict) else ():
            try:
                if tres != tres_name(tres) or not 0 <= most <= MAX_AMOUNT:
                    raise ValueError(f"{tres}={most} is not a limit")
            except ValueError as error:
                raise refusal(f"{error}.") from None


def check_declared(changes: LimitChanges, declared: list[str]) -> None:
    """A limit on a misspelt resource would bind nobody."""
    known = dict.fromkeys(["gres/gpu", *declared])
    for value in changes.values():
        for name, most in value.items() if isinstance(value, dict) else ():
            if "/" in name and name not in known and most != CLEAR:
                raise refusal(f"The manifest has no {name}, only {', '.join(list(known)[:_ROWS_SHOWN])}.")


def _relisted(own: tuple[str, ...], changes: tuple[str, ...]) -> tuple[str, ...]:
    """An association's list of QOS. One that only amends its parent's goes on doing so."""
    if "" in changes:
        raise refusal("A QOS needs a name.")
    if not changes or any(name[0] not in "+-" for name in (*own, *changes)):
        names = amended(amended((), own), changes) if changes else ()
        if changes and not names:
            raise refusal("That would leave no QOS to use. With QOS='' an association has its parent's.")
        return tuple(sorted(names))
    return tuple({name[1:]: name for name in (*own, *changes)}.values())


def applied(row: Association, settings: Settings) -> Association:
    fields: dict[str, Any] = {"limits": _changed(row.limits, settings.limits)} if settings.limits else {}
    if settings.shares is not None:
        fields["shares"] = settings.shares
    if settings.priority is not None:
        fields["priority"] = None if settings.priority == CLEAR else settings.priority
    if settings.qos is not None:
        fields["qos"] = _relisted(row.qos, settings.qos)
    if settings.default_qos is not None:
        fields["default_qos"] = settings.default_qos
    return replace(row, **fields)


def beneath(directory: Directory, tops: list[Association]) -> list[Association]:
    named = {row.account for row in tops}
    within = Tree(directory.associations_of("")).within(named)
    rows = (row for user in sorted(directory.associations) for row in directory.associations_of(user))
    return [row for row in rows if row.account in within and (row.user or row.account not in named)]


def passed_down(rows: list[Association], settings: Settings) -> list[Association]:
    """An account's QOS+= and QOS-= reach those beneath it that have lists of their own."""
    if not settings.qos or any(name[:1] not in "+-" for name in settings.qos):
        return []
    listing = (row for row in rows if any(name[0] not in "+-" for name in row.qos))
    return [applied(row, Settings(qos=settings.qos)) for row in listing]


def check(directory: Directory, rows: Roster) -> None:
    """Against the directory as it will be with them."""
    qos = {
        name: row for name, row in (directory.qos | {q.name: q for q in rows.qos}).items() if not row.deleted
    }
    if NORMAL not in qos:
        raise refusal(f"The QOS {NORMAL} cannot be removed: it is that of jobs that have no other.")
    for row in rows.associations:
        if not row.deleted:
            _check_limits(row.limits, of_qos=False)
            listed = (name[1:] if name[:1] in "+-" else name for name in row.qos)
            _check_known(qos, [*listed, *filter(None, [row.default_qos])])
    for each in rows.qos:
        if not each.deleted:
            _check_qos(each, qos)
    try:
        TopologicalSorter({name: each.preempt for name, each in qos.items()}).prepare()
    except CycleError:
        raise refusal("Error with request: QOS Preemption loop detected") from None


def check_defaults(directory: Directory, rows: Roster, cluster: str) -> None:
    future = Directory(Roster([*directory.associations_of(""), *rows.associations]))
    tops = [row for row in rows.associations if not row.user]
    heirs = beneath(directory, tops) if tops else []
    reached = {row.payer: row for row in (*heirs, *rows.associations)}
    changed = (effective(lineage(future, row)) for row in reached.values())
    if lacking := [row for row in changed if row.default_qos and row.default_qos not in row.qos]:
        raise refusal(
            "These associations don't have access to their default qos.", *_defaults(lacking, cluster)
        )


def _defaults(rows: list[Association], cluster: str) -> list[str]:
    return [
        f" DefQOS = {row.default_qos:<10} C = {cluster:<10} A = {row.account:<20}"
        + f" U = {row.user:<9}" * bool(row.user)
        + partition_suffix(row.partition)
        for row in rows[:_ROWS_SHOWN]
    ]


def _check_known(qos: dict[str, Qos], names: Iterable[str]) -> None:
    for name in names:
        if name not in qos:
            raise refusal(f"You gave a bad qos '{name}'. Valid QOS's are {','.join(qos)}")


def _check_qos(qos: Qos, known: dict[str, Qos]) -> None:
    check_names([qos.name])
    if qos.name[0] in "+-" or qos.name != qos.name.lower():
        raise refusal(
            f"{qos.name!r} cannot be a QOS's name, which is in lower case and has no sign in front."
        )
    if not (math.isfinite(qos.usage_factor) and 0 <= qos.usage_factor <= _MAX_USAGE_FACTOR):
        raise refusal(f"UsageFactor must be from 0 to {_MAX_USAGE_FACTOR:.0f}.")
    _check_limits(qos.limits, of_qos=True)
    _check_known(known, qos.preempt)


def _set(qos: Qos, settings: QosSettings) -> Qos:
    plain = ("description", "priority", "usage_factor", "preempt_mode", "grace_seconds")
    fields: dict[str, Any] = {name: value for name in plain if (value := getattr(settings, name)) is not None}
    if "" in (*(settings.flags or ()), *(settings.preempt or ())):
        raise refusal("A flag or a QOS needs a name.")
    if settings.flags is not None:
        flags = amended(qos.flags if settings.flags else (), settings.flags)
        fields["flags"] = tuple(flag for flag in get_args(QosFlag) if flag in flags)
    if settings.preempt is not None:
        fields["preempt"] = tuple(sorted(amended(qos.preempt if settings.preempt else (), settings.preempt)))
    return replace(qos, limits=_changed(qos.limits, settings.limits), **fields)


def add_qos(directory: Directory, edit: accounts.AddQos) -> Amendment:
    names = [name for name in dict.fromkeys(edit.names) if name not in directory.qos]
    return Amendment(Roster(qos=[_set(Qos(0, name, name), edit.settings) for name in names]))


def modify_qos(directory: Directory, edit: accounts.ModifyQos) -> Amendment:
    chosen = (directory.qos[name] for name in dict.fromkeys(edit.names) if name in directory.qos)
    return Amendment(Roster(qos=[_set(qos, edit.settings) for qos in chosen]))


def delete_qos(directory: Directory, edit: accounts.DeleteQos, cluster: str) -> Amendment:
    gone = directory.qos.keys() & edit.names
    rows = [row for user in directory.associations for row in directory.associations_of(user)]
    if defaulting := [row for row in rows if row.default_qos in gone]:
        raise refusal(
            "Associations listed below have these as their Default QOS.", *_defaults(defaulting, cluster)
        )
    changed = [
        replace(qos, deleted=name in gone, preempt=tuple(each for each in qos.preempt if each not in gone))
        for name, qos in directory.qos.items()
        if name in gone or not gone.isdisjoint(qos.preempt)
    ]
    kept = ((row, tuple(name for name in row.qos if name.lstrip("+-") not in gone)) for row in rows)
    return Amendment(
        Roster([replace(row, qos=names) for row, names in kept if names != row.qos], qos=changed)
    )
