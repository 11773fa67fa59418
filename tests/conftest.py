"""The cluster fixtures. harness.py says how to use them."""

import signal
from contextlib import ExitStack

import pytest

from tests.harness import Cluster


def pytest_configure(config):
    # Under nohup every command would ignore the hangups that tests send.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    for name in ("slurm", "mariadb", "kubernetes", "molecule"):
        config.addinivalue_line("markers", f"{name}: needs root and the real thing; in `make test-system`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all the tests that share a module's fixture, or each worker would make its own."""
    for item in items:
        if any(found[-1].scope == "module" for found in item._fixtureinfo.name2fixturedefs.values()):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session")
def shared_cluster():
    with ExitStack() as stack:
        cluster = Cluster(timeouts={"killWait": 5})
        stack.callback(cluster.close)
        yield cluster.up()


@pytest.fixture
def cluster(shared_cluster):
    """This worker's idle four-node cluster. A test must leave its nodes and daemons as they were."""
    yield shared_cluster
    shared_cluster.reset()


@pytest.fixture
def make_cluster():
    """Makes clusters for this test alone. It takes the keywords of `Cluster`, and `up=False`."""
    with ExitStack() as stack:

        def make(*arguments, up=True, **settings):
            cluster = Cluster(*arguments, **settings)
            stack.callback(cluster.close)
            # Shown by pytest only if the test fails.
            stack.callback(lambda: print(cluster.logs()))
            return cluster.up() if up else cluster

        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped or expected to fail: {report.longrepr}"
        vars(report).pop("wasxfail", None)  # with which pytest would not count the failure
    if report.failed and (cluster := getattr(item, "funcargs", None) and item.funcargs.get("shared_cluster")):
        report.sections.append(("the cluster's logs", cluster.logs()))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"no module may be skipped: {report.longrepr}"
    return report
