"""What a cluster is made of, but for its keys and its nodes' pods. A new workload goes in `applied`."""

from collections.abc import Iterator

import msgspec

from batchyard.model.kubernetes import Kubernetes
from batchyard.model.limits import MAX_HOSTS
from batchyard_operator.api import Object
from batchyard_operator.cluster import last_valid, names, pods, spec
from batchyard_operator.cluster.names import Plan
from batchyard_operator.pod import layout

_OPERATOR = {"app.kubernetes.io/name": "batchyard", "app.kubernetes.io/component": "operator"}


def applied(plan: Plan) -> Iterator[Object]:
    settings = plan.manifest.spec.kubernetes
    yield plan.object(names.CONFIG_MAPS, "settings", data=settings_files(plan))
    yield last_valid.record(plan)
    yield _service(plan, "dispatcher", "dispatcher", {"requests": layout.DISPATCHER_PORT})
    yield _service(plan, "nodes", "node", {}, clusterIP="None", publishNotReadyAddresses=True)
    if settings.network_policy:
        yield _policy(plan)
    yield _budget(
        plan, "dispatcher", "dispatcher", maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"
    )
    # No node is ever evicted: the operator drains it when its host is cordoned, and then deletes it.
    yield _budget(plan, "nodes", "node", minAvailable=2 * MAX_HOSTS)
    # A StatefulSet never has two pods at one volume, as a Deployment may.
    dispatchers = {
        "replicas": 2 if settings.store.postgres else 1,
        "serviceName": plan.name("dispatcher"),
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": plan.selector("dispatcher")},
        "template": pods.dispatcher(plan),
    }
    yield plan.object(names.STATEFUL_SETS, "dispatcher", "dispatcher", spec=dispatchers)
    if settings.login.replicas:
        logins = {
            "replicas": settings.login.replicas,
            "selector": {"matchLabels": plan.selector("login")},
            "template": pods.login(plan),
        }
        yield _service(plan, "login", "login", {}, clusterIP="None")
        if settings.has_ssh:
            yield from _ssh(plan)
        yield _budget(plan, "login", "login", maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")
        yield plan.object(names.DEPLOYMENTS, "login", "login", spec=logins)
    # Without a folder that outlives pods, nobody could read what it merges.
    if plan.manifest.spec.profiles.merge and plan.manifest.spec.profiles.dir:
        merger = {
            "replicas": 1,
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": plan.selector("profiles")},
            "template": pods.profiles(plan),
        }
        yield _service(plan, "profiles", "profiles", {}, clusterIP="None")
        yield plan.object(names.DEPLOYMENTS, "profiles", "profiles", spec=merger)


def settings_files(plan: Plan) -> dict[str, str]:
    given = plan.manifest.spec.kubernetes
    accounts = Kubernetes(users=given.users, groups=given.groups, job_user=given.job_user)
    return {
        layout.MANIFEST.name: msgspec.yaml.encode(spec.public(plan.manifest)).decode(),
        layout.ACCOUNTS.name: msgspec.json.encode(accounts).decode(),
    }


def claim(plan: Plan) -> Object | None:
    """It has no owner, so that the accounting data outlives the cluster."""
    store = plan.manifest.spec.kubernetes.store
    if store.postgres or store.claim_name:
        return None
    wanted: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": store.size}}}
    if store.storage_class_name is not None:
        wanted["storageClassName"] = store.storage_class_name
    made = plan.object(names.CLAIMS, "store", "dispatcher", spec=wanted)
    del made["metadata"]["ownerReferences"]
    return made


def _service(plan: Plan, part: str, role: str, ports: dict[str, int], **settings: object) -> Object:
    listed = [{"name": name, "port": port} for name, port in (ports | pods.metrics_ports(role)).items()]
    content = {"selector": plan.selector(role), "ports": listed, **settings}
    return plan.object(names.SERVICES, part, role, spec=content)


def _ssh(plan: Plan) -> Iterator[Object]:
    settings, logins = plan.manifest.spec.kubernetes, plan.selector("login")
    service = {
        "selector": logins,
        "type": settings.ssh.service_type,
        "ports": [{"name": "ssh", "port": layout.SSH_PORT}],
        "sessionAffinity": "ClientIP",  # back to the pod that has one's tmux
    }
    yield plan.object(names.SERVICES, "ssh", "login", spec=service)
    if settings.network_policy:
        ingress = [{"ports": [{"port": layout.SSH_PORT}]}]
        policy = {"podSelector": {"matchLabels": logins}, "policyTypes": ["Ingress"], "ingress": ingress}
        yield plan.object(names.POLICIES, "ssh", spec=policy)


def _budget(plan: Plan, part: str, role: str, **settings: object) -> Object:
    content = {"selector": {"matchLabels": plan.selector(role)}, **settings}
    return plan.object(names.BUDGETS, part, role, spec=content)


def _policy(plan: Plan) -> Object:
    members = {"matchLabels": plan.selector()}
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": plan.options.own_namespace}},
        "podSelector": {"matchLabels": _OPERATOR},
    }
    ingress = [
        {"from": [{"podSelector": members}, operator]},
        {"ports": [{"port": port} for port in layout.METRICS_PORTS.values()]},
    ]
    content = {"podSelector": members, "policyTypes": ["Ingress"], "ingress": ingress}
    return plan.object(names.POLICIES, "members", spec=content)
