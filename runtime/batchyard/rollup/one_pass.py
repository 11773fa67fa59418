"""One pass: for each cluster, side by side, copy what is new, sum it, and archive what is old."""

import argparse
import gc
import json
import logging
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from batchyard.model.usage import Source
from batchyard.model.zones import is_zone
from batchyard.rollup import periods
from batchyard.rollup.cluster import Cluster, hold, known_clusters
from batchyard.rollup.errors import RollupError
from batchyard.rollup.from_sacct import copy_dump, read_dump
from batchyard.rollup.from_slurm import cluster_names, copy_slurm
from batchyard.rollup.from_store import copy_store
from batchyard.rollup.progress import Progress, stage
from batchyard.rollup.sacct_rows import read_tres
from batchyard.store.database import StoreError, UnusableStore, transaction
from batchyard.store.usage import own
from batchyard.store.usage.database import Databases, is_mysql, open_mysql

_SIDE_BY_SIDE = 4
_MAX_NAME_LENGTH = 200

log = logging.getLogger(__name__)
Copy = Callable[[Cluster, Progress], None]


class Pass:
    def __init__(self, options: argparse.Namespace, stack: ExitStack, *, quiet: bool = False) -> None:
        self._options, self._stack, self._quiet = options, stack, quiet
        if options.zone and not is_zone(options.zone):
            raise UnusableStore(f"{options.zone!r} is not a time zone such as Europe/Berlin")
        self._databases = self._open(options.database)
        self._store = self._databases.store()
        self._own_name = self._name_of(self._store) if self._store else ""
        if options.own and not self._own_name:
            raise RollupError("no dispatcher has used the database yet")
        self._bad_rows = 0

    def run(self) -> bool:
        """Whether all went well."""
        options, copies = self._options, self._sources()
        engine = self._databases.prepare()
        if options.load:
            from batchyard.rollup import archive

            self._say(f"Loaded {archive.load(engine, self._store, options.load):,} records.")
        everything = not copies or not any((options.from_slurm, options.from_sacct, options.from_batchyard))
        work: dict[tuple[str, Source], Copy | None] = dict.fromkeys(
            known_clusters(engine) if everything else ()
        )
        work = {key: copy for key, copy in (work | copies).items() if options.cluster in (None, key[0])}
        if options.cluster and not work and not options.from_sacct:
            raise RollupError(f"there is no cluster named {options.cluster}")
        if not work:
            self._say("There is no cluster to sum; --from-slurm or --from-sacct imports one.")
        with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
            outcomes = list(pool.map(lambda key: self._try(engine, key[0], key[1], work[key]), work))
        if self._bad_rows:
            log.error("%s: bad rows that were left out: %d", options.from_sacct, self._bad_rows)
        return all(outcomes) and not self._bad_rows

    def _open(self, url: str) -> Databases:
        databases = Databases(url)
        self._stack.callback(databases.close)
        return databases

    @staticmethod
    def _name_of(store: sa.Engine) -> str:
        with transaction(store) as connection:
            return own.cluster_name(connection)

    def _sources(self) -> dict[tuple[str, Source], Copy | None]:
        options, since = self._options, self._options.since

        def of_store(engine: sa.Engine) -> Copy:
            return lambda cluster, progress: copy_store(cluster, engine, progress, since)

        if options.from_slurm:
            if not is_mysql(options.from_slurm):
                raise UnusableStore(
                    "--from-slurm takes a URL such as mysql://USER:PASSWORD@HOST/slurm_acct_db"
                )
            slurm = open_mysql(options.from_slurm)
            self._stack.callback(slurm.dispose)
            copy: Copy = lambda cluster, progress: copy_slurm(cluster, slurm, progress, since)  # noqa: E731
            return {(name, "slurmdbd"): copy for name in cluster_names(slurm)}
        if options.from_sacct:
            return self._dump(options.from_sacct)
        if options.from_batchyard:
            store = self._open(options.from_batchyard).store()
            if not (store and (name := self._name_of(store))):
                raise RollupError("no dispatcher has used the database of --from-batchyard")
            if name == self._own_name:
                raise UnusableStore(f"both clusters are named {name}")
            return {(name, "batchyard"): of_store(store)}
        return (
            {(self._own_name, "batchyard"): of_store(self._store)} if self._store and self._own_name else {}
        )

    def _dump(self, path: Path) -> dict[tuple[str, Source], Copy | None]:
        options = self._options
        try:
            capacity = read_tres(options.capacity or "")
        except ValueError as error:
            raise RollupError(f"--capacity: {error}") from None
        with stage(path.name, "reading") as progress:
            dump = read_dump(path, options.fields, options.cluster, progress)
        if capacity and len(dump.runs) > 1:
            raise RollupError(f"--capacity is one cluster's, but {path} has {', '.join(dump.runs)}")
        self._bad_rows = dump.bad_rows
        return {
            (name, "sacct"): partial(copy_dump, runs, capacity) for name, runs in dump.runs.items() if runs
        }

    def _try(self, engine: sa.Engine, name: str, source: Source, copy: Copy | None) -> bool:
        try:
            if len(name) > _MAX_NAME_LENGTH:
                raise RollupError(f"a cluster's name may have at most {_MAX_NAME_LENGTH} characters")
            self._roll(engine, name, source, copy)
        except (RollupError, StoreError) as error:
            log.error("%s: %s", name, error)
        except Exception:
            log.exception("%s: the rollup failed", name)
        else:
            return True
        return False

    def _roll(self, engine: sa.Engine, name: str, source: Source, copy: Copy | None) -> None:
        options, news = self._options, []
        if copy:
            with hold(engine, name, source) as cluster, stage(name, "importing") as progress:
                copy(cluster, progress)
            news.append(f"{cluster.changed_runs:,} job records new or changed")
            if cluster.purged_runs:
                news.append(f"{cluster.purged_runs:,} left out, from days that are archived")
        with hold(engine, name, source) as cluster:
            if options.zone:
                periods.change_zone(cluster, options.zone)
            covered = periods.roll(cluster, options.since, options.until)
        dates = [datetime.fromtimestamp(time).isoformat(timespec="minutes") for time in covered or ()]
        news.append(f"summed {' to '.join(dates)}" if covered else "nothing to sum")
        if options.archive:
            from batchyard.rollup import archive

            with hold(engine, name, source) as cluster, stage(name, "archiving"):
                news.append(f"{archive.purge(cluster, Path(options.archive), options.keep_days):,} archived")
            if self._store and (name, source) == (self._own_name, "batchyard"):
                archive.purge_store(cluster, self._store, Path(options.archive))
        self._say(f"{name}: {'; '.join(news)}.")

    def _say(self, text: str) -> None:
        if not self._quiet:
            sys.stdout.write(text + "\n")


def run_once(options: argparse.Namespace, *, for_daemon: bool = False) -> int:
    layout = "%(asctime)s %(levelname)s %(message)s" if for_daemon else "%(message)s"
    logging.basicConfig(format=layout)
    logging.getLogger("batchyard").setLevel(logging.INFO)
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        with ExitStack() as stack:
            return 0 if Pass(options, stack, quiet=for_daemon).run() else 1
    except (RollupError, StoreError, UnusableStore, OSError) as error:
        log.error("%s%s", "" if for_daemon else "batchyard: error: ", error)
        return os.EX_CONFIG if for_daemon and isinstance(error, UnusableStore) else 1
    except KeyboardInterrupt:
        os._exit(130)  # without waiting for the threads, whose transactions are rolled back


if __name__ == "__main__":
    sys.exit(run_once(argparse.Namespace(**json.load(sys.stdin)), for_daemon=True))
