"""The two clusters under test, behind one interface."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness import Cluster, slurm_rig

_PRELUDE = r"""
set -euo pipefail
export LC_ALL=C
drained() { while [ -n "$(squeue -h -o %i)" ]; do sleep 0.1; done; }
has_lines() { local n=$1; shift
    for _ in {1..600}; do [ "$("$@" | wc -l)" -lt "$n" ] || return 0; sleep 0.2; done; false; }
timed() { local began=${EPOCHREALTIME/.}; "$@"; echo $((${EPOCHREALTIME/.} - began)); }
"""
_WEIGHTS = "PriorityType=priority/multifactor\nPriorityWeightAge=1000\nPriorityWeightFairshare=10000"


class WorkloadError(Exception):
    """Its work was not done as it should be, so its time means nothing."""


@dataclass(frozen=True)
class Side:
    ancestor: int
    """The pid above every daemon and job."""
    node_service: str
    """Part of a node daemon's command line."""
    central: tuple[str, ...]
    """Parts of the command lines of the daemons that are not on nodes."""
    prefix: Sequence[str | Path]
    """Goes before a command, to run it against this cluster."""
    folder: Path | None = None
    """Batchyard's."""

    def start(self, script: str, work: Path) -> "subprocess.Popen[str]":
        command = [*self.prefix, "bash", "-c", _PRELUDE + script]
        return subprocess.Popen(
            command, cwd=work, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )

    def run(self, script: str, work: Path) -> list[float]:
        return timings(self.start(script, work))


def timings(process: "subprocess.Popen[str]") -> list[float]:
    """The microseconds that a script prints, as seconds."""
    output, _ = process.communicate()
    if process.returncode:
        raise WorkloadError(f"a workload failed with exit code {process.returncode}")
    return [int(line) / 1e6 for line in output.split()]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="batchyard-bench-") as folder:
        yield Path(folder)


@contextmanager
def slurm(*, priorities: bool = False) -> Iterator[Side]:
    with slurm_rig(_WEIGHTS if priorities else "") as rig:
        yield Side(rig.pid, "slurmd -N", ("mariadbd", "slurmdbd", "slurmctld", "slurmscriptd"), rig.prefix)


@contextmanager
def batchyard(*, priorities: bool = False) -> Iterator[Side]:
    cluster = Cluster()
    try:
        cluster.up(**{"priority": {"weights": {"age": 1000, "fairShare": 10000}}} if priorities else {})
        central = ("batchyard.dispatcher", "batchyard.gateway")
        prefix = ("env", f"PATH={cluster.env['PATH']}")
        yield Side(cluster.pid("supervisor"), "batchyard.containers", central, prefix, cluster.dir)
    finally:
        cluster.close()


SIDES = {"slurm": slurm, "batchyard": batchyard}
