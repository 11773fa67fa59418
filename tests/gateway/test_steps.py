"""srun and salloc as processes: their death, their terminal, and readers that are slow or gone."""

import fcntl
import os
import select
import signal
import termios

import psutil
import pytest

from tests.harness import PATIENCE, eventually, is_alive


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, cluster):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, (30, 100))
        self.seen = ""
        self.shell = cluster.start(
            *("bash", "--norc", "--noediting", "-i"),
            env={"PS1": "prompt> ", "HISTFILE": "/dev/null"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )
        self.expect("prompt> ")

    def type(self, text, then=""):
        os.write(self.master, text.encode())
        self.expect(then)

    def expect(self, text):
        while text not in self.seen:
            assert select.select([self.master], [], [], PATIENCE)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.master, 4096).decode()
        self.seen = self.seen[self.seen.index(text) + len(text) :]


@pytest.fixture
def terminal(cluster):
    terminal = Terminal(cluster)
    yield terminal
    os.close(terminal.master)
    os.close(terminal.slave)


@pytest.mark.parametrize("command", [("srun",), ("salloc", "srun")])
def test_killing_the_process_frees_its_allocation(cluster, command):
    process = cluster.start(*command, "sh", "-c", "echo $$; exec sleep 600")
    task = int(process.stdout.readline())
    process.kill()
    cluster.wait_empty(timeout=30)
    assert not is_alive(task)


def test_killing_a_queued_srun_withdraws_its_request(cluster):
    srun = cluster.start("srun", "--begin=now+1hour", "true")
    assert "queued and waiting" in srun.stderr.readline()
    srun.kill()
    cluster.wait_empty(timeout=30)


def test_killing_srun_ends_its_step_but_not_the_job_around_it(cluster):
    job = cluster.run("salloc", "--no-shell", "-n1").stderr.split()[-1]
    srun = cluster.start("srun", "--jobid", job, "yes")
    assert srun.stdout.readline() == "y\n"
    srun.kill()
    assert cluster.sh("srun", "--jobid", job, "echo", "next", timeout=30) == "next"


def test_a_closed_pipe_ends_srun_as_it_would_any_program(cluster):
    assert cluster.sh("srun yes | head -1; echo ${PIPESTATUS[0]}") == "y\n141"
    cluster.wait_empty(timeout=30)


def test_output_that_cannot_be_written_is_an_error(cluster):
    result = cluster.run("srun echo lost >/dev/full")
    assert result.returncode
    assert "No space left on device" in result.stderr


def test_a_reader_that_stalls_holds_the_task_back_and_srun_can_still_be_ended(cluster):
    srun = cluster.start("srun", "sh", "-c", "echo $$; exec yes")
    task = psutil.Process(int(srun.stdout.readline()))
    written = [-1]
    eventually(
        lambda: written.append(task.io_counters().write_chars) or written[-1] == written[-2] > 0, 60, 0.5
    )
    assert written[-1] < 16 << 20
    srun.terminate()
    assert srun.wait(30)
    cluster.wait_empty(timeout=30)


def test_pty_follows_the_window_and_restores_the_terminal(terminal):
    before = termios.tcgetattr(terminal.slave)
    terminal.type("srun --pty env PS1=task\\>\\  bash --norc\n", "task> ")
    terminal.type("stty size\n", "30 100")
    assert not termios.tcgetattr(terminal.slave)[3] & termios.ICANON
    termios.tcsetwinsize(terminal.master, (40, 120))
    terminal.type("until stty size | grep ^40; do sleep 0.05; done\n", "40 120")
    terminal.type("sh -c 'echo sleep$((1+1)); exec sleep 600'\n", "sleep2")
    terminal.type("\x03", "task> ")
    terminal.type("exit 7\n", "prompt> ")
    terminal.type("echo code $?\n", "code 7")
    assert termios.tcgetattr(terminal.slave) == before


def test_a_background_srun_leaves_the_terminal_to_the_shell_until_fg(terminal):
    terminal.type("srun sh -c 'echo up$((1+1)); read -r line; echo \"task got $line\"' &\n", "up2")
    terminal.type("jobs\n", "Running")
    terminal.type("fg\n", "srun")
    terminal.type("this\n", "task got this")


def test_sallocs_command_is_the_foreground_job_and_can_be_suspended(cluster, terminal):
    script = cluster.script(
        'trap "echo interrupted" INT', "echo ready", "until read -r x; do :; done", "echo got $x"
    )
    terminal.type(f"salloc ./{script}\n", "ready")
    terminal.type("\x03", "interrupted")
    terminal.type("\x1a", "Stopped")
    assert cluster.sh("squeue -h -o%T") == "RUNNING"
    terminal.type("fg\n", "salloc")
    terminal.type("it\n", "got it")
    terminal.expect("Relinquishing")


def test_a_hangup_makes_salloc_release_its_allocation_at_once(cluster):
    salloc = cluster.start("salloc", "sh", "-c", "echo up; exec sleep 600")
    assert salloc.stdout.readline() == "up\n"
    salloc.send_signal(signal.SIGHUP)
    assert salloc.wait(30) == 1
    cluster.wait_empty(timeout=30)


def test_a_lost_node_ends_srun_unless_no_kill_and_attendance_keeps_it_alive(make_cluster):
    cluster = make_cluster(nodes=3, timeouts={"node": 3, "message": 1, "attendance": 3, "killWait": 1})
    script = "echo up; read -r line; echo $SLURMD_NODENAME $line"
    fragile, tolerant = (
        cluster.start("srun", "-N2", "-wn[1-2]", *k, "sh", "-c", script) for k in ([], ["-k"])
    )
    for srun in (fragile, tolerant):
        assert srun.stdout.readline() == srun.stdout.readline() == "up\n"
    with cluster.paused("n2"):
        assert fragile.wait(PATIENCE)
        assert "Node failure on n2" in fragile.stderr.read()
        output, errors = tolerant.communicate("goes on\n", PATIENCE)
    assert output == "n1 goes on\n"
    assert "Node failure on n2" in errors


def test_steps_in_a_row_never_find_their_predecessor_in_the_way(cluster):
    result = cluster.run("salloc", "-Q", "-n1", "bash", "-ec", "for i in {1..15}; do srun echo $i; done")
    assert (result.stdout.split(), result.stderr) == ([str(n) for n in range(1, 16)], "")


def test_a_task_that_requeues_its_own_job_hears_that_it_did(cluster):
    task = cluster.script(
        "trap : TERM",
        "scontrol requeuehold ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID",
        "echo $? >>codes",
    )
    cluster.submit("--array=1-12", "--wrap", f"srun ./{task}")
    eventually(lambda: cluster.sh("squeue -hr -o %r").count("Held") == 12)
    assert cluster.sh("cat codes").split() == ["0"] * 12
