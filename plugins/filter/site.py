"""Filters that run on the control host, with Batchyard's own model of a manifest.

Ansible loads this again for every task and host, so each filter imports what only it needs.
"""

import base64
import hashlib
import hmac
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from importlib.util import decode_source
from pathlib import Path
from typing import Any

_SCRAM_ROUNDS = 4096


def check_manifest(path: str, nodes: list[str], leaving: list[str]) -> str:
    """The cluster's name, if the manifest is sound and has just the inventory's nodes."""
    from batchyard.cli.site import hardware
    from batchyard.model import hostlist
    from batchyard.model.manifest_reader import ManifestError

    try:
        manifest = hardware.check_written(Path(path).read_bytes())
    except ManifestError as error:
        raise ValueError(f"{path}: {error}") from None
    named = {name for each in manifest.spec.node_sets for name in each.node_names}
    problems = {
        "still has nodes that are to be removed": named & {*leaving},
        "has nodes that are not in the group batchyard_nodes": named - {*nodes},
        "lacks hosts of the group batchyard_nodes": {*nodes} - named - {*leaving},
    }
    for problem, names in problems.items():
        if names:
            raise ValueError(f"{path} {problem}: {hostlist.compress(sorted(names, key=hostlist.sort_key))}")
    return manifest.metadata.name


def complete_manifest(
    path: str, nodes: Iterable[Mapping[str, Any]], reserved: float, deployed: str, policy_file: str
) -> str:
    """`nodes` are the variables of those in this run, and `deployed` is as slurp gives it."""
    from batchyard.cli.site import hardware

    found = {
        node["inventory_hostname"]: hardware.measured(
            len(node.get("batchyard_containers_cpus", ())) or node["ansible_facts"]["processor_nproc"],
            node["ansible_facts"]["memtotal_mb"],
            float(reserved),
            [str(file["path"]) for file in node["batchyard_manifest_gpus"]["files"]],
            node["batchyard_manifest_gpu_models"].get("stdout", ""),
        )
        for node in nodes
    }
    policy = decode_source(Path(policy_file).read_bytes()) if policy_file else ""
    if policy_file and not policy:
        raise ValueError(f"the submit policy, {policy_file}, is empty")
    return hardware.complete(Path(path).read_bytes(), found, base64.b64decode(deployed), policy)


def release_name(wheel: str, version: str, *inputs: object) -> str:
    """Differs whenever the environment's contents may."""
    digest = hashlib.sha256(repr(inputs).encode() + (Path(wheel).read_bytes() if wheel else b""))
    return f"{Path(wheel).name.split('-')[1] if wheel else version}-{digest.hexdigest()[:8]}"


def addresses(hosts: list[str], hostvars: Mapping[str, Mapping[str, str]], port: int) -> str:
    """As the daemons take them."""
    known = (hostvars[host] for host in hosts)
    names = (v.get("batchyard_address") or v.get("ansible_host") or v["inventory_hostname"] for v in known)
    return ",".join(f"[{name}]:{port}" if ":" in name else f"{name}:{port}" for name in names)


def unit_words(words: list[object]) -> str:
    """A command line in which systemd expands nothing."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%", "$": "$$"})
    escaped = (str(word).translate(escapes) for word in words)
    return " ".join(f'"{word}"' if not word or {*word} & {*" \t'\\;"} else word for word in escaped)


def scram_verifier(password: str, salt_from: str) -> str:
    """What PostgreSQL keeps of a password (RFC 5802), so that the password itself is in no statement."""
    salt = hashlib.sha256(salt_from.encode()).digest()[:16]
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, _SCRAM_ROUNDS)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (
        base64.b64encode(each).decode()
        for each in (salt, stored, hmac.digest(salted, b"Server Key", "sha256"))
    )
    return "SCRAM-SHA-256${}:{}${}:{}".format(_SCRAM_ROUNDS, *parts)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        functions = (check_manifest, complete_manifest, release_name, addresses, unit_words, scram_verifier)
        return {each.__name__: each for each in functions} | {"installed_version": metadata.version}
