"""The reports of how a cluster's time, and its reservations', was spent."""

from dataclasses import dataclass

from batchyard.model import hostlist
from batchyard.model.statements import Statement
from batchyard.model.usage import ClusterUse, Reservation, amounts
from batchyard.slurm.accounting.layout import Column
from batchyard.slurm.accounting.sheet import Sheet
from batchyard.slurm.reports import values
from batchyard.slurm.session import CommandError

_FLAGS = {
    0x1: "MAINT", 0x4: "DAILY", 0x10: "WEEKLY", 0x40: "IGNORE_JOBS", 0x100: "ANY_NODES", 0x400: "STATIC",
    0x1000: "PART_NODES", 0x4000: "OVERLAP", 0x8000: "SPEC_NODES", 0x80000: "ALL_NODES",
}  # fmt: skip


@dataclass(slots=True)
class _Use:
    cluster: str
    tres: str
    use: ClusterUse
    count: int


def _use(sheet: Sheet, statement: Statement, tres: str) -> _Use:
    use = statement.charges[0].cluster.get(tres) or ClusterUse()
    covered = statement.first <= sheet.since and sheet.until <= statement.last
    return _Use(
        statement.cluster, tres, use, use.reported // (sheet.until - sheet.since) if covered else use.count
    )


async def utilization(sheet: Sheet) -> None:
    if "node" in sheet.asked_tres:
        raise CommandError(
            "sreport: fatal: TRES node usage is no longer reported in the Cluster Utilization report.  "
            "Please use TRES CPU instead."
        )
    statements, unit = await sheet.fetch(), sheet.unit
    names = [name for name in sheet.tres(statements) if name != "node"]
    lines = [_use(sheet, each, tres) for each in statements if each.charges[0].cluster for tres in names]

    def part(header: str, field: str) -> Column[_Use]:
        width = unit.width(getattr(line.use, field) for line in lines)
        return Column(
            header, width, lambda line: unit(getattr(line.use, field), line.use.reported), whole=True
        )

    known: dict[str, Column[_Use]] = {
        "A|llocated": part("Allocated", "allocated"),
        "C|luster": Column("Cluster", 9, lambda line: line.cluster),
        "D|own": part("Down", "down"),
        "I|dle": part("Idle", "idle"),
        "O|verCommitted": part("Over Comm", "over"),
        "Planned Res|erved": part("Planned", "planned"),
        "Pl|annedDown": part("PLND Down", "planned_down"),
        "Rep|orted": Column(
            "Reported",
            unit.width(line.use.reported for line in lines),
            lambda line: unit(line.use.reported, line.count * (sheet.until - sheet.since)),
            whole=True,
        ),
        "TresC|ount": Column("TRES Count", 10, lambda line: line.count, whole=True),
        "TresN|ame": Column("TRES Name", 14, lambda line: line.tres),
    }
    fields = f"Cluster,{'TresName,' * bool(sheet.asked_tres)}Allocated,Down,PlannedDown,Idle,Planned,Reported"
    await sheet.print(
        "Cluster Utilization", [sheet.usage_note()], sheet.columns(known, fields), lines, length=False
    )


@dataclass(slots=True)
class _Held:
    statement: Statement
    reservation: Reservation
    tres: str

    def seconds(self, *, used: bool = False) -> int:
        charges, reservation = self.statement.charges[0], self.reservation
        row = (charges.used if used else charges.reserved).get((reservation.id, reservation.started))
        return row[charges.tres.index(self.tres)] if row and self.tres in charges.tres else 0

    def associations(self) -> str:
        payers, rows = set(self.reservation.associations), self.statement.roster.associations
        return ",".join(map(str, sorted(r.id for r in rows if r.payer in payers)))


def node_names(sheet: Sheet) -> tuple[str, ...]:
    try:
        return tuple(hostlist.expand(sheet.terms.text("nodes"))) if "nodes" in sheet.terms else ()
    except ValueError as error:
        raise CommandError(f" Nodes: {error}") from None


async def reservations(sheet: Sheet) -> None:
    statements, unit = await sheet.fetch(reservations=True, roster=True), sheet.unit
    names, nodes = set(sheet.terms.list("names")), set(node_names(sheet))
    wanted = sheet.tres(statements) if sheet.asked_tres else None
    lines = [
        _Held(statement, reservation, tres)
        for statement in statements
        for reservation in statement.reservations
        if not names or reservation.name in names
        if not nodes or not nodes.isdisjoint(hostlist.expand(reservation.nodes))
        for tres in amounts(reservation.tres)
        if wanted is None or tres in wanted
    ]
    width = unit.width((), 20)
    known: dict[str, Column[_Held]] = {
        "Al|located": Column(
            "Allocated", width, lambda h: unit(h.seconds(used=True), h.seconds()), whole=True
        ),
        "As|sociations": Column("Associations", 15, _Held.associations),
        "C|luster": Column("Cluster", 9, lambda h: h.statement.cluster),
        "E|nd": Column("End", 19, lambda h: sheet.clock(h.reservation.ended)),
        "F|lags": Column(
            "Flags", 20, lambda h: ",".join(n for bit, n in _FLAGS.items() if h.reservation.flags & bit)
        ),
        "I|dle": Column(
            "Idle", width, lambda h: unit(max(h.seconds() - h.seconds(used=True), 0), h.seconds()), whole=True
        ),
        "No|des": Column("Nodes", 15, lambda h: h.reservation.nodes),
        "N|ame": Column("Name", 9, lambda h: h.reservation.name),
        "R|eservationId": Column("Id", 8, lambda h: h.reservation.id, whole=True),
        "S|tart": Column("Start", 19, lambda h: sheet.clock(h.reservation.started)),
        "To|talTime": Column(
            "TotalTime", 9, lambda h: values.duration(h.reservation.ended - h.reservation.started), whole=True
        ),
        "TresC|ount": Column("TRES count", 10, lambda h: amounts(h.reservation.tres)[h.tres], whole=True),
        "TresN|ame": Column("TRES Name", 14, lambda h: h.tres),
        "TresT|ime": Column("TRES Time", width, lambda h: unit(h.seconds(), h.seconds()), whole=True),
    }
    columns = sheet.columns(known, "Cluster,Name,Start,End,TresName,Allocated,Idle")
    await sheet.print(
        "Reservation Utilization", [sheet.usage_note(any_tres=True)], columns, lines, length=False
    )
