import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from batchyard.hdf5 import objects
from batchyard.profiles import extract, items
from tests.profiles.tools import RECORDED, generate, listing, read_csv, sh5util, tables

MERGED = RECORDED / "job_1.h5"
EXPECTED = RECORDED / "expected"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("totals.csv", "-j 1 -E -l Node:Totals -s Tasks"),
        ("series.csv", "-j 1 -E -l Node:TimeSeries -s Tasks"),
        ("totals-step1.csv", "-j 1.1 -E -l Node:Totals -s Tasks"),
        ("series-n1.csv", "-j 1 -E -l Node:TimeSeries -s Tasks -N n1"),
        ("item-rss-n2.csv", "-j 1 -I -s Tasks -d RSS -N n2"),
        ("item-rss-n2.csv", "--jobs=1 --series=task --data=rss --node=n2"),
    ],
)
@pytest.mark.parametrize("tiny_blocks", [False, True])
def test_extracts_are_slurms_byte_for_byte(name, arguments, tiny_blocks, monkeypatch):
    if tiny_blocks:
        monkeypatch.setattr(objects, "_BLOCK_BYTES", 240)
        monkeypatch.setattr(extract, "_BATCH_ROWS", 7)
        monkeypatch.setattr(extract, "_BATCH_TOTALS", 2)
        monkeypatch.setattr(items, "_BLOCK_CELLS", 4)
    result = sh5util(*arguments.split(), "-i", MERGED)
    assert result.code == 0, result.err
    assert Path("extract_1.csv").read_bytes() == (EXPECTED / name).read_bytes()
    assert result.out == ((EXPECTED / "item-rss-n2.stdout").read_text() if "item" in name else "")


def test_the_list_is_slurms():
    assert sh5util("-j1", "-L", "-s", "Tasks", "-i", MERGED).out == (EXPECTED / "list.txt").read_text()


def test_step_0_does_not_include_the_batch_step():
    sh5util("-j", "1.0", "-E", "-i", MERGED)
    slurms = (EXPECTED / "totals-step0.csv").read_text().splitlines()
    assert Path("extract_1.csv").read_text().splitlines() == [x for x in slurms if not x.startswith("batch")]


def test_one_task_can_be_chosen():
    sh5util("-j", "1.0,1.1", "-E", "-s", "Task_2", "-i", MERGED)
    chosen = [(row["Step"], row["Node"], row["Series"]) for row in read_csv("extract_1.csv")]
    assert chosen == [("0", "n1", "2"), ("1", "n2", "2")]


@pytest.mark.parametrize("column", ["RSS", "CPUUtilization", "WriteMB"])
def test_items_are_right_for_many_tasks_of_different_lengths(column, monkeypatch):
    monkeypatch.setattr(items, "_BLOCK_CELLS", 30)
    result = sh5util("-j", "1.0", "-I", "-d", column, "-i", MERGED)
    own = {name: rows[column] for name, rows in tables(MERGED).items() if name.startswith("Steps/0/")}
    header, *lines = csv.reader(Path("extract_1.csv").read_text().splitlines())
    assert header[9:] == ["n1", "n1", "n1", "n1", "n2", "n3"]
    assert len(lines) == max(map(len, own.values()))
    sums = []
    for number, line in enumerate(lines):
        present = {name: values[number] for name, values in own.items() if number < len(values)}
        values = list(present.values())
        sums.append(sum(values))
        assert [float(cell) for cell in line[9:] if cell] == pytest.approx(values, abs=1e-6)
        figures = [min(values), max(values), sum(values), np.mean(values), len(values)]
        assert [float(line[place]) for place in (3, 5, 6, 7, 8)] == pytest.approx(figures, abs=1e-6)
        for place, pick in (2, min), (4, max):
            *_, node, _, rank = pick(present, key=present.get).split("/")
            assert line[place] == f"{rank} {node}"
    assert float(result.out.partition("(")[2].partition(")")[0]) == pytest.approx(max(sums))


@pytest.mark.parametrize("mode", ["-E", "-E -l Node:TimeSeries", "-I -d RSS"])
def test_parquet_holds_what_csv_does(mode):
    for output in ("out.csv", "out.parquet"):
        assert sh5util("-j1", *mode.split(), "-i", MERGED, "-o", output).code == 0
    text = pl.read_parquet("out.parquet").write_csv(include_header=False, float_precision=6)
    assert text == Path("out.csv").read_text().partition("\n")[2]


def test_ranks_come_in_text_order_and_unmerged_files_can_be_read(tmp_path):
    generate(tmp_path, nodes=1, tasks=11, samples=2)
    assert sh5util("-j1", "-E", "-p", tmp_path, "-u", "root").code == 0
    assert [row["Series"] for row in read_csv("extract_1.csv")][:4] == ["0", "1", "10", "2"]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("-j 1 -E -s Energy", 237, "no samples of Energy; the series: Tasks"),
        ("-j 1 -E -N n9", 237, "no samples from the node n9"),
        ("-j 1.7 -E", 237, "has no step 7; its steps: 0, 1, batch"),
        ("-j 1 -I -d Watts", 237, "has no item Watts"),
        ("-j 1 -E -o nowhere/x.csv", 237, "nowhere/x.csv"),
        ("-j 1 -E -l Totals", 1, "Node:Totals and Node:TimeSeries"),
        ("-j 1 -I", 1, "--data"),
        ("-j x -E", 1, "'x' is not JOB"),
        ("-E", 1, "JobID"),
        ("-j 1 --bogus", 1, "--bogus"),
    ],
)
def test_a_failed_extraction_names_its_cause_and_keeps_the_old_output(arguments, code, cause, tmp_path):
    Path("extract_1.csv").write_text("earlier")
    result = sh5util(*arguments.split(), "-i", MERGED)
    assert (result.code, cause in result.err) == (code, True), result.err
    assert listing(tmp_path) == ["extract_1.csv"]
    assert Path("extract_1.csv").read_text() == "earlier"
