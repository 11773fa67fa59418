"""The BatchCluster kind: its status, and the rules that the API server checks."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from batchyard.model.kubernetes import DAEMON_USER, DEFAULT_JOB_USER
from batchyard.model.manifest import ClusterSpec
from batchyard.model.section import Section
from batchyard_operator.api import CLUSTERS
from batchyard_operator.conditions import Condition
from batchyard_operator.schema import Kind, column, keyed_by, rules

# Services and StatefulSets are named after it, and their names must fit in a label.
_NAME_RULE = "self.metadata.name.matches('^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$')"
_NAME = {"maxLength": 63}


class ConditionType(StrEnum):
    ACCEPTED = "Accepted"
    READY = "Ready"
    PROGRESSING = "Progressing"


class NodeCounts(Section, frozen=True):
    """The cluster's nodes."""

    total: Annotated[int, Meta(description="Declared, including those that sleep.")]
    wanted: Annotated[int, Meta(description="Those that should have a pod now.")]
    ready: Annotated[int, Meta(description="Those of them that are linked to the dispatcher.")]
    updated: Annotated[int, Meta(description="Those of them whose pod has the current template.")]
    busy: Annotated[int, Meta(description="Those that hold a job.")]
    drained: Annotated[int, Meta(description="Those that are drained, down or being removed.")]


class JobCounts(Section, frozen=True):
    """Jobs and array tasks in the queue, however they were submitted."""

    pending: Annotated[int, Meta(description="Waiting.")]
    running: Annotated[int, Meta(description="Holding nodes.")]


class ClusterStatus(Section, frozen=True):
    observed_generation: Annotated[int, Meta(description="The generation that this status is about.")]
    conditions: Annotated[tuple[Condition, ...], Meta(description="Accepted, Ready and Progressing.")]
    nodes: NodeCounts | None = None
    jobs: JobCounts | None = None


def _condition(kind: ConditionType, field: str) -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{field}'


KIND = Kind(
    CLUSTERS,
    ("bc",),
    "A Slurm-compatible batch cluster: a dispatcher, node sets and login pods.",
    ClusterSpec,
    ClusterStatus,
    (
        column("Ready", "string", _condition(ConditionType.READY, "status")),
        column("Reason", "string", _condition(ConditionType.READY, "reason")),
        column("Nodes", "integer", ".status.nodes.ready"),
        column("Busy", "integer", ".status.nodes.busy"),
        column("Running", "integer", ".status.jobs.running"),
        column("Pending", "integer", ".status.jobs.pending"),
        column("Progress", "string", _condition(ConditionType.PROGRESSING, "message"), wide=True),
    ),
    {
        "": rules((_NAME_RULE, "the name must start with a letter, and be up to 40 of a-z, 0-9 and -")),
        "spec": rules(
            (
                "self.partitions.all(p, p.nodeSets.all(name, self.nodeSets.exists(s, s.name == name)))",
                "a partition names a node set that does not exist",
            ),
        ),
        "spec.nodeSets": keyed_by("name") | {"maxItems": 64},
        "spec.nodeSets[]": rules(
            (
                "!has(self.replicas) || !has(self.minReplicas) || self.minReplicas <= self.replicas",
                "minReplicas exceeds replicas",
            ),
        ),
        "spec.nodeSets[].name": _NAME,
        "spec.partitions": keyed_by("name")
        | {"minItems": 1, "maxItems": 64}
        | rules(
            (
                "self.filter(p, has(p.default) && p.default).size() <= 1",
                "only one partition may be the default",
            )
        ),
        "spec.partitions[].name": _NAME,
        "spec.partitions[].nodeSets": {"maxItems": 64},
        "spec.partitions[].nodeSets[]": _NAME,
        "spec.kubernetes": {"default": {}}
        | rules(
            (
                f"!has(self.jobUser) || self.jobUser == '{DEFAULT_JOB_USER.name}'"
                " || has(self.users) && self.users.exists(u, u.name == self.jobUser)",
                "jobUser must be one of users",
            ),
        ),
        "spec.kubernetes.jobUser": _NAME,
        "spec.kubernetes.users": keyed_by("name") | {"maxItems": 5000},
        "spec.kubernetes.users[]": rules(
            (
                f"!(self.name in ['root', '{DAEMON_USER.name}']) && self.uid != {DAEMON_USER.uid}",
                f"root, {DAEMON_USER.name} and uid {DAEMON_USER.uid} are reserved",
            ),
        ),
        "spec.kubernetes.users[].name": _NAME,
        "spec.kubernetes.groups": keyed_by("name"),
        # A rule compares only what both versions have, so these fields are always there.
        "spec.kubernetes.store.claimName": {"default": ""},
        "spec.kubernetes.store": {"default": {"claimName": ""}}
        | rules(
            (
                "has(self.postgres) == has(oldSelf.postgres) && self.claimName == oldSelf.claimName",
                "the store cannot be changed, which would leave the queue behind",
            ),
        ),
        "status.conditions": keyed_by("type"),
    },
    # An earlier operator would refuse a new field's default, and a stored default would outlive its release.
    stores_defaults=False,
)
