"""Accounts, users, keys and QOS with their limits, from slurmdbd's database."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

import sqlalchemy as sa
from msgspec.structs import fields

from batchyard.model.accounts import Association, Payer, Roster, WCKey
from batchyard.model.limits import MAX_NUMBER
from batchyard.model.qos import Limits, Qos, QosFlag, QosPreemptMode, Tres

_COLUMNS = {
    "max_jobs": "max_jobs max_jobs_per_user",
    "max_submit_jobs": "max_submit_jobs max_submit_jobs_per_user",
    "max_wall": "max_wall_pj max_wall_duration_per_job",
    "max_tres": "max_tres_pj",
    "max_tres_per_node": "max_tres_pn",
    "max_tres_mins": "max_tres_mins_pj",
    "min_tres": "min_tres_pj",
    "max_tres_per_user": "max_tres_pu",
    "max_jobs_per_account": "max_jobs_pa",
    "max_submit_jobs_per_account": "max_submit_jobs_pa",
    "max_jobs_accrue": "max_jobs_accrue max_jobs_accrue_pu",
    "max_jobs_accrue_per_account": "max_jobs_accrue_pa",
    "max_tres_per_account": "max_tres_pa",
}
"""Where a limit is in an association's row or a QOS's, if not under its own name."""
_LOST = {
    "min_prio_thresh": "MinPrioThreshold",
    "max_tres_run_mins": "MaxTRESRunMins",
    "max_tres_run_mins_pa": "MaxTRESRunMinsPerAccount",
    "max_tres_run_mins_pu": "MaxTRESRunMinsPerUser",
    "preempt_exempt_time": "PreemptExemptTime",
    "usage_thres": "UsageThreshold",
    "limit_factor": "LimitFactor",
}
_FLAGS = (
    "PartitionMinNodes", "PartitionMaxNodes", "PartitionTimeLimit", "EnforceUsageThreshold", "NoReserve",
    "RequiresReservation", "DenyOnLimit", "OverPartQOS", "NoDecay", "UsageFactorSafe", "Relative",
)  # fmt: skip
"""From the lowest bit up."""
_PREEMPT_MODES: dict[int, QosPreemptMode] = {1: "suspend", 2: "requeue", 8: "cancel"}
_PLAIN_USER = 1
_NO_AMOUNT = 2**63
_NAMES_SHOWN = 10

Row = Mapping[Any, Any]


class Slurmdbd:
    def __init__(self, source: sa.Connection, cluster: str) -> None:
        self.source, self._cluster = source, cluster
        self._lost: dict[str, dict[str, None]] = {}
        self._tres = {
            str(row["id"]): "/".join(filter(None, (row["type"], row["name"]))).lower()
            for row in self._rows("tres_table")
        }
        self._qos_rows = self._rows("qos_table")
        self.qos_names: dict[int, str] = {row["id"]: row["name"] for row in self._qos_rows}

    def table(self, name: str) -> str:
        return f"{self._cluster}_{name}_table"

    def _rows(self, table: str) -> list[Row]:
        query = sa.select(sa.text("*")).select_from(sa.table(table)).where(sa.text("deleted = 0"))
        return list(self.source.execute(query).mappings())

    def _lose(self, what: str, whose: str) -> None:
        self._lost.setdefault(what, {})[whose] = None

    def notes(self) -> Iterator[str]:
        for what, names in self._lost.items():
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            yield f"slurmdbd: {what}: {', '.join(list(names)[:_NAMES_SHOWN])}{more}"

    def amounts(self, text: str, whose: str = "") -> Tres:
        """Of `1=8,1001=2`. What Batchyard does not count is left out, and with `whose` noted."""
        found = {}
        for number, _, amount in (item.partition("=") for item in text.split(",")):
            name = self._tres.get(number, "")
            if name and amount.isdigit() and int(amount) < _NO_AMOUNT:
                if name in ("cpu", "mem", "node", "billing") or name.startswith(("gres/", "license/")):
                    found[name] = int(amount)
                elif whose:
                    self._lose(f"a limit on {name} is not carried over", whose)
        return found

    def _limits(self, row: Row, whose: str) -> Limits:
        found: dict[str, Any] = {}
        for each in fields(Limits):
            value = next(
                (row[name] for name in _COLUMNS.get(each.name, each.name).split() if name in row), None
            )
            if isinstance(value, str):
                found[each.name] = self.amounts(value, whose)
            elif _is_set(value):
                found[each.name] = value
        for column, name in _LOST.items():
            if row.get(column) and (isinstance(row[column], str) or _is_set(row[column])):
                self._lose(f"{name} is not carried over", whose)
        return Limits(**found)

    def _qos_list(self, *columns: str | bytes) -> tuple[str, ...]:
        """Of `,1,2,` or `,+3,-1,`."""
        text = ",".join(each.decode() if isinstance(each, bytes) else each for each in columns)
        items = ((item.rstrip("0123456789"), item.lstrip("+-")) for item in text.split(","))
        known = {str(number): name for number, name in self.qos_names.items()}
        return tuple(dict.fromkeys(sign + known[number] for sign, number in items if number in known))

    def _qos(self, row: Row) -> Qos:
        whose = f"QOS {row['name']}"
        flags: list[Any] = [name for bit, name in enumerate(_FLAGS) if (row["flags"] or 0) >> bit & 1]
        for name in flags:
            if name not in get_args(QosFlag):
                self._lose(f"the flag {name} is not carried over", whose)
        modes = (mode for bit, mode in _PREEMPT_MODES.items() if (row["preempt_mode"] or 0) & bit)
        return Qos(
            row["id"],
            row["name"],
            row["description"] or "",
            min(row["priority"] or 0, MAX_NUMBER),
            row["usage_factor"],
            tuple(sorted(name for name in flags if name in get_args(QosFlag))),
            # A relative limit is a percentage.
            Limits() if "Relative" in flags else self._limits(row, whose),
            self._qos_list(row["preempt"]),
            next(modes, "cluster"),
            row["grace_time"] if _is_set(row["grace_time"]) else 0,
        )

    def _associations(self) -> Iterator[Association]:
        accounts = {row["name"]: row for row in self._rows("acct_table")}
        for row in sorted(self._rows(self.table("assoc")), key=lambda row: row["id_assoc"]):
            account, user, partition = _payer(row)
            about: Row = {} if user else accounts.get(account, {})
            whose = (f"{user} in {account}" if user else account) + f" for {partition}" * bool(partition)
            yield Association(
                row["id_assoc"],
                account,
                user,
                "" if user else row["parent_acct"],
                about.get("description", ""),
                about.get("organization", ""),
                partition,
                default=bool(user and row["is_def"]),
                shares=row["shares"] if 0 <= row["shares"] <= MAX_NUMBER else 1,
                priority=row["priority"] if _is_set(row["priority"]) else None,
                qos=self._qos_list(row["qos"], row["delta_qos"]),
                default_qos=self.qos_names.get(row["def_qos_id"], ""),
                limits=self._limits(row, whose),
            )

    def roster(self) -> Roster:
        for row in self._rows("acct_coord_table"):
            self._lose("coordinators are not carried over", f"{row['user']} of {row['acct']}")
        for row in self._rows("user_table"):
            if row["admin_level"] > _PLAIN_USER and row["name"] != "root":
                self._lose("AdminLevel is not carried over", row["name"])
        # Slurm adds a key with * for jobs that gave none.
        keys = [
            WCKey(row["id_wckey"], row["wckey_name"], row["user"], bool(row["is_def"]))
            for row in self._rows(self.table("wckey"))
            if row["wckey_name"] and not row["wckey_name"].startswith("*")
        ]
        return Roster(list(self._associations()), keys, [self._qos(row) for row in self._qos_rows])

    def payers(self) -> dict[int, Payer]:
        """Users' associations by id, even those that were deleted."""
        query = sa.select(sa.text("id_assoc, acct, user, `partition`")).select_from(
            sa.table(self.table("assoc"))
        )
        rows = self.source.execute(query).mappings()
        return {row["id_assoc"]: _payer(row) for row in rows if row["user"]}

    def next_job_id(self) -> int:
        highest = sa.select(sa.func.max(sa.column("id_job", sa.BigInteger))).select_from(
            sa.table(self.table("job"))
        )
        return int(self.source.scalar(highest) or 0) + 1


def _payer(row: Row) -> Payer:
    return row["acct"], row["user"], row["partition"].lower()


def _is_set(value: float | None) -> bool:
    return value is not None and 0 <= value <= MAX_NUMBER
