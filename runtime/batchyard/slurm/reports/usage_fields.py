"""The fields for what a step used, which sacct and sstat share.

Which task and node had an extreme is measured only for resident memory. For the rest it is given where
the step leaves no doubt, as is the least that a task used.
"""

from collections.abc import Callable
from dataclasses import dataclass

from batchyard.model.step import BATCH_STEP, Step, Usage
from batchyard.slurm.reports import values
from batchyard.slurm.reports.ledger import Entry, Measure
from batchyard.slurm.reports.view import View

_MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Quantity:
    total: Callable[[Usage], float]
    most: Callable[[Usage], float] | None = None
    located: bool = False
    """Whether the task with the most is known."""

    def amount(self, kind: str, usage: Usage) -> float | None:
        """`kind` is Tot, Ave, Max or Min."""
        if kind == "Tot":
            return self.total(usage)
        if kind == "Max" and self.most:
            return self.most(usage)
        return self.total(usage) / usage.tasks if kind == "Ave" or usage.tasks == 1 else None

    def place(self, kind: str, what: str, step: Step, usage: Usage) -> str:
        """`what` is Node or Task."""
        if self.located and kind == "Max" and usage.max_rss_node:
            return usage.max_rss_node if what == "Node" else str(usage.max_rss_task)
        if what == "Node":
            return step.shares[0].node if len(step.shares) == 1 else ""
        return "0" if step.task_count == 1 else ""


CPU = Quantity(lambda u: u.user_seconds + u.system_seconds)
RSS = Quantity(lambda u: u.total_rss, lambda u: u.max_rss, located=True)
VIRTUAL = Quantity(lambda u: u.total_virtual, lambda u: u.max_virtual)
PAGES = Quantity(lambda u: u.total_major_faults, lambda u: u.max_major_faults)
READ = Quantity(lambda u: u.total_read, lambda u: u.max_read)
WRITTEN = Quantity(lambda u: u.total_written, lambda u: u.max_written)
ENERGY = Quantity(lambda u: 0, lambda u: 0)

FLOWS = {
    "In": {"cpu": CPU, "energy": ENERGY, "fs/disk": READ, "mem": RSS, "pages": PAGES, "vmem": VIRTUAL},
    "Out": {"energy": ENERGY, "fs/disk": WRITTEN},
}

Spelling = Callable[[float, View], str]


def count(amount: float, view: View) -> str:
    return values.size(int(amount), values.BYTES, view.unit)


def mebibytes(amount: float, view: View) -> str:
    if amount > _MEBIBYTE:
        return values.size(amount / _MEBIBYTE, values.MEBIBYTES, view.unit)
    return f"{amount / _MEBIBYTE:.2f}M" if int(amount) else "0"


def _seconds(amount: float, view: View) -> str:
    return values.duration(int(amount))


def _measured(width: int, text: Callable[[Step, Usage, View], str]) -> Measure:
    return Measure(width, lambda e, v: text(e.step, e.usage, v) if e.step and e.usage.tasks else "")


def _amount(width: int, quantity: Quantity, kind: str, spell: Spelling) -> Measure:
    def text(step: Step, usage: Usage, view: View) -> str:
        amount = quantity.amount(kind, usage)
        return "" if amount is None else spell(amount, view)

    return _measured(width, text)


def _place(width: int, quantity: Quantity, kind: str, what: str) -> Measure:
    return _measured(width, lambda step, usage, view: quantity.place(kind, what, step, usage))


def _flow(flow: str, kind: str, what: str) -> Measure:
    def part(quantity: Quantity, step: Step, usage: Usage, view: View) -> str:
        amount = quantity.amount(kind, usage)
        if amount is None or (what == "Task" and quantity is ENERGY):
            return ""
        if what:
            return quantity.place(kind, what, step, usage)
        return (_seconds if quantity is CPU else count)(amount, view)

    def text(step: Step, usage: Usage, view: View) -> str:
        parts = ((name, part(quantity, step, usage, view)) for name, quantity in FLOWS[flow].items())
        return ",".join(f"{name}={value}" for name, value in parts if value)

    return _measured(len(f"TRESUsage{flow}{kind}{what}"), text)


def _frequency(entry: Entry, view: View) -> str:
    return "0" if entry.step and entry.step.id == BATCH_STEP else "Unknown"


def usage_fields(disk: Spelling, disk_width: int) -> dict[str, Measure]:
    """The two commands differ in how they print what was read and written."""
    fields = {
        "AveCPU": _amount(10, CPU, "Ave", _seconds),
        "AveCPUFreq": Measure(10, lambda e, v: "0" if e.step else ""),
        "AveDiskRead": _amount(disk_width, READ, "Ave", disk),
        "AveDiskWrite": _amount(disk_width, WRITTEN, "Ave", disk),
        "AvePages": _amount(10, PAGES, "Ave", count),
        "AveRSS": _amount(10, RSS, "Ave", count),
        "AveVMSize": _amount(10, VIRTUAL, "Ave", count),
        "ConsumedEnergy": Measure(14, lambda e, v: 0),
        "ConsumedEnergyRaw": Measure(17, lambda e, v: 0),
        "NTasks": Measure(8, lambda e, v: e.step.task_count if e.step else ""),
        "ReqCPUFreq": Measure(10, _frequency),
        **{f"ReqCPUFreq{end}": Measure(13, _frequency) for end in ("Gov", "Max", "Min")},
    }
    for name, quantity, spell, (width, node_width, task_width) in (
        ("MaxDiskRead", READ, disk, (12, 15, 15)),
        ("MaxDiskWrite", WRITTEN, disk, (12, 16, 16)),
        ("MaxPages", PAGES, count, (8, 12, 14)),
        ("MaxRSS", RSS, count, (10, 10, 10)),
        ("MaxVMSize", VIRTUAL, count, (10, 14, 14)),
        ("MinCPU", CPU, _seconds, (10, 10, 10)),
    ):
        fields[name] = _amount(width, quantity, name[:3], spell)
        fields[f"{name}Node"] = _place(node_width, quantity, name[:3], "Node")
        fields[f"{name}Task"] = _place(task_width, quantity, name[:3], "Task")
    for flow in FLOWS:
        for kind in ("Ave", "Max", "Min", "Tot"):
            for what in ("", "Node", "Task") if kind in ("Max", "Min") else ("",):
                fields[f"TRESUsage{flow}{kind}{what}"] = _flow(flow, kind, what)
    return fields


def alphabetical(fields: dict[str, Measure]) -> dict[str, Measure]:
    return {name: fields[name] for name in sorted(fields, key=str.lower)}
