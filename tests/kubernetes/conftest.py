"""One Kubernetes for every test here, on which the README's steps have installed the operator."""

import re
from pathlib import Path

import pytest

from tests.harness import REPOSITORY
from tests.kubernetes.rig import kubernetes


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
