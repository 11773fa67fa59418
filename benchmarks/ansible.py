"""Installs three booted hosts, and then runs the playbook again."""

import tempfile
import time
from pathlib import Path

from benchmarks.run import Run, make
from benchmarks.table import BATCHYARD, Row
from tests.molecule.hosts import Hosts


def rows(scale: float) -> list[Row]:
    return [Row("install", "Install on three hosts", "s"), Row("rerun", "Rerun unchanged", "s")]


def run(run: Run) -> None:
    make("molecule-tools")
    with tempfile.TemporaryDirectory(prefix="batchyard-", dir="/var/tmp") as folder:
        hosts = Hosts(Path(folder), "site", shortcuts=False)
        try:
            hosts.boot(3)
            for key in "install", "rerun":
                began = time.monotonic()
                hosts.play("site")
                run.section.record(BATCHYARD, {key: time.monotonic() - began})
        finally:
            hosts.down()
