"""The options of the daemon and of `batchyard rollup`. Nothing slow is imported here."""

import argparse
import math
from datetime import datetime
from pathlib import Path

DESCRIPTION = "Sum jobs into hourly, daily and monthly usage: Batchyard's own, or a Slurm cluster's."


def _time(text: str) -> int:
    try:
        seconds = int(text[1:]) if text.startswith("@") else int(datetime.fromisoformat(text).timestamp())
        if 0 <= seconds < 2**33:
            return seconds
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a date such as 2030-01-31, 2030-01-31T18:00 or @SECONDS"
    )


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _days(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--database", metavar="URL", help="where usage is kept (default: BATCHYARD_DATABASE)")
    add("--once", action="store_true", help="make one pass and exit; implied by a date, a dump and --load")
    add("--since", type=_time, metavar="DATE", help="read and sum again from this time")
    add("--until", type=_time, metavar="DATE", help="sum only up to this time, and leave the marks alone")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--from-slurm", metavar="URL", help="slurmdbd's database (default: BATCHYARD_SLURM_DATABASE)")
    source("--from-sacct", type=Path, metavar="FILE", help="the output of `sacct -a -D -P`, perhaps as .gz")
    source("--from-batchyard", metavar="URL", help="the store of another Batchyard cluster")
    source("--load", type=Path, metavar="PATH", help="an archive, or a folder of them")
    add("--fields", metavar="LIST", help="of a dump without a header, as given to `sacct -o`")
    add("--capacity", metavar="TRES", help="of a dump's cluster, such as cpu=640,mem=5T,gres/gpu=8")
    add("--cluster", metavar="NAME", help="only this cluster; for a dump, the name to give it")
    add("--zone", help="change where days begin, and sum everything again (at first: TZ)")
    add("--archive", type=Path, metavar="DIR", help="move old records to Parquet files there")
    add("--keep-days", type=_days, metavar="N", help="with --archive: how long a record stays after its end")
    add("--interval", type=_seconds, default=300, metavar="SECONDS", help="between passes (default: 300)")
    add("--delay", type=_seconds, default=0, metavar="SECONDS", help="before the daemon starts")
    add("--metrics", metavar="HOST:PORT", help="for /metrics, /healthz and /readyz")
    add("--own", action="store_true", help="the database is a dispatcher's: wait for it to be created")


def conflict(options: argparse.Namespace) -> str:
    """What is wrong with them, if anything."""
    if not options.database:
        return "name a database in BATCHYARD_DATABASE, such as sqlite:///usage.db"
    if (options.archive is None) != (options.keep_days is None):
        return "--archive and --keep-days go together"
    if (options.fields or options.capacity) and not options.from_sacct:
        return "--fields and --capacity describe a dump, and need --from-sacct"
    if options.until is not None and options.until <= (options.since or 0):
        return "--until must be later than --since"
    if options.metrics and is_single(options):
        return "--metrics is for the daemon, not for a single pass"
    return ""


def is_single(options: argparse.Namespace) -> bool:
    given = options.since, options.until, options.from_sacct, options.load
    return options.once or any(each is not None for each in given)
