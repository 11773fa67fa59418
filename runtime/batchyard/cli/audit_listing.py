"""Fetches and prints the audit trail, from a running cluster or from a database."""

import argparse
import json
import os
import re
import signal
import sys
from contextlib import closing
from datetime import datetime

from batchyard.cli.errors import LaunchError
from batchyard.cli.folder import ClusterFolder
from batchyard.gateway import api_discovery, typed
from batchyard.model import hostlist, indexes
from batchyard.model.audit import MAX_ENTRIES, AuditQuery, Entry, Value
from batchyard.model.job import JobRef
from batchyard.model.printable import printable
from batchyard.slurm.control.words import job_list
from batchyard.slurm.times import parse_time
from batchyard.transport.requests import GetAudit

_BARE = re.compile(r"[\w.,:/@+*%\[\]-]+")


def show(options: argparse.Namespace) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    found = _fetch(options.dir, _query(options))
    if len(found) > options.last:
        print(f"batchyard: these are the last {options.last} entries; --last shows more", file=sys.stderr)
        del found[0]
    lines = [json.dumps(_document(entry)) for entry in found] if options.json else _table(found)
    sys.stdout.write("".join(f"{line}\n" for line in lines))


def _query(options: argparse.Namespace) -> AuditQuery:
    def words(given: list[str] | None) -> tuple[str, ...]:
        return tuple(word.strip() for text in given or () for word in text.split(","))

    if not 0 < options.last <= MAX_ENTRIES:
        raise LaunchError(f"--last must be from 1 to {MAX_ENTRIES}")
    if "" in (options.job or []) + (options.node or []):
        raise LaunchError("--job and --node may not be empty")
    try:
        return AuditQuery(
            since=parse_time(options.start, os.environ, past=True) if options.start else 0,
            until=parse_time(options.end, os.environ, past=True) if options.end else None,
            users=words(options.user),
            kinds=tuple(kind.lower() for kind in words(options.kind)),
            jobs=tuple(map(JobRef.parse, job_list(options.job or []))),
            nodes=tuple(name for text in options.node or () for name in hostlist.expand(text)),
            last=options.last + 1,
        )
    except ValueError as error:
        raise LaunchError(str(error)) from None


def _fetch(given: str | None, query: AuditQuery) -> list[Entry]:
    if not given and (url := os.environ.get("BATCHYARD_DATABASE")):
        return _from_database(url, query)
    folder = ClusterFolder(given or api_discovery.find_folder())
    if folder.socket.exists():
        return typed.call(folder.socket, GetAudit(query))
    if not os.access(folder.database, os.R_OK):
        raise LaunchError(f"no cluster is up in {folder.path}, and BATCHYARD_DATABASE is not in use")
    folder.refuse_tampering()
    return _from_database(folder.database_url, query)


def _from_database(url: str, query: AuditQuery) -> list[Entry]:
    from batchyard.store.audit import entries
    from batchyard.store.database import StoreError, UnusableStore
    from batchyard.store.usage.database import Databases

    try:
        with closing(Databases(url)) as databases:
            if not (databases.store() or databases.usage()):
                raise LaunchError("the file in BATCHYARD_DATABASE does not exist")
            return entries(databases, query)
    except (StoreError, UnusableStore) as error:
        raise LaunchError(str(error)) from None


def _jobs(entry: Entry) -> list[str]:
    ranges = [indexes.render((run,)) for run in entry.jobs]
    return ranges + [str(JobRef(array, tasks)) for array, tasks in entry.tasks.items()]


def _document(entry: Entry) -> dict[str, object]:
    return {
        "time": datetime.fromtimestamp(entry.time).astimezone().isoformat(),
        **{name: getattr(entry, name) for name in ("kind", "user", "uid", "via", "owner")},
        "jobs": _jobs(entry),
        "nodes": entry.nodes,
        "details": entry.details,
        "changes": {name: {"before": old, "after": new} for name, (old, new) in entry.changes.items()},
    }


def _word(value: Value) -> str:
    """Quoted unless it is plain, so that no text passes for another field or line."""
    if not isinstance(value, str):
        return "(unset)" if value is None else json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    return '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _what(entry: Entry) -> str:
    subjects = {"jobs": ",".join(_jobs(entry)), "nodes": entry.nodes}
    named = {name: text for name, text in subjects.items() if text}
    parts = [f"{_word(name)}={_word(value)}" for name, value in (*named.items(), *entry.details.items())]
    parts += (f"{_word(name)}={_word(old)}->{_word(new)}" for name, (old, new) in entry.changes.items())
    return " ".join(parts)


def _table(found: list[Entry]) -> list[str]:
    rows = [("TIME", "USER", "VIA", "KIND", "WHAT")]
    for entry in found:
        when = datetime.fromtimestamp(entry.time).isoformat()
        rows.append((when, _word(entry.user), _word(entry.via or "-"), _word(entry.kind), _what(entry)))
    widths = [*(max(len(row[column]) for row in rows) for column in range(4)), 0]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
