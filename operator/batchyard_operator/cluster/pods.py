"""The pods of each role: defaults, then the user's template, then what Batchyard depends on."""

import math
from typing import Any

from batchyard.model.manifest import NodeSet
from batchyard.model.units import parse_quantity
from batchyard.transport.tls import AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE
from batchyard_operator.api import Object
from batchyard_operator.cluster import names
from batchyard_operator.cluster.names import Plan, digest
from batchyard_operator.pod import layout

_HEADROOM_MIB = 512
_STOP_SECONDS = 10
_STAGING = "/batchyard-runtime"
HOST_KEYS = "ssh"
"""The Secret, in which each role's key has the role's name."""
_GPU = "nvidia.com/gpu"


def merge(base: Any, top: Any) -> Any:
    """Mappings are merged and lists joined. Otherwise `top` wins."""
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: merge(base.get(key), value) for key, value in top.items()}
    return base + top if isinstance(base, list) and isinstance(top, list) else top


class _Parts:
    """What Batchyard adds to a pod and to its first container."""

    def __init__(self, plan: Plan, role: str, template: Object) -> None:
        self.plan, self.role, self.template = plan, role, template
        containers: list[Object] = template.get("spec", {}).get("containers") or [{}]
        self.given, self.sidecars = containers[0], containers[1:]
        self.defaults: Object = {"name": "batchyard"}
        self.pod: Object = {"volumes": [], "automountServiceAccountToken": False}
        dispatcher = f"--dispatcher={plan.domain('dispatcher')}.:{layout.DISPATCHER_PORT}"
        address = {"name": "BATCHYARD_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
        self.container: Object = {
            "command": [str(layout.PYTHON), "-I", "-m", "batchyard_operator.pod", role, dispatcher],
            "env": [address],
            "ports": [{"name": name, "containerPort": port} for name, port in metrics_ports(role).items()],
            "volumeMounts": [],
            # To start jobs as their users. Each daemon that can gives it up.
            "securityContext": {"runAsUser": 0, "runAsGroup": 0},
        }
        annotation = {"fieldPath": f"metadata.annotations['{names.SETTINGS}']"}
        sources = [
            {"configMap": {"name": plan.name("settings")}},
            {"downwardAPI": {"items": [{"path": layout.GREETED.name, "fieldRef": annotation}]}},
        ]
        self.mount("run", layout.FOLDER, emptyDir={})
        self.mount("settings", layout.SETTINGS, projected={"sources": sources})
        self._add_access(sources)
        if role != "dispatcher" and plan.manifest.spec.kubernetes.home:
            self.mount("home", layout.HOMES, **plan.manifest.spec.kubernetes.home)
        self._add_runtime()

    def mount(self, name: str, path: object, **source: object) -> None:
        self.pod["volumes"].append({"name": f"batchyard-{name}", **source})
        self.container["volumeMounts"].append({"name": f"batchyard-{name}", "mountPath": str(path)})

    def mount_keys(self, name: str, path: object, holder: str, key_mode: int = 0o400) -> None:
        modes = {AUTHORITY_FILE: 0o444, CERTIFICATE_FILE: 0o444, KEY_FILE: key_mode}
        items = [{"key": file, "path": file, "mode": mode} for file, mode in modes.items()]
        self.mount(name, path, secret={"secretName": self.plan.name(holder), "items": items})

    def probe(self, path: str, seconds: int, **settings: int) -> Object:
        request = {"path": path, "port": layout.DAEMONS[self.role][0]}
        return {"httpGet": request, "periodSeconds": seconds, "timeoutSeconds": 5, **settings}

    def _add_access(self, settings_sources: list[Any]) -> None:
        """A node needs the directory only to check logins."""
        settings, secret = self.plan.manifest.spec.kubernetes, self.plan.name(HOST_KEYS)
        serves_ssh = settings.has_ssh if self.role == "login" else self.role == "node" and settings.ssh.nodes
        if settings.sssd_secret and (serves_ssh or self.role == "dispatcher"):
            self.container["command"].append("--sssd")
            self.mount(
                "sssd", layout.SSSD_FILES, secret={"secretName": settings.sssd_secret, "defaultMode": 0o400}
            )
        if serves_ssh:
            self.container["command"].append("--sshd")
            self.container["ports"].append({"name": "ssh", "containerPort": layout.SSH_PORT})
            # The baseline level allows these, but CRI-O does not give them unasked.
            self.container["securityContext"]["capabilities"] = {"add": ["SYS_CHROOT", "AUDIT_WRITE"]}
            items = [{"key": self.role, "path": layout.HOST_KEY.name, "mode": 0o400}]
            self.mount("ssh", layout.HOST_KEY.parent, secret={"secretName": secret, "items": items})
            if settings.ssh.nodes:
                known = {"key": layout.KNOWN_HOSTS.name, "path": layout.KNOWN_HOSTS.name}
                settings_sources.append({"secret": {"name": secret, "items": [known]}})

    def _add_runtime(self) -> None:
        options = self.plan.options
        image = {"image": options.image, "imagePullPolicy": options.pull_policy}
        if options.pull_secrets:
            self.pod["imagePullSecrets"] = [{"name": name} for name in options.pull_secrets]
        if self.given.get("image", options.image) == options.image:
            self.defaults |= image
            return
        self.mount("runtime", layout.RUNTIME, emptyDir={})
        self.container["volumeMounts"][-1]["readOnly"] = True
        small = {"cpu": "1", "memory": "256Mi"}
        copier = {
            "name": "batchyard-runtime",
            "command": ["cp", "-a", f"{layout.RUNTIME}/.", _STAGING],
            "volumeMounts": [{"name": "batchyard-runtime", "mountPath": _STAGING}],
            "securityContext": {"runAsUser": 0, "allowPrivilegeEscalation": False},
        }
        # A pod is given CPUs of its own only if every container's limits equal its requests.
        if "cpu" in self.given.get("resources", {}).get("limits", {}):
            copier["resources"] = {"limits": small}
        self.pod["initContainers"] = [copier | image]

    def finish(self, labels: dict[str, str], restart_on: object = None, **defaults: object) -> Object:
        defaults |= {
            "enableServiceLinks": False,
            "dnsConfig": {"searches": [self.plan.domain("nodes")]},
            "dnsPolicy": "ClusterFirstWithHostNet",
        }
        container = merge(merge(self.defaults, self.given), self.container)
        spec = merge(merge(defaults, self.template.get("spec", {})), self.pod)
        spec["containers"] = [container, *self.sidecars]
        metadata = merge(self.template.get("metadata", {}), {"labels": self.plan.labels(self.role) | labels})
        revision = {names.REVISION: digest([metadata, spec, restart_on])}
        return {"metadata": merge(metadata, {"annotations": revision}), "spec": spec}


def metrics_ports(role: str) -> dict[str, int]:
    return {daemon: layout.METRICS_PORTS[daemon] for daemon in layout.DAEMONS[role]}


def claim_name(plan: Plan) -> str:
    return plan.manifest.spec.kubernetes.store.claim_name or plan.name("store")


def _plugins(plan: Plan) -> object:
    """What the dispatcher will not change while it runs, and nodes load once."""
    spec = plan.manifest.spec
    return spec.switch, spec.containers.plugin, spec.containers.options


def _modest(parts: _Parts) -> None:
    if "resources" not in parts.given:
        parts.defaults["resources"] = {"requests": {"cpu": "100m", "memory": "256Mi"}}


def dispatcher(plan: Plan) -> Object:
    settings = plan.manifest.spec.kubernetes
    parts = _Parts(plan, "dispatcher", settings.dispatcher.template)
    parts.mount_keys("keys", layout.KEYS, "dispatcher-tls", key_mode=0o444)  # it does not start as root
    parts.mount_keys("admin", layout.ADMIN_KEYS, "admin-tls")
    if secret := settings.store.postgres:
        items = [{"key": secret.key, "path": layout.DATABASE_URL.name}]
        parts.mount(
            "database", layout.DATABASE_URL.parent, secret={"secretName": secret.name, "items": items}
        )
    else:
        parts.mount("store", layout.STORE, persistentVolumeClaim={"claimName": claim_name(plan)})
    _modest(parts)
    # A standby is ready too, or no rollout could finish. It refuses connections, and its peers try again.
    parts.defaults["readinessProbe"] = parts.probe("/healthz", 1, failureThreshold=10)
    parts.defaults["livenessProbe"] = parts.probe("/healthz", 10, failureThreshold=6)
    apart = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": plan.selector("dispatcher")},
    }
    preference = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]
    }
    restart_on = _plugins(plan), plan.manifest.spec.scheduler
    return parts.finish({}, restart_on, affinity={"podAntiAffinity": preference})


def login(plan: Plan) -> Object:
    parts = _Parts(plan, "login", plan.manifest.spec.kubernetes.login.template)
    parts.mount_keys("keys", layout.KEYS, "login-tls")
    _modest(parts)
    parts.defaults["readinessProbe"] = parts.probe("/healthz", 1, failureThreshold=10)
    return parts.finish({})


def profiles(plan: Plan) -> Object:
    parts = _Parts(plan, "profiles", plan.manifest.spec.kubernetes.profiles.template)
    parts.mount_keys("admin", layout.ADMIN_KEYS, "admin-tls")
    parts.container["command"].append(f"--profiles={plan.manifest.spec.profiles.dir}")
    _modest(parts)
    parts.defaults["livenessProbe"] = parts.probe("/healthz", 10, failureThreshold=6)
    return parts.finish({})


def keys_of(node: str) -> str:
    return f"node-{node}-tls"


def node(plan: Plan, node_set: NodeSet, name: str) -> Object:
    """It has no liveness probe, since a restart of its container would end its jobs."""
    spec = plan.manifest.spec
    parts = _Parts(plan, "node", node_set.template)
    parts.mount_keys("keys", layout.KEYS, keys_of(name))
    parts.defaults["resources"] = resources = _node_resources(
        plan, node_set, parts.given.get("resources", {})
    )
    parts.defaults["readinessProbe"] = parts.probe("/readyz", 2)
    if spec.containers.plugin == "cgroup":
        parts.defaults["securityContext"] = {"privileged": True}
    reserved = node_set.cpus if "cpu" in resources["requests"] or _is_guaranteed(parts.given) else 0
    dns_name = f"{name}.{plan.domain('nodes')}"
    parts.container["command"] += [f"--node={name}", f"--dns-name={dns_name}", f"--reserved-cpus={reserved}"]
    parts.pod |= {"hostname": name, "subdomain": plan.name("nodes"), "restartPolicy": "Always"}
    labels = {names.NODE_SET_LABEL: node_set.name, names.NODE_LABEL: name}
    made = parts.finish(labels, _plugins(plan))
    # Left out of the revision, since it is not worth a drain.
    made["spec"].setdefault(
        "terminationGracePeriodSeconds", math.ceil(spec.timeouts.kill_wait) + _STOP_SECONDS
    )
    pod: Object = merge(made, plan.object(names.PODS, name, "node"))
    return pod


def _is_guaranteed(container: Object) -> bool:
    resources = container.get("resources", {})
    limit = resources.get("limits", {}).get("cpu")
    return limit is not None and resources.get("requests", {}).get("cpu", limit) == limit


def _node_resources(plan: Plan, node_set: NodeSet, given: Object) -> Object:
    """Only those that the template leaves open."""
    headroom = plan.manifest.spec.kubernetes.memory_headroom
    extra = parse_quantity(headroom) if headroom else _HEADROOM_MIB + node_set.memory_mib // 10
    limited = given.get("limits", {})
    limits = {} if "memory" in limited else {"memory": f"{node_set.memory_mib + extra}Mi"}
    if node_set.gpus and "claims" not in given and not any("gpu" in n or "/mig-" in n for n in limited):
        limits[_GPU] = str(node_set.gpus)
    has_cpu = "cpu" in limited or "cpu" in given.get("requests", {})
    return {"limits": limits, "requests": {} if has_cpu else {"cpu": str(node_set.cpus)}}
