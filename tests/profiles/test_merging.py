import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from batchyard.hdf5 import journal, layout
from batchyard.profiles import forks
from batchyard.transport.framing import frame
from tests.harness import eventually
from tests.profiles.tools import (
    GENERATOR,
    RECORDED,
    listing,
    read_csv,
    recorded_files,
    same_tables,
    sh5util,
    tables,
)

SLURMS = RECORDED / "job_1.h5"


@pytest.fixture
def folder(tmp_path):
    return recorded_files(tmp_path / "profiles")


def merge(*arguments, job="1"):
    return sh5util("-j", job, "-p", "profiles", "-u", "root", *arguments)


def nodes_of(path):
    with h5py.File(path) as file:
        steps = file["Steps"]
        assert file.attrs["Number of Steps"] == [len(steps)]
        assert all(step.attrs["Number of Nodes"] == [len(step["Nodes"])] for step in steps.values())
        return {name: list(step["Nodes"]) for name, step in steps.items()}


def test_a_merge_is_slurms_and_removes_only_its_inputs(folder):
    for other in ("notes.txt", "11_0_n1.h5", "1_0_n1.h5.bak"):
        (folder / other).write_text("other")
    assert merge().code == 0
    assert same_tables("job_1.h5", SLURMS)
    assert nodes_of("job_1.h5") == {"0": ["n1", "n2", "n3"], "1": ["n1", "n2"], "batch": ["n1"]}
    with h5py.File("job_1.h5") as ours, h5py.File(SLURMS) as slurms:
        assert dict(ours["Steps/0/Nodes/n2"].attrs) == dict(slurms["Steps/0/Nodes/n2"].attrs)
    assert listing(folder) == ["11_0_n1.h5", "1_0_n1.h5.bak", "notes.txt"]


def test_saved_files_can_be_merged_again(folder):
    before = listing(folder)
    assert (merge("-S").code, listing(folder)) == (0, before)
    assert (merge().code, listing(folder)) == (0, [])
    assert same_tables("job_1.h5", SLURMS)


def test_a_step_is_merged_alone_and_late_files_are_added(folder):
    assert merge(job="1.1").code == 0
    assert nodes_of("job_1.h5") == {"1": ["n1", "n2"]}
    assert len(listing(folder)) == 4
    assert merge().code == 0
    assert same_tables("job_1.h5", SLURMS)
    assert len(nodes_of("job_1.h5")) == 3


def test_with_no_files_it_says_so_and_writes_nothing(folder, tmp_path):
    result = merge(job="2")
    assert (result.code, "No node-step files" in result.err, listing(tmp_path)) == (0, True, ["profiles"])


def test_the_mergers_file_is_a_source_that_stays(folder):
    merge("-o", folder / "job_1.h5", job="1.0")
    assert merge().code == 0
    assert same_tables("job_1.h5", SLURMS)
    assert listing(folder) == ["job_1.h5"]


def truncate(path):
    path.write_bytes(path.read_bytes()[:5000])


def flip_a_sample(path):
    with h5py.File(path) as file:
        offset = file["n2/Tasks/4"].id.get_chunk_info(0).byte_offset
    data = bytearray(path.read_bytes())
    data[offset + 100] ^= 1
    path.write_bytes(data)


def misname(path):
    shutil.copy(path.with_name("1_0_n3.h5"), path)


def empty(path):
    path.write_bytes(b"")


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


def link_a_table(path):
    with h5py.File(path, "a") as file:
        file["n2/Tasks/9"] = h5py.ExternalLink(str(SLURMS), "/Steps/0/Nodes/n1/Tasks/0")


def link_the_node(path):
    with h5py.File(path, "w") as file:
        file["n2"] = h5py.ExternalLink(str(SLURMS), "/Steps/0/Nodes/n2")


def store_outside(path):
    with h5py.File(path, "a") as file:
        file.create_dataset("n2/Tasks/9", (1,), GENERATOR.SAMPLE, external=[(str(SLURMS), 0, 80)])


def map_from_outside(path):
    mapping = h5py.VirtualLayout((14,), GENERATOR.SAMPLE)
    mapping[:] = h5py.VirtualSource(str(SLURMS), "/Steps/0/Nodes/n2/Tasks/4", (14,))
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("n2/Tasks/9", mapping)


def claim_endless_rows(path):
    with h5py.File(path, "a") as file:
        file["n2/Tasks/4"].resize((10**12,))


OUTSIDE = [link_a_table, link_the_node, store_outside, map_from_outside]


@pytest.mark.parametrize(
    "spoil", [truncate, flip_a_sample, misname, empty, make_a_pipe, claim_endless_rows, *OUTSIDE]
)
def test_a_bad_file_is_named_and_kept_while_the_rest_merges(folder, spoil):
    spoil(folder / "1_0_n2.h5")
    result = merge()
    assert (result.code, "1_0_n2.h5: damaged" in result.err) == (1, True), result.err
    assert listing(folder) == ["1_0_n2.h5"]
    assert nodes_of("job_1.h5") == {"0": ["n1", "n3"], "1": ["n1", "n2"], "batch": ["n1"]}


@pytest.mark.parametrize("spoil", [*OUTSIDE, flip_a_sample])
def test_extraction_reads_nothing_from_outside_its_file_or_damaged(folder, spoil):
    spoil(folder / "1_0_n2.h5")
    result = sh5util("-j1", "-E", "-i", folder / "1_0_n2.h5")
    assert (result.code, "1_0_n2.h5: damaged" in result.err) == (237, True), result.err
    assert not Path("extract_1.csv").exists()


def test_the_files_of_running_steps_are_left(folder):
    shutil.copy(RECORDED / "running/root/1_0_n1.h5", folder)
    program = "import h5py, sys; file = h5py.File(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", program, folder / "1_1_n2.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        result = merge()
    assert (result.code, result.err.count(": unfinished")) == (1, 2), result.err
    assert listing(folder) == ["1_0_n1.h5", "1_1_n2.h5"]


def test_other_samples_of_a_merged_step_replace_nothing(folder):
    merge("-S")
    with h5py.File(folder / "1_0_n2.h5", "a") as file:
        file["n2/Tasks/4"].resize((3,))
    result = merge()
    assert (result.code, listing(folder)) == (1, ["1_0_n2.h5"])
    assert same_tables("job_1.h5", SLURMS)


def test_an_output_that_is_something_else_is_not_overwritten(folder):
    Path("thesis.txt").write_text("years of work")
    assert merge("-o", "thesis.txt").code == 1
    assert (Path("thesis.txt").read_text(), len(listing(folder))) == ("years of work", 6)
    merge("-S")
    shutil.copy(folder / "1_0_n1.h5", folder / "2_5_n1.h5")
    assert "not the merged profile of job 2" in merge("-o", "job_1.h5", job="2").err


def test_nothing_is_removed_if_the_output_does_not_read_back(folder, tmp_path, monkeypatch):
    copy = layout.NodeStep.copy_into

    def lossy(self, step_group):
        copy(self, step_group)
        if self.node == "n3":
            step_group.unlink(b"Nodes/n3/Tasks/5")

    monkeypatch.setattr(layout.NodeStep, "copy_into", lossy)
    result = merge()
    assert (result.code, "does not read back" in result.err) == (1, True)
    assert (len(listing(folder)), listing(tmp_path)) == (6, ["profiles"])


def test_a_full_disk_loses_nothing(folder, tmp_path):
    line = f"ulimit -f 20; exec {sys.executable} -m batchyard sh5util -j 1 -p profiles -u root"
    result = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert (result.returncode, "File too large" in result.stderr) == (1, True), result.stderr
    assert (len(listing(folder)), listing(tmp_path)) == (6, ["profiles"])


def test_a_crash_in_a_child_costs_only_its_item():
    results = forks.in_children(lambda n: os._exit(1) if n in (2, 3) else n * 10, range(7), int)
    assert list(results) == [0, 10, None, None, 40, 50, 60]


def test_a_journal_is_left_until_it_is_abandoned_and_then_loses_no_total(folder):
    header = journal.Header(journal.VERSION, "n_4.x", 0, 1, 1, 1_800_000_000, 60)
    rows = [journal.row("task", 7, t, 0, t / 2, 1 << 20, 1 << 21, 0, t * 2**20, 0) for t in (1, 2, 2, 5)]
    path = folder / "1_2_n_4.x.samples"
    path.write_bytes(frame(header) + b"".join(rows) + bytes(journal.ROW.size) + rows[0][:30])
    assert (merge().code, listing(folder)) == (1, [path.name])
    os.utime(path, (0, 0))
    assert (merge().code, listing(folder)) == (0, [])
    table = tables("job_1.h5")["Steps/2/Nodes/n_4.x/Tasks/7"]
    assert table.dtype == GENERATOR.SAMPLE
    assert table[["ElapsedTime", "CPUTime", "CPUUtilization", "RSS", "ReadMB"]].tolist() == [
        (1, 0.5, 50, 1024, 1),
        (2, 0.5, 50, 1024, 1),
        (5, 1.5, 50, 1024, 3),
    ]


OLD_TASK = np.dtype(
    [("Date_Time", "S24")]
    + [(name, "<u8") for name in ("Time", "CPU_Frequency", "CPU_Time")]
    + [("CPU_Utilization", "<f8"), ("RSS", "<u8"), ("VM_Size", "<u8"), ("Pages", "<u8")]
    + [("Read_Megabytes", "<f8"), ("Write_Megabytes", "<f8")]
)


def write_old_file(folder, node, rank):
    with h5py.File(folder / f"1_0_{node}.h5", "w") as file:
        group = file.create_group(f"Node_{node}")
        GENERATOR.set_text(group, "Node Name", node)
        GENERATOR.set_text(group, "Start Time", "Wed Oct 01 00:00:00 2014")
        GENERATOR.set_integer(group, "Number of Tasks", 1)
        task = group.create_group(f"Tasks/Task_{rank}")
        GENERATOR.set_integer(task, "Task Id", rank)
        GENERATOR.set_integer(task, "CPUs per Task", 2)
        task["Totals/Energy/Energy Data"] = np.array([(rank + 40,)], [("Power", "<u8")])
        series = group.create_group(f"Time Series/Task_{rank}")
        GENERATOR.set_text(series, "Data Type", "Task")
        for n in (1, 2, 3):
            name, row = (
                f"Task_{rank}_{n:010}",
                (b"then", 1412121600 + 10 * n, 2000, n, 9.5, 100 * n + rank, 1, 0, 0, 1),
            )
            series[f"{name}/{name} Data"] = np.array([row], OLD_TASK)


def test_the_old_layout_merges_into_itself_and_extracts_as_todays(tmp_path):
    (folder := tmp_path / "profiles/root").mkdir(parents=True)
    for rank, node in enumerate(("a", "b")):
        write_old_file(folder, node, rank)
        result = merge()
        assert (result.code, listing(folder)) == (0, []), result.err
    with h5py.File("job_1.h5") as file:
        assert (file.attrs["Number of Steps"], file["Step_0"].attrs["Number of Nodes"]) == ([1], [2])
        assert dict(file["Step_0/Tasks/Task_1"].attrs) == {
            "Task Id": 1,
            "CPUs per Task": 2,
            "Node Name": b"b",
        }
        assert file["Step_0/Tasks/Task_1/Totals/Energy/Energy Data"]["Power"] == [41]
        assert list(file["Step_0/Nodes/b/Time Series/Task_1/Task_1 Data"]["RSS"]) == [101, 201, 301]
        totals = file["Step_0/Nodes/b/Totals/Task_1/Task_1 Data"][0]
        assert (totals["Min RSS"], totals["Ave RSS"], totals["Total CPU Time"]) == (101, 201, 6)
    assert sh5util("-j1", "-E").code == 0
    assert [(r["Node"], r["Series"], r["Max_RSS"], r["ElapsedTime"]) for r in read_csv("extract_1.csv")] == [
        ("a", "0", "300", "20"),
        ("b", "1", "301", "20"),
    ]
    assert "Value (601) occurred at Time=20" in sh5util("-j1", "-I", "-s", "Task", "-d", "RSS").out
    shutil.copy(RECORDED / "node-steps/root/1_1_n1.h5", folder)
    assert "layout" in merge().err


def test_the_merger_watches_a_slurm_sites_folder(folder, tmp_path):
    late = Path(shutil.move(folder / "1_1_n2.h5", tmp_path))
    shutil.copy(late, folder)
    truncate(folder / late.name)
    command = [
        sys.executable,
        "-m",
        "batchyard.profiles",
        "--slurm",
        "--settle",
        "0.1",
        "--dir",
        folder.parent,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as merger:
        try:
            eventually(lambda: listing(folder) == [late.name, "job_1.h5"])
            late.rename(folder / late.name)
            eventually(lambda: listing(folder) == ["job_1.h5"])
        finally:
            merger.terminate()
        assert "1_1_n2.h5: damaged" in merger.stderr.read()
    assert same_tables(folder / "job_1.h5", SLURMS)
    assert (folder / "job_1.h5").stat().st_mode & 0o777 == 0o600
