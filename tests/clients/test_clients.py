"""Other people's Slurm clients, as PyPI has them, do real work. `make test-clients` installs them."""

import csv
import json
from pathlib import Path

import pytest

from tests.harness import REPOSITORY

pytestmark = pytest.mark.clients
PROGRAMS = Path(__file__).with_name("programs")
INSTALLED = REPOSITORY / ".cache/clients/bin"


def run(cluster, program, *arguments):
    """They are installed without byte code, so each compiles only what it imports, once."""
    variables = {"HOME": str(cluster.cwd), "TMPDIR": str(cluster.cwd), "PYTHONDONTWRITEBYTECODE": ""}
    variables["PATH"] = f"{INSTALLED}:{cluster.env['PATH']}"
    return cluster.run(INSTALLED / program, *arguments, env=variables, timeout=170)


def findings(cluster, client):
    result = run(cluster, "python", PROGRAMS / f"with_{client}.py")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def lines(cluster, *names):
    return sorted(line for name in names for line in (cluster.cwd / name).read_text().splitlines())


def test_submitit(cluster):
    assert findings(cluster, "submitit") == {
        "powers": [32, 81, 64],
        "places": [[rank, rank % 2, rank // 2, ["n2", "n3"], "n2"] for rank in range(4)],
        "error": True,
        "resumed": [[5050, [[0, 0], [1, 50]]], [20100, [[0, 0], [1, 100]]]],
        "cancelled": "CANCELLED",
        "logs": [2, 2],
    }


def test_dask_jobqueue(cluster):
    found = findings(cluster, "dask")
    assert found["total"] == 328350
    assert found["workers"] == [[job, "2"] for job in found["submitted"]]
    assert {cluster.wait(job) for job in found["submitted"]} <= {"CANCELLED", "COMPLETED"}


def test_snakemake(cluster):
    result = run(
        cluster,
        "snakemake",
        "total",
        "never",
        f"--snakefile={PROGRAMS}/Snakefile",
        "--executor=slurm",
        "--jobs=3",
        "--keep-going",
        "--scheduler=greedy",
        "--slurm-init-seconds-before-status-checks=3",
        "--slurm-efficiency-report",
    )
    said = result.stdout + result.stderr
    assert result.returncode == 1, said
    assert "SLURM status is: 'FAILED'" in said, said
    assert lines(cluster, "total") == ["16 step 0 of 2 CPUs", "9 step 0 of 2 CPUs"]
    (report,) = cluster.cwd.glob("efficiency_report_*.csv")
    assert sorted(row["NCPUS"] for row in csv.DictReader(report.read_text().splitlines())) == ["1", "2", "2"]


def test_parsl(cluster):
    found = findings(cluster, "parsl")
    assert lines(cluster, "total") == ["2470 on 2 nodes in step 0"]
    assert found["states"] == ["RUNNING"]
    assert cluster.wait(*found["jobs"]) == "CANCELLED"


def test_psij(cluster):
    found = findings(cluster, "psij")
    assert found.pop("unwanted")[0] == "CANCELED"
    assert found == {"ranks": ["COMPLETED", 0], "clean": ["COMPLETED", 0], "failing": ["FAILED", 3]}
    assert lines(cluster, "ranks") == ["0 0", "1 0", "2 1", "3 1"]
    assert lines(cluster, "clean") == ["yes []"]


def test_simple_slurm(cluster):
    found = findings(cluster, "simple_slurm")
    assert lines(cluster, "total") == ["1+9+25+49"]
    assert lines(cluster, "rank-0", "rank-1") == ["0", "1"]
    assert found["listed"].items() >= {"NAME": "unwanted", "ST": "PD", "TIME_LEFT": "10:00"}.items()
    assert cluster.wait(found["unwanted"]) == "CANCELLED"


def test_reframe(cluster):
    checks, site = PROGRAMS / "reframe_checks.py", PROGRAMS / "reframe_site.py"
    options = "--system=peer", "--flex-alloc-nodes=all", "--report-file=report"
    result = run(cluster, "reframe", "-C", site, "-c", checks, *options, "--run")
    assert result.returncode == 0, result.stdout + result.stderr
    cases = json.loads((cluster.cwd / "report").read_text())["runs"][0]["testcases"]
    assert sorted((case["partition"], case["name"], case["result"]) for case in cases) == [
        (partition, name, "pass")
        for partition in ("by_slurm", "by_squeue")
        for name in ("OnEveryNode", "Pinned")
    ]
