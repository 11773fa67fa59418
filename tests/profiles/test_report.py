import base64
import json
import re

import h5py
import numpy as np
import pytest
from msgspec.structs import replace

from batchyard.cli.profiling.assessment import of_files
from batchyard.profiles.digest import METRICS, Digest
from batchyard.profiles.facts import Facts
from batchyard.profiles.page import job_page
from batchyard.profiles.use import TaskUse, Use
from batchyard.profiles.verdict import Verdict
from tests.profiles.tools import RECORDED, generate, tables

FACTS = Facts(
    id=1, label="1", cluster="c", name="solve", user="u", group="g", state="COMPLETED", status=0,
    started=1, elapsed=600, time_limit=7200, nodes=("n1", "n2", "n3", "n4"), cpus=32,
    memory=4 * 16384, gpus=0, cpus_per_task=4, cpu_seconds=0, peak_memory=0, peak_node_memory=0,
)  # fmt: skip


def data_of(page):
    return json.JSONDecoder().raw_decode(page.partition("const data = ")[2])[0]


def test_a_slow_node_is_found_and_the_request_is_cut_to_the_use(tmp_path, monkeypatch):
    monkeypatch.setattr("batchyard.profiles.digest._MOST_TASK_LINES", 1)
    folder = generate(tmp_path, nodes=3, samples=600)
    for number, path in enumerate(sorted(folder.iterdir()), 1):
        with h5py.File(path, "a") as file:
            for table in file[f"n{number}/Tasks"].values():
                table["CPUTime"], table["RSS"] = (0.9 if number == 2 else 1.9), 1 << 20
            file[f"n{number}"].attrs["CPUs per Task"] = [4]
    found = of_files(list(map(str, folder.iterdir())), FACTS)
    assert [task.rank for task in found.digest.tasks] == ["0", "2", "3"]
    verdict = found.verdict
    findings = dict(verdict.findings())
    assert [straggler.task.rank for straggler in verdict.stragglers] == ["2", "3"]
    assert list(findings) == ["Stragglers", "Suspect nodes", "Idle CPUs", "Unused nodes", "Unused memory"]
    assert "n2" in findings["Suspect nodes"]
    assert "n4" in findings["Unused nodes"]
    assert verdict.cpu_share == pytest.approx((4 * 1.9 + 2 * 0.9) / 32)
    assert [option for option, _ in verdict.advice()] == [
        "--cpus-per-task=2",
        "--mem=2560M",
        "--time=00:15:00",
    ]


@pytest.mark.parametrize(
    ("state", "options"),
    [("TIMEOUT", ["--time=04:00:00"]), ("OUT_OF_MEMORY", ["--mem=32G"]), ("FAILED", []), ("RUNNING", [])],
)
def test_a_job_that_was_cut_short_is_never_told_to_ask_for_less(state, options):
    verdict = Verdict(replace(FACTS, state=state, peak_node_memory=10), None)
    assert [option for option, _ in verdict.advice()] == options


def test_the_charts_add_up_to_the_samples():
    found = of_files([str(RECORDED / "job_1.h5")])
    data = data_of(job_page(found.verdict, found.digest, "job"))
    recorded = tables(RECORDED / "job_1.h5")
    for key, column in ("cpu", "CPUTime"), ("write", "WriteMB"):
        total = sum(data["totals"][key]) * data["seconds"] / data["bins"]
        assert total == pytest.approx(sum(rows[column].sum() for rows in recorded.values()), rel=0.02)
    tasks = data["grids"]["tasks"]
    row, memory = tasks["names"].index("step 0 · task 4 · n2"), tasks["metrics"]["memory"]
    assert memory["tops"][row] == pytest.approx(127184 / 1024, rel=0.001)
    assert len(base64.b64decode(memory["levels"])) == len(recorded) * data["bins"]


def test_the_page_of_a_thousand_nodes_is_small_needs_no_network_and_shows_its_straggler():
    line = np.random.default_rng(1).random(120, np.float32)
    nodes = [f"node{number}" for number in range(1000)]
    digest = Digest(1, 600, 120, Use(600), {key: dict.fromkeys(nodes, line) for key in METRICS})
    for rank in range(4000):
        task = TaskUse("0", nodes[rank // 4], str(rank), 1, 0, 600, 100 if rank == 777 else 590, 1, 1, 1, 0)
        digest.use.tasks.append(task)
        digest.tasks[task] = dict.fromkeys(("cpu", "memory", "read", "write"), line)
    page = job_page(Verdict(replace(FACTS, name="</script>"), digest.use), digest, "job")
    assert len(page.encode()) < 5_000_000
    assert not re.search(r"https?://|src=|<h1>[^<]*</script>", page)
    grids = data_of(page)["grids"]
    assert len(grids["nodes"]["names"]) == 1000
    assert [grids["tasks"]["names"][row] for row in grids["tasks"]["marked"]] == [
        "step 0 · task 777 · node194"
    ]
