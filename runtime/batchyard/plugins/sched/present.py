"""Placement on what is free now. Most requests do not fit, so that answer must come without a search."""

from batchyard.model.resources import Resources, Share, minimum
from batchyard.plugins.sched.placement import eligible, needs, place
from batchyard.plugins.sched.pool import Pool

_FEW = 64
"""Up to so many nodes are quicker to visit than to sweep."""


def _promising(pool: Pool, nodes: int, asked: Resources) -> int:
    """Those that have the least that it needs on a node; none if they have too little between them."""
    nodes &= pool.with_free_cpu
    if not nodes:
        return 0
    nodes &= eligible(pool, asked)
    least, count = minimum(asked), nodes.bit_count()
    if count < least.nodes:
        return 0
    if count <= _FEW:
        alone = least.cpus == 1
        return nodes if alone or sum(len(slot.cpus) for slot in pool.each(nodes)) >= least.cpus else 0
    from batchyard.plugins.sched.prospect import roomy  # NumPy is slow to load

    return roomy(pool, nodes, needs(asked), least)


def place_now(pool: Pool, nodes: int, asked: Resources) -> tuple[Share, ...] | None:
    nodes = _promising(pool, nodes, asked)
    return place(pool, nodes, asked) if nodes else None


def might_fit(pool: Pool, nodes: int, asked: Resources) -> bool:
    return bool(_promising(pool, nodes, asked))
