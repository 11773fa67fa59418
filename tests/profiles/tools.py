"""What the profile tests share."""

import contextlib
import csv
import io
import runpy
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from batchyard.cli.profiling import commands
from batchyard.cli.profiling.cluster import ClusterView
from tests.harness import REPOSITORY

RECORDED = Path(__file__).with_name("recorded")
GENERATOR = SimpleNamespace(**runpy.run_path(str(REPOSITORY / "tests/rigs/profile-files")))


def sh5util(*arguments):
    """In this process, which spares importing h5py and Polars for each call."""
    output, errors = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGPIPE, signal.SIGTERM)}
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            code = commands.run("sh5util", list(map(str, arguments)), ClusterView.in_folder("/nonexistent"))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return SimpleNamespace(code=code, out=output.buffer.getvalue().decode(), err=errors.getvalue())


def recorded_files(folder):
    """A copy of the recorded node-step files, as the user `root`'s in `folder`."""
    return Path(shutil.copytree(RECORDED / "node-steps/root", folder / "root"))


def generate(folder, nodes=2, steps=1, tasks=2, samples=30):
    options = SimpleNamespace(job=1, seed=1, tasks=tasks, samples=samples)
    (folder / "root").mkdir(parents=True, exist_ok=True)
    for step in range(steps):
        for index in range(nodes):
            GENERATOR.write_node_step(folder / "root", options, step, index)
    return folder / "root"


def tables(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]} if hasattr(item, "dtype") else {}))
    return found


def same_tables(one, other):
    one, other = tables(one), tables(other)
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def listing(folder):
    return sorted(path.name for path in folder.iterdir())
