"""nvidia_imex's nodes, against a stand-in for the driver's line in /proc/devices."""

import multiprocessing
import os

import pytest

from tests.harness import ALICE, eventually
from tests.plugins.switch.builders import Site

# Linux keeps the major number 60 for local use, so the device nodes lead to no driver.
DEVICES = "Character devices:\n  1 mem\n 61 nvidia-caps\n 60 nvidia-caps-imex-channels\n\nBlock devices:\n"


def test_a_node_without_the_driver_fails_only_jobs_with_gpus(tmp_path):
    (tmp_path / "devices").write_text("Character devices:\n  1 mem\n")
    site = Site("nvidia_imex", deviceList=str(tmp_path / "devices"), folder=str(tmp_path / "channels"))
    job = site.job(1)
    assert site.environment(job, site.step(job, ["b"])) == {}
    job = site.job(2, gpus=(0,))
    with pytest.raises(OSError, match="does not list nvidia-caps-imex-channels"):
        site.environment(job, site.step(job, ["b"]))


@pytest.mark.root
def test_a_shepherd_is_back_among_the_hosts_mounts_after_a_step(tmp_path):
    (tmp_path / "devices").write_text(DEVICES)
    site = Site("nvidia_imex", deviceList=str(tmp_path / "devices"), folder=str(tmp_path / "channels"))
    job = site.job(1)
    on_node = site.node("b").step(job, site.step(job, ["b"]))

    def view():
        return os.readlink("/proc/self/ns/mnt"), os.getcwd(), os.listdir(tmp_path / "channels")

    def shepherd():
        before = os.readlink("/proc/self/ns/mnt"), os.getcwd(), []
        on_node.set_up()
        assert view()[2] == ["channel1"]
        on_node.clean_up()
        assert view() == before

    process = multiprocessing.get_context("fork").Process(target=shepherd)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.root
def test_each_job_sees_only_its_own_channel_through_exhaustion_and_crashes(make_cluster):
    cluster = make_cluster(up=False, nodes=2)
    (cluster.root / "devices").write_text(DEVICES)
    folder = cluster.root / "channels"
    options = {"channelCount": 3, "folder": str(folder), "deviceList": str(cluster.root / "devices")}
    cluster.up(switch={"plugin": "nvidia_imex", "options": options})
    look = f"stat -c '%n %F %t:%T %u %a' {folder}/*"
    script = cluster.script(look, f'srun sh -c "{look}"', "touch $SLURM_JOB_ID.looked", "exec sleep 600")

    def check(job, channel):
        cluster.wait_file(f"{job}.looked")
        line = f"{folder}/channel{channel} character special file 3c:{channel} {ALICE} 600"
        assert cluster.output(job).splitlines() == [line] * 3

    first = cluster.submit("-N2", script, uid=ALICE)
    check(first, 1)
    cluster.kill("dispatcher")
    second, third = (cluster.submit("-N2", script, uid=ALICE) for _ in range(2))
    check(second, 2)
    assert cluster.state(third) == "PENDING"
    assert list(folder.iterdir()) == []
    cluster.kill("n1")
    cluster.sh("scancel", first)
    check(third, 1)
    cluster.sh("scancel", second, third)
    eventually(lambda: not cluster.sh("squeue -h"))
    assert list(folder.iterdir()) == []
