"""Reads a manifest from YAML, and checks what its types cannot."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import yaml

from batchyard.model import hardware_checks, tres
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_HOSTS, MAX_MANIFEST_BYTES, MAX_MANIFEST_DEPTH
from batchyard.model.manifest import BatchCluster, ClusterSpec
from batchyard.model.policy import tres_name, unit_weights
from batchyard.model.section import NAME_PATTERN, PATH_PATTERN
from batchyard.model.units import parse_quantity

_NODE_NAME = re.compile(NAME_PATTERN)
# Nodes and daemons share a folder of pid files and logs.
_RESERVED_NAMES = frozenset({"dispatcher", "gateway", "supervisor", "rollup", "profiles"})
_MAX_VALUES = 500_000
_PLAIN_WORDS = {
    "`$.": "`",
    '"<byte string>"': "the manifest",
    f"`str` matching regex {NAME_PATTERN!r}": "a name of up to 63 letters, digits, `_`, `.` and `-`",
    f"`str` matching regex {PATH_PATTERN!r}": "an absolute path",
    "- at `kind`": "- at `kind`, which must be BatchCluster",
    "- at `apiVersion`": "- at `apiVersion`, which must be batchyard.dev/v1alpha1",
}


class ManifestError(RequestError):
    def __init__(self, detail: str) -> None:
        super().__init__(ErrorCode.INVALID_MANIFEST, detail)


class _Loader(yaml.SafeLoader):
    """Refuses deep nesting, repeated keys and alias bombs, and reads `1:30:00` as text, not base 60."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        before = self._values
        self._depth += 1
        if self._depth > MAX_MANIFEST_DEPTH:
            raise ManifestError(f"the manifest is nested more than {MAX_MANIFEST_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values = before + self._sizes.setdefault(id(node), self._values - before + 1)
        if self._values > _MAX_VALUES:
            raise ManifestError(f"the manifest expands to more than {_MAX_VALUES} values")
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
        elif isinstance(node, yaml.ScalarNode) and ":" in node.value and node.tag.endswith(":int"):
            node.tag = self.DEFAULT_SCALAR_TAG
        return node


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise ManifestError(f"line {key.start_mark.line + 1}: `{key.value}` is given twice")
            seen.add(key.value)


def read_manifest(data: bytes) -> BatchCluster:
    """Raises ManifestError, which names the line or the field."""
    return check_manifest(read_document(data))


def read_document(data: bytes) -> object:
    if len(data) > MAX_MANIFEST_BYTES:
        raise ManifestError(f"a manifest may have at most {MAX_MANIFEST_BYTES} bytes")
    try:
        documents = [document for document in yaml.load_all(data, _Loader) if document is not None]
    except (yaml.YAMLError, ValueError) as error:
        raise ManifestError(_plainly(str(error))) from None
    if len(documents) != 1:
        raise ManifestError(f"expected one BatchCluster, but found {len(documents)} YAML documents")
    return documents[0]


def check_manifest(document: object) -> BatchCluster:
    manifest = _check_all_but_weighted_names(document)
    for index, name in _weights_of_nothing(manifest.spec):
        declared = tres.declared(manifest.spec)
        with _at("priority.weights.tres" if index is None else f"partitions[{index}].billingWeights"):
            raise ValueError(f"the cluster has no {name}; it has {', '.join(declared[:20]) or 'none such'}")
    return manifest


def drop_weights_of_nothing(document: Any, prefix: str = "") -> list[tuple[int | None, str]]:
    """For a manifest that a program makes. Gives what it dropped: a partition's index, if any, and a name."""
    manifest, spec = _check_all_but_weighted_names(document), document["spec"]
    dropped = [each for each in _weights_of_nothing(manifest.spec) if tres_name(each[1]).startswith(prefix)]
    for index, name in dropped:
        owner = spec["priority"]["weights"] if index is None else spec["partitions"][index]
        owner["tres" if index is None else "billingWeights"].pop(name, None)
    return dropped


def _weights_of_nothing(spec: ClusterSpec) -> list[tuple[int | None, str]]:
    declared = set(tres.declared(spec))
    billed = ((index, name) for index, each in enumerate(spec.partitions) for name in each.billing_weights)
    named = [*((None, name) for name in spec.priority.weights.tres), *billed]
    return [(index, name) for index, name in named if "/" in name and tres_name(name) not in declared]


def _check_all_but_weighted_names(document: object) -> BatchCluster:
    try:
        manifest = msgspec.convert(document, BatchCluster, strict=False)
    except msgspec.ValidationError as error:
        raise ManifestError(_plainly(str(error))) from None
    _check_node_sets(manifest.spec)
    _check_partitions(manifest.spec)
    with _at("topology"):
        hardware_checks.check_topology(manifest.spec.topology)
    with _at("submitPolicy"):
        manifest.spec.submit_policy.check()
    _check_policy(manifest.spec)
    return manifest


def _plainly(problem: str) -> str:
    for jargon, plain in _PLAIN_WORDS.items():
        problem = problem.replace(jargon, plain)
    return problem


@contextmanager
def _at(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ManifestError(f"{error} - at `spec.{path}`") from None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _check_node_sets(spec: ClusterSpec) -> None:
    sets: set[str] = set()
    nodes: set[str] = set()
    for index, node_set in enumerate(spec.node_sets):
        with _at(f"nodeSets[{index}].memory"):
            parse_quantity(node_set.memory)
        with _at(f"nodeSets[{index}]"):
            _require(node_set.name not in sets, f"two node sets are named {node_set.name!r}")
            _require((node_set.replicas is None) != (node_set.hosts is None), "give either replicas or hosts")
            _require(len(node_set.gpu_files) == node_set.gpus, "gpuDevices must name one file for each GPU")
            _require(
                (node_set.min_replicas or 0) <= len(node_set.node_names), "minReplicas exceeds its nodes"
            )
            hardware_checks.check_node_set(node_set)
            sets.add(node_set.name)
            for name in node_set.node_names:
                _require(_NODE_NAME.fullmatch(name), f"{name!r} is not a valid node name")
                _require(name not in _RESERVED_NAMES, f"the node name {name!r} is reserved")
                _require(name not in nodes, f"the node {name!r} is named twice")
                nodes.add(name)
            _require(len(nodes) <= MAX_HOSTS, f"a cluster may have at most {MAX_HOSTS} nodes")


def _check_partitions(spec: ClusterSpec) -> None:
    sets = {node_set.name for node_set in spec.node_sets}
    names: set[str] = set()
    with _at("partitions"):
        _require(spec.partitions, "a cluster needs a partition")
        _require(sum(p.default for p in spec.partitions) <= 1, "only one partition may be the default")
    for index, partition in enumerate(spec.partitions):
        with _at(f"partitions[{index}].name"):
            _require(partition.name not in names, f"two partitions are named {partition.name!r}")
            names.add(partition.name)
        with _at(f"partitions[{index}].nodeSets"):
            for name in partition.node_sets:
                _require(name in sets, f"there is no node set {name!r}")
        with _at(f"partitions[{index}].defaultMemoryPerCpu"):
            spec.memory_per_cpu(partition)
        with _at(f"partitions[{index}]"):
            hardware_checks.check_partition(partition)
        with _at(f"partitions[{index}].maxTime"):
            partition.allows(1)
        with _at(f"partitions[{index}].defaultTime"):
            _require(partition.allows(partition.default_minutes), "it is longer than maxTime")


def _check_policy(spec: ClusterSpec) -> None:
    with _at("priority.maxAge"):
        _require(spec.priority.max_age_seconds, "it must be a minute or more")
    with _at("priority.decayHalfLife"):
        _require(spec.priority.half_life_seconds >= 0, "it cannot be negative")
    with _at("licenses"):
        _require(len(set(map(str.lower, spec.licenses))) == len(spec.licenses), "two differ only in case")
    with _at("priority.weights.tres"):
        unit_weights(spec.priority.weights.tres)
    for index, partition in enumerate(spec.partitions):
        with _at(f"partitions[{index}].billingWeights"):
            _require("billing" not in unit_weights(partition.billing_weights), "billing has no weight")
        for name, amount in (
            ("defaultMemoryPerNode", partition.default_memory_per_node),
            ("maxMemoryPerNode", partition.max_memory_per_node),
            ("maxMemoryPerCpu", partition.max_memory_per_cpu),
        ):
            with _at(f"partitions[{index}].{name}"):
                _require(amount is None or parse_quantity(amount), "it must be 1Mi or more")
        with _at(f"partitions[{index}]"):
            _require(partition.min_nodes <= (partition.max_nodes or MAX_HOSTS), "minNodes exceeds maxNodes")
