"""One Kubernetes for every test here, on which the README's steps have installed the operator."""

import re
from pathlib import Path

import pytest

from tests.harness import REPOSITORY
from tests.kubernetes import logins
from tests.kubernetes.images import STOCK_IMAGE
from tests.kubernetes.rig import SMALL, kubernetes, node_set


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.kubernetes)
            item.add_marker(pytest.mark.timeout(900))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (rig := item.funcargs.get("bare_rig")):
        report.sections.append(("Kubernetes", rig.report()))
    return report


@pytest.fixture(scope="session")
def bare_rig():
    with kubernetes() as rig:
        yield rig


@pytest.fixture(scope="session")
def readme_output(bare_rig):
    """Its first block builds and pushes the image, which the rig has done in its own way."""
    section = (REPOSITORY / "README.md").read_text().partition("\n## Kubernetes\n")[2].partition("\n## ")[0]
    _, *steps = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    assert steps
    bare_rig.add_volume()
    yield bare_rig.sh("".join(steps) + "kubectl delete batchclusters,batchjobs --all")
    bare_rig.sh("helm uninstall batchyard --namespace batchyard")


@pytest.fixture(scope="session")
def rig(bare_rig, readme_output):
    return bare_rig


@pytest.fixture
def namespace(rig):
    made = rig.namespace()
    yield made
    made.remove()


@pytest.fixture(scope="session")
def lab(rig):
    """n1 and n2, a login pod, the merger, and in the partition `stock`, s1 and s2, which sleep."""
    namespace = rig.namespace()
    stock = node_set("s", container={"image": STOCK_IMAGE}, minReplicas=0)
    cluster = namespace.cluster(
        nodeSets=[node_set(), stock],
        partitions=[
            {"name": "main", "nodeSets": ["n"], "default": True},
            {"name": "stock", "nodeSets": ["s"]},
        ],
        power={"idleSeconds": 1, "suspendTimeout": 5},
        profiles={"merge": True},
        # Longer than any test waits, so none passes by a timeout.
        timeouts={"killWait": 2, "node": 1000},
        kubernetes={
            "login": {"replicas": 1, "template": {"spec": {"containers": [SMALL]}}},
            "users": [{"name": "alice", "uid": 1001, "sshKeys": [logins.public_key(rig)]}],
            "sssdSecret": logins.add_directory(namespace),
            "ssh": {"nodes": True},
        },
    )
    yield cluster.create().settled()
    namespace.remove()
