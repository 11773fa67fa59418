"""`batchyard demo`: real jobs on a throw-away cluster, through the same commands that users type."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from batchyard.cli.errors import LaunchError
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.launcher import Launcher

_MANIFEST = b"""
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata: {name: demo}
spec:
  nodeSets: [{name: node, replicas: 3, cpus: 4, memory: 4Gi}]
  partitions: [{name: main, nodeSets: [node]}]
"""
_COUNT_PRIMES = """#!/bin/bash
#SBATCH --job-name=primes --array=0-3 --cpus-per-task=2 --output=primes-%a.out
low=$((SLURM_ARRAY_TASK_ID * 50000)); high=$((low + 49999))
echo "$(seq $low $high | factor | grep -cx '[0-9]*: [0-9]*') primes in $low-$high, on $SLURMD_NODENAME"
"""
_ADD_UP = """#!/bin/bash
#SBATCH --job-name=total --output=total.out
while read -r count _; do ((total += count)); done < <(cat primes-*.out)
echo "$total primes below 200000"
"""
_SOLVE = """#!/bin/bash
#SBATCH --job-name=solve --nodes=3 --ntasks=6 --cpus-per-task=2 --mem=2G --time=30 --output=solve.out
#SBATCH --profile=task --acctg-freq=task=1
srun "$PYTHON" solve.py
"""
_SOLVER = """import os, time
cells = []
for part in range(28 if os.environ["SLURM_PROCID"] == "4" else 12):  # one task has too large a share
    cells.append(b"x" * (2 << 20))
    busy = time.process_time() + 0.04
    while time.process_time() < busy:
        pass
    with open(os.devnull, "wb") as checkpoint:
        checkpoint.write(cells[-1])
    time.sleep(0.18)
"""
_PAGES = ("demo-job.html", "demo-usage.html")


@dataclass(frozen=True)
class Line:
    text: str
    exit_code: int = 0


_SCENES = {
    "A cluster of three nodes": [Line("sinfo --Node --format='%8N %8T %5c %m'")],
    "An array that counts primes, and a job that waits to add them up": [
        Line("cat primes.sh"),
        Line("sbatch --hold primes.sh"),
        Line("sbatch --dependency=afterok:1 total.sh"),
        Line("squeue"),
        Line("scontrol release 1"),
    ],
    "One step across all three nodes": [
        Line("srun -Q -J hello -N3 --ntasks-per-node=2 --label printenv SLURMD_NODENAME | sort"),
    ],
    "A job that fails": [
        Line("sbatch --wait -J broken -o broken.out --wrap 'echo no input >&2; exit 3'", exit_code=3),
        Line("cat broken.out"),
    ],
    "The results": [
        Line('while [ "$(squeue -h)" ]; do sleep 0.1; done'),
        Line("cat primes-*.out total.out"),
        Line("sacct -X -o JobID,JobName,NodeList,AllocCPUS,State,ExitCode"),
    ],
    "Why a job was slow, and what to request next time": [
        Line("cat solve.sh"),
        Line("sbatch --wait --parsable solve.sh | tee id"),
        Line("seff $(cat id)"),
    ],
    "The job's page, and the cluster's usage": [
        Line(f"batchyard report job $(cat id) -o {_PAGES[0]}"),
        Line(f"batchyard report usage -o {_PAGES[1]}"),
    ],
}


def run_demo() -> int:
    console = Console(highlight=False, soft_wrap=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="batchyard-demo-") as scratch:
        work = Path(scratch)
        (work / "primes.sh").write_text(_COUNT_PRIMES)
        (work / "total.sh").write_text(_ADD_UP)
        (work / "solve.sh").write_text(_SOLVE)
        (work / "solve.py").write_text(_SOLVER)
        folder = ClusterFolder(work / "cluster")
        launcher = Launcher(folder)
        try:
            launcher.up(_MANIFEST, detach=False)
            for title, lines in _SCENES.items():
                console.print(title, style="bold cyan")
                for line in lines:
                    _perform(console, line, work, folder)
                console.print()
        finally:
            launcher.down()
        kept = os.getcwd() if os.access(".", os.W_OK) else tempfile.mkdtemp(prefix="batchyard-pages-")
        pages = [Path(shutil.copy(work / name, kept)) for name in _PAGES]
    console.print(f"The cluster was started, used and removed in {time.monotonic() - started:.1f} s.")
    console.print(
        "Open these in a browser:", *(f"  {page.as_uri()}" for page in pages), sep="\n", markup=False
    )
    console.print('For one that stays: batchyard up --detach && eval "$(batchyard env)"')
    return 0


def _perform(console: Console, line: Line, work: Path, folder: ClusterFolder) -> None:
    console.print(Text.assemble(("$ ", "green"), (line.text, "bold")))
    try:
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f'batchyard() {{ "$PYTHON" -Pm batchyard "$@"; }}\n{line.text}'],
            cwd=work,
            # Nothing else is passed on, since the user's SBATCH_* and SLURM_* are meant for another cluster.
            env={
                "PATH": os.pathsep.join([str(folder.commands), *os.get_exec_path()]),
                "PYTHON": sys.executable,
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=60,
        )
    except subprocess.TimeoutExpired as error:
        raise LaunchError(f"`{line.text}` did not end within {error.timeout:.0f} s") from None
    for printed in result.stdout.splitlines():
        text = Text(f"  {printed}".rstrip())
        text.highlight_words(["COMPLETED"], "green")
        text.highlight_words(["FAILED"], "red")
        console.print(text)
    if result.returncode != line.exit_code:
        raise LaunchError(f"`{line.text}` ended with exit code {result.returncode}")
    if line.exit_code:
        console.print(f"  (exit code {line.exit_code})", style="red")
