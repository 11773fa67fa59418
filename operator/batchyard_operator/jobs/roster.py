"""All BatchJobs, by name and by cluster."""

from collections.abc import Mapping
from typing import Protocol

from batchyard_operator.api import Api, Object
from batchyard_operator.context import Key, key_of
from batchyard_operator.jobs.kind import BatchJobStatus
from batchyard_operator.jobs.scribe import Scribe
from batchyard_operator.jobs.tracked import Tracked, origin_of, version_of


class Listener(Protocol):
    def changed(self, job: Tracked) -> None:
        """It is new, or its spec has changed."""

    def deleted(self, job: Tracked) -> None: ...


def is_deleted(body: Object) -> bool:
    """Even if somebody's finalizer still holds it."""
    return "deletionTimestamp" in body["metadata"]


class Roster:
    def __init__(self, api: Api) -> None:
        self.scribe = Scribe(api, self._written)
        self.by_name: dict[Key, Tracked] = {}
        self.by_cluster: dict[Key, dict[str, Tracked]] = {}
        self.listeners: dict[Key, Listener] = {}

    def of(self, cluster: Key) -> Mapping[str, Tracked]:
        """By origin."""
        return self.by_cluster.get(cluster, {})

    def seen(self, body: Object, gone: bool) -> None:
        known, gone = self.by_name.get(key_of(body)), gone or is_deleted(body)
        if known and known.origin == origin_of(body):
            if gone:
                self.forget(known)
            elif known.take(body):
                self._changed(known)
        elif not gone and (not known or version_of(body) > version_of(known.body)):
            if known:
                self.forget(known)
            job = Tracked(body)
            self.by_name[job.key] = self.by_cluster.setdefault(job.cluster, {})[job.origin] = job
            self._changed(job)

    def forget(self, job: Tracked) -> None:
        if job.gone:
            return
        job.gone = True
        del self.by_name[job.key], self.by_cluster[job.cluster][job.origin]
        if not self.by_cluster[job.cluster]:
            del self.by_cluster[job.cluster]
        self.scribe.touch(job)
        if listener := self.listeners.get(job.cluster):
            listener.deleted(job)

    def update(self, job: Tracked, status: BatchJobStatus) -> None:
        if status != job.status:
            job.status = status
            self.scribe.touch(job)

    def _written(self, job: Tracked, body: Object) -> None:
        generation = job.generation
        if job.take(body) and job.generation != generation and not job.gone:
            self._changed(job)

    def _changed(self, job: Tracked) -> None:
        self.scribe.touch(job)
        if listener := self.listeners.get(job.cluster):
            listener.changed(job)
