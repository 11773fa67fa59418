"""Every request to the Kubernetes API, but for kopf's watches.

The official client finds the server and the credentials. Its requests block and build model objects, so they
are made with aiohttp instead, on plain dictionaries.
"""

import ssl
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import aiohttp
import msgspec
from kubernetes import client, config

Object = dict[str, Any]
MANAGER = "batchyard-operator"
_CONNECTIONS = 32
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=30)


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = ("namespaces", namespace) if namespace else ()
        return "/".join(("", root, self.api_version, *scope, self.plural, *rest))

    def path_of(self, body: Mapping[str, Any], *subresource: str) -> str:
        return self.path(body["metadata"].get("namespace"), body["metadata"]["name"], *subresource)


CLUSTERS = Resource("batchyard.dev/v1alpha1", "BatchCluster", "batchclusters")
EVENTS = Resource("v1", "Event", "events")


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


class Api:
    """Every call raises ApiError, and none is retried."""

    def __init__(self) -> None:
        self._settings = settings = client.Configuration()
        try:
            config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
        except config.ConfigException:
            config.load_kube_config(client_configuration=settings)  # type: ignore[no-untyped-call]
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
        connector = aiohttp.TCPConnector(ssl=tls, limit=_CONNECTIONS)
        self._session = aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT)
        self.requests: Counter[str] = Counter()

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, body: object = None, media: str = "json", **query: str
    ) -> Object:
        self.requests[method] += 1
        # Asked each time, since a service account's token is replaced every hour.
        logins: Mapping[str, Any] = self._settings.auth_settings()
        headers = {each["key"]: each["value"] for each in logins.values()}
        try:
            async with self._session.request(
                method,
                self._settings.host + path,
                params=query,
                data=None if body is None else msgspec.json.encode(body),
                headers=headers | {"Content-Type": f"application/{media}"},
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"the Kubernetes API does not answer: {error!r}") from None
        if response.ok:
            return msgspec.json.decode(data, type=Object)
        is_json = response.content_type == "application/json"
        raise ApiError(response.status, msgspec.json.decode(data)["message"] if is_json else data.decode())

    async def get(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        try:
            return await self.request("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def list(self, resource: Resource, namespace: str | None, **query: str) -> list[Object]:
        items: list[Object] = (await self.request("GET", resource.path(namespace), **query))["items"]
        return items

    async def create(self, resource: Resource, body: Object, **query: str) -> Object:
        path = resource.path(body["metadata"].get("namespace"))
        return await self.request("POST", path, body, fieldManager=MANAGER, fieldValidation="Strict", **query)

    async def apply(self, resource: Resource, body: Object, *subresource: str) -> Object:
        path = resource.path_of(body, *subresource)
        return await self.request("PATCH", path, body, "apply-patch+yaml", fieldManager=MANAGER, force="true")

    async def patch(
        self, resource: Resource, target: Mapping[str, Any], change: Object, *subresource: str
    ) -> Object:
        """A merge patch. Put `metadata.resourceVersion` in it to make it conditional."""
        path = resource.path_of(target, *subresource)
        return await self.request("PATCH", path, change, "merge-patch+json", fieldManager=MANAGER)

    async def set_status(self, resource: Resource, target: Mapping[str, Any], status: object) -> Object:
        """Replaces all of it. Fails with 404 if the object is gone, and 422 if another has its name."""
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": target["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        path = resource.path_of(target, "status")
        return await self.request("PATCH", path, steps, "json-patch+json", fieldManager=MANAGER)

    async def delete(self, resource: Resource, target: Mapping[str, Any]) -> None:
        """That very object, and not a later one of its name."""
        options = {"preconditions": {"uid": target["metadata"]["uid"]}}
        try:
            await self.request("DELETE", resource.path_of(target), options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def event(
        self, about: Mapping[str, Any], reason: str, message: str, *, warning: bool = False
    ) -> None:
        """Never fails: nothing depends on an Event."""
        metadata, now = about["metadata"], timestamp()
        subject = {key: about[key] for key in ("apiVersion", "kind")}
        event = {
            "metadata": {"namespace": metadata["namespace"], "generateName": f"{metadata['name'][:200]}."},
            "involvedObject": subject | {key: metadata[key] for key in ("namespace", "name", "uid")},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1024],
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(ApiError):
            await self.create(EVENTS, event)
