"""Bad input and a full disk get a clear error, and the daemons stay up."""

import os
import re

import pytest

from batchyard.model.limits import MAX_SCRIPT_BYTES
from tests.harness import BATCHYARD, eventually

COMPONENTS = ("dispatcher", "gateway", "n1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            f"(echo '#!/bin/sh'; yes '#' | head -c {MAX_SCRIPT_BYTES}) | sbatch",
            "too large|at most|larger|limit",
        ),
        ("sbatch /dev/zero", "too large|at most|larger|limit|NUL"),
        ("sbatch -J $(printf %5000s | tr ' ' x) --wrap true", "4096"),
        ("sbatch --array=0-99999999999 --wrap true", "array"),
        ("sbatch -n 99999999999999999999 --wrap true", "ntasks|tasks"),
        ("sbatch -w 'n[1-999999999]' --wrap true", "node|host"),
        ("sbatch --no-such-option --wrap true", "no-such-option"),
        ("printf '#!/bin/sh\\r\\necho\\r\\n' | sbatch", "DOS line breaks"),
        ("sbatch </dev/null", "empty"),
    ],
)
def test_a_bad_submission_is_explained_and_queues_nothing(cluster, line, message):
    pids = [cluster.pid(name) for name in COMPONENTS]
    result = cluster.run(line)
    assert result.returncode and not result.stdout
    assert re.search(message, result.stderr, re.IGNORECASE) and "Traceback" not in result.stderr
    assert cluster.sh("squeue -h") == ""
    assert [cluster.pid(name) for name in COMPONENTS] == pids


@pytest.mark.root
def test_on_a_full_disk_nothing_is_acknowledged_that_was_not_stored(make_cluster):
    cluster = make_cluster(up=False)
    cluster.dir.mkdir(0o755)
    # The small disk exists only in this holder's mount namespace, and goes with it.
    mount = 'mount -t tmpfs -o size=16m,mode=755 small "$0" && echo mounted && exec cat'
    holder = cluster.start("unshare", "--mount", "--propagation=private", "sh", "-c", mount, cluster.dir)
    assert holder.stdout.readline() == "mounted\n"

    def inside(*command, **options):
        return cluster.run(
            "nsenter", f"-t{holder.pid}", "--mount", f"--wd={cluster.cwd}", *command, **options
        )

    def ask(line):
        return inside("bash", "-c", line, check=True).stdout.strip()

    try:
        inside(*BATCHYARD, "up", "--detach", "--dir", cluster.dir, check=True)
        pids = ask(f"cat {cluster.dir}/run/*.pid")
        wrap = "touch began; until [ -e stop ]; do sleep 0.1; done; touch ended; exit 9"
        running = ask(f"sbatch --parsable --wrap '{wrap}'")
        cluster.wait_file("began")
        assert "No space left" in inside("sh", "-c", f"cat /dev/zero >{cluster.dir}/filler").stderr
        acknowledged = []
        for _ in range(500):
            result = inside("sbatch", "--parsable", "--hold", "--wrap", f"# {os.urandom(20_000).hex()}")
            if result.returncode:
                break
            acknowledged.append(result.stdout.strip())
        assert result.returncode and not result.stdout
        assert "disk is full" in result.stderr or "No space left" in result.stderr
        (cluster.cwd / "stop").touch()
        cluster.wait_file("ended")

        ask(f"rm {cluster.dir}/filler")
        eventually(lambda: ask(f"sacct -nPX -j {running} -o State,ExitCode") == "FAILED|9:0")
        assert ask("srun -Q echo again") == "again"
        assert ask(f"cat {cluster.dir}/run/*.pid") == pids
        inside(*BATCHYARD, "down", "--dir", cluster.dir, check=True)
        inside(*BATCHYARD, "up", "--detach", "--dir", cluster.dir, check=True)
        assert ask("squeue -h -S i -o %i").split() == acknowledged
    finally:
        print(inside("sh", "-c", f"tail -n 20 {cluster.dir}/log/*").stdout)
        inside(*BATCHYARD, "down", "--dir", cluster.dir, timeout=150)
