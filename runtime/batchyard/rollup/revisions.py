"""Notes in the audit trail how each account's usage changes in a month that had been summed to its end."""

import logging
import time
from collections import Counter, defaultdict
from datetime import datetime

import msgspec

from batchyard.model.audit import USAGE, Entry, Value
from batchyard.model.usage import Charges
from batchyard.model.zones import zone_named
from batchyard.rollup.cluster import Cluster
from batchyard.store.usage.schema import revisions

log = logging.getLogger(__name__)


def _by_account(charges: Charges) -> defaultdict[str, Counter[tuple[str, str]]]:
    """The amount of each user and TRES."""
    accounts: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for (account, user, _), amounts in charges.associations.items():
        accounts[account].update({(user, tres): n for tres, n in zip(charges.tres, amounts, strict=True)})
    return accounts


def note_revisions(cluster: Cluster, began: int, old: Charges, new: Charges) -> None:
    state, before, after = cluster.state, _by_account(old), _by_account(new)
    month = datetime.fromtimestamp(began, zone_named(state.zone)).strftime("%Y-%m")
    entries = []
    for account in sorted({*before, *after}):
        sides = before[account], after[account]
        if not (moved := [key for key in sides[0] | sides[1] if sides[0][key] != sides[1][key]]):
            continue
        changes: dict[str, tuple[Value, Value]] = {}
        for tres in sorted({tres for _, tres in moved}):
            was, now = (sum(n for (_, name), n in side.items() if name == tres) for side in sides)
            changes[f"{tres}.{'joules' if tres == 'energy' else 'seconds'}"] = was, now
        users = ",".join(sorted({user for user, _ in moved}))
        details: dict[str, Value] = {
            "cluster": state.name,
            "month": month,
            "account": account,
            "users": users,
        }
        entries.append(Entry(int(time.time()), USAGE, "rollup", details=details, changes=changes))
    if entries:
        rows = [{"time": entry.time, "record": msgspec.msgpack.encode(entry)} for entry in entries]
        cluster.connection.execute(revisions.insert(), rows)
        log.warning("%s: the usage of %s has changed; see `batchyard audit --kind usage`", state.name, month)
