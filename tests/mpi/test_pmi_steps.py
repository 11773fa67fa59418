"""PMI through srun and the shepherds, with a shell script for a client."""

import pytest

# Each task reads its neighbour's value. Task 1 holds the barrier up while the file `hold` exists.
CLIENT = """
ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD answer; }
ask init pmi_version=1 pmi_subversion=1
for round in 1 2 3; do
    ask put kvsname=$PMI_JOBID key=$round-$PMI_RANK value=from$PMI_RANK
    touch put.$round.$PMI_RANK
    while [ -e hold ] && [ $PMI_RANK$round = 12 ]; do sleep 0.05; done
    ask barrier_in
    ask get kvsname=$PMI_JOBID key=$round-$(((PMI_RANK + 1) % PMI_SIZE))
    heard+=" ${answer##*=}"
done
ask finalize
echo $PMI_RANK$heard
"""


def expected(size):
    return [f"{rank}{f' from{(rank + 1) % size}' * 3}" for rank in range(size)]


@pytest.mark.parametrize("nodes", [1, 4])
def test_tasks_exchange_values(cluster, nodes):
    output = cluster.sh(f"srun --mpi=pmi2 -N{nodes} -n6 ./{cluster.script(CLIENT)}")
    assert sorted(output.splitlines()) == expected(6)


def test_a_barrier_outlasts_a_restart_of_every_daemon(make_cluster):
    cluster = make_cluster(nodes=2)
    (cluster.cwd / "hold").touch()
    srun = cluster.start(f"srun --mpi=pmi2 -N2 -n2 ./{cluster.script(CLIENT)}")
    cluster.wait_file("put.2.0")
    for daemon in "gateway", "n1", "dispatcher":
        cluster.kill(daemon)
    with cluster.absent("n1", "n2"):
        (cluster.cwd / "hold").unlink()
    output, errors = srun.communicate(timeout=90)
    assert (sorted(output.splitlines()), srun.returncode) == (expected(2), 0), errors


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_task_that_exits_before_a_barrier_ends_the_step(cluster, nodes):
    script = cluster.script("[ $PMI_RANK = 1 ] && exit 3", CLIENT)
    result = cluster.run(f"srun --mpi=pmi2 -N{nodes} -n2 ./{script}")
    assert result.returncode and "task 1 exited while other tasks wait for it" in result.stderr


def test_a_task_that_asks_without_reading_holds_up_nobody_else(cluster):
    flood = "[ $PMI_RANK = 1 ] && { timeout 1 yes cmd=get_maxes >&$PMI_FD; exit 0; }"
    script = cluster.script(flood, "echo cmd=get_universe_size >&$PMI_FD", "head -1 <&$PMI_FD")
    assert cluster.sh(f"srun --mpi=pmi2 -N1 -n2 ./{script}") == "cmd=universe_size rc=0 size=2"
