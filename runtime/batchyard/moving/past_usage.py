"""Fair-share usage. Slurm keeps its own in slurmctld's memory, so it is summed again from slurmdbd's jobs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from batchyard.dispatcher.core.ledger.meter import Decay
from batchyard.model.policy import Priority
from batchyard.model.qos import WALL, Consumption, Qos
from batchyard.moving.slurmdbd import Slurmdbd

_HALF_LIVES = 30
"""After these a job counts for a billionth."""
_RUNNING, _SUSPENDED = 1, 2


def past_usage(slurm: Slurmdbd, qos: Iterable[Qos], priority: Priority, now: int) -> list[Consumption]:
    by_id = {each.id: each for each in qos}
    lasting = {id for id, each in by_id.items() if "NoDecay" in each.flags}
    users = {id: (*payer, "") for id, payer in slurm.payers().items()}
    totals: dict[tuple[str, str, str, str], Counter[str]] = defaultdict(Counter)
    query = _seconds(slurm.table("job"), priority, lasting, now)
    for row in slurm.source.execute(query):
        amounts, its = slurm.amounts(row.tres_alloc), by_id.get(row.id_qos)
        amounts = {"billing": amounts.get("cpu", 0)} | amounts | {WALL: 1}
        charged = {users.get(row.id_assoc): row.decayed}
        if its:
            charged["", "", "", its.name] = row.whole if its.id in lasting else row.decayed
        for key, seconds in charged.items():
            if key and seconds:
                weight = float(seconds) * (its.usage_factor if its else 1)
                totals[key].update({name: amount * weight for name, amount in amounts.items()})
    return [Consumption(*key, dict(seconds)) for key, seconds in totals.items()]


def _seconds(table: str, priority: Priority, lasting: set[int], now: int) -> sa.Select[Any]:
    """For each association, QOS and size of job: the seconds that such jobs ran, with decay and without."""
    began, ended, paused, state, qos = (
        sa.cast(sa.column(name), sa.BigInteger)
        for name in ("time_start", "time_end", "time_suspended", "state", "id_qos")
    )
    since = 0 if priority.usage_reset_period == "none" else int(Decay(priority).last_reset(now))
    half_life = priority.half_life_seconds
    # While a job is suspended, `paused` is when its clock stopped.
    last: sa.ColumnElement[Any] = sa.case(
        (ended > 0, ended), (state == _RUNNING, now), (state == _SUSPENDED, paused), else_=began
    )
    part = sa.case((state == _SUSPENDED, 1), else_=sa.func.greatest(0, 1 - paused * 1.0e0 / (last - began)))
    first, last = sa.func.greatest(began, since), sa.func.least(last, now)
    decayed = whole = last - first
    wanted = [began > 0, last > first]
    if half_life:
        faded = [sa.func.exp((moment - now) * (math.log(2) / half_life)) for moment in (first, last)]
        decayed = (faded[1] - faded[0]) * (half_life / math.log(2))
        wanted.append((last > now - _HALF_LIVES * half_life) | qos.in_(lasting))
    keys: list[sa.ColumnElement[Any]] = [sa.column(name) for name in ("id_assoc", "id_qos", "tres_alloc")]
    sums = sa.func.sum(decayed * part).label("decayed"), sa.func.sum(whole * part).label("whole")
    return sa.select(*keys, *sums).select_from(sa.table(table)).where(*wanted).group_by(*keys)
