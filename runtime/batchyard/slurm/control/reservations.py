"""scontrol's verbs about reservations."""

from typing import Any, cast, get_args

from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.reservation import Listed, ReservationChange
from batchyard.model.units import parse_minutes
from batchyard.slurm.control.words import keyword
from batchyard.slurm.errors import error_text
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import values
from batchyard.slurm.times import parse_time
from batchyard.transport.requests import DeleteReservation, Reserve

NAME = "Res|ervationName"
_KEYS = (
    NAME, "Ac|counts", "Com|ment", "D|uration", "E|ndTime", "Fe|atures", "Fl|ags", "G|roups", "NodeC|nt",
    "NodeC|ount", "Nodes", "P|artitionName", "St|artTime", "T|RES", "U|sers",
)  # fmt: skip
_REFUSED_KEYS = (
    "B|urstBuffer", "CoreC|nt", "CoreC|ount", "CPUC|nt", "CPUC|ount", "L|icenses", "M|axStartDelay",
    "Sk|ip", "W|atts",
)  # fmt: skip
_FLAGS = {
    "m|aintenance": "MAINT", "o|verlap": "OVERLAP", "i|gnore_jobs": "IGNORE_JOBS", "d|aily": "DAILY",
    "weekl|y": "WEEKLY", "weekd|ay": "WEEKDAY", "weeke|nd": "WEEKEND",
    "no_hold|_jobs_after_end": "NO_HOLD_JOBS_AFTER_END", "st|atic_alloc": "", "pa|rt_nodes": "",
}  # fmt: skip
"""The last two are implied: every reservation keeps its nodes, and one of a whole partition says so."""
_REFUSED_FLAGS = (
    "a|ny_nodes", "fi|rst_cores", "fl|ex", "h|ourly", "l|icense_only", "mag|netic", "pu|rge_comp",
    "r|eplace_down", "sp|ec_nodes", "t|ime_float",
)  # fmt: skip


class _Reader:
    def __init__(self, session: Session, *, create: bool) -> None:
        self._session, self._create = session, create
        self.name = ""
        self.fields: dict[str, Any] = {"added": {}, "removed": {}}

    def refusal(self, problem: str) -> CommandError:
        outcome = "No reservation created." if self._create else "No reservation update."
        return CommandError(f"scontrol: error: {problem}  {outcome}")

    def read(self, word: str) -> None:
        key, equals, value = word.partition("=")
        sign = key[-1:] if key.endswith(("+", "-")) else ""
        key = key.removesuffix(sign)
        if not equals and keyword(key, ["res|ervation"]):
            return
        name = keyword(key, _KEYS) if equals else None
        if name == "tres" and value.lower().startswith("node=") and "," not in value:
            name, value = "nodecnt", value.partition("=")[2]
        if name == "tres" or keyword(key, _REFUSED_KEYS):
            raise self.refusal(f"{word[:80]} is not supported: a reservation is of whole nodes.")
        if name is None or (sign and name not in (*get_args(Listed), "duration")):
            raise self.refusal(f"Unknown parameter {word}.")
        try:
            self._set(name, sign, values.text(value))
        except ValueError:
            what = {"starttime": "start time", "endtime": "end time", "nodecnt": "node count"}.get(name, name)
            raise self.refusal(f"Invalid {what} {word}.") from None

    def _set(self, name: str, sign: str, value: str) -> None:
        # In a list of users or accounts, a leading `-` denies instead of removing.
        if value.startswith("+") or (
            value.startswith("-") and name in ("nodes", "duration") and value != "-1"
        ):
            sign, value = value[0], value[1:]
        match name:
            case "reservationname":
                self.name = value
            case "comment" | "features" | "partitionname":
                self.fields[name.removesuffix("name")] = value
            case "starttime" | "endtime":
                self.fields[name.removesuffix("time")] = parse_time(value, self._session.environment)
            case "duration" if sign:
                self.fields["more_minutes"] = int(f"{sign}1") * parse_minutes(value)
            case "duration":
                self.fields["minutes"] = parse_minutes(value)
                if not self.fields["minutes"] and not value.strip("0:-"):
                    raise ValueError(value)
            case "nodecnt" | "nodecount":
                self.fields["node_count"] = values.positive(value)
            case "nodes":
                self._list("nodes", sign, ["ALL"] if value.upper() == "ALL" else hostlist.expand(value))
            case "flags":
                for flag in filter(None, value.split(",")):
                    removed = sign == "-" or flag.startswith("-")
                    self._list("flags", "-" if removed else "+", self._flag(flag.lstrip("+-")))
            case _:
                names = [each.strip() for each in value.split(",") if each.strip()]
                self._list(
                    cast(Listed, name), sign, [n.lower() for n in names] if name == "accounts" else names
                )

    def _flag(self, word: str) -> list[str]:
        if refused := keyword(word.partition("=")[0], _REFUSED_FLAGS):
            raise self.refusal(f"The flag {refused.upper()} is not supported.")
        for entry, flag in _FLAGS.items():
            if keyword(word, [entry]):
                return [flag] if flag else []
        raise self.refusal(f"Error parsing flags {word}.")

    def _list(self, field: Listed, sign: str, names: list[str]) -> None:
        if sign:
            lists = self.fields["added" if sign == "+" else "removed"]
            lists[field] = (*lists.get(field, ()), *names)
        else:
            self.fields[field] = tuple(names)

    def change(self) -> ReservationChange:
        change = ReservationChange(**self.fields)
        if change.end is not None and change.minutes is not None:
            raise self.refusal("Give an end time or a duration, not both.")
        needs = {
            "A start time must be given.": change.start is not None,
            "An end time or duration must be given.": change.end is not None or change.minutes is not None,
            "Nodes, NodeCnt or PartitionName must be specified.": change.nodes
            or change.node_count
            or change.partition,
            "Either Users/Groups and/or Accounts must be specified.": change.users
            or change.groups
            or change.accounts,
        }
        for problem, given in needs.items() if self._create else ():
            if not given:
                raise self.refusal(problem)
        return change


async def reserve(session: Session, words: list[str], *, create: bool) -> list[str]:
    """Returns the lines that report failures."""
    if create and not any(keyword(word.partition("=")[0], [NAME]) for word in words):
        raise CommandError(f"scontrol: error: create {words[0].partition('=')[0]} is not supported")
    reader = _Reader(session, create=create)
    for word in words:
        reader.read(word)
    change = reader.change()
    try:
        for user in (*(change.users or ()), *change.added.get("users", ())):
            if await session.user_id(user.removeprefix("-")) is None or user.removeprefix("-").isdigit():
                raise RequestError(ErrorCode.INVALID_REQUEST, "Invalid user id")
        for group in (*(change.groups or ()), *change.added.get("groups", ())):
            if await session.group_id(group) is None:
                raise RequestError(ErrorCode.INVALID_REQUEST, "Invalid group id")
        made = await session.call(Reserve(reader.name, change, create))
    except RequestError as error:
        text = error_text(error)
        cause = [] if text == error.detail else [f"scontrol: error: {error.detail}"]
        lines = [f"Error {'creating' if create else 'updating'} the reservation: {text}"]
        return cause + lines + [f"slurm_update error: {text}"] * (not create)
    session.out(f"Reservation created: {made.name}\n" if create else "Reservation updated.\n")
    return []


async def delete(session: Session, words: list[str]) -> list[str]:
    key, equals, name = words[0].partition("=")
    if not keyword(key, [NAME]):
        raise CommandError(f"scontrol: error: delete {key} is not supported")
    if bool(equals) == bool(words[1:]):
        raise CommandError("scontrol: error: name one reservation, as in `delete ReservationName=NAME`")
    try:
        await session.call(DeleteReservation(values.text(name if equals else words[1])))
    except RequestError as error:
        return [f"delete_reservation {words[0]}: {error_text(error)}"]
    return []
