"""A daemon's questions to the host's name service, any of which may hang for good.

Each has a thread of its own, since hung ones would fill any pool, and the last good answer stands in while
the directory is slow or absent.
"""

import asyncio
import ctypes
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

FRESH_SECONDS = 60
MAX_UNANSWERED = 64
"""For one asker."""
_AFTER_HIT_SECONDS = 0.05
_AFTER_MISS_SECONDS = 1
_MAX_REMEMBERED = 20_000
# Not os.getgrouplist, which keeps every other thread waiting with it.
_getgrouplist = ctypes.CDLL(None).getgrouplist

Key = TypeVar("Key")
Entry = TypeVar("Entry")


def groups_of(user: str, gid: int, room: int = 256) -> tuple[int, ...]:
    groups, count = (ctypes.c_uint32 * room)(), ctypes.c_int(room)
    if _getgrouplist(os.fsencode(user), ctypes.c_uint32(gid), groups, ctypes.byref(count)) < 0:
        return groups_of(user, gid, max(count.value, 2 * room))
    return tuple(groups[: count.value])


def find(lookup: Callable[[Key], Entry], key: Key) -> Entry | None:
    try:
        return lookup(key)
    except (KeyError, ValueError, OSError):
        return None


def find_apart(lookup: Callable[[Key], Entry], key: Key) -> asyncio.Future[Entry | None]:
    """In a thread that does not keep the daemon from exiting."""
    result: Future[Entry | None] = Future()
    result.set_running_or_notify_cancel()
    threading.Thread(target=lambda: result.set_result(find(lookup, key)), daemon=True).start()
    return asyncio.wrap_future(result)


@dataclass(slots=True)
class _Question:
    asked: float = 0.0
    pending: asyncio.Future[Any] | None = None
    answered: bool = False
    entry: Any = None


class Lookups:
    def __init__(self) -> None:
        self._questions: dict[object, _Question] = {}
        self._unanswered: Counter[int] = Counter()

    async def ask(self, lookup: Callable[[Key], Entry], key: Key, asker: int, seconds: float) -> Entry | None:
        """Raises TimeoutError if the directory has never answered this, and has had `seconds` to."""
        question = self._question((lookup, key))
        # A miss is always asked again, so that a user who has just been added is known at once.
        due = question.entry is None or time.monotonic() - question.asked > FRESH_SECONDS
        if due and not question.pending and self._unanswered[asker] < MAX_UNANSWERED:
            self._put(question, find_apart(lookup, key), asker)
        if question.pending:
            if question.answered:
                seconds = _AFTER_MISS_SECONDS if question.entry is None else _AFTER_HIT_SECONDS
            if (left := question.asked + seconds - time.monotonic()) > 0:
                await asyncio.wait([question.pending], timeout=left)
        if not question.answered:
            raise TimeoutError
        entry: Entry | None = question.entry
        return entry

    def _question(self, key: object) -> _Question:
        question = self._questions[key] = self._questions.pop(key, _Question())
        if len(self._questions) > _MAX_REMEMBERED:
            del self._questions[next(iter(self._questions))]
        return question

    def _put(self, question: _Question, answer: asyncio.Future[Any], asker: int) -> None:
        def note(_: object) -> None:
            self._unanswered[asker] -= 1
            question.pending, question.answered = None, True
            question.entry = answer.result() or question.entry

        self._unanswered[asker] += 1
        question.asked, question.pending = time.monotonic(), answer
        answer.add_done_callback(note)
