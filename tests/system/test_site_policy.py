"""A site's submit policy and the audit trail, on one real cluster."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from batchyard import Client, ErrorCode, JobRequest, RequestError
from batchyard.gateway.typed import call
from batchyard.model.job import JobSpec, Script
from batchyard.transport.requests import Submission, Submit
from tests.harness import ALICE, BOB, REPOSITORY, eventually, is_alive, running_cluster

EXAMPLE = (REPOSITORY / "examples/site_policy.py").read_text()
MISCHIEF = """
import ctypes, os, signal, sys
example = check

def spin():
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        pass

def check(job):
    print("checking", job.name)
    match job.name:
        case "raise": raise KeyError("s3cret")
        case "exit": sys.exit(0)
        case "die": os._exit(0)
        case "spin": spin()
        case "block": ctypes.PyDLL(None).pause()
        case "false": return False
        case "typo": job.time_limt = 5
        case "owner": job.owner = None
        case "origin": job.origin = "x"
        case "export": job.environment["A"] = "b"
        case "qos": job.reject(f"it is {job.qos}")
        case "negative": job.tasks = -1
        case "nowhere": job.partition = "nowhere"
        case "huge": job.cpus_per_task = 999
        case "pid": job.comment = str(os.getpid())
        case "swallow":
            try: job.reject("no \\x1b[2J")
            except Exception: pass
        case "look": job.comment = f"{job.environment['FLAVOUR']} {job.script.split()[-1]} {job.array_size}"
        case "renamed": job.comment = f"{job.id} was {job.before.name}"
    example(job)
"""
FAILED = "the site's submit policy failed"


@pytest.fixture(scope="module")
def site():
    partitions = [
        {"name": "main", "nodeSets": ["n"], "default": True, "defaultMemoryPerCpu": "100Mi"},
        {"name": "big", "nodeSets": ["n"], "defaultMemoryPerCpu": "100Mi"},
    ]
    policy = {"source": EXAMPLE + MISCHIEF, "options": {"gpuPartition": "big"}, "timeout": 2}
    with running_cluster(nodes=1, gpus=1, partitions=partitions, submitPolicy=policy) as cluster:
        yield cluster


def sbatch(site, *options, **how):
    return site.run("sbatch", "--parsable", "--hold", *options, "--wrap", "true", **how)


def shown(site, job, layout):
    return site.sh("squeue", "-h", f"-j{job}", "-o", layout)


def test_the_example_routes_rejects_and_caps_for_every_command(site):
    routed = sbatch(site, "--gres=gpu:1")
    assert routed.stderr == "sbatch: this job asks for GPUs, so it goes to the big partition\n"
    assert shown(site, routed.stdout.strip(), "%P") == "big"
    why = "the big partition is for jobs that ask for GPUs, as with --gpus=1"
    refused = sbatch(site, "-p", "big")
    assert (refused.returncode, refused.stderr) == (1, f"sbatch: error: Batch job submission failed: {why}\n")
    for line in ("srun -p big true", "salloc -p big true", "sbatch --test-only -p big --wrap true"):
        assert why in site.run(line).stderr
    plain = site.submit("--hold", "--wrap", "true")
    assert site.run(f"scontrol update job={plain} partition=big").stderr == f"{why} for job {plain}\n"
    assert shown(site, plain, "%P") == "main"


@pytest.mark.root
def test_what_it_changes_holds_for_an_allocation(site):
    result = site.run("srun sh -c 'squeue -h -j $SLURM_JOB_ID -o %l'", uid=ALICE)
    assert result.stdout == "8:00:00\n"
    assert "srun: interactive jobs end after 8 hours\n" in result.stderr


def test_the_python_api_is_held_to_it_in_batches(site):
    client = Client(site.dir)
    many = [JobRequest("true", hold=True, name="many")] * 600
    with pytest.raises(RequestError, match="is for jobs that ask for GPUs") as refusal:
        client.submit_many([*many, JobRequest("true", partition="big")])
    assert refusal.value.code is ErrorCode.POLICY_REJECTED
    assert client.jobs(name="many") == []
    with pytest.warns(UserWarning, match="goes to the big partition"):
        ids = client.submit_many([*many, JobRequest("#!/bin/sh\n#SBATCH --gres=gpu:1\ntrue", hold=True)])
    assert [client.job(id).partition for id in ids[-2:]] == ["main", "big"]
    client.cancel(ids)


def test_it_sees_the_script_and_in_an_update_the_job_as_it_was(site):
    job = sbatch(site, "-J", "look", "-a", "1-3", env={"FLAVOUR": "mint"}).stdout.strip()
    assert shown(site, job, "%k") == "mint true 3"
    site.sh(f"scontrol update job={job}_2 name=renamed")
    assert shown(site, f"{job}_2", "%k") == f"{job} was look"
    assert shown(site, f"{job}_1", "%k") == "mint true 3"


def test_capitals_get_round_no_rule(site):
    assert "it is normal" in sbatch(site, "-J", "qos", "--qos=NORMAL").stderr
    job = sbatch(site).stdout.strip()
    assert "it is normal" in site.run(f"scontrol update job={job} name=qos qos=Normal").stderr


@pytest.mark.parametrize(
    ("name", "said", "logged"),
    [
        ("raise", FAILED, 'raise KeyError("s3cret")'),
        ("exit", FAILED, "SystemExit"),
        ("die", FAILED, "its process ended"),
        ("false", FAILED, "check returned False"),
        ("typo", FAILED, "no field 'time_limt'"),
        ("owner", FAILED, "no field 'owner' that a policy may change"),
        ("origin", FAILED, "no field 'origin' that a policy may change"),
        ("export", FAILED, "does not support item assignment"),
        ("negative", FAILED, "resources.tasks"),
        ("nowhere", "Invalid partition name specified", "checking nowhere"),
        ("huge", "Requested node configuration is not available", "checking huge"),
        ("swallow", "failed: no \\x1b[2J\n", "checking swallow"),
    ],
)
def test_a_faulty_check_refuses_its_job_alone(site, name, said, logged):
    refused = site.run("sbatch", "-J", name, "--wrap", "true")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert said in refused.stderr
    assert "s3cret" not in refused.stderr
    assert logged in site.log("dispatcher")
    assert sbatch(site).returncode == 0


@pytest.mark.parametrize("name", ["spin", "block"])
def test_one_that_hangs_is_killed_while_the_dispatcher_answers(site, name):
    dispatcher, probe = site.pid("dispatcher"), sbatch(site, "-J", "pid").stdout.strip()
    worker = int(shown(site, probe, "%k"))
    hanging = site.start("sbatch", "-J", name, "--wrap", "true")
    eventually(lambda: f"checking {name}" in site.log("dispatcher"))
    site.sh("scancel", probe)
    assert FAILED in hanging.communicate()[1]
    eventually(lambda: not is_alive(worker))
    assert sbatch(site).returncode == 0
    assert site.pid("dispatcher") == dispatcher != worker


def test_copies_of_a_request_that_are_with_the_policy_together_have_one_effect(site):
    request = Submit((Submission(JobSpec("once", "/", hold=True), Script(b"#!/bin/sh\n")),))
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: call(site.dir / "run/gateway.sock", request, request_id="x"), range(4))
    assert len({reply.ids for reply in replies}) == 1
    assert len(site.sh("squeue -h -n once").splitlines()) == 1


def test_scancel_asks_about_each_job_and_spares_the_rest_when_the_input_ends(site):
    one, two, three = (sbatch(site, "-J", "asked").stdout.strip() for _ in range(3))
    said = site.sh("scancel -i -n asked", input="n\nwhat\nYes\n")
    assert said.split("? ")[:3] == [
        f"Cancel job_id={job} name=asked partition=main [y/n]" for job in (one, two, two)
    ]
    assert site.sh("squeue -h -n asked -o %i -S i").split() == [one, three]
    assert site.run("scancel -i -n asked", input="n\nn\n").returncode == 0
    assert site.run(f"scancel -i {three} 999999", input="y").returncode == 1
    assert site.sh("squeue -h -n asked -o %i") == one


@pytest.mark.root
def test_the_trail_shows_users_their_own_jobs_and_no_text_forges_a_line(site):
    hers, his = (sbatch(site, "-J", "shared", uid=uid).stdout.strip() for uid in (ALICE, BOB))
    forged = 'x" y=1\n2027-01-01T00:00:00  root  gateway  drain \x1b[2J\u202e'
    site.sh("scontrol", "update", f"job={hers}", f"comment={forged}", uid=ALICE)
    site.sh("scancel -n shared")
    _, update, cancel = site.batchyard("audit", "-S", "now-1hour", uid=ALICE, check=True).stdout.splitlines()
    assert update.split()[3:5] == ["update", f"jobs={hers}"]
    assert update.endswith(r'"x\" y=1\n2027-01-01T00:00:00  root  gateway  drain \x1b[2J\u202e"')
    assert cancel.split()[1:] == ["root", "gateway", "cancel", f"jobs={hers}"]
    lines = site.batchyard("audit", "--json", "-j", f"{hers},{his}", "-u", "root", check=True).stdout
    assert sorted((each["owner"], each["jobs"]) for each in map(json.loads, lines.splitlines())) == [
        (ALICE, [hers]),
        (BOB, [his]),
    ]


def test_a_reconfiguration_reloads_its_file_unless_that_is_broken(site):
    path = site.root / "policy.py"
    # As an editor on Windows saves it.
    path.write_bytes(b"\xef\xbb\xbfdef check(job):\r\n    job.reject('first')\r\n")
    assert "not valid Python" in site.try_apply(submitPolicy={"source": "def check(job)"}).stderr
    worker = int(shown(site, sbatch(site, "-J", "pid").stdout.strip(), "%k"))
    site.apply(submitPolicy={"file": str(path)})
    assert "first" in sbatch(site).stderr
    eventually(lambda: not is_alive(worker))
    path.write_text("import no_such_module\n")
    assert "No module named" in site.run("scontrol reconfigure").stderr
    assert "first" in sbatch(site).stderr
    site.kill("dispatcher")
    assert FAILED in sbatch(site).stderr
    path.write_text("def check(job):\n    job.reject('second')\n")
    site.sh("scontrol reconfigure")
    assert "second" in sbatch(site).stderr
    site.apply(submitPolicy={})
    assert sbatch(site).returncode == 0
    eventually(lambda: not psutil.Process(site.pid("dispatcher")).children())
