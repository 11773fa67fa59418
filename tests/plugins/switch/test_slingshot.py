"""hpe_slingshot's nodes, against a stand-in for libcxi."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.harness import eventually
from tests.plugins.switch.builders import Site


class Nics:
    def __init__(self, folder):
        self.folder = folder
        self.library = str(folder / "libcxi.so")
        source = Path(__file__).with_name("libcxi_stand_in.c")
        flags = ["-shared", "-fPIC", "-Wall", "-Werror", f'-DSTATE="{folder}"']
        subprocess.run(["cc", *flags, "-o", self.library, source], check=True)

    def site(self, **options):
        return Site("hpe_slingshot", library=self.library, **options)

    def services(self):
        return {path.name: path.read_text() for path in self.folder.glob("cxi*")}

    def count(self):
        return len(list(self.folder.glob("cxi*")))


@pytest.fixture
def nics(tmp_path):
    return Nics(tmp_path)


def test_a_missing_library_fails_the_step_and_is_named(make_cluster):
    switch = {"plugin": "hpe_slingshot", "options": {"library": "/nowhere/libcxi.so"}}
    cluster = make_cluster(nodes=2, switch=switch)
    result = cluster.run("srun -N2 touch ran")
    assert result.returncode and not (cluster.cwd / "ran").exists()
    eventually(lambda: "/nowhere/libcxi.so" in result.stderr + cluster.sh("sinfo -h -R -o %E"), timeout=20)


@pytest.mark.rig
def test_a_step_gets_a_service_on_each_nic_for_its_user_and_vnis(nics):
    site = nics.site(jobVni=True, trafficClasses="bulk_data, BEST_EFFORT")
    job = site.job(1, uid=4321)
    assert site.environment(job, site.step(job, ["b", "c"])) == {
        "SLINGSHOT_VNIS": "1025,1024",
        "SLINGSHOT_DEVICES": "cxi0,cxi2",
        "SLINGSHOT_SVC_IDS": "2,4",
        "SLINGSHOT_TCS": "0x0c",
    }
    assert nics.services() == dict.fromkeys(["cxi0-2", "cxi2-4"], "uid 4321 classes 12 vnis 1025 1024")


@pytest.mark.rig
def test_cleaning_up_spares_another_node_of_the_host_and_other_steps(nics):
    site = nics.site()
    job = site.job(1)
    step = site.step(job, ["a1", "a2"])
    site.environment(job, site.step(job, ["a1", "a2"]))
    others = nics.services()
    first, second = (site.node(node).step(job, step) for node in step.nodes)
    first.set_up()
    second.set_up()
    first.clean_up()
    first.clean_up()
    assert nics.count() == 4
    site.node("a2").step(job, step).clean_up()  # as the service does for a dead shepherd
    assert nics.services() == others


@pytest.mark.rig
def test_a_full_nic_fails_the_step_and_leaves_no_service(nics):
    (nics.folder / "full").touch()
    site = nics.site()
    job = site.job(1)
    on_node = site.node("b").step(job, site.step(job, ["b", "c"]))
    with pytest.raises(OSError, match="create a service on cxi2: No space"):
        on_node.set_up()
    on_node.clean_up()
    assert nics.services() == {}


@pytest.mark.rig
def test_a_busy_service_is_tried_again_until_the_deadline(nics):
    site = nics.site(destroySeconds=0)
    job = site.job(1)
    step = site.step(job, ["b", "c"])
    site.environment(job, step)
    (nics.folder / "busy").touch()
    with pytest.raises(OSError, match=r"destroy service 2 on cxi0: .* busy"):
        site.node("b").step(job, step).clean_up()
    threading.Timer(0.1, (nics.folder / "busy").unlink).start()
    nics.site().node("b").step(job, step).clean_up()
    assert nics.services() == {}


@pytest.mark.rig
def test_another_users_stale_service_for_the_vni_is_destroyed_first(nics):
    (nics.folder / "cxi0-9").write_text("uid 7 classes 10 vnis 1024")
    (nics.folder / "cxi0-8").write_text("uid 7 classes 10 vnis 2000")
    site = nics.site()
    job = site.job(1)
    site.environment(job, site.step(job, ["b", "c"]))
    assert sorted(nics.services()) == ["cxi0-2", "cxi0-8", "cxi2-4"]


@pytest.mark.rig
def test_a_cluster_leaks_no_vni_or_service_through_cancellation_and_crashes(nics, make_cluster):
    options = {"library": nics.library, "vnis": "1024-1025"}
    cluster = make_cluster(nodes=2, switch={"plugin": "hpe_slingshot", "options": options})
    task = "echo $SLINGSHOT_VNIS $SLURM_JOB_ID $PPID; exec sleep 600"

    def start():
        return cluster.start("srun", "-N2", "sh", "-c", task)

    def report(srun):
        return [int(word) for word in srun.stdout.readline().split()]

    first_vni, first_job, _ = report(start())
    cluster.kill("dispatcher")
    second_vni, second_job, shepherd = report(start())
    assert (first_vni, second_vni) == (1024, 1025)
    eventually(lambda: nics.count() == 8)
    third = start()
    cluster.kill("n1")
    cluster.sh("scancel", first_job)
    vni, third_job, _ = report(third)
    assert vni == 1024
    os.kill(shepherd, signal.SIGKILL)
    cluster.run("scancel", second_job, third_job)
    cluster.wait_empty()
    assert nics.services() == {}
    cluster.run("scontrol", "update", "NodeName=n[1-2]", "State=RESUME")
    assert {report(start())[0] for _ in range(2)} == {1024, 1025}
