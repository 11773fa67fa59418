"""The kinds that a cluster is made of, and how its objects are named and labelled."""

import hashlib
from dataclasses import dataclass

import msgspec

from batchyard.model.manifest import BatchCluster
from batchyard_operator.api import CLUSTERS, MANAGER, Object, Resource
from batchyard_operator.context import Options

PODS = Resource("v1", "Pod", "pods")
HOSTS = Resource("v1", "Node", "nodes")
SECRETS = Resource("v1", "Secret", "secrets")
SERVICES = Resource("v1", "Service", "services")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets")
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
POLICIES = Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
APPLIED = (CONFIG_MAPS, SERVICES, POLICIES, BUDGETS, STATEFUL_SETS, DEPLOYMENTS)
"""In the order in which they are made."""

CLUSTER_LABEL = "batchyard.dev/cluster"
ROLE_LABEL = "batchyard.dev/role"
NODE_SET_LABEL = "batchyard.dev/node-set"
NODE_LABEL = "batchyard.dev/node"
REVISION = "batchyard.dev/revision"
"""An annotation. A pod with another value must be replaced."""
SETTINGS = "batchyard.dev/settings"
"""An annotation. Changing it makes the kubelet refresh a pod's files now, and not within a minute."""


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]


@dataclass(frozen=True)
class Plan:
    """All that a cluster's objects are derived from."""

    uid: str
    manifest: BatchCluster
    options: Options

    @property
    def namespace(self) -> str:
        return self.manifest.metadata.namespace

    def name(self, part: str) -> str:
        return f"{self.manifest.metadata.name}-{part}"

    def domain(self, service: str) -> str:
        return f"{self.name(service)}.{self.namespace}.svc.{self.options.cluster_domain}"

    def selector(self, role: str = "") -> dict[str, str]:
        return {CLUSTER_LABEL: self.manifest.metadata.name} | ({ROLE_LABEL: role} if role else {})

    def labels(self, role: str = "") -> dict[str, str]:
        common = {"app.kubernetes.io/part-of": "batchyard", "app.kubernetes.io/managed-by": MANAGER}
        return common | self.selector(role)

    def object(self, resource: Resource, part: str, role: str = "", **content: object) -> Object:
        owner = {"apiVersion": CLUSTERS.api_version, "kind": CLUSTERS.kind, "controller": True}
        metadata = {
            "name": self.name(part),
            "namespace": self.namespace,
            "labels": self.labels(role),
            "ownerReferences": [owner | {"name": self.manifest.metadata.name, "uid": self.uid}],
        }
        return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **content}
