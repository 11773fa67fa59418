"""srun and salloc while their nodes boot or run the prolog."""

import signal

from batchyard.transport.requests import GetCluster
from tests.harness import eventually


def elastic(nodes, awake):
    return [{"name": "n", "replicas": nodes, "minReplicas": awake, "cpus": 4, "memory": "1Gi"}]


def read_until(stream, text):
    assert any(text in line for line in stream)


def test_each_way_out_of_the_wait_for_a_boot_has_its_message(make_cluster):
    power = {"idleSeconds": 0, "suspendTimeout": 1}
    cluster = make_cluster(nodeSets=elastic(2, 1), power=power, timeouts={"node": 8, "message": 2})
    eventually(lambda: cluster.call(GetCluster()).nodes[1].power == "suspending")
    with cluster.absent("n2"):
        eventually(lambda: cluster.call(GetCluster()).nodes[1].power == "asleep")
        served, revoked, interrupted = commands = [
            cluster.start(command, "-wn2", "-J", name, "echo", "ran")
            for command, name in (("srun", "served"), ("salloc", "revoked"), ("salloc", "interrupted"))
        ]
        for command in commands:
            read_until(command.stderr, "Waiting for resource configuration")
        cluster.sh("scancel -n revoked")
        interrupted.send_signal(signal.SIGINT)
        assert (revoked.wait(), interrupted.wait()) == (1, 1)
        assert "has been revoked" in revoked.stderr.read()
        assert "Job aborted due to signal" in interrupted.stderr.read()
    assert (served.stdout.read(), served.wait()) == ("ran\n", 0)
    assert served.stderr.read() == "srun: Nodes n2 are ready for job\n"


def test_with_power_saving_the_wait_for_nodes_is_bounded(make_cluster):
    power = {"suspendTimeout": 0.1, "resumeTimeout": 0.1}
    cluster = make_cluster(nodeSets=elastic(1, 1), power=power, up=False)
    prolog = cluster.script(f"until [ -e {cluster.cwd}/go ]; do sleep 0.05; done")
    cluster.up(containers={"prolog": f"{cluster.cwd}/{prolog}"})
    result = cluster.run("srun", "touch", "ran")
    assert result.returncode == 1
    assert "Something is wrong with the boot of the nodes" in result.stderr
    (cluster.cwd / "go").touch()
    cluster.wait_empty()
    assert not (cluster.cwd / "ran").exists()


def test_a_prolog_adds_nothing_to_sruns_standard_error(make_cluster):
    cluster = make_cluster(nodes=1, containers={"prolog": "/bin/true"})
    result = cluster.run("srun", "printenv", "SLURM_LAUNCH_NODE_IPADDR")
    assert (result.stdout, result.stderr) == ("127.0.0.1\n", "")
