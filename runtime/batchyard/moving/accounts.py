"""Reads slurmdbd's database, in one read-only transaction, into the request that loads it."""

import time

from batchyard.moving.conversion import Conversion
from batchyard.moving.past_usage import past_usage
from batchyard.moving.slurmdbd import Slurmdbd
from batchyard.rollup.errors import RollupError
from batchyard.rollup.from_slurm import cluster_names
from batchyard.store.usage.database import is_mysql, open_mysql, reading
from batchyard.transport.requests import LoadAccounts


def read_accounts(url: str, conversion: Conversion) -> tuple[LoadAccounts, list[str]]:
    """With what could not be carried over. Raises RollupError, StoreError or UnusableStore."""
    if not is_mysql(url):
        raise RollupError(
            "give --accounts, or BATCHYARD_SLURM_DATABASE, a URL such as mysql://USER:PASSWORD@HOST/slurm_acct_db"
        )
    manifest, engine = conversion.manifest, open_mysql(url)
    try:
        if (cluster := manifest.metadata.name) not in (names := cluster_names(engine)):
            raise RollupError(f"slurmdbd has no cluster {cluster}, only: {', '.join(names)}")
        with reading(engine) as source:
            slurm = Slurmdbd(source, cluster)
            roster = slurm.roster()
            usage = past_usage(slurm, roster.qos, manifest.spec.priority, int(time.time()))
            next_job_id = max(slurm.next_job_id(), conversion.first_job_id)
    finally:
        engine.dispose()
    return LoadAccounts(roster, usage, next_job_id), list(slurm.notes())
