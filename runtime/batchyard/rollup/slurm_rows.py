"""What the rows of slurmdbd's tables mean. Each class lists the columns that are read, by their names."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from batchyard.model import indexes
from batchyard.model.accounts import Catalog
from batchyard.model.usage import ROOT, Event, Reservation, Run, RunStep

_NO_VALUE, _NO_VALUE_64 = 2**32 - 2, 2**64 - 2
_STATES = (
    "PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL",
    "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY",
)  # fmt: skip
_STATE_FLAGS = {0x2000: "RESIZING", 0x400: "REQUEUED", 0x1000: "SPECIAL_EXIT", 0x80000: "REVOKED"}
_STEP_NAMES = {-3: "TBD", -4: "extern", -5: "batch", -6: "interactive"}
_NODE_FUTURE, _NODE_POWERED_DOWN = 6, 0x1000
_NO_NODES = "None assigned"


class Row(msgspec.Struct, array_like=True, gc=False):
    pass


class JobRow(Row):
    job_db_inx: int
    id_job: int
    id_array_job: int
    id_array_task: int
    array_task_str: str | None
    array_task_pending: int
    het_job_id: int
    het_job_offset: int
    job_name: str
    id_assoc: int
    account: str | None
    id_user: int
    id_group: int
    id_wckey: int
    wckey: str
    partition: str
    id_qos: int
    id_resv: int
    state: int
    kill_requid: int | None
    exit_code: int
    priority: int
    time_submit: int
    time_eligible: int
    time_start: int
    time_end: int
    timelimit: int
    nodelist: str | None
    tres_alloc: str
    tres_req: str
    cpus_req: int
    work_dir: str
    deleted: int


class StepRow(Row):
    job_db_inx: int
    id_step: int
    step_het_comp: int
    step_name: str
    state: int
    kill_requid: int | None
    exit_code: int
    time_start: int
    time_end: int
    time_suspended: int
    nodelist: str
    task_cnt: int
    tres_alloc: str
    user_sec: int
    user_usec: int
    sys_sec: int
    sys_usec: int
    tres_usage_in_max: str


class SuspendRow(Row):
    job_db_inx: int
    time_start: int
    time_end: int


class EventRow(Row):
    node_name: str
    time_start: int
    time_end: int
    state: int
    tres: str
    reason: str


class ReservationRow(Row):
    id_resv: int
    resv_name: str
    time_start: int
    time_end: int
    nodelist: str
    tres: str
    flags: int
    assoclist: str


@lru_cache(maxsize=4096)
def _state(code: int, cancelled_by: int | None) -> str:
    for flag, name in _STATE_FLAGS.items():
        if code & flag:
            return name
    name = _STATES[code & 0xFF] if code & 0xFF < len(_STATES) else "?"
    known = cancelled_by is not None and 0 <= cancelled_by < _NO_VALUE
    return f"{name} by {cancelled_by}" if name == "CANCELLED" and known else name


@lru_cache(maxsize=4096)
def _exit_code(status: int) -> str:
    if not 0 <= status < _NO_VALUE:
        return "0:0"
    return f"0:{status & 0x7F}" if status & 0x7F else f"{status >> 8 & 0xFF}:0"


def _label(row: JobRow) -> str:
    if row.id_array_job and row.id_array_task < _NO_VALUE:
        return f"{row.id_array_job}_{row.id_array_task}"
    if tasks := row.array_task_str:
        if tasks.startswith("0x"):
            bits = f"{int(tasks, 16):b}"[::-1]
            tasks = indexes.render(indexes.collect(place for place, bit in enumerate(bits) if bit == "1"))
        return f"{row.id_array_job}_[{tasks}]"
    return f"{row.het_job_id}+{row.het_job_offset}" if row.het_job_id else str(row.id_job)


class Names:
    """Turns one cluster's ids into names. One that its tables lack becomes `#ID`, and is charged so."""

    def __init__(
        self, catalog: Catalog, qos: Mapping[int, str], reservations: Sequence[ReservationRow]
    ) -> None:
        self._payers = {each.id: (each.account, each.user, each.partition) for each in catalog.associations}
        self._wckeys = {each.id: each.name for each in catalog.wckeys}
        self._tres, self._qos = {str(number): name for number, name in catalog.tres}, qos
        self._reservations = {row.id_resv: row.resv_name for row in reservations}
        self.tres = lru_cache(maxsize=4096)(self._tres_text)

    def _tres_text(self, text: str) -> str:
        pairs = (item.partition("=")[::2] for item in text.split(",") if item)
        counts = {self._tres.get(key, f"#{key}"): int(count) for key, count in pairs}
        return ",".join(f"{name}={count}" for name, count in sorted(counts.items()) if 0 < count < 2**63)

    def _payer(self, number: int) -> tuple[str, str, str]:
        return self._payers.get(number) or (f"#{number}", "", "")

    def run(self, row: JobRow, suspensions: Sequence[Any], steps: Sequence[Any]) -> Run:
        # Without enforcement a job may have no association, and Slurm then charges nobody.
        payer = self._payer(row.id_assoc) if row.id_assoc else (row.account or ROOT, str(row.id_user), "")
        wckey = self._wckeys.get(row.id_wckey, row.wckey or f"#{row.id_wckey}") if row.id_wckey else row.wckey
        return Run(
            row.id_job, row.id_array_job or row.het_job_id or row.id_job,
            _label(row) if row.id_array_job or row.het_job_id else str(row.id_job),
            row.job_name, payer[1], row.id_user, row.id_group, payer[0], wckey, row.partition,
            self._qos.get(row.id_qos, ""), _state(row.state, row.kill_requid), _exit_code(row.exit_code),
            row.time_submit, row.time_eligible if row.time_eligible < _NO_VALUE else 0, row.time_start,
            row.time_end, row.timelimit if row.timelimit < _NO_VALUE else 0,
            "" if row.nodelist == _NO_NODES else row.nodelist or "",
            self.tres(row.tres_alloc), self.tres(row.tres_req), row.cpus_req * (row.array_task_pending or 1),
            row.work_dir, row.id_resv, self._reservations.get(row.id_resv, ""), payer[2],
            tuple(sorted((each.time_start, each.time_end) for each in suspensions)) if suspensions else (),
            tuple(map(self._step, sorted(steps, key=_step_order))) if steps else (),
            0, "", row.priority, bool(row.deleted),
        )  # fmt: skip

    def _step(self, row: StepRow) -> RunStep:
        label = _STEP_NAMES.get(row.id_step) or str(row.id_step)
        peaks = dict(item.partition("=")[::2] for item in row.tres_usage_in_max.split(","))
        return RunStep(
            label if row.step_het_comp >= _NO_VALUE else f"{label}+{row.step_het_comp}",
            row.step_name, _state(row.state, row.kill_requid), _exit_code(row.exit_code),
            row.time_start, row.time_end, row.time_suspended, row.nodelist, row.task_cnt,
            self.tres(row.tres_alloc), row.user_sec + row.user_usec / 1e6, row.sys_sec + row.sys_usec / 1e6,
            peak if (peak := int(peaks.get("2") or 0)) < _NO_VALUE_64 else 0,
        )  # fmt: skip

    def event(self, row: EventRow) -> Event:
        rest = row.node_name, row.time_start, row.time_end, self.tres(row.tres), row.reason
        if not row.node_name:
            return Event("halt" if row.state else "capacity", *rest)
        planned = row.state & 0xF == _NODE_FUTURE or row.state & _NODE_POWERED_DOWN
        return Event("planned" if planned else "down", *rest)

    def reservation(self, row: ReservationRow) -> Reservation:
        # A negative id is an association that is kept out.
        payers = tuple(self._payer(int(item)) for item in row.assoclist.split(",") if item.isdigit())
        times = row.time_start, row.time_end
        return Reservation(
            row.id_resv, row.resv_name, *times, row.nodelist, self.tres(row.tres), row.flags, payers
        )


def _step_order(row: StepRow) -> tuple[int, int]:
    return row.id_step, row.step_het_comp
