"""A cluster's objects as they are, and the writes that make them as they should be.

Watches only say that a kind has changed. It is then listed again, so no decision rests on a cache that has
yet to see the operator's own last write.
"""

import time
from collections.abc import Awaitable, Callable, Iterable

from batchyard_operator.api import Api, ApiError, Object, Resource
from batchyard_operator.cluster import names
from batchyard_operator.cluster.names import digest
from batchyard_operator.context import Key

_RELIST_SECONDS = 60
_RETRY_SECONDS = 3


def _fingerprint(live: Object) -> str:
    metadata = {key: live["metadata"].get(key) for key in ("uid", "labels", "ownerReferences")}
    return digest([metadata, live.get("spec"), live.get("data")])


def is_leaving(body: Object) -> bool:
    return "deletionTimestamp" in body["metadata"]


class Owned:
    def __init__(self, api: Api, key: Key, uid: str) -> None:
        self._api = api
        self._namespace, self._cluster = key
        self._uid = uid
        self._lists: dict[Resource, tuple[float, dict[str, Object]]] = {}
        self._applied: dict[tuple[Resource, str], tuple[str, str]] = {}
        self._refusals: dict[str, tuple[float, str, ApiError]] = {}
        self.problems: list[ApiError] = []
        """What the API server has refused in this pass."""

    def changed(self, resource: Resource) -> None:
        self._lists.pop(resource, None)

    async def list(self, resource: Resource) -> dict[str, Object]:
        listed, found = self._lists.get(resource, (0.0, {}))
        if not listed or time.monotonic() - listed > _RELIST_SECONDS:
            # Entered first, so that a change during the request is not forgotten.
            self._lists[resource] = 0.0, {}
            selector = f"{names.CLUSTER_LABEL}={self._cluster}"
            items = await self._api.list(resource, self._namespace, labelSelector=selector)
            found = {item["metadata"]["name"]: item for item in items}
            if resource in self._lists:
                self._lists[resource] = time.monotonic(), found
        return found

    def is_mine(self, live: Object) -> bool:
        return any(owner["uid"] == self._uid for owner in live["metadata"].get("ownerReferences", ()))

    async def attempt(self, what: str, wanted: object, write: Callable[[], Awaitable[object]]) -> bool:
        """One refusal must not hold up the rest. The same write is not tried again for a few seconds."""
        version = digest(wanted)
        when, refused, error = self._refusals.get(what, (0.0, "", None))
        if error is None or refused != version or time.monotonic() - when > _RETRY_SECONDS:
            try:
                await write()
            except ApiError as failure:
                if not 400 <= failure.status < 500:
                    raise
                error = ApiError(failure.status, f"{what}: {failure}")
                self._refusals[what] = time.monotonic(), version, error
            else:
                self._refusals.pop(what, None)
                return True
        self.problems.append(error)
        return False

    async def apply(self, resource: Resource, wanted: Object, live: Object | None) -> None:
        """Writes only if it, or the live object, has changed since the last time."""
        name = wanted["metadata"]["name"]
        if live and self._applied.get((resource, name)) == (digest(wanted), _fingerprint(live)):
            return

        async def write() -> None:
            found = live or await self._api.get(resource, self._namespace, name)
            # One that was orphaned on purpose has the label and no owner.
            if found and not self.is_mine(found) and (not live or "ownerReferences" in found["metadata"]):
                raise ApiError(409, "something else has that name")
            self._applied[resource, name] = (
                digest(wanted),
                _fingerprint(await self._api.apply(resource, wanted)),
            )
            self.changed(resource)

        await self.attempt(f"{resource.kind} {name}", wanted, write)

    async def apply_all(self, objects: Iterable[Object]) -> None:
        """Also deletes what is no longer wanted."""
        wanted = {(each["kind"], each["metadata"]["name"]): each for each in objects}
        for resource in names.APPLIED:
            found = await self.list(resource)
            for (kind, name), each in wanted.items():
                if kind == resource.kind:
                    await self.apply(resource, each, found.get(name))
            for name, live in found.items():
                if (resource.kind, name) not in wanted and self.is_mine(live):
                    await self.delete(resource, live)

    async def create(self, resource: Resource, wanted: Object) -> bool:
        what = f"{resource.kind} {wanted['metadata']['name']}"
        made = await self.attempt(what, wanted, lambda: self._api.create(resource, wanted))
        if made:
            self.changed(resource)
        return made

    async def patch(self, resource: Resource, live: Object, change: Object) -> None:
        async def write() -> None:
            try:
                await self._api.patch(resource, live, change)
            except ApiError as error:
                if error.status != 404:
                    raise
            self.changed(resource)

        await self.attempt(f"{resource.kind} {live['metadata']['name']}", change, write)

    async def delete(self, resource: Resource, live: Object) -> None:
        if not is_leaving(live):
            await self._api.delete(resource, live)
            self.changed(resource)
