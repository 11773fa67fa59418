"""BatchJobs on real pods. They share one cluster, of two nodes with four CPUs each."""

from contextlib import contextmanager

import pytest

from tests.kubernetes.rig import OPERATOR, Refused, until

UNTIL_TOLD = "until [ -e $SLURM_JOB_NAME.go ]; do sleep 0.1; done"
POLICY = """
def check(job):
    if job.name == "forbidden":
        job.reject("not here")
    if job.name == "noted":
        job.comment = "seen"
        job.tell("welcome")
"""


class Jobs:
    def __init__(self, cluster):
        self.cluster, self.namespace = cluster, cluster.namespace
        self.home = cluster.home / "batchjob"

    def create(self, name, script=None, **spec):
        spec = {"cluster": self.cluster.name} | ({"script": script} if script else {}) | spec
        kind = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchJob"}
        self.namespace.create("batchjobs", kind | {"metadata": {"name": name}, "spec": spec})

    def change(self, name, **spec):
        self.namespace.patch("batchjobs", name, {"spec": spec})

    def status(self, name):
        """Empty until it is about the present generation."""
        body = self.namespace.get("batchjobs", name)
        status = body.get("status", {})
        return status if status.get("observedGeneration") == body["metadata"]["generation"] else {}

    def reaches(self, name, **wanted):
        last = {}

        def reached():
            last.clear()
            last.update(self.namespace.get("batchjobs", name).get("status", {}))
            return wanted.items() <= last.items()

        try:
            until(reached)
        except AssertionError:
            pytest.fail(f"{name} never had {wanted}: {last}")
        return last

    def end(self, name):
        return until(lambda: "completionTime" in (status := self.status(name)) and status)

    def accounted(self, name):
        """The state of each job that the cluster has ever had of this name."""
        return (
            self.cluster.sh(f"sacct -aXnP -S now-1days --name {name} -o state")
            .replace(" by 65000", "")
            .split()
        )

    def file(self, name):
        return until(lambda: (self.home / name).exists() and self.home / name)

    def let_end(self, name):
        (self.home / f"{name}.go").touch()


def true_conditions(status):
    return {each["type"] for each in status["conditions"] if each["status"] == "True"}


@contextmanager
def operator_killed(rig):
    rig.sh(
        f"kubectl scale deployment {OPERATOR} --replicas 0; kubectl delete pod {OPERATOR} --grace-period 1"
    )
    try:
        yield
    finally:
        rig.sh(f"kubectl scale deployment {OPERATOR} --replicas 1")


@pytest.fixture(scope="module")
def jobs(rig):
    """Its first job is applied before the cluster."""
    namespace = rig.namespace()
    made = Jobs(namespace.cluster("demo", submitPolicy={"source": POLICY}))
    made.create("early", command=["id", "-u"], outputTailLines=1)
    made.before_cluster = made.reaches("early", reason="ClusterNotFound")
    made.cluster.create().settled()
    yield made
    namespace.remove()


def test_a_job_applied_before_its_cluster_waits_and_then_runs_as_the_job_user(jobs):
    assert jobs.before_cluster["state"] == "WAITING" and not true_conditions(jobs.before_cluster)
    jobs.namespace.kubectl("wait --for=condition=Complete bj/early --timeout 150s")
    status = jobs.status("early")
    assert (status["outputTail"], status["exitCode"]) == ("65000\n", 0)
    assert status["outputPath"] == f"/home/batchjob/slurm-{status['jobId']}.out"
    header, row = jobs.namespace.kubectl("get bj early").splitlines()
    assert header.split() == ["NAME", "JOB", "STATE", "REASON", "NODES", "EXIT", "AGE"]
    assert row.split()[:5] == ["early", str(status["jobId"]), "COMPLETED", status["nodes"], "0"]


def test_the_examples_run(jobs):
    jobs.namespace.kubectl("apply --filename examples/kubernetes/jobs")
    assert sorted(jobs.end("hello")["outputTail"].splitlines()) == ["hello from n1", "hello from n2"]
    assert jobs.end("report")["outputTail"].count("COMPLETED") == 4


def test_directives_count_and_the_spec_overrides_them(jobs):
    script = """#!/bin/bash
#SBATCH --nodes 2 --ntasks 2 --mem-per-cpu 5M --output both.out --export ALL,A=script,B=script
echo dropped; srun printenv SLURMD_NODENAME | sort | xargs; echo $A $B $SLURM_MEM_PER_NODE "$1" $HOME; exit 3
"""
    overrides = {"resources": {"tasks": 4, "memory": "64Mi"}, "env": [{"name": "B", "value": "$spec"}]}
    jobs.create("both", script, args=["two words"], outputTailLines=2, **overrides)
    status = jobs.end("both")
    assert status["outputTail"].endswith(" n2\nscript $spec 64 two words /home/batchjob\n")
    assert (status["outputTail"].count(" n"), status["outputTail"][:3]) == (3, "n1 ")
    assert (status["state"], status["exitCode"], status["nodes"]) == ("FAILED", 3, "n[1-2]")
    assert true_conditions(status) == {"Accepted", "Failed"}
    assert status["outputPath"] == "/home/batchjob/both.out"


def test_an_array_is_counted_and_shows_its_worst_task(jobs):
    jobs.create(
        "tasks", "echo $SLURM_ARRAY_TASK_ID; [ $SLURM_ARRAY_TASK_ID != 4 ]", array="0-9", outputTailLines=1
    )
    status = jobs.end("tasks")
    counts = {"total": 10, "pending": 0, "running": 0, "succeeded": 9, "failed": 1, "shownTask": 4}
    assert (status["array"], status["outputTail"], status["exitCode"]) == (counts, "4\n", 1)


def test_dependencies_may_be_applied_in_any_order(jobs):
    jobs.create("on-success", "true", dependsOn=[{"name": "first"}])
    jobs.create("on-failure", "[ -e first.go ]", dependsOn=[{"name": "first", "condition": "afternotok"}])
    jobs.reaches("on-success", state="WAITING", reason="DependencyNotFound")
    jobs.create("first", f"{UNTIL_TOLD}; exit 1")
    jobs.reaches("on-failure", state="PENDING", reason="Dependency")
    jobs.let_end("first")
    assert (jobs.end("on-failure")["state"], jobs.end("on-success")["state"]) == ("COMPLETED", "CANCELLED")
    jobs.create("too-late", "true", dependsOn=[{"name": "first"}])
    jobs.create(
        "later", "true", dependsOn=[{"name": "on-failure"}, {"name": "first", "condition": "afterany"}]
    )
    assert jobs.end("too-late")["reason"] == "DependencyNeverSatisfied"
    assert jobs.end("later")["state"] == "COMPLETED"


def test_a_job_is_held_released_shrunk_and_deleted_after_its_time_to_live(jobs):
    jobs.create("steered", f"#SBATCH --hold -N2\n{UNTIL_TOLD}")
    jobs.reaches("steered", state="PENDING", reason="JobHeldUser")
    jobs.change("steered", hold=False)
    jobs.reaches("steered", state="RUNNING", nodes="n[1-2]")
    jobs.change("steered", shrinkTo=1, ttlSecondsAfterFinished=1)
    jobs.reaches("steered", state="RUNNING", nodes="n1", observedGeneration=3)
    with pytest.raises(Refused, match="cannot grow"):
        jobs.change("steered", shrinkTo=2)
    jobs.change("steered", signal={"name": "NOPE"})
    status = jobs.reaches("steered", signal={"serial": 1, "delivered": False}, observedGeneration=4)
    assert status["conditions"][-1]["message"] == "signal: there is no signal NOPE"
    jobs.let_end("steered")
    until(lambda: jobs.namespace.get("batchjobs", "steered") is None)
    assert jobs.accounted("steered") == ["RESIZING", "COMPLETED"]


def test_the_api_server_refuses_what_it_can_tell_is_wrong(jobs):
    for spec, problem in (
        ({}, "either script or command"),
        ({"script": "true", "command": ["true"]}, "either script or command"),
        ({"script": "true", "dependsOn": [{"name": "bad"}]}, "depend on itself"),
        ({"script": "true", "resources": {"memory": "4"}}, "spec.resources.memory"),
        ({"script": "true", "env": [{"name": "A=B"}]}, "spec.env"),
    ):
        with pytest.raises(Refused, match=problem):
            jobs.create("bad", **spec)
    for change in {"command": ["false"]}, {"cluster": "other"}, {"partition": "main"}:
        with pytest.raises(Refused, match="can be changed"):
            jobs.change("early", **change)


def test_each_rejected_job_says_why_and_spoils_no_other(jobs):
    token = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    bad = {
        "invalid partition specified: nope": {"script": "#SBATCH -p nope\ntrue"},
        "--bogus": {"script": "#SBATCH --bogus\ntrue"},
        "no file to read": {"script": f"#SBATCH --export-file={token}\nenv"},
        "--uid": {"script": "#SBATCH --uid=0\nid"},
        "negative nice": {"script": "true", "options": ["--nice=-5"]},
        "only options of sbatch": {"script": "true", "options": ["other.sh"]},
        "DOS line breaks": {"script": "#SBATCH -N1\r\ntrue\r\n"},
        "byte order mark": {"script": "\ufeff#!/bin/sh\n#SBATCH -N1\ntrue"},
        "--time": {"script": "true", "timeLimit": "soon"},
    }
    # They are submitted in one request, once the job that they all wait for exists.
    together = {"dependsOn": [{"name": "gate", "condition": "afterany"}]}
    for index, spec in enumerate(bad.values()):
        jobs.create(f"good-{index}", "true", **together)
        jobs.create(f"bad-{index}", **spec, **together)
    jobs.create("gate", "true")
    for index, problem in enumerate(bad):
        status = jobs.end(f"bad-{index}")
        assert (status["state"], true_conditions(status)) == ("REJECTED", {"Failed"})
        assert problem in status["message"]
        assert jobs.end(f"good-{index}")["state"] == "COMPLETED"
    until(lambda: "specified: nope" in jobs.namespace.kubectl("events --for batchjob/bad-0"))


def test_the_sites_policy_holds_and_the_trail_shows_what_the_operator_did(jobs):
    jobs.create("forbidden", "true")
    jobs.create("noted", "true", hold=True)
    jobs.reaches("forbidden", state="REJECTED", reason="PolicyRejected", message="not here")
    job = jobs.reaches("noted", reason="JobHeldUser")["jobId"]
    assert jobs.cluster.sh(f"squeue -h -j {job} -o %k") == "seen"
    until(lambda: "welcome" in [event["message"] for event in jobs.namespace.list("events")])
    jobs.namespace.delete("batchjobs", "noted")
    until(lambda: "operator  cancel" in jobs.cluster.sh(f"batchyard audit --job {job}"))


def test_a_job_runs_in_a_reservation_and_shows_that_it_is_suspended(jobs):
    booking = "ReservationName=class StartTime=now Duration=10 Nodes=n2 Users=batchjob Flags=IGNORE_JOBS"
    jobs.cluster.sh(f"scontrol create reservation {booking}")
    jobs.create("paused", UNTIL_TOLD, reservation="class")
    job = jobs.reaches("paused", state="RUNNING", nodes="n2")["jobId"]
    jobs.cluster.sh(f"scontrol suspend {job}")
    assert "completionTime" not in jobs.reaches("paused", state="SUSPENDED")
    jobs.let_end("paused")
    jobs.cluster.sh(f"scontrol resume {job}")
    assert jobs.end("paused")["state"] == "COMPLETED"
    jobs.cluster.sh("scontrol delete ReservationName=class")


def test_deleting_cancels(jobs):
    jobs.create("doomed", UNTIL_TOLD)
    jobs.reaches("doomed", state="RUNNING")
    jobs.namespace.delete("batchjobs", "doomed")
    until(lambda: jobs.accounted("doomed") == ["CANCELLED"])
    jobs.create("doomed", "true")
    assert jobs.end("doomed")["state"] == "COMPLETED"


def test_one_object_is_one_job_and_one_signal_whenever_the_operator_dies(jobs, rig):
    jobs.create("listener", f"trap 'echo got >>signals' USR1; touch trapped; {UNTIL_TOLD}")
    for name in "orphan", "unseen-end":
        jobs.create(name, f"{UNTIL_TOLD}; echo bye", outputTailLines=1)
        jobs.reaches(name, state="RUNNING")
    jobs.create("once", "true")
    once = jobs.end("once")
    jobs.file("trapped")
    jobs.change("listener", signal={"name": "USR1"})
    listener = jobs.reaches("listener", signal={"serial": 1, "delivered": True})
    signals = jobs.file("signals")
    settled = {
        job["metadata"]["name"]: job
        for job in jobs.namespace.list("batchjobs")
        if "completionTime" in job["status"]
    }

    with operator_killed(rig):
        # As if it had died between acting and noting that.
        for name in "once", "listener":
            jobs.namespace.patch("batchjobs", f"{name}/status", {"status": None})
        jobs.namespace.delete("batchjobs", "orphan")
        jobs.let_end("unseen-end")
        jobs.create("meanwhile", "true")
        # The next operator must go by the last valid spec.
        jobs.cluster.change(submitPolicy={"source": "def check("})
        until(lambda: jobs.accounted("unseen-end") == ["COMPLETED"])

    assert jobs.end("meanwhile")["state"] == "COMPLETED"
    assert "not valid Python" in until(lambda: jobs.cluster.condition("Accepted"))["message"]
    jobs.cluster.change(submitPolicy={"source": POLICY})
    assert jobs.end("unseen-end")["outputTail"] == "bye\n"
    assert (jobs.end("once")["jobId"], jobs.accounted("once")) == (once["jobId"], ["COMPLETED"])
    until(lambda: jobs.accounted("orphan") == ["CANCELLED"])
    jobs.reaches("listener", jobId=listener["jobId"], signal=listener["signal"], state="RUNNING")
    assert signals.read_text() == "got\n"
    jobs.change("listener", signal={"serial": 2})
    until(lambda: signals.read_text() == "got\ngot\n")
    jobs.let_end("listener")
    jobs.end("listener")
    del settled["once"]
    now = {job["metadata"]["name"]: job for job in jobs.namespace.list("batchjobs")}
    assert {name: now[name] for name in settled} == settled


def test_a_job_says_when_its_cluster_is_deleted_or_recreated_and_never_runs_again(jobs, rig):
    jobs.create("kept", "true", hold=True)
    queued = jobs.reaches("kept", reason="JobHeldUser")
    jobs.namespace.kubectl("delete batchcluster demo")
    jobs.reaches("kept", state="UNKNOWN", reason="ClusterDeleted")
    jobs.create("next", "true")

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    rig.add_volume(claimRef={"namespace": jobs.namespace.name, "name": "empty"})
    jobs.namespace.create("persistentvolumeclaims", {"metadata": {"name": "empty"}, "spec": claim})
    jobs.cluster.spec["kubernetes"]["store"] = {"claimName": "empty"}
    jobs.cluster.create()
    status = jobs.end("kept")
    assert (status["state"], status["reason"], status["jobId"]) == (
        "LOST",
        "ClusterRecreated",
        queued["jobId"],
    )
    assert jobs.reaches("next", jobId=1)["clusterUid"] != queued["clusterUid"]
    assert jobs.cluster.sh("squeue -h -t all -o %j") == "next"
