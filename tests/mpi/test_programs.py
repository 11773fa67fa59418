"""Compiled MPI programs, under srun and under both libraries' own mpirun."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.rig

OPEN_MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    for library in "mpich", "openmpi":
        source = Path(__file__).with_name("program.c")
        subprocess.run([f"mpicc.{library}", source, "-o", folder / library], check=True)
    return folder


def lines(output):
    return sorted(line for line in output.splitlines() if " sum " in line)


def expected(*neighbours):
    size = len(neighbours)
    return [f"{rank} of {size} sum {sum(range(size))} neighbours {n}" for rank, n in enumerate(neighbours)]


@pytest.mark.parametrize(
    ("layout", "neighbours"),
    [("-N1 -n3", (3, 3, 3)), ("-N2 -n3", (2, 2, 1)), ("-N2 -n3 -m cyclic", (2, 1, 2)), ("-N4", (1, 1, 1, 1))],
)
def test_mpich_runs_under_srun_and_knows_its_layout(cluster, programs, layout, neighbours):
    assert lines(cluster.sh(f"srun --mpi=pmi2 {layout} {programs}/mpich")) == expected(*neighbours)


def test_mpi_abort_ends_every_task(cluster, programs):
    result = cluster.run(f"srun --mpi=pmi2 -N2 -n3 {programs}/mpich abort")
    assert result.returncode == 137 and "task 1 called MPI_Abort with code 7" in result.stderr
    cluster.wait_empty()


def test_a_rank_that_dies_ends_the_step_under_kill_on_bad_exit(cluster, programs):
    result = cluster.run(f"srun --mpi=pmi2 -K -N2 -n3 {programs}/mpich die")
    assert result.returncode and "Killed" in result.stderr and not lines(result.stdout)


def test_mpi_init_outlasts_a_restart_of_every_daemon(make_cluster, programs):
    cluster = make_cluster(nodes=2)
    wait = "while [ $PMI_RANK = 2 ] && [ ! -e go ]; do sleep 0.05; done"
    script = cluster.script("touch began.$PMI_RANK", wait, f"exec {programs}/mpich")
    srun = cluster.start(f"srun --mpi=pmi2 -N2 -n3 ./{script}")
    for rank in range(3):
        cluster.wait_file(f"began.{rank}")
    with cluster.absent("gateway", "dispatcher", "n1", "n2"):
        (cluster.cwd / "go").touch()
    output, errors = srun.communicate(timeout=90)
    assert (lines(output), srun.returncode) == (expected(2, 2, 1), 0), errors


@pytest.mark.parametrize("library", ["mpich", "openmpi"])
@pytest.mark.parametrize(
    "allocate", ["salloc {size} {run}", "sbatch -W -o out {size} --wrap '{run}' && cat out"]
)
def test_mpirun_starts_its_ranks_on_the_allocations_nodes(cluster, programs, library, allocate):
    run = f"mpirun.{library} {programs}/{library}"
    output = cluster.sh(allocate.format(size="-N2 --ntasks-per-node=2", run=run), env=OPEN_MPI)
    assert lines(output) == expected(2, 2, 2, 2)
