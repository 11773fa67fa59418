"""Reads a BatchCluster object, and checks what only matters on Kubernetes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from batchyard.model.kubernetes import DAEMON_USER, Kubernetes
from batchyard.model.manifest import BatchCluster, ClusterSpec
from batchyard.model.manifest_reader import ManifestError, check_manifest
from batchyard.model.units import parse_quantity
from batchyard_operator.api import Object
from batchyard_operator.pod import layout

_PUBLIC_KEY = re.compile(r"([^\r\n]*[ \t])?(ssh|ecdsa|sk)-\S+[ \t]+AAAA[A-Za-z0-9+/]+=*([ \t][^\r\n]*)?")
_MAX_KEY_LENGTH = 8192
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?")


class _Resources(msgspec.Struct):
    limits: dict[str, Any] = {}
    requests: dict[str, Any] = {}


class _Container(msgspec.Struct):
    resources: _Resources = msgspec.field(default_factory=_Resources)
    command: list[str] = []
    args: list[str] = []


class _Pod(msgspec.Struct):
    containers: list[_Container] = []


class _Metadata(msgspec.Struct, forbid_unknown_fields=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Template(msgspec.Struct, forbid_unknown_fields=True):
    """What the operator relies on. The API server checks the rest."""

    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Pod = msgspec.field(default_factory=_Pod)


def read(body: Object) -> BatchCluster:
    """Raises ManifestError."""
    metadata = {key: body["metadata"][key] for key in ("name", "namespace")}
    manifest = check_manifest(
        {key: body[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    )
    for path, problem in _problems(manifest.spec):
        raise ManifestError(f"{problem} - at `spec.{path}`")
    if manifest.spec.kubernetes.home and not manifest.spec.profiles.dir:
        profiles = replace(manifest.spec.profiles, dir=str(layout.SHARED_PROFILES))
        return replace(manifest, spec=replace(manifest.spec, profiles=profiles))
    return manifest


def public(manifest: BatchCluster) -> BatchCluster:
    """For the dispatcher, which shows it to every user."""
    sets = tuple(replace(node_set, template={}) for node_set in manifest.spec.node_sets)
    return replace(manifest, spec=replace(manifest.spec, node_sets=sets, kubernetes=Kubernetes()))


def _repeated(values: Iterable[object]) -> list[object]:
    return [value for value, count in Counter(values).items() if count > 1]


def _problems(spec: ClusterSpec) -> Iterator[tuple[str, str]]:
    settings = spec.kubernetes
    templates = {
        "kubernetes.dispatcher.template": settings.dispatcher.template,
        "kubernetes.login.template": settings.login.template,
        "kubernetes.profiles.template": settings.profiles.template,
    }
    for index, node_set in enumerate(spec.node_sets):
        templates[f"nodeSets[{index}].template"] = node_set.template
        for name in node_set.name, *node_set.node_names:
            if not _HOST_NAME.fullmatch(name) or name.startswith("dispatcher-"):
                yield f"nodeSets[{index}]", f"{name!r} cannot name a pod: use a-z, 0-9 and -"
    for path, template in templates.items():
        try:
            pod = msgspec.convert(template, _Template).spec
        except msgspec.ValidationError as error:
            yield path, str(error).replace(" - at `$.", " in `")
        else:
            if pod.containers and (pod.containers[0].command or pod.containers[0].args):
                yield path, "the first container's command is Batchyard's"
    if spec.power.suspend_program or spec.power.resume_program:
        yield "power", "on Kubernetes the operator starts and stops nodes, so give no programs"
    try:
        parse_quantity(settings.memory_headroom or "1Mi")
    except ValueError as error:
        yield "kubernetes.memoryHeadroom", str(error)
    yield from _account_problems(settings)


def _account_problems(settings: Kubernetes) -> Iterator[tuple[str, str]]:
    users = settings.all_users
    for uid in _repeated(user.uid for user in (*users.values(), DAEMON_USER)):
        yield "kubernetes.users", f"two users have the uid {uid}"
    for index, user in enumerate(settings.users):
        for key in user.ssh_keys:
            if len(key) > _MAX_KEY_LENGTH or not _PUBLIC_KEY.fullmatch(key.strip()):
                yield (
                    f"kubernetes.users[{index}].sshKeys",
                    "each is one line, as in a file such as id_ed25519.pub",
                )
    for gid in _repeated(group.gid for group in settings.groups):
        yield "kubernetes.groups", f"two groups have the gid {gid}"
    for index, group in enumerate(settings.groups):
        for name in set(group.members) - set(users):
            yield f"kubernetes.groups[{index}].members", f"there is no user {name!r}"
    if settings.job_user not in users:
        yield "kubernetes.jobUser", f"there is no user {settings.job_user!r}"
