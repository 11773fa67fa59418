"""What an association inherits from the accounts above it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from batchyard.model.accounts import Association, Directory
from batchyard.model.qos import NORMAL, Limits
from batchyard.model.usage import ROOT

INHERITED = (
    "max_jobs", "max_submit_jobs", "max_jobs_accrue", "max_wall", "max_tres", "max_tres_per_node",
    "max_tres_mins",
)  # fmt: skip
_NO_LIMITS = Limits()


def lineage(directory: Directory, row: Association) -> tuple[Association, ...]:
    """The row, and then the accounts above it."""
    accounts, line = directory.associations.get("", {}), [row]
    above = row.account if row.user else row.parent
    while (line[-1].user or line[-1].account != ROOT) and len(line) <= len(accounts):
        if not (parent := accounts.get((above, "", "")) or accounts.get((ROOT, "", ""))):
            break
        line.append(parent)
        above = parent.parent
    return tuple(line)


def payer(directory: Directory, user: str, account: str, partition: str = "") -> Association:
    """The association that a job counts against, so that naming another account escapes no limit.

    A user who has none in that partition stands beneath the account, or beneath root, in a row with the id 0.
    """
    if not directory.partitions_of(account, user):
        account = directory.default_account(user) or (account if directory.has(account) else ROOT)
    return directory.find(account, user, partition) or Association(0, account, user)


def amended(names: Iterable[str], changes: Sequence[str]) -> set[str]:
    """Plain names replace them, and then `+NAME` adds one and `-NAME` removes one."""
    result = {name for name in changes if name[0] not in "+-"} or set(names)
    result.update(name[1:] for name in changes if name[0] == "+")
    return result.difference(name[1:] for name in changes if name[0] == "-")


def effective(line: Sequence[Association]) -> Association:
    """The first of a lineage, with all that it inherits."""
    qos, default, priority = {NORMAL}, "", None
    limits: dict[str, object] = {}
    for row in reversed(line):
        qos = amended(qos, row.qos) if row.qos else qos
        default = row.default_qos or default
        priority = priority if row.priority is None else row.priority
        for name in INHERITED if row.limits != _NO_LIMITS else ():
            value, before = getattr(row.limits, name), limits.get(name)
            if value is not None:
                limits[name] = before | value if isinstance(before, dict) else value
    own = line[0]
    return replace(
        own,
        qos=tuple(sorted(qos)),
        default_qos=default,
        priority=priority,
        limits=replace(own.limits, **limits),
    )
