"""`PMI_process_mapping`, from which an MPI library learns which ranks share a node."""

from collections.abc import Iterator, Sequence
from itertools import groupby


def process_mapping(ranks_by_node: Sequence[Sequence[int]], limit: int) -> bytes | None:
    """Blocks of (first node, nodes, ranks on each), which a reader repeats until the ranks run out.

    None if that is longer than `limit`: the library then compares host names.
    """
    nodes = [0] * sum(map(len, ranks_by_node))
    for node, ranks in enumerate(ranks_by_node):
        for rank in ranks:
            nodes[rank] = node
    text = b"(vector"
    covered = 0
    for first, count, each in _blocks(nodes):
        text += b",(%d,%d,%d)" % (first, count, each)
        covered += count * each
        if len(text) >= limit:
            return None
        if nodes[covered:] == nodes[: len(nodes) - covered]:
            break
    return text + b")"


def _blocks(nodes: list[int]) -> Iterator[tuple[int, int, int]]:
    first = count = each = 0
    for node, run in groupby(nodes):
        length = len(list(run))
        if (node, length) != (first + count, each):
            if count:
                yield first, count, each
            first, count, each = node, 0, length
        count += 1
    yield first, count, each
