import os
import signal
import socket
import sys
import urllib.request
from itertools import product
from pathlib import Path

import h5py
import pytest

from batchyard.cli.profiling.cluster import own_name
from tests.harness import ALICE, BATCHYARD, BOB, Cluster, eventually, slurm_rig
from tests.profiles.tools import listing, read_csv, tables

EACH_SECOND = ("--profile=task", "--acctg-freq=task=1")
KNOWN_WORK = """
import os, sys, time
def burn(seconds):
    while time.process_time() < seconds: pass
if not os.fork():  # a child that is waited for
    open("/dev/null", "wb").write(bytes(10 << 20)); burn(0.3); os._exit(0)
os.wait()
reader, writer = os.pipe()
if not os.fork():
    if not os.fork():  # an orphan
        open("/dev/zero", "rb").read(20 << 20); burn(0.3)
    os._exit(0)
os.close(writer); os.wait(); os.read(reader, 1)
held = b"x" * (60 << 20)
burn(0.6); time.sleep(2.1)
resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
open("/dev/null", "wb").write(held)
print(resident // 1024, time.process_time() + 0.6, flush=True); os._exit(0)
"""


@pytest.fixture(scope="module")
def unmerged():
    cluster = Cluster(nodes=2, profiles={"merge": False}, timeouts={"killWait": 1})
    try:
        yield cluster.up()
    finally:
        cluster.close()


def own_folder(cluster):
    return cluster.dir / "profiles" / own_name()


def files_of(cluster, job):
    return sorted(path.name for path in own_folder(cluster).glob(f"{job}_*"))


def sampled_rows(cluster, job):
    """While it runs."""
    result = cluster.run("sh5util", "-j", job, "-E", "-l", "Node:TimeSeries", "-o", "-")
    return len(result.stdout.splitlines()[1:])


def test_known_work_is_measured_within_five_percent(unmerged):
    (unmerged.cwd / "work.py").write_text(KNOWN_WORK)
    line = f"srun -l {sys.executable} -IS work.py"
    job = unmerged.submit("--wait", "-N2", "-n2", "-c2", *EACH_SECOND, "--wrap", line)
    assert files_of(unmerged, job) == [f"{job}_0_n1.h5", f"{job}_0_n2.h5", f"{job}_batch_n1.h5"]
    path = own_folder(unmerged) / f"{job}_0_n2.h5"
    assert path.stat().st_mode & 0o777 == 0o600
    with h5py.File(path) as file:
        facts = {name: value[0] for name, value in file["n2"].attrs.items()}
    assert len(facts.pop("Start Time")) == 24
    assert facts == {"Node Index": 1, "Node Name": b"n2", "Number of Tasks": 1, "CPUs per Task": 2}
    ((name, rows),) = tables(path).items()
    resident, seconds = next(x for x in unmerged.output(job).splitlines() if x.startswith("1:")).split()[1:]
    assert name == "n2/Tasks/1"
    assert rows["CPUTime"].sum() == pytest.approx(float(seconds), rel=0.05)
    # The last figures, since its children held memory too.
    assert rows["RSS"][-2] == pytest.approx(int(resident), rel=0.05)
    assert rows["ReadMB"].sum() == pytest.approx(20, rel=0.05)
    assert rows["WriteMB"].sum() == pytest.approx(70, rel=0.05)


def test_a_step_chooses_before_its_job_and_unprofiled_jobs_leave_nothing(unmerged):
    job = unmerged.submit("--wait", "--wrap", "srun true; srun --profile=Task true")
    assert files_of(unmerged, job) == [f"{job}_1_n1.h5"]
    job = unmerged.submit("--wait", "--profile=network", "--wrap", "srun --profile=none true")
    assert files_of(unmerged, job) == [f"{job}_batch_n1.h5"]
    assert unmerged.sh("squeue", "-h", "-tall", "-OProfile", f"-j{job}") == "Network"
    assert not any("Tasks" in name for name in tables(own_folder(unmerged) / f"{job}_batch_n1.h5"))
    assert "the types are task" in unmerged.run("sbatch", "--profile=disk", "--wrap", "true").stderr


def test_a_running_job_can_be_read_and_keeps_its_samples_through_a_restart_a_requeue_and_a_kill(unmerged):
    job = unmerged.submit(*EACH_SECOND, "--wrap", "echo $PPID >shepherd.$SLURM_RESTART_COUNT; sleep 300")
    before = eventually(lambda: sampled_rows(unmerged, job))
    unmerged.kill("n1")
    result = unmerged.run("sh5util", "-j", job)
    assert (result.returncode, "still running" in result.stderr) == (1, True), result.stderr
    assert "State: RUNNING" in unmerged.sh("seff", job)
    unmerged.sh("scontrol", "requeue", job)
    unmerged.wait_file("shepherd.1")
    unmerged.sh("scancel", "--full", "--signal=KILL", job)
    unmerged.wait(job)
    assert files_of(unmerged, job) == [f"{job}_batch.1_n1.h5", f"{job}_batch_n1.h5"]
    unmerged.sh("sh5util", "-j", job)
    merged = tables(unmerged.cwd / f"job_{job}.h5")
    assert len(merged["Steps/batch/Nodes/n1/Tasks/0"]) > before
    assert len(merged["Steps/batch.1/Nodes/n1/Tasks/0"])


def test_a_job_that_runs_out_of_memory_keeps_its_samples_and_is_told_to_ask_for_more(unmerged):
    program = "import time; time.sleep(2.2); held = b'x' * (300 << 20); time.sleep(60)"
    job = unmerged.submit("--mem=64", *EACH_SECOND, "--wrap", f'exec {sys.executable} -c "{program}"')
    assert unmerged.wait(job) == "OUT_OF_MEMORY"
    assert len(tables(own_folder(unmerged) / f"{job}_batch_n1.h5")["n1/Tasks/0"]) >= 2
    assert "#SBATCH --mem=128M" in unmerged.sh("seff", job)


def test_the_merger_merges_by_the_clusters_default_even_what_a_dead_shepherd_left(make_cluster):
    cluster = make_cluster(nodes=2, profiles={"default": ["task"], "intervalSeconds": 1})
    whole = cluster.submit("--wait", "-N2", "-J", "<b>two</b>", "--wrap", "srun true")
    cut = cluster.submit("--no-requeue", "--wrap", "echo $PPID >pid; mv pid shepherd; sleep 300")
    eventually(lambda: sampled_rows(cluster, cut))
    os.kill(int(cluster.wait_file("shepherd").read_text()), signal.SIGKILL)
    eventually(lambda: listing(own_folder(cluster)) == [f"job_{whole}.h5", f"job_{cut}.h5"])
    assert len(tables(own_folder(cluster) / f"job_{whole}.h5")) == 3
    assert len(tables(own_folder(cluster) / f"job_{cut}.h5")["Steps/batch/Nodes/n1/Tasks/0"])
    eventually(lambda: not list(cluster.dir.glob("spool/*/profiles/*")))
    assert "h5py" not in Path(f"/proc/{cluster.pid('profiles')}/maps").read_text()

    cluster.sh("sh5util", "-j", whole)
    cluster.sh("sh5util", "-j", whole, "-E")
    assert [row["Step"] for row in read_csv(cluster.cwd / f"extract_{whole}.csv")] == ["0", "0", "batch"]
    assert "Nodes: 2\nCores per node: 1\n" in cluster.sh(*BATCHYARD, "seff", whole)
    for subject in whole, own_folder(cluster) / f"job_{whole}.h5":
        page = cluster.sh(*BATCHYARD, "report", "job", subject, "-o", "-")
        assert f"<h1>Job {whole}: &lt;b&gt;two&lt;/b&gt;</h1>" in page


def gather(cluster, uid=None):
    """Runs a job, and a merger whose folder is not the nodes'. Returns that folder and the job."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with cluster.paused("profiles"):
        merger = cluster.start(
            *(sys.executable, "-m", "batchyard.profiles", "--dir", cluster.root / "elsewhere"),
            *("--tls", cluster.dir / "tls/issued/profiles", "--metrics", address),
            *("--dispatcher", f"@{cluster.dir}/run/dispatcher.address"),
        )
        job = cluster.submit("--wait", "-N2", *EACH_SECOND, "--wrap", "srun true", uid=uid)
        eventually(lambda: not list(cluster.dir.glob("spool/*/profiles/*")))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"http://{address}/readyz").status == 200
        assert (
            "batchyard_profiles_files_total 3.0" in opener.open(f"http://{address}/metrics").read().decode()
        )
        merger.terminate()
        merger.wait()
    return cluster.root / "elsewhere", job


def test_files_are_gathered_from_nodes_where_no_folder_is_shared(make_cluster):
    cluster = make_cluster(nodes=2)
    folder, job = gather(cluster)
    assert listing(folder / own_name()) == [f"job_{job}.h5"]
    assert len(tables(folder / own_name() / f"job_{job}.h5")) == 3
    assert listing(own_folder(cluster)) == []


@pytest.mark.root
def test_profiles_are_private_and_touched_only_with_their_users_rights(make_cluster):
    cluster = make_cluster(nodes=2)
    folder, job = gather(cluster, ALICE)
    merged = folder / f"{ALICE}/job_{job}.h5"
    owners = [(path.stat().st_uid, path.stat().st_mode & 0o777) for path in (merged.parent, merged)]
    assert owners == [(ALICE, 0o700), (ALICE, 0o600)]

    # Her next job's files are links: to root's profile, and to where only root may write.
    cluster.submit("--wait", *EACH_SECOND, "--wrap", "true")
    secret = eventually(lambda: next((cluster.dir / "profiles/root").glob("job_*"), None))
    before, hers, job = secret.read_bytes(), cluster.dir / f"profiles/{ALICE}", job + 2
    cluster.sh("ln", "-s", secret, hers / f"job_{job}.h5", uid=ALICE)
    cluster.sh("ln", "-s", secret, hers / f"{job}_5_n1.h5", uid=ALICE)
    assert cluster.submit("--wait", *EACH_SECOND, "--wrap", "true", uid=ALICE) == job
    eventually(lambda: "Permission denied" in cluster.log("profiles"))
    assert secret.read_bytes() == before
    assert (hers / f"{job}_batch_n1.h5").stat().st_uid == ALICE
    assert "CPU Efficiency" in cluster.sh("seff", job, uid=BOB)

    (cluster.dir / f"profiles/{BOB}").symlink_to(hers)
    result = cluster.run("srun", "--profile=task", "true", uid=BOB)
    assert (result.returncode, "cannot write the profile" in result.stderr) == (0, True)


NVML = """
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetMinorNumber(long handle, unsigned *minor) { *minor = 2 - handle; return 0; }
int nvmlDeviceGetUtilizationRates(long handle, unsigned *rates) { rates[0] = 10 * handle; return 0; }
int nvmlDeviceGetMemoryInfo(long handle, unsigned long long *sizes) { sizes[2] = 5ULL << 30; return 0; }
int nvmlDeviceGetPowerUsage(long handle, unsigned *milliwatts) { *milliwatts = 250500; return 0; }
"""


@pytest.mark.rig
def test_a_jobs_own_gpu_is_sampled_through_a_stand_in_for_nvml(make_cluster, tmp_path):
    cluster = make_cluster(nodes=1, gpus=2, environment={"LD_LIBRARY_PATH": str(tmp_path)}, up=False)
    cluster.sh("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1", input=NVML)
    job = cluster.up().submit("--wait", "--gpus=1", "--profile=all", "--acctg-freq=1", "--wrap", "sleep 2")
    lines = cluster.sh("sh5util", "-j", job, "-l", "Node:TimeSeries", "-s", "GPUs", "-o", "-").splitlines()[
        1:
    ]
    assert {(cells[2], *map(float, cells[5:])) for cells in (x.split(",") for x in lines)} == {
        ("0", 20, 5120, 250.5)
    }
    assert "Idle GPUs" in cluster.sh("seff", job)


@pytest.mark.slurm
def test_slurms_sh5util_merges_our_node_files_and_extracts_from_our_merge(unmerged):
    job = unmerged.submit(
        "--wait", "-N2", "-n3", "--profile=all", "--acctg-freq=1", "--wrap", "srun sleep 1.5"
    )
    where = ("-j", job, "-S", "-p", unmerged.dir / "profiles", "-u", own_name())
    unmerged.sh("sh5util", *where, "-o", "ours.h5")
    with slurm_rig() as rig:
        theirs = (*rig.prefix, "/usr/bin/sh5util")
        unmerged.sh(*theirs, *where, "-o", "theirs.h5")
        for series, level in product(("Tasks", "Network"), ("Totals", "TimeSeries")):
            extracts = []
            for command, merged in (theirs, "ours.h5"), (theirs, "theirs.h5"), (["sh5util"], "theirs.h5"):
                unmerged.sh(*command, "-j", job, "-E", "-l", f"Node:{level}", "-s", series, "-i", merged)
                extracts.append((unmerged.cwd / f"extract_{job}.csv").read_text())
            assert extracts[0] == extracts[1] == extracts[2]
            assert extracts[0].count("\n") >= 4
