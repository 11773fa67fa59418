"""One BatchJob object, as the operator knows it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from batchyard.model.batchjob import BatchJobSpec
from batchyard.model.job import Job
from batchyard_operator.api import Object
from batchyard_operator.conditions import conditions, conditions_of
from batchyard_operator.context import key_of
from batchyard_operator.jobs import status
from batchyard_operator.jobs.kind import BatchJobStatus, OwnState

ORIGIN_PREFIX = "batchjob/"


def origin_of(body: Mapping[str, Any]) -> str:
    return f"{ORIGIN_PREFIX}{body['metadata']['uid']}"


def version_of(body: Mapping[str, Any]) -> int:
    return int(body["metadata"]["resourceVersion"])


class Tracked:
    def __init__(self, body: Object) -> None:
        self.key = key_of(body)
        self.origin = origin_of(body)
        self.cluster = self.key[0], body["spec"]["cluster"]
        self.status = msgspec.convert(body["status"], BatchJobStatus) if "status" in body else status.NEW
        """What it should say, but for the conditions. The object's own may lag behind."""
        if not self.status.job_id:
            self.status = replace(self.status, observed_generation=0)
        applied = conditions_of(body).get(status.APPLIED)
        self.refusal = applied.message if applied else ""
        """Why the last change of the spec had no effect."""
        self.record: Job | None = None
        """Its job, as the present dispatcher last told of it."""
        self.remarks: list[str] = []
        """What sbatch would have printed as it submitted it."""
        self.gone = False
        self.body = body
        self.spec = BatchJobSpec(self.cluster[1])
        self._read_spec()

    @property
    def name(self) -> str:
        return self.key[1]

    @property
    def generation(self) -> int:
        generation: int = self.body["metadata"]["generation"]
        return generation

    @property
    def finished(self) -> bool:
        return self.status.completion_time is not None

    def take(self, body: Object) -> bool:
        """Whether it was newer. The watch, and the replies to writes, overtake each other."""
        if version_of(body) <= version_of(self.body):
            return False
        before, self.body = self.generation, body
        if self.generation != before:
            self._read_spec()
        return True

    def _read_spec(self) -> None:
        try:
            self.spec = msgspec.convert(self.body["spec"], BatchJobSpec)
        except msgspec.ValidationError as error:  # the definition is another release's
            if not self.status.job_id and not self.finished:
                self.status = status.ended(self.status, OwnState.REJECTED, "InvalidRequest", str(error))

    def wanted_status(self) -> Object:
        wanted = replace(
            self.status, conditions=conditions(self.body, status.facts(self.status, self.refusal))
        )
        if self.finished or not wanted.job_id:  # there is no job that a change would have to reach
            wanted = replace(wanted, observed_generation=self.generation)
        return msgspec.json.decode(msgspec.json.encode(wanted), type=Object)
