"""The process in which a submit policy runs, so that nothing it does can stop the dispatcher.

It reads a `Load`, and then lists of questions. It writes a verdict for the load, and one for each question
as soon as it has it, so that the dispatcher can time each job and not only the list.
"""

import linecache
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from types import ModuleType

import msgspec

from batchyard.model.record import Record
from batchyard.model.submit_policy import Question, SubmitPolicy, Verdict
from batchyard.plugins.submit.job import Job, Rejected, acceptance
from batchyard.transport.framing import frame

LOAD_SECONDS = 10
"""On top of the timeout, since Python has to start too."""
_ORPHAN_SECONDS = 5


class Load(Record, frozen=True):
    policy: SubmitPolicy
    code: str


def _load(load: Load) -> Callable[[Job], object]:
    name, text = load.policy.file or "submitPolicy.source", load.code
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    module = sys.modules["site_policy"] = ModuleType("site_policy")
    module.__file__ = name
    exec(compile(text, name, "exec", dont_inherit=True), vars(module))
    check: Callable[[Job], object] | None = getattr(module, "check", None)
    if not callable(check):
        raise TypeError("it defines no function check(job)")
    return check


def _judge(check: Callable[[Job], object], job: Job) -> Verdict:
    try:
        # `return False` may be meant as a refusal, and an `async def` has checked nothing.
        if (result := check(job)) is not None:
            raise TypeError(f"check returned {result!r}; it must return nothing, or call job.reject")
        return acceptance(job)
    except Rejected as rejected:
        return Verdict(rejection=str(rejected))
    except BaseException as error:
        return _fault(error)


def _fault(error: BaseException) -> Verdict:
    traceback.print_exception(error)
    return Verdict(fault=ascii(f"{type(error).__name__}: {error}"[:300])[1:-1])


def _messages(descriptor: int) -> Iterator[bytes]:
    with open(descriptor, "rb") as incoming:
        while header := incoming.read(4):
            yield incoming.read(int.from_bytes(header))


def main() -> None:
    messages, outgoing = _messages(os.dup(0)), os.fdopen(os.dup(1), "wb")
    # What the policy prints goes to the dispatcher's log.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def answer(verdict: Verdict) -> None:
        signal.alarm(0)
        outgoing.write(frame(verdict))
        outgoing.flush()

    load = msgspec.msgpack.decode(next(messages), type=Load)
    # The alarm ends a check that hangs after its dispatcher has died.
    patience = int(load.policy.timeout) + _ORPHAN_SECONDS
    signal.alarm(patience + LOAD_SECONDS)
    try:
        check = _load(load)
    except BaseException as error:
        answer(_fault(error))
        return
    answer(Verdict())
    for questions in map(msgspec.msgpack.Decoder(list[Question]).decode, messages):
        for question in questions:
            signal.alarm(patience)
            answer(_judge(check, Job(question, load.policy.options)))


if __name__ == "__main__":
    main()
