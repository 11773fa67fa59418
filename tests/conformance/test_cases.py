"""Every case of every *.sh file here must print what its .expected file holds, on Batchyard and on Slurm."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from batchyard.store.database import migrate, open_engine
from batchyard.store.schema import control
from tests.harness import Cluster, slurm_rig

HERE = Path(__file__).parent
SITE = HERE / "site"
"""Its cases need GPUs, features and switches, and so a cluster of their own."""
POLICY = HERE / "policy"
"""Its cases need priority weights and enforcement."""
RUN = HERE / "run"
sections = runpy.run_path(str(RUN))["sections"]
COMPILER = re.compile(r"\b(mpicc|gcc|cc)\b")
FIRST_JOB_ID = 7301
"""Cases mask their job's id wherever it appears, so no id may be a number that they print."""


def marks(path, body):
    """Under enforcement, only root has an account to begin with."""
    return [pytest.mark.rig] * bool(COMPILER.search(body)) + [pytest.mark.root] * (path.parent == POLICY)


CASES = [
    pytest.param(path, name, id=f"{path.stem}:{name}", marks=marks(path, body))
    for path in sorted(HERE.glob("*.sh")) + sorted(HERE.glob("*/*.sh"))
    for name, body in sections(path).items()
]


def command(path, name):
    return [sys.executable, RUN, "--cases", path, "--exact", name]


def cluster_of(folder):
    cluster = Cluster()
    try:
        (cluster.dir / "store").mkdir(0o700, parents=True)
        cluster.dir.chmod(0o755)
        engine = open_engine(f"sqlite:///{cluster.dir}/store/batchyard.db")
        migrate(engine)
        with engine.begin() as connection:
            connection.execute(control.update().values(next_job_id=FIRST_JOB_ID))
        engine.dispose()
        cluster.batchyard("up", "--detach", "-f", folder / "cluster.yaml", check=True)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="session")
def batchyard():
    yield from cluster_of(HERE)


@pytest.fixture(scope="session")
def batchyard_site():
    yield from cluster_of(SITE)


@pytest.fixture(scope="session")
def batchyard_policy():
    yield from cluster_of(POLICY)


@pytest.fixture(scope="session")
def slurm_policy():
    with slurm_rig(f"FirstJobId={FIRST_JOB_ID}\n{(POLICY / 'slurm.conf').read_text()}") as rig:
        yield rig


@pytest.fixture(scope="session")
def slurm_site():
    with slurm_rig(f"FirstJobId={FIRST_JOB_ID}", nodes=6, site=SITE) as rig:
        yield rig


@pytest.fixture(scope="session")
def slurm():
    with slurm_rig(f"FirstJobId={FIRST_JOB_ID}") as rig:
        yield rig


@pytest.mark.parametrize(("path", "name"), CASES)
def test_on_batchyard(request, path, name):
    batchyard = request.getfixturevalue(
        "batchyard" if path.parent == HERE else f"batchyard_{path.parent.name}"
    )
    result = batchyard.run(*command(path, name), timeout=170)
    assert result.stdout == "1 passed, 0 failed\n", result.stdout + result.stderr + batchyard.logs()


@pytest.mark.slurm
@pytest.mark.parametrize(("path", "name"), CASES)
@pytest.mark.timeout(300)
def test_on_slurm(request, path, name):
    slurm = request.getfixturevalue("slurm" if path.parent == HERE else f"slurm_{path.parent.name}")
    # Slurm's own timing varies: it may say that it queued a job, or be late with its accounting.
    for _ in range(3):
        result = subprocess.run([*slurm.prefix, *command(path, name)], capture_output=True, text=True)
        if not result.returncode:
            break
    assert result.stdout == "1 passed, 0 failed\n", result.stdout + result.stderr
