"""What a batch script starts with, and how it is ended."""

import os
import re
import sys
from pathlib import Path

import pytest

from batchyard.transport.requests import GetHistory
from tests.harness import ALICE, BOB, Cluster, eventually, is_alive


def outcome(cluster, job):
    cluster.wait(job)
    return cluster.sh(f"sacct -nPX -j {job} -o State,ExitCode")


def output_of(cluster, *lines, options=(), **how):
    job = cluster.submit(*options, cluster.script(*lines), **how)
    assert cluster.wait(job) == "COMPLETED", cluster.output(job)
    return cluster.output(job)


def test_a_script_inherits_no_descriptor_and_no_signal_setting(cluster):
    job = cluster.submit("--wrap", "ls /proc/self/fd; exec grep -E '^Sig(Ign|Blk)' /proc/self/status")
    cluster.wait(job)
    *rest, ignored = cluster.output(job).split()
    assert rest == ["0", "1", "2", "3", "SigBlk:", "0" * 16, "SigIgn:"]
    assert int(ignored, 16) & ~(0b11 << 31) == 0  # 32 and 33 are the C library's, which lets nobody set them


def test_a_script_has_its_submitters_umask_and_limits(cluster):
    cluster.sh("umask 027; ulimit -Sn 77 -Ss 4000; sbatch -W -o o --wrap 'umask; ulimit -n; ulimit -s'")
    assert (cluster.cwd / "o").read_text().split() == ["0027", "77", "4000"]
    assert (cluster.cwd / "o").stat().st_mode & 0o777 == 0o640


def test_the_private_tmpdir_goes_without_following_links(cluster):
    (cluster.cwd / "precious").mkdir()
    (cluster.cwd / "precious/file").touch()
    mode, tmpdir = output_of(
        cluster,
        'stat -c "%a %n" "$TMPDIR"; ln -s "$PWD/precious" "$TMPDIR/link"; cd "$TMPDIR"',
        "mkdir -p locked/in $(printf 'd/%.0s' {1..1500}); chmod 0 locked",
    ).split()
    assert mode == "700"
    assert not Path(tmpdir).exists()
    assert (cluster.cwd / "precious/file").exists()


def test_an_output_file_that_cannot_be_opened_fails_the_launch(cluster):
    job = cluster.submit("-o", "/dev/null/out", "--wrap", "touch ran")
    assert outcome(cluster, job) == "FAILED|0:53"
    assert not (cluster.cwd / "ran").exists()


def test_the_folders_of_a_scripts_output_are_made(cluster):
    job = cluster.submit("-o", "logs/%j/out", "-e", "errors/err", "--wrap", "echo out; echo err >&2")
    assert outcome(cluster, job) == "COMPLETED|0:0"
    assert (cluster.cwd / f"logs/{job}/out").read_text() == "out\n"
    assert (cluster.cwd / "errors/err").read_text() == "err\n"


def test_a_missing_working_directory_is_not_made_for_the_output(cluster):
    job = cluster.submit("-D", "gone", "-o", "logs/out", "--wrap", "true")
    assert outcome(cluster, job) == "FAILED|0:53"
    assert not (cluster.cwd / "gone").exists()


def test_a_missing_interpreter_is_named(cluster):
    job = cluster.submit("-Jx", input="#!/no/such/shell\n")
    assert outcome(cluster, job) == "FAILED|2:0"
    assert "execve(): bad interpreter(/no/such/shell): No such file or directory" in cluster.output(job)


def test_a_missing_working_directory_becomes_tmp(cluster):
    cluster.sh(f"sbatch -W -D /no/such -o {cluster.cwd}/o --wrap pwd")
    warning, folder = (cluster.cwd / "o").read_text().splitlines()
    assert "couldn't chdir to `/no/such'" in warning
    assert folder == os.path.realpath("/tmp")


def test_a_file_that_hangs_holds_up_only_its_own_job(cluster):
    os.mkfifo(cluster.cwd / "fifo")
    stuck = cluster.submit("-wn1", "-o", "fifo", "--wrap", "true")
    assert output_of(cluster, "echo fine", options=["-wn1"]) == "fine\n"
    cluster.sh("scancel", stuck)
    assert cluster.wait(stuck) == "CANCELLED"


def test_the_login_environment_still_finds_the_commands(cluster):
    lines = 'echo "$HOME,$LEAK"', "srun echo step"
    home, step = output_of(cluster, *lines, options=["--export=NONE"], env={"LEAK": "1"}).split()[-2:]
    assert re.fullmatch("/.*,", home)
    assert step == "step"


def test_a_job_submitted_by_a_job_is_not_mistaken_for_it(cluster):
    cluster.script("env >inner", name="inner.sh")
    cluster.sh("sbatch -W -a 3 -n1 -c2 --mem=300 --wrap 'srun sbatch -W inner.sh'")
    names = {line.partition("=")[0] for line in (cluster.cwd / "inner").read_text().splitlines()}
    assert "SLURM_JOB_ID" in names
    assert not names & {"SLURM_ARRAY_TASK_ID", "SLURM_STEP_ID", "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE"}


def test_cpu_time_counts_orphans_and_max_rss_is_the_tasks_own(cluster):
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    output_of(
        cluster,
        f"({sys.executable} -c '{burn}' & echo $! >pid)",
        "while kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done",
        f"srun {sys.executable} -c 'b\"x\" * (60 << 20)'",
        "srun sleep 0.5",
    )
    script, large, small = (step.usage for step in sorted(last_steps(cluster), key=lambda step: step.id))
    assert script.user_seconds + script.system_seconds >= 0.3
    assert 60 << 20 < large.max_rss < 90 << 20
    assert small.max_rss < 8 << 20


def last_steps(cluster):
    history = cluster.call(GetHistory(steps=True))
    return [step for step in history.steps if step.job == history.jobs[-1].id]


@pytest.fixture(scope="module", params=["process", pytest.param("cgroup", marks=pytest.mark.root)])
def one_node(request):
    cluster = Cluster(nodes=1, gpus=4, containers={"plugin": request.param}, timeouts={"killWait": 0.5})
    try:
        yield cluster.up()
    finally:
        cluster.close()


@pytest.fixture
def node(one_node):
    yield one_node
    one_node.reset()


def test_a_cancel_says_so_then_sends_term_then_kill(node):
    job = node.submit(
        node.script("trap 'echo got TERM' TERM", "touch up", "while :; do sleep 9 & wait; done")
    )
    node.wait_file("up")
    node.sh("scancel", job)
    assert node.wait(job) == "CANCELLED"
    notice = rf"slurmstepd: error: \*\*\* JOB {job} ON n1 CANCELLED AT [-0-9T:]{{19}} \*\*\*"
    assert re.match(f"{notice}\ngot TERM\n", node.output(job))
    assert node.sh(f"sacct -nP -j {job}.batch -o ExitCode") == "0:9"


def test_a_program_that_handles_term_gets_its_time_though_its_shell_is_gone(cluster):
    saver = cluster.script(
        "trap 'sleep 0.3; echo saved; exit' TERM", "touch up; sleep 600 & wait", name="saver"
    )
    job = cluster.submit(cluster.script(f"srun ./{saver}", "echo went on"))
    cluster.wait_file("up")
    cluster.sh("scancel", job)
    assert cluster.wait(job) == "CANCELLED"
    assert "saved\n" in cluster.output(job)
    assert "went on" not in cluster.output(job)


ESCAPES = (
    "setsid env -i sleep 600 & echo $! >>pids",
    "(nohup sleep 600 >/dev/null 2>&1 & echo $! >>pids)",
    "bash -c 'trap \"\" TERM HUP; echo $$ >>pids; kill -STOP $$' &",
    "until [ $(wc -l <pids) = 3 ]; do sleep 0.02; done",
)


def escapees(cluster):
    return [pid for pid in map(int, (cluster.cwd / "pids").read_text().split()) if is_alive(pid)]


def test_no_process_outlives_its_job(node):
    output_of(node, *ESCAPES)
    assert not escapees(node)


def test_no_process_outlives_its_step(node):
    node.submit("--wrap", f"srun ./{node.script(*ESCAPES)}; touch after; sleep 600")
    node.wait_file("after")
    assert not escapees(node)


def test_no_process_outlives_a_killed_shepherd(node):
    job = node.submit("--no-requeue", node.script(*ESCAPES, "kill -9 $PPID; sleep 600"))
    assert node.wait(job) == "NODE_FAIL"
    assert not escapees(node)
    assert output_of(node, "echo next") == "next\n"


def test_a_job_over_its_memory_is_told_so(node):
    job = node.submit(
        "--mem=50M", "--wrap", f"{sys.executable} -c 'x = b\"x\" * (200 << 20); import time; time.sleep(60)'"
    )
    assert node.wait(job) == "OUT_OF_MEMORY"
    assert f"oom-kill event(s) in StepId={job}.batch" in node.output(job)


def test_tasks_see_their_steps_gpus_and_no_others(node):
    show = "sh -c 'echo $SLURM_PROCID:${CUDA_VISIBLE_DEVICES-unset}'"
    assert node.sh(f"CUDA_VISIBLE_DEVICES=3 srun {show}") == "0:"
    assert node.sh(f"srun -n2 --gres=gpu:2 {show} | sort").split() == ["0:0,1", "1:0,1"]
    assert node.sh(f"srun -n2 --gpus-per-task=2 {show} | sort").split() == ["0:0,1", "1:2,3"]


def test_an_ended_job_leaves_nothing_in_the_spool(node):
    output_of(node, "srun true")
    spool = node.dir / "spool/n1"
    eventually(lambda: not [*spool.glob("jobs/*"), *spool.glob("scripts/*"), *spool.glob("plugins/*/job_*")])


@pytest.mark.root
def test_a_job_has_its_users_rights_and_no_more(cluster):
    secret = cluster.cwd / "secret"
    secret.write_text("kept")
    secret.chmod(0o600)
    for option in "-o", "-e", "-i":
        job = cluster.submit(option, secret, "--wrap", "cat", uid=ALICE)
        assert outcome(cluster, job) == "FAILED|0:53"
    assert secret.read_text() == "kept"
    (cluster.cwd / "roots").mkdir(0o755)
    for folder, ending in ("roots/new", "FAILED|0:53"), ("own", "COMPLETED|0:0"):
        assert outcome(cluster, cluster.submit("-o", f"{folder}/out", "--wrap", "true", uid=ALICE)) == ending
    assert not (cluster.cwd / "roots/new").exists()
    assert (cluster.cwd / "own").stat().st_uid == ALICE
    lines = "id -u", "kill -9 $PPID 2>/dev/null || echo refused", "srun sh -c 'echo step >/dev/stderr'"
    assert output_of(cluster, *lines, uid=ALICE).split() == [str(ALICE), "refused", "step"]


@pytest.mark.root
def test_a_job_has_its_submitters_groups(cluster):
    cluster.sh("sbatch -W -o o --wrap 'id -G'", uid=ALICE, extra_groups=[4242, 4243])
    assert (cluster.cwd / "o").read_text().split() == [str(ALICE), "4242", "4243"]


@pytest.mark.root
def test_another_user_can_read_neither_script_nor_tmpdir(cluster):
    cluster.submit(cluster.script('echo "$0 $TMPDIR" >new; mv new paths; sleep 600'), uid=ALICE)
    script, tmpdir = cluster.wait_file("paths").read_text().split()
    for path in script, tmpdir, Path(script).parent.with_name("jobs"):
        assert cluster.run("test", "-r", path, uid=BOB).returncode == 1
