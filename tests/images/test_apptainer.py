"""Jobs in images, with the real Apptainer."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from batchyard import Client
from tests.harness import ALICE, REPOSITORY, eventually, running_cluster
from tests.images.building import APPTAINER, make_folder, tool

pytestmark = pytest.mark.images


@pytest.fixture(scope="module")
def site():
    options = {"program": str(APPTAINER)}
    with running_cluster(nodes=2, gpus=2, images={"options": options}, timeouts={"killWait": 20}) as cluster:
        yield cluster


@pytest.fixture
def cluster(site):
    yield site
    site.reset()


@pytest.fixture(scope="module")
def images(site):
    folder, sif = make_folder(site.root / "folder"), site.root / "image.sif"
    tool("apptainer", "-s", "build", sif, folder)
    return SimpleNamespace(folder=folder, sif=sif)


def test_a_two_node_mpi_job_runs_from_an_image(cluster):
    program = cluster.root / "ring"
    subprocess.run(["mpicc.mpich", REPOSITORY / "tests/mpi/program.c", "-o", program], check=True)
    folder = make_folder(cluster.root / "mpi", program)
    shutil.move(program, folder / "bin/ring")
    tool("apptainer", "-s", "build", "--mksquashfs-args=-noD -noF", cluster.cwd / "mpi.sif", folder)
    output = cluster.sh("srun --mpi=pmi2 -N2 -n3 --container-image=mpi.sif ring", uid=ALICE)
    assert sorted(output.splitlines()) == [f"{r} of 3 sum 3 neighbours {n}" for r, n in enumerate((2, 2, 1))]


def test_a_task_keeps_its_user_groups_container_and_environment(cluster, images):
    (cluster.cwd / "project").mkdir()
    shutil.chown(cluster.cwd / "project", 0, 61500)
    (cluster.cwd / "project").chmod(0o070)
    script = cluster.script(
        'cat /etc/image; id -u; touch project/made "$TMPDIR/made"; echo "$ODD $SLURM_PROCID $1"; cat',
        '[ "$(cat /proc/self/cgroup)" = "$(cat "$TMPDIR/outside")" ] && exit 7',
    )
    prolog = cluster.script('cat /proc/self/cgroup >"$TMPDIR/outside"', name="prolog")
    odd = '$(touch evaluated) `touch evaluated` "\\'
    words = ("srun", f"--container-image={images.folder}", f"--task-prolog={prolog}", f"./{script}", odd)
    result = cluster.run(*words, uid=ALICE, extra_groups=[61500], env={"ODD": odd}, input="typed\n")
    assert (result.stdout, result.returncode) == (f"inside\n{ALICE}\n{odd} 0 {odd}\ntyped\n", 7), (
        result.stderr
    )
    assert (cluster.cwd / "project/made").stat().st_uid == ALICE
    assert not (cluster.cwd / "evaluated").exists()


def test_a_script_in_an_image_starts_steps_there_or_on_the_host(cluster, images):
    script = cluster.script(
        f"#SBATCH -N2 --container-image={images.sif}",
        "cat /etc/image",
        "srun cat /etc/image",
        "srun -N1 --container-mounts=.:/data:ro ls /data/job.sh",
        "srun -N1 --container-image=none sh -c 'test -e /etc/image || squeue -h -o %T'",
    )
    job = cluster.submit(script, uid=ALICE)
    assert cluster.wait(job) == "COMPLETED", cluster.output(job)
    assert cluster.output(job).split() == ["inside"] * 3 + ["/data/job.sh", "RUNNING"]
    assert f"ContainerImage={images.sif}" in cluster.sh(f"scontrol show job {job}").split()


def test_salloc_and_the_python_api_take_an_image(cluster, images):
    assert cluster.sh(f"salloc -Q --container-image={images.folder} srun cat /etc/image") == "inside"
    client = Client(cluster.dir)
    mounts = [f"{cluster.cwd}:/a", f"{cluster.cwd}:/b"]
    job = client.submit(
        "cat /etc/image >/a/x; cat /b/x", image=images.folder, mounts=mounts, workdir=cluster.cwd
    )
    assert (cluster.wait(job), cluster.output(job)) == ("COMPLETED", "inside\n")


def test_names_stay_names_and_mounts_are_as_asked(cluster, images):
    odd = '-x $(touch evaluated) "ro'
    (cluster.cwd / odd).mkdir()
    (cluster.cwd / f"{odd}.sif").symlink_to(images.sif)
    result = cluster.run(
        *("srun", f"--container-image={odd}.sif", f"--container-mounts=./{odd}:/{odd},./{odd}:/fixed:ro"),
        *(f"--container-workdir=/{odd}", "--container-env=PATH", "sh", "-c"),
        'touch made; ls /fixed; touch /fixed/more || echo "$PATH"',
        env={"PATH": f"{cluster.env['PATH']}:/bin:/kept"},
    )
    made, path = result.stdout.splitlines()
    assert made == "made" and "/kept" in path and "Read-only" in result.stderr
    assert not (cluster.cwd / "evaluated").exists()


def test_each_signal_arrives_once_and_the_image_outlasts_them(cluster, images):
    script = cluster.script(
        "trap 'echo usr1' USR1; trap 'sleep 0.5; cat /etc/image; exit 3' TERM",
        "touch began; while :; do sleep 0.05; done 2>/dev/null",
    )
    job = cluster.submit(f"--container-image={images.sif}", script)
    cluster.wait_file("began")
    for count, scope in enumerate(("--batch", "--full"), 1):
        cluster.sh("scancel", scope, "-sUSR1", job)
        eventually(lambda: cluster.output(job).count("usr1") >= count)  # noqa: B023
    cluster.sh("scancel", job)
    assert cluster.wait(job) == "CANCELLED"
    assert cluster.output(job).count("usr1") == 2 and cluster.output(job).endswith("inside\n")
    killed = cluster.run(f"srun --container-image={images.folder} sh -c 'kill -SEGV $$'")
    assert killed.returncode == 139 and "Segmentation fault" in killed.stderr


def test_only_a_task_with_gpus_gets_the_drivers_tools(cluster, images):
    """The driver is a stand-in: a script named nvidia-smi."""
    cluster.script("echo $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH", name="nvidia-smi")
    line = f"PATH=$PWD:$PATH srun --container-image={images.folder}"
    assert cluster.sh(f"{line} --gres=gpu:2 nvidia-smi").startswith("0,1 /.singularity.d/libs")
    assert "not found" in cluster.run(f"{line} nvidia-smi").stderr


def _docker_archive(folder, path):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.add(folder, ".")
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]}
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    settings = {"Env": ["PATH=/bin", "OWN=image's"], "Entrypoint": ["/bin/id"]}
    files = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(
            {"architecture": architecture, "os": "linux", "config": settings, "rootfs": layers}
        ).encode(),
        "manifest.json": json.dumps([{"Config": "config.json", "Layers": ["layer.tar"]}]).encode(),
    }
    with tarfile.open(path, "w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))


def test_a_docker_archive_is_converted_once_for_a_nodes_tasks(cluster, images):
    _docker_archive(images.folder, cluster.cwd / "saved.tar")
    line = "srun -N1 -n2 --container-image=docker-archive:saved.tar sh -c 'echo $OWN $APPTAINER_CONTAINER'"
    first, second = cluster.sh(line, uid=ALICE, env={"HOME": str(cluster.cwd)}).splitlines()
    assert first == second and first.startswith("image's /")


@pytest.mark.parametrize("uid", [0, ALICE])
def test_a_squashfs_file_runs_and_a_missing_one_is_named(cluster, images, uid):
    tool("mksquashfs", images.folder, cluster.cwd / "image.sqsh", "-noD", "-noF", "-p", "null c 666 0 0 1 3")
    assert cluster.sh("srun --container-image=image.sqsh cat /etc/image", uid=uid) == "inside"
    result = cluster.run("srun --container-image=gone.sqsh true", uid=uid)
    assert result.returncode == 1 and f"{cluster.cwd}/gone.sqsh: No such file" in result.stderr
