"""Limits, the qualities of service that carry them, and the usage that they and fair share go by."""

from typing import Literal

from batchyard.model.record import Count, Record, Text

NORMAL = "normal"
"""The QOS that every cluster has, and that jobs get unless an association names another."""
WALL = "wall"
"""Counted like a TRES, of which each job holds one."""
MAX_AMOUNT = 2**62

Tres = dict[str, int]
"""Amounts by name: `cpu`, `mem` in MiB, `node`, `billing`, `gres/NAME[:TYPE]` and `license/NAME`."""
QosFlag = Literal[
    "DenyOnLimit", "PartitionMaxNodes", "PartitionMinNodes", "OverPartQOS", "PartitionTimeLimit", "NoDecay",
]  # fmt: skip
QosPreemptMode = Literal["cluster", "cancel", "requeue", "suspend"]


class Limits(Record, frozen=True):
    """Named as in sacctmgr, with times in minutes. None, or a TRES left out, sets no limit."""

    grp_jobs: Count | None = None
    grp_submit_jobs: Count | None = None
    grp_jobs_accrue: Count | None = None
    grp_wall: Count | None = None
    grp_tres: Tres = {}
    grp_tres_mins: Tres = {}
    grp_tres_run_mins: Tres = {}
    max_jobs: Count | None = None
    max_submit_jobs: Count | None = None
    max_jobs_accrue: Count | None = None
    """In a QOS, these three are for each user."""
    max_wall: Count | None = None
    max_tres: Tres = {}
    max_tres_per_node: Tres = {}
    max_tres_mins: Tres = {}
    min_tres: Tres = {}
    """Only a QOS has this one and those below."""
    max_tres_per_user: Tres = {}
    max_jobs_per_account: Count | None = None
    max_submit_jobs_per_account: Count | None = None
    max_jobs_accrue_per_account: Count | None = None
    max_tres_per_account: Tres = {}


_FIELDS = Limits.__struct_fields__
ONLY_OF_QOS = _FIELDS[_FIELDS.index("min_tres") :]


class Qos(Record, frozen=True):
    id: int
    name: Text
    description: Text = ""
    priority: Count = 0
    usage_factor: float = 1.0
    flags: tuple[QosFlag, ...] = ()
    limits: Limits = Limits()
    preempt: tuple[Text, ...] = ()
    """The names of those whose jobs its own may preempt."""
    preempt_mode: QosPreemptMode = "cluster"
    """What happens to its own jobs when they are preempted."""
    grace_seconds: Count = 0
    deleted: bool = False


CLEAR = -1
LimitChanges = dict[Text, int | Tres]
"""By the field of `Limits`. CLEAR removes a limit, or one TRES of it."""


class QosSettings(Record, frozen=True):
    """None leaves a field alone. In the lists, `+NAME` and `-NAME` amend what there is."""

    description: Text | None = None
    priority: Count | None = None
    usage_factor: float | None = None
    flags: tuple[Text, ...] | None = None
    preempt: tuple[Text, ...] | None = None
    preempt_mode: QosPreemptMode | None = None
    grace_seconds: Count | None = None
    limits: LimitChanges = {}
    clear_usage: bool = False


class Consumption(Record, frozen=True):
    """What a user's association has used or, with only `qos` set, what a QOS has."""

    account: Text = ""
    user: Text = ""
    partition: Text = ""
    qos: Text = ""
    seconds: dict[str, float] = {}
    """By TRES and WALL, decayed up to `at`. That of `billing` is sshare's RawUsage."""
    at: float = 0

    @property
    def payer(self) -> tuple[str, str, str]:
        return self.account, self.user, self.partition
