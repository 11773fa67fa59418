"""A real slurmdbd with a synthetic history, for tests and benchmarks."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tests.harness import REPOSITORY, slurm_rig
from tests.mariadb import MariaDB

DATABASE = "slurm_acct_db"


class SlurmSite:
    def __init__(self, prefix, zone):
        self.prefix, self.zone = ["env", f"TZ={zone}", *prefix], zone
        self.server = MariaDB(f"{prefix[-1]}/db.sock")
        self.server.run(f"CREATE USER reader; GRANT SELECT ON {DATABASE}.* TO reader".encode())
        self.url = self.server.url(DATABASE, "reader")

    def make_history(self, *options):
        command = [sys.executable, REPOSITORY / "tests/rigs/slurm-history", *map(str, options)]
        sql = subprocess.run(command, env=os.environ | {"TZ": self.zone}, stdout=subprocess.PIPE, check=True)
        self.server.run(sql.stdout, DATABASE)

    def run(self, *command):
        return subprocess.run([*self.prefix, *command], stdout=subprocess.PIPE, check=True).stdout


@contextmanager
def slurm_site(zone):
    settings = {
        "TZ": zone,
        "SLURM_RIG_DBD_CONF": "TrackWCKey=yes",
        "SLURM_RIG_CONF": "TrackWCKey=yes\nGresTypes=gpu\nAccountingStorageTRES=gres/gpu",
    }
    with ExitStack() as stack:
        with patch.dict(os.environ, settings):
            rig = stack.enter_context(slurm_rig())
        yield SlurmSite(rig.prefix, zone)
