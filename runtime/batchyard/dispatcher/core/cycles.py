"""How much the dispatcher has done since it started, or since `sdiag --reset`."""

from collections import Counter

from batchyard.model.diagnosis import Calls, Passes


class Cycles:
    def __init__(self, since: float, ended: Counter[str], backfilled: int = 0) -> None:
        self.since, self.ended_before, self.backfilled_before = since, ended.copy(), backfilled
        self.main, self.backfill = Passes(), Passes()
        self.submitted = self.started = self.backfilled = 0
        self.by_kind: dict[str, Calls] = {}
        self.by_user: dict[tuple[str, int], Calls] = {}

    def answered(self, kind: str, user: tuple[str, int], seconds: float) -> None:
        for calls in self.by_kind.setdefault(kind, Calls()), self.by_user.setdefault(user, Calls()):
            calls.count += 1
            calls.seconds += seconds
