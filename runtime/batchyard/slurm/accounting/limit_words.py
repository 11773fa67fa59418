"""The limits as sacctmgr names, reads and prints them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import TypeVar

from batchyard.model.policy import MIB_IN, tres_name
from batchyard.model.qos import CLEAR, MAX_AMOUNT, LimitChanges, Limits
from batchyard.model.units import parse_minutes
from batchyard.slurm.accounting.layout import Column
from batchyard.slurm.accounting.terms import Terms, number
from batchyard.slurm.reports import values
from batchyard.slurm.session import CommandError

Row = TypeVar("Row")

_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?)([KMGTP]?)B?", re.IGNORECASE)


@dataclass(frozen=True)
class _Word:
    spellings: str
    header: str
    width: int
    field: str
    tres: str = ""
    """For the older names, which stand for one TRES of a limit."""

    @property
    def keys(self) -> list[str]:
        return self.spellings.replace("|", "").lower().split()


_COMMON = [
    _Word("GrpJ|obs", "GrpJobs", 7, "grp_jobs"),
    _Word("GrpJobsA|ccrue", "GrpJobsAccrue", 13, "grp_jobs_accrue"),
    _Word("GrpS|ubmitJobs", "GrpSubmit", 9, "grp_submit_jobs"),
    _Word("GrpTRES", "GrpTRES", 13, "grp_tres"),
    _Word("GrpTRESM|ins", "GrpTRESMins", 13, "grp_tres_mins"),
    _Word("GrpTRESR|unMins", "GrpTRESRunMins", 13, "grp_tres_run_mins"),
    _Word("GrpW|all", "GrpWall", 11, "grp_wall"),
    _Word("GrpN|odes", "GrpNodes", 8, "grp_tres", "node"),
    _Word("GrpCPUs", "GrpCPUs", 8, "grp_tres", "cpu"),
    _Word("GrpM|emory", "GrpMem", 7, "grp_tres", "mem"),
    _Word("GrpCPUM|ins", "GrpCPUMins", 11, "grp_tres_mins", "cpu"),
    _Word("GrpCPUR|unMins", "GrpCPURunMins", 13, "grp_tres_run_mins", "cpu"),
    _Word("MaxJ|obs", "MaxJobs", 7, "max_jobs"),
    _Word("MaxJobsA|ccrue", "MaxJobsAccrue", 13, "max_jobs_accrue"),
    _Word("MaxS|ubmitJobs", "MaxSubmit", 9, "max_submit_jobs"),
    _Word("MaxTRES|PerJob MaxTRESPJ", "MaxTRES", 13, "max_tres"),
    _Word("MaxTRESPerN|ode MaxTRESPN", "MaxTRESPerNode", 14, "max_tres_per_node"),
    _Word("MaxTRESM|insPerJob", "MaxTRESMins", 13, "max_tres_mins"),
    _Word("MaxW|allDurationPerJob", "MaxWall", 11, "max_wall"),
    _Word("MaxN|odesPerJob", "MaxNodes", 8, "max_tres", "node"),
    _Word("MaxCPUs|PerJob", "MaxCPUs", 8, "max_tres", "cpu"),
    _Word("MaxCPUM|insPerJob", "MaxCPUMins", 11, "max_tres_mins", "cpu"),
]
_OF_QOS = [
    *_COMMON,
    _Word("MaxJobsPerU|ser MaxJobsPU", "MaxJobsPU", 9, "max_jobs"),
    _Word("MaxJobsPerA|ccount MaxJobsPA", "MaxJobsPA", 9, "max_jobs_per_account"),
    _Word("MaxJobsAccruePerU|ser MaxJobsAccruePU", "MaxJobsAccruePU", 15, "max_jobs_accrue"),
    _Word("MaxJobsAccruePerA|ccount MaxJobsAccruePA", "MaxJobsAccruePA", 15, "max_jobs_accrue_per_account"),
    _Word("MaxSubmitJobsPerU|ser MaxSubmitJobsPU MaxSubmitPU", "MaxSubmitPU", 11, "max_submit_jobs"),
    _Word(
        "MaxSubmitJobsPerA|ccount MaxSubmitJobsPA MaxSubmitPA",
        "MaxSubmitPA",
        11,
        "max_submit_jobs_per_account",
    ),
    _Word("MaxTRESPerU|ser MaxTRESPU", "MaxTRESPU", 13, "max_tres_per_user"),
    _Word("MaxTRESPerA|ccount MaxTRESPA", "MaxTRESPA", 13, "max_tres_per_account"),
    _Word("MaxCPUsPerU|ser MaxCPUsPU", "MaxCPUsPU", 9, "max_tres_per_user", "cpu"),
    _Word("MaxNodesPerU|ser MaxNodesPU", "MaxNodesPU", 10, "max_tres_per_user", "node"),
    _Word("MinT|RESPerJob", "MinTRES", 13, "min_tres"),
    _Word("MinC|PUsPerJob", "MinCPUs", 8, "min_tres", "cpu"),
]
ASSOCIATION_KEYS = " ".join(word.spellings for word in _COMMON)
QOS_KEYS = " ".join(word.spellings for word in _OF_QOS)
REFUSED = {"minp|riothreshold": "the scheduler chooses which jobs it reserves for"}

_ASSOCIATION_LABELS = {
    "grp_jobs": "GrpJobs", "grp_jobs_accrue": "GrpJobsAccrue", "grp_submit_jobs": "GrpSubmitJobs",
    "grp_tres": "GrpTRES", "grp_tres_mins": "GrpTRESMins", "grp_tres_run_mins": "GrpTRESRunMins",
    "grp_wall": "GrpWall", "max_jobs": "MaxJobs", "max_jobs_accrue": "MaxJobsPrioAcc",
    "max_submit_jobs": "MaxSubmitJobs", "max_tres": "MaxTRES",
    "max_tres_per_node": "MaxTRESPerNode", "max_tres_mins": "MaxTRESMins", "max_wall": "MaxWall",
}  # fmt: skip
_QOS_LABELS = {
    **{field: label for field, label in _ASSOCIATION_LABELS.items() if field.startswith("grp")},
    "max_jobs_accrue_per_account": "MaxJobsAccruePerAccount", "max_jobs_accrue": "MaxJobsAccruePerUser",
    "max_jobs_per_account": "MaxJobsPerAccount", "max_jobs": "MaxJobsPerUser",
    "max_submit_jobs_per_account": "MaxSubmitJobsPerAccount", "max_submit_jobs": "MaxSubmitJobsPerUser",
    "max_tres_per_account": "MaxTRESPerAccount", "max_tres": "MaxTRESPerJob",
    "max_tres_per_node": "MaxTRESPerNode", "max_tres_per_user": "MaxTRESPerUser", "min_tres": "MinTRESPerJob",
    "max_tres_mins": "MaxTRESMins", "max_wall": "MaxWall",
}  # fmt: skip


def read(terms: Terms) -> LimitChanges:
    changes: LimitChanges = {}
    for word in _OF_QOS:
        for text in (text for key in word.keys for text in terms.texts(key)):
            try:
                value, before = _value(word, text), changes.get(word.field)
            except ValueError as error:
                raise CommandError(
                    f"sacctmgr: error: Invalid value for {word.header} ({text}): {error}"
                ) from None
            changes[word.field] = (
                before | value if isinstance(before, dict) and isinstance(value, dict) else value
            )
    return changes


def _value(word: _Word, text: str) -> int | dict[str, int]:
    if word.tres:
        return {word.tres: _amount(word.tres, text)}
    if text == str(CLEAR):
        return CLEAR
    if word.field.endswith("wall"):
        return CLEAR if text.isalpha() and not parse_minutes(text) else parse_minutes(text)
    if "tres" not in word.field:
        return number(word.header, text)
    pairs = (item.partition("=") for item in text.split(","))
    return {tres_name(name): _amount(tres_name(name), amount) for name, _, amount in pairs}


def _amount(tres: str, text: str) -> int:
    if (text := text.strip()) == str(CLEAR):
        return CLEAR
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise ValueError(f"{tres} needs a number, or -1 for no limit")
    unit = match[2].upper()
    scale = MIB_IN.get(unit, 1) if tres == "mem" else 1024 * 1024 * MIB_IN[unit] if unit else 1
    amount = ceil(Fraction(match[1]) * Fraction(scale))
    if amount > MAX_AMOUNT:
        raise ValueError("it is too large")
    return amount


def tres_text(amounts: Mapping[str, int]) -> str:
    return ",".join(f"{name}={_amount_text(name, amount)}" for name, amount in sorted(amounts.items()))


def _amount_text(tres: str, amount: int) -> str:
    return values.size(amount, values.MEBIBYTES) if tres == "mem" and amount > 0 else str(amount)


def _text(field: str, value: int | Mapping[str, int] | None) -> str:
    if isinstance(value, Mapping):
        return tres_text(value)
    if value is None or value == CLEAR:
        return "" if value is None else "NONE"
    return values.duration(60 * value) if field.endswith("wall") else str(value)


def columns(limits: Callable[[Row], Limits], *, of_qos: bool) -> dict[str, Column[Row]]:
    def column(word: _Word) -> Column[Row]:
        def get(row: Row) -> str:
            value = getattr(limits(row), word.field)
            if word.tres:
                return _amount_text(word.tres, value[word.tres]) if word.tres in value else ""
            return _text(word.field, value)

        return Column(word.header, word.width, get, whole="tres" not in word.field)

    return {word.spellings: column(word) for word in _OF_QOS if of_qos or word in _COMMON}


def described(changes: LimitChanges, *, of_qos: bool) -> dict[str, str]:
    labels = _QOS_LABELS if of_qos else _ASSOCIATION_LABELS
    return {label: _text(field, changes[field]) for field, label in labels.items() if field in changes}
