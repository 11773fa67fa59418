import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def start():
    """Makes a control host of the given class, whose rig goes down with the module."""
    with ExitStack() as stack:

        def make(kind, *arguments):
            # Not under /tmp, whose file system may be unable to carry an overlay or a gigabyte.
            folder = Path(tempfile.mkdtemp(prefix="batchyard-", dir="/var/tmp"))
            stack.callback(shutil.rmtree, folder)
            control = kind(folder, *arguments)
            stack.callback(control.down)
            return control

        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (hosts := getattr(item, "funcargs", {}).get("hosts")):
        report.sections.append(("the daemons' logs", hosts.journals()))
    return report
