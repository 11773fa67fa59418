"""What sdiag reports."""

import msgspec


class Passes(msgspec.Struct):
    """Of one kind of scheduling pass."""

    total: int = 0
    last_began: float = 0.0
    last_depth: int = 0
    depths: int = 0
    last_queue: int = 0
    queues: int = 0
    last_seconds: float = 0.0
    most_seconds: float = 0.0
    seconds: float = 0.0

    def count(self, began: float, depth: int, queue: int, seconds: float) -> None:
        self.total += 1
        self.last_began, self.last_depth, self.last_queue = began, depth, queue
        self.depths += depth
        self.queues += queue
        self.last_seconds, self.most_seconds = seconds, max(seconds, self.most_seconds)
        self.seconds += seconds


class Calls(msgspec.Struct):
    count: int = 0
    seconds: float = 0.0


class Diagnosis(msgspec.Struct):
    since: float
    jobs: dict[str, int]
    """Those submitted, started and ended in each way since then, and those in each state now."""
    main: Passes
    backfill: Passes
    backfilled: int
    backfilled_ever: int
    by_kind: list[tuple[str, int, Calls]]
    by_user: list[tuple[str, int, Calls]]
