"""Usage that grows at a rate and fades, so that nothing need be done between a job's start and its end."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from batchyard.model.policy import Priority

_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
_NOTHING = 1e-6


class Decay:
    def __init__(self, settings: Priority) -> None:
        self.per_second = math.log(2) / (settings.half_life_seconds or math.inf)
        self.period = settings.usage_reset_period

    def last_reset(self, now: float) -> float:
        day = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if months := _MONTHS.get(self.period):
            day = day.replace(month=day.month - (day.month - 1) % months, day=1)
        elif self.period == "weekly":
            day -= timedelta(day.isoweekday() % 7)
        return day.timestamp()


NO_DECAY = Decay(Priority(decay_half_life=0))


class Meter:
    """It is stored whenever its rates change, so the jobs found running at a restart account for the rest."""

    __slots__ = ("at", "decay", "rates", "seconds")

    def __init__(self, decay: Decay, at: float, seconds: Mapping[str, float]) -> None:
        self.decay, self.at, self.seconds = decay, at, dict(seconds)
        self.rates: dict[str, float] = {}

    def read(self, now: float) -> dict[str, float]:
        if now > self.at:
            decay, seconds = self.decay, self.seconds
            if decay.period != "none" and self.at < (reset := decay.last_reset(now)):
                self.at, seconds = reset, {}
            elapsed = now - self.at
            lost = -math.expm1(-decay.per_second * elapsed)
            worth = lost / decay.per_second if lost else elapsed
            self.at, self.seconds = now, {name: used - used * lost for name, used in seconds.items()}
            for name, rate in self.rates.items():
                self.seconds[name] = self.seconds.get(name, 0.0) + rate * worth
        return self.seconds

    def change_rates(self, amounts: Mapping[str, float], factor: float) -> None:
        """From the last reading on."""
        rates = self.rates
        for name, amount in amounts.items():
            if (rate := rates.pop(name, 0.0) + amount * factor) > _NOTHING:
                rates[name] = rate

    def refund(self, amounts: Mapping[str, float], seconds: float) -> None:
        for name, amount in amounts.items():
            self.seconds[name] = max(0.0, self.seconds.get(name, 0.0) - amount * seconds)
