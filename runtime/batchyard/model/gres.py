"""Chooses GPUs and counted resources from those that are free, for jobs and steps alike."""

import re
from collections.abc import Mapping, Sequence

from batchyard.model.resources import Amounts, Resources

GRES_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.+-]*"
"""A name or a type."""


def is_gpu(key: str) -> bool:
    return key.partition(":")[0] == "gpu"


def detected_types(models: Sequence[str]) -> str | list[str]:
    """A manifest's `gpuType` for GPUs with these product names, spelt as Slurm's AutoDetect spells them."""
    types = [re.sub(r"[^a-z0-9.+-]+", "_", model.lower()).strip("_.+-") for model in models]
    return "" if not types or not all(types) else types[0] if len(set(types)) == 1 else types


def usable_gpus(free: Sequence[int], types: Sequence[str] | Mapping[int, str], kind: str) -> Sequence[int]:
    """`types` gives each GPU's by its index, and is empty where they have none."""
    if not kind:
        return free
    return [gpu for gpu in free if types[gpu] == kind] if types else []


def pick_gpus(
    free: Sequence[int], types: Sequence[str] | Mapping[int, str], asked: Resources, count: int
) -> tuple[int, ...] | None:
    mixed = [(key[4:], amount) for key, amount in asked.gres if is_gpu(key)] if asked.gres else ()
    picked: list[int] = []
    for kind, amount in mixed:
        found = [gpu for gpu in usable_gpus(free, types, kind) if gpu not in picked][:amount]
        if len(found) < amount:
            return None
        picked += found
    others = usable_gpus(free, types, asked.gpu_type)
    if picked:
        others = [gpu for gpu in others if gpu not in picked]
    picked += others[: max(count - len(picked), 0)]
    return tuple(sorted(picked)) if len(picked) >= count else None


def pick_counted(free: Mapping[str, int], asked: Amounts) -> Amounts | None:
    """By the keys of `free`. A name alone takes any of its types, once those asked for by type are served."""
    taken: dict[str, int] = {}
    for wanted, missing in sorted(asked, key=lambda pair: ":" not in pair[0]):
        if is_gpu(wanted):
            continue
        for key, count in free.items():
            if (
                wanted in (key, key.partition(":")[0])
                and (part := min(missing, count - taken.get(key, 0))) > 0
            ):
                taken[key] = taken.get(key, 0) + part
                missing -= part
        if missing:
            return None
    return tuple(taken.items())
