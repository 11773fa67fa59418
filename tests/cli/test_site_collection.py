"""What the Ansible collection says twice must agree."""

import runpy
import tomllib
from pathlib import Path

import pytest
import yaml

from batchyard.model import hostlist

REPOSITORY = Path(__file__).parents[2]


def read(path):
    return yaml.safe_load(path.read_text())


def test_the_collection_has_the_packages_version():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert read(REPOSITORY / "galaxy.yml")["version"] == project["version"]


@pytest.mark.parametrize("role", sorted((REPOSITORY / "roles").iterdir()), ids=lambda role: role.name)
def test_a_roles_specification_describes_its_defaults(role):
    options = read(role / "meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    defaults = read(role / "defaults/main.yml")
    defaults.pop("ansible_pipelining", None)
    assert {name: each.get("default") for name, each in options.items() if not each.get("required")} == {
        name: None if "{{" in str(value) else value for name, value in defaults.items()
    }


def test_the_example_manifest_has_the_example_inventorys_nodes():
    example = REPOSITORY / "examples/ansible"
    patterns = read(example / "hosts.yml")["all"]["children"]["batchyard_nodes"]["hosts"]
    nodes = hostlist.expand(",".join(patterns).replace(":", "-"))
    check_manifest = runpy.run_path(REPOSITORY / "plugins/filter/site.py")["check_manifest"]
    assert check_manifest(example / "cluster.yaml", nodes, []) == "lab"
    with pytest.raises(ValueError, match="not in the group batchyard_nodes: gpu2"):
        check_manifest(example / "cluster.yaml", nodes[:-1], [])
    with pytest.raises(ValueError, match="lacks hosts of the group batchyard_nodes: gpu3"):
        check_manifest(example / "cluster.yaml", [*nodes, "gpu3"], [])
