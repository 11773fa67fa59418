"""The dispatcher's Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator

from batchyard.dispatcher.core.queries import count_jobs
from batchyard.dispatcher.core.state import State
from batchyard.model.resources import total
from batchyard.transport.monitor import Measure


def measure(state: State) -> Iterator[Measure]:
    nodes = state.nodes.values()
    held = total(tuple(share for shares in state.occupants.values() for share in shares.values()))
    yield Measure("jobs", "Jobs and array tasks in the queue.", count_jobs(state), "state")
    yield Measure("jobs_ended_total", "Jobs and array tasks that have ended.", state.ended_counts, "state")
    yield Measure("nodes", "Nodes.", Counter(node.availability for node in nodes), "state")
    for name, unit, allocated in (
        ("cpus", 1, held.cpus),
        ("memory", 1 << 20, held.memory),
        ("gpus", 1, held.gpus),
    ):
        amounts = {"total": unit * sum(getattr(node, name) for node in nodes), "allocated": unit * allocated}
        yield Measure(f"{name}_bytes" if unit > 1 else name, f"The nodes' {name}.", amounts, "kind")
    yield Measure("store_writable", "Whether the store takes writes.", not state.store_problem)
    yield Measure("dispatcher_epoch", "Rises with each dispatcher that takes over.", state.epoch)
