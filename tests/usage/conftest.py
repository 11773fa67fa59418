import asyncio
import io
import shlex
from contextlib import closing

import pytest

from batchyard.slurm.commands import COMMANDS
from batchyard.slurm.offline import OfflineSession
from batchyard.store.usage.database import Databases
from tests.accounting.fixture import ZONE, recorded_database


@pytest.fixture(scope="session")
def recorded_url(tmp_path_factory):
    return recorded_database(tmp_path_factory.mktemp("recorded"))


@pytest.fixture
def offline(recorded_url):
    """Runs a command line on the recorded history, in this process, and returns its output."""

    def run(line, zone=ZONE):
        name, *arguments = shlex.split(line)
        with closing(Databases(recorded_url)) as databases:
            session, output = OfflineSession(name, arguments, databases), io.StringIO()
            session.environment, session.out = {"TZ": zone}, output.write
            assert asyncio.run(COMMANDS[name](session)) == 0
        return output.getvalue()

    return run
