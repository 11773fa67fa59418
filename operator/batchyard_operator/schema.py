"""Turns the model's types into a CustomResourceDefinition."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from batchyard_operator.api import Object, Resource

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


def rules(*pairs: tuple[str, str]) -> Object:
    """CEL rules, each with its message."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def keyed_by(key: str) -> Object:
    """For a list in which no two items may share this field."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


def column(name: str, kind: str, path: str, *, wide: bool = False) -> Object:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


@dataclass(frozen=True)
class Kind:
    resource: Resource
    short_names: tuple[str, ...]
    description: str
    spec: type
    status: type
    columns: tuple[Object, ...]
    additions: Mapping[str, Object] = field(default_factory=dict)
    """Added to the schema at a path such as `spec.nodeSets[].name`. The empty path is the whole object."""
    stores_defaults: bool = True
    """Whether the API server writes the spec's defaults into each object."""

    def definition(self) -> Object:
        group, version = self.resource.api_version.split("/")
        schema: Object = {
            "type": "object",
            "description": self.description,
            "required": ["spec"],
            "properties": {
                "metadata": {"type": "object"},
                "spec": _schema_of(self.spec, "What is wanted.", defaults=self.stores_defaults),
                "status": _schema_of(self.status, "What the operator last saw.", defaults=False),
            },
        }
        for path, addition in self.additions.items():
            place = schema
            for step in filter(None, path.replace("[]", ".[]").split(".")):
                place = place["items"] if step == "[]" else place["properties"][step]
            place.update(addition)
        served = {
            "name": version,
            "served": True,
            "storage": True,
            "subresources": {"status": {}},
            "additionalPrinterColumns": [*self.columns, column("Age", "date", ".metadata.creationTimestamp")],
            "schema": {"openAPIV3Schema": schema},
        }
        names = {
            "kind": self.resource.kind,
            "plural": self.resource.plural,
            "singular": self.resource.kind.lower(),
            "shortNames": list(self.short_names),
            "categories": ["batchyard"],
        }
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": f"{self.resource.plural}.{group}",
                # Removing a definition would remove every object of its kind.
                "annotations": {"helm.sh/resource-policy": "keep"},
            },
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
        }


def _schema_of(model: type, description: str, *, defaults: bool) -> Object:
    whole = msgspec.json.decode(msgspec.json.encode(msgspec.json.schema(model)))
    return {"description": description} | _structural(whole, whole.pop("$defs"), defaults)


def _structural(node: Object, definitions: Object, defaults: bool) -> Object:
    """Kubernetes takes no references or unions, and bounds in the older notation."""
    node = dict(node)
    node.pop("title", None)
    if not defaults or node.get("default") is None:
        node.pop("default", None)
    if reference := node.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | node, definitions, defaults)
    if choices := [choice for choice in node.pop("anyOf", ()) if choice.get("type") != "null"]:
        if len(choices) == 1:
            return _structural(choices[0] | node, definitions, defaults)
        for choice in choices:
            if "description" in choice:
                node.setdefault("description", choice["description"])
        types = {choice.get("type") for choice in choices}
        return node | ({"x-kubernetes-int-or-string": True} if types == {"integer", "string"} else _ANYTHING)
    if "enum" in node:
        node["type"] = "string"
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if exclusive in node:
            node[bound], node[exclusive] = node[exclusive], True
    if "items" in node:
        node["items"] = item = _structural(node["items"], definitions, defaults)
        if "description" in item:
            node.setdefault("description", item["description"])
    if "properties" in node:
        del node["additionalProperties"]
        node["properties"] = {k: _structural(v, definitions, defaults) for k, v in node["properties"].items()}
        if not node["required"]:
            del node["required"]
    elif "additionalProperties" in node:
        node.pop("propertyNames", None)
        node["additionalProperties"] = _structural(node["additionalProperties"], definitions, defaults)
    elif node.get("type", "object") == "object":
        node |= _ANYTHING
    return node
