"""A cluster that root runs for two ordinary users, and one that an ordinary user runs alone."""

import os
import stat

import psutil
import pytest

from tests.harness import ALICE, BATCHYARD, BOB, Cluster, eventually

pytestmark = pytest.mark.root
SECRET = "hunter2-9f3a"


@pytest.fixture(scope="module", params=[0o000, 0o077], ids=["umask000", "umask077"])
def site(request):
    cluster = Cluster(nodes=2)
    try:
        cluster.up(umask=request.param)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(site):
    yield site
    site.reset()


@pytest.fixture
def alices_job(cluster):
    script = f"#!/bin/sh\n# {SECRET}\nsrun sh -c 'touch began; exec sleep 300'\n"
    job = cluster.submit(input=script, env={"TOKEN": SECRET}, uid=ALICE)
    cluster.wait_file("began")
    return job


def test_a_job_runs_with_its_submitters_identity(cluster):
    line = "sbatch -QW -o o --wrap 'id -u; id -g; id -G; srun id -u'; cat o"
    identity = [f"--reuid={ALICE}", f"--regid={ALICE}", "--groups=61010"]
    assert cluster.sh("setpriv", *identity, "sh", "-c", line).split() == [
        *[str(ALICE)] * 3,
        "61010",
        str(ALICE),
    ]
    assert (cluster.cwd / "o").stat().st_uid == ALICE


def test_users_can_ask_for_status_and_env(cluster):
    assert f"{cluster.pid('dispatcher')}" in cluster.batchyard("status", uid=BOB, check=True).stdout
    assert f"{cluster.dir}/bin" in cluster.batchyard("env", uid=BOB, check=True).stdout


def test_nobody_cancels_or_changes_anothers_job(cluster, alices_job):
    held = cluster.submit("--hold", "--wrap", "true", uid=ALICE)
    listing = "squeue -h -o '%i %T %r %j %l'; squeue -hs -o %i"
    before = cluster.sh(listing)
    for line in (
        f"scancel {alices_job}",
        f"scancel {alices_job}.0",
        f"scancel -f -s KILL {alices_job}",
        f"scontrol requeue {alices_job}",
        f"scontrol update JobId={alices_job} TimeLimit=1",
        f"scontrol update JobId={held} JobName=mine",
        f"scontrol release {held}",
        f"srun --overlap --jobid={alices_job} true",
    ):
        result = cluster.run(line, uid=BOB)
        assert result.returncode and "denied" in result.stderr.lower(), (line, result)
    cluster.run(f"scancel -u {ALICE}", uid=BOB)
    assert cluster.sh(listing) == before
    cluster.sh(f"scancel {alices_job}", uid=ALICE)
    assert cluster.wait(alices_job) == "CANCELLED"


def test_nobody_reads_anothers_script_or_environment(cluster, alices_job):
    fetch = f"scontrol write batch_script {alices_job} -"
    assert SECRET in cluster.sh(fetch, uid=ALICE)
    assert cluster.run(fetch, uid=BOB).returncode
    public = f"scontrol show job {alices_job}; squeue --json; sacct -a --json"
    assert SECRET not in cluster.sh(public, uid=BOB)
    search = ("grep", "-rlsF", "-D", "skip", SECRET, cluster.dir)
    assert cluster.sh(*search)
    assert cluster.run(*search, uid=BOB).stdout == ""


def test_users_read_no_key_store_or_log_and_write_nothing(cluster, alices_job):
    # The cgroup plugin's note of where its cgroups are is no secret.
    files = [path for path in cluster.dir.rglob("*") if path.name != "cgroups.json"]
    files.remove(cluster.dir / "run/gateway.sock")
    listed = "\n".join(map(str, [cluster.dir, *files]))

    def passing(test):
        line = f'while read -r path; do if {test}; then echo "$path"; fi; done'
        found = cluster.sh(line, input=listed + "\n", uid=BOB).splitlines()
        return {os.path.relpath(path, cluster.dir).split("/")[0] for path in found}

    assert passing('[ -f "$path" -a -r "$path" ]') == {"bin", "run", "cluster.yaml"}
    assert passing('[ -w "$path" ]') == set()


def test_users_do_not_administer(cluster):
    for line in ("scontrol update NodeName=n1 State=DRAIN Reason=mine", "scontrol reconfigure"):
        assert cluster.run(line, uid=BOB).returncode, line
    for subcommand in ("down", "up"):
        assert "belongs to another user" in cluster.batchyard(subcommand, uid=BOB).stderr
    assert cluster.sh("sinfo -h -o %T") == "idle"


def test_no_daemon_opens_a_file_that_the_user_could_not(cluster):
    private = cluster.cwd / "private"
    private.write_text(f"#!/bin/sh\necho {SECRET}\n")
    private.chmod(0o600)
    cluster.sh("ln -s private link; mkdir -m 700 closed")
    for line in (
        "sbatch -W private",
        "sbatch -W -i private -o leak --wrap cat",
        "sbatch -W -o private --wrap 'echo spoilt'",
        "sbatch -W -e link --wrap 'echo spoilt >&2'",
        "sbatch -W -o closed/made --wrap true",
        "srun -i private cat",
        "srun -o private echo spoilt",
        "srun -o closed/%t echo spoilt",
    ):
        result = cluster.run(line, uid=BOB)
        assert result.returncode and SECRET not in result.stdout + result.stderr, line
    assert cluster.sh("grep", "-rlF", SECRET) == "private"
    assert private.read_text() == f"#!/bin/sh\necho {SECRET}\n"
    assert list((cluster.cwd / "closed").iterdir()) == []


def test_the_gateway_is_not_root(cluster):
    assert 0 not in psutil.Process(cluster.pid("gateway")).uids()


def test_an_ordinary_users_default_cluster_is_theirs_alone(make_cluster):
    cluster = make_cluster("state/batchyard", owner=ALICE, up=False)
    cluster.env |= {"XDG_STATE_HOME": str(cluster.dir.parent), "PATH": os.defpath}
    cluster.sh(*BATCHYARD, "up", "--detach", umask=0)
    assert stat.S_IMODE(cluster.dir.stat().st_mode) == 0o700
    assert cluster.sh(*BATCHYARD, "srun", "id", "-u") == str(ALICE)
    eventually(lambda: "0 running" in cluster.sh(*BATCHYARD, "status"))
    assert cluster.batchyard("status", uid=BOB).returncode
    assert "belongs to another user" in cluster.batchyard("down", uid=0).stderr
