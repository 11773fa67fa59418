"""The manifest's sections on priority, and on what is enforced of the store's accounts."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from batchyard.model.limits import MAX_NUMBER
from batchyard.model.section import Section
from batchyard.model.units import parse_minutes

_TRES_NAME = re.compile(r"cpu|mem|node|billing|gres/[\w.+-]{1,64}(:[\w.+-]{1,64})?|license/[\w.@+-]{1,128}")
MIB_IN = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2, "P": 1024**3}


def tres_name(text: str) -> str:
    """Raises ValueError."""
    name = text.strip().lower()
    if not _TRES_NAME.fullmatch(name):
        raise ValueError(
            f"{text[:80]!r} is none of cpu, mem, node, billing, gres/NAME[:TYPE] and license/NAME"
        )
    return name


def unit_weights(weights: Mapping[str, float | str]) -> dict[str, float]:
    """For one of each TRES: `mem: 0.25G` is a quarter for each GiB. Raises ValueError."""
    found = {}
    for name, weight in weights.items():
        text = str(weight).strip().upper()
        unit = MIB_IN.get(text[-1:])
        try:
            value = float(text[:-1]) / unit if unit else float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value <= MAX_NUMBER:
            raise ValueError(f"{weight!r} is not a weight, such as 2 or 0.25G")
        found[tres_name(name)] = value
    return found


class Weights(Section, frozen=True):
    """A priority is the sum of these, each times a factor from 0 to 1. With none, the oldest goes first."""

    age: Annotated[int, Meta(ge=0, le=MAX_NUMBER, description="Time spent eligible, up to `maxAge`.")] = 0
    fair_share: Annotated[
        int, Meta(ge=0, le=MAX_NUMBER, description="How little of their share the user and account have had.")
    ] = 0
    job_size: Annotated[
        int, Meta(ge=0, le=MAX_NUMBER, description="The job's part of the cluster's nodes and CPUs.")
    ] = 0
    partition: Annotated[
        int, Meta(ge=0, le=MAX_NUMBER, description="The partition's `priorityJobFactor`, over the highest.")
    ] = 0
    qos: Annotated[int, Meta(ge=0, le=MAX_NUMBER, description="The QOS's priority, over the highest.")] = 0
    association: Annotated[
        int, Meta(ge=0, le=MAX_NUMBER, description="The association's priority, over the highest.")
    ] = 0
    tres: Annotated[
        dict[str, Annotated[int, Meta(ge=0, le=MAX_NUMBER)]],
        Meta(description="The job's part of its partition's `cpu`, `mem`, `node` or `gres/NAME`."),
    ] = {}


class Priority(Section, frozen=True):
    """The order of pending jobs, and how usage is counted for fair share."""

    weights: Weights = Weights()
    max_age: Annotated[
        int | str, Meta(description="The wait that earns all of the age weight: minutes, or as `--time`.")
    ] = "7-0"
    decay_half_life: Annotated[
        int | str, Meta(description="Usage counts half after this long. With 0 it never fades.")
    ] = "7-0"
    usage_reset_period: Annotated[
        Literal["none", "daily", "weekly", "monthly", "quarterly", "yearly"],
        Meta(description="Usage is cleared when such a period begins, in UTC. Weeks begin on Sunday."),
    ] = "none"
    calc_period_seconds: Annotated[
        float, Meta(ge=0.1, le=86400, description="How often age and fair share are worked out again.")
    ] = 60
    favor_small: Annotated[bool, Meta(description="The size weight goes to small jobs, not large.")] = False
    bill_largest: Annotated[
        bool, Meta(description="Bill only a job's dearest resource on each node, as Slurm's MAX_TRES.")
    ] = False

    @property
    def weighted(self) -> bool:
        return self.weights != Weights()

    @property
    def max_age_seconds(self) -> int:
        return 60 * parse_minutes(str(self.max_age))

    @property
    def half_life_seconds(self) -> int:
        return 60 * parse_minutes(str(self.decay_half_life))


class Enforcement(Section, frozen=True):
    """Which of `sacctmgr`'s settings bind jobs."""

    associations: Annotated[
        bool, Meta(description="Refuse a job unless its user has been added to its account.")
    ] = False
    qos: Annotated[
        bool,
        Meta(description="Once a QOS has been added, refuse any that the job's association does not have."),
    ] = True
    limits: Annotated[bool, Meta(description="Apply the limits of associations and of QOS.")] = True
    safe: Annotated[
        bool,
        Meta(
            description="Start a job only if it can end within GrpTRESMins and GrpWall. "
            "If false, jobs start while any is left, and are ended when none is."
        ),
    ] = True
