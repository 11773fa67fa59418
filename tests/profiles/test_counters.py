"""On stand-ins for /sys and /proc."""

import pytest

from batchyard.containers.sampling import counters
from batchyard.model.profile import Profiling, resolve


@pytest.fixture
def put(tmp_path):
    def write(folder, **files):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(f"{content}\n")

    return write


def test_a_node_without_counters_has_no_series(tmp_path):
    assert [find(tmp_path) for find in (counters.energy, counters.network, counters.filesystem)] == [None] * 3


def test_energy_adds_packages_and_memory_across_a_wrap(put, tmp_path):
    zones = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}
    for zone, name in zones.items():
        put(
            f"sys/class/powercap/intel-rapl:{zone}", name=name, energy_uj=9 * 10**6, max_energy_range_uj=10**7
        )
    read = counters.energy(tmp_path)
    for zone in zones:
        put(f"sys/class/powercap/intel-rapl:{zone}", energy_uj=2 * 10**6)
    assert read() == [6]


def test_a_cray_gives_the_whole_nodes_energy(put, tmp_path):
    put("sys/cray/pm_counters", energy="1000 J 1700000000 us")
    read = counters.energy(tmp_path)
    put("sys/cray/pm_counters", energy="1450 J 1700000001 us")
    assert read() == [450]


def test_traffic_is_counted_once_and_survives_a_reset(put, tmp_path):
    def counted(n):
        for name in ("eth0", "bond0", "ib0", "lo"):
            put(
                f"sys/class/net/{name}/statistics",
                rx_packets=n,
                tx_packets=2 * n,
                rx_bytes=3 * n,
                tx_bytes=4 * n,
            )
        fabric = dict.fromkeys(
            ("port_rcv_packets", "port_xmit_packets", "port_rcv_data", "port_xmit_data"), n
        )
        put("sys/class/infiniband/mlx5_0/ports/1/counters", **fabric)

    for name, kind in {"eth0": 1, "ib0": 32}.items():
        put(f"sys/class/net/{name}", type=kind, device="")
    put("sys/class/net/bond0", type=1)
    counted(100)
    read = counters.network(tmp_path)
    for n in (101, 5):
        counted(n)
        assert read() == [2, 3, 7, 8]


def test_file_systems_add_lustre_nfs_and_disks(put, tmp_path):
    def counted(n):
        lustre = f"snapshot_time 1.5 secs.usecs\nread_bytes {n} samples [bytes] 0 9 {10 * n}"
        put(
            "sys/kernel/debug/lustre/llite/scratch",
            stats=f"{lustre}\nwrite_bytes {n} samples [bytes] 0 9 {20 * n}",
        )
        nfs = f"device s:/ mounted on /home with fstype nfs4\n\tbytes:\t0 0 0 0 {100 * n} {200 * n} 0 0"
        put("proc/self", mountstats=f"{nfs}\n\t READ: {n} 0 0\n\tWRITE: {n} 0 0")
        for name in ("sda", "dm-0"):
            put(f"sys/block/{name}", stat=f"{n} 0 {2 * n} 0 {n} 0 {4 * n} 0 0 0 0")

    counted(7)
    put("sys/block/sda", device="")
    read = counters.filesystem(tmp_path)
    counted(8)
    assert read() == [3, 10 + 100 + 1024, 3, 20 + 200 + 2048]


def test_intervals_come_from_the_step_the_job_the_tasks_and_the_cluster():
    job = Profiling(("task", "gpu", "energy"), (("task", 5), ("energy", 0)))
    assert resolve((), 30, None, None) == {}
    assert resolve(("task",), 30, None, None) == {"task": 30}
    assert resolve(("network",), 30, job, None) == {"task": 5, "gpu": 5}
    assert resolve((), 30, job, Profiling(None, (("gpu", 1),))) == {"task": 5, "gpu": 1}
    assert resolve(("task",), 30, job, Profiling(())) == {}
