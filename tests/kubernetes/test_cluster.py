"""A cluster at work."""

import os
import time
from contextlib import suppress
from functools import partial

from tests import directory
from tests.kubernetes import logins
from tests.kubernetes.rig import Refused, node_set, until


def as_alice(lab, line):
    return lab.sh(line, "login", "alice")


def test_a_job_from_the_login_pod_spans_nodes_that_find_each_other(lab):
    task = "echo $(id -un) $(hostname) $(getent hosts $(scontrol show hostnames) | cut -d\\  -f1)"
    (lab.home / "alice/job.sh").write_text(f"#!/bin/bash\n#SBATCH -N2 -o job.out\nsrun bash -c '{task}'\n")
    as_alice(lab, "sbatch --wait job.sh")
    addresses = " ".join(lab.pod(node)["status"]["podIP"] for node in ("n1", "n2"))
    lines = sorted((lab.home / "alice/job.out").read_text().splitlines())
    assert lines == [f"alice n1 {addresses}", f"alice n2 {addresses}"]


def test_switches_follow_the_hosts_labels(lab):
    lab.change(topology={"nodeLabels": ["example.org/rack"]})
    try:
        for rack in "r1", "r2":
            lab.namespace.rig.sh(f"kubectl label --overwrite node rig example.org/rack={rack}")
            leaf = f"SwitchName={rack} Level=0 LinkSpeed=1 Nodes=n[1-2]"
            until(lambda leaf=leaf: leaf in lab.sh("scontrol show topology 2>&1"))
        assert as_alice(lab, "srun -Q -w n2 printenv SLURM_TOPOLOGY_ADDR") == "cluster.r2.n2"
    finally:
        lab.change(topology=None)
    lab.settled()


def test_an_mpi_job_wakes_nodes_in_a_stock_image_and_they_sleep_again(lab):
    assert not lab.pod("s1")
    script = "id -un; echo $PYTHONHOME; srun --export=ALL --mpi=pmi2 mpi-program"
    options = "--parsable -p stock -N2 --ntasks-per-node=2 --export=NONE -o mpi.out"
    job, output = as_alice(lab, f"sbatch {options} --wrap '{script}'"), lab.home / "alice/mpi.out"
    until(lambda: output.exists() and output.read_text().count("\n") >= 6)
    as_alice(lab, f"scancel {job} || :")  # over TCP, MPICH 4.0 can deadlock by itself in MPI_Finalize
    user, home, *ranks = output.read_text().splitlines()[:6]
    assert (user, home) == ("alice", "/opt/stock")
    assert sorted(ranks) == [f"{rank} of 4 sum 6 neighbours 2" for rank in range(4)]
    until(lambda: not lab.pod("s1") and not lab.pod("s2"))
    until(lambda: not lab.drains())


def test_a_failing_health_check_drains_a_pod_until_it_passes(lab):
    (lab.home / "check").write_text("#!/bin/sh\n! cat /tmp/sick\n")
    (lab.home / "check").chmod(0o755)
    lab.sh("echo no GPU >/tmp/sick", "n2")
    lab.change(healthCheck={"program": "/home/check", "intervalSeconds": 1})
    until(lambda: lab.drains() == {"n2": "no GPU"})
    lab.sh("rm /tmp/sick", "n2")
    until(lambda: not lab.drains())
    lab.change(healthCheck=None)


def test_a_job_with_an_image_is_refused_where_pods_cannot_run_one(lab):
    assert "apptainer is not installed" in as_alice(lab, "! srun --container-image=ubuntu true 2>&1")


def test_jobs_can_read_no_key_and_no_token(lab):
    search = "find /run /var/run /etc -readable '(' -name '*.key' -o -name token ')' 2>/dev/null || :"
    assert "tls.key" in lab.sh(search, "n1")
    assert "token" not in lab.sh(search, "n1")
    assert as_alice(lab, f"srun {search}; {search}") == ""


def test_a_job_past_its_memory_is_killed_and_its_pod_is_not(lab):
    hog = "python3 -c 'import time; held = bytes(range(256)) * (9 << 19); time.sleep(100)'"
    job = as_alice(lab, f'sbatch --parsable -w n1 --mem=0 --wrap "{hog}"')
    until(lambda: lab.sh(f"sacct -nXP -j {job} -o state") == "OUT_OF_MEMORY")
    pod = lab.pod("n1")
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1638Mi"
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_profile_is_merged_into_the_shared_home(lab):
    job = as_alice(lab, "sbatch --parsable --wait --profile=task --acctg-freq=task=1 --wrap 'sleep 1'")
    merged = lab.home / f".profiles/alice/job_{job}.h5"
    until(merged.exists)
    assert merged.stat().st_uid == 1001


def test_a_job_is_reported_as_usage(lab):
    as_alice(lab, "srun sleep 2")
    assert "alice" in as_alice(lab, "sreport -t seconds user top start=now-1hour end=tomorrow")


def test_every_daemon_serves_metrics_and_is_ready(lab):
    def is_ready(pod, port):
        with suppress(Refused):
            return lab.namespace.get("pods", f"{pod}:{port}/proxy/readyz")

    def has_rolled_up(pod, port):
        return lab.namespace.metrics(pod, port)["batchyard_rollup_last_success_seconds"]

    asked = set()
    for service in lab.namespace.list("services"):
        selector = ",".join(map("=".join, service["spec"]["selector"].items()))
        pod = lab.namespace.list("pods", selector)[0]["metadata"]["name"]
        for port in service["spec"]["ports"]:
            if port["name"] not in ("requests", "ssh"):
                until(partial(is_ready, pod, port["port"]))
                assert any(name.startswith("batchyard_") for name in lab.namespace.metrics(pod, port["port"]))
                asked.add(port["name"])
            if port["name"] == "rollup":
                until(partial(has_rolled_up, pod, port["port"]))
    assert asked == {"dispatcher", "gateway", "containers", "rollup", "profiles"}
    ready = f'batchyard_operator_cluster_ready{{cluster="{lab.namespace.name}/lab"}}'
    assert lab.namespace.rig.operator_metrics()[ready] == 1


def test_a_declared_key_logs_in_and_a_new_pod_has_the_same_host_key(lab):
    ssh = logins.Client(lab)
    first = until(lambda: ssh("alice", "sinfo >/dev/null && hostname").partition("lab-login-")[2])
    assert "Permission denied" in ssh("root", "true")
    lab.namespace.delete("pods", f"lab-login-{first}")
    until(lambda: not lab.pod(f"login-{first}"))
    until(lambda: ssh("alice", "hostname").partition("lab-login-")[2] not in ("", first))


def test_a_directory_user_logs_in_and_her_job_has_her_groups(lab):
    ssh = logins.Client(lab)
    (lab.home / "project").mkdir()
    (lab.home / "project").chmod(0o770)
    os.chown(lab.home / "project", 0, directory.PROJECT_GID)
    until(lambda: ssh("carol", "id") == directory.ID)
    assert ssh("carol", "pwd", by="password") == "/home/carol"
    assert "Permission denied" in ssh("alice", "true", by="password")
    # The stock image has no SSSD.
    assert ssh("carol", "srun -Q -p stock --export=NONE /bin/bash -c 'id >../project/note'") == ""
    assert (lab.home / "project/note").read_text().strip() == directory.ID.replace("project", "gid6001")
    assert "Permission denied" in ssh("alice", "srun touch ../project/other")
    assert lab.sh("sacct -nXP -u carol -o user") == "carol"


def test_ssh_to_a_node_needs_a_job_there_and_ends_with_it(lab):
    ssh = logins.Client(lab)
    assert "you have no running job on this node" in ssh("carol", "ssh n1 true")
    job = ssh("carol", "sbatch --parsable -w n1 --wrap 'touch up; exec sleep 600'")
    until((lab.home / "carol/up").exists)
    script = "setsid sleep 6001 &>/dev/null & echo $SLURM_JOB_ID $!"
    inside, left = ssh("carol", f"echo '{script}' | ssh -T n1 bash -l").split()
    assert inside == job
    assert "no running job" in ssh("alice", "ssh n1 true")
    assert f"{job}.extern" in lab.sh(f"squeue -hs -j{job} -o%i")
    lab.sh(f"test -e /proc/{left}", "n1")
    lab.sh(f"scancel {job}")
    until(lambda: not lab.sh(f"squeue -h -j{job}"))
    lab.sh(f"! grep -s sleep /proc/{left}/cmdline", "n1")
    until(lambda: not lab.pod("s1") and not lab.drains())  # which the last test woke


def test_partitions_and_users_change_without_a_restart(lab):
    pods = {pod["metadata"]["uid"] for pod in lab.namespace.list("pods")}
    lab.change(
        partitions=[*lab.spec["partitions"], {"name": "short", "nodeSets": ["n"], "maxTime": 5}],
        kubernetes={
            "users": [{"name": "alice", "uid": 1001}, {"name": "bob", "uid": 1002}],
            "groups": [{"name": "crew", "gid": 2000, "members": ["bob"]}],
        },
    )
    lab.settled()
    until(lambda: all(lab.sh("id -un 1002 || :", pod) == "bob" for pod in ("login", "n1")))
    assert lab.sh("srun -p short -w n1 id -Gn", "login", "bob") == "bob crew"
    assert {pod["metadata"]["uid"] for pod in lab.namespace.list("pods")} == pods


def test_rejected_input_shows_in_the_status_and_costs_no_pod(lab):
    before, (main, stock) = lab.uid("n1"), lab.spec["nodeSets"]
    for broken, reason, words in (
        (main | {"memory": "lots"}, "InvalidSpec", "spec.nodeSets[0].memory"),
        (node_set(container={"volumeMount": []}), "RefusedByKubernetes", "unknown field"),
        (node_set(container={"securityContext": {"privileged": True}}), "RefusedByKubernetes", "PodSecurity"),
    ):
        lab.change(nodeSets=[broken, stock])
        accepted = until(lambda: lab.condition("Accepted"))
        assert (accepted["status"], accepted["reason"]) == ("False", reason)
        assert words in accepted["message"]
    assert not lab.drains()
    lab.change(nodeSets=[main, stock])
    assert lab.settled().uid("n1") == before
    warnings = {event["reason"] for event in lab.namespace.list("events") if event["type"] == "Warning"}
    assert {"InvalidSpec", "RefusedByKubernetes"} <= warnings


def test_drift_is_repaired_and_an_idle_cluster_costs_no_writes(lab):
    space = lab.namespace
    authority = space.get("secrets", "lab-authority")["data"]
    space.delete("secrets", "lab-authority")
    space.delete("networkpolicies", "lab-members")
    space.patch("services", "lab-login", {"spec": {"selector": {"batchyard.dev/role": "other"}}})
    assert until(lambda: space.get("secrets", "lab-authority"))["data"] == authority
    until(lambda: space.get("networkpolicies", "lab-members"))
    until(lambda: space.get("services", "lab-login")["spec"]["selector"]["batchyard.dev/role"] == "login")

    def quiet():
        before = space.rig.api_writes()
        time.sleep(3)  # three passes
        return space.rig.api_writes() == before

    until(quiet)
    assert lab.status()["nodes"] == {
        "total": 4,
        "wanted": 2,
        "ready": 2,
        "updated": 2,
        "busy": 0,
        "drained": 0,
    }
