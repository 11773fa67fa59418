"""The default plugin on real clusters."""

import os
import signal
import sys

from tests.harness import eventually
from tests.plugins.switch.builders import port_numbers

# As torch.distributed does: rank 0 listens, and the others connect. No step ends until all three have met.
RENDEZVOUS = """
import glob, os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
step = os.environ["SLURM_STEP_ID"]
if os.environ["SLURM_PROCID"] == "0":
    server = socket.create_server(address)
    heard = [server.accept()[0].makefile().read() for _ in range(int(os.environ["SLURM_NTASKS"]) - 1)]
    print(heard == [step, step], address[1])
    open(f"met.{step}", "w").close()
    while len(glob.glob("met.*")) < 3:
        time.sleep(0.05)
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.05)
    peer.sendall(step.encode())
"""


def test_concurrent_steps_meet_on_their_own_ports(cluster):
    (cluster.cwd / "meet.py").write_text(RENDEZVOUS)
    script = cluster.script(*[f"srun --overlap -N3 -n3 {sys.executable} -S meet.py &"] * 3, "wait")
    job = cluster.submit("-N3", script)
    assert cluster.wait(job) == "COMPLETED"
    lines = cluster.output(job).splitlines()
    assert len(set(lines)) == 3 and all(line.startswith("True 2") for line in lines), lines


def test_a_nested_step_gets_its_own_port_but_the_users_is_kept(cluster):
    nested = "echo $MASTER_PORT; srun --overlap printenv MASTER_PORT"
    assert len(set(cluster.sh("srun", "sh", "-c", nested).split())) == 2
    assert cluster.sh("srun", "sh", "-c", nested, env={"MASTER_PORT": "1234"}).split() == ["1234"] * 2


def test_resv_ports_sets_the_count_and_too_many_are_refused(cluster):
    first, second = cluster.sh("srun -N2 --resv-ports=5 printenv SLURM_STEP_RESV_PORTS").split()
    assert first == second and len(port_numbers(first)) == 5
    refused = cluster.run("srun --resv-ports=60000 true")
    assert refused.returncode == 1 and "60000 ports are needed" in refused.stderr


def test_no_port_is_given_twice_or_leaked_through_cancellation_crashes_and_node_loss(make_cluster):
    switch = {"options": {"ports": "29380-29381", "portsPerStep": 1}}
    cluster = make_cluster(nodes=3, switch=switch, timeouts={"node": 4, "message": 2, "killWait": 1})

    def start(node):
        task = "echo $SLURM_STEP_RESV_PORTS $SLURM_JOB_ID; exec sleep 600"
        return cluster.start("srun", "-w", node, "sh", "-c", task)

    def report(srun):
        return srun.stdout.readline().split()

    first_port, first_job = report(start("n1"))
    cluster.kill("dispatcher")
    second_port, _ = report(second := start("n2"))
    assert first_port != second_port

    third = start("n3")
    eventually(lambda: len(cluster.sh("squeue -h -tR").splitlines()) == 3)
    assert len(cluster.sh("squeue -h -s").splitlines()) == 2
    cluster.sh("scancel", first_job)
    assert report(third)[0] == first_port

    fourth = start("n1")
    os.kill(second.pid, signal.SIGKILL)
    assert report(fourth)[0] == second_port

    with cluster.paused("n3"):
        assert report(start("n2"))[0] == first_port


def test_bad_options_stop_the_start_and_a_restart_may_change_the_plugin(make_cluster):
    cluster = make_cluster(nodes=1, up=False)
    refused = cluster.try_apply(switch={"options": {"ports": "1-2"}})
    assert refused.returncode and "'1-2' is not a range of ports" in refused.stderr
    assert cluster.up().sh("srun printenv MASTER_PORT").isdigit()
    cluster.down()
    assert cluster.up(switch={"plugin": "none"}).run("srun printenv MASTER_PORT").stdout == ""
