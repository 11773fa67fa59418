"""The cgroup tests again, in one boot of a virtual machine that has only cgroup v2."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.harness import REPOSITORY

HERE = REPOSITORY / "tests/plugins/container"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
PYTEST += ["--disable-plugin-autoload", "-p", "timeout"]  # an import takes 20 times as long there
TESTS = [f"{HERE}/{name}.py" for name in ("test_contract", "test_cgroup", "only_under_v2")]


@pytest.mark.rig
@pytest.mark.timeout(960)
def test_the_cgroup_plugin_works_under_v2(tmp_path, make_cluster):
    # Its certificates and its store would take the guest long to make.
    founded = make_cluster(nodes=1, timeouts={"message": 100, "node": 300})
    founded.down()
    shutil.copytree(
        founded.dir, tmp_path / "founded", ignore=shutil.ignore_patterns("bin", "spool", "run", "log")
    )
    cache = f"{tempfile.gettempdir()}/batchyard-cgroup2-vm-{os.getuid()}"
    command = [REPOSITORY / "tests/rigs/cgroup2-vm", cache, *PYTEST, "-m", "root", *TESTS]
    # The guest caches no file of its current folder, so nothing that it imports may lie there.
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
