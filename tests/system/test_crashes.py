"""kill -9 at seeded moments of a flood of submissions."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually

# Each job notes that it ran, and exits with a code that follows from its id.
FLOOD = """
until [ -e enough ]; do
    sbatch --parsable -o /dev/null --wrap 'echo $SLURM_JOB_ID >>ran; exit $((SLURM_JOB_ID % 5))' || exit
    sleep 0.02
done >>acknowledged"""


def ids_in(path):
    return Counter(map(int, path.read_text().split()))


@pytest.mark.parametrize(
    "victims",
    [["dispatcher"], ["gateway"], ["n1", "n2"], ["dispatcher", "gateway", "n1", "n2"]],
    ids="+".join,
)
def test_every_acknowledged_job_runs_exactly_once(make_cluster, victims):
    chance = random.Random("+".join(victims))
    cluster = make_cluster(nodes=2)
    survivor = cluster.submit(
        "-wn1", "--wrap", "echo began; until [ -e enough ]; do sleep 0.1; done; exit 42"
    )
    cluster.wait_running(survivor)
    floods = [cluster.start(FLOOD) for _ in range(3)]
    ran = cluster.wait_file("ran")
    for _ in range(4):
        progress = ran.stat().st_size + 60
        eventually(lambda: ran.stat().st_size > progress, interval=0.01)  # noqa: B023
        time.sleep(chance.uniform(0, 0.2))
        with ThreadPoolExecutor() as pool:
            list(pool.map(cluster.kill, chance.sample(victims, chance.randint(1, len(victims)))))
    (cluster.cwd / "enough").touch()
    assert [(flood.communicate(timeout=90)[1], flood.returncode) for flood in floods] == [("", 0)] * 3
    cluster.wait_empty()

    acknowledged = ids_in(cluster.cwd / "acknowledged")
    assert set(acknowledged.values()) == {1}
    assert ids_in(ran) == acknowledged
    assert cluster.output(survivor) == "began\n"
    codes = {job: job % 5 for job in acknowledged} | {survivor: 42}
    expected = [f"{job}|{'FAILED' if code else 'COMPLETED'}|{code}:0" for job, code in sorted(codes.items())]
    assert cluster.sh("sacct -nPXD -o JobID,State,ExitCode").split() == expected


def test_a_job_that_ends_while_no_daemon_lives_keeps_its_exit_code(make_cluster):
    cluster = make_cluster(nodes=1)
    job = cluster.submit("--wrap", "touch began; until [ -e stop ]; do sleep 0.1; done; touch ended; exit 7")
    cluster.wait_file("began")
    with cluster.absent("dispatcher", "gateway", "n1"):
        asking = cluster.start("squeue", "-h", "-tall", "-o%i")
        (cluster.cwd / "stop").touch()
        cluster.wait_file("ended")
    assert asking.communicate(timeout=90) == (f"{job}\n", "")
    cluster.wait(job)
    assert cluster.sh("sacct -nPXD -o State,ExitCode") == "FAILED|7:0"
