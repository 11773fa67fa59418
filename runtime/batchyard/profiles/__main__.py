"""The profile merger: `python -m batchyard.profiles`."""

import argparse
import os
import sys
import time
from pathlib import Path

from batchyard.model.node import Address


def main() -> int:
    parser = argparse.ArgumentParser(description="Merges each job's profile soon after the job ends.")
    parser.add_argument("--dir", type=os.path.abspath, required=True, help="holds a folder for each user")
    parser.add_argument("--tls", type=Path, help="the folder with its admin certificate and key")
    parser.add_argument("--dispatcher", metavar="HOST:PORT|@FILE")
    parser.add_argument("--slurm", action="store_true", help="watch a Slurm site's ProfileHDF5Dir instead")
    parser.add_argument(
        "--settle",
        type=float,
        default=60,
        metavar="SECONDS",
        help="with --slurm: how long a job's files must be unchanged (default: %(default)s)",
    )
    parser.add_argument("--metrics", type=Address.parse, help="HOST:PORT for /metrics, /healthz and /readyz")
    parser.add_argument("--delay", type=float, default=0, metavar="SECONDS", help="wait before starting")
    options = parser.parse_args()
    if (options.tls or options.dispatcher) if options.slurm else not (options.tls and options.dispatcher):
        parser.error("give either --slurm, or --tls and --dispatcher")
    # Before the imports, which are most of what an idle merger ever costs.
    time.sleep(max(0, options.delay))
    from batchyard.profiles.daemon import serve
    from batchyard.transport.daemon import run_daemon

    return run_daemon(serve(options))


sys.exit(main())
