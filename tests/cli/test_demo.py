import os
import shutil
import subprocess
import sys

import pytest

from tests.harness import BATCHYARD, REPOSITORY


def check_demo(batchyard, folder):
    scratch = folder / "tmp"
    scratch.mkdir(0o700)
    environment = os.environ | {"TMPDIR": str(scratch), "SBATCH_PARTITION": "of-another-cluster"}
    result = subprocess.run([*batchyard, "demo"], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "17984 primes below 200000" in result.stdout
    assert "5: node3" in result.stdout
    assert (result.stdout.count("COMPLETED"), result.stdout.count("FAILED")) == (7, 1)
    assert "#SBATCH --cpus-per-task=1" in result.stdout
    assert "solve" in (folder / "demo-job.html").read_text()
    assert (folder / "demo-usage.html").exists()
    assert list(scratch.iterdir()) == []


def test_the_demo_runs_real_jobs_and_leaves_nothing(tmp_path):
    check_demo(BATCHYARD, tmp_path)


@pytest.mark.rig
@pytest.mark.timeout(400)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_when_installed_outside_the_checkout(tmp_path, source):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    copy = tmp_path / "copy"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", copy)
        (requirement,) = tmp_path.glob("batchyard-*.whl")
    else:
        run("git", "init", "--quiet", copy)
        run("git", "-C", copy, "add", ".")
        run(
            "git",
            "-C",
            copy,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
            "commit",
            "-qm",
            "Copy",
        )
        requirement = f"git+file://{copy}"
    run(REPOSITORY / "tools/make-venv", sys.executable, "venv")
    run(
        "venv/bin/python",
        "-m",
        "pip",
        "install",
        "--quiet",
        "-c",
        REPOSITORY / "constraints.txt",
        requirement,
    )
    shutil.rmtree(copy)
    assert not (tmp_path / "venv/bin/sbatch").exists()
    check_demo([tmp_path / "venv/bin/batchyard"], tmp_path)
