"""What goes into the core, and what comes out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from batchyard.model.job import Job, JobSpec
from batchyard.model.manifest import BatchCluster
from batchyard.model.process import Identity
from batchyard.model.submit_policy import Question, Verdict
from batchyard.plugins.sched.interface import Start
from batchyard.transport.orders import FromNode, Lease, Order, Refused, Welcome
from batchyard.transport.requests import (
    AnyRequest,
    Failure,
    GetAudit,
    GetHistory,
    GetStatements,
    Jobs,
    RunRollup,
)
from batchyard.transport.tls import Peer


@dataclass(slots=True, eq=False)
class Asked:
    """A user's request. The object itself stands for the call until it is answered."""

    request_id: str
    caller: Identity
    peer: Peer
    request: AnyRequest
    earlier: bool = False
    """Whether the peer speaks an earlier version of the protocol."""
    recalled: dict[GetHistory, Jobs] = field(default_factory=dict)
    history: Sequence[Job] = ()
    """The forgotten jobs that its dependencies name."""
    manifest: BatchCluster | None = None
    """What a ReadManifest found."""
    verdicts: dict[Hashable, Verdict] = field(default_factory=dict)
    """What each Consult found."""
    notes: dict[str, None] = field(default_factory=dict)
    """For the caller, from the site's policy."""
    touched: list[tuple[Job, JobSpec]] = field(default_factory=list)
    """The jobs that it has acted on, each with its spec as it was before."""

    forecast: list[tuple[Start, float]] | None = None
    """Set once the forecast that it waited for is made: to the possible starts of the job that it tries."""

    def recall(self, query: GetHistory) -> Jobs:
        """From the store. The first time, this hands the request to the shell, to be asked again."""
        if query not in self.recalled:
            raise Refer(Recall(self, query))
        return self.recalled[query]


@dataclass(slots=True)
class Withdrawn:
    call: Asked


@dataclass(slots=True)
class NodeSaid:
    node: str
    message: FromNode


@dataclass(slots=True)
class NodeSilent:
    """Its link has closed, or was closed for its silence."""

    node: str
    seconds: float = 0.0


@dataclass(slots=True)
class SwitchSettled:
    job: int


@dataclass(slots=True)
class Tick:
    elapsed: float
    """By a monotonic clock, less any pause of the dispatcher itself."""


@dataclass(slots=True)
class Idle:
    """There is time for a step of background work."""


Event = Asked | Withdrawn | NodeSaid | NodeSilent | SwitchSettled | Tick | Idle


@dataclass(slots=True)
class Reply:
    call: Asked
    reply: bytes | Failure


@dataclass(slots=True)
class ReplyFromStore:
    call: Asked
    query: GetHistory


@dataclass(slots=True)
class ReplyFromAccounting:
    call: Asked
    request: GetStatements | RunRollup | GetAudit


@dataclass(slots=True)
class Recall:
    """Ask again, with these jobs' history."""

    call: Asked
    query: GetHistory


@dataclass(slots=True)
class ReadManifest:
    """Ask again, with the manifest that is given here, or else in the file."""

    call: Asked
    given: bytes | None


@dataclass(slots=True)
class Consult:
    """Ask again, with the verdicts of the site's policy."""

    call: Asked
    questions: Mapping[Hashable, Question]


@dataclass(slots=True)
class Send:
    nodes: tuple[str, ...]
    order: Order
    call: Asked | None = None
    """Its reply waits until the nodes have the order or have timed out."""


@dataclass(slots=True)
class Respond:
    """To the very message, so that it never reaches a later link of the same node."""

    to: NodeSaid
    message: Welcome | Refused | Lease


@dataclass(slots=True)
class RunProgram:
    program: str
    arguments: tuple[str, ...]
    environment: dict[str, str] = field(default_factory=dict)


Instruction = (
    Reply
    | ReplyFromStore
    | ReplyFromAccounting
    | Recall
    | ReadManifest
    | Consult
    | Send
    | Respond
    | RunProgram
)


class Wait(Exception):
    """Parks a request, which must have changed nothing, until this key is woken."""

    def __init__(self, key: int) -> None:
        self.key = key


class Refer(Exception):
    """Hands a request, which must have changed nothing, to the shell."""

    def __init__(
        self, instruction: ReplyFromStore | ReplyFromAccounting | Recall | ReadManifest | Consult
    ) -> None:
        self.instruction = instruction
