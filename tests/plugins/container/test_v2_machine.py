"""The cgroup tests again, in one boot of a virtual machine that has only cgroup v2."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.harness import REPOSITORY

HERE = "tests/plugins/container"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
TESTS = [f"{HERE}/{name}.py" for name in ("test_contract", "test_cgroup", "only_under_v2")]


@pytest.mark.rig
@pytest.mark.timeout(960)
def test_the_cgroup_plugin_works_under_v2():
    cache = f"{tempfile.gettempdir()}/batchyard-cgroup2-vm-{os.getuid()}"
    command = ["tests/rigs/cgroup2-vm", cache, *PYTEST, "-m", "root", *TESTS]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
