"""sinfo and `scontrol show` on unlike nodes. The layouts are those of Slurm 22.05."""

import json

import pytest

from batchyard.transport.requests import GetCluster
from tests.harness import Cluster, eventually


@pytest.fixture(scope="module")
def mixed():
    cluster = Cluster(
        nodeSets=[
            {"name": "small", "hosts": "n[1-2]", "cpus": 8, "memory": "16000Mi"},
            {"name": "large", "hosts": "n3", "cpus": 16, "memory": "32Gi", "gpus": 2},
        ],
        partitions=[
            {"name": "main", "nodeSets": ["small", "large"], "default": True, "defaultMemoryPerCpu": "100Mi"},
            {
                "name": "accelerators",
                "nodeSets": ["large"],
                "maxTime": "1-0",
                "defaultTime": 30,
                "maxNodes": 1,
            },
        ],
        timeouts={"message": 2},
    )
    try:
        cluster.up()
        cluster.wait_running(cluster.submit("--gres=gpu:1", "--wrap", "sleep 600"))
        yield cluster
    finally:
        cluster.close()


def rows(cluster, *command):
    """Waits out a node that a loaded machine made late."""
    eventually(lambda: not cluster.sh("sinfo -hN --dead"))
    return cluster.sh(*command).splitlines()


def test_partitions_keep_the_manifests_order_and_widen_their_column(mixed):
    assert rows(mixed, "sinfo") == [
        "PARTITION    AVAIL  TIMELIMIT  NODES  STATE NODELIST",
        "main*           up   infinite      1    mix n3",
        "main*           up   infinite      2   idle n[1-2]",
        "accelerators    up 1-00:00:00      1    mix n3",
    ]
    assert rows(mixed, "sinfo -h -S P -o '%R %s %L'") == ["accelerators 1 30:00", "main 1-infinite n/a"]


def test_a_node_in_two_partitions_counts_once_in_a_shared_row(mixed):
    assert rows(mixed, "sinfo -h -o '%C %D %N'") == ["1/31/0/32 3 n[1-3]"]
    assert rows(mixed, "sinfo -hN -o %N") == ["n1", "n2", "n3", "n3"]


def test_unlike_sizes_share_a_row_unless_exact(mixed):
    assert rows(mixed, "sinfo -h -o '%c %m %z'") == ["8+ 16000+ 8+:1:1"]
    assert rows(mixed, "sinfo -h -e -S -m -o '%m %N'") == ["32768 n3", "16000 n[1-2]"]


def test_gpus_appear_in_every_report(mixed):
    listed = rows(mixed, "sinfo -ahNO nodehost:100,gres:512,gresused:512,statelong")
    assert listed[2].split() == ["n3", "gpu:2", "gpu:1", "mixed"]
    assert mixed.sh("squeue -h -O 'tres-per-node: ,tres-alloc:'") == (
        "gres:gpu:1 cpu=1,mem=100M,node=1,billing=1,gres/gpu=1"
    )
    assert mixed.sh("sacct -nPX -o AllocTRES") == "billing=1,cpu=1,gres/gpu=1,mem=100M,node=1"
    assert "     Nodes=n3 CPU_IDs=0 Mem=100 GRES=gpu:1(IDX:0)" in rows(mixed, "scontrol -d show job")
    assert "   AllocTRES=cpu=1,mem=100M,gres/gpu=1" in rows(mixed, "scontrol show node n3")


def test_every_word_of_a_partition_has_a_key_and_a_value(mixed):
    partitions = [dict(w.split("=", 1) for w in row.split()) for row in rows(mixed, "scontrol show part -o")]
    assert all(all(partition.values()) for partition in partitions)
    assert [partitions[1][key] for key in ("Default", "MaxTime", "MaxNodes", "DefMemPerCPU", "TRES")] == [
        "NO", "1-00:00:00", "1", "2048", "cpu=16,mem=32G,node=1,billing=16,gres/gpu=2",
    ]  # fmt: skip
    document = json.loads(mixed.sh("scontrol --json show partition accelerators"))
    assert [(p["name"], p["max_time_limit"]) for p in document["partitions"]] == [("accelerators", 1440)]


def test_a_silent_node_is_starred(mixed):
    with mixed.paused("n2"):
        eventually(lambda: mixed.sh("sinfo -h -d -n n2 -p main -o '%t %N'") == "idle* n2")
        assert "State=IDLE+NOT_RESPONDING " in mixed.sh("scontrol show node n2")
        assert mixed.sh("sinfo -hN -r -n n2") == ""


def test_a_job_names_the_drained_node_that_it_waits_for(mixed):
    mixed.sh("scontrol update NodeName=n1 State=DRAIN Reason=fan")
    job = mixed.submit("-w", "n1", "--wrap", "true")
    try:
        assert mixed.sh(f"squeue -h -j {job} -o %r") == "ReqNodeNotAvail, UnavailableNodes:n1"
        assert mixed.sh("sinfo -h -R -n n1 -o '%E %U'") == mixed.sh('echo "fan $(id -un)($(id -u))"')
    finally:
        mixed.sh(f"scancel {job}; scontrol update NodeName=n1 State=RESUME")


def test_a_node_that_powers_down_is_marked_but_neither_down_nor_silent(make_cluster):
    cluster = make_cluster(
        nodeSets=[{"name": "n", "replicas": 2, "minReplicas": 1, "cpus": 1, "memory": "1Gi"}],
        power={"idleSeconds": 0, "suspendTimeout": 600},
        timeouts={"message": 2},
    )
    eventually(lambda: cluster.sh("sinfo -h -n n2 -o %t") == "idle%")
    with cluster.absent("n2"):
        eventually(lambda: not cluster.call(GetCluster()).nodes[1].responding)
        assert [cluster.sh(f"sinfo -h -n n2 -o %t {o}") for o in ("-t powering_down", "-d", "-R")] == [
            "idle%",
            "",
            "",
        ]
        assert "State=IDLE+POWERING_DOWN " in cluster.sh("scontrol show node n2")
