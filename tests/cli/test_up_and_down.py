import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import yaml

from batchyard.cli.components import cpu_slices
from batchyard.cli.supervisor import backoff
from batchyard.cli.this_machine import describe_this_machine
from batchyard.model.manifest_reader import read_manifest
from tests.harness import BATCHYARD, eventually, is_alive, manifest


def processes_of(cluster):
    return [
        " ".join(process.info["cmdline"])
        for process in psutil.process_iter(["cmdline"])
        if any(word.startswith(str(cluster.dir)) for word in process.info["cmdline"] or ())
    ]


def start_lasting_job(cluster, *options):
    job = cluster.submit(*options, "--wrap", "echo $$ >>pids; until [ -e stop ]; do sleep 0.1; done")
    return job, int(eventually(lambda: cluster.wait_file("pids").read_text()))


def test_down_leaves_nothing_running_and_keeps_the_queue_and_history(make_cluster):
    cluster = make_cluster(nodes=1)
    done = cluster.submit("--wait", "--wrap", "true")
    held = cluster.submit("--hold", "--wrap", "true")
    running, pid = start_lasting_job(cluster)
    cluster.down()
    assert not is_alive(pid)
    assert processes_of(cluster) == []
    assert [path.name for path in (cluster.dir / "run").iterdir()] == ["supervisor.lock"]
    status = cluster.batchyard("status")
    assert (status.returncode, status.stdout) == (1, f"The cluster in {cluster.dir} is down.\n")
    assert "already down" in cluster.batchyard("down", check=True).stdout

    (cluster.cwd / "stop").touch()
    cluster.batchyard("up", "--detach", check=True)
    assert cluster.wait(running) == "COMPLETED"
    assert (
        cluster.sh("sacct -nPX -j1,2,3 -o JobID,State")
        == f"{done}|COMPLETED\n{held}|PENDING\n{running}|COMPLETED"
    )


def test_status_names_components_nodes_the_container_plugin_and_job_counts(make_cluster):
    cluster = make_cluster(nodes=2, containers={"plugin": "process"})
    cluster.submit("--hold", "--array=1-5", "--wrap", "true")
    start_lasting_job(cluster, "-c3", "-wn2")
    lines = [line.split() for line in cluster.batchyard("status", check=True).stdout.splitlines()]
    for name in ("supervisor", "dispatcher", "gateway"):
        assert [name, str(cluster.pid(name))] in lines
    assert ["n2", str(cluster.pid("n2")), "busy", "3/8", "300/16000", "0/0", "process"] in [
        s[:7] for s in lines
    ]
    assert " ".join(lines[-1]) == "Jobs: 1 running, 5 pending"


def test_ctrl_c_in_the_foreground_is_a_down(make_cluster):
    cluster = make_cluster(up=False)
    process = cluster.start(*BATCHYARD, "up", "--dir", cluster.dir)
    assert process.stdout.readline().startswith("Cluster local is up: 1 node")
    assert cluster.sh("sinfo -h -o '%D %c'") == f"1 {len(os.sched_getaffinity(0))}"
    _, pid = start_lasting_job(cluster)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(90) == 0
    assert not is_alive(pid)
    assert processes_of(cluster) == []


def test_killing_a_foreground_up_takes_its_cluster_down(make_cluster):
    cluster = make_cluster(up=False)
    process = cluster.start(*BATCHYARD, "up", "--dir", cluster.dir)
    assert "is up" in process.stdout.readline()
    process.kill()
    eventually(lambda: not processes_of(cluster))


def test_a_daemons_configuration_error_fails_up_and_leaves_nothing(make_cluster):
    cluster = make_cluster(nodes=1, up=False)
    for section in ("scheduler", "containers"):
        result = cluster.try_apply(**{section: {"plugin": "imaginary"}})
        assert result.returncode == 1
        assert "imaginary" in result.stderr and result.stderr.count("\n") == 1, result.stderr
        assert processes_of(cluster) == []
        assert not (cluster.dir / "cluster.yaml").exists()


def test_a_new_manifest_starts_and_retires_nodes_and_a_refused_one_changes_nothing(make_cluster):
    cluster = make_cluster(nodes=1)
    cluster.apply(nodes=2)
    job, _ = start_lasting_job(cluster, "-wn2")
    applied = (cluster.dir / "cluster.yaml").read_text()
    refusal = cluster.try_apply(nodes=3, scheduler={"plugin": "another"})
    assert refusal.returncode == 1 and "restart" in refusal.stderr
    assert (cluster.dir / "cluster.yaml").read_text() == applied

    cluster.apply(nodes=1)
    cluster.kill("n2")
    (cluster.cwd / "stop").touch()
    assert cluster.wait(job) == "COMPLETED"
    eventually(lambda: not list(cluster.dir.glob("run/n2.*")))
    assert cluster.sh("sinfo -hN -o %N") == "n1"


def test_up_replaces_a_killed_supervisor_and_down_cleans_up_after_one(make_cluster):
    cluster = make_cluster(nodes=1)
    job, pid = start_lasting_job(cluster)
    orphan = cluster.pid("dispatcher")
    cluster.kill("supervisor")
    cluster.up()
    assert not is_alive(orphan)
    assert is_alive(pid) and cluster.state(job) == "RUNNING"
    cluster.kill("supervisor")
    cluster.down()
    assert not is_alive(pid)
    assert processes_of(cluster) == []


def test_down_kills_the_jobs_that_a_broken_dispatcher_cannot_end_and_up_requeues_them(make_cluster):
    cluster = make_cluster(nodes=1)
    job, pid = start_lasting_job(cluster)
    (cluster.dir / "tls/issued/dispatcher/ca.crt").unlink()
    cluster.kill("dispatcher")
    result = cluster.batchyard("down", timeout=150)
    assert result.returncode == 1 and "could not be ended in order" in result.stderr
    assert not is_alive(pid)
    assert processes_of(cluster) == []
    (cluster.cwd / "stop").touch()
    cluster.up()
    cluster.run(f"scontrol update JobId={job} StartTime=now")
    assert cluster.wait(job) == "COMPLETED"
    assert len(cluster.sh("cat pids").split()) == 2


@pytest.mark.root
def test_down_removes_the_cgroups_of_a_node_that_is_just_restarting(make_cluster):
    cluster = make_cluster(nodes=1, containers={"plugin": "cgroup"})
    _, pid = start_lasting_job(cluster)
    noted = (cluster.dir / "spool/n1/plugins/cgroup/cgroups.json").read_text()
    cgroups = [Path(path) for path in re.findall(r'"(/[^"]*/batchyard-node[^"]*)"', noted)]
    assert cgroups and all(map(Path.exists, cgroups))
    os.kill(cluster.pid("n1"), signal.SIGKILL)
    cluster.down()
    assert not is_alive(pid)
    assert not any(map(Path.exists, cgroups))


def test_a_recycled_pid_is_never_signalled(make_cluster):
    cluster = make_cluster(nodes=1)
    births = {path: path.read_text().split()[1] for path in cluster.dir.glob("run/*.birth")}
    cluster.down()
    bystander = cluster.start("sleep", "300")
    for path, birth in births.items():
        path.write_text(f"{bystander.pid} {birth}")
        path.with_suffix(".pid").write_text(f"{bystander.pid}\n")
    cluster.down()
    assert len(births) >= 4
    assert bystander.poll() is None


def test_simultaneous_ups_make_one_cluster(make_cluster):
    cluster = make_cluster(up=False)
    ups = [cluster.start(*BATCHYARD, "up", "--detach", "--dir", cluster.dir) for _ in range(3)]
    said = [process.communicate(timeout=150)[0] for process in ups]
    assert [process.returncode for process in ups] == [0, 0, 0]
    assert sum("was already up" in text for text in said) == 2
    assert sum("cli.supervisor" in line for line in processes_of(cluster)) == 1


def test_a_long_odd_path_works_and_nothing_is_imported_from_the_current_directory(make_cluster):
    cluster = make_cluster('it\'s a "$long" 100%41?/' + "x" * 150, nodes=1, up=False)
    cluster.dir.mkdir(0o700, parents=True)
    cluster.dir.parent.chmod(0o755)
    for folder in (cluster.cwd, cluster.dir):
        (folder / "msgspec.py").write_text("raise SystemExit('imported from the current directory')")
    cluster.up()
    (cluster.cwd / "env.sh").write_text(cluster.batchyard("env", check=True).stdout)
    line = 'eval "$(cat env.sh)"; sbatch -QW -o o --wrap "srun echo ran"; cat o'
    assert cluster.sh("sh", "-c", line, env={"PATH": os.defpath}) == "ran"
    assert cluster.sh(*BATCHYARD, "sacct", "-nPX", "-oState") == "COMPLETED"
    assert (cluster.dir / "store/batchyard.db").exists()


def test_a_slurm_subcommand_passes_on_the_environment_as_it_was(cluster):
    clean = ("env", "-i", f"PATH={cluster.env['PATH']}", "GIVEN=a=b")
    assert cluster.sh(*clean, *BATCHYARD, "srun", "sh", "-c", 'echo "$GIVEN [$LC_CTYPE]"') == "a=b []"


@pytest.mark.parametrize("writable", ["cluster", "."])
def test_a_folder_that_others_could_change_is_refused(make_cluster, writable):
    cluster = make_cluster(up=False)
    cluster.dir.mkdir()
    (cluster.root / writable).chmod(0o777)
    result = cluster.try_apply()
    assert result.returncode == 1 and "other users can write to" in result.stderr
    assert list(cluster.dir.iterdir()) == []


def test_a_folder_with_somebody_elses_bin_is_refused(make_cluster):
    cluster = make_cluster(up=False)
    (cluster.dir / "bin").mkdir(parents=True)
    cluster.dir.chmod(0o755)
    assert "does not belong to a cluster" in cluster.try_apply().stderr
    assert list(cluster.dir.rglob("*")) == [cluster.dir / "bin"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (yaml.safe_dump(manifest()).replace("cpus", "cpu"), "unknown field `cpu` - at `spec.nodeSets[0]`"),
        (yaml.safe_dump(manifest(memory="lots")), "at `spec.nodeSets[0].memory`"),
        (yaml.safe_dump(manifest(nodes=5000)), "at most 256 nodes"),
        ("spec: [unclosed", "line 1"),
        ("", "expected one BatchCluster"),
        ("#" * 2_000_000, "at most 1048576 bytes"),
    ],
    ids=["misspelt", "value", "nodes", "syntax", "empty", "huge"],
)
def test_a_bad_manifest_is_explained_before_anything_is_made(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    command = [*BATCHYARD, "up", "-f", "bad.yaml", "--dir", "c"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith("batchyard: error: bad.yaml: ") and message in result.stderr
    assert not (tmp_path / "c").exists()


def test_env_refuses_a_folder_without_a_cluster(tmp_path):
    result = subprocess.run([*BATCHYARD, "env", "--dir", tmp_path], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "start one with `batchyard up`" in result.stderr


def test_restarts_back_off_only_in_a_crash_loop():
    assert [backoff(deaths) for deaths in (0, 4, 5, 6, 10_000)] == [0, 0, 0.2, 0.4, 10]


def test_nodes_get_cpus_of_their_own_only_where_all_fit():
    assert cpu_slices({"a": 1, "b": 2}, [2, 3, 6, 7]) == {"a": [2], "b": [3, 6]}
    assert cpu_slices({"a": 3, "b": 2}, [2, 3, 6, 7]) == {"a": [], "b": []}


def test_this_machines_gpus_are_its_numbered_nvidia_devices(tmp_path):
    for name in ("nvidia10", "nvidia2", "nvidiactl", "nvidia-uvm"):
        (tmp_path / name).touch()
    (node,) = read_manifest(describe_this_machine(tmp_path)).spec.node_sets
    assert [Path(path).name for path in node.gpu_files] == ["nvidia2", "nvidia10"]
