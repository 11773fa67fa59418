"""Which dispatcher may act.

Taking the term raises the epoch, and every commit checks it, so a deposed dispatcher cannot write whatever
it believes. When to take it is only a matter of availability: at once if the holder is known to be dead,
and otherwise when its renewals have stopped. No two clocks are compared.
"""

import os
import time
from pathlib import Path

import psutil
import sqlalchemy as sa

from batchyard.store.database import UnusableStore, transaction
from batchyard.store.schema import control

RENEW_SECONDS = 1.0
TAKEOVER_SECONDS = 6.0


class Deposed(Exception):
    """Another dispatcher has taken the term."""


def _process_space() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"


def _known_dead(holder: str) -> bool:
    if not holder:
        return True
    space, pid = holder.split()
    try:
        return space == _process_space() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Claimant:
    def __init__(self, engine: sa.Engine, cluster: str = "") -> None:
        """The cluster's name is stored for those who read the store without a manifest."""
        self._engine = engine
        self._cluster = cluster
        self._seen: tuple[int, int] | None = None
        self._seen_at = 0.0

    def try_to_take(self, now: float) -> int | None:
        """The new epoch, or None while another holds the term. `now` is a monotonic time."""
        with transaction(self._engine) as connection:
            row = connection.execute(sa.select(control)).one()
        if self._seen != (row.epoch, row.renewals):
            self._seen, self._seen_at = (row.epoch, row.renewals), now
        if now - self._seen_at < TAKEOVER_SECONDS and not _known_dead(row.holder):
            return None
        take = (
            control.update()
            .where(control.c.epoch == row.epoch, control.c.renewals == row.renewals)
            .values(epoch=row.epoch + 1, holder=f"{_process_space()} {os.getpid()}")
            .values(cluster=self._cluster or row.cluster)
        )
        with transaction(self._engine, write=True) as connection:
            return int(row.epoch) + 1 if connection.execute(take).rowcount else None

    def take_unless_in_use(self) -> int:
        """Waits just long enough to tell. Raises UnusableStore."""
        deadline = time.monotonic() + TAKEOVER_SECONDS + RENEW_SECONDS
        while time.monotonic() < deadline:
            if epoch := self.try_to_take(time.monotonic()):
                return epoch
            time.sleep(RENEW_SECONDS / 4)
        raise UnusableStore("a dispatcher is using the store; stop it first")


def resign(engine: sa.Engine, epoch: int) -> None:
    with transaction(engine, write=True) as connection:
        connection.execute(control.update().where(control.c.epoch == epoch).values(holder=""))
