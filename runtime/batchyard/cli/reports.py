"""`batchyard report KIND`. Only the options are here, so that no other subcommand imports a report."""

import argparse
import sys
from pathlib import Path

_TABLES = ("associations", "accounts", "users", "periods", "partitions", "waits")


def add_reports(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    usage = kinds.add_parser("usage", help=_usage.__doc__, description=_usage.__doc__)
    usage.set_defaults(run=_usage)
    usage.add_argument("-S", "--start", metavar="TIME", help="default: 30 days before the end")
    usage.add_argument("-E", "--end", metavar="TIME", help="default: now, or the end of imported data")
    usage.add_argument("-M", "--cluster", help="which one, if the database holds several")
    usage.add_argument("--dir", help="the cluster's folder (default: BATCHYARD_DATABASE, or that on PATH)")
    usage.add_argument("--format", choices=("html", "csv", "json"), help="default: FILE's suffix, or html")
    usage.add_argument("--table", choices=_TABLES, help="the one to write as CSV (default: associations)")
    usage.add_argument("-o", "--output", metavar="FILE", help="default: usage.html, or - for CSV and JSON")
    job = kinds.add_parser("job", help=_job.__doc__, description=_job.__doc__)
    job.set_defaults(run=_job)
    job.add_argument("job", metavar="ID|FILE", help="a job, running or not, or a profile's HDF5 file")
    job.add_argument("--dir", help="the cluster's folder (default: that on PATH)")
    job.add_argument("-o", "--output", metavar="FILE", help="default: job_ID.html")


def deliver(text: str, output: str) -> None:
    """To a file, or with `-` to standard output."""
    data = text.encode(errors="replace")
    if output == "-":
        sys.stdout.buffer.write(data)
    else:
        Path(output).write_bytes(data)
        print(f"Wrote {output}", file=sys.stderr)


def _job(options: argparse.Namespace) -> int:
    """What a job used, why it was slow and what to request next time, as a page."""
    from batchyard.cli.profiling.job_report import write_report

    return write_report(options.job, options.dir, options.output)


def _usage(options: argparse.Namespace) -> int:
    """Utilisation, top accounts and users, waits and GPU hours, as a page, CSV or JSON."""
    from batchyard.cli.usage_report import write_report

    write_report(options)
    return 0
