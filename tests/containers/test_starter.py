"""A script that a starter forked cannot be told from one that the shepherd forked."""

import os
import signal

import psutil
import pytest

from tests.harness import ALICE, eventually, is_alive, running_cluster

pytestmark = pytest.mark.root
# Builtins only, so that a script is short even on a busy machine.
_FIND_STARTER = (
    "read -r siblings </proc/$PPID/task/$PPID/children; starter=",
    "for pid in $siblings; do [ $pid = $$ ] || starter=$pid; done",
)


@pytest.fixture(scope="module")
def one_cpu():
    with running_cluster(nodes=1, cpus=1, containers={"plugin": "cgroup"}) as cluster:
        yield cluster


@pytest.fixture
def cluster(one_cpu):
    yield one_cpu
    one_cpu.reset()


def once_with_a_starter(cluster, *lines):
    """Runs short scripts until one has a starter beside it, which then runs the lines. Returns both ids."""
    found = cluster.cwd / "found"
    first = ('[ -n "$starter" -a ! -e found ] || exit 0', "echo $SLURM_JOB_ID $starter >found")
    script = cluster.script(*_FIND_STARTER, *first, *lines)
    array = cluster.submit("-a1-1000", "-o/dev/null", script, uid=ALICE)
    job, starter = map(int, eventually(lambda: found.exists() and found.read_text().split()))
    cluster.sh("scancel", "-tPENDING", array)
    return job, starter


def ending(cluster, job):
    def ended():
        state = cluster.sh("sacct", "-nXP", "-oState,ExitCode", f"-j{job}")
        return not state.startswith("RUNNING") and state

    return eventually(ended)


def test_scripts_begin_alike(cluster):
    script = cluster.script(
        *_FIND_STARTER,
        'echo "${starter:+with}"; echo $UID $EUID ${GROUPS[*]} $PWD "$@" $KEPT $((SLURM_TASK_PID - $$))',
        "umask; ulimit -n; echo /proc/self/fd/*; read -ra stat </proc/$$/stat; echo $((stat[4] - $$))",
        "while read -r x; do [[ $x =~ ^(Sig[BI]|[UG]id|Groups|Cap) ]] && echo $x; done </proc/$$/status",
        "while read -r line; do echo ${line//job_$SLURM_JOB_ID./job_N.}; done </proc/$$/cgroup",
    )

    def both_kinds():
        cluster.sh(f"umask 027; ulimit -Sn 333; KEPT=é sbatch -W -a1-12 -o é%a {script} 'a b'", uid=ALICE)
        outputs = {(cluster.cwd / f"é{task}").read_text() for task in range(1, 13)}
        return {text.partition("\n")[0] for text in outputs} == {"", "with"} and outputs

    (text,) = {text.partition("\n")[2] for text in eventually(both_kinds)}
    assert text.startswith(f"{ALICE} {ALICE} {ALICE} {cluster.cwd} a b é 0\n0027\n333\n")
    assert "job_N." in text


def test_what_a_script_leaves_is_killed_and_its_status_is_kept(cluster):
    job, _ = once_with_a_starter(cluster, "setsid sleep 600 & echo $! >left", "exit 3")
    assert ending(cluster, job) == "FAILED|3:0"
    assert not is_alive(int((cluster.cwd / "left").read_text()))


def test_a_long_script_outlasts_its_starter_and_keeps_its_parent(cluster):
    job, starter = once_with_a_starter(cluster, "echo $$ $PPID >pids", "exec sleep 600")
    eventually(lambda: not is_alive(starter))
    pid, parent = map(int, eventually(lambda: cluster.wait_file("pids").read_text().split()))
    assert psutil.Process(pid).ppid() == parent
    cluster.sh("scancel", job)
    assert ending(cluster, job).startswith("CANCELLED")
    eventually(lambda: not is_alive(pid))


def test_an_idle_starter_may_die(cluster):
    def kill_one():
        cluster.sh("sbatch -W -a1-8 -o/dev/null --wrap true")
        service = psutil.Process(cluster.pid("n1"))
        starters = [each for each in service.children(recursive=True) if "-IS" in each.cmdline()]
        for starter in starters:
            os.kill(starter.pid, signal.SIGKILL)
            eventually(lambda: not is_alive(starter.pid))  # noqa: B023
        return starters

    eventually(kill_one)
    cluster.sh("sbatch -W -a1-3 -o/dev/null --wrap 'echo $SLURM_ARRAY_TASK_ID >>ran'")
    assert (cluster.cwd / "ran").read_text().split() == ["1", "2", "3"]


def test_a_launch_that_fails_says_why(cluster):
    (cluster.cwd / "12").touch()
    array = cluster.submit("-a1-12", "-o%a/out", "--wrap", "true")
    cluster.wait(array)
    assert ending(cluster, f"{array}_11") == "COMPLETED|0:0"
    assert ending(cluster, f"{array}_12") == "FAILED|0:53"
    assert f"Could not open {cluster.cwd}/12/out" in cluster.log("n1")
