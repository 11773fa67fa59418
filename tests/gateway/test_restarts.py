"""Commands, and above all a streaming srun, while daemons are killed under them."""

import hashlib
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually, running_cluster


@pytest.fixture(scope="module")
def fragile():
    with running_cluster(nodes=2, timeouts={"killWait": 2}) as cluster:
        yield cluster


@pytest.fixture
def cluster(fragile):
    yield fragile
    fragile.reset()


def feed(stream, data):
    with stream:
        stream.write(data)


@pytest.mark.parametrize("daemon", ["gateway", "dispatcher", "n1"])
def test_no_byte_of_input_or_output_is_lost_or_repeated(cluster, daemon):
    data = random.Random(1).randbytes(24 << 20)
    srun = cluster.start("srun", "-wn1", "sh", "-c", "cat; exit 3", text=False)
    threading.Thread(target=feed, args=(srun.stdin, data), daemon=True).start()
    received = hashlib.sha256()
    for _ in range(2):
        received.update(srun.stdout.read(6 << 20))
        cluster.kill(daemon)
    received.update(srun.stdout.read())
    assert received.hexdigest() == hashlib.sha256(data).hexdigest()
    assert srun.wait() == 3
    assert srun.stderr.read().count(b"Exited with exit code 3") == 1


def test_each_task_of_two_nodes_keeps_its_lines_when_all_daemons_die_together(cluster):
    lines = 400_000
    srun = cluster.start("srun", "-N2", "-n4", "-l", "seq", lines)
    text = srun.stdout.read(1 << 20)
    with cluster.absent("gateway", "dispatcher", "n1", "n2"):
        pass
    text += srun.stdout.read()
    assert srun.wait() == 0
    numbers = {f"{rank}:": [] for rank in range(4)}
    for label, number in map(str.split, text.splitlines()):
        numbers[label].append(int(number))
    assert all(found == list(range(1, lines + 1)) for found in numbers.values())


def test_a_failure_before_the_restart_still_decides_the_exit_code(cluster):
    script = '[ "$SLURM_PROCID" = 0 ] && exit 5; read -r _'
    srun = cluster.start("srun", "-n2", "-o", "o", "sh", "-c", f"echo once; {script}")
    eventually(lambda: "task 0: Exited" in srun.stderr.readline())
    cluster.kill("gateway")
    _, rest = srun.communicate("go\n")
    assert (srun.returncode, rest) == (5, "")
    assert (cluster.cwd / "o").read_text() == "once\nonce\n"


def test_salloc_runs_its_command_once_and_says_each_thing_once(cluster):
    salloc = cluster.start("salloc", "sh", "-c", "echo started; read -r _; exit 4")
    assert salloc.stdout.readline() == "started\n"
    with cluster.absent("gateway"):
        salloc.stdin.write("\n")
        salloc.stdin.flush()
    output, errors = salloc.communicate()
    assert (salloc.returncode, output) == (4, "")
    assert (errors.count("Granted"), errors.count("Relinquishing")) == (1, 1)


def test_a_signal_sent_while_the_gateway_is_away_reaches_the_tasks(cluster):
    script = 'trap "echo got; exit" USR1; echo up; while :; do sleep 0.05; done'
    srun = cluster.start("srun", "bash", "-c", script)
    assert srun.stdout.readline() == "up\n"
    with cluster.absent("gateway"):
        srun.send_signal(signal.SIGUSR1)
    assert srun.communicate()[0] == "got\n"


def test_sbatch_wait_replays_a_script_from_standard_input_without_a_second_job(cluster):
    sbatch = cluster.start("sbatch", "--wait", "--parsable", "-Jwaited", "-H")
    feed(sbatch.stdin, "#!/bin/sh\nexit 6\n")
    job = int(sbatch.stdout.readline())
    cluster.kill("gateway")
    cluster.sh("scontrol", "release", job)
    assert (sbatch.stdout.read(), sbatch.wait()) == ("", 6)
    assert cluster.sh("squeue -h -tall -nwaited -o%i") == str(job)


def test_every_submission_of_a_flood_is_queued_exactly_once(cluster):
    with ThreadPoolExecutor(4) as pool:
        submissions = [pool.submit(cluster.submit, "-H", "--wrap=true") for _ in range(120)]
        for done in (10, 60):
            submissions[done].result()
            os.kill(cluster.pid("gateway"), signal.SIGKILL)
    assert sorted(map(int, cluster.sh("squeue -h -o%i").split())) == sorted(s.result() for s in submissions)


def test_a_gateway_that_is_stopped_politely_leaves_steps_running(cluster):
    srun = cluster.start("srun", "sh", "-c", "echo up; cat")
    assert srun.stdout.readline() == "up\n"
    cluster.kill("gateway", signal.SIGTERM)
    assert (*srun.communicate("still here\n"), srun.returncode) == ("still here\n", "", 0)


def test_pmi_barriers_hold_through_restarts(cluster):
    script = cluster.script(
        'ask() { echo "cmd=$1" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; }',
        "ask 'init pmi_version=1 pmi_subversion=1'; ask get_my_kvsname; space=${answer##*kvsname=}",
        "for round in {1..300}; do",
        '  ask "put kvsname=$space key=k$round-$PMI_RANK value=v$round"; ask barrier_in',
        '  ask "get kvsname=$space key=k$round-$((1 - PMI_RANK))"',
        '  [[ $answer = *value=v$round ]] || exit 9; [ "$PMI_RANK" = 1 ] || echo "$round"',
        "done; ask finalize",
    )
    srun = cluster.start("srun", "--mpi=pmi2", "-N2", "-n2", f"./{script}")
    for daemon in ("gateway", "n2"):
        assert srun.stdout.readline()
        cluster.kill(daemon)
    assert srun.stdout.read().split()[-1] == "300"
    assert srun.wait() == 0
