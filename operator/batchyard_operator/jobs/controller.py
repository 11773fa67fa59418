"""Gives each cluster a mirror, and speaks for the BatchJobs whose cluster cannot."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from batchyard.transport.monitor import Measure
from batchyard_operator.api import CLUSTERS, ApiError
from batchyard_operator.context import Key, Operator, key_of
from batchyard_operator.jobs import status
from batchyard_operator.jobs.kind import JOBS
from batchyard_operator.jobs.mirror import Mirror
from batchyard_operator.jobs.roster import Roster, is_deleted
from batchyard_operator.site import Site

log = logging.getLogger(__name__)
_LOOK_SECONDS = 1
_RETRY_SECONDS = 5


class _Controller:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self.roster = Roster(operator.api)

    async def follow(self, site: Site) -> None:
        """A fault with one cluster leaves the others alone."""
        while True:
            try:
                await Mirror(self._operator.api, site, self.roster).run()
            except Exception:
                log.exception("%s/%s: a fault in following its BatchJobs", site.namespace, site.name)
                await asyncio.sleep(_RETRY_SECONDS)

    async def explain_absences(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(ApiError):
                await self._explain([key for key in self.roster.by_cluster if self._is_missed(key)])

    def _is_missed(self, cluster: Key) -> bool:
        site = self._operator.sites.get(cluster)
        return not (site and site.linked) and not all(
            job.finished for job in self.roster.of(cluster).values()
        )

    async def _explain(self, clusters: list[Key]) -> None:
        if not clusters:
            return
        # Kubernetes is asked, since a cluster also lacks a site while the operator is starting.
        bodies = await self._operator.api.list(CLUSTERS, self._operator.options.namespace)
        uids = {key_of(body): body["metadata"]["uid"] for body in bodies if not is_deleted(body)}
        for cluster in filter(self._is_missed, clusters):
            for job in self.roster.of(cluster).values():
                if not job.finished:
                    self.roster.update(job, status.unreachable(job.status, cluster[1], uids.get(cluster)))

    def measures(self) -> Iterator[Measure]:
        states = Counter(job.status.state.lower() for job in self.roster.by_name.values())
        yield Measure("operator_batchjobs", "BatchJobs in each state.", states, "state")
        yield Measure(
            "operator_batchjob_backlog", "Statuses that wait to be written.", self.roster.scribe.backlog
        )


def register(operator: Operator) -> None:
    controller = _Controller(operator)
    operator.watch(JOBS, controller.roster.seen)
    operator.followers.append(controller.follow)
    operator.measures.append(controller.measures)
    operator.spawn(controller.roster.scribe.run())
    operator.spawn(controller.explain_absences())
