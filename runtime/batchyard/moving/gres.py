"""A node's GPUs and other generic resources: slurm.conf counts them, and gres.conf adds types and files."""

import re
from typing import Any, NamedTuple

from batchyard.moving import values
from batchyard.moving.conf_files import Conf, Settings

_SHARED_GPUS = ("mps", "shard")
_MAX_GPUS = 1024
_MIG_SLICE = re.compile(r"[0-9]g\.[0-9]+gb", re.IGNORECASE)
"""CUDA knows these only by UUID, and each has several device files."""


class _Declared(NamedTuple):
    name: str
    type: str
    amount: int
    files: tuple[str, ...] = ()
    consumed: bool = True


def _listed(text: str) -> list[_Declared]:
    """NAME[:TYPE][:no_consume][:COUNT], with commas between them."""
    found = []
    for item in filter(None, text.split(",")):
        name, *rest = item.partition("(")[0].split(":")
        count = values.count(rest.pop()) if rest and values.is_count(rest[-1]) else 1
        types = [word for word in rest if word.lower() != "no_consume"]
        found.append(_Declared(name.lower(), ":".join(types), count, consumed=types == rest))
    if sum(each.amount for each in found if each.name == "gpu") > _MAX_GPUS:
        raise ValueError(f"a node may have at most {_MAX_GPUS} GPUs")
    return found


class GresConf:
    def __init__(self, conf: Conf) -> None:
        self._everywhere: tuple[_Declared, ...] = ()
        self._by_node: dict[str, list[_Declared]] = {}
        self._conf = conf
        self._known: dict[object, dict[str, Any]] = {}
        everywhere = []
        for line in conf.lines("gres"):
            if line.text("AutoDetect").lower() not in ("", "off", "nvml", "nvidia"):
                line.note("AutoDetect", "only NVIDIA's GPUs are found; list others' files in `gpuDevices`")
            files, count = tuple(line.hosts("File")), line.get("Count", values.count)
            entry = _Declared(line.text("Name").lower(), line.text("Type"), count or len(files) or 1, files)
            for node in line.hosts("NodeName"):
                self._by_node.setdefault(node, []).append(entry)
            if not line.text("NodeName"):
                everywhere.append(entry)
        self._everywhere = tuple(everywhere)

    def fields(self, node: str, line: Settings) -> dict[str, Any]:
        """Those of its node set."""
        own = tuple(self._by_node.get(node, ()))
        key = (line.text("Gres"), own)
        if key not in self._known:
            self._conf.spend(len(self._everywhere) + _MAX_GPUS // 16)
            self._known[key] = _fields(line, [*self._everywhere, *own])
        return self._known[key]


def _fields(line: Settings, described: list[_Declared]) -> dict[str, Any]:
    counted: dict[str, int] = {}
    gpus = []
    for each in line.get("Gres", _listed) or ():
        if each.name == "gpu" and _MIG_SLICE.search(each.type):
            line.note("Gres", f"{each.type} is left out, since MIG slices cannot be given to jobs on a host")
        elif each.name == "gpu":
            gpus.append(each)
        elif each.name in _SHARED_GPUS:
            line.note("Gres", f"{each.name} is left out, since a GPU is given to one job at a time")
        elif not each.consumed:
            line.note("Gres", f"{each.name} is left out, since it is no_consume; make it a feature")
        else:
            key = f"{each.name}:{each.type}" if each.type else each.name
            counted[key] = counted.get(key, 0) + each.amount
    return _gpus(line, gpus, [each for each in described if each.name == "gpu"]) | (
        {"gres": counted} if counted else {}
    )


def _gpus(line: Settings, wanted: list[_Declared], described: list[_Declared]) -> dict[str, Any]:
    """In gres.conf's order, which is how they are numbered."""
    missing = [each.type for each in wanted for _ in range(each.amount)]
    devices: list[tuple[str, str]] = []
    for entry in described:
        for file in entry.files or [""] * min(entry.amount, len(missing)):
            match = next(
                (kind for kind in missing if not kind or entry.type.lower() in ("", kind.lower())), None
            )
            if match is None:
                break
            missing.remove(match)
            devices.append((match or entry.type, file))
    devices += [(kind, "") for kind in missing]
    if not devices:
        return {}
    types, files = map(list, zip(*devices, strict=True))
    fields: dict[str, Any] = {"gpus": len(devices)}
    if all(types):
        fields["gpuType"] = types if len(set(types)) > 1 else types[0]
    elif any(types):
        line.note("Gres", "the GPUs' types are left out, since only some have one")
    if any(file and file != f"/dev/nvidia{index}" for index, file in enumerate(files)):
        if all(files):
            fields["gpuDevices"] = files
        else:
            line.note("Gres", "gres.conf names too few files for these GPUs; set `gpuDevices`")
    return fields
