"""Puts questions to the site's submit policy, in a process that is replaced when it dies or hangs."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Hashable, Mapping, Sequence
from importlib.util import decode_source

import msgspec

from batchyard.model.limits import MAX_MANIFEST_BYTES, MAX_REQUEST_BYTES
from batchyard.model.manifest_reader import ManifestError
from batchyard.model.submit_policy import Question, SubmitPolicy, Verdict, failure
from batchyard.plugins.submit.worker import LOAD_SECONDS, Load
from batchyard.transport.framing import FrameError, FrameReader, frame

log = logging.getLogger(__name__)
_AT_ONCE = 250
"""Other users' jobs get their turn after this many of one request."""
_TURNS_OF_PATIENCE = 6
_verdict = msgspec.msgpack.Decoder(Verdict).decode


class _Failed(Exception):
    pass


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls, load: Load) -> "_Worker":
        try:
            worker = cls(
                await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-u", "-m", "batchyard.plugins.submit.worker"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,
                )
            )
        except OSError as error:
            raise _Failed(str(error)) from None
        (verdict,) = await worker.exchange(load, 1, load.policy.timeout + LOAD_SECONDS)
        if verdict.fault is not None:
            worker.kill()
            raise _Failed(verdict.fault)
        return worker

    @property
    def alive(self) -> bool:
        assert self._process.stdin
        return self._process.returncode is None and not self._process.stdin.is_closing()

    async def exchange(self, message: object, count: int, seconds: float) -> list[Verdict]:
        """`seconds` is for each verdict. Whatever cuts this short ends the process too."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        reader, verdicts = FrameReader(MAX_REQUEST_BYTES), list[Verdict]()
        try:
            stdin.write(frame(message))
            while len(verdicts) < count:
                if not (data := await self._read(stdout, seconds)):
                    raise _Failed("its process ended")
                verdicts += map(_verdict, reader.feed(data))
        except (FrameError, msgspec.DecodeError, UnicodeDecodeError, OSError) as error:
            raise _Failed(str(error)) from None
        finally:
            if len(verdicts) != count:
                self.kill()
        if len(verdicts) != count:
            raise _Failed("it answered twice")
        return verdicts

    @staticmethod
    async def _read(stdout: asyncio.StreamReader, seconds: float) -> bytes:
        # In two goes, so that a pause of the dispatcher itself is not taken for the policy's.
        for share in 0.9, 0.1:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds * share):
                    return await stdout.read(1 << 20)
        raise _Failed(f"no answer within {seconds:g} s")

    def kill(self) -> None:
        assert self._process.stdin
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.stdin.close()


def _code(policy: SubmitPolicy) -> str:
    if not policy.file:
        return policy.source.removeprefix("\ufeff")
    with open(policy.file, "rb") as file:
        code = file.read(MAX_MANIFEST_BYTES + 1)
    if len(code) > MAX_MANIFEST_BYTES:
        raise _Failed(f"it may have at most {MAX_MANIFEST_BYTES} bytes")
    try:
        return decode_source(code)
    except (SyntaxError, ValueError) as error:
        raise _Failed(f"{policy.file} is not UTF-8 text: {error}") from None


class _Runner:
    """Keeps the code that it first loaded, so only a reconfiguration, with a new runner, takes up an edit."""

    def __init__(self, policy: SubmitPolicy) -> None:
        self.policy = policy
        self._load: Load | None = None
        self._worker: _Worker | None = None
        self._turn = asyncio.Lock()
        self._retired = False

    async def load(self) -> None:
        """Raises ManifestError."""
        async with self._turn:
            try:
                await self._started()
            except _Failed as error:
                raise ManifestError(
                    f"the policy cannot be loaded: {error} - at `spec.submitPolicy`"
                ) from None
        if self._retired:
            self.retire()

    async def judge(self, questions: Sequence[Question]) -> list[Verdict]:
        """Raises RequestError."""
        verdicts: list[Verdict] = []
        try:
            for start in range(0, len(questions), _AT_ONCE):
                verdicts += await self._take_turn(questions[start : start + _AT_ONCE])
        except _Failed as error:
            log.error("the submit policy failed on a job of %s: %s", questions[0].owner.user, error)
            raise failure() from None
        finally:
            if self._retired:
                self.retire()
        return verdicts

    def retire(self) -> None:
        """It still answers what it has been asked."""
        self._retired = True
        if self._worker and not self._turn.locked():
            self._worker.kill()

    async def _take_turn(self, questions: Sequence[Question]) -> list[Verdict]:
        try:
            async with asyncio.timeout(_TURNS_OF_PATIENCE * self.policy.timeout + LOAD_SECONDS):
                await self._turn.acquire()
        except TimeoutError:
            raise _Failed("it is too slow for the jobs that wait for it") from None
        try:
            return await (await self._started()).exchange(questions, len(questions), self.policy.timeout)
        finally:
            self._turn.release()

    async def _started(self) -> _Worker:
        if not (self._worker and self._worker.alive):
            load = self._load or await self._read()
            self._worker, self._load = await _Worker.start(load), load
        return self._worker

    async def _read(self) -> Load:
        try:
            async with asyncio.timeout(LOAD_SECONDS):
                return Load(self.policy, await asyncio.to_thread(_code, self.policy))
        except OSError as error:
            raise _Failed(
                f"cannot read {self.policy.file}: {error.strerror or 'it takes too long'}"
            ) from None


class PolicyRunner:
    """Follows the manifest in force. Without a policy there is no process."""

    def __init__(self) -> None:
        self._current = self._candidate = _Runner(SubmitPolicy())

    async def try_out(self, policy: SubmitPolicy) -> None:
        """Before a reconfiguration. Raises ManifestError."""
        if policy.enabled:
            runner = _Runner(policy)
            await runner.load()
            if self._candidate is not self._current:
                self._candidate.retire()
            self._candidate = runner

    def use(self, policy: SubmitPolicy) -> bool:
        """Whether it has yet to be loaded. A manifest that was read again is new, even if it is equal."""
        if policy is self._current.policy:
            return False
        self._current.retire()
        tried = policy is self._candidate.policy
        self._current = self._candidate if tried else _Runner(policy)
        return policy.enabled and not tried

    async def warm_up(self) -> None:
        try:
            await self._current.load()
        except ManifestError as error:
            log.error("every job will be refused, since %s", error)

    async def judge(self, questions: Mapping[Hashable, Question]) -> dict[Hashable, Verdict]:
        """Raises RequestError."""
        if not self._current.policy.enabled:
            return {}
        return dict(zip(questions, await self._current.judge(list(questions.values())), strict=True))

    def stop(self) -> None:
        self._current.retire()
        self._candidate.retire()
