"""GPUs and other generic resources in Slurm's spellings."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from batchyard.model.gres import is_gpu
from batchyard.model.node import Node
from batchyard.model.resources import Resources, Share
from batchyard.slurm.reports import values


def _count(count: int) -> str:
    """4096 is 4K."""
    power = min(((count & -count).bit_length() - 1) // 10, 5) if count else 0
    return f"{count >> 10 * power}{' KMGTP'[power]}".rstrip()


def _key(kind: str) -> str:
    return f"gpu:{kind}" if kind else "gpu"


def _indexes(gpus: Iterable[int], types: Iterable[str]) -> dict[str, list[int]]:
    by_key: dict[str, list[int]] = {}
    kinds = iter(types)
    for gpu in gpus:
        by_key.setdefault(_key(next(kinds, "")), []).append(gpu)
    return by_key


def of_node(node: Node) -> str:
    if not (node.gpus or node.gres):
        return ""
    gpus = {key: len(indexes) for key, indexes in _indexes(range(node.gpus), node.gpu_types).items()}
    return ",".join(f"{key}:{_count(count)}" for key, count in (gpus | node.gres).items())


def used_on(node: Node) -> str:
    parts = [f"gpu:{len(node.allocated_gpus)}"] if node.gpus and not node.gpu_types else []
    for key, indexes in _indexes(range(len(node.gpu_types)), node.gpu_types).items():
        used = [gpu for gpu in indexes if gpu in node.allocated_gpus]
        parts.append(f"{key}:{len(used)}(IDX:{values.ranges(used) or 'N/A'})")
    return ",".join(parts + [f"{key}:{node.allocated_gres.get(key, 0)}" for key in node.gres])


def of_share(share: Share) -> str:
    gpus = _indexes(share.gpus, share.gpu_types)
    parts = [f"{key}:{len(indexes)}(IDX:{values.ranges(indexes)})" for key, indexes in gpus.items()]
    return ",".join(parts + [f"{key}(CNT:{count})" for key, count in share.gres])


def of_job(shares: Iterable[Share]) -> str:
    counts: Counter[str] = Counter()
    for share in shares:
        counts.update({key: len(gpus) for key, gpus in _indexes(share.gpus, share.gpu_types).items()})
        counts.update(dict(share.gres))
    return ",".join(f"{key}:{count}" for key, count in counts.items())


def _gpus(count: int | None, kind: str = "") -> str:
    return f"gres:{_key(kind)}:{count}" if count else ""


def per_job(asked: Resources) -> str:
    return _gpus(asked.gpus, asked.gpu_type)


def per_node(asked: Resources) -> str:
    others = [f"gres:{key}:{_count(count)}" for key, count in asked.gres]
    if asked.gpus_per_node and not any(is_gpu(key) for key, _ in asked.gres):
        others.insert(0, _gpus(asked.gpus_per_node, asked.gpu_type))
    return ",".join(others)


def per_task(asked: Resources) -> str:
    return _gpus(asked.gpus_per_task, asked.gpu_type)


def cpus_per_gpu(asked: Resources) -> str:
    return _gpus(asked.cpus_per_gpu)


def memory_per_gpu(asked: Resources) -> str:
    return _gpus(asked.memory_per_gpu)


@lru_cache(maxsize=256)
def requests(asked: Resources) -> tuple[str, ...]:
    """The lines of `scontrol show`."""
    texts = {
        "CpusPerTres": cpus_per_gpu(asked),
        "MemPerTres": memory_per_gpu(asked),
        "TresPerJob": per_job(asked),
        "TresPerNode": per_node(asked),
        "TresPerTask": per_task(asked),
    }
    return tuple(f"{name}={text}" for name, text in texts.items() if text)
