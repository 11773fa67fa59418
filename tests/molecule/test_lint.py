import shutil
import subprocess

import pytest

from tests.molecule.hosts import REPOSITORY, Control

pytestmark = [pytest.mark.molecule, pytest.mark.timeout(600)]


def test_ansible_lint_passes_its_production_profile(tmp_path):
    environment = Control(tmp_path, "site", "systemd-hosts").environment
    # In the wheel's copy, or it would read each role twice: there by name, and here by path.
    collection = tmp_path / "installed/ansible_collections/batchyard/cluster"
    shutil.copytree(REPOSITORY / "molecule", collection / "molecule")
    shutil.copy(REPOSITORY / "CHANGELOG.md", collection)
    command = ["ansible-lint", "--offline", "--strict", "--profile=production", "--exclude=charts"]
    subprocess.run(["nice", *command], cwd=collection, env=environment, check=True)
