"""`batchyard audit`. Only the options are here, so that no other subcommand imports what reads the trail."""

import argparse


def add_audit(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_audit)
    add = parser.add_argument
    add("-S", "--start", metavar="TIME", help="as for sacct, such as 2026-03-01 or now-2days")
    add("-E", "--end", metavar="TIME")
    add("-u", "--user", metavar="NAMES", action="append", help="who acted")
    add("-j", "--job", metavar="JOBS", action="append", help="such as 12,15_3")
    add("-w", "--node", metavar="NODES", action="append", help="a host list")
    add("-k", "--kind", metavar="KINDS", action="append", help="such as cancel,drain,reconfigure,usage")
    add("-n", "--last", metavar="N", type=int, default=1000, help="the latest N (default: %(default)s)")
    add("--json", action="store_true", help="one JSON object on each line")
    add("--dir", help="the cluster's folder (default: BATCHYARD_DATABASE, or that on PATH)")


def _audit(options: argparse.Namespace) -> int:
    from batchyard.cli.audit_listing import show

    show(options)
    return 0
