"""sacct and sstat, beyond what the recorded cases compare with Slurm."""

import json
import sys
import uuid
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from batchyard.model.job import Job, JobSpec
from batchyard.model.process import Identity
from batchyard.model.resources import Totals
from batchyard.slurm.reports.history_query import Query
from batchyard.transport.requests import Jobs
from tests.harness import ALICE, BOB, eventually

XDMOD = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,"
    "exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
HUNGRY = """
import os, time
held = bytearray(b"x") * (60 << 20) if os.environ["SLURM_PROCID"] == "1" else b""
while time.process_time() < 0.3: pass
while not os.path.exists("release"): time.sleep(0.05)
"""


def history(cluster, *arguments, **options):
    return [row.split("|") for row in cluster.sh("sacct", "-nP", *arguments, **options).splitlines()]


def test_the_polling_lines_of_workflow_tools_find_the_job(cluster):
    name = str(uuid.uuid4())
    job = cluster.submit("-J", name, "-w", "n2", "--comment=rule", "--wrap", "true")
    array = cluster.submit("-H", "--array=1-5,7%2", "--wrap", "true")
    cluster.wait(job)
    submitit = f"sacct -o JobID,State,NodeList --parsable2 -j {job} -j {array}"
    snakemake = f"sacct --parsable2 --clusters all --noheader --starttime 2020-01-01T10:00 --name {name}"
    for line, wanted in [
        (submitit, f"{array}_[1-5,7%2]|PENDING|None assigned"),
        (submitit, f"{job}.batch|COMPLETED|n2"),
        (f"{snakemake} --endtime now -X --format=JobIdRaw,State", f"{job}|COMPLETED"),
        (f"{snakemake} --format=JobID,Comment,ReqMem", f"{job}|rule|100M"),
        (f"sacct -j {job} -n -X -o nodelist%-256", "n2"),
        (f"sacct --clusters=peer -X --format=jobid,state%20 --job '{job},{array}'", f"{job} COMPLETED"),
        (f"sacct -P --delimiter : -n --units G -o JobId,ReqMem --state CD,F -j {job}", f"{job}:0.10G"),
    ]:
        assert wanted.split() in [row.split() for row in cluster.sh(line).splitlines()], line


def test_xdmod_gets_whole_rows_and_no_complaint(cluster):
    job = cluster.submit("-J", "a|b", "--wrap", "exit 2")
    cluster.wait(job)
    result = cluster.run(
        "sacct --allusers --parsable2 --noheader --allocations --duplicates --clusters peer "
        f"--format {XDMOD} --starttime 1970-01-02T00:00:00 --endtime 2037-01-01T00:00:00",
        env={"TZ": "UTC"},
    )
    row = next(row for row in result.stdout.splitlines() if row.startswith(f"{job}|"))
    found = dict(zip(XDMOD.split(","), row.split("|", 25), strict=True))
    assert result.stderr == ""
    assert [found[key] for key in ("jobname", "exitcode", "state", "timelimit")] == [
        "a|b", "2:0", "FAILED", "UNLIMITED",
    ]  # fmt: skip


def test_each_attempt_of_a_requeued_job_has_its_own_steps(cluster):
    job = cluster.submit("--requeue", "--wrap", "touch up; exec sleep 600")
    cluster.wait_file("up")
    cluster.sh(f"scontrol requeue {job}")
    eventually(lambda: cluster.state(job) == "PENDING")
    assert history(cluster, "-j", job, "-o", "State") == [["PENDING"]]
    assert history(cluster, "-D", "-j", job, "-o", "State,ExitCode") == [
        ["REQUEUED", "0:0"], ["CANCELLED", "0:15"], ["PENDING", "0:0"],
    ]  # fmt: skip


def test_attempts_stay_in_order_when_the_clock_was_set_back():
    first = Job(1, Identity(7, 7, "ann", "ann"), JobSpec("x", "/"), True, Totals(1, 1, 1), 1000)
    second = replace(first, attempt=1, segment=1, submitted=400)
    query = Query(None, Mock(names_steps=False), [], True, None, (0, 0), [], [], frozenset(), [])
    assert [job.attempt for job, _ in query.runs(Jobs([first, second]))] == [0, 1]


def test_the_parts_of_a_resized_job_follow_one_another(cluster):
    job = cluster.submit("-N2", "--wrap", "sleep 600")
    eventually(lambda: history(cluster, "-X", "-j", job, "-o", "ElapsedRaw") != [["0"]])
    cluster.sh(f"scontrol update JobId={job} NumNodes=1")
    before, batch, after = history(cluster, "-j", job, "-o", "JobID,State,NNodes,Start,End")
    assert [before[1:3], batch[0], after[1:3]] == [["RESIZING", "2"], f"{job}.batch", ["RUNNING", "1"]]
    assert before[3] < before[4] == after[3]


def test_truncation_cuts_a_run_to_the_period(cluster):
    job = cluster.submit("--wrap", "sleep 600")
    eventually(lambda: int(history(cluster, "-X", "-j", job, "-o", "ElapsedRaw")[0][0]) >= 2)
    seconds = {"SLURM_TIME_FORMAT": "%s"}
    start = int(history(cluster, "-X", "-j", job, "-o", "Start", env=seconds)[0][0])
    period = "-S", f"uts{start + 1}", "-E", f"uts{start + 2}"
    cut = history(cluster, "-XT", *period, "-j", job, "-o", "Start,End,ElapsedRaw", env=seconds)
    assert cut == [[str(start + 1), str(start + 2), "1"]]


def test_usage_is_shown_while_a_step_runs_and_after(cluster):
    (cluster.cwd / "hungry.py").write_text(HUNGRY)
    job = cluster.submit("-N2", "-w", "n[1-2]", "--mem=500M", "--wrap", f"srun {sys.executable} hungry.py")
    fields = "--noconvert", "-o", "MaxRSS,MaxRSSNode,MaxRSSTask,NTasks"

    def live():
        row = cluster.sh("sstat", "-nP", "-j", f"{job}.0", *fields).split("|")
        return int(row[0] or 0) > 60 << 20 and row[1:]

    assert eventually(live) == ["n2", "1", "2"]
    (cluster.cwd / "release").touch()
    cluster.wait(job)
    ((peak, *place),) = history(cluster, "-j", f"{job}.0", *fields)
    assert 60 << 20 < int(peak) < 120 << 20
    assert place == ["n2", "1", "2"]
    (found,) = json.loads(cluster.sh(f"sacct --json -j {job}"))["jobs"]
    times = [run["time"]["total"] for run in (found, *found["steps"])]
    whole, batch, step = (time["seconds"] + time["microseconds"] / 1e6 for time in times)
    assert step >= 0.6
    assert whole == pytest.approx(batch + step, abs=1e-3)


def test_json_gives_true_exit_codes(cluster):
    jobs = [cluster.submit("--wrap", script) for script in ("exit 3", "kill -9 $$")]
    cluster.wait_empty()
    failed, killed = json.loads(cluster.sh("sacct", "--json", "-j", ",".join(map(str, jobs))))["jobs"]
    assert failed["exit_code"] == {"status": "ERROR", "return_code": 3}
    assert killed["exit_code"]["signal"]["signal_id"] == 9


def test_the_owner_gets_the_script_and_its_environment_back(cluster):
    job = cluster.submit("-H", cluster.script("echo kept"), env={"MARK": "yes"})
    assert cluster.sh(f"sacct -B -j {job}") == f"Batch Script for {job}\n{'-' * 80}\n#!/bin/bash\necho kept"
    assert "MARK=yes" in cluster.sh(f"sacct --env-vars -j {job}").splitlines()


@pytest.mark.root
def test_others_see_a_job_only_if_they_ask_and_never_its_secrets(cluster):
    job = cluster.submit("-J", "hers", "--wrap", "srun sleep 600 # secret", uid=ALICE, env={"KEY": "secret"})
    eventually(lambda: cluster.sh(f"squeue -h -s {job}.0"))

    def sees(uid, *arguments):
        return [str(job)] in history(cluster, "-X", "-o", "JobID", *arguments, uid=uid)

    assert [sees(0), sees(ALICE), sees(BOB), sees(BOB, "-a"), sees(BOB, "-j", job)] == [1, 1, 0, 1, 1]
    for command in ("sacct -B", "sacct --env-vars", "sstat -nP"):
        result = cluster.run(f"{command} -j {job}", uid=BOB)
        assert result.stdout == ""
        assert "denied" in result.stderr
