"""The Python API. It speaks to the host's gateway, as the commands do."""

import os
import warnings
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Unpack

from batchyard.gateway.api_discovery import SOCKET, find_folder
from batchyard.gateway.api_info import JobInfo, describe
from batchyard.gateway.api_request import JobId, JobOptions, JobRequest, StrPath, job_refs
from batchyard.gateway.api_submission import SubmissionReader, batches
from batchyard.gateway.typed import call, queued_jobs
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef, JobState
from batchyard.transport.requests import (
    Cancel,
    Explain,
    GetHistory,
    GetJobs,
    Release,
    Resume,
    Submit,
    Suspend,
    WaitEnded,
)

__all__ = [
    "Client",
    "ErrorCode",
    "JobInfo",
    "JobOptions",
    "JobRequest",
    "JobState",
    "RequestError",
    "SubmitError",
]


class SubmitError(RequestError):
    """A submission failed. `submitted` holds the ids of those before it that were queued, if any."""

    def __init__(self, code: ErrorCode, detail: str, submitted: Iterable[int] = ()) -> None:
        self.submitted = list(submitted)
        queued = f" (the first {len(self.submitted)} jobs were queued)" if self.submitted else ""
        super().__init__(code, detail + queued)


class Client:
    """A cluster, as the user of this process. Threads may share one.

    Calls block, and wait through a restart of the daemons with one effect. A refusal is a RequestError.
    """

    def __init__(self, folder: StrPath | None = None) -> None:
        """`folder` is the `--dir` of `batchyard up`. By default: the cluster on PATH, or the default one."""
        self.folder = Path(find_folder() if folder is None else folder).absolute()
        self._socket = self.folder / SOCKET

    def __repr__(self) -> str:
        return f"Client({str(self.folder)!r})"

    def submit(self, script: StrPath, **options: Unpack[JobOptions]) -> int:
        """Queues a script, given as text or as a `Path`, and returns the job's id once that is on disk."""
        return self.submit_many([JobRequest(script, **options)])[0]

    def submit_many(self, requests: Iterable[JobRequest]) -> list[int]:
        """The ids, in the same order. Far faster than one `submit` for each."""
        reader = SubmissionReader(self._socket)
        submissions = []
        for index, request in enumerate(requests):
            try:
                submissions.append(reader.read(request))
            except RequestError as error:
                raise SubmitError(error.code, f"request {index}: " * bool(index) + error.detail) from None
        ids: list[int] = []
        notes: dict[str, None] = {}
        for batch in batches(submissions):
            try:
                submitted = call(self._socket, Submit(batch))
            except RequestError as error:
                raise SubmitError(error.code, error.detail, ids) from None
            ids += submitted.ids
            notes.update((note, None) for said in submitted.notes.values() for note in said)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return ids

    def job(self, job: JobId) -> JobInfo:
        """One job or array task, in the queue or long finished."""
        selection = JobFilter(refs=job_refs(job))
        # The history first: unlike the queue, it never forgets a job between the two questions.
        found = describe(call(self._socket, GetHistory(selection)).jobs)
        if len(found) == 1 and found[0].ended is None:
            found = describe(call(self._socket, GetJobs(selection, finished=True)).jobs) or found
        if not found:
            raise RequestError(ErrorCode.INVALID_JOB, f"there is no job {job}")
        if len(found) > 1:
            problem = (
                f"{job} is an array; name one task, such as {found[0].label!r}, or use `history({job!r})`"
            )
            raise RequestError(ErrorCode.INVALID_REQUEST, problem)
        return found[0]

    def jobs(self, *, name: str | None = None, all_users: bool = False) -> list[JobInfo]:
        """Those in the queue."""
        return describe(queued_jobs(self._socket, _select(name, all_users)))

    def history(
        self,
        jobs: JobId | Iterable[JobId] | None = None,
        *,
        name: str | None = None,
        since: datetime | None = None,
        all_users: bool = False,
    ) -> list[JobInfo]:
        """Finished jobs as well as those in the queue. Jobs named by id may be anybody's."""
        refs = () if jobs is None else job_refs(jobs)
        if jobs is not None and not refs:
            return []
        request = GetHistory(
            _select(name, all_users or bool(refs), refs), int(since.timestamp()) if since else 0
        )
        return describe(call(self._socket, request).jobs)

    def wait(self, jobs: JobId | Iterable[JobId], *, timeout: float | None = None) -> list[JobInfo]:
        """Until all have ended, however they end. After `timeout` seconds, TimeoutError; the jobs go on."""
        refs = job_refs(jobs)
        return describe(call(self._socket, WaitEnded(refs), timeout=timeout).jobs) if refs else []

    def cancel(self, jobs: JobId | Iterable[JobId]) -> None:
        """Those that have ended already are left as they are."""
        self._act(Cancel, jobs)

    def why(self, job: JobId) -> str:
        """What the job waits for, in a sentence."""
        return call(self._socket, Explain(job_refs(job)[0])).sentence

    def release(self, jobs: JobId | Iterable[JobId]) -> None:
        """Lets jobs that were submitted with `hold=True` start."""
        self._act(Release, jobs)

    def suspend(self, jobs: JobId | Iterable[JobId]) -> None:
        """For administrators: stops running jobs' processes, and lends out their CPUs."""
        self._act(Suspend, jobs)

    def resume(self, jobs: JobId | Iterable[JobId]) -> None:
        """For administrators. A job stays suspended until its CPUs are free."""
        self._act(Resume, jobs)

    def _act(self, action: type[Cancel | Release | Suspend | Resume], jobs: JobId | Iterable[JobId]) -> None:
        # An empty filter would match every job.
        if refs := job_refs(jobs):
            for failure in call(self._socket, action(JobFilter(refs=refs))).failures:
                forgotten = failure.code == ErrorCode.INVALID_JOB and self.history(failure.subject)
                if failure.code != ErrorCode.JOB_FINISHED and not forgotten:
                    raise RequestError(failure.code, f"job {failure.subject}: {failure.detail}")


def _select(name: str | None, all_users: bool, refs: tuple[JobRef, ...] = ()) -> JobFilter:
    return JobFilter(refs, uids=() if all_users else (os.geteuid(),), names=() if name is None else (name,))
