"""What scontrol, sinfo and the JSON documents say about reservations."""

from collections.abc import Iterator

from batchyard.model.reservation import Reservation
from batchyard.slurm.reports import values
from batchyard.slurm.reports.documents import Document
from batchyard.slurm.reports.values import NULL
from batchyard.slurm.reports.view import View

NONE = "No reservations in the system"


def _state(reservation: Reservation, view: View) -> str:
    return "ACTIVE" if reservation.active(view.now) else "INACTIVE"


def _duration(reservation: Reservation) -> str:
    return values.duration(reservation.end - reservation.start)


def lines(reservation: Reservation, view: View) -> Iterator[str]:
    cpus = reservation.held.cpus
    yield (
        f"ReservationName={reservation.name} StartTime={view.clock(reservation.start)} "
        f"EndTime={view.clock(reservation.end)} Duration={_duration(reservation)}"
    )
    yield (
        f"Nodes={values.hosts(reservation.nodes)} NodeCnt={len(reservation.nodes)} CoreCnt={cpus} "
        f"Features={reservation.features or NULL} PartitionName={reservation.partition or NULL} "
        f"Flags={','.join(reservation.flags)}"
    )
    yield f"TRES=cpu={cpus}"
    yield (
        f"Users={','.join(reservation.users) or NULL} Groups={','.join(reservation.groups) or NULL} "
        f"Accounts={','.join(reservation.accounts) or NULL} Licenses=(null) "
        f"State={_state(reservation, view)} BurstBuffer=(null) Watts=n/a"
    )
    yield "MaxStartDelay=(null)"
    if reservation.comment:
        yield f"Comment={reservation.comment}"


def table(reservations: list[Reservation], view: View, *, header: bool) -> str:
    if not reservations:
        return f"{NONE}\n"
    rows = [("RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST")] * header
    rows += [
        (r.name, _state(r, view), view.clock(r.start), view.clock(r.end), _duration(r), values.hosts(r.nodes))
        for r in reservations
    ]
    width = max(9, *(len(reservation.name) for reservation in reservations))
    return "".join(
        "{:{width}}  {:>8}  {:>19}  {:>19}  {:>11}  {}\n".format(*row, width=width) for row in rows
    )


def document(reservation: Reservation) -> Document:
    return {
        **dict.fromkeys(("burst_buffer", "licenses"), ""),
        "features": reservation.features,
        "groups": ",".join(reservation.groups),
        "name": reservation.name,
        "accounts": ",".join(reservation.accounts),
        "core_count": reservation.held.cpus,
        "end_time": reservation.end,
        "flags": reservation.flags,
        "max_start_delay": 0,
        "node_count": len(reservation.nodes),
        "node_list": values.hosts(reservation.nodes),
        "partition": reservation.partition,
        "start_time": reservation.start,
        "tres": f"cpu={reservation.held.cpus}",
        "users": ",".join(reservation.users),
    }
