"""A node's own counters. Each finder returns None where the node has none, or else what reads them."""

import os
from collections.abc import Callable
from contextlib import suppress
from glob import glob

from batchyard.plugins.container import procfs

Counter = Callable[[], list[float]]
_SECTOR_BYTES = 512
_LANE_BYTES = 4
_INTERFACE = ("rx_packets", "tx_packets", "rx_bytes", "tx_bytes")
_FABRIC = ("port_rcv_packets", "port_xmit_packets", "port_rcv_data", "port_xmit_data")


def _number(path: str) -> int:
    with suppress(OSError, ValueError):
        return int(procfs.read(path))
    return 0


def _summed(parts: list[Counter]) -> Counter | None:
    """From 0, and never backwards, though a device is reset or goes away."""
    if not parts:
        return None
    last = [part() for part in parts]
    totals = [0.0] * len(last[0])

    def read() -> list[float]:
        for index, part in enumerate(parts):
            now = part()
            for column, (before, after) in enumerate(zip(last[index], now, strict=True)):
                totals[column] += max(0, after - before)
            if any(now):
                last[index] = now
        return totals

    return read


def network(root: str = "") -> Counter | None:
    """Packets and bytes, in and out. Bridges, bonds and IP over InfiniBand would count them twice."""

    def files(folder: str, names: tuple[str, ...], unit: int) -> Counter:
        units = (1, 1, unit, unit)
        return lambda: [_number(f"{folder}/{name}") * size for name, size in zip(names, units, strict=True)]

    others = [p for p in glob(f"{root}/sys/class/net/*/") if _number(p + "type") == 1]
    real = [path for path in others if os.path.exists(path + "device")]
    ports = glob(f"{root}/sys/class/infiniband/*/ports/*/counters")
    # In a pod there are only virtual interfaces.
    interfaces = real if real or ports else others
    return _summed(
        [files(path + "statistics", _INTERFACE, 1) for path in interfaces]
        + [files(path, _FABRIC, _LANE_BYTES) for path in ports]
    )


def filesystem(root: str = "") -> Counter | None:
    """Reads, their bytes, writes and theirs, of Lustre and NFS mounts and of local disks."""

    def lustre(descriptor: int) -> Counter:
        def read() -> list[float]:
            lines = {w[0]: w for line in _reread(descriptor).splitlines() if len(w := line.split()) >= 7}
            rows = [lines.get(name) for name in (b"read_bytes", b"write_bytes")]
            return [int(words[field]) if words else 0 for words in rows for field in (1, 6)]

        return read

    def disk(descriptor: int) -> Counter:
        def read() -> list[float]:
            fields = list(map(int, _reread(descriptor).split())) or [0] * 7
            return [fields[0], fields[2] * _SECTOR_BYTES, fields[4], fields[6] * _SECTOR_BYTES]

        return read

    def nfs() -> list[float]:
        totals = [0.0] * 4
        for words in map(bytes.split, procfs.peek(f"{root}/proc/self/mountstats").splitlines()):
            if words[:1] == [b"bytes:"]:
                totals[1], totals[3] = totals[1] + int(words[5]), totals[3] + int(words[6])
            elif words[:1] in ([b"READ:"], [b"WRITE:"]):
                totals[2 * (words[0] == b"WRITE:")] += int(words[1])
        return totals

    mounts = [
        p for top in ("proc/fs", "sys/kernel/debug") for p in glob(f"{root}/{top}/lustre/llite/*/stats")
    ]
    disks = [path.removesuffix("device") + "stat" for path in glob(f"{root}/sys/block/*/device")]
    parts = [*map(lustre, _held_open(mounts)), *map(disk, _held_open(disks))]
    if b" fstype nfs" in procfs.peek(f"{root}/proc/self/mountstats"):
        parts.append(nfs)
    return _summed(parts)


def energy(root: str = "") -> Counter | None:
    """Joules: of the whole node on a Cray, and else of the processors and their memory, from RAPL."""
    for descriptor in _held_open([f"{root}/sys/cray/pm_counters/energy"]):
        return _summed([lambda: [int((_reread(descriptor).split() or [b"0"])[0])]])  # noqa: B023

    def zone(descriptor: int, limit: int) -> Counter:
        last = total = 0

        def read() -> list[float]:
            nonlocal last, total
            now = int(_reread(descriptor) or last)
            total += now - last + (limit if now < last else 0)
            last = now
            return [total / 1e6]

        return read

    # A package's figure includes its other zones, and `psys` includes the packages.
    zones = glob(f"{root}/sys/class/powercap/intel-rapl:*/")
    return _summed(
        [
            zone(descriptor, _number(path + "max_energy_range_uj"))
            for path in zones
            if procfs.peek(path + "name").startswith((b"package", b"dram"))
            for descriptor in _held_open([path + "energy_uj"])
        ]
    )


def _held_open(paths: list[str]) -> list[int]:
    """Some of these files only root may open, and the recorder soon stops being root."""
    descriptors = []
    for path in paths:
        with suppress(OSError):
            descriptors.append(os.open(path, os.O_RDONLY))
    return descriptors


def _reread(descriptor: int) -> bytes:
    with suppress(OSError):
        return os.pread(descriptor, 1 << 16, 0)
    return b""


def cpu_frequency(cpu: int) -> Callable[[], int]:
    """kHz."""
    path = f"/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq"
    if os.path.exists(path):
        return lambda: _number(path)
    lines = (line for line in procfs.peek("/proc/cpuinfo").splitlines() if line.startswith(b"cpu MHz"))
    nominal = int(float(next(lines, b"0").split()[-1]) * 1000)
    return lambda: nominal
