"""What a node's own port serves: steps' streams to gateways, and a witness's answer to other nodes.

One link carries any number of steps, each on a channel that the gateway numbers. The container service
only relays. What must outlive a daemon is held at the two ends, by the shepherd and by the srun process:
a shepherd numbers its events from 0 and keeps each until it is acknowledged, which bounds what is in
flight and lets a new Attach resume anywhere.
"""

from batchyard.model.record import Record
from batchyard.model.step import Terminal, Usage

WINDOW_BYTES = 4 << 20
"""A shepherd stops reading its tasks' output while this much is unacknowledged."""


class Frame(Record, frozen=True, tag=True):
    channel: int


class Attach(Frame, frozen=True):
    """Replaces any earlier attachment. The node waits for a step that it has not been given yet."""

    job: int
    attempt: int
    step: int
    credential: bytes
    next_event: int = 0
    """Acknowledges all before it."""


class Acknowledge(Frame, frozen=True):
    next_event: int


class Input(Frame, frozen=True):
    """Standard input from this byte offset; empty at its end. One is in flight at a time."""

    offset: int
    data: bytes


class Resize(Frame, frozen=True):
    terminal: Terminal


class SignalTasks(Frame, frozen=True):
    signal: int


class Exchanged(Frame, frozen=True):
    """Every node's part of a PMI barrier, in the order of the step's nodes."""

    round: int
    parts: tuple[bytes, ...]


class Detach(Frame, frozen=True):
    """Closes the channel, and leaves the step as it is."""


class Measure(Frame, frozen=True):
    """sstat's question, on a channel of its own. Answered with Measured or Gone."""

    job: int
    attempt: int
    step: int
    credential: bytes


class AskWitness(Frame, frozen=True):
    pass


ToPort = Attach | Acknowledge | Input | Resize | SignalTasks | Exchanged | Detach | Measure | AskWitness


class Event(Frame, frozen=True):
    number: int


class Output(Event, frozen=True):
    """Ready to be written as it is: in whole lines unless unbuffered, and labelled if asked."""

    error: bool
    data: bytes


class TasksExited(Event, frozen=True):
    ranks: tuple[int, ...]
    status: int
    out_of_memory: bool = False


class Finished(Event, frozen=True):
    """A node's last event. Its shepherd reports the step's end once this is acknowledged."""

    stopped: bool = False


class InputTaken(Frame, frozen=True):
    """Answers an Input, repeated or not, once the tasks have been given it."""

    offset: int
    """How many bytes they have been given in all."""
    closed: bool = False
    """No task here will read any more."""


class Exchange(Frame, frozen=True):
    """This node's part of a PMI barrier. Its last two are repeated on each Attach."""

    round: int
    part: bytes


class Measured(Frame, frozen=True):
    usage: Usage
    pids: tuple[int, ...] = ()


class Gone(Frame, frozen=True):
    """The step has ended here, or the credential is wrong. The dispatcher knows the rest."""

    reason: str


class Testimony(Frame, frozen=True):
    hears_dispatcher: bool


FromPort = Output | TasksExited | Finished | InputTaken | Exchange | Measured | Gone | Testimony
