"""Failures, scaling and upgrades under running jobs."""

import itertools
import shutil
import tempfile
import time
from base64 import b64decode
from pathlib import Path

import pytest
from cryptography import x509

from tests.kubernetes import images
from tests.kubernetes.rig import HOST_ADDRESS, OPERATOR, Refused, node_set, until
from tests.postgres import Postgres

_numbers = itertools.count()


class Job:
    """Runs until it is told to finish, and notes each start."""

    def __init__(self, cluster, node):
        self.cluster, name = cluster, f"job{next(_numbers)}"
        self._notes, self._stop = cluster.home / f"alice/{name}", cluster.home / f"alice/{name}.stop"
        script = f"echo start >>{name}; until [ -e {name}.stop ]; do sleep 0.3; done"
        self.id = cluster.sh(f"sbatch --parsable -w {node} --wrap '{script}'", user="alice")
        until(self.starts)

    def starts(self):
        return self._notes.exists() and self._notes.read_text().count("start")

    def finish(self, starts=1):
        self._stop.touch()
        state = f"sacct -nXP -j {self.id} -o state"
        until(lambda: self.cluster.sh(state) not in ("RUNNING", "COMPLETING"))
        assert (self.cluster.sh(state), self.starts()) == ("COMPLETED", starts)


def set_nodes(lab, main):
    lab.change(nodeSets=[main, lab.spec["nodeSets"][1]])


def replaced(cluster, part, before):
    return until(lambda: cluster.uid(part) not in (before, None, False))


def test_jobs_outlive_the_dispatcher_the_operator_and_their_own_service(lab):
    job, node, dispatcher = Job(lab, "n1"), lab.uid("n1"), lab.uid("dispatcher-0")
    until(lambda: lab.status().get("jobs") == {"pending": 0, "running": 1})
    lab.signal("n1", "containers", "KILL")
    lab.namespace.delete("pods", "lab-dispatcher-0")
    lab.namespace.rig.sh(f"kubectl delete pod {OPERATOR}")
    replaced(lab, "dispatcher-0", dispatcher)
    lab.namespace.kubectl("wait --for=condition=Ready pod/lab-dispatcher-0 --timeout=150s")
    job.finish()
    assert lab.settled().uid("n1") == node
    assert "containers ended with status -9" in lab.namespace.kubectl("logs lab-n1")


def test_a_deleted_nodes_job_is_requeued_without_waiting_for_the_timeout(lab):
    job = Job(lab, "n2")
    lab.namespace.delete("pods", "lab-n2")
    until(lambda: job.starts() == 2)
    job.finish(starts=2)
    assert lab.sh(f"sacct -nXPD -j {job.id} -o state").split() == ["NODE_FAIL", "COMPLETED"]


def test_scaling_down_waits_for_the_dispatcher_and_then_for_the_job(lab):
    job, busy, idle = Job(lab, "n2"), lab.uid("n2"), lab.uid("n1")
    lab.signal("dispatcher-0", "dispatcher", "STOP")
    try:
        set_nodes(lab, node_set(replicas=0))
        until(lambda: lab.condition("Ready").get("reason") == "DispatcherUnreachable")
        assert (lab.uid("n1"), lab.uid("n2")) == (idle, busy)
    finally:
        lab.signal("dispatcher-0", "dispatcher", "CONT")
    until(lambda: not lab.pod("n1"))
    until(lambda: "n2: waiting for its jobs" in lab.condition("Progressing")["message"])
    assert lab.uid("n2") == busy
    job.finish()
    until(lambda: not lab.pod("n2") and not lab.namespace.get("secrets", "lab-node-n2-tls"))
    set_nodes(lab, node_set())
    lab.settled()


def test_a_template_change_takes_one_node_at_a_time_and_respects_a_persons_drain(lab):
    jobs, before = {node: Job(lab, node) for node in ("n1", "n2")}, {n: lab.uid(n) for n in ("n1", "n2")}
    set_nodes(lab, node_set(container={"env": [{"name": "COLOUR", "value": "blue"}]}))
    until(lambda: "n2: waiting for its turn" in lab.condition("Progressing").get("message", ""))
    assert lab.drains() == {"n1": "its pod is to be updated"}
    lab.sh("scontrol update nodename=n2 state=drain reason=fan")
    for job in jobs.values():
        job.finish()
    replaced(lab, "n1", before["n1"])
    until(lambda: "n2: left alone" in lab.condition("Progressing")["message"])
    assert lab.sh("srun -w n1 --export=NONE /bin/sh -lc 'echo $COLOUR'", user="alice") == "blue"
    assert (lab.drains(), lab.uid("n2")) == ({"n2": "fan"}, before["n2"])
    lab.sh("scontrol update nodename=n2 state=resume")
    replaced(lab, "n2", before["n2"])
    lab.settled()


def test_cordoning_a_host_drains_its_nodes_and_eviction_spares_their_jobs(lab):
    rig, job, before = lab.namespace.rig, Job(lab, "n1"), {n: lab.uid(n) for n in ("n1", "n2")}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "lab-n1"}}
    with pytest.raises(Refused, match="disruption budget"):
        rig.request("POST", lab.namespace.path("pods", "lab-n1/eviction"), eviction)
    rig.sh("kubectl cordon rig")
    try:
        replaced(lab, "n2", before["n2"])
        assert lab.drains()["n1"] == "its host is cordoned"
    finally:
        rig.sh("kubectl uncordon rig")
    until(lambda: not lab.drains())
    job.finish()
    assert lab.settled().uid("n1") == before["n1"]


def test_helm_upgrade_replaces_every_pod_but_no_certificate_and_no_job(lab):
    rig, job, busy, idle = lab.namespace.rig, Job(lab, "n1"), lab.uid("n1"), lab.uid("n2")

    def keys():
        return {secret["metadata"]["name"]: secret["data"] for secret in lab.namespace.list("secrets")}

    def pods():
        return [pod for pod in lab.namespace.list("pods") if pod["metadata"]["name"] != "ldap"]

    before, image = keys(), f"{images.IMAGE}-next"
    rig.sh(f"ctr images tag --force $IMAGE {image}")
    # It also narrows the operator's rights to this namespace.
    rig.install(f"--set image={image},watchNamespace={lab.namespace.name}")
    try:
        replaced(lab, "n2", idle)
        until(
            lambda: (
                lab.condition("Ready")["status"] == "True"
                and "n1: waiting for its jobs" in lab.condition("Progressing")["message"]
            )
        )
        assert lab.uid("n1") == busy
        job.finish()
        replaced(lab, "n1", busy)
        lab.settled()
        staying = [pod for pod in pods() if "deletionTimestamp" not in pod["metadata"]]
        assert {pod["spec"]["containers"][0]["image"] for pod in staying} == {image}
        assert keys() == before
        account = "system:serviceaccount:batchyard:batchyard-operator"
        assert rig.run(f"kubectl auth can-i list secrets --as {account}").stdout.strip() == "no"

        lab.namespace.delete("batchclusters", "lab")
        until(lambda: not pods())
        assert "deletionTimestamp" not in lab.namespace.get("persistentvolumeclaims", "lab-store")["metadata"]
        assert (lab.store / "store.db").exists()
    finally:
        rig.install("--set watchNamespace=")


@pytest.fixture
def postgres_url(rig):
    """A server in the rig's network."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        shutil.chown(folder, "postgres")
        Postgres(Path(folder)).run("initdb", "--auth=trust", "--no-sync", "--encoding=UTF8")
        Path(folder, "data/pg_hba.conf").write_text("host all all samenet trust\n")
        program = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        control = f"cd /; setpriv --reuid postgres --regid postgres --clear-groups {program} -D {folder}/data"
        rig.sh(f"{control} -l {folder}/log -o '-k {folder} -h {HOST_ADDRESS}' start")
        yield f"postgresql://postgres@{HOST_ADDRESS}/postgres"
        rig.sh(f"{control} -m immediate stop")


def test_a_standby_takes_over_and_a_recreated_namespace_has_the_history(rig, postgres_url):
    def start(namespace):
        namespace.create("secrets", {"metadata": {"name": "db"}, "stringData": {"uri": postgres_url}})
        settings = {"store": {"postgres": {"name": "db"}}, "certificateDays": 30 / 86400}
        return namespace.cluster(nodeSets=[node_set(replicas=1)], kubernetes=settings).create().settled()

    def is_active(number):
        return namespace.metrics(f"lab-dispatcher-{number}", 6820)["batchyard_dispatcher_active"]

    cluster = start(namespace := rig.namespace())
    first = namespace.get("secrets", "lab-node-n1-tls")["data"]
    job = Job(cluster, "n1")
    with pytest.raises(Refused, match="store cannot be changed"):
        cluster.change(kubernetes={"store": {"postgres": None}})
    active = 0 if is_active(0) else 1
    cluster.signal(f"dispatcher-{active}", "dispatcher", "STOP")
    until(lambda: is_active(1 - active))
    cluster.signal(f"dispatcher-{active}", "dispatcher", "CONT")

    # Links that are made after the first certificates have expired need the renewed ones.
    until(lambda: not _is_valid(first))
    assert namespace.get("secrets", "lab-node-n1-tls")["data"]["tls.key"] == first["tls.key"]
    cluster.signal(f"dispatcher-{1 - active}", "dispatcher", "TERM")
    job.finish()

    held = cluster.sh("sbatch --parsable --hold --wrap true", user="alice")
    namespace.remove()
    until(lambda: not rig.request("GET", f"/api/v1/namespaces/{namespace.name}"))
    cluster = start(namespace := rig.namespace(namespace.name))
    try:
        assert cluster.sh(f"sacct -nXP -j {job.id} -o state") == "COMPLETED"
        assert cluster.sh("squeue -h -o %i") == held
        assert cluster.sh("srun hostname") == "n1"
    finally:
        namespace.remove()


def _is_valid(secret):
    return (
        x509.load_pem_x509_certificate(b64decode(secret["tls.crt"])).not_valid_after_utc.timestamp()
        > time.time()
    )
