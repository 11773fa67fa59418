"""Carries a change of the spec to a job that the cluster has. All of it may be repeated without harm."""

from msgspec.structs import replace

from batchyard.model.batchjob import JobSignal
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobChange, JobRef, JobState
from batchyard.slurm.submit.values import signal_number
from batchyard.transport.requests import Hold, Outcome, Release, Request, Signal, Update
from batchyard_operator.jobs.calls import insist
from batchyard_operator.jobs.kind import SignalReceipt
from batchyard_operator.jobs.reading import Reading
from batchyard_operator.jobs.tracked import Tracked
from batchyard_operator.site import Site

_OVER = (ErrorCode.JOB_FINISHED, ErrorCode.INVALID_JOB)


class Steering:
    def __init__(self, site: Site, job: Tracked, record: Job) -> None:
        self._site, self._job, self._record = site, job, record
        self._own = JobFilter((JobRef(record.family),))
        self._problems: list[str] = []

    async def apply(self) -> None:
        job = self._job
        spec, generation = job.spec, job.generation
        if generation > 1:
            await self._hold(spec.hold)
        if spec.shrink_to:
            await self._shrink(spec.shrink_to)
        if spec.signal and spec.signal.serial > (job.status.signal.serial if job.status.signal else 0):
            receipt = SignalReceipt(spec.signal.serial, await self._signal(spec.signal))
            job.status = replace(job.status, signal=receipt)
        job.status = replace(job.status, observed_generation=generation)
        job.refusal = "; ".join(self._problems)

    async def _hold(self, hold: bool | None) -> None:
        if hold is None:
            try:
                hold = (await Reading(self._site, self._job.name, self._job.spec).submission()).spec.hold
            except RequestError:
                return
        await self._ask("hold", Hold(self._own) if hold else Release(self._own))

    async def _shrink(self, nodes: int) -> None:
        record = self._record
        if nodes < (len(record.allocation) or record.spec.resources.max_nodes or record.requested.nodes):
            await self._ask("shrinkTo", Update(self._own, JobChange(node_count=nodes)))

    async def _signal(self, signal: JobSignal) -> bool:
        try:
            number = signal_number(signal.name)
        except ValueError:
            self._problems.append(f"signal: there is no signal {signal.name}")
            return False
        running = replace(self._own, states=(JobState.RUNNING, JobState.SUSPENDED))
        # A step passes over an id that it has had, so the next operator may safely send it again.
        id = f"{self._job.origin}/{signal.serial}"
        return await self._ask("signal", Signal(running, number, signal.target), id) > 0

    async def _ask(self, field: str, request: Request[Outcome], id: str = "") -> int:
        """As the job's owner, who cannot undo an administrator's hold."""
        try:
            outcome = await insist(self._site, request, self._record.owner, id)
        except RequestError as error:
            self._problems.append(f"{field}: {error.detail}")
            return 0
        self._problems += [f"{field}: {each.detail}" for each in outcome.failures if each.code not in _OVER][
            :1
        ]
        return outcome.affected
