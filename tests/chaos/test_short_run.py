"""Each kind of job, and each fault once. `make chaos` is the long run."""

import subprocess
import sys

import pytest

from tests.harness import REPOSITORY


@pytest.mark.postgres
@pytest.mark.timeout(600)
def test_every_fault_leaves_each_job_with_one_end_and_nothing_behind():
    command = [sys.executable, "-m", "tests.chaos", "--jobs=200", "--rounds=8"]
    assert subprocess.run(command, cwd=REPOSITORY).returncode == 0
