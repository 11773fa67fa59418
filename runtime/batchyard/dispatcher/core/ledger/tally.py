"""What the jobs under one limit's owner hold."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from batchyard.dispatcher.core.ledger.meter import Meter


@dataclass(slots=True)
class Holding:
    """What a job has, or would have."""

    amounts: dict[str, float]
    """By TRES, with WALL."""
    nodes: list[str]
    minutes: int
    end: float = 0
    flowing: bool = False
    """It is being charged."""


class Tally:
    def __init__(self) -> None:
        self.submitted = self.running = 0
        self.held: Counter[str] = Counter()
        self.nodes: Counter[str] = Counter()
        self.meter: Meter | None = None
        self._rates: defaultdict[str, float] = defaultdict(float)
        self._ends: defaultdict[str, float] = defaultdict(float)

    def count(self, holding: Holding, factor: float, sign: int) -> None:
        self.running += sign
        for name, amount in holding.amounts.items():
            self.held[name] += sign * int(amount)
            self._rates[name] += sign * factor * amount
            self._ends[name] += sign * factor * amount * holding.end
        for node in holding.nodes:
            self.nodes[node] += sign
            if not self.nodes[node]:
                del self.nodes[node]
        if not self.running:  # rounding errors must not outlast the jobs
            self._rates.clear()
            self._ends.clear()

    def committed(self, name: str, now: float) -> float:
        """The TRES-seconds that its running jobs may yet use."""
        return max(0.0, self._ends[name] - now * self._rates[name])
