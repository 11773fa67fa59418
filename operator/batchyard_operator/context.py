"""What the operator's controllers share."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import kopf

from batchyard.transport.monitor import Measure
from batchyard_operator.api import Api, Object, Resource
from batchyard_operator.site import Follower, Site

Key = tuple[str, str]
"""A namespace and a name."""


def key_of(body: Mapping[str, Any]) -> Key:
    return body["metadata"]["namespace"], body["metadata"]["name"]


@dataclass(frozen=True)
class Options:
    image: str
    pull_policy: str
    pull_secrets: list[str]
    namespace: str | None
    """The one that is watched, or None for all."""
    own_namespace: str
    cluster_domain: str
    watch_nodes: bool


@dataclass
class Operator:
    options: Options
    api: Api
    tasks: asyncio.TaskGroup
    registry: kopf.OperatorRegistry = field(default_factory=kopf.OperatorRegistry)
    settings: kopf.OperatorSettings = field(default_factory=kopf.OperatorSettings)
    watched: list[Resource] = field(default_factory=list)
    sites: dict[Key, Site] = field(default_factory=dict)
    followers: list[Follower] = field(default_factory=list)
    """Each runs for each site, and is cancelled when that site has left `sites`."""
    measures: list[Callable[[], Iterable[Measure]]] = field(default_factory=list)

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """If it raises, the operator stops and Kubernetes starts it again."""
        return self.tasks.create_task(work)

    def watch(self, resource: Resource, seen: Callable[[Object, bool], None], labels: str = "") -> None:
        """Calls `seen(body, gone)` for each object at the start, and at each change.

        These are kopf's event handlers, which write nothing: its other kinds add finalizers and annotations,
        and retry by the minute. A deletion is missed if it falls between two watches, so look again at times.
        """

        async def handler(event: kopf.RawEvent, **_: Any) -> None:
            seen(dict(event["object"]), event["type"] == "DELETED")

        group, _, version = resource.api_version.rpartition("/")
        selector = (group, version, resource.plural)
        kopf.on.event(*selector, id=resource.plural, registry=self.registry)(handler)
        if labels:
            self.settings.watching.label_selectors[selector] = labels
        self.watched.append(resource)
