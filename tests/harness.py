"""Real clusters for tests, each in a temporary folder and started by `batchyard up`.

Two fixtures (conftest.py) hand them out:

    def test_idle(cluster):                       # shared: nodes n1..n4, of 8 CPUs each
        job = cluster.submit("-n2", "--wrap", "srun hostname")
        assert cluster.wait(job) == "COMPLETED"
        assert cluster.output(job).count("\\n") == 2

    def test_outage(make_cluster):                # private: free to be changed, drained or killed
        cluster = make_cluster(nodes=2, gpus=1, timeouts={"node": 2}, containers={"plugin": "process"})
        cluster.kill("n1")                        # returns once it has been restarted
        with cluster.paused("dispatcher"): ...    # or `absent`: killed, and restarted only afterwards
        cluster.apply(nodes=3)

Other keywords are sections of the manifest's `spec`, spelt as in YAML. Commands run in `cluster.cwd`, which
is new for each test and writable by all, with the cluster's commands on PATH:

    cluster.sh("squeue -h | wc -l")               # standard output, stripped; the line must succeed
    cluster.run("sbatch", "-p", "x", uid=ALICE)   # a CompletedProcess; one string is a shell line
    cluster.start("srun sleep 60")                # a Popen with pipes, killed after the test
    cluster.call(GetCluster())                    # a typed request
    eventually(lambda: cluster.state(job) == "RUNNING")

`uid=` needs `@pytest.mark.root`. The shared cluster's jobs are cancelled after each test, but its history
stays, so job ids do not start at 1.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import yaml

from batchyard.gateway.typed import call

REPOSITORY = Path(__file__).parent.parent
BATCHYARD = (sys.executable, "-P", "-m", "batchyard")
ALICE, BOB = 61001, 61002
"""Ordinary users. They need no passwd entry."""
PATIENCE = 90


def eventually(condition, timeout=60, interval=None):
    """Polls until the condition returns something true, and returns that. By default it slows as it waits."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still {result!r} after {timeout} s"
        time.sleep(interval or min(0.05 + waited / 10, 0.25))
    return result


def manifest(nodes=4, cpus=8, memory="16000Mi", gpus=0, name="peer", **sections):
    node_set = {"name": "n", "replicas": nodes, "cpus": cpus, "memory": memory, "gpus": gpus}
    sets = [entry["name"] for entry in sections.get("nodeSets", [node_set])]
    partition = {"name": "main", "nodeSets": sets, "default": True, "defaultMemoryPerCpu": "100Mi"}
    return {
        "apiVersion": "batchyard.dev/v1alpha1",
        "kind": "BatchCluster",
        "metadata": {"name": name},
        "spec": {"nodeSets": [node_set], "partitions": [partition], **sections},
    }


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    return False


class Cluster:
    """Down until `up`. `close` removes it, and so does the death of this process."""

    def __init__(self, folder_name="cluster", *, owner=None, environment=None, **settings):
        self.root = Path(tempfile.mkdtemp(prefix="batchyard-test-")).resolve()
        self.root.chmod(0o755)
        self.dir = self.root / folder_name
        self.owner = owner
        if owner is not None:
            os.chown(self.root, owner, owner)
        self.settings = settings
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH_", "SRUN_"))}
        self.env = inherited | {"PATH": f"{self.dir}/bin:{os.environ['PATH']}"} | (environment or {})
        self._started = []
        self.new_cwd()
        down = shlex.join([*BATCHYARD, "down", "--dir", str(self.dir)])
        self._undertaker = subprocess.Popen(
            ["sh", "-c", f'read -r _ || {{ {down}; rm -rf "$0"; }}', self.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **self._as(owner) | {"cwd": "/"},
        )

    def new_cwd(self):
        self.cwd = Path(tempfile.mkdtemp(prefix="work-", dir=self.root))
        self.cwd.chmod(0o1777)

    def batchyard(self, subcommand, *arguments, under=(), **options):
        """`under` is a command that runs it, such as prlimit."""
        return self.run(*under, *BATCHYARD, subcommand, "--dir", self.dir, *arguments, **options)

    def try_apply(self, umask=-1, under=(), **settings):
        """`batchyard up` with these changes to the manifest, which may fail."""
        path = self.root / "wanted.yaml"
        path.write_text(yaml.safe_dump(manifest(**self.settings | settings)))
        path.chmod(0o644)
        return self.batchyard("up", "--detach", "-f", path, timeout=150, umask=umask, under=under)

    def apply(self, umask=-1, under=(), **settings):
        result = self.try_apply(umask, under, **settings)
        assert result.returncode == 0, result.stderr + self.logs()
        self.settings |= settings
        return self

    up = apply

    def down(self):
        result = self.batchyard("down", timeout=150)
        assert result.returncode == 0, result.stderr + self.logs()

    def close(self):
        self._kill_started()
        try:
            self.down()
        finally:
            self._undertaker.communicate("done\n")
            shutil.rmtree(self.root, ignore_errors=True)

    def reset(self):
        """Empties the queue, for the next test."""
        self._kill_started()
        if jobs := self.sh("squeue -h -o %F").split():
            self.run("scancel", *set(jobs))
            self.wait_empty()
        self.new_cwd()

    def run(self, *command, uid=None, env=None, check=False, timeout=PATIENCE, **options):
        """`env` adds variables. Other keywords are those of `subprocess.run`."""
        options = {"capture_output": True, **self._as(uid, env), **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run(_words(command), timeout=timeout, **options)
        assert not (check and result.returncode), f"{command}: {result.returncode}: {result.stderr}"
        return result

    def sh(self, *command, **options):
        return self.run(*command, check=True, **options).stdout.strip()

    def start(self, *command, uid=None, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {**pipes, "start_new_session": True, **self._as(uid, env), **options}
        self._started.append(subprocess.Popen(_words(command), **options))
        return self._started[-1]

    def call(self, request):
        return call(self.dir / "run/gateway.sock", request, timeout=PATIENCE)

    def script(self, *lines, name="job.sh"):
        (self.cwd / name).write_text("\n".join(["#!/bin/bash", *lines, ""]))
        (self.cwd / name).chmod(0o755)
        return name

    def submit(self, *arguments, **options):
        """The job's id."""
        return int(self.sh("sbatch", "--parsable", *arguments, **options))

    def state(self, job):
        """As squeue gives it, for a recently finished job too. An array's states are joined by commas."""
        return ",".join(sorted(set(self.sh("squeue", "-h", "-tall", "-o%T", f"-j{job}").split())))

    def wait_running(self, job):
        eventually(lambda: self.state(job) == "RUNNING")

    def wait(self, job):
        """Until it has left the queue. Returns its state."""
        eventually(lambda: not self.sh("squeue", "-h", f"-j{job}"))
        return self.state(job)

    def wait_empty(self, timeout=PATIENCE):
        eventually(lambda: not self.sh("squeue", "-h"), timeout)

    def wait_file(self, name):
        return eventually(lambda: (self.cwd / name).exists() and self.cwd / name)

    def output(self, job):
        return (self.cwd / f"slurm-{job}.out").read_text()

    def pid(self, component):
        """Of `supervisor`, `dispatcher`, `gateway` or a node's container service."""

        def read():
            with suppress(FileNotFoundError):
                return int((self.dir / f"run/{component}.pid").read_text())
            return None

        return eventually(read)

    def kill(self, component, number=signal.SIGKILL):
        """Returns once a new process has taken its place, which may not be serving yet."""
        old = self.pid(component)
        os.kill(old, number)
        eventually(lambda: not is_alive(old) if component == "supervisor" else self.pid(component) != old)

    @contextmanager
    def paused(self, *components):
        pids = [self.pid(component) for component in components]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    @contextmanager
    def absent(self, *components):
        """Kills them, and lets them be restarted only afterwards."""
        with self.paused("supervisor"):
            pids = [self.pid(component) for component in components]
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
            eventually(lambda: not any(map(is_alive, pids)))
            yield

    def log(self, component):
        return (self.dir / f"log/{component}.log").read_text(errors="replace")

    def logs(self):
        paths = sorted(self.dir.glob("log/*.log"))
        return "".join(f"\n--- {path.name}\n{self.log(path.stem)[-1500:]}" for path in paths)

    def _as(self, uid, env=None):
        options = {"cwd": self.cwd, "env": self.env | (env or {}), "text": True}
        uid = self.owner if uid is None else uid
        return options if uid is None else options | {"user": uid, "group": uid, "extra_groups": []}

    def _kill_started(self):
        while self._started:
            with self._started.pop() as process:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()


@contextmanager
def running_cluster(**settings):
    """For a fixture that several tests share."""
    cluster = Cluster(**settings)
    try:
        yield cluster.up()
    finally:
        print(cluster.logs())
        cluster.close()


def _words(command):
    return ["bash", "-c", command[0]] if len(command) == 1 else [str(word) for word in command]


@contextmanager
def slurm_rig(settings="", nodes=4, site=""):
    """A real Slurm of the same shape. `prefix` goes before a command, and `pid` is above its processes."""
    rig = REPOSITORY / "tests/rigs/slurm-rig"
    with tempfile.TemporaryDirectory(prefix="slurm-", ignore_cleanup_errors=True) as folder:
        try:
            subprocess.run(
                [rig, "up", folder, str(nodes)],
                check=True,
                env={"SLURM_RIG_CONF": settings, "SLURM_RIG_SITE": str(site)} | dict(os.environ),
            )
            yield SimpleNamespace(prefix=[rig, "exec", folder], pid=int(Path(folder, "rig.pid").read_text()))
        finally:
            subprocess.run([rig, "down", folder])
