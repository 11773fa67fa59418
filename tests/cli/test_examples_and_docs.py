import runpy
import sys

from batchyard.cli.launcher import MAX_LOCAL_NODES
from batchyard.model import limits
from tests.harness import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def test_the_examples_run_on_the_example_cluster(make_cluster):
    cluster = make_cluster(up=False)
    cluster.batchyard("up", "--detach", "-f", EXAMPLES / "cluster.yaml", check=True)
    for script in EXAMPLES.glob("*.sh"):
        cluster.submit("--wait", script)
    assert cluster.sh("cat sweep-*.out").split()[1::2] == ["0.1", "0.03", "0.01", "0.003"]
    ranks = [line.split(" on ") for line in cluster.sh("sort ranks.out").splitlines()]
    assert [rank for rank, _ in ranks] == [f"rank {n} of 4" for n in range(4)]
    assert len({node for _, node in ranks}) == 2
    assert cluster.sh("cat gpu.out") == "GPU 0 on big01"
    assert cluster.sh(sys.executable, EXAMPLES / "pipeline.py") == "COMPLETED 55"


def test_the_manifest_page_matches_the_types():
    page = runpy.run_path(str(REPOSITORY / "tools/manifest_page.py"))["page"]()
    assert (REPOSITORY / "docs/manifest.md").read_text() == page, (
        "run tools/manifest_page.py >docs/manifest.md"
    )


def test_the_operations_page_gives_the_real_limits():
    page = (REPOSITORY / "docs/operations.md").read_text()
    for row in (
        f"script | {limits.MAX_SCRIPT_BYTES >> 20} MiB",
        f"arguments | {limits.MAX_ENVIRONMENT_BYTES >> 20} MiB",
        f"reason | {limits.MAX_TEXT_LENGTH:,} characters",
        f"dispatcher | {limits.MAX_REQUEST_BYTES >> 20} MiB and {limits.MAX_JOBS_PER_REQUEST:,} submissions",
        f"dependencies | {limits.MAX_DEPENDENCIES:,} |",
        f"job | {limits.MAX_TASKS:,}, and {limits.MAX_TASKS_PER_NODE:,} on one node",
        f"manifest | {limits.MAX_MANIFEST_BYTES >> 20} MiB, nested {limits.MAX_MANIFEST_DEPTH} deep",
        f"host list | {limits.MAX_HOSTS:,} |",
        f"`batchyard up` | {MAX_LOCAL_NODES} |",
    ):
        assert row in page
