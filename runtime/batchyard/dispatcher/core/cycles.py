"""How much the scheduler has done, for sdiag."""

from batchyard.model.diagnosis import Passes


class Cycles:
    def __init__(self) -> None:
        self.main, self.backfill = Passes(), Passes()
        self.backfilled = 0
        self.last_uptime = 0.0
