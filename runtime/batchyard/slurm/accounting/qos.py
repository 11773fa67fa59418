"""`sacctmgr add`, `modify`, `delete` and `list` for QOS."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from batchyard.model.accounts import AddQos, Amendment, DeleteQos, ModifyQos
from batchyard.model.qos import CLEAR, Qos, QosFlag, QosPreemptMode, QosSettings
from batchyard.model.statements import StatementQuery
from batchyard.slurm.accounting import limit_words
from batchyard.slurm.accounting.layout import Column, Layout
from batchyard.slurm.accounting.terms import Terms, clears_usage, number
from batchyard.slurm.reports import values
from batchyard.slurm.reports.table import emit
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import GetStatements

_NAMES = "n|ames q|oslevel"
_SETTINGS = (
    f"d|escription prio|rity usagef|actor fl|ags preempt preemptm|ode gra|cetime {limit_words.QOS_KEYS}"
)
_AMENDABLE = ("flags", "preempt")
_REFUSED = limit_words.REFUSED | {
    "usaget|hreshold": "fair share orders jobs, and holds none back",
    "limitf|actor": "give the QOS limits of its own, which override those of associations",
    "preempte|xempttime": "the manifest's preemption.exemptSeconds holds for every QOS",
}
_FLAGS = {flag.lower(): flag for flag in get_args(QosFlag)}


def read(verb: str, where: Sequence[str], given: Sequence[str]) -> AddQos | ModifyQos | DeleteQos:
    keys = f"{_NAMES} {_SETTINGS}" if verb == "add" else _NAMES
    unknown = "Unknown option" if verb == "add" else "Unknown condition"
    terms = Terms(where, keys, bare="names", refused=_REFUSED, unknown=unknown, amendable=_AMENDABLE)
    names = terms.list("names", "qoslevel", lower=True)
    if not names:
        raise CommandError(f" Need name of QOS to {verb}.")
    if verb == "add":
        return AddQos(names, _settings(terms))
    keys = f"{_SETTINGS} raw|usage" * (verb == "modify")
    settings = _settings(Terms(given, keys, refused=_REFUSED, unknown="Unknown option", amendable=_AMENDABLE))
    if verb == "delete":
        return DeleteQos(names)
    if settings == QosSettings():
        raise CommandError(" You didn't give me anything to set")
    return ModifyQos(names, settings)


def _settings(terms: Terms) -> QosSettings:
    fields: dict[str, Any] = {}
    if "description" in terms:
        fields["description"] = terms.text("description").lower()
    for key, field in ("priority", "priority"), ("gracetime", "grace_seconds"):
        if key in terms:
            fields[field] = 0 if terms.text(key) == str(CLEAR) else number(key, terms.text(key))
    if "usagefactor" in terms:
        try:
            factor = float(terms.text("usagefactor"))
        except ValueError:
            raise CommandError(
                f" UsageFactor must be a number, which '{terms.text('usagefactor')}' is not"
            ) from None
        fields["usage_factor"] = 1.0 if factor == CLEAR else factor
    if "flags" in terms:
        fields["flags"] = tuple(_flag(word) for word in terms.list("flags") if word != str(CLEAR))
    if "preempt" in terms:
        fields["preempt"] = terms.list("preempt", lower=True)
    if "preemptmode" in terms:
        fields["preempt_mode"] = _preempt_mode(terms.list("preemptmode", lower=True))
    return QosSettings(limits=limit_words.read(terms), clear_usage=clears_usage(terms), **fields)


def _flag(word: str) -> str:
    name = word.lstrip("+-")
    if name.lower() not in _FLAGS:
        known = ",".join(_FLAGS.values())
        raise CommandError(f" Unknown QOS flag used in:\n  '{name}'\n Valid QOS flags are\n  '{known}'")
    return word[: -len(name)][:1] + str(_FLAGS[name.lower()])


def _preempt_mode(words: Sequence[str]) -> str:
    # Suspended jobs resume without Slurm's gang scheduler.
    mode = ",".join(word for word in words if word not in ("off", "gang")) or "cluster"
    if mode not in get_args(QosPreemptMode):
        raise CommandError(
            f" Bad Preempt Mode given: {mode}. The modes are {', '.join(get_args(QosPreemptMode))}."
        )
    return mode


def sections(edit: AddQos | ModifyQos | DeleteQos, done: Amendment) -> Iterator[tuple[str, list[str]]]:
    names = [qos.name for qos in done.rows.qos if qos.name in edit.names]
    if isinstance(edit, DeleteQos):
        yield "Deleting QOS(s)...", names
    elif isinstance(edit, ModifyQos):
        yield "Modified qos...", names
    elif names:
        given, last = edit.settings, done.rows.qos[-1]
        shown = {
            "Flags": ",".join(last.flags),
            "GraceTime": given.grace_seconds,
            **limit_words.described(given.limits, of_qos=True),
            "Preempt": ",".join(last.preempt),
            "PreemptMode": given.preempt_mode and given.preempt_mode.upper(),
            "Priority": given.priority,
            "UsageFactor": None if given.usage_factor is None else f"{given.usage_factor:.4f}",
        }
        yield "Adding QOS(s)", names
        lines = (
            f"{name:<{0 if name == 'MaxJobsPerUser' else 24}} = {value}"
            for name, value in shown.items()
            if value not in (None, "")
        )
        yield "Settings", [f"Description    = {last.description}", *lines]


def _blank(qos: Qos) -> str:
    return ""


_COLUMNS: dict[str, Column[Qos]] = {
    "N|ames": Column("Name", 10, lambda qos: qos.name),
    "Des|cription": Column("Descr", 20, lambda qos: qos.description),
    "ID": Column("ID", 6, lambda qos: qos.id, whole=True),
    "Prio|rity": Column("Priority", 10, lambda qos: qos.priority, whole=True),
    "Gra|ceTime": Column("GraceTime", 10, lambda qos: values.duration(qos.grace_seconds), whole=True),
    "Pree|mpt": Column("Preempt", 10, lambda qos: ",".join(qos.preempt)),
    "PreemptM|ode": Column("PreemptMode", 11, lambda qos: qos.preempt_mode),
    "Fl|ags": Column("Flags", 40, lambda qos: ",".join(qos.flags)),
    "UsageF|actor": Column("UsageFactor", 11, lambda qos: f"{qos.usage_factor:f}"),
    **limit_words.columns(lambda qos: qos.limits, of_qos=True),
    "PreemptE|xemptTime": Column("PreemptExemptTime", 19, _blank),
    "UsageT|hreshold": Column("UsageThres", 10, _blank),
    "LimitF|actor": Column("LimitFactor", 11, _blank),
    "MinP|rioThreshold": Column("MinPrioThres", 12, _blank),
}
_FIELDS = (
    "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,GrpTRES,"
    "GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,"
    "MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES"
)


async def show(session: Session, layout: Layout, words: Sequence[str]) -> None:
    terms = Terms(words, f"{_NAMES} i|ds d|escriptions f|ormat", "where withd|eleted", bare="names")
    columns = layout.columns(_COLUMNS, terms.list("format") or _FIELDS.split(","))
    found = await session.call(GetStatements(StatementQuery(roster=True)))
    rows = [qos for each in found for qos in each.roster.qos if "withdeleted" in terms or not qos.deleted]
    for field, keys in ("name", ("names", "qoslevel")), ("id", ("ids",)), ("description", ("descriptions",)):
        if wanted := set(terms.list(*keys, lower=True)):
            rows = [qos for qos in rows if str(getattr(qos, field)) in wanted]
    await emit(session, layout.lines(columns, rows))
